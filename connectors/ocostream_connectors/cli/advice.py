"""Remarks on settings that a file's first rows do not bear out. Later rows may yet."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ocostream.core.arrays import Floats
from ocostream.models.targets import class_name
from ocostream.schema import cells
from ocostream.spelling import did_you_mean
from ocostream.stream import Job
from ocostream_connectors import files
from ocostream_connectors.files.column_checks import is_number


def on_file(reader: files.Reader, job: Job) -> Iterator[str]:
    sample = reader.sample
    yield from files.column_notes(reader)
    if not reader.features:
        yield "the first rows have no column left to learn from"
    if job.columns.positive is not None:
        yield from _on_positive(job.columns.positive, sample[job.columns.target])
    if job.model.kind == "experts" and not job.has_classes:
        forecasts = {name: sample[name] for name in reader.features if is_number(sample[name])}
        yield from _on_experts(forecasts, sample[job.columns.target])
    for name in job.baselines:
        yield from _on_baseline(name, sample[name], job.model.kind)


def _on_positive(positive: object, target: pa.Array) -> Iterator[str]:
    words = [str(value) for value in cells.distinct(target)[0]]
    if class_name(positive) not in map(class_name, words):
        hint = did_you_mean(str(positive), words)
        yield f"none of the first rows has the positive class {positive!r}{hint}"


def _on_experts(forecasts: dict[str, pa.Array], target: pa.Array) -> Iterator[str]:
    """Name a column that errs more than a constant would, and far more than the best expert."""
    labels = cells.as_numbers(target)[0]
    errors = {name: _median_size(cells.as_numbers(f)[0] - labels) for name, f in forecasts.items()}
    errors = {name: error for name, error in errors.items() if np.isfinite(error)}
    if not errors:
        return
    constant = _median_size(labels - np.nanmedian(labels))
    for name, error in errors.items():
        if error > max(constant, 4.0 * min(errors.values())):
            yield (
                f"column {name!r} is blended as an expert, but is too far from the target to be "
                "a forecast of it; leave it out with `ignore`, or make it the `key` "
                "if it says which series a row belongs to"
            )


def _median_size(errors: Floats) -> float:
    sizes = np.abs(errors[np.isfinite(errors)])
    return float(np.median(sizes)) if len(sizes) else np.nan


def _on_baseline(name: str, column: pa.Array, kind: str) -> Iterator[str]:
    values = cells.as_numbers(column)[0]
    if silent := int(np.isnan(values).sum()):
        yield (
            f"baseline {name!r} has no number in {silent:,} of the first {len(values):,} rows, "
            "and is given the model's loss there"
        )
    outside = ((values < 0) | (values > 1)).any()
    if kind == "hinge" and not outside and silent < len(values):
        yield f"baseline {name!r} is scored as a margin (positive above 0), not as a probability"
    if kind == "logistic" and outside:
        yield f"baseline {name!r} is scored as a probability, but has values outside 0 to 1"
