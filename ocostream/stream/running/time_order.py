"""Whether a file's rows are in the order in which they could have arrived."""

from __future__ import annotations

import numpy as np

from ocostream.compiler.arrays import Ints
from ocostream.schema.batch.cells import NO_TIME
from ocostream.schema.event.values import MICROSECONDS

_BLOCK = 64  # rows
_JITTER, _JITTERS_A_FILE = 300 * MICROSECONDS, 10
_MOST_SCATTERED, _MOST_IN_STRETCHES = 1 / 3, 1 / 10


class TimeOrder:
    """A file has reached the highest median of any block of rows so far, which a few wrong clocks
    do not move. A row is behind if it is earlier than that by more than a network's jitter.
    """

    def __init__(self) -> None:
        self._rest = np.zeros(0, np.int64)
        self._lowest, self._reached = -NO_TIME, NO_TIME
        # Of rows and of whole blocks, by powers of two: what is jitter depends on the file's span.
        self._lags = np.zeros((2, 65), np.int64)

    def add(self, times: Ints) -> None:
        times = np.append(self._rest, times[times != NO_TIME])
        whole, self._rest = np.split(times, [len(times) - len(times) % _BLOCK])
        blocks = whole.reshape(-1, _BLOCK)
        medians = np.sort(blocks)[:, _BLOCK // 2]
        marks = np.maximum.accumulate(np.append(self._reached, medians))
        self._lowest, self._reached = int(medians.min(initial=self._lowest)), int(marks[-1])
        later = np.flatnonzero(marks[:-1] != NO_TIME)
        lags = marks[later, None] - blocks[later], marks[later] - medians[later]
        for counts, lag in zip(self._lags, lags, strict=True):
            counts += np.bincount(np.frexp(lag.clip(0).ravel())[1], minlength=len(counts))

    def shares_behind(self) -> tuple[float, float]:
        """Return the share of rows that are behind, and of those in whole stretches that are."""
        jitter = min(_JITTER, max(self._reached - self._lowest, 0) // _JITTERS_A_FILE)
        behind = self._lags[:, jitter.bit_length() + 1 :].sum(axis=1)
        rows, stretches = behind / self._lags.sum(axis=1).clip(1)
        return float(rows), float(stretches)

    @property
    def is_broken(self) -> bool:
        """Whether more rows are behind than slow clocks or a backlog would explain."""
        rows, stretches = self.shares_behind()
        return rows > _MOST_SCATTERED or stretches > _MOST_IN_STRETCHES
