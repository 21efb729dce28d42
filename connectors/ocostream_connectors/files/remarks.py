"""Remarks on columns that look out of place, each with the setting that would mend it."""

from __future__ import annotations

import msgspec
import pyarrow as pa

from ocostream.schema import cells, values
from ocostream_connectors.files import column_checks, spellings
from ocostream_connectors.files.first_rows import FirstRows
from ocostream_connectors.files.reader import Reader

_YEAR_1971 = 365 * 86_400 * values.MICROSECONDS


def column_notes(reader: Reader) -> list[str]:
    """Return one remark for each column that is left out or looks out of place as a feature."""
    return remarks(reader, reader.notes_by_column)


def remarks(rows: FirstRows, known: dict[str, str]) -> list[str]:
    """Return the `known` notes, which are by column, with those that the rows give rise to."""
    notes, target = dict(known), rows.columns.target
    for name in (target, *rows.features):
        if name in rows.paths.as_written or isinstance(rows.sample[name], pa.ListArray):
            continue
        remark = _on_placeholder(name, rows)
        if name != target:
            remark = remark or _on_feature(name, rows, is_explained=name in notes)
        if remark:
            notes[name] = f"column {name!r} {remark}"
    for name in filter(None, (rows.columns.time, rows.label_time, *rows.columns.calendar)):
        if remark := _on_time(rows.as_written(name), is_calendar=name in rows.columns.calendar):
            notes[name] = f"column {name!r} {remark}"
    return list(notes.values())


def _on_time(column: pa.Array, *, is_calendar: bool) -> str | None:
    if spellings.is_local_date(column):
        return f"holds dates that are not in ISO 8601; {spellings.date_advice(column)}"
    times = cells.as_times(column)[0]
    times = times[times != cells.NO_TIME]
    if is_calendar and len(times) and times.min() >= 0 and times.max() < _YEAR_1971:
        return (
            "is read as seconds since 1970, and lies in that year; save a spreadsheet's day "
            'numbers as dates, and give digits such as 20240131 a `date_format` of "%Y%m%d"'
        )
    return None


def _on_placeholder(name: str, rows: FirstRows) -> str | None:
    value = spellings.placeholder(rows.as_written(name))
    if value is None or value in rows.columns.missing:
        return None
    shown = msgspec.json.encode(value).decode()
    listed = msgspec.json.encode([*rows.columns.missing, value]).decode()
    advice = f"set `missing = {listed}` under [columns]"
    if others := spellings.ordinary_uses(rows, value):
        advice = f"write null in its place, since `missing` would apply to {others[0]!r} too"
    return f"has {shown} many times, apart from its other numbers; if that means no value, {advice}"


def _on_feature(name: str, rows: FirstRows, *, is_explained: bool) -> str | None:
    column = rows.sample[name]
    if spellings.is_local_date(column):
        return f"holds dates, read as categories; {spellings.date_advice(column)}"
    if column_checks.mean_words(column):
        return "is free text, read as whole categories; list it under `text` (--text)"
    if column_checks.is_id(name, column):
        return (
            "looks like an id; list it under `ignore`, or name it as `id` to copy it to predictions"
        )
    if column_checks.is_leak(column, rows.sample[rows.columns.target]):
        return "gives the target away; unless it is known beforehand, list it under `ignore`"
    if not is_explained and column_checks.is_numeric_text(column):
        return "is stored as text, and read as categories; list it under `numeric` or `categorical`"
    if column_checks.is_scattered(column):
        return "is text that hardly ever repeats; list it under `ignore`"
    return None
