import pickle

import brute_lad
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from stablecp.families.lad import model as lad
from stablecp.families.lad import refits
from stablecp.families.lad.family import certify_lad
from stablecp.families.lad.interior import Gram
from stablecp.families.lad.model import LADRidge
from stablecp.families.lad.refits import PulledFit, pinned_radius
from stablecp.numerics.blocks import LISTENER
from stablecp.ranking.questions import Question

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
KINDS = ["plain", "scaled", "collinear", "tied", "one_hot", "duplicates", "wide", "constant"]
DATA = ["diabetes", "concrete", "energy", "power_plant", "wine_red", "yacht", "gasoline"]


def ask(certificate, X, ranks, tol, window=None):
    question = Question.marginal(len(certificate.fit.dual), ranks, tol=tol, refine=tol is not None)
    return certificate.bracket(X, question, window)


def counts(certificate, X, z, refine):
    return certificate.masses(X, z, Question.marginal(len(certificate.fit.dual), refine=refine))


def misses_tolerance(bracket, tol):
    return Question.marginal(1, tol=tol).misses(bracket)


def problem(kind, seed):
    """Give X, y, three new rows (fresh, a training row, far), alpha and fit_intercept."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n = int(rng.choice([9, 10, 19, 40, 151]))
    p = min(n, 20) + 5 if kind == "wide" else int(rng.integers(2, 7))
    X = rng.normal(size=(n + 3, p))
    y = X @ rng.normal(size=p) + rng.standard_t(1.5, size=n + 3)
    if kind == "scaled":
        X = (X + 5) * 10.0 ** rng.integers(-3, 4, size=p)
    elif kind == "collinear":
        X[:, 0], X[:, -1] = 3.0, X[:, 1]
    elif kind == "tied":
        X, y = X.round(), (y / 3).round()
    elif kind == "one_hot":
        X, y = np.eye(2 * p)[rng.integers(2 * p, size=n + 3)], y.round()
    elif kind == "duplicates":
        X[: n // 2], y[: n // 2] = X[n // 2 : n // 2 * 2], y[n // 2 : n // 2 * 2]
    elif kind == "constant":
        y[:] = 2.5
    X[-2], X[-1] = X[0], X[-1] * (1.5 if kind == "scaled" else 30)
    return X[:n], y[:n], X[n:], 10.0 ** rng.integers(-4, 4), seed % 3 > 0


def check_against_refits(X, y, new, alpha, fit_intercept):
    """Refit just past each end of the bracket, where the exact end is `z -+ (score - Q)`."""
    model = LADRidge(alpha, fit_intercept=fit_intercept)
    certificate = certify_lad(model, X, y)[1]
    ranks = [min(int(np.ceil(level * (len(y) + 1))), len(y)) for level in (0.5, 0.9, 0.99)]
    refined = ask(certificate, new, ranks, 0.01)
    brackets = [refined, ask(certificate, new, ranks, None), ask(certificate, new, ranks, 0)]
    missed = misses_tolerance(refined, 0.01)
    for row, x in enumerate(new):
        size = np.ptp(refined.outer[row]) + y.std() + 1
        slack, exact = 1e-6 * size, np.empty((2, len(ranks)))
        for side, sign in enumerate([-1, 1]):
            z = refined.outer[row, side, -1] + sign * size / 10
            scores = brute_lad.scores(X, y, x, z, alpha, fit_intercept)
            assert scores[-1] > np.sort(scores[:-1])[ranks[-1] - 1]
            exact[side] = z - sign * (scores[-1] - np.sort(scores[:-1])[np.array(ranks) - 1])
        for inner, outer in brackets:
            assert np.all((outer[row] - exact) * [[-1], [1]] >= -slack)
            assert not np.any((inner[row] - exact) * [[-1], [1]] > slack)
        width = exact[1] - exact[0]
        assert np.all(np.diff(refined.outer[row], axis=0) <= 1.01 * width + 4 * slack)
        assert not np.any(missed[row] & (width > 100 * slack))

    z = refined.outer[0, :, 1] @ [[0.9, 0.52, 0.23], [0.1, 0.48, 0.77]]
    scores = np.array([brute_lad.scores(X, y, new[0], at, alpha, fit_intercept) for at in z])
    slack = 1e-6 * (np.ptp(refined.outer[0]) + y.std() + 1)
    fewest, most = ((scores[:, :-1] >= scores[:, -1:] + d).sum(axis=1) for d in (slack, -slack))
    for refine in (False, True):
        (lower,), (upper,) = counts(certificate, new[:1], z[None], refine)
        assert np.all(lower <= most) and np.all(upper >= fewest)
    assert np.all(lower >= fewest) and np.all(upper <= most)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_brackets_and_counts_agree_with_refits(kind, seed):
    X, y, new, alpha, fit_intercept = problem(kind, seed)
    if kind == "one_hot":  # so flat at small alpha that cvxpy's own slopes are off by up to 0.02
        alpha = max(alpha, 1.0)
    check_against_refits(X, y, new, alpha, fit_intercept)


@pytest.mark.parametrize("alpha", [1e-4, 1.0, 1e3])
@pytest.mark.parametrize("name", [*DATA, "california"])
def test_real_data(load, name, alpha):
    X, y = (part.to_numpy(float)[:402] for part in load(name))
    X = X[:, ::4] if name == "gasoline" else X
    check_against_refits(X[1:], y[1:], X[:1], alpha, True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_fit_is_optimal(kind, seed):
    X, y, _, alpha, fit_intercept = problem(kind, seed)
    model = LADRidge(alpha, fit_intercept=fit_intercept).fit(X, y)
    best = brute_lad.objective(X, y, alpha, *brute_lad.fit(X, y, alpha, fit_intercept))
    ours = brute_lad.objective(X, y, alpha, model.coef_, model.intercept_)
    assert ours <= best + 1e-10 * np.abs(y).sum()
    assert model.intercept_ == pytest.approx(np.median(y - X @ model.coef_) * fit_intercept)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("sought", [1e-1, 1e-2, 1e-4])
def test_a_loose_fit_warns_and_its_error_is_allowed_for(monkeypatch, sought, fit_intercept):
    X, y, new, *_ = problem("plain", 1)
    monkeypatch.setattr(lad, "GAP_SOUGHT", sought)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = LADRidge(30.0, fit_intercept=fit_intercept).fit(X, y)
    coef, intercept = brute_lad.fit(X, y, 30.0, fit_intercept)
    ours = brute_lad.objective(X, y, 30.0, model.coef_, model.intercept_)
    assert ours - brute_lad.objective(X, y, 30.0, coef, intercept) <= model.duality_gap_
    assert np.linalg.norm(model.coef_ - coef) <= model.coef_error_
    with pytest.warns(ConvergenceWarning):
        check_against_refits(X, y, new, 30.0, fit_intercept)


@pytest.mark.parametrize("n", [19, 3000])
def test_raw_columns_meet_the_tolerance_in_every_row(load, n):
    X, y = (part.to_numpy(float) for part in load("california"))
    certificate = certify_lad(LADRidge(), X[:n], y[:n])[1]
    bracket = ask(certificate, X[-1000:], [round(0.9 * (n + 1))], 0.01)
    assert not misses_tolerance(bracket, 0.01).any()


def test_the_one_fit_bound_is_attained():
    # No residual changes sign, so the refit moves by the ball's whole diameter.
    X, y, x = np.ones((9, 1)), np.arange(10.0, 19.0), np.array([[2.0]])
    certificate = certify_lad(LADRidge(5.0, fit_intercept=False), X, y)[1]
    inner, outer = ask(certificate, x, [9], None)
    assert outer[0, 0, 0] == pytest.approx(2 * 0.7 - (18 - 0.7))  # the slope is 0.7 to 0.9
    assert inner[0, 0, 0] == pytest.approx(2 * 0.9 - (18 - 0.9))
    enclosure = certificate.bounds.bounds[0].enclose(*certificate.fit.basis.embed(x))
    assert np.allclose(enclosure.reach * certificate.bounds.bounds[0].norms, 0.2)


def test_the_pinned_radius_is_within_four_of_the_error():
    # |b| is least at 0. At b = 0.1 the dual value 0 has a gap of 0.1 and no imbalance.
    zero = np.zeros((1, 1))
    radius = pinned_radius(Gram(np.ones((1, 1)), 1), zero[0], zero, np.array([0.1]), zero)
    assert radius == pytest.approx(0.4)


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6, 1e-14])
@pytest.mark.parametrize("pivots", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_every_region_holds_the_refit(monkeypatch, gap, pivots, fit_intercept):
    monkeypatch.setattr(refits, "GAP_SOUGHT", gap)
    monkeypatch.setattr(refits, "MAX_TABLEAU", 2048 * pivots)
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(301, 2)), rng.normal(size=(6, 2)) * np.logspace(0, 2, 6)[:, None]
    y = X.sum(axis=1) + rng.normal(size=301)
    fit = LADRidge(0.1, fit_intercept=fit_intercept)._solve(X, y)
    lines = [brute_lad.fit(np.vstack([X, x]), np.append(y, 1e3), 0.1, fit_intercept) for x in new]
    moves = np.array([fit.basis.coordinates(w, b - fit.centre) - fit.beta for w, b in lines])
    design, seen = fit.basis.design, set()
    for rows, found, radius, _ in PulledFit(fit).refine(fit.basis.embed(new)[0], np.ones(6, bool)):
        errors = np.abs((moves[rows] - found) @ design.T)
        assert np.all(errors <= np.outer(radius, np.linalg.norm(design, axis=1)) + 1e-6)
        seen.update(rows)
    assert len(seen) == 6


@pytest.mark.parametrize(("n", "p"), [(200, 50), (60, 150), (3000, 4)])
def test_pivots_serve_ordinary_data_and_report_progress(monkeypatch, n, p):
    rng, beats = np.random.default_rng(0), []
    X = rng.normal(size=(n + 20, p))
    certificate = certify_lad(LADRidge(), X[:n], X[:n, 0] + rng.normal(size=n))[1]
    monkeypatch.setattr(refits, "solve_absolute", None)
    token = LISTENER.set(lambda: beats.append(1))
    together = ask(certificate, X[n:], [round(0.9 * n)], 0.01)
    LISTENER.reset(token)
    assert not misses_tolerance(together, 0.01).any() and len(beats) > 5
    alone = [ask(certificate, x[None], [round(0.9 * n)], 0.01).outer[0] for x in X[n : n + 4]]
    assert np.allclose(alone, together.outer[:4], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ["california", "wine_red"])
def test_working_sets_agree_with_whole_fits(load, name):
    X, y = (part.to_numpy(float) for part in load(name))
    new, X, y = X[:200], X[200:], y[200:]
    rank = int(0.9 * len(y))
    bracket = ask(certify_lad(LADRidge(), X, y)[1], new, [rank], 0.01)
    assert not misses_tolerance(bracket, 0.01).any()
    for row in (0, np.argmax(np.abs((new - X.mean(axis=0)) / X.std(axis=0)).max(axis=1))):
        refit = LADRidge().fit(np.vstack([X, new[row]]), np.append(y, 100))
        end = refit.predict(new)[row] + np.sort(np.abs(y - refit.predict(X)))[rank - 1]
        assert bracket.inner[row, 1, 0] - 1e-9 <= end <= bracket.outer[row, 1, 0] + 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_a_duplicate_row_ties_with_its_twin(seed):
    X, y, _, alpha, fit_intercept = problem("plain", seed)
    model = LADRidge(alpha, fit_intercept=fit_intercept)
    certificate = certify_lad(model, X, y)[1]
    assert counts(certificate, X, y[:, None], True)[1].min() >= 1
    outer = ask(certificate, X, [len(y)], 0.0).outer[..., 0]
    assert np.all((outer[:, 0] <= y) & (y <= outer[:, 1]))


def test_a_wild_target_or_a_shift_changes_nothing():
    X, y, new, *_ = problem("plain", 2)
    found = []
    for wild, shift in [(1e3, 0), (1e12, 0), (1e3, 1e6)]:
        targets = np.append(y[:-1], wild) + 100 * shift
        model = LADRidge()
        bracket = ask(certify_lad(model, X + shift, targets)[1], new + shift, [7], 1e-4)
        found.append(bracket.outer - 100 * shift)
    assert np.allclose(found[1:], found[0], rtol=1e-3, atol=1e-3)


def test_windows_and_pickling():
    X, y, new, *_ = problem("plain", 1)
    certificate = certify_lad(LADRidge(), X, y)[1]
    whole = ask(certificate, new, [8], 0.0).outer[..., 0]
    window = np.array([[whole[0, 1] - 1e-2, np.inf], [whole[1, 1] + 1, np.inf], [-np.inf, np.inf]])
    bracket = ask(pickle.loads(pickle.dumps(certificate)), new, [8], 0.01, window)
    assert not misses_tolerance(bracket, 0.01).any()
    exact = ask(certificate, new, [8], 0.0, window).outer[0, :, 0]
    assert np.allclose(exact, [window[0, 0], whole[0, 1]], atol=1e-9, rtol=0)
    assert bracket.outer[0, 0, 0] == exact[0] and 0 <= bracket.outer[0, 1, 0] - exact[1] < 2e-5
    assert np.isnan(bracket.outer[1]).all()


def test_one_row_with_an_intercept_accepts_every_label():
    X, y = np.ones((1, 2)), np.ones(1)
    outer = ask(certify_lad(LADRidge(), X, y)[1], 2 * X, [1], 0.01).outer
    assert outer.ravel().tolist() == [-np.inf, np.inf]
    assert np.ptp(brute_lad.scores(X, y, 2 * X[0], 50.0, 1.0, True)) < 1e-9


@pytest.mark.parametrize("alpha", [0, -1.0, np.nan, np.inf, "1"])
def test_alpha_must_be_positive(alpha):
    with pytest.raises((ValueError, TypeError), match="alpha"):
        LADRidge(alpha).fit(np.eye(3), np.arange(3.0))


def test_scikit_learn_conventions():
    check_estimator(LADRidge(), on_skip=None)
