import pickle
import tracemalloc
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from brute_one_hot import refit_scores
from label_checks import check_guarantees
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.utils.estimator_checks import check_estimator

from stablecp.families.least_squares.tuned import rbf_inputs
from stablecp.families.one_hot import refits as one_hot_refits
from stablecp.families.one_hot.certificate import OneHotCertificate
from stablecp.families.one_hot.family import certify_one_hot
from stablecp.families.one_hot.model import OneHotFits, OneHotRidge, class_probabilities
from stablecp.numerics.spectral import GramSpectrum, LinearSpectrum
from stablecp.ranking.calibration import Calibration
from stablecp.ranking.questions import Question, Score

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:stablecp")
ALPHAS, GAMMAS = np.logspace(-2, 2, 5), (0.05, 0.5)


def linear(A, B):
    return A @ B.T


def rbf(gamma, A, B):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def kernel_inputs(X, X_new):
    return [X_new, *rbf_inputs(X, GAMMAS, X_new)]


def kernel_certificate(X, y, n_classes, alphas=ALPHAS):
    distances = cdist(X, X, "sqeuclidean")
    spectra = [
        LinearSpectrum(X, True),
        *(GramSpectrum(np.expm1(-gamma * distances)) for gamma in GAMMAS),
    ]
    return OneHotCertificate(OneHotFits(spectra, y, n_classes, alphas), partial(kernel_inputs, X))


def blobs(rng, n, p, n_classes, spread=1.0):
    y = rng.integers(n_classes, size=n)
    return spread * rng.normal(size=(n_classes, p))[y] + rng.normal(size=(n, p)), y


def awkward_case(seed):
    rng = np.random.default_rng(seed)
    n, p, n_classes = rng.choice([3, 9, 25, 50]), rng.choice([1, 3, 30]), rng.choice([2, 3, 10])
    X, y = blobs(rng, n + 3, p, n_classes, spread=rng.choice([0, 1, 4]))
    X /= np.sqrt(p)
    match seed % 6:
        case 1:
            X = np.column_stack([X, X[:, 0], np.ones(len(X))])
        case 2:
            X = np.round(X)
        case 3:
            X[n:] = X[:3]
        case 4:
            X[[n - 1, -1]] *= 30
        case 5:
            X = np.column_stack([X, np.arange(len(X)) > n, np.arange(len(X)) == 0])
    return X[:n], y[:n], X[n:], n_classes


def every_class(certificate, X_new, n_classes, question):
    return certificate.masses(X_new, np.tile(np.arange(n_classes), (len(X_new), 1)), question)


@pytest.mark.parametrize("seed", range(24))
def test_explicit_columns_match_refits(seed):
    X, y, X_new, n_classes = awkward_case(seed)
    _, certificate = certify_one_hot(OneHotRidge(ALPHAS, classes=range(n_classes)), X, y)
    scores = refit_scores([linear], X, y, X_new, n_classes, ALPHAS)
    check_guarantees(certificate, X_new, y, scores, seed)


@pytest.mark.parametrize("seed", range(24, 48))
def test_a_choice_among_kernels_matches_refits(seed):
    X, y, X_new, n_classes = awkward_case(seed)
    kernels = [linear, *(partial(rbf, gamma) for gamma in GAMMAS)]
    scores = refit_scores(kernels, X, y, X_new, n_classes, ALPHAS)
    check_guarantees(kernel_certificate(X, y, n_classes), X_new, y, scores, seed)


def test_many_rows_match_refits():
    X, y = blobs(np.random.default_rng(0), 306, 2, 3)
    _, certificate = certify_one_hot(OneHotRidge([1.0]), X[:300], y[:300])
    scores = refit_scores([linear], X[:300], y[:300], X[300:], 3, [1.0])
    check_guarantees(certificate, X[300:], y[:300], scores)


@pytest.mark.parametrize("alpha", [1e-6, 1e-2, 10])
@pytest.mark.parametrize("seed", range(6))
def test_each_bound_on_the_scores_holds(seed, alpha):
    X, y, X_new, n_classes = awkward_case(seed)
    _, certificate = certify_one_hot(OneHotRidge([alpha], classes=range(n_classes)), X, y)
    ((refits, rows, _),) = certificate.winners(X_new, 3)
    scores = refit_scores([linear], X, y, X_new, n_classes, [alpha])
    old, classes = np.arange(len(X)), np.arange(n_classes)
    moved = one_hot_refits.MovedOneHot(refits, classes, rows, old)
    by_reach = np.stack([refits.training.score_ranges(Score(), at) for at in refits.reach], axis=1)
    error = 1e-12 / alpha * (1 + np.abs(scores)) * np.abs(X).max() ** 2  # of the brute force
    low, high = scores + error, scores - error
    for bounds in moved.exact(rows, old), moved.bounds[:, :, None], by_reach[:, :, None]:
        assert np.all(bounds[0] <= low[..., :-1]) and np.all(high[..., :-1] <= bounds[1])


@pytest.mark.parametrize("size", [1, 1000])
def test_replacing_a_term_loses_no_accuracy(size):
    rng = np.random.default_rng(0)
    logits, rise = size * rng.normal(size=(3, 4, 9)), size * rng.normal(size=(3, 1, 9))
    raised = logits[:, None] + np.eye(4)[:, :, None] * rise[:, None]
    found = one_hot_refits.log_sum_raised(logits, rise, np.arange(4))
    np.testing.assert_allclose(found, logsumexp(raised, axis=2), rtol=1e-12)


def test_fits_that_tie_give_bounds_that_hold_each():
    X, y = blobs(np.random.default_rng(1), 45, 2, 3)
    X, y, X_new = X[:40], y[:40], X[40:]
    fits = OneHotFits([LinearSpectrum(X, True)], y, 3, [1.0, 100.0])
    for fit in fits.fits:
        fit.determinant, fit.minimum = 1.0, 1e30  # No row can tell them apart.
        fit.precision = 0.0
    X_new = np.vstack([X_new, X.mean(axis=0)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stablecp.families.one_hot.certificate.criterion_error", lambda fit: 0.1)
        lower, upper = every_class(OneHotCertificate(fits), X_new, 3, Question.marginal(40))
    scores = np.array([refit_scores([linear], X, y, X_new, 3, [alpha]) for alpha in (1.0, 100.0)])
    masses = (scores[..., :-1] >= scores[..., -1:]).sum(axis=-1)
    assert np.array_equal([lower, upper], np.sort(masses, axis=0)) and (lower < upper).any()


def test_probabilities_come_from_the_chosen_fit():
    X, y = blobs(np.random.default_rng(2), 70, 3, 4)
    X, y, X_new = X[:60], y[:60], X[60:]
    fitted, certificate = certify_one_hot(OneHotRidge(), X, np.array(list("abcd"))[y])
    np.testing.assert_allclose(fitted.predict_proba(X_new), certificate.predict_proba(X_new))
    assert b"Spectrum" not in pickle.dumps(fitted)
    certificate = kernel_certificate(X, (X[:, 0] * X[:, 1] > 0).astype(int), 2)
    best = certificate.fits.best
    gram, cross = (rbf(GAMMAS[best.index - 1], rows, X) for rows in (X, X_new))
    outputs = (cross - gram.mean(axis=0)) @ best.dual_coef + best.offset
    np.testing.assert_allclose(class_probabilities(outputs), certificate.predict_proba(X_new))


def test_batches_pickling_and_changed_rows_change_nothing():
    X, y = blobs(np.random.default_rng(3), 500, 3, 5)
    certificate, X_new = kernel_certificate(X[:100], y[:100], 5), X[100:]
    whole = every_class(certificate, X_new, 5, Question.marginal(100))
    copy, buffer = pickle.loads(pickle.dumps(certificate)), np.empty((100, 3))
    for start in range(0, 400, 100):
        buffer[:] = X_new[start : start + 100]
        part = every_class(copy, buffer, 5, Question.marginal(100))
        assert np.array_equal(part, np.array(whole)[:, start : start + 100])


def test_a_call_for_each_class_projects_the_rows_once():
    X, y = blobs(np.random.default_rng(4), 220, 3, 6)
    certificate = kernel_certificate(X[:200], y[:200], 6)
    certificate.inputs = Mock(wraps=certificate.inputs)
    for label in range(6):
        question = Question(Calibration(y[:200] == label), Score(), np.array([10]))
        certificate.masses(X[200:], np.full((20, 1), label), question)
    assert certificate.inputs.call_count == 1


def test_a_large_sample_scores_few_rows_in_bounded_memory(monkeypatch):
    X, y = blobs(np.random.default_rng(5), 52_000, 5, 20)
    _, certificate = certify_one_hot(OneHotRidge(), X[:50_000], y[:50_000])
    question = Question.marginal(50_000, [45_001])
    every_class(certificate, X[:5], 20, question)
    spy = Mock(wraps=one_hot_refits.log_sum_raised)
    monkeypatch.setattr(one_hot_refits, "log_sum_raised", spy)
    sets = question.keeps(every_class(certificate, X[50_000:], 20, question)[1])
    assert sets[np.arange(2000), y[50_000:]].mean() == pytest.approx(0.9, abs=0.02)
    assert sum(call.args[0][:, 0].size for call in spy.call_args_list) < 2000 * 50
    monkeypatch.undo()
    tracemalloc.start()
    every_class(certificate, X[50_000:50_010], 20, Question.marginal(50_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120e6


@pytest.mark.filterwarnings("ignore")
def test_the_model_passes_scikit_learns_checks():
    check_estimator(OneHotRidge())
