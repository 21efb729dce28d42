"""Weighted sums of outer products, which are most of the meter's arithmetic."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ocostream.compiler.arrays import Floats, Ints
from ocostream.compiler.jit import kernel

_SPARSE = 0.25  # the share of non-zeros below which skipping the zeros beats BLAS


def gram(matrix: Floats, weights: Floats) -> Floats:
    """Return Σ weight · x xᵀ over the examples x, which are the matrix's columns."""
    sample = matrix[:, :: 1 + len(weights) // 16]
    if np.count_nonzero(sample) >= _SPARSE * sample.size:
        scaled = matrix * np.sqrt(weights)
        return scaled @ scaled.T
    width = len(matrix)
    lower = np.zeros((width, width))
    sizes, listed = np.zeros(len(weights), np.int64), np.empty(matrix.shape, np.int32)
    _add_products(matrix, weights, lower, sizes, listed)
    return lower + np.tril(lower, -1).T


@kernel
def _add_products(
    matrix: Floats, weights: Floats, lower: Floats, sizes: Ints, listed: NDArray[np.int32]
) -> None:
    for j in range(len(matrix)):
        for t in range(len(weights)):
            if matrix[j, t] != 0.0:
                listed[sizes[t], t] = j
                sizes[t] += 1
    for t in range(len(weights)):
        for a in range(sizes[t]):
            factor = weights[t] * matrix[listed[a, t], t]
            for b in range(a + 1):
                lower[listed[a, t], listed[b, t]] += factor * matrix[listed[b, t], t]
