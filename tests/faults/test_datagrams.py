"""The UDP fallback between neighbours, on real sockets."""

import random
import select
import socket
from contextlib import ExitStack, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pushsa_agent.protocol import wire
from pushsa_agent.protocol.members import everyone
from pushsa_agent.protocol.messages import Parcel, Receipt
from pushsa_agent.protocol.ports import Timing
from pushsa_agent.transport import addresses
from pushsa_agent.transport.datagrams import COPIES_PER_REQUEST, Datagrams
from pushsa_agent.transport.lossy_transport import STALLED_AFTER_MISSES, LossyTransport
from pushsa_agent.transport.pieces import MAX_PIECES, PIECE_BYTES, Assembly, cut
from pushsa_agent.transport.secure import Keys, new_keys
from pushsa_agent.transport.sockets import ClusterConfig, ProcessConfig
from tests.support.commands import wait_for

KEYS = new_keys(everyone(2))
PARCEL = Parcel(1, 7, 3, b"private values")


class Tap:
    """The network between two agents: holds each datagram, for the test to pass on or not."""

    def __init__(self, stack):
        self._stack = stack
        self._socket = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._socket.bind(("127.0.0.1", 0))
        self._socket.settimeout(30)

    def agent(self, number, keys=None, epoch_id="first"):
        end = Datagrams(number, keys or KEYS[number], lambda who, frame: (who, wire.decode(frame)))
        self._stack.enter_context(end.socket).bind(("127.0.0.1", 0))
        end.reset(epoch_id)
        end.connect(1 - number, self._socket.getsockname())
        return end

    def taken(self):
        self._socket.sendto(b"end", self._socket.getsockname())
        return list(iter(lambda: self._socket.recv(2**16), b"end"))

    def deliver(self, datagrams, end):
        received = []
        for datagram in datagrams:
            self._socket.sendto(datagram, end.socket.getsockname())
            assert select.select([end.socket], [], [], 30)[0]
            received += end.receive()
        return received

    def request_datagrams(self, receiver, sender):
        receiver.request_datagrams(0)
        assert not self.deliver(self.taken(), sender)


@pytest.fixture
def tap():
    with ExitStack() as stack:
        yield Tap(stack)


def test_copies_go_only_for_a_while_after_a_request(tap):
    sender, receiver = tap.agent(0), tap.agent(1)
    sender.send_copy(1, PARCEL)
    assert not tap.taken()
    tap.request_datagrams(receiver, sender)
    receipts = [Receipt(1, round, 0) for round in range(COPIES_PER_REQUEST + 5)]
    for receipt in receipts:
        sender.send_copy(1, receipt)
    assert tap.deliver(tap.taken(), receiver) == [
        (0, each) for each in receipts[:COPIES_PER_REQUEST]
    ]


def test_an_agent_requests_datagrams_when_tcp_is_silent_and_not_when_it_is_only_late(monkeypatch):
    requests, cluster = [], ClusterConfig(["0", "1"], "", Timing(), 2**20, 1, lossy=True)
    monkeypatch.setattr(Datagrams, "request_datagrams", lambda _, agent: requests.append(agent))
    with ExitStack() as stack:
        nobody = f"127.0.0.1:{stack.enter_context(addresses.reserved_port())}"
        configs = (ProcessConfig(agent, KEYS[agent], nobody) for agent in (0, 1))
        sender, receiver = (
            stack.enter_context(closing(LossyTransport(cluster, config, "new", "127.0.0.1")))
            for config in configs
        )
        sender.connect(1, receiver.address)
        for _ in range(3):
            sender.send([1], PARCEL)
            assert wait_for(lambda: list(receiver.receive(0.1))) == [(0, PARCEL)]
            for _ in range(STALLED_AFTER_MISSES - 1):
                receiver.note_miss(0)
        assert not requests
        receiver.note_miss(0)
        assert requests == [0]


def test_the_largest_parcel_goes_unfragmented_and_a_larger_one_not_at_all(tap):
    sender, receiver = tap.agent(0), tap.agent(1)
    tap.request_datagrams(receiver, sender)
    largest = Parcel(2**40, 2**40, 2**40, random.Random(0).randbytes(MAX_PIECES * PIECE_BYTES))
    sender.send_copy(1, largest)
    datagrams = tap.taken()
    assert max(map(len, datagrams)) + 28 <= 1280  # with the headers of IP and UDP
    assert tap.deliver(datagrams[::-1], receiver) == [(0, largest)]
    sender.send_copy(1, largest._replace(values=largest.values + bytes(8)))
    assert not tap.taken()


def test_a_datagram_is_secret_and_of_use_only_unchanged_and_in_its_epoch(tap):
    sender, receiver = tap.agent(0), tap.agent(1)
    tap.request_datagrams(receiver, sender)
    sender.send_copy(1, PARCEL)
    (datagram,) = tap.taken()
    assert PARCEL.values not in datagram
    cut_short = [datagram[:end] for end in range(len(datagram))]
    changed = [
        datagram[:at] + bytes([byte ^ 1]) + datagram[at + 1 :] for at, byte in enumerate(datagram)
    ]
    assert not tap.deliver([*cut_short, *changed, datagram + bytes(9000)], receiver)
    assert not tap.deliver(
        [datagram], tap.agent(1, epoch_id="later")
    )  # the same keys, in a later run
    assert tap.deliver([datagram], receiver) == [(0, PARCEL)]


def test_a_request_that_is_replayed_is_refused(tap):
    sender, later = tap.agent(0), tap.agent(0, epoch_id="later")
    tap.agent(1).request_datagrams(0)
    request = tap.taken()
    for end, copies in [(sender, COPIES_PER_REQUEST), (sender, 0), (later, 0)]:
        tap.deliver(request, end)
        for _ in range(COPIES_PER_REQUEST):
            end.send_copy(1, PARCEL)
        assert len(tap.taken()) == copies


@pytest.mark.parametrize("requester", ["another run's agent", "the sender itself"])
def test_only_the_neighbour_can_request_datagrams(tap, requester):
    sender = tap.agent(0)
    if requester == "the sender itself":
        sender.request_datagrams(1)
    else:
        tap.agent(1, Keys(KEYS[1].public, new_keys([1])[1].secret)).request_datagrams(0)
    (request,) = tap.taken()
    tap.deliver([(1).to_bytes(4) + request[4:]], sender)
    sender.send_copy(1, PARCEL)
    assert not tap.taken()


@given(st.integers(0, 2**32), st.integers(1, 8 * PIECE_BYTES))
def test_pieces_that_are_lost_repeated_and_reordered_make_only_true_parcels(seed, size):
    rng, assembly = random.Random(seed), Assembly()
    values = {(epoch, number): rng.randbytes(size) for epoch in (1, 2) for number in (1, 2)}
    arrivals = []
    for order, ((epoch, number), own) in enumerate(values.items()):
        for round in range(30 * order, 30 * order + 30):
            pieces = cut(Parcel(epoch, round, number, own))
            for index, piece in enumerate(pieces):
                for _ in range(rng.choice([0, 1, 2])):
                    arrivals.append((round + rng.uniform(0, 5), index, len(pieces), piece))
    whole = filter(None, (assembly.add(*arrival[1:]) for arrival in sorted(arrivals)))
    assert {((each.epoch, each.number), each.values) for each in whole} == set(values.items())
