"""Where the log goes, and how its lines say when and where they were written."""

import logging

_LOGGER = logging.getLogger("pushsa")


def log_to(handler: logging.Handler) -> None:
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.handlers, _LOGGER.propagate = [handler], False


def stamp_log(process: str) -> None:
    """From now on, begin each line with the time and this name."""
    style = f"%(asctime)s {process} %(levelname)s %(message)s"
    for handler in _LOGGER.handlers:
        handler.setFormatter(logging.Formatter(style, "%Y-%m-%dT%H:%M:%S%z"))
