"""Simulated events whose labels come late, sent to a task in order of arrival."""

import numpy as np
import pyarrow as pa

from tests.stream.rig import Store

START = 1_700_000_000


class Traffic:
    """Events at `times`, of which a share `rate` are positive. Only those are reported, by default.

    `seen` is when each event's label arrives, and infinite where none does.
    """

    def __init__(self, times, rate=0.05, delay=20.0, both_classes=False, seed=0):
        self.random = np.random.default_rng(seed)
        self.times = self.stamps = np.asarray(times, float)
        self.x = self.random.normal(size=len(self.times))
        self.y = self.random.random(len(self.times)) < rate * (1 + 0.5 * np.sign(self.x))
        delays = delay(self.random, len(self.times)) if callable(delay) else delay
        self.seen = np.where(self.y | both_classes, self.times + delays, np.inf)

    def batch(self, start, stop):
        """Return the messages that arrive from `start` up to `stop`, and which are labels."""
        events = np.arange(*self.times.searchsorted([start, stop]))
        labels = np.flatnonzero((self.seen >= start) & (self.seen < stop))
        ids, is_label = (
            np.append(events, labels),
            np.arange(len(events) + len(labels)) >= len(events),
        )
        order = np.append(self.times[events], self.seen[labels]).argsort(kind="stable")
        rows = {
            "id": ids,
            "t": pa.array(START + self.stamps[ids], mask=is_label),
            "seen": pa.array(START + self.seen[ids], mask=~is_label),
            "y": pa.array(self.y[ids], mask=~is_label),
            "x": pa.array(self.x[ids], mask=is_label),
        }
        return pa.record_batch(rows).take(order), is_label[order]

    def run(self, task, every, start=0, stop=None, restarts=()):
        """Return the task, and by period its mean prediction and whether labels were missing."""
        served, alarms, store = [], [], Store()
        for n, time in enumerate(np.arange(start, stop or self.times[-1], every)):
            served.append(
                np.mean(task.process(*self.batch(time, time + every)).predictions["probability"])
            )
            alarms.append(task.status().join.labels_missing)
            if n in restarts:
                store.commit(task)
                task = store.restore(task.job)
        return task, np.array(served), np.array(alarms)


def steady(seconds, a_second):
    return np.arange(int(seconds * a_second)) / a_second


def day_and_night(seconds, a_second):
    """Traffic that is nine times as heavy at noon as at midnight."""
    grid = np.linspace(0, seconds, 10_000)
    total = np.cumsum(1 - 0.8 * np.cos(2 * np.pi * grid / 86_400))
    return np.interp(np.linspace(total[0], total[-1], int(seconds * a_second)), total, grid)
