"""What two of pandas' column types say about their values: `category` and `Sparse`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ocostream.compiler.arrays import Ints
from ocostream.features.dicts import Features, in_order
from ocostream.features.encoding import Encoder, encode
from ocostream.features.keys import column_key
from ocostream.features.raw import Encoded, RawRows, concat_rows, starts_of


@dataclass(frozen=True)
class CodeEncoder(Encoder):
    """Reads the numbers in `coded` columns as categories, in whatever form the rows come."""

    coded: frozenset[Hashable] = frozenset()

    def row(self, x: Features) -> Features:
        if not isinstance(x, Mapping):
            return x
        return {name: _code(value) if name in self.coded else value for name, value in x.items()}

    def dicts(self, rows: Sequence[Features]) -> Encoded:
        return super().dicts([self.row(x) for x in rows] if self.coded else rows)

    def columns(self, columns: Mapping[Any, Any], count: int) -> Encoded:
        codes = {name: _codes(columns[name]) for name in self.coded.intersection(columns)}
        return super().columns({**columns, **codes}, count)


def coded_columns(X: Any) -> Iterator[Hashable]:
    """Yield the names of a pandas frame's `category` columns that hold numbers."""
    for name, dtype in _dtypes(X):
        if dtype.name == "category" and dtype.categories.dtype.kind in "iuf":
            yield name


def encode_sparse_frame(X: Any, encoder: Encoder) -> Encoded:
    """Do as `encode` does, but leave out the zeros that a `Sparse` column does not store."""
    sparse = {name: X[name].array for name, dtype in _dtypes(X) if _omits_zeros(dtype)}
    if not sparse or not X.columns.is_unique:
        return encode(X, encoder)
    ranks = {name: rank for rank, name in enumerate(in_order(X.columns))}
    others = [name for name in ranks if name not in sparse]
    dense = encode(X[others] if others else np.zeros((len(X), 0)), encoder)
    table, names = concat_rows([dense.rows]), list(sparse)
    owners = np.arange(len(names)).repeat([array.npoints for array in sparse.values()])

    rows = [np.arange(len(X)).repeat(len(others)), *(a.sp_index.indices for a in sparse.values())]
    places: Any = [[ranks[n] for n in others] * len(X), np.take([ranks[n] for n in names], owners)]
    keys = [table.keys, np.array([column_key(name) for name in names], np.int64)[owners]]
    values = [table.values, *(array.sp_values for array in sparse.values())]
    order = np.lexsort((np.concatenate(places), row_of := np.concatenate(rows)))

    def names_at(positions: Ints) -> list[Hashable]:
        sources, count = order[positions], len(table.keys)
        in_table = iter(dense.names_at(sources[sources < count]))
        return [next(in_table) if k < count else names[owners[k - count]] for k in sources.tolist()]

    starts = starts_of(np.bincount(row_of, minlength=len(X)))
    flat = np.concatenate(keys)[order], np.concatenate(values, dtype=float)[order]
    return Encoded(RawRows(starts, *flat), names_at)


def _dtypes(X: Any) -> Iterator[tuple[Hashable, Any]]:
    is_pandas = hasattr(X, "iloc") and X.ndim == 2
    return zip(X.columns, X.dtypes, strict=True) if is_pandas else iter(())


def _omits_zeros(dtype: Any) -> bool:
    is_sparse = hasattr(dtype, "fill_value") and dtype.subtype.kind in "biuf"
    return is_sparse and str(dtype.fill_value) in ("0", "0.0", "False")


def _code(value: Any) -> Any:
    if not isinstance(value, int | float | np.number) or not math.isfinite(value):
        return value
    return str(int(value) if float(value).is_integer() else value)


def _codes(column: Any) -> Any:
    import pyarrow as pa

    from ocostream.arrow.columns import plain

    array = plain(column)
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return array
    encoded = array.dictionary_encode()
    texts = [_code(v) if math.isfinite(v) else None for v in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)
