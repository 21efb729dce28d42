"""Compiled code in lanes against the same code run as plain Python, one turn at a time."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocostream.core.arrays import aligned_zeros
from ocostream.core.cpu import add_outer, in_lines, mix_rows
from ocostream.core.jit import kernel
from ocostream.core.lanes import (
    all_of,
    any_of,
    exp,
    first_of,
    floor,
    lanes,
    slot_records,
    total,
    where,
)
from ocostream.core.lanes.records import MOST_BY_FIELD


@kernel
def every_operation(slots, values, accounts, column, shifted):
    product = 0.0
    for k in lanes(len(values)):
        i, value = slots[k], values[k]
        if not all_of(k, value != 100.0):
            return float(first_of(k))
        account = accounts[i]
        product += min(max(account.a, -1.0), 1.0) * value + column[i] * value
        is_odd_gain = (value > 0.0) & (i & 1 == 1) | (account.a <= -2.0)
        if any_of(is_odd_gain):
            account.b = where(is_odd_gain, math.sqrt(abs(account.a)), account.b)
        account.a -= floor(value) / math.copysign(exp(value), -value)
        column[i] *= 2.0
        shifted[k + 1] = int(value * 10.0)
    return total(product) + accounts[len(accounts) - 1].a


def outcome(function, size, count, order, seed):
    random = np.random.default_rng(seed)
    accounts = slot_records(size, a=0.0, b=7.0)
    accounts["a"][:] = 3 * random.normal(size=size)
    slots = np.arange(size - count, size)  # the last slots, whose line runs past the end
    if order != "consecutive":
        slots[count // 2 * (order == "half") :] = random.permutation(size - count)[
            : count - count // 2 * (order == "half")
        ]
    column, shifted = random.normal(size=(size, 2))[:, 0], np.full(count + 9, -1)
    result = function(slots, random.normal(size=count), accounts, column, shifted)
    return np.r_[result, accounts.matrix.ravel(), column.base.ravel(), shifted]


@given(
    st.sampled_from([60, MOST_BY_FIELD + 1]),
    st.integers(0, 30),
    st.sampled_from(["consecutive", "scattered", "half"]),
    st.integers(0, 99),
)
def test_lanes_give_what_single_turns_give(size, count, order, seed):
    functions = every_operation, every_operation.__wrapped__
    compiled, plain = (outcome(function, size, count, order, seed) for function in functions)
    np.testing.assert_allclose(compiled, plain, rtol=1e-13, atol=1e-13)


def test_a_loop_stops_at_the_first_turn_of_the_lanes_that_fail():
    values, accounts = np.ones(20), slot_records(20, a=0.0, b=0.0)
    values[11] = 100.0
    stop = every_operation(
        np.arange(20), values, accounts, np.ones((20, 2))[:, 0], np.zeros(21, int)
    )
    assert stop in (8, 11)
    assert (accounts["a"] != 0).tolist() == [k < stop for k in range(20)]


@kernel
def powers_of_e(powers, in_lanes, alone):
    for k in lanes(len(powers)):
        in_lanes[k] = exp(powers[k])
    for j in range(len(powers)):
        alone[j] = exp(powers[j])


def test_exp_is_right_to_a_few_roundings():
    powers = np.r_[np.linspace(-700, 700, 20_001), np.linspace(-1, 1, 2_001), 1e-300, math.nan]
    results = np.empty((2, len(powers)))
    powers_of_e(powers, *results)
    np.testing.assert_allclose(results, [np.exp(powers)] * 2, rtol=1e-15)


@kernel
def rank_one_step(matrix, gain, rows, factors, count):
    mix_rows(gain, matrix, rows, factors, count)
    add_outer(matrix, -1.0, gain, count)


@pytest.mark.parametrize("count", [0, 1, 8, 9, 24, 32, 33, 70])
def test_matrix_steps_touch_whole_lines_and_no_more(count):
    outcomes = []
    for function in (rank_one_step, rank_one_step.__wrapped__):
        random, matrix, gain = np.random.default_rng(0), aligned_zeros(80, 88), np.ones(88)
        matrix[:] = random.normal(size=matrix.shape)
        function(matrix, gain, np.array([3, 0, 79]), random.normal(size=3), count)
        assert (gain[in_lines(count) :] == 1).all()
        outcomes.append(np.r_[matrix.ravel(), gain])
    np.testing.assert_allclose(*outcomes, atol=1e-13)


@pytest.mark.parametrize("size", [3, MOST_BY_FIELD + 1])
def test_a_pickle_of_slot_records_keeps_their_padding(size):
    accounts = slot_records(size, a=1.0, b=2.0)
    accounts[size - 1].b = 5.0
    copy = pickle.loads(pickle.dumps(accounts))
    assert copy.matrix.tolist() == accounts.matrix.tolist()
    assert np.array(copy).tolist() == [(1.0, 2.0)] * (size - 1) + [(1.0, 5.0)]
