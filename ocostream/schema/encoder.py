"""A job's raw events, given to its model from Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ocostream.features import Encoded
from ocostream.features.dicts import Features, encode_dicts
from ocostream.features.encoding import Encoder
from ocostream.schema.rejects import RejectError
from ocostream.schema.schema import Schema


class EventEncoder(Encoder):
    """Encodes rows as the job would, and raises for the first that it would reject."""

    def __init__(self, schema: Schema, *, learn: bool) -> None:
        self._schema, self._learn = schema, learn

    def dicts(self, rows: Sequence[Features]) -> Encoded:
        flats = list(map(self._schema.values_of, rows))
        encoded = encode_dicts([self._schema.read_flat(flat, learn=self._learn) for flat in flats])
        return encoded._replace(entities=self._schema.read_entities(flats))

    def columns(self, columns: Mapping[Any, Any], count: int) -> Encoded:
        # A program that only passes dicts never pays for importing Arrow.
        from ocostream.arrow.columns import plain
        from ocostream.schema.batch.entities import read_entities
        from ocostream.schema.batch.features import read_features
        from ocostream.schema.batch.flat import FlatBatch
        from ocostream.schema.batch.records import batch_of

        rows = batch_of({str(name): plain(column) for name, column in columns.items()})
        batch = FlatBatch(rows, self._schema.selector)
        features = read_features(self._schema, batch, learn=self._learn)
        entities = read_entities(batch)
        if batch.rejects:
            row, column, reason, detail = min(batch.rejects, key=lambda reject: reject.row)
            raise RejectError(reason, detail, column, row)
        return features.encode(batch.accepted)._replace(entities=entities)
