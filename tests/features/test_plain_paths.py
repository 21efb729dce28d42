"""The loops in lanes take only those values that the general code would treat in the same way."""

import numpy as np
import pytest

from ocostream import ParameterFreeClassifier
from ocostream.features import encode
from ocostream.features.scaler import Scaler
from ocostream.learners.newton import FullNewton
from ocostream.models.steps import LEARN, PREDICT


def served_by_interpreted_code(rows, labels):
    model = ParameterFreeClassifier().model_set.spec.start(32)
    served = np.empty((len(labels), model.served_width()))
    for t, label in enumerate(labels):
        model.step(rows.row(t), PREDICT | LEARN, float(label), 1.0, served[t])
    return served.tolist()


@pytest.mark.parametrize("seed", range(6))
def test_a_model_serves_the_same_without_them(seed, monkeypatch):
    random = np.random.default_rng(seed)
    X = random.normal(size=(400, 6)) * 10.0 ** random.integers(-2, 3, size=6)
    labels = X[:, 0] > 0
    for odd in (0.0, np.nan, 1e9):
        X[random.random(X.shape) < random.choice([0.0, 0.003, 0.3], size=6)] = odd
    X[200:, seed] *= 1e4
    rows = encode(X).rows
    with_them = served_by_interpreted_code(rows, labels)
    for owner, name in (
        (Scaler, "put_plain"),
        (Scaler, "observe_plain"),
        (FullNewton, "put_leading"),
    ):
        monkeypatch.setattr(owner, name, lambda *_: 0)
    assert served_by_interpreted_code(rows, labels) == with_them
