"""Means and deviations of columns, merged a block at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.core.arrays import Floats


class Moments(NamedTuple):
    """`squares` are about the mean. A column that comes late counts as 0 until then."""

    rows: int = 0
    mean: Floats = np.zeros(0)
    squares: Floats = np.zeros(0)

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


def widen(array: NDArray[Any], width: int, axes: int = 1) -> NDArray[Any]:
    """Return the array with zeros for new columns, on its last `axes` axes."""
    if array.shape[-1] == width:
        return array
    wide = np.zeros((*array.shape[:-axes], *[width] * axes), array.dtype)
    wide[tuple(map(slice, array.shape))] = array
    return wide
