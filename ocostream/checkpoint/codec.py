"""Objects to plain state and back, under names that outlive the names in the code.

A class is marked `@stored("its.name")`, and each field that is state has its own stored name:

    @stored("example.mean")
    class Mean(NamedTuple):
        total: Annotated[float, "sum"] = 0.0

`Mean(7.5)` is then stored as `{"@": "example.mean/1", "sum": 7.5}`.

An unnamed field is a number that the recipe gives again, or working memory called `scratch_*`.
A dataclass is a public value, such as a recipe, so its arguments' own names are stable.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ocostream.errors import CheckpointError, NewerReleaseError

# Values are None, bool, int, float, str, bytes, NumPy arrays, lists of them, or States.
State = dict[str, Any]
Class = TypeVar("Class", bound=type)
Value = TypeVar("Value")

TAG = "@"
_SCALARS = (type(None), bool, int, float, str, bytes)

_kinds: dict[type, stored] = {}
_classes: dict[str, type] = {}


@dataclasses.dataclass(frozen=True)
class stored:  # noqa: N801
    """The stable name and the version of one kind of stored thing.

    It marks a class, or tags a state that is written by hand. `upgrade` takes an older version's
    fields and its number, and returns today's. A field that is only new needs none.
    """

    name: str
    version: int = 1
    upgrade: Callable[[State, int], State] | None = None

    def __call__(self, cls: Class) -> Class:
        _kinds[cls], _classes[self.name] = self, cls
        return cls

    def tag(self, fields: State) -> State:
        return {TAG: f"{self.name}/{self.version}", **fields}

    def fields(self, state: State) -> State:
        """Return the fields of a state that bears this tag, in today's version."""
        name, _, version = state[TAG].partition("/")
        if name != self.name:
            raise ValueError(f"a {name!r} stands in place of a {self.name!r}")
        if int(version) > self.version:
            raise NewerReleaseError(f"its {name!r} is from a newer release; upgrade ocostream")
        fields = {field: value for field, value in state.items() if field != TAG}
        is_old = int(version) < self.version
        return self.upgrade(fields, int(version)) if self.upgrade and is_old else fields


def to_state(value: Any, *, is_learner: bool = False) -> Any:
    """Return a copy as plain values. A user's own learner is copied whole, which suits pickle."""
    if kind := _kinds.get(type(value)):
        fields, nested = _fields(value.__class__), isinstance(value, tuple)
        return kind.tag({f.name: to_state(f.of(value), is_learner=nested) for f in fields})
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, tuple | list):
        if hasattr(value, "_fields"):
            raise TypeError(f"{type(value).__name__} is not marked as stored")
        return [to_state(item, is_learner=is_learner) for item in value]
    if is_learner:
        return copy.deepcopy(value)
    raise CheckpointError(
        f"a checkpoint holds no code, so it cannot store {value!r}; pickle the model instead"
    )


def from_state(state: Any, like: Any = None) -> Any:
    """Return the value that `state` holds. `like` gives its types, and any fields that it lacks."""
    if isinstance(like, np.ndarray):
        if state.ndim != like.ndim:
            raise ValueError("a stored array has the wrong number of dimensions")
        return np.array(state, like.dtype)
    if isinstance(like, tuple):
        found = _stored_fields(like, state)
        values = {field.attribute: from_state(part, field.of(like)) for field, part in found}
        return _checked(like._replace(**values))  # type: ignore[attr-defined]
    if like is not None:
        return type(like)(state)
    if isinstance(state, dict):
        cls = _classes[state[TAG].partition("/")[0]]
        return cls(**{name: from_state(part) for name, part in _kinds[cls].fields(state).items()})
    return tuple(map(from_state, state)) if isinstance(state, list) else state


def restore(fresh: object, state: Any) -> None:
    """Fill a newly started learner or model in place, since its arrays may share their memory."""
    if type(fresh) in _kinds:
        for field, part in _stored_fields(fresh, state):
            restore(field.of(fresh), part)
        _checked(fresh)
    elif isinstance(fresh, np.ndarray):
        _fill(fresh, state)
    elif isinstance(fresh, tuple | list):
        for item, part in zip(fresh, state, strict=True):
            restore(item, part)
    else:
        vars(fresh).update(copy.deepcopy(vars(state)))


class _Field(NamedTuple):
    attribute: str
    name: str
    view: Callable[[Any], Any] | None = None
    """Shows the field in the shape that is stored, where that is simpler than its own."""

    def of(self, owner: object) -> Any:
        value = getattr(owner, self.attribute)
        return self.view(value) if self.view else value


@functools.cache
def _fields(cls: type) -> list[_Field]:
    if dataclasses.is_dataclass(cls):
        return [_Field(field.name, field.name) for field in dataclasses.fields(cls)]
    fields = []
    for attribute, hint in get_type_hints(cls, include_extras=True).items():
        if hasattr(hint, "__metadata__"):
            fields.append(_Field(attribute, *hint.__metadata__))
        elif hint not in (bool, int, float) and not attribute.startswith("scratch"):
            raise TypeError(f"{cls.__name__}.{attribute} has no stored name")
    return fields


def _stored_fields(owner: Any, state: State) -> Iterator[tuple[_Field, Any]]:
    kind = _kinds[type(owner)]
    known = {field.name: field for field in _fields(owner.__class__)}
    for name, part in kind.fields(state).items():
        if name not in known:
            raise ValueError(f"a {kind.name!r} has no field {name!r}")
        yield known[name], part


def _fill(array: NDArray[Any], values: NDArray[Any]) -> None:
    if values.shape != array.shape:
        raise ValueError("a stored array does not fit this model")
    if values.dtype == array.dtype:
        array[...] = values
    elif values.dtype.names and array.dtype.names:
        for name in values.dtype.names:
            _fill(array[name], values[name])
    else:
        raise ValueError("a stored array has the wrong type")


def _checked(value: Value) -> Value:
    """Compiled code checks no index, so whatever stores some vouches for them in `is_sound`."""
    if hasattr(value, "is_sound") and not value.is_sound():
        raise ValueError(f"the stored {_kinds[type(value)].name!r} contradicts itself")
    return value
