"""Any number of rows summed up in a few groups, of about equal weight, in order of one value."""

from __future__ import annotations

import numpy as np

from ocostream.compiler.arrays import Floats


def regroup(points: Floats, count: int) -> Floats:
    """Merge points into at most `count`. Row 0 holds weights, and row 1 the values to order by.

    In the result every row but the first holds a group's weighted means.
    """
    points = points.compress(points[0] > 0.0, axis=1)
    if not points.size:
        return points
    points = points.take(np.argsort(points[1]), axis=1)
    below = np.cumsum(points[0]) - points[0]
    edges = np.arange(count) * ((below[-1] + points[0, -1]) / count)
    starts = np.unique(np.minimum(np.searchsorted(below, edges), len(below) - 1))
    points[1:] *= points[0]
    groups: Floats = np.add.reduceat(points, starts, axis=1)
    groups[1:] /= groups[0]
    return groups
