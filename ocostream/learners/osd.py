"""Online subgradient descent: step by D/√(2t), for a domain of diameter D, then project."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.compiler.jit import compiled
from ocostream.core.domains import BoxRegion, Region
from ocostream.core.losses import Feedback
from ocostream.core.rows import Row
from ocostream.core.step_sizes import StepSizes, step_sizes
from ocostream.core.vectors import add_row, inner_product, is_round


@stored("descent")
@compiled
class Descent(NamedTuple):
    projection: Annotated[Whole | Listed, "projection"]
    steps: Annotated[StepSizes, "steps"]
    point: Annotated[Floats, "point"]

    def dot(self, x: Row) -> float:
        return inner_product(self.point, x)

    def update(self, x: Row, feedback: Feedback) -> None:
        if is_round(x, feedback):
            add_row(self.point, x, -feedback.slope * self.steps.step())
            self.projection.after(x, self.point)
            self.steps.count_round()


@stored("projection.whole")
@compiled
class Whole(NamedTuple):
    region: Annotated[Region, "region"]

    def after(self, x: Row, point: Floats) -> None:
        self.region.project(point)


@stored("projection.listed")
@compiled
class Listed(NamedTuple):
    """In a box, only the coordinates that moved can have left it."""

    box: Annotated[BoxRegion, "box"]

    def after(self, x: Row, point: Floats) -> None:
        for i in x.slots:
            point[i] = self.box.clip(i, point[i])


def descent(region: Region, diameter: float, centre: Floats) -> Descent:
    projection = Listed(region) if isinstance(region, BoxRegion) else Whole(region)
    return Descent(projection, step_sizes(diameter / math.sqrt(2.0), shrinks=True), centre)
