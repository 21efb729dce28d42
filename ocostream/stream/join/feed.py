"""Whether the labels that should come are coming. All is counted in events, as a replay would.

Where a label is assumed for each event that got none, a broken feed would teach only that label.
So events whose wait is over are judged before they are learnt. They pass at once while they have
about the usual share of labels. Otherwise they gather into a cohort that is large enough to tell.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ocostream.compiler.arrays import Records, records
from ocostream.compiler.jit import compiled, inlined
from ocostream.meter.alarms.spells import end_spell, usual_length

HOLD, LEARN_ALL, LEARN_EARLIER, DISCARD = range(4)
"""What to do with the events that were judged. LEARN_EARLIER spares the latest cohort."""

_COHORT_LABELS, _COHORTS_A_WAIT = 30.0, 4  # a cohort should have this many labels, and last so long
_POOR, _RECOVERED = 3.0, 1.5  # a fall to a third, and a rise to so many times that
_FORGETTING = 16.0  # a dip to a fifth is forgotten in 80 waits, or 20 days
_SLACK, _MOST_DOUBT = 1.0, 8.0  # in logs of the odds that the share has halved
_KNOWN, _REMEMBERED = 64.0, 2000.0  # labels
_LEAST_LABELS, _USUAL_GAPS, _LONGEST_GAPS, _SPARE_EVENTS = 16, 20.0, 3.0, 32.0


@compiled
class Feed(NamedTuple):
    totals: Records
    patience: int
    """How long a lower share must last to be taken for real."""

    def note_event(self) -> None:
        self.totals[0].events += 1.0
        self.totals[0].silent += 1.0

    def note_label(self, in_a_wait: int, timed_out: int) -> None:
        """Take note of a label that found its event. No other is a sign of health."""
        totals = self.totals[0]
        if self.is_silent(timed_out):
            totals.recovered_at = in_a_wait
        gap = min(totals.silent, self.longest_silence())
        totals.longest_gap = max(totals.longest_gap - gap / 16.0, gap)
        totals.labels, totals.silent = totals.labels + 1.0, 0.0

    def longest_silence(self) -> float:
        """Return for how many events labels may pause, as those that come in bursts do."""
        totals = self.totals[0]
        if totals.labels < _LEAST_LABELS:
            return math.inf
        usual_gap = totals.events / totals.labels
        return float(_USUAL_GAPS * usual_gap + _LONGEST_GAPS * totals.longest_gap + _SPARE_EVENTS)

    def is_silent(self, timed_out: int) -> bool:
        totals = self.totals[0]
        never_started = not totals.labels and timed_out > _SPARE_EVENTS
        return bool(never_started or totals.silent > self.longest_silence())

    def is_missing(self, timed_out: int) -> bool:
        return bool(self.is_silent(timed_out) or (self.totals[0].is_down and self.totals[0].labels))

    def judge(self, has_label: bool, arrival: int, wait: int, ahead: float) -> int:
        """Take the next event whose wait is over. `ahead` is the share among those that wait."""
        totals = self.totals[0]
        usual = least_share(totals.usual_labels, totals.usual_events)
        usual = usual if totals.usual_labels >= _KNOWN else max(usual, ahead)
        if not totals.cohort_events:
            totals.cohort_start = arrival
        totals.cohort_events += 1.0
        totals.cohort_labels += has_label
        if not totals.labels or (totals.is_down and not totals.usual_labels):
            totals.is_down = not has_label  # the feed begins with this event, or has yet to
            return self.close(LEARN_ALL if has_label else DISCARD)
        # The cumulative sum test (Page, 1954) of half the usual share against all of it.
        doubt = totals.doubt + 0.5 * usual - math.log(2.0) * has_label
        totals.doubt = min(max(doubt, 0.0), _MOST_DOUBT)
        if not totals.is_down and totals.doubt <= _SLACK:
            return self.close(LEARN_ALL)
        expected = usual * totals.cohort_events
        if expected < _COHORT_LABELS or arrival - totals.cohort_start < wait // _COHORTS_A_WAIT:
            return DISCARD if totals.is_down else HOLD
        age = _FORGETTING * arrival / max(wait, self.patience)
        fall, poor = expected / max(totals.cohort_labels, 1.0), usual_length(totals, age)
        poor = max(poor, _POOR) * (totals.cohort_labels > 0.0)
        if totals.is_down:
            self.review_outage(fall, poor, arrival, age)
            return self.close(DISCARD)
        if fall <= poor:
            return self.close(LEARN_EARLIER)  # it may still be the start of an outage
        totals.is_down, totals.down_since, totals.deepest = True, arrival, fall
        totals.outage_events = totals.outage_labels = totals.late_labels = 0.0
        return self.close(DISCARD)

    def judge_by_silence(self, now: int) -> int:
        """Where labels are learnt as they come, assumed ones must stop when the others do."""
        totals = self.totals[0]
        if not totals.labels or totals.silent > self.longest_silence() or self.is_recovering(now):
            return DISCARD
        is_overdue = totals.silent > max(totals.events / totals.labels, _SPARE_EVENTS)
        return HOLD if is_overdue else LEARN_ALL

    def is_recovering(self, now: int) -> bool:
        """Whether some events that still wait may have lost their labels in a silence."""
        return bool(now < self.totals[0].recovered_at)

    def review_outage(self, fall: float, poor: float, arrival: int, age: float) -> None:
        """End it if the labels are back, or have long been fewer and not merely later.

        A dip that keeps coming back, with no label lost in a silence or late, is the stream's own.
        """
        totals = self.totals[0]
        totals.outage_events += totals.cohort_events
        totals.outage_labels += totals.cohort_labels
        is_steady = totals.outage_labels >= max(_COHORT_LABELS, totals.late_labels)
        totals.deepest = max(totals.deepest, fall)
        if _RECOVERED * fall <= poor:
            if not self.is_recovering(totals.down_since) and totals.late_labels < _LEAST_LABELS:
                end_spell(totals, totals.deepest, age)
            totals.is_down = totals.doubt = 0.0
        elif is_steady and totals.cohort_labels and arrival - totals.down_since >= self.patience:
            totals.usual_events, totals.usual_labels = totals.outage_events, totals.outage_labels
            totals.is_down = totals.doubt = 0.0

    def note_passed(self, has_label: bool, arrival: int, wait: int) -> None:
        """Count an event towards the usual share, which remembers at least a few waits, or days."""
        totals = self.totals[0]
        totals.usual_events += 1.0
        totals.usual_labels += has_label
        is_due = arrival - totals.halved_at >= 4 * max(wait, self.patience)
        if is_due and totals.usual_labels > _REMEMBERED:
            totals.usual_events, totals.usual_labels = (
                totals.usual_events / 2,
                totals.usual_labels / 2,
            )
            totals.events, totals.labels = totals.events / 2, totals.labels / 2
            totals.halved_at = arrival

    def close(self, verdict: int) -> int:
        self.totals[0].cohort_events = self.totals[0].cohort_labels = 0.0
        return verdict


@inlined
def least_share(labels: float, events: float) -> float:
    """Return the share of events with a label, less two standard errors."""
    return max(labels - 2.0 * math.sqrt(labels), 0.0) / max(events, 1.0)


def feed(patience: int) -> Feed:
    silence = ("events", "labels", "silent", "longest_gap", "recovered_at")
    usual = ("usual_events", "usual_labels", "halved_at", "doubt")
    cohort = ("cohort_events", "cohort_labels", "cohort_start")
    outage = ("is_down", "down_since", "outage_events", "outage_labels", "late_labels")
    dips = ("deepest", "longest", "second", "ended")  # spells, whose lengths are their depths
    fields = dict.fromkeys((*silence, *usual, *cohort, *outage, *dips), 0.0)
    return Feed(records(1, **fields), patience)
