"""A compiled hash table that numbers 64-bit keys in the order they are added."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Ints
from ocostream.compiler.cpu import non_negative
from ocostream.compiler.jit import compiled, kernel

ABSENT = -1
_ONE_IN = 64


@stored("key_table")
@compiled
class KeyTable(NamedTuple):
    """Keys must be well mixed hashes, since their own bits choose the bucket.

    A bucket holds a position in its low bits and, as a tag, more of the key in the rest. The
    buckets are scratch: after restoring a table or carrying one over, call `reindex`.
    """

    keys: Annotated[Ints, "keys"]
    used: Annotated[Ints, "used"]
    scratch_buckets: NDArray[np.int32]

    def size(self) -> int:
        return int(self.used[0])

    def is_sound(self) -> bool:
        return 0 <= self.size() <= len(self.keys)

    def room(self) -> int:
        return len(self.keys) - self.size()

    def find(self, key: int) -> int:
        """Return the key's position, or ABSENT."""
        buckets, bucket, tag = self.scratch_buckets, self.home(key), self.tag(key)
        while buckets[bucket] != ABSENT:
            position = non_negative(int(buckets[bucket]) & self.mask())
            if buckets[bucket] & ~self.mask() == tag and self.keys[position] == key:
                return position
            bucket = self.after(bucket)
        return ABSENT

    def add(self, key: int) -> int:
        """Give the next position to a key that is absent. There must be room."""
        position = self.size()
        self.keys[position] = key
        self.used[0] += 1
        self.enter(position)
        return position

    def replace(self, position: int, key: int) -> None:
        """Delete the key at a position, and give that position to one that is absent."""
        buckets, hole = self.scratch_buckets, self.home(self.keys[position])
        while buckets[hole] & self.mask() != position:
            hole = self.after(hole)
        bucket = self.after(hole)
        while buckets[bucket] != ABSENT:  # move back each key that a search would stop short of
            home = self.home(self.keys[buckets[bucket] & self.mask()])
            if (bucket - home) & self.mask() >= (bucket - hole) & self.mask():
                buckets[hole], hole = buckets[bucket], bucket
            bucket = self.after(bucket)
        buckets[hole], self.keys[position] = ABSENT, key
        self.enter(position)

    def enter(self, position: int) -> None:
        bucket = self.home(self.keys[position])
        while self.scratch_buckets[bucket] != ABSENT:
            bucket = self.after(bucket)
        self.scratch_buckets[bucket] = self.tag(self.keys[position]) | position

    def home(self, key: int) -> int:
        return non_negative((key >> 1) & self.mask())  # a feature's lowest bit tells its kind

    def tag(self, key: int) -> int:
        return (key >> 32) & 0x7FFFFFFF & ~self.mask()

    def after(self, bucket: int) -> int:
        return non_negative((bucket + 1) & self.mask())

    def mask(self) -> int:
        return len(self.scratch_buckets) - 1


def key_table(capacity: int) -> KeyTable:
    """Return an empty table with room for `capacity` keys."""
    buckets = np.full(1 << (2 * capacity - 1).bit_length(), ABSENT, np.int32)
    return KeyTable(np.zeros(capacity, np.int64), np.zeros(1, np.int64), buckets)


def table_of(keys: Ints, capacity: int) -> KeyTable:
    """Return a table that holds these distinct keys, in order."""
    table = key_table(max(capacity, len(keys)))
    table.keys[: len(keys)] = keys
    table.used[0] = len(keys)
    reindex(table)
    return table


def estimate_unseen(table: KeyTable, keys: Ints) -> int:
    """Estimate how many distinct keys the table lacks, from those that hash low."""
    return _ONE_IN * len(np.setdiff1d(_sample(keys), _sample(table.keys[: table.size()])))


def _sample(keys: Ints) -> Ints:
    return keys.compress(keys.view(np.uint64) < 2**64 // _ONE_IN)


@kernel
def reindex(table: KeyTable) -> None:
    """Rebuild the buckets from the keys."""
    for bucket in range(len(table.scratch_buckets)):
        table.scratch_buckets[bucket] = ABSENT
    for position in range(table.size()):
        table.enter(position)
