"""Features of which a row can have any number, such as its words."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ocostream.arrow.buffers import Mask, to_arrow, to_numpy
from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.jit import kernel
from ocostream.features.arrow import text_keys
from ocostream.features.keys import Category, column_key
from ocostream.features.raw import Encoded, RawRows, concat_rows, starts_of


class Entries(NamedTuple):
    """Each entry has a row, a label and a value. `rows` never decreases.

    It is a category of `column` or, given a `joiner`, a number named by the column and the label.
    """

    column: str
    rows: Ints
    labels: pa.Array
    values: Floats
    joiner: str | None = None

    def take(self, indices: Ints) -> Entries:
        rows, labels = self.rows[indices], self.labels.take(to_arrow(indices))
        return Entries(self.column, rows, labels, self.values[indices], self.joiner)

    def of_rows(self, wanted: Mask) -> Entries:
        """Return the entries of some rows, which are numbered anew."""
        kept = self.take(wanted[self.rows].nonzero()[0])
        return kept._replace(rows=(wanted.cumsum() - 1)[kept.rows])

    def name(self, label: str) -> Hashable:
        joiner = self.joiner
        return Category(self.column, label) if joiner is None else f"{self.column}{joiner}{label}"

    def keys(self) -> Ints:
        if self.joiner is None:
            return text_keys(column_key(self.column), self.labels)
        encoded = self.labels.dictionary_encode()
        keys = [column_key(self.name(label)) for label in encoded.dictionary.to_pylist()]
        return np.array(keys, np.int64).take(to_numpy(encoded.indices, np.int32, 0))


def with_entries(table: Encoded, parts: Sequence[Entries]) -> Encoded:
    """Return rows that hold a table's values, and then each part's."""
    if not parts:
        return table
    first = concat_rows([table.rows])
    table_rows = np.arange(first.n_rows()).repeat(np.diff(first.starts))
    rows = np.concatenate([table_rows, *(part.rows for part in parts)])
    order = rows.argsort(kind="stable")
    keys = np.concatenate([first.keys, *(part.keys() for part in parts)])[order]
    values = np.concatenate([first.values, *(part.values for part in parts)])[order]
    ends = np.cumsum([len(table_rows), *(len(part.rows) for part in parts)])

    def names_at(positions: Ints) -> list[Hashable]:
        sources = order[positions]
        owners = ends.searchsorted(sources, "right")
        found = [iter(table.names_at(sources[owners == 0]))]
        for j, part in enumerate(parts):
            labels = part.labels.take(to_arrow(sources[owners == j + 1] - ends[j]))
            found.append(map(part.name, labels.to_pylist()))
        return [next(found[owner]) for owner in owners.tolist()]

    starts = starts_of(np.bincount(rows, minlength=first.n_rows()))
    merged = RawRows(starts, keys, values)
    longest = int(np.diff(starts).max(initial=0))
    _merge_repeats(merged, np.full(2 << longest.bit_length(), -1))
    columns = np.repeat([0, *(column_key(part.column) for part in parts)], np.diff(ends, prepend=0))
    columns[: ends[0]] = np.resize(table.column_keys(), ends[0])
    return Encoded(merged, names_at, np.where(keys & 1, columns[order], keys))


@kernel
def _merge_repeats(rows: RawRows, buckets: Ints) -> None:
    """Two entries may spell one name. As in a dict, the first gets the later one's value."""
    starts, keys, values, _ = rows
    mask = len(buckets) - 1
    for t in range(rows.n_rows()):
        for k in range(starts[t], starts[t + 1]):
            if not math.isfinite(values[k]):
                continue
            bucket = (keys[k] >> 1) & mask
            while buckets[bucket] >= starts[t] and keys[buckets[bucket]] != keys[k]:
                bucket = (bucket + 1) & mask
            if buckets[bucket] >= starts[t]:
                values[buckets[bucket]], values[k] = values[k], math.nan
            else:
                buckets[bucket] = k
