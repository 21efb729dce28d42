"""Convex losses of a whole point, for games that are played without an estimator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats
from ocostream.errors import InputError
from ocostream.recipes import checks
from ocostream.recipes.checks import Coordinates

_DIFFERENCE = 1e-6


@dataclass(frozen=True, init=False)
class Linear:
    """The loss <slopes, w> + constant. A bare vector stands for one with no constant."""

    slopes: Coordinates
    constant: float

    def __init__(self, slopes: ArrayLike, constant: float = 0.0) -> None:
        checks.settle(self, slopes=tuple(checks.vector(slopes, "the gradient").tolist()))
        checks.settle(self, constant=checks.vector(constant, "the constant", 1).item())

    @property
    def size(self) -> int | None:
        return checks.size_of(self.slopes)

    def value(self, point: Floats) -> float:
        return float(np.dot(self.slopes, point)) + self.constant

    def gradient(self, point: Floats) -> Floats:
        return np.array(self.slopes)


@dataclass(frozen=True, init=False)
class Quadratic:
    """The loss weight × ‖w − target‖²."""

    target: Coordinates
    weight: float

    def __init__(self, target: ArrayLike, weight: float = 1.0) -> None:
        checks.settle(self, target=tuple(checks.vector(target, "the target").tolist()))
        checks.settle(self, weight=checks.positive(weight, "weight"))

    @property
    def size(self) -> int | None:
        return checks.size_of(self.target)

    def value(self, point: Floats) -> float:
        return self.weight * float(np.sum((point - self.target) ** 2))

    def gradient(self, point: Floats) -> Floats:
        return np.array(2.0 * self.weight * (point - self.target))


@dataclass(frozen=True)
class Convex:
    """Your own convex function of a NumPy vector. A bare function stands for one of these.

    Without a `subgradient`, differences are taken, which is slower and errs near a kink.
    """

    function: Callable[[Floats], ArrayLike]
    subgradient: Callable[[Floats], ArrayLike] | None = None

    size = None

    def __post_init__(self) -> None:
        if not callable(self.function) or not callable(self.subgradient or self.function):
            raise InputError(f"Convex needs functions of a point, unlike {self}")

    def value(self, point: Floats) -> float:
        value = np.asarray(self.function(point.copy()), np.float64)
        if value.size != 1:
            raise InputError(f"a loss must give one number, not an array of shape {value.shape}")
        return float(value.item())

    def gradient(self, point: Floats) -> Floats:
        if self.subgradient:
            return np.array(self.subgradient(point.copy()), np.float64, ndmin=1)
        steps = _DIFFERENCE * np.maximum(np.abs(point), 1.0)
        rises = [self.value(point + step) - self.value(point - step) for step in np.diag(steps)]
        return np.array(rises / (2.0 * steps))


Loss = Linear | Quadratic | Convex
LossLike = Loss | Callable[[Floats], ArrayLike] | ArrayLike


def as_loss(loss: LossLike) -> Loss:
    if isinstance(loss, Loss):
        return loss
    return Convex(loss) if callable(loss) else Linear(loss)
