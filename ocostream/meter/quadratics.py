"""The best linear model under a ramp loss, estimated in bounded memory.

Most rows are folded into one quadratic, their Taylor expansion about the best model so far. The
rows that an expansion would serve worst, should that model move, are kept as they are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocostream.core.arrays import Floats
from ocostream.meter.geometry import Geometry
from ocostream.meter.gram import gram
from ocostream.meter.losses import Ramps
from ocostream.meter.moments import widen

KEPT = 1024  # rows

_NEWTON_STEPS = 40
_TOLERANCE = 1e-4  # of the total loss
_REACH = 6.0  # in standard errors: how far a row's margin is expected to move
_STILL = 0.2  # in units of the smoothing: a move of the margins that is not worth a solve
_SHARPENING = 4.0  # a total is solved with this much less smoothing


class Quadratic(NamedTuple):
    """A quadratic function, by its value and derivatives at `point`."""

    point: Floats = np.zeros(1)
    value: float = 0.0
    gradient: Floats = np.zeros(1)
    hessian: Floats = np.zeros((1, 1))

    def widened(self, width: int) -> Quadratic:
        point, gradient = widen(self.point, width), widen(self.gradient, width)
        return Quadratic(point, self.value, gradient, widen(self.hessian, width, width))

    def about(self, point: Floats) -> Quadratic:
        step = point - self.point
        bend = self.hessian @ step
        value = self.value + float(step @ (self.gradient + 0.5 * bend))
        return Quadratic(point, value, self.gradient + bend, self.hessian)

    def plus(self, matrix: Floats, values: Floats, slopes: Floats, curvatures: Floats) -> Quadratic:
        value, gradient = self.value + float(values.sum()), self.gradient + matrix @ slopes
        return Quadratic(self.point, value, gradient, self.hessian + gram(matrix, curvatures))


class Rows(NamedTuple):
    matrix: Floats = np.zeros((1, 0))
    ramps: Ramps = Ramps(np.zeros(0), np.zeros(0), np.zeros(0))

    @property
    def size(self) -> int:
        return len(self.ramps.weights)

    def pick(self, chosen: NDArray[np.bool_]) -> Rows:
        rows = np.flatnonzero(chosen)
        return Rows(self.matrix.take(rows, axis=1), Ramps(*(ramp[rows] for ramp in self.ramps)))

    def then(self, later: Rows) -> Rows:
        earlier = widen(self.matrix, len(later.matrix), self.size)
        if not later.size:
            return Rows(earlier, self.ramps)
        ramps = Ramps(*map(np.concatenate, zip(self.ramps, later.ramps, strict=True)))
        return Rows(np.concatenate((earlier, later.matrix), axis=1), ramps)


class Setting(NamedTuple):
    """`rounding` is the τ of the loss itself, and `smoothing` the one to optimise with."""

    geometry: Geometry
    rounding: float
    smoothing: float


class BlockQuadratics(NamedTuple):
    folded: Quadratic = Quadratic()
    kept: Rows = Rows()
    firmness: Floats = np.zeros(1)
    """The diagonal of the whole loss's Hessian, at the last solve."""
    safe_risk: float = -1.0
    """The largest risk that the last solve folded."""
    pull: Floats = np.zeros(1)
    """The gradient of the rows since then."""

    def after(self, rows: Rows, setting: Setting) -> BlockQuadratics:
        """Take in a block. The longer the stream, the less often the best model needs a solve."""
        width = len(rows.matrix)
        self = self._replace(folded=self.folded.widened(width))
        if self.safe_risk >= 0.0 and self.kept.size <= 1.5 * KEPT:
            expansion = _expand(rows, self.folded.point, setting)
            firmness = np.maximum(widen(self.firmness, width), np.diag(self.folded.hessian))
            firmness += setting.geometry.ridge
            pull = widen(self.pull, width) + rows.matrix @ expansion.slopes
            if self._move(rows, pull, firmness) <= _STILL * setting.smoothing:
                safe = expansion.risks(firmness) <= self.safe_risk
                folded = expansion.fold(self.folded, safe)
                return self._replace(
                    folded=folded, kept=self.kept.then(rows.pick(~safe)), pull=pull
                )
        rows = self.kept.then(rows)
        folded, firmness = self._replace(kept=rows)._solve(setting, _TOLERANCE)
        expansion = _expand(rows, folded.point, setting)
        risks = expansion.risks(firmness)
        safe_risk = float(np.partition(risks, -KEPT - 1)[-KEPT - 1]) if len(risks) > KEPT else -1.0
        safe = risks <= safe_risk
        return BlockQuadratics(expansion.fold(folded, safe), rows.pick(~safe), firmness, safe_risk)

    def total(self, setting: Setting) -> float:
        """Return the least total loss."""
        smoothing = setting.rounding or setting.smoothing / _SHARPENING
        folded, _ = self._solve(setting._replace(smoothing=smoothing), _TOLERANCE / 10.0)
        matrix, ramps = self.kept
        kept = float(ramps.values(folded.point @ matrix, setting.rounding).sum())
        return max(folded.value, 0.0) + kept

    def _move(self, rows: Rows, pull: Floats, firmness: Floats) -> float:
        """Foresee how far a solve would move these rows' margins, as a root mean square."""
        hessian = self.folded.hessian.copy()
        np.fill_diagonal(hessian, firmness * (1.0 + 1e-12))
        moves = np.linalg.solve(hessian, pull) @ rows.matrix
        return float(np.sqrt(moves @ moves / len(moves)))

    def _solve(self, setting: Setting, tolerance: float) -> tuple[Quadratic, Floats]:
        """Take damped Newton steps. Return `folded` about the best point, and the firmness."""
        (matrix, ramps), (geometry, _, smoothing) = self.kept, setting

        def trial(point: Floats) -> tuple[Quadratic, Floats, float]:
            folded, margins = self.folded.about(point), point @ matrix
            paid = ramps.values(margins, smoothing).sum() + 0.5 * geometry.ridge @ (point * point)
            return folded, margins, folded.value + float(paid)

        folded, margins, total = trial(geometry.inside(self.folded.point))
        for _ in range(_NEWTON_STEPS):
            point = folded.point
            whole = folded.plus(matrix, margins[:0], *ramps.derivatives(margins, smoothing))
            gradient = whole.gradient + geometry.ridge * point
            hessian = whole.hessian + np.diag(geometry.ridge)
            step = geometry.newton_step(point, gradient, hessian)
            promised, before = -float(gradient @ step), total
            for share in 0.25 ** np.arange(24):
                attempt = trial(point + share * step)
                if attempt[2] <= before - 0.1 * share * promised:
                    folded, margins, total = attempt
                    break
            if total == before or promised <= tolerance * abs(total):
                break
        return folded, np.diag(hessian).copy()


class _Expansion(NamedTuple):
    """The smoothed losses of some rows, to second order about their margins."""

    rows: Rows
    setting: Setting
    margins: Floats
    values: Floats
    slopes: Floats
    curvatures: Floats

    def risks(self, firmness: Floats) -> Floats:
        """Return how wrong each row's expansion would be, if its margin moved as far as it may."""
        reach = _REACH * np.sqrt((1.0 / firmness) @ np.square(self.rows.matrix))
        moves = np.array((reach, -reach))
        expanded = self.values + moves * (self.slopes + 0.5 * moves * self.curvatures)
        actual = self.rows.ramps.values(self.margins + moves, self.setting.smoothing)
        return np.asarray(np.abs(actual - expanded).max(axis=0))

    def fold(self, folded: Quadratic, chosen: NDArray[np.bool_]) -> Quadratic:
        """Add the chosen rows to a quadratic about the same point, at their true loss."""
        values = self.values if self.setting.rounding else self.rows.ramps.values(self.margins, 0.0)
        # Far from its kink a loss is straight. Bend it so that it cannot promise less than 0.
        curvatures = np.maximum(self.curvatures, 0.5 * self.slopes**2 / (self.values + 1e-300))
        terms = (chosen * term for term in (values, self.slopes, curvatures))
        return folded.plus(self.rows.matrix, *terms)


def _expand(rows: Rows, point: Floats, setting: Setting) -> _Expansion:
    margins, smoothing = point @ rows.matrix, setting.smoothing
    values = rows.ramps.values(margins, smoothing)
    return _Expansion(rows, setting, margins, values, *rows.ramps.derivatives(margins, smoothing))
