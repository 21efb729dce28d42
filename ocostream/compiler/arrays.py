"""The kinds of array that compiled code holds."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Records = NDArray[Any]

LINE = 8  # floats in a cache line
_SMALL = 256


def records(size: int, /, **initial: float) -> Records:
    """Return `size` records of named floats, which lie together in memory.

    >>> accounts = records(3, wealth=1.0, rounds=0.0)
    >>> accounts[2].wealth += 0.5
    >>> accounts["wealth"].tolist()
    [1.0, 1.0, 1.5]
    """
    array = aligned_zeros(size, len(initial)).view(_record_type(tuple(initial)))[:, 0]
    for name, value in initial.items():
        if value:
            array[name] = value
    return array


def aligned_zeros(rows: int, columns: int, small: int = _SMALL) -> Floats:
    """Return a matrix that starts a cache line, unless it has under `small` rows."""
    if rows < small:
        return np.zeros((rows, columns))
    memory = np.zeros(rows * columns + LINE)
    start = -(memory.ctypes.data // 8) % LINE
    return memory[start : start + rows * columns].reshape(rows, columns)


def as_floats(array: Records) -> Floats:
    """View records as a matrix with a column for each field."""
    return array[:, None].view(np.float64)


def all_within(values: NDArray[Any], low: Any, high: Any) -> bool:
    """Whether no value lies outside the bounds, or is NaN."""
    return bool(((low <= values) & (values <= high)).all())


@functools.cache
def _record_type(fields: tuple[str, ...]) -> np.dtype[Any]:
    for field in fields:
        if hasattr(np.record, field):  # compiled code would read the field, and Python the other
            raise TypeError(f"a record's field cannot be named {field!r}, as NumPy's attribute is")
    return np.dtype((np.record, [(field, np.float64) for field in fields]))
