"""The messages that processes exchange.

The sender of a message is whoever holds the key of the connection that it came on. An *epoch* is
one attempt to go on from the last checkpoint; messages of any other epoch are dropped.
"""

from typing import NamedTuple

from pushsa_agent.arrays import Floats, Samples, State
from pushsa_agent.learning.learner import Reading
from pushsa_agent.protocol.graphs import Graphs

# No agent is ever this many rounds ahead of another, which bounds what early messages can hold.
MAX_LEAD_ROUNDS = 2**16


class Outcome(NamedTuple):
    """How a run ended: finished, diverged, failed or interrupted.

    One process may also be "refused", or have "left" on a signal, while the run goes on.
    """

    status: str
    reason: str = ""


class Identity(NamedTuple):
    member: int
    incarnation: str  # random, so a restarted process differs from the one it replaces
    restarts: int  # known only under a launcher, which has seen the old process die
    host: str
    pid: int
    address: str
    experiment_digest: str
    data_digest: str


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


class Restored(NamedTuple):
    """The collector's answer to Open, one for each member."""

    request_id: str
    epoch: int
    round: int
    member: int
    data_digest: str
    snapshot: Snapshot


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


class Grant(NamedTuple):
    """Credit for the oracle: publish these rounds."""

    epoch: int
    first: int
    end: int
    checkpoint: State | None  # if one follows: the schedule's part of it, to pass on


class Overview(NamedTuple):
    """What the run is doing, for the collector to show."""

    round: int
    rate: float
    waiting: tuple[str, ...]
    notice: str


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
    records: tuple[int, ...]
    checkpoint: bool  # after the block's last round


class SampleBlock(NamedTuple):
    epoch: int
    first: int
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


class Position(NamedTuple):
    """The oracle's part of a checkpoint."""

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
)

Received = tuple[int, Message]  # with its sender
