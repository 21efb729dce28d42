"""One battery of tests for every recipe."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse

from ocostream import checkpoint, recipes
from ocostream.checkpoint import from_state, restore, to_state
from ocostream.core.growth import carry_over
from ocostream.core.losses import LINEAR, Loss
from ocostream.core.rows import Row, dense_row
from ocostream.errors import CheckpointError
from ocostream.recipes import Game, Recipe, play
from ocostream.recipes.playing.game import _points
from tests.recipes.table import RECIPES, SIZE, TABLE, gradients_for, name

every_recipe = pytest.mark.parametrize("recipe", RECIPES, ids=name)


def holds_code(recipe):
    return "tests.recipes" in repr(recipe) or "<function" in repr(recipe)


def interpret(learner, rows):
    """Play through the learner's own Python methods."""
    points = []
    for x in rows:
        points.append([learner.dot(Row(np.array([i]), np.ones(1))) for i in range(SIZE)])
        learner.update(x, Loss(LINEAR, 1.0, 1.0, 0.0, 0.0).at(learner.dot(x)))
    return np.array(points)


def assert_same(actual, desired, recipe):
    solved = "<function" in repr(recipe)
    np.testing.assert_allclose(actual, desired, rtol=1e-9, atol=1e-6 if solved else 1e-10)


def test_the_table_lists_every_recipe():
    exported = {getattr(recipes, name) for name in recipes.__all__}
    classes = {value for value in exported if isinstance(value, type) and issubclass(value, Recipe)}
    assert [c for c in classes - {Recipe} if f"{c.__name__}(" not in repr(RECIPES)] == []


@pytest.mark.parametrize(("recipe", "formula"), [row for row in TABLE if row[1]], ids=name)
def test_it_agrees_with_its_formula(recipe, formula):
    g = gradients_for(recipe)
    assert_same(play(recipe, g), formula(g), recipe)


@every_recipe
def test_compiled_equals_interpreted(recipe):
    g = gradients_for(recipe, zeros=0.5)
    assert_same(play(recipe, g), interpret(recipe.start(SIZE), map(dense_row, g)), recipe)


@every_recipe
def test_dense_equals_sparse(recipe):
    g = gradients_for(recipe, zeros=0.7)
    assert not g.any(axis=1).all(), "some row should be empty"
    rows = [Row(np.flatnonzero(row)[::-1], row[row != 0][::-1]) for row in g]
    assert_same(interpret(recipe.start(SIZE), rows), play(recipe, g), recipe)
    assert (play(recipe, sparse.csr_array(g)) == play(recipe, g)).all()


@every_recipe
def test_a_pickled_game_resumes_exactly(recipe):
    g, game = gradients_for(recipe), Game(recipe, SIZE)
    for t, expected in enumerate(play(recipe, g)):
        if t % 10 == 5:
            game = pickle.loads(pickle.dumps(game))
        assert (game.ask() == expected).all()
        game.tell(g[t])


@pytest.mark.parametrize("recipe", [r for r in RECIPES if not holds_code(r)], ids=name)
def test_rounding_does_not_depend_on_where_its_arrays_lie(recipe):
    def points(gap):
        memory, used = np.zeros(1 << 18, np.uint8), 0

        def moved(nest):
            nonlocal used
            if isinstance(nest, tuple):
                return getattr(nest, "_make", tuple)(map(moved, nest))
            if not isinstance(nest, np.ndarray):
                return nest
            array = np.ndarray(nest.shape, nest.dtype, memory, offset=used)
            array[...], used = nest, used + nest.nbytes + gap
            return array

        return _points(moved(recipe.start(SIZE)), gradients_for(recipe))

    assert (points(gap=0) == points(gap=4096)).all()


@every_recipe
def test_a_snapshot_resumes_exactly(recipe):
    rows = list(map(dense_row, gradients_for(recipe, rounds=12)))
    learner, twin = recipe.start(SIZE), recipe.start(SIZE)
    interpret(learner, rows[:6])
    restore(twin, to_state(learner))
    assert (interpret(twin, rows[6:]) == interpret(learner, rows[6:])).all()


@pytest.mark.parametrize("recipe", [r for r in RECIPES if not r.on_simplex], ids=name)
def test_growing_keeps_what_was_learnt(recipe):
    rows, small = list(map(dense_row, gradients_for(recipe, rounds=8))), recipe.start(SIZE)
    interpret(small, rows)
    large = carry_over(copy.deepcopy(small), recipe.start(3 * SIZE))
    assert_same(interpret(large, rows[:1]), interpret(small, rows[:1]), recipe)


@every_recipe
def test_it_is_a_frozen_value(recipe):
    assert {recipe} == {copy.deepcopy(recipe), pickle.loads(pickle.dumps(recipe))}
    with pytest.raises(AttributeError):
        recipe.anything = 1


@every_recipe
def test_it_is_stored_as_plain_values_unless_it_holds_code(recipe):
    if holds_code(recipe):
        with pytest.raises(CheckpointError, match="holds no code"):
            to_state(recipe)
    else:
        assert from_state(checkpoint.decode(checkpoint.encode(to_state(recipe)))) == recipe


@every_recipe
@pytest.mark.parametrize("bad", [[np.nan] * SIZE, [np.inf] * SIZE, [1e200] * SIZE, [0.1], "w"])
def test_a_refused_loss_changes_nothing(recipe, bad):
    g, game = gradients_for(recipe, rounds=3), Game(recipe, SIZE)
    for gradient in g[:2]:
        with pytest.raises(ValueError, match=r"finite|1e100|shape|numbers"):
            game.tell(bad)
        game.tell(gradient)
    assert game.rounds == 2
    assert (game.ask() == play(recipe, g)[2]).all()
