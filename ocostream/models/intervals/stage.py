"""The models of intervals as a stage."""

from __future__ import annotations

import dataclasses
from typing import cast

from ocostream.checkpoint import State
from ocostream.features.scaler import most_slots
from ocostream.models.compiled_stage import CompiledStage
from ocostream.models.intervals.context import CONTEXT_WIDTH, SIZES
from ocostream.models.intervals.model import (
    MAX_FEATURES,
    IntervalColumns,
    IntervalModel,
    interval_model,
)
from ocostream.models.spec import ModelSpec
from ocostream.models.stage import Shared


class IntervalStage(CompiledStage[IntervalModel]):
    name = "intervals"
    Columns = IntervalColumns
    largest_size = most_slots(MAX_FEATURES)

    def __init__(self, shared: Shared, initial: State | None) -> None:
        own = dataclasses.replace(shared.spec, recipe=SIZES, max_features=MAX_FEATURES)
        super().__init__(shared._replace(spec=own), initial)

    @staticmethod
    def is_wanted(spec: ModelSpec) -> bool:
        return spec.objective.coverage is not None

    @staticmethod
    def start(spec: ModelSpec, size: int) -> IntervalModel:
        return interval_model(cast(float, spec.objective.coverage), size)

    def widths(self, n_classes: int) -> dict[str, int]:
        return {"bets": 2, "coin_sums": 2, "context": CONTEXT_WIDTH}

    def settings(self) -> float | None:
        return self.spec.objective.coverage

    def state(self, number: int) -> State:
        return {"coverage": self.settings(), "model": super().state(number)}

    def _restored(self, state: State) -> IntervalModel:
        """Under another coverage the ends start afresh, and the rest still holds."""
        model = state["model"]
        if state["coverage"] != self.settings():
            arrays = {name: part for name, part in model["arrays"].items() if name != "ends"}
            model = model | {"arrays": arrays}
        return super()._restored(model)
