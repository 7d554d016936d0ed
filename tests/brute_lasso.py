"""Lasso and elastic net refits by cvxpy, sharing no code with stablecp."""

import cvxpy as cp
import numpy as np


def refitter(X, y, x, alpha, l1_ratio, fit_intercept):
    """Give a function from a label to the n + 1 residuals, with the penalty at its n-row value."""
    rows = np.vstack([X, x]) - X.mean(axis=0) * fit_intercept
    scale = np.linalg.norm(rows, axis=0) + 1e-3
    scaled, label = cp.Variable(len(x)), cp.Parameter(1)
    coef = cp.multiply(1 / scale, scaled)
    residuals = cp.hstack([y, label]) - rows / scale @ scaled
    residuals -= cp.Variable() if fit_intercept else 0
    penalty = l1_ratio * cp.norm1(coef) + (1 - l1_ratio) / 2 * cp.sum_squares(coef)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(residuals) / 2 + len(y) * alpha * penalty))

    def refit(z):
        label.value = [z]
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-13)
        return residuals.value

    return refit
