"""A task's model set as stored parts. Whatever changes a model goes through here, to be noted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ocostream.checkpoint import State, refusing_inconsistency
from ocostream.core.arrays import Floats, Ints
from ocostream.estimators import Estimator
from ocostream.features import Lexicon
from ocostream.features.buffers import Mask
from ocostream.models.model_set import NO_MODEL, Key
from ocostream.models.steps import LEARN, PREDICT, Steps
from ocostream.stream.events import Events
from ocostream.stream.previous_labels import fill_previous_labels

_NAMES_A_PART = 1024


class ModelParts:
    """`prototype` gives the models their settings and, after a warm start, their first weights."""

    def __init__(self, prototype: Estimator) -> None:
        self.prototype = prototype
        self.models = prototype.model_set.descendants()
        self.inherited_examples = self.unlearnt_examples = 0
        self._bytes: dict[int, int] = {}
        self._unsized_models: set[int] = set()
        self._last_labels = np.full(1, np.nan)  # by model, with room to spare
        self._changed_models: set[int] = set()
        self._changed_parts = {"prototype"}
        self._saved_names = 0

    def add(self, key: Key) -> int:
        """Start a new key's model, and return its number."""
        if key in self.models.inherited:
            self._changed_parts.add(_inherited_part(key))
        with refusing_inconsistency():
            number = self._append(key, None)
        self._changed_models.add(number)
        self.inherited_examples += self.models.examples(number)
        return number

    def assign(self, keys: Sequence[Key], codes: Ints, wanted: Mask, limit: int) -> Ints:
        """Return the model of each row's key, adding wanted rows' until there are `limit`."""
        numbers = np.array([*map(self.models.number, keys), NO_MODEL])  # the code -1 is no key
        for code in dict.fromkeys(codes[wanted & (numbers[codes] == NO_MODEL)].tolist()):
            if len(self.models) >= limit:
                break
            numbers[code] = self.add(keys[code])
        return numbers[codes]

    def run(self, events: Events, steps: Steps, *, learn: bool) -> None:
        """Take the steps, and fill in what each event is served and its previous label."""
        taken = steps = steps.by_model(len(self.models))
        if not learn:
            self.unlearnt_examples += int(events.is_learnt(steps).sum())
            taken = _predictions(*(field[steps.action != LEARN] for field in steps[:2]))
        self.models.run(events.rows, taken, events.labels, events.weights, events.served)
        changed = fill_previous_labels(events, steps, self._last_labels).tolist()
        self._changed_models.update(changed)
        self._unsized_models.update(changed)

    def served_in_place_of(self, earlier: ModelParts, waiting: Events) -> Floats:
        """Return what these models serve the events that waited under the earlier ones.

        An event is learnt from what it was served, so that must be the answer of a model like the
        one that learns it. Where the model has not changed, the first answer stands.
        """
        before, served = earlier._answers(waiting), self._answers(waiting)
        if before.shape == served.shape:
            is_same = (before.view(np.int64) == served.view(np.int64)).all(axis=1)
            served[is_same] = waiting.served[is_same]
        return served

    def _answers(self, events: Events) -> Floats:
        served = np.zeros((len(events.models), self.models.served_width))
        rows = np.flatnonzero(events.models != NO_MODEL)
        steps = _predictions(rows, events.models[rows])
        self.models.run(events.rows, steps, events.labels, events.weights, served)
        return served

    def keep(self, numbers: Ints) -> None:
        """Remove all the met models but these. The caller must store every part anew."""
        removed = np.setdiff1d(np.arange(len(self.models)), numbers).tolist()
        self.unlearnt_examples += sum(map(self.models.examples, removed))
        self.models.keep(numbers)
        self._last_labels = np.append(self._last_labels[numbers], np.nan)
        self._changed_models, self._bytes = set(), {}
        self._unsized_models = set(range(len(numbers)))

    def keep_names(self, also: Ints) -> Ints:
        """Forget the name of each feature that no model knows, unless its key is in `also`.

        Return the keys of the others.
        """
        models = self.models
        unmet = (self.prototype.model_set, *map(models.copy_of, models.inherited))
        known = (*map(models.feature_keys, range(len(models))), *(m.feature_keys(0) for m in unmet))
        kept = np.unique(np.concatenate([also, *known]))
        models.lexicon = models.lexicon.part(kept)
        return kept

    def count_bytes(self) -> int:
        self._bytes |= {number: self.models.bytes_of(number) for number in self._unsized_models}
        self._unsized_models = set()
        return sum(self._bytes.values())

    def new_model_bytes(self) -> int:
        return self.prototype.model_set.bytes_of(0)

    def inherit(self, states: dict[Key, State], lexicons: Iterable[Lexicon]) -> None:
        """Take over other tasks' models and names. Their prototypes must be like this one's."""
        self.models.inherited = states
        for lexicon in lexicons:
            self.models.lexicon.extend(lexicon.state())
        self._changed_parts.update(map(_inherited_part, states))

    def succeed(self, earlier: ModelParts) -> None:
        """Start a model for each of the earlier keys, under the same number."""
        for key in earlier.models.keys[len(self.models) :]:
            self.add(key)
        self._last_labels = earlier._last_labels.copy()

    def take_names(self, earlier: ModelParts, keys: Ints) -> None:
        """Remember the names that the earlier models had for these features."""
        self.models.lexicon.extend(earlier.models.lexicon.part(keys).state())

    def estimator(self, key: Key) -> Estimator:
        return self.prototype.with_model_set(self.models.copy_of(key))

    def count_own_examples(self) -> int:
        """Return how many examples the task has met, by the models' account."""
        held = sum(map(self.models.examples, range(len(self.models))))
        return held + self.unlearnt_examples - self.inherited_examples

    def summary(self) -> State:
        """Return what `restore` needs in order to find the parts."""
        return {
            "met": len(self.models),
            "dormant": len(self.models.inherited),
            "names": len(self.models.lexicon),
            "inherited_examples": self.inherited_examples,
            "unlearnt_examples": self.unlearnt_examples,
        }

    def part_names(self) -> list[str]:
        met = (f"models/{number}" for number in range(len(self.models)))
        inherited = map(_inherited_part, self.models.inherited)
        return ["prototype", *self._name_parts(0), *met, *inherited]

    def take_changes(self) -> list[str]:
        changed = sorted(self._changed_parts) + self._name_parts(self._saved_names)
        changed += [f"models/{number}" for number in sorted(self._changed_models)]
        self._changed_parts, self._changed_models = set(), set()
        self._saved_names = len(self.models.lexicon)
        return changed

    def part(self, name: str) -> State | None:
        match name.split("/", 1):
            case ["names", block]:
                start = int(block) * _NAMES_A_PART
                return self.models.lexicon.state(start, start + _NAMES_A_PART)
            case ["models", number]:
                return {
                    "key": self.models.keys[int(number)],
                    "last_label": float(self._last_labels[int(number)]),
                    "model": self.models.state(int(number)),
                }
            case ["dormant", key]:
                return self.models.inherited.get(key)
        return self.prototype.state()

    def restore(self, summary: State, parts: Mapping[str, State]) -> None:
        models = self.models
        models.lexicon = Lexicon(max(models.lexicon.limit, int(summary["names"])))
        for block in range(-(-summary["names"] // _NAMES_A_PART)):
            models.lexicon.extend(parts[f"names/{block}"])
        for number in range(summary["met"]):
            part = parts[f"models/{number}"]
            if part["key"] in models or not isinstance(part["key"], str | None):
                raise ValueError(f"model {number} has no key of its own")
            self._append(part["key"], dict(part["model"]))
            self._last_labels[number] = float(part["last_label"])
        dormant = (name for name in parts if name.startswith("dormant/"))
        models.inherited = {name.removeprefix("dormant/"): parts[name] for name in dormant}
        self.inherited_examples = int(summary["inherited_examples"])
        self.unlearnt_examples = int(summary.get("unlearnt_examples", 0))
        if self.summary() != {"unlearnt_examples": 0, **summary}:
            raise ValueError("some models or names are missing")
        self.take_changes()

    def _append(self, key: Key, state: State | None) -> int:
        number = self.models.add(key, state)
        self._unsized_models.add(number)
        if number == len(self._last_labels):
            self._last_labels = np.append(self._last_labels, np.full(number, np.nan))
        return number

    def _name_parts(self, start: int) -> list[str]:
        stop = len(self.models.lexicon)
        blocks = range(start // _NAMES_A_PART, -(-stop // _NAMES_A_PART)) if start < stop else ()
        return [f"names/{block}" for block in blocks]


def stored_models(parts: Mapping[str, State]) -> Iterator[State]:
    """Yield the state of each model among a task's parts."""
    for name in parts:
        if name.startswith(("models/", "dormant/")):
            part = parts[name]
            yield part["model"] if name.startswith("models/") else part


def _predictions(rows: Ints, models: Ints) -> Steps:
    return Steps(rows, models, np.full(len(rows), PREDICT, np.int8))


def _inherited_part(key: Key) -> str:
    return f"dormant/{key}"
