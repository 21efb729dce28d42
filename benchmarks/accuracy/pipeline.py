"""A job that is told its entities, beside the pipeline that it replaces.

    python -m benchmarks.accuracy.pipeline

The pipeline is LightGBM on a feature store's history, which is always fresh and never sees a label
early. Both are scored on a stream's second half, by their log loss or their RMSE.
"""

import itertools
from collections.abc import Iterator
from statistics import geometric_mean

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.accuracy.event_streams import EventStream, event_streams
from benchmarks.accuracy.trees import RETRAININGS, score
from benchmarks.speed.timing import print_table
from ocostream.stream import Columns, Job, Labels, Model, run_arrow

WINDOWS = ("1h", "1D", "7D", "30D", "365D")
NUMBERS, MANY_VALUES = 3, 20
SHAPES = ((7, False), (31, False), (15, True))  # leaves, and whether it reads the ids themselves
TREES = (25, 50, 100, 200)
SETTINGS = {"feature_fraction": 0.3, "lambda_l2": 5.0, "max_bin": 63, "learning_rate": 0.07}
REPEATABLE = {"verbose": -1, "num_threads": 1, "deterministic": True, "force_col_wise": True}


def ledger(group: pd.Series, time: pd.Series, values: pd.Series) -> pd.DataFrame:
    """Return each group's running count and sum, and its last three values, in order of time."""
    rows = pd.DataFrame({"group": group, "time": time, "value": values.astype(float)})
    rows = rows.sort_values("time", kind="stable")
    sums = pd.DataFrame({"count": rows["value"].notna(), "sum": rows["value"].fillna(0)})
    lags = {f"lag {k}": rows.groupby("group")["value"].shift(k) for k in (1, 2)}
    return rows.join(sums.groupby(rows["group"]).cumsum()).assign(**lags)


def as_of(book: pd.DataFrame, group: pd.Series, time: pd.Series) -> pd.DataFrame:
    """Return each group's last line in the ledger, up to and at each time."""
    found = pd.merge_asof(pd.DataFrame({"group": group, "time": time}), book, "time", by="group")
    return found.fillna({"count": 0, "sum": 0})


def windows(book: pd.DataFrame, now: pd.DataFrame, spans: tuple[str, ...]) -> Iterator[tuple]:
    """Yield a count and a mean for all time, and then for each span that ends `now`."""
    yield now["count"], now["sum"] / now["count"]
    for span in spans:
        then = as_of(book, now["group"], now["time"] - pd.Timedelta(span))
        count = now["count"] - then["count"]
        yield count, (now["sum"] - then["sum"]) / count.where(count > 0)


def history_features(frame: pd.DataFrame, entities: list[str | list[str]]) -> pd.DataFrame:
    time, columns = frame["time"], []
    numbers = frame.drop(columns="y").select_dtypes("number")
    numbers = numbers.loc[:, numbers.nunique() > MANY_VALUES].iloc[:, :NUMBERS]
    for group in [frame["y"] * 0, *(frame.groupby(each).ngroup() for each in entities)]:
        group, made = group.fillna(-1).astype(int), []
        book = ledger(group, time, time.astype("int64") / 1e9)
        made += [book["value"] - book["lag 1"], *(n for n, _ in windows(book, book, WINDOWS))]
        for _, values in numbers.items():
            book = ledger(group, time, values)
            made += [values - mean for _, mean in windows(book, book, ("1D", "30D"))]
            made.append(values - book["lag 1"])
        book = ledger(group, frame["known"], frame["y"])
        now = as_of(book, group, time)
        made += [now["count"], now["value"], now["lag 1"], now["lag 2"]]
        made += [mean for _, mean in windows(book, now, WINDOWS)]
        for season in (24 * group + time.dt.hour, 7 * group + time.dt.weekday):
            book = ledger(season, frame["known"], frame["y"])
            made += [mean for _, mean in windows(book, as_of(book, season, time), ("30D",))]
        columns += [column.where(group >= 0) for column in made]
    return pd.concat(columns, axis=1, ignore_index=True).add_prefix("history ")


def pipeline_answers(stream: EventStream) -> Iterator[np.ndarray]:
    """Yield the answers of each setting. Each retraining has the labels that are known by then."""
    frame, time = stream.frame, stream.frame["time"]
    raw = frame.drop(columns=["y", "time", "known"])
    raw = raw.assign(hour=time.dt.hour, weekday=time.dt.weekday, day=time.dt.dayofyear)
    raw = raw.astype(dict.fromkeys(raw.select_dtypes(exclude="number"), "category"))
    X, y = raw.join(history_features(frame, stream.entities)), frame["y"].astype(float)
    ids = [entity for entity in stream.entities if isinstance(entity, str)]
    cuts = [len(y) * (RETRAININGS + k) // (2 * RETRAININGS) for k in range(RETRAININGS + 1)]
    for leaves, reads_ids in SHAPES:
        read, periods = X if reads_ids else X.drop(columns=ids), []
        settings = SETTINGS | REPEATABLE | {"objective": stream.kind, "num_leaves": leaves}
        for start, stop in itertools.pairwise(cuts):
            known = frame["known"] <= time[start]
            model = lightgbm.train(settings, lightgbm.Dataset(read[known], y[known]), max(TREES))
            periods.append([model.predict(read[start:stop], num_iteration=n) for n in TREES])
        yield from map(np.concatenate, zip(*periods, strict=True))


def job_answers(stream: EventStream, entities: list[str | list[str]]) -> np.ndarray:
    is_binary, outcomes = stream.kind == "binary", []
    job = Job(
        model=Model("logistic" if is_binary else "regression", trees=True),
        columns=Columns("y", time="time", calendar=["time"], entities=entities),
        labels=Labels(time="known", wait="365d"),
    )
    run_arrow(pa.Table.from_pandas(stream.frame), job, on_outcome=outcomes.append)
    answers = pa.Table.from_batches(outcome.predictions for outcome in outcomes)
    return answers["probability" if is_binary else "prediction"].to_numpy()[len(answers) // 2 :]


def loss(stream: EventStream, given: np.ndarray) -> float:
    y = stream.frame["y"].to_numpy()
    if stream.kind == "binary":
        y, given = y.astype(int), np.column_stack((1 - given, given))
    return score(stream.kind, y, given)


def report() -> None:
    for kind, streams in itertools.groupby(event_streams(), lambda stream: stream.kind):
        lines, ratios = [], []
        for stream in streams:
            ours, plain = (loss(stream, job_answers(stream, e)) for e in (stream.entities, []))
            theirs = min(loss(stream, given) for given in pipeline_answers(stream))
            ratios.append((ours / theirs, ours / plain))
            figures = (
                *map("{:.4g}".format, (ours, theirs, plain)),
                *map("{:.3f}".format, ratios[-1]),
            )
            lines.append((stream.name, f"{len(stream.frame):,}", *figures))
        means = (f"{geometric_mean(column):.3f}" for column in zip(*ratios, strict=True))
        heads = "Rows", "With entities", "Pipeline", "Without", "Over the pipeline", "Over without"
        print_table((kind, *heads), [*lines, ("Geometric mean", *[""] * 4, *means)])


if __name__ == "__main__":
    report()
