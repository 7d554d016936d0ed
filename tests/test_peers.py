"""Split and cross conformal give what MAPIE and crepes do, from the same models and split."""

import numpy as np
import pytest
from crepes import WrapClassifier, WrapRegressor
from crepes.extras import DifficultyEstimator, MondrianCategorizer
from mapie import classification, regression
from mapie.conformity_scores import GammaConformityScore
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor, LogisticRegression
from sklearn.model_selection import KFold

from stablecp.estimators.cross import CrossConformalClassifier, CrossConformalRegressor
from stablecp.estimators.pair import QuantilePair
from stablecp.estimators.split import SplitConformalClassifier, SplitConformalRegressor

rng = np.random.default_rng(0)
ROWS = np.column_stack([rng.uniform(size=(703, 2)), rng.integers(3, size=703)])
PRICES = np.exp(ROWS.sum(axis=1) / 2 + rng.normal(size=703) / 4)
CLASSES = np.digitize(PRICES, [2.2, 3.5])
FIT, HELD, NEW = slice(300), slice(300, 603), ROWS[603:]
MODEL = GammaRegressor(alpha=0.01).fit(ROWS[FIT], PRICES[FIT])


def segment(X):
    return X[:, 2]


def split(model=MODEL, **options):
    return SplitConformalRegressor(FrozenEstimator(model), **options).fit(ROWS[HELD], PRICES[HELD])


@pytest.mark.parametrize("symmetric", [True, False])
def test_relative_is_the_gamma_score(symmetric):
    score = GammaConformityScore(sym=symmetric)
    theirs = regression.SplitConformalRegressor(MODEL, conformity_score=score)
    expected = theirs.conformalize(ROWS[HELD], PRICES[HELD]).predict_interval(NEW)[1][..., 0]
    ours = split(conformity_score="relative")
    found = ours.predict_interval(NEW) if symmetric else ours.predict_quantiles(NEW, [0.05, 0.95])
    np.testing.assert_allclose(found, expected)


def test_relative_is_the_gamma_score_in_cv_plus():
    model, score = GammaRegressor(alpha=0.01), GammaConformityScore(sym=True)
    theirs = regression.CrossConformalRegressor(model, conformity_score=score, cv=KFold(4))
    expected = theirs.fit_conformalize(ROWS[HELD], PRICES[HELD]).predict_interval(NEW)[1][..., 0]
    ours = CrossConformalRegressor(model, conformity_score="relative", cv=KFold(4))
    np.testing.assert_allclose(ours.fit(ROWS[HELD], PRICES[HELD]).predict_interval(NEW), expected)


@pytest.mark.parametrize("symmetric", [True, False])
def test_a_pair_is_conformalized_quantile_regression(symmetric):
    models = [
        GradientBoostingRegressor(loss="quantile", alpha=share, n_estimators=15, random_state=0)
        for share in (0.05, 0.95, 0.5)
    ]
    models = [model.fit(ROWS[FIT], PRICES[FIT]) for model in models]
    theirs = regression.ConformalizedQuantileRegressor(models, prefit=True)
    theirs.conformalize(ROWS[HELD], PRICES[HELD])
    expected = theirs.predict_interval(NEW, symmetric_correction=symmetric)[1][..., 0]
    ours = split(QuantilePair(*models[:2]))
    found = ours.predict_interval(NEW) if symmetric else ours.predict_quantiles(NEW, [0.05, 0.95])
    np.testing.assert_allclose(found, expected)


def test_a_mondrian_categorizer_can_give_the_segments():
    bins, theirs = (
        MondrianCategorizer().fit(ROWS[FIT], f=MODEL.predict, no_bins=3),
        WrapRegressor(MODEL),
    )
    theirs.calibrate(ROWS[HELD], PRICES[HELD], mc=bins)
    found = split(by=bins.apply).predict_interval(NEW, 0.87)
    np.testing.assert_allclose(found, theirs.predict_int(NEW, confidence=0.87))


def test_noise_is_the_normalised_regressor():
    residuals = PRICES[FIT] - MODEL.predict(ROWS[FIT])
    difficulty, theirs = (
        DifficultyEstimator().fit(ROWS[FIT], residuals=residuals),
        WrapRegressor(MODEL),
    )
    theirs.calibrate(ROWS[HELD], PRICES[HELD], de=difficulty)
    found = split(noise=difficulty.apply).predict_interval(NEW)
    np.testing.assert_allclose(found, theirs.predict_int(NEW, confidence=0.9))


def test_segments_are_the_mondrian_regressor():
    theirs = WrapRegressor(MODEL)
    theirs.calibrate(ROWS[HELD], PRICES[HELD], mc=segment)
    found = split(by=2).predict_interval(NEW, 0.87)
    np.testing.assert_allclose(found, theirs.predict_int(NEW, confidence=0.87))


@pytest.mark.parametrize(
    "ours, theirs",
    [({}, {}), ({"by": 2}, {"mc": segment}), ({"per_class": True}, {"class_cond": True})],
)
def test_classes_agree_with_crepes_unsmoothed(ours, theirs):
    model = LogisticRegression().fit(ROWS[FIT], CLASSES[FIT])
    peer = WrapClassifier(model)
    peer.calibrate(ROWS[HELD], CLASSES[HELD], **theirs)
    ours = SplitConformalClassifier(FrozenEstimator(model), **ours).fit(ROWS[HELD], CLASSES[HELD])
    expected = peer.predict_p(NEW, smoothing=False)
    np.testing.assert_allclose(ours.predict_pvalue(NEW), expected)
    assert np.array_equal(ours.predict_set(NEW, 0.87), expected > 0.13)


def test_cross_conformal_sets_agree_with_mapie():
    theirs = classification.CrossConformalClassifier(LogisticRegression(), cv=KFold(5))
    theirs.fit_conformalize(ROWS[:299], CLASSES[:299])
    ours = CrossConformalClassifier(LogisticRegression(), cv=KFold(5)).fit(
        ROWS[:299], CLASSES[:299]
    )
    expected = theirs.predict_set(NEW, agg_scores="crossval")[1][..., 0]
    assert np.array_equal(ours.predict_set(NEW), expected)
