"""A join that is full waits for fewer events, and never for less long.

An event is admitted if its id's hash is within the share. Lowering the share also drops the waiting
events beyond it, so those that stay are a fair sample, and no rate has to be foreseen.
"""

from __future__ import annotations

from typing import NamedTuple

from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled, inlined

_TARGET, _LARGEST_RISE = 0.8, 2.0
AFTER_A_CUT = 0.9  # of the room, at most


@compiled
class Thinning(NamedTuple):
    totals: Records

    def admits(self, id: int) -> bool:
        return bool(draw(id) <= self.totals[0].share)

    def may_admit_soon(self, id: int) -> bool:
        return bool(draw(id) <= _LARGEST_RISE * self.totals[0].share)

    def may_have_dropped(self, id: int) -> bool:
        return bool(draw(id) > self.totals[0].lowest)

    def cut(self, fullness: float) -> None:
        totals = self.totals[0]
        totals.share *= _TARGET / max(fullness, 1.0)
        totals.lowest, totals.admitted = min(totals.lowest, totals.share), 0.0

    def note_event(self, waiting: int, fullness: float) -> None:
        """Raise the share if there is room, but only once the waiting events have all been renewed.

        A share that rose and fell within one wait would favour the labels that come soonest.
        """
        totals = self.totals[0]
        if totals.lowest < 1.0:
            totals.admitted += totals.share
            if totals.admitted >= waiting:
                rise = _TARGET / max(fullness, _TARGET / _LARGEST_RISE)
                totals.lowest, totals.admitted = totals.share, 0.0
                totals.share = min(totals.share * max(rise, 1.0), 1.0)


@inlined
def draw(id: int) -> float:
    """Return a number in (0, 1], from bits of an id's hash that no bucket is chosen by."""
    return (((id >> 32) & 0x7FFFFFFF) + 1) / 2.0**31


def thinning() -> Thinning:
    return Thinning(records(1, share=1.0, lowest=1.0, admitted=0.0))
