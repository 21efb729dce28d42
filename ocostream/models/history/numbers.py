"""Which of the events' numbers history remembers: the first to prove that they are quantities."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from ocostream.checkpoint import stored
from ocostream.compiler.arrays import Floats, Ints, all_within
from ocostream.compiler.jit import compiled
from ocostream.features.keys import chance, is_among, is_category
from ocostream.features.raw import RawRow
from ocostream.models.history.record import NUMBERS
from ocostream.models.trees.columns import may_be_a_time

_CANDIDATES, _DISTINCT = 32, 20
_PATIENCE = 64  # values, none of them new, after which a candidate may lose its place


@compiled
@stored("history.numbers")
class NumberChoice(NamedTuple):
    """A column is chosen once it has had more distinct values than codes and flags have."""

    chosen: Annotated[Ints, "chosen"]
    """Their keys, and then 0."""
    candidates: Annotated[Ints, "candidates"]
    counts: Annotated[Ints, "counts"]
    distinct: Annotated[Floats, "distinct"]
    repeats: Annotated[Ints, "repeats"]
    """How many values each candidate has had since its last new one."""
    scratch_left_out: Ints
    """The keys of the columns that hold ids."""

    def read(self, raw: RawRow, values: Floats) -> None:
        for k in range(NUMBERS):
            values[k] = math.nan
            for j in range(len(raw.keys)):
                if raw.keys[j] == self.chosen[k] and math.isfinite(raw.values[j]):
                    values[k] = raw.values[j]

    def learn(self, raw: RawRow, time: int) -> None:
        for j in range(0 if self.chosen[NUMBERS - 1] else len(raw.keys)):
            key, value = raw.keys[j], raw.values[j]
            is_quantity = not (is_category(key) or may_be_a_time(value)) and math.isfinite(value)
            if is_quantity and not is_among(key, self.scratch_left_out):
                self.note(key, value, time)

    def note(self, key: int, value: float, time: int) -> None:
        place = 0
        while place < _CANDIDATES and self.counts[place] and self.candidates[place] != key:
            place += 1
        if place == _CANDIDATES:  # or a row's first flags would shut out all its quantities
            place = int(chance(time, key) * _CANDIDATES * _PATIENCE)
            if place >= _CANDIDATES or self.repeats[place] < _PATIENCE:
                return
            self.counts[place] = 0
        if self.counts[place] == _DISTINCT:
            return
        self.repeats[place] += 1
        if not is_among(value, self.distinct[place, : self.counts[place]]):
            self.candidates[place], self.distinct[place, self.counts[place]] = key, value
            self.counts[place], self.repeats[place] = self.counts[place] + 1, 0
        for k in range(NUMBERS if self.counts[place] == _DISTINCT else 0):
            if not self.chosen[k]:
                self.chosen[k] = key
                return

    def is_sound(self) -> bool:
        return all_within(self.counts, 0, _DISTINCT)


def number_choice(left_out: Ints) -> NumberChoice:
    candidates, counts, repeats = (np.zeros(_CANDIDATES, np.int64) for _ in range(3))
    chosen, distinct = np.zeros(NUMBERS, np.int64), np.zeros((_CANDIDATES, _DISTINCT))
    return NumberChoice(chosen, candidates, counts, distinct, repeats, left_out)
