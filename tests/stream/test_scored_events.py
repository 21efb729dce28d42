"""Which events a backtest and a service score, and that scoring them shows no model the future."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from ocostream.errors import InputError
from ocostream.stream import Batch, Columns, Job, Labels, Model, Task, replay_labels, run_arrow
from ocostream.stream.running import backtest
from ocostream_connectors.report import summarize
from tests.stream.rig import HOUR, Store, joining
from tests.stream.traffic import START

DAY = 24 * HOUR


def backtested(table, job, size=None):
    outcomes = []
    task = run_arrow(table.to_batches(size), job, on_outcome=outcomes.append)
    served = pa.Table.from_batches([o.predictions for o in outcomes if len(o.rows)])
    return task, {name: served[name].to_numpy() for name in served.schema.names}


def serve(table, job):
    task = Task(job)
    batches = replay_labels(map(Batch, table.to_batches()), job)
    outcomes = [task.process(batch.rows, batch.is_label) for batch in batches]
    return task, pa.Table.from_batches([outcome.predictions for outcome in outcomes])


def tickets(count=4000):
    """The target is the log of the label's delay in hours, so the quick labels are the low ones."""
    random, ids = np.random.default_rng(0), np.arange(count)
    x = random.normal(size=count)
    y, t = 3.0 + 0.5 * x + 2.0 * random.normal(size=count), START + 600.0 * ids
    return pa.table({"id": ids, "t": t, "seen": t + HOUR * np.exp(y), "x": x, "y": y})


def clicks(count=6000, delay=1500, negatives=None):
    """Only positives are reported, and only those that were known when the file was cut."""
    random, ids = np.random.default_rng(1), np.arange(count)
    x, t = random.normal(size=count), START + 3 * ids
    y = random.random(count) < 0.2 + 0.15 * np.sign(x)
    is_seen = y & (t + delay <= t[-1])
    labels = [True if seen else negatives for seen in is_seen]
    return pa.table(
        {"id": ids, "t": t, "seen": pa.array(t + delay, mask=~is_seen), "x": x, "y": labels}
    )


def log_loss(chances, labels):
    return -np.log(np.where(labels, chances, 1 - chances)).mean()


def test_a_week_served_before_the_first_label_is_left_out():
    random, t = np.random.default_rng(0), START + 300 * np.arange(8000)
    x = random.normal(size=len(t))
    y = random.random(len(t)) < np.where(x > 2, 0.6, 0.005)
    table = pa.table({"id": t, "t": t, "seen": t + 7 * DAY, "x": x > 2, "y": y})
    job = msgspec.structs.replace(joining(wait="8d"), model=Model(threshold=0.05))
    task, served = backtested(table, job)
    summary, week = summarize(job, task.status()), 7 * DAY // 300
    assert (summary["rows"], summary["examples"], summary["warm_up"]) == (8000, 8000, week)
    assert not served["prediction"][:week].any()
    assert summary["mean_loss"] == pytest.approx(log_loss(served["probability"][week:], y[week:]))
    assert summary["verdict"].startswith("Beats")
    service = serve(table, job)[0].status()
    assert service.warm_up == week
    assert service.reading.running.loss == pytest.approx(summary["mean_loss"])


@pytest.mark.parametrize("key", [None, "shop"])
def test_a_target_near_1013_gets_the_verdict_of_one_near_zero(key):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 3000))
    job, verdicts = Job(columns=Columns("y", key=key), model=Model("regression")), []
    for level in (0, 1013):
        table = pa.table({"x": x, "shop": np.arange(3000) // 1000, "y": level + 3 * x + noise})
        summary = summarize(job, run_arrow(table, job).status())
        assert (summary["warm_up"], summary["unscored"]) == (3 if key else 1, 0)
        verdicts.append(summary["verdict"].partition(":")[0])
    assert verdicts == ["Beats every baseline"] * 2


@pytest.mark.parametrize("labels", [{"wait": "24h"}, {"wait": "400d"}, {"max_pending": 3}])
def test_every_event_is_scored_once_and_the_window_is_the_last_events(labels):
    table = tickets()
    task, served = backtested(table, joining(kind="regression", **labels))
    status, errors = task.status(), (served["prediction"] - table["y"].to_numpy()) ** 2
    assert status.reading.examples == 4000 - status.warm_up
    assert status.reading.running.loss == pytest.approx(np.nanmean(errors))
    assert status.reading.window.loss == pytest.approx(errors[-1024:].mean())


def test_a_service_says_what_share_of_its_events_is_unscored():
    table, job = tickets(), joining(kind="regression", wait="24h")
    status = serve(table, job)[0].status()
    assert status.unscored == pytest.approx(np.mean(table["y"].to_numpy() > np.log(24)), abs=0.01)
    assert f"{status.unscored:.1%} of rows are unscored" in summarize(job, status)["verdict"]


def test_the_previous_label_is_one_that_was_known():
    table = tickets()
    task, served = backtested(table, joining(kind="regression", wait="4000d"))
    t, seen, y = (table[name].to_numpy() for name in ("t", "seen", "y"))
    previous = y[seen.argsort()][np.sort(seen).searchsorted(t, "right") - 1]
    expected = ((previous - y) ** 2)[served["examples"] > 0].mean()
    assert task.status().reading.running.baselines["previous"] == pytest.approx(expected)


@pytest.mark.parametrize("size", [7, 5000])
def test_many_classes_are_scored_before_they_are_met_and_served_as_a_service_would(size):
    table = tickets(1500)
    names = np.array(["quick", "slow", "stuck"])[np.searchsorted([2, 6], table["y"])]
    names[0] = "stuck"
    table, job = table.set_column(4, "y", pa.array(names)), joining(kind="multiclass", wait="3d")
    task, served = backtested(table, job, size)
    assert served["probability"].tolist() == serve(table, job)[1]["probability"].to_pylist()
    (store := Store()).commit(task)
    summary, is_scored = summarize(job, store.restore(job).status()), served["examples"] > 0
    assert summary["accuracy"] == pytest.approx((served["prediction"] == names)[is_scored].mean())
    for name, line in summary["confusion"].items():
        guesses = served["prediction"][is_scored & (names == name)]
        assert line == dict(zip(*np.unique(guesses, return_counts=True), strict=True))


@pytest.mark.parametrize("negatives", [None, False])
@pytest.mark.parametrize("hold_back", [None, False])
def test_the_last_wait_is_not_scored_on_one_class_alone(negatives, hold_back):
    table, job = clicks(negatives=negatives), joining(on_timeout=False, hold_back=hold_back)
    task, served = backtested(table, job)
    status, y = task.status(), table["y"].fill_null(False).to_numpy()
    rows = slice(status.warm_up, status.warm_up + status.reading.examples)
    assert rows.stop == pytest.approx(6000 - HOUR / 3, abs=3)
    assert status.reading.running.loss == pytest.approx(
        log_loss(served["probability"][rows], y[rows]), rel=1e-3
    )
    assert status.reading.window.mean_label == pytest.approx(0.2, abs=0.03)


def test_a_file_that_labels_every_row_is_scored_to_its_end():
    table = clicks(negatives=False)
    table = table.set_column(2, "seen", pa.array(table["t"].to_numpy() + 60))
    assert run_arrow(table, joining(on_timeout=False)).status().unscored == 0


def test_scores_depend_on_no_batch_size_and_on_no_spill_to_disk(monkeypatch):
    table, job = clicks(3500, delay=600), joining(on_timeout=False, wait="20m")
    whole = run_arrow(table, job).status()
    monkeypatch.setattr(backtest, "_MOST_BYTES_HELD", 2000)
    assert backtested(table, job, 37)[0].status() == whole


def test_a_task_that_carries_on_scores_no_event_twice_and_skips_none():
    table, job = clicks(delay=0), joining(on_timeout=False, wait="20m")
    (store := Store()).commit(run_arrow(table[:2500], job))
    carried, whole = run_arrow(table[2500:], store.restore(job)), run_arrow(table, job)
    assert carried.status().reading.examples == whole.status().reading.examples
    assert carried.status().reading.running.loss == pytest.approx(
        whole.status().reading.running.loss
    )


def test_the_waiting_events_of_a_warm_start_are_learnt_and_not_scored():
    table, job = clicks(delay=0), joining(on_timeout=False, wait="20m")
    earlier = run_arrow(table[:2500], job)
    status = run_arrow(table[2500:], Task(job, earlier)).status()
    assert (status.examples, status.reading.examples) == (3500, 3500 - 20 * 60 / 3)


@pytest.mark.parametrize("key", [None, "x"])
def test_rows_are_their_own_ids_in_a_backtest_alone(key):
    table = tickets(1000)
    table = table.set_column(3, "x", pa.array(table["x"].to_numpy() > 0))
    job = joining(kind="regression", key=key)
    bare = msgspec.structs.replace(job, columns=Columns("y", time="t", key=key))
    task, served = backtested(table.drop_columns("id"), bare, 100)
    assert "id" not in served
    assert task.status().reading == run_arrow(table, job).status().reading
    with pytest.raises(InputError, match="needs `id`"):
        task.process(table.to_batches()[0])


def test_without_label_times_no_id_is_needed_either():
    job = Job(columns=Columns("y"), labels=Labels(wait=100, on_timeout=False))
    status = run_arrow(clicks(1000, delay=0).select(["x", "y"]), job).status()
    assert status.join.counts["duplicate_id"] == 0
    assert status.examples > 850
