"""Full conformal prediction for least squares by refitting on all n + 1 rows.

A refit's residuals are `M @ labels` for a matrix M that depends on the rows alone, so one M
serves every candidate label.
"""

from fractions import Fraction

import numpy as np
from scipy.linalg import null_space


def ridge_matrix(X, alpha, intercept=True):
    """Give M for ridge, from a complete QR of the rows stacked on the penalty."""
    n, p = X.shape
    stacked = np.vstack([X - X.mean(axis=0) * intercept, np.sqrt(alpha) * np.eye(p)])
    if intercept:
        stacked = np.column_stack([np.arange(n + p) < n, stacked])
    rest = np.linalg.qr(stacked, mode="complete")[0][:n, stacked.shape[1] :]
    return rest @ rest.T


def kernel_matrix(gram, alpha):
    """Give M for kernel ridge with no intercept."""
    return alpha * np.linalg.inv(gram + alpha * np.eye(len(gram)))


def with_labels(y, z):
    return np.vstack([np.repeat(y[:, None], len(z), axis=1), z])


def weigher(studentized, side, weights, noise):
    """Give a `score` for the functions below that weighs rows. `noise` ends with the new row's.

    It compares signed squares and never divides, so it is exact on fractions and 0/0 ties.
    """

    def mass(residuals, shares):
        signed = {"both": abs(residuals), "upper": residuals, "lower": -residuals}[side]
        squares = signed * abs(signed)
        scales = np.array([*map(Fraction, noise)]) if shares.dtype == object else noise
        divisors = scales**2 * (shares if studentized else 1)
        return weights @ (squares[:-1] * divisors[-1] >= np.outer(divisors[:-1], squares[-1]))

    return mass


def counts(matrix, y, z, score):
    """Count the training rows that score at least as high as the new row, at each label."""
    if callable(score):
        return score(matrix @ with_labels(y, z), np.diag(matrix))
    scores = np.abs(matrix @ with_labels(y, z))
    if score == "studentized":
        scores /= np.sqrt(np.diag(matrix))[:, None]
    return np.count_nonzero(scores[:-1] >= scores[-1], axis=0)


def absolute_hull(matrix, y, need):
    """Give the hull under the absolute score, and whether the set has a gap, from all roots."""
    level, slope = matrix[:, :-1] @ y, matrix[:, -1]
    roots = [-(level[:-1] + s * level[-1]) / (slope[:-1] + s * slope[-1]) for s in (-1, 1)]
    roots = np.sort(np.concatenate(roots))
    probes = np.r_[2 * roots[0] - roots[-1], (roots[1:] + roots[:-1]) / 2, 2 * roots[-1] - roots[0]]
    cells = np.flatnonzero(counts(matrix, y, probes, "absolute") >= need)
    edges = np.r_[-np.inf, roots, np.inf]
    return edges[[cells[0], cells[-1] + 1]], bool((np.diff(cells) > 1).any())


def exact_counter(X, y, alpha, intercept, score):
    """Give the count as a function of the labels, in rational arithmetic, so ties are exact."""
    exact = np.vectorize(Fraction, otypes=[object])
    n, p = X.shape
    columns = [np.r_[X[:, j], np.arange(p) == j] for j in range(p)]
    columns += [np.r_[np.ones(n), np.zeros(p)]] * intercept
    weights = exact(np.r_[np.ones(n), np.full(p, float(alpha))])
    matrix, basis = exact(np.eye(n)), []
    for column in map(exact, columns):
        for other, dual in basis:
            column = column - other * (dual @ column)
        if size := (weights * column) @ column:
            basis.append((column, weights * column / size))
            matrix -= np.outer(column[:n], column[:n] / size)
    level, slope = matrix[:, :-1] @ exact(y), matrix[:, -1]
    shares = np.diag(matrix) if score == "studentized" else np.ones(n, dtype=object)

    def count(z):
        if callable(score):
            return score((level + slope * Fraction(z))[:, None], np.diag(matrix))[0]
        squares = (level + slope * Fraction(z)) ** 2
        return np.count_nonzero(squares[:-1] * shares[-1] >= squares[-1] * shares[:-1])

    return lambda labels: np.array([count(z) for z in labels])


def tuned_counter(matrices, criterion, y, score):
    """Give the count as a function of the labels, choosing the matrix anew for each."""

    def count(z):
        chosen, found = criterion(with_labels(y, z)).argmin(axis=0), np.empty(len(z))
        for index in np.unique(chosen):
            found[chosen == index] = counts(matrices[index], y, z[chosen == index], score)
        return found

    return count


def likelihood_counter(X, y, alphas, gammas, score):
    """Tune by marginal likelihood: a linear model, or RBF kernels if there are `gammas`."""
    contrasts = null_space(np.ones((1, len(X))))
    if gammas is None:
        vectors, singular, _ = np.linalg.svd(contrasts.T @ X)
        spectra = [(np.pad(singular**2, (0, len(vectors) - len(singular))), vectors)]
    else:
        distances = ((X[:, None] - X) ** 2).sum(axis=2)
        grams = [contrasts.T @ np.expm1(-gamma * distances) @ contrasts for gamma in gammas]
        spectra = [np.linalg.eigh(gram) for gram in grams]
    matrices, weights = [], []
    for values, vectors in spectra:
        basis = contrasts @ vectors
        for alpha in alphas:
            variances = 1 + values / alpha
            matrices.append(basis / variances @ basis.T)
            weights.append(np.exp(np.log(variances).mean()))
    matrices, weights = np.array(matrices), np.array(weights)[:, None]
    return tuned_counter(matrices, lambda Y: weights * (matrices @ Y * Y).sum(axis=1), y, score)


def leave_one_out_counter(X, y, alphas, intercept, score):
    """Tune by the leave-one-out squared error."""
    matrices = np.array([ridge_matrix(X, alpha, intercept) for alpha in alphas])
    left_out = matrices / np.diagonal(matrices, axis1=1, axis2=2)[:, :, None]
    return tuned_counter(matrices, lambda Y: ((left_out @ Y) ** 2).sum(axis=1), y, score)


def assert_hull(count, hull, need, centre, scale, accuracy=1e-8, points=30):
    """Assert that labels just inside `hull` are in the set, and that none outside it are."""
    finite = np.isfinite(hull)
    ends = np.where(finite, hull, centre + 1e7 * scale * np.sign(hull))
    width = np.abs(hull[finite] - centre).sum() + scale * (not finite.all())
    inward = np.array([1.0, -1.0]) * width
    assert (count(ends + accuracy * inward) >= need).all(), "an end is too far out"
    steps = np.r_[0, np.geomspace(1e-6, 1e4, points), np.linspace(0, 1, points)] + 1e-13
    for end, step in zip(ends[finite], inward[finite], strict=True):
        assert (count(end - step * steps) < need).all(), "part of the set is missed"
