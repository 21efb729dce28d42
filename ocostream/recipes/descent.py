"""Projected descent on a bounded domain, with the steps that its size dictates."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Learner
from ocostream.errors import InputError
from ocostream.learners.omd import mirror_descent
from ocostream.learners.osd import descent
from ocostream.recipes import checks
from ocostream.recipes.base import Recipe
from ocostream.recipes.domains import Ball, Domain, Simplex, check_domain, dual


@dataclass(frozen=True)
class OSD(Recipe):
    """Online subgradient descent: step by D/√(2t), for a domain of diameter D, then project."""

    domain: Domain

    gradient_norm = 2.0

    def __post_init__(self) -> None:
        check_domain(self.domain, "OSD")
        if self.domain.p != 2.0:
            raise InputError(f"OSD needs a ball with p = 2; for {self.domain}, use OMD")

    def start(self, size: int) -> Learner:
        domain = self.domain
        if isinstance(domain, Ball):  # the same steps, and no visit to every weight to project
            return OMD(domain).start(size)
        return descent(domain.region(size), domain.diameter(size), domain.centre(size))

    @property
    def visits_every_weight(self) -> bool:
        return isinstance(self.domain, Simplex)

    def plays_in(self, size: int) -> Domain:
        return self.domain

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return self.domain.diameter(len(competitor)) * math.sqrt(2.0 * horizon)


@dataclass(frozen=True)
class OMD(Recipe):
    """Online mirror descent on an Lp ball, with the mirror map ‖w‖²/2 in the ball's own norm."""

    domain: Ball

    def __post_init__(self) -> None:
        if not isinstance(self.domain, Ball):
            raise InputError(f"OMD needs a Ball, not {self.domain!r}; see OSD and Hedge")

    def start(self, size: int) -> Learner:
        return mirror_descent(size, self.domain.radius, self.gradient_norm)

    @property
    def gradient_norm(self) -> float:
        return dual(self.domain.p)

    def plays_in(self, size: int) -> Ball:
        return self.domain

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return 2.0 * self.domain.radius * math.sqrt(2.0 * horizon / (self.domain.p - 1.0))


@dataclass(frozen=True)
class L1OMD(Recipe):
    """OMD with q = 2 ln d, whose regret against an L1 competitor grows only as √(T ln d).

    Its Lp ball is a little larger than the L1 ball of the same `radius`.
    """

    radius: float = 1.0

    gradient_norm = math.inf

    def __post_init__(self) -> None:
        checks.settle(self, radius=checks.positive(self.radius, "radius"))

    def start(self, size: int) -> Learner:
        return mirror_descent(size, self.radius, _order(size), _longest(size))

    def plays_in(self, size: int) -> Ball:
        return Ball(self.radius, dual(_order(size)))

    def _bound(self, competitor: Floats, horizon: int) -> float:
        size = len(competitor)
        return _longest(size) * OMD(self.plays_in(size)).regret_bound(competitor, horizon)


def _order(size: int) -> float:
    return max(2.0 * math.log(size), 2.0)


def _longest(size: int) -> float:
    """Return the largest Lq norm of a gradient whose entries are within ±1."""
    return math.pow(size, 1.0 / _order(size))
