import pickle

import brute_least_squares as brute
import numpy as np
import pytest
from least_squares_checks import Marginal
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from stablecp.families.least_squares.family import FAMILIES, ridge_cv_objection
from stablecp.families.least_squares.tuned import (
    MAX_TUNED_KERNEL_ROWS,
    TunedKernelRidge,
    TunedRidge,
)
from stablecp.numerics.envelope import Parabolas, lower_envelope
from stablecp.ranking.questions import Question

scores = pytest.mark.parametrize("score", ["absolute", "studentized"])


def misses_tolerance(bracket, tol):
    return Question.marginal(1, [1], tol=tol).misses(bracket)


def check_procedure(model, X, y, new, ranks, score, accuracy=1e-8):
    """Compare with tuning and fitting again on the n + 1 rows, at each label."""
    certificate, ranks = Marginal(model, X, y, score), sorted(ranks)
    model.fit(X, y)
    np.testing.assert_allclose(certificate.fitted.predict(new), model.predict(new), atol=1e-8)
    bracket = certificate.bracket(new, ranks, 10 * accuracy)
    assert not misses_tolerance(bracket, 10 * accuracy).any()
    z = np.random.default_rng(0).normal(y.mean(), 2 * y.std(), size=(len(new), 10))
    lower, upper = certificate.counts(new, z)
    for row, (x, centre) in enumerate(zip(new, model.predict(new), strict=True)):
        both = np.vstack([X, x])
        if isinstance(model, RidgeCV):
            count = brute.leave_one_out_counter(both, y, model.alphas, model.fit_intercept, score)
        else:
            gammas = getattr(model, "gammas_", None)
            count = brute.likelihood_counter(both, y, model.alphas_, gammas, score)
        assert np.array_equal(lower[row], count(z[row]))
        assert np.array_equal(upper[row], lower[row])
        for hull, rank in zip(bracket.outer[row].T, ranks, strict=True):
            brute.assert_hull(count, hull, len(y) + 1 - rank, centre, y.std(), accuracy)


def problem(seed, sizes, widths):
    rng = np.random.default_rng(seed)
    n, p = rng.choice(sizes), rng.choice(widths)
    X, new = rng.normal(size=(n, p)), rng.normal(size=(3, p)) * [[1], [1], [4]]
    y = X @ rng.normal(size=p) * rng.choice([0, 0.3, 3]) + rng.standard_t(4, size=n)
    return X, y, new, [int(0.9 * (n + 1)), n // 2]


@scores
@pytest.mark.parametrize("seed", range(40))
def test_tuned_ridge(seed, score):
    check_procedure(TunedRidge(), *problem(seed, [9, 19, 40, 80], [1, 3, 10, 30]), score)


@scores
@pytest.mark.parametrize("seed", range(8))
def test_tuned_kernel_ridge(seed, score):
    X, y, new, ranks = problem(seed, [9, 25], [1, 3])
    y = y * 0.2 + np.sin(2 * X[:, 0])
    check_procedure(TunedKernelRidge(), X, y, new, ranks, score, accuracy=1e-6)


@scores
@pytest.mark.parametrize("seed", range(15))
def test_ridge_cv(seed, score):
    alphas = np.logspace(-3, 3, 13) if seed % 2 else (0.1, 1.0, 10.0)
    model = RidgeCV(alphas, fit_intercept=bool(seed % 3))
    check_procedure(model, *problem(seed, [9, 19, 60], [1, 5, 30]), score)


@scores
@pytest.mark.parametrize("name", ["diabetes", "california", "concrete", "energy", "gasoline"])
def test_tuned_models_on_real_data(load, name, score):
    X, y = (np.asarray(part, dtype=float) for part in load(name))
    check_procedure(TunedRidge(), X[:49], y[:49], X[-3:], [45], score, accuracy=1e-7)
    X = scale(X)
    check_procedure(TunedKernelRidge(), X[:29], y[:29], X[-2:], [27], score, accuracy=1e-6)


@scores
def test_pruning_changes_nothing(score):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(300, 6)), rng.normal(size=(1500, 6)) * rng.lognormal(size=(1500, 1))
    X[:, 5], new[50:, 5] = 0, 0
    y = X[:, 0] / 4 + rng.normal(size=300)
    certificate = Marginal(TunedRidge(), X, y, score)
    hulls = certificate.bracket(new, [271], None).outer[..., 0]
    alone = [certificate.bracket(x[None], [271], None).outer[0, :, 0] for x in new[::30]]
    np.testing.assert_allclose(alone, hulls[::30], rtol=1e-9)
    finite = np.isfinite(hulls).all(axis=1)
    new, hulls = new[finite], hulls[finite]
    z = np.hstack([hulls + step * np.diff(hulls) * [-1, 1] for step in (-1e-7, 1e-7, 0.01, 0.3)])
    lower, upper = pickle.loads(pickle.dumps(certificate)).counts(new, z)
    assert (upper[:, :2] >= 30).all() and (lower[:, 2:] < 30).all()


@scores
def test_ridge_cv_on_many_rows_meets_the_tolerance(score):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(1200, 4)), rng.normal(size=(60, 4)) * rng.lognormal(1, size=(60, 1))
    y = X[:, 0] + rng.normal(size=1200)
    certificate = Marginal(RidgeCV(), X, y, score)
    quick, exact = (certificate.bracket(new, [961, 1081], tol) for tol in (0.01, None))
    outward = np.array([[-1], [1]])
    assert not misses_tolerance(quick, 0.01).any() and misses_tolerance(quick, 1e-6).any()
    assert (outward * quick.outer >= outward * exact.inner).all()
    assert (outward * quick.inner <= outward * exact.outer).all()


@scores
@pytest.mark.parametrize("model", [TunedRidge(), TunedKernelRidge()], ids=repr)
@pytest.mark.parametrize("seed", range(4))
def test_ties_stay_in_the_set(seed, model, score):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(12, 2)).astype(float)
    y = [np.full(12, 0.1), X @ [1.0, 2.0], 1e8 + X[:, 0], rng.integers(2, size=12) * 1.0][seed]
    certificate = Marginal(model, X, y, score)
    low, high = certificate.bracket(X, [12], None).outer[..., 0].T
    assert (low <= y).all() and (y <= high).all()  # a copy of a row ties with it
    assert (certificate.counts(X, y[:, None])[1] >= 1).all()


def test_tuning_on_the_training_rows_alone_undercovers():
    rng, covered, repeats = np.random.default_rng(0), [], 400
    for _ in range(repeats):
        X, y = rng.normal(size=(49, 3)), rng.normal(size=49)
        y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * y
        certificate = Marginal(TunedKernelRidge(), X[:9], y[:9], "studentized")
        tuned, choices = certificate.counts(X[9:], y[9:, None]), certificate.certificate.choices
        key, question = choices.best.keys[0], certificate.question()
        rows = choices.rows_for(key, choices.prepare(X[9:]), np.arange(40))
        fixed = choices.certificate(key).masses(rows, y[9:, None], question)
        covered.append([np.mean(upper >= 1) for _, upper in (tuned, fixed)])
    (tuned, naive), error = np.mean(covered, axis=0), np.std(covered, axis=0) / np.sqrt(repeats)
    assert abs(tuned - 0.9) < 3 * error[0] and naive < 0.9 - 5 * error[1]


def test_envelope_of_equal_nested_and_touching_parabolas():
    rng = np.random.default_rng(0)
    curvature, vertex, floor = rng.integers(3, size=(3, 6, 2000)).astype(float)
    parabolas = Parabolas(curvature + 1, vertex, floor)
    winner, rows, start, end = lower_envelope(parabolas, np.full(2000, -1e30), np.full(2000, 9.0))
    for z in np.r_[-1e6, np.linspace(-5, 9, 57)]:
        values, inside = parabolas.at(z), (start <= z) & (z <= end)
        assert len(np.unique(rows[inside])) == 2000
        assert np.allclose(values[winner, rows][inside], values.min(axis=0)[rows][inside], 1e-10)


def test_tuned_ridge_is_ridge_at_its_choice():
    X, y, *_ = problem(3, [40], [5])
    model = TunedRidge().fit(X, y)
    residuals = y - Ridge(model.alpha_).fit(X, y).predict(X)
    np.testing.assert_allclose(y - model.predict(X), residuals, atol=1e-10)
    np.testing.assert_allclose(
        FAMILIES[TunedRidge].residuals(model, X, y)[0], residuals, atol=1e-10
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [TunedRidge(), TunedKernelRidge(gammas=[0.1, 1])], ids=repr)
def test_scikit_learn_conventions(model):
    check_estimator(model)


def test_bad_options_are_named():
    X, y, *_ = problem(0, [20], [3])
    for grid in [], [0.0], [-1], [np.nan], "auto", [[1.0]]:
        with pytest.raises(ValueError, match="alphas"):
            TunedRidge(grid).fit(X, y)
        with pytest.raises(ValueError, match="gammas"):
            TunedKernelRidge(gammas=grid).fit(X, y)
    with pytest.warns(UserWarning, match="StandardScaler"):
        TunedKernelRidge().fit(X * [1, 1, 1000], y)
    with pytest.raises(ValueError, match="Nystroem"):
        TunedKernelRidge().fit(np.ones((n := MAX_TUNED_KERNEL_ROWS + 1, 1)), np.ones(n))
    assert "cv" in ridge_cv_objection(RidgeCV(cv=5))
    assert "scoring" in ridge_cv_objection(RidgeCV(scoring="r2"))
