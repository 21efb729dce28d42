"""A job on a real broker, and the backtest that it must agree with."""

import copy
import json
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import confluent_kafka
import msgspec
import numpy as np
import pyarrow as pa
from kafka import KafkaAdminClient

from ocostream.stream import Batch, Columns, Job, Labels, Task, replay_labels
from ocostream_connectors import kafka
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.clients.opening import open_writer

PLAIN = Job(columns=Columns(target="y", id="id", ignore=("user", "sent", "known")))
KEYED = Job(columns=Columns(target="y", id="id", key="user", ignore=("sent", "known")))
LATE = Job(
    columns=Columns(target="y", id="id", time="sent", ignore=("user",)),
    labels=Labels(time="known", wait="10m"),
)
KEYED_LATE = Job(
    columns=Columns(target="y", id="id", time="sent", key="user"),
    labels=Labels(time="known", wait="10m"),
)


def clicks(count, users=12, seed=0):
    """Events a second apart, whose labels come up to five minutes later."""
    random = np.random.default_rng(seed)
    x, page = random.normal(size=(2, count)), random.integers(20, size=count)
    sent = 1_600_000_000 + np.arange(count)
    return pa.table(
        {
            "id": np.arange(count),
            "user": [f"u{user}" for user in random.integers(users, size=count)],
            "sent": sent,
            "known": sent + random.integers(1, 300, size=count),
            "a": x[0],
            "b": pa.array(100 * x[1], mask=random.random(count) < 0.1),
            "page": [f"p{p}" for p in page],
            "y": x[0] - x[1] + page % 2 + random.logistic(size=count) > 0.5,
        }
    )


def messages(job, table, rows=8192):
    return list(replay_labels(map(Batch, table.to_batches(rows)), job))


def backtest(job, batches):
    """Return the task and the predictions of a run with no Kafka."""
    task = Task(job)
    outcomes = [task.process(batch.rows, batch.is_label) for batch in batches]
    return task, [row for outcome in outcomes for row in outcome.predictions.to_pylist()]


def weights(*tasks):
    """Return every model's weights, or else its importances, by key."""
    keys = {task: task.keys() if task.job.columns.key else [None] for task in tasks}
    models = {key: task.estimator(key) for task in tasks for key in keys[task]}
    return {
        key: getattr(model, "importances", None) or (model.intercept, dict(model.weights))
        for key, model in models.items()
    }


def by_id(predictions):
    return sorted(predictions, key=lambda prediction: prediction["id"])


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Rig:
    def __init__(self, address, job, folder, two_topics=False, name=None, **settings):
        name = name or f"job-{uuid.uuid4().hex[:8]}"
        self.job = msgspec.structs.replace(job, name=name)
        self.address, self.folder = address, folder
        usual = {"brokers": address, "events": f"{name}-events", "session_timeout": 3.0}
        labels = f"{name}-labels" if two_topics else None
        self.settings = kafka.KafkaSettings(**{**usual, "labels": labels, **settings})
        self.topics = self.settings.topics(name)
        self.processes = []
        self.clients = [self.settings.client]  # which worker processes take in turn
        self.cluster = Cluster(kafka.KafkaSettings(address, self.topics.events))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.cluster.__exit__(None, None, None)

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address.split(",")))

    def produce(self, batches=(), **options):
        return kafka.produce(self.job, self.settings, batches, **options)

    def send(self, values, topic=None, partition=0, keys=None):
        """Send raw messages."""
        with closing(open_writer(self.settings)) as writer:
            writer.send(Partition(topic or self.topics.events, partition), values, keys)
            writer.flush()

    def serve(self, *listeners, **options):
        kafka.serve(self.job, self.settings, listeners, until_idle=True, **options)
        self.settle()

    def settle(self):
        """Wait for the last commit to show: the broker answers before it writes the markers."""
        found = self.cluster.describe(set(self.topics))
        everywhere = [Partition(n, p) for n, t in found.items() for p in range(t.partitions)]
        wait_for(lambda: self.cluster.ends(everywhere) == self.cluster.ends(everywhere, False))

    @contextmanager
    def serving(self, *listeners, stop=None, **options):
        """Run a worker on a thread, and yield its future."""
        stop = stop or threading.Event()
        with ThreadPoolExecutor(1) as pool:
            arguments = (self.job, self.settings, listeners)
            future = pool.submit(kafka.serve, *arguments, stop=stop, **options)
            try:
                yield future
            finally:
                stop.set()
        future.result()

    def start(self, *options):
        """Start `ocostream serve` as a process. Its log is at `process.log`."""
        log = self.folder / f"{self.job.name}-{len(self.processes)}.log"
        command = [sys.executable, "-m", "ocostream_connectors.cli", "serve", self.config()]
        with log.open("w") as output:
            process = subprocess.Popen([*command, *options], stdout=output, stderr=output)
        process.log = log
        self.processes.append(process)
        return process

    def config(self):
        job = msgspec.to_builtins(self.job)
        sections = {name: job[name] for name in ("model", "columns", "labels") if job[name]}
        client = self.clients[len(self.processes) % len(self.clients)]
        sections["kafka"] = msgspec.to_builtins(self.settings) | {"client": client}
        if registry := sections["kafka"].pop("registry"):
            sections["kafka.registry"] = registry
        sections |= {"kafka.security": sections["kafka"].pop("security"), "monitor": {"listen": ""}}
        lines = [f'name = "{self.job.name}"']
        for title, section in sections.items():
            lines.append(f"[{title}]")
            lines += [f"{k} = {json.dumps(v)}" for k, v in section.items() if v is not None]
        path = self.folder / f"{self.job.name}-{len(self.processes)}.toml"
        path.write_text("\n".join(lines))
        return path

    def tasks(self):
        return list(kafka.read_tasks(self.job, self.settings).values())

    def variant(self, job=None, name=None, **settings):
        """Return the same rig under another config. It shares this one's processes."""
        other = copy.copy(self)
        other.job = msgspec.structs.replace(job or self.job, name=name or self.job.name)
        other.settings = msgspec.structs.replace(self.settings, **settings)
        other.topics = other.settings.topics(other.job.name)
        other.folder = Path(tempfile.mkdtemp(dir=self.folder))
        return other

    def footprint(self):
        """Return all that a refusal must leave as it was."""
        found = self.cluster.describe(set(self.topics))
        everywhere = [Partition(n, p) for n, t in found.items() for p in range(t.partitions)]
        last = self.cluster.transaction(f"{self.job.name}-0")
        return found, self.cluster.ends(everywhere, False), self.committed(), last

    def delete(self, topic):
        with self.admin() as admin:
            admin.delete_topics([topic])

    def committed(self):
        """Return how many input offsets are committed, as lag tools see it."""
        return sum(self.cluster.group_offsets(self.job.name).values())

    def read(self, topic):
        """Return a topic's committed messages, as a stock client sees them."""
        options = {"isolation.level": "read_committed", "enable.partition.eof": True}
        options |= {"group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        options |= {"fetch.queue.backoff.ms": 10}
        consumer = confluent_kafka.Consumer({"bootstrap.servers": self.address, **options})
        unfinished = set(range(self.cluster.describe([topic])[topic].partitions))
        start, found = confluent_kafka.OFFSET_BEGINNING, []
        with closing(consumer):
            consumer.assign([confluent_kafka.TopicPartition(topic, p, start) for p in unfinished])
            while unfinished:
                message = consumer.poll(60)
                if message.error():
                    assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
                    unfinished.discard(message.partition())
                else:
                    found.append(message)
        return found

    def predictions(self):
        values = [message.value() for message in self.read(self.topics.predictions)]
        if self.settings.format != "arrow":
            return list(map(json.loads, values))
        return [row for value in values for row in pa.ipc.open_stream(value).read_all().to_pylist()]

    def rejects(self):
        return [json.loads(message.value()) for message in self.read(self.topics.rejects)]

    def assert_equals_backtest(self, batches):
        task, expected = backtest(self.job, batches)
        self.settle()
        served = self.predictions()
        assert len(served) == len(expected)
        assert (by_id(served) if self.job.columns.key else served) == expected
        assert weights(*self.tasks()) == weights(task)
