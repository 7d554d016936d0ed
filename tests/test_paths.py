"""Path certificates against refits, with segments, weights, each side, noise and windows."""

import itertools
import os

import brute_clipped
import brute_lasso
import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from stablecp.families.clipped.losses import ClippedLoss
from stablecp.families.clipped.model import fit_clipped
from stablecp.families.clipped.refinement import ClippedPaths
from stablecp.families.lasso.certificate import certify_lasso
from stablecp.families.lasso.stopping import StoppingRule
from stablecp.numerics.spectral import LinearSpectrum, Whitened
from stablecp.ranking.calibration import Calibration
from stablecp.ranking.questions import Question, Score

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
SIDES, RANKINGS = ["both", "lower", "upper"], ["plain", "segment", "weights", "segment and weights"]
# Rows, columns, and either an elastic net's two parameters or the knots of each fit.
MODELS = {
    "lasso": (30, 6, (0.1, 1.0)),
    "wide lasso": (20, 70, (0.3, 1.0)),
    "wide elastic net": (20, 50, (0.5, 0.3)),
    "huber": (30, 4, [(-0.8, 0.8)]),
    "huber with jumps": (100, 14, [(-0.8, 0.8)]),
    "quantiles": (30, 2, [(-0.4, 0.1), (-0.1, 0.4)]),
}


def build(name, rng, m=4):
    """Give a certificate, new rows, and for a row a map from labels to residuals (J, n + 1)."""
    n, p, settings = MODELS[name]
    X = rng.normal(size=(n + m, p))
    y = 50 + X[:n, :2].sum(axis=1) + rng.standard_t(5, size=n)
    X, new = X[:n], X[n:] * rng.choice([1, 2], size=(m, 1))
    if isinstance(settings, tuple):
        _, certificate = certify_lasso(ElasticNet(settings[0], l1_ratio=settings[1]), X, y)

        def refitter(x):
            refit = brute_lasso.refitter(X, y, x, *settings, True)
            return lambda z: refit(z)[None]

        return certificate, new, refitter

    def refitter(x):
        def refit(z):
            rows, labels = np.vstack([X, x]), np.append(y, z)
            fits = [brute_clipped.fitted_values(rows, labels, 1.0, *k, True) for k in settings]
            return labels - np.array(fits)

        return refit

    basis = Whitened(LinearSpectrum(X, True), 1.0)
    return ClippedPaths([fit_clipped(basis, y, ClippedLoss(*k)) for k in settings]), new, refitter


def ask(rng, n, m, ranking, side, noisy, levels):
    """Give a question, with the n training rows' and the m new rows' weights and noise scales."""
    weights, noise, flags = np.ones(n + m), np.ones(n + m), np.ones(n, dtype=bool)
    if "segment" in ranking:
        weights[:n] = flags = rng.permutation(n) < 0.7 * n
    if "weights" in ranking:
        weights *= np.append(rng.lognormal(0, 0.7, size=n), rng.uniform(0.3, 1.5, size=m))
    if noisy:
        noise = rng.lognormal(1, 0.4, size=n + m)
    calibration = Calibration(weights[:n] if "weights" in ranking else flags)
    score = Score(side, noise=noise[:n] if noisy else None)
    ranks = calibration.ranks(levels, weights[n:])
    return (
        Question(calibration, score, ranks, 1e-5, True, noise[n:] if noisy else None, 1.0),
        weights,
        noise,
    )


CASES = list(itertools.product(MODELS, SIDES, RANKINGS))


@pytest.mark.parametrize("case", range(len(CASES)), ids=["-".join(case) for case in CASES])
def test_sets_and_masses_agree_with_refits(case):
    (name, side, ranking), rng, levels = CASES[case], np.random.default_rng(case), [0.35, 0.8]
    certificate, new, refitter = build(name, rng)
    levels = levels[1:] if "jumps" in name else levels
    n, row = len(certificate.design), rng.integers(len(new))
    question, weights, noise = ask(rng, n, len(new), ranking, side, rng.random() < 0.5, levels)
    bracket = certificate.bracket(new, question)
    assert not question.misses(bracket).any()

    refit, used = refitter(new[row]), np.append(np.arange(n), n + row)
    weights, noise, outer = weights[used], noise[used], bracket.outer[row]
    ends = outer[np.isfinite(outer)]
    labels = np.append(ends, 50 + rng.choice([-1, 1]) * np.array([0.7, -4, 12, -200]))
    masses = certificate.masses(new, np.tile(labels, (len(new), 1)), question)
    for z, lower, upper in zip(labels, masses[0][row], masses[1][row], strict=True):
        residuals = refit(z)
        below, above = -residuals.max(axis=0), residuals.min(axis=0)
        scores = {"lower": below, "upper": above, "both": np.maximum(below, above)}[side] / noise
        least, most = (weights[:-1] @ (scores[:-1] >= scores[-1] + e) for e in (1e-5, -1e-5))
        assert least - 1e-9 <= lower <= upper <= most + 1e-9
        for (low, high), level in zip(outer.T, levels, strict=True):
            need = (1 - level) * weights.sum() - weights[-1] + 1e-9
            assert low <= z <= high or least < need, f"{z} is in the set"
            assert z not in (low, high) or least < need <= most, f"{z} is not an end"


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("ranking", ["plain", "segment and weights"])
def test_stopping_and_jumping_lose_no_label_of_a_window(name, side, ranking):
    """Masses follow the whole path, and the test above checks them against refits."""
    rng, m = np.random.default_rng(CASES.index((name, side, ranking))), 12
    certificate, new, _ = build(name, rng, m)
    levels = [0.8] if "jumps" in name else [0.2, 0.6, 0.85]
    question, *_ = ask(rng, len(certificate.design), m, ranking, side, ranking != "plain", levels)
    window = 50 + np.sort(rng.normal(scale=5, size=(m, 2)))
    window[::3] = -300, 400
    labels = np.linspace(*window.T, 400, axis=1)
    kept = question.keeps(certificate.masses(new, labels, question)[0])
    outer = certificate.bracket(new, question, window).outer
    inside = (outer[:, :1] <= labels[..., None]) & (labels[..., None] <= outer[:, 1:])
    assert kept.any() and not (kept & ~inside).any()
    for end in {"lower": [0], "upper": [1], "both": [0, 1]}[side]:
        found = ~np.isnan(outer[:, end])
        inward = np.where(found, outer[:, end], 50) + (0.5 - end) * 1e-8
        at_ends = question.keeps(certificate.masses(new, inward, question)[1])
        assert at_ends.diagonal(axis1=1, axis2=2)[found].all()


def test_jumps_give_the_sets_that_walks_give(monkeypatch):
    certificate, new, _ = build("huber with jumps", np.random.default_rng(0), m=200)
    new[-5:] *= 30  # these cross rows that the jump does not watch
    question = Question.marginal(100, [62, 91])  # the first is near the knot
    jumped = sum(len(rows) for rows, _ in certificate.last_rays(new, question))
    assert 100 < jumped < 200
    outer = certificate.bracket(new, question).outer
    monkeypatch.setattr(certificate, "last_rays", lambda X, question: ())
    assert np.allclose(outer, certificate.bracket(new, question).outer, rtol=0, atol=1e-8)


@pytest.mark.parametrize("seed", range(int(os.environ.get("STABLECP_SEEDS", 24))))
def test_shortcuts_give_the_sets_of_the_whole_path(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    n, m = rng.choice([12, 30]), 6
    p = rng.choice([3, n - 3, 4 * n])
    n = 400 if p == 3 else n  # with many rows, the stop is just past the end
    X = rng.standard_t(3, size=(n + m, p))
    y = X[:n, 0] + rng.normal(size=n)
    model = ElasticNet(10 ** rng.uniform(-2, 0), l1_ratio=rng.choice([0.02, 0.5, 1]))
    _, certificate = certify_lasso(model.set_params(fit_intercept=seed % 5 > 0), X[:n], y)
    levels = np.sort(rng.uniform(0.2, 0.75, size=2))
    question, *_ = ask(rng, n, m, RANKINGS[seed % 4], SIDES[seed % 3], seed % 8 > 3, levels)
    outer = certificate.bracket(X[n:], question).outer
    monkeypatch.setattr(StoppingRule, "last_own", lambda *_: np.full((2, m), np.inf))
    monkeypatch.setattr("stablecp.ranking.paths.RUN", 10**6)
    assert np.allclose(outer, certificate.bracket(X[n:], question).outer, equal_nan=True)


@pytest.mark.parametrize("l1_ratio", [0.02, 1.0])
@pytest.mark.parametrize("p", [2, 15, 200])
def test_the_stopping_rule_holds_what_it_claims_along_refits(p, l1_ratio):
    rng = np.random.default_rng(p)
    X, y = rng.normal(size=(21, p)), rng.normal(size=20)
    rule = certify_lasso(ElasticNet(0.1, l1_ratio=l1_ratio), X[:20], y)[1]._rule
    rows, _ = rule.basis.embed(X[20:])
    each, norm = rule._near_ridge
    for residuals in map(brute_lasso.refitter(X[:20], y, X[20], 0.1, l1_ratio, True), (-50, 1, 9)):
        rest = residuals[:20] + residuals[20] * (rule.basis.design @ rows[0])
        assert np.all(np.abs(rest) <= each) and np.linalg.norm(rest) <= norm
