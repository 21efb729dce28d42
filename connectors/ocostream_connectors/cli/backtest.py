"""`ocostream backtest`: one pass over a file, then the summary and the other outputs."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ocostream.stream import Task
from ocostream_connectors import files, report
from ocostream_connectors.advice.label_order import LabelOrder
from ocostream_connectors.advice.notes import job_notes
from ocostream_connectors.cli import jobs, progress, terminal
from ocostream_connectors.cli.config import Config


class Outputs(NamedTuple):
    predictions: Path | None
    rejects: Path | None
    report: Path | None
    checkpoint: Path | None


def run(
    config: Config,
    config_path: Path | None,
    warm_start: Path | None,
    outputs: Outputs,
    requirements: Sequence[str],
    *,
    model: Mapping[str, Any],
    as_json: bool,
) -> bool:
    """Run the backtest, and return whether every requirement held. `model` holds options."""
    required = [report.Requirement.parse(text) for text in requirements]
    source = config.need_file().path
    files.check_outputs([source, config_path, warm_start], outputs)
    terminal.explain_compiles()
    history = report.History() if outputs.report else None
    started = time.perf_counter()
    with jobs.open_file(config) as reader:
        task = Task(jobs.with_options(jobs.job_for(config, reader), model), warm_start)
        terminal.notes(job_notes(reader, task.job))
        noted, order = reader.notes_by_column, LabelOrder()
        if config_path and task.job.model.kind != config.job.model.kind:
            terminal.note(jobs.missing_kind(task.job))
        with progress.shown("Learning", lambda: reader.fraction) as bar:
            rejections = files.backtest(
                reader,
                task,
                [bar, order, history] if history else [bar, order],
                predictions=outputs.predictions,
                rejects=outputs.rejects,
                pace=history.paced if history else None,
            )
        terminal.notes(note for name, note in reader.notes_by_column.items() if name not in noted)
        terminal.notes(order.notes(task))
    summary = report.summarize(task.job, task.status())
    summary["seconds"] = round(time.perf_counter() - started, 3)

    if outputs.checkpoint:
        task.save(outputs.checkpoint)
    if outputs.report and history:
        page = report.render_html(task, history, source=Path(source).name)
        outputs.report.write_text(page, encoding="utf-8")
    show_rejects(rejections, listed=outputs.rejects is not None)
    if as_json:
        terminal.print_json(summary)
    else:
        report.print_summary(summary, terminal.out)
        if model["trees"] is None and task.job.model.may_have_trees and not task.job.model.trees:
            terminal.note("this model is linear; --trees adds boosted trees, which often do better")
    failures = [failure for test in required if (failure := test.failure(summary))]
    for failure in failures:
        terminal.say("failed", failure, "bold red")
    return not failures


def show_rejects(rejections: files.Rejections, *, listed: bool) -> None:
    for example in rejections.examples:
        terminal.say("rejected", example, "bold yellow")
    if (more := rejections.total - len(rejections.examples)) > 0:
        hint = "" if listed else "; --rejects OUT.csv lists them all"
        terminal.say("rejected", f"{more:,} more{hint}", "bold yellow")
