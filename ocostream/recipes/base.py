"""A recipe is the settings of a learner: a frozen value that nests, and starts a live one."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats
from ocostream.core.protocols import Learner
from ocostream.errors import InputError
from ocostream.recipes import checks
from ocostream.recipes.domains import Domain, Simplex

# A gradient that was divided by its norm may be longer than 1 by this, in single precision.
ROUNDING = 1e-6

# Sparse input is wide past this many coordinates, if a row lists under this share of them.
_WIDE = 10_000
_SPARSE = 0.01


@dataclass(frozen=True)
class Recipe(ABC):
    """The settings of a learner."""

    @abstractmethod
    def start(self, size: int) -> Learner:
        """Return a new learner of `size` coordinates, whose types do not depend on `size`."""

    def regret_bound(self, competitor: ArrayLike, horizon: int, scale: float = 1.0) -> float:
        """Return the most regret that `horizon` rounds can bring against `competitor`.

        It holds if no round's `gradient_size` is above `scale`; `Game.regret_bound` sees to that.
        It is infinite where nothing is proven, as for a competitor outside the domain.
        """
        point = checks.vector(competitor, "the competitor", self.size)
        rounds, domain = checks.whole(horizon, "horizon", 0), self.plays_in(len(point))
        scale = max(checks.positive(scale, "scale"), 1.0)
        is_outside = domain is not None and point not in domain
        is_linearised = any(part.assumes_exp_concavity for part in self._recipes())
        if is_outside or is_linearised or (scale > 1.0 + ROUNDING and not self.is_scale_free):
            return math.inf
        return scale * self._bound(point, rounds)

    def gradient_size(self, gradient: Floats) -> float:
        """Return the size of a gradient, in the measure that its bound takes to be at most 1."""
        own = float(np.linalg.norm(gradient, self.gradient_norm or math.inf))
        return max([own, *(part.gradient_size(gradient) for part in self._recipes())])

    @property
    def is_scale_free(self) -> bool:
        """Whether its bound holds for gradients of any size, in proportion to the largest."""
        return False

    @property
    def assumes_exp_concavity(self) -> bool:
        """Whether its bound needs curved losses, which no reduction passes on."""
        return False

    def _bound(self, competitor: Floats, horizon: int) -> float:
        return math.inf

    def reach(self, horizon: int) -> float:
        """Return a size that no coordinate of its points passes in so many rounds of a game."""
        return 1.0 if self.on_simplex else math.inf

    @property
    def gradient_norm(self) -> float | None:
        """The q, at least 2, if it relies on gradients whose Lq norm is at most 1."""
        return None

    @property
    def bounds_gradients(self) -> bool:
        """Whether it relies on gradients of norm at most 1, which estimators then see to."""
        return self.gradient_norm is not None

    def check_gradients(self, gradients: Floats) -> None:
        """Refuse a (T, d) array if any row is past the stated bound."""
        if (order := self.gradient_norm) is None:
            return
        largest = np.abs(gradients).max(axis=1, initial=1e-300)
        lengths = largest * np.linalg.norm(gradients / largest[:, None], order, axis=1)
        if (longest := lengths.max(initial=0.0)) > 1.0 + ROUNDING:
            where = f"row {lengths.argmax()}" if len(gradients) > 1 else "this one"
            raise InputError(
                f"{type(self).__name__} needs gradients of L{order:g} norm at most 1, and {where} "
                f"has {longest:.7g}; scale the losses down, or use COCOB, which has no such bound"
            )

    def plays_in(self, size: int) -> Domain | None:
        """Return the domain that its points are known to stay in, if there is one."""
        return None

    @property
    def on_simplex(self) -> bool:
        """Whether its points are weights that sum to 1, so that it can mix experts."""
        return isinstance(self.plays_in(1), Simplex)

    @property
    def size(self) -> int | None:
        """The number of coordinates, if a setting fixes it."""
        return checks.common_size(*(part.size for part in self._parts()))

    @property
    def visits_every_weight(self) -> bool:
        """Whether a round costs as much on a sparse row as on a dense one."""
        return any(part.visits_every_weight for part in self._recipes())

    @property
    def needs_curvature(self) -> bool:
        """Whether its points can grow without end if it is told only gradients."""
        return any(part.needs_curvature for part in self._recipes())

    def check_width(self, size: int, listed: float) -> None:
        """Refuse rows that list `listed` of `size` coordinates, if they would be far too slow."""
        if size > _WIDE and listed < _SPARSE * size and self.visits_every_weight:
            raise InputError(
                f"{self} would visit all {size:,} weights on every row, which is too slow for "
                "wide sparse input; use OSD on a Ball or a Box, or lower max_features"
            )

    def _recipes(self) -> Iterator[Recipe]:
        return (part for part in self._parts() if isinstance(part, Recipe))

    def _parts(self) -> Iterator[Recipe | Domain]:
        """Yield the recipes and domains in its settings that have as many coordinates as it has."""
        for setting in vars(self).values():
            for part in setting if isinstance(setting, tuple) else (setting,):
                if isinstance(part, Recipe | Domain):
                    yield part


def check_recipe(recipe: object, owner: str) -> None:
    if not isinstance(recipe, Recipe):
        raise InputError(
            f"{owner} needs a recipe, such as KT(), not {recipe!r}; "
            "a class of your own goes in Custom(...)"
        )
