"""Which columns name things that come back, such as cards, so that their past can be remembered."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

import pyarrow as pa

from ocostream.schema.batch import cells
from ocostream.schema.columns import MAX_ENTITY_KINDS
from ocostream.stream import Job
from ocostream_connectors.advice import column_checks, local_dates
from ocostream_connectors.advice.first_rows import FirstRows
from ocostream_connectors.advice.unnamed_times import likely_times

_FEW_VALUES = 10  # which a model's own weights keep up with
_MORE_THAN_A_FLAG = 3
_REPEATS = 0.1
_RARE_REPEATS = 0.002  # the first rows show few of a million users twice


def likely_entities(rows: FirstRows) -> dict[str, str]:
    """Return each column with its reason. Those named like ids come first, and then the finest."""
    found = []
    for name in rows.features:
        if not _holds_ids(rows, name):
            continue
        ids = cells.as_text(rows.as_written(name)).drop_null()
        count, is_entity = len(ids.unique()), column_checks.is_named_entity(name)
        is_named = is_entity or column_checks.is_named_id(name)
        repeats = len(ids) - count > len(ids) * (_RARE_REPEATS if is_entity else _REPEATS)
        if repeats and count >= (_MORE_THAN_A_FLAG if is_named else _FEW_VALUES):
            found.append((not is_named, -count, name, f"{count:,} of them in {len(ids):,} rows"))
    return {name: reason for *_, name, reason in sorted(found)[:MAX_ENTITY_KINDS]}


def entity_notes(rows: FirstRows, job: Job) -> Iterator[str]:
    """Yield the options to try, for a job that could have entities and has none."""
    if job.columns.entities or not job.model.may_have_trees:
        return
    time = [] if job.columns.time else likely_times(rows)[:1]
    if (time or job.columns.time) and (names := likely_entities(rows)):
        options = [f"--time {shlex.quote(name)}" for name in time]
        options += [f"--entity {shlex.quote(name)}" for name in names]
        yield f"this model has no history of entities, which often helps; try {' '.join(options)}"


def _holds_ids(rows: FirstRows, name: str) -> bool:
    column, given = rows.sample[name], rows.columns
    if isinstance(column, pa.ListArray) or name in (*given.text, *given.numeric, *given.calendar):
        return False
    if not cells.is_text(column):
        return name in given.categorical or column_checks.holds_codes(name, column)
    found = column_checks.findings(name, column, rows.sample[given.target])
    is_other = any(f.setting in ("text", "numeric") or f == column_checks.LEAK for f in found)
    is_named = column_checks.is_named_entity(name) or column_checks.is_named_id(name)
    return not local_dates.is_local_date(column) and (is_named or not is_other)
