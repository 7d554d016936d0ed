"""Compares a classifier's certificate with the scores of refits, under every guarantee."""

import numpy as np

from stablecp.ranking.calibration import Calibration
from stablecp.ranking.questions import Question, Score

LEVELS = [0.5, 0.8, 0.9]


def guarantees(y, n_classes, rng):
    """Yield the training rows' flags or weights, each with the classes that it is asked about."""
    n, everyone = len(y), np.arange(n_classes)
    segment, ratios = rng.random(n) < 0.6, rng.lognormal(size=n)
    for weights in np.ones(n, dtype=bool), segment, ratios, segment * ratios:
        yield weights, everyone
    for label in everyone[:3]:
        yield y == label, everyone[[label]]
        yield (y == label) * segment * ratios, everyone[[label]]


def check_guarantees(certificate, X_new, y, scores, seed=0, near=1e-6):
    """Check masses and sets against `scores`, shape (m, K, n + 1), with the new row's last.

    Scores within `near` of the new row's may count or not, but exact ties must.
    """
    rng, (m, n_classes) = np.random.default_rng(seed), scores.shape[:2]
    ahead = (scores[..., :-1] - scores[..., -1:]) / (1 + np.abs(scores[..., -1:]))
    for weights, classes in guarantees(y, n_classes, rng):
        if not weights.any():
            continue
        calibration, z = Calibration(weights), np.tile(classes, (m, 1))
        total, own = weights.sum(), np.ones(m) if weights.dtype == bool else rng.lognormal(size=m)
        above, exact, nearly = (
            (ahead[:, classes] >= margin) @ (1.0 * weights) for margin in (near, -1e-12, -near)
        )
        rounding = 1e-11 * total
        possible = [level for level in LEVELS if level * (total + own.max()) <= total]
        for levels in [], possible[int(rng.integers(3)) :]:
            for refine in False, True:
                ranks = calibration.ranks(levels, own)
                question = Question(calibration, Score(), ranks, refine=refine)
                lower, upper = certificate.masses(X_new, z, question)
                assert np.all(lower <= exact + rounding) and np.all(exact <= upper + rounding)
            if not levels:
                assert np.all(lower >= above - rounding) and np.all(upper <= nearly + rounding)
                continue
            least, most = (
                ((mass.T + own) / (total + own)).T[..., None] for mass in (exact, nearly)
            )
            alphas = 1 - np.array(levels) + 1e-12
            assert np.all(question.keeps(upper) >= (least > alphas))
            assert np.all(question.keeps(upper) <= (most > alphas))
