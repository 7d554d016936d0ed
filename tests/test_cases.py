"""Faults that users of conformal libraries meet, each tried on every estimator it can affect."""

import io
import math
import pickle
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from brute_pipelines import assert_contains, refit_pvalue
from catalogue import ALL, CLASSIFIERS, REGRESSORS, STABLE, ask, each, make
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from stablecp.estimators import chunks
from stablecp.ranking.calibration import Calibration

LEAST_SQUARES = ["ridge", "ridge-absolute", "ols", "ridge-cv", "tuned", "split", "cross"]
POOLED = [*STABLE, "replace-one", "logistic"]
TRANSDUCTIVE = [*STABLE, "replace-one", "full"]


def problem(name, n=30, p=3, m=2, seed=0):
    """Give X, y and new rows. X holds small integers, which every dtype stores exactly."""
    rng = np.random.default_rng(seed)
    X = np.round(2 * rng.normal(size=(n + m, p)))
    y = X[:n, :3].sum(axis=1) / 2 + rng.normal(size=n)
    if name in CLASSIFIERS:
        y = np.argsort(np.argsort(y)) * 3 // n
    return X[:n], y, X[n:]


@cache
def reference(name):
    """Give an estimator fitted to the usual problem, and its answer. Do not change either."""
    X, y, new = problem(name)
    fitted = make(name).fit(X, y)
    return fitted, ask(fitted, new)


def assert_same(actual, expected, share=1e-6):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype
    if expected.dtype == bool:
        assert_array_equal(actual, expected)
    else:
        assert_allclose(actual, expected, rtol=0, atol=share * np.ptp(expected[expected**2 < 1e99]))


def held_out_intervals(name, X, y, new, level):
    """Split conformal and CV+ around Ridge, straight from their definitions."""
    rows, lows, highs = np.arange(len(y)), [], []
    folds = [train_test_split(rows, test_size=0.5, random_state=0)]
    for used, held in folds if name == "split" else KFold(3, shuffle=True, random_state=0).split(y):
        model = Ridge().fit(X[used], y[used])
        errors, centres = np.abs(y[held] - model.predict(X[held])), model.predict(new)[:, None]
        lows.append(centres - errors)
        highs.append(centres + errors)
    rank = math.ceil(level * (np.hstack(lows).shape[1] + 1))
    return np.column_stack(
        [np.sort(np.hstack(lows))[:, -rank], np.sort(np.hstack(highs))[:, rank - 1]]
    )


def assert_holds_refits(name, X, y, new, level=0.9):
    fitted = make(name).fit(X, y)
    intervals = fitted.predict_interval(new, level)
    assert (intervals[:, 0] <= intervals[:, 1]).all()
    if name not in TRANSDUCTIVE:
        assert_allclose(intervals, held_out_intervals(name, X, y, new, level), atol=1e-9)
        return intervals
    score = getattr(fitted, "conformity_score_", "absolute")
    for x, interval in zip(new, intervals, strict=True):
        pvalue = partial(refit_pvalue, fitted.estimator, X, y, x, score=score)
        assert_contains(pvalue, interval, 1 - level)
    return intervals


# Ranks and levels


@pytest.mark.filterwarnings("ignore:At confidence_level")
@pytest.mark.parametrize(
    ("level", "exact"), [(0.8, "4/5"), (0.9, "9/10"), (0.95, "19/20"), (1 - 0.1, "9/10")]
)
def test_ranks_are_those_of_fractions(level, exact):
    zero = FrozenEstimator(DummyRegressor(strategy="constant", constant=0).fit([[0]], [0]))
    for n in range(5, 301):
        rank = math.ceil((n + 1) * Fraction(exact))
        assert Calibration(np.ones(n, dtype=bool)).ranks([level]).tolist() == [rank]
        if n % 10 == 9:
            split = make("split", estimator=zero).fit(np.zeros((n, 1)), np.arange(1, n + 1))
            assert split.predict_interval([[0]], level)[0, 1] == pytest.approx(
                rank if rank <= n else np.inf
            )


@each(STABLE, without=["quantile"])
def test_rank_90_of_99_rows(name):
    X, y, new = problem(name, n=99, m=1)
    fitted = make(name).fit(X + np.random.default_rng(0).normal(size=X.shape), y)
    inner, outer = fitted.predict_bracket(new)
    step = 1e-7 * np.array([1, -1])
    assert (fitted.predict_pvalue(new, inner + step) >= 0.11 - 1e-12).all()
    assert (fitted.predict_pvalue(new, outer - step) <= 0.10 + 1e-12).all()


@each(ALL)
def test_nine_rows_are_enough_and_eight_are_not(name):
    copies = 2 if name.startswith("split") else 1
    X, y, new = problem(name, n=9 * copies, p=1)
    new = 0 * new
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "At confidence_level")
        answers = ask(make(name).fit(X, y), new)
    if name in REGRESSORS and not np.isfinite(answers).all():
        score = getattr(reference(name)[0], "conformity_score_", "absolute")
        for end in answers[0][np.isinf(answers[0])]:
            assert refit_pvalue(ALL[name].estimator, X, y, new[0], np.sign(end) * 1e4, score) > 0.1
    fitted = make(name).fit(X[:-copies], y[:-copies])
    with pytest.warns(UserWarning, match="9 rows are needed"):
        answers = ask(fitted, new)
    assert answers.all() if name in CLASSIFIERS else (answers == [-np.inf, np.inf]).all()


@each(ALL)
@pytest.mark.parametrize("n", [10, 20, 30])
@pytest.mark.filterwarnings("ignore:.*only one of their class")
def test_coverage_in_small_samples(name, n):
    """Leaving out each of n + 1 fixed rows in turn, a symmetric method covers at least its level.

    That is the guarantee itself, with no simulation error. Split and cross conformal depend on the
    rows' order, so they are simulated.
    """
    level, hits = 0.8, []
    if name.startswith(("split", "cross")):
        for seed in range(30):
            X, y, _ = problem(name, n=n + 40, seed=seed)
            hits.append(covers(make(name).fit(X[:n], y[:n]), X[n:], y[n:], level).mean())
        assert np.mean(hits) >= level - 3 * np.std(hits) / np.sqrt(30)
        return
    if n > 10 and name in ("full", "full-classifier", "tuned-kernel"):
        X, y, _ = problem(name, n=n + 1)
        rows = range(n + 1)
        p = [own_pvalue(make(name).fit(np.delete(X, i, 0), np.delete(y, i)), X, y, i) for i in rows]
        assert np.mean(np.array(p) > 0.2 + 1e-12) >= level
        return
    X, y, _ = problem(name, n=n + 1)
    for i in range(n + 1):
        fitted = make(name).fit(np.delete(X, i, axis=0), np.delete(y, i))
        hits.append(covers(fitted, X[[i]], y[[i]], level)[0])
    assert np.mean(hits) >= level


def covers(fitted, X, y, level):
    answers = ask(fitted, X, level)
    if answers.dtype == bool:
        return (answers & (fitted.classes_ == y[:, None])).any(axis=1)
    return (answers[:, 0] <= y) & (y <= answers[:, 1])


def own_pvalue(fitted, X, y, row):
    if hasattr(fitted, "classes_"):
        return fitted.predict_pvalue(X[[row]])[0, y[row]]
    return fitted.predict_pvalue(X[[row]], y[[row]])[0]


@each(ALL)
def test_bad_levels_are_named(name):
    X, y, new = problem(name)
    for level in [90, 0, 1, np.nan, "0.9", [], [0.5, 1.5]]:
        with pytest.raises(ValueError, match="confidence_level.*between 0 and 1"):
            ask(reference(name)[0], new, level)
        with pytest.raises(ValueError, match="confidence_level.*between 0 and 1"):
            make(name, confidence_level=level).fit(X, y)


def fits_during(call):
    """List the whole fits that `call` makes, by scikit-learn's route or by one of ours."""
    seen, previous = [], sys.getprofile()
    fitting = {"fit", "certify_model", "fit_optimum", "refit", "regression"}

    def note(frame, event, argument):
        if event == "call" and frame.f_code.co_name in fitting:
            seen.append(frame.f_code.co_qualname)

    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(previous)
    return [name for name in seen if "Conformal" not in name]


@each(ALL)
def test_several_levels_are_nested(name):
    fitted, expected = reference(name)
    X, y, new = problem(name)
    assert fits_during(lambda: make(name).fit(X, y))
    answers = []
    with pytest.warns(UserWarning, match="99 rows are needed"):
        refits = fits_during(lambda: answers.append(ask(fitted, new, [0.9, 0.05, 0.99, 0.5, 0.9])))
    assert bool(refits) == (name in ("replace-one", "full", "full-classifier"))
    (answers,) = answers
    assert_array_equal(answers[..., 0], answers[..., 4])
    assert_same(answers[..., 0], expected, share=0.01)
    answers = answers[..., [1, 3, 0, 2]]
    if name in CLASSIFIERS:
        assert (answers[..., 1:] >= answers[..., :-1]).all()
    else:
        ends = np.hstack([answers[:, 0, ::-1], answers[:, 1]])
        assert (ends[:, 1:] >= ends[:, :-1]).all()


# Bad input


@each(ALL)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_gaps_and_infinities_are_named(name, bad):
    X, y, new = problem(name)
    with pytest.raises(ValueError, match=r"\by contains"):
        make(name).fit(X, np.append(y[1:], bad))
    for row in (0, 2):
        spoilt = X.copy()
        spoilt[row, 1] = bad
        with pytest.raises(ValueError, match=r"\bX contains"):
            make(name).fit(spoilt, y)
    with pytest.raises(ValueError, match=r"\bX contains"):
        make(name).fit(np.ma.masked_equal(X, 0), y)
    new[1, 1] = bad
    with pytest.raises(ValueError, match=r"\bX contains"):
        ask(reference(name)[0], new)


@each(REGRESSORS)
def test_bad_candidate_labels_are_named(name):
    fitted, new = reference(name)[0], problem(name)[2]
    for labels in ([0, np.nan], [1.0], 1.0, np.zeros((2, 0)), ["a", "b"]):
        with pytest.raises(ValueError, match=r"\by\b"):
            fitted.predict_pvalue(new, labels)


@each(ALL)
def test_strings_point_to_an_encoder(name):
    X, y, _ = problem(name)
    frame = pd.DataFrame({"size": X[:, 0], "town": np.where(X[:, 1] > 0, "a", "b")})
    for table in (frame, frame.to_numpy().tolist(), pl.DataFrame(frame.to_dict("list"))):
        with pytest.raises(ValueError, match="pipeline with an encoder"):
            make(name).fit(table, y)
    with pytest.raises(ValueError, match="pipeline with an encoder"):
        make(name, StandardScaler()).fit(frame, y)


@each(ALL)
def test_changed_columns_are_refused(name):
    X, y, new = problem(name)
    fitted = make(name).fit(pd.DataFrame(X, columns=list("abc")), y)
    assert fitted.feature_names_in_.tolist() == list("abc")
    for columns in ("cba", "abd"):
        with pytest.raises(ValueError, match="feature names should match"):
            ask(fitted, pd.DataFrame(new, columns=list(columns)))
    with pytest.raises(ValueError, match="2 features"):
        ask(reference(name)[0], new[:, :2])
    with pytest.raises(ValueError, match="0 sample"):
        ask(reference(name)[0], new[:0])
    with pytest.raises(NotFittedError):
        ask(make(name), new)


@each(ALL)
def test_weights_groups_and_two_targets_are_refused_by_name(name):
    X, y, _ = problem(name)
    with pytest.raises(ValueError, match="y has 2 columns"):
        make(name).fit(X, np.column_stack([y, y]))
    for argument in () if name.startswith(("split", "cross")) else ("sample_weight", "groups"):
        with pytest.raises(TypeError, match=argument):
            make(name).fit(X, y, **{argument: np.ones(len(y))})


# Forms of the same data

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(int),
    "lists": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abc"), index=np.zeros(len(X))),
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, schema=list("abc"), orient="row"),
}


@each(ALL)
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_X(name, form):
    X, y, new = problem(name)
    fitted = make(name).fit(FORMS[form](X), y)
    # Around any estimator, X is passed on as it came, and Ridge solves sparse X only loosely.
    share = 1e-3 if name in ("split", "cross", "full") else 1e-9
    assert_same(ask(fitted, FORMS[form](new)), reference(name)[1], share)
    assert_allclose(fitted.predict(FORMS[form](new)), reference(name)[0].predict(new), atol=1e-2)


@each(ALL)
def test_any_form_of_y(name):
    X, y, new = problem(name)
    with pytest.warns(DataConversionWarning):
        assert_same(ask(make(name).fit(X, y[:, None]), new), reference(name)[1])
    for form in (list, pl.Series, lambda y: pd.Series(y, index=np.arange(len(y))[::-1])):
        assert_same(ask(make(name).fit(X, form(y)), new), reference(name)[1])


@each(LEAST_SQUARES)
@pytest.mark.parametrize(
    ("shift", "scale", "offset"), [(1e8, 1, 0), (0, 1e8, 0), (0, 1e-8, 0), (0, 1, 1e6)]
)
def test_least_squares_follows_shifts_and_scales(name, shift, scale, offset):
    X, y, new = problem(name)
    intervals = make(name).fit(X + offset, y * scale + shift).predict_interval(new + offset)
    assert_same((intervals - shift) / scale, reference(name)[1], share=1e-5)


# Degenerate data

DEGENERATE = {
    "constant y": lambda X, y: (X, np.full(len(y), 3.0)),
    "constant column": lambda X, y: (np.column_stack([X, np.full(len(X), 5.0)]), y),
    "collinear": lambda X, y: (np.column_stack([X, X[:, 0], X[:, 1] - 2 * X[:, 2]]), y),
    "duplicate rows": lambda X, y: (X[np.arange(len(X)) % 10], y[np.arange(len(y)) % 10]),
    "wide": lambda X, y: (np.hstack([X, np.random.default_rng(1).normal(size=(len(X), 30))]), y),
    "far row": lambda X, y: (np.vstack([X[:-1], [[40, 50, 60]]]), y),
}


@each(REGRESSORS)
@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.filterwarnings("error:.*not proven to be within")
def test_degenerate_data_holds_the_refitted_set(name, case):
    X, y, new = problem(name, n=20, m=1)
    rows, y = DEGENERATE[case](np.vstack([X, new]), y)
    assert_holds_refits(name, rows[:20], y, rows[20:], level=0.8)


@each(["logistic", "full-classifier"])
@pytest.mark.parametrize("case", [case for case in DEGENERATE if case != "constant y"])
def test_degenerate_data_gives_the_refitted_classes(name, case):
    X, y, new = problem(name, n=20, m=1)
    rows, y = DEGENERATE[case](np.vstack([X, new]), y)
    assert_refitted_classes(make(name).fit(rows[:20], y), rows[:20], y, rows[20:])


def assert_refitted_classes(fitted, X, y, new):
    exact = np.array(
        [[refit_pvalue(fitted.estimator, X, y, x, z, "class") for z in np.unique(y)] for x in new]
    )
    assert_allclose(fitted.predict_pvalue(new), exact)
    assert_array_equal(fitted.predict_set(new, 0.8), exact > 0.2 + 1e-12)


@each(CLASSIFIERS)
def test_string_labels_a_lone_class_and_ties(name):
    X, y, new = problem(name)
    X, new = np.sign(X[:, :2]), np.sign(new[:, :2])
    y = np.array(["pear", "apple", "quince"])[y]
    y[0] = "fig"
    with pytest.warns(UserWarning, match="1 of 30 rows are the only one of their class"):
        fitted = make(name).fit(X, y)
    assert fitted.classes_.tolist() == ["apple", "fig", "pear", "quince"]
    assert fitted.predict_set(new).shape == fitted.predict_proba(new).shape == (2, 4)
    assert_array_equal(fitted.classes_[fitted.predict_proba(new).argmax(1)], fitted.predict(new))
    assert_array_equal(fitted.predict_set(new, 0.8), fitted.predict_pvalue(new) > 0.2 + 1e-12)
    if name not in ("split-classifier", "cross-classifier"):
        assert_refitted_classes(fitted, X, y, new)


@each(["ols", "lasso"])
@pytest.mark.parametrize("case", ["unseen category", "wide"])
def test_infinite_where_refits_accept_any_label(name, case):
    X, y, new = problem(name, n=20, p=3 if case == "unseen category" else 40, m=1)
    X, new = np.column_stack([X, np.zeros(20)]), np.column_stack([new, [1.0]])
    fitted = make(name, conformity_score="absolute").fit(X, y)
    interval = fitted.predict_interval(new)[0]
    if name == "ols":
        assert interval.tolist() == [-np.inf, np.inf]
    else:
        model = clone(fitted.estimator).set_params(max_iter=10**6)
        kept = [refit_pvalue(model, X, y, new[0], label) > 0.1 for label in (-300, 300)]
        assert np.isinf(interval).tolist() == kept


# Pipelines


def raw_table(name):
    X, y, _ = problem(name, n=40)
    frame = pd.DataFrame({"size": X[:, 0], "age": X[:, 2], "town": np.where(X[:, 1] > 0, "a", "b")})
    frame.loc[[3, 8], "size"] = np.nan
    new = pd.DataFrame({"size": [np.nan] * 2, "age": [0.0] * 2, "town": ["a", "unseen"]})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder=SimpleImputer()
    )
    return frame, y, new, encode


@each(ALL)
def test_strings_gaps_and_an_unseen_category(name):
    frame, y, new, encode = raw_table(name)
    answers = ask(make(name, encode).fit(frame, y), new)
    assert len(answers) == 2 and not np.isnan(answers).any()
    if name in ("ridge", "ridge-absolute", "ols", "tuned", "huber", "lasso", "full"):
        seen, unseen = np.diff(answers)[:, 0]
        assert 0 < seen < unseen


@each(POOLED)
def test_asking_about_training_rows_changes_nothing(name):
    frame, y, new, encode = raw_table(name)
    fitted = make(name, encode, StandardScaler()).fit(frame, y)
    together = ask(fitted, pd.concat([frame[:4], new[::-1], frame[7:9]]))
    assert_same(together[[5, 4]], ask(fitted, new))


# State


@each(ALL)
def test_order_chunks_workers_and_the_global_seed_change_nothing(name, monkeypatch):
    X, y, new = problem(name)
    fitted, expected = reference(name)
    assert_same(ask(fitted, new[::-1])[::-1], expected)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 1)
    np.random.seed(1)  # noqa: NPY002
    options = {"batch_size": 1} if "batch_size" in fitted.get_params() else {}
    assert_same(ask(make(name, n_jobs=2, **options).fit(X, y), new), expected)


@each(ALL)
def test_copies_and_refits_give_the_same(name):
    X, y, new = problem(name)
    fitted, expected = reference(name)
    stored = io.BytesIO()
    joblib.dump(fitted, stored)
    stored.seek(0)
    for copy in (pickle.loads(pickle.dumps(fitted)), joblib.load(stored)):
        assert_same(ask(copy, new), expected)
    other = clone(fitted).fit(pd.DataFrame(X[:25, :2], columns=["a", "b"]), y[:25][::-1])
    ask(other, pd.DataFrame(new[:1, :2], columns=["a", "b"]))
    other.fit(X, y)
    X[:], y[:] = 0, 0
    assert not hasattr(other, "feature_names_in_")
    assert_same(ask(other, new), expected)


@each(ALL)
def test_threads_share_a_fitted_estimator(name):
    X, y, new = problem(name)
    fitted = make(name).fit(X, y)
    with ThreadPoolExecutor(3) as threads:
        for answers in threads.map(partial(ask, fitted), [new] * 3):
            assert_same(answers, reference(name)[1])


@pytest.mark.parametrize(
    ("name", "rows"),
    [("ridge", 10**6), ("tuned", 10**6), ("split", 10**6), ("split-classifier", 10**6)]
    + [(name, 150_000) for name in ("cross", "huber", "logistic")],
)
def test_working_memory_does_not_grow_with_the_new_rows(name, rows):
    X, y, _ = problem(name, n=2000)
    fitted = make(name).fit(X + np.random.default_rng(1).random(X.shape), y)
    new = np.random.default_rng(2).standard_normal((rows, 3), dtype=np.float32)
    extra = []
    for asked in (new[:50_000], new):
        tracemalloc.start()
        answers = ask(fitted, asked)
        extra.append(tracemalloc.get_traced_memory()[1] - answers.nbytes)
        tracemalloc.stop()
    assert extra[1] < min(1.5 * extra[0] + 4e6, 200e6)
