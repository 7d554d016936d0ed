import pickle

import brute_least_squares as brute
import numpy as np
import pytest
from least_squares_checks import Marginal, hard_problem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import pairwise_kernels

from stablecp.families.least_squares.family import FAMILIES, ridge_objection
from stablecp.families.least_squares.kernels import (
    DEFINITE_KERNELS,
    MAX_KERNEL_ROWS,
    kernel_objection,
)

scores = pytest.mark.parametrize("score", ["absolute", "studentized"])
DATA = ["diabetes", "california", "concrete", "energy", "power_plant", "wine_red", "yacht"]


def check_rows(certificate, matrix_of, y, new, ranks, score, accuracy=1e-8):
    inner, outer = certificate.bracket(new, ranks, None)
    z = np.random.default_rng(0).normal(y.mean(), 2 * y.std(), size=(len(new), 12))
    lower, upper = certificate.counts(new, z)
    for row, x in enumerate(new):
        matrix = matrix_of(x)

        def count(z, matrix=matrix):
            return brute.counts(matrix, y, z, score)

        assert np.array_equal(lower[row], count(z[row]))
        assert np.array_equal(upper[row], lower[row])
        centre = -matrix[-1, :-1] @ y / matrix[-1, -1]
        for level, rank in enumerate(ranks):
            hull, need = outer[row, :, level], len(y) + 1 - rank
            brute.assert_hull(count, hull, need, centre, y.std(), accuracy)
            assert (count(inner[row, :, level][np.isfinite(hull)]) >= need).all()


@scores
@pytest.mark.parametrize("name", [*DATA, "gasoline"])
def test_ridge_on_real_data(load, name, score):
    X, y = (np.asarray(part, dtype=float) for part in load(name))
    n = min(len(y) - 6, 150)
    X, y, new = X[:n], y[:n], X[-3:] if name == "gasoline" else X[-6:]
    certificate = Marginal(Ridge(0.1), X, y, score)
    ranks = [n // 2, int(0.9 * n), n]
    check_rows(
        certificate, lambda x: brute.ridge_matrix(np.vstack([X, x]), 0.1), y, new, ranks, score
    )


@scores
@pytest.mark.parametrize("seed", range(30))
def test_ridge_on_random_problems(seed, score):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([9, 15, 40]), rng.choice([1, 3, 12, 60])
    alpha, intercept = 10 ** rng.uniform(-4, 2), bool(seed % 3)
    X, y = rng.normal(size=(n, p)), rng.standard_t(3, size=n)
    new = rng.normal(size=(4, p)) * [[1], [1], [5], [50]]
    certificate = Marginal(Ridge(alpha, fit_intercept=intercept), X, y, score)

    def matrix_of(x):
        return brute.ridge_matrix(np.vstack([X, x]), alpha, intercept)

    check_rows(certificate, matrix_of, y, new, [n, 2, int(0.8 * n)], score)


def test_rays_gaps_and_windows():
    seen = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y, new = rng.normal(size=(14, 3)), rng.normal(size=14), 6 * rng.normal(size=(5, 3))
        certificate = Marginal(Ridge(), X, y, "absolute")
        windows = np.sort(rng.normal(scale=15, size=(5, 2)))
        hulls = certificate.bracket(new, [12], None).outer[..., 0]
        parts = certificate.bracket(new, [12], None, windows).outer[..., 0]
        for x, hull, window, part in zip(new, hulls, windows, parts, strict=True):
            matrix = brute.ridge_matrix(np.vstack([X, x]), 1.0)
            expected, gap = brute.absolute_hull(matrix, y, 3)
            np.testing.assert_allclose(hull, expected, rtol=1e-8, atol=1e-8)
            grid = np.linspace(*window, 2001)
            members = grid[brute.counts(matrix, y, grid, "absolute") >= 3]
            if len(members):
                assert part[0] <= members[0] and members[-1] <= part[1]
            if not np.isnan(part[0]):
                assert window[0] <= part[0] and part[1] <= window[1]
                assert (brute.counts(matrix, y, part + [1e-7, -1e-7], "absolute") >= 3).all()
            seen.add((gap, bool(np.isinf(hull).any()), not len(members)))
    assert {(True, False, False), (True, True, False), (False, False, True)} <= seen


KINDS = ["one-hot", "collinear", "scaled", "shifted", "constant", "noiseless", "outlier", "wide"]


@scores
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [*range(8), 11, 14, 27, 34, 38, 46, 80, 84, 112, 155])
def test_hard_problems_against_exact_arithmetic(seed, kind, score):
    rng = np.random.default_rng(seed)
    X, y, new = hard_problem(kind, rng)
    alpha, intercept = [0.0, 2.0**-26, 1.0][seed % 3], seed % 6 != 3
    certificate = Marginal(Ridge(alpha, fit_intercept=intercept), X, y, score)
    rank = rng.integers(len(y) // 2, len(y) + 1)
    need, (inner, outer) = len(y) + 1 - rank, certificate.bracket(new, [rank], None)
    for x, core, hull in zip(new, inner[..., 0], outer[..., 0], strict=True):
        count = brute.exact_counter(np.vstack([X, x]), y, alpha, intercept, score)
        beyond = np.nextafter(hull, [-np.inf, np.inf])[np.isfinite(hull)]
        z = np.r_[np.unique(y), y[0] + np.array([-1e5, -7, -0.5, 0.5, 7, 1e5]), beyond]
        exact, (lower, upper) = count(z), certificate.counts(x[None], z[None])
        assert (lower[0] <= exact).all() and (exact <= upper[0]).all()
        assert (exact[(z < hull[0]) | (z > hull[1])] < need).all()
        if np.isfinite(core).all() and (width := core[1] - core[0]) > 1e-3:
            assert (count(core) >= need).all()
            # An end set by a row of leverage near 1 is ill-conditioned, and the bracket shows it.
            shares = certificate.certificate.smoother.residual_share
            least = shares.min(where=shares > 0, initial=1)
            if least > 1e-4:
                np.testing.assert_allclose(hull, core, rtol=1e-11, atol=1e-5 * width)
            elif score == "studentized" and least > 1e-11:
                np.testing.assert_allclose(hull, core, rtol=1e-11, atol=5e-3 * width)


def test_interpolation_with_a_conflicting_duplicate_stays_exact():
    rng = np.random.default_rng(0)
    X, y = 2.0**22 * rng.integers(-9, 9, size=(10, 14)), rng.normal(size=9)
    X[1] = X[0]
    hull = Marginal(Ridge(), X[:9], y, "studentized").bracket(X[9:], [9], None).outer[0, :, 0]
    count = brute.exact_counter(X, y, 1.0, True, "studentized")
    assert np.isfinite(hull).all()
    brute.assert_hull(count, hull, 1, hull.mean(), 1.0, points=4)


@scores
def test_no_penalty_and_a_row_outside_the_span(score):
    rng = np.random.default_rng(0)
    X, y = np.eye(4)[np.arange(30) % 3], rng.normal(size=30)
    inner, outer = Marginal(LinearRegression(), X, y, score).bracket(np.eye(4), [28], None)
    assert np.isfinite(outer[:3]).all()
    assert inner[3, :, 0].tolist() == outer[3, :, 0].tolist() == [-np.inf, np.inf]


@scores
def test_the_band_agrees_with_all_rows(score):
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(3, size=(3000, 4)), rng.normal(size=3000)
    new = rng.normal(size=(1200, 4)) * rng.lognormal(0, 1, size=(1200, 1))
    certificate = Marginal(Ridge(fit_intercept=False), X, y, score)
    hulls = pickle.loads(pickle.dumps(certificate)).bracket(new, [2701], None).outer[..., 0]
    step = 1e-8 * np.diff(hulls) * [-1, 1]
    z = np.hstack([hulls - step, hulls + step, rng.normal(size=(1200, 1))])
    found = certificate.counts(new, z)[1]
    assert (found[:, :2] >= 300).all() and (found[:, 2:4] < 300).all()
    for row in range(0, 1200, 10):
        both = np.vstack([X, new[row]])
        solved = np.linalg.solve(both.T @ both + np.eye(4), both.T)
        labels = brute.with_labels(y, z[row])
        values = np.abs(labels - both @ (solved @ labels))
        if score == "studentized":
            values /= np.sqrt(1 - (both * solved.T).sum(axis=1))[:, None]
        assert np.array_equal(found[row], (values[:-1] >= values[-1]).sum(axis=0))


@scores
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_intervals_scale_with_the_labels(scale, score):
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(40, 3)), rng.normal(size=40), rng.normal(size=(5, 3))
    plain = Marginal(Ridge(), X, y, score).bracket(new, [37], None).outer
    moved = Marginal(Ridge(), X + 1e6, scale * y, score).bracket(new + 1e6, [37], None).outer
    np.testing.assert_allclose(moved / scale, plain, atol=1e-7)


@scores
@pytest.mark.parametrize("kernel", DEFINITE_KERNELS)
@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_kernel_ridge(alpha, kernel, score):
    rng = np.random.default_rng(0)
    X, new = rng.uniform(size=(30, 3)), rng.uniform(size=(4, 3)) * [[1], [1], [2], [4]]
    y = np.sin(4 * X[:, 0]) + 0.1 * rng.normal(size=30)
    model = KernelRidge(alpha=alpha, kernel=kernel, gamma=0.8, degree=2)

    def matrix_of(x):
        options = {"gamma": 0.8, "degree": 2, "filter_params": True}
        gram = pairwise_kernels(np.vstack([X, x]), metric=kernel, **options)
        return brute.kernel_matrix(gram, alpha)

    check_rows(Marginal(model, X, y, score), matrix_of, y, new, [15, 28], score)
    residuals, _ = FAMILIES[KernelRidge].residuals(model, X, y)
    np.testing.assert_allclose(residuals, y - model.fit(X, y).predict(X), atol=1e-9)


def test_a_shrunk_interval_fails_the_check():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(31, 3)), rng.normal(size=30)
    hull = Marginal(Ridge(), X[:30], y, "absolute").bracket(X[30:], [28], None).outer[0, :, 0]
    matrix, shrunk = brute.ridge_matrix(X, 1.0), hull + [1e-8, 0]
    with pytest.raises(AssertionError, match="missed"):
        brute.assert_hull(
            lambda z: brute.counts(matrix, y, z, "absolute"), shrunk, 3, hull.mean(), 1
        )


def test_the_residual_share_is_exactly_zero_at_leverage_one():
    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.normal(size=20), np.arange(20) == 4]), rng.normal(size=20)
    residuals, shares = FAMILIES[LinearRegression].residuals(LinearRegression(), X, y)
    assert np.flatnonzero(shares == 0).tolist() == np.flatnonzero(residuals == 0).tolist() == [4]


def test_options_with_no_proof_are_named():
    assert ridge_objection(Ridge()) is ridge_objection(LinearRegression()) is None
    assert "positive" in ridge_objection(LinearRegression(positive=True))
    assert "alpha" in ridge_objection(Ridge(alpha=[1, 2]))
    assert "alpha" in kernel_objection(KernelRidge(alpha=0))
    assert "coef0" in kernel_objection(KernelRidge(kernel="poly", coef0=-1))
    for kernel in "sigmoid", "precomputed", "additive_chi2", np.dot:
        assert "semi-definite" in kernel_objection(KernelRidge(kernel=kernel))


def test_kernel_limits():
    X = np.arange(MAX_KERNEL_ROWS + 1.0)[:, None]
    with pytest.raises(ValueError, match="Nystroem"):
        Marginal(KernelRidge(), X, X[:, 0], "absolute")
    with pytest.raises(ValueError, match="Raise alpha"):
        Marginal(KernelRidge(), 1e9 * X[:20], X[:20, 0], "absolute")


@pytest.mark.parametrize("score", ["absolute", "studentized"])
def test_a_large_batch_gives_what_single_rows_do(score):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(3000, 4)), rng.normal(size=(5000, 4))
    y = X[:, 0] + rng.normal(size=3000)
    certificate = Marginal(Ridge(), X, y, score)
    ranks = [1500, 2701, 3000]
    alone = np.vstack([certificate.bracket(x[None], ranks, 0.01).outer for x in new[::50]])
    assert np.allclose(certificate.bracket(new, ranks, 0.01).outer[::50], alone, rtol=1e-12)
