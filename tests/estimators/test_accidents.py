"""Small streams that once ruined a model, or fooled it in silence."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import feature_extraction, linear_model, preprocessing

import ocostream
from ocostream import (
    BlendClassifier,
    ExpertAggregator,
    HingeClassifier,
    ParameterFreeClassifier,
    ParameterFreeRegressor,
    RegretMeter,
)
from ocostream.recipes import MLPoly
from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow
from tests.estimators.streams import loop, mean_loss
from tests.estimators.test_healing import Accident, clean_stream, harm

CLASSIFIER, REGRESSOR = ParameterFreeClassifier(), ParameterFreeRegressor()


def over_a_running_mean(X, y):
    means = (np.cumsum(y) - y + 0.5) / np.arange(1, len(y) + 1)
    given = CLASSIFIER.clone().predict_learn_many(X, y)
    return mean_loss(CLASSIFIER, given, y) / mean_loss(CLASSIFIER, means, y)


@pytest.mark.parametrize("seed", range(10))
def test_numeric_codes_whose_scale_jumps_earn_no_confidence(seed):
    random = np.random.default_rng(seed)
    X = random.integers(6_500, 22_000, (100, 5))
    X[:4] = 15_700 + random.integers(-5, 5, (4, 5))
    assert over_a_running_mean(X, random.random(100) < 0.15) < 1.1


@pytest.mark.parametrize("seed", range(10))
def test_rare_ids_earn_no_confidence(seed):
    random = np.random.default_rng(seed)
    X = pa.table({f"c{k}": random.zipf(1.1 + k / 26, 200).astype(str) for k in range(26)})
    assert over_a_running_mean(X, random.random(200) < 0.25) < 1.05


def with_late_labels(table, model, delay, learner=None, folder=None):
    """Return a job's task and predictions, where the labels of each `delay` rows come together."""
    t = np.arange(len(table))
    for name, column in {"id": t, "sent": t // delay * 2, "known": t // delay * 2 + 1}.items():
        table = table.append_column(name, pa.array(column))
    job = Job(model=model, columns=Columns("y", id="id", time="sent"), labels=Labels(time="known"))
    if learner:
        ocostream.save(ExpertAggregator(**model.settings, learner=learner), folder / "start")
    outcomes = []
    task = run_arrow(table, Task(job, learner and folder / "start"), on_outcome=outcomes.append)
    column = "probability" if job.has_classes else "prediction"
    return task, np.concatenate([outcome.predictions[column] for outcome in outcomes])


@pytest.mark.parametrize("ids", [300, 4_000])
def test_a_useless_column_of_ids_costs_next_to_nothing(ids):
    random = np.random.default_rng(0)
    stream = clean_stream(CLASSIFIER, 30_000, random)
    plain = stream.table().append_column("y", pa.array(stream.labels))
    padded = plain.append_column("tail", pa.array(random.integers(ids, size=30_000).astype(str)))
    without, with_ids = (
        mean_loss(CLASSIFIER, with_late_labels(table, Model(), 100)[1], stream.labels)
        for table in (plain, padded)
    )
    assert with_ids < 1.005 * without


@pytest.mark.parametrize(
    "kind, accident, rows",
    [
        (CLASSIFIER, Accident("feature", "sentinel", 1e9, 0, 1, 1.0), 5_000),
        (REGRESSOR, Accident("feature", "sentinel", 1e9, 0, 1, 1.0), 5_000),
        (REGRESSOR, Accident("labels", "sentinel", 2.0**31 - 1, 2_000, 2, 1.0), 5_000),
        (REGRESSOR, Accident("labels", "sentinel", 1e100, 2_000, 2, 1.0), 5_000),
        (REGRESSOR, Accident("labels", "factor", 100.0, 20_000, 1_000, 1.0), 10_000),
        (CLASSIFIER, Accident("weights", "sentinel", 1e12, 20_000, 1, 1.0), 10_000),
        (REGRESSOR, Accident("weights", "sentinel", 1e12, 20_000, 1, 1.0), 10_000),
        (CLASSIFIER, Accident("feature", "offset", 1e3, 20_000, None, 1.0), 10_000),
        (REGRESSOR, Accident("feature", "offset", 1e3, 20_000, None, 1.0), 10_000),
    ],
)
def test_an_accident_is_soon_forgotten(kind, accident, rows):
    assert harm(kind, accident, np.random.default_rng(0), rows) < 1.02


def test_a_feature_that_is_sometimes_wild_spoils_only_its_own_rows():
    random = np.random.default_rng(0)
    clean, is_hit = clean_stream(REGRESSOR, 20_000, random, noise=0.1), random.random(20_000) < 0.02
    hurt = clean._replace(numbers=clean.numbers * np.where(is_hit[:, None], [100, 1, 1, 1, 1], 1))
    spared, harmed = (
        np.abs(REGRESSOR.clone().predict_learn_many(s.table(), s.labels) - s.labels)[~is_hit][500:]
        for s in (clean, hurt)
    )
    assert harmed.mean() < 2 * spared.mean()


def test_a_bag_of_words_gives_the_same_by_row_and_by_batch():
    random, words = np.random.default_rng(0), ["good", "bad", "film", "the", "very", "plot", "an"]
    texts = pd.Series([" ".join(random.choice(words, random.integers(2, 9))) for _ in range(600)])
    y = pd.Series([text.count("good") > text.count("bad") for text in texts])
    by_row, by_batch = (feature_extraction.BagOfWords() | CLASSIFIER.clone() for _ in range(2))
    loop(by_row, texts, y)
    by_batch.learn_many(texts, y)
    expected = [by_row.predict_proba_one(text)[True] for text in texts]
    assert np.mean((np.array(expected) > 0.5) == y) > 0.98
    for model in (by_row, by_batch):
        assert model.predict_proba_many(texts)[True].tolist() == expected
    dense = by_row[0].transform_many(texts).sparse.to_dense()
    assert by_row[1].predict_proba_many(dense)[True].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("drop_zeros", [False, True])
def test_one_hot_columns_give_the_same_by_row_and_by_batch(drop_zeros):
    X = pd.DataFrame({"city": np.random.default_rng(0).choice([*"abcd"], 400)})
    model = preprocessing.OneHotEncoder(drop_zeros=drop_zeros) | REGRESSOR.clone()
    loop(model, X.to_dict("records"), X["city"].map(ord))
    by_row = [model.predict_one(x) for x in X.to_dict("records")]
    assert by_row == pytest.approx(X["city"].map(ord).tolist(), abs=0.05)
    assert model.predict_many(X).tolist() == pytest.approx(by_row)


def test_sparse_columns_beside_others_equal_the_dicts_that_leave_their_zeros_out():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.poisson(0.5, (200, 3)), columns=[*"amz"]).astype("Sparse[int]")
    X["city"], X["km"], y = random.choice([*"xy"], 200), random.normal(size=200), random.random(200)
    rows = [{k: v for k, v in x.items() if v != 0} for x in X.to_dict("records")]
    by_batch, by_row = REGRESSOR.clone(), REGRESSOR.clone()
    assert by_batch.predict_learn_many(X, y).tolist() == loop(by_row, rows, y).tolist()
    assert by_batch.weights == by_row.weights


def coded_frame():
    random = np.random.default_rng(0)
    codes = random.integers(10, size=2_000)
    y = 7 * random.normal(size=10)[codes] + 0.1 * random.normal(size=2_000)
    return pd.DataFrame({"store": pd.Categorical(codes)}), y


def test_a_category_of_integer_codes_is_read_as_categories_in_every_form():
    (X, y), model = coded_frame(), REGRESSOR.clone()
    assert mean_loss(model, model.predict_learn_many(X, y)[1_000:], y[1_000:]) < 0.11
    expected, model = model.predict_many(X[:20]).tolist(), ocostream.loads(ocostream.dumps(model))
    assert [model.predict_one(x) for x in X[:20].to_dict("records")] == expected
    for kind in (int, float, str):
        assert model.predict_many(X[:20].astype(kind)).tolist() == expected


def test_a_model_that_has_learnt_codes_as_a_number_keeps_that_reading():
    (X, y), model = coded_frame(), REGRESSOR.clone()
    model.learn_many(X.astype(int), y)
    model.learn_many(X, y)
    assert list(model.weights) == ["store"]


def warnings_of(*actions):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for action in actions:
            action()
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("order", [1, -1])
def test_a_matrix_in_place_of_a_frame_gets_one_warning(order):
    X, model = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [0.5, 0.1, 0.2]}), REGRESSOR.clone()
    learnt, given = [X, X.to_numpy()][::order]
    assert not warnings_of(*[lambda: model.learn_many(learnt, [1, 2, 3])] * 2)
    [warning] = warnings_of(*[lambda: model.predict_many(given)] * 2)
    assert ("Give a frame" if order == 1 else "Give a matrix") in warning


def test_numbers_as_strings_get_one_warning_and_codes_get_none():
    random, y = np.random.default_rng(0), [True, False] * 50
    codes = [{"zip": str(1_000 + t), "version": f"1.{t % 4}"} for t in range(100)]
    assert not warnings_of(lambda: loop(CLASSIFIER.clone(), codes, y))
    rows = [x | {"amount": f"{random.normal():.2f}"} for x in codes]
    for learn in (loop, ParameterFreeClassifier.learn_many):
        [warning] = warnings_of(lambda: learn(CLASSIFIER.clone(), rows, y))  # noqa: B023
        assert "converters={'amount': float}" in warning


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: BlendClassifier([linear_model.LogisticRegression, CLASSIFIER]), "not classes"),
        (lambda: BlendClassifier(["tree", CLASSIFIER]), "takes river models"),
        (lambda: ParameterFreeRegressor("quantile", "0.9"), "is a number .* not '0.9'"),
        (lambda: ExpertAggregator("quantile", "0.9"), "is a number"),
        (lambda: RegretMeter("quantile", quantile="0.9"), "not '0.9'"),
        (lambda: HingeClassifier(radius="1"), "positive number"),
    ],
)
def test_a_setting_of_the_wrong_type_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def day_ahead(days=200):
    """Return forecasts whose errors last a day, which flatters a quick member that cannot wait."""
    random = np.random.default_rng(0)
    y = 4_000 + 500 * np.sin(np.arange(days * 48) * np.pi / 24)
    lasting = random.normal(size=(days, 5)).repeat(48, axis=0)
    errors = (lasting + 0.3 * random.normal(size=lasting.shape)) * [150, 200, 250, 300, 600]
    return pa.table({f"model_{k}": y + errors[:, k] for k in range(5)} | {"y": y}), y


def test_late_labels_do_not_mislead_the_aggregator(tmp_path):
    (table, y), experts = day_ahead(), Model("experts")
    ours, published = (
        mean_loss(
            REGRESSOR, with_late_labels(table, experts, 48, learner, tmp_path)[1][48:], y[48:]
        )
        for learner in (None, MLPoly())
    )
    assert ours < 1.02 * published


def test_two_experts_have_no_negative_regret_on_an_unchanging_stream():
    X, model = np.random.default_rng(0).normal(size=(20_000, 2)), ExpertAggregator("absolute")
    meter, y = RegretMeter.for_model(model), np.zeros(len(X))
    meter.update_many(X, y, given := model.predict_learn_many(X, y))
    against_the_even_mix = np.abs(given).sum() - np.abs(X.mean(axis=1)).sum()
    assert meter.regret.estimate == pytest.approx(against_the_even_mix, abs=10)


def test_the_percentage_loss_trusts_the_expert_who_is_right_on_small_labels():
    y = np.tile([1.0, 100.0, 0.0], 500)
    X = pd.DataFrame({"on_small": np.where(y > 1, 110, y), "on_large": np.where(y > 1, y, 2)})
    for loss, trusted in {"percentage": "on_small", "absolute": "on_large"}.items():
        model = ExpertAggregator(loss)
        model.learn_many(X, y)
        assert model.weights[trusted] > 0.9
