"""The one loop behind the backtest, the demo and the service."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ocostream.stream.running.ports import (
    Assigned,
    Batch,
    Listener,
    Revoked,
    ShardLostError,
    Source,
)

Interval = float | Callable[[str], float]


def run(source: Source, listeners: Sequence[Listener] = (), commit_every: Interval = 1.0) -> None:
    """Move batches from `source` through their tasks to their sinks, until the source ends.

    A shard commits `commit_every` seconds after its first uncommitted batch, when it is revoked,
    and at the end. `commit_every` may be a function of the shard, asked anew each time.
    If anything raises, nothing more is committed.
    """
    shards = _Shards(listeners, commit_every)
    for item in source:
        match item:
            case Assigned():
                shards.assign(item)
            case Batch():
                shards.process(item)
            case Revoked():
                shards.revoke(item)
        shards.commit_due(time.monotonic())
    shards.commit_due(float("inf"))


class _Shards:
    """The shards that this process runs, and since when each has uncommitted batches."""

    def __init__(self, listeners: Sequence[Listener], commit_every: Interval) -> None:
        self._listeners = listeners
        self._interval = commit_every if callable(commit_every) else lambda _: commit_every
        self._running: dict[str, Assigned] = {}
        self._open_since: dict[str, float] = {}

    def assign(self, assigned: Assigned) -> None:
        self._drop(assigned.shard)
        self._running[assigned.shard] = assigned
        for listener in self._listeners:
            listener.on_assign(assigned.shard, assigned.task)

    def process(self, batch: Batch) -> None:
        shard = self._running.get(batch.shard)
        if shard is None:  # read before the shard was lost; its next owner reads it again
            return
        started = time.monotonic()
        self._open_since.setdefault(batch.shard, started)
        shard.task.count_rejects(batch.unreadable)
        outcome = shard.task.process(batch.rows, batch.is_label, batch.stamps, batch.foresight)
        with self._dropping_if_lost(batch.shard):
            shard.sink.write(batch, outcome)
            seconds = time.monotonic() - started
            for listener in self._listeners:
                listener.on_batch(shard.task, batch, outcome, seconds)

    def revoke(self, revoked: Revoked) -> None:
        if revoked.commit and revoked.shard in self._open_since:
            self._commit(revoked.shard)
        self._drop(revoked.shard)

    def commit_due(self, now: float) -> None:
        for name in [
            name for name, since in self._open_since.items() if since + self._interval(name) <= now
        ]:
            self._commit(name)

    def _commit(self, name: str) -> None:
        shard = self._running[name]
        del self._open_since[name]
        with self._dropping_if_lost(name):
            shard.sink.commit(shard.task)
            if self._listeners:
                status = shard.task.status()
                for listener in self._listeners:
                    listener.on_commit(name, status)

    def _drop(self, name: str) -> None:
        self._open_since.pop(name, None)
        if self._running.pop(name, None):
            for listener in self._listeners:
                listener.on_drop(name)

    @contextmanager
    def _dropping_if_lost(self, name: str) -> Iterator[None]:
        try:
            yield
        except ShardLostError:
            self._drop(name)
