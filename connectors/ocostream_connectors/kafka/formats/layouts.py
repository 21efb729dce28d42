"""The columns of a run of JSON objects, each with the one type that its values have."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from types import NoneType
from typing import Annotated, Any, TypeAlias

import msgspec
import pyarrow as pa

from ocostream_connectors.kafka.formats import times

Layout: TypeAlias = dict[str, type]
"""`NoneType` is a column with no value yet, `datetime` one of ISO text, `object` an ignored one."""

INT64 = range(-(2**63), 2**63)

_ARROW_TYPES = {
    float: pa.float64(),
    int: pa.int64(),
    bool: pa.bool_(),
    str: pa.string(),
    datetime: pa.string(),
    NoneType: pa.null(),
}
_FIELD_TYPES: dict[type, Any] = {
    float: float | None,
    int: Annotated[int, msgspec.Meta(ge=INT64[0], le=INT64[-1])] | None,
    bool: bool | None,
    str: str | None,
    datetime: str | None,
    NoneType: None,
    object: float | str | bool | None,
}


def widened(layout: Layout, other: Layout) -> Layout | None:
    """Return a layout that holds both, or None if some column would have two types."""
    if other.items() <= layout.items():
        return layout
    added = {}
    for name, kind in other.items():
        if layout.get(name, NoneType) is NoneType:
            added[name] = kind
        elif kind not in (layout[name], NoneType):
            return None
    return layout | added


@lru_cache(maxsize=32)
def record_type(columns: tuple[tuple[str, Any], ...]) -> Any:
    """Return a struct whose fields have these names in JSON, and are left out when None."""
    return msgspec.defstruct(
        "Record",
        [(f"f{j}", kind, None) for j, (_, kind) in enumerate(columns)],
        rename={f"f{j}": name for j, (name, _) in enumerate(columns)},
        forbid_unknown_fields=True,
        omit_defaults=True,
        gc=False,
    )


@lru_cache(maxsize=32)
def decoder(columns: tuple[tuple[str, type], ...]) -> Any:
    """Return a decoder that raises for any object outside the layout."""
    return msgspec.json.Decoder(record_type(tuple((n, _FIELD_TYPES[k]) for n, k in columns)))


def arrays(layout: Layout, columns: Sequence[Sequence[Any]]) -> dict[str, pa.Array]:
    pairs = zip(layout.items(), columns, strict=True)
    return {n: pa.array(cells, _ARROW_TYPES[k]) for (n, k), cells in pairs if k is not object}


def batch(layout: Layout, columns: dict[str, pa.Array]) -> pa.RecordBatch:
    read = [times.as_seconds(c) if layout[n] is datetime else c for n, c in columns.items()]
    return pa.RecordBatch.from_arrays(read, list(columns))
