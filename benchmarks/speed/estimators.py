"""CPU time a row, predicting and then learning, beside river, Vowpal Wabbit and scikit-learn."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
import vowpalwabbit
from river import linear_model, preprocessing
from sklearn.linear_model import SGDClassifier

from benchmarks.speed.timing import paired_cpu_seconds, print_table
from ocostream import ParameterFreeClassifier
from ocostream.recipes import COCOB, Coordinatewise

BATCH_ROWS, DICT_ROWS = 400_000, 10_000
SPARSE_ROWS, SPARSE_WIDTH, NON_ZEROS = (100_000, 1_000_000), 2**18, 50


def dense_stream(rows, width):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    return X, X @ random.normal(size=width) / width**0.5 * 2 + random.logistic(size=rows) > 0


def sparse_stream(rows, width, non_zeros):
    random = np.random.default_rng(0)
    columns = random.integers(width, size=rows * non_zeros)
    starts = np.arange(rows + 1) * non_zeros
    X = scipy.sparse.csr_matrix((random.random(len(columns)), columns, starts), (rows, width))
    X.sum_duplicates()
    return X, X @ random.normal(size=width) + random.logistic(size=rows) > 0


def write_vw(path, X, y):
    X = scipy.sparse.csr_matrix(X)
    with path.open("w") as file:
        for label, start, stop in zip(y, X.indptr, X.indptr[1:], strict=False):
            pairs = zip(X.indices[start:stop].tolist(), X.data[start:stop].tolist(), strict=True)
            print(1 if label else -1, "|", *(f"{i}:{value:.6g}" for i, value in pairs), file=file)


def vw(path, flags):
    vowpalwabbit.Workspace(f"-d {path} --loss_function logistic --quiet {flags}").finish()


def batch(X, y, **settings):
    ParameterFreeClassifier(**settings).predict_learn_many(X[:10], y[:10])  # compiles
    return lambda: partial(ParameterFreeClassifier(**settings).predict_learn_many, X, y)


def loop(new_model, X, y):
    names = [f"x{i}" for i in range(X.shape[1])]
    rows = [dict(zip(names, row, strict=True)) for row in X[:DICT_ROWS].tolist()]
    labels = y[:DICT_ROWS].tolist()

    def run(model):
        for x, label in zip(rows, labels, strict=True):
            model.predict_proba_one(x)
            model.learn_one(x, label)

    run(new_model())
    return lambda: partial(run, new_model())


def river_pipeline():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def comparisons(folder: Path) -> Iterator[tuple[str, float, str, float, float]]:
    """Yield the case, our seconds a row, the peer, its seconds a row, and the ratio aimed at."""
    X, y = dense_stream(BATCH_ROWS, 20)
    write_vw(folder / "dense.vw", X, y)
    vw(folder / "dense.vw", "--cache")
    seconds = paired_cpu_seconds(
        {
            "default": batch(X, y),
            "bettor": batch(X, y, learner=Coordinatewise(COCOB())),
            "river": loop(river_pipeline, X, y),
            "vw": lambda: partial(vw, folder / "dense.vw", "--cache"),
            "sgd": lambda: partial(SGDClassifier("log_loss").partial_fit, X, y, [False, True]),
        }
    )
    a_row = {
        name: s / (DICT_ROWS if name == "river" else BATCH_ROWS) for name, s in seconds.items()
    }
    case = "`predict_learn_many`, 20 features"
    yield case, a_row["default"], "river's loop", a_row["river"], 40
    yield case, a_row["default"], "Vowpal Wabbit from its cache", a_row["vw"], 3
    yield f"{case}, one bettor", a_row["bettor"], "scikit-learn `partial_fit`", a_row["sgd"], 1

    for width in (20, 100):
        X, y = dense_stream(DICT_ROWS, width)
        contenders = {
            "us": loop(ParameterFreeClassifier, X, y),
            "river": loop(river_pipeline, X, y),
        }
        ours, theirs = (s / DICT_ROWS for s in paired_cpu_seconds(contenders).values())
        yield f"One dict at a time, {width} features", ours, "river's loop", theirs, 4

    for rows in SPARSE_ROWS:
        X, y = sparse_stream(rows, SPARSE_WIDTH, NON_ZEROS)
        write_vw(folder / "sparse.vw", X, y)
        contenders = {"us": batch(X, y), "vw": lambda: partial(vw, folder / "sparse.vw", "--coin")}
        ours, theirs = (s / rows for s in paired_cpu_seconds(contenders, rounds=3).values())
        case = f"Sparse, 50 non-zeros of 2^18, {rows:,} rows"
        yield case, ours, "Vowpal Wabbit `--coin` on text", theirs, 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print_table(
            ("Case", "ocostream, µs", "Peer", "Peer, µs", "Times as fast", "Aim"),
            [
                (case, ours * 1e6, peer, theirs * 1e6, theirs / ours, aim)
                for case, ours, peer, theirs, aim in comparisons(Path(name))
            ],
        )
