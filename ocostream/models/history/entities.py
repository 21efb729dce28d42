"""The records of all of a shard's entities, in one table that forgets the longest unseen."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.checkpoint import State, stored
from ocostream.compiler.arrays import Ints, Records
from ocostream.compiler.cpu import non_negative
from ocostream.compiler.jit import compiled
from ocostream.compiler.pinned import Pinned
from ocostream.core.table import ABSENT, KeyTable, table_of
from ocostream.models.history.record import RECORD

BLOCK = 512  # records, which are stored together

_RECORDS = stored("entities")
_OLDER, _NEWER = range(2)
_TOTALS = np.dtype(
    (np.record, [(name, np.int64) for name in ("oldest", "newest", "serial", "forgotten")])
)


@compiled
class Slots(NamedTuple):
    """A record keeps its slot for life. `links` chain them in the order they were last seen."""

    limit: int
    table: KeyTable
    records: Records
    links: NDArray[np.int32]
    is_changed: NDArray[np.bool_]
    """By block."""
    totals: Records
    blank: Records

    def visit(self, key: int) -> int:
        """Return the slot of an entity that is seen now. A new one's record is blank."""
        totals, slot = self.totals[0], self.table.find(key)
        if slot != ABSENT:
            self.unlink(slot)
        elif self.table.size() < self.limit:
            slot = self.table.add(key)
        else:
            slot = totals.oldest
            self.unlink(slot)
            self.table.replace(slot, key)
            self.records[slot] = self.blank[0]
            totals.forgotten += 1
        self.links[slot, _OLDER], self.links[slot, _NEWER] = totals.newest, ABSENT
        if totals.newest == ABSENT:
            totals.oldest = slot
        else:
            self.links[totals.newest, _NEWER] = slot
        totals.newest, totals.serial = slot, totals.serial + 1
        self.changing(slot).serial = totals.serial
        return slot

    def changing(self, slot: int) -> Any:
        self.is_changed[non_negative(slot // BLOCK)] = True
        return self.records[non_negative(slot)]

    def unlink(self, slot: int) -> None:
        totals, older, newer = self.totals[0], self.links[slot, _OLDER], self.links[slot, _NEWER]
        if older == ABSENT:
            totals.oldest = newer
        else:
            self.links[older, _NEWER] = newer
        if newer == ABSENT:
            totals.newest = older
        else:
            self.links[newer, _OLDER] = older


class Entities:
    """Holds up to `limit` records, and takes memory as they come."""

    def __init__(self, limit: int, blocks: Iterable[State] = ()) -> None:
        self.limit = limit
        self.restore(blocks)

    def __len__(self) -> int:
        return self.slots[0].table.size()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.limit, self.blocks())

    @property
    def keys(self) -> Ints:
        return self.slots[0].table.keys[: len(self)]

    @property
    def records(self) -> Records:
        return self.slots[0].records[: len(self)]

    @property
    def forgotten(self) -> int:
        """How many entities have given up their slots to new ones."""
        return int(self.slots[0].totals[0].forgotten)

    def reserve(self, count: int) -> None:
        """Make room for this many new entities."""
        old, needed = self.slots[0], min(len(self) + count, self.limit)
        if needed > len(old.records):
            new = _slots(self.limit, self.keys, min(2 * needed, self.limit))
            for name in ("records", "links", "is_changed", "totals"):
                getattr(new, name)[: len(getattr(old, name))] = getattr(old, name)
            self.slots[0] = new

    def keep(self, is_kept: NDArray[np.bool_]) -> None:
        """Erase all records but these. They get new slots, so every block changes."""
        if not is_kept.all():
            self._hold(self.keys[is_kept], self.records[is_kept], self.forgotten)

    def part(self, is_wanted: NDArray[np.bool_]) -> Entities:
        part = Entities(self.limit)
        part._hold(self.keys[is_wanted], self.records[is_wanted], 0)
        return part

    def absorb(self, other: Entities) -> None:
        """Add another table's records. Of an entity that both have, the fuller record stays."""
        keys, records = np.append(self.keys, other.keys), np.append(self.records, other.records)
        fullest = np.argsort(-records["events"], kind="stable")
        kept = np.sort(fullest[np.unique(keys[fullest], return_index=True)[1]])
        self._hold(keys[kept], records[kept], self.forgotten)

    def count_blocks(self) -> int:
        return -(-len(self) // BLOCK)

    def take_changed_blocks(self) -> list[int]:
        is_changed = self.slots[0].is_changed
        changed, is_changed[:] = np.flatnonzero(is_changed[: self.count_blocks()]), False
        return changed.tolist()

    def block(self, number: int) -> State:
        span = slice(number * BLOCK, (number + 1) * BLOCK)
        records = self.records[span]
        fields = {name: records[name].copy() for name in RECORD.names or ()}
        return _RECORDS.tag({"keys": self.keys[span].copy(), **fields})

    def blocks(self) -> list[State]:
        return list(map(self.block, range(self.count_blocks())))

    def restore(self, blocks: Iterable[State], forgotten: int = 0) -> None:
        """Hold what `block` returned, in order."""
        keys, records = [np.zeros(0, np.int64)], [np.zeros(0, RECORD)]
        for fields in map(_RECORDS.fields, blocks):
            keys.append(fields.pop("keys").astype(np.int64))
            records.append(np.zeros(len(keys[-1]), RECORD))
            for name, values in fields.items():
                records[-1][name] = values
        joined = np.concatenate(keys), np.concatenate(records, dtype=RECORD)
        records.clear()
        self._hold(*joined, forgotten)
        self.slots[0].is_changed[:] = len(self) < len(joined[0])

    def _hold(self, keys: Ints, records: Records, forgotten: int) -> None:
        order = np.argsort(records["serial"], kind="stable")
        if (excess := len(keys) - self.limit) > 0:
            kept = np.sort(order[excess:])
            return self._hold(keys[kept], records[kept], forgotten + excess)
        slots = _slots(self.limit, keys, len(keys))
        slots.records[:], slots.is_changed[:] = records, True
        chain = np.concatenate(([ABSENT], order, [ABSENT]))
        slots.links[order, _OLDER], slots.links[order, _NEWER] = chain[:-2], chain[2:]
        slots.totals[0] = chain[1], chain[-2], records["serial"].max(initial=0), forgotten
        self.slots = Pinned(slots)
        return None


def _slots(limit: int, keys: Ints, room: int) -> Slots:
    return Slots(
        limit,
        table_of(keys, max(room, 1)),
        np.zeros(room, RECORD),
        np.zeros((room, 2), np.int32),
        np.zeros(room // BLOCK + 1, bool),
        np.zeros(1, _TOTALS),
        np.zeros(1, RECORD),
    )
