"""The messages that processes exchange.

The sender of a message is whoever holds the key of the connection that it came on. An *epoch* is
one attempt to go on from the last checkpoint; messages of any other epoch are dropped.
"""

import math
from typing import NamedTuple

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.learner import Reading
from pushsa_agent.learning.membership import Membership
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.protocol.graphs import Graphs

# No agent is ever this many rounds ahead of another, which bounds what early messages can hold.
MAX_LEAD_ROUNDS = 2**16


class Outcome(NamedTuple):
    """How a run ended: finished, diverged, failed or interrupted.

    One process may also be "refused" or "removed", or have "left", while the run goes on.
    """

    status: str
    reason: str = ""

    @property
    def stored_status(self) -> str:
        return {"left": "interrupted", "refused": "failed"}.get(self.status, self.status)


class Identity(NamedTuple):
    member: int
    incarnation: str  # random, so a restarted process differs from the one it replaces
    restarts: int  # known only under a launcher, which has seen the old process die
    host: str
    pid: int
    address: str
    experiment_digest: str
    data_digest: str
    rows: int = 0  # told only by a site that samples its own, to weight it
    is_live: bool = False  # a site that follows a feed
    agents: int = 0  # the most that a service has planned for; 0 where that does not matter


class Snapshot(NamedTuple):
    """One member's part of a checkpoint; empty before the first."""

    state: State
    links: State


# To the coordinator.


class Heartbeat(NamedTuple):
    """Carries the whole status, so that a lost one or a new coordinator needs no repair."""

    identity: Identity
    epoch: int
    ready: bool
    round: int
    received: int
    waiting_for: tuple[int, ...]
    outcome: Outcome | None
    leaving: bool
    present: tuple[int, ...] | None = (
        None  # the collector tells who took part last, if it may change
    )


class Restored(NamedTuple):
    """The collector's answer to Open, one for each member."""

    request_id: str
    epoch: int
    round: int
    member: int
    snapshot: Snapshot
    refusal: str = ""  # why the member cannot take part
    membership: Membership | None = None  # in the coordinator's


# From the collector, and passed on to the agents.


class Tuning(NamedTuple):
    """The next stretch, and what the agents need for it."""

    epoch: int
    stretch: Stretch
    state: State

    def is_after(self, other: "Tuning | None") -> bool:
        return other is None or (self.epoch, self.stretch.end) > (other.epoch, other.stretch.end)


class Answer(NamedTuple):
    """The run's answer so far."""

    samples: int
    estimate: Floats | None
    interval: Floats | None
    standard_error: Floats | None
    no_interval: str  # the reason
    is_settled: bool | None = None  # None where nothing tells
    notes: tuple[str, ...] = ()
    present: tuple[str, ...] = ()  # whom it is for; this and the next come from the store
    suspects: tuple[str, ...] = ()


# From the coordinator.


class KeepAlive(NamedTuple):
    """The coordinator is alive."""


class Open(NamedTuple):
    """Asks the collector for a new epoch."""

    request_id: str
    members: tuple[Identity, ...]


class Start(NamedTuple):
    epoch: int
    round: int
    snapshot: Snapshot
    schedule_port: int
    oracle: str
    collector: str
    nonces: tuple[str, ...] = ()  # under masks, each agent's incarnation; empty for the absent
    membership: Membership | None = None
    added: tuple[
        tuple[int, str, str], ...
    ] = ()  # since the deployment: number, name and public key
    epoch_id: str = ""  # unlike its number, never used again, even in another run


class Grant(NamedTuple):
    """Credit for the oracle: publish the samples of these rounds."""

    epoch: int
    first: int
    end: int
    first_sample: int
    end_sample: int
    checkpoint: bool  # after the last


class AgentState(NamedTuple):
    state: str  # running, waiting, starting, silent or absent
    round: int
    waiting_for: tuple[int, ...]


class RoundArcs(NamedTuple):
    """Who sent to whom in one round. Of many arcs, an even sample."""

    round: int
    total: int
    source: tuple[int, ...]
    target: tuple[int, ...]


class Overview(NamedTuple):
    """What the run is doing, for the collector to show."""

    round: int
    rate: float
    waiting: tuple[str, ...]
    notice: str
    agents: tuple[AgentState, ...] = ()  # empty where one process runs them all
    arcs: RoundArcs | None = None


class Stop(NamedTuple):
    outcome: Outcome


# Published.


class Probe(NamedTuple):
    """PUB drops what it sends before a subscription arrives, so a run waits until this comes."""

    epoch: int


class ScheduleBlock(NamedTuple):
    epoch: int
    first: int
    steps: Floats
    graphs: Graphs
    addresses: tuple[tuple[int, str], ...]  # of neighbours that are new in this epoch
    records: dict[int, float]  # and how many messages all agents will have sent by each
    checkpoint: bool  # after the block's last round


class SampleBlock(NamedTuple):
    epoch: int
    first: int  # sample
    samples: Samples


# Between agents.


class Share(NamedTuple):
    epoch: int
    round: int
    values: bytes


class Parcel(NamedTuple):
    """On a lossy arc. Number 0 carries nothing."""

    epoch: int
    round: int
    number: int
    values: bytes


class Receipt(NamedTuple):
    """The number of the last parcel that the receiver had taken by the end of this round."""

    epoch: int
    round: int
    number: int


# To the collector.


class Report(NamedTuple):
    epoch: int
    sequence: int
    round: int
    reading: Reading | None
    snapshot: Snapshot | None
    sums: State  # for tuning
    messages: float = math.nan  # as the block said


class Position(NamedTuple):
    """The oracle's part of a checkpoint, or the coordinator's."""

    epoch: int
    round: int
    state: State


# The order fixes each message's number on the wire.
Message = (
    Heartbeat
    | Restored
    | KeepAlive
    | Open
    | Start
    | Grant
    | Overview
    | Stop
    | Probe
    | ScheduleBlock
    | SampleBlock
    | Share
    | Parcel
    | Receipt
    | Report
    | Position
    | Tuning
    | Answer
)

Received = tuple[int, Message]  # with its sender
