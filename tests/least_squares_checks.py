"""Ways to ask a least-squares certificate, shared by the tests of that family."""

from stablecp.families.choices import Choices
from stablecp.families.least_squares.family import FAMILIES
from stablecp.ranking.questions import Question
from stablecp.wrappers.choices import UnionCertificate


def certify(model, X, y):
    """Give the fitted model and its certificate."""
    fitted, found = FAMILIES[type(model)].certify(model, X, y)
    return fitted, UnionCertificate(found) if isinstance(found, Choices) else found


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
