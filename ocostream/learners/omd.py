"""Online mirror descent on an Lp ball, with the mirror map ‖w‖²/2. At p = 2 it is OSD."""

from __future__ import annotations

import math
from typing import NamedTuple

from ocostream.core.arrays import Records, records
from ocostream.core.jit import compiled
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.vectors import is_round
from ocostream.learners.dual import DualVector, dual_vector


@compiled
class MirrorDescent(NamedTuple):
    """Steps by `first_step`/√t in the dual space, and projects by scaling."""

    radius: float
    first_step: float
    dual: DualVector
    totals: Records

    def dot(self, x: Row) -> float:
        return self.dual.mirrored_dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            totals = self.totals[0]
            totals.rounds += 1.0
            self.dual.add(x, -feedback.slope * self.first_step / math.sqrt(totals.rounds))
            self.dual.shrink_to(self.radius)


def mirror_descent(size: int, radius: float, q: float, longest: float = 1.0) -> MirrorDescent:
    """Return a learner for gradients whose Lq norm is at most `longest`."""
    first_step = radius * math.sqrt(2.0 / (q - 1.0)) / longest
    return MirrorDescent(float(radius), first_step, dual_vector(size, q), records(1, rounds=0.0))
