"""One event's time and entities. See also `batch.entities`."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from ocostream.features.entity_rows import NO_TIME, EntityRows, id_key
from ocostream.schema import calendar
from ocostream.schema.event import derived, values
from ocostream.schema.names import BAG, TIMESTAMP, VECTOR, ColumnSelector, FlatEvent
from ocostream.schema.rejects import RejectError

NOT_ONE_ID = "it holds a list, and an entity has one id"

Sighting = tuple[int, list[int]]


def read_sighting(selector: ColumnSelector, flat: FlatEvent) -> Sighting:
    """Return an event's time, and the key of each of its ids."""
    for name in selector.id_columns:
        if flat.get(name + BAG) or flat.get(name + VECTOR):
            raise RejectError("wrong_type", NOT_ONE_ID, name)
    ids = [id_key(name, values.as_text(flat.get(name))) for name in selector.id_columns]
    column = selector.columns.time or TIMESTAMP
    moment, is_local = derived.read_time(column, flat.get(column))
    if moment == NO_TIME and selector.columns.time is None:
        return now(), ids
    if moment != NO_TIME and is_local and (zone := selector.columns.timezone):
        moment = int(calendar.instants(zone, np.array([moment]))[1][0])
    return moment, ids


def entity_rows(sightings: Sequence[Sighting]) -> EntityRows:
    return EntityRows(*(np.array(field, np.int64) for field in zip(*sightings, strict=True)))


def now() -> int:
    """An event that is asked about has no Kafka timestamp yet. This is what it would get."""
    return time.time_ns() // 1000
