"""Logistic refits in the raw coefficients, sharing no code with stablecp."""

import numpy as np
from scipy.special import logsumexp, softmax


def fit_logits(X, y, C, fit_intercept=True, start=None):
    """Minimise scikit-learn's objective by Newton's method; give the logits and the coefficients.

    Two classes have one vector of coefficients. More have one each.
    """
    n_classes = y.max() + 1
    free = np.arange(n_classes == 2, n_classes)
    A = np.column_stack([X - X.mean(axis=0), np.ones(len(X))]) if fit_intercept else X
    ridge = np.tile(np.arange(A.shape[1]) < X.shape[1], len(free)) / C
    moving = np.ones(len(ridge), dtype=bool)
    moving[-1] = not (fit_intercept and n_classes > 2)  # Only the intercepts' differences matter.
    own = np.eye(n_classes, dtype=bool)[y]

    def logits(w):
        full = np.zeros((len(A), n_classes))
        full[:, free] = A @ w.reshape(len(free), -1).T
        return full

    def value(w):
        return np.logaddexp(0, log_odds(logits(w), y)).sum() + ridge @ w**2 / 2

    w, finishing = np.zeros(len(ridge)) if start is None else start, 0
    for _ in range(500):
        p = softmax(logits(w), axis=1)
        rest = p @ (1 - np.eye(n_classes))
        gradient = (np.where(own, -rest, p)[:, free].T @ A).ravel() + ridge * w
        weighted = [
            [A.T * (p[:, j] * (rest[:, j] if j == k else -p[:, k])) @ A for k in free] for j in free
        ]
        hessian = (np.block(weighted) + np.diag(ridge))[np.ix_(moving, moving)]
        step = np.zeros(len(w))
        step[moving] = -np.linalg.solve(hessian, gradient[moving])
        before, length = value(w), 1.0
        while value(w + length * step) > before * (1 + 1e-12) and length > 1e-30:
            length /= 2
        w = w + length * step
        finishing += -(gradient @ step) < 1e-13 * before
        if finishing == 2:
            return logits(w), w
    raise AssertionError("the brute-force refit did not converge")


def log_odds(logits, y):
    """Give log((1 - p) / p) for each row's own label, which orders rows as 1 - p does."""
    own = np.eye(logits.shape[1], dtype=bool)[y]
    return logsumexp(np.where(own, -np.inf, logits), axis=1) - logits[own]


def refit_scores(X, y, X_new, C, fit_intercept=True):
    """Give all n + 1 scores for each new row and class, with shape (m, K, n + 1)."""
    classes, y = np.unique(y, return_inverse=True)
    scores = np.empty((len(X_new), len(classes), len(X) + 1))
    for row, label in np.ndindex(scores.shape[:2]):
        labels = np.append(y, label)
        logits, _ = fit_logits(np.vstack([X, X_new[row]]), labels, C, fit_intercept)
        scores[row, label] = log_odds(logits, labels)
    return scores


def refit_counts(X, y, X_new, C, fit_intercept=True):
    """Count the scores clearly above the new row's, at least as high, and nearly as high."""
    scores = refit_scores(X, y, X_new, C, fit_intercept)
    ahead = (scores[..., :-1] - scores[..., -1:]) / (1 + np.abs(scores[..., -1:]))
    return [(ahead >= margin).sum(axis=2) for margin in (1e-6, -1e-12, -1e-6)]
