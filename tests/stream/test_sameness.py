"""Results depend on the rows alone: not on batches, restarts or threads."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from ocostream.stream import Columns, Job, Model, Task
from tests.stream.rig import Store, counts, event, feed, joining, label, unruly_messages

JOBS = {
    "plain": joining(),
    "keyed": joining(key="shop", on_timeout=False),
    "held back at the cap": joining(key="shop", kind="hinge", hold_back=True, max_pending=100),
}


def figures(task):
    status = task.status()
    reading = status.reading
    # Not the models' bytes: how much spare room they keep follows the batches' widths.
    models = [task.estimator(key).weights for key in task.keys() or [None]]
    scores = reading.running, reading.window, reading.regret, reading.features, status.served
    return status.consumed, status.examples, status.rejected, status.join, scores, models


def run(job, messages, cuts=(), restarts=0.0):
    task, store, random = Task(job), Store(), np.random.default_rng(0)
    served, rejected = [], []
    for start, stop in itertools.pairwise([0, *cuts, len(messages)]):
        outcome = feed(task, messages[start:stop])
        served += outcome.predictions.columns[-2].to_pylist()
        rejected += [(start + reject.row, reject.reason) for reject in outcome.rejects]
        if random.random() < 3 * restarts:
            store.commit(task)
            assert store.keys() == task.parts().keys()
            if random.random() < 1 / 3:
                task = store.restore(job)
    return served, rejected, figures(task)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_any_batches_and_any_restarts_give_the_same_results(job, seed):
    messages = unruly_messages(seed, 1500)
    cuts = {*np.random.default_rng(seed).integers(1, len(messages), 60).tolist(), *range(1, 12)}
    whole = run(job, messages)
    assert run(job, messages, sorted(cuts)) == whole
    assert run(job, messages, sorted(cuts), restarts=0.2) == whole


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_every_event_and_label_is_accounted_for(job):
    messages, task = unruly_messages(3, 1500), Task(job)
    outcome = feed(task, messages)
    # A long silence ends every wait. These two events are left pending.
    feed(task, [event(name, 10**7, shop="last") for name in ("last", "very last")])
    count = task.status().join.counts
    labels = sum("seen" in message for message in messages)
    fates = ("matched", "duplicate_label", "late_label", "unmatched_label")
    assert labels == sum(count[fate] for fate in (*fates, "thinned_label"))
    assert all(count[fate] for fate in (*fates, "early_label", "duplicate_id"))
    status = task.status()
    dropped = count["timed_out"] * (not job.labels.assumes) + count["label_outage"]
    unjoined = count["duplicate_id"] + count["thinned"] + count["evicted"]
    assert status.predictions == status.examples + status.pending + dropped + unjoined
    assert status.predictions == len(outcome.predictions) + 2
    assert status.pending <= 2 or job.labels.assumes  # whose last events may be in doubt


@pytest.mark.parametrize("kind", ["logistic", "regression", "experts"])
def test_it_does_not_matter_whether_a_missing_value_has_a_column(kind):
    random, job = np.random.default_rng(0), Job(columns=Columns("y"), model=Model(kind))
    messages = []
    for _ in range(1200):
        x = {f"x{j:02}": random.normal(j) for j in range(30) if random.random() < 3 / (j + 1)}
        messages.append({**x, "y": float(x["x00"] + random.normal() > 0)})
    cuts = [*range(1, 20), *range(20, 1200, 37)]
    assert run(job, messages, cuts, restarts=0.1) == run(job, messages)


def test_the_meter_reads_the_same_from_its_own_thread():
    random = np.random.default_rng(0)
    x = random.normal(size=10_000)
    rows = pa.record_batch({"x": x, "y": x + random.normal(size=len(x))})
    found = []
    for size in (5000, 1000):
        task = Task(Job(columns=Columns("y"), model=Model("regression")))
        for start in range(0, len(rows), size):
            task.process(rows.slice(start, size))
        found.append(figures(task))
    assert found[0] == found[1]


def test_pending_events_and_their_timers_survive_a_file(tmp_path):
    task = Task(joining())
    feed(task, [event("a", 0), event("b", 3000), label("c", 3000)])
    task.save(tmp_path / "task", {"line": 3})
    task = Task.load(tmp_path / "task")
    feed(task, [event("c", 4000), label("b", 4000)])
    assert counts(task) == {"timed_out": 1, "matched": 2, "early_label": 1}
    assert task.extra == {"line": 3}


def test_a_commit_writes_what_changed_among_many_pending_events():
    task, store = Task(joining()), Store()
    feed(task, [event(n, 0, x=float(n)) for n in range(30_000)])
    whole = store.commit(task)
    assert store.commit(task) == 0
    feed(task, [label(12_345, 1), event(30_000, 1)])
    assert store.commit(task) < whole / 30


def test_spent_events_leave_the_store():
    task, store, sizes = Task(joining(wait=500)), Store(), []
    for start in range(0, 10_240, 1024):
        feed(task, [event(n, n) for n in range(start, start + 1024)])
        store.commit(task)
        sizes.append(len(store))
    assert sizes[-1] == sizes[1]
