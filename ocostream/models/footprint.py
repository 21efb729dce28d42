"""How much memory a model takes, told from what it has learnt.

Its real room depends on how its rows were batched, and so cannot decide anything in a task.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

FITS_IN_CACHE = 4096  # features
_LEAST_SLOTS = 8
_ARRAY_HEADER = sys.getsizeof(np.empty(0))


class Footprint:
    """Measures new models of a few sizes, and draws lines between them."""

    def __init__(self, start: Callable[[int], object]) -> None:
        self._start, self._measured = start, dict[int, int]()

    def bytes_for(self, features: int) -> int:
        """Return about how large a model of this many features is. Each is given two slots."""
        slots = _LEAST_SLOTS + 2 * features
        above = min(1 << slots.bit_length(), FITS_IN_CACHE)  # past that, growth is linear
        low, high = self._bytes_at(above // 2), self._bytes_at(above)
        return low + (high - low) * (2 * slots - above) // above

    def _bytes_at(self, slots: int) -> int:
        if slots not in self._measured:
            self._measured[slots] = nest_bytes(self._start(slots))
        return self._measured[slots]


def nest_bytes(nest: object) -> int:
    """Return the size of nested tuples of arrays, counting shared memory once."""
    headers, buffers, unvisited = 0, {}, [nest]
    while unvisited:
        item = unvisited.pop()
        if isinstance(item, tuple):
            headers += sys.getsizeof(item)
            unvisited += item
        elif isinstance(item, np.ndarray):
            headers += _ARRAY_HEADER
            owner = item.base if isinstance(item.base, np.ndarray) else item
            buffers[id(owner)] = owner.nbytes
    return headers + sum(buffers.values())
