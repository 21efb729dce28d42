"""Whose stored state is. A job is known by its name, by what it reads and by what it predicts."""

from __future__ import annotations

from ocostream.errors import CheckpointError
from ocostream.stream import Job


def refuse_another_job(
    job: Job, place: str, name: str | None, target: str | None, other_input: str | None = None
) -> None:
    """Raise unless the owner of `place` is this job. What is not known of the owner is None."""
    if name not in (None, job.name):
        raise CheckpointError(
            f"{place} holds the state of the job {name!r}, not of {job.name!r}; "
            "give each job a `state` of its own"
        )
    if other_input or target not in (None, job.columns.target):
        does = f"reads {other_input}" if other_input else f"has columns.target = {target!r}"
        raise CheckpointError(
            f"the name {job.name!r} is taken: the stored state belongs to another job, which "
            f"{does} (found in {place}). Give this job a `name` of its own, and a `state` if you "
            'set one. If it is the same job, see "Change the input or the target" in '
            "docs/runbook.md"
        )
