"""Splitting a table whose rows are all alike, several times faster than row by row."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np

from pushsa_agent.readers.headers import Header
from pushsa_agent.readers.numbers import plain_words
from pushsa_agent.readers.rows import ALIGNED

_CHUNK_CHARACTERS = 2**20  # so that the cells of unused columns do not pile up


def regular_columns(header: Header, places: list[int], as_numbers: bool) -> list[Any] | None:
    """None if any row needs a closer look: for a quote, a comment, its width, or being blank.

    With `as_numbers`, the columns are arrays if every cell is a plain number, truth value or gap.
    """
    layout, last, names = header
    separator, width = layout.separator, len(names)
    if separator in ("", ALIGNED):
        return None
    *top, body = layout.text.decode().replace("\r\n", "\n").split("\n", last)
    body = f"\n{body.rstrip(chr(10))}\n"
    is_odd = re.compile(rf"\n[\s{re.escape(separator)}]*?(\n|[#%])")
    if (
        len(top) < last
        or "\r" in "".join(top)
        or '"' in body
        or "\r" in body
        or is_odd.search(body)
    ):
        return None
    if f"{names[-1]}\n" in body:  # as in a repeated header, or after a last separator
        return None
    counts = map(str.count, chain.from_iterable(_chunks(body)), repeat(separator))
    if {*counts} != {width - 1}:
        return None
    # Beside semicolons, 1.234 may be thousands.
    if as_numbers and separator != ";" and (found := _numbers(body, separator, places)):
        return found
    columns: list[list[str]] = [[] for _ in places]
    for chunk in _chunks(body):
        cells = separator.join(chunk).split(separator)
        for column, place in zip(columns, places, strict=True):
            column += cells[place::width]
    return columns


def _numbers(body: str, separator: str, places: list[int]) -> list[Any] | None:
    """NumPy's own parser is the quickest, so it first gets each column that begins with no word."""
    words, top = plain_words(), [line.split(separator) for line in next(_chunks(body))[:1000]]
    wordy = [place for place in places if any(cells[place] in words for cells in top)]
    keys: dict[str, Any] = {"delimiter": separator, "usecols": places, "comments": None, "ndmin": 2}
    for looked_up in [[]] if "_" in body else [wordy, places]:
        with suppress(ValueError):
            converters: Any = dict.fromkeys(looked_up, words.__getitem__)
            lines = chain.from_iterable(_chunks(body))
            return list(np.loadtxt(lines, converters=converters, **keys).T)
    return None


def _chunks(body: str) -> Iterator[list[str]]:
    """The lines of a text that begins and ends with a line break."""
    start = 0
    while start < len(body) - 1:
        end = body.index("\n", min(start + _CHUNK_CHARACTERS, len(body) - 1))
        yield body[start + 1 : end].split("\n")
        start = end
