"""PUSH and PULL sockets on loopback: who a frame is taken to be from, and what cannot block."""

from contextlib import ExitStack, closing

import pytest
import zmq

from pushsa_agent.protocol.members import everyone
from pushsa_agent.protocol.messages import Share
from pushsa_agent.protocol.ports import Timing
from pushsa_agent.transport import addresses, share_receiver
from pushsa_agent.transport.lossy_transport import LossyTransport
from pushsa_agent.transport.secure import new_keys, sender_of
from pushsa_agent.transport.share_receiver import GREETINGS, TOKEN_BYTES
from pushsa_agent.transport.sockets import ClusterConfig, ProcessConfig, Transport
from tests.support.commands import wait_for

KEYS = new_keys(everyone(3))
CLUSTER = ClusterConfig(["0", "1", "2"], "", Timing(), 2**20, 2, lossy=False)
SHARE = Share(1, 7, bytes(8))


@pytest.fixture
def start():
    """Starts an agent's transport, with no coordinator."""
    with ExitStack() as stack:
        nobody = f"127.0.0.1:{stack.enter_context(addresses.reserved_port())}"

        def start(agent, listen="", kind=Transport):
            config = ProcessConfig(agent, KEYS[agent], nobody, listen)
            return stack.enter_context(closing(kind(CLUSTER, config, "new", "127.0.0.1")))

        yield start


def wait_for_frame(receiver):
    """Answer handshakes until a frame has come, and leave it unread."""

    def has_frame():
        while receiver._secure.zap_handler.poll(0):
            receiver._secure.answer_handshake()
        return receiver._data_socket.poll(20)

    wait_for(has_frame)


def read_in_a_round(receiver):
    heard = None
    while heard is None:  # greetings come first
        wait_for_frame(receiver)
        receiver._shares.note_poll(has_message=True)
        heard = receiver.try_receive()
    sender, *fields = heard
    return sender, Share(*fields)


def read_by_polling(receiver):
    (received,) = wait_for(lambda: list(receiver.receive(0.1)))
    return received


def use_token(sender, receiver, token):
    socket, _ = sender._outgoing[receiver]
    sender._outgoing[receiver] = socket, token
    for _ in range(GREETINGS):
        socket.send(token)


@pytest.mark.parametrize("read", [read_in_a_round, read_by_polling])
def test_a_token_seen_on_one_connection_speaks_for_nobody_on_another(start, read):
    honest, forger, receiver = map(start, range(3))
    honest.connect(1, forger.address)
    honest.connect(2, receiver.address)
    forger.connect(2, receiver.address)
    honest.share([1, 2], *SHARE)
    assert read(receiver) == (0, SHARE)
    wait_for_frame(forger)
    use_token(forger, 2, forger._data_socket.recv()[:TOKEN_BYTES])

    for agent, sender in 2 * [(1, forger), (0, honest)]:
        sender.share([2], *SHARE)
        assert read(receiver) == (agent, SHARE)


def test_the_key_is_asked_for_once_a_connection(start, monkeypatch):
    asked = []
    monkeypatch.setattr(share_receiver, "sender_of", lambda f: asked.append(f) or sender_of(f))
    sender, receiver = start(0), start(1)
    for connections in (1, 2):
        sender.reset("")
        sender.connect(1, receiver.address)
        for _ in range(3):
            sender.share([1], *SHARE)
            assert read_in_a_round(receiver) == (0, SHARE)
        assert len(asked) == connections


def test_many_tokens_from_one_member_neither_grow_the_table_nor_evict_another(start):
    honest, flooder, receiver = map(start, range(3))
    for sender in (honest, flooder):
        sender.connect(2, receiver.address)
    honest.share([2], *SHARE)
    assert read_in_a_round(receiver) == (0, SHARE)
    for number in [*range(100), 0]:
        use_token(flooder, 2, number.to_bytes(TOKEN_BYTES))
        flooder.share([2], *SHARE)
        assert read_in_a_round(receiver) == (1, SHARE)
    assert sorted(receiver._shares._senders.values()) == [0, 1, 1]


def test_a_restarted_receiver_learns_the_sender_when_it_polls(start):
    with addresses.reserved_port() as port:
        sender, receiver = start(0), start(1, f":{port}")
        sender.connect(1, receiver.address)
        sender.share([1], *SHARE)
        assert read_in_a_round(receiver) == (0, SHARE)
        with sender._outgoing[1][0].get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            receiver.close()
            assert monitor.poll(30_000)
            sender._outgoing[1][0].disable_monitor()
        receiver = start(1, f":{port}")
        sender.share([1], *SHARE)
        assert read_by_polling(receiver) == (0, SHARE)
        sender.share([1], *SHARE)
        assert read_in_a_round(receiver) == (0, SHARE)


@pytest.mark.parametrize("kind", [Transport, LossyTransport])
def test_neither_sending_nor_closing_waits_for_an_absent_receiver(start, kind):
    with addresses.reserved_port() as port:
        sender = start(0, kind=kind)
        sender.connect(1, f"127.0.0.1:{port}")
        for _ in range(2000):  # past ZeroMQ's default high-water mark, and the lossy one
            sender.send([1], SHARE)
            sender.share([1], *SHARE)
        sender.close()
