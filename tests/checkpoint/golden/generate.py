"""Write the golden checkpoints: `python -m tests.checkpoint.golden.generate`.

A released checkpoint must open and predict the same for ever, so files that exist are left alone.
To cover a new kind of state, add a case.
"""

import json
from pathlib import Path

import pyarrow as pa

import ocostream
from ocostream import (
    ExpertAggregator,
    HingeClassifier,
    ParameterFreeClassifier,
    ParameterFreeRegressor,
)
from ocostream.stream import Columns, Job, Labels, Task, run_arrow

FOLDER = Path(__file__).parent
LEARNT, PROBED = range(1100), range(1100, 1110)  # enough for the meter to sum up a block
JOB = Job(
    columns=Columns("y", id="id", time="t", key="shop"),
    labels=Labels(time="seen", wait="8s", on_timeout=False),
    window=16,
)


def level(n):
    return (n * 37 % 101) / 10 - 5


def features(n):
    row = {"level": level(n), "price": 1000 + n * 53 % 89, "colour": ("red", "grün")[n % 3 == 0]}
    return row | ({"rare": n % 7} if n % 5 == 0 else {})


def forecasts(n):
    return {"high": quantity(n) + 2, "low": quantity(n) - 1, "wild": level(n + 1)}


def quantity(n):
    return 3 * level(n) + n % 4


def is_positive(n):
    return quantity(n) > 1


ESTIMATORS = {
    "logistic": (ParameterFreeClassifier, features, is_positive),
    "hinge": (HingeClassifier, features, is_positive),
    "regression": (ParameterFreeRegressor, features, quantity),
    "quantile": (lambda: ParameterFreeRegressor("quantile", 0.9), features, quantity),
    "experts": (ExpertAggregator, forecasts, quantity),
}


def events(numbers, labelled):
    rows = [{"id": n, "t": n, "shop": "ab"[n % 2], "rare": None, **features(n)} for n in numbers]
    for row in rows:
        seen = row["t"] + 1 if row["id"] in labelled else None
        row.update(y=is_positive(row["id"]), seen=seen)
    return pa.Table.from_pylist(rows)


def probe(name, path):
    """Open a checkpoint, and return what it says of rows that it has not seen."""
    if name == "task":
        task = Task.load(path)
        before = task.status()
        rows = events(PROBED[:1], ()).drop_columns(["y", "seen"]).to_batches()[0]
        served = task.process(rows).predictions["probability"].to_pylist()
        return {
            "examples": before.examples,
            "pending": before.pending,
            "mean_loss": before.reading.running.loss,
            "prediction": served[0],
            **task.estimator("b").weights,
        }
    model, row = ocostream.load(path), ESTIMATORS[name][1]
    predict = getattr(model, "margin_one", model.predict_one)
    return {**{f"row {n}": predict(row(n)) for n in PROBED}, **model.weights}


def write(name, path):
    if name == "task":
        run_arrow(events(LEARNT, {n for n in LEARNT if n % 3}), JOB).save(path)
        return
    build, row, target = ESTIMATORS[name]
    model = build()
    for n in LEARNT:
        model.learn_one(row(n), target(n))
    ocostream.save(model, path)


if __name__ == "__main__":
    for name in (*ESTIMATORS, "task"):
        path = FOLDER / f"{name}.ckpt"
        if not path.exists():
            write(name, path)
            path.with_suffix(".json").write_text(json.dumps(probe(name, path), indent=1) + "\n")
            print(f"wrote {path.name}: {path.stat().st_size:,} bytes")
