"""Features that have stuck at one value, or moved far from where they used to be."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.meter.block import BLOCK
from ocostream.meter.comparator.design import Design, DesignColumns
from ocostream.meter.moments import Moments, widen
from ocostream.meter.reading import SHIFT_DEVIATIONS, STUCK_ROWS, FeatureHealth

_VARYING = 0.02  # the share of rows on which a feature must have changed, to be judged at all
_NEW_NORMAL = 1 << 18  # rows: a shift that lasts this long is no longer news


@stored("meter.health")
class Health(NamedTuple):
    """Each array has an entry for each column of the design."""

    rows: Annotated[int, "rows"] = 0
    value: Annotated[Floats, "value"] = np.zeros(0)
    run: Annotated[Floats, "run"] = np.zeros(0)
    """For how many rows the column has held `value`."""
    changes: Annotated[Floats, "changes"] = np.zeros(0)
    usual: Annotated[Floats, "usual"] = np.zeros((4, 0))
    """The rows, mean, squares and changes of the blocks that were not shifted."""
    shifted_rows: Annotated[Floats, "shifted_rows"] = np.zeros(0)
    latest: Annotated[Moments, "latest"] = Moments()

    def after(self, design: Design) -> Health:
        (width, size), first = design.matrix.shape, design.matrix[:, 0]
        same = (first == widen(self.value, width)) & (design.changes == 0.0)
        run = np.where(same, widen(self.run, width) + size, size - design.last_change)
        changes = widen(self.changes, width) + design.changes
        self = self._replace(rows=self.rows + size, value=design.matrix[:, -1].copy(), run=run)
        self = self._replace(changes=changes, usual=widen(self.usual, 4, width))
        if size < BLOCK:  # too few rows for a mean of their own
            return self._replace(latest=self.latest.plus(design.moments))
        shifted = self._shift(design.moments.mean) > SHIFT_DEVIATIONS
        shifted_rows = shifted * (widen(self.shifted_rows, width) + size)
        rows, mean, squares, changes = usual = self.usual * (shifted_rows < _NEW_NORMAL)
        gap, share = design.moments.mean - mean, size / (rows + size)
        squares = design.moments.squares + rows * share * gap * gap
        growth = np.array((np.full(width, size), share * gap, squares, design.changes))
        # A shifted block is left out, or it would soon hide the shift by widening the deviation.
        usual += growth * (~shifted | (rows == 0.0))
        return self._replace(usual=usual, shifted_rows=shifted_rows, latest=design.moments)

    def report(
        self, columns: DesignColumns, name_of: Callable[[int], str]
    ) -> tuple[FeatureHealth, ...]:
        if not self.rows:
            return ()
        numbers = columns.are_numbers()
        earlier = self.rows - self.run
        stuck = (self.run >= STUCK_ROWS) & (self.changes >= _VARYING * np.maximum(earlier, BLOCK))
        stuck &= numbers | (self.value == 1.0)
        shift = numbers * self._shift(self.latest.mean)
        deviation = np.where(self.usual[0] > 0.0, self._deviation(), self.latest.deviation())
        deviation /= np.append(1.0, columns.gains)
        watched = np.flatnonzero(numbers | stuck)
        names = map(name_of, columns.keys[watched - 1].tolist())
        figures = (figure[watched].tolist() for figure in (deviation, stuck, shift))
        return tuple(sorted(map(FeatureHealth, names, *figures)))

    def _deviation(self) -> Floats:
        return np.asarray(np.sqrt(self.usual[2] / np.maximum(self.usual[0], 1.0)))

    def _shift(self, recent_mean: Floats) -> Floats:
        _, mean, _, changes = self.usual
        deviation = self._deviation()
        judged = (changes >= _VARYING * BLOCK) & (deviation > 1e-100)
        return np.asarray(np.abs(recent_mean - mean) / np.where(judged, deviation, np.inf))
