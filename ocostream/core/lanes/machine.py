"""numba's types for values in lanes, and the means to give an operation on them its code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, typeconv
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import templates

from ocostream.core.cpu import copies

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else get_host_cpu_features()
WIDTH = 8 if "+avx512f" in _FEATURES else 4  # lanes: more than a register holds would be slower

BIT, INT32, INT, DOUBLE = ir.IntType(1), ir.IntType(32), ir.IntType(64), ir.DoubleType()
BITS, WORDS, DOUBLES = (ir.VectorType(item, WIDTH) for item in (BIT, INT, DOUBLE))
STEPS, EVERY_LANE = WORDS(list(range(WIDTH))), BITS([1] * WIDTH)

spread = partial(copies, count=WIDTH)
lower: Callable[..., Callable[[Any], Any]] = extending.lower_builtin


class Machine(types.Type):  # type: ignore[misc]
    """A numba type that is just one of LLVM's, its `form`."""

    def __init__(self, name: str, form: Any) -> None:
        self.form = form
        super().__init__(name)


class Lanes(Machine):
    """An `item` in each lane. A lone one converts to this by standing in every lane."""

    def __init__(self, item: Any, form: Any) -> None:
        self.item = item
        super().__init__(f"Lanes[{item}]", form)

    def unify(self, context: Any, other: Any) -> Any:
        return self if other == self.item else None  # as when a sum starts from 0.0

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return typeconv.Conversion.safe if _fits(other, self) else None


def take_as_they_are(*kinds: type) -> None:
    for kind in kinds:
        extending.register_model(kind)(lambda m, t: extending.models.PrimitiveModel(m, t, t.form))


take_as_they_are(Lanes)


class Indices(NamedTuple):
    """The parts of integers in lanes. Lanes that are not `live` repeat the first."""

    values: Any
    live: Any
    first: Any
    are_consecutive: Any

    @classmethod
    def of(cls, builder: Any, packed: Any) -> Indices:
        return cls(*cgutils.unpack_tuple(builder, packed, len(cls._fields)))

    @classmethod
    def holding(cls, builder: Any, values: Any, live: Any = EVERY_LANE) -> Indices:
        first = builder.extract_element(values, INT32(0))
        firsts = spread(builder, first)
        strays = builder.and_(live, builder.icmp_signed("!=", values, builder.add(firsts, STEPS)))
        return cls(builder.select(live, values, firsts), live, first, is_none(builder, strays))

    @classmethod
    def counting(cls, builder: Any, first: Any, live: Any) -> Indices:
        steps = builder.select(live, STEPS, WORDS(None))
        return cls(builder.add(spread(builder, first), steps), live, first, BIT(1))

    def packed(self, builder: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, self)


FLOATS, FLAGS = Lanes(types.float64, DOUBLES), Lanes(types.boolean, BITS)
INTS = Lanes(types.int64, ir.LiteralStructType([WORDS, BITS, INT, BIT]))
_SCALARS = {types.float64: types.Number, types.int64: types.Integer, types.boolean: types.Boolean}


def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    values = spread(builder, context.cast(builder, value, source, target.item))
    return Indices.holding(builder, values).packed(builder) if target == INTS else values


for _scalar in (types.Number, types.Boolean):
    extending.lower_cast(_scalar, Lanes)(_cast)


def define(function: Any, *signatures: Any) -> Callable[[Any], None]:
    """Give a function `code(builder, *args)`. A signature with lanes needs an argument in them."""

    def resolve(*args: Any) -> Any:
        for signature in signatures:
            fits = len(args) == len(signature.args) and all(map(_fits, args, signature.args))
            if fits and _has_lanes(args) == _has_lanes(signature.args):
                return signature
        return None

    def register(code: Any) -> None:
        type_calls(function, resolve)
        for signature in signatures:
            lower(function, *signature.args)(lambda _, builder, __, args: code(builder, *args))

    return register


def type_calls(function: Any, resolve: Callable[..., Any]) -> None:
    """Have `resolve` give the signature for the types of a call's arguments, or None."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return None if keywords else resolve(*args)

    templates.infer_global(function, types.Function(Template))


def _has_lanes(kinds: Sequence[Any]) -> bool:
    return any(isinstance(kind, Lanes) for kind in kinds)


def _fits(given: Any, wanted: Any) -> bool:
    scalar = _SCALARS.get(getattr(wanted, "item", wanted), ())
    return bool(given == wanted or isinstance(given, scalar))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def suffix(kind: Any) -> str:
    """Return a type as the names of LLVM's functions spell it."""
    is_vector = isinstance(kind, ir.VectorType)
    return f"v{WIDTH}{kind.element.intrinsic_name}" if is_vector else str(kind.intrinsic_name)


def is_none(builder: Any, flags: Any) -> Any:
    return cgutils.is_null(builder, builder.bitcast(flags, ir.IntType(WIDTH)))


def is_every(builder: Any, flags: Any) -> Any:
    return is_none(builder, builder.xor(flags, EVERY_LANE))
