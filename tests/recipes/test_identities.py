"""What each reduction promises about its parts, and what FTRL promises on any convex loss."""

import numpy as np
import pytest
from scipy import optimize, special

from ocostream.recipes import (
    FTRL,
    KT,
    L1OMD,
    OMD,
    ONS,
    OSD,
    Averaged,
    Ball,
    Box,
    Constrained,
    Convex,
    Coordinatewise,
    Custom,
    Game,
    Hedge,
    Linear,
    MagnitudeDirection,
    Quadratic,
    Shift,
    Simplex,
    Sum,
    VectorKT,
    minimize,
    play,
)
from tests.recipes.adversaries import (
    NORMS,
    aligned,
    dual,
    duels,
    free_competitors,
    regret,
    rounding,
)

ROUNDS = 200


def test_the_best_mix_of_experts_is_the_best_single_one():
    for _, losses, points in duels(Hedge(), 5, np.inf, rounds=ROUNDS, unit_interval=True):
        game = Game(Hedge(), 5)
        game.tell(losses.mean(axis=0))
        assert game.best_point() @ losses.sum(axis=0) == pytest.approx(losses.sum(axis=0).min())
        assert points.min() >= 0
        np.testing.assert_allclose(points.sum(axis=1), 1)


@pytest.mark.parametrize("bettor", [KT(0.3), ONS()])
def test_coordinatewise_regret_is_the_sum_over_coordinates(bettor):
    for _, g, w in duels(Coordinatewise(bettor), 3, np.inf, rounds=ROUNDS):
        for u in free_competitors(g):
            apart = sum(regret(g[:, i], play(bettor, g[:, i]), u[i]) for i in range(3))
            assert regret(g, w, u) == pytest.approx(apart, abs=rounding(g, w, u))


@pytest.mark.parametrize(
    ("direction", "order", "p", "reach"),
    [
        (OSD(Ball(1)), 2.0, 2.0, 1.0),
        (OMD(Ball(1, 1.5)), 3.0, 1.5, 1.0),
        (OSD(Box(-1, 1)), 2.0, np.inf, 2.0),
        (L1OMD(), np.inf, dual(2 * np.log(4)), np.exp(0.5)),
    ],
)
def test_magnitude_direction_regret_splits_exactly(direction, order, p, reach):
    recipe = MagnitudeDirection(KT(), direction)
    for _, g, w in duels(recipe, 4, order, rounds=ROUNDS):
        v, way = play(direction, g), aligned(-g.sum(axis=0), p)
        along = np.sum(g * v, axis=1)
        z = play(KT(), along / reach)
        for length in NORMS:
            u, slack = length * way, rounding(g, w, length * way) * 1e3
            parts = regret(along, z, length) + length * regret(g, v, way)
            assert regret(g, w, u) == pytest.approx(parts, abs=slack)
            assert regret(g, w, u) <= recipe.regret_bound(u, ROUNDS) + slack


def test_shift_moves_the_competitor():
    offset = np.array([5.0, -1e3, 0.0])
    recipe = Shift(VectorKT(), offset)
    for _, g, w in duels(recipe, 3, 2.0, rounds=ROUNDS):
        for u in free_competitors(g):
            inner = regret(g, play(VectorKT(), g), u - offset)
            assert regret(g, w, u) == pytest.approx(inner, abs=rounding(g, w, u))
    assert recipe.regret_bound(offset, ROUNDS) == 1.0


def test_a_sum_pays_epsilon_more_than_the_better_part():
    parts = Coordinatewise(KT(0.5), spread=True), MagnitudeDirection(KT(0.5), OSD(Ball(1)))
    for _, g, w in duels(Sum(*parts), 6, 2.0, rounds=ROUNDS):
        alone = [play(part, g) for part in parts]
        for u in free_competitors(g):
            better = min(regret(g, points, u) for points in alone)
            assert regret(g, w, u) <= 0.5 + better + rounding(g, w, u)


@pytest.mark.parametrize("domain", [Ball(0.5), Ball(1, 1.5), Box(-0.2, 1), Simplex()])
def test_constrained_stays_inside_for_twice_the_inner_regret(domain):
    histories = []

    class Spy:
        def __init__(self, size):
            self.game, self.seen = Game(KT(), size), []
            histories.append(self.seen)

        def point(self):
            return self.game.ask()

        def update(self, gradient):
            self.seen.append((gradient, self.game.ask()))
            self.game.tell(gradient)

    for name, g, w in duels(Constrained(Custom(Spy), domain), 3, dual(domain.p), rounds=60):
        assert all(point in domain for point in w), name
        told, inner = np.swapaxes(histories[-1], 0, 1)
        for u in map(domain.project, free_competitors(g)):
            assert regret(g, w, u) <= 2 * regret(told, inner, u) + 1e-9, name


def _softplus(g):
    return Convex(lambda w: np.logaddexp(0, g @ w), lambda w: g * special.expit(g @ w))


def _squares(domain):
    centre, p = (domain.centre(3), domain.p) if domain else (0.0, 2.0)
    return lambda w: np.linalg.norm(w - centre, p) ** 2


def _quartic(w):
    return np.sum(w**4 + w**2)


@pytest.mark.parametrize("reacts", [False, True])
@pytest.mark.parametrize("make_loss", [Linear, Quadratic, _softplus])
@pytest.mark.parametrize(
    ("domain", "regulariser", "psi"),
    [
        *[
            (d, "quadratic", _squares(d))
            for d in (Box(0, 1), Ball(1), Ball(1, 1.5), Simplex(), None)
        ],
        (Simplex(), "entropy", lambda w: np.sum(special.xlogy(w, w))),
        (None, _quartic, _quartic),
    ],
)
def test_ftrl_regret_is_at_most_its_movement_plus_the_penalty(
    domain, regulariser, psi, make_loss, reacts
):
    rng, eta = np.random.default_rng(2), 0.5
    game, movement = Game(FTRL(domain, eta=eta, regulariser=regulariser), 3), 0.0
    first = game.ask()
    for _ in range(12):
        away = aligned(game.ask() - first, 2.0) * (-1 if make_loss is Quadratic else 1)
        loss = make_loss(away if reacts else rng.normal(0.3, 1.0, 3))
        movement += game.tell(loss) - loss.value(game.ask())
        # The newest leader is the competitor against which the inequality is tightest.
        for u in [game.ask(), *(length * rng.normal(size=3) for length in NORMS)]:
            u = domain.project(u) if domain else u
            assert game.regret(u) <= movement + (psi(u) - psi(first)) / eta + 1e-6


def test_an_average_is_within_the_mean_regret_of_the_optimum():
    target = np.array([3.0, -40.0])
    loss = Convex(lambda w: np.abs(w - target).sum(), lambda w: np.sign(w - target))
    plain, averaged, points = Game(KT(), 2), Game(Averaged(KT()), 2), []
    for t in range(1, 501):
        points.append(plain.ask())
        np.testing.assert_allclose(averaged.ask(), np.mean(points, axis=0))
        assert loss.value(averaged.ask()) <= KT().regret_bound(target, t) / t
        plain.tell(loss)
        averaged.tell(loss)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("bounds", [None, (-0.1, 0.5)])
def test_minimize_matches_scipy_at_any_scale(scale, bounds):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(100, 4)) * [0.2, 1, 1, 5]
    X *= np.sign(X @ [5, -1, 0, 0.1] + rng.normal(size=100))[:, None]

    def loss(w):
        return np.logaddexp(0, -X @ w).mean()

    def gradient(w):
        return -scale * special.expit(-X @ w) @ X / len(X)

    best = optimize.minimize(loss, np.zeros(4), bounds=bounds and [bounds] * 4, tol=1e-12)
    found = minimize(lambda w: scale * loss(w), np.zeros(4), gradient, bounds and Box(*bounds))
    assert loss(found) == pytest.approx(best.fun, rel=1e-4)
    np.testing.assert_allclose(found, best.x, atol=1e-2)


def test_minimize_finds_a_distant_median():
    values = np.random.default_rng(4).normal(1e6, 1.0, 101)
    found = minimize(lambda w: np.abs(w - values).sum(), 0.0, lambda w: np.sign(w - values).sum())
    assert found[0] == pytest.approx(np.median(values), abs=1e-3)
