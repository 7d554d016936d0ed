"""Huber, quantile and LAD sets under segments, weights, sides, noise and windows, against cvxpy."""

import os
import pickle
from functools import cache

import brute_clipped
import brute_lad
import numpy as np
import pytest

from stablecp import HuberRidge, LADRidge, QuantileRidge
from stablecp.ranking.calibration import Calibration
from stablecp.ranking.questions import Question, Score
from stablecp.wrappers.dispatch import certify

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
ROUNDS = int(os.environ.get("STABLECP_ROUNDS", 1))
TOL, TIE = 0.01, 2e-6
MODELS = {
    "huber": HuberRidge(),
    "quantile": QuantileRidge(quantiles=(0.2, 0.85)),
    "lad": LADRidge(),
    "stiff lad": LADRidge(40.0),  # often passes through no row, so its intercept is a midpoint
}


def draw(model, weighting, side, seed):
    """Give the certificate, three new rows, a question, and the first row's masses from refits."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([24, 25, 61, 240]))
    X = rng.normal(size=(n + 3, 3))
    y = (X[:, 0] + np.exp(X[:, 1] / 2) * rng.standard_t(4, size=n + 3))[:n]
    X, new = X[:n], X[n:]
    flags = rng.random(n) < 0.6 if "segment" in weighting else np.ones(n, dtype=bool)
    weights = flags * rng.lognormal(0, 0.7, size=n) if "weights" in weighting else flags
    noise = rng.lognormal(0, 0.6, size=n + 3) if seed % 2 else np.ones(n + 3)
    own = rng.uniform(0.5, 1.5, size=3) if "weights" in weighting else np.ones(3)
    calibration, levels = Calibration(weights), [rng.choice([0.1, 0.35, 0.5]), 0.85]
    score = Score(side, noise=noise[:n] if seed % 2 else None)
    ranks, sizes = calibration.ranks(levels, own), noise[n:] if seed % 2 else None
    question = Question(calibration, score, ranks, TOL, noise=sizes, width=2.0)
    refit = brute_lad.residuals if isinstance(model, LADRidge) else brute_clipped.refit_residuals

    @cache
    def masses(z):
        """The mass without ties, and with them."""
        residuals = np.atleast_2d(refit(X, y, new[0], z, **model.get_params()))
        up, down = residuals.min(axis=0), -residuals.max(axis=0)
        scores = {"upper": up, "lower": down, "both": np.maximum(up, down)}[side] / noise[: n + 1]
        return np.array([weights[scores[:-1] >= scores[-1] + tie].sum() for tie in (TIE, -TIE)])

    needs = [(1 - level) * (weights.sum() + own[0]) - own[0] for level in levels]
    return certify(model, X, y), new, question, masses, needs


@pytest.mark.parametrize("turn", range(ROUNDS))
@pytest.mark.parametrize("side", ["both", "upper", "lower"])
@pytest.mark.parametrize("weighting", ["plain", "segment", "weights", "segment and weights"])
@pytest.mark.parametrize("name", MODELS)
def test_sets_agree_with_refits(name, weighting, side, turn):
    seed = 101 * turn + 7 * len(name) + 3 * len(weighting) + ord(side[0]) + len(weighting) // 10
    certificate, new, question, masses, needs = draw(MODELS[name], weighting, side, seed)
    cheap = question._replace(refine=False)
    bracket, loose = certificate.bracket(new, question), certificate.bracket(new, cheap)
    assert not question.misses(bracket).any()
    middle = certificate.predict(new)[0]
    grid = middle + np.array([-4.0, -1.1, -0.03, 0.02, 0.7, 3.0])
    for level, need in enumerate(needs):
        inner, outer = (ends[0, :, level] for ends in bracket)
        beyond = [outer[int(sign > 0)] + sign * 1e-4 for sign in question.score.signs]
        for z in filter(np.isfinite, [*grid, *beyond, *inner]):
            surely, possibly = masses(z) > need + 1e-9
            for low, high in outer, loose.outer[0, :, level]:
                assert low <= z <= high or not surely, f"{z} is in the set"
            assert possibly or z not in inner, f"{z} is not in the set"
        first, last = loose.inner[0, :, level]
        assert not (first < outer[0] - TIE or last > outer[1] + TIE)

    fewest, most = np.transpose([masses(z) for z in grid])
    for asked in cheap, question:
        asked = asked._replace(ranks=np.empty(0, dtype=int))
        lower, upper = (part[0] for part in certificate.masses(new, np.tile(grid, (3, 1)), asked))
        assert (lower <= most + 1e-9).all() and (upper >= fewest - 1e-9).all()
    assert (lower >= fewest - 1e-9).all() and (upper <= most + 1e-9).all()

    first = np.array([0])
    alone = certificate.bracket(new[:1], question.take(first))
    assert np.allclose(alone.outer[0], bracket.outer[0], rtol=1e-8, atol=1e-8, equal_nan=True)

    window = np.tile(grid[[2, 5]] if seed % 4 < 2 else grid[[0, 1]], (3, 1))
    cut = certificate.bracket(new, question, window)
    assert not question.misses(cut).any()
    for level, need in enumerate(needs):
        low, high = cut.outer[0, :, level]
        assert np.isnan(low) or window[0, 0] <= low <= high <= window[0, 1]
        for z in grid[(window[0, 0] <= grid) & (grid <= window[0, 1])]:
            assert low <= z <= high or masses(z)[0] <= need + 1e-9
        for sign in question.score.signs:
            if np.isfinite(z := cut.inner[0, int(sign > 0), level]):
                assert masses(z)[1] > need + 1e-9


@pytest.mark.parametrize("model", [HuberRidge(), QuantileRidge(), LADRidge()], ids=repr)
def test_a_fitted_model_holds_only_plain_data(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    certificate = certify(model, X, X[:, 0] + rng.normal(size=2000))
    assert pickle.dumps(certificate.model).count(b"stablecp") == 1
    question = Question.marginal(2000, [1801], tol=0.0)
    outer = certificate.bracket(X[:3], question).outer
    assert np.array_equal(
        pickle.loads(pickle.dumps(certificate)).bracket(X[:3], question)[1], outer
    )


@pytest.mark.parametrize("side", ["both", "upper", "lower"])
def test_two_quantiles_from_one_fit_trap_the_exact_ends(side):
    # Only with many rows are the one-fit bounds tight enough for a small error in them to show.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3020, 2))
    y = X[:3000, 0] + rng.normal(size=3000)
    certificate, noise = certify(MODELS["quantile"], X[:3000], y), rng.lognormal(0, 0.3, 3020)
    calibration = Calibration(rng.exponential(size=3000) * (X[:3000, 1] > 0))
    ranks, score = calibration.ranks([0.9], rng.exponential(size=20)), Score(side, noise=noise[20:])
    question = Question(calibration, score, ranks, 0.0, noise=noise[:20], width=1.0)
    exact = certificate.bracket(X[3000:], question).outer
    inner, outer = certificate.bracket(X[3000:], question._replace(refine=False))
    for sign in score.signs:
        near, end, far = (sign * ends[:, int(sign > 0)] for ends in (inner, exact, outer))
        assert (near <= end).all() and (end <= far).all() and np.median(far - near) < 0.01
        assert (end < far).any()
