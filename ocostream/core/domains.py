"""Convex sets as compiled code sees them: each can move a point to its nearest member."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple, Protocol

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.compiler.jit import compiled
from ocostream.core.vectors import norm


class Region(Protocol):
    def project(self, point: Floats) -> None:
        """Move `point`, in place, to the nearest point of the region."""


@stored("region.box")
@compiled
class BoxRegion(NamedTuple):
    low: Annotated[Floats, "low"]
    high: Annotated[Floats, "high"]

    def clip(self, i: int, value: float) -> float:
        return float(min(max(value, self.low[i]), self.high[i]))

    def project(self, point: Floats) -> None:
        for i in range(len(point)):
            point[i] = self.clip(i, point[i])


@stored("region.ball")
@compiled
class BallRegion(NamedTuple):
    """Nearness is in the ball's own norm, where scaling finds the nearest point."""

    radius: float
    p: float

    def project(self, point: Floats) -> None:
        factor = self.radius / max(self.radius, norm(point, self.p))
        for i in range(len(point)):
            point[i] *= factor


@stored("region.simplex")
@compiled
class SimplexRegion(NamedTuple):
    total: float = 1.0

    def project(self, point: Floats) -> None:
        """Raise a threshold until what stands above it sums to the total (Michelot, 1986)."""
        top = -math.inf
        for value in point:
            top = max(top, value)
        for i in range(len(point)):
            point[i] -= top
        threshold, raised = -math.inf, -self.total
        while raised > threshold:
            threshold, above, count = raised, 0.0, 0
            for value in point:
                if value > threshold:
                    above += value
                    count += 1
            raised = (above - self.total) / count
        for i in range(len(point)):
            point[i] = max(point[i] - threshold, 0.0)
