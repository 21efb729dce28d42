"""A sum of convex losses, and the point where it is least."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ocostream.compiler.arrays import Floats
from ocostream.errors import InputError
from ocostream.learners.leader import UNREGULARISED
from ocostream.recipes.domains import Ball, Box, Domain, Simplex
from ocostream.recipes.playing.losses import Convex, Linear, Loss, Quadratic

# A solver that goes this far from the origin is taken to be following a slope with no end.
_ENDLESS = 1e12
_NO_LEAST = "these losses have no least point; give a domain, or a regulariser that outgrows them"


class LossSum:
    """Linear and quadratic losses fold into a few sums. A user's own are all kept."""

    def __init__(self, size: int) -> None:
        self.slopes = np.zeros(size)
        self.constant = 0.0
        self.mean_target = np.zeros(size)
        self.weight = 0.0
        self.others: list[Convex] = []

    @property
    def is_linear(self) -> bool:
        return not (self.weight or self.others)

    def add(self, loss: Loss) -> None:
        if isinstance(loss, Linear):
            self.slopes = self.slopes + loss.slopes
            self.constant += loss.constant
        elif isinstance(loss, Quadratic):
            share = loss.weight / (self.weight + loss.weight)
            gap = np.array(loss.target) - self.mean_target
            self.constant += self.weight * share * float(gap @ gap)
            self.mean_target = self.mean_target + share * gap
            self.weight += loss.weight
        else:
            self.others.append(loss)

    def plus(self, loss: Loss) -> LossSum:
        total = LossSum(0)
        vars(total).update(vars(self), others=self.others.copy())
        total.add(loss)
        return total

    def value(self, point: Floats) -> float:
        folded = self.slopes @ point + self.weight * np.sum((point - self.mean_target) ** 2)
        return float(folded) + self.constant + sum(loss.value(point) for loss in self.others)

    def gradient(self, point: Floats) -> Floats:
        folded = self.slopes + 2.0 * self.weight * (point - self.mean_target)
        return sum((loss.gradient(point) for loss in self.others), folded)

    def least_point(self, domain: Domain | None) -> Floats:
        """Return the minimiser, in closed form where there is one. Ties go to the centre."""
        size = len(self.slopes)
        centre = domain.centre(size) if domain else np.zeros(size)
        if self.others or (domain and domain.p != 2.0):
            return _solve(self, domain, centre)
        if self.weight:
            point = self.mean_target - self.slopes / (2.0 * self.weight)
        elif domain or not self.slopes.any():
            point = centre - UNREGULARISED * self.slopes
        else:
            raise InputError(_NO_LEAST)
        if domain:
            domain.region(size).project(point)
        return point


def _solve(total: LossSum, domain: Domain | None, centre: Floats) -> Floats:
    from scipy import optimize

    # The solver's first step and its tolerance both take the slopes to be near 1.
    scale = np.abs(total.gradient(centre)).max()
    scale = scale if 0.0 < scale < np.inf else 1.0
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = optimize.minimize(
            lambda point: total.value(point) / scale,
            centre,
            jac=lambda point: total.gradient(point) / scale,
            method="SLSQP",
            options={"ftol": 1e-15, "maxiter": 500},
            **_constraints(domain, len(centre)),
        )
    if domain is None and not np.abs(result.x).max() < _ENDLESS:
        raise InputError(_NO_LEAST)
    if not np.isfinite([result.fun, *result.x]).all():
        raise InputError("a loss or the regulariser is not finite where the solver tried it")
    return domain.project(result.x) if domain else np.array(result.x)


def _constraints(domain: Domain | None, size: int) -> dict[str, Any]:
    if isinstance(domain, Box):
        return {"bounds": np.transpose(domain.region(size))}
    if isinstance(domain, Simplex):
        sums_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1.0, "jac": np.ones_like}
        return {"bounds": [(0.0, 1.0)] * size, "constraints": sums_to_one}
    if isinstance(domain, Ball):
        r, p = domain.radius, domain.p
        inside = {
            "type": "ineq",
            "fun": lambda w: 1.0 - np.sum(np.abs(w / r) ** p),
            "jac": lambda w: -p / r * np.sign(w) * np.abs(w / r) ** (p - 1.0),
        }
        return {"bounds": [(-r, r)] * size, "constraints": inside}
    return {}
