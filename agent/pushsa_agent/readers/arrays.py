"""Arrays from .npz and .npy files, and bare matrices from tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming, listing, suggestion
from pushsa_agent.readers.files import reading, require_small_archive, without_keys
from pushsa_agent.readers.grids import Shape, read_grid
from pushsa_agent.readers.tables import PARQUET, read_parquet

NUMPY = (".npy", ".npz")


def origin_of(source: Any) -> Path | None:
    return source if isinstance(source, Path) else None


def read_arrays(
    source: Any, required: Sequence[str], optional: Sequence[str], *, gaps: bool = False
) -> dict[str, Floats]:
    """Named arrays of finite numbers, from a file or a mapping. With `gaps`, NaN is allowed."""
    with blaming(origin_of(source)):
        arrays = _load(source) if isinstance(source, Path) else source
        if not isinstance(arrays, Mapping):
            raise InputError(f"expected named arrays ({listing(required)}): use numpy.savez.")
        known = [*required, *optional]
        for name in arrays:
            if name not in known:
                raise InputError(f"the array `{name}` has no use here. {suggestion(name, known)}")
        for name in required:
            if name not in arrays:
                raise InputError(f"the array `{name}` is missing. Save it under that name.")
        copy = arrays is source
        return {name: finite(array, name, gaps, copy) for name, array in arrays.items()}


def read_matrix(source: Any, key: str, shape: Shape = (None, None)) -> Floats:
    """One array, from .npy, .npz, a table of numbers with or without labels, or Python."""
    with blaming(origin_of(source)), without_keys():
        if isinstance(source, Path):
            source = _read_one(source, shape)
        if isinstance(source, Mapping):
            if len(source) != 1:
                raise InputError(f"`{key}` must hold one array, and holds: {listing(source)}.")
            (source,) = source.values()
        return finite(source, key)


def _read_one(path: Path, shape: Shape) -> Any:
    if path.suffix.lower() in NUMPY:
        return _load(path)
    if path.suffix.lower() in PARQUET:
        with reading(path):
            frame = read_parquet(path.read_bytes(), limits.TRANSITIONS)
        if all(kind.kind in "biuf" for kind in frame.dtypes):
            return frame.to_numpy(float, na_value=np.nan)
        return frame
    return read_grid(path, shape).values()


def _load(path: Path) -> Any:
    with reading(path):
        require_small_archive(path)
        try:
            with path.open("rb") as file:
                loaded = np.load(file, allow_pickle=False)
                return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, TokenError):
            raise InputError("this is not a NumPy file of plain numeric arrays.") from None
        except (MemoryError, OverflowError):
            raise InputError("it declares an array too large for memory. Is it damaged?") from None


def finite(values: Any, name: str, gaps: bool = False, copy: bool = True) -> Floats:
    try:
        array = np.asarray(values).astype(float, order="C", casting="same_kind", copy=copy)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` must be a rectangular array of real numbers.") from None
    if not array.size:
        raise InputError(f"`{name}` is empty.")
    if (faulty := np.isinf(array) if gaps else ~np.isfinite(array)).any():
        where = np.argwhere(np.atleast_1d(faulty))[0].tolist()
        raise InputError(f"`{name}`{where} is not a finite number. Fill it in.")
    return array


def require_shape(array: Floats, name: str, **shapes: tuple[int | None, ...]) -> None:
    """Each keyword spells a shape's axes, as in S_K=(16, None); None is any length."""
    for shape in shapes.values():
        sizes = zip(shape, array.shape, strict=False)
        if len(shape) == array.ndim and all(wanted in (None, size) for wanted, size in sizes):
            return
    options = (
        ", ".join(
            axis if size is None else f"{axis}={size}"
            for axis, size in zip(axes.split("_"), shape, strict=True)
        )
        for axes, shape in shapes.items()
    )
    raise InputError(f"`{name}` has shape {array.shape}, and must be ({') or ('.join(options)}).")


def require_probabilities(array: Floats, name: str) -> Floats:
    """Rows must sum to 1 up to single precision, and are then made exact."""
    sums = array.sum(axis=-1, keepdims=True)
    faulty = np.atleast_1d((array < 0).any(axis=-1) | (abs(sums[..., 0] - 1) > 1e-6))
    if faulty.any():
        row = int(faulty.argmax())
        where = f"row {row} of `{name}`" if array.ndim > 1 else f"`{name}`"
        raise InputError(
            f"{where} is not a probability law: it sums to {sums.flat[row]:.8g}, and its least "
            f"entry is {np.atleast_2d(array)[row].min():.3g}. Make it non-negative, with sum 1."
        )
    exact: Floats = array / sums
    return exact
