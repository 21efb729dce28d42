"""With only `wait` and `on_timeout` set, the served rate is right whatever the labels do."""

import numpy as np
import pyarrow as pa
import pytest
from msgspec.structs import replace

from ocostream.stream import Task
from tests.stream.rig import HOUR, counts, joining
from tests.stream.traffic import Traffic, day_and_night, steady

DAY, RATE = 24 * HOUR, 0.05


def clicks(wait, **settings):
    return Task(joining(wait=wait, on_timeout=False, **settings))


def near(rate=RATE, within=0.1):
    return pytest.approx(rate, rel=within)


def test_the_rate_is_right_from_the_second_wait_on():
    _, served, alarms = Traffic(steady(3 * HOUR, 20)).run(clicks("30m"), 1800)
    assert served[1:] == near([RATE] * 5) and not alarms.any()


def test_day_and_night_traffic_does_not_swing_the_rate():
    _, served, alarms = Traffic(day_and_night(3 * DAY, 2)).run(clicks("6h"), 3 * HOUR)
    assert served[4:] == near([RATE] * 20) and not alarms.any()


def test_labels_that_outlast_the_cap_are_learnt_in_bounded_memory():
    traffic = Traffic(steady(4 * HOUR, 10), delay=1200, both_classes=True)
    task, served, _ = traffic.run(Task(joining(wait="24h", max_pending=10_000)), HOUR)
    assert task.status().join.occupied <= 10_000 and task.status().examples > 0.5 * len(traffic.y)
    assert served[1:] == near([RATE] * 3)


def test_a_wait_of_twenty_times_the_cap_assumes_nothing_early():
    traffic = Traffic(steady(3 * DAY, 2), delay=lambda random, n: random.exponential(HOUR, n))
    task, served, alarms = traffic.run(clicks("1d", max_pending=8640), DAY / 2, stop=DAY)
    assert task.status().examples == 0
    task, served, alarms = traffic.run(task, DAY / 2, DAY, restarts=[1])
    assert served[1:] == near([RATE] * 3) and not alarms.any()
    assert task.status().join.occupied <= 8640 and "unmatched_label" not in counts(task)


FAULTS = {
    "stops": lambda seen, random: np.inf,
    "runs late": lambda seen, random: seen + 600,
    "thins to a tenth": lambda seen, random: np.where(random.random(len(seen)) < 0.1, seen, np.inf),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("period", [1e-6, 60])
def test_the_model_holds_and_pages_while_the_feed_is_broken(fault, period):
    traffic = Traffic(steady(2 * HOUR, 30), delay=lambda random, n: random.exponential(20, n))
    seen = np.ceil(traffic.seen / period) * period
    is_hit = (seen >= 0.5 * HOUR) & (seen < 1.5 * HOUR)
    traffic.seen = np.where(is_hit, FAULTS[fault](seen, traffic.random), seen)
    _, served, alarms = traffic.run(clicks("5m"), 300, restarts=[7, 12])
    assert served[2:] == near([RATE] * 22)
    assert not alarms[:6].any() and alarms[7:18].all() and not alarms[20:].any()


@pytest.mark.parametrize("starts", [np.inf, HOUR])
def test_a_feed_that_has_not_started_teaches_nothing(starts):
    traffic = Traffic(steady(2 * HOUR, 30))
    traffic.seen[traffic.seen < starts] = np.inf
    task, served, alarms = traffic.run(clicks("5m"), 600, stop=HOUR)
    assert task.status().examples == 0 and alarms.all()
    task, served, alarms = traffic.run(task, 600, HOUR)
    assert alarms.all() if starts == np.inf else served[2:] == near([RATE] * 4)
    assert alarms[-1] == (task.status().examples == 0)


@pytest.mark.parametrize(("fault", "accepted"), [*zip(FAULTS, [False, False, True], strict=True)])
def test_only_a_real_fall_in_the_rate_is_accepted_and_only_after_six_hours(fault, accepted):
    traffic = Traffic(steady(16 * HOUR, 5))
    broken = FAULTS[fault](traffic.seen, traffic.random)
    if fault == "runs late":  # with a tenth still in time
        broken = np.where(traffic.random.random(len(broken)) < 0.1, traffic.seen, broken - 200)
    traffic.seen = np.where(traffic.seen >= 2 * HOUR, broken, traffic.seen)
    _, served, alarms = traffic.run(clicks("5m"), HOUR)
    assert served[1:8] == near([RATE] * 7) and alarms[2:8].all()
    assert served[-1] == near(RATE / 10 if accepted else RATE, 0.3)
    assert alarms[-1] != accepted


@pytest.mark.parametrize(("of_events", "of_labels"), [(-HOUR, 0), (HOUR, 0), (0, HOUR), (0, -HOUR)])
def test_a_label_is_matched_though_a_fifth_of_the_clocks_are_wrong(of_events, of_labels):
    traffic, task = Traffic(steady(3 * HOUR, 5)), clicks("30m")
    rows, is_label = traffic.batch(0, 3 * HOUR)
    is_wrong = traffic.random.random(len(rows)) < 0.2
    for name, skew in (("t", of_events), ("seen", of_labels)):
        times = rows[name].to_numpy(zero_copy_only=False) + skew * is_wrong
        rows = rows.set_column(
            rows.schema.get_field_index(name), name, pa.array(times, from_pandas=True)
        )
    served = task.process(rows, is_label).predictions["probability"].to_numpy()
    assert counts(task)["matched"] == is_label.sum()
    assert served[len(served) // 2 :].mean() == near()


@pytest.mark.parametrize("change", [{"wait": "7m"}, {"max_pending": 2000}])
def test_a_restart_with_tighter_settings_assumes_nothing_early(change):
    traffic = Traffic(steady(21 * DAY, 0.1), delay=lambda random, n: random.uniform(0, 6 * DAY, n))
    task, _, _ = traffic.run(clicks("7d"), DAY, stop=14 * DAY)
    job = replace(task.job, labels=replace(task.job.labels, **change))
    _, served, _ = traffic.run(Task.restore(job, task.parts()), DAY, 14 * DAY, 20 * DAY)
    assert served == near([RATE] * 6, 0.15)


@pytest.mark.parametrize(("before", "now"), [(False, None), (None, False)])
def test_a_change_of_hold_back_keeps_the_rate(before, now):
    traffic = Traffic(steady(8 * HOUR, 10))
    task, _, _ = traffic.run(clicks("30m", hold_back=before), HOUR, stop=6 * HOUR)
    job, learnt = clicks("30m", hold_back=now).job, task.estimator().n_examples
    task, served, alarms = traffic.run(Task.restore(job, task.parts()), 1800, 6 * HOUR, 6.5 * HOUR)
    assert task.status().unlearnt > 15_000
    if now is None:
        assert served == near([RATE]) and task.estimator().n_examples == learnt
    assert not alarms.any()


@pytest.mark.parametrize("seed", range(12))
def test_the_rate_is_right_under_any_traffic_delays_caps_outages_and_restarts(seed):
    random = np.random.default_rng(seed)
    wait, a_wait = 60 * 10 ** random.uniform(0, 3.5), random.integers(8000, 25_000)
    rate, typical = random.uniform(0.04, 0.4), wait * 10 ** random.uniform(-3, -1)
    times = random.choice([steady, day_and_night])(12 * wait, a_wait / wait)
    traffic = Traffic(times, rate, lambda r, n: r.exponential(typical, n), seed=seed)
    period = wait * random.choice([1e-6, 0.01, 0.2])
    start, stop = wait * (random.uniform(3, 5) + np.array([0, random.choice([0, 1, 3])]))
    seen = np.ceil(traffic.seen / period) * period
    traffic.seen = np.where((seen >= start) & (seen < stop), np.inf, seen)
    task = clicks(wait, max_pending=int(a_wait * random.choice([0.3, 1, 10])))
    _, served, _ = traffic.run(task, wait, restarts=random.choice(12, 3))
    assert served[2:].mean() == near(rate)
    assert served[2:] == near([rate] * 10, 0.25)
