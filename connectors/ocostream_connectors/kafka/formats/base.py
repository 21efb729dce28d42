"""What the message formats share: their interface, their result and their limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ocostream.stream import Reject
from ocostream_connectors.kafka.clients.interface import Messages, Partition

MAX_MESSAGE_BYTES = 1 << 20

Parse = Callable[[bytes], Any]
"""Returns what a message holds, or raises `RejectError`."""


class Unreadable(NamedTuple):
    partition: Partition
    offset: int
    original: bytes | None
    reject: Reject


class DecodedRows(NamedTuple):
    """The rows of consecutive messages of one partition. Each array has an entry a row."""

    partition: Partition
    rows: pa.RecordBatch
    offsets: NDArray[np.int64]
    row_numbers: NDArray[np.int64]
    """Which row of its message each is."""
    stamps: NDArray[np.int64]
    originals: Sequence[bytes | None] | None
    """The messages, where each is one row."""
    unreadable: Sequence[Unreadable]
    end: int
    """The offset to read next, once all this is done."""

    def split(self, count: int) -> tuple[DecodedRows, DecodedRows]:
        """Return the first `count` rows and the rest, of which there must be some."""
        end = int(self.offsets[count])
        before = [message for message in self.unreadable if message.offset < end]
        return (
            self.part(slice(count))._replace(unreadable=before, end=end),
            self.part(slice(count, None))._replace(unreadable=self.unreadable[len(before) :]),
        )

    def part(self, rows: slice) -> DecodedRows:
        return self._replace(
            rows=self.rows[rows],
            offsets=self.offsets[rows],
            row_numbers=self.row_numbers[rows],
            stamps=self.stamps[rows],
            originals=self.originals and self.originals[rows],
        )


class Format(Protocol):
    def decode(self, messages: Messages) -> Iterator[DecodedRows]:
        """Yield rows at least once, in runs of bounded size. No content makes this raise.

        It raises `BrokerError` while a schema registry that it needs is down.
        """

    def encode(self, rows: pa.RecordBatch, always: tuple[str, ...] = ()) -> list[bytes]:
        """Return the messages that hold `rows`, in order, with even the nulls of `always`."""
