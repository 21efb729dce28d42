"""The meter for any model that a user drives from Python."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocostream.core.arrays import Floats
from ocostream.core.losses import KINDS, LossName, Objective
from ocostream.errors import InputError
from ocostream.features import Encoded, Lexicon, encode
from ocostream.meter.losses import margins_of
from ocostream.meter.monitor import Monitor
from ocostream.meter.reading import Reading, Regret

_NAMES = 1 << 16


class RegretMeter:
    """How far a model's served predictions are from the best fixed model in hindsight.

    It needs only the rows, the predictions and the labels, so it can judge any model. Its memory
    does not grow with the stream, and its figures do not depend on how the rows are batched.

    Parameters
    ----------
    loss
        "logistic" or "log" for probabilities of True, "hinge" for margins, and "squared",
        "absolute" or "quantile" for quantities.
    quantile
        The level of the quantile loss.
    experts
        Whether each row holds experts' forecasts. If not, the comparator is a linear model.
    radius
        Holds the linear model's weights to this L2 ball, under the hinge loss.
    standardize, fit_intercept
        As for the estimators. With both off, the ball holds the weights of the raw values.
    window
        How many of the latest rows `window_regret` covers.

    Examples
    --------
    >>> from river import datasets, linear_model, preprocessing
    >>> model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    >>> meter = RegretMeter("logistic")
    >>> for x, y in datasets.Phishing():
    ...     meter.update(x, y, model.predict_proba_one(x))
    ...     model.learn_one(x, y)
    >>> regret = meter.regret
    >>> round(regret.estimate), regret.comparator, regret.kind
    (122, 'best linear model', 'estimate')
    """

    def __init__(
        self,
        loss: LossName = "logistic",
        *,
        quantile: float = 0.5,
        experts: bool = False,
        radius: float | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        window: int = 1024,
    ) -> None:
        if loss not in KINDS:
            raise InputError(f"`loss` must be one of {', '.join(KINDS)}, not {loss!r}")
        if not 0.0 < quantile < 1.0:
            raise InputError(f"`quantile` must lie strictly between 0 and 1, not {quantile}")
        if radius is not None and (loss != "hinge" or experts or not 0.0 < radius < np.inf):
            raise InputError("`radius` must be positive, and is for linear models' hinge loss")
        if loss in ("logistic", "log"):  # both score probabilities; only the comparators differ
            loss = "log" if experts else "logistic"
        objective = Objective(loss, quantile, radius, experts, fit_intercept, standardize)
        self._monitor = Monitor(objective, window)
        self._lexicon = Lexicon(_NAMES)

    @classmethod
    def for_model(cls, model: Any, window: int = 1024) -> RegretMeter:
        """Return a meter with the loss and the comparator of one of this library's estimators."""
        if not isinstance(getattr(model, "objective", None), Objective):
            raise InputError(
                f"{type(model).__name__} does not state its loss: use RegretMeter(loss)"
            )
        return cls(**vars(model.objective), window=window)

    def update(self, x: Mapping[Any, Any], y: Any, prediction: Any, w: float = 1.0) -> None:
        """Score one row. `prediction` is what was served before `y` was learnt.

        A probability may come as river gives it, in a dict by class.
        """
        if isinstance(prediction, Mapping):
            prediction = prediction.get(True, 1.0 - sum(prediction.values()) if prediction else 0.5)
        self._observe(encode([x]), [y], [prediction], [w])

    def update_many(self, X: Any, y: ArrayLike, predictions: ArrayLike, w: ArrayLike = 1.0) -> None:
        """Score a batch, of any type that the estimators take. A bad one changes nothing."""
        encoded = encode(X)
        weights = np.full(encoded.rows.n_rows(), w) if np.ndim(w) == 0 else w
        self._observe(encoded, y, predictions, weights)

    @property
    def regret(self) -> Regret:
        """The total regret, with the comparator's loss, its name, and how sure the figure is."""
        return self.reading().regret

    @property
    def window_regret(self) -> float:
        """The regret a row over the window, against the best fixed model for those rows alone."""
        return self.reading().window_regret

    def reading(self) -> Reading:
        """Return every figure: the losses, the baselines, the regrets and the features' health."""
        return self._monitor.reading(self._lexicon.name)

    def _observe(self, encoded: Encoded, y: Any, predictions: Any, w: Any) -> None:
        objective, count = self._monitor.objective, encoded.rows.n_rows()
        labels = _column(y, count, "label")
        served = _column(predictions, count, "prediction")
        weights = _column(w, count, "weight")
        _require(weights >= 0.0, weights, "a weight cannot be negative")
        if objective.loss in ("logistic", "hinge"):
            if np.asarray(predictions).dtype == bool:
                score = "probability of True" if objective.loss == "logistic" else "margin"
                raise InputError(f"give the {score}, not the predicted class")
            classes = (labels == 0.0) | (np.abs(labels) == 1.0)
            _require(classes, labels, "a label must be True or False (or 1, 0, -1)")
            labels = np.maximum(labels, 0.0)
        if objective.loss in ("logistic", "log"):
            for values, what in (served, "prediction"), (labels, "label"):
                _require(np.abs(values - 0.5) <= 0.5, values, f"a {what} must lie between 0 and 1")
        self._lexicon.note(encoded)
        self._monitor.observe(encoded.rows, labels, weights, served, margins_of(objective, served))


def _column(values: Any, count: int, what: str) -> Floats:
    try:
        column = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"a {what} must be a number: {error}") from None
    if column.shape not in ((count,), (count, 1)):
        raise InputError(f"there are {count} rows, but the {what}s have the shape {column.shape}")
    _require(np.isfinite(column), column, f"a {what} must be a finite number")
    return column.ravel()


def _require(holds: Any, values: Floats, rule: str) -> None:
    if not holds.all():
        raise InputError(f"{rule}, but one is {values[~holds][0]:g}")
