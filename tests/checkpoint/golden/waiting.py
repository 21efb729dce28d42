"""Jobs that were stored while events waited for labels. What those store differs in each."""

import random

import numpy as np
import pyarrow as pa

from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow

DELAY = 40  # seconds from an event to its label, and events come one a second
WAITING, FURTHER = 100, 300  # events
ANIMALS = ("cat", "dog", "owl")
WORDS = ("plain", "wool", "silk", "red", "long", "used")


def job(model, baselines=(), **columns):
    return Job(
        model=model,
        columns=Columns("y", id="id", time="t", **columns),
        labels=Labels(time="seen", wait="10m"),
        baselines=baselines,
        window=64,
    )


def draws(n):
    """Python promises that `random()` gives the same numbers in every version."""
    source = random.Random(n)
    return [round(2 * source.random() - 1, 2) for _ in range(6)]


def sale(n):
    a, b, noise, error, *picks = draws(n)
    title = " ".join(WORDS[int(2.9 * (pick + 1))] for pick in picks)
    y = 8 * a * b + 3 * a + 4 * ("silk" in title) + noise * (1.5 + b)
    return {"a": a, "b": b, "title": title, "old": round(y + 4 * error, 2), "y": round(y, 2)}


def click(n):
    a, b, noise, *_ = draws(n)
    return {"a": a, "b": b, "page": f"p{n % 5}", "y": 4 * a * b + a + noise > 0}


def animal(n):
    a, b, noise, *_ = draws(n)
    y = "owl" if a + noise / 3 > 0.4 else "cat" if (a + 0.3) * b > 0 else "dog"
    return {"a": a, "b": b, "page": f"p{n % 5}", "y": y}


def forecast(n):
    level, noise, *errors = draws(n)
    y = 10 * level
    experts = {"high": y + 2 + errors[0], "low": y - 1 + errors[1], "wild": y + 8 * errors[2]}
    return experts | {"y": y + noise}


KEYED = job(Model("regression", trees=True, coverage=0.9), ("old",), key="shop", text=("title",))
JOBS = {  # each with its rows, and how many events it had met when it was stored
    "keyed_trees_task": (KEYED, sale, 3000),
    "two_classes_trees_task": (job(Model(trees=True)), click, 1200),
    "many_classes_task": (job(Model("multiclass")), animal, 600),
    "many_classes_trees_task": (job(Model("multiclass", trees=True)), animal, 1200),
    "experts_intervals_task": (job(Model("experts", coverage=0.8)), forecast, 600),
}


def table(name, numbers, shops="abc"):
    job, row, _ = JOBS[name]
    rows = [{"id": n, "t": n, "seen": n + DELAY, **row(n)} for n in numbers]
    if job.columns.key:
        rows = [row | {"shop": shops[row["id"] % len(shops)]} for row in rows]
    return pa.Table.from_pylist(rows)


def events(rows):
    return rows.drop_columns(["y", "seen"]).to_batches()[0]


def waiting(name):
    stop = JOBS[name][2]
    return table(name, range(stop - WAITING, stop), "ab")


def further(name):
    start = JOBS[name][2] + DELAY
    return table(name, range(start, start + FURTHER))


def stored_task(name):
    """In the keyed job, the shop "c" comes from a warm start, and no event has had it yet."""
    job, _, stop = JOBS[name]
    earlier = run_arrow(table(name, range(10_000, 10_800), "c"), job) if job.columns.key else None
    task = run_arrow(table(name, range(stop - WAITING), "ab"), Task(job, earlier))
    task.process(events(waiting(name)))
    return task


def settle(name, task):
    """Send the labels that the stored events wait for."""
    labels = waiting(name).select(task.job.label_columns).to_batches()[0]
    task.process(labels, np.ones(len(labels), bool))
    return task
