"""Networks as NetworkX, igraph, Gephi, pandas, R and Excel write them by default."""

import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pushsa
from pushsa.inputs.schema import NetworkKeys
from pushsa.networks.reading import links_from_file
from tests.inputs.test_graph_files import arcs_by_round, lake
from tests.support.experiments import linear, setup_of

RING = {("a", "b"), ("b", "c"), ("c", "a")}
BACK = {(b, a) for a, b in RING}
ENDS = {"columns": ["source", "target"], "directed": True}


def saved(text, name="g.csv"):
    Path(name).write_text(text)
    return name


def arcs(file, **keys):
    return arcs_by_round(lake(file, **keys))[0]


def values(file, column):
    links = links_from_file(NetworkKeys(file=file, directed=True), weighted=True)
    ends = zip(links.source, links.target, links.values[column], strict=True)
    return {links.names[a] + links.names[b]: value for a, b, value in ends}


def graphml(body, keys="", default="directed"):
    graph = f'<graph edgedefault="{default}">{body}</graph>'
    return saved(
        f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}{graph}</graphml>',
        "g.graphml",
    )


@pytest.mark.parametrize("suffix", ["gml", "graphml", "gexf", "edgelist"])
def test_what_networkx_writes(suffix):
    chances, graph = {"ab": 1e-05, "bc": 0.5, "ca": 1.0}, nx.DiGraph()
    for (source, target), chance in chances.items():
        graph.add_edge(source, target, probability=chance, note="x, y")
    getattr(nx, f"write_{suffix}")(graph, f"g.{suffix}")
    assert values(f"g.{suffix}", "probability") == chances


def test_gml_with_exponents_infinities_and_entities():
    text = """Creator "a graph [" graph [ directed 1
        node [ id 0 name "a&amp;b" lat NaN ] node [ id 1 name "#c" lat -Inf ] # a comment
        edge [ source 0 target 1 weight 1e-05 ] edge [ source 1 target 0 weight 2E+1 ] ]"""
    assert values(saved(text, "g.gml"), "weight") == {"a&b#c": 1e-5, "#ca&b": 20}


EDGES = '<edge source="a" target="b"><data key="p">0.25</data></edge><edge source="b" target="a"/>'
KEY = '<key id="p" for="edge" attr.name="Probability" attr.type="string">{}</key>'


def test_an_edge_takes_the_default_and_is_refused_without_one():
    file = graphml(EDGES, KEY.format("<default>0.9</default>"))
    assert values(file, "probability") == {"ab": 0.25, "ba": 0.9}
    with pytest.raises(pushsa.InputError, match="the edge b → a has no `probability`"):
        arcs(graphml(EDGES, KEY.format("")))


def test_each_link_has_its_own_direction():
    body = '<edge source="a" target="b"/><edge source="b" target="c"/>'
    mixed = graphml(body + '<edge source="c" target="a" directed="true"/>', default="undirected")
    gephi = "Source,Target,Type\na,b,Undirected\nb,c,Undirected\nc,a,{}\n"
    assert arcs(mixed) == arcs(saved(gephi.format("Directed"))) == RING | BACK - {("a", "c")}
    assert arcs(saved(gephi.format("Undirected"))) == RING | BACK


def test_deep_nesting_is_read():
    deep = "a [ " * 5000 + "] " * 5000
    text = f"graph [ node [ id 1 {deep} ] node [ id 2 ] edge [ source 1 target 2 ] ]"
    group = '<node id="1" yfiles.foldertype="group"><graph>'
    nested = group * 5000 + '<edge source="1" target="2"/>' + "</graph></node>" * 5000
    assert arcs(saved(text, "g.gml")) == arcs(graphml(nested)) == {("1", "2"), ("2", "1")}


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ('"from","to"\n"a","b"\n"b","c"\n"c","a"\n', {}),
        ("# source target\na b\nb c # the long one\n# c b\nc a\n", {}),
        ("source,target\na,b\nsource,target\nb,c\nc,a\n", {}),
        (",a,b,c\na,0,1,0\nb,,,2\nc,1,0,0\n", {}),
        ("c,a,b\n0,1,0\n0,0,1\n1,0,0\n", {}),
        ("id2,id1\nb,a\nc,b\na,c\n", {"columns": {"source": "ID1", "target": "id2"}}),
        ("source,target\nb,a\nc,b\na,c\n", {"columns": {"source": "target", "target": "source"}}),
        ("Links\n\n,a,b\n,b,c\n,c,a\n", ENDS),
        ("0,1\na,b\nb,c\nc,a\n", ENDS),
        ("\ufeffa,b\nb,c\nc,a\n", ENDS | {"encoding": "utf-8"}),
        ("t p q\n0 a b\n0 b c\n0 c a\n", ENDS | {"columns": ["time", "source", "target"]}),
    ],
)
def test_an_edge_table(text, keys):
    assert arcs(saved(text), **keys) == RING


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("id1,id2\n0,1\n1,2\n2,0\n", ENDS),
        ("0 1 0\n0 0 1\n1 0 0\n", {}),
        (",0,1,2\n0,0,1,0\n1,0,0,1\n2,1,0,0\n", {}),
        ("source,target\n0,1.000000000000000000e+00\n1.0,2\nNA,1\n2e+00,0\n", {}),
    ],
)
def test_numbered_nodes(text, keys):
    assert arcs(saved(text), **keys) == {("0", "1"), ("1", "2"), ("2", "0")}


def test_a_column_that_was_named_is_not_lost_to_the_header():
    keys = {"columns": ["source", "target", "round"], "directed": True}
    found = arcs_by_round(lake(saved("source,target,r\na,b,0\nb,a,1\n"), **keys), 2)
    assert found == [{("a", "b")}, {("b", "a")}]


def test_long_ids_keep_every_digit():
    one, other = 2**60 + 1, 2**60 + 2
    frame = pd.DataFrame({"source": [one, other, one], "target": [other, one, None]}, dtype="Int64")
    frame.to_parquet("g.parquet")
    for source in (frame, frame[:2].astype("uint64"), "g.parquet", saved(frame.to_csv())):
        assert arcs(source) == {(str(one), str(other)), (str(other), str(one))}
    frame.to_excel("g.xlsx")
    for rounded in ("g.xlsx", frame.astype(float), saved("source,target\n1.23457E+12,1\n")):
        with pytest.raises(pushsa.InputError, match="was saved as a rounded number"):
            arcs(rounded)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-01 09:00:00", "2024-03-01T09:04:59.5", "2024-03-02"],
        ["2024-03-01T09:00:00Z", "2024-03-01 10:04:00+01:00", "2024-03-01 09:05:00 UTC"],
        ["2/13/2024 9:00 AM", "2/13/2024 9:04 AM", "2/13/2024 1:00 PM"],
        ["13/02/24 09:00", "13/02/24 09:04", "01/03/24 09:00"],
        ["02.03.2024 09:00", "02.03.2024 09:04", "01.04.2024 09:00"],
        ["9:00", "09:04:59", "10:00:00"],
        pd.to_datetime([0, 299, 300], unit="s"),
        pd.to_timedelta([0, 299, 86_400], unit="s"),
    ],
)
def test_dates_and_times_are_binned_in_seconds(times):
    frame = pd.DataFrame({"time": times, "source": [*"abc"], "target": [*"bca"]})
    frame.to_parquet("g.parquet")
    for source in (frame, saved(frame.to_csv()), "g.parquet"):
        assert arcs_by_round(lake(source, bin=300), 2) == [RING - {("c", "a")}, {("c", "a")}]


def test_tenths_of_a_second_since_1970_have_a_bin_each():
    rows = "".join(f"{1_709_283_600 + tenth / 10:.1f},a,b\n" for tenth in range(50))
    found = setup_of(lake(saved(f"time,source,target\n{rows}"), bin=0.1))
    assert len(found.network.topology.order) == 50


MARKET = "%%MatrixMarket matrix "


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("g.csv", "time,source,target\n01/02/2024,a,b\n", "the day or the month"),
        ("g.csv", "time,source,target\n2024-03-01,a,b\n9:00,b,a\n", "row 3: .* no date"),
        ("g.csv", "source,target\na,b\n#b,a\n", "could be a node or a comment"),
        ("g.txt", "a b {}\n", "whether links are `directed`"),
        ("g.gml", "graph [ node [ id 1 ]", "ends too soon"),
        ("g.gml", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "no node's `id`"),
        ("g.net", '*Vertices 2\n1 "a"\n2 "b"\n*Arcs\n1 2\n', "does not read Pajek"),
        ("g.mtx", f"{MARKET}array real symmetric\n4000 4000\n1\n", "cut short"),
        ("g.xml", "<graphml><graph/><graph/></graphml>", "one graph, and holds 2"),
        ("g.mtx", f"{MARKET}coordinate real general\n3 3 99999999999\n1 2 1\n", "past the limit"),
        ("g.mtx", f"{MARKET}array real general\n900000 900000\n1\n", "past the limit"),
        ("g.mtx", f"{MARKET}coordinate real general\n2 2 1\n1 2 0,5\n", "has a comma"),
    ],
)
def test_a_doubtful_file_is_explained(name, text, complaint):
    with pytest.raises(pushsa.InputError, match=complaint):
        arcs(saved(text, name))


def test_too_many_edges_are_refused_before_they_are_split():
    Path("g.csv.gz").write_bytes(gzip.compress(b"source,target\n" + b"1,2\n" * 21_000_000, 1))
    with pytest.raises(pushsa.InputError, match="lines is past the limit of 20,000,000"):
        arcs("g.csv.gz")


def meeting(file, agents):
    table = pd.DataFrame(np.eye(4), columns=["x", *agents])
    experiment = lake(file) | {"problem": pushsa.regression(table, ["x"], agents)}
    return arcs_by_round(experiment)[0], setup_of(experiment).notes[:-1]


@pytest.mark.parametrize("agents", [["Old  Town", "c", "B"], ["n1", "n2", "n0"]])
def test_agents_meet_nodes_by_any_of_their_names(agents):
    names = enumerate(["b", "old town", "C"])
    nodes = "".join(f'<node id="n{n}"><data key="v">{name}</data></node>' for n, name in names)
    key = '<key id="v" for="node" attr.name="name"/>'
    file = graphml(f'{nodes}<edge source="n1" target="n0"/>', key)
    assert setup_of(lake(file)).network.names == ["b", "old town", "C"]
    assert meeting(file, agents) == ({(agents[0], agents[2])}, [])


def test_a_meeting_by_order_is_told():
    file = saved("source,target\na,b\nb,c\n")
    found, (note,) = meeting(file, ["z", "y", "w"])
    assert found == {("z", "y"), ("y", "w")}
    assert note.endswith("by order, as their names differ: z is node a, y is node b, w is node c.")
    assert "0 is node a" in setup_of(linear(3, network={"file": file})).notes[0]
    assert setup_of(lake(file)).notes == []


@pytest.mark.parametrize("kind", ["ring", "funnel", "exponential", "star", "gossip"])
def test_a_built_in_kind_can_be_two_way(kind):
    one_way, two_way = (
        arcs_by_round(linear(5, network={"kind": kind, "directed": way}), 4)
        for way in (True, False)
    )
    assert two_way == [each | {(b, a) for a, b in each} for each in one_way]


def test_random_pairs_keep_their_probability():
    network = {"kind": "random", "probability": 0.2, "directed": False}
    rounds = arcs_by_round(linear(5, network=network), 200)
    assert all(each == {(b, a) for a, b in each} for each in rounds)
    assert np.mean([*map(len, rounds)]) == pytest.approx(0.2 * 20, abs=0.5)
