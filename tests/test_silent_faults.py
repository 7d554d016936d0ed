"""Input that once gave a wrong answer in silence, and the remedies that messages name."""

import datetime
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import ALL, CLASSIFIERS, REGRESSORS, STABLE, ask, each, make
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
    TargetEncoder,
)

import stablecp as cp
from stablecp.estimators import chunks
from stablecp.evaluation import coverage


def problem(name="ridge", n=40, m=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + m, 2))
    y = X[:n].sum(axis=1) + rng.normal(size=n)
    return X[:n], (y > 0) * 1 if name in CLASSIFIERS else y, X[n:]


def frame(X, **more):
    return pd.DataFrame(X, columns=["a", "b"]).assign(**more)


# One model for predictions and intervals


@pytest.mark.parametrize("method", [cp.StableConformalRegressor, cp.FullConformalRegressor])
@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(1e-3, solver="lsqr"),
        Ridge(1e-3, solver="sag", max_iter=2),
        Lasso(1e-4, max_iter=1),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("centre", "spread"), [(5e6, 2e6), (1.7e9, 3e7)])
def test_predictions_lie_in_their_own_intervals(method, model, centre, spread):
    rng = np.random.default_rng(0)
    X = np.column_stack([centre + spread * rng.normal(size=63), np.arange(63) % 2])
    y = (X[:, 0] - centre) / spread + 10 * X[:, 1] + 0.1 * rng.normal(size=63)
    fitted = method(model).fit(X[:60], y[:60])
    (lower, upper), predictions = fitted.predict_interval(X[60:]).T, fitted.predict(X[60:])
    assert (lower < predictions).all() and (predictions < upper).all() and (upper - lower < 1).all()
    assert_allclose(predictions, y[60:], atol=0.5)
    assert_allclose(fitted.estimator_.predict(X[60:]), predictions)


# Tables


@each(ALL)
def test_a_missing_date_is_named(name):
    X, y, _ = problem(name)
    dates = pd.DataFrame({"day": pd.date_range("2024", periods=40).to_series().shift().to_numpy()})
    for table in (dates, dates.to_numpy(), pl.from_pandas(dates)):
        with pytest.raises(ValueError, match="contains NaT, the NaN of dates, in column"):
            make(name).fit(table, y)


@each(REGRESSORS)
def test_durations_as_targets(name):
    X, y, new = problem()
    seconds = np.round(3600 * y).astype("m8[s]")
    fitted = make(name).fit(X, pd.Series(seconds))
    assert_allclose(fitted.predict(new), make(name).fit(X, np.round(3600 * y)).predict(new))
    hours = np.array([1, -1], dtype="m8[h]")
    assert_allclose(fitted.predict_pvalue(new, hours), fitted.predict_pvalue(new, [3600, -3600]))
    seconds[3] = np.timedelta64("NaT")
    with pytest.raises(ValueError, match="y contains NaN"):
        make(name).fit(X, seconds)


@each(["ridge", "split", "cross", "full"])
@pytest.mark.parametrize("unit", ["ns", "s", "D"])
def test_dates_in_another_unit_give_the_same_or_are_named(name, unit):
    days = np.datetime64("2024-01-01") + np.arange(42)[:, None]
    y = np.arange(40) + problem()[1]
    for form in (np.asarray, lambda d: pd.DataFrame({"day": d[:, 0]})):
        estimator = make(name, StandardScaler())
        try:
            fitted = estimator.fit(form(days[:40].astype("M8[us]")), y)
        except ValueError as error:
            assert name in ("ridge", "full") and "of X holds dates" in str(error)
            continue
        expected = ask(fitted, form(days[40:].astype("M8[us]")))
        assert_allclose(ask(fitted, form(days[40:].astype(f"M8[{unit}]"))), expected)
        assert_allclose(expected.mean(axis=1), [40, 41], atol=5)


@each(ALL)
def test_arrow_columns_are_matched_by_name(name):
    X, y, new = problem(name)
    fitted = make(name).fit(pa.table(frame(X)), y)
    assert_allclose(ask(fitted, pa.table(frame(new))), ask(make(name).fit(X, y), new), rtol=1e-5)
    with pytest.raises(ValueError, match="feature names should match"):
        ask(fitted, pa.table(frame(new)[["b", "a"]]))


@each(ALL)
def test_a_shuffled_index_is_refused_and_both_remedies_work(name):
    X, y, new = problem(name)
    shuffled = pd.Series(y).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"index of X in another order.*y\.loc\[X\.index\]"):
        make(name).fit(frame(X), shuffled)
    fitted = make(name).fit(frame(X), shuffled.loc[frame(X).index])
    assert_allclose(fitted.predict(frame(new)), make(name).fit(X, y).predict(new))
    assert make(name).fit(frame(X), shuffled.to_numpy()).n_features_in_ == 2


@each(CLASSIFIERS)
@pytest.mark.parametrize("gap", [np.nan, pd.NA, None])
def test_a_missing_class_is_no_class(name, gap):
    X, y, _ = problem(name)
    labels = [gap, *np.array(["no", "yes"])[y[1:]].tolist()]
    for form in (list, pd.Series, lambda y: pd.Series(y, dtype="string"), pd.Categorical):
        with pytest.raises(ValueError, match="y contains NaN, None or another missing value"):
            make(name).fit(X, form(labels))


COLUMNS = {
    "holds dates": pd.date_range("2024", periods=40),
    "holds dates or": pd.date_range("2024", periods=40, tz="Europe/Paris"),
    "holds dates or times": [datetime.date(2024, 1, 1 + day % 28) for day in range(40)],
    "holds numbers written with a comma": [f"{day},5" for day in range(40)],
    "holds text": list("ab") * 20,
}


@each(ALL)
@pytest.mark.parametrize("cause", COLUMNS)
def test_a_column_that_is_not_numbers_is_named(name, cause):
    X, y, _ = problem(name)
    with pytest.raises(ValueError, match=f"Column 'odd' of X {cause}"):
        make(name).fit(frame(X, odd=COLUMNS[cause]), y)


@each(ALL)
def test_a_lazy_frame_is_named(name):
    X, y, _ = problem(name)
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        make(name).fit(pl.from_pandas(frame(X)).lazy(), y)


@pytest.mark.filterwarnings("ignore:.*only one of their class")
def test_the_remedies_for_columns_work():
    X, y, _ = problem()
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["odd"]), remainder="passthrough"
    )
    tables = [frame(X, odd=values) for values in COLUMNS.values()]
    pairs = [(cp.StableConformalRegressor(), table) for table in tables]
    pairs += [(make("ridge", encoder), tables[-1])]
    pairs += [(make("ridge", SimpleImputer()), frame(X, odd=[np.nan, 1.0] * 20))]
    for estimator, table in pairs:
        assert np.isfinite(estimator.fit(table, y).predict_interval(table[:2])).all()


# Misuse


def test_a_frozen_model_is_refused_where_it_cannot_be_refitted():
    X, y, new = problem()
    forest = FrozenEstimator(RandomForestRegressor(3, random_state=0).fit(X[:20], y[:20]))
    for method in (cp.CrossConformalRegressor, cp.FullConformalRegressor):
        for model in (forest, make_pipeline(StandardScaler(), forest)):
            with pytest.raises(ValueError, match="SplitConformalRegressor"):
                method(model).fit(X, y)
    with pytest.raises(ValueError, match="SplitConformalClassifier"):
        cp.FullConformalClassifier(FrozenEstimator(LogisticRegression().fit(X, y > 0))).fit(
            X, y > 0
        )
    assert np.isfinite(
        cp.SplitConformalRegressor(forest).fit(X[20:], y[20:]).predict_interval(new)
    ).all()


def test_coverage_does_not_guess_the_classes():
    sets = np.eye(3, dtype=bool)[:2]
    with pytest.raises(ValueError, match="ambiguous.*classes="):
        coverage([1, 2], sets)
    assert coverage([1, 2], sets, classes=[1, 2, 3]) == 1.0


# Remedies


@pytest.mark.parametrize("method", ["auto", "root"])
def test_box_cox_works_where_the_refusal_sends_it(method):
    X, y, new = problem()
    model = TransformedTargetRegressor(Ridge(), transformer=PowerTransformer("box-cox"))
    with pytest.raises(ValueError, match="auto.*SplitConformalRegressor or FullConformalRegressor"):
        cp.StableConformalRegressor(model, reserve=0).fit(X, np.exp(y))
    for other in (
        cp.FullConformalRegressor(model, method=method, grid=8),
        cp.SplitConformalRegressor(model),
        cp.StableConformalRegressor(model),
    ):
        lower, upper = other.fit(X, np.exp(y)).predict_interval(new[:1])[0]
        assert lower < np.exp(new[0].sum()) < upper < np.inf


@pytest.mark.parametrize(
    "method",
    [
        cp.StableConformalRegressor,
        cp.SplitConformalRegressor,
        cp.CrossConformalRegressor,
        cp.FullConformalRegressor,
    ],
)
def test_a_precomputed_kernel_is_refused_with_a_remedy_that_works(method):
    X, y, new = problem()
    with pytest.raises(ValueError, match="precomputed.*name or as a function"):
        method(KernelRidge(kernel="precomputed")).fit(rbf_kernel(X), y)
    for kernel in ("rbf", lambda a, b: np.exp(-((a - b) ** 2).sum())):
        estimator = method(KernelRidge(kernel=kernel))
        options = {"grid": 4} if method is cp.FullConformalRegressor else {}
        assert np.isfinite(
            estimator.set_params(**options).fit(X, y).predict_interval(new[:1])
        ).all()


def test_groups_are_taken_where_the_refusal_sends_them():
    X, y, new = problem(n=120)
    groups = np.arange(120) // 3
    with pytest.raises(TypeError, match="split and cross conformal estimators take them"):
        make("ridge").fit(X, y, groups=groups)
    for name in ("split", "cross"):
        assert np.isfinite(make(name).fit(X, y, groups=groups).predict_interval(new)).all()


@each(["ols", "full"])
def test_an_infinite_interval_gives_its_cause_and_the_remedy_works(name):
    X, y, new = problem()
    X, new = np.column_stack([X, np.zeros(40)]), np.column_stack([new, [1, 0]])
    with pytest.warns(
        UserWarning, match="1 of 2 intervals are infinite.*(Ridge|penalty)"
    ) as caught:
        make(name, estimator=LinearRegression()).fit(X, y).predict_interval(new)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(make(name, estimator=Ridge()).fit(X, y).predict_interval(new)).all()


@each(STABLE)
def test_a_huge_constant_target_is_covered(name):
    X, _, new = problem()
    lower, upper = make(name).fit(X, np.full(40, 1e50)).predict_interval(new).T
    assert (lower <= 1e50).all() and (upper >= 1e50).all()


# Settings of the caller's


@each(REGRESSORS)
def test_numpy_may_be_set_to_raise(name):
    X, y, new = problem()
    model = TransformedTargetRegressor(ALL[name].estimator, func=np.log, inverse_func=np.exp)
    expected = make(name, estimator=model).fit(X, np.exp(y)).predict_quantiles(new, [0.1, 0.9])
    with np.errstate(all="raise"):
        fitted = make(name, estimator=model).fit(X, np.exp(y))
        assert_array_equal(fitted.predict_quantiles(new, [0.1, 0.9]), expected)
        assert (fitted.predict(new) > 0).all() and (fitted.predict_pvalue(new, [0, -1]) < 0.1).all()


@each(["tuned", "cross", "logistic"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_multiprocessing_backend(name):
    X, y, new = problem(name, m=4)
    with joblib.parallel_config(backend="multiprocessing"):
        answers = ask(make(name, n_jobs=2).fit(X, y), new)
    assert_allclose(answers, ask(make(name).fit(X, y), new))


@each(["lad", "logistic", "lasso", "full-classifier"])
def test_progress_shows_inside_one_chunk(name, monkeypatch, capsys):
    X, y, new = problem(name, m=1)
    fitted = make(name).fit(X, y)
    monkeypatch.setattr(chunks, "PROGRESS_DELAY", 1e-9)
    fitted.predict_pvalue(*([new] if name in CLASSIFIERS else [new, [0.0]]))
    assert "0/1" in capsys.readouterr().err


# Seams between options


@each(["ridge", "split", "cross"])
def test_a_noise_function_of_the_whole_table_is_refused(name):
    with pytest.raises(ValueError, match=r"noise\(X\).*other rows"):
        make(name, noise=lambda X: np.exp(X[:, 0]) / np.exp(X[:, 0]).mean()).fit(*problem()[:2])


def test_online_updates_follow_units_and_names():
    X, y, _ = problem()
    used = make_column_transformer((StandardScaler(), ["a", "b"]))
    table, days = frame(X, c=1.0), pd.to_timedelta(pd.Series(y).round(), "D")
    online = cp.OnlineConformalRegressor(make("ridge", used)).fit(
        table[:30], days[:30].astype("m8[s]")
    )
    online.update(table[30:][["c", "b", "a"]], days[30:].astype("m8[ns]"))
    assert_array_equal(online.y_, 86400 * y.round())
    assert_array_equal(online.X_, table)
    with pytest.raises(ValueError, match=r"lacks \['c'\]"):
        online.update(frame(X[:1]), days[:1])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TargetEncoder(), Ridge()),
        GridSearchCV(Ridge(), {"alpha": np.geomspace(0.1, 30, 9)}, cv=KFold(2, shuffle=True)),
    ],
    ids=["encoder", "splitter"],
)
def test_the_global_seed_plays_no_part(model):
    X, y, new = problem()
    found = []
    for seed in range(3):
        np.random.seed(seed)  # noqa: NPY002
        found.append(cp.StableConformalRegressor(model).fit(X.round(), y).predict_interval(new))
    assert (np.array(found) == found[0]).all()


def test_the_fitted_pipeline_takes_the_whole_array():
    X, y, new = problem()
    fitted = make("ridge", make_column_transformer(("passthrough", [1]))).fit(X, y)
    assert_allclose(fitted.estimator_.predict(new), fitted.predict(new))


def test_the_default_names_a_model_that_takes_sample_weights():
    X, y, _ = problem()
    with pytest.raises(TypeError, match="sample_weight.*HistGradientBoostingRegressor"):
        cp.SplitConformalRegressor().fit(X, y, sample_weight=np.ones(40))
    model = HistGradientBoostingRegressor(max_iter=2)
    assert (
        cp.SplitConformalRegressor(model).fit(X, y, sample_weight=np.ones(40)).n_calibration_ == 20
    )


def test_the_default_keeps_the_rows_that_its_level_needs():
    X, y, new = problem(n=100)
    fitted = cp.StableConformalRegressor(confidence_level=0.99).fit(X, y)
    assert fitted.n_calibration_ == 100 and np.isfinite(fitted.predict_interval(new)).all()


@pytest.mark.parametrize("form", [lambda v: str(int(v)), float])
def test_numbers_with_a_word_among_them_are_named(form):
    X, y, _ = problem()
    column = pd.Series(["?", *map(form, 1000 * X[1:, 0])], dtype=object)
    with pytest.warns(UserWarning, match="Column 'power' of X holds text"):
        cp.StableConformalRegressor().fit(frame(X, power=column), y)


def test_integer_column_names_keep_their_order():
    X, y, new = problem()
    with pytest.raises(ValueError, match="feature names should match"):
        make("ridge").fit(pd.DataFrame(X), y).predict(pd.DataFrame(new)[[1, 0]])


def centred(table):
    return table - table.mean(axis=0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("split", {}),
        ("cross", {}),
        ("split-classifier", {}),
        ("ridge", {"noise": "auto"}),
        ("ridge", {"estimator": RandomForestRegressor(3)}),
    ],
)
def test_a_step_across_rows_is_refused_where_it_is_not_refitted(name, options):
    X, y, new = problem(name)
    with pytest.raises(ValueError, match="depend on the other rows.*StandardScaler"):
        make(name, FunctionTransformer(centred), **options).fit(X, y)
    for step in (StandardScaler(), FunctionTransformer(lambda table: 2 * table)):
        assert len(ask(make(name, step, **options).fit(X, y), new)) == 2


@each(["ridge", "replace-one", "full", "full-classifier"])
def test_dropped_columns_are_not_saved(name):
    X, y, new = problem(name)
    used = make_column_transformer(("passthrough", ["a", "b"]))
    fitted = make(name, used).fit(frame(X, mail=[f"{at}@secret" for at in range(40)]), y)
    assert b"secret" not in pickle.dumps(fitted)
    assert_allclose(ask(fitted, frame(new)), ask(make(name).fit(X, y), new), rtol=1e-5)


def test_targets_too_large_to_square_are_named():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="y has values over 1e100"):
        cp.StableConformalRegressor().fit(X, 1e200 * y)
