"""Hold any learner to a convex set, for twice its regret (Cutkosky and Orabona, 2018)."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.compiler.jit import compiled
from ocostream.core.domains import Region
from ocostream.core.losses import Feedback, linear
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row, dense_row
from ocostream.core.vectors import add_row, inner_product, is_round, norm, power, read_point

# A point this near, for its length, is outside by rounding alone, and in no real direction.
_ROUNDING = 1e-14


@stored("constrained")
@compiled
class ConstrainedLearner(NamedTuple):
    """Plays the projection of the inner w, and tells it (g + ‖g‖ ∇distance(w))/2.

    Distance is in the Lp norm, and ‖g‖ in its dual, the Lq norm.
    """

    inner: Annotated[Learner, "inner"]
    region: Annotated[Region, "region"]
    p: float
    q: float
    point: Annotated[Floats, "point"]
    outward: Annotated[Floats, "outward"]  # ∇distance(w)
    scratch_probe: Row
    scratch_surrogate: Row

    def dot(self, x: Row) -> float:
        return inner_product(self.point, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if not is_round(x, feedback):
            return
        surrogate, length = self.scratch_surrogate, abs(feedback.slope) * norm(x.values, self.q)
        for i in range(len(self.point)):
            surrogate.values[i] = length * self.outward[i]
        add_row(surrogate.values, x, feedback.slope)
        self.inner.dot(surrogate)
        self.inner.update(surrogate, linear(0.5))
        self.follow_inner()

    def follow_inner(self) -> None:
        point, outward = self.point, self.outward
        read_point(self.inner, self.scratch_probe, outward)
        least = _ROUNDING * norm(outward, math.inf)
        for i in range(len(point)):
            point[i] = outward[i]
        self.region.project(point)
        for i in range(len(point)):
            outward[i] -= point[i]
        distance = norm(outward, self.p)
        for i in range(len(point)):
            share = outward[i] / distance if distance > least else 0.0
            outward[i] = math.copysign(power(abs(share), self.p - 1.0), share) if share else 0.0


def constrained(inner: Learner, region: Region, size: int, p: float, q: float) -> Learner:
    point, outward, surrogate = np.zeros(size), np.zeros(size), dense_row(np.zeros(size))
    learner = ConstrainedLearner(inner, region, p, q, point, outward, dense_row(1.0), surrogate)
    learner.follow_inner()
    return learner
