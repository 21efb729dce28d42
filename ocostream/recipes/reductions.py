"""Recipes made of other recipes, whose regret follows from that of their parts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Learner
from ocostream.core.rows import dense_row
from ocostream.errors import InputError
from ocostream.recipes import checks
from ocostream.recipes.base import Recipe, check_recipe
from ocostream.recipes.bettors import KT, Coordinatewise
from ocostream.recipes.checks import Coordinates
from ocostream.recipes.descent import OSD
from ocostream.recipes.domains import Ball, Box, Domain, check_domain, dual
from ocostream.reductions.averaged import averaged
from ocostream.reductions.constrained import constrained
from ocostream.reductions.magnitude_direction import MagnitudeDirectionLearner
from ocostream.reductions.shift import ShiftLearner
from ocostream.reductions.sum import SumLearner


@dataclass(frozen=True)
class MagnitudeDirection(Recipe):
    """Plays z v: `magnitude` picks the number z, and `direction` picks v from a norm's ball."""

    magnitude: Recipe
    direction: Recipe

    def __post_init__(self) -> None:
        check_recipe(self.magnitude, "MagnitudeDirection")
        check_recipe(self.direction, "MagnitudeDirection")
        if self.magnitude.on_simplex or self.magnitude.size not in (None, 1):
            raise InputError(f"the magnitude is one free number, which {self.magnitude} is not")
        _check_first_order(self.magnitude, "MagnitudeDirection")
        self._ball(self.size or 1)

    def start(self, size: int) -> Learner:
        magnitude, direction = self.magnitude.start(1), self.direction.start(size)
        return MagnitudeDirectionLearner(magnitude, direction, self._reach(size), dense_row(1.0))

    def _parts(self) -> Iterator[Recipe]:
        yield self.direction

    @property
    def gradient_norm(self) -> float:
        return self.direction.gradient_norm or dual(self._ball(self.size or 1).p)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        length = self._ball(len(competitor)).gauge(competitor)
        bound = self._reach(len(competitor)) * self.magnitude.regret_bound(length, horizon)
        if length > 0.0:
            bound += length * self.direction.regret_bound(competitor / length, horizon)
        return bound

    def _reach(self, size: int) -> float:
        return self._ball(size).reach(size, dual(self.gradient_norm))

    def _ball(self, size: int) -> Ball | Box:
        domain = self.direction.plays_in(size)
        if isinstance(domain, Ball):
            return domain
        if isinstance(domain, Box) and np.max(domain.low) < 0.0 < np.min(domain.high):
            return domain
        where = f"in {domain}" if domain else "unbounded"
        raise InputError(
            "the direction must be bounded by a Ball or a Box around the origin, as "
            f"OSD(Ball(1.0)) is, but {self.direction} is {where}"
        )


@dataclass(frozen=True)
class Sum(Recipe):
    """Adds two learners' points, for the smaller of their regrets (Cutkosky, 2019)."""

    first: Recipe
    second: Recipe

    def __post_init__(self) -> None:
        for recipe in (self.first, self.second):
            check_recipe(recipe, "Sum")
            if recipe.on_simplex:
                raise InputError(f"Sum would take {recipe} off the simplex; use Blend")
            _check_first_order(recipe, "Sum")
        checks.common_size(self.first.size, self.second.size)

    def start(self, size: int) -> Learner:
        return SumLearner(self.first.start(size), self.second.start(size))

    @property
    def gradient_norm(self) -> float | None:
        orders = (self.first.gradient_norm, self.second.gradient_norm)
        return min(filter(None, orders), default=None)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        origin = np.zeros_like(competitor)
        return min(
            self.first.regret_bound(u, horizon) + self.second.regret_bound(v, horizon)
            for u, v in ((competitor, origin), (origin, competitor))
        )


def best_of_l1_l2(epsilon: float = 1.0) -> Sum:
    """Return the sum of an L1 and an L2 learner, which does as well as the better of the two."""
    l1 = Coordinatewise(KT(epsilon), spread=True)
    return Sum(l1, MagnitudeDirection(KT(epsilon), OSD(Ball(1.0))))


@dataclass(frozen=True)
class _Around(Recipe):
    """A reduction that hands its gradients to one recipe."""

    recipe: Recipe

    def __post_init__(self) -> None:
        check_recipe(self.recipe, type(self).__name__)

    @property
    def gradient_norm(self) -> float | None:
        return self.recipe.gradient_norm

    def check_gradients(self, gradients: Floats) -> None:
        self.recipe.check_gradients(gradients)


@dataclass(frozen=True, init=False)
class Shift(_Around):
    """Adds `offset` to a learner's points: a warm start, near which its regret is least."""

    offset: Coordinates

    def __init__(self, recipe: Recipe, offset: ArrayLike) -> None:
        check_recipe(recipe, "Shift")
        checks.settle(self, recipe=recipe, offset=checks.coordinates(offset, "offset"))
        checks.common_size(recipe.size, checks.size_of(self.offset))

    def start(self, size: int) -> Learner:
        return ShiftLearner(self.recipe.start(size), checks.laid_out(self.offset, size))

    @property
    def size(self) -> int | None:
        return checks.size_of(self.offset) or self.recipe.size

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return self.recipe.regret_bound(competitor - np.array(self.offset), horizon)


@dataclass(frozen=True)
class Averaged(_Around):
    """Online to batch: plays the average of the points that `recipe` has played."""

    visits_every_weight = True

    def start(self, size: int) -> Learner:
        return averaged(self.recipe.start(size), size, self.gradient_norm)

    def plays_in(self, size: int) -> Domain | None:
        return self.recipe.plays_in(size)


@dataclass(frozen=True)
class Constrained(Recipe):
    """Holds any learner to `domain`, for twice its regret (Cutkosky and Orabona, 2018)."""

    recipe: Recipe
    domain: Domain

    visits_every_weight = True
    needs_curvature = False

    def __post_init__(self) -> None:
        check_recipe(self.recipe, "Constrained")
        check_domain(self.domain, "Constrained")
        checks.common_size(self.recipe.size, self.domain.size)
        if self.recipe.on_simplex:
            raise InputError(f"{self.recipe} is already held to the simplex")
        if (self.recipe.gradient_norm or math.inf) < dual(self.domain.p):
            raise InputError(
                f"{self.domain} makes gradients bounded in L{dual(self.domain.p):g}, but "
                f"{self.recipe} needs them bounded in L{self.recipe.gradient_norm:g}"
            )

    def start(self, size: int) -> Learner:
        p = self.domain.p
        return constrained(self.recipe.start(size), self.domain.region(size), size, p, dual(p))

    @property
    def gradient_norm(self) -> float | None:
        return dual(self.domain.p) if self.recipe.bounds_gradients else None

    def plays_in(self, size: int) -> Domain:
        return self.domain

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return 2.0 * self.recipe.regret_bound(competitor, horizon)


def _check_first_order(recipe: Recipe, owner: str) -> None:
    if recipe.needs_curvature:
        raise InputError(
            f"{owner} passes on only gradients, and Newton diverges without the loss's curvature; "
            "use Blend, or a coin bettor"
        )
