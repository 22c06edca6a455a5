"""A 95% interval from the spread between blocks of samples, and whether it can be trusted."""

import numpy as np
from numpy.typing import NDArray

from pushsa_agent.arrays import NORMAL_QUANTILE, Floats
from pushsa_agent.errors import listing

# Each entry's noise must come from about this many samples, and not from a few large ones.
MIN_EFFECTIVE_SAMPLES = 30
_MAX_CORRELATION, _FEWEST_TO_CORRELATE = 0.55, 24  # between one block and the next
_ROUNDING = 1e-10
_NOISELESS_SAMPLES = 10**6


def half_widths(moves: Floats, shares: Floats, estimate: Floats) -> Floats:
    """`moves` (block, …) is how far each block's own drift at the estimate would move it."""
    variance = np.tensordot(1 / np.maximum(1 - shares, _ROUNDING), moves**2, 1)
    freedom = max(1 / float(shares @ shares) - 1, 1)
    widths: Floats = np.maximum(_student(freedom) * np.sqrt(variance), _ROUNDING * abs(estimate))
    return widths


def around(centre: Floats, half_width: Floats) -> Floats:
    return np.stack([centre - half_width, centre + half_width], axis=-1)


def is_within(interval: Floats | None, half_width: float) -> bool:
    """An entry that no sample bears on has no bounds, and does not count."""
    if interval is None:
        return False
    widths = np.diff(interval)
    return bool((widths[np.isfinite(widths)] <= 2 * half_width).all())


def shortfall(interval: Floats | None, half_width: float | None) -> tuple[str, ...]:
    """A note for a run whose samples have ended first."""
    is_short = half_width and not is_within(interval, half_width)
    return (
        (f"The samples ended before every interval was within ± {half_width:g}.",)
        if is_short
        else ()
    )


def _student(freedom: float) -> float:
    """The 97.5% point, by Fisher's expansion, which is within 0.4% from 4 degrees on."""
    z = NORMAL_QUANTILE
    terms = (
        z**3 + z,
        (5 * z**5 + 16 * z**3 + 3 * z) / 24,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 96,
    )
    return z + sum(term / freedom**order for order, term in enumerate(terms, 1)) / 4


def effective_samples(squares: Floats, fourths: Floats) -> Floats:
    """(Σ u²)² / Σ u⁴. An entry with no noise has as many as the best of the others."""
    counts = squares / np.maximum(fourths, np.finfo(float).tiny) * squares
    return np.where(squares > 0, counts, counts.max(initial=0))


def copies(moves: Floats, apart: Floats, agents: int) -> Floats:
    """How many agents count each outcome of the samples that they share.

    `apart` is what the estimate's variance would be if their noise were independent.
    """
    copies: Floats = np.clip(
        (moves**2).sum(axis=0) / np.maximum(apart, np.finfo(float).tiny ** 0.5), 1, agents
    )
    return copies


def distrust(counts: Floats, moves: Floats, samples: int, names: list[str]) -> str:
    """Why there is no interval; empty if there is one. `counts` are effective samples."""
    if not counts.any():
        return "" if samples >= _NOISELESS_SAMPLES else "the samples have shown no noise yet"
    if (is_rare := ~(counts >= MIN_EFFECTIVE_SAMPLES)).any():
        factor = MIN_EFFECTIVE_SAMPLES / max(np.nan_to_num(counts).min(), 1)
        return (
            f"the noise in {_named(names, is_rare)} comes from a few samples, so its size is not "
            f"known yet. It takes about {max(2, round(factor))} times as many"
        )
    is_slow = (moves[1:] * moves[:-1]).sum(axis=0) > _MAX_CORRELATION * (moves**2).sum(axis=0)
    if len(moves) >= _FEWEST_TO_CORRELATE and is_slow.any():
        return (
            f"the samples pull {_named(names, is_slow)} one way for long stretches: they have a "
            "trend, or a memory that takes many more of them to outlast"
        )
    return ""


def _named(names: list[str], chosen: NDArray[np.bool_]) -> str:
    return entries(names, np.flatnonzero(chosen).tolist())


def entries(names: list[str], numbers: list[int]) -> str:
    return listing(f"θ[{names[n]}]" if names[n].isdecimal() else f"`{names[n]}`" for n in numbers)
