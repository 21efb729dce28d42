"""One flat JSON object a message.

Messages are decoded one by one, so that none can disturb another. While they keep to the columns
and types of earlier ones they decode straight into typed records; a surprise sends a few
hundred down the careful path, which gives the same rows and learns the new layout.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.errors import InputError
from ocostream.stream import Job
from ocostream_connectors.kafka.client import Messages
from ocostream_connectors.kafka.formats import base
from ocostream_connectors.kafka.formats.base import Piece, Unreadable, UnreadableError

Layout = dict[str, type]

_INT64 = range(-(2**63), 2**63)
_NOTHING = type(None)
_ARROW_TYPES = {
    float: pa.float64(),
    int: pa.int64(),
    bool: pa.bool_(),
    str: pa.string(),
    _NOTHING: pa.null(),
}
_FIELD_TYPES: dict[type, Any] = {int: Annotated[int, msgspec.Meta(ge=_INT64[0], le=_INT64[-1])]}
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
        record = _record_type(tuple((name, Any) for name in rows.schema.names))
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
            records = map(_decoder(tuple(layout.items())).decode, values)
            cells = list(chain.from_iterable(map(msgspec.structs.astuple, records)))
        except (TypeError, ValueError):
            return None
        rows = _batch(layout, [cells[j :: len(layout)] for j in range(len(layout))], self._ignored)
        texts = (rows[name] for name in self._echoed if layout.get(name) is str)
        if any((pc.max(pc.binary_length(t)).as_py() or 0) > base.MAX_ID_BYTES for t in texts):
            return None
        return None if _has_blank_row(rows) else rows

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
            return _piece(run, _batch(layout, columns, self._ignored), unreadable)

        for i, (offset, value) in enumerate(zip(messages.offsets, messages.values, strict=True)):
            try:
                fields, kinds = self._read(value)
            except UnreadableError as error:
                unreadable.append(Unreadable(messages.partition, offset, value, error.reject))
                continue
            widened = _widened(layout, kinds)
            if widened is None or len(widened) * len(objects) > base.PIECE_CELLS:
                yield piece(offset)
                widened, objects, kept, unreadable = kinds, [], [], []
            layout = widened
            objects.append(fields)
            kept.append(i)
        known = _widened(self._layout, layout)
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
                fields[name] = cell if cell in _INT64 else str(cell)
            elif kind is int:
                fields[name] = float(cell) if cell.bit_length() < 1024 else float("inf")
        for name in self._echoed:
            if isinstance(fields.get(name), str):
                base.check_id_length(name, len(fields[name].encode()))
        ignored = self._ignored
        if all(cell is None or name in ignored for name, cell in fields.items()):
            raise UnreadableError("empty", "the message holds no value")
        return fields, {n: object if n in ignored else type(c) for n, c in fields.items()}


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


def _widened(layout: Layout, kinds: Layout) -> Layout | None:
    """Return a layout that holds both, or None if some column would have two types."""
    if kinds.items() <= layout.items():
        return layout
    added = {}
    for name, kind in kinds.items():
        if (known := layout.get(name)) is None or (known is _NOTHING and kind is not _NOTHING):
            added[name] = kind
        elif kind not in (known, _NOTHING):
            return None
    return layout | added


@lru_cache(maxsize=32)
def _record_type(columns: tuple[tuple[str, Any], ...]) -> Any:
    return msgspec.defstruct(
        "Record",
        [(f"f{j}", kind, None) for j, (_, kind) in enumerate(columns)],
        rename={f"f{j}": name for j, (name, _) in enumerate(columns)},
        forbid_unknown_fields=True,
        omit_defaults=True,
        gc=False,
    )


@lru_cache(maxsize=32)
def _decoder(columns: tuple[tuple[str, type], ...]) -> Any:
    def optional(kind: type) -> Any:
        if kind is object:
            return float | str | bool | None
        return None if kind is _NOTHING else _FIELD_TYPES.get(kind, kind) | None

    return msgspec.json.Decoder(_record_type(tuple((n, optional(k)) for n, k in columns)))


def _batch(layout: Layout, columns: Sequence[Sequence[Any]], ignored: set[str]) -> pa.RecordBatch:
    arrays = {
        name: pa.array(cells, _ARROW_TYPES[kind])
        for (name, kind), cells in zip(layout.items(), columns, strict=True)
        if name not in ignored
    }
    return pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))


def _has_blank_row(rows: pa.RecordBatch) -> bool:
    if any(column.null_count == 0 for column in rows.columns):
        return False
    blank = np.ones(rows.num_rows, bool)
    for column in rows.columns:
        blank &= column.is_null().to_numpy(zero_copy_only=False)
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
