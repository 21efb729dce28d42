"""Loads and stores in lanes: one instruction where the elements are adjacent, else one a lane.

The processors' own gathers and scatters are not used, as many models run them slowly.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ocostream.core.lanes.machine import (
    BIT,
    BITS,
    DOUBLES,
    FLOATS,
    INT,
    INT32,
    INTS,
    WIDTH,
    WORDS,
    Indices,
    Lanes,
    call,
    is_every,
    lower,
    suffix,
    type_calls,
)

ADDRESS = cgutils.voidptr_t
_ITEM = 8  # bytes


class Places(NamedTuple):
    """Where the element of each lane lies. `each` is worked out only if they are not adjacent."""

    first: Any
    each: Any
    live: Any
    are_adjacent: Any

    @classmethod
    def of(cls, builder: Any, data: Any, stride: Any, indices: Indices) -> Places:
        data, is_dense = (
            builder.bitcast(data, ADDRESS),
            builder.icmp_signed("==", stride, INT(_ITEM)),
        )
        are_adjacent = builder.and_(indices.are_consecutive, is_dense)

        def addresses() -> Any:
            offsets = (builder.mul(index, stride) for index in _items(builder, indices.values))
            return cgutils.pack_array(builder, [builder.gep(data, [offset]) for offset in offsets])

        each = _either(builder, are_adjacent, lambda: PLACES.elements[1](ir.Undefined), addresses)
        first = builder.gep(data, [builder.mul(indices.first, INT(_ITEM))])
        return cls(first, each, indices.live, are_adjacent)

    def load(self, builder: Any, kind: Any, offset: Any, *, is_padded: bool) -> Any:
        """Read `offset` bytes past each place. Where it is not padded, touch no idle lane's."""

        def whole() -> Any:
            pointer = at(builder, self.first, offset, kind)
            if is_padded:
                return builder.load(pointer, align=_ITEM)
            name = f"llvm.masked.load.{suffix(kind)}.p0"
            return call(builder, name, kind, pointer, INT32(_ITEM), self.live, kind(None))

        def gathered() -> Any:
            values = kind(ir.Undefined)
            for lane, address in enumerate(cgutils.unpack_tuple(builder, self.each)):
                item = builder.load(at(builder, address, offset, kind.element))
                values = builder.insert_element(values, item, INT32(lane))
            return values if is_padded else builder.select(self.live, values, kind(None))

        return _either(builder, self.are_adjacent, whole, gathered)

    def store(self, builder: Any, values: Any, offset: Any) -> None:
        with builder.if_else(self.are_adjacent) as (whole, scattered):
            with whole:
                pointer = at(builder, self.first, offset, values.type)
                with builder.if_else(is_every(builder, self.live), likely=True) as (full, last):
                    with full:  # masked stores are slow on some processors
                        builder.store(values, pointer, _ITEM)
                    with last:
                        name = f"llvm.masked.store.{suffix(values.type)}.p0"
                        call(builder, name, ir.VoidType(), values, pointer, INT32(_ITEM), self.live)
            with scattered:  # backwards, so that the first lane overwrites those that repeat it
                pairs = zip(
                    cgutils.unpack_tuple(builder, self.each), _items(builder, values), strict=True
                )
                for address, item in reversed([*pairs]):
                    builder.store(item, at(builder, address, offset, item.type))


PLACES = ir.LiteralStructType([ADDRESS, ir.ArrayType(ADDRESS, WIDTH), BITS, BIT])


def at(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    """Return a pointer to the value that lies `offset` bytes past an address."""
    return builder.bitcast(builder.gep(address, [offset]), kind.as_pointer())


def _items(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, INT32(lane)) for lane in range(WIDTH)]


def _either(
    builder: Any, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    outcomes = []
    with builder.if_else(condition) as branches:
        for branch, code in zip(branches, (then, otherwise), strict=True):
            with branch:
                outcomes.append((code(), builder.block))
    value = builder.phi(outcomes[0][0].type)
    for outcome in outcomes:
        value.add_incoming(*outcome)
    return value


def _element(vector: Any, index: Any) -> Any:
    if isinstance(vector, types.Array) and vector.ndim == 1 and index == INTS:
        return {types.float64: FLOATS, types.int64: INTS}.get(vector.dtype)
    return None


type_calls(operator.getitem, lambda v, k: _element(v, k) and _element(v, k)(v, k))
type_calls(operator.setitem, lambda v, k, _: _element(v, k) and types.none(v, k, _element(v, k)))


def _places_in(context: Any, builder: Any, signature: Any, args: Any) -> Places:
    vector = context.make_array(signature.args[0])(context, builder, args[0])
    is_dense = signature.args[0].layout == "C"
    stride = INT(_ITEM) if is_dense else builder.extract_value(vector.strides, 0)
    return Places.of(builder, vector.data, stride, Indices.of(builder, args[1]))


@lower(operator.getitem, types.Array, Lanes)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    places = _places_in(context, builder, signature, args)
    if signature.return_type == FLOATS:
        return places.load(builder, DOUBLES, INT(0), is_padded=False)
    values = places.load(builder, WORDS, INT(0), is_padded=False)
    return Indices.holding(builder, values, places.live).packed(builder)


@lower(operator.setitem, types.Array, Lanes, Lanes)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    values = Indices.of(builder, args[2]).values if signature.args[2] == INTS else args[2]
    _places_in(context, builder, signature, args).store(builder, values, INT(0))
    return context.get_dummy_value()
