"""From the probability that a classifier has learnt to the answer that its job serves."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

import numpy as np

from ocostream.compiler.arrays import Floats

ABOVE_EVEN = math.nextafter(0.5, 1.0)  # a model that knows nothing says False

_Values = TypeVar("_Values", float, Floats)


class Decision(NamedTuple):
    """Keeping a share r of the negatives multiplies the odds by 1/r, which is undone here.

    The model learns the rows as they come. Weighting its negatives by 1/r instead would add noise.

    >>> round(Decision(negative_rate=0.05).probability(0.5), 4)
    0.0476
    """

    threshold: float = ABOVE_EVEN
    """The probability from which the answer is True."""
    negative_rate: float = 1.0

    @property
    def margin_offset(self) -> float:
        return math.log(self.negative_rate)

    def probability(self, learnt: _Values) -> _Values:
        if self.negative_rate == 1.0:
            return learnt
        positive = learnt * self.negative_rate
        return positive / (positive + (1.0 - learnt))

    def weights(self, labels: Floats, given: Floats) -> Floats:
        """Return what the rows weigh in the stream before sampling, on which a job is judged."""
        if self.negative_rate == 1.0:
            return given
        return np.where(labels > 0.5, given, given / self.negative_rate)
