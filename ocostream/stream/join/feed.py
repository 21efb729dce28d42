"""Whether labels are still coming. Silence is measured in events, so a replay sees the same."""

from __future__ import annotations

import numpy as np

from ocostream.compiler.arrays import Records
from ocostream.compiler.jit import inlined
from ocostream.schema.batch.cells import NO_TIME

_LEAST_LABELS = 16  # before these, nothing is known of the feed
_USUAL_GAPS, _SPARE_EVENTS = 16, 32  # labels that come at random pause this long once in e^16

# An event's label was due in an outage, or it was served before learning resumed. The latter are
# held back, since pairing their timeouts with fresh labels would make the model overshoot.
IN_OUTAGE, AFTER_OUTAGE = 1, 2

FEED = np.dtype(
    (
        np.record,
        [
            ("labels", np.int64),
            ("events", np.int64),  # those that brought no label of their own
            ("silent", np.int64),  # events since the last label
            ("gaps", np.int64),  # how many gaps between labels `usual_gap` has seen
            ("usual_gap", np.float64),
            ("credit", np.float64),  # the silence that the latest burst of labels makes up for
            ("lag", np.float64),  # the usual count of events between an event and its label
            ("resumed", np.int64),  # the clock's time when the last outage ended
            ("unpaired", np.int64),  # how the last event to end its wait was marked, or 0
        ],
    )
)


def new_feed() -> Records:
    feed = np.zeros(1, FEED)
    feed["resumed"] = NO_TIME
    return feed


@inlined
def is_down(feed: Records) -> bool:
    return bool(feed[0].labels >= _LEAST_LABELS and feed[0].silent > _longest_silence(feed))


@inlined
def is_in_doubt(feed: Records) -> bool:
    """Whether the next label is overdue, though not yet by enough for an outage."""
    state = feed[0]
    is_long = state.silent > max(state.usual_gap, _SPARE_EVENTS)
    return bool(state.labels >= _LEAST_LABELS and is_long and not is_down(feed))


@inlined
def note_label(feed: Records, waiting: int) -> None:
    """Learn the feed's rhythm. Labels that come in bursts, as from an hourly job, earn credit."""
    state = feed[0]
    mean_gap = state.events / (state.labels + 1)
    gap = min(state.silent, _longest_silence(feed))
    if state.silent < mean_gap / 4:
        state.credit = min(state.credit + 2 * mean_gap, 2.0 * waiting)
    elif state.labels:
        state.gaps += 1
        gap = gap if state.labels >= _LEAST_LABELS else state.silent
        state.usual_gap += (gap - state.usual_gap) / min(state.gaps, _USUAL_GAPS)
        state.credit /= 2
    state.labels += 1
    state.silent = 0


@inlined
def note_lag(feed: Records, lag: int) -> None:
    feed[0].lag += (lag - feed[0].lag) / min(feed[0].labels, 64)


@inlined
def affected(feed: Records) -> tuple[int, int]:
    """Return how far back the events lie whose labels were due during this silence."""
    silent, lag = feed[0].silent, int(feed[0].lag)
    return silent + min(3 * lag, lag + 2 * silent), max(lag - 2 * silent, 0)


@inlined
def _longest_silence(feed: Records) -> float:
    return float(_USUAL_GAPS * feed[0].usual_gap + feed[0].credit + _SPARE_EVENTS)
