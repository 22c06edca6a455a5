"""Whatever bytes come, the decoder gives a well-formed message or a WireError."""

from contextlib import suppress
from typing import get_args

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pushsa_agent.learning.learner import Reading
from pushsa_agent.learning.membership import Membership
from pushsa_agent.learning.steps import Steps
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.protocol import messages as m
from pushsa_agent.protocol import wire
from pushsa_agent.protocol.graphs import Graphs

_IDENTITY = m.Identity(3, "a1", 0, "host", 77, "10.0.0.1:5", "e", "")
_SNAPSHOT = m.Snapshot({"state": np.ones((2, 3))}, {"sent": np.zeros((0, 2), np.int64)})
_GRAPHS = Graphs(np.zeros(2, int), *np.zeros((3, 1), np.int32), np.ones(1))
MESSAGES = [
    m.Heartbeat(_IDENTITY, 1, True, 5, 9, (2, -1), m.Outcome("failed", "why"), False),
    m.Restored(
        "t",
        1,
        5,
        3,
        _SNAPSHOT,
        "",
        Membership(1, 5, (0, 3), np.ones(4), np.ones(4), None, np.ones((1, 2))),
    ),
    m.KeepAlive(),
    m.Open("t", (_IDENTITY,)),
    m.Start(1, 5, _SNAPSHOT, 7471, "a:1", "b:2", ("a1", "b2")),
    m.Grant(1, 5, 9, 50, 90, True),
    m.Overview(
        5, 1.5, ("waits",), "", (m.AgentState("waiting", 5, (1,)),), m.RoundArcs(4, 1, (0,), (1,))
    ),
    m.Stop(m.Outcome("finished")),
    m.Probe(1),
    m.ScheduleBlock(1, 5, np.ones(2), _GRAPHS, ((2, "a:1"),), {6: 12.0}, False),
    m.SampleBlock(1, 5, np.zeros((2, 1), np.int32)),
    m.Share(1, 5, bytes(16)),
    m.Parcel(1, 5, 2, bytes(16)),
    m.Receipt(1, 5, 2),
    m.Report(1, 0, 5, Reading(np.ones((1, 2)), np.array(1.0), np.ones((1, 2))), _SNAPSHOT, {}, 8.0),
    m.Position(1, 5, {"round": np.array(5)}),
    m.Tuning(1, Stretch(5, 9, 50, 90, Steps(1.0, 1.0, 2.5), 4), {"gain": np.ones((1, 2, 2))}),
    m.Answer(90, np.ones(2), None, np.ones(2), "why", False, ("note",)),
]


def assert_decodes_or_refuses(frame):
    message = None
    with suppress(wire.WireError):
        message = wire.decode(frame)
    if message is not None:
        assert wire.encode(wire.decode(again := wire.encode(message))) == again


def test_every_kind_of_message_comes_back_as_it_went():
    assert tuple(map(type, MESSAGES)) == get_args(m.Message)
    for message in MESSAGES:
        assert repr(wire.decode(wire.encode(message))) == repr(message)


def test_the_quick_form_of_a_share_is_the_same_message():
    head = wire.SHARE_HEAD.pack(wire.SHARE_START, 1, wire.UINT64, 5, wire.BIN32, 16)
    assert wire.decode(head + bytes(16)) == m.Share(1, 5, bytes(16))


@settings(max_examples=1000)
@given(st.sampled_from(MESSAGES), st.integers(0, 400), st.integers(0, 3), st.binary(max_size=4))
def test_a_damaged_frame_raises_nothing_else(message, place, cut, patch):
    frame = wire.encode(message)
    place %= len(frame)
    assert_decodes_or_refuses(frame[:place] + patch + frame[place + cut :])


@pytest.mark.parametrize(
    "array", [("|O", (1,), bytes(8)), ("<f8", (2**40,), bytes(8)), ("<f8", (1,), "text"), [1.0]]
)
def test_only_plain_arrays_of_their_stated_size_pass(array):
    fields = 1, 5, msgpack.ExtType(1, msgpack.packb(array))
    kind = get_args(m.Message).index(m.SampleBlock)
    with pytest.raises(wire.WireError, match="malformed"):
        wire.decode(msgpack.packb((wire.PROTOCOL_VERSION, kind, fields)))
