"""The weighted rule on top of plain refits, with nothing from stablecp."""

import numpy as np
from brute_pipelines import residual_share
from sklearn.base import clone
from sklearn.linear_model import ElasticNet


def signed_scores(model, X, y, x, label, score):
    """Refit, and give how far each label is below and above the fit, with shape (2, n + 1)."""
    rows, labels, model = np.vstack([X, x]), np.append(y, label), clone(model)
    if isinstance(model, ElasticNet):
        model.set_params(alpha=model.alpha * len(y) / len(labels))
    model.fit(rows, labels)
    low, high = (
        model.predict_quantiles(rows).T if score == "quantile" else [model.predict(rows)] * 2
    )
    signed = np.array([low - labels, labels - high])
    return signed / np.sqrt(residual_share(model, rows)) if score == "studentized" else signed


def weighted_pvalue(scores, weights):
    """Give the share of the weight on rows that score as high as the last, to within rounding."""
    return weights[scores >= scores[-1] - 1e-9 * (1 + abs(scores[-1]))].sum() / weights.sum()


def regression_pvalue(model, X, y, x, label, score, weights, side):
    signed = signed_scores(model, X, y, x, label, score)
    scores = {"both": signed.max(axis=0), "lower": signed[0], "upper": signed[1]}[side]
    return weighted_pvalue(scores, weights)


def class_pvalue(model, X, y, x, label, weights, per_class):
    rows, labels = np.vstack([X, x]), np.append(y, label)
    model = clone(model).fit(rows, labels)
    chances = model.predict_proba(rows)[labels[:, None] == model.classes_]
    return weighted_pvalue(1 - chances, weights * (labels == label) if per_class else weights)


def rounded_pvalue(model, X, y, x, label, cells, weights, side):
    """Fit on the n + 1 labels clamped and rounded, and score the true ones."""
    rows, labels = np.vstack([X, x]), np.append(y, label)
    low, high = np.sort(labels)[[1, -2]]
    step = min(2.0 ** np.arange(-30, 30), key=lambda s: abs(np.log(s * cells / (high - low))))
    seen = [min(max(value, low), high) for value in labels]
    seen = [step * ((v + step / 2) // step) or np.sign(v) * step / 4 for v in seen]
    residuals = labels - clone(model).fit(rows, seen).predict(rows)
    scores = {"both": np.abs(residuals), "lower": -residuals, "upper": residuals}[side]
    return weighted_pvalue(scores, weights)
