"""Which value is the negative class, where a job names only the positive one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ocostream.arrow.buffers import Mask
from ocostream.compiler.arrays import Ints

_MOST_VALUES, _LONGEST_VALUE = 16, 256


class NegativeClass:
    """It is the value met most often so far, so a stray first label decides nothing for long."""

    def __init__(self, name: str | None, counts: Mapping[str, int] | None) -> None:
        self.name = name
        self.counts = dict(counts or {}) if name is None else {name: 1, **(counts or {})}

    def meet(self, names: Sequence[str], codes: Ints) -> Mask:
        """Count the labels `names[codes]` in order. Say which were the negative class by then."""
        if len(codes) and all(names[code] == self.name for code in np.unique(codes)):
            self.counts[str(self.name)] += len(codes)
            return np.ones(len(codes), bool)
        return np.array([self._count(names[code]) for code in codes.tolist()], bool)

    def _count(self, name: str) -> bool:
        counts = self.counts
        if len(name) > _LONGEST_VALUE and self.name not in (None, name):
            return False
        if name not in counts and len(counts) == _MOST_VALUES:
            del counts[min(sorted(counts.keys() - {self.name}), key=counts.__getitem__)]
        counts[name] = counts.get(name, 0) + 1
        if self.name is None or counts[name] > counts[self.name]:
            self.name = name
        return name == self.name
