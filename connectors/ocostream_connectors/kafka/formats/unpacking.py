"""How large an Arrow message would become, found before it is unpacked.

A message's size bounds nothing: compression, dictionaries and null columns all hold much in little.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ocostream_connectors.kafka.formats.base import UnreadableError

MAX_UNPACKED_BYTES = 64 << 20
MAX_ROWS = 1 << 20

# Field numbers in Arrow's Message.fbs, which pyarrow offers no way to read.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3


def check_declared(value: bytes) -> None:
    """Refuse a stream whose buffers say that they decompress past the limit."""
    total = 0
    for message in pa.ipc.MessageReader.open_stream(value):
        if message.metadata_version < pa.ipc.MetadataVersion.V5:
            raise UnreadableError("malformed", "the stream predates Arrow 1.0; write it anew")
        if message.type in ("record batch", "dictionary"):
            try:
                total += _unpacked_size(message)
            except struct.error:
                raise UnreadableError("malformed", "a buffer lies outside the message") from None
    _check(total)


def check_cells(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        detail = f"the message has {rows:,} rows; the limit is {MAX_ROWS:,}"
        raise UnreadableError("too_large", detail)
    _check(8 * rows * columns)


def check_expanded(columns: Iterable[pa.Array]) -> None:
    """Refuse columns that pass the limit once each row has its own copy of its value."""
    _check(sum(pc.sum(_lengths(column)).as_py() or 0 for column in columns))


def _lengths(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _lengths(column.dictionary).take(column.indices)
    if pa.types.is_string_view(kind):  # a view is 16 bytes, and starts with its length
        views = np.frombuffer(column.buffers()[1] or b"", np.uint32, 4 * len(column))
        return pa.array(views[::4], mask=column.is_null().to_numpy(zero_copy_only=False))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pc.binary_length(column)
    return pa.repeat(0, len(column))  # numbers are counted as cells


def _check(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        detail = f"the message unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}"
        raise UnreadableError("too_large", detail)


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
