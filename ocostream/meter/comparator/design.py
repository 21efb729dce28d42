"""Raw rows as a matrix, with a column for each of the few hundred features that matter most."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.jit import inlined, kernel
from ocostream.core.limits import LARGEST_LABEL, LARGEST_VALUE
from ocostream.core.losses import Objective
from ocostream.core.table import ABSENT, KeyTable, table_of
from ocostream.core.vectors import bounded
from ocostream.features.raw import RawRows
from ocostream.meter.block import BLOCK
from ocostream.meter.moments import Moments

FEW = 256  # while there are no more features than this, each gets a column
MOST = 320  # after that, only common ones do, and no more than this

_ROWS_IN_CACHE = 128
_COMMON_CATEGORY = 6  # rows in a whole block of the usual length
_TRIM = 100.0  # in typical distances from the median: the most a value counts for in a scale


class Design(NamedTuple):
    """A block's rows, as `matrix[column, row]`. Column 0 is the intercept's.

    `unplaced` is what has no column.
    """

    matrix: Floats
    unplaced: RawRows
    moments: Moments


@stored("meter.columns")
class DesignColumns(NamedTuple):
    """Column j + 1 holds (value − centre) · gain of `keys[j]`, and 0 where it is missing.

    Centres and gains are fixed when a feature is admitted, so that blocks can be summed.
    """

    keys: Annotated[Ints, "keys"] = np.zeros(0, np.int64)
    centres: Annotated[Floats, "centres"] = np.zeros(0)
    gains: Annotated[Floats, "gains"] = np.zeros(0)
    crowded: Annotated[bool, "crowded"] = False

    def place(self, objective: Objective, rows: RawRows) -> tuple[DesignColumns, Design]:
        """Admit what is new in these rows, and lay them out."""
        matrix, unplaced = self._lay_out(rows)
        if len(unplaced.keys):
            admitted = self._admit(objective, unplaced)
            if len(admitted.keys) > len(self.keys):
                matrix, unplaced = admitted._lay_out(rows)
            self = admitted
        matrix[0] = objective.fit_intercept
        mean, squares = survey = np.empty((2, len(matrix)))
        _survey(matrix, survey)
        moments = Moments(rows.n_rows(), mean, squares)
        return self, Design(matrix, unplaced, moments)

    def is_sound(self) -> bool:
        return len(self.keys) == len(self.centres) == len(self.gains)

    def are_numbers(self) -> NDArray[np.bool_]:
        """Tell, for each column of the matrix, whether it holds a number."""
        return np.append(False, self.keys & 1 == 0)

    def _lay_out(self, rows: RawRows) -> tuple[Floats, RawRows]:
        matrix = np.zeros((1 + len(self.keys), rows.n_rows()))
        size = len(rows.values)
        starts, keys, values = np.zeros_like(rows.starts), np.empty(size, np.int64), np.empty(size)
        table = table_of(self.keys, 8 * len(self.keys) + 1)  # so empty that few keys collide
        if rows.shared_keys and _fill_table(table, self.centres, self.gains, rows, matrix):
            return matrix, RawRows(starts, keys[:0], values[:0])
        _fill(table, self.centres, self.gains, rows, matrix, RawRows(starts, keys, values))
        return matrix, RawRows(starts, keys[: starts[-1]], values[: starts[-1]])

    def _admit(self, objective: Objective, unplaced: RawRows) -> DesignColumns:
        keys, counts = np.unique(unplaced.keys, return_counts=True)
        crowded = self.crowded or len(self.keys) + len(keys) > FEW
        if crowded:
            numbers = keys & 1 == 0
            # Many rare numbers are words, whereas a few are a table's columns with gaps.
            least = 1 if not self.crowded and numbers.sum() <= FEW // 4 else unplaced.n_rows() / 2
            often = _COMMON_CATEGORY * max(unplaced.n_rows() / BLOCK, 1.0)
            common = np.flatnonzero(counts >= np.where(numbers, least, often))
            ranked = common[np.lexsort((-counts[common], ~numbers[common]))]
            keys = keys[ranked[: MOST - len(self.keys)]]
        centres, gains = np.zeros(len(keys)), np.ones(len(keys))
        for j in np.flatnonzero(keys & 1 == 0):
            values = np.clip(
                unplaced.values[unplaced.keys == keys[j]], -LARGEST_VALUE, LARGEST_VALUE
            )
            centres[j], gains[j] = _scale(objective, values, unplaced.n_rows())
        centres, gains = np.append(self.centres, centres), np.append(self.gains, gains)
        return DesignColumns(np.append(self.keys, keys), centres, gains, crowded)


def _scale(objective: Objective, values: Floats, rows: int) -> tuple[float, float]:
    """Return a centre and a gain that one wild value does not spoil."""
    median = float(np.median(values))
    distances = np.abs(values - median)
    typical = float(np.median(distances[distances > 0.0])) if distances.any() else 0.0
    unit = max(typical or abs(median) or 1.0, 1e-150)
    z = np.clip(values - median, -_TRIM * unit, _TRIM * unit) / unit
    mean, deviation = median + unit * float(z.mean()), unit * float(z.std())
    # A gap in a table is an unknown value, but in a sparse matrix it is a zero.
    tabular = len(values) > 0.75 * rows or abs(mean) > 10.0 * deviation > 0.0
    if tabular and objective.standardize and objective.fit_intercept:
        return mean, 1.0 / (deviation or unit)
    return 0.0, 1.0 / (math.hypot(mean, deviation) or unit)


@inlined
def _scaled(value: float, centre: float, gain: float) -> float:
    return bounded((bounded(value, LARGEST_VALUE) - centre) * gain, LARGEST_LABEL)


@kernel
def _fill_table(
    table: KeyTable, centres: Floats, gains: Floats, rows: RawRows, matrix: Floats
) -> bool:
    """Fill the matrix a column at a time, which is quicker. Give up at a key without a column."""
    width = len(rows.keys)
    for start in range(0, matrix.shape[1], _ROWS_IN_CACHE):
        for k in range(width):
            j = table.find(rows.keys[k])
            if j == ABSENT:
                return False
            column = matrix[j + 1][start : start + _ROWS_IN_CACHE]
            values, centre, gain = rows.values[start * width + k :], centres[j], gains[j]
            for t in range(len(column)):
                value = values[np.uint64(t * width)]
                column[t] = _scaled(value, centre, gain) if abs(value) < math.inf else 0.0
    return True


@kernel
def _fill(
    table: KeyTable,
    centres: Floats,
    gains: Floats,
    rows: RawRows,
    matrix: Floats,
    unplaced: RawRows,
) -> None:
    found = 0
    for t in range(matrix.shape[1]):
        start = rows.starts[t]
        first_key = 0 if rows.shared_keys else start
        for k in range(rows.starts[t + 1] - start):
            key, value = rows.keys[first_key + k], rows.values[start + k]
            if not abs(value) < math.inf:
                continue
            j = table.find(key)
            if j == ABSENT:
                unplaced.keys[found], unplaced.values[found] = key, value
                found += 1
            else:
                matrix[j + 1, t] = _scaled(value, centres[j], gains[j])
        unplaced.starts[t + 1] = found


@kernel
def _survey(matrix: Floats, survey: Floats) -> None:
    for j in range(len(matrix)):
        column, total, squares = matrix[j], 0.0, 0.0
        for t in range(len(column) - 1):
            offset = column[t + 1] - column[0]
            total += offset
            squares += offset * offset
        survey[0, j] = column[0] + total / len(column)
        survey[1, j] = abs(squares - total * total / len(column))
