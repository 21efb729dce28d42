"""The same events through each way in."""

import itertools
import json

import pyarrow as pa

from ocostream import InputError
from ocostream.stream import Task
from ocostream_connectors.files import FileSettings, Reader
from ocostream_connectors.kafka.clients.interface import Messages, Partition
from ocostream_connectors.kafka.formats.arrow import ArrowFormat, serialize
from ocostream_connectors.kafka.formats.json import JsonFormat


def fates(task, batches):
    """Return each row's prediction, or its reject's column, reason and detail."""
    found = []
    for rows in batches:
        outcome = task.process(pa.ipc.open_stream(serialize(rows)).read_next_batch())
        served = outcome.predictions.to_pydict()
        answers = served.get("probability", served["prediction"])
        by_row = dict(zip(outcome.rows.tolist(), answers, strict=True))
        by_row |= {reject.row: reject[1:] for reject in outcome.rejects}
        found += [by_row[row] for row in range(len(rows))]
    return found


def polled(values, start=0, keys=None, headers=()):
    count = len(values)
    offsets, keys = range(start, start + count), keys or [None] * count
    return Messages(Partition("t", 0), offsets, [0] * count, keys, values, start + count, headers)


def cut(items, cuts):
    return [items[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(items)])]


def decoded(format, values, cuts=()):
    pieces = [piece for part in cut(values, cuts) for piece in format.decode(polled(part))]
    assert not [message for piece in pieces for message in piece.unreadable]
    return [piece.rows for piece in pieces]


def kafka_json(job, events, cuts=(), task=None):
    return fates(task or Task(job), decoded(JsonFormat(job), as_json(events), cuts))


def as_json(events):
    return [json.dumps(event).encode() for event in events]


def fits_arrow(event):
    """A list that mixes text and numbers does not."""
    try:
        return bool(pa.RecordBatch.from_pylist([event]))
    except pa.ArrowException:
        return False


def arrow_batches(events):
    """Arrow has one type a column, so a producer starts a batch where the types change."""

    def shape(value):
        if isinstance(value, dict):
            return [(name, shape(inner)) for name, inner in value.items()]
        return list(map(shape, value)) if isinstance(value, list) else type(value)

    return [pa.RecordBatch.from_pylist(list(run)) for _, run in itertools.groupby(events, shape)]


def kafka_arrow(job, events, cuts=()):
    values = list(map(serialize, arrow_batches(events)))
    return fates(Task(job), decoded(ArrowFormat(job), values, [c for c in cuts if c < len(values)]))


def from_file(job, path, **settings):
    with Reader.for_job(FileSettings(str(path), **settings), job) as reader:
        batches = list(reader)
    assert not [reject for batch in batches for reject in batch.unreadable]
    return fates(Task(job), [batch.rows for batch in batches])


def json_lines(job, events, folder):
    path = folder / "events.jsonl"
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return from_file(job, path)


def one_by_one(model, events, labels=None):
    found = []
    for event, label in zip(events, labels or [event["y"] for event in events], strict=True):
        try:
            found.append(model.predict_proba_one(event)[True])
        except InputError as error:
            found.append(error.reject[1:])
        try:
            model.learn_one(event, label)
        except InputError as error:
            assert error.reject[1:] == found[-1]
    return found


def weights_after(job, events):
    task = Task(job)
    kafka_json(job, events, task=task)
    return task.estimator().weights
