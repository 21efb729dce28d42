"""Both clients keep the reader's and writer's promises, where their own defaults would not."""

import random
import signal
import threading
import time
from contextlib import closing

import pytest
from kafka import KafkaProducer
from kafka.producer.sender import Sender
from kafka.producer.transaction_manager import TransactionManager

from ocostream.errors import InputError
from ocostream_connectors.kafka.clients.connection import within
from ocostream_connectors.kafka.clients.interface import BrokerError, Partition
from ocostream_connectors.kafka.clients.opening import open_reader, open_writer
from ocostream_connectors.kafka.worker.membership import Membership
from tests.kafka.rig import PLAIN, wait_for


@pytest.fixture
def rig(rig_for, client):
    rig = rig_for(PLAIN, client=client)
    rig.produce()
    rig.partition = Partition(rig.topics.events, 0)
    return rig


def transaction(rig, value):
    writer = open_writer(rig.settings, rig.job.name, 0)
    writer.begin()
    writer.send(rig.partition, [value])
    writer.flush()
    return writer


def test_a_fenced_writer_cannot_commit_a_send_in_flight(rig):
    with closing(transaction(rig, b"old")) as old, closing(transaction(rig, b"new")) as new:
        with pytest.raises(BrokerError):
            old.send(rig.partition, [b"older"])
            old.commit({rig.partition: 7})
        new.commit({rig.partition: 1})
    wait_for(lambda: rig.committed() == 1)
    assert [message.value() for message in rig.read(rig.topics.events)] == [b"new"]


def test_the_reader_skips_aborted_messages_and_moves_past_markers(rig):
    transaction(rig, b"aborted").close()
    with closing(transaction(rig, b"kept")) as writer:
        writer.commit({rig.partition: 0})
    values = []

    def position():
        polled = reader.poll(0.05, 10)
        values.extend(value for messages in polled for value in messages.values)
        return polled and polled[-1].position

    with closing(open_reader(rig.settings, rig.job.name, {rig.partition: 0})) as reader:
        wait_for(lambda: position() == 4)
    assert values == [b"kept"]


def test_a_held_partition_resumes_where_it_was(rig):
    rig.send([b"%d" % i for i in range(100)])
    offsets = []

    def read():
        offsets.extend(offset for messages in reader.poll(0.05, 10) for offset in messages.offsets)
        return len(offsets)

    with closing(open_reader(rig.settings, rig.job.name, {rig.partition: 0})) as reader:
        before = wait_for(read)
        reader.hold([rig.partition])
        assert read() == before
        reader.hold([])
        wait_for(lambda: read() >= 100)
    assert offsets == list(range(100))


@pytest.mark.parametrize("codec", [None, "gzip", "zstd"])
def test_reading_may_start_and_pause_within_a_batch(rig, codec):
    draw = random.Random(0)

    def cell():
        return draw.choice([None, draw.randbytes(draw.choice([0, 1, 63, 64, 200, 9000]))])

    sent = [(n, draw.randrange(1, 2**40), cell(), cell() or b"") for n in range(300)]
    producer = KafkaProducer(
        bootstrap_servers=rig.address, compression_type=codec, linger_ms=500, batch_size=200_000
    )
    for n, stamp, key, value in sent:
        headers = [("trace", b"7")] * (n % 3)
        producer.send(rig.topics.events, value, key, headers, timestamp_ms=stamp)
    producer.close()
    read = []

    def has_all():
        for found in reader.poll(0.05, 70):
            assert len(found.offsets) <= 70
            read.extend(zip(found.offsets, found.stamps, found.keys, found.values, strict=True))
        return len(read) >= 295

    with closing(open_reader(rig.settings, rig.job.name, {rig.partition: 5})) as reader:
        wait_for(has_all)
    assert read == sent[5:]


def test_a_poll_unpacks_little_more_than_it_returns(rig_for):
    rig = rig_for(PLAIN)
    rig.produce()
    partition = Partition(rig.topics.events, 0)
    for _ in range(20):
        rig.send([b"alike" * 100] * 100)
    with closing(open_reader(rig.settings, rig.job.name, {partition: 0})) as reader:
        [messages] = wait_for(lambda: reader.poll(0.05, 250))
        assert len(messages.offsets) == 250
        assert sum(len(rest.offsets) for rest in reader._fetched.values()) < 100


def test_the_broker_s_own_times_are_read_where_it_sets_them(rig):
    partition, before = Partition(rig.topics.predictions, 0), time.time()
    rig.cluster.create(partition.topic, 1, {"message.timestamp.type": "LogAppendTime"})
    producer = KafkaProducer(bootstrap_servers=rig.address)
    producer.send(partition.topic, b"{}", timestamp_ms=7)
    producer.close()
    with closing(open_reader(rig.settings, rig.job.name, {partition: 0})) as reader:
        [messages] = wait_for(lambda: reader.poll(0.05, 1))
    assert messages.stamps[0] >= int(1000 * before)


def test_an_oversized_send_is_never_swallowed(rig):
    with closing(transaction(rig, b"small")) as writer, pytest.raises(InputError, match="refused"):
        writer.send(rig.partition, [bytes(2 << 20)])


def test_an_offset_out_of_range_raises_and_does_not_skip(rig):
    with (
        closing(open_reader(rig.settings, rig.job.name, {rig.partition: 5})) as reader,
        pytest.raises(BrokerError),
    ):
        wait_for(lambda: reader.poll(0.05, 10), seconds=20)


def test_a_call_that_never_returns_is_abandoned():
    never = threading.Event()
    with pytest.raises(BrokerError, match="no answer"):
        within(0.01, never.wait)
    never.set()


def test_messages_that_fill_many_batches_arrive_in_order(rig):
    values = [b"%d" % i * 200 for i in range(3000)] + [None, b""]
    keys = [b"%d" % i for i in range(len(values))]
    rig.send(values, keys=keys)
    arrived = [(message.key(), message.value()) for message in rig.read(rig.topics.events)]
    assert arrived == list(zip(keys, values, strict=True))


def test_a_batch_that_the_broker_refuses_fails_the_commit(rig):
    rig.cluster.create(rig.topics.predictions, 1, {"max.message.bytes": "2000"})
    with closing(transaction(rig, b"small")) as writer, pytest.raises(InputError, match="refused"):
        writer.send(Partition(rig.topics.predictions, 0), [b"small", random.randbytes(5000)])
        writer.commit({rig.partition: 1})


@pytest.mark.parametrize(
    ("owner", "name"), [(TransactionManager, "_supports_epoch_bump"), (Sender, "_can_split")]
)
def test_a_guard_whose_private_target_has_gone_fails_loudly(rig_for, monkeypatch, owner, name):
    rig = rig_for(PLAIN)
    monkeypatch.delattr(owner, name)
    with pytest.raises(RuntimeError, match=f"kafka-python .* has no {owner.__name__}.{name}"):
        open_writer(rig.settings, rig.job.name, 0)


def test_headers_are_read_when_they_are_asked_for(rig):
    producer = KafkaProducer(bootstrap_servers=rig.address)
    producer.send(rig.topics.events, b"{}", headers=[("trace", b"7")])
    producer.close()
    with closing(open_reader(rig.settings, rig.job.name, {rig.partition: 0}, True)) as reader:
        [messages] = wait_for(lambda: reader.poll(0.05, 1))
    assert messages.between(0, 1).headers == [[("trace", b"7")]]


def test_a_member_does_not_spin_while_its_heartbeat_goes_unanswered(rig_for, broker, monkeypatch):
    rig, waits_ms = rig_for(PLAIN, session_timeout=60.0), []
    rig.produce()
    with Membership(rig.settings, rig.job.name) as member:
        wait_for(lambda: member.partitions)
        fetcher, heartbeat = member._consumer._fetcher, member._consumer._coordinator.heartbeat
        fetch = fetcher.fetch_records

        def noting(*arguments, **options):
            waits_ms.append(options["timeout_ms"])
            return fetch(*arguments, **options)

        wait_for(member._consumer._subscription.has_all_fetch_positions)
        wait_for(lambda: heartbeat.last_receive > 0)
        broker.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: time.monotonic() - heartbeat.last_send > 1)
            monkeypatch.setattr(fetcher, "fetch_records", noting)
            wait_for(lambda: len(waits_ms) >= 10)
        finally:
            broker.process.send_signal(signal.SIGCONT)
    assert max(waits_ms[:10]) > 0


def test_a_slow_join_for_new_metadata_is_finished(rig_for, monkeypatch):
    rig = rig_for(PLAIN)
    rig.produce()
    with Membership(rig.settings, rig.job.name) as member:
        wait_for(lambda: member.partitions)
        group, assigned_at = member._consumer._coordinator, []
        wait_for(lambda: group.heartbeat.last_receive > 0)
        assign = group._perform_assignment

        def slowly(*arguments):
            assignment = assign(*arguments)
            time.sleep(0.3)
            assigned_at.append(time.monotonic())
            return assignment

        monkeypatch.setattr(group, "_perform_assignment", slowly)
        group._assignment_snapshot = {}
        wait_for(lambda: assigned_at and group.heartbeat.last_send > assigned_at[-1], seconds=15)


def test_a_writer_opens_with_the_longest_timeout_that_a_config_allows(rig):
    rig.variant(timeout=300.0).send([b"{}"])
    assert len(rig.read(rig.topics.events)) == 1
