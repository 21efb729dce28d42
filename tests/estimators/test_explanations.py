"""Explanations add up to the margin, from a base that is the same for every row."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import base, dummy, linear_model, preprocessing, stats

import ocostream
from ocostream import (
    BlendClassifier,
    BlendRegressor,
    BoostedClassifier,
    BoostedRegressor,
    ExpertAggregator,
    HingeClassifier,
    InputError,
    IntervalRegressor,
    MulticlassClassifier,
    ParameterFreeClassifier,
    ParameterFreeRegressor,
    dumps,
)
from tests.estimators.streams import BOOSTED, ESTIMATORS, messy_stream

BASE = "(base)"
KINDS = [
    *ESTIMATORS,
    *BOOSTED,
    ParameterFreeRegressor(fit_intercept=False),
    ParameterFreeClassifier(standardize=False),
    ParameterFreeClassifier(max_features=3),
    MulticlassClassifier(),
    MulticlassClassifier(HingeClassifier()),
    MulticlassClassifier(BoostedClassifier()),
    IntervalRegressor(),
    IntervalRegressor(BoostedRegressor()),
    IntervalRegressor(ExpertAggregator()),
    BlendRegressor([ParameterFreeRegressor(), BoostedRegressor("absolute")]),
    BlendClassifier([HingeClassifier(), BoostedClassifier(), MulticlassClassifier()]),
]
NUMBERS = st.floats(-5, 5) | st.sampled_from([0.0, 1.0, 1e4, -1e9, math.nan, None])
ROWS = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys(["a", "b", "c", "late", "flag", "new"], NUMBERS)
    | {"city": st.sampled_from(["x", "y", "z", "new", None, 3.0])},
)


def blends_forecasts(model):
    return isinstance(getattr(model, "model", model), ExpertAggregator)


def trained(kind, count):
    model = kind.clone()
    rows, labels = messy_stream(
        kind.model if blends_forecasts(kind) and hasattr(kind, "model") else kind, count
    )
    if isinstance(kind, MulticlassClassifier):
        labels = [
            y if x["a"] * x["c"] % 3 < 2 or not y else "odd"
            for x, y in zip(rows, labels, strict=True)
        ]
    for x, y in zip(rows, labels, strict=True):
        model.learn_one(x, y)
    return model


def explained(model, x):
    """Return an explanation, and the margin as the estimator's other methods give it."""
    if isinstance(model, MulticlassClassifier):
        label = model.classes[-1]
        return model.explain_one(x, label), math.log(model.predict_proba_one(x)[label])
    if isinstance(model, BlendClassifier):
        return model.explain_one(x, True), model.predict_proba_one(x)[True]
    margin = model.margin_one if isinstance(model, base.Classifier) else model.predict_one
    return model.explain_one(x), margin(x)


def test_every_exported_estimator_is_tried():
    exported = (getattr(ocostream, name) for name in ocostream.__all__)
    classes = {c for c in exported if isinstance(c, type) and issubclass(c, base.Estimator)}
    assert classes == {*map(type, KINDS), ocostream.History}  # which predicts nothing to explain


@pytest.mark.parametrize("count", [3, 400])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: type(kind).__name__)
def test_parts_add_up_to_the_margin(kind, count):
    """The base takes up rounding, so only a base that stays put shows that the parts are right."""
    model = trained(kind, count)
    typical = explained(model, {"a": 0.1})[0][BASE]

    @settings(max_examples=25)
    @given(ROWS)
    def check(x):
        expected = typical
        if blends_forecasts(model):
            x.pop("city", None)
            known = getattr(model, "model", model).weights
            forecasts = [
                x[name] for name in known if x.get(name) is not None and x[name] == x[name]
            ]
            expected = np.mean(forecasts) if forecasts else model.predict_one(x)
        parts, margin = explained(model, x)
        sizes = [abs(part) for part in parts.values()]
        assert sum(parts.values()) == pytest.approx(margin, abs=1e-12 * (1 + sum(sizes)))
        assert parts[BASE] == pytest.approx(expected, abs=1e-5 * (1 + sum(sizes)))
        assert [*parts][-1] == BASE and sizes[:-1] == sorted(sizes[:-1], reverse=True)
        assert {*x} <= {*parts} <= {*x, "a", "b", "c", "late", "flag", "city", BASE}

    check()


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: type(kind).__name__)
def test_a_model_that_has_learnt_nothing_has_only_a_base(kind):
    parts = kind.explain_one({"a": 1.0})
    assert parts.get("a", 0.0) == 0.0 and math.isfinite(parts[BASE])


def trips(count):
    random = np.random.default_rng(0)
    km, noise = random.normal([[500], [0]], [[100], [1]], (2, count))
    city = random.choice(["Oslo", "Lima"], count, p=[0.75, 0.25])
    rows = [{"km": k, "city": str(c), "noise": n} for k, c, n in zip(km, city, noise, strict=True)]
    return rows, km, city == "Lima"


def test_parts_are_measured_from_a_typical_row():
    (rows, km, is_lima), model = trips(3_000), ParameterFreeRegressor()
    y = 1_000 + 0.1 * km + 8 * is_lima
    model.learn_many(rows, y)
    before = dumps(model)
    parts = model.explain_one({"km": 700, "city": "Lima", "noise": 1.0})
    assert parts == pytest.approx({"km": 20, "city": 6, "noise": 0, BASE: y.mean()}, abs=0.5)
    assert dumps(model) == before
    model.learn_many(rows, y - 0.2 * km)
    assert model.explain_one({"km": 700})["km"] < -10


def test_trees_give_a_curve_to_its_column():
    (rows, km, _), model = trips(3_000), BoostedRegressor()
    model.learn_many(rows, abs(km - 500))
    for distance in (-200, 0, 200):
        parts = model.explain_one({"km": 500 + distance, "city": "Oslo", "noise": 0.5})
        assert parts["km"] == pytest.approx(abs(distance) - 80, abs=12)
        assert abs(parts["noise"]) + abs(parts["city"]) < 6


def test_many_classes_explain_the_likeliest_unless_told_which():
    (rows, km, _), model = trips(500), MulticlassClassifier()
    model.learn_many(rows, np.array(["short", "medium", "long"])[np.digitize(km, [450, 550])])
    x = {"km": 700, "city": "Oslo", "noise": 0.0}
    assert model.explain_one(x) == model.explain_one(x, "long")
    assert model.explain_one(x, "long")["km"] > 0 > model.explain_one(x, "short")["km"]
    with pytest.raises(InputError, match="no class 'far'"):
        model.explain_one(x, "far")


def test_a_blend_gives_a_foreign_model_one_part():
    line = preprocessing.StandardScaler() | linear_model.LinearRegression()
    model = BlendRegressor([dummy.StatisticRegressor(stats.Mean()), line])
    for t in range(300):
        model.learn_one({"hour": t % 24}, 3 * (t % 24))
    forecasts = np.array([each.predict_one({"hour": 23}) for each in model])
    pulls = model.weights * (forecasts - forecasts.mean())
    expected = {"(model 0)": pulls[0], "(model 1)": pulls[1], BASE: forecasts.mean()}
    assert model.explain_one({"hour": 23}) == pytest.approx(expected)
