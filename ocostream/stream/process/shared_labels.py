"""Labels that every shard is shown, since only the producers know which one has the event."""

from __future__ import annotations

import numpy as np

from ocostream.compiler.arrays import Ints
from ocostream.schema.batch import cells
from ocostream.schema.batch.flat import FlatBatch
from ocostream.schema.names import AT_HOME, PARTITION
from ocostream.stream.join.rules import AWAY, HOME
from ocostream.stream.process.roles import Fields
from ocostream.stream.state.task_models import TaskModels


class SharedLabels:
    """Those of one batch. Make it before the batch's events add their keys to `models`."""

    def __init__(self, batch: FlatBatch, fields: Fields, models: TaskModels) -> None:
        self._batch, self._is_event = batch, ~fields.is_label
        marks = cells.as_numbers(batch[AT_HOME])[0]
        self._places: Ints = np.select([marks == 1, marks == 0], [HOME, AWAY]) * fields.is_label
        keys, self._codes = cells.distinct(fields.keys)
        self._met_at = np.where([*map(models.has_met, keys), False], -1, batch.size)
        batch.rejects = [r for r in batch.rejects if self._places[r.row] != AWAY]

    def strays(self) -> Ints:
        """Return HOME or AWAY for each label whose key does not show it to be this shard's."""
        batch, rows = self._batch, np.arange(self._batch.size)
        if batch.selector.columns.key == PARTITION:  # every shard is shown its own key
            return self._places
        is_event = batch.accepted & self._is_event
        np.minimum.at(self._met_at, self._codes[is_event], rows[is_event])
        return np.where(rows < self._met_at[self._codes], self._places, 0)
