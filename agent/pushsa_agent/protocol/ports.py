"""The interfaces between a role's logic and its I/O.

The logic of agent, coordinator, oracle and collector touches no socket, clock or disk. Real
processes give it ZeroMQ; the fault tests give it a simulation.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from pushsa_agent.protocol.messages import Message, Outcome, Share

Clock = Callable[[], float]

# The topic of samples that all agents share. Any other topic is an agent's number.
EVERYONE = -1


class Timing(NamedTuple):
    heartbeat_s: float = 0.5
    liveness_s: float = 5.0  # silent for longer, a process may be replaced
    timeout_s: float = 60.0  # how long the others wait for it
    join_timeout_s: float = 600.0
    shutdown_s: float = 8.0  # for a last checkpoint; Docker kills 10 s after its SIGTERM


class LinkError(Exception):
    """An address cannot be used."""


class PeerChannel(Protocol):
    """The part of the network that a round uses. Only `send` is required; the rest is for speed."""

    def send(self, members: Iterable[int], message: Message) -> None: ...

    def share(self, agents: Iterable[int], epoch: int, round: int, values: bytes) -> None:
        """Send a Share."""
        self.send(agents, Share(epoch, round, values))

    def try_receive(self) -> tuple[int, int, int, bytes] | None:
        """The sender and the fields of the next Share, if one comes at once.

        It gives None now and then regardless, so that the caller pauses for other messages.
        """
        return None

    def note_miss(self, agent: int) -> None:
        """This neighbour has missed a deadline, so the transport may fall back to UDP."""
        return


class Messenger(PeerChannel, Protocol):
    """No call blocks for more than a moment, and any message may be lost."""

    def publish(self, topic: int, message: Message) -> None: ...

    def reply(self, incarnation: str, message: Message) -> None:
        """From the coordinator to one process."""

    def connect(self, member: int, address: str) -> None: ...

    def admit(self, agent: int, public_key: str) -> None:
        """One that was added to the deployment."""

    def subscribe(self, member: int, address: str, topic: int) -> None:
        """An address with no host is on the coordinator's."""

    def reset(self, epoch_id: str) -> None:
        """For a new epoch: undo every `connect` and `subscribe`, and drop what is queued."""


class Role(Protocol):
    outcome: Outcome | None  # set when the process should exit

    def receive(self, sender: int, message: Message) -> None: ...

    def advance(self) -> float:
        """Do a bounded piece of work, and say how long to sleep if no message comes."""

    def interrupt(self) -> None: ...
