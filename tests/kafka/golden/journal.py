"""How format2.json.xz and both `opened` files were made: by release 0.2.0.

The worker is killed, so each shard's state is a snapshot and then a journal's tail. The files stand
for what users have stored, so they are never made again.
"""

import base64
import json
import lzma
import tempfile
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from tests.checkpoint.golden import readings
from tests.kafka.broker import Broker
from tests.kafka.golden.generate import dump
from tests.kafka.rig import KEYED_LATE, Rig, by_id, clicks, messages, wait_for

FOLDER = Path(__file__).parent


def golden_of(version):
    return json.loads(lzma.decompress((FOLDER / f"format{version}.json.xz").read_bytes()))


def reading_of(version):
    return FOLDER / f"format{version}.opened.json"


def fill(rig, golden):
    rig.produce()
    rig.cluster.create(rig.topics.state, 2, {"cleanup.policy": "compact"})
    for topic, records in (
        (rig.topics.state, golden["state"]),
        (rig.topics.events, golden["events"]),
    ):
        for partition in range(2):
            mine = [record[1:] for record in records if record[0] == partition]
            keys, values = ([r[j] and base64.b64decode(r[j]) for r in mine] for j in range(2))
            rig.send(values, topic, partition, keys)


def sent(golden):
    """Return the events and the labels on the input topic."""
    rows = [json.loads(base64.b64decode(value)) for *_, value in golden["events"]]
    return [r for r in rows if r.get("y") is None], [r for r in rows if r.get("y") is not None]


def reading(golden, tasks):
    """Return what each shard in use holds, and what it answers for its keys without learning."""
    tasks = [task for task in tasks if task.keys()]
    events, answers = [row for row in sent(golden)[0] if row["id"] >= golden["examples"] - 60], {}
    for task in tasks:
        keys = task.keys()
        mine = pa.RecordBatch.from_pylist([row for row in events if row["user"] in keys])
        answers |= {p["id"]: p["probability"] for p in task.score(mine).predictions.to_pylist()}
    return readings.flat({"held": [*map(readings.of_task, tasks)], "answers": answers})


def killed_worker(rig):
    batches = messages(KEYED_LATE, clicks(1500, users=8), rows=150)
    rig.produce(batches[:4])
    rig.serve()
    worker = rig.start()
    for end in 5, 6:  # two commits, for two entries
        rig.produce([batches[end - 1]])
        count = sum(len(batch.rows) for batch in batches[:end])
        wait_for(lambda n=count: sum(task.status().consumed for task in rig.tasks()) == n, 300)
    worker.kill()
    worker.wait()
    rig.settle()
    golden = {
        "name": rig.job.name,
        "events_id": rig.cluster.describe([rig.topics.events])[rig.topics.events].id,
        "state": dump(rig, rig.topics.state),
        "pending": sum(task.status().pending for task in rig.tasks()),
    }
    done = {prediction["id"] for prediction in rig.predictions()}
    rig.produce(batches[6:])
    rig.serve()
    return golden | {
        "events": dump(rig, rig.topics.events),
        "predictions": by_id(p for p in rig.predictions() if p["id"] not in done),
        "examples": sum(task.status().examples for task in rig.tasks()),
    }


def main():
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        if not (path := FOLDER / "format2.json.xz").exists():
            with closing(Rig(broker.address, KEYED_LATE, Path(folder), partitions=2)) as rig:
                path.write_bytes(lzma.compress(json.dumps(killed_worker(rig)).encode()))
        for version in (v for v in (1, 2) if not reading_of(v).exists()):
            with closing(Rig(broker.address, KEYED_LATE, Path(folder), partitions=2)) as rig:
                fill(rig, golden := golden_of(version))
                reading_of(version).write_text(json.dumps(reading(golden, rig.tasks())) + "\n")


if __name__ == "__main__":
    main()
