"""Jobs with trees, and jobs with many classes."""

import itertools

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from ocostream import CheckpointError, InputError, MulticlassClassifier, dumps, loads
from ocostream.meter.reading import SPIKE_DEVIATIONS
from ocostream.stream import Columns, Job, Labels, Model, Task
from tests.schema import sources
from tests.stream.rig import Store, event, feed, joining, label, reasons, unruly_messages

TREES, MANY = Model(trees=True), Model("multiclass")
MODELS = {"trees": TREES, "many": MANY, "many with trees": Model("multiclass", trees=True)}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def plain(model, **columns):
    return Job(columns=Columns("y", **columns), model=model)


def table(model, count=1_500, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    y = np.where(a * b > 0, "same", np.where(a > 0, "right", "left"))
    y = y if model.kind == "multiclass" else y == "same"
    return pa.record_batch({"a": a, "b": b, "shop": random.choice(["x", "y"], count), "y": y})


def with_classes(messages):
    """Give the labels classes, of which more turn up as time passes."""
    return [m | {"y": f"c{m['y'] * (1 + m['id'] // 300)}"} if "y" in m else m for m in messages]


def run(job, messages, cuts=(), restarts=False):
    task, store, served = Task(job), Store(), []
    for turn, (start, stop) in enumerate(itertools.pairwise([0, *cuts, len(messages)])):
        served += feed(task, messages[start:stop]).predictions.to_pylist()
        store.commit(task)
        task = store.restore(job) if restarts and turn % 2 else task
    reading = task.status().reading
    return served, reading.running, reading.window, reading.regret, reading.confusion


@every_model
def test_keys_and_late_labels_give_the_same_results_through_batches_and_restarts(model):
    job = msgspec.structs.replace(joining(key="shop", on_timeout=False), model=model)
    messages = [m for m in unruly_messages(0, 1_300) if m["id"] is not None]
    messages = with_classes(messages) if model.kind == "multiclass" else messages
    cuts = sorted({1, 2, *np.random.default_rng(0).integers(1, len(messages), 12).tolist()})
    whole = run(job, messages)
    assert run(job, messages, cuts, restarts=True) == whole
    assert whole[1].loss < whole[1].baselines["constant"]


def test_a_class_whose_first_label_is_still_on_its_way_is_unknown_to_the_baselines_too():
    y, task = ["old"] * 100 + ["new"] * 50, Task(joining(kind="multiclass"))
    feed(task, [event(-1, 0, y="old"), *(event(n, n) for n in range(150))])
    feed(task, [label(n, 200, name) for n, name in enumerate(y)])
    known = 100 * np.log(101 / 100) + np.log(101)
    constant = task.status().reading.running.baselines["constant"]
    assert constant == pytest.approx((known + 49 * np.log(256)) / 150)


def test_a_label_that_comes_late_in_the_same_batch_is_learnt_as_in_a_later_one():
    model, wait = Model("regression", "quantile", 0.8, trees=True), Labels(time="seen", wait="1h")
    job = Job(columns=Columns("y", id="id", time="t"), model=model, labels=wait)
    x, messages = np.random.default_rng(0).normal(size=900).tolist(), []
    for n in range(900):
        messages.append(event(n, n) | {"x": x[n]})
        messages += [label(n - 200, n, abs(x[n - 200]))] * (n >= 200)
    assert run(job, messages) == run(job, messages, range(100, 1_500, 100))


@every_model
def test_a_job_answers_as_its_estimator_does(model):
    rows, task, estimator = table(model), Task(plain(model)), model.build()
    served = task.process(rows).predictions["probability"].to_pylist()
    given = estimator.predict_learn_many(rows.drop_columns("y"), rows["y"].to_pylist())
    assert served == pytest.approx(given.reshape(len(served), -1).max(axis=1), abs=1e-12)
    x = {"a": 1.0, "b": -1.0, "shop": "x"}
    [answer] = task.score(pa.RecordBatch.from_pylist([x])).predictions.to_pylist()
    chances = loads(dumps(task.estimator())).predict_proba_one(x)
    assert chances == estimator.predict_proba_one(x)
    assert answer["prediction"] == max(chances, key=chances.get)


@pytest.mark.parametrize("kind", ["logistic", "multiclass"])
def test_the_linear_baseline_is_what_the_job_scores_without_trees(kind):
    messages = [m for m in unruly_messages(1, 800) if m["id"] is not None]
    messages = with_classes(messages) if kind == "multiclass" else messages
    jobs = (msgspec.structs.replace(joining(), model=Model(kind, trees=t)) for t in (False, True))
    without, with_trees = (run(job, messages)[1] for job in jobs)
    assert with_trees.baselines["linear"] == pytest.approx(without.loss, rel=1e-6)
    assert "linear" not in without.baselines


def test_trees_and_their_linear_baseline_are_served_by_the_jobs_decision():
    rows = table(TREES)
    models = [Model(trees=trees, threshold=0.2, negative_rate=0.25) for trees in (False, True)]
    linear, boosted, naive = (Task(plain(model)) for model in (*models, TREES))
    _, answers, learnt = (task.process(rows).predictions for task in (linear, boosted, naive))
    p, q = (np.array(each["probability"]) for each in (answers, learnt))
    assert p / (1 - p) == pytest.approx(0.25 * q / (1 - q))
    assert answers["prediction"].to_pylist() == [False, *(p[1:] >= 0.2).tolist()]
    expected = linear.status().reading.running.loss
    assert boosted.status().reading.running.baselines["linear"] == pytest.approx(expected)
    loaded, events = loads(dumps(boosted.estimator())), rows.drop_columns("y")
    scored = boosted.score(events).predictions
    assert loaded.predict_many(events).to_pylist() == scored["prediction"].to_pylist()
    assert loaded.linear.predict_many(events) == linear.estimator().predict_many(events)


def test_the_figures_of_many_classes_are_those_of_the_predictions():
    rows, task = table(MANY, 2_500), Task(plain(MANY))
    y, model = np.array(rows["y"].to_pylist()), MulticlassClassifier()
    chosen = np.array(task.process(rows).predictions["prediction"].to_pylist())
    given = model.predict_learn_many(rows.drop_columns("y"), y)
    given = given[np.arange(len(y)), [*map(model.classes.index, y)]]
    status, scores = task.status(), task.status().reading.running
    assert chosen[0] is scores.auc is status.reading.average_precision is None
    y, chosen, given = y[1:], chosen[1:], given[1:]  # the first row is the warm-up
    counts = np.unique(y, return_counts=True)[1]
    assert scores.accuracy == pytest.approx((chosen == y).mean())
    assert scores.loss == pytest.approx(-np.log(np.where(given, given, 1 / 256)).mean())
    assert scores.baselines["constant"] == pytest.approx(-counts @ np.log(counts / 2_499) / 2_499)
    assert scores.baselines["previous"] == pytest.approx(scores.baselines["constant"], rel=0.01)
    assert status.reading.regret.comparator == "best constant"
    assert status.reading.confusion == [
        [((y == true) & (chosen == said)).sum() for said in status.classes]
        for true in status.classes
    ]


@every_model
def test_scrambled_labels_raise_the_alerts_figure(model):
    task, rows = Task(plain(model)), table(model, 3_300)
    signal = np.digitize(rows["a"], [-0.4, 0.4] if model.kind == "multiclass" else [0])
    task.process(rows.set_column(3, "y", pa.array(signal))[:3_000])
    assert task.status().reading.spike < SPIKE_DEVIATIONS
    task.process(rows.set_column(3, "y", pa.array(signal[::-1]))[3_000:])
    assert task.status().reading.spike > SPIKE_DEVIATIONS


def test_classes_are_read_in_any_spelling_and_up_to_a_limit():
    task = Task(plain(MANY))
    labels = [" Cat", "cat", "CAT ", "3", "3.0", "n/a", "x" * 257, *map(str, range(10, 265))]
    outcome = task.process(pa.record_batch({"y": labels}))
    assert task.status().classes[:3] == ("Cat", "3", "10")
    assert reasons(outcome) == [(6, "y", "bad_label"), (len(labels) - 1, "y", "bad_label")]
    assert "first 256 classes" in outcome.rejects[1].detail


@pytest.mark.parametrize(("label", "name"), [(3, "3"), (True, "true")])
@pytest.mark.parametrize("cuts", [[], [1]])
def test_a_class_has_one_name_whichever_labels_share_its_batch(label, name, cuts):
    task = Task(plain(MANY))
    sources.kafka_json(task.job, [{"x": 1, "y": y} for y in (label, "other")], cuts, task)
    assert task.status().classes == (name, "other")


def test_a_loaded_model_learns_words_one_by_one_as_its_job_does():
    task, random = Task(plain(TREES, text=("title",))), np.random.default_rng(0)
    words = random.integers(40, size=(600, 2)).tolist()
    events = [{"title": f"w{a} w{b}", "y": a % 2 == b % 3} for a, b in words]
    model = task.estimator()
    for row in events:
        model.learn_one(row, row["y"])
    task.process(pa.RecordBatch.from_pylist(events))
    assert model.predict_proba_one(events[0]) == task.estimator().predict_proba_one(events[0])


def test_a_key_that_has_learnt_no_class_names_none_when_it_is_loaded():
    task = Task(plain(MANY, key="shop"))
    task.process(pa.record_batch({"shop": ["old", "new"], "y": ["cat", None]}))
    assert [task.estimator(key).predict_one({}) for key in ("old", "new")] == ["cat", None]


def test_a_timeout_may_stand_for_a_class():
    labels = Labels(time="seen", wait="10s", on_timeout="ignored")
    task = Task(Job(columns=Columns("y", id="id", time="t"), model=MANY, labels=labels))
    feed(task, [event(0, 0), label(0, 1, "bought"), *(event(n, n) for n in range(2, 60))])
    assert task.estimator().predict_one({"x": 1.0}) == "ignored"


@pytest.mark.parametrize("key", [None, "shop"])
@pytest.mark.parametrize("kind", ["logistic", "multiclass"])
def test_a_warm_start_gains_or_loses_trees_and_keeps_the_linear_part(kind, key, caplog):
    linear, boosted = (plain(Model(kind, trees=trees), key=key) for trees in (False, True))
    first, rows = Task(linear), table(linear.model, 1_000, seed=1)
    first.process(table(linear.model, 300))
    second = Task(boosted, first)
    assert second.score(rows).predictions == first.score(rows).predictions
    for task in (first, second):
        task.process(rows)
    second = Task.restore(boosted, second.parts())
    assert second.status().reading.running.loss < 0.8 * first.status().reading.running.loss
    assert Task(boosted, second).score(rows).predictions == second.score(rows).predictions
    assert not caplog.text
    assert Task(linear, second).score(rows).predictions == first.score(rows).predictions
    assert "only its linear part" in caplog.text


def test_stored_state_says_how_to_gain_trees():
    with pytest.raises(CheckpointError, match=r"a job without trees.*warm start"):
        Task.restore(plain(TREES), Task(plain(Model())).parts())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Model("hinge", trees=True), "not with hinge"),
        (lambda: Model("multiclass", threshold=0.1), "no setting `threshold`"),
        (lambda: plain(MANY, positive="a"), "has many"),
        (lambda: Job(columns=Columns("y"), model=MANY, baselines=("old",)), "drop `baselines`"),
        (lambda: Job(columns=Columns("y"), model=TREES, baselines=("linear",)), "rename"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
