"""A table as people save it gives the clean file's answer, or a message that names the cause."""

import gzip
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pushsa
from pushsa_agent.readers.arrays import read_matrix
from pushsa_agent.readers.regression import Columns, read_values
from pushsa_agent.readers.tables import Dialect

_RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "place": ["Zürich, CH", "Oslo", "São Paulo"] * 10,
        "air pressure": _RNG.normal(1000, 6, 30).round(2),
        "wet": _RNG.uniform(0, 1, 30).round(3),
        "north": _RNG.normal(0, 3, 30).round(2),
        "south": _RNG.normal(5, 3, 30).round(2),
    }
)
CLEAN = TABLE.to_csv(index=False)
HEADER, FIRST, *REST = CLEAN.splitlines(keepends=True)


def least_squares(table):
    design = np.column_stack([np.ones(len(table)), table[["air pressure", "wet"]]])
    return np.linalg.lstsq(design, table[["north", "south"]].mean(axis=1))[0]


def checked(file, **keys):
    problem = pushsa.regression(file, ["air pressure", "wet"], ["north", "south"], **keys)
    return pushsa.check(pushsa.experiment(problem, "ring", 10_000))


def saved(text, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


AS_SAVED = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "bars": TABLE.to_csv(index=False, sep="|"),
    "aligned": TABLE.to_csv(index=False, sep=" ").replace('" ', '"    '),
    "byte-order mark": "\ufeff" + TABLE.iloc[:, 1:].to_csv(index=False),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": f"\n{HEADER}\n{FIRST},,,,\n{''.join(REST)},,,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": f"Weather; wet and dry, 2024\n\n{CLEAN}",
    "case and spaces": CLEAN.replace("air pressure,wet", " Air  PRESSURE , Wet"),
    "thousands": TABLE.to_csv(index=False, float_format="{:,.3f}".format),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_text_as_it_is_saved(form):
    found = checked(saved(AS_SAVED[form]))
    np.testing.assert_allclose(found.limit, least_squares(TABLE), rtol=1e-8)
    assert found.notes == ["Used 30 of the 30 rows of table.csv."]


def test_other_containers():
    TABLE.to_excel("table.xlsx", index=False, startrow=2, startcol=1)
    TABLE.to_parquet("table.parquet")
    Path("table.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile("table.zip", "w") as archive:
        archive.writestr("data/table.csv", CLEAN)
        archive.writestr("__MACOSX/data/._table.csv", b"\0")
    for source in ("table.xlsx", "table.parquet", "table.csv.gz", "table.zip", TABLE):
        np.testing.assert_allclose(checked(source).limit, least_squares(TABLE), rtol=1e-8)


@pytest.mark.parametrize("gap", ["", "NaN", "n/a", "-200", "-200.0", "broken"])
def test_rows_with_gaps_are_left_out_and_counted(gap):
    text = CLEAN.replace(str(TABLE["wet"][0]), gap, 1)
    found = checked(saved(text), missing=[-200, "broken"])
    np.testing.assert_allclose(found.limit, least_squares(TABLE[1:]), rtol=1e-8)
    assert found.notes == ["Used 29 of the 30 rows of table.csv; 1 lack a value."]


TOTALS = ",".join(["Total", *map(str, TABLE.iloc[:, 1:].sum().round(3))])
FAULTY = {
    r"row 2: in `wet`, 'dry' is not a number": CLEAN.replace(str(TABLE["wet"][0]), "dry", 1),
    r"row 2: in `wet`, the value is infinite": CLEAN.replace(str(TABLE["wet"][0]), "inf", 1),
    r"row 2 has 6 cells": CLEAN.replace('"', "", 2),
    r"row 32: it holds the totals": CLEAN + TOTALS,
    r"no column `wet`\. Did you mean `wett`": CLEAN.replace("wet", "wett"),
    r"columns 1, 3 are all called `wet`": CLEAN.replace("place", "wet"),
    r"no rows under the header": HEADER,
    r"the file is empty": "",
    r"1,234 could be a fraction or thousands": "air pressure;wet;north;south\n1,234;1;2;3\n",
}


@pytest.mark.parametrize("complaint", FAULTY)
def test_a_fault_is_named_with_its_file(complaint):
    with pytest.raises(pushsa.InputError, match=rf"table\.csv: .*{complaint}"):
        checked(saved(FAULTY[complaint]))


def test_an_error_in_a_sheet_is_no_gap():
    table = TABLE.astype(object)
    table.loc[3, "wet"] = "#DIV/0!"
    table.to_excel("table.xlsx", index=False)
    with pytest.raises(pushsa.InputError, match="row 5: in `wet`, '#DIV/0!' is not a number"):
        checked("table.xlsx")


def test_another_encoding_must_be_named():
    file = saved(CLEAN, encoding="cp1252")
    with pytest.raises(pushsa.InputError, match=r"line 2 is not UTF-8.*`encoding`"):
        checked(file)
    np.testing.assert_allclose(checked(file, encoding="cp1252").limit, least_squares(TABLE))


@pytest.mark.parametrize("text", ["1.5,2\n-3,4\n", "a;b\n1,5;2\n-3;4\n", "# gain\n 1.5  2\n-3  4"])
def test_a_bare_matrix(text):
    assert read_matrix(Path(saved(text)), "gain").tolist() == [[1.5, 2], [-3, 4]]


def test_a_matrix_does_not_lose_a_faulty_first_row():
    with pytest.raises(pushsa.InputError, match="row 1: in `column 1`, 'x1' is not a number"):
        read_matrix(Path(saved("x1,2\n3,4\n")), "gain")


def test_an_infinite_first_value_is_named():
    with pytest.raises(pushsa.InputError, match="row 2: in `a`, the value is infinite"):
        read_values(Path(saved("a,bb\ninf,2\n3,4\n")), Columns(["a", "bb"], [], Dialect()))


CELLS = ["1.5", "-2", "1e3", " 7", "1,5", "", "NA", "True", "x", "1_0", "inf", '"3"', "# 1", "a"]


@settings(max_examples=300)
@given(
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["\n", "\r\n"]),
    st.lists(st.lists(st.sampled_from(CELLS[:3] * 9 + CELLS), min_size=2, max_size=3), max_size=4),
)
def test_the_quick_way_to_split_gives_what_the_careful_one_does(separator, ending, rows):
    lines = (separator.join(cells) + ending for cells in [["a", "bb"], *rows])
    Path("t.csv").write_bytes("".join(lines).encode())

    def outcome():
        try:
            table, values = read_values(Path("t.csv"), Columns(["bb", "a"], [-2], Dialect()))
        except pushsa.InputError as error:
            return str(error)
        return list(table.lines), values.tobytes()

    quick = outcome()
    with patch("pushsa_agent.readers.tables.regular_columns", return_value=None):
        assert quick == outcome()
