"""Writing a process's file, which holds its secret key."""

import os
from dataclasses import fields
from pathlib import Path

import tomli_w

from pushsa_agent.site.process_file import ProcessFile

_HEADER = "# Holds a secret key. Give it to this process's host alone, beside the public folder.\n"


def write_process_file(path: Path, process: ProcessFile) -> None:
    given = [each.name for each in fields(process) if getattr(process, each.name) != each.default]
    text = tomli_w.dumps({key: getattr(process, key) for key in given if key != "rows"})
    if process.rows:  # as a literal string, which is a hundred times quicker to write and to read
        text += f"# This site's own rows.\nrows = '{process.rows}'\n"
    write_secret(path, _HEADER + text)


def write_secret(path: Path, text: str) -> None:
    """No other user can read the file at any moment."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
