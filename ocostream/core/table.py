"""A compiled hash table that numbers 64-bit keys in the order they are added."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.core.arrays import Ints
from ocostream.core.cpu import non_negative
from ocostream.core.jit import compiled, kernel

ABSENT = -1


@compiled
class KeyTable(NamedTuple):
    """Keys must be well mixed hashes, since their own bits choose the bucket.

    The buckets are scratch: after restoring a table or carrying one over, call `reindex`.
    """

    keys: Ints
    used: Ints
    scratch_buckets: NDArray[np.int32]

    def size(self) -> int:
        return int(self.used[0])

    def room(self) -> int:
        return len(self.keys) - self.size()

    def find(self, key: int) -> int:
        """Return the key's position, or ABSENT."""
        return int(self.scratch_buckets[self.bucket(key)])

    def add(self, key: int) -> int:
        """Give the next position to a key that is absent. There must be room."""
        position = self.size()
        self.keys[position] = key
        self.scratch_buckets[self.bucket(key)] = position
        self.used[0] += 1
        return position

    def bucket(self, key: int) -> int:
        buckets = self.scratch_buckets
        bucket = self.home(key)
        while buckets[bucket] != ABSENT and self.keys[non_negative(buckets[bucket])] != key:
            bucket = non_negative((bucket + 1) & (len(buckets) - 1))
        return bucket

    def home(self, key: int) -> int:
        """Return the first bucket to try. The lowest bit of a feature's key tells its kind."""
        return non_negative((key >> 1) & (len(self.scratch_buckets) - 1))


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


@kernel
def reindex(table: KeyTable) -> None:
    """Rebuild the buckets from the keys."""
    for bucket in range(len(table.scratch_buckets)):
        table.scratch_buckets[bucket] = ABSENT
    for position in range(table.size()):
        table.scratch_buckets[table.bucket(table.keys[position])] = position
