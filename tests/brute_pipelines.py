"""Full conformal p-values by refitting a black box on n + 1 rows, with nothing from stablecp."""

import math
import statistics

import numpy as np
from scipy.stats import norm
from sklearn import preprocessing
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import FeatureUnion, Pipeline


def residual_share(model, rows):
    """Give 1 - leverage for a fitted least-squares model."""
    alpha = getattr(model, "alpha_", getattr(model, "alpha", 0.0))
    if hasattr(model, "kernel"):
        gram = rbf_kernel(rows, gamma=model.gamma)
        return alpha * np.diag(np.linalg.inv(gram + alpha * np.eye(len(rows))))
    contrasts = np.linalg.qr(np.ones((len(rows), 1)), mode="complete")[0]
    contrasts = contrasts[:, int(getattr(model, "fit_intercept", True)) :]
    left, singular, _ = np.linalg.svd(contrasts.T @ rows)
    singular = np.pad(singular, (0, len(left) - len(singular)))
    spanned = singular > 1e-11 * singular.max()
    kept = np.ones(len(left))
    kept[spanned] = alpha / (singular[spanned] ** 2 + alpha)
    return (contrasts @ left) ** 2 @ kept


def refit_pvalue(model, X, y, x, label, score="absolute", reserved=()):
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
        room = residual_share(model, rows)
        if room[-1] < 1e-20:
            return 1.0
        scores = np.where(room < 1e-20, np.inf, scores / np.sqrt(np.maximum(room, 1e-20)))
    scores = np.delete(scores, list(reserved))
    return np.mean(scores >= scores[-1] - 1e-9 * abs(scores[-1]))


def assert_contains(pvalue, interval, alpha, margin=1e-4, far=1e6):
    """Check that `pvalue` rules out labels just beyond, and well beyond, each finite end.

    An infinite end must be confirmed: `pvalue` has to keep a label at the distance `far`.
    """
    lower, upper = interval
    assert lower <= upper and lower < np.inf and upper > -np.inf
    width = upper - lower if np.isfinite(upper - lower) and upper - lower > 1e-3 else 1.0
    for end, side in [(lower, -1), (upper, 1)]:
        if np.isinf(end):
            assert pvalue(side * far) > alpha + 1e-12, (interval, side, "refits are bounded")
        for step in [margin, 0.3, 5.0] if np.isfinite(end) else []:
            assert pvalue(end + side * step * width) <= alpha + 1e-12, (interval, side, step)


def assert_tight(pvalue, interval, alpha, tol):
    """Check that `pvalue` keeps labels within `tol` of the width of each end."""
    lower, upper = interval
    for end, side in [(lower, 1), (upper, -1)]:
        labels = end + side * (upper - lower) * tol * np.array([1, 0.5, 0.1, 0.01])
        assert any(pvalue(label) > alpha + 1e-12 for label in labels), (interval, side)


# The stated procedure: ordinary steps, fitted on all n + 1 rows, that round what they learn.
# Each function takes the list of a column's values, without its gaps.


def nearest_scale(spread):
    return 2 ** (round(2 * math.log2(spread)) / 2) if spread else 1.0


def nearest_centre(centre, scale, values):
    return min(max(round(centre / (scale / 4)) * (scale / 4), min(values)), max(values))


def mean_and_deviation(values):
    scale = nearest_scale(statistics.pstdev(values))
    return nearest_centre(statistics.fmean(values), scale, values), scale


def median_and_spread(values, percents=(25, 75)):
    first, last, before, median, after = np.percentile(values, [*percents, 45, 50, 55])
    scale = nearest_scale(last - first)
    return median if median in (before, after) else nearest_centre(median, scale, values), scale


def outward(low, high):
    if low == high:
        return low, high
    step = 2.0 ** round(math.log2(high - low)) / 8
    return math.floor(low / step) * step, math.ceil(high / step) * step


def columns_of(X):
    return [column[~np.isnan(column)].tolist() for column in np.asarray(X, dtype=float).T]


class RoundedScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    def __init__(self, like):
        self.like = like

    def centre_and_scale(self, values):
        like = self.like
        if isinstance(like, preprocessing.StandardScaler):
            centre, scale = mean_and_deviation(values)
            return centre * like.with_mean, scale if like.with_std else 1
        if isinstance(like, preprocessing.RobustScaler):
            centre, scale = median_and_spread(values, like.quantile_range)
            low, high = norm.ppf(np.array(like.quantile_range) / 100)
            scale /= high - low if like.unit_variance else 1
            return centre * like.with_centering, scale if like.with_scaling else 1
        if isinstance(like, preprocessing.MaxAbsScaler):
            return 0, outward(0, max(map(abs, values)))[1] or 1
        (low, high), (start, stop) = outward(min(values), max(values)), like.feature_range
        scale = (high - low or 1) / (stop - start)
        return low - start * scale, scale

    def fit(self, X, y=None):
        found = [self.centre_and_scale(values) if values else (0, 1) for values in columns_of(X)]
        self.centre_, self.scale_ = np.transpose(found)
        self.n_features_in_ = len(found)
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        return self

    def transform(self, X):
        return (np.asarray(X, dtype=float) - self.centre_) / self.scale_


class RoundedImputer(SimpleImputer):
    def fit(self, X, y=None):
        super().fit(X)
        if self.strategy in ("mean", "median"):
            X = np.asarray(X, dtype=float)
            rule = mean_and_deviation if self.strategy == "mean" else median_and_spread
            for column, values in enumerate(
                columns_of(np.where(self.missing_values == X, np.nan, X))
            ):
                if values:
                    self.statistics_[column] = rule(values)[0]
        return self


def anchored(rule, rows, reserved):
    """Give each column's centre and scale: the reserved rows' where near, and else all rows'."""
    found = []
    for values, few in zip(columns_of(rows), columns_of(rows[reserved]), strict=True):
        centre, scale = rule(values)
        anchor, spread = rule(few) if few else (centre, scale)
        near = abs(anchor - centre) < 1.9 * scale
        found.append((anchor if near else centre, spread if 1 / 3 < spread / scale < 3 else scale))
    return np.transpose(found)


def anchored_filling(rows, reserved):
    return np.where(np.isnan(rows), anchored(mean_and_deviation, rows, reserved)[0], rows)


def anchored_scaling(scaler, rows, reserved):
    centre, scale = anchored(RoundedScaler(scaler).centre_and_scale, rows, reserved)
    return (rows - centre) / scale


def rounded(step):
    """Give a copy of a step, however nested, whose scalers and imputers round."""
    if isinstance(step, Pipeline):
        return Pipeline([(name, rounded(part)) for name, part in step.steps])
    if isinstance(step, FeatureUnion):
        parts = [(name, rounded(part)) for name, part in step.transformer_list]
        return clone(step).set_params(transformer_list=parts)
    if isinstance(step, ColumnTransformer):
        parts = [(name, rounded(part), columns) for name, part, columns in step.transformers]
        return clone(step).set_params(transformers=parts, remainder=rounded(step.remainder))
    if type(step).__name__.endswith("Scaler"):
        return RoundedScaler(step)
    return RoundedImputer(**step.get_params()) if isinstance(step, SimpleImputer) else step


def pooled_features(step, rows):
    """Fit a step to all the rows, of which the last is new, and give both sets of features."""
    features = clone(step).fit_transform(rows)
    features = np.asarray(features.toarray() if hasattr(features, "toarray") else features, float)
    return features[:-1], features[-1]
