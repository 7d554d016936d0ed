"""Pipelines against brute force, and the cases where fitting them naively loses coverage."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from brute_pipelines import assert_contains, assert_tight, refit_pvalue
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler, TargetEncoder

from stablecp.estimators.classifier import StableConformalClassifier
from stablecp.estimators.regressor import StableConformalRegressor
from stablecp.tables.order import content_order, distinct_rows
from stablecp.families.clipped.model import HuberRidge, QuantileRidge
from stablecp.families.least_squares.tuned import TunedRidge


def problem(n=25, m=3, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + m, p)) * np.arange(1, p + 1) + 3
    return X[:n], X[:n, 0] + np.sin(X[:n, 1]) + rng.normal(size=n), X[n:]


def stable(*steps, **params):
    return StableConformalRegressor(make_pipeline(*steps), **params)


STEPS = {
    "scaler": [StandardScaler()],
    "imputer and PCA": [SimpleImputer(), PCA(2)],
    "splines": [SplineTransformer(n_knots=3, knots="quantile")],
}


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("model", [Ridge(), TunedRidge(), HuberRidge(), QuantileRidge()], ids=repr)
@pytest.mark.parametrize("batch_size", [1, None])
def test_against_refitting_the_whole_procedure(steps, model, batch_size):
    X, y, new = problem(m=2)
    if "imputer" in steps:
        X[2, 1] = new[0, 0] = np.nan
    fitted = stable(*STEPS[steps], model, batch_size=batch_size).fit(X, y)
    intervals = fitted.predict_interval(new, 0.8)
    for x, interval in zip(new, intervals, strict=True):
        pool = np.vstack([X, x if batch_size else new])
        transform = clone(make_pipeline(*STEPS[steps])).fit(pool).transform
        features = (transform(X), y, transform(x[None]))
        pvalue = partial(refit_pvalue, model, *features, score=fitted.conformity_score_)
        assert_contains(pvalue, interval, 0.2)
        assert_tight(pvalue, interval, 0.2, tol=0.01)
    assert fitted.predict_pvalue(new, [4.0, 4.0])[-1] == pytest.approx(pvalue(4.0))
    plain = clone(fitted.estimator).fit(X, y)
    assert_allclose(fitted.predict(new), plain.predict(new))


def test_classifier_against_refitting_the_whole_procedure():
    X, y, new = problem(n=30)
    y = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    pipeline = make_pipeline(
        StandardScaler(), PCA(2), LogisticRegression(solver="newton-cholesky", tol=1e-10)
    )
    fitted = StableConformalClassifier(pipeline, batch_size=1).fit(X, y)
    exact = [[refit_pvalue(pipeline, X, y, x, label, "class") for label in range(3)] for x in new]
    assert_allclose(fitted.predict_pvalue(new), exact)


def one_hot_case(rng):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return rng.integers(200, size=(30, 1)), rng.normal(size=30), encoder, Ridge(0.1)


def pca_case(rng):
    X = rng.normal(size=(30, 30))
    return X, X @ rng.normal(size=30) + 0.1 * rng.normal(size=30), PCA(20), Ridge(0.1)


def nystroem_case(rng):
    features = Nystroem(gamma=1.0, n_components=25, random_state=0)
    return rng.normal(size=(30, 8)), rng.normal(size=30), features, Ridge(0.1)


def sharp_coverage(case, seeds):
    """Give naive and pooled coverage, with each of 30 rows taking its turn as the new one."""
    hits = []
    for seed in seeds:
        X, y, step, model = case(np.random.default_rng(seed))
        for row in range(30):
            training = np.delete(X, row, axis=0), np.delete(y, row)
            naive = FrozenEstimator(clone(step).fit(training[0]))
            for features in (naive, step):
                fitted = stable(features, model, conformity_score="absolute").fit(*training)
                lower, upper = fitted.predict_interval(X[[row]])[0]
                hits.append(lower <= y[row] <= upper)
    return np.reshape(hits, (-1, 2)).mean(axis=0)


@pytest.mark.parametrize("case", [one_hot_case, pca_case, nystroem_case])
def test_the_pool_covers_where_the_naive_workflow_does_not(case):
    """Over all choices of the new row, a symmetric procedure covers with no simulation error."""
    naive, pooled = sharp_coverage(case, range(2))
    assert naive < 0.82 and pooled >= 0.9


def test_auto_mpg_from_a_raw_frame(load):
    X, y = load("auto_mpg")
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    fitted = stable(columns, TunedRidge()).fit(X[:200], y[:200])
    lower, upper = fitted.predict_interval(X[200:]).T
    assert np.mean((lower <= y[200:]) & (y[200:] <= upper)) > 0.83
    assert np.mean(upper - lower) < 1.8 * y.std()


def mixed_frame():
    X, y, new = problem()
    frame = pd.DataFrame(np.vstack([X, new]), columns=list("abcd"))
    frame.loc[[1, 26], "a"] = np.nan
    return frame.assign(town=[*"xy" * 13, "z", "x"]), y


FRAMES = {
    "categorical": lambda frame: frame.astype({"town": "category"}),
    "object": lambda frame: frame.astype({"town": object}),
    "repeated index": lambda frame: frame.set_axis([7] * len(frame)),
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "polars categorical": lambda frame: FRAMES["polars"](frame).cast({"town": pl.Categorical}),
    "object array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FRAMES)
def test_every_kind_of_table_pools_alike(form):
    frame, y = mixed_frame()
    columns = make_column_transformer(
        (OneHotEncoder(), [4]), (make_pipeline(SimpleImputer(), StandardScaler()), [0, 1, 2, 3])
    )
    features = clone(columns).fit_transform(frame)
    expected = StableConformalRegressor(Ridge()).fit(features[:25], y)
    fitted = stable(columns, Ridge()).fit(FRAMES[form](frame[:25]), y)
    for new in (FRAMES[form](frame[25:]), frame[25:]):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X has feature names")
            intervals = fitted.predict_interval(new)
        assert_allclose(intervals, expected.predict_interval(features[25:]))


def test_columns_keep_their_kind_for_a_selector():
    frame, y = mixed_frame()
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        (SimpleImputer(), make_column_selector(dtype_include="number")),
    )
    fitted = stable(columns, Ridge()).fit(FRAMES["categorical"](frame[:25]), y)
    expected = stable(columns, Ridge()).fit(FRAMES["categorical"](frame)[:25], y)
    new = frame[26:27].assign(a=None)
    assert_allclose(
        fitted.predict_interval(new), expected.predict_interval(FRAMES["categorical"](frame)[26:27])
    )


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_text(form):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefghij"), 6) + "x") for _ in range(23)]
    y = rng.normal(size=20)
    features = TfidfVectorizer().fit_transform(texts)
    expected = StableConformalRegressor(Ridge()).fit(features[:20], y)
    fitted = stable(TfidfVectorizer(), Ridge()).fit(form(texts[:20]), y)
    intervals = fitted.predict_interval(form(texts[20:]))
    assert_allclose(intervals, expected.predict_interval(features[20:]))


def test_sparse_rows_pool_like_dense_ones():
    X, y, new = problem()
    X, new = X * (X > 3), new * (new > 3)
    estimator = stable(TruncatedSVD(2, algorithm="arpack", random_state=0), Ridge())
    expected = clone(estimator).fit(X, y).predict_interval(new)
    fitted = estimator.fit(sparse.csc_matrix(X), y)
    assert_allclose(fitted.predict_interval(sparse.coo_array(new)), expected)
    assert_allclose(fitted.predict_interval(new), expected)


@pytest.mark.parametrize(
    "form", [np.array, sparse.csr_array, pd.DataFrame, pl.DataFrame, partial(np.array, dtype="O")]
)
def test_the_order_depends_only_on_contents(form):
    rng = np.random.default_rng(0)
    X = rng.choice([0.0, -0.0, np.nan, -np.nan, 1.0], size=(60, 2))
    shuffle = rng.permutation(60)
    pool, places = distinct_rows(form(X))
    assert pool.shape[0] == 9
    assert_array_equal(distinct_rows(form(X[shuffle]))[1], places[shuffle])
    y = rng.normal(size=60)
    assert_array_equal(
        y[content_order(form(X), y)], y[shuffle][content_order(form(X[shuffle]), y[shuffle])]
    )


def test_rows_that_differ_are_never_merged():
    long = np.zeros((2, 2000))
    long[1, 1000] = 1
    for column in ([2**60, 2**60 + 1], list(long), pd.to_datetime([2**60, 2**60 + 1]), ["1", 1]):
        assert len(distinct_rows(pd.DataFrame({"a": column}))[0]) == 2


def test_nested_pipelines_and_passthrough():
    X, y, new = problem()
    inner = Pipeline([("skip", "passthrough"), ("pca", PCA(2)), ("model", Ridge())])
    nested = stable(make_pipeline(StandardScaler(), None), inner).fit(X, y)
    flat = stable(StandardScaler(), PCA(2), Ridge()).fit(X, y)
    assert_array_equal(nested.predict_interval(new), flat.predict_interval(new))
    bare = StableConformalRegressor(Ridge()).fit(X, y).predict_interval(new)
    assert_array_equal(stable("passthrough", Ridge()).fit(X, y).predict_interval(new), bare)


@pytest.mark.parametrize("rest", [[], [StandardScaler()]])
def test_frozen_steps_are_not_refitted(rest):
    X, y, new = problem()
    embedding = PCA(2).fit(problem(seed=1)[0])
    expected = stable(*rest, Ridge()).fit(embedding.transform(X), y)
    fitted = stable(FrozenEstimator(embedding), *rest, Ridge()).fit(X, y)
    assert_allclose(
        fitted.predict_interval(new), expected.predict_interval(embedding.transform(new))
    )


def test_an_unseeded_step_answers_alike_every_time():
    X, y, new = problem()
    fitted = stable(Nystroem(n_components=5), Ridge()).fit(X, y)
    copy = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(fitted.predict_interval(new), copy.predict_interval(new))
    assert fitted.estimator[0].random_state is None


def test_steps_that_work_in_place_spoil_nothing():
    X, y, new = problem()
    expected = stable(StandardScaler(), Ridge()).fit(X, y).predict_interval(new)
    fitted = stable(StandardScaler(copy=False), Ridge(copy_X=False)).fit(X, y)
    bare = StableConformalRegressor(Ridge(copy_X=False)).fit(X, y).predict_interval(new)
    assert_allclose(bare, StableConformalRegressor(Ridge()).fit(X, y).predict_interval(new))
    assert_array_equal(X, problem()[0])
    X[:] = 0
    for _ in range(2):
        assert_allclose(fitted.predict_interval(new), expected)


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(f_regression, k=2),
        PLSRegression(2),
        make_column_transformer((TargetEncoder(), [0])),
    ],
)
def test_a_step_that_needs_y_is_refused(step):
    X, y, _ = problem()
    with pytest.raises(ValueError, match=f"{type(step).__name__}.* needs y.*voids.*TunedRidge"):
        stable(StandardScaler(), step, Ridge()).fit(X, y)


def test_a_step_that_is_broken_keeps_its_own_error():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="n_components=9"):
        stable(PCA(9), Ridge()).fit(X, y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (stable(StandardScaler(), RandomForestRegressor()), "RandomForestRegressor"),
        (stable(StandardScaler(), LogisticRegression()), "StableConformalClassifier"),
        (StableConformalClassifier(Ridge()), "StableConformalRegressor"),
        (StableConformalRegressor(Ridge), "must be an instance"),
        (StableConformalRegressor(batch_size=0), "batch_size"),
        (StableConformalRegressor(tol=-1), "tol"),
        (StableConformalRegressor(refine="no"), "refine"),
        (StableConformalRegressor(conformity_score="gamma"), "conformity_score"),
        (StableConformalRegressor(n_jobs=0), "n_jobs"),
        (StableConformalRegressor(verbose="yes"), "verbose"),
    ],
)
def test_refusals_name_their_cause(estimator, message):
    X, y, _ = problem()
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(X, y > 3)


def test_size_limits_refuse_before_any_work():
    with pytest.raises(ValueError, match="Nystroem"):
        stable(StandardScaler(), KernelRidge()).fit(np.zeros((10**5, 1)), np.zeros(10**5))
    with pytest.raises(ValueError, match="TruncatedSVD"):
        StableConformalRegressor(Ridge()).fit(sparse.eye(20_000), np.zeros(20_000))
