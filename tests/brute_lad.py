"""Least absolute deviation by cvxpy, sharing no code with stablecp."""

import cvxpy as cp
import numpy as np


def objective(X, y, alpha, coef, intercept):
    return np.abs(y - X @ coef - intercept).sum() + alpha * coef @ coef


def fit(X, y, alpha, fit_intercept):
    """Give the slopes and the midpoint intercept."""
    mean = X.mean(axis=0) * fit_intercept
    scale = np.sqrt(((X - mean) ** 2).mean(axis=0) + alpha / len(y))
    scaled, level = cp.Variable(X.shape[1]), cp.Variable() if fit_intercept else 0
    loss = cp.norm1(y - np.median(y) * fit_intercept - (X - mean) / scale @ scaled - level)
    problem = cp.Problem(
        cp.Minimize(loss + cp.sum_squares(cp.multiply(alpha**0.5 / scale, scaled)))
    )
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    coef = scaled.value / scale
    return coef, np.median(y - X @ coef) * fit_intercept


def residuals(X, y, x, z, alpha, fit_intercept):
    """Give the n + 1 residuals after a refit with the row (x, z), the new row's last."""
    X, y = np.vstack([X, x]), np.append(y, z)
    coef, intercept = fit(X, y, alpha, fit_intercept)
    return y - X @ coef - intercept


def scores(*arguments):
    return np.abs(residuals(*arguments))
