"""Ways to ask a least-squares certificate, shared by the tests of that family."""

import numpy as np

from stablecp.families.choices import Choices
from stablecp.families.least_squares.family import FAMILIES
from stablecp.ranking.questions import Question
from stablecp.wrappers.choices import UnionCertificate


def certify(model, X, y):
    """Give the fitted model and its certificate."""
    fitted, found = FAMILIES[type(model)].certify(model, X, y)
    return fitted, UnionCertificate(found) if isinstance(found, Choices) else found


def hard_problem(kind, rng):
    """Give small integers and their multiples, so that collinearity and ties are exact."""
    n, p = rng.integers(3, 13), 14 if kind == "wide" else 4
    X, y = rng.integers(-3, 4, size=(n + 3, p)).astype(float), rng.integers(-3, 4, size=n) * 1.0
    if kind == "one-hot":
        X = np.eye(7)[rng.integers(7, size=n + 3)]
    elif kind == "collinear":
        X[:-1, 2], X[:-2, 3] = X[:-1, 0] - X[:-1, 1], 0.1
    elif kind == "scaled":
        X *= 2.0 ** np.array([-27, 0, 13, 27])
    elif kind == "shifted":
        X[:, 2] = X[:, 0] + X[:, 1]
        X, y = X + 1e6, y + 1e8
    elif kind == "constant":
        y[:] = 0.1
    elif kind == "noiseless":
        y = X[:n] @ [1.0, 2, 0, -1]
    elif kind == "outlier":
        X[0, 0], X[-1, 0] = 1e6, 3e5
    X[1], y[1], X[n] = X[2], y[2], X[0]
    return X[:n], y, X[n:]


class Marginal:
    """A certificate that is asked two-sided questions with equal weights, under one score."""

    def __init__(self, model, X, y, score):
        self.fitted, self.certificate = certify(model, X, y)
        self.plain = Question.marginal(len(y), studentized=score == "studentized")

    def question(self, ranks=(), tol=None):
        return self.plain._replace(ranks=Question.marginal(1, ranks).ranks, tol=tol)

    def bracket(self, X, ranks, tol, window=None):
        return self.certificate.bracket(X, self.question(ranks, tol), window)

    def counts(self, X, z):
        return self.certificate.masses(X, z, self.plain)
