"""The least-squares models as users meet them: `predict`, errors, warnings and pickles."""

import pickle
import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

from stablecp import StableConformalRegressor, TunedKernelRidge, TunedRidge
from stablecp.families.least_squares.family import FAMILIES

LINEAR = [LinearRegression(), Ridge(0.01), Ridge(0.01, solver="lsqr"), RidgeCV(), TunedRidge()]
LINEAR += [Ridge(0.01, solver="sag", max_iter=1)]
ALL = [*LINEAR[:2], RidgeCV(), KernelRidge(kernel="rbf"), TunedRidge(), TunedKernelRidge()]


def fit(model, X, y):
    return FAMILIES[type(model)].fit(model, X, y)


@pytest.mark.parametrize("model", LINEAR, ids=repr)
@pytest.mark.parametrize(("start", "spread"), [(5e6, 1e6), (5e6, 1), (1.7e9, 3e7), (1.7e18, 3e16)])
def test_predict_is_the_optimum_on_raw_columns(model, start, spread):
    rng = np.random.default_rng(0)
    plain = np.column_stack([rng.uniform(size=320), rng.integers(2, size=320)])
    X, truth = plain * [spread, 1] + [start, 0], plain @ [3.0, 5.0]
    y = truth + 0.1 * rng.normal(size=320)
    conformal = StableConformalRegressor(model).fit(X[:300], y[:300])
    prediction, interval = conformal.predict(X[300:]), conformal.predict_interval(X[300:])
    np.testing.assert_allclose(prediction, truth[300:], atol=0.05)
    np.testing.assert_allclose(prediction, interval.mean(axis=1), atol=0.01)


@pytest.mark.parametrize("model", ALL[:4], ids=repr)
@pytest.mark.parametrize("p", [4, 60])
def test_the_optimum_is_scikit_learn_s_on_easy_data(model, p):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(35, p)) * rng.uniform(0.2, 3, p), rng.normal(size=30)
    ours, theirs = fit(model, X[:30], y), clone(model).fit(X[:30], y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    assert getattr(ours, "alpha_", None) == getattr(theirs, "alpha_", None)


@pytest.mark.parametrize("model", ALL, ids=repr)
def test_a_fitted_model_holds_no_decomposition(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 3)), rng.normal(size=120)
    fitted = fit(model, X, y)
    saved = pickle.dumps(fitted)
    assert len(saved) < 2 * (X.nbytes + y.nbytes) and b"numerics" not in saved
    assert np.array_equal(pickle.loads(saved).predict(X), fitted.predict(X))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (Ridge(-1.0), "alpha"),
        (Ridge("big"), "alpha"),
        (Ridge(np.nan), "alpha"),
        (Ridge(solver="quick"), "solver"),
        (LinearRegression(fit_intercept="yes"), "fit_intercept"),
        (RidgeCV([1.0, -1.0]), "alphas"),
        (RidgeCV([0.0, 1.0]), "alphas"),
        (KernelRidge(alpha=-1.0), "alpha"),
        (KernelRidge(kernel="rbf", gamma=-1.0), "gamma"),
        (KernelRidge(kernel="poly", degree="two"), "degree"),
    ],
    ids=repr,
)
def test_invalid_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        StableConformalRegressor(model).fit(np.eye(12), np.arange(12.0))


def far_row():
    rng = np.random.default_rng(1)
    return rng.normal(size=(19, 3)), rng.normal(size=19), np.full((1, 3), 200.0)


def unseen_level():
    return np.eye(4)[np.arange(30) % 3], np.random.default_rng(0).normal(size=30), np.eye(4)[3:]


def wide():
    X = np.random.default_rng(0).normal(size=(21, 31))
    return X[:20, 1:], X[:20, 0], X[20:, 1:]


@pytest.mark.parametrize(
    ("data", "model", "score", "advice", "remedy"),
    [
        (unseen_level, LinearRegression(), "auto", "TunedRidge", {"estimator": TunedRidge()}),
        (wide, LinearRegression(), "auto", "TunedRidge", {"estimator": TunedRidge()}),
        (far_row, Ridge(), "absolute", "studentized", {"conformity_score": "studentized"}),
        (far_row, TunedRidge(), "absolute", "studentized", {"conformity_score": "studentized"}),
    ],
)
def test_an_infinite_interval_names_a_remedy_that_works(data, model, score, advice, remedy):
    X, y, new = data()
    conformal = StableConformalRegressor(model, conformity_score=score).fit(X, y)
    with pytest.warns(UserWarning, match=advice):
        assert np.isinf(conformal.predict_interval(new)).any()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.isfinite(conformal.set_params(**remedy).fit(X, y).predict_interval(new)).all()
