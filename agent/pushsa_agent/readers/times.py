"""Dates, times of day and durations, as seconds."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

from pushsa_agent.arrays import Floats
from pushsa_agent.readers.numbers import GAPS, CellError, is_number

_CLOCK = re.compile(
    r"(?:(?P<days>\d+) days?,? )?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?\s*(?P<half>[ap]m)?",
    re.IGNORECASE,
)
_DATE = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:[,\s]+(.+))?")


def are_times(cells: Iterable[str]) -> bool:
    first = next((cell for cell in map(str.strip, cells) if cell.lower() not in GAPS), "")
    return bool(_DATE.match(first) or _CLOCK.search(first)) and not is_number(first)


def to_seconds(cells: Sequence[str]) -> Floats:
    """Gaps become NaN. A date counts from 1970, as if in UTC where it names no zone."""
    texts = [cell for cell in dict.fromkeys(cells) if cell.strip().lower() not in GAPS]
    day_first = _is_day_first(texts)
    seconds, kinds = {}, set()
    for text in texts:
        try:
            seconds[text], kind = _parse(text.strip(), day_first)
            kinds.add(kind)
            if len(kinds) > 1:
                raise _DoubtError(f"is {kind}, unlike the rows above it")
        except (ValueError, OverflowError) as error:
            cause = error if isinstance(error, _DoubtError) else "is not a date or a time"
            raise CellError(cells.index(text), f"{text!r:.40} {cause}") from None
    return np.array([seconds.get(cell, np.nan) for cell in cells])


class _DoubtError(ValueError):
    pass


def _is_day_first(texts: Iterable[str]) -> bool | None:
    """What the dates prove. 01/02/2024 proves nothing, and is never guessed at."""
    for date in (_DATE.fullmatch(text.strip()) for text in texts):
        if date and len(date[1]) < 4:
            if date[2] == "." or int(date[1]) > 12:
                return True
            if int(date[3]) > 12:
                return False
    return None


def _parse(text: str, day_first: bool | None) -> tuple[float, str]:
    if _CLOCK.fullmatch(text):
        return _clock(text), "a time with no date"
    date = _DATE.fullmatch(text)
    if date and (date[5] is None or _CLOCK.fullmatch(date[5])):
        year, month, day = int(date[1]), int(date[3]), int(date[4])
        if len(date[1]) < 4:
            if len(date[4]) < 4 and date[2] == "-":
                raise _DoubtError("could start with the day or the year")
            if day_first is None:
                raise _DoubtError("could start with the day or the month")
            year, day = day + 2000 * (day < 69) + 1900 * (69 <= day < 100), year
            day, month = (day, month) if day_first else (month, day)
        midnight = datetime(year, month, day, tzinfo=UTC).timestamp()
        return midnight + _clock(date[5] or "0:00"), "a date with no time zone"
    moment = datetime.fromisoformat(re.sub(r" ?UTC$", "Z", text))
    if moment.tzinfo:
        return moment.timestamp(), "a date with a time zone"
    return moment.replace(tzinfo=UTC).timestamp(), "a date with no time zone"


def _clock(text: str) -> float:
    clock = _CLOCK.fullmatch(text)
    assert clock
    days, hours, minutes, seconds = (float(part or 0) for part in clock.groups()[:4])
    if clock["half"]:
        hours = hours % 12 + 12 * (clock["half"].lower() == "pm")
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
