"""A shard's memory is bounded, and idle keys expire, however the rows are batched."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from ocostream.errors import InputError
from ocostream.stream import Columns, Job, Labels, Model, Task
from tests.stream.rig import HOUR, Store, event, feed

COLUMNS = Columns("y", id="id", key="shop", time="t")
EXPIRING = Job(columns=COLUMNS, model=Model(max_idle="1h"))


def rows(shops, times=None, **more):
    n = np.arange(len(shops))
    times = n if times is None else times
    return pa.record_batch({"id": n, "shop": shops, "t": times, "x": n % 7, "y": n % 3 > 0, **more})


def in_pieces(job, batch, seed):
    """Process a batch whole, and in pieces with restarts, to the same effect."""
    whole, task, store, predictions = Task(job), Task(job), Store(), []
    outcome = whole.process(batch)
    cuts = np.unique(np.random.default_rng(seed).integers(len(batch), size=6))
    for turn, piece in enumerate(np.split(np.arange(len(batch)), cuts)):
        predictions += task.process(batch.take(piece)).predictions.to_pylist()
        store.commit(task)
        task = store.restore(job) if turn % 2 else task
    assert predictions == outcome.predictions.to_pylist()
    assert (task.keys(), task.status()) == (whole.keys(), whole.status())
    assert store.keys() == whole.parts().keys()
    return whole, outcome


@pytest.mark.parametrize("labels", [None, Labels(wait="10m", hold_back=True)])
def test_idle_keys_expire_and_come_back_new(labels):
    job = Job(columns=COLUMNS, model=Model(max_idle="1h"), labels=labels)
    shops = ["gone", "back", "rare", "busy"] * 50 + ["busy"] * 8000 + ["back", "rare"]
    shops[::3000] = ["rare"] * 3
    task, outcome = in_pieces(job, rows(shops), seed=0)
    assert sorted(task.keys()) == ["back", "busy", "rare"]
    assert task.status().keys.expired == 2
    back, rare = outcome.predictions["probability"].to_pylist()[-2:]
    assert back == 0.5 != rare


def test_a_key_whose_event_waits_for_its_label_does_not_expire():
    job = Job(columns=COLUMNS, model=Model(max_idle="1h"), labels=Labels(wait="1d", hold_back=True))
    (task := Task(job)).process(rows(["waiting"] + ["busy"] * 8000))
    assert task.keys() == ["waiting", "busy"]


@pytest.mark.parametrize("wrong", [slice(2000, 3500), slice(0, None, 3)])
@pytest.mark.parametrize("shift", [-(10**9), 10**9])
def test_wrong_clocks_expire_nothing(wrong, shift):
    times = 10**9 + np.arange(9000) // 9
    times[wrong] += shift
    (task := Task(EXPIRING)).process(rows(["quiet"] + ["busy"] * 8999, times))
    assert task.keys() == ["quiet", "busy"]


def test_idleness_needs_a_key_and_a_time():
    with pytest.raises(InputError, match="no `key`"):
        Job(columns=Columns("y"), model=Model(max_idle="1h"))
    with pytest.raises(InputError, match="`max_idle` is a duration"):
        Model(max_idle="soon")
    with pytest.raises(InputError, match="`max_idle` needs the events' times"):
        Task(Job(columns=Columns("y", key="shop"), model=EXPIRING.model)).process(rows(["a"]))


def test_new_keys_are_rejected_before_learning_has_to_stop():
    job = Job(columns=COLUMNS, model=Model(max_megabytes=5))
    task, outcome = in_pieces(job, rows([f"shop {n // 4}" for n in range(4096)]), seed=1)
    assert {reject.reason for reject in outcome.rejects} == {"too_many_keys"}
    assert "max_megabytes" in outcome.rejects[0].detail
    assert task.status().examples == len(outcome.rows) and task.status().unlearnt == 0
    assert 3e6 < task.status().keys.bytes < 5e6


def test_an_id_column_stops_the_learning_at_the_bound_until_that_is_raised():
    job = Job(columns=COLUMNS, model=Model(max_megabytes=8))
    batch = rows([f"shop {n % 4}" for n in range(20_000)], order=[f"o{n}" for n in range(20_000)])
    task, outcome = in_pieces(job, batch, seed=2)
    status = task.status()
    assert len(outcome.rows) == 20_000 > status.unlearnt > 0
    assert 8e6 < status.keys.bytes < 16e6

    parts = task.parts()
    tracemalloc.start()
    raised = Task.restore(Job(columns=COLUMNS), parts)
    real, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert status.keys.bytes / 3 < real < status.keys.bytes * 1.25
    raised.process(batch[:10])
    assert raised.status().unlearnt == status.unlearnt


def test_waiting_events_are_bounded_in_bytes_whatever_gaps_their_batch_has():
    columns = Columns("y", id="id", time="t")
    job = Job(columns=columns, model=Model(max_megabytes=1), labels=Labels(time="seen"))
    events = [event(n, HOUR, **{f"x{n % 50}": 1.0}) for n in range(2000)]
    whole, pieces = Task(job), Task(job)
    feed(whole, events)
    for start in range(0, 2000, 40):
        feed(pieces, events[start : start + 40])
    assert whole.status().join == pieces.status().join
    count = whole.status().join.counts
    assert 500 < whole.status().pending == 2000 - count["evicted"] - count["thinned"] < 1250


def test_long_categories_are_not_remembered_without_end():
    task = Task(Job(columns=Columns("y")))
    texts = [f"{n:05}" * 1000 for n in range(2000)]
    task.process(pa.record_batch({"text": texts, "y": np.arange(2000) % 2}))
    names = list(Task.restore(None, task.parts()).estimator().weights)
    assert names[0] == f"text={texts[0]}" and names[-1].startswith(f"text={texts[-1][:60]}")
    assert len(set(names)) == 2000 and sum(map(len, names)) < 4.5e6
