"""Partitions are added, or a key comes to two of them, and nothing is lost or repeated."""

import json

import msgspec
import pytest

from ocostream.stream import Batch, Listener
from ocostream_connectors import kafka, prometheus
from tests.api.client import serving
from tests.cli.commands import refusal, scrape, succeeds
from tests.kafka.rig import (
    KEYED,
    KEYED_LATE,
    LATE,
    PLAIN,
    backtest,
    by_id,
    clicks,
    messages,
    wait_for,
    weights,
)


def send(rig, table, partition):
    rig.send([json.dumps(row).encode() for row in table.to_pylist()], partition=partition)


def grow(rig, topic, count):
    rig.cluster.grow(topic, count)
    wait_for(lambda: rig.cluster.describe([topic])[topic].partitions == count)


def test_without_a_key_new_partitions_are_read_from_their_start(rig_for, client):
    rig, table = rig_for(PLAIN, client=client, partitions=2), clicks(300)
    rig.produce()
    with rig.serving() as worker:
        send(rig, table[:100], 1)
        wait_for(lambda: rig.committed() == 100)
        grow(rig, rig.topics.events, 4)
        send(rig, table[100:200], 3)
        wait_for(lambda: worker.done() or rig.committed() == 200)
    grow(rig, rig.topics.events, 5)
    send(rig, table[200:], 4)
    rig.serve()
    rig.assert_equals_backtest(messages(PLAIN, table))


def test_with_a_key_a_multiple_changes_no_prediction(rig_for):
    rig = rig_for(KEYED_LATE, partitions=2, two_topics=True)
    batches = messages(KEYED_LATE, clicks(900), rows=300)
    rig.produce(batches[:1])
    rig.serve()
    for topic, batch in zip(rig.topics.inputs, batches[1:], strict=False):  # labels grow later
        grow(rig, topic, 4)
        rig.produce([batch])
        rig.serve()
    rig.produce(batches[3:])
    rig.serve()
    rig.assert_equals_backtest(batches)


def test_two_workers_keep_a_shard_each_as_partitions_are_added(rig_for):
    class Shards(Listener):
        def __init__(self):
            self.running = set()

        def on_assign(self, shard, task):
            self.running.add(shard)

        def on_drop(self, shard):
            self.running.discard(shard)

    rig, batches = rig_for(KEYED, partitions=2), messages(KEYED, clicks(400), rows=200)
    one, other = Shards(), Shards()
    rig.produce(batches[:1])
    with rig.serving(one) as worker:
        wait_for(lambda: rig.committed() == 200)
        grow(rig, rig.topics.events, 4)
        rig.produce(batches[1:])
        wait_for(lambda: worker.done() or rig.committed() == 400)
    with rig.serving(one):
        wait_for(lambda: len(one.running) == 2)
        with rig.serving(other):
            wait_for(lambda: len(one.running) == len(other.running) == 1, 30)
    rig.assert_equals_backtest(batches)


def test_a_count_that_is_no_multiple_stops_the_job_until_it_is_one(rig_for):
    rig, batches = rig_for(KEYED_LATE, partitions=2), messages(KEYED_LATE, clicks(600), rows=300)
    rig.produce(batches[:1])
    rig.serve()
    grow(rig, rig.topics.events, 3)
    assert "Raise it to 4 partitions" in refusal("serve", rig.config(), "--until-idle")
    assert "wait for labels" in refusal("reset", rig.config(), "--reshard")
    grow(rig, rig.topics.events, 4)
    rig.produce(batches[1:])
    rig.serve()
    rig.assert_equals_backtest(batches)


def test_resharding_keeps_every_model_and_offset(rig_for):
    rig, batches = rig_for(KEYED, partitions=2), messages(KEYED, clicks(600), rows=300)
    rig.produce(batches[:1])
    rig.serve()
    grow(rig, rig.topics.events, 3)
    rig.produce(batches[1:])
    assert "3 shards" in succeeds("reset", rig.config(), "--reshard").out
    rig.serve()
    task, expected = backtest(rig.job, batches)
    assert by_id(rig.predictions()) == expected
    assert weights(*rig.tasks()) == weights(task)
    assert "more than one shard" not in succeeds("check", rig.config()).err


@pytest.mark.parametrize(("job", "count", "models"), [(PLAIN, 3, 3), (LATE, 4, 2)])
def test_a_model_for_each_partition_loses_no_label(rig_for, job, count, models):
    columns = msgspec.structs.replace(job.columns, key="@partition")
    rig = rig_for(msgspec.structs.replace(job, columns=columns), partitions=2)
    first, *rest = messages(job, clicks(600), rows=300)
    rig.produce([first])
    rig.serve()
    grow(rig, rig.topics.events, count)
    rig.produce(rest)
    rig.serve()
    assert sum(task.status().examples for task in rig.tasks()) == 600
    assert [prediction["id"] for prediction in by_id(rig.predictions())] == list(range(600))
    assert len(weights(*rig.tasks())) == models


def test_a_split_key_is_named_counted_and_loses_nothing(rig_for):
    rig, table = rig_for(KEYED, partitions=2), clicks(501, users=1)
    rig.produce()
    send(rig, table[:1], 0)
    send(rig, table[1:], 1)
    with prometheus.Exporter(rig.job.name, "127.0.0.1:0") as exporter, rig.serving(exporter):
        wait_for(lambda: rig.committed() == 501)
        assert scrape(f"{exporter.url}/metrics")["ocostream_split_keys"] == 1
    rig.settle()
    assert "have a model in each: u0" in succeeds("check", rig.config()).err.replace("'", "")
    backup = rig.folder / "backup.ckpt"
    assert "501 examples" in succeeds("export", rig.config(), backup).out
    assert "501 examples" in succeeds("restore", rig.config(), backup, "--yes").out
    event = clicks(1, users=1, seed=1).drop_columns("y")
    fuller = backtest(rig.job, [*messages(KEYED, table[1:]), Batch(event.to_batches()[0])])[1][-1]
    with kafka.Follower(rig.job, rig.settings) as follower, serving(follower) as api:
        assert follower.catch_up(60)
        assert api.predict(event.to_pylist()[0]) == fuller
        assert api.metric("split_keys") == 1


def test_a_key_that_a_backup_brings_back_is_listed(rig_for):
    rig = rig_for(KEYED, partitions=2)
    rig.produce(messages(KEYED, clicks(200, users=3)))
    rig.serve()
    succeeds("export", rig.config(), backup := rig.folder / "backup.ckpt")
    succeeds("forget", rig.config(), "--key", "u1", "--yes")
    assert "3 keys, with 200 examples" in succeeds("restore", rig.config(), backup, "--yes").out
    facts = succeeds("inspect", rig.config(), "--json").json()
    assert (facts["keys"], facts["examples"]) == (["u0", "u1", "u2"], 200)
    assert backup.stat().st_mode & 0o777 == 0o600
