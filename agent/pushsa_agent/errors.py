"""The ways in which a command can fail, each with its exit code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MAX_LISTED = 12


class PushsaError(Exception):
    exit_code = 1


class InputError(PushsaError, ValueError):
    """Bad input or a failed check. Nothing has run."""

    exit_code = 2

    def __init__(self, problem: str, file: object = None) -> None:
        super().__init__(problem)
        self.file = file

    def __str__(self) -> str:
        return f"{self.file}: {self.args[0]}" if self.file else str(self.args[0])


class DivergedError(PushsaError):
    exit_code = 3


class ClusterError(PushsaError):
    exit_code = 4


INTERRUPTED_EXIT_CODE = 130
FAILED_EXIT_CODES = (InputError.exit_code, DivergedError.exit_code, ClusterError.exit_code)
OWN_EXIT_CODES = (0, *FAILED_EXIT_CODES, INTERRUPTED_EXIT_CODE)  # any other is a crash


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


@contextmanager
def blaming(file: object) -> Iterator[None]:
    """Put a file's name on input errors that have none."""
    try:
        yield
    except InputError as error:
        error.file = error.file or file
        raise


def listing(items: Iterable[object]) -> str:
    names = [str(item) for item in items]
    more = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def suggestion(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    nearest = get_close_matches(word, known, n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else f"Choose from {listing(known)}."
