"""Run with format 1's own code on the path: saves fitted estimators with their answers."""

import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn import linear_model as linear
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import stablecp as cp

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(64, 3)) + [0, 3, 0], columns=list("abc")).assign(
    d=[0.0, 1.0] * 32
)
y = np.exp((X.a + X.d + rng.normal(size=64)) / 3).round(1).to_numpy()
labels = np.array(["low", "mid", "top"])[np.digitize(y, [1, 1.4])]
Stable, Ridge, Logistic = cp.StableConformalRegressor, linear.Ridge, linear.LogisticRegression
frozen = FrozenEstimator(StandardScaler().fit(X[:20] + 0.1))
encoder = make_column_transformer((OneHotEncoder(), ["d"]), remainder="passthrough")
tight = {"tol": 1e-12, "max_iter": 10_000}


def logged(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


ESTIMATORS = {
    "default": Stable(),
    "ridge": Stable(Ridge(), conformity_score="absolute", confidence_level=0.8),
    "ols": Stable(linear.LinearRegression()),
    "no intercept": Stable(Ridge(fit_intercept=False)),
    "ridge-cv": Stable(linear.RidgeCV()),
    "kernel": Stable(KernelRidge(kernel="rbf")),
    "tuned-kernel": Stable(cp.TunedKernelRidge()),
    "lasso": Stable(linear.Lasso(0.01, **tight)),
    "elastic-net": Stable(linear.ElasticNet(0.01, fit_intercept=False, **tight)),
    "huber": Stable(cp.HuberRidge(), tol=1e-5),
    "huber-fixed": Stable(cp.HuberRidge(delta=0.3), tol=1e-5),
    "huber-infinite": Stable(cp.HuberRidge(delta=np.inf)),
    "quantile": Stable(cp.QuantileRidge(), tol=1e-5),
    "lad": Stable(cp.LADRidge(), tol=1e-5),
    "log": Stable(logged(Ridge())),
    "encoder": Stable(make_pipeline(encoder, Ridge())),
    "scaler": Stable(logged(make_pipeline(StandardScaler(), cp.TunedRidge()))),
    "frozen steps": Stable(make_pipeline(frozen, logged(Ridge()))),
    "replace-one": cp.ReplaceOneConformalRegressor(),
    "replace-one pipeline": cp.ReplaceOneConformalRegressor(
        make_pipeline(encoder, cp.LADRidge(fit_intercept=False))
    ),
    "split": cp.SplitConformalRegressor(),
    "split log": cp.SplitConformalRegressor(logged(cp.TunedKernelRidge())),
    "split frozen": cp.SplitConformalRegressor(FrozenEstimator(cp.LADRidge().fit(X[:9], y[:9]))),
    "split quantile": cp.SplitConformalRegressor(cp.QuantileRidge()),
    "cross": cp.CrossConformalRegressor(cp.HuberRidge(), cv=3),
    "cross forest": cp.CrossConformalRegressor(RandomForestRegressor(3), cv=3),
    "full": cp.FullConformalRegressor(),
    "full pipeline": cp.FullConformalRegressor(make_pipeline(encoder, Ridge())),
    "logistic": cp.StableConformalClassifier(Logistic(**tight)),
    "logistic default": cp.StableConformalClassifier(),
    "logistic frozen steps": cp.StableConformalClassifier(make_pipeline(frozen, Logistic(**tight))),
    "split classes": cp.SplitConformalClassifier(),
    "full classes": cp.FullConformalClassifier(Logistic(**tight)),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, new, answers = Path(sys.argv[1]), X[60:62], {}
    for name, estimator in ESTIMATORS.items():
        classifies = hasattr(estimator, "predict_set")
        estimator.fit(X[:60], (labels if classifies else y)[:60])
        ask = estimator.predict_pvalue if classifies else estimator.predict_interval
        answers[name] = ask(new), estimator.predict(new)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    bundle = {
        "fitted": ESTIMATORS["huber"],
        "unfitted": Stable(cp.LADRidge()),
        "model": ESTIMATORS["tuned-kernel"].estimator_,
    }
    for compress in (0, 3, "gzip", "xz"):
        joblib.dump(bundle, folder / f"{compress}.joblib", compress=compress)
    (folder / "answers").write_bytes(pickle.dumps((new, answers)))
