"""A sudden rise in the loss, measured against how much short stretches have varied before."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ocostream.core.arrays import Floats
from ocostream.meter.block import Block
from ocostream.meter.moments import Moments
from ocostream.meter.reading import SPIKE_ROWS

_ENOUGH = 8  # stretches


class Spikes(NamedTuple):
    """The mean loss of each stretch. The latest block's wait, so that none is its own yardstick."""

    earlier: Moments = Moments()
    latest: Floats = np.zeros(0)

    def after(self, block: Block) -> Spikes:
        earlier, latest = self
        if len(latest):
            mean = latest.mean(keepdims=True)
            squares = np.square(latest - mean).sum(keepdims=True)
            earlier = earlier.plus(Moments(len(latest), mean, squares))
        return Spikes(earlier, _stretches(block))

    def height(self, recent: Block) -> float:
        """Return how many deviations the last stretch of these rows lies above the usual."""
        if self.earlier.rows < _ENOUGH or not self.earlier.squares[0]:
            return 0.0
        heights = (
            _stretches(recent.last(SPIKE_ROWS)) - self.earlier.mean
        ) / self.earlier.deviation()
        return float(heights.sum())


def _stretches(block: Block) -> Floats:
    weights = block.weights.reshape(-1, SPIKE_ROWS).sum(axis=1)
    paid = (block.weights * block.losses).reshape(-1, SPIKE_ROWS).sum(axis=1)
    return np.asarray(paid[weights > 0.0] / weights[weights > 0.0])
