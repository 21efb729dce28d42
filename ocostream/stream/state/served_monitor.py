"""Watches rows as they are served, long before a label could show that something is wrong."""

from __future__ import annotations

import numpy as np

from ocostream.checkpoint import State
from ocostream.compiler.arrays import Ints
from ocostream.features import Encoded
from ocostream.meter.alarms.answers import Answers
from ocostream.meter.alarms.health import Health
from ocostream.meter.reading import Reading
from ocostream.models.served import Served
from ocostream.models.targets import Target
from ocostream.stream.job import Job
from ocostream.stream.join import Schedule
from ocostream.stream.results import ServedStatus
from ocostream.stream.state.parts import Component, StoredTask

# How many examples of one class alone are too many. If most rows go unlearnt, the other class is
# probably not reported. If few do, or if the positives are what is lacking, it may only be rare.
_IF_UNREPORTED, _IF_RARE = 32, 10_000


class ServedMonitor(Component):
    """`is_warm` says that the models had learnt before the task began."""

    def __init__(self, job: Job, target: Target, *, is_warm: bool) -> None:
        self._job, self._target = job, target
        self.health = Health()
        self._answers = Answers(is_trained=is_warm or not job.model.learn)
        self._saved: tuple[int, int] | None = None

    def observe(self, features: Encoded, served: Served, schedule: Schedule) -> None:
        """Take a batch's events and what they were served, once its steps have run."""
        self.health.observe(features)
        answers, steps = self._target.answers(served), schedule.steps
        predictions = answers.get("probability", answers["prediction"])
        flags = answers["prediction"] if self._job.model.classifies else np.zeros(0, bool)
        self._answers.observe(steps, schedule.events.is_measured(steps), predictions, flags)

    def status(self) -> ServedStatus:
        mean, flagged = self._answers.latest or (None, None)
        flagged = flagged if self._job.model.classifies else None
        return ServedStatus(mean, flagged, self._answers.shift)

    @property
    def learning_stopped(self) -> bool:
        """Under [labels], only the join knows when a label is overdue."""
        return self._job.model.learn and not self._job.labels and self._answers.is_overdue

    def only_class(self, reading: Reading, predictions: int) -> str | None:
        """Return the one class of all the examples, once they are too many for chance."""
        job, scores = self._job, reading.running
        if self._target.has_many_classes:
            met = zip(self._target.classes, reading.confusion, strict=False)
            classes = [str(name) for name, weights in met if any(weights)]
        elif self._target.has_classes and scores and scores.auc is None:
            classes = ["positive" if scores.mean_label > 0.5 else "negative"]
        else:
            return None
        may_be_rare = classes == ["negative"] or (job.labels and job.labels.on_timeout != "drop")
        unlearnt = 0.0 if may_be_rare else 1.0 - reading.examples / max(predictions, 1)
        is_enough = reading.examples >= _IF_RARE or reading.examples * unlearnt**2 >= _IF_UNREPORTED
        is_one = job.model.learn and len(classes) == 1 and is_enough
        return classes[0] if is_one else None

    def part_names(self) -> list[str]:
        return ["served"]

    def take_changes(self) -> list[str]:
        saved, self._saved = self._saved, self._answers.counts
        return [] if saved == self._saved else ["served"]

    def part(self, name: str) -> State:
        return {"health": self.health.state(), "answers": self._answers.state()}

    def restore(self, stored: StoredTask) -> None:
        """A change that the settings ask for is no incident, so what it bears on starts afresh."""
        state, job = stored.parts["served"], self._job
        self._answers.restore(state["answers"])
        if stored.job.columns == job.columns:
            self.health.restore(state["health"])
        if (stored.job.columns, stored.job.model) == (job.columns, job.model):
            self.take_changes()
        else:
            self._answers.start_afresh()

    def keep_features(self, keys: Ints) -> None:
        self.health.keep_features(keys)
