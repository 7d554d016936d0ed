"""Least squares on one-hot labels by explicit refits, sharing no code with stablecp."""

import numpy as np
from scipy.linalg import null_space
from scipy.special import logsumexp


def fit_scores(grams, y, n_classes, alphas):
    """Choose a Gram matrix and a penalty by marginal likelihood, and score every row."""
    n, Y = len(y), np.eye(n_classes)[y]
    contrasts, fits = null_space(np.ones((1, n))), []
    for gram in grams:
        for alpha in alphas:
            covariance = np.eye(n - 1) + contrasts.T @ gram @ contrasts / alpha
            to_residuals = contrasts @ np.linalg.solve(covariance, contrasts.T)
            residuals = to_residuals @ Y
            log_determinant = np.linalg.slogdet(covariance)[1]
            criterion = np.sum(Y * residuals) * np.exp(log_determinant / (n - 1))
            fits.append((criterion, Y - residuals / np.diag(to_residuals)[:, None]))
    outputs = 5 * min(fits, key=lambda fit: fit[0])[1]
    return logsumexp(outputs, axis=1) - outputs[np.arange(n), y]


def refit_scores(kernels, X, y, X_new, n_classes, alphas):
    """Give all n + 1 scores for each new row and class, with shape (m, K, n + 1)."""
    scores = np.empty((len(X_new), n_classes, len(X) + 1))
    for row, x in enumerate(X_new):
        rows = np.vstack([X, x])
        grams = [kernel(rows, rows) for kernel in kernels]
        for label in range(n_classes):
            scores[row, label] = fit_scores(grams, np.append(y, label), n_classes, alphas)
    return scores
