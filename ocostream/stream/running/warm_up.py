"""The first part of a file, which a backtest learns and does not score."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ocostream.errors import InputError
from ocostream.schema.batch.flat import FlatBatch
from ocostream.schema.event.values import NO_TIME, NOT_A_TIME, iso_time
from ocostream.stream.job import Job
from ocostream.stream.running.file_times import FileTimes
from ocostream.stream.running.ports import Batch

_log = logging.getLogger(__name__)


def read_time(job: Job, text: str) -> int:
    """Return what text would mean in the job's time column. Of an hour that repeats, the first."""
    if (name := job.columns.time) is None:
        raise InputError(
            "--score-from needs the events' times: name `time` under [columns] (--time)"
        )
    [time] = FlatBatch(pa.record_batch({name: [text]}), job.selector).readings(name)[0]
    if time == NO_TIME:
        raise InputError(f"--score-from {text!r}{NOT_A_TIME}")
    return int(time)


def with_warm_up(batches: Iterable[Batch], job: Job, end: int) -> Iterator[Batch]:
    """Mark the events before `end`. One that has no time goes with the event before it."""
    clock, last, has_early, has_late = FileTimes(job), np.array([NO_TIME]), False, False
    for batch in batches:
        assert batch.foresight
        times = np.append(last, clock.read_events(batch)[2])
        times = times[np.maximum.accumulate(np.arange(len(times)) * (times != NO_TIME))]
        last, is_early = times[-1:], times[1:] < end
        has_early |= bool(is_early.any())
        has_late |= not is_early.all()
        yield dataclasses.replace(batch, foresight=batch.foresight._replace(is_warm_up=is_early))
    if not has_late and last[0] != NO_TIME:
        raise InputError(
            f"--score-from {iso_time(end)} leaves nothing to score: "
            f"the last event is at {iso_time(int(last[0]))}"
        )
    if not has_early:
        _log.warning(f"--score-from leaves nothing out, as no event is before {iso_time(end)}")
