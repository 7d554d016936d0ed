"""The online regressor keeps its long-run bound on any sequence."""

import pickle
import pickletools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from stablecp.estimators.cross import CrossConformalRegressor
from stablecp.estimators.online import OnlineConformalRegressor
from stablecp.estimators.regressor import StableConformalRegressor
from stablecp.estimators.split import SplitConformalRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(70, 2))
Y = X.sum(axis=1) + rng.normal(size=70)
ZERO = FrozenEstimator(DummyRegressor().fit(X[:1], [0]))
OPPONENTS = {
    "just outside": lambda high, t: 1.01 * high + 0.01 if np.isfinite(high) else 0.0,
    "always the prediction": lambda high, t: 0.0,
    "growing": lambda high, t: 1.2**t,
    "by turns": lambda high, t: 0.0 if t // 40 % 2 else 1.2**t,
}


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("opponent", OPPONENTS)
def test_the_bound_holds_at_every_step(opponent, batch):
    split = SplitConformalRegressor(ZERO, confidence_level=0.8)
    online, missed = OnlineConformalRegressor(split, window=30, step=0.2).fit(X, Y), []
    for t in range(150):
        with warnings.catch_warnings(action="ignore"):
            low, high = online.predict_interval(X[:batch])[0]
        label = OPPONENTS[opponent](high, t)
        missed += [not low <= label <= high] * batch
        online.update(X[:batch], [label] * batch)
        assert abs(np.mean(missed) - 0.2) <= (0.8 + batch * 0.2) / (0.2 * len(missed))
    assert online.misses_.tolist() == missed and online.intervals_.shape == (len(missed), 2)
    assert online.working_level_ == pytest.approx(0.8 + 0.2 * np.sum(online.misses_ - 0.2))


@pytest.mark.parametrize(
    "method", [StableConformalRegressor, SplitConformalRegressor, CrossConformalRegressor]
)
def test_each_interval_is_that_of_a_fit_on_the_window(method):
    online = OnlineConformalRegressor(method(Ridge()), window=60, step=0.02).fit(X[:65], Y[:65])
    for t in range(65, 69):
        fresh = method(Ridge()).fit(X[t - 60 : t], Y[t - 60 : t])
        expected = fresh.predict_interval(X[t : t + 1], online.working_level_)
        assert np.array_equal(online.predict(X), fresh.predict(X))
        assert np.array_equal(online.update(X[t : t + 1], Y[t : t + 1]).intervals_[-1:], expected)
    assert len(set(online.levels_)) == 4


def test_an_infinite_interval_says_why():
    online = OnlineConformalRegressor(SplitConformalRegressor(ZERO), step=0.5).fit(X, Y)
    with pytest.warns(UserWarning, match="working level is 1.35.*smaller step"):
        assert online.update(X[:1], [99]).predict_interval(X[:1]).tolist() == [[-np.inf, np.inf]]


def test_tables_pickles_and_failed_updates():
    table = pd.DataFrame({"a": X[:, 0], "town": np.where(X[:, 1] > 0, "east", "west")})
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    online = OnlineConformalRegressor(SplitConformalRegressor(make_pipeline(steps, Ridge())))
    online.fit(table[:60], Y[:60]).update(table[60:65], Y[60:65])
    saved = pickle.dumps(online)
    names = {name for _, name, _ in pickletools.genops(saved) if str(name).startswith("stablecp")}
    assert names == {type(online).__module__, SplitConformalRegressor.__module__}
    for rows, labels in [(table[65:66], [np.nan]), (table[65:66][["town", "a"]], [1.0])]:
        with pytest.raises(ValueError, match="NaN|feature names"):
            online.update(rows, labels)
    first, second = (each.update(table[65:], Y[65:]) for each in (online, pickle.loads(saved)))
    assert np.array_equal(first.predict_interval(table), second.predict_interval(table))
    assert np.array_equal(first.levels_, second.levels_) and len(first.levels_) == 10
    assert len(online.fit(table, Y).misses_) == 0 and online.working_level_ == 0.9


@pytest.mark.parametrize(
    "options, message",
    [
        ({"conformal": Ridge()}, "conformal must be"),
        ({"conformal": SplitConformalRegressor(confidence_level=[0.8, 0.9])}, "confidence_level"),
        ({"window": 0}, "window"),
        ({"step": -0.1}, "step"),
        ({"step": np.nan}, "step"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        OnlineConformalRegressor(**options).fit(X, Y)


def test_update_needs_a_fit():
    with pytest.raises(NotFittedError):
        OnlineConformalRegressor().update(X, Y)
