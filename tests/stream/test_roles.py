"""What cells mean, and which rows are rejected."""

import decimal

import numpy as np
import pyarrow as pa
import pytest

from ocostream.errors import InputError
from ocostream.stream import Columns, Job, Labels, Model, Task
from ocostream.stream.process.roles import find_labels
from tests.stream.rig import Store, batch_of, event, joining, label, reasons


def task_of(model=None, baselines=(), **columns):
    return Task(Job(columns=Columns("y", **columns), model=model or Model(), baselines=baselines))


def process(task, **columns):
    return task.process(pa.record_batch(columns))


@pytest.mark.parametrize(
    ("y", "positive"),
    [
        ([" yes", "No ", "TRUE", "false", "1", "−1"], None),
        ([1, 0, 1, -1, 1, 0], None),
        ([1.0, -0.0] * 3, None),
        ([True, False] * 3, None),
        (pa.array(["Y", "N"] * 3).dictionary_encode(), None),
        (pa.array(["t", "f"] * 3, pa.string_view()), None),
        ([decimal.Decimal("1.00"), decimal.Decimal("0.00")] * 3, None),
        (["Spam", "ham", " spam", "HAM", "SPAM", "Ham"], "spam"),
        ([2, 1] * 3, "2"),
        ([1, 2] * 3, 1),
        ([False, True] * 3, False),
        (["no", "yes"] * 3, "No"),
    ],
)
def test_labels_as_people_type_them(y, positive):
    expected = process(task_of(), y=[True, False] * 3).predictions
    outcome = process(task_of(positive=positive), y=y)
    assert (outcome.rejects, outcome.examples, outcome.predictions) == ([], 6, expected)


def test_another_pair_asks_for_positive():
    [reject] = process(task_of(), y=["spam"]).rejects
    assert "'spam'" in reject.detail
    assert "`positive`" in reject.detail


def test_a_third_class_is_rejected_by_name_even_after_a_restart():
    task, store = task_of(positive="spam"), Store()
    process(task, y=["spam", "ham"])
    store.commit(task)
    [reject] = process(store.restore(task.job), y=["eggs", "ham"]).rejects
    assert reject.detail == "'eggs' is not one of the two classes, 'spam' and 'ham'"


@pytest.mark.parametrize("y", [[None], [np.nan], [""], ["n/a"]])
@pytest.mark.parametrize("kind", ["logistic", "regression"])
def test_a_row_without_a_label_is_only_predicted(y, kind):
    outcome = process(task_of(Model(kind)), y=y)
    assert (len(outcome.predictions), outcome.examples, outcome.rejects) == (1, 0, [])


def test_a_quantity_must_be_a_finite_number():
    outcome = process(task_of(Model("regression")), y=["1.5", "inf", "abc", " −2 "])
    assert reasons(outcome) == [(1, "y", "bad_label"), (2, "y", "bad_label")]
    assert outcome.rows.tolist() == [0, 3]


def test_weights():
    task = task_of(weight="w")
    outcome = process(task, y=[0, 1, 0, 0, 0, 0], w=[1.0, 9.0, None, 0.0, -1.0, np.inf])
    assert reasons(outcome) == [(4, "w", "bad_weight"), (5, "w", "bad_weight")]
    assert (outcome.examples, task.status().reading.running.mean_label) == (3, 0.9)


def test_a_rejected_row_touches_nothing():
    clean, dirty = task_of(), task_of()
    process(clean, c=["a", "b"], y=["1", "0"])
    process(dirty, c=["a", "stray", "b"], y=["1", "?!", "0"])
    assert dirty.estimator().weights == clean.estimator().weights
    assert dirty.status().rejected == {"bad_label": 1}


def test_text_among_numbers_is_rejected_and_one_stray_number_fixes_no_type():
    task = task_of()
    process(task, n=[1, 2, 3], c=[1, None, None])
    assert reasons(process(task, n=["abc"])) == [(0, "n", "wrong_type")]
    assert len(process(task, c=["red"] * 5).predictions) == 4


def test_two_columns_of_one_name_are_not_guessed_at():
    rows = pa.RecordBatch.from_arrays([pa.array([1]), pa.array([0])], ["y", "y"])
    assert reasons(task_of().process(rows)) == [(0, "y", "duplicate_column")]


def test_categorical_numbers_are_the_same_categories_as_their_text():
    task = task_of(categorical=("zip",))
    for zip_code in (1234, 1234.0, "1234"):
        process(task, zip=[zip_code], y=[1])
    assert list(task.estimator().weights) == ["zip=1234"]


def test_no_column_with_a_role_is_a_feature():
    task = task_of(id="id", time="t", weight="w", ignore=("leak",), baselines=("old",))
    outcome = process(task, id=["007"], t=[1], w=[1], leak=[1], old=[0.8], x=[1], y=[1])
    assert list(task.estimator().weights) == ["x"]
    assert outcome.predictions.to_pylist() == [
        {"id": "007", "prediction": False, "probability": 0.5, "examples": 0}
    ]
    process(task, id=["008"], old=[0.8], x=[1], y=[1])
    assert task.status().reading.running.baselines["old"] == pytest.approx(-np.log(0.8))


def test_experts_give_numbers_and_under_the_log_loss_probabilities():
    task = task_of(Model("experts", loss="log"))
    outcome = process(task, a=[0.2, 1.5, 0.2], b=[None, None, "high"], y=[1, 1, 1])
    assert reasons(outcome) == [(1, "a", "bad_forecast"), (2, "b", "wrong_type")]
    assert task.status().expert_weights == {"a": 1.0}


def test_a_row_with_no_expert_is_counted_the_same_by_every_part():
    task = task_of(Model("experts"))
    process(task, a=[None, 1.0, None], y=[1, 2, 3])
    assert Task.restore(None, task.parts()).status().examples == 3


@pytest.mark.parametrize("job", [Job(columns=Columns("y")), joining(key="shop")])
def test_an_empty_batch_changes_nothing(job):
    task = Task(job)
    task.changed_parts()
    outcome = task.process(pa.record_batch({"x": pa.array([], pa.float64())}))
    assert (len(outcome.predictions), task.changed_parts()) == (0, {})


def test_labels_are_told_from_events_on_a_shared_topic():
    rows = batch_of([event("a", 0), label("a", 1), event("b", 2, y=True)])
    assert find_labels(joining(), rows).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Labels(wait="soon"), "duration such as"),
        (lambda: Labels(wait=0), "above zero"),
        (lambda: Model("logistic", radius=1.0), "no setting `radius`"),
        (lambda: Job(columns=Columns("y"), labels=Labels()).check_servable(), "needs `id`"),
        (lambda: Job(columns=Columns("y", id="i"), labels=Labels("t")), "needs the events' `time`"),
        (lambda: Columns("y", key="y"), "both `target` and `key`"),
        (lambda: task_of(positive="yes", negative="TRUE"), "the same class"),
    ],
)
def test_settings_that_make_no_sense_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
