"""Numbers of any size, as JSON can hold them."""

from pushsa.prediction.bounds.constants import Real, mp

Figure = int | float | str

_MOST_NINES = 100_000


def figure(value: Real) -> Figure:
    """A string where a double cannot hold it."""
    if isinstance(value, int) and value < 2**63:
        return value
    if value == 0 or 1e-307 < abs(value) < 1e308:
        return float(value)
    return str(mp.nstr(mp.mpf(value), 12, strip_zeros=False))


def one_minus(gap: Real) -> Figure:
    """1 − gap, in full where a double would round it towards 1."""
    if not 0 < gap < 1e-12:
        return figure(1 - gap)
    if (nines := int(-mp.log10(gap)) - 1) > _MOST_NINES:
        return f"1 - {figure(gap)}"
    return "0." + "9" * nines + str(mp.nstr(1 - gap * mp.mpf(10) ** nines, 15)).removeprefix("0.")


def brief(value: Real) -> str:
    """For a sentence or a table."""
    if isinstance(value, int) and value < 10**15:
        return f"{value:,}"
    return str(mp.nstr(mp.mpf(value), 4, max_fixed=6))
