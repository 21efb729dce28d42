"""Notices when a number's values have left its scale, as after a change of units or a sentinel.

It judges a run of the latest values, in scaled units. The run starts again whenever its values
look usual, and otherwise grows until it is evidence enough.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored, upgrades
from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled

PATIENCE = 32  # values between two looks, and in a run that lies far out
FITS, DOUBTFUL, LOST = range(3)

FAR = 8.0  # deviations
_MOSTLY_FAR = 12.0  # a mean square: three values in four lie at the trim
_QUIET = 0.02  # a variance
_ROUNDING = 1e-12  # a variance that the running sums cannot tell from none
_PROOF = 24.0  # of a collapse: its depth, as a logarithm, times the looks that found a new value
_LOOKS_TO_SEE_A_TREND = 16.0


@compiled
class Sums(NamedTuple):
    """A number's running sums, in scaled units."""

    seen: float
    total: float
    squares: float


@stored("scale_watch", version=2, upgrade=upgrades.without("marks", "repeats"))
@compiled
class ScaleWatch(NamedTuple):
    """Each number's mark holds its sums as they were when its run began."""

    marks: Annotated[Records, "marks"]

    def start(self, position: int, sums: Sums) -> None:
        mark = self.marks[position]
        mark.seen, mark.total, mark.squares = sums
        mark.changes = mark.jumps = 0.0

    def look(self, position: int, sums: Sums, value: float, centre: float, per_scale: float) -> int:
        """Return FITS, LOST or, for a run that is far out but still short, DOUBTFUL.

        A doubtful scale takes no step, or it would grow to fit the accident and never be lost.
        """
        mark = self.marks[position]
        count = max(sums.seen - mark.seen, 1.0)
        mean, square = (sums.total - mark.total) / count, (sums.squares - mark.squares) / count
        variance = square - mean * mean if centre else square
        is_far = abs(value - centre) * per_scale > FAR
        jump, is_new = min(abs(value - mark.latest) * per_scale, 1.0), value != mark.latest
        mark.latest = value
        if mark.seen > 0.0 and square > _MOSTLY_FAR and is_far:
            return LOST if count >= PATIENCE else DOUBTFUL
        if mark.seen == 0.0 or variance >= _QUIET:
            self.start(position, sums)
            return FITS
        # A constant says nothing about a scale, and a time or a slow trend is quiet in any run.
        mark.changes += is_new
        mark.jumps += jump * jump
        if variance < _ROUNDING:
            return LOST if mark.changes >= 3.0 and count >= PATIENCE else FITS
        if mark.changes < _LOOKS_TO_SEE_A_TREND:
            return FITS
        if mark.jumps < mark.changes * variance:  # a trend or a walk, which moves in small steps
            self.start(position, sums)
        return LOST if mark.changes * math.log(_QUIET / variance) > _PROOF else FITS

    def rescale(self, position: int, old: Sums, new: Sums, stretch: float, shift: float) -> None:
        """Keep the run through a step of the scale, which takes the sums from `old` to `new`."""
        mark = self.marks[position]
        count, total = old.seen - mark.seen, old.total - mark.total
        squares = old.squares - mark.squares - shift * (2.0 * total - count * shift)
        mark.total = new.total - (total - count * shift) / stretch
        mark.squares = new.squares - squares / (stretch * stretch)
        mark.jumps /= stretch * stretch


def scale_watch(size: int) -> ScaleWatch:
    return ScaleWatch(
        records(
            size,
            seen=0.0,
            total=0.0,
            squares=0.0,
            latest=0.0,  # the raw value at the last look
            changes=0.0,  # how many looks found another value than the one before
            jumps=0.0,  # the sum of the squares of those changes
        )
    )
