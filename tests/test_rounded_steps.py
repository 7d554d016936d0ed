"""Scalers, imputers and encoders against the stated procedure, refitted on n + 1 rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from brute_pipelines import (
    assert_contains,
    assert_tight,
    mean_and_deviation,
    median_and_spread,
    outward,
    pooled_features,
    refit_pvalue,
    rounded,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from stablecp import (
    HuberRidge,
    LADRidge,
    QuantileRidge,
    StableConformalClassifier,
    StableConformalRegressor,
    TunedKernelRidge,
    TunedRidge,
)
from stablecp.numerics.lattice import Summary
from stablecp.wrappers import keyed

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(intervals are infinite|fits best when|has feature names)"
)
NUMBERS, WORDS = ["skewed", "far", "whole", "flag"], ["town", "kind"]


def table(seed, n=24, m=8):
    """Give rows with gaps, ties and rare levels. New rows bring outliers, gaps and levels."""
    rng, size = np.random.default_rng(seed), n + m
    X = pd.DataFrame(
        {
            "skewed": rng.lognormal(size=size),
            "far": 1000 + 30 * rng.normal(size=size),
            "whole": rng.poisson(2, size).astype(float),
            "flag": (rng.random(size) < 0.1) * 1.0,
            "town": rng.choice([*"bdfhj"], size, p=[0.4, 0.3, 0.14, 0.08, 0.08]),
            "kind": rng.choice([*"xy"], size),
        }
    )
    y = np.log(X.skewed) + X.whole + (X.town == "b") + rng.normal(size=size)
    for column in ("skewed", "whole", "town"):
        X.loc[rng.random(size) < 0.15, column] = np.nan
    X.loc[n, ["far", "town"]] = 1400, "a"
    X.loc[n + 1, ["far", "flag", "kind"]] = np.nan, 3, "z"
    X.loc[n + 2, ["flag", "town", "kind"]] = np.nan, "g", np.nan
    return X[:n], y.to_numpy()[:n], X[n:]


def columns(numbers, words, **options):
    parts = [("numbers", make_pipeline(*numbers), NUMBERS), ("words", make_pipeline(*words), WORDS)]
    return ColumnTransformer(parts, **options)


mean, median, mode = (
    partial(SimpleImputer, strategy=s) for s in ("mean", "median", "most_frequent")
)
one_hot = partial(OneHotEncoder, sparse_output=False)
ordinal = partial(OrdinalEncoder, encoded_missing_value=-2)
STEPS = {
    "usual": columns([mean(), StandardScaler()], [OneHotEncoder()]),
    "robust": columns(
        [median(add_indicator=True), RobustScaler()], [mode(), one_hot(drop="first")]
    ),
    "ranges": columns([mode(), MinMaxScaler((-1, 2))], [one_hot(min_frequency=3), MaxAbsScaler()]),
    "scaled first": columns([StandardScaler(), median()], [one_hot(max_categories=3)]),
    "options": columns(
        [mean(), RobustScaler(quantile_range=(10, 80), unit_variance=True, with_centering=False)],
        [one_hot(min_frequency=0.085, drop="if_binary")],
        transformer_weights={"words": 3.0},
    ),
    "constants": columns(
        [SimpleImputer(strategy="constant", fill_value=2), StandardScaler(with_mean=False)],
        [SimpleImputer(strategy="constant", add_indicator=False), one_hot()],
    ),
    "ordinal": columns([mean(), MaxAbsScaler()], [ordinal(), StandardScaler(with_std=False)]),
    "rare codes": columns([mean(), StandardScaler()], [ordinal(min_frequency=2, max_categories=4)]),
    "codes as numbers": make_column_transformer(
        (make_pipeline(median(), one_hot()), ["whole"]), (one_hot(drop=["x"]), ["kind"])
    ),
    "marker": make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="constant"), mean(missing_values=0)), NUMBERS[::2])
    ),
    "remainder": make_pipeline(
        make_column_transformer(
            (one_hot(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
        ),
        mean(add_indicator=True),
        StandardScaler(),
    ),
    "fixed between": columns(
        [mean(), FunctionTransformer(np.log1p), StandardScaler(), PolynomialFeatures(2)],
        [one_hot()],
    ),
    "fixed after": make_pipeline(
        columns(
            [mean(add_indicator=True), MinMaxScaler()], [one_hot(min_frequency=2), MaxAbsScaler()]
        ),
        FunctionTransformer(lambda values: values * np.arange(1, values.shape[1] + 1) ** 0.5),
    ),
    "union": make_column_transformer(
        (
            make_pipeline(
                median(),
                FeatureUnion([("a", MinMaxScaler()), ("b", StandardScaler()), ("c", "drop")]),
            ),
            slice("skewed", "flag"),
        )
    ),
    "by name": make_pipeline(
        columns([mean()], [mode()], verbose_feature_names_out=False),
        make_column_transformer((StandardScaler(), ["far", "whole"]), (one_hot(), ["town"])),
    ).set_output(transform="pandas"),
}


def stable(name, model, **options):
    return StableConformalRegressor(make_pipeline(STEPS[name], model), **options)


def stated_features(name, X, row):
    step = rounded(STEPS[name])
    step = step.set_output(transform="pandas") if name == "by name" else step
    return pooled_features(step, pd.concat([X, row]))


# Without an intercept, ridge sees the centres. This kernel's width depends on the column count.
SEEING = [Ridge(2.0), Ridge(2.0, fit_intercept=False), KernelRidge(0.3, kernel="rbf")]


@pytest.mark.parametrize("name", STEPS)
def test_every_option_gives_the_stated_procedure(name):
    X, y, new = table(len(name))
    features = [stated_features(name, X, new[row : row + 1]) for row in range(len(new))]
    for model in SEEING:
        fitted = stable(name, model, conformity_score="absolute").fit(X, y)
        plain = [clone(model).fit(rows, y).predict([x])[0] for rows, x in features]
        assert_allclose(fitted.predict(new), plain, rtol=1e-6, atol=1e-8)
    for (rows, x), interval in zip(features[:3], fitted.predict_interval(new, 0.8), strict=False):
        pvalue = partial(refit_pvalue, model, rows, y, x)
        assert_contains(pvalue, interval, 0.2)
        assert_tight(pvalue, interval, 0.2, tol=0.01)


FAMILIES = [Ridge(), TunedRidge(), Lasso(0.1, tol=1e-12), HuberRidge(), QuantileRidge(), LADRidge()]


@pytest.mark.parametrize("model", FAMILIES, ids=repr)
def test_every_family_holds_the_refitted_set(model):
    X, y, new = table(0, m=4)
    fitted = stable("usual", model).fit(X, y)
    for row, interval in enumerate(fitted.predict_interval(new, 0.8)):
        rows, x = stated_features("usual", X, new[row : row + 1])
        pvalue = partial(refit_pvalue, model, rows, y, x, score=fitted.conformity_score_)
        assert_contains(pvalue, interval, 0.2)
        if row == 0 and np.isfinite(interval).all():
            with pytest.raises(AssertionError):
                assert_contains(pvalue, interval + np.ptp(interval) * np.array([0.05, -0.05]), 0.2)
            with pytest.raises(AssertionError):
                assert_contains(pvalue, [interval[0], np.inf], 0.2)


def test_classifier_gives_the_stated_p_values():
    X, y, new = table(1, n=30, m=4)
    y = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    fitted = StableConformalClassifier(make_pipeline(STEPS["robust"], model)).fit(X, y)
    for row, pvalues in enumerate(fitted.predict_pvalue(new)):
        rows, x = stated_features("robust", X, new[row : row + 1])
        assert_allclose(pvalues, [refit_pvalue(model, rows, y, x, k, "class") for k in range(3)])


def test_exact_steps_is_the_literal_pipeline():
    X, y, new = table(2, m=4)
    X, y = pd.concat([X, X[:6]]), np.append(y, y[:6] + 1)
    fitted = stable("ranges", Ridge(), exact_steps=True).fit(X, y)
    for row, interval in enumerate(fitted.predict_interval(new, 0.8)):
        rows, x = pooled_features(STEPS["ranges"], pd.concat([X, new[row : row + 1]]))
        pvalue = partial(refit_pvalue, Ridge(), rows, y, x, score="studentized")
        assert_contains(pvalue, interval, 0.2)
        assert_tight(pvalue, interval, 0.2, tol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_statistics_are_the_stated_ones_whichever_row_is_new(seed):
    """Sixteen small whole numbers often have a mean that sits exactly on a threshold."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-3, 4, size=(16, 40)) * rng.choice([1, 0.25, 64], 40) + rng.choice(
        [0, 1e6], 40
    )
    X[:, :10] = np.where(rng.random((16, 10)) < 0.3, np.nan, X[:, :10])
    held = [column[~np.isnan(column)].tolist() for column in X.T]
    stated = [
        [*mean_and_deviation(v), *median_and_spread(v), *outward(min(v), max(v))] for v in held
    ]
    for row in range(16):
        summary, new = Summary(np.delete(X, row, axis=0)), X[[row]]
        found = np.vstack([*summary.moments(new), *summary.robust(new), *summary.extent(new)])
        assert_allclose(found.T, stated, rtol=1e-14)


@pytest.mark.parametrize("scale", [1, 2**0.25], ids=["mean", "deviation"])
def test_a_statistic_within_rounding_of_a_threshold_goes_one_way_for_every_row(scale):
    X = np.random.default_rng(0).normal(size=(16, 100))
    X = scale * (X - X.mean(axis=0)) / X.std(axis=0) + 1 / 8
    turns = [Summary(np.delete(X, row, axis=0)).moments(X[[row]]) for row in range(16)]
    assert len(np.unique(turns, axis=0)) == 1


CASES = [
    *zip(STEPS, [*FAMILIES, TunedKernelRidge(), KernelRidge(kernel="rbf")] * 2, strict=False),
    ("usual", make_pipeline(PCA(3), Ridge())),
]


@pytest.mark.parametrize(("name", "model"), CASES, ids=[name for name, _ in CASES])
def test_a_row_gets_one_answer_alone_in_any_batch_and_after_any_calls(name, model, monkeypatch):
    X, y, new = table(100 + len(name), m=6)
    together = stable(name, model).fit(X, y).predict_interval(new, 0.8)
    assert np.isfinite(together[3:]).any()
    monkeypatch.setattr(keyed, "CACHE_ENTRIES", 2)
    fitted = stable(name, model).fit(X, y)
    alone = [fitted.predict_interval(new[row : row + 1], 0.8)[0] for row in range(5, -1, -1)]
    assert_allclose(alone[::-1], together, rtol=1e-7, atol=1e-7)
    crowd = pd.concat([X[:2], new[:2].assign(far=99999.0, town="q"), new[::-1]])
    assert_allclose(fitted.predict_interval(crowd, 0.8)[:3:-1], together, rtol=1e-7, atol=1e-7)


def test_threads_and_pickles_share_no_stale_fit(monkeypatch):
    X, y, new = table(3)
    expected = stable("robust", Ridge()).fit(X, y).predict_interval(new)
    monkeypatch.setattr(keyed, "CACHE_ENTRIES", 2)
    fitted = stable("robust", Ridge()).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(fitted.predict_interval, [new] * 8):
            assert_array_equal(found, expected)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_interval(new), expected)


@pytest.mark.parametrize("name", ["usual", "robust", "union", "by name"])
def test_the_fitted_pipeline_is_the_one_that_predicts(name):
    X, y, _ = table(4, n=200)
    fitted = stable(name, Ridge()).fit(X, y)
    features = (
        clone(rounded(STEPS[name])).set_output(transform="pandas")
        if name == "by name"
        else rounded(STEPS[name])
    )
    plain = make_pipeline(features, Ridge()).fit(X, y)
    assert_allclose(fitted.estimator_[-1].coef_, plain[-1].coef_, atol=1e-8)
    assert list(fitted.estimator_.named_steps) == list(fitted.estimator.named_steps)
    assert_array_equal(
        fitted.estimator_[:-1].get_feature_names_out(), plain[:-1].get_feature_names_out()
    )
    shown = fitted.estimator_.predict(X[list(fitted.estimator_.feature_names_in_)])
    assert np.isclose(shown, fitted.predict(X)).mean() > 0.5


@pytest.mark.parametrize("side", ["both", "upper"])
def test_each_row_keeps_its_own_weight_and_window(side):
    """Rows of different keys are asked together, with a rank for each and a log target."""
    X, y, new = table(5, n=60)

    def weights(rows):
        return 1.0 + 2 * (np.asarray(rows["kind"]) == "x") + np.asarray(rows["whole"].isna())

    pipeline = make_pipeline(STEPS["robust"], Ridge(10.0))
    logged = TransformedTargetRegressor(pipeline, func=np.log, inverse_func=np.exp)
    options = {
        "weights": weights,
        "conformity_score": "absolute",
        "y_range": (np.exp(y.min()), None),
    }
    fitted = StableConformalRegressor(logged, **options).fit(X, np.exp(y))
    for row, ends in enumerate(np.log(fitted.predict_interval(new, 0.8, side=side))):
        features = np.vstack(stated_features("robust", X, new[row : row + 1]))
        shares = np.append(weights(X), weights(new)[row])

        def pvalue(label, features=features, shares=shares):
            labels = np.append(y, label)
            scores = labels - Ridge(10.0).fit(features, labels).predict(features)
            scores = np.abs(scores) if side == "both" else scores
            return shares[scores >= scores[-1]].sum() / shares.sum()

        assert pvalue(ends[1] - 1e-6) > 0.2 >= pvalue(ends[1] + 1e-6)
        assert np.isclose(ends[0], y.min()) or pvalue(ends[0] - 1e-6) <= 0.2
