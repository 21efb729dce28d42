"""Arithmetic in lanes, which gives in each what it would give on a lone number."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

from llvmlite.ir import IRBuilder
from numba import types

from ocostream.core.lanes.machine import (
    DOUBLES,
    FLAGS,
    FLOATS,
    INT,
    INTS,
    WIDTH,
    WORDS,
    Indices,
    call,
    define,
    suffix,
)

_LOG_2, _REST_OF_LOG_2 = math.log(2.0), 2.3190468138462996e-17
_TERMS = 14  # of the Taylor series of exp, which leave less than a rounding error


def where(condition: bool, chosen: float, otherwise: float) -> float:
    return chosen if condition else otherwise


def floor(value: float) -> float:
    return float(math.floor(value))


def exp(power: float) -> float:
    """Return e to a power within ±700. Compiled, it makes no call, and so spills no register."""
    return math.exp(power)


def _math(name: str, builder: Any, *args: Any) -> Any:
    return call(builder, f"llvm.{name}.{suffix(args[0].type)}", args[0].type, *args)


def _compare(symbol: str, builder: Any, a: Any, b: Any) -> Any:
    if a.type == INTS.form:
        return builder.icmp_signed(symbol, *(Indices.of(builder, k).values for k in (a, b)))
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)


def _choose(symbol: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(symbol, builder, b, a), b, a)


_UNARY, _BINARY, _FLOAT = FLOATS(FLOATS), FLOATS(FLOATS, FLOATS), types.float64

for _name, _code in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    for _operator in (_name, f"i{_name}"):
        define(getattr(operator, _operator), _BINARY)(getattr(IRBuilder, _code))

for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
    "ge": ">=",
    "gt": ">",
}.items():
    _signatures = FLAGS(INTS, INTS), FLAGS(FLOATS, FLOATS)
    define(getattr(operator, _name), *_signatures)(partial(_compare, _symbol))

define(operator.and_, FLAGS(FLAGS, FLAGS))(IRBuilder.and_)
define(operator.or_, FLAGS(FLAGS, FLAGS))(IRBuilder.or_)
define(operator.neg, _UNARY)(IRBuilder.fneg)
define(float, _UNARY)(lambda builder, values: values)
define(min, _BINARY)(partial(_choose, "<"))
define(max, _BINARY)(partial(_choose, ">"))
define(abs, _UNARY)(partial(_math, "fabs"))
define(floor, _UNARY)(partial(_math, "floor"))
define(math.sqrt, _UNARY)(partial(_math, "sqrt"))
define(math.copysign, _BINARY)(partial(_math, "copysign"))
define(where, FLOATS(FLAGS, FLOATS, FLOATS), _FLOAT(types.boolean, _FLOAT, _FLOAT))(
    IRBuilder.select
)


@define(int, INTS(FLOATS))
def _int(builder: Any, values: Any) -> Any:
    return Indices.holding(builder, builder.fptosi(values, WORDS)).packed(builder)


@define(operator.and_, INTS(INTS, INTS))
def _common_bits(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.and_(Indices.of(builder, a).values, Indices.of(builder, b).values)
    return Indices.holding(builder, bits).packed(builder)


@define(exp, _UNARY, _FLOAT(_FLOAT))
def _exp(builder: Any, power: Any) -> Any:
    """Return 2ⁿ eʳ, where r is within half of log 2."""
    is_vector = power.type == DOUBLES
    whole, fused = WORDS if is_vector else INT, partial(_math, "fmuladd", builder)

    def constant(value: float, kind: Any = power.type) -> Any:
        return kind([value] * WIDTH if is_vector else value)

    n = _math("rint", builder, builder.fmul(power, constant(1.0 / _LOG_2)))
    r = fused(n, constant(-_REST_OF_LOG_2), fused(n, constant(-_LOG_2), power))
    terms = [constant(1.0 / math.factorial(k)) for k in range(_TERMS)]
    while len(terms) > 1:  # Estrin's scheme, whose products do not wait for each other
        pairs = [fused(odd, r, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
        terms, r = pairs + terms[2 * len(pairs) :], builder.fmul(r, r, flags=["contract"])
    biased = builder.bitcast(builder.fadd(n, constant(2.0**52 + 1023.0)), whole)
    two_to_n = builder.bitcast(builder.shl(biased, constant(52, whole)), power.type)
    return builder.fmul(terms[0], two_to_n)
