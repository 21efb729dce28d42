"""The usual size of a stream of numbers, so that trees and intervals only meet values near 1."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled

_MEMORY, _STEADY = 1000.0, 32768.0  # values
_VAST = 32.0  # a factor
_USUAL, _FAR, _FARTHEST = 4.0, 10.0, 1000.0  # in units
_RUN, _BLOCK, _SMALL = 8.0, 256.0, 0.7


@compiled
@stored("trees.unit")
class RunningUnit(NamedTuple):
    """A trimmed root mean square. It starts again after a run of far values or a block of small
    ones, so no accident outlasts two blocks.
    """

    totals: Annotated[Records, "totals"]

    def size(self) -> float:
        return float(self.totals[0].unit)

    def measure(self, value: float) -> float:
        """Return a value in units, and then learn from it.

        A far value is cut short. Rare spikes that keep coming are real, so each lets the next be
        three times as large.
        """
        totals, size = self.totals[0], abs(value)
        if totals.unit == 0.0:
            totals.unit = size
        if totals.unit == 0.0:
            return 0.0
        ratio = size / totals.unit
        limit = _FAR if totals.run else min(max(3.0 * totals.peak, _FAR), _FARTHEST)
        measured = min(ratio, limit)
        totals.peak = max(0.9995 * totals.peak, measured)
        totals.run = (totals.run + 1.0) * (ratio > _FAR)
        totals.count += 1.0
        totals.largest = max(totals.largest, size)
        memory = min(totals.count / 4.0 + 2.0, _MEMORY)
        totals.unit *= math.sqrt(1.0 + (min(ratio, _USUAL) ** 2 - 1.0) / memory)
        if totals.run >= _RUN:
            self.restart(size)
        elif totals.count % _BLOCK == 0.0:
            if totals.largest < _SMALL * totals.unit:
                self.restart(totals.largest)
            totals.largest = 0.0
        return math.copysign(measured, value)

    def steady_size(self) -> float:
        return float(self.totals[0].steady)

    def measure_steadily(self, value: float) -> float:
        """Do as `measure` does, in a unit that follows only a lasting or a vast change.

        Where a whole label is learnt, and not a residual, it must mean the same in every season.
        """
        totals, size = self.totals[0], self.size()
        value = self.measure(value) * (size or self.size())
        if totals.unit == 0.0:
            return 0.0
        totals.values += 1.0
        steady = min(max(totals.steady, totals.unit / _VAST), totals.unit * _VAST)
        totals.steady = steady + (totals.unit - steady) / min(totals.values / 2.0 + 0.5, _STEADY)
        return float(value / totals.steady)

    def restart(self, size: float) -> None:
        totals = self.totals[0]
        totals.unit = size
        totals.count = totals.peak = totals.run = totals.largest = 0.0


def running_unit() -> RunningUnit:
    names = "unit", "count", "peak", "run", "largest", "steady", "values"
    return RunningUnit(records(1, **dict.fromkeys(names, 0.0)))
