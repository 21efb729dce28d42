"""Small seeded streams, and ways to feed them to a meter."""

import numpy as np
import pandas as pd

from ocostream import RegretMeter

SETTINGS = {
    "logistic": {"loss": "logistic"},
    "hinge": {"loss": "hinge"},
    "ball": {"loss": "hinge", "radius": 1.0},
    "squared": {"loss": "squared"},
    "absolute": {"loss": "absolute"},
    "quantile": {"loss": "quantile", "quantile": 0.9},
}


def table(loss, size=4000, seed=0):
    """Return correlated numbers at awkward scales, a category and gaps, with labels and guesses."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(size, 4)) + random.normal(size=(size, 1))
    colour = random.integers(5, size=size)
    signal = z @ [1.0, -1.0, 0.5, 0.0] + 0.5 * colour - 1.0
    frame = pd.DataFrame(z * [1.0, 1e-6, 1e4, 1.0] + [0.0, 0.0, 1e9, 0.0], columns=[*"abcd"])
    frame["colour"] = [f"c{value}" for value in colour]
    noisy = signal + random.logistic(size=size)
    if loss in ("squared", "absolute", "quantile"):
        return frame, 1e3 * noisy + 1e6, 800.0 * signal + 1e6
    guesses = 1.0 / (1.0 + np.exp(-0.8 * signal)) if loss == "logistic" else 0.8 * signal
    return frame, (noisy > 0.0).astype(float), guesses


def metered(X, y, predictions=None, w=1.0, batch=None, **settings):
    meter = RegretMeter(**settings)
    predictions = np.full(len(y), 0.5) if predictions is None else predictions
    w, batch = np.broadcast_to(w, len(y)), batch or len(y)
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        meter.update_many(X[rows], y[rows], predictions[rows], w[rows])
    return meter
