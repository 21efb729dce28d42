"""Follow the leader: play the point that would have done best so far, with or without a penalty.

A `Game` gives these the losses themselves. Estimators and reductions give them the gradients.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Learner
from ocostream.core.step_sizes import StepSizes, step_sizes
from ocostream.errors import InputError
from ocostream.learners import leader
from ocostream.learners.hedge import hedge
from ocostream.learners.plain import PlainLearner
from ocostream.recipes import checks, regularisers
from ocostream.recipes.base import Recipe
from ocostream.recipes.domains import Ball, Box, Domain, Simplex, check_domain, dual
from ocostream.recipes.playing.loss_sum import LossSum
from ocostream.recipes.playing.losses import Convex, Linear, Loss, Quadratic


@dataclass(frozen=True)
class Leader(Recipe):
    """A learner whose point is a function of the sum of the past losses."""

    domain: Domain | None = None

    def __post_init__(self) -> None:
        if self.domain is not None:
            check_domain(self.domain, type(self).__name__)

    @abstractmethod
    def lead(self, past: LossSum, rounds: int) -> Floats:
        """Return the point to play after so many rounds."""

    def penalty(self, point: Floats, rounds: int) -> float:
        """Return Λ(point) − min Λ, where Λ is what it adds to the losses of so many rounds."""
        return 0.0

    def plays_in(self, size: int) -> Domain | None:
        return self.domain

    @property
    def visits_every_weight(self) -> bool:
        return isinstance(self.domain, Simplex)

    def _start_closed_form(self, size: int, steps: StepSizes) -> Learner:
        domain = self.domain
        if isinstance(domain, Box):
            return leader.box_leader(domain.region(size), domain.centre(size), steps)
        if isinstance(domain, Ball):
            return leader.ball_leader(size, domain.radius, dual(domain.p), steps)
        if isinstance(domain, Simplex):
            return leader.simplex_leader(size, steps)
        return leader.ball_leader(size, math.inf, 2.0, steps)


@dataclass(frozen=True)
class FTL(Leader):
    """Plays the minimiser of the past losses: good on curved ones, and beatable on linear ones."""

    def start(self, size: int) -> Learner:
        if self.domain is None:
            raise InputError("linear losses have no leader on all of R^d; give FTL a domain")
        return self._start_closed_form(size, step_sizes(leader.UNREGULARISED))

    def lead(self, past: LossSum, rounds: int) -> Floats:
        return past.least_point(self.domain)


@dataclass(frozen=True)
class FTRL(Leader):
    """Plays the minimiser of the past losses plus ψ(w)/eta or, in round t, √t ψ(w)/(2 alpha).

    The `regulariser` ψ is "quadratic" (the squared distance to the centre), "entropy" (on the
    simplex), or your own convex function. With neither rate, `alpha` is fitted to the domain.
    """

    eta: float | None = None
    alpha: float | None = None
    regulariser: Literal["quadratic", "entropy"] | Convex | Callable[[Floats], ArrayLike] = (
        "quadratic"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eta is not None and self.alpha is not None:
            raise InputError("give FTRL a fixed eta or a shrinking rate's alpha, not both")
        for name in ("eta", "alpha"):
            if getattr(self, name) is not None:
                checks.settle(self, **{name: checks.positive(getattr(self, name), name)})
        self._psi(self.size or 1)

    def start(self, size: int) -> Learner:
        first, shrinks = self._eta(size, 1), self.eta is None
        if self.regulariser == "quadratic":
            return self._start_closed_form(size, step_sizes(first / 2.0, shrinks))
        if self.regulariser == "entropy":
            return hedge(size, step_sizes(first, shrinks))
        return PlainLearner(size, _SolvedLeader(self, size))

    def lead(self, past: LossSum, rounds: int) -> Floats:
        size = len(past.slopes)
        penalty = _weighted(self._psi(size).function, 1.0 / self._eta(size, rounds + 1))
        return past.plus(penalty).least_point(self.domain)

    def penalty(self, point: Floats, rounds: int) -> float:
        size = len(point)
        psi, least = self._psi(size).function, self.lead(LossSum(size), 0)
        return (psi.value(point) - psi.value(least)) / self._eta(size, rounds + 1)

    def gradient_size(self, gradient: Floats) -> float:
        return float(np.linalg.norm(gradient, self._psi(len(gradient)).gradient_norm))

    @property
    def gradient_norm(self) -> float | None:
        # A fixed eta already says how large the gradients are meant to be.
        return None if self.eta else self._psi(self.size or 1).gradient_norm

    @property
    def visits_every_weight(self) -> bool:
        return super().visits_every_weight or self.regulariser != "quadratic"

    def _bound(self, competitor: Floats, horizon: int) -> float:
        psi, eta = self._psi(len(competitor)), self._eta(len(competitor), max(horizon, 1))
        if not psi.convexity:
            return math.inf
        summed_rates = eta * horizon * (1.0 if self.eta else 2.0)
        return psi.function.value(competitor) / eta + summed_rates / (2.0 * psi.convexity)

    def _psi(self, size: int) -> regularisers.Regulariser:
        return regularisers.named(self.regulariser, self.domain, size)

    def _eta(self, size: int, t: int) -> float:
        return self.eta or 2.0 * (self.alpha or self._psi(size).best_alpha()) / math.sqrt(t)


class _SolvedLeader:
    """FTRL on gradients, with a regulariser that has no closed form."""

    def __init__(self, recipe: FTRL, size: int) -> None:
        self.recipe = recipe
        self.gradient_sum = np.zeros(size)
        self.rounds = 0
        self.leader = self._solve(self.gradient_sum, 0)

    def point(self) -> Floats:
        return self.leader

    def update(self, gradient: Floats) -> None:
        self.leader = self._solve(self.gradient_sum + gradient, self.rounds + 1)
        self.gradient_sum += gradient
        self.rounds += 1

    def _solve(self, gradient_sum: Floats, rounds: int) -> Floats:
        return self.recipe.lead(LossSum(len(gradient_sum)).plus(Linear(gradient_sum)), rounds)


def _weighted(loss: Quadratic | Convex, weight: float) -> Loss:
    if isinstance(loss, Quadratic):
        return Quadratic(loss.target, weight * loss.weight)
    return Convex(lambda w: weight * loss.value(w), lambda w: weight * loss.gradient(w))
