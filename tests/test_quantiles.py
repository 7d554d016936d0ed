"""Ranks, quantiles and p-values against their definitions."""

from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from stablecp import HuberRidge, ReplaceOneConformalRegressor, StableConformalRegressor
from stablecp.core import conformity, empirical_cdf, empirical_quantile, huber_bound, p_value
from stablecp.core.bounds import score_ranges, stable_intervals
from stablecp.core.quantiles import conformal_rank, rows_needed

LEVELS = [
    (0.8, Fraction(4, 5)),
    (0.9, Fraction(9, 10)),
    (0.95, Fraction(19, 20)),
    (0.55, Fraction(11, 20)),
    (1 - 0.1, Fraction(9, 10)),
    (1 - 0.7, Fraction(3, 10)),
    (2 / 3, Fraction(2, 3)),
    (np.float32(0.8), Fraction(4, 5)),
    (np.float64(0.99), Fraction(99, 100)),
]


@pytest.mark.parametrize(("level", "meant"), LEVELS)
def test_rank_is_exact(level, meant):
    ranks = {n: ceil(meant * (n + 1)) for n in range(301)}
    assert {n: conformal_rank(n, level) for n in ranks} == ranks
    assert rows_needed(level) == min(n for n, rank in ranks.items() if rank <= n)


def test_extreme_levels_and_sizes():
    assert conformal_rank(10, 1e-15) == 1
    assert conformal_rank(10, 1 - 1e-15) == 11 and rows_needed(1 - 1e-15) > 10**14
    assert conformal_rank(np.int32(2**31 - 1), 0.5) == 2**30


@pytest.mark.parametrize("level", [90, 0, 1, -0.1, np.nan, np.inf, True, None, "0.9", [0.9]])
def test_bad_level_is_named(level):
    with pytest.raises(ValueError, match="confidence_level.*between 0 and 1"):
        conformal_rank(10, level)


@pytest.mark.parametrize("size", [1, 2, 10, 31, 100])
@pytest.mark.parametrize(("level", "meant"), LEVELS)
def test_quantile_and_p_value_give_the_same_set_under_ties(size, level, meant):
    for scores in np.random.default_rng(size).integers(0, 8, (10, size)):
        reached = [r for r in scores if Fraction(int(sum(scores <= r)), size) >= meant]
        assert empirical_quantile(scores, level) == min(reached)
        p = Fraction(round(p_value(scores) * size), size)
        assert (p > 1 - meant) == (scores[-1] <= min(reached))
        assert conformity(scores) == pytest.approx(1 - empirical_cdf(scores, scores[-1]))


def test_shapes_and_ends():
    scores = np.random.default_rng(0).random((2, 3, 7))
    before = scores.copy()
    assert p_value(scores).shape == conformity(scores).shape == (2, 3)
    assert np.array_equal(empirical_quantile(scores, 1), scores.max(axis=-1))
    assert np.array_equal(scores, before)
    assert empirical_cdf([1, 2], [[-np.inf, 1, np.inf]]).tolist() == [[0, 0.5, 1]]


@pytest.mark.parametrize(("scores", "cause"), [([], "at least one"), ([1, np.nan], "NaN")])
def test_unrankable_scores_are_refused(scores, cause):
    for function in (p_value, conformity, lambda values: empirical_quantile(values, 0.5)):
        with pytest.raises(ValueError, match=cause):
            function(scores)


def test_the_courses_functions_give_the_estimators_results():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(40, 3))
    y = rows[:39, 0] + rng.normal(size=39)
    model = StableConformalRegressor(Ridge(), conformity_score="absolute").fit(rows[:39], y)
    lower, upper = model.predict_interval(rows[39:])[0]
    for z in [*np.linspace(-4, 4, 17), lower - 1e-6, lower + 1e-6, upper - 1e-6, upper + 1e-6]:
        labels = np.append(y, z)
        scores = np.abs(labels - Ridge().fit(rows, labels).predict(rows))
        found = model.predict_pvalue(rows[39:], [z])[0]
        assert p_value(scores) == found == pytest.approx(conformity(scores) + 1 / 40)
        assert (scores[-1] <= empirical_quantile(scores, 0.9)) == (lower <= z <= upper)

    huber = HuberRidge(30.0, delta=0.5, fit_intercept=False).fit(rows, np.append(y, 0.0))
    talk = stable_intervals(score_ranges(y, huber.predict(rows), huber_bound(huber, rows)), [36])
    ours = ReplaceOneConformalRegressor(huber, z_hat=0).fit(rows[:39], y).predict_bracket(rows[39:])
    np.testing.assert_allclose(np.ravel(ours), np.ravel(talk))
