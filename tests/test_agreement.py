"""`FullConformalRegressor` and `FullConformalClassifier` reproduce every certificate."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import stablecp as cp

MODELS = [
    cp.TunedRidge(),
    cp.TunedKernelRidge(alphas=[0.01, 0.1, 1], gammas=[0.03, 0.3]),
    RidgeCV(),
    KernelRidge(kernel="rbf"),
    Lasso(alpha=0.05, tol=1e-10),
    ElasticNet(alpha=0.05, tol=1e-10),
    cp.HuberRidge(),
    cp.LADRidge(),
    cp.QuantileRidge(),
    make_pipeline(SplineTransformer(n_knots=3), cp.QuantileRidge()),
    TransformedTargetRegressor(
        make_pipeline(StandardScaler(), cp.HuberRidge()), func=np.log, inverse_func=np.exp
    ),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_refits_give_the_stable_interval_and_pvalues(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(61, 3))
    y = 10 + X[:, 0] + rng.normal(size=61)
    stable = cp.StableConformalRegressor(model, tol=1e-5, exact_steps=True).fit(X[:-1], y[:-1])
    full = cp.FullConformalRegressor(model, method="root").fit(X[:-1], y[:-1])
    assert np.allclose(stable.predict_interval(X[-1:]), full.predict_interval(X[-1:]), rtol=1e-4)
    labels = np.linspace(7, 13, 5)[None]
    assert np.array_equal(
        stable.predict_pvalue(X[-1:], labels), full.predict_pvalue(X[-1:], labels)
    )


def test_refits_give_the_stable_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(65, 3))
    y = (X + rng.normal(size=X.shape)).argmax(axis=1)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    stable = cp.StableConformalClassifier(model).fit(X[:60], y[:60])
    full = cp.FullConformalClassifier(model).fit(X[:60], y[:60])
    assert np.array_equal(stable.predict_pvalue(X[60:]), full.predict_pvalue(X[60:]))
    assert np.array_equal(stable.predict_set(X[60:]), full.predict_set(X[60:]))
