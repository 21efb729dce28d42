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


def _effects(weights: Mapping[str, float], deviations: Mapping[str, float]) -> dict[str, float]:
    """Put weights on one scale. Only two categories a column, or rare ones would fill the list."""
    effects, columns = {}, defaultdict(list)
    for name, weight in weights.items():
        if name in deviations or "=" not in name:
            effects[name] = weight * deviations.get(name, 1.0)
        else:
            columns[name.partition("=")[0]].append((weight, name))
    for categories in columns.values():
        # What a column's categories have in common is really part of the intercept.
        common = statistics.median(weight for weight, _ in categories) if categories[1:] else 0.0
        effects |= {name: weight - common for weight, name in (min(categories), max(categories))}
    return effects


def top_weights(weights: Mapping[str, float], reading: Reading, whose: str) -> Card:
    effects = _effects(weights, {feature.name: feature.deviation for feature in reading.features})
    names = heapq.nlargest(TOP_WEIGHTS, effects, key=lambda name: abs(effects[name]))
    shown = [effects[name] for name in names]
    table = Table(
        ("feature", "weight", "effect"),
        [(printable(name), figure(weights[name]), figure(effects[name])) for name in names],
        (1, 2),
        bars(shown, ["model" if effect > 0 else "tint0" for effect in shown]),
    )
    note = (
        "A number's effect is for one standard deviation. A category's is against its column's "
        "median, and only the two extremes are shown."
    )
    return Card(f"Top weights{whose}", note, table=table)
