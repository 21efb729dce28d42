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
from ocostream.meter.losses import Ramps
from ocostream.meter.moments import widen

KEPT = 1024  # rows

_NEWTON_STEPS = 40
_TOLERANCE = 1e-4  # of the total loss
_REACH = 3.0  # in standard errors: how far a row's margin is expected to move
_BLOCKS_A_SKIP = 8  # after each so many blocks, one more may pass between solves
_MOST_SKIPS = 32
FULL = 0


class Quadratic(NamedTuple):
    """A quadratic function, by its value and derivatives at `point`."""

    point: Floats = np.zeros(1)
    value: float = 0.0
    gradient: Floats = np.zeros(1)
    hessian: Floats = np.zeros((1, 1))

    def about(self, point: Floats) -> Quadratic:
        step = point - self.point
        bend = self.hessian @ step
        value = self.value + float(step @ (self.gradient + 0.5 * bend))
        return Quadratic(point, value, self.gradient + bend, self.hessian)

    def plus(self, matrix: Floats, values: Floats, slopes: Floats, curvatures: Floats) -> Quadratic:
        scaled = matrix * np.sqrt(curvatures)[:, None]
        value, gradient = self.value + float(values.sum()), self.gradient + slopes @ matrix
        return Quadratic(self.point, value, gradient, self.hessian + scaled.T @ scaled)


class Rows(NamedTuple):
    matrix: Floats = np.zeros((0, 1))
    ramps: Ramps = Ramps(np.zeros(0), np.zeros(0), np.zeros(0))

    def pick(self, chosen: NDArray[np.bool_]) -> Rows:
        return Rows(self.matrix[chosen], Ramps(*(column[chosen] for column in self.ramps)))

    def then(self, later: Rows) -> Rows:
        matrix = np.concatenate((widen(self.matrix, later.matrix.shape[1]), later.matrix))
        return Rows(matrix, Ramps(*map(np.append, self.ramps, later.ramps)))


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
    safe_risk: float = 0.0
    """The largest risk that the last solve folded."""
    blocks: int = 0
    skipped: int = 0

    def after(self, rows: Rows, setting: Setting) -> BlockQuadratics:
        """Take in a block. On a long stream the best model moves little, and is solved for less."""
        width, (point, value, gradient, hessian) = rows.matrix.shape[1], self.folded
        folded = Quadratic(
            widen(point, width), value, widen(gradient, width), widen(hessian, width, axes=2)
        )
        self = self._replace(folded=folded, blocks=self.blocks + 1, skipped=self.skipped + 1)
        if self.skipped <= min(self.blocks // _BLOCKS_A_SKIP, _MOST_SKIPS):
            firmness = widen(self.firmness, width) + setting.geometry.ridge
            folded, risky, _ = _fold(folded, rows, setting, firmness, self.safe_risk)
            self = self._replace(folded=folded, kept=self.kept.then(risky))
            if len(self.kept.matrix) <= 2 * KEPT:
                return self
        else:
            self = self._replace(kept=self.kept.then(rows))
        folded, hessian = self._solve(setting, _TOLERANCE)
        firmness = np.diag(hessian).copy()
        folded, kept, safe_risk = _fold(
            folded, self.kept, setting, hessian if FULL else firmness, None
        )
        return BlockQuadratics(folded, kept, firmness, safe_risk, self.blocks)

    def total(self, setting: Setting) -> float:
        """Return the least total loss."""
        folded, _ = self._solve(setting, _TOLERANCE / 100.0)
        matrix, ramps = self.kept
        kept = float(ramps.values(matrix @ folded.point, setting.rounding).sum())
        return max(folded.value, 0.0) + kept

    def _solve(self, setting: Setting, tolerance: float) -> tuple[Quadratic, Floats]:
        """Take damped Newton steps. Return `folded` about the best point, and the whole Hessian."""
        (matrix, ramps), (geometry, _, smoothing) = self.kept, setting

        def trial(point: Floats) -> tuple[Quadratic, Floats, float]:
            folded, margins = self.folded.about(point), matrix @ point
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
        return folded, hessian


def _fold(
    folded: Quadratic, rows: Rows, setting: Setting, firmness: Floats, safe_risk: float | None
) -> tuple[Quadratic, Rows, float]:
    """Fold the rows whose risk is safe, or else all but the riskiest. Return the rest too."""
    (matrix, ramps), (_, rounding, smoothing) = rows, setting
    margins = matrix @ folded.point
    values = ramps.values(margins, smoothing)
    slopes, curvatures = ramps.derivatives(margins, smoothing)
    if firmness.ndim == 2:
        reach = _REACH * np.sqrt(
            np.abs(np.einsum("ij,ij->i", matrix @ np.linalg.inv(firmness), matrix))
        )
    else:
        reach = _REACH * np.sqrt(np.square(matrix) @ (1.0 / firmness))
    moves = np.stack((reach, -reach))
    expansions = values + moves * (slopes + 0.5 * moves * curvatures)
    risks = np.abs(ramps.values(margins + moves, smoothing) - expansions).max(axis=0)
    if safe_risk is None:
        safe_risk = float(np.partition(risks, -KEPT - 1)[-KEPT - 1]) if len(risks) > KEPT else -1.0
    safe = risks <= safe_risk
    if rounding != smoothing:
        values = ramps.values(margins, rounding)
    folded = folded.plus(matrix, safe * values, safe * slopes, safe * curvatures)
    return folded, rows.pick(~safe), safe_risk
