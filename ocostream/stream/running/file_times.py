"""When each of a file's events and labels came, and whether its times can be trusted."""

from __future__ import annotations

import functools
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ocostream.arrow.buffers import Mask
from ocostream.compiler.arrays import Ints
from ocostream.errors import InputError
from ocostream.schema import calendar
from ocostream.schema.batch import cells
from ocostream.schema.batch.cells import NO_TIME
from ocostream.schema.batch.flat import FlatBatch
from ocostream.stream.job import Job
from ocostream.stream.process.roles import Roles
from ocostream.stream.running.ports import Batch
from ocostream.stream.running.time_order import TimeOrder

_WITNESSES = 63  # rows
_FEW_LABELS, _FEW_BEHIND = 20, 0.01


class Timed(NamedTuple):
    batch: Batch
    flat: FlatBatch
    reached: Ints
    """How far time has come at each row. A clock that runs fast moves it little."""
    due: Ints
    """The time from which a row's label may be known, or NO_TIME if it never comes."""


class FileTimes:
    """Reads the rows of one file, in order. `check` and `notes` are for when it has ended."""

    def __init__(self, job: Job) -> None:
        self._job, self._zone = job, job.columns.timezone
        self._label_time = job.labels.time if job.labels else None
        self._order, self._counts = TimeOrder(), Counter[str]()
        self._latest, self._has_dates = NO_TIME, False
        # Keys share nothing but the clock of the join, so without one each may have its own order.
        self._by_key: dict[str, int] | None = {} if job.columns.key and not job.labels else None

    def read(self, batches: Iterable[Batch]) -> Iterator[Timed]:
        held, ahead = deque[tuple[Batch, FlatBatch, Ints]](), np.zeros(0, np.int64)
        for item in itertools.chain(map(self.read_events, batches), [None]):
            held += [item] if item else []
            ahead = np.append(ahead, item[2] if item else np.full(_WITNESSES, NO_TIME))
            while held and len(ahead) >= held[0][1].size + _WITNESSES:
                batch, flat, times = held.popleft()
                reached, ahead = _reached(ahead[: flat.size + _WITNESSES]), ahead[flat.size :]
                yield Timed(batch, flat, reached, self._due(flat, times, reached))

    def read_events(self, batch: Batch) -> tuple[Batch, FlatBatch, Ints]:
        flat, name = FlatBatch(batch.rows, self._job.selector), str(self._job.columns.time)
        for clock in filter(None, (name, self._label_time)) if self._job.labels else ():
            if advice := cells.digit_dates(flat[clock]):
                raise InputError(f"column {clock!r} {advice}")
        earlier, later, _ = flat.readings(name)
        times, self._latest = calendar.in_order(earlier, later, self._latest)
        self._order.add(times)
        if self._by_key is not None:
            self._follow_keys(self._by_key, flat, times)
        return batch, flat, times

    def check(self) -> None:
        """Refuse a file whose order or times would show a model the future."""
        time, counts = self._job.columns.time, self._counts
        if self._order.is_broken and self._by_key is None:
            raise InputError(
                f"the rows are not in order of time: {max(self._order.shares_behind()):.0%} come "
                f"after rows with a later {time!r}, so the model would have seen their future. "
                f"Sort them by {time!r}, oldest first, or drop `time` if that is not when they came"
            )
        if counts["early"] > max(counts["timed"] / 2, _FEW_LABELS):
            raise InputError(
                f"{self._too_early()}, so they cannot say when the labels were known; "
                "write them in full, and set `timezone` if either column is in local time"
            )

    def notes(self) -> Iterator[str]:
        job, counts = self._job, self._counts
        if (share := self._order.shares_behind()[1]) > _FEW_BEHIND and self._by_key is None:
            yield (
                f"{share:.0%} of the rows come in stretches after rows with a later "
                f"{job.columns.time!r}; unless they really arrived so late, sort the file"
            )
        if counts["early"]:
            yield f"{self._too_early()}; those labels were taken to come just after their events"
        if counts["untimed"] and job.labels:
            fate = (
                "so their events were wrongly learnt as `on_timeout` says; fill those times in"
                if job.labels.assumes
                else "and were not learnt; if one class is never reported, set `on_timeout` to it"
            )
            labels = f"{counts['untimed']:,} labels have no time in {self._label_time!r}"
            yield f"{labels}. They never came, {fate}"

    @functools.cached_property
    def _roles(self) -> Roles:
        return Roles(self._job)

    def _too_early(self) -> str:
        times = f"{self._counts['early']:,} times in {self._label_time!r}"
        return f"{times} are before their events' {self._job.columns.time!r}"

    def _due(self, flat: FlatBatch, times: Ints, reached: Ints) -> Ints:
        if not self._label_time:
            return np.full(flat.size, NO_TIME)
        earlier, later, unreadable = flat.readings(self._label_time)
        due = self._at_the_end_of_dates(flat, np.where(earlier >= times, earlier, later), times)
        comes = np.ones(flat.size, bool)
        for name in {*self._job.label_columns} - {self._label_time}:
            comes &= cells.is_filled(flat[name])
        is_timed, is_untimed = comes & (due != NO_TIME), comes & (due == NO_TIME) & ~unreadable
        if is_untimed.any():
            labels = self._roles.read_labels(flat[self._job.columns.target], is_untimed)[0]
            is_untimed &= ~np.isnan(labels) & (labels != self._roles.assumed_label())
        self._counts["timed"] += int(is_timed.sum())
        self._counts["early"] += int((is_timed & (due < times)).sum())
        self._counts["untimed"] += int(is_untimed.sum())
        # None is known before the other events of its own time. The task rejects an unreadable one.
        return np.where(is_timed | (comes & unreadable), np.maximum(due, reached + 1), NO_TIME)

    def _at_the_end_of_dates(self, flat: FlatBatch, due: Ints, times: Ints) -> Ints:
        """A label with a date for its time may have come at any hour of that day."""
        local = due + calendar.offsets(self._zone, due)
        is_midnight: Mask = (due != NO_TIME) & (local % calendar.DAY == 0)
        if not is_midnight.any():
            return due
        spelling = self._job.columns.date_format or "%H"
        is_date = cells.is_date(flat[str(self._label_time)])
        is_date |= not any(code in spelling for code in ("%H", "%I", "%X", "%c"))
        # Dates are often saved as midnights, which shows once one of those precedes its event.
        is_shown = is_midnight & (due < times) & (times < due + calendar.DAY)
        is_date |= np.logical_or.accumulate(is_shown) | self._has_dates
        self._has_dates |= bool(is_shown.any())
        ends = calendar.instants(self._zone, local + calendar.DAY)[1]
        return np.where(is_midnight & is_date, ends, due)

    def _follow_keys(self, latest: dict[str, int], flat: FlatBatch, times: Ints) -> None:
        """Give up on the keys' own orders at the first row that goes back within its key."""
        keys, codes = cells.distinct(cells.as_text(flat[str(self._job.columns.key)]))
        is_known = (codes >= 0) & (times != NO_TIME)
        codes = np.append(np.arange(len(keys)), codes[is_known])
        times = np.append(np.array([latest.get(k, NO_TIME) for k in keys], int), times[is_known])
        order = codes.argsort(kind="stable")
        times, is_last = times[order], np.diff(codes[order], append=-1) != 0
        latest.update(zip(keys, times[is_last].tolist(), strict=True))
        if ((np.diff(times) < 0) & ~is_last[:-1]).any() or len(latest) > self._job.model.max_keys:
            self._by_key = None


def _reached(times: Ints) -> Ints:
    """For all but the last few rows, return the time that the next row and most others bear out."""
    own, later = times[:-_WITNESSES], np.where(times == NO_TIME, -NO_TIME, times)
    if not len(own) or (np.diff(later) >= 0).all():
        return own
    windows, middle = sliding_window_view(later[1:], _WITNESSES), _WITNESSES // 2
    reached: Ints = np.min([own, windows[:, 0], np.partition(windows, middle)[:, middle]], axis=0)
    return reached
