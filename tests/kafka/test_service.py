"""The service gives what the backtest gives, however the messages travel."""

import json
import re
import urllib.request

import numpy as np
import pyarrow as pa
import pytest
from kafka import KafkaProducer
from river import datasets

from ocostream.stream import Batch, Columns, Job, Labels, Listener, Task
from ocostream_connectors import prometheus
from ocostream_connectors.kafka.admin.producing import partition_of
from tests.kafka.broker import HOST, free_port
from tests.kafka.rig import (
    KEYED,
    KEYED_LATE,
    LATE,
    PLAIN,
    backtest,
    clicks,
    messages,
    wait_for,
    weights,
)


def test_shuttle_is_served_as_in_the_backtest_and_shows_in_metrics(rig_for, client):
    rows = [{"id": i, **x, "anomaly": y} for i, (x, y) in enumerate(datasets.Shuttle())]
    rig = rig_for(Job(columns=Columns(target="anomaly", id="id")), client=client)
    batches = [Batch(pa.RecordBatch.from_pylist(rows))]
    assert rig.produce(batches) == (len(rows), 0)
    address = f"{HOST}:{free_port()}"

    def scrape(name):
        page = urllib.request.urlopen(f"http://{address}/metrics").read().decode()
        found = re.search(rf"^ocostream_{name}{{.*}} (\S+)$", page, re.MULTILINE)
        return found and float(found[1])

    with prometheus.Exporter(rig.job.name, address) as exporter, rig.serving(exporter):
        wait_for(lambda: scrape("examples_total") == len(rows))
        loss, regret = scrape("running_loss"), scrape("regret_estimate")
    rig.assert_equals_backtest(batches)
    reading = backtest(rig.job, batches)[0].status().reading
    assert loss == pytest.approx(reading.running.loss)
    assert regret == pytest.approx(reading.regret.estimate)


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (LATE, {"two_topics": True}),
        (LATE, {"two_topics": True, "format": "arrow"}),
        (KEYED_LATE, {"partitions": 2, "format": "arrow"}),
    ],
    ids=["two topics", "two topics of Arrow", "keyed"],
)
def test_late_labels_give_the_backtest_across_a_restart(rig_for, client, job, options):
    rig = rig_for(job, client=client, **options)
    first, *rest = messages(job, clicks(3000), rows=1500)
    rig.produce([first])
    rig.serve()
    assert sum(task.status().pending for task in rig.tasks()) > 100
    rig.produce(rest)
    rig.serve()
    rig.assert_equals_backtest([first, *rest])


def test_without_a_key_one_model_learns_from_all_partitions_in_time_order(rig_for, client):
    job = Job(columns=Columns(target="y", id="id", time="sent", ignore=("known",)))
    rig, table = rig_for(job, client=client, partitions=3), clicks(900)
    rig.produce()
    for p in range(3):
        rig.send([json.dumps(row).encode() for row in table.to_pylist()[p::3]], partition=p)
    rig.serve()
    rig.assert_equals_backtest(messages(job, table))


def test_every_codec_is_read_and_written(rig_for, client):
    rig, table = rig_for(PLAIN, client=client, compression="zstd"), clicks(500)
    rig.produce()
    for i, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        producer = KafkaProducer(
            bootstrap_servers=rig.address, compression_type=codec, linger_ms=99
        )
        for row in table[100 * i : 100 * i + 100].to_pylist():
            producer.send(rig.topics.events, json.dumps(row).encode())
        producer.close()
    rig.serve()
    rig.assert_equals_backtest(messages(PLAIN, table))


def test_keys_go_where_other_producers_put_them(rig_for):
    rig = rig_for(KEYED, partitions=5)
    rig.produce(messages(KEYED, clicks(100)))
    producer = KafkaProducer(bootstrap_servers=rig.address)
    for user in range(12):
        producer.send(rig.topics.events, b"{}", f"u{user}".encode())
    producer.close()
    homes = {(message.key(), message.partition()) for message in rig.read(rig.topics.events)}
    assert homes == {(key, partition_of(key, 5)) for key in (b"u%d" % u for u in range(12))}


def test_a_warm_start_is_stored_and_then_stored_state_wins(rig_for):
    rig, batches = rig_for(PLAIN), messages(PLAIN, clicks(500))
    trained, _ = backtest(rig.job, batches)
    rig.produce()
    rig.serve(warm_start=trained)
    assert weights(*rig.tasks()) == weights(trained)
    rig.produce(batches)
    rig.serve(warm_start=Task(rig.job))
    expected = Task(rig.job, trained)
    expected.process(batches[0].rows)
    assert weights(*rig.tasks()) == weights(expected)


def test_a_nearly_idle_topic_commits_each_message(rig_for, client):
    class Drops(Listener):
        count = 0

        def on_drop(self, shard):
            self.count += 1

    rig, drops, lags, readiness = rig_for(PLAIN, client=client), Drops(), [], []
    rig.produce()
    with rig.serving(drops, on_lag=lambda _, lag: lags.append(lag), on_ready=readiness.append):
        for i, row in enumerate(clicks(3).to_pylist()):
            rig.send([json.dumps(row).encode()])
            wait_for(lambda i=i: rig.committed() == i + 1)
        lags.clear()
        assert wait_for(lambda: lags) == [0]
        assert drops.count == 0
    assert readiness == [True, False]
    assert len(rig.predictions()) == 3


def test_timeouts_survive_a_restart(rig_for):
    job = Job(columns=LATE.columns, labels=Labels(time="known", wait="1m", on_timeout=False))
    rig = rig_for(job)
    rig.produce()
    # No label is assumed until one has matched.
    rig.send([b'{"id": 0, "sent": 1000, "a": 1}', b'{"id": 0, "known": 1000, "y": true}'])
    rig.send([b'{"id": 1, "sent": 1000, "a": 1}'])
    rig.serve()
    assert (rig.tasks()[0].status().examples, rig.tasks()[0].status().pending) == (0, 2)
    rig.send([b'{"id": %d, "sent": %d, "a": 2}' % (i, 1060 + i) for i in (2, 3, 4)])
    rig.serve()
    status = rig.tasks()[0].status()
    assert (status.examples, status.join.counts["timed_out"], status.pending) == (2, 1, 3)


def test_hold_back_keeps_fast_positives_from_skewing_the_model(rig_for):
    count, random = 12_000, np.random.default_rng(0)
    sent, y = np.arange(count), random.random(count) < 0.025
    known, a = sent + np.where(y, 5, 2000), random.normal(size=count)
    table = pa.table({"id": sent, "sent": sent, "known": known, "a": a, "y": y})
    job = Job(columns=LATE.columns, labels=Labels(time="known", wait=2001, hold_back=True))
    rig = rig_for(job, format="arrow")
    rig.produce(messages(job, table))
    rig.serve()
    served = np.array([prediction["probability"] for prediction in rig.predictions()])
    assert served[:2000].max() <= 0.5
    assert 0.015 < served[3000:].mean() < 0.04


def test_arrow_types_mean_the_same_after_travelling_as_json(rig_for):
    table = clicks(50)
    times = table["sent"].cast(pa.timestamp("s", "UTC"))
    typed = {
        "time": times,
        "day": times.cast(pa.date32()),
        "price": table["a"].cast(pa.decimal128(9, 2), safe=False),
        "single": table["b"].cast(pa.float32()),
        "section": table["page"].dictionary_encode(),
        "flag": pa.array([True, None] * 25),
    }
    rig = rig_for(PLAIN)
    rig.produce(batches := messages(PLAIN, pa.table({"id": table["id"], "y": table["y"], **typed})))
    rig.serve()
    rig.assert_equals_backtest(batches)
