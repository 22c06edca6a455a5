"""Finding a table's header, and the column that each of its names stands for.

The experiment names the columns, so the header is the line that holds them, and it shows the
separator.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from pushsa_agent.errors import InputError, listing, suggestion
from pushsa_agent.readers.files import AmbiguityError
from pushsa_agent.readers.numbers import is_number
from pushsa_agent.readers.rows import ALIGNED, Layout, Row, is_comment

_SAMPLE_ROWS = 20
_WORD = re.compile(r'"[^"]*"|\S+')


class Header(NamedTuple):
    layout: Layout
    line: int  # the last before the data
    names: list[str]


class MissingColumnError(InputError):
    def __init__(self, name: str, header: list[str]) -> None:
        super().__init__(f"there is no column `{name}`. {suggestion(name, header)}")
        self.header = header


def plain(name: str) -> str:
    """A name without its case, spacing and invisible characters."""
    if not name.isascii():
        name = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", name))
    return " ".join(name.split()).casefold()


def find_header(ways: list[Layout], required: Sequence[str], given: Sequence[str] | None) -> Header:
    """`given` names the columns of a file that does not."""
    wanted = {plain(name) for name in required}
    lines = [Header(layout, *row) for layout in ways for row in layout.top]
    lines = [line for line in lines if not (given and is_comment(line.names))]
    if not lines:
        list(ways[0].rows())  # an open quote may be why
        raise InputError("the file is empty.")

    def fit(line: Header) -> int:
        names = plain("\0".join([*line.names, _uncommented(line.names[0])]))  # one call is quick
        return len(wanted.intersection(map(str.strip, names.split("\0"))))

    most = max(fits := list(map(fit, lines)))
    if given and most < len(wanted):
        return _headless(ways, given)
    lines = [line for line, count in zip(lines, fits, strict=True) if count == most]
    if not most:
        return max(lines, key=lambda line: (len(line.names), -line.line))
    if most == len(wanted) and len({line.layout for line in lines if line.layout.sheet}) > 1:
        raise AmbiguityError("several sheets have these columns. Keep one", "name it with `sheet`")
    best = max(lines, key=_likelihood)
    numeric = (line for line, cells in best.layout.top if all(map(is_number, cells)))
    if all(map(is_number, best.names)) and next(numeric) < best.line:
        raise InputError("there is no header. Add a first line that names the columns.")
    try:
        return best._replace(names=column_names(best))
    except InputError:
        if most == len(wanted):
            raise
        return best  # the missing column says more


def _likelihood(line: Header) -> tuple[bool, bool, int, bool]:
    """A title or a comment may mention the names too, but is not as wide as the rows."""
    below = _rows_below(line)
    fits = bool(below) and len(below[0][1]) == len(line.names)
    is_prose = line.layout.separator == ALIGNED and not fits
    # In a single column a comma can only be a decimal mark.
    keeps_commas = len(line.names) == 1 and line.layout.separator == ";"
    return not is_prose, not is_comment(line.names), -line.line, keeps_commas


def _headless(ways: list[Layout], given: Sequence[str]) -> Header:
    def fitting(layout: Layout) -> int:
        rows = (cells for _, cells in layout.top if not is_comment(cells))
        return sum(_filled(cells) == len(given) for cells in rows)

    layout = max(ways, key=fitting)
    if not fitting(layout):
        raise InputError(
            f"no line has the {len(given)} cells that `columns` names. Name every column there, "
            "the unused ones too."
        )
    rows = [row for row in layout.top if not is_comment(row[1])]
    rows = list(dropwhile(lambda row: _filled(row[1]) == 1 < len(given), rows))  # a title
    margin = min(next(n for n, cell in enumerate(cells) if cell.strip()) for _, cells in rows)
    return Header(layout, rows[0][0] - 1, [*[""] * margin, *given])


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _uncommented(name: str) -> str:
    return name.lstrip("#% ")


def _rows_below(header: Header) -> list[Row]:
    rows = (row for row in header.layout.top if row[0] > header.line and not is_comment(row[1]))
    return list(rows)[:_SAMPLE_ROWS]


def counts_rows(cells: Sequence[str]) -> bool:
    return any(all(c.strip() == str(n) for n, c in enumerate(cells, first)) for first in (0, 1))


def column_names(header: Header) -> list[str]:
    """One name for each column; a column of row labels gets an empty one."""
    layout, line, names = header
    rows = _rows_below(header)
    if not (rows and layout.separator):
        return names
    widths, written = {len(cells) for _, cells in rows}, layout.written(line)
    is_quoted = written.startswith('"') and layout.written(rows[0][0]).startswith('"')
    if widths == {len(names) + 1} and is_quoted and any(cells[-1] for _, cells in rows):
        return ["", *names]  # as R's write.table leaves its row names
    if layout.separator != ALIGNED:
        return names
    if names[0] in ("#", "%"):
        if widths == {len(names)} and counts_rows([cells[0] for _, cells in rows]):
            return names
        names, written = names[1:], written.replace(names[0], " ", 1)

    # Spaces part the words of one name too, so an equal count proves little.
    words = list(_WORD.finditer(written))
    gaps = {right.start() - left.end() for left, right in pairwise(words)}
    is_padded = written.startswith("  ") or max(gaps, default=0) > 1
    under = _columns_under(words, [layout.written(number) for number, _ in rows])
    if len(names) in widths:
        is_shifted = any(found and place not in found for place, found in enumerate(under))
        is_laid_out = len(written) >= layout.written(rows[0][0]).rfind(" ") and len(gaps) > 1
        if not (is_laid_out and 1 in gaps and is_shifted):
            return names
    elif is_padded and under and all(len(found) == 1 for found in under):
        placed = list(zip(names, under, strict=False))
        return [" ".join(w for w, found in placed if n in found) for n in range(max(widths))]
    raise InputError(
        f"the {len(names)} names in line {line} do not line up with the {len(rows[0][1])} cells "
        f"of line {rows[0][0]}. Give every column a name of one word, with one space between names."
    )


def _columns_under(words: list[re.Match[str]], lines: list[str]) -> list[list[int]]:
    """The columns that each word stands over. Empty unless the cells form straight columns."""
    rows = [[cell.span() for cell in _WORD.finditer(line)] for line in lines]
    full = [row for row in rows if len(row) == max(map(len, rows))]
    spans = [(min(a for a, _ in each), max(b for _, b in each)) for each in zip(*full, strict=True)]
    if any(left[1] >= right[0] for left, right in pairwise(spans)):
        return []
    return [
        [n for n, (start, end) in enumerate(spans) if start < word.end() and word.start() < end]
        for word in words
    ]


def locate(
    header: Sequence[str], required: Sequence[str], optional: Sequence[str]
) -> dict[str, int]:
    places, alike = {}, defaultdict(list)
    for place, cell in enumerate(header):
        alike[plain(cell)].append(place)
    for name in (*required, *optional):
        found = alike[plain(name)]
        found = [place for place in found if header[place].strip() == name] or found
        if len(found) > 1:
            columns = listing(place + 1 for place in found)
            raise InputError(f"columns {columns} are all called `{name}`. Rename all but one.")
        if found or (header and plain(_uncommented(header[0])) == plain(name)):
            places[name] = found[0] if found else 0
        elif name in required:
            raise MissingColumnError(name, [cell.strip() for cell in header if cell.strip()])
    return places
