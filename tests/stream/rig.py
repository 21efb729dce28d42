"""Small streams, and ways to feed them to a task."""

import numpy as np
import pyarrow as pa

from ocostream import checkpoint
from ocostream.stream import Columns, Job, Labels, Model, Task

HOUR = 3600


def joining(key=None, kind="logistic", weight=None, **labels):
    columns = Columns("y", id="id", time="t", key=key, weight=weight)
    labels = Labels(**{"time": "seen", "wait": "1h", **labels})
    return Job(columns=columns, model=Model(kind), labels=labels)


def warm(job):
    """A task that is past its warm-up, so that its meter shows every label that it learns."""
    model = job.model.build()
    model.learn_one({"x": 1.0}, 0)
    return Task(job, model)


def event(id, t, **more):
    return {"id": id, "t": t, "x": 1.0, **more}


def label(id, seen, y=True, **more):
    return {"id": id, "seen": seen, "y": y, **more}


def batch_of(rows):
    names = sorted({name for row in rows for name in row})
    return pa.record_batch({name: [row.get(name) for row in rows] for name in names})


def feed(task, messages):
    """Process dicts as one batch. Those with a `seen` are labels."""
    return task.process(batch_of(messages), np.array(["seen" in m for m in messages]))


def counts(task):
    return {rule: count for rule, count in task.status().join.counts.items() if count}


def reasons(outcome):
    return [(reject.row, reject.column, reject.reason) for reject in outcome.rejects]


def unruly_messages(seed, count):
    """Keyed events, with labels that are early, late, doubled or lost, and some bad rows."""
    random = np.random.default_rng(seed)
    timeline = []
    for n in range(count):
        t, x = n * 20, float(random.normal())
        id = int(n - random.integers(5) * (random.random() < 0.05))
        key = {"shop": f"shop {id % 5}"}
        more = {"x": x, "colour": str(random.choice(["red", "green", "blue"]))}
        if random.random() < 0.2:
            more["rare"] = 3.0 * x
        stamp = t + 10**9 if random.random() < 0.005 else t
        timeline.append((t, event(None if random.random() < 0.01 else id, stamp, **key, **more)))
        for _ in range(random.choice(3, p=[0.15, 0.8, 0.05])):
            seen = max(t + int(random.exponential(HOUR / 2)) - 100, 0)
            timeline.append((seen, label(id, seen, bool(x + random.normal() > 0), **key)))
    return [message for _, message in sorted(timeline, key=lambda pair: pair[0])]


class Store(dict):
    """Keeps encoded parts, as a compacted topic does."""

    def commit(self, task):
        changes = task.changed_parts()
        for name, part in changes.items():
            if part is None:
                self.pop(name, None)
            else:
                self[name] = checkpoint.encode(part)
        return sum(len(self.get(name, b"")) for name in changes)

    def restore(self, job):
        return Task.restore(job, {name: checkpoint.decode(data) for name, data in self.items()})
