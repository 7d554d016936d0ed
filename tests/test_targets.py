"""Transformed targets, against refits on the transformed scale."""

import pickle

import numpy as np
import pytest
from brute_pipelines import refit_pvalue
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from stablecp.estimators.regressor import StableConformalRegressor
from stablecp.families.clipped.model import HuberRidge

PAIRS = {
    "log": (np.log, np.exp, (0, np.inf)),
    "log1p": (np.log1p, np.expm1, (-1, np.inf)),
    "sqrt": (np.sqrt, np.square, (0, np.inf)),
    "square": (np.square, np.sqrt, (0, np.inf)),
    "reciprocal": (np.reciprocal, np.reciprocal, (0, np.inf)),
    "negative": (np.negative, np.negative, (-np.inf, np.inf)),
    "logit": (logit, expit, (0, 1)),
    "tanh": (np.tanh, np.arctanh, (-np.inf, np.inf)),
    "cube": (lambda y: y**3, np.cbrt, (-np.inf, np.inf)),
}


def problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2))
    return X, expit(2 * X[:, 0] + 2 * rng.normal(size=30)), np.array([[-2.5, 0], [0, 1], [2, 0]])


def wrapped(model, name):
    return TransformedTargetRegressor(model, func=PAIRS[name][0], inverse_func=PAIRS[name][1])


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("model", [Ridge(), HuberRidge(delta=0.5)], ids=repr)
def test_against_refits(name, model):
    X, y, new = problem()
    func, _, domain = PAIRS[name]
    estimator = wrapped(model, name)
    fitted = StableConformalRegressor(estimator, conformity_score="absolute").fit(X, y)
    inner, outer = fitted.predict_bracket(new)
    assert (domain[0] <= outer).all() and (outer <= domain[1]).all()
    for x, inside, outside in zip(new, inner, outer, strict=True):
        step = np.array([1e-6, -1e-6])
        labels = np.concatenate([inside + step, outside - step, [1e-3, 0.999, 5]])
        labels = labels[(domain[0] < labels) & (labels < domain[1])]
        exact = np.array([refit_pvalue(model, X, func(y), x, func(label)) for label in labels])
        assert (exact[(labels < outside[0]) | (labels > outside[1])] <= 0.1).all()
        assert (exact[(labels > inside[0]) & (labels < inside[1])] > 0.1).all()
        assert_allclose(fitted.predict_pvalue([x], [labels])[0], exact)
    with pytest.warns(UserWarning, match="rows are needed"):
        assert_allclose(fitted.predict_interval(new, 0.99)[0], domain, atol=1e-100)


def test_a_negative_end_under_sqrt_becomes_zero():
    X, y, new = problem()
    plain = StableConformalRegressor(Ridge()).fit(X, np.sqrt(y)).predict_interval(new)
    fitted = StableConformalRegressor(wrapped(Ridge(), "sqrt")).fit(X, y)
    assert plain[0, 0] < 0
    assert_allclose(fitted.predict_interval(new), np.maximum(plain, 0) ** 2)
    assert_allclose(fitted.predict(new), Ridge().fit(X, np.sqrt(y)).predict(new) ** 2)
    assert fitted.predict_pvalue(new[:1], [-0.01]) == 1 / 31
    assert np.isfinite(fitted.predict_interval([[-9, 0]])).all()


def test_inside_or_outside_a_pipeline():
    X, y, new = problem()
    pipeline = make_pipeline(StandardScaler(), Ridge())
    expected = np.exp(StableConformalRegressor(pipeline).fit(X, np.log(y)).predict_interval(new))
    for estimator in [
        wrapped(pipeline, "log"),
        make_pipeline(StandardScaler(), wrapped(Ridge(), "log")),
        wrapped(wrapped(pipeline, "negative"), "log"),
        TransformedTargetRegressor(pipeline, transformer=FunctionTransformer(np.log, np.exp)),
    ]:
        fitted = pickle.loads(pickle.dumps(StableConformalRegressor(estimator).fit(X, y)))
        assert_allclose(fitted.predict_interval(new), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transformer": PowerTransformer()}, "needs reserved rows"),
        ({"func": lambda y: y / y.max(), "inverse_func": lambda y: y}, "is learnt"),
        ({"func": lambda y: np.sin(9 * y), "inverse_func": np.arcsin}, "monotone"),
        ({"func": np.log, "inverse_func": np.expm1}, "does not undo"),
        ({"func": lambda y: np.log(y - 0.5), "inverse_func": np.exp}, "not finite"),
        ({"func": np.log}, "inverse_func"),
    ],
)
def test_refusals(options, message):
    X, y, _ = problem()
    with pytest.raises(ValueError, match=message):
        StableConformalRegressor(TransformedTargetRegressor(Ridge(), **options), reserve=0).fit(
            X, y
        )


def test_a_range_that_makes_an_end_infinite_is_blamed():
    X, y, new = problem()
    with pytest.warns(UserWarning, match="end of the function's range.*np.log"):
        StableConformalRegressor(wrapped(Ridge(), "reciprocal")).fit(X, y).predict_interval(new)
    assert np.isfinite(
        StableConformalRegressor(wrapped(Ridge(), "log")).fit(X, y).predict_interval(new)
    ).all()
