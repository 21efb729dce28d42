"""The ids that the join remembers, in order of arrival, with what became of each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ocostream.arrow.buffers import Mask
from ocostream.checkpoint import State
from ocostream.compiler.arrays import Floats, Ints, Records
from ocostream.compiler.jit import compiled, kernel
from ocostream.stream.join.blocks import (
    BLOCK,
    block_numbers,
    block_span,
    changed_blocks,
    stored_blocks,
    stored_field,
)

NOWHERE = -1
_NO_POSITION = 2**62
# An entry waits for a label, holds one that is still to be used, or is done with.
WAITING, HELD, SETTLED, DUPLICATE = range(4)

_ENTRY = np.dtype(
    (
        np.record,
        [
            ("id", np.int64),
            ("time", np.int64),  # the message's own
            ("arrival", np.int64),  # the clock's reading when its wait began
            ("label", np.float64),
            ("weight", np.float64),  # what the label brought, or NaN
            ("fate", np.int64),
            ("in_outage", np.int64),  # 0, or one of the marks in feed.py
            ("older", np.int64),  # the position of the previous entry in the same bucket
        ],
    )
)
_FORGOTTEN, _EXPIRED, _STOP = range(3)


@compiled
class Ring(NamedTuple):
    """Entries by position, which counts up for ever. Two cursors trail the newest entry: before
    `expired` the wait is over, and before `forgotten` the entry is gone.

    Each bucket chains its entries from new to old, so forgetting needs no deletion: a search
    stops at the first position that is too old.
    """

    entries: Records
    buckets: Ints
    cursors: Ints
    revised_blocks: Mask
    restarted_from: Ints
    """The first position whose `arrival` was changed since the last save, if any."""

    def forgotten(self) -> int:
        return int(self.cursors[_FORGOTTEN])

    def expired(self) -> int:
        return int(self.cursors[_EXPIRED])

    def stop(self) -> int:
        return int(self.cursors[_STOP])

    def forget_oldest(self) -> None:
        self.cursors[_FORGOTTEN] += 1

    def expire_oldest(self) -> None:
        self.cursors[_EXPIRED] += 1

    def at(self, position: int) -> np.record:
        return self.entries[position & (len(self.entries) - 1)]  # type: ignore[no-any-return]

    def find(self, id: int) -> int:
        """Return the position of the newest entry with this id, or NOWHERE."""
        position = int(self.buckets[self.bucket(id)])
        while position >= self.forgotten() and self.at(position).id != id:
            position = self.at(position).older
        return position if position >= self.forgotten() else NOWHERE

    def append(self, id: int, time: int, arrival: int, label: float, fate: int) -> int:
        position = self.stop()
        self.cursors[_STOP] += 1
        entry = self.at(position)
        entry.id, entry.time, entry.arrival, entry.label = id, time, arrival, label
        entry.weight, entry.in_outage = np.nan, 0
        self.revise(position, fate)
        self.link(position)
        return position

    def revise(self, position: int, fate: int) -> None:
        self.at(position).fate = fate
        self.revised_blocks[(position // BLOCK) & (len(self.revised_blocks) - 1)] = True

    def hold(self, position: int, label: float, weight: float) -> None:
        entry = self.at(position)
        entry.label, entry.weight = label, weight
        self.revise(position, HELD)

    def restart(self, first: int, clock: np.record, before: int) -> None:
        """Let entries wait from their own times, now that the clock has leapt from `before`."""
        arrival = 0
        for position in range(max(first, self.expired()), self.stop()):
            entry = self.at(position)
            if entry.time > before:
                arrival = clock.elapsed - max(clock.now - entry.time, 0)
            entry.arrival = max(entry.arrival, arrival)
            self.restarted_from[0] = min(self.restarted_from[0], position)

    def link(self, position: int) -> None:
        entry = self.at(position)
        if entry.fate != DUPLICATE:
            entry.older = self.buckets[self.bucket(entry.id)]
            self.buckets[self.bucket(entry.id)] = position

    def bucket(self, id: int) -> int:
        return (id >> 8) & (len(self.buckets) - 1)


class IdLog:
    """A ring that grows, and is stored as blocks of ids, which seldom change, and of fates."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.ring = _ring_of(np.empty(0, _ENTRY), np.zeros(3, np.int64), 0)
        self._saved = range(0)

    @property
    def remembered(self) -> range:
        return range(self.ring.forgotten(), self.ring.stop())

    @property
    def unexpired(self) -> range:
        return range(self.ring.expired(), self.ring.stop())

    def entries(self, span: range) -> Records:
        return self.ring.entries[np.arange(span.start, span.stop) % len(self.ring.entries)]

    def reserve(self, count: int) -> None:
        if len(self.remembered) + count + BLOCK > len(self.ring.entries):
            revised, restarted_from = self._revised_blocks(), self.ring.restarted_from[0]
            self.ring = _ring_of(self.entries(self.remembered), self.ring.cursors, count)
            self.ring.revised_blocks[revised % len(self.ring.revised_blocks)] = True
            self.ring.restarted_from[0] = restarted_from

    def erase(self, positions: Ints) -> Ints:
        """Blank these entries, so that nothing finds or learns them. Return their fates."""
        entries, places = self.ring.entries, positions % len(self.ring.entries)
        fates: Ints = entries["fate"][places]
        for field, blank in (("id", 0), ("time", 0), ("fate", DUPLICATE)):
            entries[field][places] = blank
        return fates

    def part_names(self) -> list[str]:
        blocks = block_numbers(self.remembered)
        return [f"{self._name}.{kind}/{number}" for kind in ("ids", "fates") for number in blocks]

    def take_changes(self) -> list[str]:
        restarted = range(max(self.ring.restarted_from[0], self.ring.forgotten()), self.ring.stop())
        moved = sorted({*changed_blocks(self._saved, self.remembered), *block_numbers(restarted)})
        revised = sorted({*moved, *self._revised_blocks().tolist()})
        self._saved = self.remembered
        self.ring.revised_blocks[:], self.ring.restarted_from[0] = False, _NO_POSITION
        ids = [f"{self._name}.ids/{number}" for number in moved]
        return ids + [f"{self._name}.fates/{number}" for number in revised]

    def part(self, name: str) -> State | None:
        kind, number = name.removeprefix(f"{self._name}.").split("/")
        entries = self.entries(block_span(int(number), self.remembered))
        if len(entries) == 0:
            return None
        if kind == "ids":
            return {field: entries[field].copy() for field in ("id", "time", "arrival")}
        held = entries[entries["fate"] == HELD]
        part = {"fate": entries["fate"].astype(np.int8), "label": held["label"].copy()}
        if entries["in_outage"].any():
            part["in_outage"] = entries["in_outage"].astype(np.int8)
        if not np.isnan(held["weight"]).all():
            part["weight"] = held["weight"].copy()
        return part

    def relabelled_parts(self, classes: Floats) -> dict[str, State]:
        parts = {name: self.part(name) or {} for name in self.part_names() if ".fates/" in name}
        return {
            n: part | {"label": classes[part["label"].astype(int)]} for n, part in parts.items()
        }

    def restore(self, cursors: list[int], parts: Mapping[str, State]) -> None:
        forgotten, expired, stop = cursors
        if not 0 <= forgotten <= expired <= stop < _NO_POSITION:
            raise ValueError("the join's cursors are out of order")
        span = self._saved = range(forgotten, stop)
        ids = stored_blocks(parts, f"{self._name}.ids", span)
        fates = list(map(_with_defaults, stored_blocks(parts, f"{self._name}.fates", span)))
        entries = np.zeros(len(span), _ENTRY)
        if span:
            for field in ("id", "time", "arrival"):
                entries[field] = stored_field(ids, field, np.int64, len(span))
            entries["fate"] = stored_field(fates, "fate", np.int64, len(span))
            if not np.isin(entries["fate"], (WAITING, HELD, SETTLED, DUPLICATE)).all():
                raise ValueError("a pending row has an unknown fate")
            entries["in_outage"] = stored_field(fates, "in_outage", np.int64, len(span))
            kept = entries["fate"] == HELD
            entries["weight"] = np.nan
            for field in ("label", "weight"):
                entries[field][kept] = stored_field(fates, field, float, int(kept.sum()))
        self.ring = _ring_of(entries, np.array(cursors, np.int64), 0)

    def _revised_blocks(self) -> Ints:
        blocks = block_numbers(self.remembered)
        numbers = np.arange(blocks.start, blocks.stop)
        return numbers[self.ring.revised_blocks[numbers % len(self.ring.revised_blocks)]]


def _with_defaults(fates: State) -> State:
    no_outage, no_weight = np.zeros(len(fates["fate"]), bool), np.full(len(fates["label"]), np.nan)
    return {"in_outage": no_outage, "weight": no_weight, **fates}


def _ring_of(entries: Records, cursors: Ints, room: int) -> Ring:
    # With a spare block, the oldest and newest blocks never share an entry of `revised_blocks`.
    capacity = 1 << (len(entries) + room + BLOCK).bit_length()
    ring = Ring(
        np.zeros(capacity, _ENTRY),
        np.full(capacity, NOWHERE),
        cursors,
        np.zeros(capacity // BLOCK, bool),
        np.array([_NO_POSITION]),
    )
    if len(entries):
        ring.entries[np.arange(ring.forgotten(), ring.stop()) % capacity] = entries
        _link_all(ring)
    return ring


@kernel
def _link_all(ring: Ring) -> None:
    for position in range(ring.forgotten(), ring.stop()):
        ring.link(position)
