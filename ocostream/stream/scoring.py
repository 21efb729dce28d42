"""Answer events that come as dicts, as a job would, and change nothing."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ocostream.estimators import Estimator
from ocostream.features import Encoded
from ocostream.features.dicts import Features, as_number, encode_dicts
from ocostream.features.entity_rows import NO_TIME
from ocostream.models.explanations.contributions import BASE
from ocostream.models.explanations.reasons import explain_row
from ocostream.models.model_set import Key
from ocostream.schema.event import values
from ocostream.schema.event.entities import Sighting, entity_rows, read_sighting
from ocostream.schema.names import PARTITION, ColumnSelector, FlatEvent
from ocostream.schema.rejects import Reject, RejectError
from ocostream.stream.process.roles import check_event
from ocostream.stream.shards import shard_of
from ocostream.stream.task import Task

Answer = dict[str, Any] | Reject
"""The fields of a prediction message, or why there is none."""


class _Event(NamedTuple):
    row: int
    key: Key
    features: Features
    returned: dict[str, Any]
    sighting: Sighting | None = None


class Scorer:
    """Scores each event with the model of its key, in whichever of a job's shards that lies.

    It holds no copy, and another thread may go on teaching the shards.
    """

    def __init__(self, shards: Iterable[Task | Estimator]) -> None:
        self._shards = list(shards)
        self.tasks = [shard for shard in self._shards if isinstance(shard, Task)]
        first = self._shards[0]
        self._has_keys = isinstance(first, Task)  # an estimator may be one key's model, for any key
        # Load the compiled code now, so that no request waits for it.
        _predict(first, [_Event(0, None, {}, {})], explain=1)

    def score(self, events: Sequence[Any], explain: int = 0) -> list[Answer]:
        """Return an answer for each event, with the `explain` largest parts of its margin."""
        answers: dict[int, Answer] = {}
        by_shard: dict[int, list[_Event]] = {}
        for row, event in enumerate(events):
            try:
                shard, read = self._read(row, event)
                by_shard.setdefault(shard, []).append(read)
            except RejectError as error:
                answers[row] = error.reject._replace(row=row)
        for shard, accepted in by_shard.items():
            predictions = _predict(self._shards[shard], accepted, explain)
            answers.update(zip((event.row for event in accepted), predictions, strict=True))
        return [answers[row] for row in range(len(events))]

    def _read(self, row: int, event: Any) -> tuple[int, _Event]:
        if not isinstance(event, dict | Mapping):
            raise RejectError("malformed", "it is not a JSON object")
        if (schema := self._shards[0].schema) is None:
            return 0, _Event(row, None, self._checked(event), {})
        flat = schema.selector.checked(schema.selector.values_of(event))
        has_entities = bool(schema.selector.id_columns)
        if has_entities and schema.selector.columns.key == PARTITION and PARTITION not in event:
            flat[PARTITION] = self._partition_of(read_sighting(schema.selector, flat))
        named = (
            values.as_text(flat.get(column)) if (column := schema.selector.columns.key) else None
        )
        key = named if self._has_keys else None
        shard = shard_of(self._shards, key)
        features = (self._shards[shard].schema or schema).read_flat(flat, learn=False)
        check_event(schema.selector, flat, named)
        sighting = read_sighting(schema.selector, flat) if has_entities else None
        return shard, _Event(row, key, features, _returned(schema.selector, flat), sighting)

    def _partition_of(self, sighting: Sighting) -> str:
        """Find where an event's history lies, as only the producers know how they partition."""
        seen, ids = [(NO_TIME, "0")], np.array(sighting[1], np.int64)
        for task in self.tasks:
            with task.model_set.lock:
                if history := task.model_set.history:
                    keys = *task.keys(), *task.unmet_keys()
                    seen += [(history.last_seen(key, ids), key) for key in keys]
        return max(seen, key=lambda found: found[0])[1]

    def _checked(self, event: Features) -> Features:
        """Return a row for an estimator that had no job, and so takes flat rows as they are."""
        for name, value in event.items():
            try:
                if not isinstance(value, str):
                    as_number(name, value)
                elif self._shards[0].target.objective.experts:
                    raise ValueError(f"{values.shown(value)} is text, not a forecast")
            except ValueError as error:
                raise RejectError("wrong_type", str(error), name) from None
        return event


def _returned(selector: ColumnSelector, flat: FlatEvent) -> dict[str, Any]:
    found = ((field, flat.get(name)) for field, name in selector.returned.items())
    return {field: value for field, value in found if value is not None}


def _encoded(events: list[_Event]) -> Encoded:
    encoded = encode_dicts([event.features for event in events])
    sightings = [event.sighting for event in events if event.sighting]
    return encoded._replace(entities=entity_rows(sightings)) if sightings else encoded


def _predict(shard: Task | Estimator, events: list[_Event], explain: int) -> list[dict[str, Any]]:
    encoded = _encoded(events)
    keys = {key: code for code, key in enumerate(dict.fromkeys(event.key for event in events))}
    codes = np.array([keys[event.key] for event in events])
    with (models := shard.model_set).lock:
        columns = models.answers(models.score(encoded, list(keys), codes), shard.target)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    answers = [
        event.returned | dict(zip(columns, row, strict=True))
        for event, row in zip(events, rows, strict=True)
    ]
    if explain:
        for answer, parts in zip(answers, _explanations(shard, events), strict=True):
            del parts[BASE]
            answer["reasons"] = {str(name): parts[name] for name in islice(parts, explain)}
    return answers


def _explanations(shard: Task | Estimator, events: list[_Event]) -> Iterator[dict[Hashable, float]]:
    """Each takes the lock by itself, so that a long array holds up no other request."""
    source = shard.schema.source if shard.schema else None
    for event in events:
        row = _encoded([event])
        with shard.model_set.lock:  # removing a key renumbers the others
            models, number = shard.model_set.holder_of(event.key)
            found = explain_row(models, number, row, shard.target, source)
        yield found.by_column()
