"""One shard of a job: how it starts, what it says of itself, and how it is stored and restored."""

from __future__ import annotations

import copy
import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Self, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from ocostream import checkpoint
from ocostream.checkpoint import State, format1
from ocostream.core.arrays import Ints
from ocostream.errors import CheckpointError, InputError
from ocostream.estimators import Estimator, from_state
from ocostream.estimators.intervals import point_model, under_coverage
from ocostream.features.buffers import Mask
from ocostream.models.intervals.model import served_under
from ocostream.models.model_set import NO_MODEL, ModelSet
from ocostream.models.targets import Target
from ocostream.schema.rejects import DELETE_REASON
from ocostream.schema.schema import Schema
from ocostream.stream import identity
from ocostream.stream import warm_start as warm
from ocostream.stream.job import Job
from ocostream.stream.join import Join, count_pending
from ocostream.stream.key_limits import KeyLimits
from ocostream.stream.metering import Metering
from ocostream.stream.model_parts import ModelParts, stored_models
from ocostream.stream.outcomes import joined
from ocostream.stream.parts import PartSet
from ocostream.stream.processor import Processor
from ocostream.stream.progress import Progress, read_progress
from ocostream.stream.results import Outcome, Reject, Status
from ocostream.stream.roles import Roles, merged_roles

WarmStart: TypeAlias = "Task | list[Task] | Estimator | str | os.PathLike[str]"


class Task:
    """Runs a job over batches. Results never depend on how the rows were cut into batches.

    `warm_start` is an estimator, an earlier task or all its shards, or the path of a checkpoint of
    any of them. Only its models are taken, and it is left as it was.
    """

    def __init__(self, job: Job, warm_start: WarmStart | None = None) -> None:
        if isinstance(warm_start, str | os.PathLike):
            held = read_shards(warm_start)
            warm_start = list(held.values()) if isinstance(held, dict) else held
        if isinstance(warm_start, Task | list):
            shards = [warm_start] if isinstance(warm_start, Task) else warm_start
            models = warm.from_task(job, shards[0].job, [shard._models for shard in shards])
            roles = Roles(job, merged_roles([shard._roles.state() for shard in shards]))
        else:
            estimator = warm_start or job.model.build()
            models = warm.from_estimator(job, estimator)
            known = {"votes": warm.votes_of(estimator), "classes": estimator.target.state()}
            roles = Roles(job, {"negative": None, **known})
        models.prototype.target.restore(roles.target.state())
        if job.columns.key is None:
            models.add(None)
        self._assemble(job, roles, models, None)

    def _assemble(
        self, job: Job, roles: Roles, models: ModelParts, parts: Mapping[str, State] | None
    ) -> None:
        self.job = job
        self.extra: State | None = None
        """What was passed to `save`, in a task that came from `load`."""
        self._roles, self._models = roles, models
        self._metering = Metering(job, models.models, parts)
        assumed = roles.assumed_label()
        models.models.expect_classes(len(roles.target.classes))
        self._join = Join(job, assumed, models.models.served_width) if job.labels else None
        self._progress = Progress(job, roles, models)
        self._limits = KeyLimits(job, models, self._join, parts) if job.columns.key else None
        self._processor = Processor(
            job, roles, self._join, models, self._limits, self._metering, self._progress
        )
        stores = self._progress, models, self._metering, self._join, self._limits
        self._parts = PartSet([store for store in stores if store], self._progress)

    # A scorer reads these three, from a task as from an estimator.
    @property
    def model_set(self) -> ModelSet:
        return self._models.models

    @property
    def schema(self) -> Schema:
        return self._roles.schema

    @property
    def target(self) -> Target:
        return self._roles.target

    def process(
        self, rows: pa.RecordBatch, is_label: Mask | None = None, stamps: Ints | None = None
    ) -> Outcome:
        """Predict each event and learn what can be learnt, in order. Bad rows touch no model."""
        if is_label is not None and np.shape(is_label) != (len(rows),):
            raise ValueError("is_label must have one value for each row")
        if self._limits is None:
            return self._processor.process(rows, is_label, stamps)
        first, outcomes = self._progress.consumed, dict[int, Outcome]()
        while (start := self._progress.consumed - first) < len(rows) or not outcomes:
            due = self._limits.next_check(self._progress.consumed)
            part = slice(start, due - first)
            outcomes[start] = self._processor.process(
                rows[part],
                None if is_label is None else is_label[part],
                None if stamps is None else stamps[part],
            )
            if self._progress.consumed == due:
                self._parts.outdate(self._limits.check())
        return joined(outcomes)

    def score(self, rows: pa.RecordBatch) -> Outcome:
        """Predict each event with the models as they stand, and change nothing.

        A key that has no model yet is answered as its first event would be.
        """
        return self._processor.score(rows)

    def count_rejects(self, rejects: Sequence[Reject]) -> None:
        """Count input that never became a row."""
        self._progress.count_rejects(rejects)

    def status(self) -> Status:
        """Return the counts, losses and regret so far."""
        one_aggregator = self.job.model.kind == "experts" and self.job.columns.key is None
        weights = point_model(self.estimator()).weights if one_aggregator else {}
        rejected = dict(self._progress.rejected)
        deletes = rejected.pop(DELETE_REASON, 0)
        return Status(
            consumed=self._progress.consumed,
            predictions=self._progress.predictions,
            examples=self._progress.examples,
            inherited=self._models.inherited_examples,
            rejected=rejected,
            models=len(self._models.models),
            reading=self._metering.monitor.reading(self._models.models.lexicon.name),
            join=self._join.status() if self._join else None,
            coverage=self._metering.coverage(),
            expert_weights={str(name): weight for name, weight in weights.items()},
            classes=tuple(map(str, self._roles.target.classes)),
            unlearnt=self._models.unlearnt_examples,
            keys=self._limits.status() if self._limits else None,
            deletes=deletes,
        )

    def keys(self) -> list[str]:
        """Return the keys met so far, as text and in order. A job without `key` has none."""
        return [key for key in self._models.models.keys if key is not None]

    def unmet_keys(self) -> list[str]:
        """Return the keys that a warm start has a model for, and that no event has had yet."""
        return [key for key in self._models.models.inherited if key is not None]

    def estimator(self, key: str | int | None = None) -> Estimator:
        """Return a copy of the model, or of one key's."""
        name = None if key is None else str(key)
        if name in self._models.models:
            estimator = self._models.estimator(name)
            estimator.target.restore(self._roles.target.state())
            estimator.schema = copy.copy(self._roles.schema)
            return estimator.with_decision(self.job.model.decision)
        if self.job.columns.key is None:
            raise InputError("there is one model for all rows: name no key")
        if key is None:
            raise InputError(f"there is a model for each {self.job.columns.key!r}: name a key")
        raise InputError(f"there is no model for the key {name!r}")

    def forget(self, key: str | int) -> bool:
        """Erase a key's model, its waiting events, and the features that only it had.

        Return whether there was any such key.
        """
        if self._limits is None:
            raise InputError("there is no `key` under [columns], so all rows share one model")
        is_held = str(key) in self.model_set
        self._parts.outdate(self._limits.forget(str(key)))
        waiting = self._join.events.feature_keys() if self._join else np.zeros(0, np.int64)
        known = self._models.keep_names(waiting)
        self._roles.schema.keep_columns(map(self.model_set.lexicon.column, known.tolist()))
        self._metering.monitor.keep_features(known)
        return is_held

    def forget_pending(self) -> int:
        """Drop every event that waits for a label, and return how many there were."""
        pending = self.status().pending
        if self._join:
            self._parts.outdate(self._join.part_names())
            self._join.renumber(np.full(len(self.model_set), NO_MODEL))
        return pending

    def with_models(
        self,
        job: Job,
        warm_start: WarmStart,
        keys: Collection[str] | Mapping[str, Task] | None = None,
    ) -> Task:
        """Return a task that carries on from this one under `job`, with a warm start's models.

        Only the models of `keys` are taken, if that is given, and a mapping says from which shard.
        A key that has none starts afresh.
        """
        start, parts = Task(job, warm_start), self.parts()
        models = start._models
        identity.check_replaceable(job, self.job, models.prototype)
        for key in () if keys is None else {*start.unmet_keys()}.difference(keys):
            del models.models.inherited[key]
        for key, origin in keys.items() if isinstance(keys, Mapping) else ():
            holder, number = origin.model_set.holder_of(key)
            models.models.inherited[key] = holder.state(number)
        models.succeed(self._models)
        roles = start._roles.with_negative_class_of(self._roles)
        classes = roles.meet_classes_of(self._roles)
        models.models.expect_classes(len(roles.target.classes))
        if self._join:
            models.take_names(self._models, self._join.events.feature_keys())
            served = models.served_in_place_of(self._models, self._join.events)
            parts |= self._join.parts_for(served, classes)
        has_meter = (
            classes is None and start.model_set.spec.objective == self.model_set.spec.objective
        )
        progress = read_progress(parts)[1] | ({} if has_meter else {"examples": 0})
        models.unlearnt_examples = progress["examples"]
        parts.pop("key_limits", None)
        start._assemble(job, roles, models, parts if has_meter else None)
        start._progress.restore(progress, self.job)
        start._restore_join(msgspec.structs.replace(self.job, model=job.model), parts)
        start._parts.outdate(self._parts.whole())
        return start

    def parts(self) -> dict[str, State]:
        """Return a copy of the whole state, in named parts."""
        return {name: part for name, part in self._parts.whole().items() if part is not None}

    def changed_parts(self) -> Mapping[str, State | None]:
        """Return the parts that changed since the last call or a restore. None means deleted.

        Each is copied out when it is read, which must be before the next batch.
        """
        return self._parts.changed()

    @classmethod
    def restore(cls, job: Job | None, parts: Mapping[str, State]) -> Self:
        """Return the task whose parts these are, to carry on under `job`, or under its own."""
        with checkpoint.refusing_inconsistency():
            found, parts = parts, format1.upgraded_task(parts)
            stored, progress = read_progress(parts)
            job, prototype = job or stored, from_state(parts["prototype"])
            identity.check_resumable(job, stored, prototype)
            if job.model.coverage != stored.model.coverage:
                prototype = under_coverage(prototype, job.model.coverage)
            models = ModelParts(
                identity.with_max_features(job, stored, prototype, stored_models(parts))
            )
            models.restore(progress["models"], parts)
            if (job.columns.key is None) != (models.models.keys == [None]):
                raise ValueError("the models do not fit the job's key")
            task = cls.__new__(cls)
            task._assemble(job, Roles(job, progress["roles"]), models, parts)
            task._progress.restore(progress, stored)
            learnt = {task._metering.monitor.examples, models.count_own_examples()}
            if learnt != {task._progress.examples}:
                raise ValueError("its parts disagree on how much has been learnt")
            task._restore_join(stored, parts)
        if found is not parts or _layout(job) != _layout(stored):  # old and new parts must not mix
            task._parts.outdate(parts)
        return task

    def _restore_join(self, stored: Job, parts: Mapping[str, State]) -> None:
        if not stored.labels:
            return
        if self._join and stored.counts_events == self.job.counts_events:
            convert = partial(served_under, stored.model.coverage, self.job.model.coverage)
            self._join.restore(parts, len(self._models.models), stored.baselines, convert)
        elif pending := count_pending(parts):
            change = (
                "`wait` changed between a time and a count" if self._join else "[labels] is gone"
            )
            raise CheckpointError(
                f"{pending:,} events wait for their labels, and could not be learnt, since "
                f"{change}. Changing the config back loses nothing; to drop those events, "
                "run `ocostream forget CONFIG --pending`"
            )

    def save(self, path: str | os.PathLike[str], extra: State | None = None) -> None:
        """Write a checkpoint. `extra` is the caller's own, such as a position in a file."""
        checkpoint.write(path, {"kind": "task", "parts": self._parts.whole(), "extra": extra})

    @classmethod
    def load(cls, path: str | os.PathLike[str], job: Job | None = None) -> Task:
        """Return the task that was saved at `path`, to carry on under `job`, or under its own."""
        task = read_checkpoint(path, job)
        if not isinstance(task, Task):
            raise CheckpointError(f"{path} holds a lone estimator; open it with ocostream.load")
        return task


def read_checkpoint(path: str | os.PathLike[str], job: Job | None = None) -> Estimator | Task:
    """Return whichever a checkpoint holds. A task must fit `job`, if that is given."""
    held = read_shards(path, job)
    if isinstance(held, dict) and len(held) > 1:
        raise CheckpointError(f"{path} holds {len(held)} shards; use it as a warm start")
    return next(iter(held.values())) if isinstance(held, dict) else held


def read_shards(
    path: str | os.PathLike[str], job: Job | None = None
) -> Estimator | dict[str, Task]:
    """Return a checkpoint's lone estimator, or its tasks by shard. Only an export has several."""
    body = checkpoint.read(path)
    try:
        with checkpoint.refusing_inconsistency():
            is_task = body["kind"] != "estimator"
            return restore_shards(body, job) if is_task else from_state(body["estimator"])
    except CheckpointError as error:
        raise CheckpointError(f"{path}: {error}") from error


def save_shards(path: str | os.PathLike[str], tasks: Mapping[str, Task]) -> None:
    """Write all the tasks of one job to one checkpoint."""
    if tasks.keys() == {"0"}:
        tasks["0"].save(path)
    else:
        shards = {name: task._parts.whole() for name, task in tasks.items()}
        checkpoint.write(path, {"kind": "shards", "shards": shards})


def restore_shards(body: State, job: Job | None = None) -> dict[str, Task]:
    with checkpoint.refusing_inconsistency():
        if body["kind"] == "shards":
            tasks = {name: Task.restore(job, parts) for name, parts in body["shards"].items()}
            if not tasks:
                raise ValueError("there are no shards")
            return tasks
        if body["kind"] != "task":
            raise CheckpointError(f"it holds a {body['kind']!r}, which this release lacks")
        task = Task.restore(job, body["parts"])
        task.extra = body["extra"]
        return {"0": task}


def _layout(job: Job) -> tuple[object, ...]:
    """Return the settings that parts other than the job's own depend on."""
    of_meter = job.window, job.baselines, job.model.threshold
    of_models = job.model.max_features, job.model.coverage
    return of_meter, bool(job.labels), job.counts_events, of_models
