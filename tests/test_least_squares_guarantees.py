"""Every least-squares model against refits: segments, weights, sides, noise scales and windows."""

import itertools
import pickle
from functools import partial

import brute_least_squares as brute
import numpy as np
import pytest
from least_squares_checks import certify, hard_problem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel

from stablecp.families.least_squares.tuned import TunedKernelRidge, TunedRidge
from stablecp.ranking.brackets import OUTWARD, Bracket
from stablecp.ranking.calibration import Calibration
from stablecp.ranking.questions import Question, Score

MODELS = {
    "ols": LinearRegression(),
    "ridge": Ridge(0.3),
    "kernel": KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5),
    "ridge_cv": RidgeCV(np.logspace(-2, 2, 5)),
    "tuned": TunedRidge(np.logspace(-4, 6, 21)),
    "tuned_kernel": TunedKernelRidge(np.logspace(-3, 2, 6), gammas=[0.05, 0.3, 2.0]),
}
SIDES = ["both", "upper", "lower"]
WEIGHTINGS = ["equal", "segment", "weights", "both"]
LEVELS = [0.2, 0.6, 0.8]


def refits(model, both, y, score):
    """Give the mass as a function of the labels."""
    if isinstance(model, RidgeCV):
        return brute.leave_one_out_counter(both, y, model.alphas, True, score)
    if isinstance(model, TunedRidge | TunedKernelRidge):
        return brute.likelihood_counter(
            both, y, model.alphas, getattr(model, "gammas", None), score
        )
    if isinstance(model, KernelRidge):
        matrix = brute.kernel_matrix(rbf_kernel(both, gamma=model.gamma), model.alpha)
    else:
        matrix = brute.ridge_matrix(both, getattr(model, "alpha", 0.0))
    return partial(brute.counts, matrix, y, score=score)


def ask(rng, n, m, side, studentized, weighting, noisy, levels=LEVELS, tol=0.01):
    """Give a random question, the training rows' weights and the new rows'."""
    weights, own = np.ones(n, dtype=bool), np.ones(m)
    if weighting in ("segment", "both"):
        weights = rng.permutation(n) >= n // 3
    if weighting in ("weights", "both"):
        weights, own = weights * rng.lognormal(0, 0.7, n), rng.uniform(0.3, 1.2, m)
    calibration = Calibration(weights)
    noise = rng.lognormal(0, 0.5, n + m) if noisy else None
    score = Score(side, studentized, noise[:n] if noisy else None)
    ranks = calibration.ranks(levels, own)
    question = Question(calibration, score, ranks, tol, True, noise[n:] if noisy else None, 1.0)
    return question, 1.0 * weights, own


def weigher(question, weights, row):
    score, noise = question.score, np.ones(len(weights) + 1)
    if score.noise is not None:
        noise = np.append(score.noise, question.noise[row])
    return brute.weigher(score.studentized, score.side, weights, noise)


def check_row(mass, keeps, bracket, window, signs, labels):
    """Assert that no kept label is outside `outer`, and that the ends of `inner` are kept."""
    inner, outer = bracket
    ends = outer[np.isfinite(outer)]
    steps = np.outer([-1, 1], np.geomspace(1e-9, 1, 12)).ravel()
    labels = np.r_[labels, np.add.outer(ends, steps).ravel(), window[np.isfinite(window)]]
    labels = labels[(labels >= window[0]) & (labels <= window[1])]
    kept = labels[keeps(mass(labels))]
    assert ((kept >= outer[0]) & (kept <= outer[1])).all(), "part of the set is missed"
    if np.isnan(outer[0]):
        return
    for sign, end, edge in zip((-1, 1), inner, window, strict=True):
        if sign not in signs:
            assert end == edge
        else:  # an end at a change of setting is kept on one side of it only
            nudged = np.clip(end, -1e9, 1e9) - sign * np.array([0, 1e-9, 1e-7]) * min(abs(end), 1e9)
            assert keeps(mass(nudged)).any(), "an end is too far out"


def check(model, X, y, new, asked, window, rng, levels=LEVELS, change=lambda bracket: bracket):
    question, weights, own = asked
    _, certificate = certify(model, X, y)
    bracket = change(certificate.bracket(new, question, window))
    assert not question.misses(bracket).any()
    z = rng.normal(y.mean(), 2 * y.std(), size=(len(new), 10))
    lower, upper = certificate.masses(new, z, question._replace(ranks=question.ranks[:0]))
    labels = y.mean() + y.std() * np.sinh(np.linspace(-12, 12, 301))
    window = np.tile([-np.inf, np.inf], (len(new), 1)) if window is None else window
    for row, x in enumerate(new):
        mass = refits(model, np.vstack([X, x]), y, weigher(question, weights, row))
        np.testing.assert_allclose([lower[row], upper[row]], [mass(z[row])] * 2, atol=1e-9)
        for index, level in enumerate(levels):
            least = (1 - level) * (own[row] + weights.sum()) - own[row] + 1e-9
            ends = Bracket(*(part[row, :, index] for part in bracket))
            check_row(
                mass, partial(np.less, least), ends, window[row], question.score.signs, labels
            )


def problem(rng, n, p):
    X, new = rng.normal(size=(n, p)), rng.normal(size=(3, p)) * [[1], [2], [8]]
    signal = rng.choice([0, 0.5, 3]) * (X[:, 0] + np.sin(2 * X[:, -1]))
    return X, 5 + signal + rng.standard_t(4, size=n), new


@pytest.mark.parametrize("noisy", [False, True], ids=["plain", "noise"])
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", MODELS)
def test_against_refits(name, side, noisy, seed=0):
    for case, (weighting, studentized) in enumerate(itertools.product(WEIGHTINGS, [False, True])):
        rng = np.random.default_rng([seed, case, SIDES.index(side), noisy, len(name)])
        n, p = rng.choice([14, 25, 45]), rng.choice([1, 3, 6] + [30] * (name != "ols"))
        X, y, new = problem(rng, n, p)
        asked = ask(rng, n, 3, side, studentized, weighting, noisy)
        window = np.sort(rng.normal(5, 4, size=(3, 2))) if rng.random() < 0.4 else None
        check(MODELS[name], X, y, new, asked, window, rng)


@pytest.mark.parametrize("side", SIDES)
def test_a_shrunk_bound_fails_the_check(side):
    rng = np.random.default_rng(0)
    X, y, new = problem(rng, 25, 3)
    asked = ask(rng, 25, 3, side, True, "both", False)
    with pytest.raises(AssertionError, match="missed"):
        shrink = lambda bracket: Bracket(*(ends - 1e-6 * OUTWARD for ends in bracket))  # noqa: E731
        check(MODELS["tuned"], X, y, new, asked, None, rng, change=shrink)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    "kind", ["one-hot", "collinear", "shifted", "noiseless", "outlier", "wide"]
)
def test_ties_against_exact_arithmetic(kind, side, seeds=range(6)):
    for seed in seeds:
        rng = np.random.default_rng([seed, SIDES.index(side)])
        X, y, new = hard_problem(kind, rng)
        n, alpha, studentized = len(y), [0.0, 2.0**-26, 1.0][seed % 3], bool(seed % 2)
        noise = 2.0 ** rng.integers(-1, 2, size=n + 3) if rng.random() < 0.5 else None
        rank, score = rng.integers(1, n + 1), Score(side, studentized, None)
        question = Question.marginal(n, [rank], score=score)
        if noise is not None:
            question = question._replace(score=Score(side, studentized, noise[:n]), noise=noise[n:])
        certificate = certify(Ridge(alpha), X, y)[1]
        inner, outer = certificate.bracket(new, question)
        free = certificate.smoother.embed(new)[2] == np.inf
        for row, (x, core, hull) in enumerate(zip(new, inner[..., 0], outer[..., 0], strict=True)):
            rule = weigher(question, np.ones(n), row)
            count = brute.exact_counter(np.vstack([X, x]), y, alpha, True, rule)
            beyond = np.nextafter(hull, [-np.inf, np.inf])[np.isfinite(hull)]
            z = np.r_[np.unique(y), y[0] + np.array([-1e5, -7, -0.5, 0.5, 7, 1e5]), beyond]
            exact, (lower, upper) = (
                count(z),
                certificate.masses(x[None], z[None], question.take([row])),
            )
            assert (exact <= upper[0]).all()
            assert (exact[~((z >= hull[0]) & (z <= hull[1]))] <= n - rank).all()
            if not free[row]:  # a row that is fitted perfectly ties with all, by convention
                assert (lower[0] <= exact).all()
                assert (
                    count(core[np.isfinite(core) & (core[0] + 1e-3 < core[1])]) > n - rank
                ).all()


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    ("model", "n"), [(Ridge(30.0), 6000), (TunedRidge(), 6000), (RidgeCV(), 300)], ids=repr
)
def test_screens_hold_the_exact_ends(model, n, side):
    """The exact ends, which the tests above check against refits, lie in each screen's bracket."""
    for case, weighting in enumerate(WEIGHTINGS):
        rng = np.random.default_rng([case, SIDES.index(side)])
        X, new = (
            rng.standard_t(5, size=(n, 3)),
            rng.normal(size=(300, 3)) * rng.lognormal(size=(300, 1)),
        )
        slope = [0.02, 0.3, 1, 3][(case + SIDES.index(side)) % 4]
        y = 100 + slope * X[:, 0] + rng.normal(size=n)
        question = ask(rng, n, 300, side, case % 2 == 0, weighting, False, tol=0.05)[0]
        window = np.sort(rng.normal(100, 2, size=(300, 2))) if case == 1 else None
        certificate = certify(model, X, y)[1]
        exact = certificate.bracket(new, question._replace(tol=None), window)
        quick = pickle.loads(pickle.dumps(certificate)).bracket(new, question, window)
        assert not question.misses(quick).any()
        assert (np.isnan(exact.inner) | (OUTWARD * quick.outer >= OUTWARD * exact.inner)).all()
        assert (np.isnan(quick.inner) | (OUTWARD * quick.inner <= OUTWARD * exact.outer)).all()
        if window is None and slope >= 0.3:
            assert question._replace(tol=1e-6).misses(quick).any(), "the screen was never used"
        for row in range(0, 300, 60):
            part = None if window is None else window[[row]]
            alone = certificate.bracket(new[[row]], question.take([row]), part)
            np.testing.assert_allclose(alone.outer[0], quick.outer[row], rtol=1e-10)


def test_the_table_against_refits():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(4000, 3)), rng.normal(size=(20, 3))
    y = X[:, 0] + rng.normal(size=4000)
    question = Question.marginal(4000, [3601], studentized=True, tol=0.01)
    bracket = certify(Ridge(fit_intercept=False), X, y)[1].screen(new, question, None)
    assert not question.misses(bracket).any()
    for x, labels in zip(new, np.hstack(bracket)[..., 0], strict=True):
        both, labels = np.vstack([X, x]), brute.with_labels(y, labels)
        solved = np.linalg.solve(both.T @ both + np.eye(3), both.T)
        scores = np.abs(labels - both @ (solved @ labels))
        scores /= np.sqrt(1 - (both * solved.T).sum(axis=1))[:, None]
        assert ((scores[:-1] >= scores[-1]).sum(axis=0) >= 400).tolist() == [
            True,
            True,
            False,
            False,
        ]


@pytest.mark.parametrize("side", SIDES)
def test_the_table_allows_for_a_change_of_penalty(side):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, new = rng.normal(size=(3000, 2)), 3 * rng.normal(size=(200, 2))
        y = 0.05 * X[:, 0] + rng.normal(size=3000)
        certificate = certify(TunedRidge(), X, y)[1]
        question = Question.marginal(3000, [2701], side=side, studentized=True, tol=1.0)
        quick = certificate.choices.screen(new, question, None)
        exact = certificate.bracket(new, question._replace(tol=None))
        if certificate.choices.tuning.alpha < 1e6:  # with no signal found, the table declines
            assert np.isfinite(quick.inner).any(axis=1).mean() > 0.9
        assert (OUTWARD * quick.outer >= OUTWARD * exact.inner).all()
        assert not (OUTWARD * quick.inner > OUTWARD * exact.outer).any()


def test_one_sided_pieces_name_the_refit_s_penalty_far_from_the_end():
    rng = np.random.default_rng(0)
    X, x = rng.normal(size=(200, 3)), rng.normal(size=(1, 3))
    y, model = X[:, 0] + rng.normal(size=200), MODELS["tuned"]
    choices, question = certify(model, X, y)[1].choices, Question.marginal(200, [181], side="upper")
    pieces = list(choices.pieces(choices.prepare(x), question, np.array([[-300.0, np.inf]])))
    assert len(pieces) > 3
    for key, _, spans in pieces:
        labels = np.append(y, spans[0].mean())
        assert TunedRidge(model.alphas).fit(np.vstack([X, x]), labels).alpha_ == model.alphas[key]
