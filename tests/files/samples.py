"""Small files, and what a reader makes of them."""

import datetime as dt
import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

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
    with Reader(FileSettings(str(path), **settings), columns or Columns("y")) as reader:
        batches = list(reader)
    return Contents(
        [row for batch in batches for row in batch.rows.to_pylist()],
        [line for batch in batches for line in batch.lines.tolist()],
        [reject for batch in batches for reject in batch.unreadable],
        reader.notes,
    )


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
