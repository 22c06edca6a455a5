"""A report as plain data, and as one HTML file that needs nothing else."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pushsa.columns import Columns, cell
from pushsa.reporting import svg
from pushsa.reporting.charts import Figure
from pushsa.storage import disk

_COMMAND = re.compile(r"`(pushsa \w+)`")


@dataclass(frozen=True)
class Section:
    title: str
    figures: Sequence[Figure] = ()
    table: Columns = field(default_factory=dict)
    facts: Mapping[str, str] = field(default_factory=dict)
    listing: str = ""


@dataclass(frozen=True)
class Document:
    title: str
    answer: str
    remarks: Sequence[str]
    sections: Sequence[Section]
    reason: str = ""  # why the run did not finish

    @property
    def figures(self) -> list[Figure]:
        return [figure for section in self.sections for figure in section.figures]

    def write(self, path: Path) -> None:
        page = templates().get_template("reporting/page.html").render(vars(self))
        with disk.replacing(path, durable=False) as file:
            file.write(page.encode(errors="replace"))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("pushsa", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"svg": svg.render, "shown": cell, "split_at_commands": _COMMAND.split}
    return environment
