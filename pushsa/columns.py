"""Columns of values as text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Columns = Mapping[str, Sequence[Any]]


def cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value + 0.0:.6g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def table(columns: Columns, max_rows: int = 30) -> Iterator[str]:
    """Indented lines: text to the left, numbers to the right."""
    padded = []
    for name, values in columns.items():
        cells = [name, *map(cell, values[:max_rows])]
        pad = str.ljust if all(isinstance(value, str) for value in values) else str.rjust
        width = max(map(len, cells))
        padded.append([pad(text, width) for text in cells])
    for row in zip(*padded, strict=True):
        yield f"  {'   '.join(row)}".rstrip()
    if (more := max(map(len, columns.values())) - max_rows) > 0:
        yield f"  … and {more:,} more; --json prints them all."
