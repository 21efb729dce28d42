"""Live traffic, sent a message at a time, with the delay of each committed prediction."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from ocostream_connectors.kafka.admin.producing import partition_of
from tests.kafka.rig import wait_for


class Traffic:
    """Sends `rows` at `rate` a second while its block lasts, and then waits for their predictions.

    Each event is timed from when it was due, so a stall here cannot hide one in the service.
    """

    def __init__(self, rig, rows, rate, is_event=lambda row: True):
        self.sent, self.due, self.delays = 0, {}, {}
        self._rig, self._rows, self._rate, self._is_event = rig, rows, rate, is_event
        self._sending, self._reading = threading.Event(), threading.Event()
        self._pool = ThreadPoolExecutor(2)
        self._options = {"bootstrap.servers": rig.address, "log_level": 0}
        self._options |= {"reconnect.backoff.max.ms": 500, "socket.timeout.ms": 5000}
        self._options |= {"topic.metadata.refresh.interval.ms": 2000}

    def __enter__(self):
        self._sending.set()
        self._reading.set()
        assigned = threading.Event()
        self._reader = self._pool.submit(self._read, assigned)
        assigned.wait(60)
        self._sender = self._pool.submit(self._send)
        return self

    def __exit__(self, error, *_):
        self._sending.clear()
        try:
            self._sender.result()
            if not error:
                self.catch_up()
        finally:
            self._reading.clear()
            self._reader.result()

    def finish(self):
        """Wait until every row is sent."""
        self._sender.result()

    def catch_up(self, seconds=300):
        """Wait for the prediction of each event sent so far."""
        waiting = self.due.copy().keys() - self.delays.copy().keys()
        wait_for(lambda: all(id in self.delays for id in waiting), seconds)

    def longest_delay(self, start, stop):
        due = self.due.copy().items()
        return max(self.delays[id] for id, moment in due if start <= moment < stop)

    def _send(self):
        failures, rig = [], self._rig
        patient = {"enable.idempotence": True, "message.timeout.ms": 0, "linger.ms": 0}
        patient["on_delivery"] = lambda error, _: error and failures.append(error)
        producer, started = Producer(self._options | patient), time.monotonic()
        key, partitions = rig.job.columns.key, rig.settings.partitions
        for row in self._rows:
            if not self._sending.is_set():
                break
            due = started + self.sent / self._rate
            time.sleep(max(0, due - time.monotonic()))
            if self._is_event(row):
                self.due[row["id"]] = due
            value = json.dumps({name: cell for name, cell in row.items() if cell is not None})
            home = (
                partition_of(str(row[key]).encode(), partitions) if key else self.sent % partitions
            )
            producer.produce(rig.topics.events, value, partition=home)
            producer.poll(0)
            self.sent += 1
        assert producer.flush(300) == 0 and not failures, failures

    def _read(self, assigned):
        topic = self._rig.topics.predictions
        options = {"group.id": "traffic", "isolation.level": "read_committed"}
        options |= {"enable.auto.commit": False, "fetch.wait.max.ms": 100}
        with closing(Consumer(self._options | options)) as consumer:
            count = len(consumer.list_topics(topic, 30).topics[topic].partitions)
            places = [TopicPartition(topic, p, OFFSET_END) for p in range(count)]
            consumer.assign(consumer.offsets_for_times(places, 30))
            assigned.set()
            while self._reading.is_set():
                for message in consumer.consume(1000, 0.005):
                    if not message.error():
                        id = json.loads(message.value())["id"]
                        self.delays.setdefault(id, time.monotonic() - self.due.get(id, 0))
