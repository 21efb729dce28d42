"""The default learners, and the recipes they are made of."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Learner
from ocostream.learners.constant import constant
from ocostream.learners.fixed_share import LARGEST_STEP, fixed_share
from ocostream.learners.learnt_prior import learnt_prior_newton
from ocostream.learners.mlpoly import ml_poly
from ocostream.learners.newton import diagonal_newton, full_newton
from ocostream.recipes import checks
from ocostream.recipes.base import Recipe
from ocostream.recipes.bettors import ClippedCOCOB, Coordinatewise
from ocostream.recipes.domains import Simplex
from ocostream.reductions.anchored import ALLOWANCE, anchored
from ocostream.reductions.blend import blend
from ocostream.reductions.bounded import bounded
from ocostream.reductions.rescaled import rescaled
from ocostream.reductions.sleeping import all_present, sleeping
from ocostream.reductions.tempered import tempered


@dataclass(frozen=True)
class Newton(Recipe):
    """Second-order steps that follow the loss's curvature, as a Kalman filter does.

    `prior` is the variance of a weight at the start, `drift` the variance by which it is expected
    to move in a round, and `intercept_drift` adds to that for coordinate 0. Up to `full` frequent
    coordinates get a full covariance, at a cost of their number squared a row.

    With `learn_prior`, `prior` is only where the prior starts. With a `cap`, no weight that round t
    plays is larger than cap × √t, unless the labels are quantities.
    """

    drift: float = 0.0
    intercept_drift: float = 0.0
    full: int = 0
    prior: float = 1.0
    learn_prior: bool = False
    cap: float | None = None

    needs_curvature = True

    def __post_init__(self) -> None:
        if not 0 < self.prior < math.inf:
            raise ValueError(f"prior must be finite and above 0, not {self.prior}")
        if self.cap is not None and not 0 < self.cap < math.inf:
            raise ValueError(f"cap must be finite and above 0, or None, not {self.cap}")
        if self.learn_prior and not self.full:
            raise ValueError("learn_prior needs a full covariance, such as full=128")
        for name in ("drift", "intercept_drift", "full"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, not {getattr(self, name)}")

    def reach(self, horizon: int) -> float:
        return self.cap * math.sqrt(horizon) if self.cap else math.inf

    def start(self, size: int) -> Learner:
        cap = self.cap or math.inf
        diagonal = diagonal_newton(size, self.prior, self.drift, self.intercept_drift, cap)
        if not self.full:
            return diagonal
        newton = full_newton(diagonal, self.full)
        return learnt_prior_newton(newton) if self.learn_prior else newton


@dataclass(frozen=True)
class Constant(Recipe):
    """Predicts the labels' running mean with coordinate 0, an estimator's intercept, alone.

    Each earlier label counts `discount` times the next, so at 0 it predicts the last label.
    """

    discount: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.discount <= 1:
            raise ValueError(f"discount must be from 0 to 1, not {self.discount}")

    def reach(self, horizon: int) -> float:
        return 0.0  # a game has no labels

    def start(self, size: int) -> Learner:
        return constant(self.discount)


@dataclass(frozen=True)
class Mixer(Recipe):
    """A rule on the simplex that weighs only the experts that a row lists."""

    @abstractmethod
    def start_mixer(self, size: int) -> Learner: ...

    def plays_in(self, size: int) -> Simplex:
        return Simplex()

    def start(self, size: int) -> Learner:
        return all_present(self.start_mixer(size), size)


@dataclass(frozen=True)
class MLPoly(Mixer):
    """A convex mix of experts with a self-tuning rate for each (Gaillard and others, 2014).

    The defaults are the published rule. A `discount` below 1 forgets. Unless `linearised`, it
    competes with the best expert and not the best mix. If `floored`, no expert's regret falls
    below zero. If `guarded`, no round counts for more than twice the largest before it. If it
    `heals`, old regrets are scaled down once 64 rounds in a row have been far smaller, and an
    expert that errs 1,000 times as much as the nearest loses its weight.
    """

    discount: float = 1.0
    linearised: bool = True
    floored: bool = False
    guarded: bool = False
    heals: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.discount <= 1:
            raise ValueError(f"discount must be above 0 and at most 1, not {self.discount}")

    def start_mixer(self, size: int) -> Learner:
        return ml_poly(size, **vars(self))


@dataclass(frozen=True)
class RegretMatching(Mixer):
    """Weighs each expert by the positive part of its regret (Hart and Mas-Colell, 2000)."""

    is_scale_free = True

    def start_mixer(self, size: int) -> Learner:
        return ml_poly(size, normalised=False)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return 2.0 * math.sqrt(len(competitor) * horizon)


@dataclass(frozen=True)
class FixedShare(Mixer):
    """Exponential weights that can follow a best expert who changes (Herbster and Warmuth, 1998).

    With n the round's number plus 1, or `memory` if that is less, the rate is eta/√n, and share/n
    of the weight is handed round. So `memory=1` is the published rule. On quantities, losses are
    counted in their own recent mean, and the defaults suit any units. `prior` lists the
    starting weights of the first experts, where those are not 1.
    """

    eta: float = 2.0
    share: float = 0.01
    memory: int = 2_000
    prior: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        checks.settle(self, eta=checks.positive(self.eta, "eta"))
        checks.settle(self, memory=checks.whole(self.memory, "memory"))
        checks.settle(self, prior=tuple(checks.positive(p, "a prior weight") for p in self.prior))
        if not checks.positive(self.share, "share") < 1.0:
            raise ValueError(f"share must lie between 0 and 1, not {self.share}")

    def start_mixer(self, size: int) -> Learner:
        weights = np.array((self.prior + (1.0,) * size)[:size])
        return fixed_share(weights, self.eta, self.share, self.memory)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        if self.memory > 1 or self.prior or 2.0 * self.eta > LARGEST_STEP:
            return math.inf
        price = math.log(len(competitor)) - horizon * math.log1p(-self.share)
        return price / self.eta + self.eta * horizon / 2.0


@dataclass(frozen=True, init=False)
class Blend(Recipe):
    """A convex mix of the members' margins, chosen by `mixer`: a recipe on the simplex.

    Each member learns as it would alone, so the regret is at most the best member's plus the
    mixer's own. If `tempered`, the mix is multiplied by a factor learnt under the logistic loss.
    If `anchored`, it plays its first member whenever it is far behind that one, and so keeps that
    member's regret bound whatever the mixer and the others do.
    """

    members: tuple[Recipe, ...]
    mixer: Recipe = field(default_factory=MLPoly)
    tempered: bool = False
    anchored: bool = False

    def __init__(
        self,
        *recipes: Recipe,
        members: Sequence[Recipe] = (),
        mixer: Recipe | None = None,
        tempered: bool = False,
        anchored: bool = False,
    ) -> None:
        checks.settle(self, members=(*recipes, *members), mixer=mixer or MLPoly())
        checks.settle(self, tempered=bool(tempered), anchored=bool(anchored))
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
        return self.around(members)

    def around(self, members: Sequence[Learner]) -> Learner:
        mixer = start_mixer(self.mixer, len(members))
        mixer = tempered(mixer) if self.tempered else mixer
        return blend(members, anchored(mixer) if self.anchored else mixer)

    @property
    def is_scale_free(self) -> bool:
        return self.members[0].is_scale_free

    def reach(self, horizon: int) -> float:
        return max(member.reach(horizon) for member in self.members)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        anchor = self.members[0]
        if not self.anchored or anchor.bounds_gradients:  # whose gradients would be shortened
            return math.inf
        gap = 2.0 if self.on_simplex else 2.0 * len(competitor) * self.reach(horizon)
        return anchor.regret_bound(competitor, horizon) + ALLOWANCE * math.sqrt(horizon) + gap


@dataclass(frozen=True)
class Rescaled(Recipe):
    """Runs a recipe on labels divided by their root mean square, so that their units drop out."""

    recipe: Recipe

    def start(self, size: int) -> Learner:
        return rescaled(start_bounded(self.recipe, size))

    @property
    def is_scale_free(self) -> bool:
        return self.recipe.is_scale_free

    def reach(self, horizon: int) -> float:
        return self.recipe.reach(horizon)

    def _bound(self, competitor: Floats, horizon: int) -> float:
        is_shortened = self.recipe.bounds_gradients
        return math.inf if is_shortened else self.recipe.regret_bound(competitor, horizon)


def start_bounded(recipe: Recipe, size: int) -> Learner:
    """Start a learner that takes gradients of any size."""
    return bounded(recipe.start(size)) if recipe.bounds_gradients else recipe.start(size)


def start_mixer(recipe: Recipe, size: int) -> Learner:
    """Start a recipe on the simplex as a mixer, which weighs only the experts that a row lists."""
    if isinstance(recipe, Mixer):
        return recipe.start_mixer(size)
    if isinstance(recipe, Blend):
        return recipe.around([start_mixer(member, size) for member in recipe.members])
    return sleeping(recipe.start(size), size)


def classifier_portfolio() -> Blend:
    """Return the default learner of the classifiers."""
    return Blend(
        Coordinatewise(ClippedCOCOB(epsilon=0.25)),  # carries the guarantee, and suits text
        Newton(prior=2.0, drift=3e-6, full=128, learn_prior=True, cap=3.0),  # correlated features
        Newton(prior=0.1, drift=0.01, intercept_drift=1.0, cap=3.0),  # tracks the last few rows
        Constant(discount=0.9999),  # is all that the first rows can vouch for
        mixer=FixedShare(eta=1.5),
        tempered=True,
        anchored=True,
    )


def regressor_portfolio() -> Blend:
    """Return the default learner of the regressor. Its variances are in units of the noise's."""
    return Blend(
        Rescaled(Coordinatewise(ClippedCOCOB(epsilon=0.1))),  # carries the guarantee
        Newton(prior=3.0, drift=3e-6, full=128, learn_prior=True, cap=3.0),  # correlated features
        Newton(prior=0.3, drift=0.1, intercept_drift=0.01, cap=3.0),  # each category's level
        Newton(prior=0.3, drift=0.01, intercept_drift=10.0, cap=3.0),  # the level of all
        Constant(discount=0.0),  # the last label, for when features mislead
        mixer=FixedShare(),
        anchored=True,
    )


def expert_portfolio() -> Blend:
    """Return the default learner of the expert aggregator."""
    return Blend(
        RegretMatching(),  # carries the guarantee
        MLPoly(),  # as published: the best fixed mix
        MLPoly(linearised=False),  # the best expert
        MLPoly(guarded=True, heals=True),  # the best mix, whatever an outlier says
        MLPoly(0.999, guarded=True, heals=True),  # of the last thousand rows
        MLPoly(0.9, floored=True, guarded=True, heals=True),  # of the last ten
        mixer=MLPoly(0.999, floored=True, guarded=True, heals=True),
        anchored=True,
    )
