"""Loops that compiled code runs four or eight turns at a time, in the lanes of a vector register.

The body is plain Python for one turn, and interpreted code runs it so:

>>> weights, values, margin = [2.0, -3.0], [1.0, 0.5], 0.0
>>> for k in lanes(2):
...     margin += where(weights[k] > 0.0, weights[k], 0.0) * values[k]
>>> total(margin)
2.0

A body may index vectors and `SlotRecords`, and use arithmetic, comparisons, `&`, `|`, `abs`, `min`,
`max`, `math.sqrt`, `math.copysign` and this package. It chooses with `where`, and branches only on
`any_of` or `all_of`. No two turns may write to one place. In the lanes past the last turn, a vector
of floats reads as 0, a record reads as some other record, and nothing is written. A sum
must therefore take a record's field times such a 0, and the field must be finite.
"""

from ocostream.core.lanes.arithmetic import exp, floor, where
from ocostream.core.lanes.loops import all_of, any_of, first_of, lanes, total
from ocostream.core.lanes.records import SlotRecords, slot_records

__all__ = [
    "SlotRecords",
    "all_of",
    "any_of",
    "exp",
    "first_of",
    "floor",
    "lanes",
    "slot_records",
    "total",
    "where",
]
