"""A batch's times and entities. See also `event.entities`."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from ocostream.arrow.buffers import is_present, to_numpy
from ocostream.compiler.arrays import Ints
from ocostream.features.arrow import text_keys
from ocostream.features.entity_rows import NO_ID, NO_TIME, EntityRows
from ocostream.features.keys import column_key
from ocostream.schema.batch import cells
from ocostream.schema.batch.flat import FlatBatch
from ocostream.schema.event.entities import NOT_ONE_ID, now
from ocostream.schema.event.values import NOT_A_TIME
from ocostream.schema.names import BAG, TIMESTAMP, VECTOR


def read_entities(batch: FlatBatch, times: Ints | None = None) -> EntityRows | None:
    """Return None if the job has no entities. Without `times`, the rows are only asked about."""
    if not batch.selector.id_columns:
        return None
    ids = []
    for name in batch.selector.id_columns:
        for lists in filter(batch.columns.__contains__, (name + BAG, name + VECTOR)):
            sizes = to_numpy(pc.list_value_length(batch.columns[lists]), np.int32, 0)
            batch.reject_as(sizes > 0, name, "wrong_type", NOT_ONE_ID)
        text = cells.as_text(batch[name])
        ids.append(np.where(is_present(text), text_keys(column_key(name), text), NO_ID))
    if times is None:
        column = batch.selector.columns.time
        times, unreadable = batch.times(column or TIMESTAMP)
        batch.reject(unreadable, column or TIMESTAMP, "bad_time", NOT_A_TIME)
        times = times if column else np.where(times == NO_TIME, now(), times)
    return EntityRows(times, np.column_stack(ids))
