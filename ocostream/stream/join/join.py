"""The join's memory: it gives the rules their buffers, and is stored and restored in parts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ocostream.arrow.buffers import Mask
from ocostream.checkpoint import State, stored
from ocostream.compiler.arrays import Floats, Ints, Records, all_within
from ocostream.meter.reading import PREVIOUS
from ocostream.models.model_set import NO_MODEL, ModelSet
from ocostream.models.served import Served
from ocostream.models.steps import LEARN, Steps
from ocostream.models.targets import MAX_CLASSES
from ocostream.schema.event.values import MICROSECONDS
from ocostream.stream.job import Job, Labels
from ocostream.stream.join.backlog import Backlog
from ocostream.stream.join.clock import new_clock
from ocostream.stream.join.feed import is_down, new_feed
from ocostream.stream.join.id_log import DUPLICATE, HELD, WAITING, IdLog
from ocostream.stream.join.rules import COUNTS, Arrivals, Matcher, Plan, match
from ocostream.stream.process.events import Events
from ocostream.stream.results import RULES, JoinStatus
from ocostream.stream.state.parts import Component, StoredTask

_JOIN = stored("join")
_BYTES_A_VALUE = 40  # a key and a value, 2.5 times over while the buffers grow
_VALUES_AN_EVENT = 20  # its entries in the rings and the plan take as much as this many


class Schedule(NamedTuple):
    """Steps to run on `events`, among which the new ones are the last."""

    events: Events
    steps: Steps
    label_delays: Floats


class Join(Component):
    """Decides when each event is learnt. `assumed` is the label of one that times out, or NaN."""

    def __init__(self, job: Job, assumed: float, models: ModelSet) -> None:
        self._settings = settings = job.labels or Labels()
        self._assumed = assumed
        self._serves_probabilities = job.model.classifies
        self._ticks_a_unit = 1 if job.counts_events else MICROSECONDS
        self._wait = math.ceil(settings.wait_length * self._ticks_a_unit)
        self._counts_events = job.counts_events
        self._backlog = Backlog(models, [*job.baselines, PREVIOUS])
        self._id_logs = {name: IdLog(name) for name in ("events", "labels")}
        self._stores: list[Backlog | IdLog] = [self._backlog, *self._id_logs.values()]
        self._clock, self._doubted_from = new_clock(), np.zeros(2, np.int64)
        self._feed = new_feed()
        most_bytes = job.model.max_megabytes * 10**6 - job.max_model_bytes
        self._most_values = most_bytes // _BYTES_A_VALUE
        # At its widest, as the figure must never change.
        widest = [
            c for stage in models.stages.values() for c in stage.columns(MAX_CLASSES).values()
        ]
        floats = sum(np.zeros(column.shape, column.dtype).nbytes for column in widest) // 8
        self._values_an_event = _VALUES_AN_EVENT + (floats + len(job.baselines)) // 2
        self._counts = np.zeros(1, COUNTS)
        self._total_delay = 0.0
        self._plan = _plan(0)
        self._changed = True

    def admit(
        self,
        events: Events,
        is_label: Mask,
        ids: Ints,
        times: Ints | None,
        labels: Floats,
        weights: Floats,
    ) -> Schedule:
        """Take messages in order, with `events` for those that are not labels.

        Without `times`, the clock counts events.
        """
        backlog, (log, early) = self._backlog, self._id_logs.values()
        n_events = len(events.models)
        self._changed |= len(ids) > 0
        if times is None:
            times = backlog.live.stop + np.cumsum(~is_label)
        backlog.append(events)
        log.reserve(n_events)
        early.reserve(len(ids) - n_events)
        most_steps = len(backlog.live) + len(ids)
        if len(self._plan.events) < most_steps:
            self._plan = _plan(2 * most_steps)
        match(self._matcher(), Arrivals(is_label, ids, times, labels, weights))
        backlog.release(log.ring.expired())

        plan, counts, events = self._plan, self._counts[0], backlog.events
        rows, actions = (plan.events[: counts.steps] - backlog.first, plan.actions[: counts.steps])
        learning = actions == LEARN
        events.labels[rows[learning]] = plan.labels[: counts.steps][learning]
        reweighed = learning & ~np.isnan(plan.weights[: counts.steps])
        events.weights[rows[reweighed]] = plan.weights[: counts.steps][reweighed]
        delays = plan.delays[: counts.delays]
        self._total_delay += float(delays.sum())
        steps = Steps(rows, events.models[rows], actions)
        return Schedule(events, steps, delays / self._ticks_a_unit)

    @property
    def events(self) -> Events:
        """The events whose wait is not over. Those that were erased have `NO_MODEL`."""
        return self._backlog.live_events

    def feature_keys(self) -> Ints:
        return self.events.feature_keys()

    def remove_models(self, is_removed: Mask) -> None:
        models, numbers = (
            self.events.models,
            np.where(is_removed, NO_MODEL, np.cumsum(~is_removed) - 1),
        )
        moved = np.append(numbers, NO_MODEL)[models]
        erased = np.flatnonzero((moved == NO_MODEL) & (models != NO_MODEL))
        models[:] = moved
        if len(erased):
            fates = self._id_logs["events"].erase(self._backlog.live.start + erased)
            self._counts["pending"] -= np.isin(fates, (WAITING, HELD)).sum()
            self._backlog.erase(erased)

    def parts_for(self, served: Served, classes: Floats | None) -> dict[str, State]:
        """Return the parts that would differ, had `events` been served this, and were class n
        numbered `classes[n]`.
        """
        parts = self._backlog.parts_if_served(served)
        if classes is not None:
            for log in self._id_logs.values():
                parts |= log.relabelled_parts(classes)
        return parts

    def status(self) -> JoinStatus:
        counts = {rule: int(self._counts[0][rule]) for rule in RULES}
        matched = counts["matched"]
        return JoinStatus(
            pending=int(self._counts[0].pending),
            occupied=len(self._backlog.live),
            capacity=self._settings.max_pending,
            mean_delay=self._total_delay / self._ticks_a_unit / matched if matched else None,
            counts=counts,
            labels_missing=is_down(self._feed),
        )

    def part_names(self) -> list[str]:
        return ["join", *(name for store in self._stores for name in store.part_names())]

    def take_changes(self) -> list[str]:
        if not self._changed:
            return []
        self._changed = False
        return ["join", *(name for store in self._stores for name in store.take_changes())]

    def part(self, name: str) -> State | None:
        if name == "join":
            fields = {
                "clock": _fields(self._clock),
                "doubted_from": self._doubted_from.tolist(),
                "feed": _fields(self._feed),
                "counts": dict(self.status().counts),
                "total_delay": self._total_delay,
                "cursors": {n: log.ring.cursors.tolist() for n, log in self._id_logs.items()},
            }
            return _JOIN.tag(fields)
        if name.startswith("events.rows/"):
            return self._backlog.part(name)
        return self._id_logs[name.partition(".")[0]].part(name)

    def restore(self, stored: StoredTask) -> None:
        if not stored.job.labels or stored.job.counts_events != self._counts_events:
            return
        parts = stored.parts
        state, self._changed = _JOIN.fields(parts["join"]), False
        for records, name in (
            (self._clock, "clock"),
            (self._feed, "feed"),
            (self._counts, "counts"),
        ):
            for field, value in state.get(name, {}).items():
                records[field] = value
        self._doubted_from[:] = state.get("doubted_from", 0)
        self._total_delay = float(state["total_delay"])
        for name, log in self._id_logs.items():
            log.restore(state["cursors"][name], parts)
        events = self._id_logs["events"]
        self._backlog.restore(events.unexpired, stored)
        if self._serves_probabilities and not all_within(self.events.served["prediction"], 0, 1):
            raise ValueError("a pending row was served no probability")
        fates = events.entries(events.unexpired)["fate"]
        self._counts["pending"] = np.isin(fates, (WAITING, HELD)).sum()
        if (fates[self.events.models == NO_MODEL] != DUPLICATE).any():
            raise ValueError("a pending row has no model")

    def _matcher(self) -> Matcher:
        events, early_labels = (log.ring for log in self._id_logs.values())
        return Matcher(
            events,
            early_labels,
            self._clock,
            self._doubted_from,
            self._feed,
            self._counts,
            self._plan,
            self._wait,
            self._settings.max_pending,
            self._backlog.events.rows.starts,
            self._backlog.first,
            self._most_values,
            self._values_an_event,
            self._assumed,
            self._settings.hold_back,
            self._settings.on_duplicate == "last",
        )


def count_pending(parts: Mapping[str, State]) -> int:
    """Return how many events of a stored join wait for a label, or are held back with one."""
    events = IdLog("events")
    events.restore(_JOIN.fields(parts["join"])["cursors"]["events"], parts)
    return int(np.isin(events.entries(events.unexpired)["fate"], (WAITING, HELD)).sum())


def _fields(records: Records) -> State:
    return dict(zip(records.dtype.names or (), records[0].item(), strict=True))


def _plan(size: int) -> Plan:
    return Plan(np.empty(size, np.int64), np.empty(size, np.int8), *np.empty((3, size)))
