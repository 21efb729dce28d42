"""Freezing a task, replacing its models, and erasing a key."""

import msgspec
import numpy as np
import pytest

import ocostream
from ocostream import checkpoint
from ocostream.errors import CheckpointError, InputError
from ocostream.features.keys import column_key
from ocostream.stream import Columns, Job, Task, save_shards
from ocostream.stream.scoring import Scorer
from ocostream.stream.shards import held_examples, held_keys, replace_models, split_keys
from tests.stream.rig import Store, batch_of, event, feed, joining, label, unruly_messages

JOB, MESSAGES = joining("shop", hold_back=True), unruly_messages(0, 900)
HALF = len(MESSAGES) // 2


def under(job, **model):
    return msgspec.structs.replace(job, model=msgspec.structs.replace(job.model, **model))


def after(messages, job=JOB):
    feed(task := Task(job), messages)
    return task


def answers(task, keys=range(5)):
    rows = batch_of([event(0, 0, shop=f"shop {n}", colour="red") for n in keys])
    return task.score(rows).predictions["probability"].to_pylist()


def restarted(task):
    (store := Store()).commit(task)
    return store.restore(task.job)


def test_a_frozen_task_measures_and_changes_no_model():
    task = after(MESSAGES[:HALF])
    frozen, before = Task.restore(under(JOB, learn=False), task.parts()), task.status()
    feed(frozen, MESSAGES[HALF:])
    assert answers(frozen) == answers(task)
    status = frozen.status()
    assert status.reading.examples == after(MESSAGES).status().reading.examples
    assert status.unlearnt == status.examples - before.examples > 0
    thawed = Task.restore(JOB, frozen.parts())
    feed(thawed, [event(n, n, shop="shop 0", y=True) for n in range(27_000, 33_000, 20)])
    assert answers(thawed) != answers(task)


def test_restoring_a_tasks_own_export_changes_nothing(tmp_path):
    task = after(MESSAGES[:HALF])
    save_shards(tmp_path / "own.ckpt", {"0": task})
    restored = restarted(task.with_models(JOB, tmp_path / "own.ckpt"))
    assert feed(restored, MESSAGES[HALF:]).predictions == feed(task, MESSAGES[HALF:]).predictions
    assert restored.status().reading == task.status().reading


def test_a_rollback_keeps_the_pending_events_and_nothing_else_of_the_poison():
    good, outcomes = after(MESSAGES[:300]), []
    for poison in (True, False):
        task = after([m | {"y": poison} if "y" in m else m for m in MESSAGES[:HALF]])
        plain = Task.restore(joining("shop"), task.parts())  # so that new events alone are pending
        feed(plain, [event(n, 10**5, shop="shop 0", x=n % 7 - 3.0) for n in range(2000, 2600)])
        restored = restarted(plain.with_models(plain.job, good))
        assert answers(restored) == answers(good) != answers(plain)
        assert restored.status().join == plain.status().join
        feed(restored, [label(n, 10**5 + 1, n % 7 > 3, shop="shop 0") for n in range(2000, 2600)])
        assert restored.estimator("shop 0").n_examples == good.estimator("shop 0").n_examples + 600
        outcomes.append(answers(restored))
    assert outcomes[0] == outcomes[1]


def test_a_restore_keeps_the_names_that_only_pending_events_have():
    task = after([event(0, 0, colour="mauve")], joining())
    restored = restarted(task.with_models(task.job, Task(task.job)))
    feed(restored, [label(0, 1)])
    assert {"x", "colour=mauve"} == restored.estimator().weights.keys()


@pytest.mark.parametrize(
    "other", [under(JOB, kind="regression"), joining("colour"), Job(columns=Columns("x"))]
)
def test_models_that_mean_something_else_are_refused(other):
    with pytest.raises(CheckpointError, match="another job"):
        after(MESSAGES[:50]).with_models(JOB, Task(other))
    with pytest.raises(CheckpointError, match="stored state belongs to another job"):
        Task(other).with_models(JOB, Task(JOB))


def in_shards(count, messages):
    homes = np.array([int(message["shop"][-1]) % count for message in messages])
    return {str(n): after([messages[i] for i in np.flatnonzero(homes == n)]) for n in range(count)}


@pytest.mark.parametrize(("before", "now"), [(2, 2), (1, 3), (3, 2)])
def test_each_keys_model_reaches_its_shard(before, now):
    source, whole = in_shards(before, MESSAGES), after(MESSAGES)
    live = in_shards(now, [m for m in MESSAGES[:100] if m["shop"] != "shop 4"])
    tasks = {name: restarted(task) for name, task in replace_models(JOB, live, source).items()}
    for key in range(5):
        assert answers(tasks[str(key % now)], [key]) == answers(source[str(key % before)], [key])
    assert answers(whole) != answers(Task(JOB))
    copies = sum(task.unmet_keys() == ["shop 4"] for task in tasks.values())
    assert copies == (1 if before == now else now)


def test_an_export_of_several_shards_loads_and_starts_a_job(tmp_path):
    source, path = in_shards(3, MESSAGES), tmp_path / "shards.ckpt"
    save_shards(path, source)
    assert ocostream.load(path, "shop 4").weights == source["1"].estimator("shop 4").weights
    assert answers(Task(JOB, path)) == [answers(source[str(n % 3)], [n])[0] for n in range(5)]
    with pytest.raises(CheckpointError, match="3 shards"):
        Task.load(path)


def test_a_forgotten_key_leaves_no_trace_and_the_others_go_on():
    secret = {"shop": "alice", "colour": "alice@example.com", "x": 1234.5678}
    time = MESSAGES[HALF].get("t") or MESSAGES[HALF]["seen"]
    learnt = [event(-1, 0, **secret | {"x": 1.0}), label(-1, 1, shop="alice")]
    messages = [*learnt, *MESSAGES[:HALF], event(-2, time, **secret)]
    task, unbroken, store = after(messages), after(messages), Store()
    store.commit(task)
    traces = (b"alice", np.float64(secret["x"]).tobytes())
    assert all(trace in b"".join(store.values()) for trace in traces)

    assert task.forget("alice") and not task.forget("alice")
    store.commit(task)
    assert not any(trace in b"".join(store.values()) for trace in traces)
    assert store == {name: checkpoint.encode(part) for name, part in task.parts().items()}
    assert task.status().pending == unbroken.status().pending - 1
    task, rest = store.restore(JOB), [label(-2, time, shop="alice"), *MESSAGES[HALF:]]
    assert feed(task, rest).predictions == feed(unbroken, rest).predictions
    assert task.keys() == unbroken.keys()[1:]
    assert task.estimator("shop 1").weights == unbroken.estimator("shop 1").weights


def test_the_only_key_and_a_warm_starts_key_can_be_forgotten():
    task = after([event(1, 0, shop="a")])
    started = Task(JOB, task)
    assert started.forget("a") and task.forget("a")
    for each in (restarted(task), restarted(started)):
        assert each.keys() == each.unmet_keys() == []
        assert len(feed(each, MESSAGES).rows)
    with pytest.raises(InputError, match="no `key`"):
        Task(joining()).forget("a")


@pytest.mark.parametrize(
    "model",
    [
        {"trees": True},
        {"kind": "multiclass", "trees": True},
        {"kind": "regression", "coverage": 0.9},
    ],
)
def test_a_key_of_any_kind_of_model_can_be_forgotten(model):
    task, unbroken = (after(MESSAGES[:HALF], under(JOB, **model)) for _ in range(2))
    assert task.forget(task.keys()[1])
    others = [message for message in MESSAGES[HALF:] if message["shop"] in task.keys()]  # noqa: SIM118
    assert feed(task, others).predictions == feed(unbroken, others).predictions


def test_a_challenger_with_trees_takes_over_the_pending_events():
    job, task = under(JOB, trees=True), after(MESSAGES[:HALF])
    challenger = after(MESSAGES[:HALF], job)
    promoted = restarted(task.with_models(job, challenger))
    assert answers(promoted) == answers(challenger)
    for each in (promoted, task):
        feed(each, MESSAGES[HALF:])
    assert promoted.status().join == task.status().join
    assert promoted.estimator("shop 0").n_examples == task.estimator("shop 0").n_examples


def test_held_labels_keep_their_class_under_a_model_that_numbers_them_otherwise():
    job = joining(kind="multiclass", hold_back=True)
    task = after([event(n, 0, y="cat" if n else "dog") for n in range(30)], job)
    other = after([event(0, 0, y="cat"), event(1, 0, y="dog")], job)
    task = restarted(task.with_models(job, other))
    outcome = feed(task, [event(n, 10**4) for n in range(30, 90)])
    assert task.status().examples == 30
    assert outcome.predictions["prediction"][-1].as_py() == "cat"
    with pytest.raises(CheckpointError, match="different orders"):
        keyed = joining("x", kind="multiclass")
        Task(keyed, [after([event(0, 0, y=pet)], keyed) for pet in ("cat", "dog")])


def split_shards(stray):
    """The key "a" has 300 positive examples in one shard, and one negative in the other."""
    job = joining("shop")
    usual = after([event(n, n, shop="a", y=True) for n in range(300)], job)
    return job, {stray: after([event(-1, 0, shop="a", y=False)], job), "10"[int(stray)]: usual}


@pytest.mark.parametrize("stray", ["0", "1"])
def test_the_fuller_model_of_a_split_key_answers(stray, tmp_path):
    job, shards = split_shards(stray)
    tasks = [shards["0"], shards["1"]]
    save_shards(tmp_path / "split.ckpt", dict(sorted(shards.items())))
    assert Scorer(tasks).score([event(0, 0, shop="a")])[0]["probability"] > 0.9
    assert ocostream.load(tmp_path / "split.ckpt", "a").n_examples == 300
    assert Task(job, tmp_path / "split.ckpt").estimator("a").n_examples == 300
    assert split_keys(tasks) == ["a"]


@pytest.mark.parametrize("stray", ["0", "1"])
@pytest.mark.parametrize("met_by", ["01", "0", "1", ""])
def test_a_restore_loses_neither_model_of_a_split_key(stray, met_by):
    job, source = split_shards(stray)
    live = {name: source[name] if name in met_by else Task(job) for name in "01"}
    restored = replace_models(job, live, source)
    for name, task in restored.items():
        assert restarted(task).estimator("a").weights == source[name].estimator("a").weights
        assert task.estimator("a").n_examples == source[name].estimator("a").n_examples
    merged = replace_models(job, {"0": Task(job)}, source)
    assert (held_keys(merged.values()), held_examples(merged.values())) == (["a"], 300)


@pytest.mark.parametrize("kind", ["logistic", "regression", "experts", "multiclass"])
@pytest.mark.parametrize("learnt_since", [0, 3000])
def test_a_field_that_only_a_forgotten_key_sent_is_gone_with_its_values(kind, learnt_since):
    job, value = joining("shop", kind), 1234.5678
    own = [
        event(n, 0, shop="alice", y=1, attrs={"someone@example.org": value}) for n in range(-9, 0)
    ]
    others = [event(n, 0, shop="bob", x=n % 5 / 4, y=n % 2) for n in range(learnt_since + 50)]
    task, store = after(own + others, job), Store()
    store.commit(task)
    loss, before = task.status().reading.running.loss, task.estimator("bob").state()["model"]
    key = np.int64(column_key("attrs.someone@example.org"))
    traces = b"someone@example.org", np.float64(value).tobytes(), key.tobytes()
    assert sum(trace in b"".join(store.values()) for trace in traces) >= 2 + (not learnt_since)
    task.forget("alice")
    store.commit(task)
    assert not any(trace in b"".join(store.values()) for trace in traces)
    task = store.restore(job)
    assert task.status().reading.running.loss == loss
    assert checkpoint.encode(task.estimator("bob").state()["model"]) == checkpoint.encode(before)
    assert task.schema.state().keys() == (set() if kind == "experts" else {"x"})
    feed(task, [row | {"id": row["id"] + 10**6} for row in others])
    assert np.isfinite(task.status().reading.regret.estimate)
