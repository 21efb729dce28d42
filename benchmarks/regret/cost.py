"""What the monitor costs in CPU time and state, as a stream of 20 dense features grows.

python -m benchmarks.regret.cost
"""

import time

import numpy as np

from benchmarks.speed.timing import print_table
from ocostream import checkpoint
from ocostream.core.losses import Objective
from ocostream.features import encode
from ocostream.meter import Monitor

BATCH = 100_000
FEATURES = 20


def cpu_seconds(run, *arguments) -> float:
    start = time.process_time()
    run(*arguments)
    return time.process_time() - start


def measure(loss: str, batches: int) -> tuple[object, ...]:
    random, monitor, seconds = np.random.default_rng(0), Monitor(Objective(loss)), 0.0
    truth, weights = random.normal(0.0, 0.4, FEATURES), np.ones(BATCH)
    for _ in range(batches):
        X = random.normal(size=(BATCH, FEATURES))
        margins = X @ truth
        y = margins + random.logistic(size=BATCH)
        y = (y > 0.0).astype(float) if loss in ("logistic", "hinge") else y
        served = 1.0 / (1.0 + np.exp(-margins)) if loss == "logistic" else margins
        seconds += cpu_seconds(monitor.observe, encode(X).rows, y, weights, served, margins)
    reading = monitor.reading()
    return (
        loss,
        f"{monitor.examples:,}",
        1e6 * seconds / monitor.examples,
        1e3 * cpu_seconds(monitor.reading),
        1e3 * cpu_seconds(lambda: (reading.regret, reading.window_regret)),
        len(checkpoint.encode(monitor.state())) // 1000,
    )


def main() -> None:
    losses = ("logistic", "hinge", "squared", "quantile")
    for loss in losses:
        measure(loss, 1)  # compiles
    headers = ["loss", "rows", "µs a row", "reading, ms", "both regrets, ms", "state, kB"]
    print_table(headers, (measure(loss, batches) for loss in losses for batches in (1, 10)))


if __name__ == "__main__":
    main()
