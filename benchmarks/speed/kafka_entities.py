"""A worker that remembers many entities: its time, its memory, its commits and its restart.

It clears a backlog of JSON payments, whose labels come 10,000 events late. Every card pays once,
and then cards come at random. Once all are met, the worker is killed when a snapshot is nearly
whole, which leaves the longest journal. Another clears the rest, and a scorer then follows a third.
"""

import argparse
import json
import multiprocessing
import os
import re
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.speed import api
from benchmarks.speed.timing import print_table
from ocostream.stream import Batch, Columns, Job, Labels, replay_labels
from ocostream_connectors import kafka
from ocostream_connectors.kafka.worker.sink import TransactionalSink
from tests.api.client import Client
from tests.cli.commands import Background
from tests.kafka.broker import Broker
from tests.kafka.chaos import said
from tests.kafka.rig import Rig, wait_for

EVENTS_A_CARD, DELAY, BATCH = 1.5, 10_000, 10_000


def job_of(*entities):
    columns = Columns("y", id="id", time="time", entities=entities)
    return Job(columns=columns, labels=Labels(time="known", wait="1d"))


def payments(cards, start, stop):
    random = np.random.default_rng(start)
    for first in range(start, stop, BATCH):
        row, X = first + np.arange(BATCH), random.normal(size=(5, BATCH))
        card = np.where(row < cards, row, random.integers(cards, size=BATCH))
        y = X[0] + X[1] * X[2] + card % 3 - 1 + random.logistic(size=BATCH) > 0
        fields = {"id": row, "time": 1_700_000_000 + row, "card": [f"c{c}" for c in card]}
        fields |= {f"x{j}": column.round(4) for j, column in enumerate(X)}
        yield Batch(pa.record_batch(fields | {"y": y, "known": fields["time"] + DELAY}))


def peak_megabytes(pid="self"):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024e-6


def work(job, settings, fatal_after, report):
    """Run a worker, and send its commits and its costs. Each commit notes when it ended."""
    commits, commit = [], TransactionalSink.commit

    def timed(sink, task):
        wall, cpu = time.monotonic(), time.process_time()
        commit(sink, task)
        now, used = time.monotonic(), time.process_time()
        commits.append((now - wall, used - cpu, now, used))
        snapshot = sink.state.snapshot
        if snapshot and snapshot.done > 0.7 and task.status().predictions > fatal_after:
            report.send((commits, peak_megabytes()))
            os.kill(os.getpid(), signal.SIGKILL)

    TransactionalSink.commit = timed
    kafka.serve(job, settings, until_idle=True)
    report.send((commits, peak_megabytes()))


def live(rig, fatal_after=np.inf):
    """Return a worker's commits, with their ends counted from its start, and its peak memory."""
    context, started = multiprocessing.get_context("spawn"), time.monotonic()
    receiving, sending = context.Pipe(duplex=False)
    worker = context.Process(target=work, args=(rig.job, rig.settings, fatal_after, sending))
    worker.start()
    sending.close()
    commits, peak = receiving.recv()
    worker.join()
    return np.array(commits) - [0, 0, started, 0], peak


def measure_worker(rig, cards):
    events = int(cards * EVENTS_A_CARD)
    rig.produce(replay_labels(payments(cards, 0, events - BATCH), rig.job))
    first, first_peak = live(rig, fatal_after=cards)
    rig.produce(replay_labels(payments(cards, events - BATCH, events), rig.job))
    second, second_peak = live(rig)
    both = np.concatenate([first, second])
    seconds = sum(commits[-1, 2:] - commits[0, 2:] for commits in (first, second))
    return [
        f"{events:,}",
        " / ".join(f"{1e6 * each / events:.0f}" for each in seconds),
        f"{first_peak:.0f} / {second_peak:.0f}",
        " / ".join(f"{each:.2f}" for each in both[:, :2].max(axis=0)),
        " / ".join(f"{each:.1f}" for each in second[0, 2:]),
        os.getloadavg()[0],
    ]


def measure_scorer(rig, cards):
    start, script = int(cards * EVENTS_A_CARD), rig.folder / "post.lua"
    [event] = next(payments(cards, start, start + 1)).rows[:1].drop_columns("y").to_pylist()
    script.write_text(f"wrk.method = 'POST'\nwrk.body = '{json.dumps(event)}'\n")
    worker = rig.start()
    wait_for(lambda: said(worker, "shard_assigned"), 300)
    with Background("api", rig.config(), "--listen", "127.0.0.1:0") as scorer:
        client = Client(json.loads(scorer.wait_for("listening"))["url"].removeprefix("http://"))
        wait_for(lambda: client.metric("state_age_seconds") < 1, 300)
        with ThreadPoolExecutor(1) as pool:
            traffic = replay_labels(payments(cards, start, start + 2 * BATCH), rig.job)
            pool.submit(rig.produce, traffic, rate=api.RATE)
            figures = [api.under_load(client, script, *load) for _, *load in api.LOADS[:2]]
        peak = round(peak_megabytes(scorer.process.pid))
    return [[load[0], *found, peak] for load, found in zip(api.LOADS, figures, strict=False)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, nargs="+", default=[100_000, 1_000_000])
    options, workers, scorers = parser.parse_args(), [], []
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        for cards in options.cards:
            for name, job in (("Without", job_of()), ("With", job_of("card"))):
                with closing(Rig(broker.address, job, Path(folder))) as rig:
                    workers.append([f"{cards:,}", name, *measure_worker(rig, cards)])
                    print(workers[-1], flush=True)
                    if job.columns.entities:
                        scorers += [[f"{cards:,}", *line] for line in measure_scorer(rig, cards)]
    costs = ["µs an event, wall / CPU", "Peak MB, before / after the restart"]
    times = ["Longest commit, wall / CPU s", "Restart, wall / CPU s", "Load"]
    print_table(["Cards", "Entities", "Events", *costs, *times], workers)
    titles = ["Requests a second", "Median ms", "99th percentile ms", "Greatest age s", "Peak MB"]
    print_table(["Cards", "Load", *titles], scorers)


if __name__ == "__main__":
    main()
