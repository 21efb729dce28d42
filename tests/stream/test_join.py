"""Each rule of the label join, and its counter."""

import math

import numpy as np
import pyarrow as pa
import pytest
from msgspec.structs import replace

from ocostream import ParameterFreeClassifier
from ocostream.errors import InputError
from ocostream.models.steps import LEARN, MEASURE, SEE
from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow
from ocostream.stream.join import Join
from ocostream.stream.process.roles import find_labels
from tests.stream.rig import (
    HOUR,
    Store,
    batch_of,
    counts,
    event,
    feed,
    joining,
    label,
    reasons,
    warm,
)


def after(messages, **settings):
    task = warm(joining(**settings))
    feed(task, messages)
    return task


def time_passes(until):
    """Labels for nobody, which move the clock and leave no event behind."""
    return [label("clock", until - 1), label("clock", until)]


def test_an_event_is_predicted_at_once_and_learnt_when_its_label_comes():
    task = Task(joining())
    first = feed(task, [event("a", 0)])
    assert (len(first.predictions), first.examples, task.status().pending) == (1, 0, 1)
    second = feed(task, [label("a", 90)])
    assert (len(second.predictions), second.examples, task.status().pending) == (0, 1, 0)
    assert second.label_delays.tolist() == [90.0]
    assert task.status().join.mean_delay == 90.0
    assert counts(task) == {"matched": 1}


def test_the_served_prediction_is_scored_though_the_model_has_moved_on():
    task = warm(joining())
    events = feed(task, [event(n, n) for n in range(50)])
    feed(task, [label(n, 100 + n) for n in range(50)])
    [served] = set(events.predictions["probability"].to_pylist())
    assert task.estimator().predict_proba_one({"x": 1.0})[True] > 0.7
    assert task.status().reading.running.loss == pytest.approx(-math.log(served))


def test_prompt_labels_are_learnt_before_the_next_prediction():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    y = x + random.normal(size=300) > 0
    pairs = [(event(n, n, x=x[n]), label(n, n, bool(y[n]))) for n in range(300)]
    outcome = feed(Task(joining()), [message for pair in pairs for message in pair])
    expected = ParameterFreeClassifier().predict_learn_many(pa.table({"x": x}), y)
    assert outcome.predictions["probability"].to_pylist() == expected.tolist()


def test_an_event_that_brings_its_target_does_not_wait():
    task = after([event("a", 0, y=True)])
    assert (task.status().examples, task.status().pending) == (1, 0)


@pytest.mark.parametrize(("on_timeout", "mean_label"), [("drop", 5), (0, 2.5), (1, 3)])
def test_a_timeout_drops_the_event_or_assumes_a_label(on_timeout, mean_label):
    messages = [event("a", 0), event("b", 1), label("b", 2, 5), label("c", HOUR, 0)]
    task = after(messages, kind="regression", on_timeout=on_timeout)
    assert "timed_out" not in counts(task)
    feed(task, [label("d", HOUR + 2, 0)])
    assert (counts(task)["timed_out"], task.status().pending) == (1, 0)
    assert task.status().reading.running.mean_label == mean_label


def test_no_label_is_assumed_until_one_has_matched():
    task = after([event(n, 60 * n) for n in range(200)], on_timeout=False)
    assert (task.status().examples, task.status().join.labels_missing) == (0, True)
    assert counts(task) == {"timed_out": 139, "label_outage": 139}


def test_an_unknown_timeout_label_is_refused():
    with pytest.raises(InputError, match="`on_timeout`"):
        Task(joining(on_timeout="dorp"))


def test_a_duplicate_id_is_predicted_and_only_the_first_is_learnt():
    task = Task(joining())
    outcome = feed(task, [event("a", 0), event("a", 1, other=2.0), label("a", 2)])
    assert (len(outcome.predictions), outcome.examples) == (2, 1)
    assert counts(task) == {"matched": 1, "duplicate_id": 1}
    assert "other" not in task.estimator().weights


def test_an_id_is_free_again_after_its_wait():
    later = 2 * HOUR
    task = after([event("a", 0), label("a", 1), event("b", later), event("a", later)])
    feed(task, [label("a", later)])
    assert counts(task) == {"matched": 2}


def test_the_first_label_wins():
    task = after([event("a", 0), label("a", 1, True), label("a", 2, False)])
    assert counts(task) == {"matched": 1, "duplicate_label": 1}
    assert task.status().reading.running.mean_label == 1


def restarting(job, messages):
    """Take the messages one by one, with a restart after each."""
    task, store = warm(job), Store()
    for message in messages:
        feed(task, [message])
        store.commit(task)
        task = store.restore(job)
    return task


@pytest.mark.parametrize("event_comes", range(3))
def test_the_last_label_within_the_wait_can_win(event_comes):
    messages = [label("a", 1, 10.0), label("a", 2, 20.0)]
    messages.insert(event_comes, event("a", 0))
    job = joining(kind="regression", hold_back=True, on_duplicate="last")
    late = [label("a", HOUR + 5, 30.0), event("b", HOUR + 9)]
    status = restarting(job, messages + late).status()
    assert (status.examples, status.reading.running.mean_label) == (1, 20.0)
    assert status.join.counts["duplicate_label"] == 2


def test_the_last_label_cannot_win_once_the_first_is_learnt():
    with pytest.raises(InputError, match="needs hold_back"):
        Labels(on_duplicate="last")


@pytest.mark.parametrize("hold_back", [False, True])
def test_a_labels_weight_takes_the_place_of_its_events(hold_back):
    job = joining(kind="regression", weight="w", hold_back=hold_back)
    events = [event("a", 1, w=1), event("b", 1, w=2), event("c", 1, w=9), event("d", 1)]
    labels = [label("a", 2, 1.0, w=3), label("b", 2, 10.0), label("c", 2, 1e6, w=0)]
    messages = [
        label("d", 0, 100.0, w=5),
        *events,
        *labels,
        *(event(n, HOUR + 9) for n in range(4)),
    ]
    status = restarting(job, messages).status()
    assert status.examples == 3
    assert status.reading.running.mean_label == pytest.approx((3 * 1 + 2 * 10 + 5 * 100) / 10)
    assert reasons(feed(Task(job), [label("a", 0, 1.0, w=-1)])) == [(0, "w", "bad_weight")]
    assert find_labels(job, batch_of([events[0], labels[0]])).tolist() == [False, True]


def test_an_early_label_is_kept_and_never_seen_by_its_own_prediction():
    task = Task(joining())
    outcome = feed(task, [label("a", 5), event("a", 0)])
    assert outcome.predictions["probability"].to_pylist() == [0.5]
    assert (outcome.examples, counts(task)) == (1, {"matched": 1, "early_label": 1})


def test_an_early_label_whose_event_never_comes_is_given_up():
    task = after([label("a", 0), event("b", 1), event("c", HOUR), event("d", HOUR + 1)])
    assert counts(task) == {"unmatched_label": 1}


def test_a_late_label_is_not_learnt():
    task = after([event("a", 0), event("b", HOUR), label("a", HOUR + 1)])
    assert (task.status().examples, counts(task)) == (0, {"timed_out": 1, "late_label": 1})


def test_an_event_from_the_past_still_gets_a_whole_wait():
    task = after([event("a", 5 * HOUR), event("b", 5 * HOUR), event("c", 0), label("c", 60)])
    assert counts(task) == {"matched": 1, "late_event": 1}


def test_at_the_cap_a_share_of_the_events_wait_and_the_rest_go_unlearnt():
    task = after([event(n, n / 10) for n in range(5000)], max_pending=100, on_timeout=False)
    pending, before = task.status().pending, counts(task)
    assert 60 < pending <= 100 and task.status().examples == 0
    assert before["evicted"] + before["thinned"] == 5000 - pending
    assert task.status().join.admitted_share == pytest.approx(pending / 5000, rel=0.3)
    feed(task, [label(n, 600) for n in range(5000)])
    assert counts(task)["matched"] == pending
    assert counts(task)["thinned_label"] > 4700 and "unmatched_label" not in counts(task)


def test_a_generous_wait_costs_nothing_where_labels_come_soon():
    labelled = ([event(n, n), *[label(n - 20, n)] * (n >= 20 and n % 100 > 0)] for n in range(3000))
    task = after([m for messages in labelled for m in messages], max_pending=100, wait="30d")
    assert counts(task) == {"matched": 2951}


@pytest.mark.parametrize("first", [{}, {"y": False}])
def test_an_update_of_the_whole_row_is_its_event_s_label(first):
    task, update = warm(joining(on_timeout=False)), event("a", 0, y=True, x=0.0, note="returned")
    outcome = feed(task, [event("a", 0, **first), event("b", 1), update, event("c", 2)])
    assert outcome.predictions["id"].to_pylist() == ["a", "b", "c"]
    assert outcome.rows.tolist() == [0, 1, 3]
    feed(task, [*time_passes(HOUR), *time_passes(HOUR + 5)])
    assert (counts(task)["matched"], "duplicate_id" in counts(task)) == (1, False)
    assert task.status().reading.running.mean_label == pytest.approx(1 / 3)
    assert task.estimator().weights.keys() == {"x"}


def test_an_event_that_is_sent_again_with_its_own_label_is_a_duplicate():
    task = after([event("a", 0, y=True), event("a", 0, y=True)])
    assert (task.status().predictions, counts(task)) == (2, {"duplicate_id": 1})


def test_one_timestamp_from_the_far_future_expires_nothing():
    events = [event(0, 0), event(1, 1), event(2, 10**10), event(3, 3)]
    task = after([*events, *(label(n, 9) for n in range(4))])
    assert counts(task) == {"matched": 4}


def test_a_real_gap_is_believed_at_the_second_message():
    task = after([event(0, 0), event(1, 1), event(2, 9 * HOUR)])
    assert counts(task) == {}
    feed(task, [event(3, 9 * HOUR)])
    assert (counts(task), task.status().pending) == ({"timed_out": 2}, 2)


def test_the_clock_comes_back_from_a_future_that_it_believed():
    task = after([event("a", 10**10), event("b", 10**10)])
    feed(task, [event(str(n), 10 * n) for n in range(2000)])
    assert task.status().pending == HOUR // 10 + 1


def test_the_first_timestamp_expires_nothing():
    task = after([event("a", None), event("b", 10**9), event("c", 10**9), label("a", 10**9)])
    assert counts(task) == {"matched": 1}


def test_ids_match_whatever_their_type_but_only_under_one_key():
    task = Task(joining(key="shop"))
    feed(task, [event(7, 0, shop=1), event(7, 0, shop=2)])
    feed(task, [label("7", 1, shop="1"), label("007", 1, shop="2")])
    assert counts(task) == {"matched": 1}
    assert [task.estimator(shop).n_examples for shop in (1, 2)] == [1, 0]


@pytest.mark.parametrize(
    "seen",
    [
        "2023-11-14T22:14:20Z",
        "2023-11-14 23:14:20+01:00",
        "2023/11/14 22:14:20",
        1_700_000_060,
        1_700_000_060_000,
        "1700000060",
        pa.scalar(1_700_000_060 * 10**9, pa.timestamp("ns", "Asia/Tokyo")),
    ],
)
def test_times_in_any_form_agree(seen):
    task = after([event("a", 1_700_000_000)])
    assert feed(task, [label("a", seen)]).label_delays.tolist() == [60.0]


def test_without_times_wait_counts_events():
    task = Task(Job(columns=Columns("y", id="id"), labels=Labels(wait=3)))
    feed(task, [event(n, None) for n in range(10)] + [label(5, None), label(6, None)])
    assert counts(task) == {"timed_out": 6, "late_label": 1, "matched": 1}


def test_a_brokers_timestamps_stand_in_for_a_time_column():
    task = Task(Job(columns=Columns("y", id="id"), labels=Labels(wait="1s")))
    rows = batch_of([{"id": n} for n in range(4)])
    task.process(rows, stamps=np.array([0, 600, 1200, 1800]))
    assert counts(task) == {"timed_out": 2}
    with pytest.raises(InputError, match="events have no time"):
        task.process(rows)


def test_bad_messages_are_rejected_and_leave_the_event_waiting():
    task = after([event("a", "0")])
    bad = [label("a", "soon", "yes"), label("a", "1", "maybe"), label("a", "1", None)]
    assert reasons(feed(task, [*bad, event(None, "2")])) == [
        (0, "seen", "bad_time"),
        (1, "y", "bad_label"),
        (2, "y", "bad_label"),
        (3, "id", "missing_id"),
    ]
    assert (task.status().pending, counts(task)) == (1, {})


def test_the_previous_label_baseline_knows_only_what_had_arrived():
    task = Task(joining(kind="regression"))
    feed(task, [event(0, 0), label(0, 0, 10.0)])
    feed(task, [event(1, 1), event(2, 2), label(1, 3, 13.0), label(2, 4, 13.0)])
    assert task.status().reading.running.baselines["previous"] == pytest.approx(9)


@pytest.mark.parametrize("hold_back", [True, False])
def test_fast_positives_skew_the_model_unless_held_back(hold_back):
    random = np.random.default_rng(0)
    t, y = np.arange(12_000), random.random(12_000) < 0.025
    rows = {"id": t, "t": t, "x": random.normal(size=len(t)), "y": y}
    rows["seen"] = t + np.where(y, 5, 2000)
    outcomes = []
    job = joining(wait=2000, hold_back=hold_back)
    status = run_arrow(pa.table(rows), job, on_outcome=outcomes.append).status()
    served = np.concatenate([outcome.predictions["probability"] for outcome in outcomes])
    assert status.join.counts["matched"] == len(t)
    if hold_back:
        assert served[:2000].max() == 0.5  # nothing is learnt yet
        assert served[2100:].max() < 0.25
        assert served[4000:].mean() == pytest.approx(0.025, abs=0.01)
    else:
        assert served[:2000].mean() > 0.8


def test_a_label_is_seen_when_it_comes_though_it_is_learnt_after_the_wait(monkeypatch):
    task, steps, admit = Task(joining(on_timeout=False, on_duplicate="last")), [], Join.admit

    def noting(*arguments):
        schedule = admit(*arguments)
        steps.extend(
            zip(schedule.steps.action.tolist(), schedule.seen_labels.tolist(), strict=True)
        )
        return schedule

    monkeypatch.setattr(Join, "admit", noting)
    messages = [event("a", 0), event("b", 1), label("a", 2), label("a", 3, False)]
    feed(task, [*messages, *time_passes(HOUR), *time_passes(HOUR + 5)])
    assert steps[2:] == [(SEE, 1), (MEASURE | LEARN, 0), (SEE | MEASURE | LEARN, 0)]


@pytest.mark.parametrize("key", [None, "shop"])
@pytest.mark.parametrize("trees", [False, True])
def test_a_warm_start_brings_the_events_that_still_wait(key, trees, tmp_path):
    job, shop = joining(key, on_timeout=False), {"shop": "north"} if key else {}
    earlier = Task(job)
    feed(earlier, first := [event(n, n, **shop) for n in range(40)] + [label(0, 50, **shop)])
    earlier.save(tmp_path / "earlier.ckpt")
    task, store = Task(replace(job, model=Model(trees=trees)), tmp_path / "earlier.ckpt"), Store()
    store.commit(task)
    task = store.restore(None)
    assert (task.status().pending, counts(task), task.visited_keys()) == (40, {}, [])
    later = [event(n, 60 * n, **shop) for n in range(40, 70)]
    feed(task, rest := [label(n, 60, **shop) for n in range(4, 40, 4)] + later)
    assert (counts(task)["matched"], task.status().examples) == (9, 40)
    feed(unbroken := Task(task.job), first + rest)
    ours, theirs = (each.estimator(*shop.values()) for each in (task, unbroken))
    assert ours.predict_proba_one({"x": 1.0}) == theirs.predict_proba_one({"x": 1.0})
    assert task.visited_keys() == task.keys() and earlier.status().pending == 40
