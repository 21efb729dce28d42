"""Learn how far to go apart from which way (Cutkosky and Orabona, 2018)."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.jit import compiled
from ocostream.core.losses import Feedback, linear
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row


@stored("magnitude_direction")
@compiled
class MagnitudeDirectionLearner(NamedTuple):
    """Plays z v. The magnitude z is told <g, v>, over the most that can be; v is told g."""

    magnitude: Annotated[Learner, "magnitude"]
    direction: Annotated[Learner, "direction"]
    reach: float
    scratch_one: Row

    def dot(self, x: Row) -> float:
        return self.magnitude.dot(self.scratch_one) * self.direction.dot(x)

    def update(self, x: Row, feedback: Feedback) -> None:
        along = feedback.slope * self.direction.dot(x)
        self.magnitude.update(self.scratch_one, linear(along / self.reach))
        self.direction.update(x, linear(feedback.slope))
