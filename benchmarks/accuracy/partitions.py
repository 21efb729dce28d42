"""What `key = "@partition"` costs in loss, since each model learns from its own partition alone.

    python -m benchmarks.accuracy.partitions flights_2013.parquet

The file is laid out as `benchmarks.speed.backtest` says. Flights go to partitions by their id.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.speed.timing import print_table
from ocostream.stream import Columns, Job, Labels, Model, run_arrow
from ocostream_connectors.kafka.admin.producing import partition_of
from ocostream_connectors.report import summarize

COUNTS = (1, 2, 4, 16)
COLUMNS = Columns("late", id="id", time="departed", key="@partition", ignore=("arr_delay",))


def main(path: str) -> None:
    table, lines = pq.read_table(path), []
    homes = np.array([partition_of(str(id).encode(), COUNTS[-1]) for id in table["id"].to_pylist()])
    for name, trees in (("Linear", False), ("With trees", True)):
        job = Job(columns=COLUMNS, model=Model(trees=trees), labels=Labels(time="landed"))
        spread = (table.append_column("@partition", pa.array(homes % count)) for count in COUNTS)
        losses = [summarize(job, run_arrow(rows, job).status())["mean_loss"] for rows in spread]
        lines.append([name, *(f"{loss:.4f} ({loss / losses[0] - 1:+.1%})" for loss in losses)])
    print_table(["Log loss, by partitions", *map(str, COUNTS)], lines)


if __name__ == "__main__":
    main(sys.argv[1])
