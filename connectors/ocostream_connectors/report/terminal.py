"""A summary as a compact table, with the verdict last."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rich.table import Column, Table
from rich.text import Text

from ocostream_connectors.report import coverage
from ocostream_connectors.report.verdict import judge
from ocostream_connectors.report.wording import (
    MEMBERS,
    baseline_name,
    counted,
    entities_held,
    examples_taken,
    figure,
    loss_name,
    percent,
    printable,
    rows_scored,
)

if TYPE_CHECKING:
    from rich.console import Console, JustifyMethod

    from ocostream_connectors.report.cards import Card

_COLOURS = {"good": "green", "fair": "yellow", "poor": "red"}
_EXPERTS_SHOWN = 5
_MARGIN = 10


def print_summary(summary: Mapping[str, Any], console: Console) -> None:
    """Print what `summarize` returned, and the speed if `seconds` was added to it."""
    if summary["mean_loss"] is not None:
        console.print(_losses(summary))
        console.print()
    for name, fact in _facts(summary):
        lines = textwrap.wrap(fact, max(console.width - _MARGIN, 20))
        text = ("\n" + " " * _MARGIN).join(lines)
        console.print(Text.assemble((name.ljust(_MARGIN), "dim"), text))
    verdict = judge(summary)
    line = Text(f"\n{verdict.text}", style=f"bold {_COLOURS[verdict.tone]}")
    console.print(line, soft_wrap=not console.is_terminal)  # in a log, it stays one line


def print_table(card: Card, console: Console) -> None:
    """Print a card of the report that holds a table, under its note."""
    assert card.table
    table = Table(box=None, pad_edge=False, header_style="dim")
    for place, heading in enumerate(card.table.headings):
        side: JustifyMethod = "right" if place in card.table.numeric else "left"
        table.add_column(heading, justify=side, overflow="fold")
    for row in card.table.rows:
        table.add_row(*map(Text, row))
    console.print(card.note, style="dim")
    console.print(table)


def _losses(summary: Mapping[str, Any]) -> Table:
    table = Table(
        Column(loss_name(summary["loss"]), overflow="fold"),
        Column("overall", justify="right"),
        Column(f"last {summary['window_examples']:,}", justify="right"),
        box=None,
        pad_edge=False,
        header_style="dim",
    )
    table.add_row("model", figure(summary["mean_loss"]), figure(summary["window_loss"]), style="b")
    for name, loss in summary["baselines"].items():
        recent = summary["window_baselines"].get(name)
        table.add_row(Text(baseline_name(name, summary)), figure(loss), figure(recent))
    return table


def _facts(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    rows = f"{summary['rows']:,} predicted, {examples_taken(summary)}"
    if summary["models"] > 1:
        rows += f" by {counted(summary['models'], 'model')}"
    if seconds := summary.get("seconds"):
        rows += f", in {seconds:,.1f} s"
    yield "rows", rows
    yield "scored", rows_scored(summary)
    if summary["rejected"]:
        yield "rejected", _listed(summary["rejected_by_reason"])
    if deletes := summary.get("deletes"):
        yield "deletes", f"{deletes:,} skipped"
    if labels := summary["labels"]:
        yield "labels", _listed({name: n for name, n in labels.items() if name != "mean_delay"})
    if history := summary.get("history"):
        yield "entities", entities_held(history)
        if shares := history["shares"]:
            yield "mix", ", ".join(f"{MEMBERS[name]} {percent(shares[name])}" for name in shares)
    if summary["accuracy"] is not None:
        classes = len(summary["confusion"])
        more = f" among {classes:,} classes" if classes else f", AUC {figure(summary['auc'])}"
        yield "accuracy", percent(summary["accuracy"]) + more
    if summary.get("threshold"):
        served = f"{percent(summary['precision'])} with recall {percent(summary['recall'])}"
        average = f"average precision {figure(summary['average_precision'])}"
        yield "precision", f"{served} at the threshold {summary['threshold']:g}, {average}"
    if summary.get("coverage") is not None:
        yield "coverage", f"{coverage.described(summary)}; {coverage.aim(summary)}"
    if summary["mean_loss"] is not None:
        means = figure(summary["mean_prediction"]), figure(summary["mean_label"])
        names = "probability {}, accuracy {}" if summary["confusion"] else "prediction {}, label {}"
        yield "mean", names.format(*means)
        regret = summary["regret"]
        total = f"{figure(regret['estimate'])} in total ({regret['kind']})"
        yield "regret", f"{total} against the {regret['comparator']} in hindsight"
    if weights := summary["expert_weights"]:
        heaviest = sorted(weights, key=weights.get, reverse=True)[:_EXPERTS_SHOWN]
        yield "experts", ", ".join(f"{printable(it)} {percent(weights[it])}" for it in heaviest)


def _listed(counts: Mapping[str, int]) -> str:
    listed = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(listed) or "none"
