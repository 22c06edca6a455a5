"""A table that comes in pieces reads as it would whole, and standard input survives restarts."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pushsa_agent.errors import InputError
from pushsa_agent.readers.growing import GrowingTable
from pushsa_agent.readers.regression import Columns
from pushsa_agent.readers.tables import Dialect

VALUES = [[1.5, 2], [1.234, 3], [np.nan, 4], [5, 6.25]]
FORMS = [
    "x,y\n1.5,2\n1.234,3\n,4\n5,6.25",
    "\ufeffy;note;x\r\n2;a;1,5\r\n3;b;1,234\r\n4;c;NA\r\n\r\n6,25;d;5\r",
    "# logger 7\nX\tY\n1.5\t2\n# restarted\n1.234\t3\nnan\t4\n5\t6.25",
    "Station north\n\n x      y\n 1.5    2\n 1.234  3\n NaN    4\n 5      6.25",
]


def read(text, cuts=()):
    table, lines = GrowingTable("feed", Columns(["x", "y"], [], Dialect())), text.split("\n")
    parts = [part for a, b in pairwise([0, *sorted(cuts), 99]) for part in table.add(lines[a:b])]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


@given(st.sampled_from(FORMS), st.lists(st.integers(0, 8), max_size=8))
def test_where_it_is_cut_changes_nothing(text, cuts):
    lines, values = read(text, cuts)
    np.testing.assert_array_equal(values, VALUES)
    assert lines[-1] == len(text.split("\n"))


def test_a_reading_that_cannot_be_read_is_one_gap():
    lines, values = read('x,y\n1,2\n3,4,5\n6,"7\n8,inf\n1e300,1\n9,10')
    assert lines.tolist() == [2, 3, 4, 5, 6, 7]
    assert np.isnan(values).any(axis=1).tolist() == [False, True, True, True, True, False]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("x,z\n1,2", "no column `y`"),
        ("x,y\nlow,2", "not a number"),
        ("x;y\n1;2\n1,234;5", "decimal"),
    ],
)
def test_a_fault_of_the_whole_feed_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


READ_INPUT = """
import json, pathlib
from pushsa_agent.site.lines import StandardInput
lines = StandardInput(pathlib.Path("input"), None).lines(is_new_run={})
print(json.dumps([line for some in lines for line in some if line]))
"""
LINES = ["x,y", *(f"{n},{n}" for n in range(30))]
WHOLE = "\n".join(LINES)


def after_starts(*inputs, is_new_run=False):
    for text in inputs:
        command = sys.executable, "-c", READ_INPUT.format(is_new_run)
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else done.stderr


@pytest.mark.parametrize(
    "inputs",
    [
        (WHOLE[:2], "", WHOLE[2:90], WHOLE[90:]),  # one pipe, which goes on
        (WHOLE[:2], WHOLE[:90], WHOLE[:40], WHOLE),  # a replay each time
        (WHOLE[:90], WHOLE[:41], WHOLE[41:]),  # a replay that is cut, and goes on
        ("\n".join(LINES[:20]) + "\n1", "\n".join([LINES[0], *LINES[20:]])),  # a new header
    ],
)
def test_each_line_of_standard_input_comes_once(inputs):
    assert after_starts(*inputs) == LINES


def test_a_replay_that_differs_is_refused_and_a_new_run_starts_afresh():
    assert "and then differs" in after_starts(WHOLE + "\n", WHOLE.replace("20,20", "20,21"))
    assert after_starts("x,y\n7,7\n", is_new_run=True) == ["x,y", "7,7"]
    assert len(list(Path().glob("input-until-*/*.txt"))) == 2
