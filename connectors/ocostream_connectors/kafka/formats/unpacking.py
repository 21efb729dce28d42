"""How large an Arrow message would become, found before it is unpacked.

A message's size bounds nothing: compression, dictionaries and null columns all hold much in little.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream.arrow.buffers import to_arrow
from ocostream.arrow.columns import numbers_of, plain
from ocostream.schema.rejects import RejectError

MAX_UNPACKED_BYTES = 64 << 20
MAX_ROWS = 1 << 20

# Field numbers in Arrow's Message.fbs, which pyarrow offers no way to read.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3


def check_declared(value: bytes) -> None:
    """Refuse a stream whose buffers say that they decompress past the limit."""
    total = 0
    for message in pa.ipc.MessageReader.open_stream(value):
        if message.metadata_version < pa.ipc.MetadataVersion.V5:
            raise RejectError("malformed", "the stream predates Arrow 1.0; write it anew")
        if message.type in ("record batch", "dictionary"):
            try:
                total += _unpacked_size(message)
            except struct.error:
                raise RejectError("malformed", "a buffer lies outside the message") from None
    _check(total)


def check_cells(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        detail = f"the message has {rows:,} rows; the limit is {MAX_ROWS:,}"
        raise RejectError("too_large", detail)
    _check(8 * rows * columns)


def check_expanded(columns: Iterable[pa.Array]) -> None:
    """Refuse columns that pass the limit once each row has its own copy of its value."""
    _check(int(sum(_sizes(column).sum() for column in columns)))


def _sizes(column: pa.Array) -> Any:
    """Return the bytes of each row, counting at least 8."""
    kind, count = column.type, len(column)
    _check(8 * count)
    if isinstance(column, pa.ExtensionArray):
        return _sizes(column.storage)
    if isinstance(column, pa.DictionaryArray):
        sizes = to_arrow(_sizes(column.dictionary)).take(column.indices)
    elif isinstance(column, pa.RunEndEncodedArray):
        sizes = plain(column.from_arrays(column.run_ends, to_arrow(_sizes(column.values))))
    elif isinstance(column, pa.StructArray):
        return sum(map(_sizes, column.flatten()), np.zeros(count))
    elif isinstance(column, pa.UnionArray):
        parts = map(column.field, range(kind.num_fields))
        return np.full(count, 8.0 + sum(_sizes(part).max(initial=0) for part in parts))
    elif isinstance(column, pa.FixedSizeListArray):
        return 8.0 + _sizes(column.values)[: count * kind.list_size].reshape(count, -1).sum(axis=1)
    elif pa.types.is_nested(kind):  # lists, maps, and list views, whose rows may overlap
        before, starts = np.append(0.0, _sizes(column.values).cumsum()), np.asarray(column.offsets)
        stops = starts + np.asarray(column.sizes) if hasattr(column, "sizes") else starts[1:]
        return 8.0 + before.take(stops, mode="clip") - before.take(starts[:count], mode="clip")
    elif kind in (pa.string_view(), pa.binary_view()):  # a view starts with its length
        sizes = to_arrow(np.frombuffer(column.buffers()[1] or b"", np.uint32, 4 * count)[::4])
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or kind == pa.null():
        return np.full(count, 8.0)
    else:
        sizes = pc.binary_length(column)
    return np.fmax(numbers_of("", sizes), 8.0)


def _check(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        detail = f"the message unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}"
        raise RejectError("too_large", detail)


def _unpacked_size(message: pa.Message) -> int:
    metadata = bytes(message.metadata)
    batch = _follow(metadata, _number("<I", metadata, 0), _MESSAGE_HEADER)
    if batch and message.type == "dictionary":
        batch = _follow(metadata, batch, _DICTIONARY_DATA)
    if not batch or not (vector := _follow(metadata, batch, _BATCH_BUFFERS)):
        return 0
    spans = struct.unpack_from(f"<{2 * _number('<I', metadata, vector)}Q", metadata, vector + 4)
    starts, lengths = spans[::2], spans[1::2]
    if not _follow(metadata, batch, _BATCH_COMPRESSION):
        return sum(lengths)  # not the body's size, since buffers may overlap
    # A compressed buffer starts with its full length, or with -1 if it was left as it is.
    body = memoryview(message.body or b"")
    sized = ((start, length) for start, length in zip(starts, lengths, strict=True) if length)
    return sum(max(_number("<q", body, min(start, len(body))), n) for start, n in sized)


def _follow(metadata: bytes, table: int, field: int) -> int | None:
    """Return the position that a field of a FlatBuffers table points to, if it is set."""
    layout = table - _number("<i", metadata, table)
    entry = 4 + 2 * field
    if entry >= _number("<H", metadata, layout):
        return None
    place = _number("<H", metadata, layout + entry)
    return table + place + _number("<I", metadata, table + place) if place else None


def _number(layout: str, data: bytes | memoryview, position: int) -> int:
    return int(struct.unpack_from(layout, data, position)[0])
