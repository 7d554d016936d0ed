"""Seeded synthetic problems, and the one shape that every method under test takes."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

Predict = Callable[[np.ndarray], Any]
Method = Callable[[np.ndarray, np.ndarray], Predict]
"""Fits on X and y, and returns what gives intervals or sets at 90% for new rows."""

LEVEL = 0.9


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_new: np.ndarray
    y_new: np.ndarray


def linear_problem(n: int, p: int, m: int, classes: int = 0) -> Problem:
    """Draw normal columns, and a linear signal of variance 4 plus standard normal noise.

    With `classes`, the label is instead drawn from a softmax of such signals.
    """
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(p, max(classes, 1)))
    X = rng.normal(size=(n + m, p))
    signal = X @ (2 * weights / np.linalg.norm(weights, axis=0))
    if classes:
        y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
    else:
        y = signal[:, 0] + rng.normal(size=n + m)
    return Problem(X[:n], y[:n], X[n:], y[n:])


def uneven_problem(n: int, m: int, seed: int) -> Problem:
    """Draw four uniform columns, and noise whose scale grows eightfold along the first."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n + m, 4))
    y = X @ [4.0, -2.0, 1.0, 0.0] + 0.25 * (1 + 7 * X[:, 0]) * rng.normal(size=n + m)
    return Problem(X[:n], y[:n], X[n:], y[n:])


def five_segments(X: np.ndarray) -> np.ndarray:
    """Cut a standard normal first column into fifths."""
    return np.digitize(X[:, 0], [-0.84, -0.25, 0.25, 0.84])


def tilt(X: np.ndarray) -> np.ndarray:
    return np.exp(X[:, 0] / 2)


def text_problem(n: int, m: int, classes: int) -> Problem:
    """Draw texts of 40 words out of 3,000, a third of them from their class's own 50."""
    rng = np.random.default_rng(0)
    y, zipf = np.arange(n + m) % classes, 1 / np.arange(1, 3001)
    words = rng.choice(3000, size=(n + m, 40), p=zipf / zipf.sum())
    words[:, :13] = 100 + 50 * y[:, None] + rng.integers(50, size=(n + m, 13))
    X = np.array([" ".join(f"w{word}" for word in row) for row in words], dtype=object)
    return Problem(X[:n], y[:n], X[n:], y[n:])


def ours(estimator: Any) -> Method:
    """Run one of stablecp's conformal estimators."""

    def fit(X: np.ndarray, y: np.ndarray) -> Predict:
        fitted = copy(estimator).fit(X, y)
        return fitted.predict_set if is_classifier(fitted) else fitted.predict_interval

    return fit
