"""Turn a shard's partitions, which share no order, into one series of batches ordered by time."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ocostream.arrow.concatenation import concatenate, shared_types
from ocostream.stream import Batch
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.formats import DecodedRows
from ocostream_connectors.kafka.state.layout import Position
from ocostream_connectors.kafka.worker.inbox import Inbox, NextRows, rank_at

_LIVE_SECONDS = 60


class Origin(NamedTuple):
    """Where a batch came from."""

    positions: Mapping[Partition, Position]
    """Where the input stands once the batch is done."""
    sources: Sequence[DecodedRows] = ()
    order: NDArray[np.int64] | None = None
    """For each row, its place among the rows of `sources`, laid end to end."""
    made: float = 0.0
    """The thread's CPU time when the batch was made, from which its processing is timed."""

    def locate(self, row: int) -> tuple[DecodedRows, int]:
        place = row if self.order is None else int(self.order[row])
        for decoded in self.sources:
            if place < len(decoded.offsets):
                return decoded, place
            place -= len(decoded.offsets)
        raise IndexError(row)


class Merge:
    def __init__(self, shard: str, inboxes: Sequence[Inbox], wait: float) -> None:
        self._shard = shard
        self._inboxes = inboxes
        self._wait = wait

    def empty_batch(self) -> Batch:
        return Batch(pa.record_batch({}), shard=self._shard, origin=self._origin([]))

    def next_batch(self, draining: bool = False) -> Batch | None:
        """Return the rows that can go now. If `draining`, do not wait for messages to be sent."""
        heads = {inbox: head for inbox in self._inboxes if (head := inbox.head())}
        for inbox, head in heads.items():
            if len(head.ranks) == 0 or len(self._inboxes) == 1:
                return self._batch([inbox.take(head, len(head.ranks))])
        if not heads:
            return None
        horizon = self._horizon(heads, draining)
        counts = {i: int(h.ranks.searchsorted(horizon, "right")) for i, h in heads.items()}
        ready = {inbox: heads[inbox] for inbox, count in counts.items() if count}
        if len(ready) > 1 and shared_types(head.decoded.rows for head in ready.values()) is None:
            first, second, *_ = sorted(ready, key=lambda inbox: ready[inbox].ranks[0])
            counts[first] = int(ready[first].ranks.searchsorted(ready[second].ranks[0], "right"))
            ready = {first: ready[first]}
        taken = [inbox.take(head, counts[inbox]) for inbox, head in ready.items()]
        return self._batch(taken) if taken else None

    def _horizon(self, heads: Mapping[Inbox, NextRows], draining: bool) -> int:
        """Return the rank that no partition is still expected to go below."""
        lasts = [int(head.ranks[-1]) for head in heads.values()]
        waited = time.monotonic() - min(head.arrived for head in heads.values())
        # Live rows are predicted at once. Old ones are a replay, whose other half may follow.
        is_live = min(lasts) > rank_at(time.time() - _LIVE_SECONDS)
        patient = not (draining or is_live or waited >= self._wait)
        unfinished = (inbox for inbox in self._inboxes if patient or inbox.has_more)
        return min([max(lasts), *(inbox.reached for inbox in unfinished)])

    def _batch(self, heads: Sequence[NextRows]) -> Batch:
        sources = [head.decoded for head in heads]
        rows, is_label, stamps, order = sources[0].rows, heads[0].is_label, sources[0].stamps, None
        if len(heads) > 1:
            order = np.concatenate([head.ranks for head in heads]).argsort(kind="stable")
            rows = concatenate([decoded.rows for decoded in sources]).take(order)
            is_label = np.concatenate([head.is_label for head in heads])[order]
            stamps = np.concatenate([decoded.stamps for decoded in sources])[order]
        unreadable = [message.reject for decoded in sources for message in decoded.unreadable]
        origin = self._origin(sources)._replace(order=order, made=time.thread_time())
        return Batch(rows, is_label, self._shard, unreadable, stamps=stamps, origin=origin)

    def _origin(self, sources: Sequence[DecodedRows]) -> Origin:
        return Origin({inbox.partition: inbox.position for inbox in self._inboxes}, sources)
