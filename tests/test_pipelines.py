"""Pipelines as users meet them: known faults, sharp cases, and every kind of table and step."""

import pickle
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from brute_pipelines import (
    anchored_filling,
    anchored_scaling,
    assert_contains,
    assert_tight,
    pooled_features,
    refit_pvalue,
    rounded,
)
from catalogue import needs_recent_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

from stablecp import AutoRegressor, StableConformalClassifier, StableConformalRegressor, TunedRidge
from stablecp.tables.order import content_order, row_keys
from stablecp.wrappers.columns import used_columns
from stablecp.wrappers.keyed import Keyed


def problem(n=25, m=3, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + m, p)) * np.arange(1, p + 1) + 3
    return X[:n], X[:n, 0] + np.sin(X[:n, 1]) + rng.normal(size=n), X[n:]


def stable(*steps, **params):
    return StableConformalRegressor(make_pipeline(*steps), **params)


def widths(intervals):
    return intervals[:, 1] - intervals[:, 0]


# Inputs that users have met


def words(rng, n):
    X = pd.DataFrame({"a": rng.choice([*"abcde"], n), "b": rng.choice([*"xyz"], n)})
    return X, 4.0 * X.a.map(ord).to_numpy() + 3 * (X.b == "x").to_numpy() + rng.normal(size=n)


@pytest.mark.parametrize(
    "step",
    [
        OneHotEncoder(min_frequency=10),
        OneHotEncoder(max_categories=6),
        make_column_transformer(
            (CountVectorizer(min_df=10, analyzer="char"), "a"), (OneHotEncoder(), ["b"])
        ),
    ],
    ids=["min_frequency", "max_categories", "min_df"],
)
def test_steps_that_count_see_every_row(step):
    X, y = words(np.random.default_rng(0), 320)
    intervals = stable(step, Ridge()).fit(X[:300], y[:300]).predict_interval(X[300:])
    assert 2.8 < widths(intervals).mean() < 3.9


@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent"])
def test_an_imputer_counts_repeated_values(strategy):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((300, 1)) < 0.8, 0.0, rng.uniform(1, 10, (300, 1)))
    fill = X.mean() * (strategy == "mean")
    fitted = stable(SimpleImputer(strategy=strategy), Ridge()).fit(
        X, X[:, 0] + rng.normal(size=300)
    )
    assert_allclose(fitted.predict_interval([[np.nan]])[0], [fill - 1.7, fill + 1.7], atol=0.45)


def test_a_mistyped_row_moves_no_other():
    X, y, new = problem(n=100, m=20)
    fitted = stable(StandardScaler(), Ridge()).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        crowded = fitted.predict_interval(np.vstack([new, [99999, 0, 0, 0]]))
    assert_allclose(crowded[:-1], clone(fitted).fit(X, y).predict_interval(new))


def test_near_copies_of_the_training_rows_do_not_cut_coverage():
    X, y, step, model = pca_case(np.random.default_rng(0))
    hits = 0
    for row in range(30):
        training = np.delete(X, row, axis=0)
        fitted = stable(step, model).fit(training, np.delete(y, row))
        lower, upper = fitted.predict_interval(np.vstack([training[:4].astype("f4"), X[row]]))[-1]
        hits += lower <= y[row] <= upper
    assert hits >= 27


def test_memory_is_flat_with_a_column_of_ids():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"user {k}" for k in range(30_100)], "size": rng.normal(size=30_100)})
    columns = make_column_transformer((OneHotEncoder(), ["id"]), remainder=StandardScaler())
    fitted = stable(columns, Ridge()).fit(X[:100], X["size"][:100] + rng.normal(size=100))
    tracemalloc.start()
    intervals = fitted.predict_interval(X[100:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(intervals).all() and peak < 100e6  # one column for each ID takes 7,200e6


def test_what_fit_accepts_any_batch_can_use():
    """Together the 1,100 texts have 110,000 words, which is past the limit of a dense matrix."""
    texts = [" ".join(f"w{row}x{k}" for k in range(100)) + " common" for row in range(1100)]
    y = np.random.default_rng(0).normal(size=200)
    fitted = stable(TfidfVectorizer(), Ridge()).fit(texts[:200], y)
    intervals = fitted.predict_interval(texts[200:])
    assert np.isfinite(intervals).all()
    assert_allclose(intervals[:1], fitted.predict_interval(texts[200:201]))


@pytest.mark.parametrize(
    "rest", [[], [StandardScaler()], [PCA(2)]], ids=["", "rounded", "refitted"]
)
def test_a_step_sees_the_index(rest):
    rng = np.random.default_rng(0)
    days = rng.permutation(pd.date_range("2024", periods=33))
    weather = pd.DataFrame({"rain": rng.normal(size=33)}, index=days).sort_index()
    X = pd.DataFrame({"price": rng.normal(size=33)}, index=days)
    step = FunctionTransformer(lambda frame: frame.join(weather).assign(day=frame.index.day))
    features, y = step.transform(X), rng.normal(size=30)
    expected = stable(*rest, Ridge()).fit(features[:30], y).predict_interval(features[30:])
    assert_allclose(stable(step, *rest, Ridge()).fit(X[:30], y).predict_interval(X[30:]), expected)


class UsesLabelsIfGiven(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.labels = y
        self.direction = np.ones(X.shape[1]) if y is None else np.linalg.lstsq(X, y)[0]
        return self

    def transform(self, X):
        return X @ self.direction[:, None]


@pytest.mark.parametrize("exact_steps", [False, True])
def test_a_step_that_can_use_y_gets_it_on_reserved_rows(exact_steps):
    X, y, _ = problem(n=60)
    fitted = stable(UsesLabelsIfGiven(), Ridge(), exact_steps=exact_steps).fit(X, y)
    assert 0 < fitted.reserved_.sum() < 60
    assert_array_equal(fitted.estimator_[0].labels, y[fitted.reserved_])


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (FunctionTransformer(lambda frame: frame[["tonw"]]), KeyError, "tonw"),
        (make_column_transformer((OneHotEncoder(), ["tonw"])), ValueError, "column 'tonw'"),
        (make_column_transformer((PCA(9), ["b", "c"])), ValueError, "n_components=9"),
        (
            make_column_transformer((OneHotEncoder(min_frequency="a"), ["town"])),
            ValueError,
            "'min_freq",
        ),
        (make_column_transformer((StandardScaler(), ["b", "a"])), ValueError, "NaN, in column 'a'"),
        (StandardScaler(), ValueError, "'town' of X holds text"),
        (make_column_transformer((OneHotEncoder(drop="last"), ["town"])), ValueError, "'drop'"),
    ],
)
def test_a_broken_step_keeps_its_own_error(step, error, message):
    frame, y = mixed_frame()
    with pytest.raises(error, match=message):
        stable(step, Ridge()).fit(frame[:25], y)


SELECTIONS = {
    "names": make_column_transformer((StandardScaler(), ["b", "c"])),
    "positions": make_column_transformer((StandardScaler(), [2, -3])),
    "mask": make_column_transformer((StandardScaler(), [False, False, True, True, False, False])),
    "selector": make_column_transformer((StandardScaler(), make_column_selector("^[bc]$"))),
    "remainder": make_column_transformer(
        ("drop", ["email", "a", "d", "town"]), remainder=StandardScaler()
    ),
    "union": make_union(*(make_column_transformer((StandardScaler(), [name])) for name in "bc")),
}


@pytest.mark.parametrize("how", SELECTIONS)
def test_a_dropped_column_is_neither_kept_nor_asked_for(how):
    frame, y = mixed_frame()
    frame.insert(0, "email", [f"person{k}@example.org" for k in range(len(frame))])
    fitted = stable(SELECTIONS[how], Ridge()).fit(frame[:25], y)
    assert used_columns(fitted.estimator, frame)[1] == [2, 3]
    assert b"example.org" not in pickle.dumps(fitted)
    plain = stable(StandardScaler(), Ridge()).fit(frame[["b", "c"]][:25], y)
    for new in (frame[25:], frame[["b", "c"]][25:]):
        assert_allclose(
            fitted.predict_interval(new), plain.predict_interval(frame[["b", "c"]][25:])
        )


# Cases in which fitting the step on the training rows loses coverage


def one_hot_case(rng):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return rng.integers(200, size=(30, 1)), rng.normal(size=30), encoder, Ridge(0.1)


def pca_case(rng):
    X = rng.normal(size=(30, 30))
    return X, X @ rng.normal(size=30) + 0.1 * rng.normal(size=30), PCA(20), Ridge(0.1)


def nystroem_case(rng):
    features = Nystroem(gamma=1.0, n_components=25, random_state=0)
    return rng.normal(size=(30, 8)), rng.normal(size=30), features, Ridge(0.1)


def selection_case(rng):
    return rng.normal(size=(40, 3000)), rng.normal(size=40), SelectKBest(f_regression), Ridge(0.1)


def turns_covered(X, y, estimator, rows):
    """Put each of `rows` in the last row's place, and give the share covered at 90%."""
    hits = []
    for row in rows:
        order = np.arange(len(y))
        order[[row, -1]] = order[[-1, row]]
        fitted = estimator(X[order[:-1]], y[order[:-1]]).fit(X[order[:-1]], y[order[:-1]])
        lower, upper = fitted.predict_interval(X[[row]])[0]
        hits.append(lower <= y[row] <= upper)
    return np.mean(hits)


@pytest.mark.parametrize("case", [one_hot_case, pca_case, nystroem_case, selection_case])
def test_coverage_holds_where_the_naive_workflow_loses_it(case):
    """Over all choices of the new row, a symmetric procedure covers with no simulation error."""
    X, y, step, model = case(np.random.default_rng(1))
    ours = stable(step, model, conformity_score="absolute")
    rows = np.flatnonzero(np.append(~ours.fit(X[:-1], y[:-1]).reserved_, True))

    def naive(X, y):
        return stable(FrozenEstimator(clone(step).fit(X, y)), model, conformity_score="absolute")

    assert turns_covered(X, y, naive, range(len(y))) < 0.85
    assert turns_covered(X, y, lambda X, y: ours, rows) >= 0.9


# Steps that are refitted, and steps that are frozen

REFITTED = {
    "imputer and PCA": ([SimpleImputer(), PCA(2)], []),
    "splines": ([SplineTransformer(n_knots=3, knots="quantile")], [StandardScaler()]),
    "centred": ([FunctionTransformer(lambda d: (d - d.mean(axis=0)) ** 2)], []),
    "ranks": ([FunctionTransformer(lambda d: pd.DataFrame(d).rank())], [StandardScaler()]),
    "filled": ([FunctionTransformer(lambda d: (f := pd.DataFrame(d)).fillna(f.median()))], []),
    "uncovered option": ([SimpleImputer(strategy=np.max)], []),
}


@pytest.mark.parametrize("name", REFITTED)
def test_other_steps_are_refitted_with_each_row(name):
    (literal, later), (X, y, new) = REFITTED[name], problem(m=2)
    if name in ("imputer and PCA", "filled", "uncovered option"):
        X[2, 1] = new[0, 0] = np.nan
    fitted = stable(*literal, *later, Ridge()).fit(X, y)
    stated = make_pipeline(*literal, *map(rounded, later))
    for x, interval in zip(new, fitted.predict_interval(new, 0.8), strict=True):
        rows, x = pooled_features(stated, np.vstack([X, x]))
        pvalue = partial(refit_pvalue, Ridge(), rows, y, x, score="studentized")
        assert_contains(pvalue, interval, 0.2)
        assert_tight(pvalue, interval, 0.2, tol=1e-4)
    assert fitted.predict_pvalue(new, [4.0, 4.0])[-1] == pytest.approx(pvalue(4.0))


def test_a_lag_is_warned_about_and_ties_no_rows():
    X, y, new = problem()
    step = FunctionTransformer(lambda d: pd.DataFrame(d).shift().fillna(0))
    with pytest.warns(UserWarning, match="order of the rows.*before the pipeline"):
        fitted = stable(step, Ridge()).fit(X, y)
    assert_allclose(fitted.predict_interval(new)[1:2], fitted.predict_interval(new[1:2]))


class Squares(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return X**2


def test_a_class_that_learns_nothing_needs_no_reserved_rows():
    X, y, new = problem()
    fitted = stable(make_column_transformer((Squares(), [0, 1, 2, 3])), Ridge()).fit(X, y)
    expected = StableConformalRegressor(Ridge()).fit(X**2, y).predict_interval(new**2)
    assert_allclose(fitted.predict_interval(new), expected)


def test_columns_chosen_by_their_contents_are_learnt():
    X, y, _ = problem(n=60)
    step = make_column_transformer(("passthrough", lambda X: X.std(axis=0) > 1.5))
    assert stable(step, Ridge()).fit(X, y).reserved_.any()


@needs_recent_sklearn
def test_only_the_branch_that_needs_y_is_frozen():
    """The reserved rows keep their cross-fitted codes, and the scaler still sees every row."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.integers(12, size=63), "size": rng.lognormal(size=63)})
    y = np.sin(X.shop[:60].to_numpy()) + rng.normal(size=60)
    encoder = TargetEncoder(cv=KFold(3))
    columns = make_column_transformer((encoder, ["shop"]), remainder=StandardScaler())
    fitted = stable(columns, Ridge(5.0), conformity_score="absolute").fit(X[:60], y)
    reserved, shops = np.flatnonzero(fitted.reserved_), X[["shop"]].to_numpy()
    own = encoder.fit_transform(shops[reserved], y[reserved])
    codes = encoder.transform(shops)
    codes[reserved] = own
    for row, (lower, upper) in enumerate(fitted.predict_interval(X[60:], 0.8), 60):
        rows = [*range(60), row]
        features = np.hstack(
            [codes[rows], rounded(StandardScaler()).fit_transform(X[["size"]].iloc[rows])]
        )

        def pvalue(label, features=features):
            labels = np.append(y, label)
            scores = np.abs(labels - Ridge(5.0).fit(features, labels).predict(features))
            return np.mean(np.delete(scores, reserved) >= scores[-1])

        assert_contains(pvalue, (lower, upper), 0.2)
        assert_tight(pvalue, (lower, upper), 0.2, tol=1e-4)


def test_an_encoder_before_a_frozen_step_takes_unseen_levels():
    X, y = words(np.random.default_rng(0), 60)
    fitted = stable(OneHotEncoder(), SelectKBest(f_regression, k=5), Ridge()).fit(X, y)
    assert np.isfinite(fitted.predict_interval(X[:1].assign(a="new"))).all()


def test_rows_are_reserved_for_pca_only_when_they_are_many():
    for n, options, reserves in [
        (199, {}, False),
        (200, {}, True),
        (200, {"exact_steps": True}, False),
    ]:
        X, y, _ = problem(n=n)
        assert stable(PCA(2), Ridge(), **options).fit(X, y).reserved_.any() == reserves
    X, y, _ = problem(n=200, p=160)
    assert not stable(PCA(150), Ridge()).fit(X, y).reserved_.any()


def wide_table(n=52, p=16):
    """Give rows with gaps, a rare large value, a nearly empty column, and two outlying new rows."""
    X, y, new = problem(n=n, m=4, p=p)
    others = np.flatnonzero(~stable(StandardScaler(), Ridge()).fit(X, y).reserved_)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    X[:, 2], X[:, 3], new[:, 2] = 0.0, np.nan, 0.0
    X[others[:2], 2], X[others[2:5], 3] = 5000.0, [1.0, 2.0, 4.0]
    new[0, 4], new[1, 2], new[2, 5] = 2000.0, 9000.0, np.nan
    return X, y, new


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scaler", [StandardScaler(), RobustScaler(), MaxAbsScaler()], ids=repr)
def test_a_wide_table_against_refitting_its_anchored_steps(scaler, intercept):
    X, y, new = wide_table()
    model = Ridge(fit_intercept=intercept)
    fitted = stable(SimpleImputer(), scaler, model, tol=1e-6).fit(X, y)
    reserved = np.flatnonzero(fitted.reserved_)
    assert len(reserved) == 13
    for row, interval in zip(new, fitted.predict_interval(new), strict=True):
        anchors = reserved if intercept or type(scaler) is not MaxAbsScaler else slice(None)
        features = anchored_scaling(
            scaler, anchored_filling(np.vstack([X, row]), reserved), anchors
        )
        rows = features[:-1], y, features[-1]
        pvalue = partial(refit_pvalue, model, *rows, score="studentized", reserved=reserved)
        assert_contains(pvalue, interval, 0.1)
        assert_tight(pvalue, interval, 0.1, 1e-3)


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)
def test_anchors_treat_the_ranked_rows_alike(scaler):
    X, y, new = wide_table()
    X, y = np.vstack([X, new[0]]), np.append(y, 3.0)
    estimator = stable(SimpleImputer(), scaler, Ridge(), tol=1e-6)
    ranked = np.flatnonzero(~estimator.fit(X[:-1], y[:-1]).reserved_)
    assert turns_covered(X, y, lambda X, y: estimator, [*ranked, 52]) == 36 / 40


def test_a_wide_table_needs_few_fits(monkeypatch):
    X, y, new = problem(n=60, m=200, p=400)
    keys, procedure = set(), Keyed.procedure
    monkeypatch.setattr(Keyed, "procedure", lambda s, g: keys.add(g.key) or procedure(s, g))
    fitted = stable(StandardScaler(), Ridge()).fit(X, y)
    intervals = fitted.predict_interval(new)
    assert fitted.n_calibration_ == 39 and len(keys) <= 5
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_interval(new), intervals)
    assert_allclose(np.median(fitted.predict(new) - fitted.estimator_.predict(new)), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("n", "params", "count"),
    [
        (48, {}, 0),
        (48, {"reserve": 10}, 10),
        (100, {"confidence_level": 0.99}, 0),
        (110, {"confidence_level": 0.99}, 11),
    ],
)
def test_anchors_leave_enough_rows_to_rank(n, params, count):
    X, y, new = problem(n=n, p=40)
    fitted = stable(StandardScaler(), Ridge(), **params).fit(X, y)
    assert fitted.reserved_.sum() == count and ("anchors" in fitted.summary_) == bool(count)
    assert np.isfinite(fitted.predict_interval(new)).all()


def test_only_many_rounded_columns_ask_for_anchors():
    X, y, _ = problem(n=60, p=40)
    few = make_column_transformer((StandardScaler(), [0, 1]), remainder="passthrough")
    for estimator in [
        stable(few, Ridge()),
        stable(FrozenEstimator(StandardScaler().fit(X + 1)), Ridge()),
        stable(SimpleImputer(strategy="constant"), Ridge()),
        stable(StandardScaler(), PCA(30), Ridge()),
        stable(StandardScaler(), Ridge(), reserve=0),
        stable(StandardScaler(), Ridge(), exact_steps=True),
    ]:
        assert not estimator.fit(X, y).reserved_.any()


def test_a_step_that_needs_y_is_refused_without_reserved_rows():
    X, y, _ = problem(n=40)
    with pytest.raises(ValueError, match="selectkbest.*reserve"):
        stable(SelectKBest(f_regression, k=2), Ridge(), reserve=0).fit(X, y)


def test_classifier_against_refitting_the_whole_procedure():
    X, y, new = problem(n=30)
    y = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    pipeline = make_pipeline(
        StandardScaler(), PCA(2), LogisticRegression(solver="newton-cholesky", tol=1e-10)
    )
    fitted = StableConformalClassifier(pipeline).fit(X, y)
    exact = [[refit_pvalue(pipeline, X, y, x, label, "class") for label in range(3)] for x in new]
    assert_allclose(fitted.predict_pvalue(new), exact)


# Kinds of table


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
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: pa.table(frame.to_dict("list")),
    "object array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
}


@pytest.mark.parametrize(
    "form", [pytest.param(f, marks=[needs_recent_sklearn] * (f == "arrow")) for f in FRAMES]
)
@pytest.mark.parametrize("exact_steps", [False, True])
def test_every_kind_of_table_is_read_alike(form, exact_steps):
    frame, y = mixed_frame()
    columns = make_column_transformer(
        (OneHotEncoder(), [4]), (make_pipeline(SimpleImputer(), StandardScaler()), [0, 1, 2, 3])
    )
    estimator = stable(columns, Ridge(), exact_steps=exact_steps)
    expected = clone(estimator).fit(frame[:25], y).predict_interval(frame[25:])
    fitted = estimator.fit(FRAMES[form](frame[:25]), y)
    for new in (FRAMES[form](frame[25:]), frame[25:]):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X has feature names")
            assert_allclose(fitted.predict_interval(new), expected)


def test_the_default_model_gets_text_from_a_pipeline():
    frame, y = mixed_frame()
    passing = make_column_transformer(("passthrough", ["a", "town"]), remainder=SimpleImputer())
    fitted = stable(passing.set_output(transform="pandas"), AutoRegressor()).fit(frame[:25], y)
    expected = StableConformalRegressor(AutoRegressor()).fit(frame[:25], y).predict(frame[25:])
    assert_allclose(fitted.predict(frame[25:]), expected)


def test_rows_that_differ_are_ordered_apart():
    long = np.zeros((2, 2000))
    long[1, 1000] = 1
    for column in ([2**60, 2**60 + 1], list(long), pd.to_datetime([2**60, 2**60 + 1]), ["1", 1]):
        assert len(np.unique(row_keys(pd.DataFrame({"a": column})))) == 2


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
    features = TfidfVectorizer().fit_transform(texts[:21])
    expected = StableConformalRegressor(Ridge()).fit(features[:20], y)
    fitted = stable(TfidfVectorizer(), Ridge()).fit(form(texts[:20]), y)
    intervals = fitted.predict_interval(form(texts[20:]))
    assert_allclose(intervals[:1], expected.predict_interval(features[20:]))


def test_sparse_rows_are_read_like_dense_ones():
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
    y = rng.normal(size=60)
    assert_array_equal(
        y[content_order(form(X), y)], y[shuffle][content_order(form(X[shuffle]), y[shuffle])]
    )


def test_nested_pipelines_and_passthrough():
    X, y, new = problem()
    inner = Pipeline([("skip", "passthrough"), ("pca", PCA(2)), ("model", Ridge())])
    nested = stable(make_pipeline(StandardScaler(), None), inner).fit(X, y)
    flat = stable(StandardScaler(), PCA(2), Ridge()).fit(X, y)
    assert_array_equal(nested.predict_interval(new), flat.predict_interval(new))
    assert nested.estimator_[-1]["pca"].n_components_ == 2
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
