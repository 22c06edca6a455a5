"""A live cluster is sent what it must refuse, and ends as if nothing had been sent."""

import json
import tomllib
from contextlib import contextmanager

import numpy as np
import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from pushsa.storage.summary import read_summary
from pushsa_agent.protocol import wire
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.protocol.messages import (
    Heartbeat,
    Identity,
    Open,
    Outcome,
    Share,
    Snapshot,
    Start,
    Stop,
)
from pushsa_agent.site.manifest import read_manifest
from pushsa_agent.transport.share_receiver import TOKEN_BYTES
from tests.deployment.by_hand import assert_same_bits

FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
PATIENCE_MS = 30_000
TOKEN = bytes(TOKEN_BYTES)
STOP = wire.encode(Stop(Outcome("failed", "sent by no coordinator")))


def secret_key(cluster, name):
    return tomllib.loads(cluster.file(name).read_text())["secret_key"].encode()


class Visitor:
    """Dials the sockets of a running cluster."""

    def __init__(self, cluster):
        listed = json.loads((cluster.results / "processes.json").read_text())
        address = {each["name"]: each["address"] for each in listed}
        self.doors = {
            "control": (zmq.DEALER, COORDINATOR, cluster.address),
            "schedule": (zmq.SUB, COORDINATOR, address["coordinator"]),
            "samples": (zmq.SUB, ORACLE, address["oracle"]),
            "collector": (zmq.PUSH, COLLECTOR, address["collector"]),
            "agent 0": (zmq.PUSH, 0, address["0"]),
        }
        self._public = read_manifest(cluster.folder / "oracle" / "public").keys

    @contextmanager
    def dial(self, door, secret):
        """A socket, and a function that waits for the next thing to happen to its connection."""
        kind, member, address = self.doors[door]
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | FAILED
        with zmq.Context() as context, context.socket(kind) as socket:
            socket.linger, socket.sndhwm, socket.routing_id = 0, 0, b"visitor"
            if secret:
                socket.curve_serverkey = self._public[member].encode()
                socket.curve_publickey, socket.curve_secretkey = zmq.curve_public(secret), secret
            with socket.get_monitor_socket(events) as monitor:
                socket.rcvtimeo = monitor.rcvtimeo = PATIENCE_MS
                socket.connect(f"tcp://{address}")
                try:
                    yield socket, lambda: recv_monitor_message(monitor)["event"]
                finally:
                    socket.disable_monitor()

    def deliver(self, door, secret, frames, token=TOKEN):
        """Then an oversized frame, on which the other side hangs up: so it has read the rest."""
        token = b"" if door == "control" else token
        with self.dial(door, secret) as (socket, next_event):
            assert next_event() == zmq.EVENT_HANDSHAKE_SUCCEEDED
            for frame in frames:
                parts = frame if isinstance(frame, list) else [frame]
                socket.send_multipart([token + part for part in parts])
            socket.send(bytes(2**23))
            assert next_event() == zmq.EVENT_DISCONNECTED


@pytest.fixture
def live(deployment, gated):
    cluster = deployment(gated.experiment)
    cluster.start_all()
    cluster.wait_for_checkpoint()
    yield cluster
    gated.release()
    cluster.finish()
    assert_same_bits(cluster.results, gated.expected)
    assert read_summary(cluster.results)["recoveries"] == 0


def test_no_socket_admits_a_key_that_is_not_of_this_run(live, deployment, gated):
    visitor = Visitor(live)
    another_runs = secret_key(deployment(gated.experiment), "agent-2")
    for secret in (None, zmq.curve_keypair()[1], another_runs):
        for door in visitor.doors:
            with visitor.dial(door, secret) as (_, next_event):
                assert next_event() & (FAILED | zmq.EVENT_DISCONNECTED), door
    for name in ("coordinator", "oracle", "collector", "agent-0"):
        live.running[name].says("Refused a key from 127.0.0.1 that is not of this run.")


def test_a_member_can_speak_for_no_other(live):
    visitor, agent_2 = Visitor(live), secret_key(live, "agent-2")
    as_agent_3 = Identity(3, "visitor", 9, "here", 1, "127.0.0.1:1", "", "")
    with visitor.dial("control", agent_2) as (socket, _):
        socket.send(wire.encode(Heartbeat(as_agent_3, 1, True, 0, 0, (), None, False)))
        refusal = wire.decode(socket.recv()).outcome
    assert refusal.status == "refused"
    assert "holds the key of agent 2, and claims to be another member" in refusal.reason

    # On the ring, agent 0 takes its shares from agent 3 alone.
    shares = [Share(1, round, np.full(2, 1e6).tobytes()) for round in range(2000)]
    orders = [Start(9, 0, Snapshot({}, {}), 1, "127.0.0.1:1", "127.0.0.1:1"), Open("request", ())]
    visitor.deliver("agent 0", agent_2, [STOP, *map(wire.encode, [*orders, *shares])])
    for door in ("collector", "control"):
        visitor.deliver(door, agent_2, [STOP, *map(wire.encode, orders)])


def test_malformed_and_oversized_frames_are_dropped(live):
    visitor, agent_2 = Visitor(live), secret_key(live, "agent-2")
    frames = [b"", b"\xc1", STOP[:-3], STOP + b"\0", b"\xdd\xff\xff\xff\xff", b"\x91" * 5000]
    for door, name in {"control": "coordinator", "collector": "collector"}.items():
        visitor.deliver(door, agent_2, frames)
        live.running[name].says("Refused a message from agent 2: its frame is malformed")
    share = wire.SHARE_HEAD.pack(wire.SHARE_START, 1, wire.UINT64, 0, wire.BIN32, 8) + bytes(8)
    many_parts = [
        [share, b"visitor"],
        [share, b"a", share],
        [b"a", b"b"],
        [share, b"visitor", share],
    ]
    for token in (TOKEN, b""):
        visitor.deliver("agent 0", agent_2, 20 * (frames + many_parts), token)
    live.running["agent-0"].says("Refused a message from agent 2: its frame is malformed")
