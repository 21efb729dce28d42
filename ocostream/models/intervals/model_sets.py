"""Sets of regressors that serve an interval with each prediction."""

from __future__ import annotations

import dataclasses
from typing import Any, cast

from ocostream.checkpoint import State
from ocostream.core.arrays import Ints
from ocostream.core.pinned import Pinned
from ocostream.models.boosted import BoostedModelSet
from ocostream.models.intervals.model import INTERVAL_WIDTH, IntervalModel, IntervalSpec
from ocostream.models.model_set import ModelSet
from ocostream.models.steps import LOWER, UPPER, ModelSpec, Work


class IntervalModelSet(ModelSet):
    """A model's state is the regressor's with one more field, so either can start the other."""

    def __init__(self, spec: ModelSpec, initial: State | None = None) -> None:
        super().__init__(spec, initial)
        coverage = cast(float, spec.objective.coverage)
        self._intervals = ModelSet(IntervalSpec(coverage), self._intervals_in(initial))
        self._intervals.lock = self.lock
        self.served_width += INTERVAL_WIDTH
        self.brief_width += INTERVAL_WIDTH

    def state(self, number: int) -> State:
        own = {"coverage": self.spec.objective.coverage, "model": self._intervals.state(number)}
        return {**super().state(number), "intervals": own}

    def bytes_of(self, number: int) -> int:
        return super().bytes_of(number) + self._intervals.bytes_of(number)

    def latest_ends(self, number: int) -> tuple[float, float]:
        """Return the interval of a row buffer's last row. Hold `lock` from before it is run."""
        own = cast(IntervalModel, self._intervals[number]).scratch_served
        return float(own[LOWER]), float(own[UPPER])

    def take_steps(self, works: Pinned[Work], start: int, stop: int) -> int:
        settled = super().take_steps(works, start, stop)
        self._intervals.take_steps(works, start, stop)
        return settled

    def _keep(self, numbers: Ints) -> None:
        self._intervals.keep(numbers)
        super()._keep(numbers)

    def _append(self, state: State | None) -> None:
        own = None if state is self.initial else self._intervals_in(state)
        self._intervals.add(None, own)  # they go by number, and need no key
        super()._append(state)

    def _intervals_in(self, state: State | None) -> State | None:
        """Return what a model's state holds that intervals of this coverage can use."""
        if not (state and "intervals" in state):
            return None
        model: State = state["intervals"]["model"]
        if state["intervals"]["coverage"] == self.spec.objective.coverage:
            return model
        arrays = {name: part for name, part in model["arrays"].items() if name != "ends"}
        return model | {"arrays": arrays}


class BoostedIntervalModelSet(IntervalModelSet, BoostedModelSet):
    pass


def with_coverage(models: ModelSet, coverage: float | None) -> ModelSet:
    """Return a copy of a set's lone model, with intervals of this coverage or with none."""
    kind: type[ModelSet] = IntervalModelSet if coverage else ModelSet
    if isinstance(models, BoostedModelSet):
        kind = BoostedIntervalModelSet if coverage else BoostedModelSet
    spec: Any = models.spec
    objective = dataclasses.replace(spec.objective, coverage=coverage)
    return models.copy_as(kind, dataclasses.replace(spec, objective=objective))
