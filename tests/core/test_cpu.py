"""The machine forms against the plain functions that they stand for."""

import numpy as np
import pytest

from ocostream.compiler.arrays import aligned_zeros
from ocostream.compiler.cpu import add_outer, in_lines, mix_rows
from ocostream.compiler.jit import kernel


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
