"""The loop in lanes, and the ways from its lanes back to one value."""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils

from ocostream.core.cpu import non_negative, scattered
from ocostream.core.lanes.machine import (
    DOUBLE,
    EVERY_LANE,
    FLAGS,
    FLOATS,
    INT,
    INTS,
    STEPS,
    WIDTH,
    Indices,
    call,
    define,
    is_none,
    lower,
    spread,
    take_as_they_are,
)


def lanes(count: int) -> range:
    return range(count)


def total(partial_sums: float) -> float:
    """Finish a sum that was taken over a loop in lanes."""
    return float(partial_sums)


def any_of(condition: bool) -> bool:
    """Whether it holds in any lane, even one past the last turn."""
    return condition


def all_of(k: int, condition: bool) -> bool:
    """Whether it holds in each of the turns `k`."""
    return condition


def first_of(k: int) -> int:
    return k


class _Loop(types.SimpleIterableType):  # type: ignore[misc]
    form = INT  # how many turns it has


class _Counter(types.SimpleIteratorType):  # type: ignore[misc]
    form = ir.LiteralStructType([INT.as_pointer(), INT])


take_as_they_are(_Loop, _Counter)
_LOOP = _Loop("LoopInLanes", _Counter("CounterInLanes", INTS))
define(lanes, _LOOP(types.int64))(lambda builder, count: count)
define(first_of, types.int64(INTS))(lambda builder, k: Indices.of(builder, k).first)
define(non_negative, INTS(INTS))(lambda builder, k: k)
define(scattered, INTS(INTS))(lambda builder, k: k)


@lower("getiter", _Loop)
def _start(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    counter = cgutils.alloca_once_value(builder, INT(0))
    return cgutils.make_anonymous_struct(builder, [counter, args[0]])


@lower("iternext", _Counter)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    counter, count = cgutils.unpack_tuple(builder, args[0], 2)
    first = builder.load(counter)
    builder.store(builder.add(first, INT(WIDTH), flags=["nsw"]), counter)
    live = builder.icmp_signed("<", STEPS, spread(builder, builder.sub(count, first)))
    result.set_valid(builder.icmp_signed("<", first, count))
    result.yield_(Indices.counting(builder, first, live).packed(builder))


@define(operator.add, INTS(INTS, types.int64))
def _shifted(builder: Any, k: Any, shift: Any) -> Any:
    old = Indices.of(builder, k)
    values, first = builder.add(old.values, spread(builder, shift)), builder.add(old.first, shift)
    return old._replace(values=values, first=first).packed(builder)


@define(total, types.float64(FLOATS), types.float64(types.float64))
def _total(builder: Any, sums: Any) -> Any:
    if sums.type == DOUBLE:
        return sums
    return call(builder, f"llvm.vector.reduce.fadd.v{WIDTH}f64", DOUBLE, DOUBLE(0.0), sums)


@define(any_of, types.boolean(FLAGS), types.boolean(types.boolean))
def _any_of(builder: Any, flags: Any) -> Any:
    return builder.not_(is_none(builder, flags)) if flags.type == FLAGS.form else flags


@define(all_of, types.boolean(INTS, FLAGS))
def _all_of(builder: Any, k: Any, flags: Any) -> Any:
    failing = builder.and_(Indices.of(builder, k).live, builder.xor(flags, EVERY_LANE))
    return is_none(builder, failing)
