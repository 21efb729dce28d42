"""The kinds of array that compiled code holds."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]


def records(size: int, /, **initial: float) -> Records:
    """Return `size` records of named floats, which lie together in memory.

    >>> accounts = records(3, wealth=1.0, rounds=0.0)
    >>> accounts[2].wealth += 0.5
    >>> accounts["wealth"].tolist()
    [1.0, 1.0, 1.5]
    """
    array = np.empty(size, _record_type(tuple(initial)))
    as_floats(array)[:] = tuple(initial.values())
    return array


def as_floats(array: Records) -> Floats:
    """View records as a matrix with a column for each field."""
    return array.view(np.float64).reshape(len(array), array.itemsize // 8)


@functools.cache
def _record_type(fields: tuple[str, ...]) -> np.dtype[Any]:
    return np.dtype((np.record, [(field, np.float64) for field in fields]))
