"""Ids in order of arrival, any of which can be found or removed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ocostream.checkpoint import State
from ocostream.compiler.arrays import Ints, Records
from ocostream.compiler.jit import compiled, kernel

NOWHERE = -1
BLOCK = (
    256  # entries are stored by their numbers, so that a commit writes only the blocks it changed
)

_ENTRY = np.dtype(
    (
        np.record,
        [
            ("id", np.int64),
            ("number", np.int64),  # it counts up for ever, while a position changes
            ("time", np.int64),  # the message's own
            ("arrival", np.int64),  # the clock's reading when its wait began
            ("wait", np.int64),
            ("label", np.float64),  # NaN until it comes
            ("weight", np.float64),  # what the label brought, or NaN
            ("older", np.int64),  # the position of the previous entry in the same bucket
            ("is_present", np.bool_),
            ("is_changed", np.bool_),  # since it was stored
            ("came_labelled", np.bool_),
            ("is_untaught", np.bool_),  # it may be measured, and must not be learnt
            ("is_stray", np.bool_),  # a label that another shard may have used
        ],
    ),
    align=True,
)
_CURSORS = np.dtype((np.record, [(name, np.int64) for name in ("first", "stop", "length", "next")]))


@compiled
class Queue(NamedTuple):
    """Each bucket chains its entries from new to old. A removed one stays until room is needed."""

    entries: Records
    buckets: Ints
    cursors: Records

    def first(self) -> int:
        """Return the position of the oldest entry, or `stop` if there is none."""
        return int(self.cursors[0].first)

    def stop(self) -> int:
        return int(self.cursors[0].stop)

    def length(self) -> int:
        return int(self.cursors[0].length)

    def find(self, id: int) -> int:
        """Return the position of the newest entry with this id, or NOWHERE."""
        position = int(self.buckets[self.bucket(id)])
        while position >= self.first():
            if self.entries[position].id == id and self.entries[position].is_present:
                return position
            position = self.entries[position].older
        return NOWHERE

    def append(self, id: int, time: int, arrival: int, wait: int, label: float) -> int:
        cursors, position = self.cursors[0], self.stop()
        entry = self.entries[position]
        entry.id, entry.number, entry.time, entry.arrival = id, cursors.next, time, arrival
        entry.wait, entry.label, entry.weight = wait, label, np.nan
        entry.is_present = entry.is_changed = True
        cursors.stop, cursors.next = position + 1, cursors.next + 1
        cursors.length += 1
        self.link(position)
        return position

    def skip(self) -> int:
        """Leave a position empty, and return it."""
        cursors = self.cursors[0]
        cursors.first += cursors.first == cursors.stop
        cursors.stop += 1
        return int(cursors.stop - 1)

    def remove(self, position: int) -> None:
        cursors, entry = self.cursors[0], self.entries[position]
        entry.is_present, entry.is_changed = False, True
        cursors.length -= 1
        while cursors.first < cursors.stop and not self.entries[cursors.first].is_present:
            cursors.first += 1

    def hold(self, position: int, label: float, weight: float) -> None:
        entry = self.entries[position]
        entry.label, entry.weight, entry.is_changed = label, weight, True

    def restart(self, number: int, clock: np.record, before: int) -> None:
        """Let the entries from `number` on wait from their own times, as the clock has leapt."""
        first, arrival = self.stop(), 0
        for position in range(self.stop() - 1, self.first() - 1, -1):
            if self.entries[position].is_present:
                if self.entries[position].number < number:
                    break
                first = position
        for position in range(first, self.stop()):
            entry = self.entries[position]
            if entry.is_present:
                if entry.time > before:
                    arrival = clock.elapsed - max(clock.now - entry.time, 0)
                entry.arrival, entry.is_changed = max(entry.arrival, arrival), True

    def link(self, position: int) -> None:
        entry = self.entries[position]
        entry.older = self.buckets[self.bucket(entry.id)]
        self.buckets[self.bucket(entry.id)] = position

    def bucket(self, id: int) -> int:
        return (id >> 8) & (len(self.buckets) - 1)


class StoredQueue:
    """A queue that grows, and is stored as the parts `name/N`, with these fields of each entry."""

    def __init__(self, name: str, fields: Sequence[str]) -> None:
        self.name, self._fields = name, ("id", "number", "time", "arrival", "label", *fields)
        self._changed: set[int] = set()
        self._index: tuple[int, Ints, Ints] | None = None  # `stop`, positions, and their blocks
        self._fill(np.zeros(0, _ENTRY), 0, 0)

    @property
    def entries(self) -> Records:
        """A view of every position in use, of which some are empty."""
        return self.queue.entries[: self.queue.stop()]

    def positions(self) -> Ints:
        return np.flatnonzero(self.entries["is_present"])

    def has_room(self, count: int) -> bool:
        return self.queue.stop() + count <= len(self.queue.entries)

    def compact(self, room: int) -> Ints:
        """Close the gaps and make room. Return the positions that the entries had."""
        self._note_changes()
        kept = self.positions()
        self._fill(self.entries[kept], int(self.queue.cursors[0].next), room)
        return kept

    def part_names(self) -> list[str]:
        return self._names(np.unique(self.entries["number"][self.positions()] // BLOCK).tolist())

    def take_changes(self) -> list[str]:
        self._note_changes()
        changed, self._changed = sorted(self._changed), set()
        return self._names(changed)

    def positions_in(self, name: str) -> Ints:
        """Return the positions of the entries that one part holds."""
        if self._index is None or self._index[0] != self.queue.stop():
            present = self.positions()
            self._index = self.queue.stop(), present, self.entries["number"][present] // BLOCK
        _, present, blocks = self._index
        block = int(name.partition("/")[2])
        found = present[slice(*blocks.searchsorted([block, block + 1]))]
        return found.compress(self.entries["is_present"][found])

    def part(self, name: str) -> State | None:
        entries = self.entries[self.positions_in(name)]
        return {field: entries[field].copy() for field in self._fields} if len(entries) else None

    def summary(self) -> list[int]:
        """Return what `restore` needs beside the parts."""
        return [self.queue.length(), int(self.queue.cursors[0].next)]

    def stored_names(self, parts: Mapping[str, State]) -> list[str]:
        prefix = f"{self.name}/"
        return self._names(sorted(int(n[len(prefix) :]) for n in parts if n.startswith(prefix)))

    def restore(self, summary: Sequence[int], parts: Mapping[str, State]) -> None:
        count, next_number = map(int, summary)
        stored = map(parts.__getitem__, self.stored_names(parts))
        blocks = [{field: block[field] for field in self._fields} for block in stored]
        if sum(len(block["id"]) for block in blocks) != count:
            raise ValueError(f"some of the join's {self.name} entries are missing")
        entries = np.zeros(count, _ENTRY)
        for field in self._fields if blocks else ():
            entries[field] = np.concatenate([block[field] for block in blocks])
        if (np.diff(entries["number"], prepend=-1, append=next_number) <= 0).any():
            raise ValueError(f"the join's {self.name} entries are out of order")
        entries["is_present"], self._changed = True, set()
        self._fill(entries, next_number, 0)

    def _names(self, blocks: Sequence[int]) -> list[str]:
        return [f"{self.name}/{block}" for block in blocks]

    def _note_changes(self) -> None:
        entries = self.entries
        self._changed.update(np.unique(entries["number"][entries["is_changed"]] // BLOCK).tolist())
        entries["is_changed"] = False

    def _fill(self, entries: Records, next_number: int, room: int) -> None:
        size = 3 * (len(entries) + room) // 2  # growing by half keeps the copying linear
        cursors = np.array([(0, len(entries), len(entries), next_number)], _CURSORS)
        self.queue = Queue(
            np.zeros(size, _ENTRY), np.full(1 << size.bit_length(), NOWHERE), cursors
        )
        self.queue.entries[: len(entries)] = entries
        self._index = None
        if len(entries):
            _link_all(self.queue)


@kernel
def _link_all(queue: Queue) -> None:
    for position in range(queue.stop()):
        queue.link(position)
