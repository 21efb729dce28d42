"""A job keeps its model through any change that leaves the weights' meaning alone."""

import numpy as np
import pyarrow as pa
import pytest
from msgspec.structs import replace

from ocostream import ParameterFreeClassifier
from ocostream.errors import CheckpointError
from ocostream.stream import Columns, Job, Labels, Model, Task
from tests.stream.rig import Store, event, feed, joining, label, warm

JOB = Job(columns=Columns("y", id="id", ignore=("old", "new")), baselines=("old",), window=100)


def rows(count, seed=0, slope=1.0):
    random = np.random.default_rng(seed)
    x, zone = random.normal(size=count), random.integers(1, 6, count)
    shop = random.choice(["north", "south", "east"], count)
    margin = slope * x + 0.5 * (zone - 3) + np.where(shop == "north", 1.0, -1.5)
    y = random.logistic(size=count) < margin
    guesses = {"old": np.full(count, 0.4), "new": np.where(y, 0.9, 0.1)}
    return pa.record_batch(
        {"id": np.arange(count), "x": x, "zone": zone, "shop": shop, "y": y, **guesses}
    )


def served(task, batch):
    return task.process(batch).predictions["probability"].to_numpy()


def trained(job=JOB, count=1500):
    task = Task(job)
    task.process(rows(count))
    return task


def with_columns(**changes):
    return replace(JOB, columns=replace(JOB.columns, **changes))


HARMLESS = {
    "ignore": with_columns(ignore=("old", "new", "nested")),
    "a new categorical column": with_columns(categorical=("postcode",)),
    "id": with_columns(id=None, ignore=("old", "new", "id")),
    "positive spelt out": with_columns(positive="yes", negative="no"),
    "defaults spelt out": replace(JOB, model=Model(standardize=True, max_features=1 << 18)),
    "more features": replace(JOB, model=Model(max_features=1 << 20)),
    "fewer features": replace(JOB, model=Model(max_features=2)),
    "window": replace(JOB, window=5000),
    "baselines": replace(JOB, baselines=("new", "old")),
    "no baselines": replace(JOB, baselines=()),
    "late labels": replace(JOB, labels=Labels(wait=10)),
    "name": replace(JOB, name="another"),
}


@pytest.mark.parametrize("job", HARMLESS.values(), ids=HARMLESS)
def test_the_model_carries_on_through_restarts_and_warm_starts(job):
    task, store, later = trained(), Store(), rows(700, 1)
    store.commit(task)
    warm, resumed = Task(job, task), store.restore(job)
    expected = served(task, later).tolist()
    assert served(warm, later).tolist() == expected
    first = served(resumed, later[:300]).tolist()
    store.commit(resumed)
    assert store.keys() == resumed.parts().keys()
    resumed = store.restore(job)
    assert first + served(resumed, later[300:]).tolist() == expected
    ours, theirs = resumed.status().reading, task.status().reading
    assert (ours.running.loss, ours.regret) == (theirs.running.loss, theirs.regret)


@pytest.mark.parametrize("before", [0, 10, 1500])
def test_a_new_baseline_starts_its_own_figure_and_no_other(before):
    task, store = trained(count=before), Store()
    store.commit(task)
    changed = store.restore(HARMLESS["baselines"])
    if before:
        assert "new" not in changed.status().reading.running.baselines
    for each in task, changed:
        each.process(rows(800, 1))
    store.commit(changed)
    found = store.restore(None).status().reading.running.baselines
    assert found == pytest.approx(task.status().reading.running.baselines | {"new": -np.log(0.9)})


def test_a_new_window_is_the_one_that_is_measured():
    task = Task.restore(replace(JOB, window=300), trained().parts())
    assert task.status().reading.window_examples == 300


def test_pending_events_keep_their_baselines_by_name():
    task = warm(replace(joining(), baselines=("a", "b")))
    feed(task, [event(1, 0, a=0.5, b=0.8)])
    task = Task.restore(replace(joining(), baselines=("b", "c")), task.parts())
    feed(task, [label(1, 5)])
    assert task.status().reading.running.baselines["b"] == pytest.approx(-np.log(0.8))


@pytest.mark.parametrize(
    "change", [{"labels": None}, {"labels": Labels(wait=100), "columns": Columns("y", id="id")}]
)
def test_waiting_events_are_dropped_only_when_that_is_asked_for(change):
    task, store, changed = Task(joining()), Store(), replace(joining(), **change)
    feed(task, [event(1, 0, y=True), event(2, 0)])
    store.commit(task)
    with pytest.raises(CheckpointError, match=r"1 events wait .* --pending"):
        store.restore(changed)
    with pytest.raises(CheckpointError, match="1 events wait"):
        task.with_models(changed, task)
    assert task.forget_pending() == 1
    store.commit(task)
    store.commit(task := store.restore(changed))
    assert (task.status().examples, task.status().pending) == (1, 0)
    assert store.keys() == task.parts().keys()


@pytest.mark.parametrize(("before", "after"), [(4, 6), (4, 300), (300, 4)])
def test_max_features_can_change_on_a_full_model(before, after):
    wide = pa.record_batch({f"c{j}": [f"v{n % 9}" for n in range(50)] for j in range(60)})
    wide = wide.append_column("y", pa.array([n % 9 < 4 for n in range(50)]))
    task = Task(Job(columns=Columns("y"), model=Model(max_features=before)))
    task.process(wide)
    job = replace(task.job, model=Model(max_features=after))
    for _ in range(3):
        task = Task.restore(job, task.parts())
        assert np.isfinite(served(task, wide)).all()
    assert len(task.estimator().weights) == max(before, after)


@pytest.mark.parametrize(
    "job",
    [with_columns(ignore=("old", "new", "shop")), with_columns(categorical=("zone",))],
    ids=["goes", "changes kind"],
)
def test_a_column_that_goes_or_changes_kind_does_not_shift_the_level_for_long(job):
    task, later = Task.restore(job, trained(count=50_000).parts()), rows(2500, 1)
    level, rate = served(task, later)[500:].mean(), later["y"].to_numpy(False)[500:].mean()
    assert level == pytest.approx(rate, abs=0.02)


@pytest.mark.parametrize(
    ("job", "change"),
    [
        (replace(JOB, model=Model("hinge")), "model.kind was 'logistic', and is now 'hinge'"),
        (replace(JOB, model=Model(standardize=False)), "standardize was True, and is now False"),
        (with_columns(target="z"), "columns.target was 'y', and is now 'z'"),
        (with_columns(positive="no"), "columns.positive was not set, and is now 'no'"),
    ],
)
def test_a_change_of_meaning_names_the_setting_and_what_each_remedy_loses(job, change):
    task = trained(count=10)
    with pytest.raises(CheckpointError, match=f"{change}.*loses nothing.*loses the model"):
        Task.restore(job, task.parts())
    with pytest.raises(CheckpointError, match=f"{change}.*loses nothing.*loses what it has"):
        Task(job, task)


def test_a_setting_that_is_taken_out_falls_back_to_a_default_that_must_fit():
    parts = trained(replace(JOB, model=Model(fit_intercept=False)), 10).parts()
    with pytest.raises(CheckpointError, match="fit_intercept was False, and is now True"):
        Task.restore(JOB, parts)


def test_a_warm_start_keeps_its_own_settings_through_a_restart():
    task = Task(JOB, ParameterFreeClassifier(standardize=False, max_features=50))
    model = Task.restore(JOB, task.parts()).estimator()
    assert (model.standardize, model.max_features) == (False, 50)
