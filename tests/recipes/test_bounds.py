"""Each regret bound, written out afresh and held against every adversary at several horizons."""

import math

import numpy as np
import pytest
from scipy import optimize

from ocostream import HingeClassifier
from ocostream.recipes import (
    COCOB,
    FTRL,
    KT,
    L1OMD,
    OMD,
    ONS,
    OSD,
    AdaHedge,
    Ball,
    Box,
    Constrained,
    Coordinatewise,
    Hedge,
    MagnitudeDirection,
    Simplex,
    VectorKT,
    best_of_l1_l2,
    play,
)
from tests.recipes.adversaries import (
    ROUNDS,
    aligned,
    dual,
    duels,
    free_competitors,
    regret,
    rounding,
)


def assert_bound(recipe, size, order, competitors, bound, **options):
    """Check that `bound(u, T)` holds, and that it is the one which the recipe states."""
    for name, gradients, points in duels(recipe, size, order, **options):
        poorest = int(np.cumsum(np.sum(gradients * points, axis=1)).argmax()) + 1
        for T in (1, 10, 100, poorest, ROUNDS):
            g, w = gradients[:T], points[:T]
            for u in competitors(g):
                assert regret(g, w, u) <= bound(u, T) + rounding(g, w, u), (name, T, u)
                assert recipe.regret_bound(u, T) == pytest.approx(bound(u, T))


def best_in(domain):
    def competitors(gradients):
        gain = -gradients.sum(axis=0)
        if isinstance(domain, Ball):
            return [domain.radius * aligned(gain, domain.p), np.zeros_like(gain)]
        if isinstance(domain, Box):
            return [np.where(gain > 0, domain.high, domain.low)]
        return np.eye(len(gain))

    return competitors


def kt_bound(length, T, epsilon):
    return length * math.sqrt(T * math.log1p(24 * (T * length / epsilon) ** 2)) + epsilon


@pytest.mark.parametrize(
    ("domain", "diameter"),
    [(Ball(1e-3), 2e-3), (Ball(1), 2), (Ball(1e6), 2e6), (Box(-1, 2), 6), (Simplex(), 2**0.5)],
)
def test_osd(domain, diameter):
    assert_bound(OSD(domain), 4, 2.0, best_in(domain), lambda u, T: diameter * math.sqrt(2 * T))


@pytest.mark.parametrize(("radius", "p"), [(1, 1.05), (1, 1.5), (1e6, 1.5), (1, 2)])
def test_omd(radius, p):
    ball = Ball(radius, p)
    assert_bound(
        OMD(ball), 6, dual(p), best_in(ball), lambda u, T: 2 * radius * math.sqrt(2 * T / (p - 1))
    )


@pytest.mark.parametrize("size", [2, 30, 500])
def test_l1_omd_grows_with_the_logarithm_of_the_size(size):
    q = max(2 * math.log(size), 2)

    def bound(u, T):
        return 2 * size ** (1 / q) * math.sqrt(2 * T * (q - 1))

    assert bound(None, ROUNDS) <= 4 * math.sqrt(math.e * ROUNDS * math.log(size))
    assert_bound(L1OMD(), size, np.inf, lambda g: [aligned(-g.sum(axis=0), 1.0)], bound)


@pytest.mark.parametrize("alpha", [0.1, 1.0, 30.0])
def test_unbounded_ftrl(alpha):
    def bound(u, T):
        return math.sqrt(T) * (u @ u / (2 * alpha) + alpha)

    assert_bound(FTRL(alpha=alpha), 3, 2.0, free_competitors, bound)


@pytest.mark.parametrize("domain", [Box(0, 1), Ball(2), Ball(1, 1.5), Simplex()])
def test_ftrl_on_a_domain(domain):
    def bound(u, T, eta=0.05):
        height = np.linalg.norm(u - domain.centre(3), domain.p) ** 2
        return height / eta + eta * T / (4 * (domain.p - 1))

    assert_bound(FTRL(domain, eta=0.05), 3, dual(domain.p), best_in(domain), bound)


@pytest.mark.parametrize("radius", [1e-3, 1e6])
def test_ftrl_fits_its_rate_to_the_domain(radius):
    def bound(u, T):
        return math.sqrt(T / 2) * (u @ u / radius + radius)

    assert_bound(FTRL(Ball(radius)), 3, 2.0, best_in(Ball(radius)), bound)


def test_entropic_ftrl():
    recipe = FTRL(Simplex(), regulariser="entropy")
    assert_bound(recipe, 5, np.inf, best_in(Simplex()), lambda u, T: 2 * math.sqrt(T * math.log(5)))


@pytest.mark.parametrize("K", [2, 20])
def test_hedge_with_the_rate_for_its_horizon(K):
    eta = math.sqrt(8 * math.log(K) / ROUNDS)

    def bound(u, T):
        return math.log(K) / eta + eta * T / 8

    assert bound(None, ROUNDS) == pytest.approx(math.sqrt(ROUNDS * math.log(K) / 2))
    assert_bound(Hedge(eta), K, np.inf, best_in(Simplex()), bound, unit_interval=True)


@pytest.mark.parametrize("K", [2, 20])
def test_hedge_with_no_horizon(K):
    def bound(u, T):
        return math.sqrt(T * math.log(K))

    assert_bound(Hedge(), K, np.inf, best_in(Simplex()), bound, unit_interval=True)


@pytest.mark.parametrize("K", [2, 20])
def test_adahedge(K):
    def bound(u, T):
        return math.sqrt(T * math.log(K)) + 4 / 3 * math.log(K) + 2

    assert_bound(AdaHedge(), K, np.inf, best_in(Simplex()), bound, unit_interval=True)


@pytest.mark.parametrize("epsilon", [1e-3, 1.0, 100.0])
def test_kt(epsilon):
    assert_bound(
        KT(epsilon), 1, np.inf, free_competitors, lambda u, T: kt_bound(abs(u[0]), T, epsilon)
    )


@pytest.mark.parametrize("epsilon", [0.01, 1.0])
def test_vector_kt(epsilon):
    def bound(u, T):
        return kt_bound(np.linalg.norm(u), T, epsilon)

    assert_bound(VectorKT(epsilon), 4, 2.0, free_competitors, bound)


@pytest.mark.parametrize("epsilon", [0.01, 1.0])
def test_ons_wealth_and_the_regret_that_follows(epsilon):
    for name, g, w in duels(ONS(epsilon), 1, np.inf):
        S, Q = np.abs(np.cumsum(g)), np.cumsum(g**2)
        exponent = S**2 / (4 * (Q + S) + 1e-300) - 1 / 17 - 4.5 * np.log1p(4 * Q)
        wealth = epsilon - np.cumsum(g * w) + 1e-12 * np.cumsum(np.abs(g * w))
        assert (wealth >= epsilon * np.exp(exponent)).all(), name
        for u in free_competitors(g):
            assert regret(g, w, u) <= ONS(epsilon).regret_bound(u, ROUNDS) + rounding(g, w, u)


@pytest.mark.parametrize(("spread", "each"), [(False, 0.5), (True, 0.5 / 8)])
def test_coordinatewise(spread, each):
    def bound(u, T):
        return sum(kt_bound(abs(value), T, each) for value in u)

    assert_bound(Coordinatewise(KT(0.5), spread), 8, np.inf, free_competitors, bound)


@pytest.mark.parametrize("p", [1.3, 2.0])
def test_magnitude_direction(p):
    def bound(u, T):
        length = np.linalg.norm(u, p)
        return kt_bound(length, T, 1.0) + length * 2 * math.sqrt(2 * T / (p - 1))

    assert_bound(MagnitudeDirection(KT(), OMD(Ball(1, p))), 4, dual(p), free_competitors, bound)


def test_the_sum_of_l1_and_l2_has_the_better_bound():
    def bound(u, T):
        l1 = sum(kt_bound(abs(value), T, 1 / 16) for value in u)
        l2 = kt_bound(np.linalg.norm(u), T, 1.0) + np.linalg.norm(u) * 2 * math.sqrt(2 * T)
        return 1.0 + min(l1, l2)

    assert_bound(best_of_l1_l2(), 16, 2.0, free_competitors, bound)


@pytest.mark.parametrize("domain", [Ball(1), Ball(1e6), Box(1, 2), Simplex()])
def test_constrained(domain):
    def bound(u, T):
        return 2 * kt_bound(np.linalg.norm(u), T, 1.0)

    assert_bound(Constrained(VectorKT(), domain), 3, 2.0, best_in(domain), bound)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_cocob_needs_no_bound_on_the_gradients(scale):
    for name, g, w in duels(COCOB(), 2, np.inf, rounds=60):
        scaled = play(COCOB(), 2.0 ** round(math.log2(scale)) * g)
        np.testing.assert_allclose(scaled, w, err_msg=name)
        if name == "constant":
            assert regret(g, w, 1e6 * aligned(-g[0], 2.0)) < 0


def test_no_bound_is_claimed_outside_the_domain_or_where_none_is_proven():
    assert OSD(Ball(1)).regret_bound([1, 1], 100) == math.inf
    assert Hedge().regret_bound([0.7, 0.7], 100) == math.inf
    assert COCOB().regret_bound(1, 100) == math.inf


@pytest.mark.parametrize("labels", ["separable", "noisy", "contrary"])
def test_the_hinge_classifier_in_the_unit_ball(labels):
    rng, size = np.random.default_rng(1), 5
    X = rng.normal(size=(ROUNDS, size)) * [3, 1, 1, 0.5, 0.5]
    X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)
    y = np.where(X @ [1, -1, 0, 1, 0] + (labels == "noisy") * rng.normal(size=ROUNDS) > 0, 1, -1)
    model, paid = HingeClassifier(radius=1, standardize=False, fit_intercept=False), 0.0
    for t, row in enumerate(X):
        x = dict(enumerate(row))
        margin = model.margin_one(x)
        if labels == "contrary":
            y[t] = -1 if margin > 0 else 1
        paid += max(0.0, 1.0 - y[t] * margin)
        model.learn_one(x, bool(y[t] > 0))
        assert np.linalg.norm(list(model.weights.values())) <= 1 + 1e-9

    best = optimize.minimize(
        lambda w: np.maximum(0, 1 - y * (X @ w)).mean(),
        np.zeros(size),
        constraints={"type": "ineq", "fun": lambda w: 1 - w @ w},
        tol=1e-12,
    )
    # No margin passes 1 here, so the loss is linear and its least value is also known exactly.
    least = ROUNDS - np.linalg.norm(y @ X)
    assert ROUNDS * best.fun == pytest.approx(least, rel=1e-4)
    assert paid - least <= 2 * math.sqrt(2 * ROUNDS)
