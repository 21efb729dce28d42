"""After any finite accident, a model soon does as well as a twin that never met it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from river import base

from ocostream import BoostedClassifier, ExpertAggregator, MulticlassClassifier, dumps, loads
from ocostream.recipes import FixedShare
from tests.estimators.streams import BOOSTED, ESTIMATORS, REGRESSORS, name

MANY = MulticlassClassifier(BoostedClassifier())
CASES = dict.fromkeys(ESTIMATORS, 40) | dict.fromkeys([*BOOSTED, MANY], 4)
HEALING, SCORED = 10_000, 3_000  # rows after the accident, and the last of them that are scored


class Stream(NamedTuple):
    numbers: np.ndarray
    cities: np.ndarray | None
    labels: np.ndarray
    weights: np.ndarray

    def table(self):
        columns = {f"x{k}": column for k, column in enumerate(self.numbers.T)}
        return pa.table(columns if self.cities is None else columns | {"city": self.cities})


def clean_stream(kind, count, random, cities=8, skew=1.0, noise=1.0, curve=0.0):
    """Return five normal features and a category, or five forecasts."""
    X, weights = random.normal(size=(count, 5)), np.ones(count)
    if isinstance(kind, ExpertAggregator):
        truth = 50 + 10 * np.sin(np.arange(count) / 30)
        forecasts = truth[:, None] + X * [1, 1.5, 2, 3, 5]
        return Stream(forecasts, None, truth + noise * random.normal(size=count), weights)
    codes = (cities * random.random(count) ** skew).astype(int)
    signal = X @ [2, -1, 0.5, 1, 0] + np.linspace(-1.5, 1.5, cities)[codes]
    signal += curve * X[:, 0] * X[:, 1]
    if isinstance(kind, base.Classifier):
        return Stream(X, codes.astype(str), signal + random.logistic(size=count) > 0, weights)
    return Stream(X, codes.astype(str), 10 + signal + noise * random.normal(size=count), weights)


class Accident(NamedTuple):
    what: str  # a feature, all features, the labels or the weights
    how: str
    size: float
    start: int
    length: int | None  # None is for good
    share: float  # of those rows

    @classmethod
    def draw(cls, random):
        what = random.choice(["feature", "feature", "features", "labels", "labels", "weights"])
        how = random.choice(["sentinel", "factor", "offset"])
        size = random.choice([1e-9, 1e-3, 0.1, 30, 100, 1e3, 2.0**31 - 1, 1e12, 1e100])
        length = random.choice([1, 2, 20, 100, 1_000, None])
        if length is None and (how == "sentinel" or (how == "offset" and size > 1e12)):
            length = 3_000  # what is lost for good cannot come back
        share = random.choice([1.0, 1.0, 0.2, 0.02]) if length and length >= 100 else 1.0
        sign = 1 if what == "weights" else random.choice([1, 1, -1])
        start = random.choice([0, 1, 10, 500, 5_000])
        return cls(str(what), str(how), float(sign * size), int(start), length, float(share))

    @property
    def end(self):
        return self.start + (self.length or 0)

    def done_to(self, values, random):
        values, rows = values.copy(), np.arange(len(values))
        hit = (rows >= self.start) & (rows < (self.end if self.length else len(rows)))
        hit &= random.random(len(rows)) < self.share
        if values.dtype == bool:
            values[hit] = self.size > 0 if self.how == "sentinel" else ~values[hit]
        elif self.how == "sentinel":
            values[hit] = self.size
        else:
            values[hit] = (
                values[hit] * self.size if self.how == "factor" else values[hit] + self.size
            )
        return values

    def undone(self, predictions):
        """Return predictions in the units that the labels had before a lasting change."""
        if self.length or self.what != "labels":
            return predictions
        return predictions / self.size if self.how == "factor" else predictions - self.size


def suited(accident, kind):
    """Keep a lasting change to those after which the twin's loss can still be reached."""
    loses_meaning = isinstance(kind, ExpertAggregator) and accident.what != "weights"
    if accident.what == "labels":
        flips = accident.how == "factor" and accident.size < 0
        loses_meaning |= isinstance(kind, base.Classifier) or flips or abs(accident.size) > 1e50
    return accident._replace(length=accident.length or 2_000) if loses_meaning else accident


def served(kind, stream):
    model = kind.clone()
    given = model.predict_learn_many(stream.table(), stream.labels, stream.weights)
    return given[:, model.classes.index(True)] if kind is MANY else given


def loss(kind, given, labels):
    if isinstance(kind, base.Classifier):
        return -np.log(np.where(labels, given, 1 - given)).mean()
    errors, objective = labels - given, kind.objective
    if objective.loss == "squared":
        return np.mean(errors**2)
    return np.maximum(objective.quantile * errors, (objective.quantile - 1) * errors).mean()


def harm(kind, accident, random, healing=HEALING, **options):
    """Return the loss after the accident, over that of a twin that was spared."""
    clean = hurt = clean_stream(kind, accident.end + healing, random, **options)
    if accident.what == "feature":
        hurt = clean._replace(numbers=clean.numbers.copy())
        hurt.numbers[:, 0] = accident.done_to(clean.numbers[:, 0], random)
    else:
        field = "numbers" if accident.what == "features" else accident.what
        hurt = clean._replace(**{field: accident.done_to(getattr(clean, field), random)})
    given = accident.undone(served(kind, hurt))
    spared = served(kind, clean)
    last = slice(-min(SCORED, healing // 3), None)
    return loss(kind, given[last], clean.labels[last]) / loss(
        kind, spared[last], clean.labels[last]
    )


@pytest.mark.parametrize("kind", CASES, ids=name)
def test_any_accident_heals(kind):
    for seed in range(CASES[kind]):
        random = np.random.default_rng([seed, *name(kind).encode()])
        accident = suited(Accident.draw(random), kind)
        assert harm(kind, accident, random) < 1.05, accident


@pytest.mark.parametrize("kind", BOOSTED[:2], ids=name)
@pytest.mark.parametrize(
    "accident",
    [
        Accident("feature", "sentinel", 1e9, 5_000, 100, 1.0),
        Accident("labels", "sentinel", 1e12, 5_000, 100, 1.0),
        Accident("weights", "factor", 1e100, 5_000, 1_000, 0.2),
        Accident("feature", "offset", 100, 5_000, None, 1.0),
        Accident("features", "factor", 30, 5_000, None, 1.0),
        Accident("labels", "offset", 100, 5_000, None, 1.0),
        Accident("labels", "factor", 100, 5_000, 1_000, 0.02),
    ],
    ids=lambda accident: f"{accident.what}-{accident.how}",
)
def test_trees_heal_where_the_linear_part_cannot_stand_in_for_them(kind, accident):
    assert harm(kind, suited(accident, kind), np.random.default_rng(0), curve=2.0) < 1.05


def test_trees_with_a_full_window_follow_a_change_of_units():
    accident = Accident("feature", "factor", 100, 40_000, None, 1.0)
    assert harm(BOOSTED[1], accident, np.random.default_rng(0), curve=2.0) < 1.05


def test_fixed_share_heals_after_a_wild_expert():
    accident = Accident("feature", "sentinel", 1e100, 500, 20, 1.0)
    assert harm(ExpertAggregator(learner=FixedShare()), accident, np.random.default_rng(0)) < 1.05


@pytest.mark.parametrize("kind", BOOSTED[:2], ids=name)
@pytest.mark.parametrize("length", [1_000, None], ids=["passing", "lasting"])
def test_healing_does_not_depend_on_batches_or_restarts(kind, length):
    random, whole, model = np.random.default_rng(0), kind.clone(), kind.clone()
    numbers, _, labels, _ = clean_stream(kind, 9_000, random, curve=2.0)
    numbers[:, 0] = Accident("feature", "offset", 9, 4_000, length, 1).done_to(
        numbers[:, 0], random
    )
    given = []
    for rows in np.array_split(np.arange(9_000), 47):
        given += model.predict_learn_many(numbers[rows], labels[rows]).tolist()
        model = loads(dumps(model))
    assert given == whole.predict_learn_many(numbers, labels).tolist()
    assert whole.model_set.stages["trees"].boosters[0].age() < 9_000  # there was something to heal


@pytest.mark.parametrize("kind", REGRESSORS, ids=name)
@pytest.mark.parametrize(
    "accident",
    [
        Accident("features", "sentinel", 1e100, 10, 3_000, 1.0),
        Accident("features", "factor", 1e100, 10, None, 1.0),
        Accident("labels", "sentinel", 1e100, 0, 3_000, 0.2),
    ],
)
def test_an_accident_heals_that_came_before_any_scale_had_settled(kind, accident):
    for seed in range(12):
        assert harm(kind, accident, np.random.default_rng(seed)) < 1.05
