"""Results on the terminal."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.table import Table

from pushsa.console import output
from pushsa.results import wording
from pushsa.results.disk import plain

_MAX_ROWS = 30


def print_json(value: Any) -> None:
    print(json.dumps(plain(value)))


def say(text: str, style: str = "") -> None:
    output.print(text, style=style, soft_wrap=True)


def print_table(columns: Mapping[str, Sequence[Any]], max_rows: int = _MAX_ROWS) -> None:
    table = Table(box=None, header_style="bold", padding=(0, 2), pad_edge=False)
    for name, values in columns.items():
        is_text = all(isinstance(value, str) for value in values)
        table.add_column(name, justify="left" if is_text else "right", overflow="fold")
    rows = list(zip(*columns.values(), strict=True))
    for row in rows[:max_rows]:
        table.add_row(*map(_cell, row))
    output.print(table)
    if len(rows) > max_rows:
        say(f"… and {len(rows) - max_rows:,} more rows; --json prints them all.")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.6g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def print_run(summary: dict[str, Any], folder: Path, as_json: bool) -> None:
    if as_json:
        print_json(summary | {"folder": str(folder)})
    elif summary["status"] != "diverged":
        say(wording.headline(summary), "bold")
        if summary["status"] == "finished":
            print_table({"entry": summary["names"], **wording.answer_columns(summary)})
            for remark in wording.remarks(summary):
                say(remark)
        say(f"Results: {folder}")
