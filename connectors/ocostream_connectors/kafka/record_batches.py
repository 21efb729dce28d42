"""Read one of kafka-python's record batches a field at a time.

Its own reader makes three objects of each message, which took over half of a worker's time.
"""

from __future__ import annotations

from itertools import chain
from typing import Any, NamedTuple

from kafka.errors import CorruptRecordError

from ocostream_connectors.kafka.python_internals import record_bytes


class Fields(NamedTuple):
    offsets: list[int]
    stamps: list[int]
    keys: list[bytes | None]
    values: list[bytes | None]
    headers: list[Any]


def fields_of(batch: Any, reads_headers: bool) -> Fields:
    if reads_headers or batch.magic < 2:
        records = list(batch)
        names = "offset", "timestamp", "key", "value", "headers"
        fields = Fields(*([getattr(record, name) for record in records] for name in names))
        return fields if reads_headers else fields._replace(headers=[])
    try:
        return _without_headers(batch)
    except IndexError:
        raise CorruptRecordError("a record runs past the end of its batch") from None


def joined(batches: list[Fields]) -> Fields:
    return Fields(*([*chain(*parts)] for parts in zip(_none(), *batches, strict=True)))


def _none() -> Fields:
    return Fields([], [], [], [], [])


def _without_headers(batch: Any) -> Fields:
    """A record is its length, a spare byte, two deltas, a key, a value and then its headers."""
    data, end = record_bytes(batch), 0
    offsets, stamps, keys, values, _ = fields = _none()
    first_offset, first_stamp = batch.base_offset, batch.first_timestamp
    for _ in range(batch.records_count):
        length, at = _varint(data, end)
        end = at + length
        stamp, at = _varint(data, at + 1)
        offset, at = _varint(data, at)
        stamps.append(first_stamp + stamp)
        offsets.append(first_offset + offset)
        for found in (keys, values):
            size, at = _varint(data, at)
            found.append(None if size < 0 else data[at : (at := at + size)])
        if at >= end:
            raise CorruptRecordError("a record is longer than it says")
    if end != len(data):
        raise CorruptRecordError("a batch does not end with its last record")
    if batch.timestamp_type == batch.LOG_APPEND_TIME:
        stamps[:] = [batch.max_timestamp] * len(stamps)
    return fields


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return a zigzag number, written seven bits a byte, and the place after it."""
    byte = data[at]
    bits, shift = byte & 0x7F, 7
    while byte > 0x7F:
        at += 1
        byte = data[at]
        bits |= (byte & 0x7F) << shift
        shift += 7
    return (bits >> 1) ^ -(bits & 1), at + 1
