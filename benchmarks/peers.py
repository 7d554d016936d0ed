"""The other libraries, each called as its own documentation shows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import crepes
import cvxpy as cp
import numpy as np
from crepes.extras import DifficultyEstimator, MondrianCategorizer
from mapie import classification, regression
from scipy.optimize import brentq
from sklearn.base import clone, is_classifier
from sklearn.model_selection import train_test_split
from workloads import LEVEL, Method, Predict

halves = partial(train_test_split, test_size=0.5, random_state=0)


def _mapie_regions(mapie: Any) -> Predict:
    predict = getattr(mapie, "predict_set", None) or mapie.predict_interval
    return lambda X_new: predict(X_new)[1][:, :, 0]


def mapie_split(model: Any, kind: Any = None, **options: Any) -> Method:
    """MAPIE's split conformal on equal halves, by default of the kind that suits `model`."""
    if kind is None:
        kind = regression.SplitConformalRegressor
        if is_classifier(model):
            kind = classification.SplitConformalClassifier

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        X_fit, X_held, y_fit, y_held = halves(X, y)
        mapie = kind(clone(model), confidence_level=LEVEL, prefit=False, **options)
        return _mapie_regions(mapie.fit(X_fit, y_fit).conformalize(X_held, y_held))

    return fit


def mapie_quantile(model: Any) -> Method:
    """MAPIE's conformalized quantile regression on equal halves."""
    return mapie_split(model, regression.ConformalizedQuantileRegressor)


def mapie_cross(model: Any, folds: Any = 10, groups: Any = None, **options: Any) -> Method:
    """MAPIE's CV+, or its cross-conformal classifier. `folds` may be a splitter."""
    kind: Any = regression.CrossConformalRegressor
    if is_classifier(model):
        kind = classification.CrossConformalClassifier

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        mapie = kind(clone(model), confidence_level=LEVEL, cv=folds, random_state=0, **options)
        return _mapie_regions(mapie.fit_conformalize(X, y, groups=groups))

    return fit


def crepes_split(model: Any, adapt: str | None = None) -> Method:
    """Split conformal by crepes, on equal halves.

    `adapt` is "normalised" by the neighbours' errors, or "bins" for ten bins of the prediction.
    """

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        X_fit, X_held, y_fit, y_held = halves(X, y)
        wrapped, options = crepes.WrapRegressor(clone(model)), {}
        wrapped.fit(X_fit, y_fit)
        if adapt == "bins":
            options["mc"] = MondrianCategorizer().fit(X_fit, f=wrapped.predict, no_bins=10)
        elif adapt == "normalised":
            errors = y_fit - wrapped.predict(X_fit)
            options["de"] = DifficultyEstimator().fit(X_fit, residuals=errors, scaler=True)
        wrapped.calibrate(X_held, y_held, **options)
        return partial(wrapped.predict_int, confidence=LEVEL)

    return fit


def online_cp(make: Callable[[], Any]) -> Method:
    """One of online-cp's exact regressors, which take one new row at a time."""

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        model = make()
        model.learn_initial_training_set(X, y)
        return lambda X_new: [model.predict(x, epsilon=1 - LEVEL) for x in X_new]

    return fit


def cvxpy_lad(X: np.ndarray, y: np.ndarray) -> Predict:
    """Minimise the objective of `LADRidge(alpha=1)` with Clarabel, faster here than the default."""
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    objective = cp.norm1(y - X @ coef - intercept) + cp.sum_squares(coef)
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    return lambda X_new: X_new @ np.asarray(coef.value) + np.asarray(intercept.value)


def cvxpy_each_row(X: np.ndarray, y: np.ndarray) -> Predict:
    """Make the one fit for each new row that replace-one stability needs, with cvxpy."""
    return lambda X_new: [cvxpy_lad(np.vstack([X, x]), np.append(y, 0.0)) for x in X_new]


def refit_each_label(model: Any) -> Method:
    """Full conformal p-values from one scikit-learn fit for each new row and label."""

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        def p_value(x: np.ndarray, label: int) -> float:
            rows, labels = np.vstack([X, x]), np.append(y, label)
            own = clone(model).fit(rows, labels).predict_proba(rows)[np.arange(len(rows)), labels]
            return float(np.mean(own <= own[-1]))

        return lambda X_new: [[p_value(x, label) for label in np.unique(y)] for x in X_new]

    return fit


def root_finding(model: Any) -> Method:
    """Full conformal intervals by Brent's method on refits, to 0.1% of the labels' range."""

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        plain = clone(model).fit(X, y)

        def margin(label: float, x: np.ndarray) -> float:
            rows, labels = np.vstack([X, x]), np.append(y, label)
            scores = np.abs(labels - clone(model).fit(rows, labels).predict(rows))
            return np.quantile(scores, LEVEL) - scores[-1]

        def ends(x: np.ndarray) -> list[float]:
            centre, reach = plain.predict(x[None])[0], 3 * np.ptp(y)
            limits = [(centre - reach, centre), (centre, centre + reach)]
            return [brentq(margin, *pair, args=(x,), xtol=reach / 3000) for pair in limits]

        return lambda X_new: list(map(ends, X_new))

    return fit


def coverforest(method: str) -> Method:
    """One of coverforest's methods, with 100 trees. It needs scikit-learn 1.6 or 1.7."""
    from coverforest import CoverForestRegressor

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        forest = CoverForestRegressor(100, method=method, random_state=0).fit(X, y)
        return lambda X_new: forest.predict(X_new, alpha=1 - LEVEL)[1]

    return fit
