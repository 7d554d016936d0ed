"""Split, cross and full conformal, against MAPIE, the certificates and plain refits."""

import numpy as np
import pytest
from brute_guarantees import rounded_pvalue
from mapie import regression as mapie
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    train_test_split,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from stablecp.estimators.cross import CrossConformalRegressor
from stablecp.estimators.full import FullConformalClassifier, FullConformalRegressor
from stablecp.estimators.regressor import StableConformalRegressor
from stablecp.estimators.split import SplitConformalClassifier, SplitConformalRegressor
from stablecp.families.clipped.model import QuantileRidge

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(60, 4)), rng.standard_t(3, size=(600, 4))
Y = X.sum(axis=1) + rng.normal(size=60)


def test_split_agrees_with_mapie():
    X_fit, X_held, y_fit, y_held = train_test_split(X, Y, test_size=0.5, random_state=0)
    model = Ridge().fit(X_fit, y_fit)
    theirs = mapie.SplitConformalRegressor(model, confidence_level=0.9).conformalize(X_held, y_held)
    for ours in [
        SplitConformalRegressor(Ridge()).fit(X, Y),
        SplitConformalRegressor(FrozenEstimator(model)).fit(X_held, y_held),
    ]:
        np.testing.assert_allclose(
            ours.predict_interval(NEW), theirs.predict_interval(NEW)[1][..., 0]
        )


@pytest.mark.parametrize("cv", [KFold(7), LeaveOneOut()])
def test_cross_agrees_with_mapie(cv):
    theirs = mapie.CrossConformalRegressor(Ridge(), confidence_level=[0.8, 0.9], cv=cv)
    ours = CrossConformalRegressor(Ridge(), cv=cv, confidence_level=[0.8, 0.9]).fit(X, Y)
    expected = theirs.fit_conformalize(X, Y).predict_interval(NEW)[1]
    np.testing.assert_allclose(ours.predict_interval(NEW), expected)
    assert (ours.predict_pvalue(NEW, expected[..., 1] + [-1e-6, 1e-6]) <= 0.1).all()


@pytest.mark.parametrize("cv", [ShuffleSplit(3), TimeSeriesSplit(3)])
def test_cross_needs_a_partition(cv):
    with pytest.raises(ValueError, match="not a partition"):
        CrossConformalRegressor(Ridge(), cv=cv).fit(X, Y)


@pytest.mark.parametrize("method", ["root", "grid", "interpolate"])
@pytest.mark.parametrize("score", ["absolute", "studentized"])
def test_full_agrees_with_the_ridge_certificate(method, score):
    model = make_pipeline(StandardScaler(), Ridge())
    new, grid = NEW[:3] * [[1], [5], [300]], 9 if method == "grid" else None
    stable = StableConformalRegressor(model, conformity_score=score, exact_steps=True).fit(X, Y)
    full = FullConformalRegressor(model, conformity_score=score, method=method, grid=grid).fit(X, Y)
    exact, found = stable.predict_bracket(new).inner, full.predict_interval(new)
    assert (found[:, 0] <= exact[:, 0] + 1e-8).all() and (exact[:, 1] <= found[:, 1] + 1e-8).all()
    if method != "grid":
        np.testing.assert_allclose(found, exact, atol=1e-4)
    np.testing.assert_allclose(full.predict_pvalue(new, Y[:3]), stable.predict_pvalue(new, Y[:3]))


@pytest.mark.parametrize("score", ["absolute", "studentized"])
def test_full_is_infinite_when_the_model_interpolates(score):
    wide = np.random.default_rng(1).normal(size=(13, 30))
    full = FullConformalRegressor(LinearRegression(), conformity_score=score, method="root").fit(
        wide[:12], Y[:12]
    )
    assert full.predict_interval(wide[12:]).tolist() == [[-np.inf, np.inf]]


def test_full_scores_a_fixed_transform_on_its_scale():
    model = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
    found = FullConformalRegressor(model).fit(X, np.exp(Y)).predict_interval(NEW[:2])
    exact = StableConformalRegressor(Ridge()).fit(X, Y).predict_interval(NEW[:2])
    np.testing.assert_allclose(np.log(found), exact, atol=1e-4)


@pytest.mark.parametrize(
    "method", [SplitConformalRegressor, CrossConformalRegressor, FullConformalRegressor]
)
@pytest.mark.parametrize("model", [RandomForestRegressor(15, random_state=0), QuantileRidge()])
def test_pipelines_that_need_the_target(method, model):
    fitted = method(make_pipeline(SelectKBest(f_regression, k=3), model)).fit(X, Y)
    ends = fitted.predict_interval(X[:1] / 2)
    assert 1 < np.ptp(ends) < 30
    assert (fitted.predict_pvalue(X[:1] / 2, ends + [-1e-9, 1e-9]) <= 0.1).all()


def test_root_finding_holds_every_accepted_label_of_its_grid():
    grid, x = np.linspace(-4, 6, 41), X[:1] / 2
    full = FullConformalRegressor(
        RandomForestRegressor(15, random_state=0), method="root", grid=grid
    ).fit(X, Y)
    accepted = grid[full.predict_pvalue(x, [grid])[0] > 0.1]
    inner, outer = full.predict_bracket(x)
    assert outer[0, 0] < accepted.min() and accepted.max() < outer[0, 1]
    assert (full.predict_pvalue(x, inner) > 0.1).all()
    np.testing.assert_allclose(inner, outer, atol=1e-4)


def test_full_ignores_the_order_of_rows_with_a_seeded_forest():
    full = FullConformalRegressor(RandomForestRegressor(3, random_state=0))
    first = full.fit(X, Y).predict_pvalue(NEW[:4], Y[:4])
    assert np.array_equal(first, full.fit(X[::-1], Y[::-1]).predict_pvalue(NEW[:4], Y[:4]))


def test_full_classifier_matches_refits():
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])]
    full = FullConformalClassifier(GaussianNB()).fit(X, labels)
    exact = np.empty((6, 3))
    for row, column in np.ndindex(exact.shape):
        rows, targets = np.vstack([X, NEW[row]]), np.append(labels, full.classes_[column])
        chances = GaussianNB().fit(rows, targets).predict_proba(rows)
        chances = chances[targets[:, None] == full.classes_]
        exact[row, column] = np.mean(chances <= chances[-1])
    np.testing.assert_allclose(full.predict_pvalue(NEW[:6]), exact)
    assert np.array_equal(full.predict_set(NEW[:6]), exact > 0.1)


def test_split_classifier_keeps_a_class_that_the_model_never_saw():
    labels = np.where(Y > 0, "b", "c")
    labels[train_test_split(np.arange(60), test_size=0.5, random_state=0)[1][:5]] = "a"
    split = SplitConformalClassifier(LogisticRegression()).fit(X, labels)
    assert (split.predict_proba(NEW)[:, 0] == 0).all() and split.predict_set(NEW).all()
    assert np.array_equal(split.predict_set(NEW, 0.6), split.predict_pvalue(NEW) > 0.4)


@pytest.mark.parametrize("side", ["both", "lower", "upper"])
@pytest.mark.parametrize("seed", range(4))
def test_full_misses_no_piece_of_a_trees_set_by_default(seed, side):
    rng = np.random.default_rng(seed)
    rows, x = rng.normal(size=(19, 2)), rng.normal(size=(1, 2))
    y = rows[:, 0] + rng.standard_t(2, size=19)
    y, tree = (
        y.round() if seed == 3 else y,
        DecisionTreeRegressor(max_depth=2, min_samples_leaf=2, random_state=0),
    )
    tilt = (lambda X: np.exp(X[:, 1] / 3)) if seed % 2 else None
    weights = tilt(np.vstack([rows, x])) if tilt else np.ones(20)
    full = FullConformalRegressor(tree, grid=8, weights=tilt, confidence_level=0.7).fit(rows, y)
    (inner,), (outer,) = full.predict_bracket(x, side=side)
    ends = outer[np.isfinite(outer)]
    labels = np.concatenate([np.linspace(-9, 9, 60) + 0.013, ends - 1e-7, ends + 1e-7, [-1e6, 1e6]])
    exact = np.array([rounded_pvalue(tree, rows, y, x, z, 8, weights, side) for z in labels])
    kept = labels[exact > 0.3 + 1e-12]
    assert full.method_ == "rounded" and outer[0] <= kept.min() and kept.max() <= outer[1]
    for end in ends:  # with whole-number labels, an end can be a lone tie at the edge of a cell
        near = [
            rounded_pvalue(tree, rows, y, x, end + d, 8, weights, side) for d in (-1e-11, 1e-11)
        ]
        assert max(near) > 0.3 + 1e-12
    assert seed == 3 or np.allclose(inner, outer)
    np.testing.assert_allclose(full.predict_pvalue(x, [labels], side=side)[0], exact)


def test_rounded_labels_cover_for_every_row_left_out():
    hits = []
    for row in range(15):
        rows, y = np.delete(X[:15], row, axis=0), np.delete(Y[:15], row)
        full = FullConformalRegressor(RandomForestRegressor(2, random_state=0), grid=5).fit(rows, y)
        hits.append(full.predict_pvalue(X[[row]], Y[[row]])[0] > 0.2 + 1e-12)
    assert 0.8 <= np.mean(hits) < 1


def test_auto_rounds_only_where_no_proof_applies():
    scaled, selected = (
        make_pipeline(step, Ridge()) for step in (StandardScaler(), SelectKBest(f_regression, k=2))
    )
    assert FullConformalRegressor(selected).fit(X, Y).method_ == "rounded"
    auto, root = (FullConformalRegressor(scaled, method=way).fit(X, Y) for way in ("auto", "root"))
    assert auto.method_ == "proof"
    np.testing.assert_allclose(
        auto.predict_interval(NEW[:2]), root.predict_interval(NEW[:2]), atol=1e-4
    )
