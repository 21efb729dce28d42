"""The meter's values as plain state and back. They never change, so no array need be copied."""

from __future__ import annotations

from typing import Any, TypeVar, cast

import numpy as np

Value = TypeVar("Value")

_LARGE = 4096  # entries


def to_state(value: object) -> Any:
    if isinstance(value, tuple):
        return dict(zip(value._fields, map(to_state, value), strict=True))  # type: ignore[attr-defined]
    if isinstance(value, np.ndarray) and value.size >= _LARGE:
        listed = value != 0
        if 2 * np.count_nonzero(listed) < value.size:  # one-hot rows, or slots that few keys use
            return {"shape": [*value.shape], "listed": np.packbits(listed), "values": value[listed]}
    return value


def from_state(like: Value, state: Any) -> Value:
    """Return the value that `state` holds, given another of the same types."""
    if isinstance(like, tuple):
        names = like._fields  # type: ignore[attr-defined]
        return type(like)(*(from_state(getattr(like, name), state[name]) for name in names))
    if not isinstance(like, np.ndarray):
        return cast(Value, cast(Any, type(like))(state))
    if not isinstance(state, dict):
        return cast(Value, np.array(state, like.dtype))
    array = np.zeros(state["shape"], like.dtype)
    array.ravel()[np.unpackbits(state["listed"], count=array.size).view(bool)] = state["values"]
    return cast(Value, array)
