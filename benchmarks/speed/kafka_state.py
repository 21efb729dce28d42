"""What a large model costs the state topic under live traffic, and how long it takes to restore.

The model first learns 200,000 user ids. Bytes written are counted before compression. With
`--restores`, the restores share this process with the traffic, and so lengthen its delays.
"""

import argparse
import itertools
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.speed.timing import print_table
from ocostream.stream import Batch, Columns, Job, Model
from ocostream_connectors.kafka.clients.interface import Partition
from ocostream_connectors.kafka.clients.opening import open_reader
from tests.kafka.broker import Broker
from tests.kafka.chaos import said
from tests.kafka.rig import Rig, wait_for
from tests.kafka.traffic import Traffic

USERS, NUMBERS, ROWS_A_BATCH = 200_000, 5, 1000


def events():
    """Yield batches without end: each user once, and then users at random."""
    random = np.random.default_rng(0)
    for start in itertools.count(0, ROWS_A_BATCH):
        ids, X = start + np.arange(ROWS_A_BATCH), random.normal(size=(NUMBERS, ROWS_A_BATCH))
        users = ids if start < USERS else random.integers(USERS, size=ROWS_A_BATCH)
        y = X[0] + X[1] * X[2] + users % 3 - 1 + random.logistic(size=ROWS_A_BATCH) > 0
        numbers = {f"x{j}": column.round(4) for j, column in enumerate(X)}
        yield pa.record_batch({"id": ids, "user": [f"u{u}" for u in users], **numbers, "y": y})


def watch(reader, seconds):
    """Return the bytes and the snapshots that are written in this time."""
    written, snapshots, deadline = 0, 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        for messages in reader.poll(0.5, 1000):
            written += sum(map(len, filter(None, (*messages.keys, *messages.values))))
            snapshots += sum(
                key.startswith(b"progress#0") and value is not None
                for key, value in zip(messages.keys, messages.values, strict=True)
            )
        time.sleep(0.2)
    return written, snapshots


def stored(rig, broker):
    """Return the topic's megabytes on the broker's disk, and the seconds that a restore takes."""
    segments = (broker.folder / "data" / f"{rig.topics.state}-0").glob("*.log")
    size, started = sum(segment.stat().st_size for segment in segments), time.monotonic()
    rig.tasks()
    return size / 1e6, time.monotonic() - started


def measure(rig, broker, options):
    batches = events()
    rig.produce(map(Batch, itertools.islice(batches, USERS // ROWS_A_BATCH)))
    worker = rig.start()
    wait_for(lambda: said(worker, "ready") and rig.committed() >= USERS, 600)
    rig.settle()
    rig.tasks()  # so that no restore below has to load the compiled code
    rows = (row for batch in batches for row in batch.to_pylist())
    ends, lines = rig.cluster.ends([Partition(rig.topics.state, 0)]), []
    seconds, laps = 60 * options.minutes, max(options.restores, 1)
    with (
        closing(open_reader(rig.settings, "watcher", ends)) as reader,
        Traffic(rig, rows, options.rate) as traffic,
    ):
        started, totals = time.monotonic(), np.zeros(2, int)
        for lap in range(1, laps + 1):
            totals += watch(reader, max(started + seconds * lap / laps - time.monotonic(), 1))
            elapsed = time.monotonic() - started
            if options.restores:
                lines.append([elapsed / 60, totals[0] / 1e6, totals[1], *stored(rig, broker)])
    if lines:
        print_table(["Minutes", "MB written", "Snapshots", "MB on disk", "Restore, s"], lines)
    delays = np.percentile(list(traffic.delays.values()), [50, 99, 100])
    written = f"{totals[0] / 1e6 / elapsed:.3f}", totals[1]
    return [*written, *stored(rig, broker), *(round(1000 * delay) for delay in delays)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--rate", type=int, default=100, help="events a second")
    parser.add_argument("--restores", type=int, default=0, help="how many to time on the way")
    parser.add_argument("--trees", action="store_true")
    parser.add_argument("--client", choices=["kafka-python", "confluent"], default="kafka-python")
    options = parser.parse_args()
    job = Job(model=Model(trees=options.trees), columns=Columns(target="y", id="id"))
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder) as broker,
        closing(Rig(broker.address, job, Path(folder), client=options.client)) as rig,
    ):
        figures = measure(rig, broker, options)
    state = ["MB written a second", "Snapshots", "MB on disk", "Restore, s"]
    print_table([*state, "Median, ms", "99th percentile, ms", "Longest, ms"], [figures])


if __name__ == "__main__":
    main()
