"""A shard is shown the labels of all shards, and is moved only by its own."""

import numpy as np
import pyarrow as pa
import pytest

from ocostream import checkpoint
from ocostream.stream import Columns, Job, Labels, Task

START = 1_600_000_000


def job(key="user", **labels):
    return Job(
        columns=Columns("y", id="id", time="sent", key=key),
        labels=Labels(time="known", wait="100s", **labels),
    )


def event(id, second, user="ours"):
    return {"id": id, "sent": START + second, "user": user, "x": float(id % 7)}


def label(id, second, user="ours", at_home=False, y="true"):
    return {"id": id, "known": START + second, "user": user, "y": y, "@at_home": at_home}


def run(task, messages, size=10**6, restarts=False):
    rejects = []
    for start in range(0, len(messages), size):
        part = messages[start : start + size]
        names = dict.fromkeys(name for message in part for name in message)
        rows = pa.record_batch({name: [message.get(name) for message in part] for name in names})
        rejects += task.process(rows, np.array(["y" in message for message in part])).rejects
        task = Task.restore(None, task.parts()) if restarts else task
    return task, rejects


def counted(task):
    return {name: count for name, count in task.status().join.counts.items() if count}


@pytest.mark.parametrize("key", ["user", "@partition"])
def test_other_shards_labels_move_no_clock_and_crowd_out_no_early_label(key):
    flood = [label(100 + n, 3 + n, "theirs") for n in range(20_000)]
    messages = [event(0, 0), label(1, 1, at_home=True), *flood, event(1, 4), label(0, 5)]
    task, _ = run(Task(job(key, max_pending=100)), messages)
    assert counted(task) == {"matched": 2, "early_label": 1}
    assert sum(len(part["id"]) for part in task.parts().values() if "id" in part) < 17_000


def test_only_a_labels_home_rejects_it_or_counts_it_as_a_stray():
    labels = [label(1, 1, "theirs", at_home) for at_home in (True, False)]
    labels += [label(2, 1, "ours", at_home, y=None) for at_home in (True, False)]
    later = [event(n, n) for n in range(10, 200)]
    task, rejects = run(Task(job()), [event(0, 0), *labels, label(3, 1), *later])
    assert [(reject.row, reject.reason) for reject in rejects] == [(3, "bad_label")]
    assert task.status().rejected == {"bad_label": 1}
    assert (counted(task)["stray_label"], counted(task)["unmatched_label"]) == (1, 1)


def test_a_key_that_only_a_warm_start_knows_is_another_shards():
    earlier, _ = run(Task(job()), [event(0, 0, "theirs")])
    later = [event(n, n) for n in range(10, 200)]
    task, _ = run(Task(job(), earlier), [label(1, 1, "theirs"), *later])
    assert counted(task).keys() == {"timed_out"}


@pytest.mark.parametrize(("size", "restarts"), [(7, False), (60, True)])
def test_keys_that_keep_changing_lose_no_label_however_rows_are_batched(size, restarts):
    random, timed = np.random.default_rng(0), []
    for n in range(300):
        user = f"u{n // 10 + random.integers(3)}"
        known = n + int(random.integers(-20, 60))
        timed.append((known, label(n, known, user, at_home=bool(n % 3))))
        timed += [(n, event(n, n, user))] * (int(user[1:]) % 2)
    messages = [message for _, message in sorted(timed, key=lambda pair: pair[0])]
    whole, cut = run(Task(job()), messages)[0], run(Task(job()), messages, size, restarts)[0]
    assert counted(whole)["matched"] == whole.status().predictions > 100
    assert "unmatched_label" not in counted(whole)
    assert checkpoint.encode(cut.parts()) == checkpoint.encode(whole.parts())
