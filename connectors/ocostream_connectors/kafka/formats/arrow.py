"""An Arrow IPC stream of many rows a message."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.stream import Job, cells
from ocostream_connectors.kafka.client import SEND_BYTES, Messages
from ocostream_connectors.kafka.formats import base, unpacking
from ocostream_connectors.kafka.formats.base import Piece, Unreadable, UnreadableError

_PIECE_BYTES = 16 << 20
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class _Read(NamedTuple):
    rows: pa.RecordBatch
    offset: int
    stamp: int


class ArrowFormat:
    def __init__(self, job: Job) -> None:
        self._echoed = {name for name in (job.columns.id, job.columns.key) if name}
        self._schema = pa.schema([])
        self._encoded: list[int] = []

    def decode(self, messages: Messages) -> Iterator[Piece]:
        run: list[_Read] = []
        unreadable: list[Unreadable] = []
        size = 0
        fields = zip(messages.offsets, messages.stamps, messages.values, strict=True)
        for offset, stamp, value in fields:
            try:
                rows = self._read(base.check_size(value))
            except UnreadableError as error:
                unreadable.append(Unreadable(messages.partition, offset, value, error.reject))
                continue
            if run and (size > _PIECE_BYTES or rows.schema != run[0].rows.schema):
                yield _piece(messages._replace(position=offset), run, unreadable)
                run, unreadable, size = [], [], 0
            run.append(_Read(rows, offset, stamp))
            size += max(rows.get_total_buffer_size(), 8 * rows.num_rows * rows.num_columns)
        yield _piece(messages, run, unreadable)

    def encode(self, rows: pa.RecordBatch) -> list[bytes]:
        if rows.num_rows > 1 and pa.ipc.get_record_batch_size(rows) > SEND_BYTES:
            return self.encode(rows[: len(rows) // 2]) + self.encode(rows[len(rows) // 2 :])
        return [serialize(rows)] if rows.num_rows else []

    def _read(self, value: bytes) -> pa.RecordBatch:
        try:
            unpacking.check_declared(value)
            table = pa.ipc.open_stream(value, options=_ONE_THREAD).read_all()
            self._check_schema(table.schema)
            unpacking.check_cells(table.num_rows, table.num_columns)
            table.validate(full=True)
            batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
            if self._encoded:
                unpacking.check_expanded(b.column(j) for b in batches for j in self._encoded)
                batches = list(map(_expanded, batches))
            rows = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise UnreadableError("malformed", f"not an Arrow IPC stream: {error}") from None
        for name in self._echoed.intersection(rows.schema.names):
            if cells.is_text(rows[name]):
                base.check_id_length(name, pc.max(pc.binary_length(rows[name])).as_py() or 0)
        return rows

    def _check_schema(self, schema: pa.Schema) -> None:
        base.check_width(len(schema))
        if len(schema) == 0:
            raise UnreadableError("empty", "the message has no columns")
        if schema == self._schema:
            return
        if len(set(schema.names)) < len(schema):
            raise UnreadableError("malformed", "two columns have the same name")
        self._schema = schema
        self._encoded = [j for j, kind in enumerate(schema.types) if unpacking.is_encoded(kind)]


def serialize(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return bytes(sink.getvalue())


def _expanded(rows: pa.RecordBatch) -> pa.RecordBatch:
    columns = [cells.plain(c) if unpacking.is_encoded(c.type) else c for c in rows.columns]
    return pa.RecordBatch.from_arrays(columns, rows.schema.names)


def _piece(messages: Messages, run: list[_Read], unreadable: list[Unreadable]) -> Piece:
    counts = np.array([read.rows.num_rows for read in run], np.int64)
    offsets = np.array([read.offset for read in run], np.int64).repeat(counts)
    stamps = np.array([read.stamp for read in run], np.int64).repeat(counts)
    places = np.arange(len(offsets)) - (counts.cumsum() - counts).repeat(counts)
    rows = pa.concat_batches([read.rows for read in run]) if run else pa.record_batch({})
    end = messages.position
    return Piece(messages.partition, rows, offsets, places, stamps, None, unreadable, end)
