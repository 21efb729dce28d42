"""The report's cards on how the run went."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ocostream.meter.reading import CONSTANT
from ocostream_connectors.report.charts import Bar, Plot, Series, bars, plot
from ocostream_connectors.report.wording import (
    MEMBERS,
    baseline_name,
    entities_held,
    figure,
    loss_name,
    percent,
    printable,
    rows_scored,
)

if TYPE_CHECKING:
    from ocostream.meter import Reading
    from ocostream.meter.reading import OperatingPoint
    from ocostream.stream import Labels, Reject
    from ocostream_connectors.report.history import Moment

TINTS = 8
WIDE_RANGE = 15
TIME = "rows scored"
_FATES = {
    "pending": "events still waiting",
    "matched": "labels in time",
    "timed_out": "events with no label in time",
    "late_label": "labels after the wait",
    "unmatched_label": "labels long after it, or with no event",
    "label_outage": "events not learnt, as labels were missing",
}


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int]
    """The columns that are set to the right."""
    bars: Sequence[Bar] = ()


class Card(NamedTuple):
    title: str
    note: str
    plot: Plot | None = None
    table: Table | None = None


def _styles(baselines: Iterable[str]) -> dict[str, str]:
    tints = (f"tint{count % TINTS}" for count in itertools.count())
    return {name: "guide" if name == CONSTANT else next(tints) for name in baselines}


def loss_curves(summary: Mapping[str, Any], moments: Sequence[Moment]) -> Card:
    def curve(totals: Iterable[float]) -> list[tuple[float, float]]:
        steps = itertools.pairwise(zip(moments, totals, strict=True))
        return [
            (end.examples, (after - before) / (end.weight - start.weight))
            for (start, before), (end, after) in steps
            if end.weight > start.weight
        ]

    series = [Series("model", curve(moment.loss for moment in moments), "model")]
    for name, style in _styles(summary["baselines"]).items():
        totals = (moment.baselines.get(name, 0.0) for moment in moments)
        series.append(Series(baseline_name(name, summary), curve(totals), style))
    # Neither one wild stretch nor one hopeless baseline may flatten the model's curve.
    highest = max((loss for one in series for _, loss in one.points), default=0.0)
    usual = statistics.median([loss for _, loss in series[0].points] or [0.0])
    log = 0 < WIDE_RANGE * usual < highest
    note = f"Mean {loss_name(summary['loss'])} of each stretch{', on a log scale' if log else ''}."
    return Card("Loss over time", f"{note} Lower is better.", plot(series, TIME, log=log))


def regret_curve(summary: Mapping[str, Any], moments: Sequence[Moment]) -> Card:
    points = [(moment.examples, moment.regret) for moment in moments]
    return Card(
        "Regret",
        f"Total loss beyond the {summary['regret']['comparator']} in hindsight.",
        plot([Series("regret", points, "model")], TIME),
    )


def baselines(summary: Mapping[str, Any]) -> Card:
    styles = _styles(summary["baselines"])
    lines = [("model", summary["mean_loss"], summary["window_loss"], "model")] + [
        (baseline_name(name, summary), loss, summary["window_baselines"].get(name), styles[name])
        for name, loss in summary["baselines"].items()
    ]
    table = Table(
        ("", f"last {summary['window_examples']:,}", "overall"),
        [(name, figure(recent), figure(loss)) for name, loss, recent, _ in lines],
        (1, 2),
        bars([line[1] or 0.0 for line in lines], [line[3] for line in lines]),
    )
    note = f"Mean {loss_name(summary['loss'])} on the same {rows_scored(summary)}."
    return Card("Baselines", note, table=table)


def mix(history: Mapping[str, Any]) -> Card:
    shares = history["shares"]
    table = Table(
        ("part", "share"),
        [(MEMBERS[name], percent(share)) for name, share in shares.items()],
        (1,),
        bars(list(shares.values()), ["model"] * len(shares)),
    )
    note = f"Entities remembered: {entities_held(history)}."
    if shares:
        note += " The prediction mixes three parts, at the end in these shares."
        note += " The last two also read the first one's answer."
    return Card("History", note, table=table)


def calibration(reading: Reading, *, of_classes: bool) -> Card:
    bins = sorted((one.mean_prediction, one.mean_label) for one in reading.calibration)
    if of_classes:
        top = max(map(max, bins), default=0.0) or 1.0  # a rare class would fill only a corner
        series = [Series("model", bins, "model"), Series("perfect", [(0, 0), (top, top)], "guide")]
        note = "How often the label was positive, among rows with like predictions."
        return Card("Calibration", note, plot(series, "mean prediction"))
    residuals = [(prediction, label - prediction) for prediction, label in bins]
    series = [
        Series("model", residuals, "model"),
        Series("zero", [(prediction, 0.0) for prediction, _ in bins], "guide"),
    ]
    note = "Mean of label minus prediction, among rows with like predictions."
    return Card("Residuals", note, plot(series, "mean prediction"))


def confidence(reading: Reading) -> Card:
    note = "How often the likeliest class was right, among rows where it had a like probability."
    return calibration(reading, of_classes=True)._replace(note=note)


def thresholds(points: Sequence[OperatingPoint]) -> Card:
    telling = [point for point in points if point.is_served or 0.0 < point.flagged < 0.99]
    rows = [
        (
            f"{point.threshold:g}{' (served)' if point.is_served else ''}",
            *map(percent, (point.flagged, point.precision, point.recall)),
        )
        for point in telling
    ]
    table = Table(("threshold", "rows flagged", "precision", "recall"), rows, (1, 2, 3))
    note = "What comes of answering true from a probability up. Choose one as the threshold."
    return Card("Precision and recall", note, table=table)


def rejects(summary: Mapping[str, Any], first: Mapping[str, Reject]) -> Card:
    def example(reject: Reject | None) -> str:
        if reject is None:
            return ""
        return printable(f"{reject.column}: {reject.detail}" if reject.column else reject.detail)

    counts = summary["rejected_by_reason"]
    rows = [(reason, f"{n:,}", example(first.get(reason))) for reason, n in counts.items() if n]
    note = "Rows that were neither predicted nor learnt." if rows else "No row was rejected."
    return Card("Rejects", note, table=Table(("reason", "rows", "first case"), rows, (1,)))


def late_labels(labels: Mapping[str, Any], settings: Labels) -> Card:
    counts = {name: count for name, count in labels.items() if count and name != "mean_delay"}
    table = Table(
        ("outcome", "count"),
        [
            (_FATES.get(name, name.replace("_", " ")), f"{count:,}")
            for name, count in counts.items()
        ],
        (1,),
        bars(list(counts.values()), ["model"] * len(counts)),
    )
    fate = f"learnt as {str(settings.on_timeout).lower()}" if settings.assumes else "not learnt"
    note = f"The wait is {settings.wait}. An event with no label by then is {printable(fate)}."
    return Card("Late labels", note, table=table)
