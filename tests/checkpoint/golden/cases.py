"""Stored state of every kind, and what a release does with it next.

`python -m tests.checkpoint.golden.cases` stores each case in the running release's format. Beside
it, `NAME.opened.json` has what that release read and answered before it learnt any more, and
`NAME.json` what it served as it learnt further rows. Files that exist are left alone. Release 0.2.0
wrote the `opened` files of both formats.
"""

import json
import lzma
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import ocostream
from ocostream import ExpertAggregator, ParameterFreeClassifier, ParameterFreeRegressor, checkpoint
from ocostream import recipes as r
from ocostream.stream import Columns, Job, Labels, Model, Task, run_arrow
from ocostream_connectors import files
from tests.checkpoint.golden import generate, readings, waiting
from tests.checkpoint.golden.generate import features, forecasts, is_positive, quantity

FOLDER = Path(__file__).parent
STORED, FURTHER = range(60), range(1100, 1160)


def every_linear_learner():
    return r.Blend(
        r.KT(),
        r.KT(0.5),
        r.ONS(),
        r.VectorKT(),
        r.OSD(r.Box(-1, 1)),
        r.FTL(r.Box(-1, 1)),
        r.FTRL(r.Ball(2.0)),
        r.best_of_l1_l2(),
        r.Averaged(r.L1OMD()),
        r.Constrained(r.Shift(r.COCOB(), 0.1), r.Ball(3.0)),
        r.Blend(r.Newton(drift=0.01), r.Newton(full=2), r.Rescaled(r.COCOB())),
        r.MLPoly(),
        mixer=r.Hedge(),
    )


def every_mixer():
    on_simplex = r.FTRL(r.Simplex()), r.OSD(r.Simplex()), r.AdaHedge(), r.MLPoly(discount=0.9)
    return r.Blend(*on_simplex, mixer=r.Blend(r.Hedge(0.5), r.MLPoly()))


ESTIMATORS = {
    "learners": (lambda: ParameterFreeClassifier(every_linear_learner()), features, is_positive),
    "rescaled": (lambda: ParameterFreeRegressor("absolute", learner=r.KT()), features, quantity),
    "mixers": (lambda: ExpertAggregator(learner=every_mixer()), forecasts, quantity),
}
KEYED = Job(
    model=Model("regression", loss="quantile", quantile=0.8),
    columns=Columns("y", id="id", time="t", key="shop", categorical=("zip",)),
    labels=Labels(time="seen", wait="20s", hold_back=True),
    baselines=("old",),
    window=8,
)
EXPERTS = Job(model=Model("experts"), columns=Columns("y"), window=8)
NAMED_CLASSES = Job(columns=Columns("y", positive="spam", id="id"), window=8)

TREES = ocostream.BoostedClassifier
SINCE_FORMAT_2 = {
    "boosted": (TREES, features, is_positive),
    "classes": (lambda: ocostream.MulticlassClassifier(TREES()), features, lambda n: "abc"[n % 3]),
    "intervals": (ocostream.IntervalRegressor, features, quantity),
}
NESTED = Job(
    model=Model(threshold=0.3, negative_rate=0.5, max_idle="30d"),
    columns=Columns(
        "y",
        id="id",
        time="t",
        key="shop",
        text=("item.title",),
        calendar=("t",),
        crosses=(("t.hour", "tags"),),
    ),
    labels=Labels(time="seen", wait="3h", hold_back=True, on_duplicate="last", on_timeout=False),
    window=8,
)


def nested_orders(numbers):
    rows = [
        {"id": n, "t": 1800 * n, "seen": 1800 * n + 60, "shop": "ab"[n % 2], "y": is_positive(n)}
        | {"item": {"title": f"size {n % 5} shoe", "level": features(n)["level"]}}
        | {"tags": ["new", "sale"][: n % 3]}
        for n in numbers
    ]
    return pa.Table.from_pylist(rows)


def orders(numbers, shops):
    rows = [
        {"id": n, "t": n, "seen": n + 3, "shop": shops[n % len(shops)], "y": quantity(n)}
        | {"old": quantity(n) + 1, "zip": n % 400, "level": features(n)["level"]}
        for n in numbers
    ]
    return pa.Table.from_pylist(rows)


def forecast_rows(numbers):
    return pa.Table.from_pylist([forecasts(n) | {"y": quantity(n)} for n in numbers])


def mails(numbers):
    return pa.Table.from_pylist(
        [
            {"id": n, "rare": None, **features(n), "y": "spam" if is_positive(n) else "ham"}
            | {"sent": f"2024-03-{1 + n % 28:02}"}
            for n in numbers
        ]
    )


def warm_started_task():
    """Key "c" is inherited and not yet met, and one label has come before its event."""
    task = run_arrow(orders(range(1030), "ab"), Task(KEYED, run_arrow(orders(STORED, "ac"), KEYED)))
    early = pa.record_batch({"id": [1100], "shop": ["c"], "y": [2.5], "seen": [1095]})
    task.process(pa.record_batch(orders([1090], "a").drop_columns(["y", "seen"]).to_pydict()))
    task.process(early, [True])
    return task


def settings_in(folder):
    paths = (str(folder / name) for name in ("mails.csv", "scores.jsonl", "state"))
    return files.FileSettings(next(paths), predictions=next(paths), state=next(paths))


def serve(folder, numbers):
    csv.write_csv(mails(numbers), folder / "mails.csv")
    files.serve(NAMED_CLASSES, settings_in(folder), until_idle=True)
    return [json.loads(line) for line in (folder / "scores.jsonl").read_text().splitlines()]


def write(name, path):
    if name in ESTIMATORS | SINCE_FORMAT_2:
        build, row, target = (ESTIMATORS | SINCE_FORMAT_2)[name]
        model = build()
        model.learn_many([row(n) for n in STORED], [target(n) for n in STORED])
        ocostream.save(model, path)
    elif name in waiting.JOBS:
        waiting.stored_task(name).save(path)
        path.write_bytes(lzma.compress(path.read_bytes()))
    elif name == "warm_started_task":
        warm_started_task().save(path)
    elif name == "nested_task":
        run_arrow(nested_orders(STORED), NESTED).save(path)
    elif name == "experts_task":
        run_arrow(forecast_rows(range(1030)), EXPERTS).save(path)
    elif name == "folder":
        path.mkdir()
        serve(path, STORED)
        (path / "mails.csv").unlink()
        (path / "state" / "lock").unlink()
    else:
        generate.write(name, path)


ALL_ESTIMATORS = generate.ESTIMATORS | ESTIMATORS | SINCE_FORMAT_2
FURTHER_ROWS = {
    "task": lambda: generate.events(FURTHER, FURTHER[::2]),
    "warm_started_task": lambda: orders(FURTHER, "abc"),
    "experts_task": lambda: forecast_rows(FURTHER),
    "nested_task": lambda: nested_orders(FURTHER),
    "folder": lambda: mails(FURTHER),
}
QUANTILES = {"quantile": 0.9, "rescaled": 0.5, "warm_started_task": 0.8}


def further_rows(name):
    return waiting.further(name) if name in waiting.JOBS else FURTHER_ROWS[name]()


def opened(name, path):
    """Return the estimator or the task that was stored."""
    if path.is_dir():
        return files.read_task(NAMED_CLASSES, settings_in(path))
    if path.suffix == ".xz":
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder, path.stem)
            plain.write_bytes(lzma.decompress(path.read_bytes()))
            return opened(name, plain)
    return ocostream.load(path) if name in ALL_ESTIMATORS else Task.load(path)


def reading(name, path):
    """Return what was stored, what it answers, and its figures once the awaited labels come."""
    stored = opened(name, path)
    if name in ALL_ESTIMATORS:
        predict = getattr(stored, "predict_proba_one", stored.predict_one)
        options = {"with_interval": True} if name == "intervals" else {}
        answers = [predict(ALL_ESTIMATORS[name][1](n), **options) for n in FURTHER[:12]]
        if name == "intervals":
            answers = [(answer.lower, answer.upper) for answer in answers]
        return readings.flat({"held": readings.of_estimator(stored), "answers": answers})
    rows = further_rows(name)[:12]
    events = rows.drop_columns(list({"y", "seen"} & {*rows.column_names})).to_batches()[0]
    found = {"held": readings.of_task(stored)}
    found["answers"] = stored.score(events).predictions.to_pydict()
    if name in waiting.JOBS:
        waiting.settle(name, stored)
        found["settled"] = readings.counts(stored) | readings.scores(stored)
    return readings.flat(found)


def carry_on(name, path):
    """Open what was stored, and return what it predicts as it learns further rows."""
    if name == "folder":
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(path, copy, dirs_exist_ok=True)
            scores = serve(Path(copy), [*STORED, *FURTHER])
        return {f"id {row['id']}": row["probability"] for row in scores} | {"rows": len(scores)}
    stored = opened(name, path)
    if name in ALL_ESTIMATORS:
        _, row, target = ALL_ESTIMATORS[name]
        options = {"with_interval": True} if name == "intervals" else {}
        served = stored.predict_learn_many([*map(row, FURTHER)], [*map(target, FURTHER)], **options)
        keys = range(served.size) if name in SINCE_FORMAT_2 else FURTHER
        results = dict(zip(map(str, keys), served.ravel().tolist(), strict=True))
        weights = {} if name in SINCE_FORMAT_2 else stored.weights
        return results | weights | {"examples": stored.n_examples}
    if name in waiting.JOBS:
        waiting.settle(name, stored)
    outcomes = []
    status = run_arrow(further_rows(name), stored, on_outcome=outcomes.append).status()
    served = [row for outcome in outcomes for row in outcome.predictions.to_pylist()]
    if name in waiting.JOBS:
        results = readings.flat(served)
    else:
        values = (row.get("probability", row["prediction"]) for row in served)
        results = dict(zip(map(str, FURTHER), values, strict=True))
    return results | {
        **{f"baseline {name}": loss for name, loss in status.reading.running.baselines.items()},
        **(status.join.counts if status.join else {}),
        "counts": status.examples + status.inherited / 1e4,
        "pending": status.pending,
        "mean_loss": status.reading.running.loss,
        "window_loss": status.reading.window.loss,
        "regret": status.reading.regret.estimate,
    }


def observed(name, version):
    """Return what today's code makes of a release's file."""
    path = path_of(name, version)
    with tempfile.TemporaryDirectory() as folder:
        stored, again = opened(name, path), Path(folder, "again.ckpt")
        if isinstance(stored, Task):
            stored.save(again)
        else:
            ocostream.save(stored, again)
        found = {"opened": reading(name, path), "saved again": reading(name, again)}
    return found | {"further": carry_on(name, path)}


def further_labels(name):
    """Return the labels that `carry_on` learns. Among many classes, each has a column."""
    if name in ALL_ESTIMATORS:
        labels = [*map(ALL_ESTIMATORS[name][2], FURTHER)]
    else:
        labels = further_rows(name)["y"].to_pylist()
    if name == "folder":
        return np.equal(labels, "spam").astype(float)
    if isinstance(labels[0], str):
        return np.equal.outer(labels, sorted({*labels})).astype(float)
    return np.array(labels, float)


def served_in(name, results):
    """Return the predictions among the results of `carry_on`, in the shape of the labels."""
    if name in waiting.JOBS:
        model, rows = waiting.JOBS[name][0].model, range(waiting.FURTHER)
        if model.kind == "multiclass":  # only the likeliest class is served
            chosen = np.equal.outer([results[f"/{n}/prediction"] for n in rows], waiting.ANIMALS)
            chance = np.array([[results[f"/{n}/probability"]] for n in rows])
            return np.where(chosen, chance, (1 - chance) / 2)
        keys = [[f"/{n}/{'probability' if model.classifies else 'prediction'}"] for n in rows]
    elif name in SINCE_FORMAT_2:
        width, used = {"boosted": (1, 1), "classes": (3, 3), "intervals": (3, 1)}[name]
        keys = [[str(n * width + j) for j in range(used)] for n in range(len(FURTHER))]
    else:
        keys = [[f"id {n}" if name == "folder" else str(n)] for n in FURTHER]
    return np.squeeze([[results[key] for key in row] for row in keys])


NAMES = (*generate.ESTIMATORS, "task", *ESTIMATORS, "warm_started_task", "experts_task", "folder")
NAMES_IN = {1: NAMES, 2: (*NAMES, *SINCE_FORMAT_2, "nested_task", *waiting.JOBS)}


def path_of(name, version):
    suffix = "" if name == "folder" else ".ckpt.xz" if name in waiting.JOBS else ".ckpt"
    is_at_top = version == 1 and name in NAMES[:6]
    return FOLDER / ("" if is_at_top else f"format{version}") / f"{name}{suffix}"


def results_of(name, version):
    return FOLDER / f"format{version}" / f"{name}.json"


def reading_of(name, version):
    return FOLDER / f"format{version}" / f"{name}.opened.json"


if __name__ == "__main__":
    for version, names in NAMES_IN.items():
        for name in names:
            path = path_of(name, version)
            if version == checkpoint.FORMAT_VERSION and not path.exists():
                path.parent.mkdir(exist_ok=True)
                write(name, path)
            for find, observe in (reading_of, reading), (results_of, carry_on):
                if not (record := find(name, version)).exists():
                    record.write_text(json.dumps(observe(name, path)) + "\n")
