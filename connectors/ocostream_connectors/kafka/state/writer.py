"""Decide what a commit stores: a journal entry, a snapshot, or both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from ocostream.checkpoint import State
from ocostream.stream import Batch, Task
from ocostream_connectors.kafka.state import journal
from ocostream_connectors.kafka.state.layout import (
    JOURNAL,
    MANIFEST_KEY,
    Changes,
    ChunkIndex,
    Manifest,
)

LEAST_JOURNAL_BYTES = 1 << 20
REPLAY_SECONDS = 10.0
# A snapshot takes about 0.02 s a megabyte, so this keeps snapshots under a fifth of the work.
_REPLAY_SECONDS_A_BYTE = 0.1 / 1e6
# Replay joins small batches, so their measured time, which is nearly all overhead, is capped.
_SMALL_BATCH_ROWS, _SECONDS_A_ROW, _SECONDS_AN_ENTRY = 256, 50e-6, 100e-6
_QUICK_SNAPSHOT_BYTES = 8 << 20


def replacing(index: ChunkIndex, task: Task | None, manifest: Manifest | None) -> Changes:
    """Return the records that replace all that a partition holds, which may be damaged."""
    erased = index.erase()
    if manifest is None:
        return erased | {MANIFEST_KEY: None}
    stored = StateWriter(index, None).changes(task, manifest) if task else index.seal(manifest)
    return erased | stored


class StateWriter:
    """Turns a shard's batches into records. `last` is the stored state that its task carries on.

    A snapshot is due once the journal is as large as the last one, or slow to replay. Entries are
    numbered anew after each, so that their keys are reused and no tombstones pile up.
    """

    def __init__(self, index: ChunkIndex, last: Manifest | None) -> None:
        self._index = index
        self._journal = range(*last.journal) if last else range(0)
        self._replay_seconds = last.replay_seconds if last else 0.0
        self._journal_bytes = sum(index.part_size(f"{JOURNAL}{n}") for n in self._journal)
        self._batches: list[Batch] | None = [] if last else None  # None: a snapshot alone is due
        self._batch_bytes = 0
        self._wants_snapshot = self._has_written_all = False

    @property
    def needs_snapshot(self) -> bool:
        return self._batches is None

    def request_quick_snapshot(self) -> bool:
        """Make the next commit a snapshot, if there is a journal and that takes only a moment."""
        has_rows = bool(self._journal or self._batches)
        self._wants_snapshot = has_rows and self._snapshot_bytes <= _QUICK_SNAPSHOT_BYTES
        return self._wants_snapshot

    def add(self, batch: Batch, seconds: float) -> None:
        """Note a batch that the task took, in about this long."""
        rows = len(batch.rows)
        if self._batches is None or not (rows or batch.unreadable):
            return
        self._batches.append(replace(batch, origin=None))
        self._batch_bytes += batch.rows.nbytes
        is_small = rows < _SMALL_BATCH_ROWS
        self._replay_seconds += min(seconds, rows * _SECONDS_A_ROW) if is_small else seconds
        if self._batch_bytes > max(self._snapshot_bytes, LEAST_JOURNAL_BYTES):
            self._batches = None

    def changes(self, task: Task, manifest: Manifest) -> Changes:
        """Return the records of a commit. If it then fails, this writer must not be used again."""
        batches, follows, changes = self._batches, self._index.digest, Changes()
        if batches is None or self._is_snapshot_due():
            # Entry 0 is already in the snapshot. It is for followers, which need not reload then.
            first = None if batches is None else journal.encode(batches)
            changes = self._index.update({f"{JOURNAL}0": first}) | self._snapshot(task)
            self._journal, self._journal_bytes, self._replay_seconds = range(1, 1), 0, 0.0
        elif batches:
            name, entry = f"{JOURNAL}{self._journal.stop}", journal.encode(batches)
            changes = self._index.update({name: entry})
            self._journal = range(self._journal.start, self._journal.stop + 1)
            self._journal_bytes += self._index.part_size(name)
            self._replay_seconds += _SECONDS_AN_ENTRY * len(entry["runs"])
        self._batches, self._batch_bytes, self._wants_snapshot = [], 0, False
        manifest = msgspec.structs.replace(
            manifest,
            journal=(self._journal.start, self._journal.stop),
            follows=follows if batches is not None and changes else None,
            replay_seconds=self._replay_seconds,
        )
        return changes | self._index.seal(manifest)

    @property
    def _snapshot_bytes(self) -> int:
        return self._index.size - self._journal_bytes

    def _is_snapshot_due(self) -> bool:
        size = self._snapshot_bytes
        return (
            self._wants_snapshot
            or self._journal_bytes >= max(size, LEAST_JOURNAL_BYTES)
            or self._replay_seconds >= max(REPLAY_SECONDS, size * _REPLAY_SECONDS_A_BYTE)
        )

    def _snapshot(self, task: Task) -> Changes:
        parts: Mapping[str, State | None] = task.changed_parts()
        spent = {f"{JOURNAL}{n}" for n in self._journal}
        if not self._has_written_all:
            # A task that followed the topic cannot know what differs from the stored snapshot.
            parts, self._has_written_all = task.parts(), True
            spent = set(self._index.part_names()) - parts.keys()
        deletions = self._index.update(dict.fromkeys(spent - {f"{JOURNAL}0"}))
        return deletions | self._index.update(parts)
