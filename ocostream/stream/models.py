"""A task's models: one for each key, all started from the same prototype."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ocostream import checkpoint
from ocostream.core.arrays import Ints
from ocostream.core.state import State
from ocostream.estimators import LEARN, Estimator, Fleet, Steps, from_state
from ocostream.features.buffers import Mask
from ocostream.stream.cells import distinct
from ocostream.stream.cropping import cropped, uncropped
from ocostream.stream.events import Events

NO_MODEL = -1

_NAMES_A_PART = 1024


class Models:
    """Numbers models in the order their keys are met. Without a key column, the one key is None.

    A model inherited from a warm start lies dormant until its key is met, since that key may
    belong to another shard.
    """

    def __init__(self, prototype: Estimator) -> None:
        self.fleet = Fleet(prototype)
        self.keys: list[str | None] = []
        self.inherited_examples = 0
        self._last_labels = np.full(1, np.nan)  # by model, with room to spare
        self._numbers: dict[str | None, int] = {}
        self._dormant: dict[str | None, State] = {}
        self._saved_names = 0
        self._changed_numbers: set[int] = set()
        self._changed_parts = {"prototype"}

    def inherit(self, other: Models) -> None:
        """Take over the names and the models of `other`, which has the same prototype."""
        self.fleet.lexicon.extend(other.fleet.lexicon.state(len(self.fleet.lexicon)))
        states = map(cropped, map(other.fleet.model_state, range(len(other.keys))))
        self._dormant = {**other._dormant, **dict(zip(other.keys, states, strict=True))}
        self._changed_parts.update(map(_dormant_part, self._dormant))

    def add(self, key: str | None) -> int:
        if key in self._dormant:
            with checkpoint.refusing_inconsistency():
                number = self._append(key, self._dormant.pop(key))
            self._changed_parts.add(_dormant_part(key))
        else:
            number = self._append(key, None)
        self._changed_numbers.add(number)
        self.inherited_examples += self.fleet.examples(number)
        return number

    def assign(self, keys: pa.Array, wanted: Mask, limit: int) -> Ints:
        """Return the model of each wanted row, adding models until there are `limit`."""
        names, codes = distinct(keys)
        numbers = np.array([*(self._numbers.get(name, NO_MODEL) for name in names), NO_MODEL])
        for code in dict.fromkeys(codes[wanted & (numbers[codes] == NO_MODEL)].tolist()):
            if len(self.keys) >= limit:
                break
            numbers[code] = self.add(names[code])
        return numbers[codes]

    def run(self, events: Events, steps: Steps) -> None:
        """Take the steps, and fill in what each event is served and its previous label."""
        if len(self.keys) > 1:
            # Models are independent, so each may take its steps together, while it is in cache.
            narrow = steps.model.astype(np.min_scalar_type(len(self.keys)))
            order = np.argsort(narrow, kind="stable")
            steps = Steps(steps.row[order], steps.model[order], steps.action[order])
        self.fleet.run(events.rows, steps, events.labels, events.weights, events.served)
        self._note_lessons(events, steps)

    def _note_lessons(self, events: Events, steps: Steps) -> None:
        """The baseline "previous" is the last label that a model had learnt when it predicted."""
        previous = self._last_labels[steps.model]
        learning = events.teaches(steps)
        if learning.any():
            models, labels = steps.model[learning], events.labels[steps.row[learning]]
            latest = learning.cumsum() - learning - 1
            own = (latest >= 0) & (models[latest] == steps.model)
            previous = np.where(own, labels[latest], previous)
            last = np.append(models[1:] != models[:-1], True)
            self._last_labels[models[last]] = labels[last]
            self._changed_numbers.update(models[last].tolist())
        predicting = steps.action != LEARN
        events.baselines[:, -1][steps.row[predicting]] = previous[predicting]

    def estimator(self, key: str | None) -> Estimator:
        if key in self._numbers:
            return self.fleet.estimator(self._numbers[key])
        spare = Fleet(self.fleet.prototype)
        spare.lexicon = self.fleet.lexicon
        return spare.estimator(spare.add(uncropped(self._dormant[key])))

    def count_own_examples(self) -> int:
        return sum(map(self.fleet.examples, range(len(self.keys)))) - self.inherited_examples

    def __contains__(self, key: str | None) -> bool:
        return key in self._numbers or key in self._dormant

    def summary(self) -> State:
        """Return what `restore` needs in order to find the parts."""
        return {
            "met": len(self.keys),
            "dormant": len(self._dormant),
            "names": len(self.fleet.lexicon),
            "inherited_examples": self.inherited_examples,
        }

    def part_names(self) -> list[str]:
        models = (f"models/{number}" for number in range(len(self.keys)))
        return ["prototype", *self._name_parts(0), *models, *map(_dormant_part, self._dormant)]

    def take_changes(self) -> list[str]:
        changed = sorted(self._changed_parts) + self._name_parts(self._saved_names)
        changed += [f"models/{number}" for number in sorted(self._changed_numbers)]
        self._changed_parts, self._changed_numbers = set(), set()
        self._saved_names = len(self.fleet.lexicon)
        return changed

    def part(self, name: str) -> State | None:
        match name.split("/", 1):
            case ["names", block]:
                start = int(block) * _NAMES_A_PART
                return self.fleet.lexicon.state(start, start + _NAMES_A_PART)
            case ["models", number]:
                return {
                    "key": self.keys[int(number)],
                    "last_label": float(self._last_labels[int(number)]),
                    "model": cropped(self.fleet.model_state(int(number))),
                }
            case ["dormant", key]:
                return self._dormant.get(key)
        return self.fleet.prototype.state()

    @classmethod
    def restore(cls, summary: State, parts: Mapping[str, State]) -> Models:
        models = cls(from_state(parts["prototype"]))
        fleet = models.fleet
        fleet.lexicon = type(fleet.lexicon)(fleet.lexicon.limit)
        for block in range(-(-summary["names"] // _NAMES_A_PART)):
            fleet.lexicon.extend(parts[f"names/{block}"])
        for number in range(summary["met"]):
            part = parts[f"models/{number}"]
            if part["key"] in models or not isinstance(part["key"], str | None):
                raise ValueError(f"model {number} has no key of its own")
            models._append(part["key"], dict(part["model"]))
            models._last_labels[number] = float(part["last_label"])
        for name in parts:
            if name.startswith("dormant/"):
                models._dormant[name.removeprefix("dormant/")] = parts[name]
        models.inherited_examples = int(summary["inherited_examples"])
        if models.summary() != summary:
            raise ValueError("some models or names are missing")
        models.take_changes()
        return models

    def _append(self, key: str | None, state: State | None) -> int:
        self._numbers[key] = self.fleet.add(None if state is None else uncropped(state))
        self.keys.append(key)
        if len(self._last_labels) < len(self.keys):
            self._last_labels = np.append(self._last_labels, np.full(len(self.keys), np.nan))
        return self._numbers[key]

    def _name_parts(self, start: int) -> list[str]:
        stop = len(self.fleet.lexicon)
        blocks = range(start // _NAMES_A_PART, -(-stop // _NAMES_A_PART)) if start < stop else ()
        return [f"names/{block}" for block in blocks]


def _dormant_part(key: str | None) -> str:
    return f"dormant/{key}"
