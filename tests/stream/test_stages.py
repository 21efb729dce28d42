"""A new stage needs one file and one line, and then works wherever a model does."""

import numpy as np
import pytest

import ocostream
from ocostream import checkpoint
from ocostream.errors import CheckpointError
from ocostream.stream import Task
from ocostream.stream.scoring import Scorer
from tests.stream.mean_error import MeanErrorStage, add_stage
from tests.stream.rig import Store, batch_of, event, feed, joining, label, unruly_messages

JOB, MESSAGES = joining("shop"), unruly_messages(0, 600)
HALF = len(MESSAGES) // 2


def test_a_stage_learns_a_late_label_from_what_its_event_was_served(monkeypatch):
    add_stage(monkeypatch)
    task, store = Task(joining()), Store()
    feed(task, [event(1, 0, y=True), event(2, 0, y=True, x=2.0)])
    served = feed(task, [event(3, 0)]).predictions.to_pylist()[0]
    feed(task, [event(4, 0, y=False, x=3.0)])
    before = feed(task, [event(5, 0)]).predictions["mean_error"][0].as_py()
    store.commit(task)
    after = feed(store.restore(None), [label(3, 1), event(6, 1)]).predictions["mean_error"][0]
    assert after.as_py() == pytest.approx((3 * before + 1 - served["probability"]) / 4)


def test_its_column_is_the_same_in_a_task_a_checkpoint_and_the_scorer(monkeypatch, tmp_path):
    add_stage(monkeypatch)
    task, path, asked = Task(JOB), tmp_path / "task.ckpt", event(0, 0, shop="shop 3")
    feed(task, MESSAGES[:HALF])
    task.forget("shop 1")
    task.save(path)
    [expected] = task.score(batch_of([asked])).predictions.to_pylist()
    assert expected["mean_error"] != 0
    assert Scorer([Task.load(path)]).score([asked]) == [expected]
    assert Scorer([ocostream.load(path, "shop 3")]).score([asked]) == [expected]
    rest = MESSAGES[HALF:]
    assert feed(Task.load(path), rest).predictions == feed(task, rest).predictions


def test_a_job_stored_without_the_stage_gains_it_and_keeps_its_waiting_events(monkeypatch):
    feed(task := Task(JOB), MESSAGES[:HALF])
    parts, expected = task.parts(), feed(task, MESSAGES[HALF:]).predictions
    add_stage(monkeypatch)
    served = feed(Task.restore(JOB, parts), MESSAGES[HALF:]).predictions
    assert served.drop_columns("mean_error") == expected
    assert np.isfinite(served["mean_error"]).all()


def test_a_stage_cannot_write_an_earlier_one_s_column(monkeypatch):
    add_stage(monkeypatch)
    monkeypatch.setattr(MeanErrorStage, "run", lambda _, b, *span: b[0].columns.prediction.fill(0))
    with pytest.raises(ValueError, match="read-only"):
        feed(Task(JOB), MESSAGES)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("job", {"@": "job/3", "unheard_of": 1}),
        ("progress", {"rules": checkpoint.LEARNING_RULES + 1}),
        ("prototype", {"@": "estimator/3"}),
    ],
)
def test_state_from_a_newer_release_is_refused_as_such(part, change):
    parts = Task(JOB).parts()
    with pytest.raises(CheckpointError, match=r"newer release; upgrade ocostream"):
        Task.restore(JOB, parts | {part: parts[part] | change})
