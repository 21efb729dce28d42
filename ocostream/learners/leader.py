"""Follow the regularised leader on linear losses, where the leader has a closed form.

With G the sum of the gradients, argmin <G, w> + ‖w − centre‖²/(2 step) is the projection of
centre − step G. The plain leader is the limit of a large step.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.compiler.jit import compiled
from ocostream.core.domains import BoxRegion, SimplexRegion
from ocostream.core.dual import DualVector, dual_vector
from ocostream.core.limits import LARGEST_VALUE
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.step_sizes import StepSizes
from ocostream.core.vectors import add_row, inner_product, is_round

# Finite, so that a tie (G = 0) stays at the centre.
UNREGULARISED = LARGEST_VALUE


@stored("leader.box")
@compiled
class BoxLeader(NamedTuple):
    box: Annotated[BoxRegion, "box"]
    centre: Annotated[Floats, "centre"]
    steps: Annotated[StepSizes, "steps"]
    gradient_sum: Annotated[Floats, "gradient_sum"]

    def dot(self, x: Row) -> float:
        margin, step = 0.0, self.steps.step()
        for k in range(x.size()):
            i, value = x.entry(k)
            margin += self.box.clip(i, self.centre[i] - step * self.gradient_sum[i]) * value
        return margin

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            self.steps.count_round()
            add_row(self.gradient_sum, x, feedback.slope)


@stored("leader.ball")
@compiled
class BallLeader(NamedTuple):
    """The regulariser's norm is the ball's own."""

    radius: float
    steps: Annotated[StepSizes, "steps"]
    gradient_sum: Annotated[DualVector, "gradient_sum"]

    def dot(self, x: Row) -> float:
        step, length = self.steps.step(), self.gradient_sum.norm()
        if step * length > self.radius:
            step = self.radius / length
        return -step * self.gradient_sum.mirrored_dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            self.steps.count_round()
            self.gradient_sum.add(x, feedback.slope)


@stored("leader.simplex")
@compiled
class SimplexLeader(NamedTuple):
    simplex: Annotated[SimplexRegion, "simplex"]
    steps: Annotated[StepSizes, "steps"]
    gradient_sum: Annotated[Floats, "gradient_sum"]
    point: Annotated[Floats, "point"]

    def dot(self, x: Row) -> float:
        return inner_product(self.point, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            self.steps.count_round()
            add_row(self.gradient_sum, x, feedback.slope)
            step = self.steps.step()
            for i in range(len(self.point)):
                self.point[i] = -step * self.gradient_sum[i]
            self.simplex.project(self.point)


def box_leader(box: BoxRegion, centre: Floats, steps: StepSizes) -> BoxLeader:
    return BoxLeader(box, centre, steps, np.zeros(len(centre)))


def ball_leader(size: int, radius: float, q: float, steps: StepSizes) -> BallLeader:
    return BallLeader(float(radius), steps, dual_vector(size, q))


def simplex_leader(size: int, steps: StepSizes) -> SimplexLeader:
    return SimplexLeader(SimplexRegion(), steps, np.zeros(size), np.full(size, 1.0 / size))
