"""The default models under the stable estimators, against brute force."""

import pickle

import brute_auto as brute
import numpy as np
import pandas as pd
import pytest
from brute_one_hot import fit_scores
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from stablecp import FullConformalRegressor, StableConformalClassifier, StableConformalRegressor
from stablecp.families.auto.model import AutoClassifier, AutoRegressor
from stablecp.wrappers.reserve import draw_reserved

NUMBERS, LEVELS = ["size", "skewed", "gappy", "constant"], ["town", "id"]


def houses(n, seed):
    """Give a raw table and skewed labels. Its last rows are far out, unseen, and a repeat."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "skewed": 100 * rng.lognormal(size=n),
            "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "constant": 7.0,
            "town": rng.choice(["Ely", "Hull", "Rye", None], n),
            "id": [f"row {i}" for i in range(n)],
        }
    )
    y = np.exp(np.sin(X["size"]) + (X["town"] == "Rye") / 2 + 0.2 * rng.normal(size=n)).to_numpy()
    X.loc[n - 3, "size"] = 9.0
    X.loc[n - 2, ["town", "constant"]] = "York", 8.0
    X.loc[n - 1] = X.loc[0]
    return X, y


def with_row(X, n, row):
    rows = X.iloc[[*range(n), row]]
    return rows[NUMBERS].to_numpy(float), rows[LEVELS].fillna("gap").to_numpy(object)


def brute_residuals(model, X, y, n, row, z):
    labels = np.column_stack([np.tile(y[:n], (len(z), 1)), z])
    if not model.reserved_.any():
        return brute.residuals(brute.rounded_grams(*with_row(X, n, row)), labels)
    settings = model.estimator_.settings_
    gram = brute.gram(*with_row(X, n, row), settings["scales"], settings["weights"])
    return brute.residuals([gram], brute.transformed(labels, *settings["transform"]))


def labels_around(low, high):
    """Give labels across an interval, just inside and outside its ends, and far beyond."""
    steps = np.concatenate([np.geomspace(1e-6, 1e4, 120), -np.geomspace(1e-6, 0.5, 80)])
    return np.concatenate([low - (high - low) * steps, high + (high - low) * steps])


@pytest.mark.parametrize(
    "n, reserve", [(12, "auto"), (35, "auto"), (70, "auto"), (70, 0), (40, 15)]
)
def test_intervals_hold_the_exact_set_and_meet_tol(n, reserve):
    X, y = houses(n + 5, seed=n)
    model = StableConformalRegressor(reserve=reserve, confidence_level=0.8).fit(X[:n], y[:n])
    assert model.reserved_.any() == (reserve == 15 or (n == 70 and reserve == "auto"))
    intervals = model.predict_interval(X[n:])
    for row, (low, high) in enumerate(intervals, start=n):
        z = labels_around(low, high)
        exact = brute.p_values(brute_residuals(model, X, y, n, row, z), ~model.reserved_)
        kept = z[exact > 0.2 + 1e-9]
        assert low <= kept.min() and kept.max() <= high
        assert high - low <= 1.01 * np.ptp(kept)
        # A repeated row ties with its twin at some labels, which rounding may break either way.
        found = model.predict_pvalue(X[row : row + 1], z[None])[0]
        assert np.mean(np.isclose(found, exact)) > 0.97


@pytest.mark.parametrize("n", [45, 90])
@pytest.mark.parametrize("side", ["both", "upper", "lower"])
def test_segments_weights_and_sides(n, side):
    X, y = houses(n + 3, seed=1)

    def segment(rows):
        return (rows["skewed"] > 40).to_numpy()

    def ratio(rows):
        return 1 + np.tanh(rows["size"].to_numpy()) / 2

    model = StableConformalRegressor(by=segment, weights=ratio, confidence_level=0.6)
    model.fit(X[:n], y[:n])
    both, ends = (model.predict_interval(X[n:], side=which) for which in ("both", side))
    for row in range(n, n + 3):
        z = labels_around(*np.where(np.isfinite(ends), ends, both)[row - n])
        weights = (~model.reserved_) * (segment(X)[:n] == segment(X)[row]) * ratio(X)[:n]
        found = brute_residuals(model, X, y, n, row, z)
        kept = z[brute.p_values(found, weights, ratio(X)[row], side) > 0.4]
        (low, high), allowed = ends[row - n], 0.01 * np.ptp(both[row - n])
        assert low <= kept.min() and kept.max() <= high
        assert side == "upper" or kept.min() - low <= allowed
        assert side == "lower" or high - kept.max() <= allowed


@pytest.mark.parametrize("kind", [StableConformalRegressor, StableConformalClassifier])
def test_settings_come_from_the_reserved_rows_alone(kind):
    X, y = houses(120, seed=2)
    y = y if kind is StableConformalRegressor else (y > 1).astype(int)
    first = kind(reserve=0.4).fit(X, y)
    others, changed, labels = ~first.reserved_, X.copy(), y.copy()
    changed.loc[others, "size"] *= 3
    labels[others] = labels[others][::-1]
    second = kind(reserve=0.4).fit(changed, labels)
    assert (first.reserved_ == second.reserved_).all()
    np.testing.assert_equal(first.estimator_.settings_, second.estimator_.settings_)


@pytest.mark.parametrize("n, reserve", [(15, "auto"), (50, "auto"), (50, 10)])
def test_class_pvalues_match_refits(n, reserve):
    X, y = houses(n + 5, seed=3)
    y = np.digitize(y, np.quantile(y[:n], [0.3, 0.7]))
    model = StableConformalClassifier(reserve=reserve).fit(X[:n], y[:n])
    scales = model.estimator_.settings_["scales"] if model.reserved_.any() else None
    found = model.predict_pvalue(X[n:-1])
    for row, label in np.ndindex(found.shape):
        grams = brute.rounded_grams(*with_row(X, n, n + row), ("interacting", "additive"), scales)
        scores = fit_scores(grams, np.append(y[:n], label), 3, brute.CLASS_ALPHAS)
        exact = brute.p_values(scores[None], ~model.reserved_, side="upper")
        assert found[row, label] == pytest.approx(exact[0])


def test_wide_sparse_rows_match_refits():
    rng = np.random.default_rng(4)
    rows = rng.poisson(0.2, (34, 80)).astype(float)
    rows[-1] *= 9  # changes the rounded scale
    y, X = rows[:, :10].sum(axis=1) + rng.normal(size=34), sparse.csr_matrix(rows)
    classes = (y > 2).astype(int)
    intervals = StableConformalRegressor().fit(X[:30], y[:30]).predict_interval(X[30:])
    p_values = StableConformalClassifier().fit(X[:30], classes[:30]).predict_pvalue(X[30:])
    for row, (low, high) in enumerate(intervals):
        grams, z = brute.sparse_grams(rows[[*range(30), 30 + row]]), labels_around(low, high)
        found = brute.residuals(grams, np.column_stack([np.tile(y[:30], (len(z), 1)), z]))
        kept = z[brute.p_values(found, np.ones(30)) > 0.1]
        assert low <= kept.min() and kept.max() <= high and high - low <= 1.01 * np.ptp(kept)
        scores = fit_scores(grams, np.append(classes[:30], 1), 2, brute.CLASS_ALPHAS)
        assert p_values[row, 1] == pytest.approx(np.mean(scores >= scores[-1]))


@pytest.mark.parametrize("n, repeats", [(9, 3), (20, 2), (50, 1)])
def test_coverage_with_each_row_left_out(n, repeats):
    """Of any n + 1 rows, at most a tenth may be missed when each in turn is the new one."""
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.standard_t(2, n + 1), rng.random(n + 1) < 0.2])
        y, missed = np.abs(X[:, 0]) + rng.standard_t(2, n + 1), 0
        for row in range(n + 1):
            model = StableConformalRegressor().fit(np.delete(X, row, 0), np.delete(y, row))
            ((low, high),) = model.predict_interval(X[[row]])
            missed += not low <= y[row] <= high
        assert missed <= (n + 1) // 10


@pytest.mark.parametrize("n", [40, 100])
def test_a_row_has_one_answer(n):
    X, y = houses(n + 30, seed=5)
    model = StableConformalRegressor().fit(X[:n], y[:n])
    together, predictions = model.predict_interval(X[n:]), model.predict(X[n:])
    restored = pickle.loads(pickle.dumps(model))
    alone = [restored.predict_interval(X[row : row + 1])[0] for row in range(n + 24, n + 30)]
    np.testing.assert_allclose(alone, together[24:], rtol=1e-6)
    assert ((together[:, 0] < predictions) & (predictions < together[:, 1])).all()


def test_many_rows_get_landmarks_and_trees():
    X, y = houses(4500, seed=6)
    model = StableConformalRegressor().fit(X[:2500], y[:2500])
    assert model.n_calibration_ == 619 and model.estimator_.partner_ is not None
    low, high = pickle.loads(pickle.dumps(model)).predict_interval(X[2500:]).T
    assert 0.87 < np.mean((low <= y[2500:]) & (y[2500:] <= high)) < 0.93
    noise_alone = y.mean() * 2 * np.sinh(1.645 * 0.2) / np.exp(0.2**2 / 2)
    assert np.mean(high - low) < 1.1 * noise_alone
    np.testing.assert_allclose(model.predict(X[:50]), model.estimator_.predict(X[:50]))
    with pytest.raises(ValueError, match="reserve"):
        StableConformalRegressor(reserve=0).fit(X, y)


@pytest.mark.parametrize("n, n_classes", [(300, 30), (2100, 100)])
def test_text_with_many_classes(n, n_classes):
    rng = np.random.default_rng(7)
    y = rng.integers(n_classes, size=n + 400)
    words = np.hstack(
        [8 * y[:, None] + rng.integers(8, size=(len(y), 5)), rng.integers(900, size=(len(y), 8))]
    )
    texts = np.array([" ".join(f"w{word}" for word in row) for row in words], dtype=object)
    model = StableConformalClassifier(make_pipeline(TfidfVectorizer(), AutoClassifier()))
    sets = model.fit(texts[:n], y[:n]).predict_set(texts[n:])
    assert (sets & (y[n:, None] == model.classes_)).any(axis=1).mean() > 0.84
    assert sets.sum(axis=1).mean() < 1.5


def test_the_default_is_auto():
    X, y = houses(30, seed=8)
    fitted = StableConformalRegressor().fit(X, y).estimator_
    assert type(fitted) is AutoRegressor and fitted.kernel_ in brute.MIXES
    assert fitted.alpha_ in brute.REGRESSION_ALPHAS
    assert type(StableConformalClassifier().fit(X, y > 1).estimator_) is AutoClassifier


def test_full_conformal_agrees_by_proof_and_by_refits():
    X, y = houses(23, seed=9)
    stable = StableConformalRegressor().fit(X[:20], y[:20])
    z = np.tile(np.linspace(-1, 6, 8), (3, 1))
    for method in "auto", "root":
        full = FullConformalRegressor(method=method).fit(X[:20], y[:20])
        found, expected = (model.predict_pvalue(X[20:22], z[:2]) for model in (full, stable))
        np.testing.assert_allclose(found, expected)


def test_a_large_classifier_ranks_the_rows_that_it_never_saw():
    rng = np.random.default_rng(10)
    X = rng.normal(size=(2300, 3))
    y = np.array(["b", "c", "d"])[(X + rng.gumbel(size=X.shape)).argmax(axis=1)]
    reserved = draw_reserved(2100, 1200, 0)
    y[reserved.argmax()], y[reserved.argmin()] = "a", "e"  # each class is on one side only
    with pytest.warns(UserWarning, match="only one of their class"):
        model = StableConformalClassifier(reserve=1200).fit(X[:2100], y[:2100])
    assert (model.reserved_ == reserved).all() and model.estimator_.X_fit_.shape == (600, 3)
    chances, ranked = model.predict_proba(X), np.flatnonzero(~reserved)
    own = chances[ranked, model.classes_.searchsorted(y[ranked])]
    expected = (1 + (own <= chances[2100:, :, None]).sum(axis=2)) / 901
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(restored.predict_pvalue(X[2100:]), expected)


def test_a_level_that_needs_the_reserved_rows_names_the_remedy():
    X, y = houses(124, seed=11)
    model = StableConformalRegressor(confidence_level=0.99)
    assert np.isfinite(model.fit(X[:120], y[:120]).predict_interval(X[120:121])).all()
    usual = StableConformalRegressor().fit(X[:120], y[:120])
    with pytest.warns(UserWarning, match="reserve=0"):
        assert np.isinf(usual.predict_interval(X[120:121], 0.99)).all()
    model.set_params(reserve=0).fit(X[:120], y[:120])
    assert np.isfinite(model.predict_interval(X[120:121])).all()


def test_the_blend_of_a_large_regressor_matches_refits():
    X, y = houses(2104, seed=12)
    model = StableConformalRegressor(reserve=2050).fit(X[:2100], y[:2100])
    fitted, ranked = model.estimator_, np.flatnonzero(~model.reserved_)
    outputs = fitted._parts(fitted._read_rows(X))[:, 0]  # fixed, given the reserved rows
    for row, (low, high) in enumerate(model.predict_interval(X[2100:]), start=2100):
        z, rows = labels_around(low, high), outputs[[*ranked, row]]
        labels = np.column_stack([np.tile(y[ranked], (len(z), 1)), z])
        labels = brute.transformed(labels, *fitted.settings_["transform"])
        found = brute.residuals([rows @ rows.T], labels, 10 ** (np.arange(-32, 49) / 4))
        kept = z[brute.p_values(found, np.ones(50)) > 0.1]
        assert low <= kept.min() and kept.max() <= high and high - low <= 1.01 * np.ptp(kept)
