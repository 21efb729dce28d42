"""The coin-betting optimiser, in river's own models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, facto, linear_model, metrics, optim, preprocessing, reco

from ocostream.errors import InputError
from ocostream.optim import CoinBetting
from ocostream.recipes import COCOB, play


def log_loss(model):
    pipeline = preprocessing.StandardScaler() | model
    return evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.LogLoss()).get()


def test_it_beats_rivers_default_rate_on_a_real_stream():
    default = log_loss(linear_model.LogisticRegression())
    assert log_loss(linear_model.LogisticRegression(CoinBetting()).clone()) < 0.9 * default


@pytest.mark.parametrize("w", [np.ones(3), dict.fromkeys(range(3), 1.0), {"row": np.ones(3)}])
def test_it_adds_cocobs_bets_to_weights_of_any_kind(w):
    gradients, optimiser = np.random.default_rng(0).normal(0, 50, (20, 3)), CoinBetting(0.3)
    for gradient, bet in zip(gradients, play(COCOB(0.3), gradients), strict=True):
        is_nested = isinstance(w, dict) and "row" in w
        np.testing.assert_allclose(w["row"] if is_nested else [w[i] for i in range(3)], 1 + bet)
        w = optimiser.step(w, {"row": gradient} if is_nested else dict(enumerate(gradient)))


def test_frames_of_one_row_teach_what_dicts_do():
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 2)), columns=["a", "b"])
    y = 300 * X.a - 2 * X.b
    by_frame, by_dict = (linear_model.LinearRegression(CoinBetting()) for _ in range(2))
    for t in range(len(X)):
        by_frame.learn_many(X[t : t + 1], y[t : t + 1])
        by_dict.learn_one(X.iloc[t].to_dict(), y[t])
    assert by_frame.weights == pytest.approx(by_dict.weights)
    assert by_frame.weights["a"] > 1


def test_a_pickled_factorisation_machine_resumes_exactly():
    rows = list(datasets.Phishing().take(60))
    model = facto.FMClassifier(
        3, weight_optimizer=CoinBetting(), latent_optimizer=CoinBetting(0.1), seed=0
    )
    for x, y in rows[:30]:
        model.learn_one(x, y)
    twin = pickle.loads(pickle.dumps(model))
    for x, y in rows[30:]:
        assert twin.predict_proba_one(x) == model.predict_proba_one(x)
        twin.learn_one(x, y)
        model.learn_one(x, y)


def test_it_fits_a_matrix_factorisation():
    model = reco.FunkMF(2, CoinBetting(), initializer=optim.initializers.Normal(0, 0.1, seed=0))
    ratings = [(user, item, user * item) for user in (1, 2) for item in (1, 2, 3)]
    for user, item, rating in ratings * 200:
        model.learn_one(user, item, rating)
    assert model.predict_one(2, 3) == pytest.approx(6, abs=0.1)


def test_a_gradient_that_is_not_finite_changes_nothing():
    w, optimiser = {"a": 0.0, "b": 0.0}, CoinBetting()
    with pytest.raises(InputError, match="finite"):
        optimiser.step(w, {"a": 1.0, "b": np.nan})
    assert optimiser.step(w, {"a": -4.0}) == {"a": 0.5, "b": 0.0}


def test_rivers_l1_penalty_is_refused():
    with pytest.raises(InputError, match="use l2"):
        linear_model.LogisticRegression(CoinBetting(), l1=0.1).learn_one({"a": 1.0}, True)
