"""The default learners, and the recipes they are made of."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ocostream.core.protocols import Learner
from ocostream.learners.mlpoly import ml_poly
from ocostream.learners.newton import diagonal_newton, full_newton
from ocostream.recipes.base import Recipe
from ocostream.recipes.bettors import COCOB, Coordinatewise
from ocostream.reductions.blend import blend
from ocostream.reductions.bounded import bounded
from ocostream.reductions.rescaled import rescaled
from ocostream.reductions.sleeping import all_present, sleeping


@dataclass(frozen=True)
class Newton(Recipe):
    """Second-order steps that follow the loss's curvature, as a Kalman filter does.

    `prior` is the variance of a weight at the start, `drift` the variance by which it is expected
    to move in a round, and `intercept_drift` adds to that for coordinate 0. Up to `full` frequent
    coordinates get a full covariance, at a cost of their number squared a row.
    """

    drift: float = 0.0
    intercept_drift: float = 0.0
    full: int = 0
    prior: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.prior < math.inf:
            raise ValueError(f"prior must be finite and above 0, not {self.prior}")
        for name in ("drift", "intercept_drift", "full"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, not {getattr(self, name)}")

    @property
    def needs_curvature(self) -> bool:
        return True

    def start(self, size: int) -> Learner:
        diagonal = diagonal_newton(size, self.prior, self.drift, self.intercept_drift)
        return full_newton(diagonal, self.full) if self.full else diagonal


@dataclass(frozen=True)
class MLPoly(Recipe):
    """A convex mix of experts with a self-tuning rate for each (Gaillard and others, 2014).

    The defaults are the published rule. A `discount` below 1 forgets. Unless `linearised`, it
    competes with the best expert and not the best mix. If `floored`, no expert's regret falls
    below zero. If `guarded`, no round counts for more than twice the largest before it.
    """

    discount: float = 1.0
    linearised: bool = True
    floored: bool = False
    guarded: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.discount <= 1:
            raise ValueError(f"discount must be above 0 and at most 1, not {self.discount}")

    @property
    def on_simplex(self) -> bool:
        return True

    def start(self, size: int) -> Learner:
        return all_present(start_mixer(self, size), size)


@dataclass(frozen=True, init=False)
class Blend(Recipe):
    """A convex mix of the members' margins, chosen by `mixer`: a recipe on the simplex.

    Each member learns as it would alone, so the regret is at most the best member's plus the
    mixer's own.
    """

    members: tuple[Recipe, ...]
    mixer: Recipe = field(default_factory=MLPoly)

    def __init__(
        self, *recipes: Recipe, members: Sequence[Recipe] = (), mixer: Recipe | None = None
    ) -> None:
        object.__setattr__(self, "members", (*recipes, *members))
        object.__setattr__(self, "mixer", mixer or MLPoly())
        if not self.members or not all(isinstance(m, Recipe) for m in self.members):
            raise ValueError("a Blend needs one or more recipes as members")
        if not self.mixer.on_simplex:
            raise ValueError(f"a Blend's mixer must play on the simplex, and {mixer} does not")

    @property
    def on_simplex(self) -> bool:
        return all(member.on_simplex for member in self.members)

    def _parts(self) -> Iterator[Recipe]:
        yield from self.members

    def start(self, size: int) -> Learner:
        members = [start_bounded(member, size) for member in self.members]
        return blend(members, start_mixer(self.mixer, len(members)))


@dataclass(frozen=True)
class Rescaled(Recipe):
    """Runs a recipe on labels divided by their root mean square, so that their units drop out."""

    recipe: Recipe

    def start(self, size: int) -> Learner:
        return rescaled(start_bounded(self.recipe, size))


def start_bounded(recipe: Recipe, size: int) -> Learner:
    """Start a learner that takes gradients of any size."""
    return bounded(recipe.start(size)) if recipe.bounds_gradients else recipe.start(size)


def start_mixer(recipe: Recipe, size: int) -> Learner:
    """Start a recipe on the simplex as a mixer, which weighs only the experts that a row lists."""
    if isinstance(recipe, MLPoly):
        return ml_poly(size, recipe.discount, recipe.linearised, recipe.floored, recipe.guarded)
    if isinstance(recipe, Blend):
        members = [start_mixer(member, size) for member in recipe.members]
        return blend(members, start_mixer(recipe.mixer, len(members)))
    return sleeping(recipe.start(size), size)


def classifier_portfolio() -> Blend:
    """Return the default learner of the classifiers."""
    return Blend(
        Rescaled(Coordinatewise(COCOB(epsilon=0.5))),  # carries the guarantee
        Newton(prior=10.0, drift=1e-5, full=128),  # untangles correlated features
        Newton(prior=3.0, drift=0.01, intercept_drift=3.0),  # tracks the last few rows
        mixer=MLPoly(floored=True, guarded=True),
    )


def regressor_portfolio() -> Blend:
    """Return the default learner of the regressor. Its variances are in units of the noise's."""
    return Blend(
        Rescaled(Coordinatewise(COCOB(epsilon=0.1))),  # carries the guarantee
        Newton(prior=3.0, drift=1e-5, full=128),  # untangles correlated features
        Newton(prior=0.1, drift=0.03, intercept_drift=0.01),  # tracks each category's level
        Newton(prior=0.3, drift=0.01, intercept_drift=10.0),  # tracks the level of all
        mixer=MLPoly(floored=True, guarded=True),
    )


def expert_portfolio() -> Blend:
    """Return the default learner of the expert aggregator: ML-Poly at three time scales."""
    return Blend(
        MLPoly(),  # as published: the best fixed mix
        MLPoly(linearised=False),  # the best expert
        MLPoly(guarded=True),  # the best mix, after an outlier
        MLPoly(discount=0.99, floored=True, guarded=True),  # the best mix of late
        MLPoly(discount=0.9, floored=True, guarded=True),  # of the last few rows
        MLPoly(discount=0.9, linearised=False, floored=True, guarded=True),
        mixer=MLPoly(guarded=True),
    )
