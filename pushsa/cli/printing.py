"""Results on the terminal."""

import json
from pathlib import Path
from typing import Any

from pushsa.columns import Columns, table
from pushsa.console import output
from pushsa.storage import wording
from pushsa.storage.disk import plain


def print_json(value: Any) -> None:
    print(json.dumps(plain(value)))


def show(text: str, style: str = "") -> None:
    output.print(text, style=style, soft_wrap=True)


def print_table(columns: Columns) -> None:
    header, *rows = table(columns)
    show(header, "bold")
    show("\n".join(rows))


def print_run(summary: dict[str, Any], folder: Path, as_json: bool) -> None:
    if as_json:
        print_json(summary | {"folder": str(folder)})
    elif summary["status"] != "diverged":
        show(wording.headline(summary), "bold")
        if summary["status"] == "finished" or (wording.is_fit(summary) and summary["estimate"]):
            print_table(wording.answer_table(summary))
            for remark in wording.remarks(summary):
                show(remark)
        show(f"Results: {folder}")
