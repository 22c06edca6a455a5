"""Tables and matrices as NumPy, pandas, R and Excel write them by default."""

import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pushsa
from pushsa_agent.readers.arrays import read_matrix
from pushsa_agent.readers.tables import Dialect, read_table
from tests.support.experiments import setup_of

XY = [[0.5, 10.0], [1.5, 30.0], [2.5, 20.0]]
FRAME = pd.DataFrame(XY, columns=["x", "y"])


def saved(text, name="t.txt"):
    Path(name).write_text(text)
    return Path(name)


def by_numpy(values, **keys):
    np.savetxt(text := io.StringIO(), values, **keys)
    return text.getvalue()


def read(source, names=("x", "y"), missing=(), **keys):
    return read_table(source, Dialect(**keys), names).numbers(names, missing).tolist()


TABLES = {
    "savetxt": by_numpy(XY, header="x y"),
    "savetxt with commas": by_numpy(XY, header="x,y", delimiter=",", footer="the end, at last"),
    "savetxt with tabs": by_numpy(XY, header="made by me\nx\ty", delimiter="\t"),
    "write.table": '"x" "y"\n"1" 0.5 10\n"2" 1.5 30\n"3" 2.5 20\n',
    "write.csv": '"","x","y"\n"1",0.5,10\n"2",1.5,30\n"3",2.5,20\n',
    "to_string": FRAME.to_string(),
    "a column called #": "# x y\n1 0.5 10\n2 1.5 30\n3 2.5 20\n",
    "a name of two words": "air speed    x   y\n  1234567  0.5  10\n  1234567  1.5  30\n"
    "  1234567  2.5  20\n",
    "a comment with the names": "# x and y by day\n" + FRAME.to_csv(),
    "a row commented out": "day,x,y\n#1,0.5,10\n# 2,9,9\n#3,1.5,30\n#4,2.5,20\n",
    "joined files": FRAME[:1].to_csv() + FRAME[1:].to_csv(),
    "a cell of two lines": 'note,x,y\n"a\nb",0.5,10\nc,1.5,30\n"d\n\ne",2.5,20\n',
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table(form):
    assert read(saved(TABLES[form])) == XY


@pytest.mark.parametrize(
    "header",
    [
        "#          x     y  of days",
        "           x     y  all of it",
        "# x y days",
    ],
)
def test_names_that_do_not_line_up_are_refused_and_the_cure_works(header):
    rows = "".join(f"2001  7  {x}  {y}  31\n" for x, y in XY)
    with pytest.raises(pushsa.InputError, match=r"do not line up.*one word"):
        read(saved(f"{header}\n{rows}"))
    assert read(saved(f"# year month x y days\n{rows}")) == XY


@pytest.mark.parametrize("last", ["c", '"c"'])
def test_an_open_quote_swallows_no_rows(last):
    with pytest.raises(pushsa.InputError, match="a quote in line 3 is left open"):
        read(saved(f'x,y,note\n1,2,a\n3,4,"b\n5,6,{last}\n7,8,d\n'))


def test_a_row_of_data_is_no_header():
    with pytest.raises(pushsa.InputError, match="there is no header"):
        read(saved("5,6\n0,1\n7,8\n"), ["0", "1"])
    assert read(saved("0,1\n0,1\n7,8\n"), ["0", "1"]) == [[0, 1], [7, 8]]


def test_true_and_false_are_one_and_zero():
    frame = pd.DataFrame({"x": [True, False], "y": ["FALSE", "true"]})
    frame.to_excel("t.xlsx")
    frame.to_parquet("t.parquet")
    for source in (frame, saved(frame.to_csv()), Path("t.xlsx"), Path("t.parquet")):
        assert read(source) == [[1, 0], [0, 1]]


@pytest.mark.parametrize("keys", [{}, {"decimal": ","}])
def test_no_decimal_mark_applies_to_a_typed_cell(keys):
    frame = pd.DataFrame({"x": [1.234, "2,5"], "y": [0.5, 7]})
    frame.to_excel("t.xlsx")
    assert read(frame, **keys) == read(Path("t.xlsx"), **keys) == [[1.234, 0.5], [2.5, 7]]


@pytest.mark.parametrize(
    ("cell", "marker"),
    [("-200", "−200"), ("−200", -200), ("-200.0", "-200,0"), ("inf", "inf"), ("-inf", "-Inf")],
)
def test_a_marker_of_a_gap_in_any_spelling(cell, marker):
    found = read(saved(f"x,y\n{cell},1\n2,3\n"), missing=[marker])
    np.testing.assert_array_equal(found, [[np.nan, 1], [2, 3]])


def test_a_marker_is_found_in_single_precision():
    pd.DataFrame({"x": [-999.9, 2], "y": [1, 3]}, dtype="float32").to_parquet("t.parquet")
    np.testing.assert_array_equal(read(Path("t.parquet"), missing=[-999.9]), [[np.nan, 1], [2, 3]])


def test_too_many_rows_are_refused_before_they_are_split():
    Path("t.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 5_001_000, 1))
    with pytest.raises(pushsa.InputError, match="5,001,001 lines is past the limit of 5,000,000"):
        read(Path("t.csv.gz"))


MATRIX = [[0.5, 1.0, 200.0], [2.0, 0.25, 300.0]]
NAMED = pd.DataFrame(MATRIX, columns=["a", "b", "c"])
MATRICES = {
    "savetxt": by_numpy(MATRIX, header="gain for 3 features"),
    "pandas": pd.DataFrame(MATRIX).to_csv(),
    "pandas with names": NAMED.to_csv(),
    "pandas, sorted": NAMED.set_axis([7, 3]).to_csv(),
    "pandas, read and saved again": NAMED.rename_axis("Unnamed: 0").to_csv(),
    "named rows": NAMED.set_axis(["s0", "s1"]).rename_axis("state").to_csv(),
    "write.csv2": '"";"V1";"V2";"V3"\n"1";0,5;1;200\n"2";2;0,25;300\n',
    "write.table": '"V1" "V2" "V3"\n"1" 0.5 1 200\n"2" 2 0.25 300\n',
    "to_string": NAMED.to_string(),
}


@pytest.mark.parametrize("form", MATRICES)
def test_labels_are_no_part_of_a_matrix(form):
    assert read_matrix(saved(MATRICES[form]), "m").tolist() == MATRIX


@pytest.mark.parametrize(("index", "header"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_the_shape_tells_numeric_labels_from_numbers(index, header):
    frame, keys = pd.DataFrame(MATRIX), {"index": bool(index), "header": bool(header)}
    frame.to_csv("m.csv", **keys)
    frame.to_excel("m.xlsx", **keys)
    frame.to_parquet("m.parquet")
    for name in ("m.csv", "m.xlsx", "m.parquet"):
        assert read_matrix(Path(name), "m", (2, 3)).tolist() == MATRIX


def test_numbers_that_look_like_labels_or_thousands_are_kept():
    assert read_matrix(saved("0,1\n1,0\n"), "m", (2, 2)).tolist() == [[0, 1], [1, 0]]
    assert read_matrix(saved("x,one\n0,1\n1,1\n"), "m").tolist() == [[0, 1], [1, 1]]
    assert read_matrix(saved("1 200\n2 300\n"), "m").tolist() == [[1, 200], [2, 300]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("state,a\n0,5\n1,6\n", "`state` only numbers the rows"),
        ("#DIV/0!,1\n2,3\n", "'#DIV/0!' is not a number"),
        ("1,234;1\n2;3\n", r"Write the numbers as in 1234\.5000\.$"),
    ],
)
def test_a_doubtful_matrix_is_refused(text, complaint):
    with pytest.raises(pushsa.InputError, match=complaint):
        read_matrix(saved(text), "m")


def test_no_sheet_is_picked_for_a_matrix():
    with pd.ExcelWriter("m.xlsx") as book:
        NAMED.to_excel(book, sheet_name="policy")
        FRAME.to_excel(book, sheet_name="features")
    with pytest.raises(pushsa.InputError, match="several sheets hold numbers"):
        read_matrix(Path("m.xlsx"), "m")


@pytest.mark.parametrize("length", [10**6, 10**14, 10**30])
def test_a_tiny_numpy_file_that_declares_a_huge_array(length):
    with Path("m.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile("m.npz", "w") as archive:
        archive.write("m.npy")
    for name in ("m.npy", "m.npz"):
        with pytest.raises(pushsa.InputError, match=r"not a NumPy file|too large"):
            read_matrix(Path(name), "m")


COLUMNS = {
    "savetxt": by_numpy(FRAME["y"]),
    "savetxt with a header": by_numpy(FRAME["y"], header="y"),
    "a series": FRAME["y"].to_csv(),
    "a series with no name": FRAME["y"].rename(None).to_csv(),
    "with no index either": FRAME["y"].rename(None).to_csv(index=False),
    "write.csv": '"","x"\n"1",10\n"2",30\n"3",20\n',
}


@pytest.mark.parametrize("form", COLUMNS)
def test_a_private_column(form):
    problem = pushsa.regression(FRAME, ["x"], ["north", "south"], private=True)
    built = setup_of(pushsa.experiment(problem, "ring", 10)).problem
    terms = built.private.complete(built.terms, saved(COLUMNS[form]), "north")
    assert terms.offsets.tolist() == [[10, 30, 20]]


@pytest.mark.parametrize("order", ["random", "sequential"])
def test_a_site_with_no_complete_row_counts_for_nothing(order):
    rows = {"a": "?,4\n", "b": "0,1\n1,3\n", "c": "", "d": "", "e": "2,5\n3,7\n4,9\n"}
    files = [saved(f"x,y\n{text}", f"{site}.csv") for site, text in rows.items()]
    problem = pushsa.regression(files, ["x"], "y", missing=["?"], order=order)
    experiment = pushsa.experiment(problem, "complete", 20_000)
    found = pushsa.check(experiment)
    np.testing.assert_allclose(found.influence, [0, 0.4, 0, 0, 0.6])
    assert found.notes[0].endswith("count for nothing, and only relay: a, c, d.")
    np.testing.assert_allclose(pushsa.run(experiment, "simulator").estimate, [1, 2], atol=0.01)
    with pytest.raises(pushsa.InputError, match=r"a\.csv: no row is complete"):
        pushsa.check(pushsa.experiment(problem | {"files": [files[0], files[2]]}, "ring", 10))
