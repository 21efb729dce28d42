"""The start of a file or a topic, from which settings are guessed and advice is given."""

from __future__ import annotations

import functools

import numpy as np
import pyarrow as pa

from ocostream.features.buffers import to_arrow
from ocostream.schema import cells, values
from ocostream.schema.batches import FlatBatch
from ocostream.schema.features import count_votes
from ocostream.schema.paths import Paths
from ocostream.schema.records import batch_of
from ocostream.schema.schema import Schema
from ocostream.stream import Columns

SAMPLE_ROWS = 10_000


class FirstRows:
    def __init__(self, rows: pa.RecordBatch, paths: Paths) -> None:
        self.as_sent, self.paths, self.columns = rows.slice(0, SAMPLE_ROWS), paths, paths.columns
        self.label_time = next(iter(paths.others), None)

    @functools.cached_property
    def sample(self) -> pa.RecordBatch:
        """The rows, with each feature as the numbers, times or categories that it settles to be."""
        batch, paths = self._flat, self.paths
        columns = {name: batch[name] for name in (*batch.columns, self.columns.target)}
        for name, text in columns.items():
            if paths.is_feature(name) and name not in paths.as_written and cells.is_text(text):
                votes, _ = count_votes(Schema(paths).votes(name), batch.columns[name])
                columns[name] = cells.spelt_out(text) if votes.say_categories else _parsed(text)
        return batch_of(columns)

    @property
    def features(self) -> list[str]:
        """The sample's columns that the model will see."""
        return list(filter(self.paths.is_feature, self.as_sent.schema.names))

    @property
    def notes_by_column(self) -> dict[str, str]:
        """What the rows' source has to say of how it read them."""
        return {}

    def as_written(self, name: str) -> pa.Array:
        """Return a column before its text is read as numbers or times."""
        return self._flat[name]

    def under(self, columns: Columns) -> FirstRows:
        """Return the same rows as other settings read them."""
        return FirstRows(self.as_sent, Paths(columns, self.paths.others))

    @functools.cached_property
    def _flat(self) -> FlatBatch:
        return FlatBatch(self.as_sent, self.paths)


def _parsed(text: pa.Array) -> pa.Array:
    numbers = cells.as_feature(text)[0]
    known = np.isfinite(numbers)
    if known.any() and values.is_date(text[int(known.argmax())].as_py()):
        times = cells.as_times(text)[0]
        return to_arrow(times, times != cells.NO_TIME).view(pa.timestamp("us", "UTC"))
    return to_arrow(numbers, known)
