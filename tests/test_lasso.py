import numpy as np
import pytest
from brute_lasso import refitter
from sklearn.linear_model import ElasticNet, Lasso

from stablecp import SplitConformalRegressor, StableConformalRegressor, TunedRidge
from stablecp.families.lasso.certificate import certify_lasso
from stablecp.families.lasso.family import lasso_objection, lasso_too_large
from stablecp.ranking.questions import Question

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
KINDS = ["plain", "scaled", "tied_columns", "integers", "one_hot", "duplicates", "wide", "constant"]


def problem(kind, seed):
    """Give X, y, three new rows (fresh, a training row, far) and a model."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n = int(rng.choice([9, 19, 40]))
    p = n + 8 if kind == "wide" else int(rng.integers(4, 9))
    X = rng.normal(size=(n + 3, p))
    y = X[:, :3] @ rng.normal(size=3) + rng.standard_t(3, size=n + 3)
    if kind == "scaled":
        X = (X + 1) * 10.0 ** rng.integers(-2, 3, size=p)
    elif kind == "tied_columns":
        X[:, 1], X[:n, 2], X[:, 3] = X[:, 0], -X[:n, 0], 0.1
    elif kind == "integers":
        X, y = X.round(), y.round()
    elif kind == "one_hot":
        X, y = np.eye(2 * p)[rng.integers(2 * p, size=n + 3)], y.round()
    elif kind == "duplicates":
        X[:4], y[:4] = X[4:8], y[4:8]
    elif kind == "constant":
        y[:] = 2.5
    X[-2], X[-1] = X[0], 10 * X[-1]
    alpha, l1_ratio = 10.0 ** rng.integers(-3, 1), 0.5 if seed % 4 == 3 else 1.0
    return X[:n], y[:n], X[n:], ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=seed % 3 > 0)


def check_against_refits(X, y, new, model):
    _, certificate = certify_lasso(model, X, y)
    ranks = [len(y) // 2 + 1, int(np.ceil(0.9 * (len(y) + 1)))]
    question = Question.marginal(len(y), ranks, tol=1e-4)
    inner, outer = bracket = certificate.bracket(new, question)
    assert not np.isnan(outer).any()
    assert not np.any(
        question._replace(width=y.std()).misses(bracket) & (np.diff(outer, axis=1)[:, 0] > 1e-6)
    )
    for row, x in enumerate(new):
        refit = refitter(X, y, x, model.alpha, model.l1_ratio, model.fit_intercept)
        ends = outer[row][np.isfinite(outer[row])]
        labels = np.append(ends, y.mean() + (y.std() + 1) * np.array([-100, -6, -1, 0.3, 3, 100]))
        (lower,), (upper,) = certificate.masses(x[None], labels[None], Question.marginal(len(y)))
        for z, least, most in zip(labels, lower, upper, strict=True):
            scores, margin = np.abs(refit(z)), 2e-6 * (abs(z) + y.std() + 1)
            leads = np.sort(scores[:-1]) - scores[-1]
            assert np.sum(leads >= margin) <= least <= most <= np.sum(leads >= -margin)
            for (low, high), rank in zip(outer[row].T, ranks, strict=True):
                assert low <= z <= high or leads[rank - 1] < margin
                assert z not in (low, high) or abs(leads[rank - 1]) < margin
        for side, level in np.argwhere(np.isinf(inner[row])):
            # The set may have gaps, so one far label in it is enough.
            far = (np.abs(refit(distance * (2 * side - 1))) for distance in (1e4, 1e6))
            assert any(np.sort(s[:-1])[ranks[level] - 1] >= s[-1] - 1e-2 for s in far)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_sets_and_counts_agree_with_refits(kind, seed):
    check_against_refits(*problem(kind, seed))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["wide", "tied_columns", "integers", "one_hot"])
def test_far_more_columns_than_rows(kind, seed):
    X, y, new, model = problem(kind, seed)
    rows = np.vstack([X, new])
    noise = np.random.default_rng(seed).normal(size=(len(rows), 90))
    rows = np.hstack([rows, noise if kind == "wide" else noise.round()])
    check_against_refits(rows[: len(y)], y, rows[len(y) :], model)


@pytest.mark.parametrize("name", ["diabetes", "energy", "wine_red", "gasoline"])
def test_real_data(load, name):
    X, y = (part.to_numpy(float)[:200] for part in load(name))
    X = X[:, ::5] if name == "gasoline" else X
    check_against_refits(X[1:], y[1:], X[:1], Lasso(1e-3))


def test_an_unseen_category_can_accept_every_label():
    X, y = np.eye(4)[np.arange(18) % 3], np.random.default_rng(0).normal(size=18)
    _, certificate = certify_lasso(Lasso(0.01), X, y)
    outer = certificate.bracket(np.eye(4)[2:], Question.marginal(18, [18])).outer
    assert np.isfinite(outer[0]).all() and outer[1, :, 0].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["plain", "wide", "one_hot"])
def test_a_duplicate_row_ties_with_its_twin(kind, seed):
    X, y, _, model = problem(kind, seed)
    _, certificate = certify_lasso(model, X, y)
    outer = certificate.bracket(X, Question.marginal(len(y), [len(y)])).outer[..., 0]
    assert np.all((outer[:, 0] <= y) & (y <= outer[:, 1]))
    assert certificate.masses(X, y[:, None], Question.marginal(len(y)))[1].min() >= 1


@pytest.mark.parametrize("option", [{"positive": True}, {"alpha": 0}, {"l1_ratio": 0}])
def test_options_are_refused_by_name(option):
    assert next(iter(option)) in lasso_objection(ElasticNet(**option))
    assert lasso_objection(Lasso()) is None


def test_too_many_columns_are_refused():
    assert "at most 2000 columns" in lasso_too_large(Lasso(), 3, 2001, 0)
    with pytest.raises(ValueError, match="at most 2000 columns"):
        StableConformalRegressor(Lasso(), reserve=0).fit(np.zeros((30, 2001)), np.arange(30.0))


def test_a_long_path_through_collinear_columns_stays_accurate(load):
    X, y = (part.to_numpy(float) for part in load("gasoline"))
    question = Question.marginal(56, [52], tol=1e-4)
    bracket = certify_lasso(Lasso(1e-3), X[4:], y[4:])[1].bracket(X[:4], question)
    assert np.isfinite(bracket.outer).all() and not question.misses(bracket).any()
    check_against_refits(X[4:], y[4:], X[3:4], Lasso(1e-3))


@pytest.mark.parametrize("alpha, l1_ratio", [(0.1, 0.5), (1e-3, 0.5), (1e-2, 1 - 1e-6)])
def test_an_elastic_net_on_spectra(load, alpha, l1_ratio):
    X, y = (part.to_numpy(float) for part in load("gasoline"))
    X = ((X - X.mean(axis=0)) / X.std(axis=0))[:, ::4]
    check_against_refits(X[:40], y[:40], X[52:53], ElasticNet(alpha, l1_ratio=l1_ratio))


@pytest.mark.parametrize("kind", KINDS)
def test_an_elastic_net_with_more_columns_than_rows(kind):
    X, y, new, model = problem(kind, 1)
    rows = np.tile(np.vstack([X, new]), 11)  # copies of a column have their events together
    check_against_refits(rows[: len(y)], y, rows[len(y) :], model.set_params(l1_ratio=0.5))


def test_predict_is_the_optimum_whatever_the_solver_options(monkeypatch):
    X, y, new, _ = problem("scaled", 1)
    converged = Lasso(0.01, tol=1e-14, max_iter=10**6).fit(X, y).predict(new)
    monkeypatch.setattr(ElasticNet, "fit", None)
    model = StableConformalRegressor(Lasso(0.01, max_iter=1)).fit(X, y)
    assert np.allclose(model.predict(new), converged, rtol=1e-8)


@pytest.mark.parametrize(
    "option",
    [{"alpha": -1}, {"alpha": np.nan}, {"alpha": "a"}, {"l1_ratio": 2}, {"fit_intercept": "no"}],
)
def test_invalid_parameters_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        StableConformalRegressor(ElasticNet(**option)).fit(*problem("plain", 0)[:2])


@pytest.mark.parametrize("constant", [0.0, 0.1, 1e50])
def test_a_constant_label_is_in_its_interval(constant):
    X = np.random.default_rng(0).normal(size=(33, 3))
    model = StableConformalRegressor(Lasso()).fit(X[:30], np.full(30, constant))
    low, high = model.predict_interval(X[30:]).T
    assert np.all((low <= constant) & (constant <= high) & (high - low <= 1e-12 * constant))


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_intervals_scale_with_the_labels(unit):
    X, y, new, _ = problem("wide", 2)
    question = Question.marginal(len(y), [len(y) // 2, len(y)])
    plain, scaled = (certify_lasso(Lasso(0.1 * u), X, u * y)[1] for u in (1, unit))
    assert np.allclose(
        scaled.bracket(new, question).outer / unit, plain.bracket(new, question).outer
    )


def test_an_infinite_interval_is_explained_and_the_remedies_work(load):
    X, y = (part.to_numpy(float) for part in load("gasoline"))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    with pytest.warns(
        UserWarning, match="401 columns and only 40 rows.*TunedRidge.*SplitConformal"
    ):
        found = StableConformalRegressor(Lasso(0.01)).fit(X[:40], y[:40]).predict_interval(X[40:])
    assert np.isinf(found).any()
    split = SplitConformalRegressor(Lasso(0.01, max_iter=10**5))
    for remedy in StableConformalRegressor(TunedRidge()), split:
        assert np.isfinite(remedy.fit(X[:40], y[:40]).predict_interval(X[40:])).all()


def test_the_remedies_work_for_an_unseen_category():
    X, y = np.eye(4)[np.arange(30) % 3], np.random.default_rng(0).normal(size=30)
    with pytest.warns(UserWarning, match="unseen category.*TunedRidge.*SplitConformal"):
        StableConformalRegressor(Lasso(0.01)).fit(X, y).predict_interval(np.eye(4)[3:])
    for remedy in StableConformalRegressor(TunedRidge()), SplitConformalRegressor(Lasso(0.01)):
        assert np.isfinite(remedy.fit(X, y).predict_interval(np.eye(4)[3:])).all()
