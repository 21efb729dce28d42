"""The report's cards on what the model learnt."""

from __future__ import annotations

import heapq
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ocostream_connectors.report.cards import TIME, TINTS, Card, Table
from ocostream_connectors.report.charts import Series, bars, plot
from ocostream_connectors.report.wording import figure, percent, printable

if TYPE_CHECKING:
    from ocostream.meter import Reading
    from ocostream_connectors.report.history import Moment

TOP_WEIGHTS = 10


def expert_curves(moments: Sequence[Moment]) -> Card:
    shares: dict[str, float] = {}
    for moment in moments:
        for name, weight in moment.expert_weights.items():
            shares[name] = shares.get(name, 0.0) + weight
    weighed = [moment for moment in moments if moment.expert_weights]
    series = [
        Series(
            printable(name),
            [(moment.examples, moment.expert_weights.get(name, 0.0)) for moment in weighed],
            f"tint{rank}",
        )
        for rank, name in enumerate(heapq.nlargest(TINTS, shares, key=shares.__getitem__))
    ]
    note = "Each expert's share of the forecast" + (
        f": the top {TINTS}." if len(shares) > TINTS else "."
    )
    return Card("Expert weights", note, plot(series, TIME))


def expert_shares(weights: Mapping[str, float], whose: str) -> Card:
    names = heapq.nlargest(TOP_WEIGHTS, weights, key=weights.__getitem__)
    table = Table(
        ("expert", "weight"),
        [(printable(name), percent(weights[name])) for name in names],
        (1,),
        bars([weights[name] for name in names], ["model"] * len(names)),
    )
    return Card(f"Expert weights{whose}", "Shares of the forecast at the end.", table=table)


def _category_effects(weights: Mapping[str, float]) -> dict[str, float]:
    """Return each column's two extreme categories, or one column's rare ones would be all."""
    effects: dict[str, float] = {}
    columns = defaultdict(list)
    for name, weight in weights.items():
        columns[name.partition("=")[0]].append((weight, name))
    for categories in columns.values():
        # What a column's categories have in common is really part of the intercept.
        common = statistics.median(weight for weight, _ in categories) if categories[1:] else 0.0
        effects |= {name: weight - common for weight, name in (min(categories), max(categories))}
    return effects


def _largest(effects: Mapping[str, float], count: int) -> list[str]:
    return heapq.nlargest(count, effects, key=lambda name: abs(effects[name]))


def top_weights(weights: Mapping[str, float], reading: Reading, whose: str) -> Card:
    """List numbers before categories: a rare category's weight is large, yet seldom applies."""
    deviations = {feature.name: feature.deviation for feature in reading.features}
    numbers = {
        name: weight * deviations.get(name, 1.0)
        for name, weight in weights.items()
        if name in deviations or "=" not in name
    }
    categories = _category_effects({name: weights[name] for name in weights if name not in numbers})
    names = _largest(numbers, TOP_WEIGHTS - min(len(categories), TOP_WEIGHTS // 2))
    names += _largest(categories, TOP_WEIGHTS - len(names))
    effects = numbers | categories
    shown = [effects[name] for name in names]
    table = Table(
        ("feature", "weight", "effect"),
        [(printable(name), figure(weights[name]), figure(effects[name])) for name in names],
        (1, 2),
        bars(shown, ["model" if effect > 0 else "tint0" for effect in shown]),
    )
    note = (
        "Numbers first, by the effect of one standard deviation. Then each column's two extreme "
        "categories, against its median."
    )
    return Card(f"Top weights{whose}", note, table=table)
