"""Means and deviations of columns, merged a block at a time."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats


@stored("meter.moments")
class Moments(NamedTuple):
    """`squares` are about the mean. A column that comes late counts as 0 until then."""

    rows: Annotated[int, "rows"] = 0
    mean: Annotated[Floats, "mean"] = np.zeros(0)
    squares: Annotated[Floats, "squares"] = np.zeros(0)

    def plus(self, later: Moments) -> Moments:
        if not later.rows:
            return self
        width, rows = len(later.mean), self.rows + later.rows
        mean = widen(self.mean, width)
        gap, share = later.mean - mean, later.rows / rows
        squares = widen(self.squares, width) + later.squares + self.rows * share * gap * gap
        return Moments(rows, mean + share * gap, squares)

    def deviation(self) -> Floats:
        return np.sqrt(self.squares / max(self.rows, 1))


def widen(array: Floats, *shape: int) -> Floats:
    """Return the array in the leading corner of zeros of this shape, to make room for columns."""
    if array.shape == shape:
        return array
    wide = np.zeros(shape)
    wide[tuple(map(slice, array.shape))] = array
    return wide
