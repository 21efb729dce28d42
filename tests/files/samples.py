"""Small files, and what a reader makes of them."""

import datetime as dt
import itertools
import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ocostream.schema.batch.features import read_features
from ocostream.schema.batch.flat import FlatBatch
from ocostream.schema.schema import Schema
from ocostream.stream import Columns
from ocostream_connectors.files import FileSettings, Reader


class Contents(NamedTuple):
    rows: list
    lines: list
    rejects: list
    notes: list

    def column(self, name):
        return [row.get(name) for row in self.rows]

    @property
    def faults(self):
        return [reject[:3] for reject in self.rejects]


def read(path, columns=None, **settings):
    """Return the rows that a job would accept, with each feature as its model would get it."""
    with Reader(FileSettings(str(path), **settings), columns or Columns("y")) as reader:
        batches = list(reader)
    schema, contents = Schema(reader.selector), Contents([], [], [], reader.notes)
    for batch in batches:
        flat, lines = FlatBatch(batch.rows, reader.selector), batch.lines.tolist()
        rows = batch.rows.to_pylist()
        features = read_features(schema, flat, learn=True)
        for row in rows:
            row.update(dict.fromkeys(filter(reader.selector.is_feature, row)))
        for name, column in features.single:
            for row, cell in zip(rows, column.to_pylist(), strict=True):
                row[name] = cell if cell is not None and cell == cell else row[name]
        rejects = [reject._replace(row=lines[reject.row]) for reject in flat.rejects]
        contents.rows.extend(itertools.compress(rows, flat.accepted))
        contents.lines.extend(itertools.compress(lines, flat.accepted))
        contents.rejects.extend(sorted([*batch.unreadable, *rejects], key=lambda r: r.row))
    return contents


def trips(count=600):
    """Rows with a column of each common type, gaps in them, and labels that come late."""
    rng = np.random.default_rng(0)
    distance, gaps = rng.lognormal(3, 1, count).round(3), rng.random((3, count)) < 0.1
    start = dt.datetime(2024, 3, 1, tzinfo=dt.UTC)
    left = [start + dt.timedelta(minutes=k) for k in range(count)]
    return pa.table(
        {
            "id": [f"{k:05d}" for k in range(count)],
            "left": left,
            "arrived": [time + dt.timedelta(minutes=int(rng.integers(1, 90))) for time in left],
            "distance": pa.array(distance, mask=gaps[0]),
            "stops": rng.integers(0, 5, count),
            "rain": pa.array(rng.random(count) < 0.3, mask=gaps[1]),
            "city": pa.array(rng.choice(["New York", "Zürich", 'a,"b"'], count), mask=gaps[2]),
            "y": distance + rng.normal(0, 15, count) > 25,
        }
    )


def save(table, path):
    match path.suffix:
        case ".csv":
            pa.csv.write_csv(table, path)
        case ".jsonl":
            path.write_text("".join(f"{json.dumps(r, default=str)}\n" for r in table.to_pylist()))
        case ".parquet":
            pq.write_table(table, path, row_group_size=250)
        case ".arrow" | ".arrows":
            new = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
            with new(path, table.schema) as writer:
                writer.write_table(table, max_chunksize=170)
    return path
