"""One example's features, as a learner sees them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.cpu import non_negative
from ocostream.compiler.jit import compiled


@compiled
class Row(NamedTuple):
    """A vector, as the values at distinct slots. It may list zeros, which change nothing."""

    slots: Ints
    values: Floats

    def size(self) -> int:
        return len(self.values)

    def entry(self, k: int) -> tuple[int, float]:
        return non_negative(self.slots[k]), self.values[k]

    def put(self, k: int, slot: int, value: float) -> None:
        k = non_negative(k)
        self.slots[k], self.values[k] = slot, value

    def first(self, count: int) -> Row:
        return Row(self.slots[:count], self.values[:count])

    def largest(self) -> float:
        largest = 0.0
        for k in range(len(self.values)):
            largest = max(largest, abs(self.values[k]))
        return largest

    def squared_norm(self) -> float:
        total = 0.0
        for k in range(len(self.values)):
            total += self.values[k] ** 2
        return total


def dense_row(values: ArrayLike) -> Row:
    """Return the row that lists every slot."""
    vector = np.array(values, np.float64, ndmin=1)
    return Row(np.arange(len(vector)), vector)


def empty_row(size: int) -> Row:
    """Return room for a row of up to `size` entries."""
    return Row(np.zeros(size, np.int64), np.zeros(size))
