"""Between learners on the simplex and mixers, which weigh only the experts that a row lists."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.compiler.jit import compiled
from ocostream.core.losses import Feedback, linear
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row, dense_row


@stored("sleeping")
@compiled
class SleepingMixer(NamedTuple):
    """A learner on the simplex as a mixer. An absent expert is taken to have said the mix.

    The inner learner is told each expert's linearised loss less the mix's, over twice the largest
    such difference so far: so its losses always lie within a range of 1.
    """

    inner: Annotated[Learner, "inner"]
    totals: Annotated[Records, "totals"]
    scratch_values: Floats

    def dot(self, x: Row) -> float:
        plain = 0.0
        for k in range(x.size()):
            self.scratch_values[k] = 1.0
            plain += x.values[k]
        mass = self.inner.dot(Row(x.slots, self.scratch_values[: x.size()]))
        return self.inner.dot(x) / mass if mass > 0.0 else plain / max(x.size(), 1)

    def update(self, x: Row, feedback: Feedback) -> None:
        totals = self.totals[0]
        excess = Row(x.slots, self.scratch_values[: x.size()])
        for k in range(x.size()):
            excess.values[k] = feedback.slope * (x.values[k] - feedback.margin)
            totals.largest = max(totals.largest, abs(excess.values[k]))
        if totals.largest > 0.0:
            self.inner.dot(excess)
            self.inner.update(excess, linear(0.5 / totals.largest))


@stored("all_present")
@compiled
class AllPresent(NamedTuple):
    """A mixer as a learner on the simplex: a slot that a row leaves out holds 0."""

    mixer: Annotated[Learner, "mixer"]
    scratch_dense: Row

    def dot(self, x: Row) -> float:
        dense = self.scratch_dense
        for i in range(dense.size()):
            dense.values[i] = 0.0
        for k in range(x.size()):
            i, value = x.entry(k)
            dense.values[i] = value
        return self.mixer.dot(dense)

    def update(self, x: Row, feedback: Feedback) -> None:
        self.mixer.update(self.scratch_dense, feedback.loss.at(self.dot(x)))


def sleeping(inner: Learner, size: int) -> SleepingMixer:
    return SleepingMixer(inner, records(1, largest=0.0), np.zeros(size))


def all_present(mixer: Learner, size: int) -> AllPresent:
    return AllPresent(mixer, dense_row(np.zeros(size)))
