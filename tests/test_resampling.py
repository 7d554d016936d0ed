"""Split and cross conformal against their definitions, under every guarantee and score."""

import pickle
import pickletools
import warnings

import brute_resampling as brute
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import needs_recent_sklearn
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)
from xgboost import XGBClassifier, XGBRegressor

from stablecp.estimators.cross import CrossConformalClassifier, CrossConformalRegressor
from stablecp.estimators.pair import QuantilePair
from stablecp.estimators.split import SplitConformalClassifier, SplitConformalRegressor
from stablecp.families.least_squares.tuned import TunedRidge
from stablecp.ranking.fixed import FixedIntervals, Forecast
from stablecp.ranking.questions import Question, Score

N = 120
rng = np.random.default_rng(0)
X, NEW = (np.column_stack([rng.normal(size=(n, 2)), rng.integers(3, size=n)]) for n in (N, 12))
Y = X.sum(axis=1) + rng.normal(size=N) * np.exp(X[:, 0] / 2)
PRICES, Z = np.exp(Y / 3), NEW.sum(axis=1) + rng.normal(size=12)
LABELS = np.array(["a", "b", "c"])[np.digitize(Y, [0, 2])]
GROUPS = np.sort(rng.integers(45, size=N))
SIDES = ["both", "lower", "upper"]
METHODS = ["split", "cross"]


def tilt(X):
    return np.exp(X[:, 1] / 3)


def size(X):
    return np.exp(X[:, 0] / 2)


def method_and_folds(method, model, n=N, **options):
    """Give an unfitted estimator, and the fold of each row, which is -1 if it only trains."""
    split, cross = SplitConformalRegressor, CrossConformalRegressor
    if hasattr(model, "predict_proba"):
        split, cross = SplitConformalClassifier, CrossConformalClassifier
    if method == "split":
        folds = np.full(n, -1)
        folds[train_test_split(np.arange(n), test_size=0.5, random_state=0)[1]] = 0
        return split(model, **options), folds
    folds = np.arange(n) % 7 % 4  # of unequal sizes
    return cross(model, cv=PredefinedSplit(folds), **options), folds


def assert_tight(found, exact, rtol=1e-9):
    """Check that the intervals hold the exact ones, and are no wider."""
    assert np.isfinite(exact).any()
    margin = 1e-13 * np.abs(np.nan_to_num(exact, posinf=0, neginf=0))
    assert (found[:, 0] <= exact[:, 0] + margin[:, 0]).all()
    assert (found[:, 1] >= exact[:, 1] - margin[:, 1]).all()
    np.testing.assert_allclose(found, exact, rtol=rtol, atol=1e-10)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("noise", [None, size])
@pytest.mark.parametrize(
    "method, by, weights",
    [("split", by, weights) for by in (None, 2) for weights in (None, tilt)]
    + [("cross", None, None), ("cross", 2, None)],
)
def test_segments_weights_sides_and_noise(method, by, weights, noise, side):
    ours, folds = method_and_folds(method, Ridge(), by=by, weights=weights, noise=noise)
    ours.fit(X, Y)
    given = np.ones((12, N)) * (1 if by is None else NEW[:, 2:] == X[:, 2])
    asked = {
        "side": side,
        "weights": given * (tilt(X) if weights else 1),
        "own": tilt(NEW) if weights else None,
        "forecast": lambda model, X: (
            *brute.point(model, X)[:2],
            size(X) if noise else X[:, 0] ** 0,
        ),
    }
    models = brute.fit_folds(Ridge(), X, Y, folds)
    found = ours.predict_interval(NEW, [0.6, 0.8], side=side)
    for place, level in enumerate([0.6, 0.8]):
        assert_tight(found[..., place], brute.intervals(models, X, Y, NEW, level, **asked))
    exact = brute.p_values(models, X, Y, NEW, Z, **asked)
    np.testing.assert_allclose(ours.predict_pvalue(NEW, Z, side=side), exact)


@pytest.mark.parametrize("side", SIDES)
def test_the_reader_takes_the_noise_and_windows_of_a_question(side):
    folds, rows = np.arange(N) % 3, np.arange(12)
    models = brute.fit_folds(Ridge(), X, Y, folds)
    residuals = Y - np.array([model.predict(X)[i] for i, model in enumerate(models)])
    casts = [lambda at, m=m: Forecast(*[m.predict(NEW[at])] * 2) for m in models[:3]]
    reader = FixedIntervals(casts, np.array([-residuals, residuals]), folds)
    question = Question.marginal(N, [97], side=side, score=Score(noise=size(X)), noise=size(NEW))
    exact = brute.intervals(
        models, X, Y, NEW, 0.8, side, forecast=lambda m, X: (m.predict(X), m.predict(X), size(X))
    )
    cut = np.clip(exact, 2.5, 4)
    cut[(exact[:, 1] < 2.5) | (exact[:, 0] > 4)] = np.nan
    found = reader.bracket(rows, question, np.tile([2.5, 4], (12, 1))).outer[..., 0]
    np.testing.assert_allclose(found, cut)


def degenerate(name):
    X_d, y, new = X[:40].copy(), Y[:40].copy(), NEW.copy()
    if name == "constant y":
        y[:] = 3.3
    elif name == "huge constant y":
        y[:] = 1e50
    elif name == "shifted y":
        y += 1e8
    elif name == "collinear":
        X_d[:, 1], X_d[:, 2] = X_d[:, 0], 1
    elif name == "duplicate rows":
        X_d, y, new = np.tile(X_d[:5], (8, 1)), np.tile(y[:5], 8), X_d[:5]
    elif name == "wide":
        X_d, new = np.split(np.random.default_rng(1).normal(size=(45, 90)), [40])
    elif name == "far row":
        new[:3] *= 1e6
    return X_d, y, new


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "name",
    [
        "constant y",
        "huge constant y",
        "shifted y",
        "collinear",
        "duplicate rows",
        "wide",
        "far row",
    ],
)
def test_degenerate_data_gives_the_exact_set(method, name):
    X_d, y, new = degenerate(name)
    ours, folds = method_and_folds(method, Ridge(), n=40)
    exact = brute.intervals(brute.fit_folds(Ridge(), X_d, y, folds), X_d, y, new, 0.9)
    assert_tight(ours.fit(X_d, y).predict_interval(new), exact, rtol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("score, power", [("relative", 1), ("pearson", 0.5)])
def test_scores_that_divide_by_the_prediction(method, score, power):
    model = PoissonRegressor(alpha=0.01, solver="newton-cholesky")
    ours, folds = method_and_folds(method, model, conformity_score=score)
    new = np.random.default_rng(1).normal(size=(300, 3))  # enough for several bands
    exact = brute.intervals(
        brute.fit_folds(model, X, PRICES, folds),
        *(X, PRICES, new, 0.9),
        forecast=lambda model, X: (model.predict(X), model.predict(X), model.predict(X) ** power),
    )
    assert_tight(ours.fit(X, PRICES).predict_interval(new), exact)
    with pytest.raises(ValueError, match="not positive.*PoissonRegressor.*noise='auto'"):
        clone(ours).set_params(estimator=Ridge()).fit(X, PRICES)


def boosted(share):
    return GradientBoostingRegressor(loss="quantile", alpha=share, n_estimators=8, random_state=0)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("method", METHODS)
def test_a_pair_of_quantile_models(method, side):
    pair = QuantilePair(Ridge(), KNeighborsRegressor(algorithm="brute"))  # they cross often
    ours, folds = method_and_folds(method, pair)

    def forecast(model, X):
        return *np.sort([model.low_.predict(X), model.high_.predict(X)], axis=0), np.ones(len(X))

    exact = brute.intervals(
        brute.fit_folds(pair, X, Y, folds), X, Y, NEW, 0.9, side, forecast=forecast
    )
    assert_tight(ours.fit(X, Y).predict_interval(NEW, side=side), exact)
    with pytest.raises(ValueError, match="two quantiles"):
        ours.predict_cdf(NEW, Z)


def test_a_trained_pair_may_be_frozen_either_way():
    low, high = (boosted(share).fit(X[:60], Y[:60]) for share in (0.05, 0.95))
    pairs = (
        QuantilePair(*map(FrozenEstimator, (low, high))),
        FrozenEstimator(QuantilePair(low, high)),
    )
    first, second = (SplitConformalRegressor(pair).fit(X[60:], Y[60:]) for pair in pairs)
    assert first.n_calibration_ == second.n_calibration_ == 60
    assert np.array_equal(first.predict_interval(NEW), second.predict_interval(NEW))
    with pytest.warns(UserWarning, match="FrozenEstimator"):
        SplitConformalRegressor(QuantilePair(low, high)).fit(X, Y)


# The target's scale


def logged(model, func=np.log, inverse_func=np.exp):
    return TransformedTargetRegressor(model, func=func, inverse_func=inverse_func)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "wrap",
    [
        logged,
        lambda model: make_pipeline(FunctionTransformer(), logged(model)),
        lambda model: GridSearchCV(logged(model), {"regressor__alpha": [1.0]}, cv=2),
        lambda model: logged(model, lambda y: -np.log(y), lambda v: np.exp(-v)),
        lambda model: logged(logged(model), np.sqrt, np.square),
    ],
    ids=["plain", "pipeline", "search", "falling", "nested"],
)
def test_a_fixed_transform_is_scored_on_its_scale(wrap, method, side):
    ours, folds = method_and_folds(method, wrap(Ridge()))
    models = brute.fit_folds(Ridge(), X, np.log(PRICES), folds)
    exact = np.exp(brute.intervals(models, X, np.log(PRICES), NEW, 0.9, side))
    assert_tight(ours.fit(X, PRICES).predict_interval(NEW, side=side), exact)
    np.testing.assert_allclose(ours.predict(NEW), ours.estimator_.predict(NEW))


def falling_power():
    negate = FunctionTransformer(np.negative, np.negative)
    return make_pipeline(PowerTransformer(), negate)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "transformer",
    [
        PowerTransformer("box-cox"),
        PowerTransformer(),
        QuantileTransformer(n_quantiles=20),
        falling_power(),
    ],
    ids=["box-cox", "yeo-johnson", "quantile", "falling"],
)
def test_a_learnt_transform_is_scored_on_its_scale(transformer, method):
    model = TransformedTargetRegressor(Ridge(), transformer=transformer, check_inverse=False)
    ours, folds = method_and_folds(method, model)
    new, labels = NEW[:5] * [[1], [1], [1], [2], [4]], np.geomspace(1e-4, 1e4, 400)
    models = brute.fit_folds(model, X, PRICES, folds)
    with warnings.catch_warnings(action="ignore"):  # some ends are rightly infinite
        inner, outer = ours.fit(X, PRICES).predict_bracket(new)
    if isinstance(ours, SplitConformalRegressor):  # the power's last digits follow the rows' order
        used = train_test_split(np.arange(len(X)), test_size=0.5, random_state=0)[0]
        models = [clone(model).fit(X[used], PRICES[used])] * len(X)

    def reaching(z, sign):
        """Count the rows whose opinion reaches each of `z`, shape (5, G), in a direction."""
        count, way = 0, -1 if hasattr(transformer, "steps") else 1
        for fold in set(folds) - {-1}:
            fit, rows = models[list(folds).index(fold)], folds == fold
            scale, line = fit.transformer_.transform, fit.regressor_.predict
            scores = np.abs(scale(PRICES[rows, None])[:, 0] - line(X[rows]))
            own = way * sign * (scale(z.reshape(-1, 1)).reshape(z.shape) - line(new)[:, None])
            count += (scores >= own[..., None]).sum(axis=-1)
        return count + 1 > 0.1 * (np.sum(folds >= 0) + 1)

    grid = np.tile(labels, (5, 1))
    kept = reaching(grid, -1) & reaching(grid, 1)
    assert kept[:3].any(axis=1).all()
    assert np.array_equal(kept, (inner[:, :1] <= grid) & (grid <= inner[:, 1:]))
    for end, sign in enumerate([-1, 1]):
        usable = np.isfinite(inner[:, end]) & (inner[:, end] > 1e-4)
        near = np.where(usable, outer[:, end], 1)[:, None] * (1 + sign * np.array([-1e-8, 1e-12]))
        assert usable.any() and (reaching(near, sign)[usable] == [True, False]).all()
    assert (ours.predict_pvalue(new, grid)[~kept] <= 0.1).all()


def test_a_frozen_transform_and_the_labels_own_scale():
    trained = logged(Ridge()).fit(X[:60], PRICES[:60])
    ours = SplitConformalRegressor(FrozenEstimator(trained)).fit(X[60:], PRICES[60:])
    factor = np.exp(np.sort(np.abs(np.log(PRICES / trained.predict(X)))[60:])[54])
    assert_tight(ours.predict_interval(NEW), np.outer(trained.predict(NEW), [1 / factor, factor]))
    raw = SplitConformalRegressor(VotingRegressor([("model", logged(Ridge()))])).fit(X, PRICES)
    assert np.ptp(np.diff(raw.predict_interval(NEW))) < 1e-12
    with pytest.raises(ValueError, match="not finite at y=-1"):
        ours.fit(X[:20], np.append(PRICES[:19], -1))


def test_a_search_may_choose_another_transform_in_each_fold():
    options = [
        {"func": [f], "inverse_func": [g]} for f, g in [(np.log, np.exp), (np.sqrt, np.square)]
    ]
    search = GridSearchCV(
        TransformedTargetRegressor(), options, cv=2, scoring=first_fold_likes_logs
    )
    ours, folds = method_and_folds("cross", search)
    fits = [model.best_estimator_ for model in brute.fit_folds(search, X, PRICES, folds)]
    assert len({fit.func for fit in fits}) == 2
    opinions = [
        fit.inverse_func(
            fit.regressor_.predict(NEW) + abs(fit.func(y) - fit.regressor_.predict([x]))
        )
        for fit, x, y in zip(fits, X, PRICES, strict=True)
    ]
    found = ours.fit(X, PRICES).predict_interval(NEW)
    np.testing.assert_allclose(found[:, 1], np.sort(opinions, axis=0)[108], rtol=1e-9)


def first_fold_likes_logs(model, X, y):
    return float((model.func is np.log) == (len(y) > 45))


# Noise


def uneven_table(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"area": rng.uniform(1, 5, n), "town": rng.choice(["east", "west"], n)})
    table["note"] = [f"row {seed} {i}" for i in range(n)]
    table["unused"] = np.where(rng.random(n) < 0.2, np.nan, 1.0)
    spread = table["area"] * np.where(table["town"] == "west", 1.0, 0.3)
    return table, (10 * table["area"] + spread * rng.normal(size=n)).to_numpy(), spread.to_numpy()


@pytest.mark.parametrize("method", [SplitConformalRegressor, CrossConformalRegressor])
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        pytest.param(lambda table: pl.DataFrame(table.to_dict("list")), marks=needs_recent_sklearn),
    ],
)
def test_learnt_noise_evens_out_the_coverage_of_a_raw_table(method, frame):
    steps = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["area"]))
    (train, y, _), (test, y_test, spread) = uneven_table(3000, 0), uneven_table(3000, 1)
    ours = method(
        make_pipeline(steps, Ridge()), **{"cv": 2} if method is CrossConformalRegressor else {}
    )
    shares = []
    for noise in (None, "auto"):
        low, high = (
            ours.set_params(noise=noise).fit(frame(train), y).predict_interval(frame(test)).T
        )
        covered = (low <= y_test) & (y_test <= high)
        shares.append(covered[spread > 4].mean())
        assert 0.87 < covered.mean() < 0.93
    assert shares[0] < 0.7 and shares[1] > 0.8
    assert b"row 0 1" not in pickle.dumps(ours)


@pytest.mark.parametrize("noise", ["auto", KNeighborsRegressor(1)])
@pytest.mark.parametrize("frozen", [False, True])
def test_noise_never_sees_the_labels_that_calibrate(noise, frozen):
    model = FrozenEstimator(Ridge().fit(NEW, Z)) if frozen else Ridge()
    ours, folds = method_and_folds("split", model, noise=noise)
    widths = [
        np.diff(ours.fit(X, y).predict_interval(NEW))[:, 0] for y in (Y, np.where(folds, Y, 9 * Y))
    ]
    assert np.ptp(widths[0]) > 0.1 and np.ptp(widths[1] / widths[0]) < 1e-9


def test_noise_stops_fitting_once_it_has_errors_enough(monkeypatch):
    monkeypatch.setattr("stablecp.estimators.heldout.ENOUGH_ERRORS", 20)
    ours = SplitConformalRegressor(Ridge(), noise=KNeighborsRegressor()).fit(X, Y)
    assert ours._fitted.saved["learnt"]["noise"][0]["model"].n_samples_fit_ == 20


def test_noise_learns_from_errors_on_unseen_rows():
    ours = SplitConformalRegressor(KNeighborsRegressor(1), noise=Ridge()).fit(X, Y)
    widths = np.diff(ours.predict_interval([[-1, 0, 1], [1, 0, 1]]))[:, 0]
    assert widths[1] > 1.1 * widths[0]  # though its errors on its own rows are all 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"noise": "forest"}, "noise must be"),
        ({"noise": Ridge}, "noise must be"),
        ({"noise": lambda X: X[:, 0]}, "not a positive"),
        ({"noise": lambda X: X}, "one number for each"),
        ({"noise": "auto", "calibration_size": N - 1}, "at least 2"),
        ({"conformity_score": "aps"}, "conformity_score must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        SplitConformalRegressor(Ridge(), **options).fit(X, Y)


# Clusters


class Remembers(RegressorMixin, BaseEstimator):
    """A ridge that keeps the last column of its rows, and its fit parameters."""

    def fit(self, X, y, **params):
        self.ridge_, self.seen_, self.params_ = Ridge().fit(X[:, :3], y), X[:, -1], params
        return self

    def predict(self, X):
        return self.ridge_.predict(X[:, :3])


NUMBERED = np.column_stack([X, np.arange(N)])
NEW_NUMBERED = np.column_stack([NEW, np.zeros(12)])


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    "ours",
    [
        SplitConformalRegressor(Remembers()),
        SplitConformalRegressor(Remembers(), by=2),
        *(
            CrossConformalRegressor(Remembers(), cv=cv)
            for cv in (5, "loo", GroupKFold(4), LeaveOneGroupOut())
        ),
    ],
)
def test_clusters_stay_whole_and_share_their_weight(ours, side):
    ours.fit(NUMBERED, Y, groups=[f"patient {group}" for group in GROUPS])
    folds = np.full(N, -1)
    for fold, model in enumerate(getattr(ours, "estimators_", [ours.estimator_])):
        held = ~np.isin(np.arange(N), model.seen_)
        assert not set(GROUPS[held]) & set(GROUPS[~held])
        folds[held] = fold
    weights = (1 if ours.by is None else NEW[:, 2:] == X[:, 2]) / np.bincount(GROUPS)[GROUPS]
    models = brute.fit_folds(Ridge(), X, Y, folds)
    exact = brute.intervals(models, X, Y, NEW, 0.7, side, weights)
    assert_tight(ours.predict_interval(NEW_NUMBERED, 0.7, side=side), exact)
    exact = brute.p_values(models, X, Y, NEW, Z, side, weights)
    np.testing.assert_allclose(ours.predict_pvalue(NEW_NUMBERED, Z, side=side), exact)


def test_a_search_inside_gets_the_groups():
    search = GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=GroupKFold(2))
    assert SplitConformalRegressor(search).fit(X, Y, GROUPS).estimator_.n_splits_ == 2


@pytest.mark.parametrize(
    "ours, groups, message",
    [
        (CrossConformalRegressor(Ridge(), cv=KFold(7)), GROUPS, "different folds"),
        (CrossConformalRegressor(Ridge(), cv=ShuffleSplit(3)), None, "not a partition"),
        (CrossConformalRegressor(Ridge(), cv=TimeSeriesSplit(3)), None, "not a partition"),
        (CrossConformalRegressor(Ridge(), weights=tilt), None, "weights has no proven"),
        (CrossConformalRegressor(Ridge(), by=2), GROUPS, "by with groups"),
        (SplitConformalRegressor(Ridge(), weights=tilt), GROUPS, "weights with groups"),
        (SplitConformalRegressor(Ridge()), GROUPS[1:], "groups must have an entry"),
        (SplitConformalRegressor(Ridge()), np.where(GROUPS, GROUPS, np.nan), "missing"),
        (SplitConformalRegressor(Ridge()), np.zeros(N), "no group to fit"),
        (CrossConformalRegressor(Ridge()), np.zeros(N), "2 groups"),
    ],
)
def test_what_has_no_proof_is_refused(ours, groups, message):
    with pytest.raises(ValueError, match=message):
        ours.fit(X, Y, groups=groups)


def test_groups_in_another_order_than_the_rows_are_refused():
    with pytest.raises(ValueError, match="groups has the index"):
        SplitConformalRegressor(Ridge()).fit(pd.DataFrame(X), Y, pd.Series(GROUPS)[::-1])


# Fit parameters and trained models


@pytest.mark.parametrize("method", METHODS)
def test_fit_parameters_reach_the_model_and_never_the_ranks(method):
    ours, _ = method_and_folds(method, make_pipeline(FunctionTransformer(), Remembers()))
    plain, extra = ours.fit(NUMBERED, Y).predict_interval(NEW_NUMBERED), [(X, Y)] * N
    ours.fit(NUMBERED, Y, sample_weight=list(range(N)), remembers__eval_set=extra)
    for pipeline in [ours.estimator_, *getattr(ours, "estimators_", [])]:
        assert np.array_equal(pipeline[-1].params_["sample_weight"], pipeline[-1].seen_)
        assert pipeline[-1].params_["eval_set"] is extra
    assert np.array_equal(ours.predict_interval(NEW_NUMBERED), plain)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_frozen_booster(name):
    model = LGBMRegressor(verbose=-1) if name == "lightgbm" else XGBRegressor()
    model.set_params(n_estimators=5, n_jobs=1).fit(X[:60], Y[:60])
    booster = model.booster_ if name == "lightgbm" else model.get_booster()
    native = SplitConformalRegressor(FrozenEstimator(booster))
    native = pickle.loads(pickle.dumps(clone(native).fit(X[60:], Y[60:])))
    half = np.sort(np.abs(Y - model.predict(X))[60:])[54]
    assert_tight(native.predict_interval(NEW), model.predict(NEW)[:, None] + [-half, half])
    assert "Booster" in repr(native) and native.score(X, Y) > 0
    with pytest.raises(TypeError, match="no use for sample_weight"):
        native.fit(X, Y, sample_weight=PRICES)


@pytest.mark.parametrize("cuts", [[1], [0, 2]])
def test_a_frozen_booster_of_classes(cuts):
    y = np.digitize(Y, cuts)
    model = XGBClassifier(n_estimators=3, n_jobs=1).fit(X[:60], y[:60])
    native, wrapped = (
        SplitConformalClassifier(FrozenEstimator(frozen)).fit(X[60:], y[60:])
        for frozen in (model.get_booster(), model)
    )
    np.testing.assert_allclose(native.predict_proba(NEW), model.predict_proba(NEW), atol=1e-6)
    assert np.array_equal(native.predict_set(NEW), wrapped.predict_set(NEW))


def test_a_trained_model_is_not_silently_misused():
    trained = Ridge().fit(X, Y)
    frozen = FrozenEstimator(trained)
    for model in [
        frozen,
        make_pipeline(FunctionTransformer(), frozen),
        QuantilePair(frozen, Ridge()),
    ]:
        with pytest.raises(ValueError, match="SplitConformalRegressor"):
            CrossConformalRegressor(model).fit(X, Y)
    with pytest.warns(UserWarning, match="FrozenEstimator") as caught:
        SplitConformalRegressor(trained).fit(X, Y)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        SplitConformalRegressor(frozen).fit(X, Y)
        SplitConformalRegressor(clone(trained)).fit(X, Y)
        steps = make_pipeline(FrozenEstimator(StandardScaler().fit(NEW)), Ridge())
        CrossConformalRegressor(steps, cv=2).fit(X, Y)


# Classes


@pytest.mark.parametrize("score", ["lac", "aps"])
@pytest.mark.parametrize(
    "model", [LogisticRegression(solver="newton-cholesky", tol=1e-10), KNeighborsClassifier(4)]
)
@pytest.mark.parametrize(
    "method, options",
    [(method, {}) for method in METHODS]
    + [(method, {"by": 2, "per_class": True}) for method in METHODS],
)
def test_classes_match_their_definition(method, options, model, score):
    ours, folds = method_and_folds(method, model, conformity_score=score, **options)
    models, weights = brute.fit_folds(model, X, LABELS, folds), NEW[:4, 2:] == X[:, 2]
    exact = brute.class_p_values(
        models, X, LABELS, NEW[:4], score, weights if options else None, bool(options)
    )
    np.testing.assert_allclose(ours.fit(X, LABELS).predict_pvalue(NEW[:4]), exact)
    with warnings.catch_warnings(action="ignore"):  # a class has few rows in some segment
        sets = ours.predict_set(NEW[:4], 0.7)
        several = ours.predict_set(X, [0.3, 0.6, 0.7, 0.9])
    assert np.array_equal(sets, exact > 0.3 + 1e-12)
    assert np.array_equal(several, ours.predict_pvalue(X)[..., None] - 1e-12 > [0.7, 0.4, 0.3, 0.1])
    assert score == "lac" or options or method == "cross" or sets.any(axis=1).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", [XGBClassifier(n_estimators=3, n_jobs=1), LogisticRegression()])
@pytest.mark.parametrize("others", [[0, 2], [0, 0]])
def test_a_class_that_a_fit_never_saw_has_probability_zero(method, model, others):
    ours, folds = method_and_folds(method, model)
    y = np.where(Y > 1, *others)
    y[np.flatnonzero(folds == 0)[:2]] = 1
    ours.fit(X, y)
    assert ours.predict_set(NEW).shape == (12, len(set(y)))
    if method == "split":
        assert (ours.predict_proba(NEW)[:, 1] == 0).all() and set(ours.predict(X)) == set(others)
        np.testing.assert_allclose(ours.predict_pvalue(NEW)[:, 1], 3 / 61)


# Size and running


def test_many_large_folds_are_refused_after_one_fit():
    rows = np.random.default_rng(0).normal(size=(10_000, 10))
    with pytest.raises(ValueError, match="10000 folds.*cv=10"):
        CrossConformalRegressor(KNeighborsRegressor(), cv="loo").fit(rows, rows[:, 0])


def test_cross_keeps_only_what_predicts():
    rows = np.random.default_rng(0).normal(size=(2000, 10))
    ours = CrossConformalRegressor(TunedRidge(), cv=25).fit(rows, rows[:, 0] + rows[:, 1] ** 2)
    assert len(pickle.dumps(ours)) < rows.nbytes


def test_cross_takes_a_very_wide_sparse_table():
    rows = sparse.random_array((100, 10**6), density=1e-5, rng=np.random.default_rng(0)).tocsr()
    ours = CrossConformalRegressor(Ridge(), cv=3).fit(rows, Y[:100])
    assert np.isfinite(ours.predict_interval(rows[:5])).all()


def test_a_model_that_keeps_a_sparse_table_dense_is_weighed(monkeypatch):
    monkeypatch.setattr("stablecp.estimators.cross.MAX_BYTES", 10**6)
    rows = sparse.random_array((100, 300), density=0.05, rng=np.random.default_rng(0)).tocsr()
    dense = FunctionTransformer(sparse.csr_array.toarray)
    ours = CrossConformalRegressor(make_pipeline(dense, KNeighborsRegressor()))
    with pytest.raises(ValueError, match="cv=4"):
        ours.fit(rows, Y[:100])
    assert len(ours.set_params(cv=4).fit(rows, Y[:100]).estimators_) == 4


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_overwrites_its_input_changes_nothing(method):
    found = []
    for copy in (True, False):
        model = make_pipeline(StandardScaler(copy=copy), LinearRegression())
        ours, _ = method_and_folds(method, model, noise="auto")
        found.append(ours.fit(X.copy(), Y).predict_interval(NEW.copy()))
    np.testing.assert_allclose(*found)


@pytest.mark.parametrize("method", METHODS)
def test_a_pickle_names_no_private_class(method):
    model = TransformedTargetRegressor(Ridge(), transformer=PowerTransformer())
    ours = method_and_folds(method, model, noise="auto")[0].fit(X, PRICES)
    saved = pickle.dumps(ours)
    names = {name for _, name, _ in pickletools.genops(saved) if str(name).startswith("stablecp")}
    assert names == {type(ours).__module__}
    assert np.array_equal(pickle.loads(saved).predict_interval(NEW), ours.predict_interval(NEW))


def test_the_multiprocessing_backend():
    ours = CrossConformalRegressor(logged(DummyRegressor()), cv=3, noise=Ridge())
    expected = ours.fit(X, PRICES).predict_interval(NEW)
    with joblib.parallel_config(backend="multiprocessing"):
        found = ours.set_params(n_jobs=2).fit(X, PRICES).predict_interval(NEW)
    assert np.array_equal(found, expected)
