"""river and Vowpal Wabbit on one stream: at their defaults, and at their best in hindsight."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import vowpalwabbit
from river import linear_model, optim, preprocessing

from benchmarks.accuracy.streams import Stream
from ocostream import ExpertAggregator
from ocostream.recipes import MLPoly

RIVER_RATES = {
    optim.SGD: (3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 1),
    optim.AdaGrad: (0.03, 0.1, 0.3, 1, 3, 30, 300, 3000),
}
VW_RATES = (0.03, 0.1, 0.5, 2, 10, 50, 500, 5000)
VW_LOSSES = {"log loss": "logistic", "hinge error": "hinge", "RMSE": "squared"}


def peer_scores(stream: Stream, metric: str) -> dict[str, float]:
    if stream.kind == "experts":
        published = ExpertAggregator(learner=MLPoly()).predict_learn_many(
            stream.rows, stream.labels
        )
        means = [np.mean(list(row.values())) for row in stream.rows]
        return {"mean": stream.score(metric, means), "ML-Poly": stream.score(metric, published)}
    river, vw = list(_river(stream, metric)), list(_vw(stream, metric))
    return {"river": river[0], "river tuned": min(river), "VW": vw[0], "VW tuned": min(vw)}


def _river(stream: Stream, metric: str) -> Iterator[float]:
    """Yield the default's score and then each setting's, on scaled numbers and one-hot text."""
    scaler, rows = preprocessing.StandardScaler(), []
    for row in stream.rows:
        flags = {f"{name}={value}": 1.0 for name, value in row.items() if isinstance(value, str)}
        numbers = {name: float(value) for name, value in row.items() if not isinstance(value, str)}
        if stream.kind != "sparse":
            scaler.learn_one(numbers)
            numbers = scaler.transform_one(numbers)
        rows.append(numbers | flags)

    tuned = [kind(rate) for kind, rates in RIVER_RATES.items() for rate in rates]
    for optimizer in (None, *tuned):
        if metric == "RMSE":
            model = linear_model.LinearRegression(optimizer)
        else:
            loss = optim.losses.Hinge() if metric == "hinge error" else optim.losses.Log()
            model = linear_model.LogisticRegression(optimizer, loss)
        given = []
        for x, y in zip(rows, stream.labels.tolist(), strict=True):
            given.append(
                model.predict_one(x) if metric == "RMSE" else model.predict_proba_one(x)[True]
            )
            model.learn_one(x, y)
        yield stream.score(metric, given)


def _vw(stream: Stream, metric: str) -> Iterator[float]:
    """Yield the default's score and then each setting's, `--coin` among them."""
    labels = stream.labels if metric == "RMSE" else np.where(stream.labels, 1, -1)
    link = "identity" if metric == "RMSE" else "logistic"
    with tempfile.TemporaryDirectory() as folder:
        examples, given = Path(folder, "examples"), Path(folder, "predictions")
        examples.write_text("".join(_vw_lines(stream.rows, labels.tolist())))
        for setting in ("", "--coin", *(f"-l {rate}" for rate in VW_RATES)):
            flags = f"--loss_function {VW_LOSSES[metric]} --link {link} {setting}"
            vowpalwabbit.Workspace(f"--quiet -d {examples} -p {given} {flags}").finish()
            score = stream.score(metric, np.loadtxt(given))
            yield math.inf if math.isnan(score) else score


def _vw_lines(rows: list[dict], labels: list[float]) -> Iterator[str]:
    indices: dict[object, int] = {}  # numbered features cannot collide in its hash
    for row, label in zip(rows, labels, strict=True):
        cells = []
        for name, value in row.items():
            feature, number = ((name, value), 1.0) if isinstance(value, str) else (name, value)
            cells.append(f"{indices.setdefault(feature, len(indices))}:{float(number)}")
        yield f"{label} | {' '.join(cells)}\n"
