"""The last stage after reserved rows, by explicit refits, sharing no code with stablecp.

Each `*_gram(fitted, X, reserved)` gives the kernel of what a fitted model hands over.
"""

import numpy as np
from scipy.linalg import null_space
from sklearn.metrics.pairwise import rbf_kernel

PENALTIES = np.logspace(-4, 8, 25)


def products(features):
    features = np.asarray(features, dtype=float).reshape(len(features), -1)
    return features @ features.T


def same_leaves(leaves):
    leaves = leaves.reshape(len(leaves), -1)
    return (leaves[:, None] == leaves[None]).sum(axis=2).astype(float)


def node_gram(fitted, X, reserved):
    trees = getattr(fitted, "estimators_", [fitted])
    return products(np.hstack([tree.decision_path(X).toarray() for tree in trees]))


def leaf_gram(fitted, X, reserved):
    return same_leaves(fitted.apply(X))


def lightgbm_gram(fitted, X, reserved):
    return same_leaves(fitted.booster_.predict(X, pred_leaf=True))


def histogram_gram(fitted, X, reserved):
    """Walk the trees themselves, which only a test may reach into."""
    leaves = []
    for nodes in (tree.nodes for stage in fitted._predictors for tree in stage):
        at = np.zeros(len(X), dtype=int)
        while not nodes["is_leaf"][at].all():
            node = nodes[at]
            left = X[np.arange(len(X)), node["feature_idx"]] <= node["num_threshold"]
            at = np.where(node["is_leaf"], at, np.where(left, node["left"], node["right"]))
        leaves.append(nodes["value"][at])
    return same_leaves(np.transpose(leaves))


def process_gram(fitted, X, reserved):
    gram = fitted.kernel_(X, X.copy())
    return gram.sum(axis=2) if gram.ndim == 3 else gram


def machine_gram(fitted, X, reserved):
    return rbf_kernel(X, gamma=1 / (X.shape[1] * X[reserved].var()))


def hidden_gram(fitted, X, reserved):
    return products(np.maximum(X @ fitted.coefs_[0] + fitted.intercepts_[0], 0))


def component_gram(fitted, X, reserved):
    return products(fitted.transform(X))


def output_gram(fitted, X, reserved):
    if hasattr(fitted, "predict_proba"):
        return products(np.log(fitted.predict_proba(X) + 0.1 / len(fitted.classes_)))
    return products(fitted.predict(X))


def total_variance(gram, reserved):
    own = gram[np.ix_(reserved, reserved)]
    return np.mean(np.diag(own)) - own.mean()


def stage_gram(learnt, X, reserved, weight=1.0):
    """Add the linear kernel of the clipped, standardised columns to a `learnt` one."""
    own = X[reserved]
    plain = (X.clip(own.min(axis=0), own.max(axis=0)) - own.mean(axis=0)) / own.std(axis=0)
    eigenvalues = np.linalg.eigvalsh(np.cov(plain[reserved].T))
    effective = eigenvalues.sum() ** 2 / (eigenvalues**2).sum()
    linear = 8 / (1 + (10 * effective / len(own)) ** 2) * products(plain) / X.shape[1]
    return weight * learnt / total_variance(learnt, reserved) + linear


def tuned_residuals(gram, labels):
    """Tune and fit kernel ridge to each line of `labels`. Give residuals and 1 - leverages."""
    n = len(gram)
    contrasts, best = null_space(np.ones((1, n))), np.full(len(labels), np.inf)
    residuals, shares = np.empty((2, *labels.shape))
    for penalty in PENALTIES:
        covariance = np.eye(n - 1) + contrasts.T @ gram @ contrasts / penalty
        to_residuals = contrasts @ np.linalg.solve(covariance, contrasts.T)
        found = labels @ to_residuals
        criterion = (found * labels).sum(axis=1)
        criterion *= np.exp(np.linalg.slogdet(covariance)[1] / (n - 1))
        better, best = criterion < best, np.minimum(criterion, best)
        residuals[better], shares[better] = found[better], np.diag(to_residuals)
    return residuals, shares


def p_values(gram, y, z, ranked, noise=1.0):
    """Give each label's p-value. The new row is last in `gram`, `ranked` and `noise`."""
    residuals, shares = tuned_residuals(gram, np.column_stack([np.tile(y, (len(z), 1)), z]))
    scores = (np.abs(residuals) / np.sqrt(shares) / noise)[:, ranked]
    return (scores >= scores[:, -1:]).mean(axis=1)
