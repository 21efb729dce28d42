"""What a file says of its late labels: which column has their times, and how long to wait."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ocostream.compiler.arrays import Floats
from ocostream.schema.batch import cells
from ocostream.schema.calendar import DAY
from ocostream.schema.event.values import MICROSECONDS, is_missing_word
from ocostream.spelling import class_name
from ocostream.stream import Job, Labels, Status
from ocostream_connectors.advice import column_checks
from ocostream_connectors.advice.first_rows import FirstRows

_LABEL_NAME = re.compile(r"(?i)label|known|outcome|verdict")
_MARGIN, _LONGEST_DAYS = 1.25, 3650
_NEARLY_ALL = 0.99


def guess_label_time(rows: FirstRows, time: str) -> str | None:
    """Return the column of times that looks most like the labels', if any does."""
    target, classes, found = rows.columns.target, _classes(rows), list[tuple[bool, str]]()
    for name in (name for name in rows.features if name not in rows.selector.named):
        is_time = column_checks.is_any_time(name, rows.sample[name])
        if not (is_time or column_checks.may_be_time(name, rows.sample[name])):
            continue
        is_named = bool(_LABEL_NAME.search(name)) or name.lower().startswith(target.lower())
        # The event's own date looks like that of a label which came the same day.
        delays = _delays(rows, time, name, dates=is_named)
        is_timed = ~np.isnan(delays)
        delays, timed = delays[is_timed], classes[is_timed & (classes != "")]
        follows = len(delays) and (delays >= 0).mean() > _NEARLY_ALL and (delays > 0).mean() > 0.5
        is_for_all = len(timed) >= 0.9 * (classes != "").sum() or len({*timed}) == 1
        if follows and (is_named or is_for_all) and (is_time or np.median(delays) < 365 * DAY):
            found.append((is_named, name))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def guess_labels(rows: FirstRows, job: Job, label_time: str) -> Labels:
    """Return a wait that the first rows' labels fit, and what to do if one class is slower."""
    time, classes = str(job.columns.time), _classes(rows)
    wait, delays = (
        _fitting_wait(rows, time, label_time),
        _delays(rows, time, label_time, dates=True),
    )
    labels = Labels(label_time, wait or Labels().wait)
    if not job.has_classes:
        return labels
    is_positive = classes == class_name(
        True if job.columns.positive is None else job.columns.positive
    )
    is_timed = ~np.isnan(delays)
    is_negative = ~is_positive & (classes != "")
    if not (is_timed & is_negative).any():
        return labels if is_timed.all() else replace(labels, on_timeout=False)
    if not (is_timed & is_positive).any():
        return replace(labels, on_timeout=True) if is_positive.any() else labels
    of_class = [delays[is_timed & members] for members in (is_negative, is_positive)]
    slow = bool(np.median(of_class[1]) > np.median(of_class[0]))
    if np.median(of_class[slow]) <= 2 * np.median(of_class[not slow]):
        return labels
    # A class whose labels all come after one longest delay was never reported, but assumed.
    is_assumed = of_class[slow].min() >= np.nanmax(delays)
    return replace(labels, on_timeout=slow) if is_assumed else replace(labels, hold_back=True)


def wait_notes(rows: FirstRows, job: Job, status: Status) -> Iterator[str]:
    """Say so if many of a backtest's labels came too late to be learnt."""
    if not (job.labels and job.labels.time and status.join):
        return
    counts = status.join.counts
    late = counts["late_label"] + counts["unmatched_label"]
    if late > (1 - _NEARLY_ALL) * (late + counts["matched"]):
        fate = "learnt as `on_timeout` says" if job.labels.assumes else "never learnt"
        wait = _fitting_wait(rows, str(job.columns.time), job.labels.time)
        is_longer = wait and Labels(wait=wait).wait_length > job.labels.wait_length
        yield (
            f"{late:,} labels ({late / (late + counts['matched']):.0%}) came after the `wait` of "
            f"{job.labels.wait}, so their events were {fate}; raise `wait` under [labels]"
            + (f', where "{wait}" fits the first rows' if is_longer else "")
        )


def _fitting_wait(rows: FirstRows, time: str, label_time: str) -> str | None:
    if np.isnan(delays := _delays(rows, time, label_time, dates=True)).all():
        return None
    seconds = _MARGIN * np.nanquantile(delays, 0.999, method="lower") / MICROSECONDS
    unit, size = next(
        (pair for pair in (("d", 86_400), ("h", 3600)) if seconds >= 2 * pair[1]), ("m", 60)
    )
    return f"{min(max(math.ceil(seconds / size), 1), _LONGEST_DAYS)}{unit}"


def _delays(rows: FirstRows, time: str, label_time: str, *, dates: bool) -> Floats:
    """Return each row's delay, or NaN. With `dates`, a column of midnights means the days' ends."""
    events, labels = (cells.as_times(rows.sample[name])[0] for name in (time, label_time))
    is_known = (events != cells.NO_TIME) & (labels != cells.NO_TIME)
    is_dated = not (labels % DAY)[is_known].any() and (dates or (labels > events)[is_known].any())
    return np.where(is_known, labels + DAY * bool(is_dated) - events, np.nan)


def _classes(rows: FirstRows) -> NDArray[np.str_]:
    """Return each row's label in its one spelling, or "" where it has none."""
    texts, codes = cells.distinct(cells.as_text(rows.sample[rows.columns.target]))
    return np.array([*("" if is_missing_word(t) else class_name(t) for t in texts), ""])[codes]
