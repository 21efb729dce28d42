"""The stage that gives many classes their probabilities: a linear model each, and a softmax."""

from __future__ import annotations

import dataclasses
import math
from functools import partial
from typing import Annotated, NamedTuple, cast

import numpy as np

from ocostream.checkpoint import State, restore, stored, to_state
from ocostream.compiler.arrays import Floats, Ints, Singles
from ocostream.compiler.jit import compiled, inlined, kernel
from ocostream.compiler.pinned import Pinned
from ocostream.core.losses import Objective
from ocostream.features import Encoded, take_rows
from ocostream.features.raw import starts_of
from ocostream.models.explanations.contributions import Contributions, joined
from ocostream.models.linear.stage import LinearStage
from ocostream.models.multiclass.softmax import Softmax, log_softmax, softmax
from ocostream.models.served import Column, Examples, unserved
from ocostream.models.spec import ModelSpec
from ocostream.models.stage import BaseStage, Shared
from ocostream.models.steps import LEARN, PREDICT, StepBatch, Steps, pin, steps_of
from ocostream.models.targets import MAX_CLASSES
from ocostream.models.trees.window import IMPOSSIBLE

LogProbabilities = Annotated[Floats, Column(blank=-math.inf)]
"""By class, and blank for each that the row's model had not met."""

_CLASSES = stored("classes")
_NO_MEMBER = -1
_LEAST_CHANCE = 1e-12
_STEPS_AT_ONCE = 4096  # of all the classes' models together, while readers wait


@compiled
class ClassColumns(NamedTuple):
    log_probabilities: LogProbabilities
    examples: Examples
    odds: Annotated[Singles, Column(np.float32)]
    """The log of the odds that each class's own model gave it."""


class ClassStage(BaseStage):
    """A label is a class's number. A key's model knows the classes up to the highest it has learnt.

    `linear` holds the classes' own models, of all the keys together.
    """

    name = "classes"
    Columns = ClassColumns
    n_classes = 1

    def __init__(self, shared: Shared, initial: State | None) -> None:
        super().__init__(shared, initial)
        own = dataclasses.replace(self.spec, objective=cast(Objective, self.spec.class_objective))
        self.linear = LinearStage(shared._replace(spec=own), None)
        self.models: Pinned[Softmax] = Pinned(softmax())
        self.models.clear()
        self._members = np.full((1, 1), _NO_MEMBER)  # by key and class, with room to spare

    @staticmethod
    def is_wanted(spec: ModelSpec) -> bool:
        return spec.class_objective is not None

    def widths(self, n_classes: int) -> dict[str, int]:
        return {"log_probabilities": n_classes, "odds": n_classes}

    def members(self, number: int) -> list[int]:
        """Return the number in `linear` of each class that one key's model knows."""
        return [member for member in self._members[number].tolist() if member != _NO_MEMBER]

    def add(self, state: State | None) -> None:
        fields, head = {"members": []} if state is None else _CLASSES.fields(state), softmax()
        if len(fields["members"]) > MAX_CLASSES:
            raise ValueError(f"the stored model has {len(fields['members'])} classes")
        if state is not None:
            restore(head, fields["softmax"])
        self.models.append(head)
        self.n_classes = max(self.n_classes, len(fields["members"]))
        self._add_members(len(self.models) - 1, fields["members"])

    def keep(self, numbers: Ints) -> None:
        members = self._members[numbers]
        is_used = members != _NO_MEMBER
        self.linear.keep(members[is_used])
        members[is_used] = np.arange(is_used.sum())
        self._members = np.pad(members, ((0, 1), (0, 0)), constant_values=_NO_MEMBER)
        self.models.keep(numbers)

    def state(self, number: int) -> State:
        members = list(map(self.linear.state, self.members(number)))
        size = max((member["size"] for member in members), default=1)
        head = to_state(self.models[number])
        return _CLASSES.tag({"size": size, "members": members, "softmax": head})

    def bytes_of(self, number: int) -> int:
        return sum(map(self.linear.bytes_of, self.members(number))) or self.linear.new_model_bytes()

    def examples(self, number: int) -> int:
        return self.models[number].examples()

    def feature_keys(self, number: int) -> Ints:
        members = self.members(number)  # the first has seen every row
        return self.linear.feature_keys(members[0]) if members else np.zeros(0, np.int64)

    def explain(self, number: int, row: Encoded, earlier: Contributions) -> Contributions:
        """Explain the log probability of each class."""
        if not (members := self.members(number)):
            return earlier
        odds = []
        for member, margin in zip(members, self.linear.explain_each(members, row), strict=True):
            link = self.linear.models[member].link
            odds.append(margin.through(lambda m, link=link: _log_odds(link(m))))  # type: ignore[misc]
        scores = joined(odds).times(self.models[number].totals[0].sharpness).log_softmax()
        return scores.through(partial(max, IMPOSSIBLE))

    def run(self, batches: Pinned[StepBatch[ClassColumns]], start: int, stop: int) -> int:
        batch, settled = batches[0], 0
        while start < stop:
            with self.lock:
                self._reserve()
                end = min(stop, start + max(_STEPS_AT_ONCE // self.n_classes, 1))
                steps = batch.steps.span(start, end)
                learnt = np.flatnonzero((steps.action >= LEARN) & (batch.weights[steps.row] > 0.0))
                labels = batch.labels[steps.row[learnt]].astype(int)
                if len(labels) and not 0 <= labels.min() <= labels.max() < self.n_classes:
                    raise IndexError("a label names a class that is not expected")
                new = learnt[self._members[steps.model[learnt], labels] == _NO_MEMBER]
                if len(new) and new[0] == 0:
                    end, brought = start + 1, self._meet_class(batch, start)
                else:
                    end = start + int(new[0]) if len(new) else end
                    brought = self._take(batch._replace(steps=batch.steps.span(start, end)))
            start, settled = end, end if brought else settled
        return settled

    def _meet_class(self, batch: StepBatch[ClassColumns], step: int) -> bool:
        """Take a step whose label is new to its model: predict without the class, learn with it."""
        row, number, action = batch.steps.span(step, step + 1)
        if action[0] & PREDICT:
            self._take(batch._replace(steps=steps_of(row, number, PREDICT)))
        missing = int(batch.labels[row[0]]) + 1 - len(self.members(number[0]))
        self._add_members(number[0], [None] * missing)
        return self._take(batch._replace(steps=steps_of(row, number, LEARN)))

    def _take(self, batch: StepBatch[ClassColumns]) -> bool:
        """Take steps that bring no new class. Return whether they brought a new feature."""
        steps, members = batch.steps, self._members[batch.steps.model]
        step, of_class = np.nonzero(members != _NO_MEMBER)
        rows, count = steps.row[step], len(step)
        # A class's own model is scored afresh when a late label comes: its answers are not kept.
        own_steps = Steps(np.arange(count), members[step, of_class], steps.action[step] | PREDICT)
        labels = (batch.labels[rows] == of_class) * 1.0
        weights, delays = batch.weights[rows], batch.delays[rows]
        own = StepBatch(own_steps, take_rows(batch.rows, rows), labels, weights, delays, None)
        served = unserved(self.linear.columns(0), count, has_late_labels=False)
        brought = count and self.linear.run(self.linear.pinned(own, served), 0, count)
        starts = starts_of(np.bincount(step, minlength=len(members)))
        _join(self.models, pin(batch), starts, served["prediction"], np.empty(MAX_CLASSES))
        return bool(brought)

    def _add_members(self, number: int, states: list[State | None]) -> None:
        self._reserve()
        for k, state in enumerate(states, len(self.members(number))):
            self.linear.add(state)
            self._members[number, k] = len(self.linear.models) - 1

    def _reserve(self) -> None:
        rows, columns = self._members.shape
        if len(self.models) > rows or self.n_classes > columns:
            more = (0, rows * (len(self.models) > rows)), (0, self.n_classes - columns)
            self._members = np.pad(self._members, more, constant_values=_NO_MEMBER)


@inlined
def classes_met(log_probabilities: Floats) -> int:
    """Return how many classes a row was served."""
    count = 0
    while count < len(log_probabilities) and log_probabilities[count] > -math.inf:
        count += 1
    return count


@inlined
def _log_odds(chance: float) -> float:
    chance = min(max(chance, _LEAST_CHANCE), 1.0 - _LEAST_CHANCE)
    return math.log(chance / (1.0 - chance))


@kernel
def _join(
    softmaxes: Pinned[Softmax],
    batches: Pinned[StepBatch[ClassColumns]],
    starts: Ints,
    chances: Floats,
    scratch: Floats,
) -> None:
    """In step i, the classes' own models gave `chances[starts[i]:starts[i + 1]]`."""
    steps, _, labels, weights, _, own = batches[0]
    for i in range(len(steps.row)):
        head, t = softmaxes[steps.model[i]], steps.row[i]
        logs, odds = own.log_probabilities[t], own.odds[t]
        if steps.action[i] & PREDICT:
            count, own.examples[t] = starts[i + 1] - starts[i], head.totals[0].examples
            for k in range(len(odds)):
                odds[k] = _log_odds(chances[starts[i] + k]) if k < count else 0.0
            log_softmax(odds[:count], head.totals[0].sharpness, logs)
            for k in range(len(logs)):
                logs[k] = max(logs[k], IMPOSSIBLE) if k < count else -math.inf
        if steps.action[i] & LEARN and weights[t] > 0.0:
            head.learn(odds[: classes_met(logs)], int(labels[t]), weights[t], scratch)
