"""Every conformal estimator, with every model family: the table that the shared tests run over."""

import pytest
import sklearn
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeCV,
)
from sklearn.pipeline import make_pipeline

from stablecp import (
    CrossConformalClassifier,
    CrossConformalRegressor,
    FullConformalClassifier,
    FullConformalRegressor,
    HuberRidge,
    LADRidge,
    QuantileRidge,
    ReplaceOneConformalRegressor,
    SplitConformalClassifier,
    SplitConformalRegressor,
    StableConformalClassifier,
    StableConformalRegressor,
    TunedKernelRidge,
    TunedRidge,
)

LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-10)
STABLE = {
    "ridge": StableConformalRegressor(Ridge()),
    "ridge-absolute": StableConformalRegressor(Ridge(), conformity_score="absolute"),
    "ols": StableConformalRegressor(LinearRegression()),
    "ridge-cv": StableConformalRegressor(RidgeCV()),
    "tuned": StableConformalRegressor(TunedRidge()),
    "kernel": StableConformalRegressor(KernelRidge(kernel="rbf", gamma=0.1)),
    "tuned-kernel": StableConformalRegressor(TunedKernelRidge(), conformity_score="absolute"),
    "lasso": StableConformalRegressor(Lasso(0.05, tol=1e-12, max_iter=100_000)),
    "elastic-net": StableConformalRegressor(ElasticNet(0.05, tol=1e-12, max_iter=100_000)),
    "huber": StableConformalRegressor(HuberRidge()),
    "lad": StableConformalRegressor(LADRidge()),
    "quantile": StableConformalRegressor(QuantileRidge()),
}
REGRESSORS = STABLE | {
    "replace-one": ReplaceOneConformalRegressor(LADRidge(10.0, fit_intercept=False)),
    "split": SplitConformalRegressor(Ridge()),
    "cross": CrossConformalRegressor(Ridge(), cv=3),
    "full": FullConformalRegressor(Ridge(), method="root"),
}
CLASSIFIERS = {
    "logistic": StableConformalClassifier(LOGISTIC),
    "split-classifier": SplitConformalClassifier(LOGISTIC),
    "cross-classifier": CrossConformalClassifier(LOGISTIC, cv=3),
    "full-classifier": FullConformalClassifier(LOGISTIC),
}
ALL = REGRESSORS | CLASSIFIERS


needs_recent_sklearn = pytest.mark.skipif(
    tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9),
    reason="this scikit-learn does not itself take such a table or option",
)


def each(names, without=()):
    """Run a test for each of `names`, given to it as `name`."""
    return pytest.mark.parametrize("name", [name for name in names if name not in without])


def make(name, *steps, **params):
    """Give a fresh estimator from the table, with its model behind any `steps`."""
    estimator = clone(ALL[name]).set_params(**params)
    if steps:
        estimator.set_params(estimator=make_pipeline(*steps, estimator.estimator))
    return estimator


def ask(estimator, X, level=None):
    """Give a regressor's intervals, or a classifier's sets."""
    if hasattr(estimator, "predict_set"):
        return estimator.predict_set(X, level)
    return estimator.predict_interval(X, level)
