"""Seeded gradient sequences of Lq norm at most 1, some of which react to the learner."""

import numpy as np

from ocostream.recipes import Game, play

ROUNDS = 1_000
NORMS = [0.0, 1e-3, 0.1, 1.0, 10.0, 1e3, 1e6]


def dual(order):
    return {1.0: np.inf, np.inf: 1.0}.get(order) or order / (order - 1.0)


def aligned(vector, order):
    """Return the point of the unit L-`order` ball with the largest product with `vector`."""
    if not vector.any():
        return np.eye(len(vector))[0]
    if order == 1.0:
        return np.sign(vector) * (np.arange(len(vector)) == np.abs(vector).argmax())
    point = np.sign(vector) * (np.abs(vector) / np.abs(vector).max()) ** (dual(order) - 1.0)
    return point / np.linalg.norm(point, order)


def oblivious(rng, size, rounds):
    t, way = np.arange(rounds)[:, None], rng.normal(size=size)
    yield "noise", rng.normal(size=(rounds, size))
    yield "biased", rng.normal(size=(rounds, size)) + 0.5 * way
    yield "gappy", (rng.normal(size=(rounds, size)) + way) * (rng.random((rounds, size)) < 0.3)
    yield "constant", np.tile(np.sign(way), (rounds, 1))
    yield "one coordinate", np.tile(np.eye(size)[-1], (rounds, 1))
    yield "zigzag", np.where(t == 0, 0.5, (-1.0) ** t) * aligned(way, 2.0)
    yield "turning", np.where(t < rounds // 4, 1.0, -1.0) * way + 0.1 * rng.normal(size=size)
    yield "ambush", np.where(t % 20 == 19, -1.0, 1.0) * np.sign(way)


def against(move, total, way):
    """Charge as much as possible for where the learner has gone."""
    return move


def sideways(move, total, way):
    """Grow the sum in a direction that the learner has not bet on."""
    return way - move * (way @ move) / (move @ move) if move.any() and len(way) > 1 else way - move


def lure(move, total, way):
    """Reward one direction until the learner commits to it, and then punish it."""
    return move if np.abs(move).max() > 0.3 else total + way


def duels(recipe, size, order, seed=0, rounds=ROUNDS, unit_interval=False):
    """Yield the name, gradients and points of a game against each adversary."""
    rng = np.random.default_rng(seed)

    def as_loss(gradient):
        return (gradient + 1.0) / 2.0 if unit_interval else gradient

    for name, raw in oblivious(rng, size, rounds):
        lengths = np.linalg.norm(raw, order, axis=1, keepdims=True)
        gradients = as_loss(raw / np.maximum(lengths, 1.0))
        yield name, gradients, play(recipe, gradients)
    for adversary in (against, sideways, lure):
        game, way, total = Game(recipe, size), rng.normal(size=size), np.zeros(size)
        gradients, points = np.empty((2, rounds, size))
        for t in range(rounds):
            points[t] = game.ask()
            gradient = aligned(adversary(points[t] - points[0], total, way), order)
            total += gradient
            gradients[t] = as_loss(gradient)
            game.tell(gradients[t])
        yield adversary.__name__, gradients, points


def free_competitors(gradients):
    """Yield points of every norm, along the directions that did best in L1, L2 and L∞."""
    for order in (1.0, 2.0, np.inf):
        for length in NORMS:
            yield length * aligned(-gradients.sum(axis=0), order)


def regret(gradients, points, competitor):
    return np.sum(gradients * (points - competitor))


def rounding(gradients, points, competitor=0.0):
    """A bettor may win 1e100 and lose it again, which leaves few digits in a sum of losses."""
    return 1e-12 * np.sum(np.abs(gradients) * (np.abs(points) + np.abs(competitor)))
