"""Huber and quantile refits by cvxpy. Nothing here comes from stablecp."""

import math
import warnings

import cvxpy as cp
import numpy as np


def auto_delta(y, fraction):
    ordered, quarter = sorted(y), math.ceil(len(y) / 4)
    spread = fraction * (ordered[-quarter] - ordered[quarter - 1])
    return 2.0 ** min(max(math.floor(math.log2(spread) + 0.5), -32), 64) if spread else 1.0


def middle_intercept(residuals, low, high):
    """The midpoint of the intercepts at which the pulls sum to zero."""
    kinks = np.sort(np.concatenate([residuals - low, residuals - high]))
    sums = np.clip(residuals - kinks[:, None], low, high).sum(axis=1)
    flat = np.abs(sums) < 1e-9 * min(high, -low)
    if flat.any():
        return (kinks[flat][0] + kinks[flat][-1]) / 2
    last = np.flatnonzero(sums > 0)[-1]
    return kinks[last] + (kinks[last + 1] - kinks[last]) * sums[last] / (
        sums[last] - sums[last + 1]
    )


def fitted_values(X, y, alpha, low, high, intercept):
    """Minimise the loss with derivative clip(r, low, high), plus alpha / 2 * |w|^2."""
    centre = np.median(y) if intercept else 0.0
    unit = np.median(np.abs(y - centre)) + high - low
    y, low, high = (y - centre) / unit, low / unit, high / unit
    X = X - X.mean(axis=0) if intercept else X
    if X.shape[1] > len(X):
        X = np.linalg.qr(X.T)[1].T
    scales = np.sqrt((X**2).mean(axis=0) + alpha / len(X))
    A = np.column_stack([X / scales, np.full(len(y), float(intercept))])
    penalty = np.append(alpha / scales**2, 0.0 if intercept else 1.0)
    beta, inside = cp.Variable(A.shape[1]), cp.Variable(len(y))
    rest = y - A @ beta - inside
    objective = cp.sum_squares(inside) / 2 + cp.sum(cp.maximum(low * rest, high * rest))
    objective += cp.sum_squares(cp.multiply(np.sqrt(penalty), beta)) / 2
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cp.Problem(cp.Minimize(objective)).solve(
            cp.CLARABEL, tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-13
        )

    def gradient(beta):
        return penalty * beta - A.T @ np.clip(y - A @ beta, low, high)

    best = trial = beta.value
    for _ in range(4):  # polish: solve exactly for the inliers that cvxpy found
        rows = A[(low < y - A @ trial) & (y - A @ trial < high)]
        trial = trial - np.linalg.lstsq(rows.T @ rows + np.diag(penalty), gradient(trial))[0]
        best = min(best, trial, key=lambda beta: np.linalg.norm(gradient(beta)))
    fit = A[:, :-1] @ best[:-1]
    return centre + unit * (fit + (middle_intercept(y - fit, low, high) if intercept else 0.0))


def auto_alpha(X):
    ranges = sorted(np.ptp(column) for column in X.T if np.ptp(column))
    if not (p := len(ranges)):
        return 1.0
    root = ranges[min(p * p // len(X), p // 2)] * math.sqrt(p) / 16
    return 4.0 ** min(max(math.floor(math.log2(root) + 0.5), -32), 64)


def refit_residuals(X, y, x, z, alpha, delta, quantiles=None, fit_intercept=True):
    """Each fit's n + 1 residuals after refitting with (x, z); the new row's is last."""
    X, y = np.vstack([X, x]), np.append(y, z)
    alpha = auto_alpha(X) if alpha == "auto" else alpha
    if delta == "auto":
        delta = auto_delta(y, 0.25 if quantiles else 0.5)
    knots = [(-delta * (1 - q), delta * q) for q in quantiles] if quantiles else [(-delta, delta)]
    return y - np.array([fitted_values(X, y, alpha, *pair, fit_intercept) for pair in knots])


def refit_scores(*data, **settings):
    """The n + 1 two-sided scores."""
    residuals = refit_residuals(*data, **settings)
    return np.maximum(residuals.min(axis=0), -residuals.max(axis=0))
