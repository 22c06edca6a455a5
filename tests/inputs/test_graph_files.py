"""Networks from files: small ones in each format, and real ones as they were published."""

import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import pushsa
from tests.support.commands import shared_data
from tests.support.experiments import setup_of

ARCS = {("2", "10"), ("10", "1"), ("1", "2"), ("1", "10")}
ROWS = "".join(f"{source},{target}\n" for source, target in sorted(ARCS))
CONTACTS = {"columns": ["time", "source", "target"], "directed": False, "bin": 3600}
MOTES = {"columns": ["source", "target", "probability"], "directed": True}


def lake(file, **network):
    problem = {"kind": "td", "environment": "FrozenLake-v1", "discount": 0.9}
    return {"rounds": 50_000, "problem": problem, "network": {"file": file, **network}}


def arcs_by_round(experiment, rounds=1):
    found = setup_of(experiment)
    graphs, names = found.communication.schedule().block(0, rounds), found.network.names
    arcs = [each for each in zip(*graphs[1:4], strict=True) if each[1] != each[2]]
    return [{(names[a], names[b]) for g, a, b in arcs if g == graph} for graph in graphs.of_round]


def test_each_format_gives_the_same_graph():
    graph = nx.DiGraph(sorted(ARCS))
    nx.write_graphml(graph, "g.graphml")
    nx.write_gml(graph, "g.gml")
    Path("g.csv").write_text(f"Source, Target\n{ROWS}{ROWS}1,1\n1.0,2.0\n")
    Path("g.txt.gz").write_bytes(gzip.compress(f"# arcs\n{ROWS}".replace(",", "\t").encode()))
    headless = lake("g.txt.gz", columns=["source", "target"], directed=True)
    frame = pd.DataFrame(sorted(ARCS), columns=["source", "target"]).astype(int)
    for experiment in (*map(lake, ("g.graphml", "g.gml", "g.csv", graph, frame)), headless):
        assert arcs_by_round(experiment) == [ARCS]
        assert setup_of(experiment).network.names == ["1", "2", "10"]


def test_in_matrix_market_the_row_sends():
    io.mmwrite("g.mtx", sparse.coo_array(np.roll(np.eye(3), 1, axis=1)))
    assert arcs_by_round(lake("g.mtx")) == [{("1", "2"), ("2", "3"), ("3", "1")}]


def test_rounds_repeat_and_may_be_silent():
    Path("g.csv").write_text("source,target,round\na,b,0\nb,a,2\n")
    assert arcs_by_round(lake("g.csv"), 4) == [{("a", "b")}, set(), {("b", "a")}, {("a", "b")}]


def test_times_are_binned_and_empty_bins_skipped():
    Path("g.csv").write_text("time,source,target\n95,c,a\n3,a,b\n9,b,c\n")
    first, second = {("a", "b"), ("b", "c")}, {("c", "a")}
    assert arcs_by_round(lake("g.csv", bin=10), 3) == [first, second, first]


def test_nodes_meet_agents_by_name():
    table = pd.DataFrame({"x": [0.0, 1, 2], "b": [1.0] * 3, "a": [2.0] * 3, "c": [4.0] * 3})
    problem, arcs = pushsa.regression(table, ["x"], ["b", "a", "c"]), ["ab", "bc", "ca", "ac"]
    found = pushsa.check(pushsa.experiment(problem, arcs, 1000, algorithm="consensus"))
    np.testing.assert_allclose(found.influence, np.array([2, 4, 3]) / 9)


@pytest.mark.parametrize(
    ("text", "keys", "complaint"),
    [
        (ROWS, {}, "needs the columns `source` and `target`"),
        (ROWS, {"columns": ["source", "target"]}, "say whether links are `directed`"),
        ("source,target,probability\na,b,1.5\n", {}, "row 2: `probability` is 1.5"),
        ("source,target,round\na,b,0\nb,a,0.5\n", {}, "row 3: `round` is 0.5"),
        ("source,target\nOslo,Lyon\nLYON,Oslo\n", {}, "`LYON` and `Lyon` differ only in case"),
        ("source,target,delivery\na,b,0.5\nb,a,1\n", {}, 'needs links = "lossy"'),
    ],
)
def test_a_faulty_edge_table_is_explained(text, keys, complaint):
    Path("g.csv").write_text(text)
    with pytest.raises(pushsa.InputError, match=complaint):
        setup_of(lake("g.csv", **keys))


@pytest.mark.parametrize(
    ("name", "nodes", "links", "node"),
    [
        ("Abilene.graphml", 11, 14, "New York"),
        ("Geant2012.graphml", 40, 61, "NL"),
        ("Airtel.gml", 16, 26, "Singapore"),
    ],
)
def test_the_topology_zoo(name, nodes, links, node):
    experiment = lake(shared_data(name))
    names = setup_of(experiment).network.names
    assert (len(names), len(arcs_by_round(experiment)[0])) == (nodes, 2 * links)
    assert node in names


def test_the_workplace_trace():
    experiment = lake(shared_data("workplace_InVS_tij.dat.zip"), **CONTACTS)
    found = setup_of(experiment)
    assert (found.agents, len(found.network.topology.order)) == (92, 108)
    result = pushsa.run(experiment, "simulator")
    np.testing.assert_allclose(result.estimate, result.limit, atol=0.05)


def test_the_intel_lab_is_refused_until_it_is_cut_to_one_component():
    file = shared_data("intel_connectivity.txt")
    refused = pushsa.check(lake(file, **MOTES))
    assert (refused.ok, refused.stranded) == (False, ["0", "5"])
    assert "that lack a value" in refused.notes[0]
    kept = pushsa.check(lake(file, **MOTES, component="largest", min_probability=0.3))
    assert kept.connected
    assert len(kept.agent_names) == 53
