"""The online game itself: round by round, or a whole sequence of losses at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.jit import kernel
from ocostream.core.losses import LINEAR
from ocostream.core.losses import Loss as MarginLoss
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row, dense_row
from ocostream.core.vectors import read_point
from ocostream.errors import InputError
from ocostream.recipes import checks
from ocostream.recipes.base import Recipe, check_recipe
from ocostream.recipes.bettors import Bettor
from ocostream.recipes.leaders import FTL, Leader
from ocostream.recipes.playing.loss_sum import LossSum
from ocostream.recipes.playing.losses import Linear, Loss, LossLike, as_loss
from ocostream.reductions.averaged import AveragedLearner


class Game:
    """Ask for a point, tell the loss, and repeat. A loss that is refused changes nothing.

    >>> from ocostream.recipes import FTL, Box, Quadratic
    >>> game = Game(FTL(Box(0, 1)))
    >>> for target in [0, 1, 0, 1]:
    ...     print(game.ask(), round(game.tell(Quadratic(target)), 4))
    [0.5] 0.25
    [0.] 1.0
    [0.5] 0.25
    [0.33333333] 0.4444
    >>> round(game.regret(), 4)
    0.9444
    """

    def __init__(self, recipe: Recipe, size: int | None = None) -> None:
        check_recipe(recipe, "Game")
        self.recipe = recipe
        self.size = (recipe.size or 1) if size is None else checks.whole(size, "size")
        _check_size(recipe, self.size)
        self.rounds = 0
        self.total_loss = 0.0
        self._past = LossSum(self.size)
        self._scale, self._was_linear, self._instability = 1.0, False, 0.0
        self._learner = None if recipe == FTL() else recipe.start(self.size)
        self._point = _point_of(self._learner, self.size) if self._learner else np.zeros(self.size)

    def ask(self) -> Floats:
        """Return the point of this round."""
        return self._point.copy()

    def tell(self, loss: LossLike) -> float:
        """End the round with a gradient, a `Quadratic` or any convex function. Return its value."""
        loss = as_loss(loss)
        if loss.size not in (None, self.size):
            raise InputError(
                f"the loss has shape ({loss.size},), but the game's size is {self.size}"
            )
        paid = loss.value(self._point)
        if not math.isfinite(paid):
            raise InputError(f"the loss must be finite, but is {paid} at {self._point}")
        gradient = self._gradient(loss)
        point = self._next_point(loss, gradient)
        if isinstance(self.recipe, Leader):
            self._instability += paid - loss.value(point)
        self._point, self._scale = point, max(self._scale, self.recipe.gradient_size(gradient))
        self._was_linear |= isinstance(loss, Linear) and bool(gradient.any())
        self._past.add(loss)
        self.rounds += 1
        self.total_loss += paid
        return paid

    def best_point(self) -> Floats:
        """Return the point of the recipe's domain that would have paid least."""
        return self._past.least_point(self.recipe.plays_in(self.size))

    def regret(self, competitor: ArrayLike | None = None) -> float:
        """Return the loss paid, less that of always playing `competitor` or else the best point."""
        return self.total_loss - self._past.value(self._competitor(competitor))

    def regret_bound(self, competitor: ArrayLike | None = None) -> float:
        """Return the recipe's bound for the rounds so far, and for the gradients that came."""
        if self._was_linear and self.recipe.assumes_exp_concavity:
            return math.inf
        return self.recipe.regret_bound(self._competitor(competitor), self.rounds, self._scale)

    def leader_bound(self, competitor: ArrayLike | None = None) -> float:
        """Return Σ (fₜ(wₜ) − fₜ(wₜ₊₁)) + Λ(u) − min Λ, a leader's bound on any losses.

        Λ is FTRL's regulariser over its rate, and zero for FTL.
        """
        if not isinstance(self.recipe, Leader):
            raise InputError(f"only FTL and FTRL have a leader's bound, and not {self.recipe}")
        point, domain = self._competitor(competitor), self.recipe.domain
        if domain is not None and point not in domain:
            return math.inf
        return self._instability + self.recipe.penalty(point, self.rounds)

    def _competitor(self, given: ArrayLike | None) -> Floats:
        if given is None and self._past.is_linear and self.recipe.plays_in(self.size) is None:
            raise InputError("linear losses have no best point in R^d; name a competitor")
        point = self.best_point() if given is None else given
        return checks.vector(point, "the competitor", self.size)

    def _gradient(self, loss: Loss) -> Floats:
        met_at = self._point
        if isinstance(self._learner, AveragedLearner):
            met_at = _point_of(self._learner.inner, self.size)
        return checks.vector(loss.gradient(met_at), "the gradient", self.size)

    def _next_point(self, loss: Loss, gradient: Floats) -> Floats:
        learner, recipe = self._learner, self.recipe
        gradients_suffice = learner and self._past.is_linear and isinstance(loss, Linear)
        if isinstance(recipe, Leader) and not gradients_suffice:
            return recipe.lead(self._past.plus(loss), self.rounds + 1)
        assert learner
        recipe.check_gradients(gradient[None])
        return _points(learner, gradient[None])[1, :]


def play(recipe: Recipe, losses: ArrayLike | Sequence[LossLike], size: int | None = None) -> Floats:
    """Return the (T, d) points that a new learner plays against T losses.

    A (T, d) array of gradients runs in compiled code. A list may hold any loss that a `Game` takes;
    if all are your own functions, `size` says what d is.
    """
    check_recipe(recipe, "play")
    if isinstance(losses, Sequence) and any(isinstance(f, Loss) or callable(f) for f in losses):
        return _play_each(recipe, [as_loss(loss) for loss in losses], size)
    gradients = checks.finite(_dense(recipe, losses), "the gradients")
    if gradients.ndim == 1 and isinstance(recipe, Bettor):
        return play(recipe, gradients[:, None])[:, 0]
    if gradients.ndim != 2 or gradients.shape[1] == 0 or size not in (None, gradients.shape[1]):
        raise InputError(
            f"the gradients must have shape (T, {size or 'd'}), a row for each round, "
            f"not {gradients.shape}"
        )
    _check_size(recipe, gradients.shape[1])
    recipe.check_gradients(gradients)
    return _points(recipe.start(gradients.shape[1]), gradients)[:-1]


def _play_each(recipe: Recipe, losses: list[Loss], size: int | None) -> Floats:
    game = Game(recipe, size or next((loss.size for loss in losses if loss.size), None))
    points = np.empty((len(losses), game.size))
    for point, loss in zip(points, losses, strict=True):
        point[:] = game.ask()
        game.tell(loss)
    return points


def _dense(recipe: Recipe, gradients: Any) -> Any:
    if not hasattr(gradients, "toarray"):
        return gradients
    recipe.check_width(gradients.shape[-1], gradients.nnz / max(gradients.shape[0], 1))
    return gradients.toarray()


def _check_size(recipe: Recipe, size: int) -> None:
    if recipe.size not in (None, size):
        raise InputError(f"the recipe's points have shape ({recipe.size},), not ({size},)")


def _point_of(learner: Learner, size: int) -> Floats:
    return _points(learner, np.empty((0, size)))[0, :]


def _points(learner: Learner, gradients: Floats) -> Floats:
    """Return the point before each round, and the one after the last."""
    rounds, size = gradients.shape
    points = np.empty((rounds + 1, size))
    _run(learner, gradients, np.arange(size), dense_row(1.0), points)
    return points


@kernel
def _run(learner: Learner, gradients: Floats, slots: Ints, probe: Row, points: Floats) -> None:
    for t in range(len(points)):
        read_point(learner, probe, points[t])
        if t < len(gradients):
            x = Row(slots, gradients[t])
            learner.update(x, MarginLoss(LINEAR, 1.0, 1.0, 0.0, 0.0).at(learner.dot(x)))
