"""A report as plain data, and as one HTML file that needs nothing else."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from pushsa.reporting import svg
from pushsa.reporting.charts import Figure
from pushsa.results import disk

Columns = Mapping[str, Sequence[Any]]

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
    trouble: str = ""

    @property
    def figures(self) -> list[Figure]:
        return [figure for section in self.sections for figure in section.figures]

    def write(self, path: Path) -> None:
        page = _template().render(vars(self))
        with disk.replacing(path, durable=False) as file:
            file.write(page.encode(errors="replace"))


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value + 0.0:.6g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    environment.filters |= {"svg": svg.render, "shown": _shown, "split_at_commands": _COMMAND.split}
    return environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
