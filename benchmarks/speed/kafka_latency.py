"""From sending an event to reading its committed prediction, at 1,000 events a second."""

import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.speed.kafka import ONE_MODEL, events
from benchmarks.speed.timing import print_table
from tests.kafka.broker import Broker
from tests.kafka.chaos import said
from tests.kafka.rig import Rig, wait_for

RATE, WARM_UP, MEASURED = 1000, 5000, 30_000


def latencies(rig):
    rig.produce()
    worker = rig.start()
    wait_for(lambda: said(worker, "ready"))
    count = WARM_UP + MEASURED
    values = [json.dumps(row).encode() for batch in events(count) for row in batch.rows.to_pylist()]
    producer = Producer({"bootstrap.servers": rig.address})
    reading = {"group.id": "reader", "isolation.level": "read_committed"}
    with closing(Consumer({"bootstrap.servers": rig.address, **reading})) as consumer:
        consumer.assign([TopicPartition(rig.topics.predictions, 0, OFFSET_BEGINNING)])
        # Each event is timed from when it was due, so a stall here cannot hide one there.
        due, seconds, sent = time.perf_counter() + np.arange(count) / RATE, [], 0
        while len(seconds) < count:
            assert worker.poll() is None, worker.log.read_text()
            while sent < count and due[sent] <= time.perf_counter():
                producer.produce(rig.topics.events, values[sent])
                sent += 1
            producer.poll(0)
            for message in consumer.consume(1000, 0.002):
                seconds.append(time.perf_counter() - due[json.loads(message.value())["id"]])
    return seconds[WARM_UP:]


def main():
    lines = []
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for client in ("kafka-python", "confluent"):
            with closing(Rig(broker.address, ONE_MODEL, Path(folder), client=client)) as rig:
                percentiles = np.percentile(latencies(rig), [50, 99, 100])
            lines.append([client, *(round(1000 * seconds) for seconds in percentiles)])
    print_table(["Client", "Median ms", "99th percentile ms", "Longest ms"], lines)


if __name__ == "__main__":
    main()
