"""Brokers that are old, strict, hung or at fault."""

import json
import socket
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, errors

from ocostream.errors import InputError
from ocostream.stream import Listener
from ocostream_connectors import kafka
from ocostream_connectors.kafka import markers
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.clients.opening import open_reader, open_writer
from ocostream_connectors.kafka.topology import Topology
from tests.kafka.broker import HOST, OLDEST, Broker
from tests.kafka.rig import KEYED_LATE, PLAIN, Rig, clicks, messages, wait_for


@pytest.fixture(scope="module")
def old_broker(broker, tmp_path_factory):
    """It has no topic ids, the usual least session timeout, and a short limit on transactions."""
    old = Broker(tmp_path_factory.mktemp("old-broker"), version=OLDEST)
    old.overrides = {"group.min.session.timeout.ms": 6000, "transaction.max.timeout.ms": 60_000}
    with old:
        yield old


def test_the_oldest_broker_works_within_its_limits(old_broker, client, tmp_path):
    rig = Rig(old_broker.address, KEYED_LATE, tmp_path, client=client, session_timeout=6.0)
    with closing(rig):
        for batch in (batches := messages(KEYED_LATE, clicks(400), rows=400)):
            rig.produce([batch])
            rig.serve()
        kafka.check(rig.job, rig.settings)
        rig.assert_equals_backtest(batches)


def test_a_session_timeout_that_the_broker_refuses_is_named(old_broker, tmp_path):
    with closing(Rig(old_broker.address, PLAIN, tmp_path, session_timeout=3.0)) as rig:
        rig.produce()
        with pytest.raises(InputError, match=r"`session_timeout`.*group\.min\.session"):
            rig.serve()


def test_the_state_topic_asks_for_less_where_a_policy_refuses(rig_for, monkeypatch):
    create, asked = KafkaAdminClient.create_topics, []

    def under_a_policy(admin, topics, **options):
        [configs] = (topic["configs"] for topic in topics.values())
        if "segment.ms" in configs or int(configs.get("segment.bytes", 1 << 30)) < 50 << 20:
            raise errors.PolicyViolationError("out of range")
        asked.append(configs)
        return create(admin, topics, **options)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", under_a_policy)
    rig = rig_for(PLAIN)
    rig.produce()
    rig.serve()
    assert "segment.bytes" in asked[-1]
    assert rig.cluster.cleanup_policy(rig.topics.state) == "compact"


def test_a_worker_starts_though_one_broker_hangs(rig_for, broker, client):
    with socket.create_server((HOST, 0)) as hung:  # it takes connections, and never answers
        rig = rig_for(
            PLAIN, client=client, brokers=(f"{HOST}:{hung.getsockname()[1]}", broker.address)
        )
        rig.produce(batches := messages(PLAIN, clicks(50)))
        rig.serve()
    rig.assert_equals_backtest(batches)


def test_interleaved_partitions_come_as_one_run_each(rig_for, client):
    rig = rig_for(PLAIN, client=client, partitions=4)
    rig.produce()
    partitions = [Partition(rig.topics.events, p) for p in range(4)]
    with closing(open_reader(rig.settings, rig.job.name, dict.fromkeys(partitions, 0))) as reader:
        reader.poll(0.5, 1000)
        with closing(open_writer(rig.settings)) as writer:
            for turn in range(20):
                writer.send(partitions[turn % 4], [b"{}"])
                writer.flush()
        polls = []
        wait_for(
            lambda: (
                polls.append(reader.poll(0.05, 1000))
                or sum(len(m.values) for p in polls for m in p) == 20
            )
        )
    assert all(len(poll) == len({m.partition for m in poll}) for poll in polls)


def test_lag_counts_every_partitions_messages_until_they_are_processed(rig_for, client):
    class First(Listener):
        def on_batch(self, task, batch, outcome, seconds):
            before.append(lags[-1] if len(batch.rows) else None)

    rig, lags, before = rig_for(PLAIN, client=client, partitions=4), [None], []
    rig.produce()
    for p in range(4):
        rig.send([json.dumps(row).encode() for row in clicks(50).to_pylist()], partition=p)
    rig.serve(First(), on_lag=lambda _, lag: lags.append(lag))
    assert next(filter(None, before)) == 200


def test_a_commit_that_the_broker_left_open_stops_the_service(rig_for, monkeypatch):
    """The transaction is really open. Only the coordinator's word that it is over is made up."""
    rig, describe = rig_for(PLAIN), Cluster.transaction
    rig.produce()
    topology = Topology.discover(rig.cluster, rig.job, rig.settings).with_outputs(rig.cluster)
    monkeypatch.setattr(markers, "_DOUBT_SECONDS", 0.1)
    with closing(open_writer(rig.settings, rig.job.name, 0)) as writer:
        writer.begin()
        writer.send(Partition(rig.topics.predictions, 0), [b"{}"])
        writer.flush()
        markers.await_markers(rig.cluster, topology, 0, topology.outputs(0))
        monkeypatch.setattr(
            Cluster, "transaction", lambda *name: describe(*name)._replace(state="CompleteCommit")
        )
        with pytest.raises(InputError, match=f"open in {rig.topics.predictions}/0 .KAFKA-20734"):
            markers.await_markers(rig.cluster, topology, 0, topology.outputs(0))
