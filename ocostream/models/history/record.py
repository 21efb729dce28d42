"""One entity's past, in a record of fixed size, and the features that are read from it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ocostream.compiler.arrays import Floats, Singles
from ocostream.compiler.jit import inlined
from ocostream.core.vectors import bounded

NUMBERS = 3
"""How many of the events' numeric columns are remembered."""

MOST_COLUMNS = 4
"""How many columns may name one entity."""

SECOND = 1_000_000
HOUR = 3600 * SECOND
_SPANS = HOUR * np.array([1.0, 24.0, 7 * 24.0, 60 * 24.0])  # over which sums decay by 1/e
_LEAST_STEP = 60 * SECOND  # single precision would round away the decay over a shorter one
_LABEL_RATES = np.array([0.3, 0.08, 0.015])
_SLOW, _QUICK = 0.03, 0.3
_PRIOR_ERRORS = 3.0
_FARTHEST = 1000.0  # mean absolute deviations

RECORD = np.dtype(
    (
        np.record,
        [
            ("owner", np.int64),  # a hash of its model's key
            ("serial", np.int64),  # its place in the order of last sightings
            ("first", np.int64),
            ("latest", np.int64),
            ("counted", np.int64),  # the time of `counts`, which leave out the latest event
            ("held_time", np.int64),  # of the newest events whose labels are known
            ("label_time", np.int64),  # of the newest before those
            ("error_time", np.int64),
            ("entity", np.int32),  # a hash of its columns' names
            ("ids", np.int32, MOST_COLUMNS),  # part of each one's key, by which it can be erased
            ("events", np.float32),
            ("gap", np.float32),
            ("counts", np.float32, 3),
            ("labels", np.float32),
            ("last_label", np.float32),
            ("label_means", np.float32, 3),
            ("errors", np.float32, 4),
            ("error_counts", np.float32, 4),
            # The newest labels are held apart, since no event of their own time may see them.
            ("held", np.float32),
            ("held_label", np.float32),
            ("held_limited", np.float32),
            ("held_error", np.float32),
            ("values", np.float32, NUMBERS),
            ("last_value", np.float32, NUMBERS),
            ("slow_mean", np.float32, NUMBERS),
            ("quick_mean", np.float32, NUMBERS),
            ("deviation", np.float32, NUMBERS),
        ],
    ),
    align=True,
)


AS_IT_IS, LOGARITHM, UNREAD = range(3)
"""How the network reads a feature. One that only grows would stand for the date, and mislead."""


class Feature(NamedTuple):
    name: str
    reading: int = AS_IT_IS


_OF_A_NUMBER = (
    Feature("change in {} since its last event"),
    Feature("{} against its usual level", LOGARITHM),
    Feature("{} against its recent level", LOGARITHM),
)
FEATURES = (
    Feature("seconds since its last event", LOGARITHM),
    Feature("seconds since its first event", UNREAD),
    *(Feature(f"events in the last {span}", LOGARITHM) for span in ("hour", "day", "week")),
    Feature("events in all", UNREAD),
    Feature("last label"),
    Feature("mean of the last few labels"),
    Feature("mean of the last dozen labels"),
    Feature("long-run mean of labels"),
    Feature("labels known", UNREAD),
    Feature("seconds since its last labelled event", LOGARITHM),
    Feature("earlier events without a label", LOGARITHM),
    *(Feature(f"error in the last {span}") for span in ("hour", "day", "week", "60 days")),
    *_OF_A_NUMBER * NUMBERS,
)
LABELS_AT, ERRORS_AT, NUMBERS_AT = 6, 13, 17
RECORD_WIDTH = len(FEATURES)


@inlined
def add_event(record: np.record, time: int, horizon: int, out: Singles) -> bool:
    """Count an event, write its features, and return whether it is the entity's latest.

    Sums decay only as far as two events agree, so one wild time wipes nothing. A time beyond the
    stream's `horizon` has proved wild, and is taken back.
    """
    if record.events == 0.0:
        record.first = record.latest = record.counted = time
        record.gap = math.nan
    else:
        if record.counted > horizon or (record.events == 1.0 and time < record.counted):
            record.first, record.counted = min(record.first, time), time
        if record.latest > horizon:
            record.latest = record.counted
        if time > record.latest:
            record.gap = (time - record.latest) / SECOND
        earlier, record.latest = min(time, record.latest), max(time, record.latest)
        for k in range(3):
            decay = math.exp(-abs(earlier - record.counted) / _SPANS[k])
            is_late = earlier < record.counted
            record.counts[k] = record.counts[k] + decay if is_late else record.counts[k] * decay + 1
        record.counted = max(record.counted, earlier)
    record.events += 1.0
    out[0], out[1], out[5] = record.gap, max(time - record.first, 0) / SECOND, record.events
    for k in range(3):
        out[2 + k] = 1.0 + record.counts[k] * math.exp(-max(time - record.counted, 0) / _SPANS[k])
    return bool(time == record.latest)


@inlined
def add_numbers(
    record: np.record, values: Floats, limited: Floats, is_latest: bool, out: Singles
) -> None:
    """Write how an event's numbers stand out, and then remember them. NaN is a gap."""
    for k in range(NUMBERS):
        value, at = values[k], NUMBERS_AT + 3 * k
        out[at] = out[at + 1] = out[at + 2] = math.nan
        if math.isnan(value):
            continue
        if record.values[k]:
            out[at] = np.float32(value) - record.last_value[k]
        if record.deviation[k] > 0.0:
            out[at + 1] = bounded((value - record.slow_mean[k]) / record.deviation[k], _FARTHEST)
            out[at + 2] = bounded((value - record.quick_mean[k]) / record.deviation[k], _FARTHEST)
        if is_latest or not record.values[k]:
            record.last_value[k] = value
        distance = np.float32(limited[k]) - record.slow_mean[k]
        if record.values[k]:
            rate = max(_SLOW, 1.0 / record.values[k])
            record.deviation[k] += rate * (abs(distance) - record.deviation[k])
        record.values[k] += 1.0
        share = 1.0 / record.values[k]
        record.slow_mean[k] += max(_SLOW, share) * distance
        record.quick_mean[k] += max(_QUICK, share) * (limited[k] - record.quick_mean[k])


@inlined
def add_label(
    record: np.record, time: int, now: int, seen: Floats, horizon: int, are_classes: bool
) -> None:
    """Take in the label of an event of this `time`, which has become known `now`.

    `seen` holds the label, the same within the stream's limits, and the base's error or NaN.
    """
    label, limited, error = seen[0], seen[1], seen[2]
    _decay_errors(record, now, horizon)
    if record.held and (time > record.held_time or record.held_time > horizon):
        _release(record, are_classes)
    if record.held and time < record.held_time:
        _step_means(record, limited, 1.0, are_classes)
        _add_errors(record, error, 1.0)
        if time >= record.label_time or record.labels == 1.0:
            record.label_time, record.last_label = time, label
        return
    record.held, record.held_time = record.held + 1.0, time
    share = 1.0 if are_classes else 1.0 / record.held
    record.held_label += share * (label - record.held_label)
    record.held_limited += share * (limited - record.held_limited)
    record.held_error += (error - record.held_error) / record.held


@inlined
def write_labels(
    record: np.record, time: int, horizon: int, are_classes: bool, out: Singles
) -> None:
    """Write what an event of this time may know of labels. The record must be a copy."""
    if record.held and (time > record.held_time or record.held_time > horizon):
        _release(record, are_classes)
    _decay_errors(record, time, horizon)
    for k in range(4):
        out[ERRORS_AT + k] = record.errors[k] / (record.error_counts[k] + _PRIOR_ERRORS)
    for k in range(LABELS_AT, ERRORS_AT):
        out[k] = math.nan
    out[LABELS_AT + 4] = record.labels
    out[LABELS_AT + 6] = max(record.events - 1.0 - record.labels, 0.0)
    if record.labels:
        out[LABELS_AT] = record.last_label
        for k in range(3):
            out[LABELS_AT + 1 + k] = record.label_means[k]
        out[LABELS_AT + 5] = max(time - record.label_time, 0) / SECOND


@inlined
def _release(record: np.record, are_classes: bool) -> None:
    """Let the held labels in. As they share a time, they are one step of the means."""
    record.label_time, record.last_label = record.held_time, record.held_label
    _step_means(record, record.held_limited, record.held, are_classes)
    _add_errors(record, record.held_error, record.held)
    record.held = record.held_label = record.held_limited = record.held_error = 0.0


@inlined
def _step_means(record: np.record, label: float, count: float, are_classes: bool) -> None:
    record.labels += count
    for k in range(3):
        rate, mean = max(_LABEL_RATES[k], count / record.labels), record.label_means[k]
        record.label_means[k] = (
            _vote(mean, label, rate) if are_classes else mean + rate * (label - mean)
        )


@inlined
def _vote(standing: float, label: float, rate: float) -> float:
    """Many classes have no mean. Return the leading class's number, plus half of its lead."""
    leader = math.floor(standing)
    lead = 2.0 * (standing - leader) * (1.0 - rate) + (rate if label == leader else -rate)
    return (label if lead < 0.0 else leader) + 0.5 * abs(lead)


@inlined
def _decay_errors(record: np.record, now: int, horizon: int) -> None:
    if now - record.error_time >= _LEAST_STEP:
        for k in range(4):
            decay = math.exp((record.error_time - now) / _SPANS[k])
            record.errors[k] *= decay
            record.error_counts[k] *= decay
        record.error_time = now
    elif record.error_time > horizon:
        record.error_time = now


@inlined
def _add_errors(record: np.record, error: float, count: float) -> None:
    for k in range(0 if math.isnan(error) else 4):
        record.errors[k] += count * error
        record.error_counts[k] += count
