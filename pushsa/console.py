"""The terminal. Users' text is never read as markup."""

import logging

from rich.console import Console

from pushsa_agent.cli import log_to

output = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else ""
        errors.print(record.getMessage(), style=style, soft_wrap=True)


def log_to_terminal() -> None:
    log_to(_Handler())
