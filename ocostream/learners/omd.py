"""Online mirror descent on an Lp ball, with the mirror map ‖w‖²/2. At p = 2 it is OSD."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.jit import compiled
from ocostream.core.dual import DualVector, dual_vector
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.step_sizes import StepSizes, step_sizes
from ocostream.core.vectors import is_round


@stored("mirror_descent")
@compiled
class MirrorDescent(NamedTuple):
    """Steps in the dual space, and projects by scaling."""

    radius: float
    steps: Annotated[StepSizes, "steps"]
    dual: Annotated[DualVector, "dual"]

    def dot(self, x: Row) -> float:
        return self.dual.mirrored_dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            self.dual.add(x, -feedback.slope * self.steps.step())
            self.dual.shrink_to(self.radius)
            self.steps.count_round()


def mirror_descent(size: int, radius: float, q: float, longest: float = 1.0) -> MirrorDescent:
    """Return a learner for gradients whose Lq norm is at most `longest`."""
    first_step = radius * math.sqrt(2.0 / (q - 1.0)) / longest
    return MirrorDescent(float(radius), step_sizes(first_step, shrinks=True), dual_vector(size, q))
