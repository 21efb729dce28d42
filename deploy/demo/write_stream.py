"""Write the demo's stream to the Parquet file named on the command line.

The readings and labels are real: UCI's Statlog (Shuttle) set, as bundled with river. The ids,
stations and times are made up, to give the service keys to share out and labels to wait for.
"""

import sys

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet
from river.datasets import Shuttle

STATIONS = 24
LONGEST_DELAY = 120


def demo_stream() -> pa.Table:
    readings = csv.read_csv(Shuttle().path)
    row = np.arange(len(readings))
    measured = np.datetime64("2025-01-01T00:00:00") + row
    added = {
        "id": row,
        "station": [f"station-{index % STATIONS}" for index in row],
        "measured": measured,
        "inspected": measured + np.random.default_rng(0).integers(1, LONGEST_DELAY, len(row)),
    }
    return pa.table(added | dict(zip(readings.column_names, readings.columns, strict=True)))


if __name__ == "__main__":
    parquet.write_table(demo_stream(), sys.argv[1])
