"""The Online Newton Step, whose regret on exp-concave losses grows only as ln T."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Learner
from ocostream.errors import InputError
from ocostream.learners.plain import PlainLearner
from ocostream.recipes import checks
from ocostream.recipes.base import Recipe
from ocostream.recipes.domains import Domain, check_domain
from ocostream.recipes.playing.loss_sum import LossSum
from ocostream.recipes.playing.losses import Convex


@dataclass(frozen=True)
class OnlineNewtonStep(Recipe):
    """Steps by A⁻¹g/γ, with A = εI + Σ ggᵀ, and projects in A's norm (Hazan and others, 2007).

    It is for losses f for which exp(−alpha f) is concave, and whose gradients are no longer than
    `lipschitz`. With D the diameter, γ is ½ min(alpha, 1/(D lipschitz)) and ε is 1/(γD)², unless
    they are given. A `gamma` of your own must keep f(u) ≥ f(w) + ⟨g, u − w⟩ + γ⟨g, u − w⟩²/2.

    >>> from ocostream.recipes import Box, Quadratic, play
    >>> recipe = OnlineNewtonStep(Box(0, 1), alpha=0.5, lipschitz=2.0)
    >>> play(recipe, [Quadratic(0.8)] * 100)[-1].round(2)
    array([0.8])
    """

    domain: Domain
    alpha: float = 1.0
    lipschitz: float = 1.0
    gamma: float | None = None
    epsilon: float | None = None

    visits_every_weight = True
    assumes_exp_concavity = True

    def __post_init__(self) -> None:
        check_domain(self.domain, "OnlineNewtonStep")
        if not self.domain.diameter(self.size or 2):
            raise InputError(f"OnlineNewtonStep needs more than the one point of {self.domain}")
        for name in ("alpha", "lipschitz", "gamma", "epsilon"):
            if getattr(self, name) is not None or name in ("alpha", "lipschitz"):
                checks.settle(self, **{name: checks.positive(getattr(self, name), name)})

    def start(self, size: int) -> Learner:
        return PlainLearner(size, _Player(self.domain, size, *self._rates(size)))

    def plays_in(self, size: int) -> Domain:
        return self.domain

    def gradient_size(self, gradient: Floats) -> float:
        return float(np.linalg.norm(gradient)) / self.lipschitz

    def _bound(self, competitor: Floats, horizon: int) -> float:
        size = len(competitor)
        gamma, epsilon = self._rates(size)
        volume = size * math.log1p(horizon * self.lipschitz**2 / (size * epsilon))
        return volume / (2.0 * gamma) + gamma * epsilon * self.domain.diameter(size) ** 2 / 2.0

    def _rates(self, size: int) -> tuple[float, float]:
        diameter = self.domain.diameter(size)
        gamma = self.gamma or min(self.alpha, 1.0 / (diameter * self.lipschitz)) / 2.0
        return gamma, self.epsilon or 1.0 / (gamma * diameter) ** 2


class _Player:
    def __init__(self, domain: Domain, size: int, gamma: float, epsilon: float) -> None:
        self.domain, self.gamma = domain, gamma
        self.w, self.products = domain.centre(size), epsilon * np.eye(size)

    def point(self) -> Floats:
        return self.w

    def update(self, gradient: Floats) -> None:
        products = self.products + np.outer(gradient, gradient)
        w = self.w - np.linalg.solve(products, gradient) / self.gamma
        if w not in self.domain:
            distance = Convex(
                lambda v: (v - w) @ products @ (v - w) / 2, lambda v: products @ (v - w)
            )
            w = LossSum(len(w)).plus(distance).least_point(self.domain)
        self.w, self.products = w, products
