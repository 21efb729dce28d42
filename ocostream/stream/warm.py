"""The models that a task begins with: new ones, or those of a warm start."""

from __future__ import annotations

from ocostream.errors import CheckpointError
from ocostream.estimators import Estimator
from ocostream.stream.job import Job
from ocostream.stream.models import Models

# What a model's weights mean. Ids, times, waits and ignored columns may all change.
_MEANINGS = ("model.", "columns.target", "columns.positive", "columns.categorical")


def from_estimator(job: Job, estimator: Estimator) -> Models:
    """Start each of the job's models as a copy of `estimator`."""
    found = type(estimator).__name__
    if found != job.model.class_name:
        raise CheckpointError(
            f"the warm start is a {found}, and a {job.model.kind} model is a {job.model.class_name}"
        )
    settings = {"loss": job.model.loss or "squared"} if not job.model.classifies else {}
    for name, value in {**settings, **job.model.settings}.items():
        if getattr(estimator, name) != value:
            raise CheckpointError(
                f"the warm start has {name} = {getattr(estimator, name)!r}, "
                f"and [model] has {value!r}; make them the same"
            )
    return Models(estimator)


def from_task(job: Job, earlier: Job, models: Models) -> Models:
    """Start from the models of an earlier job: key by key, or every key from its only one."""
    if difference := job.difference_from(earlier, _MEANINGS):
        raise CheckpointError(f"the warm start was learnt with other settings: {difference}")
    if earlier.columns.key is None:
        return Models(models.estimator(None))
    if difference := job.difference_from(earlier, ("columns.key",)):
        raise CheckpointError(f"the warm start has a model for each key: {difference}")
    started = Models(models.fleet.prototype)
    started.inherit(models)
    return started
