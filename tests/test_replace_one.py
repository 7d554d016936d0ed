import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor

from stablecp.core.stability import huber_bound, lad_bound, sgd_heuristic
from stablecp.estimators.replace_one import ReplaceOneConformalRegressor
from stablecp.families.clipped.model import HuberRidge
from stablecp.families.lad.model import LADRidge

MODELS = [LADRidge(3.0, fit_intercept=False), HuberRidge(3.0, delta=0.4, fit_intercept=False)]


def refitted(model, X, y, labels):
    """Give cvxpy's predictions at every row of X, for each label of the last."""
    coef, targets = cp.Variable(X.shape[1]), cp.Parameter(len(X))
    errors = targets - X @ coef
    loss = cp.huber(errors, model.delta) if hasattr(model, "delta") else cp.abs(errors)
    problem = cp.Problem(cp.Minimize(cp.sum(loss) + model.alpha * cp.sum_squares(coef)))
    predictions = []
    for label in labels:
        targets.value = np.append(y, label)
        problem.solve(solver=cp.CLARABEL)
        predictions.append(X @ coef.value)
    return np.array(predictions)


def draw(n, p):
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n + 1, p)) / np.sqrt(p)
    return X, X[:-1].sum(axis=1) + rng.standard_t(3, size=n)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "n, p, far, z_hat", [(9, 2, 1, "auto"), (20, 40, 1, 0), (39, 3, 8, 50), (39, 3, 1, [-3, 0, 3])]
)
def test_bounds_hold_against_refits(model, n, p, far, z_hat):
    X, y = draw(n, p)
    X[-1] *= far
    X[1], y[1] = X[0], y[0]
    fitted = ReplaceOneConformalRegressor(model, z_hat=z_hat).fit(X[:-1], y)
    (inner,), (outer,) = fitted.predict_bracket(X[-1:])
    labels = np.linspace(outer[0] - 1, outer[1] + 1, 40)
    targets = np.column_stack([np.tile(y, (40, 1)), labels])
    scores = np.abs(targets - refitted(model, X, y, labels))
    exact = (scores >= scores[:, -1:]).sum(axis=1) / (n + 1)
    (lower,), (upper,) = fitted.predict_pvalue_bounds(X[-1:], [labels])
    assert fitted.certified_ and (lower <= exact).all() and (exact <= upper).all()
    assert (exact[(labels < outer[0]) | (labels > outer[1])] <= 0.1).all()
    assert (exact[(labels >= inner[0]) & (labels <= inner[1])] > 0.1).all()


@pytest.mark.parametrize("model, bound", [(MODELS[0], lad_bound), (MODELS[1], huber_bound)])
def test_bound_is_attained_when_nothing_else_holds_the_fit(model, bound):
    X, y = np.array([[0.1], [-0.3], [3.0]]), np.array([100.0, 200.0])
    low, high = refitted(model, X, y, [-500, 500])
    np.testing.assert_allclose(np.abs(high - low), bound(model, X), rtol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_only_a_matching_bound_is_certified():
    X, y = draw(30, 3)
    network = MLPRegressor(hidden_layer_sizes=(4,), solver="sgd", max_iter=3)
    for model, stability in [(network, sgd_heuristic), (Ridge(fit_intercept=False), lad_bound)]:
        fitted = ReplaceOneConformalRegressor(model, stability=stability).fit(X[:-1], y)
        assert not fitted.certified_ and np.isfinite(fitted.predict_interval(X[-1:])).all()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"estimator": LADRidge()}, "fit_intercept=False"),
        ({"estimator": HuberRidge(fit_intercept=False)}, "delta"),
        ({"estimator": Ridge()}, "no proven"),
        ({"z_hat": np.nan}, "z_hat"),
        ({"stability": "lad"}, "stability must be"),
        ({"stability": lambda model, X: np.ones(3)}, "31 values"),
        ({"stability": lambda model, X: -np.ones(len(X))}, "negative"),
    ],
)
def test_refusals(options, message):
    X, y = draw(30, 3)
    with pytest.raises(ValueError, match=message):
        ReplaceOneConformalRegressor(**options).fit(X[:-1], y).predict_interval(X[-1:])
