"""One flat JSON object a message.

Messages are decoded one by one, so that none can disturb another. While they keep to the columns
and types of earlier ones they decode straight into typed records; a surprise sends a few
hundred down the careful path, which gives the same rows and learns the new layout.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.errors import InputError
from ocostream.features.buffers import is_present
from ocostream.stream import Job
from ocostream_connectors.kafka.client import Messages
from ocostream_connectors.kafka.formats import base, layouts, times
from ocostream_connectors.kafka.formats.base import Piece, Unreadable, UnreadableError
from ocostream_connectors.kafka.formats.layouts import Layout

_MAX_TYPED_COLUMNS = 1000
_STEP = 512  # messages whose Python values stay in the processor's cache
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class JsonFormat:
    def __init__(self, job: Job) -> None:
        columns = job.columns
        self._echoed = {name for name in (columns.id, columns.key) if name}
        # Elsewhere 7 and 7.0 are the same, and sharing a type keeps them in one batch.
        self._keeps_integers = {*self._echoed, *columns.categorical}
        roles = {*job.label_columns, columns.time, columns.weight, *job.baselines}
        self._ignored = set(columns.ignore) - roles
        self._verbatim = {*job.non_features, *columns.categorical}
        self._layout: Layout = {}

    def decode(self, messages: Messages) -> Iterator[Piece]:
        count, typed, start = len(messages.values), list[pa.RecordBatch](), 0
        for at in range(0, count, _STEP):
            rows = self._typed_rows(messages.values[at : at + _STEP])
            if typed and (rows is None or (at - start) * len(self._layout) > base.PIECE_CELLS):
                yield _piece(messages.between(start, at), pa.concat_batches(typed), [])
                typed, start = [], at
            if rows is None:
                start = at + _STEP
                yield from self._decode_carefully(messages.between(at, start))
            else:
                typed.append(rows)
        if typed or count == 0:
            rows = pa.concat_batches(typed) if typed else pa.record_batch({})
            yield _piece(messages.between(start, count), rows, [])

    def encode(self, rows: pa.RecordBatch) -> list[bytes]:
        record = layouts.record_type(tuple((name, Any) for name in rows.schema.names))
        try:
            columns = [column.to_pylist() for column in map(_in_microseconds, rows.columns)]
            return list(map(_ENCODER.encode, map(record, *columns)))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the rows cannot be written as JSON: {error}") from error

    def _typed_rows(self, values: Sequence[Any]) -> pa.RecordBatch | None:
        layout = self._layout
        if not 0 < len(layout) <= _MAX_TYPED_COLUMNS:
            return None
        try:
            if max(map(len, values)) > base.MAX_MESSAGE_BYTES:
                return None
            records = map(layouts.decoder(tuple(layout.items())).decode, values)
            cells = list(chain.from_iterable(map(msgspec.structs.astuple, records)))
        except (TypeError, ValueError):
            return None
        columns = layouts.arrays(layout, [cells[j :: len(layout)] for j in range(len(layout))])
        texts = (name for name, kind in layout.items() if kind in (str, datetime))
        if not all(self._is_as_expected(name, columns[name]) for name in texts):
            return None
        blank = _has_blank_row(columns.values(), len(values))
        return None if blank else layouts.batch(layout, columns)

    def _is_as_expected(self, name: str, text: pa.Array) -> bool:
        if name in self._echoed:
            return (pc.max(pc.binary_length(text)).as_py() or 0) <= base.MAX_ID_BYTES
        expected = len(text) - text.null_count if self._layout[name] is datetime else 0
        return name in self._verbatim or times.count_times(text) == expected

    def _decode_carefully(self, messages: Messages) -> Iterator[Piece]:
        layout: Layout = {}
        objects: list[dict[str, Any]] = []
        kept: list[int] = []
        unreadable: list[Unreadable] = []

        def piece(end: int) -> Piece:
            fields = (messages.offsets, messages.stamps, messages.keys, messages.values)
            chosen: list[Any] = [[field[i] for i in kept] for field in fields]
            columns = [[fields.get(name) for fields in objects] for name in layout]
            run = Messages(messages.partition, chosen[0], chosen[1], chosen[2], chosen[3], end)
            return _piece(run, layouts.batch(layout, layouts.arrays(layout, columns)), unreadable)

        for i, (offset, value) in enumerate(zip(messages.offsets, messages.values, strict=True)):
            try:
                fields, kinds = self._read(value)
            except UnreadableError as error:
                unreadable.append(Unreadable(messages.partition, offset, value, error.reject))
                continue
            widened = layouts.widened(layout, kinds)
            if widened is None or len(widened) * len(objects) > base.PIECE_CELLS:
                yield piece(offset)
                widened, objects, kept, unreadable = kinds, [], [], []
            layout = widened
            objects.append(fields)
            kept.append(i)
        known = layouts.widened(self._layout, layout)
        self._layout = known if known and len(known) <= _MAX_TYPED_COLUMNS else layout
        yield piece(messages.position)

    def _read(self, value: bytes | None) -> tuple[dict[str, Any], Layout]:
        """Return a message's fields as its columns will hold them, and their types."""
        fields = _parse(base.check_size(value))
        base.check_width(len(fields))
        for name, cell in fields.items():
            kind = type(cell)
            if kind is dict or kind is list:
                if _is_deeper(cell, base.MAX_DEPTH - 1):
                    raise _too_deep()
                if name not in self._ignored:
                    detail = "a value is nested; flatten it, or list the column under `ignore`"
                    raise UnreadableError("wrong_type", detail, name)
            elif kind is int and name in self._keeps_integers:
                fields[name] = cell if cell in layouts.INT64 else str(cell)
            elif kind is int:
                fields[name] = float(cell) if cell.bit_length() < 1024 else float("inf")
        for name in self._echoed:
            if isinstance(fields.get(name), str):
                base.check_id_length(name, len(fields[name].encode()))
        ignored = self._ignored
        if all(cell is None or name in ignored for name, cell in fields.items()):
            raise UnreadableError("empty", "the message holds no value")
        return fields, {name: self._kind(name, cell) for name, cell in fields.items()}

    def _kind(self, name: str, cell: object) -> type:
        if name in self._ignored:
            return object
        is_time = isinstance(cell, str) and name not in self._verbatim and times.is_time(cell)
        return datetime if is_time else type(cell)


def _parse(value: bytes) -> dict[str, Any]:
    try:
        try:
            parsed = msgspec.json.decode(value)
        except msgspec.DecodeError:
            # Python's own encoder writes NaN and Infinity, which only its own decoder reads.
            parsed = json.loads(value.decode("utf-8-sig"))
            msgspec.json.encode(parsed)  # refuses half a surrogate pair, as Arrow would
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise UnreadableError("malformed", f"not JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise UnreadableError("wrong_type", "the message is not a JSON object")
    return parsed


def _too_deep() -> UnreadableError:
    return UnreadableError("too_deep", f"the message nests deeper than {base.MAX_DEPTH} levels")


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(child, levels - 1) for child in children)


def _has_blank_row(columns: Collection[pa.Array], count: int) -> bool:
    if any(column.null_count == 0 for column in columns):
        return False
    blank = np.ones(count, bool)
    for column in columns:
        blank &= ~is_present(column)
    return bool(blank.any())


def _piece(messages: Messages, rows: pa.RecordBatch, unreadable: list[Unreadable]) -> Piece:
    offsets, stamps = np.array(messages.offsets, np.int64), np.array(messages.stamps, np.int64)
    places, values, end = np.zeros_like(offsets), messages.values, messages.position
    return Piece(messages.partition, rows, offsets, places, stamps, values, unreadable, end)


def _in_microseconds(column: pa.Array) -> pa.Array:
    """Python's times, and so the encoder's, stop at microseconds."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column
