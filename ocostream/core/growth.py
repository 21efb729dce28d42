"""Move what a learner has learnt into a larger learner of the same recipe."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ocostream.compiler.arrays import as_floats

Nest = TypeVar("Nest")


def carry_over(old: object, new: Nest) -> Nest:
    """Copy each array of `old` into the leading corner of its larger twin in `new`."""
    for small, large in zip(_leaves(old), _leaves(new), strict=True):
        if isinstance(small, np.ndarray):
            _fill_corner(large, small)
            continue
        for name, value in vars(small).items():  # a user's own learner
            if isinstance(value, np.ndarray) and hasattr(large, name):
                _fill_corner(getattr(large, name), value)
            else:
                setattr(large, name, value)
    return new


def _fill_corner(large: NDArray[Any], small: NDArray[Any]) -> None:
    large[tuple(map(slice, small.shape))] = small


def _leaves(nest: object) -> Iterator[Any]:
    if isinstance(nest, tuple):
        for name, child in zip(getattr(nest, "_fields", [""] * len(nest)), nest, strict=True):
            if not name.startswith("scratch"):
                yield from _leaves(child)
    elif isinstance(nest, np.ndarray) and nest.dtype.names:
        yield as_floats(nest)  # copied several times as fast as records
    elif not isinstance(nest, int | float | np.generic):
        yield nest
