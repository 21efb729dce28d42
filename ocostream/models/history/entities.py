"""The records of all of a shard's entities, in one table that forgets the longest unseen."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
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
_UNCHANGED, _UNWANTED = -1, -2


@compiled
class Originals(NamedTuple):
    """What slots held at a `freeze`. Each is copied here just before it first changes."""

    places: NDArray[np.int32]
    """By slot: where its copy is, or why it has none."""
    keys: Ints
    records: Records
    used: Ints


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
    originals: Originals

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
            self.changing(slot)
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
        self.is_changed[non_negative(slot // BLOCK)], originals = True, self.originals
        if slot < len(originals.places) and originals.places[slot] == _UNCHANGED:
            originals.places[slot] = place = originals.used[0]
            originals.keys[place] = self.table.keys[slot]
            originals.records[place] = self.records[slot]
            originals.used[0] += 1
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

    def __init__(self, limit: int, blocks: Collection[State] = ()) -> None:
        if limit < 1:  # `visit` would have no slot to give
            raise ValueError("a table of entities must have room for one")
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
            new = _slots(self.limit, self.keys, self._room_for(needed))
            new.records[: len(self)] = self.records
            for name in ("links", "is_changed", "totals"):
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
        keys = np.append(self.keys, other.keys)
        records = np.concatenate([self.records, other.records], dtype=RECORD)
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
        return _block(self.keys[span], self.records[span])

    def blocks(self) -> list[State]:
        return list(map(self.block, range(self.count_blocks())))

    def freeze(self, numbers: Collection[int]) -> list[Callable[[], State]]:
        """Return a function for each of these blocks, which gives it once, as it is now.

        That costs memory only for the records that change meanwhile. A later freeze ends this one.
        """
        originals, unread = _originals(len(self) if numbers else 0), set(numbers)
        for number in numbers:
            originals.places[number * BLOCK : (number + 1) * BLOCK] = _UNCHANGED
        # If the table moves to other arrays, these stay as they are.
        self.slots[0] = slots = self.slots[0]._replace(originals=originals)

        def read(number: int) -> State:
            span = slice(number * BLOCK, min((number + 1) * BLOCK, len(originals.places)))
            keys, records = slots.table.keys[span].copy(), slots.records[span].copy()
            places, is_changed = originals.places[span], originals.places[span] >= 0
            keys[is_changed] = originals.keys[places[is_changed]]
            records[is_changed] = originals.records[places[is_changed]]
            places[:] = _UNWANTED
            unread.remove(number)
            if not unread and self.slots[0] is slots:
                self.slots[0] = slots._replace(originals=_originals(0))
            return _block(keys, records)

        return [partial(read, number) for number in numbers]

    def restore(self, blocks: Collection[State], forgotten: int = 0) -> None:
        """Hold what `block` returned, in order."""
        room, size = max(len(blocks) * BLOCK, self._room_for(len(blocks) * BLOCK)), 0
        keys, records = np.zeros(room, np.int64), np.zeros(room, RECORD)
        for fields in map(_RECORDS.fields, blocks):
            span = slice(size, size := size + len(fields["keys"]))
            keys[span] = fields.pop("keys")
            for name, values in fields.items():
                records[name][span] = values
        self._hold(keys[:size], records, forgotten)
        self.slots[0].is_changed[:] = len(self) < size

    def _room_for(self, count: int) -> int:
        """Unused room takes no memory, but a move holds all twice, so the last comes early."""
        return self.limit if 4 * count > self.limit else 2 * count

    def _hold(self, keys: Ints, records: Records, forgotten: int) -> None:
        """Take over `records`, which may have blank ones to spare at its end."""
        serials = records["serial"][: len(keys)]
        order = np.argsort(serials, kind="stable")
        if (excess := len(keys) - self.limit) > 0:
            kept = np.sort(order[excess:])
            return self._hold(keys[kept], records[kept], forgotten + excess)
        slots = _slots(self.limit, keys, len(records))._replace(records=records)
        slots.is_changed[:] = True
        chain = np.concatenate(([ABSENT], order, [ABSENT]))
        slots.links[order, _OLDER], slots.links[order, _NEWER] = chain[:-2], chain[2:]
        slots.totals[0] = chain[1], chain[-2], serials.max(initial=0), forgotten
        self.slots = Pinned(slots)
        return None


def _block(keys: Ints, records: Records) -> State:
    fields = {name: records[name].copy() for name in RECORD.names or ()}
    return _RECORDS.tag({"keys": keys.copy(), **fields})


def _originals(size: int) -> Originals:
    places, used = np.full(size, _UNWANTED, np.int32), np.zeros(1, np.int64)
    return Originals(places, np.zeros(size, np.int64), np.zeros(size, RECORD), used)


def _slots(limit: int, keys: Ints, room: int) -> Slots:
    return Slots(
        limit,
        table_of(keys, max(room, 1)),
        np.zeros(room, RECORD),
        np.zeros((room, 2), np.int32),
        np.zeros(room // BLOCK + 1, bool),
        np.zeros(1, _TOTALS),
        np.zeros(1, RECORD),
        _originals(0),
    )
