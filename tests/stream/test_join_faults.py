"""The join under wrong clocks and a label feed that stops."""

import numpy as np
import pyarrow as pa
import pytest

from ocostream.stream import Task
from tests.stream.rig import HOUR, Store, counts, joining
from tests.stream.traffic import Traffic, steady

START = 1_700_000_000


def send(task, events=(), labels=((), ()), first_id=0):
    """Process events at these times, and labels (ids, times) among them in order of time."""
    events, (ids, seen) = np.asarray(events, float), map(np.asarray, labels)
    is_label = np.arange(len(events) + len(ids)) >= len(events)
    times = np.concatenate([events, seen])
    rows = {
        "id": np.concatenate([first_id + np.arange(len(events)), ids]).astype(int),
        "t": pa.array(times, mask=is_label),
        "seen": pa.array(times, mask=~is_label),
        "y": pa.array(is_label, mask=~is_label),
        "x": pa.array(np.ones(len(times)), mask=is_label),
    }
    order = times.argsort(kind="stable") if len(ids) else np.arange(len(times))
    return task.process(pa.record_batch(rows).take(order), is_label[order])


def waiting(count):
    task = Task(joining(on_timeout=False))
    send(task, START + np.linspace(0, HOUR / 2, count))
    return task


@pytest.mark.parametrize(
    ("count", "wrong", "burst"),
    [
        (5000, START + 2.5 * HOUR, 2),
        (5000, START + 2.5 * HOUR, 1000),
        (5000, START + 1.4 * HOUR, 500),
        (5000, 4e9, 50),
        (100, 4e9, 50),
        (5000, 0, 1000),
        (5000, 0, 20_000),
        (100, 0, 3000),
    ],
)
def test_a_burst_from_one_wrong_clock_expires_nothing(count, wrong, burst):
    task = waiting(count)
    send(task, wrong + np.arange(burst) / 100, first_id=10**6)
    send(task, START + HOUR / 2 + np.arange(6000) / 10, first_id=2 * 10**6)
    assert "timed_out" not in counts(task)
    send(task, START + HOUR / 2 + 600 + np.arange(6000) / 2, first_id=3 * 10**6)
    assert counts(task)["timed_out"] >= count - 2  # and the clock still runs


@pytest.mark.parametrize("skew", [0.2 * HOUR, 0.9 * HOUR, 5 * HOUR, -5 * HOUR])
def test_a_device_that_is_always_wrong_moves_no_timeout(skew):
    times = START + np.arange(10_000.0)
    is_wrong = np.random.default_rng(0).random(len(times)) < 0.2
    is_wrong[:500] = False
    task = Task(joining())
    send(task, times + skew * is_wrong)
    assert counts(task)["timed_out"] == pytest.approx(10_000 - HOUR, abs=5)


@pytest.mark.parametrize("gap", [0.6 * HOUR, 9 * HOUR])
def test_a_real_gap_is_believed_and_the_events_after_it_get_their_whole_wait(gap):
    task, store = waiting(5000), Store()
    later = START + HOUR / 2 + gap + np.arange(7300) / 2
    for start in range(0, 7200, 600):
        send(task, later[start : start + 600], first_id=10**6 + start)
        store.commit(task)
        task = store.restore(task.job) if start % 1800 == 1200 else task
    assert counts(task)["timed_out"] == 5000
    send(task, later[7200:], first_id=2 * 10**6)
    assert counts(task)["timed_out"] == 5099


@pytest.mark.parametrize(
    ("rate", "period"), [(0.001, 1e-6), (0.6, 1e-6), (0.001, 300), (0.047, 1500), (0.6, 300)]
)
def test_a_feed_that_is_rare_or_comes_in_bursts_is_not_down(rate, period):
    traffic = Traffic(steady(5 * HOUR, 10), rate, delay=5)
    traffic.seen = np.ceil(traffic.seen / period) * period
    task, _, alarms = traffic.run(Task(joining(on_timeout=False)), 300, restarts=range(0, 60, 9))
    assert not alarms.any()
    assert "label_outage" not in counts(task)


@pytest.mark.parametrize("on_timeout", ["drop", False])
@pytest.mark.parametrize("hold_back", [False, True])
def test_a_silent_feed_is_noticed_long_before_a_long_wait_is_over(on_timeout, hold_back):
    traffic = Traffic(steady(2 * HOUR, 10), delay=5)
    traffic.seen[(traffic.seen >= HOUR) & (traffic.seen < 1.5 * HOUR)] = np.inf
    task = Task(joining(wait="7d", on_timeout=on_timeout, hold_back=hold_back))
    assert np.flatnonzero(traffic.run(task, 300)[2]).tolist() == list(range(12, 18))


@pytest.mark.parametrize("hold_back", [False, True])
@pytest.mark.parametrize(
    ("delay", "minutes", "afterwards"),
    [(5, 60, np.inf), (100, 60, np.inf), (5, 5, 7500), (5, 60, 10_800)],
)
def test_nothing_is_assumed_while_labels_are_missing(hold_back, delay, minutes, afterwards):
    traffic = Traffic(
        steady(4 * HOUR, 10), 0.047, lambda r, n: r.exponential(delay, n).clip(0, 300)
    )
    traffic.seen[(traffic.seen >= 7200) & (traffic.seen < 7200 + 60 * minutes)] = afterwards
    task = Task(joining(wait=600, on_timeout=False, hold_back=hold_back))
    task, served, alarms = traffic.run(task, 300, restarts=range(0, 48, 5))
    assert alarms[24 : 24 + minutes // 5].all() and not (alarms[:24].any() or alarms[-6:].any())
    assert served[20:].min() > 0.025 and served[20:].max() < 0.075
    skipped = counts(task).get("label_outage", 0)
    assert skipped < 600 * (minutes + 12)
    assert task.status().examples + task.status().pending + skipped > 0.99 * 4 * HOUR * 10


@pytest.mark.parametrize("hold_back", [False, True])
def test_no_label_is_lost_where_events_come_in_bursts_between_long_pauses(hold_back):
    random = np.random.default_rng(0)
    traffic = Traffic(random.lognormal(2, 2.5, 20_000).cumsum(), 0.3, 0.99 * HOUR, True)
    task = Task(joining(hold_back=hold_back))
    task.process(*traffic.batch(0, np.inf))
    assert counts(task) == {"matched": 20_000}


def test_a_dip_that_comes_every_night_is_soon_no_outage_but_a_silence_still_is():
    day = 24 * HOUR
    traffic = Traffic(steady(6 * day, 0.5), 0.2)
    is_night = traffic.times % day > day - 4 * HOUR
    traffic.seen[is_night & (traffic.random.random(len(is_night)) < 0.8)] = np.inf
    traffic.seen[traffic.seen > 5.5 * day] = np.inf
    task, _, _ = traffic.run(Task(joining(on_timeout=False)), day, stop=3 * day, restarts=[1])
    task, _, _ = traffic.run(task, day / 4, 3 * day, 3.25 * day)
    unlearnt = counts(task)["label_outage"]
    task, _, alarms = traffic.run(task, HOUR, 3.25 * day, 5.5 * day)
    assert not alarms.any() and counts(task)["label_outage"] == unlearnt
    _, served, alarms = traffic.run(task, HOUR, 5.5 * day)
    assert alarms.all() and served.min() > 0.1


@pytest.mark.parametrize("fault", [np.inf, 400])
def test_a_feed_that_often_stops_or_runs_late_is_still_judged_as_strictly(fault):
    traffic = Traffic(steady(12 * HOUR, 3), 0.2)
    is_hit = (traffic.times % (2 * HOUR) // 600 == 6) & (traffic.times < 8 * HOUR)
    traffic.seen[is_hit] += fault
    traffic.seen[(traffic.seen > 11 * HOUR) & (traffic.random.random(len(is_hit)) < 0.9)] = np.inf
    _, served, alarms = traffic.run(Task(joining(wait=300, on_timeout=False)), 900)
    assert alarms[-3:].all() and served[-1] > 0.15
