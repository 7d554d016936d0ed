"""Split, CV+ and cross-conformal sets, written out row by row from their definitions."""

import numpy as np
from sklearn.base import clone


def fit_folds(model, X, y, folds):
    """Give each row the model fitted without its fold. Fold -1 only trains, and gets None."""
    fits = {k: clone(model).fit(X[folds != k], y[folds != k]) for k in set(folds) - {-1}}
    return [fits.get(k) for k in folds]


def point(model, X):
    """Give a forecast: low, high and the size of the error."""
    return model.predict(X), model.predict(X), np.ones(len(X))


def score(forecast, y, side):
    low, high, size = forecast
    below, above = (low - y) / size, (y - high) / size
    return {"both": np.maximum(below, above), "lower": below, "upper": above}[side]


def weighted_end(opinions, weights, own, level):
    """Give the least opinion up to which lies `level` of the weight, with `own` at infinity."""
    for value in np.sort(opinions[weights > 0]):
        if weights[opinions <= value].sum() >= level * (weights.sum() + own) * (1 - 1e-12):
            return value
    return np.inf


def table(models, X, y, new, side, forecast):
    """Give the held-out rows, their scores, and their models' forecasts, shape (3, m, b)."""
    rows = [i for i, model in enumerate(models) if model is not None]
    distinct = {id(models[i]): models[i] for i in rows}
    seen = {key: score(forecast(model, X), y, side) for key, model in distinct.items()}
    asked = {key: forecast(model, new) for key, model in distinct.items()}
    scores = np.array([seen[id(models[i])][i] for i in rows])
    return rows, scores, np.stack([asked[id(models[i])] for i in rows], axis=-1)


def intervals(models, X, y, new, level, side="both", weights=None, own=None, forecast=point):
    """Give the CV+ ends, shape (m, 2). `weights` has shape (m, n), and `own` shape (m,)."""
    rows, scores, (low, high, size) = table(models, X, y, new, side, forecast)
    weights = np.broadcast_to(1.0 if weights is None else weights, (len(new), len(y)))[:, rows]
    own, ends = np.ones(len(new)) if own is None else own, np.tile([-np.inf, np.inf], (len(new), 1))
    for j in range(len(new)):
        if side != "upper":
            ends[j, 0] = -weighted_end(size[j] * scores - low[j], weights[j], own[j], level)
        if side != "lower":
            ends[j, 1] = weighted_end(size[j] * scores + high[j], weights[j], own[j], level)
    return ends


def p_values(models, X, y, new, z, side="both", weights=None, own=None, forecast=point):
    """Give the cross-conformal p-value of one label for each new row."""
    rows, scores, forecasts = table(models, X, y, new, side, forecast)
    weights = np.broadcast_to(1.0 if weights is None else weights, (len(new), len(y)))[:, rows]
    own = 1.0 if own is None else own
    mass = (weights * (scores >= score(forecasts, z[:, None], side))).sum(axis=1)
    return (own + mass) / (own + weights.sum(axis=1))


def class_score(model, x, label, name):
    chances = dict(zip(model.classes_, model.predict_proba(x[None])[0], strict=True))
    own = chances.get(label, 0.0)
    return 1 - own if name == "lac" else sum(p for p in chances.values() if p > own)


def class_p_values(models, X, y, new, name, weights=None, per_class=False):
    """Give the cross-conformal p-value of each class, shape (m, K)."""
    rows, classes = [i for i, model in enumerate(models) if model is not None], np.unique(y)
    scores = np.array([class_score(models[i], X[i], y[i], name) for i in rows])
    weights = np.broadcast_to(1.0 if weights is None else weights, (len(new), len(y)))[:, rows]
    found = np.empty((len(new), len(classes)))
    for j, k in np.ndindex(found.shape):
        fits = {id(models[i]): models[i] for i in rows}
        own = {key: class_score(model, new[j], classes[k], name) for key, model in fits.items()}
        reached = scores >= np.array([own[id(models[i])] for i in rows]) - 1e-14
        counted = weights[j] * ((y[rows] == classes[k]) if per_class else 1)
        found[j, k] = (1 + counted[reached].sum()) / (1 + counted.sum())
    return found
