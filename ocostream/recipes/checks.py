"""Refuse settings and vectors that mean nothing, in words that name the cause."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats
from ocostream.core.limits import LARGEST_INPUT
from ocostream.errors import InputError

# One number for every coordinate, or a number for each.
Coordinates = float | tuple[float, ...]


def settle(frozen: object, **settings: object) -> None:
    """Replace a frozen value's settings with their checked forms, while it is being made."""
    for name, value in settings.items():
        object.__setattr__(frozen, name, value)


def positive(value: object, name: str) -> float:
    if not (isinstance(value, Real) and 1 / LARGEST_INPUT <= float(value) <= LARGEST_INPUT):
        raise InputError(f"{name} must be a positive number from 1e-100 to 1e100, not {value!r}")
    return float(value)


def whole(value: object, name: str, least: int = 1) -> int:
    if not (isinstance(value, Real) and least <= float(value) < math.inf and value % 1 == 0):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(float(value))


def finite(values: ArrayLike, name: str) -> Floats:
    """Return a writable copy in row order, as compiled code needs."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}")
    if (np.abs(array) > LARGEST_INPUT).any():
        raise InputError(f"{name} must stay within 1e100, but reaches {np.abs(array).max():g}")
    return array


def vector(values: ArrayLike, name: str, size: int | None = None) -> Floats:
    array = np.atleast_1d(finite(values, name))
    if array.ndim != 1 or array.size == 0 or size not in (None, array.size):
        raise InputError(f"{name} must have shape ({size or 'd'},), not {np.shape(values)}")
    return array


def coordinates(values: ArrayLike, name: str) -> Coordinates:
    checked = vector(values, name).tolist()
    return tuple(checked) if np.ndim(values) else float(checked[0])


def size_of(setting: Coordinates) -> int | None:
    return len(setting) if isinstance(setting, tuple) else None


def common_size(*sizes: int | None) -> int | None:
    """Return the size that the parts of a recipe fix, if any does."""
    fixed = {size for size in sizes if size is not None}
    if len(fixed) > 1:
        raise InputError(f"the parts disagree on the number of coordinates: {sorted(fixed)}")
    return fixed.pop() if fixed else None


def laid_out(setting: Coordinates, size: int) -> Floats:
    """Return `size` values. An estimator makes room for more features than a tuple lists."""
    if isinstance(setting, tuple):
        return np.array((setting + (0.0,) * size)[:size])
    return np.full(size, setting)
