import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from stablecp import (
    LADRidge,
    QuantileRidge,
    SplitConformalClassifier,
    SplitConformalRegressor,
    StableConformalClassifier,
    StableConformalRegressor,
)
from stablecp.core import lad_bound
from stablecp.evaluation import (
    Comparison,
    Oracle,
    audit_stability,
    compare,
    coverage,
    mean_width,
    oracle_interval,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y = X.sum(axis=1) + rng.normal(size=60)
METHODS = {"stable": StableConformalRegressor(Ridge()), "split": SplitConformalRegressor(Ridge())}


def test_intervals_are_closed_and_may_be_infinite_or_empty():
    assert coverage([0, 1, 2], [[0, 1]] * 3) == 2 / 3
    assert coverage([[5], [5]], [[-np.inf, np.inf], [np.nan, np.nan]]) == 0.5
    assert mean_width([[0, 4], [np.nan, np.nan]]) == 2
    assert mean_width([[0, 4], [0, np.inf]]) == np.inf


@pytest.mark.parametrize("m", [2, 3, 7])
def test_each_level_is_measured_on_its_own(m):
    intervals = np.sort(rng.normal(size=(m, 2, 3)), axis=1)
    sets, labels = rng.random((m, 3, 3)) < 0.5, rng.integers(3, size=m)
    for level in range(3):
        ends = intervals[:, :, level]
        held = [low <= value <= high for value, (low, high) in zip(y[:m], ends, strict=True)]
        assert coverage(y[:m], intervals)[level] == np.mean(held)
        assert coverage(labels, sets, range(3))[level] == sets[np.arange(m), labels, level].mean()
        assert mean_width(intervals)[level] == pytest.approx(np.diff(ends).mean())
        assert mean_width(sets)[level] == sets[:, :, level].sum() / m


def test_sets_follow_classes_and_an_unseen_label_is_missed():
    sets = np.array([[True, False]] * 3)
    assert coverage(pd.Series(["b", "b", "z"]), sets, classes=["b", "a"]) == 2 / 3
    assert mean_width(sets) == 1


def test_compare_matches_a_plain_loop_and_leaves_the_methods_unfitted():
    result = compare(METHODS, X, y, n_shuffles=4, confidence_level=0.8, random_state=3)
    assert not hasattr(METHODS["stable"], "estimator_")
    for k, (train, test) in enumerate(ShuffleSplit(4, test_size=0.2, random_state=3).split(X)):
        model = SplitConformalRegressor(Ridge(), confidence_level=0.8).fit(X[train], y[train])
        low, high = model.predict_interval(X[test]).T
        assert result.coverage[1, k] == np.mean((low <= y[test]) & (y[test] <= high))
        assert result.width[1, k] == pytest.approx(np.mean(high - low))
    assert np.allclose(result.summary("width")[1], result.width.std(axis=1, ddof=1) / 2)
    parallel = compare(METHODS, X, y, n_shuffles=4, confidence_level=0.8, random_state=3, n_jobs=2)
    assert np.allclose(parallel.width, result.width)


def test_compare_takes_classifiers_with_string_labels():
    iris = load_iris(as_frame=True)
    methods = {"stable": StableConformalClassifier(), "split": SplitConformalClassifier()}
    result = compare(methods, iris.data - iris.data.mean(), iris.target_names[iris.target])
    assert np.allclose(result.summary("coverage")[0], 0.9, atol=0.05)
    assert np.allclose(result.summary("width")[0], 1, atol=0.15)


def test_compare_takes_a_raw_table_and_the_oracle():
    frame = pd.DataFrame({"x": X[:, 0], "kind": rng.choice(["a", "b"], 60)}, index=range(60, 0, -1))
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, Ridge())
    stable = StableConformalRegressor(model, conformity_score="absolute")
    result = compare({"oracle": Oracle(model), "stable": stable}, frame, y, n_shuffles=2)
    assert np.array_equal(*result.coverage)


@pytest.mark.filterwarnings("error")
def test_a_comparison_prints_infinite_widths_and_single_shuffles():
    widths = np.array([[1.0, 2.0], [1.0, np.inf]])
    lines = str(Comparison(("a", "b"), 0.9, np.ones((2, 2)), widths, np.ones((2, 2)))).splitlines()
    assert lines[1].split() == ["a", "1", "1.50", "±", "0.50", "1"] and "inf" in lines[2]
    assert "nan" not in str(compare(METHODS, X, y, n_shuffles=1))


def test_the_oracle_is_one_refit_with_the_true_label():
    ends = oracle_interval(Ridge(), X[:29], y[:29], X[29:33], y[29:33], [0.9, 0.5])
    for row in range(29, 33):
        rows = [*range(29), row]
        fitted = Ridge().fit(X[rows], y[rows]).predict(X[rows])
        radii = np.sort(np.abs(y[:29] - fitted[:29]))[[26, 14]]
        assert np.allclose(ends[row - 29], [fitted[-1] - radii, fitted[-1] + radii])
    with pytest.warns(UserWarning, match="9 rows"):
        assert np.isinf(oracle_interval(Ridge(), X[:8], y[:8], X[8:9], y[8:9])).all()


def test_the_quantile_oracle_covers_where_the_p_value_does():
    model = QuantileRidge(delta=0.5)
    low, high = oracle_interval(model, X[:30], y[:30], X[30:], y[30:], 0.7).T
    p = StableConformalRegressor(model).fit(X[:30], y[:30]).predict_pvalue(X[30:], y[30:])
    assert np.array_equal((low <= y[30:]) & (y[30:] <= high), p > 0.3)


def test_the_audit_measures_a_known_move():
    rows = X[:21]
    move = np.abs(rows @ np.linalg.solve(rows.T @ rows + np.eye(3), rows[-1]))
    ratio = audit_stability(
        Ridge(fit_intercept=False),
        *(X[:20], y[:20], X[20:21]),
        stability=lambda model, rows: move,
        labels=[-1, 0, 2],
    )
    assert ratio == pytest.approx([3])


def test_the_audit_passes_a_proven_bound_and_refutes_a_shrunk_one():
    model = make_pipeline(StandardScaler(), LADRidge(alpha=1000, fit_intercept=False))
    rows = X[:50], y[:50], X[50:53]
    assert (audit_stability(model, *rows, stability=lad_bound) <= 1).all()
    assert (audit_stability(model, *rows, stability=lambda *a: 0.9 * lad_bound(*a)) > 1).all()
    assert np.isinf(audit_stability(model, *rows, stability=lambda *a: np.zeros(51))).all()


BAD = {
    "shape": lambda: mean_width([1.0, 2.0]),
    "boolean sets": lambda: mean_width(np.ones((4, 3))),
    "y has 1 rows": lambda: coverage([1], [[0, 1], [0, 1]]),
    "NaN": lambda: coverage([np.nan], [[0, 1]]),
    "classes=": lambda: coverage(["a"], [[True, False]]),
    "2 columns": lambda: coverage(["a"], [[True, False]], classes=["a"]),
    "dict": lambda: compare(list(METHODS.values()), X, y),
    "Wrap it": lambda: compare({"plain": Ridge()}, X, y),
    "mixes": lambda: compare(METHODS | {"sets": StableConformalClassifier()}, X, y),
    "n_shuffles": lambda: compare(METHODS, X, y, n_shuffles=0),
    "confidence_level": lambda: compare(METHODS, X, y, confidence_level=90),
    "one number": lambda: compare(METHODS, X, y, confidence_level=[0.8, 0.9]),
    "plain regressor": lambda: oracle_interval(METHODS["stable"], X, y, X, y),
    "two different": lambda: audit_stability(Ridge(), X, y, X, stability=lad_bound, labels=[1, 1]),
    "61 values": lambda: audit_stability(Ridge(), X, y, X, stability=lambda *a: 1.0),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        BAD[cause]()
