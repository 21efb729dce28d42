"""The rules of the join, compiled. They turn messages into an order to predict and learn in."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.arrow.buffers import Mask
from ocostream.compiler.arrays import Floats, Ints, Records
from ocostream.compiler.jit import compiled, kernel
from ocostream.models.steps import LEARN, PREDICT
from ocostream.schema.batch.cells import NO_TIME
from ocostream.stream.join.clock import tick
from ocostream.stream.join.feed import (
    AFTER_OUTAGE,
    IN_OUTAGE,
    affected,
    is_down,
    is_in_doubt,
    note_label,
    note_lag,
)
from ocostream.stream.join.id_log import DUPLICATE, HELD, NOWHERE, SETTLED, WAITING, Ring
from ocostream.stream.results import RULES

COUNTS = np.dtype(
    (np.record, [(name, np.int64) for name in (*RULES, "pending", "steps", "delays")])
)


@compiled
class Arrivals(NamedTuple):
    """Events and labels in order of arrival. An event's label is NaN unless it brings its own."""

    is_label: Mask
    ids: Ints
    times: Ints
    labels: Floats
    weights: Floats
    """A label's takes the place of its event's, unless it is NaN."""


@compiled
class Plan(NamedTuple):
    """Buffers for the steps to take, and for the delay of each label that finds its event."""

    events: Ints
    actions: NDArray[np.int8]
    labels: Floats
    weights: Floats
    delays: Floats


@compiled
class Matcher(NamedTuple):
    """`assumed` is the label to learn when none comes in time; NaN to learn nothing."""

    events: Ring
    early_labels: Ring
    clock: Records
    doubted_from: Ints
    """Where each ring ended when the clock's current vote began."""
    feed: Records
    counts: Records
    plan: Plan
    wait: int
    capacity: int
    starts: Ints
    """Where the values of each event begin, from the position `first` on."""
    first: int
    most_values: int
    values_an_event: int
    """What an event takes beside its values, in their units."""
    assumed: float
    hold_back: bool
    last_label_wins: bool

    def read_clock(self, time: int) -> int:
        """Show the clock a message's time, and return the reading from which the message waits."""
        clock, events, early = self.clock[0], self.events, self.early_labels
        before = clock.now
        was_voting = clock.votes > 0
        leapt = tick(self.clock, time, self.wait, events.stop() - events.expired())
        if leapt:
            events.restart(self.doubted_from[0], clock, before)
            early.restart(self.doubted_from[1], clock, before)
        if leapt or not was_voting:
            self.doubted_from[0], self.doubted_from[1] = events.stop(), early.stop()
        return int(clock.elapsed)

    def pairs_across_events(self) -> bool:
        """Whether the labels of new events are learnt beside the timeouts of old ones."""
        return not (self.hold_back or math.isnan(self.assumed))

    def hear_label(self) -> None:
        """Note that the feed is alive. If it was down, mark the events that may lack labels."""
        events = self.events
        if is_down(self.feed):
            self.feed[0].resumed = self.clock[0].now
            oldest, newest = affected(self.feed)
            first = max(events.stop() - oldest, events.expired())
            for position in range(first, events.stop() - newest):
                events.at(position).in_outage = IN_OUTAGE
                events.revise(position, events.at(position).fate)
        note_label(self.feed, events.stop() - events.expired())

    def learn(self, position: int, label: float, in_outage: bool) -> None:
        """Where timeouts stand for one class, an outage hides the other: so neither is learnt."""
        if in_outage and not math.isnan(self.assumed):
            self.counts[0].label_outage += 1
        elif not math.isnan(label):
            self.add_step(position, LEARN, label, self.events.at(position).weight)

    def take_event(self, id: int, time: int, arrival: int, label: float) -> int:
        """Plan an event's prediction. Return its position, or NOWHERE if its id is taken."""
        events, counts = self.events, self.counts[0]
        counts.late_event += time != NO_TIME and time < self.clock[0].now - self.wait
        self.feed[0].events += math.isnan(label)
        self.feed[0].silent += math.isnan(label)
        self.add_step(events.stop(), PREDICT, math.nan, math.nan)
        earlier = events.find(id)
        taken = earlier >= events.expired()
        if taken and self.clock[0].votes and events.at(earlier).time != NO_TIME:
            taken = time - events.at(earlier).time <= self.wait  # the clock may be yet to leap
        position = events.append(id, time, arrival, label, DUPLICATE if taken else WAITING)
        if self.feed[0].unpaired == IN_OUTAGE and self.pairs_across_events():
            events.at(position).in_outage = AFTER_OUTAGE
        counts.duplicate_id += taken
        counts.pending += not taken
        return NOWHERE if taken else position

    def keep_early_label(
        self, id: int, time: int, arrival: int, label: float, weight: float
    ) -> None:
        position = self.find_early_label(id)
        if position == NOWHERE:
            position = self.early_labels.append(id, time, arrival, label, HELD)
        else:
            self.counts[0].duplicate_label += 1
            if not self.last_label_wins:
                return
        self.early_labels.hold(position, label, weight)

    def find_early_label(self, id: int) -> int:
        position = self.early_labels.find(id)
        unused = position != NOWHERE and self.early_labels.at(position).fate == HELD
        return position if unused else NOWHERE

    def offer(self, position: int, time: int, label: float, weight: float) -> bool:
        """Give a label message to the event at `position`. Return whether it was taken."""
        event, counts = self.events.at(position), self.counts[0]
        timed = time != NO_TIME and event.time != NO_TIME
        delay = time - event.time if timed else self.clock[0].elapsed - event.arrival
        is_late = position < self.events.expired() or delay > self.wait
        if event.fate != WAITING:
            counts.duplicate_label += 1
            if self.last_label_wins and event.fate == HELD and not is_late:
                self.events.hold(position, label, weight)
        elif is_late:
            counts.late_label += 1
        else:
            counts.matched += 1
            self.plan.delays[counts.delays] = max(delay, 0)
            counts.delays += 1
            note_lag(self.feed, self.events.stop() - position)
            was_due = time != NO_TIME and time < self.feed[0].resumed
            is_overdue = event.in_outage == IN_OUTAGE and was_due
            self.settle(position, label, weight, bool(is_overdue or self.feed[0].unpaired))
            return True
        return False

    def settle(self, position: int, label: float, weight: float, in_outage: bool) -> None:
        self.events.hold(position, label, weight)
        if not (self.hold_back or self.events.at(position).in_outage == AFTER_OUTAGE):
            self.events.revise(position, SETTLED)
            self.counts[0].pending -= 1
            self.learn(position, label, in_outage)

    def expire_events(self, room: int) -> None:
        """End each wait that is over, and as many more as it takes to leave `room`."""
        events, counts = self.events, self.counts[0]
        # Until an outage is declared, a run of assumed labels would skew the model that it freezes.
        defers = self.pairs_across_events() and is_in_doubt(self.feed)
        while events.expired() < events.stop():
            position = events.expired()
            over = self.age(events, position) > self.wait
            values = self.starts[events.stop() - self.first] - self.starts[position - self.first]
            count = events.stop() - position + room
            values += count * self.values_an_event
            fits = count <= self.capacity and values <= self.most_values
            if fits and (defers or not over):
                break
            event = events.at(position)
            self.feed[0].unpaired = IN_OUTAGE if is_down(self.feed) else event.in_outage
            in_outage = self.feed[0].unpaired == IN_OUTAGE
            if event.fate in (WAITING, HELD):
                counts.pending -= 1
                counts.evicted += not over
                counts.timed_out += over and event.fate == WAITING
                label = event.label if event.fate == HELD else self.assumed
                self.learn(position, label, in_outage)
            events.expire_oldest()
        # Ids stay for a second wait, to tell a late label from an early one.
        while events.forgotten() < events.expired() and (
            self.age(events, events.forgotten()) > 2 * self.wait
            or events.expired() - events.forgotten() > self.capacity
        ):
            events.forget_oldest()

    def expire_early_labels(self) -> None:
        early = self.early_labels
        while early.expired() < early.stop() and (
            self.age(early, early.expired()) > self.wait
            or early.stop() - early.expired() > self.capacity
        ):
            self.counts[0].unmatched_label += early.at(early.expired()).fate == HELD
            early.expire_oldest()
            early.forget_oldest()

    def age(self, ring: Ring, position: int) -> int:
        return int(self.clock[0].elapsed - ring.at(position).arrival)

    def add_step(self, position: int, action: int, label: float, weight: float) -> None:
        plan, counts = self.plan, self.counts[0]
        plan.events[counts.steps] = position
        plan.actions[counts.steps] = action
        plan.labels[counts.steps] = label
        plan.weights[counts.steps] = weight
        counts.steps += 1


@kernel
def match(join: Matcher, messages: Arrivals) -> None:
    """Apply the rules to each message in turn, filling `join.plan`."""
    counts = join.counts[0]
    counts.steps = counts.delays = 0
    for k in range(len(messages.ids)):
        id, time, label = messages.ids[k], messages.times[k], messages.labels[k]
        arrival = join.read_clock(time)
        join.expire_events(0 if messages.is_label[k] else 1)
        join.expire_early_labels()
        if messages.is_label[k]:
            join.hear_label()
            position = join.events.find(id)
            if position == NOWHERE:
                join.keep_early_label(id, time, arrival, label, messages.weights[k])
            else:
                join.offer(position, time, label, messages.weights[k])
            continue
        position = join.take_event(id, time, arrival, label)
        if position == NOWHERE:
            continue
        if not math.isnan(label):
            join.settle(position, label, math.nan, False)
        early = join.find_early_label(id)
        if early != NOWHERE:
            kept = join.early_labels.at(early)
            counts.early_label += join.offer(position, kept.time, kept.label, kept.weight)
            join.early_labels.revise(early, SETTLED)
