"""No job takes, changes or shows what is another's: its name, its state or its output topics."""

import json
import threading
from contextlib import closing

import msgspec
import pytest

from ocostream.stream import Listener, Model, Task
from ocostream_connectors import kafka
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.clients.opening import open_writer
from tests.cli.commands import Background, refusal, succeeds
from tests.kafka.rig import KEYED, KEYED_LATE, PLAIN, backtest, clicks, messages, wait_for, weights
from tests.kafka.test_state import served
from tests.prometheus.server import fetch


class Takeovers(Listener):
    count = 0

    def on_assign(self, shard, task):
        self.count += 1


def predicting(job, target):
    return msgspec.structs.replace(job, columns=msgspec.structs.replace(job.columns, target=target))


def changes(rig):
    Task(rig.job).save(blank := rig.folder / "blank.ckpt")
    config = rig.config()
    return [
        ("serve", config, "--until-idle"),
        ("check", config),
        ("reset", config, "--yes"),
        ("reset", config, "--keep-model"),
        ("restore", config, blank, "--yes"),
        ("forget", config, "--key", "u1", "--yes"),
    ]


def delete_group(rig):
    with rig.admin() as admin:
        admin.delete_groups([rig.job.name])
    assert rig.committed() == 0


@pytest.mark.parametrize("differs", ["events", "target"])
def test_a_second_job_of_the_same_name_is_told_so_and_changes_nothing(rig_for, differs):
    first = rig_for(KEYED)
    batches, own = served(first), {"rejects": f"{first.job.name}-other-rejects"}
    if differs == "events":
        second = first.variant(events=f"{first.job.name}-others", **own)
        second.produce(batches)
    else:
        second = first.variant(predicting(KEYED, "page"), **own)
    before, config = second.footprint(), second.config()
    reads = [("export", config, second.folder / "out.ckpt"), ("inspect", config)]
    for command in (*changes(second), *reads, ("api", config, "--listen", "127.0.0.1:0")):
        message = refusal(*command)
        assert "is taken" in message and "reset" not in message
    assert second.footprint() == before
    first.assert_equals_backtest(batches)


@pytest.mark.parametrize("damage", [b"progress#0", b"manifest", "all"])
def test_damaged_state_is_still_its_owners_who_can_restore_it(rig_for, damage):
    first, batches = rig_for(KEYED), messages(KEYED, clicks(200), rows=100)
    first.produce(batches[:1])
    first.serve()
    succeeds("export", first.config(), backup := first.folder / "backup.ckpt")
    if damage == "all":
        first.delete(first.topics.state)
        wait_for(lambda: not first.cluster.describe([first.topics.state]))
    else:
        first.send([b"junk"], first.topics.state, keys=[damage])
    elsewhere = first.variant(events=f"{first.job.name}-others")
    elsewhere.produce()
    for second in (elsewhere, first.variant(predicting(KEYED, "page"))):
        assert "is taken" in refusal("reset", second.config(), "--yes")
    message = refusal("serve", first.config(), "--until-idle")
    assert message.index("restore") < message.index("reset")
    succeeds("restore", first.config(), backup, "--yes")
    first.produce(batches[1:])
    first.serve()
    first.assert_equals_backtest(batches)


def test_a_job_moves_to_another_topic_with_its_models_and_waiting_events(rig_for):
    old, batches = rig_for(KEYED_LATE, partitions=2), messages(KEYED_LATE, clicks(600), rows=300)
    old.produce(batches[:1])
    old.serve()
    new = old.variant(events=f"{old.job.name}-moved")
    new.produce(batches[1:])
    assert "is taken" in refusal("reset", new.config(), "--moved-from", "mistyped")
    succeeds("reset", new.config(), "--moved-from", old.topics.events)
    new.serve()
    new.assert_equals_backtest(batches)


def test_a_reset_under_the_old_config_frees_the_name_for_a_new_target(rig_for):
    old = rig_for(PLAIN)
    served(old)
    succeeds("reset", old.config(), "--yes", "--to", "latest")
    new = old.variant(msgspec.structs.replace(predicting(PLAIN, "a"), model=Model("regression")))
    served(new, 50)
    assert new.tasks()[0].status().examples == 50


@pytest.mark.parametrize("role", ["predictions", "rejects", "state"])
def test_a_challenger_that_shares_an_output_is_refused_before_any_message(rig_for, client, role):
    first, takeovers = rig_for(PLAIN, client=client), Takeovers()
    first.produce()
    second = first.variant(name=f"{first.job.name}-b", **{role: getattr(first.topics, role)})

    def assert_refused():
        for command in changes(second)[:5]:
            assert f"the job '{first.job.name}'" in refusal(*command)
        assert second.cluster.describe(set(second.topics) - set(first.topics)) == {}

    with first.serving(takeovers):
        wait_for(lambda: first.cluster.group_offsets(first.job.name))
        first.settle()
        assert_refused()
    assert_refused()
    assert takeovers.count == 1


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_every_answer_names_its_job_even_once_its_group_has_expired(rig_for, client, format):
    first = rig_for(KEYED, client=client, format=format)
    topics = {role: getattr(first.topics, role) for role in ("predictions", "rejects", "state")}
    accented = first.variant(name=f"{first.job.name}-café", **topics)
    first.produce()
    if client == "confluent":
        assert "ASCII" in refusal("serve", accented.config(), "--until-idle")
    else:
        first = accented
    first.send([b"junk"])
    served(first, 2000)
    answers = first.read(first.topics.predictions) + first.read(first.topics.rejects)
    assert {tuple(m.headers() or ()) for m in answers} == {
        (("ocostream-job", first.job.name.encode()),)
    }
    with closing(open_writer(first.settings, first.job.name, 0)) as killed:
        killed.begin()
        killed.send(Partition(first.topics.predictions, 0), [b"{}"] * 40)
        killed.flush()
    open_writer(first.settings, first.job.name, 0).close()
    delete_group(first)
    second = first.variant(
        name=f"{first.topics.events}-b",
        predictions=first.topics.predictions,
        rejects=None,
        state=None,
    )
    assert f"the job {first.job.name!r}" in refusal("check", second.config())
    first.serve()


def test_a_topic_with_no_headers_stays_with_the_job_that_has_state(rig_for):
    first = rig_for(PLAIN)
    served(first)
    first.send([json.dumps({"id": -1}).encode()], first.topics.predictions)
    delete_group(first)  # so it has left no more traces than release 0.2 did
    second = first.variant(name=f"{first.job.name}-b", predictions=first.topics.predictions)
    assert "another job or program" in refusal("serve", second.config(), "--until-idle")
    served(first)
    assert len(first.predictions()) == 401


def test_a_worker_that_would_drop_waiting_events_never_joins(rig_for):
    rig, takeovers = rig_for(KEYED_LATE, partitions=2), Takeovers()
    rig.produce(batches := messages(KEYED_LATE, clicks(600), rows=300)[:1])
    careless = rig.variant(
        msgspec.structs.replace(KEYED_LATE, labels=None, model=Model(threshold=0.2))
    )
    with rig.serving(takeovers):
        wait_for(lambda: rig.committed() == len(batches[0].rows))
        rig.settle()
        message = refusal("serve", careless.config(), "--until-idle")
        assert "--pending" in message and "reset" not in message
        assert "are running" in refusal("forget", careless.config(), "--pending", "--yes")
        assert (takeovers.count, rig.cluster.members(rig.job.name)) == (2, 1)
    rig.assert_equals_backtest(batches)
    learnt, waiting = weights(*rig.tasks()), sum(task.status().pending for task in rig.tasks())
    assert "--pending" in refusal("reset", careless.config(), "--keep-model")
    assert "--yes" in refusal("forget", careless.config(), "--pending")
    assert f"Dropped {waiting} " in succeeds("forget", careless.config(), "--pending", "--yes").out
    careless.serve()
    assert weights(*careless.tasks()) == learnt and waiting > 100


def test_a_rolling_restart_to_a_new_threshold_keeps_the_waiting_events(rig_for):
    old, batches = rig_for(KEYED_LATE, partitions=2), messages(KEYED_LATE, clicks(600), rows=300)
    new = old.variant(msgspec.structs.replace(KEYED_LATE, model=Model(threshold=0.2)))
    stop_old, takeovers = threading.Event(), Takeovers()
    old.produce(batches[:1])
    with old.serving(stop=stop_old):
        wait_for(lambda: old.committed() == len(batches[0].rows))
        with new.serving(takeovers):
            wait_for(lambda: takeovers.count)
            old.produce(batches[1:])
            stop_old.set()
            wait_for(lambda: old.committed() == 1200)
    new.settle()
    assert len(new.predictions()) == 600
    assert weights(*new.tasks()) == weights(backtest(new.job, batches)[0])


def test_workers_show_one_fingerprint_until_their_settings_differ(rig_for):
    def fingerprint(worker):
        url = json.loads(worker.wait_for('"event":"ready"'))["metrics"]
        with fetch(url) as page:
            return [line for line in page if line.startswith(b"ocostream_config_info")]

    rig = rig_for(PLAIN)
    served(rig)
    other = rig.variant(msgspec.structs.replace(PLAIN, model=Model(threshold=0.2)))
    configs = [each.config() for each in (rig, rig.variant(client="confluent"), other)]
    shown = []
    for config in configs:
        with Background("serve", config, "--listen", "127.0.0.1:0") as worker:
            shown.append(fingerprint(worker))
            assert worker.stop() == 0
    assert shown[0] == shown[1] != shown[2]


def test_a_follower_never_answers_from_another_jobs_state(rig_for):
    first = rig_for(PLAIN)
    served(first)
    with kafka.Follower(predicting(first.job, "page"), first.settings) as follower:
        with pytest.raises(ValueError, match="is taken"):
            follower.catch_up(60)
        assert follower.scorer is None
