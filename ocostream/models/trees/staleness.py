"""Raises an alarm while the trees have lost their usual lead over the linear part."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Records, all_within, records
from ocostream.compiler.jit import compiled
from ocostream.core.vectors import bounded

BLOCK = 64  # rows
# In deviations of a block's lead. No single block can raise an alarm, since a rare spike is real.
ALARM, _WARNING, _SLACK, _MOST_A_BLOCK = 6.0, 3.0, 1.0, 3.0
_LEAST_DEVIATION = 0.02
_FEWEST_BLOCKS, _MEMORY = 8.0, 32.0  # behind the usual lead


@compiled
@stored("trees.staleness")
class DriftDetector(NamedTuple):
    """Page's cumulative sum (1954), of how far each block's lead falls short of the usual.

    The lead is a ratio of squared errors, from -1 to 1. Rows that are merely hard raise both.
    """

    totals: Annotated[Records, "totals"]

    def is_warning(self) -> bool:
        """Whether the latest rows may be an accident's, to which no tree should be fitted."""
        totals = self.totals[0]
        return bool(totals.is_poor > 0.0 or totals.doubt >= _WARNING)

    def observe(self, linear_error: float, error: float) -> bool:
        """Return whether the row ends a block of an alarm."""
        totals = self.totals[0]
        totals.rows += 1.0
        totals.error += error
        totals.linear_error += linear_error
        if totals.rows < BLOCK:
            return False
        both = max(totals.linear_error + totals.error, 1e-300)
        excess = (totals.linear_error - totals.error) / both - totals.lead
        totals.doubted_blocks = totals.doubted_blocks * (totals.doubt > 0.0) + 1.0
        if totals.blocks >= _FEWEST_BLOCKS:
            deviation = math.sqrt(totals.variance + _LEAST_DEVIATION**2)
            evidence = bounded(-excess / deviation - _SLACK, _MOST_A_BLOCK)
            totals.doubt = min(max(totals.doubt + evidence, 0.0), ALARM)
            totals.is_poor = max(totals.is_poor, totals.doubt == ALARM)
            excess = bounded(excess, _MOST_A_BLOCK * deviation)  # or an accident would look usual
        if not totals.is_poor:
            totals.blocks += 1.0
            memory = min(0.5 * totals.blocks + 0.5, _MEMORY)
            totals.lead += excess / memory
            totals.variance += (excess * excess - totals.variance) / memory
        totals.last_linear_error = totals.linear_error
        totals.rows = totals.error = totals.linear_error = 0.0
        return bool(totals.is_poor)

    def is_sound(self) -> bool:
        counts = "rows", "blocks", "doubted_blocks", "steady_blocks", "better_blocks", "variance"
        return all(all_within(self.totals[name], 0, 2**53) for name in counts)


def drift_detector() -> DriftDetector:
    totals = records(
        1,
        rows=0.0,  # of the open block, as are the next two
        error=0.0,
        linear_error=0.0,
        last_linear_error=0.0,
        blocks=0.0,  # outside alarms, from which the usual lead and its variance come
        lead=0.0,
        variance=0.0,
        doubt=0.0,
        doubted_blocks=0.0,  # since the doubt was last 0
        is_poor=0.0,  # from when the doubt reaches ALARM until it is 0 again
        better_blocks=0.0,  # since it last stood at ALARM
        steady_blocks=0.0,  # of the alarm, since the linear part's error last left `steady_error`
        steady_error=0.0,
    )
    return DriftDetector(totals)
