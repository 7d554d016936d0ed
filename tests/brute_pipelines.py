"""Full conformal p-values by refitting a black box on n + 1 rows, with nothing from stablecp."""

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import ElasticNet
from sklearn.metrics.pairwise import rbf_kernel


def slack(model, rows):
    """Give 1 - leverage for a fitted least-squares model."""
    alpha = getattr(model, "alpha_", getattr(model, "alpha", 0.0))
    if hasattr(model, "kernel"):
        gram = rbf_kernel(rows, gamma=model.gamma)
        return alpha * np.diag(np.linalg.inv(gram + alpha * np.eye(len(rows))))
    contrasts = np.linalg.qr(np.ones((len(rows), 1)), mode="complete")[0][:, 1:]
    left, singular, _ = np.linalg.svd(contrasts.T @ rows)
    singular = np.pad(singular, (0, len(left) - len(singular)))
    spanned = singular > 1e-11 * singular.max()
    kept = np.ones(len(left))
    kept[spanned] = alpha / (singular[spanned] ** 2 + alpha)
    return (contrasts @ left) ** 2 @ kept


def refit_pvalue(model, X, y, x, label, score="absolute"):
    """Give the p-value of `label` at `x`, counting ties to within rounding."""
    rows, labels = np.vstack([X, x]), np.append(y, label)
    model = clone(model)
    if isinstance(model, ElasticNet):
        model.set_params(alpha=model.alpha * len(y) / len(labels))
    model.fit(rows, labels)
    if score == "class":
        columns = np.searchsorted(model.classes_, labels)
        scores = 1 - model.predict_proba(rows)[np.arange(len(labels)), columns]
    elif score == "quantile":
        low, high = model.predict_quantiles(rows).T
        scores = np.maximum(low - labels, labels - high)
    else:
        scores = np.abs(labels - model.predict(rows))
    if score == "studentized":
        room = slack(model, rows)
        if room[-1] < 1e-20:
            return 1.0
        scores = np.where(room < 1e-20, np.inf, scores / np.sqrt(np.maximum(room, 1e-20)))
    return np.mean(scores >= scores[-1] - 1e-9 * abs(scores[-1]))


def assert_contains(pvalue, interval, alpha, margin=1e-4):
    """Check that `pvalue` rules out labels just beyond, and well beyond, each finite end."""
    lower, upper = interval
    assert lower <= upper
    width = upper - lower if np.isfinite(upper - lower) and upper - lower > 1e-3 else 1.0
    for end, side in [(lower, -1), (upper, 1)]:
        for step in [margin, 0.3, 5.0] if np.isfinite(end) else []:
            assert pvalue(end + side * step * width) <= alpha + 1e-12, (interval, side, step)


def assert_tight(pvalue, interval, alpha, tol):
    """Check that `pvalue` keeps labels within `tol` of the width of each end."""
    lower, upper = interval
    for end, side in [(lower, 1), (upper, -1)]:
        labels = end + side * (upper - lower) * tol * np.array([1, 0.5, 0.1, 0.01])
        assert any(pvalue(label) > alpha + 1e-12 for label in labels), (interval, side)
