"""Any model from one fit: every route against brute force, coverage, and what users pass."""

import pickle

import brute_reserve as brute
import numpy as np
import pandas as pd
import polars as pl
import pytest
from brute_one_hot import fit_scores
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, WhiteKernel
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from stablecp import (
    SplitConformalRegressor,
    StableConformalClassifier,
    StableConformalRegressor,
    TunedKernelRidge,
    TunedRidge,
)
from stablecp.wrappers.reserve import wanted_count

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

N = 48
FEW = {"n_estimators": 6, "random_state": 0}
LIGHT = FEW | {"min_child_samples": 3, "verbose": -1, "n_jobs": 1}
HISTOGRAM = {"max_iter": 5, "min_samples_leaf": 3}
NETWORK = {"hidden_layer_sizes": (7,), "max_iter": 30, "random_state": 0}
REGRESSORS = [
    (ensemble.RandomForestRegressor(**FEW), brute.node_gram),
    (DecisionTreeRegressor(random_state=0), brute.node_gram),
    (ensemble.GradientBoostingRegressor(**FEW), brute.leaf_gram),
    (ensemble.HistGradientBoostingRegressor(**HISTOGRAM), brute.histogram_gram),
    (ensemble.HistGradientBoostingRegressor(loss="poisson", **HISTOGRAM), brute.histogram_gram),
    (LGBMRegressor(**LIGHT), brute.lightgbm_gram),
    (XGBRegressor(n_jobs=1, **FEW), brute.leaf_gram),
    (GaussianProcessRegressor(RBF() + WhiteKernel(), normalize_y=True), brute.process_gram),
    (svm.SVR(), brute.machine_gram),
    (MLPRegressor(**NETWORK), brute.hidden_gram),
    (PLSRegression(2), brute.component_gram),
    (KNeighborsRegressor(1), None),
    (linear_model.Ridge(positive=True), None),
]
CLASSIFIERS = [
    (ensemble.ExtraTreesClassifier(**FEW), brute.node_gram),
    (ensemble.GradientBoostingClassifier(**FEW), brute.leaf_gram),
    (ensemble.HistGradientBoostingClassifier(**HISTOGRAM), brute.histogram_gram),
    (LGBMClassifier(**LIGHT), brute.lightgbm_gram),
    (XGBClassifier(n_jobs=1, **FEW), brute.leaf_gram),
    (GaussianProcessClassifier(), brute.process_gram),
    (svm.SVC(), brute.machine_gram),
    (MLPClassifier(**NETWORK), brute.hidden_gram),
    (linear_model.LogisticRegression(class_weight="balanced"), brute.output_gram),
    (KNeighborsClassifier(3), None),
]


def names(cases):
    return [type(model).__name__ for model, _ in cases]


def curved(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, 10 + X[:, 0] + 2 * np.sin(2 * X[:, 1]) + 0.5 * rng.normal(size=n)


def refit_kernel(model, learnt_gram, X, y, x, reserved):
    """Give the last stage's kernel with the new row last, and flags for its training rows."""
    fitted = clone(model).fit(X[reserved], y[reserved])
    rows, flags = np.vstack([X, x]), np.append(reserved, False)
    learnt = (learnt_gram or brute.output_gram)(fitted, rows, flags)
    gram = brute.stage_gram(learnt, rows, flags, 1.0 if learnt_gram else 1e4)
    used = np.ones_like(flags) if learnt_gram else ~flags
    return gram[np.ix_(used, used)], used[:-1]


def assert_exact(conformal, x, p_value):
    """Check the p-values, and that the interval is the hull of the labels that they keep."""
    ((low, high),) = conformal.predict_interval([x], 0.8)
    z = np.linspace(2 * low - high, 2 * high - low, 62)
    assert np.allclose(conformal.predict_pvalue([x], z[None])[0], p_value(z))
    assert (p_value(z[(z < low) | (z > high)]) <= 0.2).all()
    step = 1e-5 * (high - low) * np.array([1, -1])
    assert (p_value([low, high] + step) > 0.2).all() and (p_value([low, high] - step) <= 0.2).all()


@pytest.mark.parametrize(("model", "learnt_gram"), REGRESSORS, ids=names(REGRESSORS))
def test_each_regressor_agrees_with_refits_of_its_last_stage(model, learnt_gram):
    X, y = curved(N)
    conformal = StableConformalRegressor(model).fit(X, y)
    reserved = conformal.reserved_
    assert reserved.sum() == conformal.n_calibration_ == N // 2
    for x in [0.3, -0.5, 1.0], [4.0, 0.2, -6.0]:
        gram, used = refit_kernel(model, learnt_gram, X, y, x, reserved)
        ranked = np.append(~reserved[used], True)
        assert_exact(
            conformal, x, lambda z, g=gram, u=used, r=ranked: brute.p_values(g, y[u], z, r)
        )
    assert (conformal.predict_pvalue(X[:5] + 0.1, conformal.predict(X[:5] + 0.1)) > 0.9).all()
    assert np.array_equal(conformal.predict(X), conformal.estimator_.predict(X))


@pytest.mark.parametrize(("model", "learnt_gram"), CLASSIFIERS, ids=names(CLASSIFIERS))
def test_each_classifier_agrees_with_refits_of_its_last_stage(model, learnt_gram):
    X, y = curved(N + 3)
    X, new, y = X[:N], X[N:], np.digitize(y, [9, 11])[:N]
    conformal = StableConformalClassifier(model).fit(X, y)
    exact, reserved = np.empty((3, 3)), conformal.reserved_
    for row, label in np.ndindex(3, 3):
        gram, used = refit_kernel(model, learnt_gram, X, y, new[row], reserved)
        scores = fit_scores([gram], np.append(y[used], label), 3, brute.PENALTIES[4:])
        exact[row, label] = np.mean(scores[np.append(~reserved[used], True)] >= scores[-1])
    assert np.allclose(conformal.predict_pvalue(new), exact)
    assert np.array_equal(conformal.predict_set(new, 0.8), exact > 0.2)
    assert np.array_equal(conformal.predict(new), conformal.estimator_.predict(new))
    assert np.allclose(conformal.predict_proba(new).sum(axis=1), 1)


def ridge_p_values(ridge, X, y, x, z, reserved):
    rows = np.vstack([X, x])
    hat = ridge.fit(rows, np.eye(len(rows))).predict(rows)
    labels = np.column_stack([np.tile(y, (len(z), 1)), z])
    scores = np.abs(labels - labels @ hat) / np.sqrt(1 - np.diag(hat))
    return (scores[:, np.append(~reserved, True)] >= scores[:, -1:]).mean(axis=1)


def test_a_search_chooses_on_the_reserved_rows_and_its_choice_is_refitted_on_all():
    (X, y), x = curved(N), [0.3, -0.5, 1.0]
    search = GridSearchCV(linear_model.Ridge(), {"alpha": np.logspace(-1, 2, 10)}, cv=3)
    conformal = StableConformalRegressor(search).fit(X, y)
    reserved = conformal.reserved_
    chosen = clone(search).fit(X[reserved], y[reserved]).best_estimator_
    assert_exact(conformal, x, lambda z: ridge_p_values(chosen, X, y, x, z, reserved))
    assert "GridSearchCV" in conformal.summary_ and f"on {N} rows" in conformal.summary_


def test_a_step_that_needs_y_is_learnt_on_the_reserved_rows():
    (X, y), x = curved(N), np.array([0.3, -0.5, 1.0])
    pipeline = make_pipeline(SelectKBest(f_regression, k=2), linear_model.Ridge())
    conformal = StableConformalRegressor(pipeline).fit(X, y)
    reserved = conformal.reserved_
    kept = clone(pipeline[0]).fit(X[reserved], y[reserved]).get_support()
    given = linear_model.Ridge(), X[:, kept], y, x[kept]
    assert_exact(conformal, x, lambda z: ridge_p_values(*given, z, reserved))


def test_lasso_cv_is_a_lasso_with_the_alpha_of_the_reserved_rows():
    (X, y), x = curved(N), [0.3, -0.5, 1.0]
    conformal = StableConformalRegressor(linear_model.LassoCV(cv=3)).fit(X, y)
    reserved, ((low, high),) = conformal.reserved_, conformal.predict_interval([x], 0.8)
    alpha = linear_model.LassoCV(cv=3).fit(X[reserved], y[reserved]).alpha_ * N / (N + 1)
    for z, inside in zip([-1e-4, 0.011, 0.989, 1.0001], [False, True, True, False], strict=True):
        rows, labels = np.vstack([X, x]), np.append(y, low + z * (high - low))
        scores = abs(labels - linear_model.Lasso(alpha, tol=1e-12).fit(rows, labels).predict(rows))
        assert (np.mean(scores[np.append(~reserved, True)] >= scores[-1]) > 0.2) == inside


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_logistic_regression_cv_keeps_its_own_certificate():
    X, y = curved(N)
    search = linear_model.LogisticRegressionCV(Cs=4, cv=2)
    conformal = StableConformalClassifier(search).fit(X, y > 10)
    reserved = conformal.reserved_
    C = np.ravel(clone(search).fit(X[reserved], y[reserved] > 10).C_)[0]
    chosen = linear_model.LogisticRegression(C=C, tol=1e-10).fit(X, y > 10)
    assert np.allclose(conformal.predict_proba(X), chosen.predict_proba(X), atol=1e-5)


def test_a_search_over_a_pipeline_goes_through_the_table_again():
    X, y = curved(N)
    pipeline = make_pipeline(StandardScaler(), ensemble.RandomForestRegressor(**FEW))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [2]}, cv=2)
    fixed = clone(pipeline).set_params(randomforestregressor__max_depth=2)
    found = [StableConformalRegressor(m).fit(X, y).predict_interval(X[:3]) for m in (search, fixed)]
    assert np.allclose(*found)


def test_a_column_that_the_chosen_pipeline_drops_is_not_kept():
    X, y = curved(N)
    frame = pd.DataFrame(X, columns=list("abc")).assign(email="someone@example.org")
    pick = make_column_transformer((StandardScaler(), ["a", "b"]))
    search = GridSearchCV(make_pipeline(pick, svm.SVR()), {"svr__C": [1, 2]}, cv=2)
    conformal = StableConformalRegressor(search).fit(frame, y)
    assert b"someone" not in pickle.dumps(conformal)
    assert list(conformal.estimator_.named_steps) == ["columntransformer", "svr"]
    assert np.array_equal(*map(conformal.predict_interval, (frame, frame[["a", "b"]])))


@pytest.mark.parametrize("learnt_gram", [brute.node_gram, None])
def test_a_noise_function_divides_the_scores(learnt_gram):
    (X, y), x = curved(N), [0.3, -0.5, 1.0]
    model = REGRESSORS[0][0] if learnt_gram else KNeighborsRegressor()
    conformal = StableConformalRegressor(model, noise=lambda X: np.exp(X[:, 0] / 4)).fit(X, y)
    gram, used = refit_kernel(model, learnt_gram, X, y, x, conformal.reserved_)
    ranked, noise = np.append(~conformal.reserved_[used], True), np.append(X[used, 0], x[0]) / 4
    assert_exact(conformal, x, lambda z: brute.p_values(gram, y[used], z, ranked, np.exp(noise)))


@pytest.mark.parametrize("model", [None, TunedRidge(), ensemble.RandomForestRegressor(**FEW)])
def test_learnt_noise_adapts_and_never_sees_the_ranked_labels(model):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 2))
    y = 3 * X[:, 0] + (0.1 + X[:, 0]) * rng.normal(size=400)
    conformal = StableConformalRegressor(model, noise="auto").fit(X, y)
    quiet, noisy = np.diff(conformal.predict_interval([[0.1, 0.5], [0.9, 0.5]])).ravel()
    assert noisy > 1.8 * quiet
    changed = clone(conformal).fit(X, np.where(conformal.reserved_, y, y[::-1]))
    assert np.array_equal(*(each._answerer().noise(X) for each in (conformal, changed)))


def coverage(model, p, repeats, level=0.8):
    """Cover labels of pure noise from 19 ranked rows. Give the mean and its standard error."""
    rng, covered = np.random.default_rng(1), []
    for _ in range(repeats):
        X, y = rng.normal(size=(138, p)), rng.normal(size=138)
        conformal = StableConformalRegressor(model).fit(X[:38], y[:38])
        covered.append(np.mean(conformal.predict_pvalue(X[38:], y[38:]) > 1 - level + 1e-9))
    return np.mean(covered), np.std(covered) / repeats**0.5


@pytest.mark.parametrize(
    ("model", "p", "repeats"),
    [
        (ensemble.ExtraTreesRegressor(3), 30, 150),
        (
            GridSearchCV(
                make_pipeline(SelectKBest(f_regression), linear_model.Ridge()),
                {"selectkbest__k": [4, 8]},
                cv=2,
            ),
            200,
            50,
        ),
    ],
    ids=["forest that overfits", "search on noise"],
)
def test_coverage_is_the_level(model, p, repeats):
    mean, error = coverage(model, p, repeats)
    assert error < 0.02 and abs(mean - 0.8) < 3 * error


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (ensemble.RandomForestRegressor(), "RandomForestRegressor needs reserved rows"),
        (linear_model.LassoCV(), "LassoCV needs reserved rows"),
        (linear_model.Ridge(positive=True), "positive=True"),
        (make_pipeline(SelectKBest(f_regression, k=1), TunedRidge()), "selectkbest"),
    ],
)
def test_with_no_reserved_rows_a_model_that_needs_them_is_refused_by_name(model, named):
    with pytest.raises(ValueError, match=named):
        StableConformalRegressor(model, reserve=0).fit(*curved(N))


def test_noise_with_no_reserved_rows_is_refused():
    with pytest.raises(ValueError, match="noise is learnt on reserved rows"):
        StableConformalRegressor(TunedRidge(), noise="auto", reserve=0).fit(*curved(N))


@pytest.mark.parametrize("reserve", [-1, 1.0, N, np.nan, "half", None, True])
def test_a_bad_reserve_is_refused(reserve):
    with pytest.raises(ValueError, match="reserve must be"):
        StableConformalRegressor(TunedRidge(), reserve=reserve).fit(*curved(N))


def test_rows_are_reserved_as_asked_and_only_when_needed():
    X, y = curved(N)

    def reserved(model, **options):
        return StableConformalRegressor(model, **options).fit(X, y).reserved_

    tree = ExtraTreeRegressor()
    assert [reserved(tree, reserve=size).sum() for size in (0.25, 30)] == [12, 30]
    assert not reserved(TunedRidge()).any() and not reserved(TunedRidge(), reserve=0.5).any()
    assert not np.array_equal(reserved(tree), reserved(tree, random_state=1))


def test_refusals_name_remedies_that_work():
    X, y = curved(N)
    frozen = FrozenEstimator(KNeighborsRegressor().fit(*curved(N, seed=1)))
    folds = GridSearchCV(TunedRidge(), {}, cv=list(KFold(2).split(X)))
    for refused, words, remedy in [
        (frozen, "SplitConformalRegressor", SplitConformalRegressor(frozen)),
        (svm.SVR(kernel="precomputed"), "function", svm.SVR(kernel=rbf_kernel)),
        (folds, "KFold", clone(folds).set_params(cv=KFold(2))),
    ]:
        with pytest.raises(ValueError, match=words):
            StableConformalRegressor(refused).fit(X, y)
        conformal = remedy if refused is frozen else StableConformalRegressor(remedy)
        assert np.isfinite(conformal.fit(X, y).predict_interval(X[:2])).all()


@pytest.mark.parametrize(
    "model",
    [
        svm.SVR(kernel="sigmoid"),
        GaussianProcessRegressor(ExpSineSquared() + WhiteKernel(100.0), optimizer=None),
        XGBRegressor(booster="gblinear", n_estimators=3, n_jobs=1),
        TransformedTargetRegressor(TunedRidge(), transformer=PowerTransformer("box-cox")),
    ],
)
def test_a_model_with_no_true_features_gets_a_correction(model):
    X, y = curved(N)
    conformal = StableConformalRegressor(model).fit(X, y)
    assert conformal.estimator_.route == "correction"
    assert np.isfinite(conformal.predict_interval(X[:2])).all()


def test_past_a_size_limit_the_model_is_corrected_and_most_reserved_rows_are_dropped():
    X, y = curved(31_000)
    conformal = StableConformalRegressor(LGBMRegressor(**LIGHT)).fit(X[:30_000], y[:30_000])
    assert conformal.estimator_.route == "correction" and conformal.n_calibration_ == 5_000
    assert len(saved := pickle.dumps(conformal)) < 0.5 * X.nbytes
    low, high = pickle.loads(saved).predict_interval(X[30_000:]).T
    assert 0.87 < np.mean((low <= y[30_000:]) & (y[30_000:] <= high)) < 0.93


def test_a_model_too_large_for_its_own_certificate_is_corrected():
    X, y = curved(2_100)
    model = make_pipeline(StandardScaler(), TunedKernelRidge(gammas=[0.5]))
    assert StableConformalRegressor(model).fit(X, y).estimator_[-1].route == "correction"
    with pytest.raises(ValueError, match=r"needs reserved rows.*2,000"):
        StableConformalRegressor(model, reserve=0).fit(X, y)


def test_a_sparse_table_too_wide_to_copy_is_corrected():
    rng = np.random.default_rng(0)
    places = np.arange(400), rng.integers(4, size=400) * 1000
    X = sparse.csr_array((np.ones(400), places), shape=(400, 300_000))
    y = places[1] / 100 + rng.normal(size=400)
    conformal = StableConformalRegressor(linear_model.Ridge()).fit(X, y)
    assert np.diff(conformal.predict_interval(X[:5])).max() < 4.5


@pytest.mark.parametrize(("model", "_"), REGRESSORS, ids=names(REGRESSORS))
def test_a_row_gets_one_answer_however_it_is_asked(model, _):
    X, y = curved(N + 40)
    frame = pd.DataFrame(X, columns=list("abc"))
    conformal = StableConformalRegressor(model).fit(frame[:N], y[:N])
    expected = conformal.predict_interval(frame[N:])
    assert np.allclose(conformal.predict_interval(frame[-1:]), expected[-1:])
    saved = pickle.dumps(conformal)
    assert b"stablecp.wrappers" not in saved and b"stablecp.families" not in saved
    assert np.allclose(pickle.loads(saved).predict_interval(frame[N:]), expected)
    assert np.allclose(clone(conformal).fit(X[:N], y[:N]).predict_interval(X[N:]), expected)


@pytest.mark.parametrize("convert", [sparse.csr_array, pl.DataFrame, np.ndarray.tolist])
def test_an_unseeded_forest_gives_the_same_intervals_on_any_kind_of_table(convert):
    X, y = curved(N)
    conformal = StableConformalRegressor(ensemble.RandomForestRegressor(4, min_samples_leaf=6))
    expected = conformal.fit(X, y).predict_interval(X[:4])
    assert np.allclose(conformal.fit(convert(X), y).predict_interval(convert(X[:4])), expected)


@pytest.mark.parametrize("model", [KNeighborsRegressor(), DecisionTreeRegressor(max_depth=2)])
@pytest.mark.parametrize(("scale", "shift"), [(1e8, 0), (1e-6, 0), (1, 1e6), (0, 5)])
def test_intervals_move_with_the_target(model, scale, shift):
    X, y = curved(N)
    plain = StableConformalRegressor(model).fit(X, y).predict_interval(X[:4])
    moved = StableConformalRegressor(model).fit(X, scale * y + shift).predict_interval(X[:4])
    assert np.allclose(moved - shift, scale * plain, rtol=1e-5, atol=1e-12)


def test_a_log_target_is_learnt_and_scored_on_the_log_scale():
    X, y = curved(N)
    forest = ensemble.RandomForestRegressor(**FEW)
    logged = TransformedTargetRegressor(forest, func=np.log, inverse_func=np.exp)
    inside = StableConformalRegressor(forest, noise="auto").fit(X, np.log(y))
    outside = StableConformalRegressor(logged, noise="auto").fit(X, y)
    assert np.allclose(outside.predict_interval(X[:4]), np.exp(inside.predict_interval(X[:4])))


@pytest.mark.parametrize(
    "model",
    [
        ensemble.HistGradientBoostingRegressor(**HISTOGRAM),
        LGBMRegressor(**LIGHT),
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(), ["town"]), remainder="passthrough", sparse_threshold=0
            ),
            ensemble.RandomForestRegressor(**FEW),
        ),
    ],
    ids=["histogram", "lightgbm", "pipeline"],
)
def test_categories_gaps_and_unseen_levels_reach_the_model(model):
    rng = np.random.default_rng(0)
    town, size = rng.integers(3, size=120), rng.normal(size=120)
    y = 10 * (town == 1) + size + 0.2 * rng.normal(size=120)
    town[::30], size[7] = np.arange(3, 7), np.nan
    X = pd.DataFrame({"town": pd.Categorical(town.astype(str)), "size": size})
    conformal = StableConformalRegressor(model).fit(X, y)
    new = pd.DataFrame({"town": pd.Categorical(["0", "1", "new"]), "size": [0, 0, np.nan]})
    assert np.allclose(conformal.predict(new)[:2], [0, 10], atol=1.5)
    assert np.isfinite(conformal.predict_interval(new)).all()


def test_texts_go_through_a_pipeline_to_a_model_of_unknown_kind():
    rng = np.random.default_rng(0)
    y = rng.choice(["cat", "dog"], size=80)
    texts = [f"the {label} word{rng.integers(30)}" for label in y]
    conformal = StableConformalClassifier(make_pipeline(TfidfVectorizer(), MultinomialNB()))
    assert conformal.fit(texts, y).predict(["a dog", "a cat"]).tolist() == ["dog", "cat"]


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_jobs=1, **FEW),
        GridSearchCV(XGBClassifier(n_jobs=1, **FEW), {"max_depth": [2, 3]}, cv=2),
        svm.LinearSVC(),
        KNeighborsClassifier(3),
    ],
)
@pytest.mark.parametrize("in_reserve", [False, True])
def test_a_class_may_be_on_one_side_of_the_draw_only(model, in_reserve):
    X, y = curved(N)
    conformal, y = StableConformalClassifier(model), 2 * (y > 10)
    reserved = conformal.fit(X, y // 2).reserved_
    y[np.flatnonzero(reserved == in_reserve)[:2]] = 1
    assert conformal.fit(X, y).predict_set(X[:4]).shape == (4, 3)
    assert np.mean(conformal.predict(X) == y) > 0.6


def test_reserved_rows_of_one_class_give_a_warning_and_a_linear_model():
    X, _ = curved(N)
    conformal = StableConformalClassifier(svm.SVC())
    y = ~conformal.fit(X, X[:, 0] > 0).reserved_ & (X[:, 0] > 0)
    with pytest.warns(UserWarning, match="only one class"):
        conformal.fit(X, y)
    assert np.diff(conformal.predict_proba([[-2, 0, 0], [2, 0, 0]])[:, 1]) > 0


@pytest.mark.parametrize(("n", "count"), [(400, 200), (20_000, 10_000), (60_000, 10_000)])
def test_a_kernel_model_never_learns_from_more_rows_than_under_split(n, count):
    assert wanted_count(svm.SVR(), np.zeros((n, 1)), np.zeros(n), False, False, 0) == count


def test_a_kernel_model_predicts_many_training_rows_in_blocks():
    sizes = []

    class Watched(svm.SVR):
        def predict(self, X):
            sizes.append(len(X))
            return super().predict(X)

    X = np.random.default_rng(0).normal(size=(4500, 2))
    fitted = StableConformalRegressor(Watched(), reserve=100).fit(X, X[:, 0])
    assert max(sizes) <= 1000 and sum(sizes) >= len(X)
    assert np.allclose(fitted.predict(X)[-3:], fitted.predict(X[-3:]))
