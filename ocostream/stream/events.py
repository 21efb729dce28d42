"""Events, with all that is needed to learn them and to score what they were served."""

from __future__ import annotations

from typing import NamedTuple

from ocostream.core.arrays import Floats, Ints
from ocostream.features import RawRows, take_rows


class Events(NamedTuple):
    """Every field has a row for each event. A label is NaN until it is known."""

    rows: RawRows
    models: Ints
    labels: Floats
    weights: Floats
    served: Floats
    baselines: Floats

    def take(self, indices: Ints) -> Events:
        """Return a copy of some events."""
        _, *fields = self
        return Events(take_rows(self.rows, indices), *(field[indices] for field in fields))
