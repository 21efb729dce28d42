"""`export`, `restore` and `forget`. The runbook's recipes run with the manual's other pages."""

import msgspec
import pytest

from ocostream.errors import CheckpointError, InputError
from ocostream.stream import Task
from ocostream_connectors import kafka
from ocostream_connectors.kafka.admin import rewrite
from ocostream_connectors.kafka.clients.interface import BrokerError
from tests.cli.commands import refusal, succeeds
from tests.kafka.rig import (
    KEYED,
    KEYED_LATE,
    PLAIN,
    backtest,
    clicks,
    messages,
    wait_for,
    weights,
)
from tests.kafka.test_follower import followed


def exported(rig, name="export.ckpt"):
    succeeds("export", rig.config(), rig.folder / name)
    return rig.folder / name


def test_a_live_export_restores_to_an_unbroken_run(rig_for):
    rig = rig_for(KEYED_LATE, partitions=2)
    batches = messages(KEYED_LATE, clicks(600), rows=300)
    rig.produce(batches[:1])
    with rig.serving():
        wait_for(lambda: rig.committed() == len(batches[0].rows))
        rig.settle()
        path = exported(rig)
        assert "are running" in refusal("restore", rig.config(), path, "--yes")
    assert "add --yes" in refusal("restore", rig.config(), path)
    assert "12 keys" in succeeds("restore", rig.config(), path, "--yes").out
    assert len(succeeds("inspect", path, "--json").json()["keys"]) == 12
    rig.produce(batches[1:])
    rig.serve()
    rig.assert_equals_backtest(batches)


def test_a_challenger_is_promoted_and_each_event_predicted_once(rig_for):
    rig, batches = rig_for(PLAIN), messages(PLAIN, clicks(600), rows=200)
    columns = msgspec.structs.replace(PLAIN.columns, ignore=(*PLAIN.columns.ignore, "page"))
    shadow = rig_for(msgspec.structs.replace(PLAIN, columns=columns), events=rig.topics.events)
    rig.produce(batches[:1])
    rig.serve()
    rig.produce(batches[1:2])
    shadow.serve()  # it is ahead
    rig.job = msgspec.structs.replace(rig.job, columns=columns)
    kafka.restore(rig.job, rig.settings, path := exported(shadow))
    rig.produce(batches[2:])
    rig.serve()
    task = Task(rig.job, path)
    expected = [row for b in batches[1:] for row in task.process(b.rows).predictions.to_pylist()]
    assert rig.predictions() == backtest(PLAIN, batches[:1])[1] + expected


def test_a_backup_replaces_a_lost_state_topic(rig_for):
    rig, batches = rig_for(PLAIN), messages(PLAIN, clicks(200), rows=100)
    rig.produce(batches[:1])
    rig.serve()
    path = exported(rig)
    rig.settings = msgspec.structs.replace(rig.settings, state=f"{rig.job.name}-empty")
    kafka.restore(rig.job, rig.settings, path)
    rig.produce(batches[1:])
    rig.serve()
    rig.assert_equals_backtest(batches)


def test_a_model_that_does_not_fit_changes_nothing(rig_for):
    rig = rig_for(PLAIN)
    assert "no stored state" in refusal("export", rig.config(), rig.folder / "none.ckpt")
    rig.produce(messages(PLAIN, clicks(50)))
    rig.serve()
    before, path = len(rig.read(rig.topics.state)), rig.folder / "other.ckpt"
    columns = msgspec.structs.replace(PLAIN.columns, target="a")
    Task(other := msgspec.structs.replace(rig.job, columns=columns)).save(path)
    assert "columns.target" in refusal("restore", rig.config(), path, "--yes")
    with pytest.raises(CheckpointError, match="stored state belongs to another job"):
        kafka.restore(other, rig.settings, path)
    with pytest.raises(CheckpointError, match="belongs to another job"):
        kafka.reset(other, rig.settings, keep_model=True)
    path.write_bytes(path.read_bytes()[:-9])
    assert "truncated" in refusal("restore", rig.config(), path, "--yes")
    assert "no `key`" in refusal("forget", rig.config(), "--key", "u1", "--yes")
    assert "also an input" in refusal("export", rig.config(), rig.config())
    assert len(rig.read(rig.topics.state)) == before


def test_a_key_is_forgotten_by_the_topic_and_by_followers(rig_for):
    rig = rig_for(KEYED_LATE, partitions=2)
    rig.produce(messages(KEYED_LATE, clicks(400))[:1])
    rig.serve()
    before = weights(*rig.tasks())
    with kafka.Follower(rig.job, rig.settings) as follower:
        assert followed(follower) == before
        succeeds("forget", rig.config(), "--key", "u11", "--yes")
        del before["u11"]
        assert followed(follower) == weights(*rig.tasks()) == before
    latest = {(m.partition(), m.key()): m.value() or b"" for m in rig.read(rig.topics.state)}
    assert not any(value for (_, key), value in latest.items() if key.startswith(b"journal"))
    assert [b"\xa3" + key in b"".join(latest.values()) for key in (b"u10", b"u11")] == [True, False]
    assert "no model for the key" in refusal("forget", rig.config(), "--key", "u11", "--yes")


def test_a_restore_that_dies_before_its_commit_leaves_the_old_state(rig_for, client, monkeypatch):
    rig, batches = rig_for(KEYED, client=client, partitions=2), messages(KEYED, clicks(200), 100)
    rig.produce(batches[:1])
    rig.serve()
    Task(rig.job).save(path := rig.folder / "blank.ckpt")
    before, open_writer = weights(*rig.tasks()), rewrite.open_writer

    def dying_writer(*arguments):
        writer = open_writer(*arguments)
        writer.commit = lambda _: (_ for _ in ()).throw(BrokerError("killed"))
        return writer

    monkeypatch.setattr(rewrite, "open_writer", dying_writer)
    with pytest.raises(InputError, match="killed"):  # with every record sent, and none aborted
        kafka.restore(rig.job, rig.settings, path)
    assert weights(*rig.tasks()) == before
    rig.produce(batches[1:])
    rig.serve()
    rig.assert_equals_backtest(batches)
