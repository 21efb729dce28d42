"""A model's own view of raw rows: a slot for each feature, and numbers brought to one scale.

In a table an absent number is unknown, so numbers are centred, and a column that has had a gap
gets a second slot that is 1 where it is present. In sparse text an absent number is zero, so
numbers are only divided by their root mean square. A number is taken for text when it first
comes in a row that holds few of the numbers known.

Scales change in steps, about whenever the evidence has grown by a quarter. Each step is reported
to the learner, which can then keep its predictions as they were.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ocostream.core.arrays import Records, records
from ocostream.core.cpu import non_negative, prefetch
from ocostream.core.jit import compiled, inlined
from ocostream.core.protocols import Learner, rescale
from ocostream.core.rows import Row, empty_row
from ocostream.core.table import ABSENT, KeyTable, key_table
from ocostream.features.keys import is_category, shared_key
from ocostream.features.raw import RawRow

INTERCEPT = 0  # its slot

_LARGEST = 1e150  # differences of raw values stay finite
_LARGEST_UNSCALED = 1e30  # and so do a learner's squares
_TRIM = 6.0  # in deviations: the most that one value counts for in a scale
_GROWTH = 0.27  # not a round number, or rounding would break ties on whole-number columns
_MEMORY = 65536.0  # values behind a scale
_FEW = 8.0  # values
_FITS_IN_CACHE = 4096  # features
_SURELY_A_TABLE = 64  # numbers


@compiled
class Scaler(NamedTuple):
    max_features: int
    standardize: bool
    fit_intercept: bool
    clip: float
    table: KeyTable
    features: Records
    totals: Records
    scratch_row: Row

    def size_for(self, raw: RawRow) -> int:
        """Return how many slots there would be if each feature of this row took two new ones."""
        return min(int(self.totals[0].slots) + 2 * len(raw.keys), most_slots(self.max_features))

    def row(self, raw: RawRow) -> Row:
        """Return the scaled row. Features that were never observed are left out."""
        row, size = self.scratch_row, int(self.fit_intercept)
        row.put(0, INTERCEPT, 1.0)
        in_turn = self.count_in_turn(raw)
        if in_turn < len(raw.keys):
            self.warm(raw)
        for k in range(len(raw.keys)):
            position = k if k < in_turn else self.locate(raw.keys[k])
            if position == ABSENT or not math.isfinite(raw.values[k]):
                continue
            feature = self.features[non_negative(position)]
            if position >= self.max_features and self.lists(size, int(feature.slot)):
                continue
            value = (_bounded(raw.values[k], _LARGEST) - feature.centre) * feature.gain
            row.put(size, int(feature.slot), _bounded(value, self.clip))
            size += 1
            if feature.level != INTERCEPT:
                row.put(size, int(feature.level), 1.0)
                size += 1
        return row.first(size)

    def observe(self, raw: RawRow, learner: Learner) -> bool:
        """Take a row into the slots and scales. Return whether `row` would now differ."""
        totals, in_turn, changed = self.totals[0], self.count_in_turn(raw), False
        for k in range(len(raw.keys)):
            key = raw.keys[k]
            if not math.isfinite(raw.values[k]):
                continue
            value = _bounded(raw.values[k], _LARGEST)
            position = k if k < in_turn else self.locate(key)
            if position == ABSENT:
                position, changed = self.admit(key, value, raw), True
            feature = self.features[non_negative(position)]
            if self.standardize and not is_category(key):
                if feature.seen < totals.rows and feature.centred:
                    changed |= self.mind_the_gap(position)
                if self.measure(position, value):
                    self.refresh(position, learner)
                    changed = True
            feature.seen += 1.0
        totals.rows += 1.0
        return changed

    def count_in_turn(self, raw: RawRow) -> int:
        """Return how many keys come as they first came, as a table's do. They need no search."""
        count = min(len(raw.keys), self.table.size())
        for k in range(count):
            if raw.keys[k] != self.table.keys[k]:
                return k
        return count

    def warm(self, raw: RawRow) -> None:
        """Ask for a row's memory all at once, so that a wide model waits for it only thrice."""
        table = self.table
        if table.size() > _FITS_IN_CACHE:
            for key in raw.keys:
                prefetch(table.scratch_buckets, table.home(key))
            for key in raw.keys:
                position = max(table.scratch_buckets[table.home(key)], 0)
                prefetch(table.keys, position)
                prefetch(self.features, position)
                prefetch(self.features, position + 1)

    def locate(self, key: int) -> int:
        position = self.table.find(key)
        if position == ABSENT and self.table.size() >= self.max_features:
            position = self.table.find(shared_key(key, shared_count(self.max_features)))
        return position

    def lists(self, size: int, slot: int) -> bool:
        listed = False
        for k in range(size):
            listed |= self.scratch_row.slots[k] == slot
        return listed

    def admit(self, key: int, value: float, raw: RawRow) -> int:
        if self.table.size() >= self.max_features:
            key = shared_key(key, shared_count(self.max_features))
        position = self.table.add(key)
        feature, totals = self.features[position], self.totals[0]
        feature.slot, feature.born = self.new_slot(), totals.rows
        if is_category(key) or not self.standardize:
            feature.gain = 1.0
            return position
        totals.numbers += 1.0
        totals.is_text = not self.is_tabular(raw)
        if self.fit_intercept and not totals.is_text:
            feature.centred, feature.centre = 1.0, value
        return position

    def is_tabular(self, raw: RawRow) -> bool:
        totals = self.totals[0]
        if totals.counted != totals.rows:
            totals.counted, totals.present = totals.rows, 0.0
            for value in raw.values:
                totals.present += math.isfinite(value)
        return bool(totals.numbers <= max(_SURELY_A_TABLE, 2.0 * totals.present))

    def mind_the_gap(self, position: int) -> bool:
        """Deal with a centred number that has been absent. Return whether that changed it."""
        feature, totals = self.features[position], self.totals[0]
        if totals.is_text and feature.count < _FEW and 2.0 * feature.seen < totals.rows:
            # A word of the first few rows, when text could not yet be told from a table.
            feature.centred = feature.centre = feature.gain = 0.0
            feature.count = feature.total = feature.squares = 0.0
            feature.level = INTERCEPT
        elif feature.level == INTERCEPT:
            feature.level = self.new_slot()
        else:
            return False
        return True

    def new_slot(self) -> float:
        self.totals[0].slots += 1.0
        return float(self.totals[0].slots - 1.0)

    def measure(self, position: int, value: float) -> bool:
        """Add a value to a feature's moments. Return whether a new scale is due."""
        feature = self.features[non_negative(position)]
        if feature.gain == 0.0 and abs(value - feature.centre) > 1.0 / _LARGEST:
            feature.gain, feature.due = 1.0 / abs(value - feature.centre), 0.0
        z = _bounded((value - feature.centre) * feature.gain, _TRIM)
        feature.count += 1.0
        feature.total += z
        feature.squares += z * z
        return bool(feature.count + feature.squares > feature.due)

    def refresh(self, position: int, learner: Learner) -> None:
        feature = self.features[position]
        mean, square = feature.total / feature.count, feature.squares / feature.count
        variance = square - mean * mean
        on_an_offset = feature.count >= _FEW and 1e-24 < variance < 0.01 * square
        if self.fit_intercept and not feature.centred and on_an_offset:
            feature.centred, feature.level = 1.0, self.new_slot()
        shift = mean if feature.centred else 0.0
        # A flag that was long 0 would otherwise come out as dozens of deviations.
        stretch = math.sqrt(max(square - shift * shift, 0.1))
        if feature.gain * stretch > 0.0:
            feature.centre += shift / feature.gain
            feature.gain = min(max(feature.gain / stretch, 0.1 / _LARGEST), _LARGEST)
        rescale(learner, int(feature.slot), stretch, shift, int(feature.level))
        feature.count = feature.squares = min(feature.count, _MEMORY)
        feature.total = feature.count * (mean - shift) / stretch
        feature.due = 2.0 * feature.count * (1.0 + _GROWTH)


@inlined
def _bounded(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def shared_count(max_features: int) -> int:
    """Return how many features of each kind stand for all those past `max_features`."""
    return max_features // 16 + 1


@inlined
def most_slots(max_features: int) -> int:
    return 1 + 2 * (max_features + 2 * shared_count(max_features))


def scaler(
    size: int, max_features: int, standardize: bool, fit_intercept: bool, clip: float
) -> Scaler:
    """Return a scaler with room for `size` slots, that clips at `clip` deviations."""
    features = records(
        size,
        slot=0.0,
        level=INTERCEPT,  # the slot that is 1 wherever this feature is present
        centre=0.0,
        gain=0.0,  # 1 / scale, or 0 until the feature has varied
        count=0.0,
        total=0.0,
        squares=0.0,
        due=math.inf,
        centred=0.0,
        seen=0.0,
        born=0.0,
    )
    totals = records(1, rows=0.0, slots=1.0, numbers=0.0, counted=-1.0, is_text=0.0, present=0.0)
    return Scaler(
        int(max_features),
        bool(standardize),
        bool(fit_intercept),
        float(clip if standardize else _LARGEST_UNSCALED),
        key_table(size),
        features,
        totals,
        empty_row(size),
    )
