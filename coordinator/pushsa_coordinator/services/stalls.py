"""Deciding when a run that keeps stalling should fail instead of going back to a checkpoint."""

from dataclasses import dataclass

# A link that fails this often in a row, at the same round, has never worked.
_TRIES_AT_START = 4


@dataclass
class StallHistory:
    """The stalls since the run last got further than ever before."""

    timeout_s: float
    furthest_round: int = -1
    since: float = 0.0
    count: int = 0
    link: str = ""
    repeats: int = 0

    @property
    def backoff(self) -> float:
        """A factor on the next wait. It grows, in case a link is only very slow."""
        return 1.5**self.count

    def should_give_up(self, link: str, round: int, has_checkpoint: bool, now: float) -> bool:
        """Record a stall on this link, and say whether the run should fail."""
        if round > self.furthest_round:
            self.furthest_round, self.since, self.count, self.repeats = round, now, 0, 0
        is_repeat = (link, round) == (self.link, self.furthest_round)
        self.count, self.link = self.count + 1, link
        self.repeats = self.repeats + 1 if is_repeat else 1
        never_worked = self.repeats >= _TRIES_AT_START and not has_checkpoint
        return never_worked or now - self.since > self.timeout_s
