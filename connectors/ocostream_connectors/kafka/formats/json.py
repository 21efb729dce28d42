"""One event a message. It goes out as JSON, and comes in as JSON unless there is a parser."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ocostream.errors import InputError
from ocostream.schema.batch.records import python_values, record_type
from ocostream.schema.messages.decoder import Decoder
from ocostream.schema.names import ColumnSelector
from ocostream.stream import Job
from ocostream_connectors.kafka.clients.interface import Messages
from ocostream_connectors.kafka.formats.base import (
    MAX_MESSAGE_BYTES,
    DecodedRows,
    Parse,
    Unreadable,
)
from ocostream_connectors.kafka.formats.metadata import Metadata
from ocostream_connectors.kafka.formats.prefix import without_prefix

_ENCODER = msgspec.json.Encoder(decimal_format="number")


class JsonFormat:
    def __init__(
        self, job: Job, parse: Parse | None = None, parse_key: Parse | None = None
    ) -> None:
        self._selector = job.selector
        self._decoder = Decoder(job.selector, parse, MAX_MESSAGE_BYTES)
        self._metadata, self._reads_json = Metadata(job.selector, parse_key), parse is None

    def decode(self, messages: Messages) -> Iterator[DecodedRows]:
        partition, values = messages.partition, messages.values
        offsets = np.array([*messages.offsets, messages.position], np.int64)
        stamps = np.array(messages.stamps, np.int64)
        bodies = values
        if self._reads_json and min(filter(None, values), default=b"{")[0] == 0:
            bodies = [value and without_prefix(value) for value in values]
        for rows, sources, rejects, stop in self._decoder.decode(bodies):
            unreadable = [
                Unreadable(partition, int(offsets[r.row]), values[r.row], r) for r in rejects
            ]
            taken = values[stop - len(sources) : stop]
            originals = [values[source] for source in sources.tolist()] if rejects else taken
            where = offsets[sources], np.zeros_like(sources), stamps[sources]
            decoded = DecodedRows(
                partition, rows, *where, originals, unreadable, int(offsets[stop])
            )
            yield self._metadata.added_to(decoded, messages)

    def encode(self, rows: pa.RecordBatch, always: tuple[str, ...] = ()) -> list[bytes]:
        record = _record_type(tuple(rows.schema.names), always, self._selector)
        try:
            return list(map(_ENCODER.encode, map(record, *map(python_values, rows.columns))))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the rows cannot be written as JSON: {error}") from error


@functools.lru_cache(32)
def _record_type(names: tuple[str, ...], always: tuple[str, ...], selector: ColumnSelector) -> Any:
    # Without a null `y` beside it, a column `Y` would be read as that one.
    twins = {selector.spelling(name) for name in names if selector.spelling(name) != name}
    return record_type(dict.fromkeys(names, Any), always={*always, *twins})
