"""Inject incidents midway into real streams, and count which alert rules catch them.

    python -m benchmarks.regret.incidents FOLDER

The default estimators learn each binary and regression stream of 4,096 rows or more. The feature
that is damaged is the number most correlated with the label over the first half.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.regret.comparator import read_frames
from benchmarks.speed.timing import print_table
from ocostream import ParameterFreeClassifier, ParameterFreeRegressor, RegretMeter
from ocostream.meter import Reading, reading

SHORTEST = 4096
STEP = 256  # rows between scrapes
IN_TIME = 2048  # rows within which an alert counts as a catch

MODELS = {"binary": ParameterFreeClassifier, "regression": ParameterFreeRegressor}
INCIDENTS = ("label flip", "stuck feature", "feature x 1000")


def firing(now: Reading) -> dict[str, bool]:
    constant = now.window.baselines[reading.CONSTANT]
    full = now.window_examples == 1024
    return {
        "stuck": any(feature.stuck for feature in now.features),
        "shifted": any(feature.shift > reading.SHIFT_DEVIATIONS for feature in now.features),
        "worse than constant": now.lapse > reading.WORSE_THAN_CONSTANT,
        "spike": now.spike > reading.SPIKE_DEVIATIONS,
        "window regret over 15% of constant": full and now.window_regret > 0.15 * constant,
    }


def onsets(kind: str, X: pd.DataFrame, y: np.ndarray, first: int = 0) -> Iterator[str]:
    """Yield a rule each time that it starts to fire, after row `first`."""
    model = MODELS[kind]()
    meter = RegretMeter.for_model(model)
    predictions = model.predict_learn_many(X, y)
    meter.update_many(X[:first], y[:first], predictions[:first])
    before = firing(meter.reading()) if first else {}
    for start in range(first, len(y), STEP):
        rows = slice(start, start + STEP)
        meter.update_many(X[rows], y[rows], predictions[rows])
        now = firing(meter.reading())
        yield from (rule for rule in now if now[rule] and not before.get(rule))
        before = now


def inject(incident: str, kind: str, X: pd.DataFrame, y: np.ndarray, at: int):
    X, y = X[: at + IN_TIME].copy(), y[: at + IN_TIME].copy()
    if incident == "label flip":
        y[at:] = (1.0 if kind == "binary" else 2.0 * y[:at].mean()) - y[at:]
        return X, y
    numbers = X.select_dtypes("number")[:at]
    name = numbers.loc[:, numbers.std() > 0].corrwith(pd.Series(y[:at])).abs().idxmax()
    values = X[name].to_numpy(float, copy=True)
    values[at:] = values[at - 1] if incident == "stuck feature" else 1000.0 * values[at:]
    return X.assign(**{name: values}), y


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    counts = {column: Counter() for column in (*INCIDENTS, "false alarms")}
    streams = rows = 0
    for kind in MODELS:
        for name, X, y in read_frames(folder / kind, []):
            if len(y) < SHORTEST:
                continue
            streams, rows, middle = streams + 1, rows + len(y), len(y) // 2
            for incident in INCIDENTS:
                damaged = inject(incident, kind, X, y, middle)
                counts[incident].update(set(onsets(kind, *damaged, middle)))
            alarms = Counter(onsets(kind, X, y))
            counts["false alarms"].update(alarms)
            print(f"{name}: false alarms {dict(alarms)}")
    print(f"\nStreams caught of {streams}, and false alarms in {rows:,} clean rows\n")
    rules = sorted(set().union(*counts.values()))
    print_table(["rule", *counts], ([rule, *(c[rule] for c in counts.values())] for rule in rules))


if __name__ == "__main__":
    main()
