"""Check the labels and sample weights that a caller gives from Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocostream.compiler.arrays import Floats
from ocostream.errors import InputError


def as_weight(w: Any) -> float:
    if finite(w, "a sample weight") < 0.0:
        raise InputError(f"a sample weight cannot be negative, as {w!r} is")
    return float(w)


def as_weights(w: Any, count: int) -> Floats:
    """Return a weight for each row, given one for each or one for all."""
    if np.ndim(w) == 0:
        return np.full(count, as_weight(np.asarray(w).item()))
    return checked_column(
        w, count, "w", as_weight, lambda weights: np.isfinite(weights) & (weights >= 0)
    )


def finite(value: Any, what: str) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, OverflowError):
        pass
    raise InputError(f"{what} must be a finite number, not {value!r}")


def checked_column(
    values: Any, count: int, name: str, check: Callable[[Any], float], passes: Callable[..., Any]
) -> Floats:
    """Return `count` floats. `passes` is `check` on a whole array of numbers."""
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()  # what is masked becomes None, and is refused
    array = one_for_each(np.asarray(values), count, name)
    if array.dtype.kind not in "biuf":
        return np.array([check(value) for value in array.tolist()], np.float64)
    column = array.astype(np.float64)
    for stray in column[~passes(column)][:1].tolist():
        check(stray)
    return column


def one_for_each(array: NDArray[Any], count: int, name: str) -> NDArray[Any]:
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"X has {count} rows, but {name} has the shape {array.shape}")
    return array.ravel()
