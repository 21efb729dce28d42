"""`threshold` and `negative_rate`, and the precision and recall that go with them."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import ocostream
from ocostream.stream import Columns, Job, Model, Task
from ocostream.stream.scoring import Scorer
from ocostream_connectors.report import summarize
from tests.stream.rig import Store, event, feed, joining, label, warm


def job(**settings):
    return Job(columns=Columns("y"), model=Model(**settings))


def fraud(count, kept=1.0, seed=0):
    """Every event is scored, but only a share of the negatives bring a label to learn from."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    y = 1.5 * a - b + random.logistic(size=count) > 6
    dropped = ~y & (random.random(count) >= kept)
    return pa.record_batch({"a": a, "b": b, "y": pa.array(y, mask=dropped)})


def served(task, rows):
    return task.process(rows).predictions.to_pydict()


@pytest.mark.parametrize("kind", ["logistic", "hinge"])
def test_a_threshold_moves_the_answers_and_no_probability(kind):
    rows = fraud(20_000)
    plain, low = (served(Task(job(kind=kind, threshold=t)), rows) for t in (None, 0.02))
    assert low["probability"] == plain["probability"]
    assert low["prediction"] == [False, *(p >= 0.02 for p in low["probability"][1:])]
    assert low["prediction"] != plain["prediction"]


def test_a_probability_that_equals_the_threshold_is_true():
    row = pa.record_batch({"a": [1.0]})
    task = Task(job())
    assert served(task, row) == {"prediction": [False], "probability": [0.5], "examples": [0]}
    task.process(pa.record_batch({"a": [1.0, 2.0], "y": [True, False]}))
    [chance] = served(task, row)["probability"]
    for threshold, flagged in ((chance, True), (np.nextafter(chance, 1).item(), False)):
        assert served(Task(job(threshold=threshold), task), row)["prediction"] == [flagged]


def test_precision_and_recall_are_those_of_the_served_probabilities():
    rows, task = fraud(30_000), warm(job(threshold=0.03))
    answers, y = served(task, rows), rows["y"].to_pylist()
    summary, p = summarize(task.job, task.status()), np.array(answers["probability"])
    assert summary["threshold"] == 0.03
    assert summary["accuracy"] == pytest.approx(metrics.accuracy_score(y, answers["prediction"]))
    assert summary["recall"] == pytest.approx(metrics.recall_score(y, answers["prediction"]))
    assert summary["precision"] == pytest.approx(metrics.precision_score(y, answers["prediction"]))
    expected = metrics.average_precision_score(y, p)
    assert summary["average_precision"] == pytest.approx(expected, rel=0.02)
    point = next(point for point in summary["by_threshold"] if point["threshold"] == 0.1)
    assert point["flagged"] == pytest.approx(np.mean(p >= 0.1))
    assert point["precision"] == pytest.approx(metrics.precision_score(y, p >= 0.1))


@pytest.mark.parametrize("seed", range(3))
def test_probabilities_and_figures_are_those_of_the_stream_before_sampling(seed):
    rows = fraud(200_000, 0.05, seed)
    rate = rows["y"].true_count / len(rows)
    naive, corrected = Task(job()), Task(job(negative_rate=0.05))
    means = [np.mean(served(task, rows)["probability"]) for task in (naive, corrected)]
    assert means[0] > 5 * rate
    assert means[1] == pytest.approx(rate, rel=0.1)
    summary = summarize(corrected.job, corrected.status())
    assert summary["mean_label"] == pytest.approx(rate, rel=0.05)
    assert summary["mean_prediction"] == pytest.approx(rate, rel=0.1)
    assert summary["skill"] > 0.2


def test_a_loaded_model_answers_as_its_job(tmp_path):
    rows, task = fraud(40_000, 0.1), Task(job(threshold=0.02, negative_rate=0.1))
    task.process(rows)
    task.save(tmp_path / "job.ckpt")
    model = ocostream.loads(ocostream.dumps(ocostream.load(tmp_path / "job.ckpt")))
    events = rows.slice(0, 50)
    expected = task.score(events).predictions.to_pydict()
    dicts = events.to_pylist()
    assert [model.predict_proba_one(x)[True] for x in dicts] == expected["probability"]
    assert [model.predict_one(x) for x in dicts] == expected["prediction"]
    assert model.predict_many(events).to_pylist() == expected["prediction"]
    margins = np.array([model.margin_one(x) for x in dicts])
    assert 1 / (1 + np.exp(-margins)) == pytest.approx(expected["probability"])
    assert model.predict_learn_many(dicts[:1], [False])[0] == expected["probability"][0]


def test_a_new_threshold_keeps_the_model_and_restarts_only_its_own_figures():
    rows, task, store = fraud(12_000), warm(job()), Store()
    task.process(rows.slice(0, 6144))
    store.commit(task)
    changed = store.restore(job(threshold=0.05))
    store.commit(changed)
    changed, rest = store.restore(None), rows.slice(6144)
    answers = served(changed, rest)
    assert answers["probability"] == served(task, rest)["probability"]
    before, after = (summarize(each.job, each.status()) for each in (task, changed))
    assert (after["mean_loss"], after["auc"]) == (before["mean_loss"], before["auc"])
    recall = metrics.recall_score(rest["y"].to_pylist(), answers["prediction"])
    assert after["recall"] == pytest.approx(recall)


@pytest.mark.parametrize(
    "settings",
    [
        {"threshold": 0},
        {"threshold": 2.0},
        {"threshold": float("nan")},
        {"negative_rate": 0},
        {"negative_rate": 5},
        {"kind": "regression", "threshold": 0.1},
        {"kind": "hinge", "negative_rate": 0.1},
    ],
)
def test_a_setting_that_makes_no_sense_is_named(settings):
    with pytest.raises(ocostream.InputError, match=f"`{[*settings][-1]}`"):
        Model(**settings)


@pytest.mark.parametrize(
    ("model", "blind"),
    [
        (Model(threshold=0.05), {"prediction": False, "probability": 0.5}),
        (Model(threshold=0.05, trees=True), {"prediction": False, "probability": 0.5}),
        (Model("regression", coverage=0.9), {"prediction": None, "lower": None, "upper": None}),
        (Model("experts"), {"prediction": None}),
        (Model("multiclass"), {"prediction": None, "probability": 0.0}),
    ],
)
def test_a_model_that_has_learnt_nothing_says_so_and_flags_nothing(model, blind):
    task = Task(msgspec.structs.replace(joining("shop"), model=model))
    events = [event(n, n, shop=shop) for n, shop in enumerate("aaab")]
    messages = [*events[:2], label(0, 1, 1, shop="a"), *events[2:]]
    served = feed(task, messages).predictions.drop_columns(["id", "key"]).to_pylist()
    assert [answer["examples"] for answer in served] == [0, 0, 1, 0]
    assert served[0] == served[3] == blind | {"examples": 0}
    assert served[2]["prediction"] not in (None, False)
    assert Scorer([task]).score([{"shop": "c", "x": 1.0}]) == [{"key": "c"} | served[0]]
    if model.threshold:
        assert task.estimator("b").predict_one({"x": 1.0}) is False
