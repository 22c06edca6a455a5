"""The terminal. Users' text is never read as markup."""

import logging

from rich.console import Console

from pushsa_agent.logs import log_to, stamp_log

output = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else ""
        errors.print(self.format(record), style=style, soft_wrap=True)


def log_to_terminal() -> None:
    log_to(_Handler())


def stamp_unless_terminal(command: str) -> None:
    """A long command's log is read later, unless it goes to a terminal."""
    if not errors.is_terminal:
        stamp_log(command)
