"""A job's shards taken together: where each key's model is, and where it goes in a restore."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from ocostream.estimators import Estimator
from ocostream.models.model_set import NO_MODEL
from ocostream.stream.job import Job
from ocostream.stream.task import Task


def shard_of(shards: Sequence[Task | Estimator], key: str | None) -> int:
    """Return which shard has learnt most of a key, or else holds a model for it, or else the first.

    It must be looked for, as only the producers know how they partition.
    """
    holders = [n for n, shard in enumerate(shards) if key in shard.model_set] or [0]
    if len(holders) == 1:
        return holders[0]

    def examples(n: int) -> int:
        with (models := shards[n].model_set).lock:
            return -1 if models.number(key) == NO_MODEL else models.examples(models.number(key))

    return max(holders, key=examples)


def split_keys(tasks: Iterable[Task]) -> list[str]:
    """Return the keys that several shards have met, and so have learnt in pieces."""
    shards = Counter(key for task in tasks for key in task.visited_keys())
    return sorted(key for key, count in shards.items() if count > 1)


def held_keys(tasks: Iterable[Task]) -> list[str]:
    """Return every key that has a model, whether or not an event has had it yet."""
    return sorted({key for task in tasks for key in (*task.keys(), *task.unmet_keys())})


def held_examples(tasks: Collection[Task]) -> int:
    """Return how many examples the models hold. One that waits in several shards counts once."""
    unmet = {key: task.model_set for task in tasks for key in task.unmet_keys()}
    met = {key for task in tasks for key in task.keys()}  # noqa: SIM118
    waiting = (unmet[key].holder_of(key)[0].examples(0) for key in unmet.keys() - met)
    return sum(task.status().held_examples for task in tasks) + sum(waiting)


def replace_models(
    job: Job, shards: Mapping[str, Task], source: Mapping[str, Task] | Estimator
) -> dict[str, Task]:
    """Return tasks that carry on from `shards` under `job`, with the models of `source`.

    A key's model goes to each shard that has met the key. It also goes to the shard that it came
    from or, where the shards are not the same, to all of them, unless only another needs it.
    """
    if not isinstance(source, Mapping):
        return {name: task.with_models(job, source) for name, task in shards.items()}
    sources, are_alike = list(source.values()), source.keys() == shards.keys()
    origins = {key: sources[shard_of(sources, key)] for key in held_keys(sources)}
    met = {key for task in shards.values() for key in task.keys()}  # noqa: SIM118
    unplaced = {*(origins.keys() - met), *split_keys(sources)}
    replaced = {}
    for name, task in shards.items():
        own = source.get(name, sources[0])
        keys = {*task.keys(), *(unplaced.intersection(held_keys([own])) if are_alike else unplaced)}
        chosen = {key: origins[key] for key in keys & origins.keys()}
        chosen |= dict.fromkeys(keys.intersection(own.keys()) if are_alike else (), own)
        replaced[name] = task.with_models(job, list(dict.fromkeys([own, *chosen.values()])), chosen)
    return replaced
