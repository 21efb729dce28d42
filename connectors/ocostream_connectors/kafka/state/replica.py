"""A copy of one shard's task, built from its state partition and kept up with it."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from ocostream.checkpoint import State
from ocostream.stream import Task
from ocostream_connectors.kafka.clients.cluster import Topic
from ocostream_connectors.kafka.clients.interface import Messages, Partition
from ocostream_connectors.kafka.state import journal
from ocostream_connectors.kafka.state.layout import JOURNAL, MANIFEST_KEY, Manifest, StateRecords

_ROWS_UNDER_LOCK = 1024


class Replica:
    """Takes a state partition's messages in order, and applies them a whole commit at a time.

    Compaction can remove records ahead of a slow reader. The digest shows that, as a
    `CheckpointError`, and the partition must then be read again by a new replica.
    """

    def __init__(self, partition: Partition, topic: Topic, start: int) -> None:
        self.records = StateRecords(partition)
        self.topic = topic
        self.start = self.position = start
        self._incomplete: list[tuple[int, bytes, bytes | None]] = []
        self._task: Task | None = None
        self._entries: list[State] = []
        self._digest: str | None = None  # of the state that the task and those entries add up to

    def add(self, messages: Messages, end: int = 0) -> None:
        """`end` is an offset that will be read up to before the records are used."""
        for offset, key, value in zip(
            messages.offsets, messages.keys, messages.values, strict=True
        ):
            if key:
                self._incomplete.append((offset, key, value))
            if key == MANIFEST_KEY:
                self.apply_before(offset + 1)
        if self._digest is None:  # compaction leaves no manifests between a snapshot's chunks
            self.apply_before(end)
        self.position = max(self.position, messages.position)

    def apply_before(self, end: int) -> None:
        """Apply the records before `end`, which is not inside a transaction."""
        due = [record for record in self._incomplete if record[0] < end]
        del self._incomplete[: len(due)]
        for _, key, value in due:
            self.records.put(key, value)
        if due and self._digest is not None:
            self._follow(self.records.manifest())

    def task(self, lock: AbstractContextManager[object] | None = None) -> Task | None:
        """Return the task as of the last commit, under the job that it was stored with.

        That is the task returned before, changed only under `lock`, or else a new one.
        """
        if self._digest is None:
            return self._restore()
        entries, self._entries = self._entries, []
        for batch in journal.joined(journal.decode(entries), _ROWS_UNDER_LOCK):
            assert self._task
            with lock or nullcontext():
                journal.replay(self._task, batch)
        return self._task

    def _follow(self, manifest: Manifest | None) -> None:
        if manifest and manifest.has_our_rules and manifest.follows == self._digest:
            self._entries.append(self.records.part(f"{JOURNAL}{manifest.journal[1] - 1}"))
            self._digest = manifest.digest
        elif not manifest or manifest.digest != self._digest:
            self._task, self._entries, self._digest = None, [], None

    def _restore(self) -> Task | None:
        manifest = self.records.manifest()
        if not manifest or not (parts := self.records.snapshot()):
            return None
        task = Task.restore(None, parts)
        for batch in journal.joined(journal.decode(map(self.records.part, manifest.entries))):
            journal.replay(task, batch)
        self._task, self._digest = task, manifest.digest
        return task
