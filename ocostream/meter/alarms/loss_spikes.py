"""Trouble in a short stretch of rows. A model that adapts quickly hides it from a whole window."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats
from ocostream.core.losses import Objective
from ocostream.meter.block import ScoredRows
from ocostream.meter.moments import Moments
from ocostream.meter.reading import SPIKE_ROWS
from ocostream.models.targets import target_of

_ENOUGH = 6  # stretches
_STRIDE = SPIKE_ROWS // 4
_FORGIVEN = 3  # rows of a stretch: a rare class is missed now and then, even by a good model


@stored("meter.loss_spikes")
class LossSpikes(NamedTuple):
    """The mean losses of stretches. The latest waits, so that it is not compared with itself."""

    earlier: Annotated[Moments, "earlier"] = Moments()
    latest: Annotated[Floats, "latest"] = np.zeros(0)

    def after(self, block: ScoredRows) -> LossSpikes:
        means = np.concatenate((self.latest, _mean_losses(block)))
        # In its very first stretch a model is only guessing.
        settled = means[0 if len(self.latest) else 1 : -1]
        if not len(settled):
            return self._replace(latest=means[-1:])
        mean = settled.sum(keepdims=True) / len(settled)
        squares = np.square(settled - mean).sum(keepdims=True)
        return LossSpikes(self.earlier.plus(Moments(len(settled), mean, squares)), means[-1:])

    def height(self, recent: ScoredRows) -> float:
        """Return how many deviations the last stretch of these rows lies above the usual."""
        if self.earlier.rows < _ENOUGH:
            return 0.0
        mean, deviation = self.earlier.mean[0], self.earlier.deviation()[0]
        rise = float((_mean_losses(recent.last(SPIKE_ROWS)) - mean).sum())
        return rise / float(max(deviation, 1e-6 * mean, 1e-100))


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


def _mean_losses(block: ScoredRows) -> Floats:
    weights = block.weights.reshape(-1, SPIKE_ROWS).sum(axis=1)
    paid = (block.weights * block.losses).reshape(-1, SPIKE_ROWS).sum(axis=1)
    return np.asarray(paid[weights > 0.0] / weights[weights > 0.0])
