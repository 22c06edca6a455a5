"""Publishing the schedule by credit: a few blocks ahead of the slowest process, and no more."""

import math
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.protocol.graphs import Graphs
from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COLLECTOR, ORACLE
from pushsa_agent.protocol.messages import Grant, Position, ScheduleBlock
from pushsa_agent.protocol.patience import Patience
from pushsa_coordinator.services.attendance import Attendance
from pushsa_coordinator.services.interfaces import Schedule
from pushsa_coordinator.services.roster import Roster

BLOCKS_AHEAD = 2
# Far within MAX_LEAD_ROUNDS. Longer blocks save no time, and make memory follow the rate.
MAX_BLOCK_ROUNDS = 2048
# What is published must be run before a checkpoint can follow, so keep it to about a second.
# Each block costs a message to every agent, so a large cluster gets longer.
_LEAD_S, _LONGEST_LEAD_S, _AGENTS_A_SECOND = 1.0, 3.0, 64
_FIRST_BLOCK_ROUNDS = 1  # a block opens all its connections at once


@dataclass(frozen=True)
class CoordinatorJob:
    schedule: Schedule | None  # None for an exact fit, whose agents answer only the collector
    records: Sequence[int]
    max_block_rounds: int
    max_block_samples: int
    checkpoint_s: float
    checkpoint_rounds: int
    two_way: bool  # receivers answer their senders
    attendance: Attendance | None = None
    added: tuple[tuple[int, str, str], ...] = ()  # as in a Start


@dataclass
class _Block:
    first: int
    graphs: Graphs
    published_at: float
    pending: dict[int, int]  # the round that each member has yet to reach


class Pacer:
    """Publishes one epoch."""

    def __init__(
        self,
        context: Context,
        job: CoordinatorJob,
        roster: Roster,
        epoch: int,
        round: int,
        messages: float,
    ) -> None:
        self.published = round
        self.finished: tuple[int, Graphs] | None = None  # the last such block, and its first round
        self.stop_round = math.inf  # where a signal is to end the run
        self.turn = job.attendance.next_turn(round) if job.attendance else math.inf  # of agents
        self._context = context
        self._job = job
        self._roster = roster
        self._epoch, self._messages = epoch, messages
        self._agents = len(context.agent_names)
        self._patience = Patience(roster.liars, context.clock, context.timing)
        self._lead_s = min(_LEAD_S + self._agents / _AGENTS_A_SECOND, _LONGEST_LEAD_S)
        self._unfinished: deque[_Block] = deque()
        self._block_rounds = _FIRST_BLOCK_ROUNDS
        self._checkpoint_round, self._checkpoint_at = round, context.clock()
        self._known_peers: defaultdict[int, set[int]] = defaultdict(set)

    def note_progress(self, member: int, round: int) -> None:
        for block in self._unfinished:
            if round >= block.pending.get(member, round + 1):
                del block.pending[member]
                self._patience.note_heard(member)

    def stop_at_checkpoint(self) -> None:
        """End the run after one more round, with a checkpoint."""
        self.stop_round = min(self.stop_round, self.published + 1)

    def publish(self, stretch: Stretch) -> None:
        while self._unfinished and self._is_finished(self._unfinished[0]):
            block = self._unfinished.popleft()
            self.finished = block.first, block.graphs
            took_s = self._context.clock() - block.published_at
            factor = min(2.0, (self._lead_s / max(took_s, 1e-3)) ** (1 / BLOCKS_AHEAD))
            self._block_rounds = min(max(1, round(self._block_rounds * factor)), MAX_BLOCK_ROUNDS)
        last = int(min(stretch.end, self.stop_round, self.turn))
        while len(self._unfinished) < BLOCKS_AHEAD and self.published < last:
            self._publish_block(stretch, last)

    def _is_finished(self, block: _Block) -> bool:
        return COLLECTOR not in block.pending and not self._patience.wait_s(block.pending)

    def _publish_block(self, stretch: Stretch, last: int) -> None:
        job, network, now = self._job, self._context.network, self._context.clock()
        assert job.schedule
        first = self.published
        must_save = min(last, self._checkpoint_round + job.checkpoint_rounds)
        fitting = (
            max(1, job.max_block_samples // size)
            if (size := stretch.batch_at(first)[0])
            else MAX_BLOCK_ROUNDS
        )
        end = min(first + min(self._block_rounds, job.max_block_rounds, fitting), must_save)
        checkpoint = end == must_save or now - self._checkpoint_at >= job.checkpoint_s
        if checkpoint:
            self._checkpoint_round, self._checkpoint_at = end, now
        listed = job.records[bisect_right(job.records, first) : bisect_right(job.records, end)]
        records = tuple(sorted({*listed, *[end] * (end in (stretch.end, self.turn))}))

        steps, graphs = stretch.steps(first, end - first), job.schedule.block(first, end - first)
        sent = self._messages + graphs.messages().cumsum()
        self._messages, counts = (
            sent[-1],
            {round: float(sent[round - first - 1]) for round in records},
        )
        if self._context.has_oracle:
            samples = stretch.samples_at(first), stretch.samples_at(end)
            self._roster.send(ORACLE, Grant(self._epoch, first, end, *samples, checkpoint))
        if checkpoint:
            state = job.schedule.save(end) | {"messages": np.array(self._messages)}
            self._roster.send(COLLECTOR, Position(self._epoch, end, state))
        pending = dict.fromkeys(self._roster.taking_part, end)
        for agent, own in enumerate(graphs.split(self._agents)):
            if agent in pending:
                addresses = self._new_addresses(agent, own)
                block = ScheduleBlock(self._epoch, first, steps, own, addresses, counts, checkpoint)
                network.publish(agent, block)
        if checkpoint or records:
            pending[COLLECTOR] = end if checkpoint else records[-1]
        self._unfinished.append(_Block(first, graphs, now, pending))
        self.published = end

    def _new_addresses(self, agent: int, own: Graphs) -> tuple[tuple[int, str], ...]:
        """The addresses that an agent needs for the first time."""
        peers = set(own.target.tolist())
        if self._job.two_way:
            peers.update(own.source.tolist())
        new = sorted((peers - self._known_peers[agent] - {agent}) & self._roster.present.keys())
        self._known_peers[agent].update(new)
        return tuple((peer, self._roster[peer].identity.address) for peer in new)
