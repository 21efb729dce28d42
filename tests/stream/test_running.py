"""Replaying labels, reading ahead, the runner, and running from Python."""

import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from ocostream import ParameterFreeClassifier
from ocostream.errors import InputError
from ocostream.stream import (
    Assigned,
    Batch,
    Columns,
    Job,
    Listener,
    Reject,
    Revoked,
    ShardLostError,
    Task,
    read_ahead,
    replay_labels,
    run,
    run_arrow,
)
from tests.stream.rig import joining

PLAIN = Job(columns=Columns("y"))
TABLE = pa.table({"x": np.arange(40.0) % 7, "y": np.arange(40) % 7 > 2})


def replayed(t, seen, size):
    ids = np.arange(len(t))
    rows = pa.record_batch({"id": ids, "t": t, "seen": seen, "y": ids % 2})
    batches = (Batch(rows.slice(n, size), lines=ids[n : n + size]) for n in ids[::size].tolist())
    order = []
    for batch in replay_labels(batches, joining()):
        assert batch.rows["id"].to_pylist() == batch.lines.tolist()
        assert batch.rows["y"].is_valid().to_pylist() == batch.is_label.tolist()
        order += [
            f"{'eL'[int(kind)]}{n}" for kind, n in zip(batch.is_label, batch.lines, strict=True)
        ]
    return " ".join(order)


@pytest.mark.parametrize("size", [1, 2, 100])
@pytest.mark.parametrize(
    ("t", "seen", "order"),
    [
        ([0, 10, 20, 30], [25, 20, 99, 31], "e0 e1 L1 e2 L0 e3 L3 L2"),
        ([10, 10, 20], [1, 10, None], "e0 e1 L0 L1 e2"),
        ([0, 10**9, 20, 30], [25, None, 21, 31], "e0 e1 e2 L2 L0 e3 L3"),
        ([50, 60, 0, 10, 20], [55, 70, 15, 15, 21], "e0 e1 e2 e3 L2 L3 e4 L4 L0 L1"),
    ],
    ids=["in time order", "after the events of its time", "one wrong time", "unsorted"],
)
def test_labels_come_at_their_own_time(t, seen, order, size):
    assert replayed(t, seen, size) == order


def test_replay_agrees_with_a_sort_at_any_batch_size():
    random = np.random.default_rng(0)
    t = np.sort(random.integers(0, 500, 300))
    seen = t + random.integers(1, 80, 300)
    timeline = [(t[n], 1, n) for n in range(300)] + [(seen[n], 0, n) for n in range(300)]
    expected = " ".join(f"{'Le'[kind]}{n}" for _, kind, n in sorted(timeline))
    assert {replayed(t, seen, size) for size in (3, 64, 300)} == {expected}


def test_replay_keeps_what_was_unreadable_and_bears_a_change_of_type():
    unreadable = [Reject(9, None, "malformed", "")]
    first = pa.record_batch({"id": [7], "t": [0], "seen": [5], "y": [1.0]})
    second = pa.record_batch({"id": ["a"], "t": ["9"], "seen": ["soon"], "y": ["no"]})
    batches = [Batch(first), Batch(first.slice(0, 0), unreadable=unreadable), Batch(second)]
    task = Task(joining())
    run([Assigned(task, Recorder()), *replay_labels(batches, task.job)])
    assert task.status().rejected == {"malformed": 1, "bad_time": 1}
    assert task.status().join.counts["matched"] == 1


def test_read_ahead_keeps_order_and_raises_in_place():
    def source():
        yield from (1, None, 3)
        raise InputError("the end")

    items = read_ahead(source())
    assert [next(items) for _ in range(3)] == [1, None, 3]
    with pytest.raises(InputError, match="the end"):
        next(items)


def test_read_ahead_stops_when_closed():
    source = iter(range(100))
    items = read_ahead(source)
    next(items)
    items.close()
    assert next(source) == 2


class Recorder(Listener):
    def __init__(self, lost=False):
        self.calls, self.lost = [], lost

    def write(self, batch, outcome):
        self.calls.append("write")

    def commit(self, task):
        if self.lost:
            raise ShardLostError
        self.calls.append("commit")

    def on_commit(self, shard, status):
        self.calls.append(status.examples)

    def on_drop(self, shard):
        self.calls.append("drop")


def test_the_runner_commits_before_it_tells_listeners_and_when_revoked():
    both, batch = Recorder(), Batch(TABLE.to_batches()[0])
    run([Assigned(Task(PLAIN), both), batch, batch, Revoked("0"), batch], [both], 3600)
    assert both.calls == ["write", "write", "commit", 80, "drop"]


def test_a_lost_shard_is_dropped_and_reports_nothing():
    both, batch = Recorder(lost=True), Batch(TABLE.to_batches()[0])
    run([Assigned(Task(PLAIN), both), batch, batch], [both], 0)
    assert both.calls == ["write", "drop"]


@pytest.mark.parametrize(
    "data",
    [
        lambda: TABLE,
        lambda: TABLE.to_reader(7),
        lambda: iter(TABLE.to_batches(7)),
        lambda: TABLE.to_batches()[0],
        lambda: TABLE.to_pandas().set_axis(np.arange(40) ** 2),
        lambda: pl.from_arrow(TABLE),
    ],
)
def test_any_arrow_data_runs_with_the_meter_and_listeners(data):
    outcomes, listener = [], Recorder()
    task = run_arrow(data(), PLAIN, on_outcome=outcomes.append, listeners=[listener])
    expected = ParameterFreeClassifier().predict_learn_many(TABLE.select(["x"]), TABLE["y"])
    served = np.concatenate([outcome.predictions["probability"] for outcome in outcomes])
    assert served.tolist() == expected.tolist()
    assert listener.calls[-1] == task.status().examples == 40
    assert run_arrow(data(), task).status().examples == 80


@pytest.mark.parametrize(
    ("data", "job", "message"),
    [
        ("clicks.csv", PLAIN, "expected Arrow record batches"),
        (TABLE, Job(columns=Columns("z")), "no column 'z'"),
        (TABLE, Job(columns=Columns("y", ignore=("xx",))), "no column 'xx'; did you mean 'x'"),
    ],
)
def test_a_mistake_in_python_is_named(data, job, message):
    with pytest.raises(InputError, match=message):
        run_arrow(data, job)


def test_a_job_needs_nothing_heavy():
    code = "import sys, ocostream.stream; print({'numba', 'river', 'pyarrow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
