"""A stretch of a run: rounds with one rule for their steps, and batches of nearly one size.

A run with a [step] is one stretch. A tuned run has many, and the collector plans each in turn.
"""

from bisect import bisect_right
from typing import NamedTuple

from pushsa_agent.learning.steps import Steps


class Stretch(NamedTuple):
    first: int  # round
    end: int
    first_sample: int  # of each path
    end_sample: int
    steps: Steps
    blocks: int = 0  # the agents send their sums after each of so many equal parts

    def samples_at(self, round: int) -> int:
        """How many a path has taken after so many rounds."""
        rounds, samples = max(1, self.end - self.first), self.end_sample - self.first_sample
        return self.first_sample + (round - self.first) * samples // rounds

    def batch_at(self, round: int) -> tuple[int, int]:
        """The size of this round's batch, and how many rounds in a row are sure to have it."""
        is_even = (self.end_sample - self.first_sample) % (self.end - self.first) == 0
        size = self.samples_at(round + 1) - self.samples_at(round)
        return size, self.end - round if is_even else 1

    def block_ends(self) -> list[int]:
        parts = min(self.blocks, rounds := self.end - self.first)
        return [self.first + rounds * part // parts for part in range(1, parts + 1)]

    def next_stop(self, round: int, records: list[int]) -> int:
        """The next round after which the agents report: a record, a block's end, or the end."""
        later = records[(place := bisect_right(records, round)) : place + 1]
        return min(stop for stop in (*later, *self.block_ends(), self.end) if stop > round)
