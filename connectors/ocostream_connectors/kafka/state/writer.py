"""Decide what a commit stores: a journal entry, a share of a snapshot, or both."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import msgspec

from ocostream.stream import Batch, Task
from ocostream.stream.state.parts import PartReader
from ocostream_connectors.kafka.state import journal
from ocostream_connectors.kafka.state.layout import (
    JOURNAL,
    MANIFEST_KEY,
    Changes,
    Chunk,
    ChunkIndex,
    Manifest,
)

LEAST_JOURNAL_BYTES = 1 << 20
REPLAY_SECONDS = 10.0
SHARE_BYTES = 8 << 20
"""How much of a snapshot one commit takes."""

# A snapshot takes up to 0.02 s a megabyte, so a very large state has a longer journal.
_LARGE_BYTES, _REPLAY_SECONDS_A_BYTE = 500e6, 0.1 / 1e6
# How far the journal may grow during a snapshot, in parts of its limit: at once, and by the end.
_FIRST_GROWTH, _FURTHER_GROWTH = 0.05, 0.2
# Replay joins small batches, so their measured time, which is nearly all overhead, is capped.
_SMALL_BATCH_ROWS, _SECONDS_A_ROW, _SECONDS_AN_ENTRY = 256, 50e-6, 100e-6
_RANGE_APART = 10**9  # entries


def replacing(index: ChunkIndex, task: Task | None, manifest: Manifest | None) -> Changes:
    """Return the records that replace all that a partition holds, which may be damaged."""
    erased = index.erase()
    if manifest is None:
        return erased | {MANIFEST_KEY: None}
    stored = StateWriter(index, None).changes(task, manifest) if task else index.seal(manifest)
    return erased | stored


class Snapshot:
    """A task's parts as they were at one moment, handed out a share at a time."""

    def __init__(self, index: ChunkIndex, parts: dict[str, PartReader]) -> None:
        self.done = 0.0
        """The fraction of its parts that have been handed out."""
        self._chunks = self._cut(index, parts)

    def take(self, size: float) -> list[Chunk]:
        share = []
        while size > 0 and (chunk := next(self._chunks, None)):
            share.append(chunk)
            size -= len(chunk[1] or b"")
        return share

    def _cut(self, index: ChunkIndex, parts: dict[str, PartReader]) -> Iterator[Chunk]:
        for number, (name, read) in enumerate(parts.items()):
            self.done = number / len(parts)
            yield from index.cut(name, read())
        self.done = 1.0


class StateWriter:
    """Turns a shard's batches into records. `last` is the stored state that its task carries on.

    A snapshot is due once the journal is as large as the last one, or slow to replay. It is frozen
    at one commit and written over as many as it needs, while the journal goes on in a new range.
    The commit that completes it deletes the earlier ranges, whose keys are later reused.
    """

    def __init__(self, index: ChunkIndex, last: Manifest | None) -> None:
        self._index = index
        self._ranges = [*last.earlier, last.journal] if last else []
        self._replay_seconds = last.replay_seconds if last else 0.0
        self._journal_bytes = sum(map(index.part_size, last.entries)) if last else 0
        self._batches: list[Batch] = []
        self._batch_bytes = 0
        self.snapshot: Snapshot | None = None
        self._replay_seconds_saved = 0.0  # by that snapshot
        self._wants_whole_snapshot = last is None
        self._knows_changes = False  # a task that followed the topic cannot know what is stored

    @property
    def has_snapshot_to_write(self) -> bool:
        """Whether there is something to commit even without any rows."""
        return bool(self.snapshot or self._wants_whole_snapshot or self._index.draft)

    @property
    def is_snapshot_behind(self) -> bool:
        """Whether rows must wait for the next share, or the journal would grow too long."""
        grown = (self._replay_seconds - self._replay_seconds_saved) / self._replay_limit
        return self.snapshot is not None and (
            grown > _FIRST_GROWTH + self.snapshot.done * _FURTHER_GROWTH
        )

    @property
    def is_pressing(self) -> bool:
        """Whether a commit should not be put off."""
        return self.has_snapshot_to_write or self._replay_seconds >= self._replay_limit

    def request_quick_snapshot(self) -> bool:
        """Make the next commit a snapshot, if there is a journal and that takes only a moment."""
        has_rows = any(start < stop for start, stop in self._ranges) or self._batches
        is_quick = bool(has_rows) and self._snapshot_bytes <= SHARE_BYTES
        self._wants_whole_snapshot |= is_quick
        return is_quick

    def add(self, batch: Batch, seconds: float) -> None:
        """Note a batch that the task took, in about this long."""
        rows = len(batch.rows)
        if rows or batch.unreadable:
            self._batches.append(replace(batch, origin=None))
            self._batch_bytes += batch.rows.nbytes
            is_small = rows < _SMALL_BATCH_ROWS
            self._replay_seconds += min(seconds, rows * _SECONDS_A_ROW) if is_small else seconds

    def changes(self, task: Task, manifest: Manifest) -> Changes:
        """Return the records of a commit. If it then fails, this writer must not be used again."""
        index, follows, changes = self._index, self._index.digest, Changes()
        is_backlog = self._batch_bytes > max(self._snapshot_bytes, LEAST_JOURNAL_BYTES)
        is_journalled = bool(self._ranges)
        begins = self._wants_whole_snapshot or (not self.snapshot and self._is_snapshot_due())
        if begins:
            changes |= index.discard_draft()
            self._begin_snapshot(task)
        if snapshot := self.snapshot:
            share = snapshot.take(math.inf if self._wants_whole_snapshot else SHARE_BYTES)
            changes |= index.store(share, as_draft=snapshot.done < 1)
            if begins:
                self._begin_range(replaces_all=snapshot.done == 1)
                # A whole snapshot holds these rows, so their entry only spares followers a reload.
                is_journalled &= not (is_backlog and snapshot.done == 1)
        is_journalled &= bool(snapshot or self._batches)
        if is_journalled:
            changes |= self._append_entry()
        if snapshot and snapshot.done == 1:
            changes |= index.adopt_draft() | self._cut_journal()
        self._batches, self._batch_bytes = [], 0
        manifest = msgspec.structs.replace(
            manifest,
            earlier=tuple(self._ranges[:-1]),
            journal=self._ranges[-1],
            follows=follows if is_journalled else None,
            replay_seconds=self._replay_seconds,
        )
        return changes | index.seal(manifest)

    @property
    def _snapshot_bytes(self) -> int:
        return self._index.size - self._journal_bytes

    @property
    def _replay_limit(self) -> float:
        return REPLAY_SECONDS + max(self._snapshot_bytes - _LARGE_BYTES, 0) * _REPLAY_SECONDS_A_BYTE

    def _is_snapshot_due(self) -> bool:
        largest = max(self._snapshot_bytes, LEAST_JOURNAL_BYTES)
        return self.is_pressing or max(self._journal_bytes, self._batch_bytes) >= largest

    def _begin_snapshot(self, task: Task) -> None:
        is_whole = not self._knows_changes or self.snapshot is not None
        parts = task.freeze_parts(is_whole)
        for name in self._index.part_names() if is_whole else ():
            if not name.startswith(JOURNAL):
                parts.setdefault(name, lambda: None)
        # The last share keeps its plain keys. These parts tell release 0.2 to upgrade.
        parts |= {name: parts.pop(name) for name in ("job", "progress") if name in parts}
        self.snapshot, self._knows_changes = Snapshot(self._index, parts), True
        self._replay_seconds_saved = self._replay_seconds

    def _begin_range(self, *, replaces_all: bool) -> None:
        used = () if replaces_all else {start // _RANGE_APART for start, _ in self._ranges}
        start = _RANGE_APART * next(n for n in count() if n not in used)
        self._ranges.append((start, start))

    def _append_entry(self) -> Changes:
        start, stop = self._ranges[-1]
        name, entry = f"{JOURNAL}{stop}", journal.encode(self._batches)
        changes, self._ranges[-1] = self._index.update({name: entry}), (start, stop + 1)
        self._journal_bytes += self._index.part_size(name)
        self._replay_seconds += _SECONDS_AN_ENTRY * len(entry["runs"])
        return changes

    def _cut_journal(self) -> Changes:
        """Leave what came after the snapshot. A range's first entry stays only for followers."""
        start, stop = self._ranges[-1]
        kept = [f"{JOURNAL}{n}" for n in range(start, stop)]
        entries = {name for name in self._index.part_names() if name.startswith(JOURNAL)}
        self._ranges = [(start + 1, max(stop, start + 1))]
        self._journal_bytes = sum(map(self._index.part_size, kept[1:]))
        self._replay_seconds -= self._replay_seconds_saved
        self.snapshot, self._wants_whole_snapshot = None, False
        return self._index.update(dict.fromkeys(sorted(entries.difference(kept))))
