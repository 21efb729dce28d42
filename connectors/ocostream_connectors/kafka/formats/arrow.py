"""An Arrow IPC stream of many rows a message."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.stream import Job, cells
from ocostream_connectors.kafka.client import SEND_BYTES, Messages
from ocostream_connectors.kafka.formats import base, times, unpacking
from ocostream_connectors.kafka.formats.base import Piece, Unreadable, UnreadableError

_PIECE_BYTES = 16 << 20
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class _Read(NamedTuple):
    rows: pa.RecordBatch
    offset: int
    stamp: int


class ArrowFormat:
    def __init__(self, job: Job) -> None:
        self._echoed = {name for name in (job.columns.id, job.columns.key) if name}
        self._ignored = set(job.columns.ignore)
        self._verbatim = {*job.non_features, *job.columns.categorical}
        self._schema = pa.schema([])
        self._encoded: list[str] = []
        self._unusable: list[str] = []
        self._text_features: list[str] = []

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
            table = self._usable_columns(table)
            table.validate(full=True)
            batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
            if self._encoded:
                unpacking.check_expanded(b[name] for b in batches for name in self._encoded)
                batches = list(map(_expanded, batches))
            rows = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise UnreadableError("malformed", f"not an Arrow IPC stream: {error}") from None
        for name in self._echoed.intersection(rows.schema.names):
            if cells.is_text(rows[name]):
                base.check_id_length(name, pc.max(pc.binary_length(rows[name])).as_py() or 0)
        for name in self._text_features:
            text = rows[name]
            if times.count_times(text) == len(text) - text.null_count > 0:
                rows = rows.set_column(
                    rows.schema.get_field_index(name), name, times.as_seconds(text)
                )
        return rows

    def _check_schema(self, schema: pa.Schema) -> None:
        base.check_width(len(schema))
        if schema == self._schema:
            return
        if len(set(schema.names)) < len(schema):
            raise UnreadableError("malformed", "two columns have the same name")
        self._schema = schema
        usable = {field.name: field.type for field in schema if _is_usable(field.type)}
        self._unusable = [name for name in schema.names if name not in usable]
        self._encoded = [name for name, kind in usable.items() if _is_encoded(kind)]
        texts = (name for name, kind in usable.items() if _values(kind) in _TEXT)
        self._text_features = [name for name in texts if name not in self._verbatim]

    def _usable_columns(self, table: pa.Table) -> pa.Table:
        for name in self._unusable:
            if name not in self._ignored and table[name].null_count < table.num_rows:
                detail = f"a {table[name].type} is not a number or text; list it under `ignore`"
                raise UnreadableError("wrong_type", detail, name)
        if len(self._unusable) == table.num_columns:
            raise UnreadableError("empty", "the message holds no value")
        return table.drop_columns(self._unusable) if self._unusable else table


def serialize(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return bytes(sink.getvalue())


def _values(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_usable(kind: pa.DataType) -> bool:
    values = _values(kind)
    is_number = pa.types.is_primitive(values) or pa.types.is_decimal(values)
    return values in (*_TEXT, pa.null()) or (is_number and not pa.types.is_interval(values))


def _is_encoded(kind: pa.DataType) -> bool:
    """Whether rows of this type may share their values."""
    return bool(pa.types.is_dictionary(kind) or pa.types.is_string_view(kind))


def _expanded(rows: pa.RecordBatch) -> pa.RecordBatch:
    columns = list(map(cells.plain, rows.columns))
    return pa.RecordBatch.from_arrays(columns, rows.schema.names)


def _piece(messages: Messages, run: list[_Read], unreadable: list[Unreadable]) -> Piece:
    counts = np.array([read.rows.num_rows for read in run], np.int64)
    offsets = np.array([read.offset for read in run], np.int64).repeat(counts)
    stamps = np.array([read.stamp for read in run], np.int64).repeat(counts)
    places = np.arange(len(offsets)) - (counts.cumsum() - counts).repeat(counts)
    rows = pa.concat_batches([read.rows for read in run]) if run else pa.record_batch({})
    end = messages.position
    return Piece(messages.partition, rows, offsets, places, stamps, None, unreadable, end)
