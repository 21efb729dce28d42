"""One input partition's messages, from their fetching until they are handed to a shard's task."""

from __future__ import annotations

import functools
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ocostream.arrow.buffers import Mask, to_arrow
from ocostream.schema.batch.flat import FlatBatch
from ocostream.schema.event.values import MICROSECONDS
from ocostream.schema.names import AT_HOME, PARTITION
from ocostream.stream import Job
from ocostream.stream.process.roles import find_labels
from ocostream_connectors.kafka.clients.interface import BrokerError, Messages, Partition
from ocostream_connectors.kafka.formats import DecodedRows, format_of
from ocostream_connectors.kafka.state.layout import Position
from ocostream_connectors.kafka.topology import Topology

_FULL_BYTES = 16 << 20


class NextRows(NamedTuple):
    """An inbox's next rows."""

    decoded: DecodedRows
    is_label: Mask
    ranks: NDArray[np.int64]
    """Never decreasing. Rows of different partitions go in the order of these."""
    arrived: float


class Inbox:
    def __init__(
        self, topology: Topology, partition: Partition, start: Position, shard: int
    ) -> None:
        self.partition = partition
        self.position = start
        """Everything before this was handed over."""
        self.fetched = start.offset
        self.ends: deque[int] = deque(maxlen=2)
        """The partition's end offset, as of the last two times that it was asked for."""
        self.reached = np.iinfo(np.int64).min
        """The rank of the last row decoded."""
        self._job = topology.job
        self._format = format_of(topology.job, topology.settings, partition.topic)
        self._holds_events = partition.topic == topology.topics.events
        self._holds_labels = partition.topic == topology.topics.labels
        self._shard, self._merges = shard, len(topology.inputs(shard)) > 1
        self.is_shared = topology.is_shared(partition.topic)
        self._is_home = topology.is_home(shard, partition)
        # Decoding waits its turn, because a message can unpack to far more than its size.
        self._waiting: deque[tuple[Iterator[NextRows], int]] = deque()
        self._head: NextRows | None = None

    @property
    def is_behind(self) -> bool:
        return not self.ends or self.fetched < self.ends[-1]

    @property
    def has_more(self) -> bool:
        """Whether messages are known to follow the head."""
        return self.is_behind or bool(self._head and self._head.decoded.end < self.fetched)

    @property
    def is_empty(self) -> bool:
        return self.position.offset >= self.fetched

    @property
    def lag(self) -> int:
        return max(0, self.ends[-1] - self.position.offset) if self.ends else 0

    @property
    def has_backlog(self) -> bool:
        """Whether messages that were there at the older of `ends` are still not processed."""
        return bool(self.ends) and self.position.offset < self.ends[0]

    @property
    def is_full(self) -> bool:
        return sum(size for _, size in self._waiting) > _FULL_BYTES

    def add(self, messages: Messages, others: Sequence[Inbox] = ()) -> None:
        """Take messages, also for other shards' inboxes of the partition."""
        size = sum(map(len, filter(None, messages.values))) if self._merges else 0
        read = functools.partial(self._read, time.monotonic())
        # The first run is nearly always the only one, so it is decoded once for them all.
        first = functools.cache(lambda: next(read(messages)))
        for inbox in (self, *others):
            if messages.position > inbox.fetched:
                inbox.fetched = messages.position
                runs = _runs(messages, first, read) if others else read(messages)
                inbox._waiting.append((runs, size))

    def head(self) -> NextRows | None:
        while self._head is None and self._waiting:
            try:
                run = next(self._waiting[0][0], None)
            except BrokerError:  # decoding needs a service that is down, so fetch it all again
                self._waiting.clear()
                self.fetched = self.position.offset
                raise
            if run is None:
                self._waiting.popleft()
            elif run.decoded.end > self.position.offset:
                self._head = self._marked(self._without_rows_done(run))
                self.reached = int(run.ranks[-1]) if len(run.ranks) else self.reached
        return self._head

    def take(self, head: NextRows, count: int) -> NextRows:
        """Hand over the first `count` rows of the head."""
        if count == len(head.ranks):
            self._head, self.position = None, Position(head.decoded.end)
            return head
        taken, rest = head.decoded.split(count)
        self._head = NextRows(rest, head.is_label[count:], head.ranks[count:], head.arrived)
        self.position = Position(int(rest.offsets[0]), int(rest.row_numbers[0]))
        return NextRows(taken, head.is_label[:count], head.ranks[:count], head.arrived)

    def _without_rows_done(self, run: NextRows) -> NextRows:
        """A partition is fetched from where the slowest of its shards stands."""
        (offset, rows), decoded = self.position, run.decoded
        start, stop = decoded.offsets.searchsorted([offset, offset + 1])
        rest = slice(min(start + rows, stop), None)
        unreadable = [m for m in decoded.unreadable if self._is_home and m.offset >= offset]
        decoded = decoded.part(rest) if rest.start else decoded
        decoded = decoded._replace(unreadable=unreadable)
        return NextRows(decoded, run.is_label[rest], run.ranks[rest], run.arrived)

    def _marked(self, run: NextRows) -> NextRows:
        """Add what differs from shard to shard."""
        decoded, count = run.decoded, len(run.ranks)
        if self._job.labels and self._job.columns.key == PARTITION:
            # A label need not be in its event's partition.
            decoded = _replaced(decoded, PARTITION, to_arrow(np.full(count, self._shard)))
        if AT_HOME in decoded.rows.schema.names:  # no message may set it
            decoded = decoded._replace(rows=decoded.rows.drop_columns(AT_HOME))
        if self.is_shared and count:
            marks = to_arrow(np.full(count, self._is_home))
            decoded = decoded._replace(rows=decoded.rows.append_column(AT_HOME, marks))
        return run._replace(decoded=decoded)

    def _read(self, arrived: float, messages: Messages) -> Iterator[NextRows]:
        return (self._describe(decoded, arrived) for decoded in self._format.decode(messages))

    def _describe(self, decoded: DecodedRows, arrived: float) -> NextRows:
        if not self._holds_labels:
            # An event's target is then only a placeholder, such as an unset Protobuf field.
            decoded = _replaced(decoded, self._job.columns.target, pa.nulls(len(decoded.rows)))
        is_label = np.full(len(decoded.offsets), not self._holds_events)
        if self._holds_events and self._holds_labels:
            is_label = find_labels(self._job, decoded.rows)
        ranks = decoded.offsets
        if self._merges and len(ranks):
            # At equal times labels go first, as in a backtest.
            ranks = 2 * _monotonic(_times(self._job, decoded, is_label)) + self._holds_events
        return NextRows(decoded, is_label, ranks, arrived)


def rank_at(seconds: float) -> int:
    """Return the rank of a time in seconds since 1970."""
    return 2 * int(seconds * MICROSECONDS)


def _runs(
    messages: Messages,
    first: Callable[[], NextRows],
    read: Callable[[Messages], Iterator[NextRows]],
) -> Iterator[NextRows]:
    yield first()
    if (end := first().decoded.end) < messages.position:
        yield from read(messages.between(bisect_left(messages.offsets, end), len(messages.offsets)))


def _replaced(decoded: DecodedRows, name: str, column: pa.Array) -> DecodedRows:
    rows, place = decoded.rows, decoded.rows.schema.get_field_index(name)
    return decoded if place < 0 else decoded._replace(rows=rows.set_column(place, name, column))


def _times(job: Job, decoded: DecodedRows, is_label: Mask) -> NDArray[np.int64]:
    written: NDArray[np.int64] = decoded.stamps.clip(0, 2**47) * 1000
    event_time, label_time = job.columns.time, job.labels.time if job.labels else job.columns.time
    if not (event_time and label_time):
        return written
    batch, times = FlatBatch(decoded.rows, job.selector), np.empty_like(written)
    for name, rows in ((event_time, ~is_label), (label_time, is_label)):
        if rows.any():
            np.copyto(times, batch.times(name)[0], where=rows)
    # Nothing happens after it is written: a time in the future must not hold up its partition.
    return np.asarray(np.minimum(times, written))


def _monotonic(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return times that never decrease, and that no single wrong time moves."""
    following = np.append(times[1:], times[-1])
    return np.asarray(np.maximum.accumulate(np.minimum(times, following)))
