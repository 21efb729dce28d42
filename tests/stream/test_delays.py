"""On a steady stream, every model does about as well with late labels as with prompt ones."""

import functools

import numpy as np
import pyarrow as pa
import pytest
from river import evaluate, metrics

from ocostream.stream import Columns, Job, Labels, Model, Task
from tests.stream.rig import Store

QUANTITIES = [{"loss": "squared"}, {"loss": "absolute"}, {"loss": "quantile", "quantile": 0.9}]
MODELS = [
    Model("hinge"),
    *(Model(kind, trees=trees) for kind in ("logistic", "multiclass") for trees in (False, True)),
    *(Model("regression", **loss, trees=trees) for loss in QUANTITIES for trees in (False, True)),
    *(Model("experts", **loss) for loss in [*QUANTITIES, {"loss": "percentage"}, {"loss": "log"}]),
    Model("regression", coverage=0.9),
    Model("regression", "absolute", trees=True, coverage=0.9),
    Model("experts", coverage=0.9),
]


def name_of(model):
    parts = model.kind, model.loss, model.trees and "trees", model.coverage and "intervals"
    return "-".join(filter(None, parts))


def steady_stream(model, count):
    """Return features and labels. Trees have something to find, and experts something to mix."""
    random = np.random.default_rng(0)
    X, errors = random.normal(size=(2, count, 3))
    signal = X[:, 0] + model.trees * (X[:, 1] > 0)
    if model.kind == "multiclass":
        return X, np.argmax(np.outer(signal, [2, 0, -1]) + random.gumbel(size=X.shape), axis=1)
    if model.kind in ("logistic", "hinge") or model.loss == "log":
        chances = 1 / (1 + np.exp(-2 * signal[:, None] - errors * [0.5, 1, 3]))
        return chances if model.loss == "log" else X, 2 * signal > random.logistic(size=count)
    mean = 100 + 10 * signal
    forecasts = mean[:, None] + errors * [3, 5, 20] + [4, -4, 0]
    return forecasts if model.kind == "experts" else X, random.normal(mean, 5)


def serve(model, features, y, delay, in_bursts=False, cuts=(), key=None):
    """Return a job's answers. It is restarted at each cut."""
    events = np.arange(len(y))
    seen = events - in_bursts * (events % delay) + delay - 0.5
    is_label, ids = np.divmod(np.append(events, seen).argsort(kind="stable"), len(y))
    is_label = is_label.astype(bool)
    columns = {str(name): pa.array(values[ids]) for name, values in features.items()}
    columns = {n: c if n == key else c.take(blank(is_label)) for n, c in columns.items()}
    rows = pa.record_batch({"id": ids, "y": pa.array(y[ids], mask=~is_label), **columns})
    job = Job(columns=Columns("y", id="id", key=key), model=model, labels=Labels(wait=10**6))
    task, store, answers = Task(job), Store(), []
    for start, stop in zip([0, *cuts], [*cuts, len(ids)], strict=True):
        if start:
            store.commit(task)
            task = store.restore(job)
        answers.append(task.process(rows[start:stop], is_label[start:stop]).predictions)
    return pa.Table.from_batches(answers)


def blank(where):
    return pa.array(np.arange(len(where)), mask=where)


def by_name(X):
    return dict(zip("abc", X.T, strict=False))


def scores(model, answers, y):
    """Return the mean loss, and for intervals their width and coverage too."""
    given = {name: answers[name].to_numpy() for name in answers.schema.names}
    if model.kind == "multiclass":  # only the likeliest class is served, so score its probability
        given["prediction"], y = given["probability"], given["prediction"].astype(int) == y
    if y.dtype == bool:
        chance = given.get("probability", given["prediction"])
        return [-np.log(np.where(y, chance, 1 - chance)).mean()]
    error = y - given["prediction"]
    paid = {
        "absolute": abs(error),
        "quantile": np.maximum(0.9 * error, -0.1 * error),
        "percentage": abs(error / y),
    }.get(model.loss, error**2)
    if not model.coverage:
        return [paid.mean()]
    lower, upper = given["lower"], given["upper"]
    return [paid.mean(), (upper - lower).mean(), ((lower <= y) & (y <= upper)).mean()]


@functools.cache
def with_prompt_labels(model):
    X, y = steady_stream(model, 40_000)
    return X, y, serve(model, by_name(X), y, 1)


@pytest.mark.parametrize("in_bursts", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_any_delay_costs_under_a_tenth_in_each_stretch(model, in_bursts):
    X, y, prompt = with_prompt_labels(model)
    random = np.random.default_rng([MODELS.index(model), in_bursts])
    for delay in (int(10 ** random.uniform(0, 3.5)), 10_000):
        start, stretch = delay + 1_000, max(delay - 500, 3_000)
        stop = start + 3 * stretch
        late = serve(model, by_name(X[:stop]), y[:stop], delay, in_bursts)
        for first in range(start, stop, stretch):
            rows = slice(first, first + stretch)
            ours, theirs = (scores(model, answers[rows], y[rows]) for answers in (late, prompt))
            assert ours == pytest.approx(theirs, rel=0.1), (delay, first)
            assert ours[2:] == pytest.approx(theirs[2:], abs=0.025), (delay, first)


@pytest.mark.parametrize("delay", [200, 1_000])
@pytest.mark.parametrize("trees", [False, True])
def test_a_median_with_late_labels_errs_only_by_the_noise(trees, delay):
    x, noise = np.random.default_rng(0).normal(size=(2, 10_000))
    model, y = Model("regression", "absolute", trees=trees), 100 + 10 * x + 5 * noise
    answers = serve(model, {"x": x}, y, delay)
    assert scores(model, answers[2 * delay :], y[2 * delay :]) == pytest.approx([4.0], abs=0.1)


@pytest.mark.parametrize("trees", [False, True])
def test_a_quantile_of_weekly_sales_holds_though_ids_keep_changing(trees):
    random, count, week = np.random.default_rng(0), 16_000, 800
    rows = np.arange(count)
    shop, price = rows % 80, random.normal(size=count)
    mean = random.normal(size=80)[shop] - price + random.normal(0, 0.1, count)[rows // week]
    y = np.exp(0.5 * mean + random.normal(0, 0.3, count))
    features = {"shop": shop.astype(str), "price": price, "order": (rows // 4).astype(str)}
    model = Model("regression", "quantile", 0.9, trees=trees)
    late, prompt = (serve(model, features, y, delay, True)[2 * week :] for delay in (week, 1))
    y = y[2 * week :]
    assert (y <= late["prediction"].to_numpy()).mean() == pytest.approx(0.9, abs=0.025)
    assert scores(model, late, y)[0] < 1.2 * scores(model, prompt, y)[0]


@pytest.mark.parametrize("kind", ["logistic", "hinge"])
def test_the_rate_is_right_at_every_instant(kind):
    random = np.random.default_rng(0)
    x, y = random.normal(size=80_000), random.random(80_000) < 0.05
    served = serve(Model(kind), {"x": x}, y, 9_000)["probability"].to_numpy()[30_000:]
    assert served.reshape(-1, 50).mean(axis=1) == pytest.approx([0.05] * 1_000, rel=0.1)


def test_outcomes_that_come_in_runs_are_not_followed_once_the_run_has_passed():
    random, order = np.random.default_rng(0), np.arange(24_000) // 20
    y = random.random(len(order)) < random.beta(0.05, 0.95, 1_200)[order]
    late = serve(Model(), {"x": random.normal(size=len(y))}, y, 8_000, in_bursts=True)
    rate = y[8_000:].mean()
    constant = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    assert scores(Model(), late[8_000:], y[8_000:])[0] < 1.1 * constant


@pytest.mark.parametrize("model", [MODELS[4], MODELS[-2], MODELS[-1]], ids=name_of)
def test_keys_in_their_first_wait_learn_the_same_through_batches_and_restarts(model):
    X, y = steady_stream(model, 1_500)
    features = by_name(X) | {"shop": np.random.default_rng(0).choice(["x", "y", "z"], len(y))}
    whole, cut = (
        serve(model, features, y, 400, cuts=cuts, key="shop") for cuts in ([], [1, 402, 700, 1_300])
    )
    assert whole.to_pylist() == cut.to_pylist()


@pytest.mark.parametrize("model", [m for m in MODELS if not m.coverage], ids=name_of)
def test_an_estimator_takes_rivers_late_labels(model):
    X, y = steady_stream(model, 6_000)
    metric = metrics.MAE() if y.dtype == float or model.loss == "log" else metrics.Accuracy()

    def loss(predictions):
        given = np.array(predictions[2_000:], float)
        return np.mean(given != y[2_000:] if metric.bigger_is_better else abs(given - y[2_000:]))

    stream = zip((dict(zip("abc", x, strict=True)) for x in X.tolist()), y.tolist(), strict=True)
    steps = evaluate.iter_progressive_val_score(
        stream, model.build(), metric, delay=1_000, yield_predictions=True
    )
    prompt = serve(model, by_name(X), y, 1)["prediction"].to_pylist()
    assert loss([step["Prediction"] for step in steps]) == pytest.approx(loss(prompt), rel=0.1)
