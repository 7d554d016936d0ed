import pickle
import tracemalloc
import warnings
from unittest.mock import Mock

import numpy as np
import pytest
from brute_logistic import fit_logits, log_odds, refit_counts, refit_scores
from label_checks import check_guarantees
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, scale

from stablecp.families.logistic import certificate as logistic
from stablecp.families.logistic import refinement as logistic_refinement
from stablecp.families.logistic.certificate import candidates
from stablecp.families.logistic.concordance import Curvature, escape_radius, first_order
from stablecp.families.logistic.family import certify_logistic, fit_logistic, logistic_objection
from stablecp.families.logistic.refinement import SoftmaxRefits
from stablecp.families.logistic.softmax import SoftmaxLoss, minimise_softmax
from stablecp.families.logistic.trials import TrialBounds
from stablecp.numerics.blocks import LISTENER
from stablecp.numerics.solvers import Objective
from stablecp.ranking.bands import Near
from stablecp.ranking.questions import Question

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning:stablecp"),
    pytest.mark.filterwarnings("error:.*(Newton|refit).*:sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:lbfgs failed", "ignore:The number of unique classes"),
]


def certify(X, y, C=1.0, fit_intercept=True):
    return certify_logistic(LogisticRegression(C=C, fit_intercept=fit_intercept), X, y)[1]


def masses(certificate, X_new, refine, ranks=()):
    fit = certificate.fit
    z = np.tile(np.arange(len(fit.basis)), (len(X_new), 1))
    return certificate.masses(X_new, z, Question.marginal(len(fit.scores), ranks, refine=refine))


def sets_of(certificate, X_new, ranks, refine):
    needs = len(certificate.fit.scores) + 1 - np.array(ranks)
    return masses(certificate, X_new, refine, sorted(ranks))[1][..., None] >= needs


def with_row(objective, row, label):
    loss, design, penalty = objective
    grown = SoftmaxLoss(np.append(loss.labels, label), len(loss.basis))
    return Objective(grown, np.vstack([design, row]), penalty)


def intercept_only(penalty):
    loss = SoftmaxLoss((np.arange(500) >= 495).astype(int), 2)
    return Objective(loss, np.full((500, 1), 500**-0.5), np.array([penalty]))


def check(X, y, X_new, C=1.0, fit_intercept=True):
    """Compare counts and sets with refits. Give the number of labels that have a near tie."""
    certificate, n = certify(X, y, C, fit_intercept), len(X)
    above, exact, nearly = refit_counts(X, y, X_new, C, fit_intercept)
    ranks = [int(np.ceil(level * n)) for level in (0.9, 0.5, 1.0, 0.8)]
    needs = n + 1 - np.array(ranks)
    for refine in (False, True):
        lower, upper = masses(certificate, X_new, refine)
        sets = sets_of(certificate, X_new, ranks, refine)
        assert np.all(lower <= exact) and np.all(exact <= upper)
        assert np.all(sets >= (exact[..., None] >= needs))
    assert np.all(lower >= above) and np.all(upper <= nearly)
    assert np.all(sets <= (nearly[..., None] >= needs))
    return np.count_nonzero(above != nearly)


def blobs(rng, n, p, n_classes, spread=1.0):
    y = np.append(np.arange(n_classes), rng.integers(n_classes, size=n - n_classes))
    return spread * rng.normal(size=(n_classes, p))[y] + rng.normal(size=(n, p)), y


def awkward_case(seed):
    rng = np.random.default_rng(seed)
    n, p, n_classes = rng.choice([5, 12, 40, 200]), rng.choice([1, 2, 5, 15]), rng.integers(2, 5)
    X, y = blobs(rng, n + 3, p, n_classes, spread=rng.choice([0, 1, 6]))
    match seed % 8:
        case 1:
            X *= 10.0 ** rng.uniform(-3, 3, size=p)
        case 2:
            X = np.column_stack([X, X[:, 0], X.sum(axis=1), np.ones(len(X))])
        case 3:
            X = np.round(X / 2)
        case 4:
            X[n:] = X[:3]
        case 5:
            X[[n - 1, -1]] *= 100
        case 6:
            X = np.column_stack([X, np.arange(len(X)) > n])
        case 7:
            y = np.where(np.arange(len(y)) == 0, 0, np.maximum(y, 1))
    return X[:n], y[:n], X[n:], 10.0 ** rng.uniform(-2, 2), bool(rng.random() < 0.75)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_brute_force_is_scikit_learns_model(n_classes, fit_intercept):
    X, y = blobs(np.random.default_rng(0), 60, 3, n_classes)
    model = LogisticRegression(C=0.3, fit_intercept=fit_intercept, solver="newton-cg", tol=1e-10)
    own = model.fit(X, y).predict_proba(X)[np.arange(60), y]
    scores = log_odds(fit_logits(X, y, 0.3, fit_intercept)[0], y)
    np.testing.assert_allclose(scores, np.log((1 - own) / own), atol=1e-6)


@pytest.mark.parametrize("seed", range(48))
def test_awkward_data_match_refits(seed):
    check(*awkward_case(seed))


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize(
    ("name", "n", "m"), [("breast_cancer", 400, 6), ("ionosphere", 250, 6), ("vehicle", 300, 2)]
)
def test_real_data_match_refits(load, name, n, m, scaled, C):
    X, y = load(name)
    X, y = scale(X) if scaled else X.to_numpy(float), y.to_numpy()
    assert check(X[:n], y[:n], X[n : n + m], C) == 0


@pytest.mark.parametrize("C", [0.01, 100])
def test_digits_match_refits(load, C):
    X, y = load("digits")
    X, y = X.to_numpy(float)[:, ::2], y.to_numpy()
    assert check(X[:120], y[:120], X[120:121], C) == 0


@pytest.mark.parametrize(("seed", "C"), [(585, 70), (769, 1e4), (785, 1e6), (817, 1e6), (9, 1e-8)])
def test_extreme_penalties_match_refits(seed, C):
    X, y, X_new, _, fit_intercept = awkward_case(seed)
    check(X, y, X_new, C, fit_intercept)


@pytest.mark.parametrize("seed", [705, 708, 711])
def test_rows_far_outside_the_data_match_refits(seed):
    X, y, X_new, C, fit_intercept = awkward_case(seed)
    check(X, y, 1e5 * X_new, C, fit_intercept)


def test_a_refit_that_fails_keeps_its_label_and_warns(monkeypatch):
    monkeypatch.setattr(
        logistic_refinement, "descend", lambda r, *a, rounds: np.arange(len(r.rows))
    )
    monkeypatch.setattr(logistic_refinement, "minimise_softmax", lambda objective: np.zeros((1, 7)))
    X, y = blobs(np.random.default_rng(8), 21, 5, 2, spread=3)
    certificate = certify(X[:20], y[:20], C=100)
    with pytest.warns(ConvergenceWarning, match="working precision"):
        assert sets_of(certificate, X[20:], [18], refine=True).all()


def test_stragglers_alone_are_exact(monkeypatch):
    descend = logistic_refinement.descend
    monkeypatch.setattr(logistic_refinement, "descend", lambda *a, rounds: descend(*a, rounds=1))
    for seed in range(100, 108):
        check(*awkward_case(seed))


def test_tied_probabilities_all_count():
    X, y = np.ones((9, 2)), np.array(list("aaaaabbbb"))
    _, upper = masses(certify(X, y), X[:1], refine=True)
    assert upper.tolist() == [[9, 9]]


def test_a_copy_of_a_row_ties_with_it_in_shifted_and_raw_columns():
    X, y = blobs(np.random.default_rng(1), 50, 4, 3)
    raw = X * [1e-3, 1, 1e2, 1e4] + 1e6
    lower, upper = masses(certify(raw, y, C=10), raw, refine=True)
    assert np.array_equal(upper - lower, np.eye(3)[y])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_one_fit_bounds_hold_and_are_nearly_reached(n_classes):
    X, y = blobs(np.random.default_rng(2), 1510, 2, n_classes, spread=0.7)
    X, y, X_new = X[:1500], np.sort(y[:1500]), X[1500:]
    certificate = certify(X, y)
    fit = certificate.fit
    new = candidates(fit, certificate.whitened.embed_whole(X_new), np.arange(n_classes))
    moved = np.abs(refit_scores(X, y, X_new, 1.0)[..., :-1] - fit.scores)
    used = moved / (new.radius[..., None] * fit.sensitivity)
    assert (0.97 if n_classes == 2 else 0.6) < used.max() <= 1


def test_the_radius_and_first_order_error_are_reached_where_all_rows_fade_alike():
    problem = intercept_only(penalty=0.0)
    optimum = minimise_softmax(problem)
    for shift, fades in [(-6, True), (6, False)]:
        point = Curvature(problem, optimum + shift)
        move, pull = -shift / point.root[0, 0], np.array(point.residual)
        radius = escape_radius(pull, point.rate)
        point.residual = 0.0
        multiple, error = first_order(point, pull, radius, np.zeros(()))
        assert 0.95 * radius * fades < abs(move) <= radius
        assert 0.95 * error * fades < abs(move + multiple * point.gradient[0]) <= error


@pytest.mark.parametrize("seed", range(24))
def test_counts_are_bounded_at_any_point_on_the_way(seed):
    X, y, X_new, C, fit_intercept = awkward_case(seed)
    certificate, rng = certify(X, y, C, fit_intercept), np.random.default_rng(seed)
    fit, (inside, extra) = certificate.fit, certificate.whitened.embed(X_new[:1])
    row = np.column_stack([inside, np.sqrt(extra)])
    exact = refit_counts(X, y, X_new[:1], C, fit_intercept)[1][0, 0]
    optimum = minimise_softmax(with_row(fit.objective, row, 0), fit.beta)
    move = np.linalg.solve(fit.root.T, (optimum - fit.beta).ravel())
    moves = move + rng.normal(size=(300, len(move))) * 10 ** rng.uniform(-6, 0.5, (300, 1))
    refits = SoftmaxRefits(TrialBounds(fit), row.repeat(300, axis=0), np.zeros(300, dtype=int))
    bounds = refits.evaluate(moves)[1]
    lower, upper = bounds.masses(Question.marginal(len(X)))
    assert np.all((lower <= exact) & (exact <= upper))
    scores = refit_scores(X, y, X_new[:1], C, fit_intercept)[0, 0]
    assert np.all(np.abs(bounds.scores - scores[:-1]) <= bounds.errors + 1e-9)
    assert np.all(np.abs(bounds.own - scores[-1]) <= bounds.own_errors + 1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_the_first_order_move_is_within_its_error(seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(rng, 204, 1 + seed % 2, 2 + seed % 3, spread=0.5)
    certificate = certify(X[:200], y[:200])
    fit, rows = certificate.fit, certificate.whitened.embed_whole(2 * X[200:])
    new = candidates(fit, rows, np.arange(len(fit.basis)))
    for at in zip(*np.nonzero(np.isfinite(new.radius)), strict=True):
        grown = with_row(fit.objective, rows[at[0]], at[1])
        pull = fit.root @ grown.gradient(fit.beta).ravel()
        move = np.linalg.solve(fit.root.T, (minimise_softmax(grown, fit.beta) - fit.beta).ravel())
        multiple, error = first_order(
            fit, new.pull[at], new.radius[at], new.sensitivity[at] ** 2 / 4
        )
        assert np.linalg.norm(pull) == pytest.approx(new.pull[at], rel=1e-6)
        assert np.linalg.norm(move + multiple * pull) <= error


@pytest.mark.parametrize(("fit_intercept", "C"), [(True, 1e-3), (False, 1e-3), (True, 10)])
def test_the_penalty_bound_holds_and_is_nearly_reached(fit_intercept, C):
    rng = np.random.default_rng(3)
    X, y = blobs(rng, 40, 1, 2)
    fit = certify(X, y, C, fit_intercept).fit
    bounds, shape = TrialBounds(fit), fit.beta.shape
    beta = fit.beta + rng.normal(size=(400, *shape)) * 10 ** rng.uniform(-6, 1, (400, 1, 1))
    terms = bounds.evaluate(fit.basis @ beta)
    gradient = np.array([fit.objective.gradient(point) for point in beta])
    error, shift = bounds.by_penalty(fit.basis @ beta, gradient, terms.loss)
    used = np.abs(terms.scores - fit.scores) / (error[:, None] * (bounds.norms + shift[:, None]))
    assert (0.7 if C < 1 else 0) < used.max() <= 1


def test_refinement_allows_for_curvature_lost_since_the_fit():
    problem = intercept_only(penalty=1e-6)
    optimum = minimise_softmax(with_row(problem, problem.design[0], 0))
    fit = Curvature(problem, 0.7 * optimum)
    moves = (optimum - fit.beta + np.linspace(-3, 3, 20)[:, None]) / fit.root
    refits = SoftmaxRefits(TrialBounds(fit), problem.design[:20], np.zeros(20, dtype=int))
    bounds, exact = refits.evaluate(moves)[1], problem.loss.terms(problem.outputs(optimum)).scores
    assert 0.8 < (np.abs(bounds.scores - exact) / bounds.errors).max() <= 1


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_trials_hessian_keeps_the_share_that_is_claimed(n_classes):
    rng = np.random.default_rng(11)
    fit = certify(*blobs(rng, 100, 2, n_classes), C=100).fit
    moves = rng.normal(size=(200, fit.beta.size)) * 10 ** rng.uniform(-2, 0.5, (200, 1))
    beta = fit.beta + (moves @ fit.root).reshape(-1, *fit.beta.shape)
    hessians = [fit.root @ fit.objective.hessian(point) @ fit.root.T for point in beta]
    used = (
        -np.log(np.linalg.eigvalsh(hessians)[:, 0])
        / TrialBounds(fit).evaluate(fit.basis @ beta).fading
    )
    assert 0.3 < used.max() <= 1


@pytest.mark.parametrize("spread", [0.3, 3])
def test_single_precision_is_within_its_allowance(spread):
    rng = np.random.default_rng(18)
    fit = certify(*blobs(rng, 200, 3, 8, spread)).fit
    bounds, coef = TrialBounds(fit), fit.basis @ (fit.beta + rng.normal(size=(20, *fit.beta.shape)))
    rough, exact = bounds.evaluate(coef, rough=True), bounds.evaluate(coef)
    assert 0.02 < (np.abs(rough.scores - exact.scores) / rough.error[:, None]).max() <= 1
    assert np.all(
        np.linalg.norm(rough.gradient - exact.gradient, axis=(1, 2)) <= rough.gradient_error
    )
    assert np.all(rough.fading >= exact.fading) and np.all(rough.loss >= exact.loss)
    assert np.linalg.norm(fit.root, 2) <= fit.most_sensitivity / np.sqrt(2)
    assert np.array_equal(
        bounds.evaluate(1e3 * coef, True).scores, bounds.evaluate(1e3 * coef).scores
    )


def test_the_intercept_bound_covers_an_intercept_that_trades_against_the_slopes():
    X, y = blobs(np.random.default_rng(9), 200, 1, 2)
    X[:, 0], y = np.linspace(0, 10, 200), np.where(np.arange(200) < 170, 0, y)
    fit = certify(X, y, C=0.02).fit
    needed = np.linalg.norm(fit.root[:, 0]) / np.sqrt(200)
    assert 0.5 < needed / TrialBounds(fit).intercept_bound(fit.basis @ fit.beta[None])[0] <= 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_first_order_scores_are_within_their_errors(monkeypatch, n_classes):
    X, y = blobs(np.random.default_rng(10), 410, 2, n_classes, spread=0)
    X, y, X_new = X[:400], np.sort(y[:400]), X[400:]
    certificate, spy = certify(X, y), Mock(wraps=logistic.mass_bounds)
    monkeypatch.setattr(logistic, "mass_bounds", spy)
    everyone = Near(np.arange(400), 0, None)
    certificate.selector = Mock(near=lambda reach, *_: [(np.arange(len(reach)), everyone)])
    masses(certificate, X_new, refine=False)
    low, high = np.concatenate(spy.call_args.args[1:], axis=2)
    exact = refit_scores(X, y, X_new, 1.0).reshape(-1, 401)
    assert np.all((low <= exact) & (exact <= high))


def test_one_fit_decides_nearly_every_label_of_a_large_sample():
    X, y = blobs(np.random.default_rng(4), 25_000, 10, 2, spread=0.3)
    certificate = certify(X[:20_000], y[:20_000])
    quick, exact = (sets_of(certificate, X[20_000:], [18_001], refine) for refine in (False, True))
    assert np.all(quick >= exact) and np.count_nonzero(quick != exact) <= 2
    assert exact[np.arange(5000), y[20_000:], 0].mean() == pytest.approx(0.9, abs=0.015)


def test_batches_and_pickling_change_nothing():
    X, y = blobs(np.random.default_rng(5), 900, 3, 3)
    certificate = certify(X[:300], y[:300])
    copy = pickle.loads(pickle.dumps(certificate))
    for refine in (False, True):
        parts = [sets_of(copy, part, [271, 200], refine) for part in np.array_split(X[300:], 7)]
        assert np.array_equal(np.vstack(parts), sets_of(certificate, X[300:], [271, 200], refine))
    assert np.shape(masses(certificate, X[:0], True)) == (2, 0, 3)


def test_refinement_works_in_bounded_memory():
    X, y = blobs(np.random.default_rng(6), 3600, 8, 3)
    certificate = certify(X[:3000], y[:3000])
    tracemalloc.start()
    masses(certificate, X[3000:], refine=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"class_weight": "balanced"}, "class_weight"),
        ({"penalty": "l1"}, "penalty='l1'"),
        ({"penalty": None}, "penalty=None"),
        ({"penalty": "elasticnet", "l1_ratio": 0.5}, "l1_ratio"),
        ({"penalty": "deprecated", "l1_ratio": 1}, "l1_ratio"),
        ({"C": np.inf}, "C=inf"),
        ({"solver": "liblinear"}, "liblinear"),
        ({"multi_class": "ovr"}, "multi_class"),
        ({}, None),
        ({"penalty": "l2", "l1_ratio": None, "solver": "saga"}, None),
        ({"solver": "liblinear", "fit_intercept": False}, None),
    ],
)
def test_options_without_a_proof_are_named(options, named):
    model = LogisticRegression()
    vars(model).update(options)  # Each version of scikit-learn takes only some of these.
    objection = logistic_objection(model)
    assert objection is None if named is None else named in objection


def test_too_many_coefficients_are_refused():
    X, y = blobs(np.random.default_rng(7), 200, 120, 40)
    with pytest.raises(ValueError, match="4,719 free coefficients.*PCA"):
        certify(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_radius_for_a_chunk_agrees_with_the_exact_counts(n_classes):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(1500, 2)), rng.normal(size=(1500, 2))
    y = (X @ rng.normal(size=(2, n_classes)) + rng.gumbel(size=(1500, n_classes))).argmax(axis=1)
    certificate = certify(X, y)
    fit, rows, ranks = certificate.fit, certificate.whitened.embed_whole(new), [751, 1351]
    question = Question.marginal(1500, ranks)
    bounds, typical = certificate.by_one_radius(rows, np.arange(n_classes), question)
    sets, clear = question.keeps(bounds[1]), typical & ~question.undecided(*bounds).any(axis=1)
    exact = masses(certificate, new, True)[1][..., None] > 1500 - np.array(ranks)
    assert 0.2 < clear.mean() < 1
    assert np.array_equal(sets[clear], exact[clear])
    assert np.array_equal(sets_of(certificate, new, ranks, True), exact)
    directions = rng.normal(size=(2000, rows.shape[1]))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    assert 0.7 < np.sqrt(fit.gaps(directions).max()) / fit.most_sensitivity <= 1


@pytest.mark.parametrize("seed", range(200, 208))
def test_every_guarantee_matches_refits(seed):
    X, y, X_new, C, fit_intercept = awkward_case(seed)
    scores = refit_scores(X, y, X_new, C, fit_intercept)
    positions = np.unique(y, return_inverse=True)[1]
    check_guarantees(certify(X, y, C, fit_intercept), X_new, positions, scores, seed)


@pytest.mark.parametrize(
    ("n", "p", "n_classes", "m"), [(1500, 2, 2, 40), (900, 2, 3, 15), (90, 13, 13, 1)]
)
def test_every_guarantee_matches_refits_with_many_rows_or_classes(n, p, n_classes, m):
    X, y = blobs(np.random.default_rng(12), n + m, p, n_classes, spread=0.6)
    scores = refit_scores(X[:n], y[:n], X[n:], 1.0)
    check_guarantees(certify(X[:n], y[:n]), X[n:], y[:n], scores)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("span", [3e16, 1e12])
def test_a_time_column_in_nanoseconds_is_exact(n_classes, span):
    rng = np.random.default_rng(13)
    X, y = blobs(rng, 124, 2, n_classes)
    X = np.column_stack([X, 1.7e18 + span * (rng.random(124) + 0.2 * y)])
    fitted, certificate = certify_logistic(LogisticRegression(), X[:120], y[:120])
    # In these units the column's penalty is still far below rounding.
    plain = (X - [0, 0, 1.7e18]) * [1, 1, 1e7 / span]
    _, exact, _ = refit_counts(plain[:120], y[:120], plain[120:], 1.0)
    assert np.array_equal(masses(certificate, X[120:], refine=True), [exact, exact])
    scores = log_odds(fit_logits(plain[:120], y[:120], 1.0)[0], y[:120])
    own = fitted.predict_proba(X[:120])[np.arange(120), y[:120]]
    np.testing.assert_allclose(np.log((1 - own) / own), scores, atol=1e-6)


def test_a_fit_lost_to_rounding_names_its_column_and_the_remedy_works():
    rng = np.random.default_rng(14)
    X, y = blobs(rng, 60, 2, 3, spread=0.3)
    X = np.column_stack([X, 1.7e18 + 1e16 * (rng.random(60) + 2 * (y == 0))])
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(ValueError, match="position 2.*StandardScaler"),
    ):
        certify(X, y)
    X = StandardScaler().fit_transform(X)
    assert check(X, y, X[:2] + 0.1) == 0


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_predictions_come_from_the_optimum_whatever_the_solver(n_classes, fit_intercept):
    X, y = blobs(np.random.default_rng(15), 80, 3, n_classes)
    X, y = X * [1, 30, 0.1] + 3, np.array(list("abc"))[y]
    options = {"C": 0.5, "fit_intercept": fit_intercept}
    tight = LogisticRegression(solver="newton-cg", tol=1e-12, **options).fit(X, y)
    loose = LogisticRegression(max_iter=1, **options)
    for fitted in certify_logistic(loose, X, y)[0], fit_logistic(loose, X, y):
        fitted = pickle.loads(pickle.dumps(fitted))
        np.testing.assert_allclose(fitted.coef_, tight.coef_, atol=1e-6)
        np.testing.assert_allclose(fitted.intercept_, tight.intercept_, atol=1e-6)
        np.testing.assert_allclose(
            fitted.decision_function(X), tight.decision_function(X), atol=1e-6
        )
        np.testing.assert_allclose(fitted.predict_proba(X), tight.predict_proba(X), atol=1e-6)
        assert np.array_equal(fitted.predict(X), tight.predict(X))
    assert not hasattr(loose, "coef_")


@pytest.mark.parametrize(
    "options", [{"C": -1}, {"C": "1"}, {"solver": "nope"}, {"tol": -1}, {"fit_intercept": "no"}]
)
def test_invalid_options_are_named(options):
    X, y = blobs(np.random.default_rng(16), 20, 2, 2)
    with pytest.raises(ValueError, match=next(iter(options))):
        certify_logistic(LogisticRegression(**options), X, y)
    with pytest.raises(ValueError, match="one class"):
        certify(X, 0 * y)


def test_many_classes_report_progress_while_refitting():
    X, y = blobs(np.random.default_rng(17), 301, 2, 100)
    certificate, listener = certify(X[:300], y[:300]), Mock()
    token = LISTENER.set(listener)
    masses(certificate, X[300:], True, [271])
    LISTENER.reset(token)
    assert listener.call_count >= 100
