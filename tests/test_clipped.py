"""The Huber and quantile certificates against refits by cvxpy."""

import os

import numpy as np
import pytest
from brute_clipped import fitted_values, refit_scores

from stablecp.core.quantiles import conformal_rank
from stablecp.families.clipped.certificate import ClippedCertificate
from stablecp.families.clipped.curvature import curvature_bound, global_bound
from stablecp.families.clipped.model import HuberRidge, QuantileRidge
from stablecp.ranking.questions import Question
from stablecp.wrappers.dispatch import certify

SEEDS = range(int(os.environ.get("STABLECP_SEEDS", 24)))
SETS = [
    "diabetes",
    "california",
    "concrete",
    "energy",
    "power_plant",
    "wine_red",
    "yacht",
    "gasoline",
]


def bracket(certificate, X, n, rank, tol):
    return certificate.bracket(X, Question.marginal(n, [rank], tol=tol, refine=tol is not None))


def check(model, X, y, x, level, tol=0.01):
    """Assert that the bracket and the counts for the new row `x` agree with refits."""
    rank = min(conformal_rank(len(y), level), len(y))
    certificate = certify(model, X, y)
    (first, last), (low, high) = (
        ends[0, :, 0] for ends in bracket(certificate, x[None], len(y), rank, tol)
    )
    loose_inner, loose = (
        ends[0, :, 0] for ends in bracket(certificate, x[None], len(y), rank, None)
    )
    centre, spread = certificate.predict(x[None])[0], np.ptp(y) or 1.0
    noise = 2e-8 * spread + 1e-14 * np.abs(y).max()

    def leads(z):
        scores = refit_scores(X, y, x, z, **model.get_params())
        return np.sort(scores[:-1]) - scores[-1]

    if np.isnan(low):
        assert all(leads(z)[rank - 1] < noise for z in centre + spread * np.linspace(-1, 1, 9))
        return
    width = min(high - low, 1e3 * spread)
    if width > 1e3 * noise:
        assert first <= last
        assert (low, high) == (first, last) or (
            (0 if low == first else first - low) + (0 if high == last else high - last)
            <= tol * (last - first)
        )
    for sign, end, loose_end in (-1, low, loose[0]), (1, high, loose[1]):
        assert sign * loose_end >= sign * end - noise
        for z in end + sign * (width + 1e-3 * spread) * np.array([1e-5, 0.03, 1]):
            assert np.isinf(z) or leads(z)[rank - 1] < noise, f"{z} is in the set"
    members = np.unique(
        np.clip([first, last, *loose_inner], centre - 1e2 * spread, centre + 1e2 * spread)
    )
    for z in members[~np.isnan(members)]:
        if z in (first, last, *loose_inner) or np.isinf(first if z < centre else last):
            assert leads(z)[rank - 1] > -noise * (1 + abs(z - centre) / spread), (
                f"{z} is not in the set"
            )

    labels = centre + min(width, spread) * np.array([[-0.61, 0.23]])
    for z, *bounds in zip(
        labels[0],
        *(
            count[0]
            for refine in (True, False)
            for count in certificate.masses(
                x[None], labels, Question.marginal(len(y), refine=refine)
            )
        ),
        strict=True,
    ):
        lead = leads(z)
        least, most = (lead > noise).sum(), (lead >= -noise).sum()
        assert least <= bounds[0] <= bounds[1] <= most
        assert bounds[2] <= most and least <= bounds[3]


def draw(seed):
    """A small, awkward problem: tied, collinear, badly scaled, wide or heavy-tailed."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([9, 10, 19, 20, 39, 80]), rng.choice([1, 3, 8, 30])
    X = rng.normal(size=(n + 1, p))
    kind = seed % 6
    if kind == 1:
        X = np.round(X)
    y = X[:, 0] + rng.standard_t(rng.choice([1.5, 30]), size=n + 1)
    if kind == 1:
        y = np.round(y)
    elif kind == 2:
        X = np.column_stack([X, X[:, 0], np.ones(n + 1)])
    elif kind == 3:
        X = X * 10.0 ** rng.uniform(-2, 2, size=p) + 100 * rng.normal(size=p)
    elif kind == 4:
        X[-1] *= 15
    elif kind == 5:
        again = rng.integers(n // 2, size=n + 1)
        X, y = X[again], y[again]
    settings = {
        "alpha": 10 ** rng.uniform(-4, 3),
        "delta": ["auto", 0.05, 0.5, 4.0][rng.integers(4)],
    }
    return rng, settings, (X[:-1], y[:-1], X[-1], rng.choice([0.5, 0.8, 0.9, 0.99]))


@pytest.mark.parametrize("seed", SEEDS)
def test_huber_on_random_problems(seed):
    rng, settings, problem = draw(seed)
    check(HuberRidge(**settings, fit_intercept=bool(rng.random() < 0.75)), *problem)


@pytest.mark.parametrize("seed", SEEDS)
def test_quantiles_on_random_problems(seed):
    rng, settings, problem = draw(10_002 + seed)
    quantiles = [(0.05, 0.95), (0.25, 0.75), (0.45, 0.55), (0.9, 0.2)][rng.integers(4)]
    check(QuantileRidge(**settings, quantiles=quantiles), *problem)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    ("model", "level"),
    [(HuberRidge(1e-4), 0.5), (HuberRidge(), 0.9), (HuberRidge(1e3), 0.99), (QuantileRidge(), 0.9)],
    ids=repr,
)
def test_real_data(load, name, model, level):
    X, y = (part.to_numpy(float)[:151] for part in load(name))
    check(model, X[:-1], y[:-1], X[-1], level)


@pytest.mark.parametrize("model", [HuberRidge(), QuantileRidge()], ids=repr)
def test_working_sets_and_bands_on_many_rows(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3))
    check(model, X, X[:, 0] + rng.normal(size=900), np.array([4.0, -6.0, 3.0]), 0.9, tol=1e-5)


def test_crossing_quantiles():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, size=(60, 1))
    y, x = (1 - X[:, 0]) * rng.normal(size=60), np.array([2.5])
    model = QuantileRidge(alpha=1e-3, delta=0.1).fit(X, y)
    low, high = model.quantile_coef_ @ x + model.quantile_intercept_
    assert low > high
    check(model, X, y, x, 0.9)


@pytest.mark.parametrize(
    "y", [[0.0] * 8 + [1.0, 2.0, 3.0], [5.0] * 11, [1.0, 2, 2, 2, 2, 2, 2, 2, 3, 3, 4]]
)
@pytest.mark.parametrize("model", [HuberRidge(), QuantileRidge(quantiles=(0.25, 0.75))], ids=repr)
def test_an_interquartile_range_at_or_near_zero(model, y):
    X = np.random.default_rng(0).normal(size=(12, 2))
    check(model, X[:-1], np.array(y), X[-1], 0.8)


@pytest.mark.parametrize("model", [HuberRidge(), QuantileRidge()], ids=repr)
@pytest.mark.parametrize("scale", [1.0, 1e8])
def test_one_row_ties_with_the_new_one_at_every_label(model, scale):
    X, y = np.random.default_rng(0).normal(size=(6, 3)), np.array([-1.15 * scale])
    outer = bracket(certify(model, X[:1], y), X[1:], 1, 1, 0.01).outer
    assert (outer[..., 0] == [-np.inf, np.inf]).all()


def attained(bound, fit, X, y, x, intercept):
    """The largest share of each part of an enclosure that a refit with a wild label uses."""
    loss, basis = fit.loss, fit.basis
    refit = fitted_values(
        np.vstack([X, x]), np.append(y, 100.0), basis.strength, loss.low, loss.high, intercept
    )
    new = basis.embed(x[None])
    moved, own = refit[:-1] - (y - fit.residuals), refit[-1] - fit.centre - new[0][0] @ fit.beta
    box = bound.enclose(*new)
    errors = loss.high * box.scale * bound.spread + box.offset * bound.norms
    gains = loss.high * np.array([box.least_gain[0], box.most_gain[0]])
    return (
        np.max(np.abs(moved - loss.high * basis.design @ box.direction[0]) / errors),
        np.max(np.abs(moved) / (box.reach * bound.norms)),
        abs(own - gains.mean()) / (np.ptp(gains) / 2 + box.own_offset[0]),
    )


def test_the_global_bound_is_attained_with_no_inliers():
    X, y, x = np.ones((10, 1)), np.tile([-9.0, 9.0], 5), np.array([2.0])
    fit = HuberRidge(delta=1.0, fit_intercept=False)._solve(X, y)[0]
    bound = global_bound(fit.basis, fit.loss, fit.residuals, fit.coef_error)
    assert attained(bound, fit, X, y, x, False) == pytest.approx([1, 1, 1], abs=1e-6)


def test_the_global_bound_with_an_intercept_is_nearly_attained():
    # One inlier at the edge holds the intercept, so the line pivots about it.
    X = np.array([-1.0, *[1.0] * 20, *[-1.0] * 20])[:, None]
    y, x = np.array([0.0, *np.tile([-30.0, 30.0], 20)]), np.array([1.0])
    X, y = np.vstack([X, [[-1.0]] * 2, [[1.0]] * 2]), np.append(y, [0, 0, 30, -30])
    fit = HuberRidge(delta=1.0, alpha=0.15)._solve(X, y)[0]
    bound = global_bound(fit.basis, fit.loss, fit.residuals, fit.coef_error)
    assert all(0.85 < share <= 1 for share in attained(bound, fit, X, y, x, True))


@pytest.mark.parametrize("edge", [0.999, 1.001])
def test_the_curvature_bound_is_nearly_attained(edge):
    # Rows just at the lower knot drop out, or stay out, so the Hessian is H_lo nearly all the way.
    X = np.ones((60, 1))
    y, x = np.array([0.0] * 20 + [-edge] * 20 + [9.0] * 20), np.array([1.0])
    fit = HuberRidge(delta=1.0, fit_intercept=False)._solve(X, y)[0]
    bound = curvature_bound(fit, radius=0.25)
    assert bound.reach(*fit.basis.embed(x[None])) <= 0.25
    assert all(0.9 < share <= 1 + 1e-9 for share in attained(bound, fit, X, y, x, False))


@pytest.mark.parametrize("name", ["diabetes", "california"])
def test_one_fit_is_within_a_percent_for_the_median_row(load, name):
    X, y = (part.to_numpy(float) for part in load(name))
    X, y, X_new = X[40:], y[40:], X[:40]
    delta = np.std(y - HuberRidge(delta=np.inf).fit(X, y).predict(X))
    certificate = certify(HuberRidge(delta=delta), X, y)
    inner, outer = bracket(certificate, X_new, len(y), conformal_rank(len(y), 0.9), None)
    assert np.median(np.diff(outer, axis=1) / np.diff(inner, axis=1)) < 1.01


def test_a_sloppy_fit_widens_the_one_fit_bracket_and_the_path():
    rng = np.random.default_rng(0)
    X, X_new = rng.normal(size=(200, 3)), rng.normal(size=(20, 3))
    y = X[:, 0] + rng.normal(size=200)
    fit = HuberRidge(delta=1.0)._solve(X, y)[0]
    beta = fit.beta + 0.05
    residuals = y - fit.centre - fit.basis.design @ beta
    gradient = fit.basis.penalty * beta - residuals.clip(-1, 1) @ fit.basis.design
    sloppy = fit._replace(beta=beta, residuals=residuals, gradient=gradient)
    exact = bracket(ClippedCertificate([fit]), X_new, 200, 181, 0.0).outer
    for tol in (None, 0.0):
        inner, outer = bracket(ClippedCertificate([sloppy]), X_new, 200, 181, tol)
        assert (outer[:, 0] <= exact[:, 0]).all() and (exact[:, 1] <= outer[:, 1]).all()
        assert (exact[:, 0] <= inner[:, 0]).all() and (inner[:, 1] <= exact[:, 1]).all()


@pytest.mark.parametrize("scales", [[1.0], [1e-4], [1e5], [1.0, 1e-3, 1e4]], ids=str)
def test_the_default_penalty_lets_quantiles_follow_the_noise(scales):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(11_000, len(scales)))
    y = X.sum(axis=1) + 0.2 * (1 + 7 * X[:, 0]) * rng.normal(size=len(X))
    fifths, X = (5 * X[1000:, 0]).astype(int), X * scales
    outer = bracket(certify(QuantileRidge(), X[:1000], y[:1000]), X[1000:], 1000, 901, 0.01).outer
    covered = (outer[:, 0, 0] <= y[1000:]) & (y[1000:] <= outer[:, 1, 0])
    assert np.ptp([covered[fifths == fifth].mean() for fifth in range(5)]) < 0.04


@pytest.mark.parametrize(("n", "p"), [(9, 2), (30, 1), (25, 40)])
@pytest.mark.parametrize("stretch", [1.0, 20.0])
def test_a_new_row_takes_part_in_choosing_the_penalty(n, p, stretch):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n + 1, p)) * 10.0 ** rng.uniform(-3, -2, size=p)
    y, x = X[:n, 0] / X[:, 0].std() + rng.normal(size=n), stretch * X[n]
    plain, refit = QuantileRidge().fit(X[:n], y), QuantileRidge().fit([*X[:n], x], [*y, 0])
    assert stretch == 1 or refit.alpha_ > plain.alpha_
    check(QuantileRidge(), X[:n], y, x, 0.8)


@pytest.mark.parametrize("alpha", [0, -1.0, np.inf, "best"])
def test_a_bad_penalty_is_refused(alpha):
    with pytest.raises(ValueError, match='alpha, unless "auto"'):
        QuantileRidge(alpha).fit(np.eye(3), np.arange(3.0))
