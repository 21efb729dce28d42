"""A model for each key, and warm starts."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest

import ocostream
from ocostream import HingeClassifier, ParameterFreeClassifier, ParameterFreeRegressor, checkpoint
from ocostream.errors import CheckpointError, InputError
from ocostream.stream import Columns, Job, Model, Task
from tests.stream.rig import Store, feed, joining, label, reasons

ONE = Job(columns=Columns("y"))
KEYED = Job(columns=Columns("y", key="shop"))


def shops(names, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=len(names))
    return pa.record_batch({"shop": names, "x": x, "y": x + random.normal(size=len(x)) > 0})


def served(task, rows):
    return task.process(rows).predictions["probability"].to_numpy()


def trained(job, names="ab" * 50):
    task = Task(job)
    task.process(shops(list(names)) if job.columns.key else shops(list(names)).drop_columns("shop"))
    return task


def test_each_key_learns_as_if_it_were_alone():
    names = np.random.default_rng(1).choice(["a", "b", "c"], 300)
    rows, task = shops(names), Task(KEYED)
    together = served(task, rows)
    assert task.keys() == list(dict.fromkeys(names))
    for name in "abc":
        own, alone = rows.filter(names == name), ParameterFreeClassifier()
        expected = alone.predict_learn_many(own.select(["x"]), own["y"])
        assert together[names == name].tolist() == expected.tolist()
        assert task.estimator(name).weights == alone.weights


def test_keys_past_the_cap_are_rejected_and_the_old_ones_carry_on():
    task = Task(msgspec.structs.replace(KEYED, model=Model(max_keys=2)))
    outcome = task.process(shops(["a", None, "b", "c", "a"]))
    assert reasons(outcome) == [(1, "shop", "missing_key"), (3, "shop", "too_many_keys")]
    assert outcome.predictions["key"].to_pylist() == ["a", "b", "a"]


def test_a_label_alone_starts_no_model():
    task = Task(joining(key="shop"))
    feed(task, [label("a", 0, shop="new")])
    assert task.keys() == []


def test_a_commit_writes_only_the_models_that_learnt():
    task, store = trained(KEYED, [str(n) for n in range(300)]), Store()
    store.commit(task)
    task.process(shops(["7"]))
    task.process(shops(["8"]).drop_columns("y"))
    assert task.changed_parts().keys() == {"progress", "meter", "served", "models/7"}


def test_changed_parts_cannot_be_read_after_the_next_batch():
    task = trained(KEYED)
    stale = task.changed_parts()
    task.process(shops(["a"]))
    with pytest.raises(RuntimeError, match="moved on"):
        dict(stale)


@pytest.mark.parametrize("start", [None, ONE, KEYED])
def test_scoring_answers_as_processing_would_and_changes_nothing(start):
    task = Task(KEYED, start and trained(start))
    task.process(shops(list("aaca")))
    before, rows = checkpoint.encode(task.parts()), shops(["b", None, "new", "a", "c", "newer"], 3)
    task.changed_parts()
    scored = task.score(rows)
    assert (checkpoint.encode(task.parts()), task.changed_parts()) == (before, {})
    processed = task.process(rows)
    assert (scored.predictions, scored.rejects) == (processed.predictions, processed.rejects)


@pytest.mark.parametrize(
    ("job", "key", "message"),
    [(ONE, "a", "name no key"), (KEYED, None, "name a key"), (KEYED, "z", "no model for")],
)
def test_asking_for_a_model_that_is_not_there(job, key, message):
    with pytest.raises(InputError, match=message):
        trained(job).estimator(key)


@pytest.mark.parametrize("job", [ONE, KEYED])
def test_a_warm_start_predicts_as_the_earlier_task_would(job, tmp_path):
    earlier = trained(job)
    earlier.save(tmp_path / "warm")
    task, store = Task(job, tmp_path / "warm"), Store()
    for seed, names in enumerate(("aaa", "cbabc")):  # b is first met after a restart
        rows = shops(list(names), seed + 1).drop_columns([] if job.columns.key else "shop")
        assert served(task, rows).tolist() == served(earlier, rows).tolist()
        store.commit(task)
        task = store.restore(job)
    assert (task.status().inherited, task.status().examples) == (100, 8)
    key = job.columns.key and "b"
    assert task.estimator(key).weights == earlier.estimator(key).weights


def test_a_key_that_was_not_met_keeps_its_inherited_model():
    earlier = trained(KEYED)
    task = Task(KEYED, Task(KEYED, earlier))
    assert task.keys() == []
    assert task.estimator("b").weights == earlier.estimator("b").weights


def test_every_key_can_start_from_one_model(tmp_path):
    model = trained(ONE).estimator()
    ocostream.save(model, tmp_path / "model")
    rows = shops(["new", "newer"], 5)
    expected = model.predict_proba_many(rows.select(["x"]).to_pandas())[True].tolist()
    for start in (model, tmp_path / "model", trained(ONE)):
        assert served(Task(KEYED, start), rows).tolist() == expected
    assert model.n_examples == 100


@pytest.mark.parametrize(
    ("job", "start", "message"),
    [
        (ONE, lambda: HingeClassifier(), "was 'HingeClassifier'"),
        (ONE, lambda: trained(KEYED), "columns.key was 'shop'"),
        (Job(columns=Columns("z")), lambda: trained(ONE), "columns.target was 'y'"),
        (
            Job(columns=Columns("y"), model=Model("regression")),
            lambda: ParameterFreeRegressor("absolute"),
            "model.loss was 'absolute'",
        ),
    ],
)
def test_a_warm_start_of_another_kind_is_refused(job, start, message):
    with pytest.raises(CheckpointError, match=message):
        Task(job, start())


def test_a_stored_task_keeps_its_own_recipe(monkeypatch):
    task = trained(KEYED)
    parts, rows = task.parts(), shops(list("acccc"), 2)
    expected = served(task, rows).tolist()
    monkeypatch.setattr(
        "ocostream.estimators.classifiers.classifier_portfolio",
        lambda: ocostream.recipes.Coordinatewise(ocostream.recipes.COCOB()),
    )
    assert served(Task.restore(KEYED, parts), rows).tolist() == expected


def test_stored_state_is_refused_under_other_roles_and_not_under_another_wait():
    parts = Task(joining()).parts()
    with pytest.raises(CheckpointError, match="key was not set, and is now 'shop'"):
        Task.restore(joining(key="shop"), parts)
    assert not Task.restore(joining(), parts).changed_parts()
    assert "job" in Task.restore(joining(wait="2h"), parts).changed_parts()
