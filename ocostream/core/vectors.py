"""Arithmetic between rows and whole vectors, for learners and reductions alike."""

import math

from ocostream.compiler.arrays import Floats
from ocostream.compiler.jit import inlined
from ocostream.core.losses import Feedback
from ocostream.core.protocols import Learner
from ocostream.core.rows import Row


@inlined
def is_round(x: Row, feedback: Feedback) -> bool:
    """A zero gradient is no round, or a row that lists zeros would differ from an empty one."""
    return feedback.slope != 0.0 and x.squared_norm() > 0.0


@inlined
def bounded(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def inner_product(vector: Floats, x: Row) -> float:
    product = 0.0
    for k in range(x.size()):
        i, value = x.entry(k)
        product += vector[i] * value
    return product


@inlined
def copy(target: Floats, source: Floats) -> None:
    """Copy as many values as fit."""
    for k in range(min(len(target), len(source))):
        target[k] = source[k]


@inlined
def add_row(vector: Floats, x: Row, factor: float) -> None:
    for k in range(x.size()):
        i, value = x.entry(k)
        vector[i] += factor * value


@inlined
def read_point(learner: Learner, probe: Row, point: Floats) -> None:
    """Write the learner's w into `point`. `probe` is a spare row that holds a single 1."""
    for i in range(len(point)):
        probe.slots[0] = i
        point[i] = learner.dot(probe)


@inlined
def norm(values: Floats, order: float) -> float:
    """Return the L-`order` norm, which may be L∞, with no overflow on the way."""
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    if largest == 0.0 or order == math.inf:
        return largest
    powers = 0.0
    for value in values:
        powers += power(abs(value) / largest, order)
    return largest * power(powers, 1.0 / order)


@inlined
def power(base: float, exponent: float) -> float:
    """Return `base ** exponent`, quickly for the exponents of the L2 norm."""
    if exponent == 1.0:
        return base
    if exponent == 2.0:
        return base * base
    return math.sqrt(base) if exponent == 0.5 else math.pow(base, exponent)
