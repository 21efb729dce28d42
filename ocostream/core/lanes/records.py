"""Records, one for each slot, that lie in memory in the way that suits their number.

A few lie field by field, so that a table's neighbouring slots fill a register in one load. Many lie
record by record, so that a slot out of the cache costs one wait. Compiled code takes the strides as
they come, so one loop serves both.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

from ocostream.core.arrays import LINE, Floats, Records, aligned_zeros, as_floats, records
from ocostream.core.cpu import fetch_address, in_lines, prefetch
from ocostream.core.jit import Container
from ocostream.core.lanes.machine import (
    DOUBLE,
    DOUBLES,
    FLOATS,
    INT,
    INTS,
    Indices,
    Machine,
    lower,
    take_as_they_are,
    type_calls,
)
from ocostream.core.lanes.memory import ADDRESS, PLACES, Places, at

MOST_BY_FIELD = 1024  # slots
PADDING = LINE  # records after the last, which a load of a whole line may touch


class SlotRecords(Container):
    """Indexed as `records` are, except that a slice or a list of slots gives a plain copy.

    >>> accounts = slot_records(3, wealth=1.0, rounds=0.0)
    >>> accounts[2].wealth += 0.5
    >>> accounts["wealth"].tolist(), accounts[1:].tolist()
    ([1.0, 1.0, 1.5], [(1.0, 0.0), (1.5, 0.0)])
    """

    def __init__(self, matrix: Floats, fields: tuple[str, ...]) -> None:
        self.matrix, self.fields = matrix, fields
        self.sample, self.shape = 0.0, fields

    def __len__(self) -> int:
        return len(self.matrix) - PADDING

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return _record_class(self.fields)(self.matrix[:-PADDING][index])
        if isinstance(index, str):
            return self.matrix[:-PADDING, self.fields.index(index)]
        chosen = self.matrix[:-PADDING][index]
        copy: Records = records(len(chosen), **dict.fromkeys(self.fields, 0.0))
        as_floats(copy)[:] = chosen
        return copy

    def __setitem__(self, index: slice, values: Records) -> None:
        self.matrix[:-PADDING][index] = as_floats(values)

    def __array__(self, dtype: object = None, copy: object = None) -> Records:
        return cast(Records, self[:])

    def held_in(self, matrix: Floats) -> SlotRecords:
        return SlotRecords(matrix, self.fields)


def slot_records(size: int, /, **initial: float) -> SlotRecords:
    """Return `size` records of named floats."""
    rows = size + PADDING
    if size <= MOST_BY_FIELD:
        matrix = aligned_zeros(len(initial), in_lines(rows), small=0).T[:rows]
    else:
        matrix = aligned_zeros(rows, len(initial))
    for column, value in enumerate(initial.values()):
        if value:
            matrix[:, column] = value
    return SlotRecords(matrix, tuple(initial))


class _Record:
    __slots__ = ("_values",)

    def __init__(self, values: Floats) -> None:
        self._values = values


@functools.cache
def _record_class(fields: tuple[str, ...]) -> type[_Record]:
    def field(k: int) -> property:
        return property(lambda r: r._values[k], lambda r, value: r._values.__setitem__(k, value))

    namespace = {"__slots__": (), **{name: field(k) for k, name in enumerate(fields)}}
    return type("Record", (_Record,), namespace)


class _Fields(Machine):
    """A type whose value ends with the stride from one field to the next."""

    start: tuple[Any, ...]

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.fields = fields
        super().__init__(f"{type(self).__name__}{fields}", ir.LiteralStructType([*self.start, INT]))

    def parts(self, builder: Any, value: Any, field: str | None = None) -> list[Any]:
        """Unpack a value. Given a field, end with its offset in place of the stride."""
        *start, stride = cgutils.unpack_tuple(builder, value, len(self.start) + 1)
        return [*start, builder.mul(stride, INT(self.fields.index(field))) if field else stride]


class _All(_Fields):
    start = ADDRESS, INT, INT  # the first record, how many there are, and the stride between them


class _One(_Fields):
    start = (ADDRESS,)


class _InLanes(_Fields):
    start = PLACES.elements


take_as_they_are(_All, _One, _InLanes)
extending.typeof_impl.register(SlotRecords)(lambda value, context: _All(value.fields))


@extending.unbox(_All)  # type: ignore[untyped-decorator]
def _unbox(kind: _All, value: Any, c: Any) -> Any:
    builder, matrix_type = c.builder, types.Array(types.float64, 2, "A")
    held = c.pyapi.object_getattr_string(value, "matrix")
    matrix = c.context.make_array(matrix_type)(c.context, builder, c.unbox(matrix_type, held).value)
    c.pyapi.decref(held)
    count = builder.sub(builder.extract_value(matrix.shape, 0), INT(PADDING))
    parts = (
        builder.bitcast(matrix.data, ADDRESS),
        count,
        *cgutils.unpack_tuple(builder, matrix.strides),
    )
    return extending.NativeValue(cgutils.make_anonymous_struct(builder, parts))


def _type_read(held: Any, index: Any) -> Any:
    if not isinstance(held, _All):
        return None
    return (
        _InLanes(held.fields)(held, INTS) if index == INTS else _One(held.fields)(held, types.intp)
    )


type_calls(operator.getitem, _type_read)
type_calls(len, lambda held: types.intp(held) if isinstance(held, _All) else None)
lower(len, _All)(lambda _, builder, __, args: builder.extract_value(args[0], 1))


@lower(operator.getitem, _All, types.Any)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data, _, stride, field_stride = signature.args[0].parts(builder, args[0])
    if signature.args[1] == INTS:
        start = [*Places.of(builder, data, stride, Indices.of(builder, args[1]))]
    else:
        start = [builder.gep(data, [builder.mul(args[1], stride)])]
    return cgutils.make_anonymous_struct(builder, [*start, field_stride])


type_calls(
    prefetch, lambda held, _: types.none(held, types.intp) if isinstance(held, _All) else None
)


@lower(prefetch, _All, types.intp)
def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    fetch_address(builder, builder.extract_value(_read(context, builder, signature, args), 0))
    return context.get_dummy_value()


@extending.infer_getattr
class _FieldTypes(templates.AttributeTemplate):  # type: ignore[misc]
    key = _Fields

    def generic_resolve(self, kind: _Fields, name: str) -> Any:
        return (
            {_One: types.float64, _InLanes: FLOATS}.get(type(kind)) if name in kind.fields else None
        )


@extending.lower_getattr_generic(_Fields)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: _Fields, record: Any, name: str) -> Any:
    *start, offset = kind.parts(builder, record, name)
    if isinstance(kind, _One):
        return builder.load(at(builder, start[0], offset, DOUBLE))
    return Places(*start).load(builder, DOUBLES, offset, is_padded=True)


@extending.lower_setattr_generic(_Fields)  # type: ignore[untyped-decorator]
def _write_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    *start, offset = signature.args[0].parts(builder, args[0], name)
    if isinstance(signature.args[0], _One):
        builder.store(args[1], at(builder, start[0], offset, DOUBLE))
    else:
        Places(*start).store(builder, args[1], offset)
