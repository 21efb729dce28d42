"""Small seeded streams, and a way to run them past listeners."""

import numpy as np
import pyarrow as pa

from ocostream.stream import Assigned, Batch, Columns, Job, Labels, Model, Task, run

HOSTILE = "<script>alert(1)</script>\"'\\\n[bold]{{7*7}}\x1b[31m"
CLICKS = Job(name="clicks", columns=Columns(target="y"))
LATE_CLICKS = Job(columns=Columns(target="y", id="id"), labels=Labels(wait=1000))
FORECASTS = Job(name="forecasts", model=Model("experts"), columns=Columns(target="y"))


class Discard:
    def write(self, batch, outcome):
        pass

    def commit(self, task):
        pass


def clicks(rows, seed=0):
    random = np.random.default_rng(seed)
    age, price = random.normal(size=(2, rows))
    clicked = 3 * age - price + random.logistic(size=rows) > 0
    return {"age": 40 + 10 * age, "price": 5 + price, "y": clicked}


def forecasts(rows, names=("good", "bad")):
    random = np.random.default_rng(0)
    truth = random.normal(size=rows)
    noisy = {name: random.normal(truth, 0.2 + rank) for rank, name in enumerate(names)}
    return noisy | {"y": truth}


def batch(columns, **options):
    return Batch(pa.record_batch(columns), **options)


def flipping():
    """Batches for LATE_CLICKS: a healthy start, then labels that come late and inverted."""
    events = clicks(512, seed=1) | {"id": 8192 + np.arange(512)}
    labels = {"id": events["id"], "y": ~events.pop("y")}
    healthy = clicks(8192) | {"id": np.arange(8192)}
    return [batch(healthy), batch(events), batch(labels, is_label=np.ones(512, bool))]


def play(job, batches, *listeners):
    task = Task(job)
    run([Assigned(task, Discard()), *batches], listeners)
    return task
