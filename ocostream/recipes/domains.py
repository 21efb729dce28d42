"""The convex sets that a learner can be held to."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats
from ocostream.core.domains import BallRegion, BoxRegion, Region, SimplexRegion
from ocostream.core.vectors import norm
from ocostream.errors import InputError
from ocostream.recipes import checks
from ocostream.recipes.checks import Coordinates

_ROUNDING = 1e-9


def dual(order: float) -> float:
    """Return the q with 1/p + 1/q = 1."""
    return 1.0 if order == math.inf else order / (order - 1.0)


class Domain(ABC):
    """A closed, bounded, convex set. Distances to it are in the Lp norm."""

    p = 2.0

    @property
    def size(self) -> int | None:
        """The number of coordinates, if it is fixed."""
        return None

    @abstractmethod
    def region(self, size: int) -> Region:
        """Return the set as compiled code sees it."""

    @abstractmethod
    def centre(self, size: int) -> Floats:
        """Return the point where learners start, and where ties go."""

    @abstractmethod
    def diameter(self, size: int) -> float:
        """Return the largest distance between two members."""

    def project(self, point: ArrayLike) -> Floats:
        """Return the member nearest to `point`."""
        nearest = checks.vector(point, "the point", self.size)
        self.region(len(nearest)).project(nearest)
        return nearest

    def __contains__(self, point: ArrayLike) -> bool:
        given = checks.vector(point, "the point", self.size)
        return bool(np.abs(self.project(given) - given).max() <= _ROUNDING * np.abs(given).max())


@dataclass(frozen=True)
class Ball(Domain):
    """The points whose Lp norm is at most `radius`, for 1 < p ≤ 2."""

    radius: float = 1.0
    p: float = 2.0

    def __post_init__(self) -> None:
        if not (isinstance(self.p, Real) and 1.0 < float(self.p) <= 2.0):
            raise InputError(f"p must be above 1 and at most 2, not {self.p!r}; for L1, use L1OMD")
        checks.settle(self, radius=checks.positive(self.radius, "radius"), p=float(self.p))

    def region(self, size: int) -> BallRegion:
        return BallRegion(self.radius, self.p)

    def centre(self, size: int) -> Floats:
        return np.zeros(size)

    def diameter(self, size: int) -> float:
        return 2.0 * self.radius

    def gauge(self, point: Floats) -> float:
        """Return the factor by which the set must grow to reach `point`."""
        return norm(point, self.p) / self.radius

    def reach(self, size: int, order: float) -> float:
        """Return the largest L-`order` norm of a member."""
        return self.radius * math.pow(size, max(1.0 / order - 1.0 / self.p, 0.0))


@dataclass(frozen=True, init=False)
class Box(Domain):
    """The points between `low` and `high`: two numbers, or one pair for each coordinate."""

    low: Coordinates
    high: Coordinates

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        checks.settle(self, low=checks.coordinates(low, "low"))
        checks.settle(self, high=checks.coordinates(high, "high"))
        box = self.region(self.size or 1)
        if (box.low > box.high).any():
            raise InputError(f"low must not be above high, as it is in {self}")

    @property
    def size(self) -> int | None:
        return checks.common_size(checks.size_of(self.low), checks.size_of(self.high))

    def region(self, size: int) -> BoxRegion:
        low, high = checks.laid_out(self.low, size), checks.laid_out(self.high, size)
        low[self.size or size :] = high[self.size or size :] = 0.0
        return BoxRegion(low, high)

    def centre(self, size: int) -> Floats:
        low, high = self.region(size)
        return (low + high) / 2.0

    def diameter(self, size: int) -> float:
        low, high = self.region(size)
        return float(np.linalg.norm(high - low))

    def gauge(self, point: Floats) -> float:
        """Return the factor by which a box around the origin must grow to reach `point`."""
        low, high = self.region(len(point))
        return float(np.maximum(point / low, point / high).max())

    def reach(self, size: int, order: float) -> float:
        """Return the largest L-`order` norm of a member."""
        return float(np.linalg.norm(np.abs(self.region(size)).max(axis=0), order))


@dataclass(frozen=True)
class Simplex(Domain):
    """The weights that are not negative and sum to 1."""

    def region(self, size: int) -> SimplexRegion:
        return SimplexRegion()

    def centre(self, size: int) -> Floats:
        return np.full(size, 1.0 / size)

    def diameter(self, size: int) -> float:
        return math.sqrt(2.0)


def check_domain(domain: object, owner: str) -> None:
    if not isinstance(domain, Domain):
        raise InputError(f"{owner} needs a Ball, a Box or a Simplex as its domain, not {domain!r}")
