"""Trouble in a short stretch of rows. A model that adapts quickly hides it from a whole window."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.compiler.jit import kernel
from ocostream.core.losses import Objective
from ocostream.meter.block import ScoredRows
from ocostream.meter.moments import Moments
from ocostream.meter.reading import SPIKE_ROWS
from ocostream.models.targets import MAX_CLASSES, target_of

_ENOUGH = 6  # stretches
_STRIDE = SPIKE_ROWS // 4
_RARE_ROWS = 16  # a long stretch usually holds this many rows outside the commonest class
_KEPT = 1024  # stretches
_FORGIVEN = 3  # rows of a stretch: a rare class is missed now and then, even by a good model


@stored("meter.loss_spikes")
class LossSpikes(NamedTuple):
    """The mean losses of stretches. The latest waits, so that it is not compared with itself.

    Where a class is so rare that one stretch says little, several in a row are judged as one.
    """

    earlier: Annotated[Moments, "earlier"] = Moments()
    latest: Annotated[Floats, "latest"] = np.zeros(0)
    sums: Annotated[Floats, "sums"] = np.zeros((4, 0))
    """A classifier's last stretches, as `_sum` gives them."""

    def after(self, objective: Objective, block: ScoredRows) -> LossSpikes:
        self = self._replace(sums=self._sums_with(objective, block))
        means = np.concatenate((self.latest, _mean_losses(block)))
        # In its very first stretch a model is only guessing.
        settled = means[0 if len(self.latest) else 1 : -1]
        return self._replace(earlier=self.earlier.plus(_moments(settled)), latest=means[-1:])

    def height(self, objective: Objective, recent: ScoredRows, pending: ScoredRows) -> float:
        """Return how many deviations the last stretch, less its worst row, is above the usual."""
        if self.earlier.rows < _ENOUGH:
            return 0.0
        last = recent.last(SPIKE_ROWS)
        is_kept = np.arange(last.size) != (last.weights * last.losses).argmax()
        earlier, latest = self.earlier, _mean_losses(last._replace(weights=last.weights * is_kept))
        if (long := _long_stretches(self._sums_with(objective, pending))) is not None:
            means = long[1, long[0] > 0.0] / long[0, long[0] > 0.0]
            earlier, latest = _moments(means[:-2]), means[-1:]
        if earlier.rows < _ENOUGH:
            return 0.0
        mean, deviation = earlier.mean[0], earlier.deviation()[0]
        return float((latest - mean).sum()) / float(max(deviation, 1e-6 * mean, 1e-100))

    def rare_lapse(
        self, objective: Objective, pending: ScoredRows, usual: float, rare_share: float
    ) -> float:
        """Return the ratio of the last long stretch's loss to a constant's.

        `usual` is that constant's mean loss at this share of rare labels. It grows no faster than
        the share does.
        """
        long = _long_stretches(self._sums_with(objective, pending))
        if long is None or long.shape[1] < 2 or not (usual and rare_share):
            return 0.0
        weight, paid, rare_weight, _ = long[:, -1].tolist()
        return float(paid / max(usual * weight, usual * rare_weight / rare_share, 1e-100))

    def _sums_with(self, objective: Objective, block: ScoredRows) -> Floats:
        if not target_of(objective).has_classes or block.size < SPIKE_ROWS:
            return self.sums
        count = block.size // SPIKE_ROWS
        sums, classes = np.empty((4, count)), np.zeros((count, MAX_CLASSES, 2))
        _sum(block.labels, block.weights, block.losses, classes, sums)
        return np.hstack((self.sums[:, count - _KEPT :], sums))


def lapse(objective: Objective, recent: ScoredRows, usual: float) -> float:
    """Return the largest ratio of a stretch's loss to its best constant's.

    A constant is perfect on a stretch of one class, so its loss counts as no less than `usual`,
    the best constant's mean loss since the start.
    """
    labels, weights, losses = (
        sliding_window_view(column, SPIKE_ROWS)[::_STRIDE]
        for column in (recent.labels, recent.weights, recent.losses)
    )
    target = target_of(objective)
    constant = weights * target.loss(target.best_constants(labels, weights), labels)
    counted = SPIKE_ROWS - _FORGIVEN * target.has_classes
    paid = constant.sum(axis=1) + np.sort(weights * losses - constant)[:, :counted].sum(axis=1)
    reference = np.maximum(constant.sum(axis=1), usual * weights.sum(axis=1))
    judged = reference > 1e-100
    return float(np.max(paid[judged] / reference[judged], initial=0.0))


@kernel
def _sum(labels: Floats, weights: Floats, losses: Floats, classes: Floats, sums: Floats) -> None:
    """Sum each stretch's weight and loss, and the weight and rows outside its commonest class."""
    for stretch in range(sums.shape[1]):
        weight = paid = heaviest = commonest = 0.0
        for t in range(stretch * SPIKE_ROWS, (stretch + 1) * SPIKE_ROWS):
            own = classes[stretch, min(max(int(labels[t] + 0.5), 0), classes.shape[1] - 1)]
            own[0], own[1] = own[0] + weights[t], own[1] + 1.0
            heaviest, commonest = max(heaviest, own[0]), max(commonest, own[1])
            weight, paid = weight + weights[t], paid + weights[t] * losses[t]
        sums[0, stretch], sums[1, stretch] = weight, paid
        sums[2, stretch], sums[3, stretch] = weight - heaviest, SPIKE_ROWS - commonest


def _long_stretches(sums: Floats) -> Floats | None:
    """Return the sums of stretches that hold enough rare rows, or None if a short one does."""
    count = sums.shape[1]
    length = min(math.ceil(_RARE_ROWS * count / max(sums[3].sum(), 1.0)), _KEPT // (_ENOUGH + 2))
    if length <= 1:
        return None
    return np.asarray(sums[:, count % length :].reshape(4, -1, length).sum(axis=2))


def _moments(values: Floats) -> Moments:
    mean = values.sum(keepdims=True) / max(len(values), 1)
    return Moments(len(values), mean, np.square(values - mean).sum(keepdims=True))


def _mean_losses(block: ScoredRows) -> Floats:
    weights = block.weights.reshape(-1, SPIKE_ROWS).sum(axis=1)
    paid = (block.weights * block.losses).reshape(-1, SPIKE_ROWS).sum(axis=1)
    return np.asarray(paid[weights > 0.0] / weights[weights > 0.0])
