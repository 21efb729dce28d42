"""The three games on [0, 1], the command that plays them, and what else a `Game` offers."""

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from ocostream.errors import InputError
from ocostream.games import play_games
from ocostream.recipes import FTL, FTRL, KT, OSD, Ball, Box, Convex, Game, Quadratic, Simplex, play
from ocostream_connectors.cli.commands.games import games


def test_the_three_games():
    fooled, curved, steadied = play_games(1_000)
    eta = 1 / np.sqrt(1_000)
    assert fooled.points.tolist() == [0.5] + [0, 1] * 499 + [0]
    assert curved.points[:6] == pytest.approx([0.5, 0, 0.5, 1 / 3, 0.5, 0.4])
    assert steadied.points[:-1] == pytest.approx([0.5] + [0.5 - eta / 4, 0.5 + eta / 4] * 499)
    regrets = [f"{outcome.regrets[-1]:.6g}" for outcome in (fooled, curved, steadied)]
    assert regrets == ["499.75", "2.35283", "8.14779"]
    assert (fooled.regrets >= fooled.bounds).all()
    assert (curved.regrets <= curved.bounds).all()
    assert (steadied.regrets <= steadied.bounds).all()


def test_kt_plays_its_listed_sequence():
    game, points = Game(KT(epsilon=1.0)), []
    for gradient in [-1, -1, -1, 1, -0.5]:
        points.append(game.ask().item())
        game.tell(gradient)
    assert points == [0, 0.5, 1, 1.875, 0.25]
    assert 1.0 - game.total_loss == 0.75


def test_the_command_prints_and_draws(tmp_path):
    app = typer.Typer()
    app.command()(games)
    result = CliRunner().invoke(app, ["--plot", str(tmp_path / "games.png")])
    assert result.exit_code == 0
    assert all(text in result.output for text in ["499.75", "2.35283", "8.14779", "23.72"])
    assert (tmp_path / "games.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("rounds", "name", "cause"),
    [(0, "a.png", "at least 1"), (10**9, "a.png", "at most"), (3, "a.docx", "not supported")],
)
def test_the_command_names_a_fault(tmp_path, rounds, name, cause):
    with pytest.raises(InputError, match=cause):
        games(rounds, tmp_path / name)


@pytest.mark.parametrize("domain", [None, Box(0, 1), Ball(0.5), Ball(0.5, 1.5), Simplex()])
@pytest.mark.parametrize("leader", [FTL, lambda domain: FTRL(domain, eta=0.4), FTRL])
def test_the_solver_agrees_with_the_closed_forms(leader, domain):
    targets = np.random.default_rng(6).normal(0.5, 1.0, (6, 3))
    own = [lambda w, y=y: np.sum((w - y) ** 2) for y in targets]
    closed = play(leader(domain), [Quadratic(y) for y in targets])
    np.testing.assert_allclose(play(leader(domain), own, size=3), closed, atol=1e-5)


@pytest.mark.parametrize(
    "recipe", [FTRL(Ball(1, 1.5)), FTRL(Simplex(), regulariser="entropy"), FTRL()]
)
def test_the_solver_agrees_with_the_compiled_leaders(recipe):
    g = np.random.default_rng(7).uniform(-0.2, 0.5, (8, 3))
    own = [Convex(row.dot, lambda w, row=row: row) for row in g]
    np.testing.assert_allclose(play(recipe, own, size=3), play(recipe, g), atol=1e-5)


def test_the_leader_of_absolute_losses_is_the_median():
    game = Game(FTL())
    for y in [1.0, 900.0, 4.0, -3.0, 7.0]:
        game.tell(Convex(lambda w, y=y: abs(w - y), lambda w, y=y: np.sign(w - y)))
    assert game.ask() == pytest.approx([4.0], abs=1e-5)


def test_the_leader_picks_a_portfolio_under_the_log_loss():
    game = Game(FTL(Simplex()), 2)
    for prices in np.array([[1, 0], [1, 0], [1, 0], [0, 1]]) + 1e-3:
        game.tell(Convex(lambda w, r=prices: -np.log(r @ w), lambda w, r=prices: -r / (r @ w)))
    assert game.ask() == pytest.approx([0.75, 0.25], abs=1e-3)


def test_regret_is_against_the_best_point_of_the_domain():
    game = Game(OSD(Ball(2)), 2)
    paid = sum(game.tell([0.6, -0.8]) for _ in range(10))
    assert game.best_point() == pytest.approx([-1.2, 1.6])
    assert game.regret() == pytest.approx(paid + 20)
    assert game.regret([0, 0]) == pytest.approx(paid)


def test_the_point_handed_out_is_a_copy():
    game = Game(KT())
    game.ask()[:] = 7
    assert game.ask() == 0
