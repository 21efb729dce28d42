"""FTRL's penalties, with the constants that its regret bound needs."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ocostream.compiler.arrays import Floats
from ocostream.errors import InputError
from ocostream.recipes.domains import Domain, Simplex, dual
from ocostream.recipes.playing.losses import Convex, Quadratic


@dataclass(frozen=True)
class Regulariser:
    """A function that runs from 0 to `height` on the domain. What is not known of it is 0.

    With the rate η, a gradient of norm 1 costs at most η/(2 × `convexity`) in regret.
    """

    function: Quadratic | Convex
    gradient_norm: float | None = None
    convexity: float = 0.0
    height: float = 0.0

    def best_alpha(self) -> float:
        """Return the α that minimises the regret bound √T (height/(2α) + 2α/convexity), or 1."""
        return math.sqrt(self.height * self.convexity) / 2.0 or 1.0


def named(choice: object, domain: Domain | None, size: int) -> Regulariser:
    if choice == "quadratic":
        return _quadratic(domain, size)
    if choice == "entropy":
        if not isinstance(domain, Simplex):
            raise InputError(f"the entropy regulariser needs the Simplex() domain, not {domain}")
        return _entropy(size)
    if isinstance(choice, Convex):
        return Regulariser(choice)
    if callable(choice):
        return Regulariser(Convex(choice))
    raise InputError(f'the regulariser is "quadratic", "entropy" or a function, not {choice!r}')


def _quadratic(domain: Domain | None, size: int) -> Regulariser:
    if domain is None:
        return Regulariser(Quadratic(np.zeros(size)), 2.0, convexity=2.0)
    p = domain.p
    height = 1.0 - 1.0 / size if isinstance(domain, Simplex) else domain.diameter(size) ** 2 / 4.0

    def gradient(w: Floats) -> Floats:
        length = float(np.linalg.norm(w, p))
        return np.array(2.0 * length ** (2.0 - p) * np.sign(w) * np.abs(w) ** (p - 1.0))

    in_own_norm = Convex(lambda w: np.linalg.norm(w, p) ** 2, gradient)
    function = Quadratic(domain.centre(size)) if p == 2.0 else in_own_norm
    return Regulariser(function, dual(p), 2.0 * (p - 1.0), height)


def _entropy(size: int) -> Regulariser:
    def logs(w: Floats) -> Floats:
        return np.log(np.maximum(size * w, 1e-16))

    function = Convex(lambda w: w @ logs(w), lambda w: logs(w) + 1.0)
    return Regulariser(function, math.inf, convexity=1.0, height=math.log(size))
