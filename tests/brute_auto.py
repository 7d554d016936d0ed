"""The default models' whole procedure, repeated on n + 1 rows. It shares no code with stablecp.

A table is a pair: a float matrix with NaN for gaps, and an object matrix of levels.
"""

import numpy as np
from scipy.linalg import null_space

MIXES = {
    "additive": (0.1, 0.01, 0.2, 0.25),
    "smooth": (0.01, 0.5, 0.1, 0.5),
    "nearly linear": (0.0, 0.0, 0.1, 0.1),
    "interacting": (0.2, 1.5, 1.0, 2.0),
}
REGRESSION_ALPHAS = 10 ** (np.arange(-12, 7) / 2)
CLASS_ALPHAS = 10 ** (np.arange(-4, 5) / 2)


def rounded_scales(numbers):
    """Give each column's centre and scale, with shape (2, p)."""
    found = []
    for column in numbers.T:
        seen = column[~np.isnan(column)]
        if len(set(seen)) < 2:
            found.append((seen[0] if len(seen) else 0.0, 1.0))
            continue
        scale = 2 ** (round(2 * np.log2(seen.std())) / 2)
        centre = round(4 * seen.mean() / scale) * scale / 4
        centre = min(max(centre, seen.min()), seen.max())
        found.append((np.floor(centre / scale + 3 / 8) * scale, scale))
    return np.reshape(found, (-1, 2)).T


def gram(numbers, levels, scales, weights):
    """Give the kernel, less 1. `weights` has one row for each distance."""
    frequencies = np.array([0.35, 0.8, 1.4, 2.3, 3.6])
    shares = np.array([0.45, 0.525, 0.75, 1.1, 1.3]) / (1 / 3 + frequencies**2) ** 2
    total = np.zeros((len(numbers),) * 2)
    for column, centre, scale, weight in zip(numbers.T, *scales, weights.T, strict=False):
        gaps = np.isnan(column)
        if scale == 0:
            total += weight[3] / 4 * ((column[:, None] != column) & ~(gaps[:, None] & gaps))
            continue
        u = np.where(gaps, 0, (column - centre) / scale)
        step = 1.25 * (np.arcsinh(u)[:, None] - np.arcsinh(u))
        total += weight[0] * np.abs(step) / 4 + weight[2] * (u[:, None] - u) ** 2 / 8
        total += weight[1] * (1 - np.cos(step[..., None] * frequencies)) @ shares / shares.sum()
        total += weight[3] / 4 * (gaps[:, None] != gaps)
    for column, weight in zip(levels.T, weights[3, numbers.shape[1] :], strict=True):
        total += weight / 4 * (column[:, None] != column)
    return np.expm1(-total)


def rounded_grams(numbers, levels, names=tuple(MIXES), scales=None):
    p = numbers.shape[1] + levels.shape[1]
    scales = rounded_scales(numbers) if scales is None else scales
    return [gram(numbers, levels, scales, np.outer(MIXES[k], np.ones(p) / p)) for k in names]


def sparse_grams(rows):
    """Give the two kernels of wide sparse rows, here as a dense matrix."""
    square = 2.0 ** round(np.log2((rows**2).sum(axis=1).mean()))
    distances = ((rows[:, None] - rows) ** 2).sum(axis=2) / square
    return [np.expm1(-weight / 8 * distances) for weight in (0.1, 4.0)]


def transformed(y, power, low, high, spread):
    def curve(label):
        s = (label - low) / spread + 0.1
        return (np.log(s) if power == 0 else (s**power - 1) / power), s ** (power - 1) / spread

    value, slope = curve(np.clip(y, low, high))
    return value + slope * (y - np.clip(y, low, high))


def residuals(grams, labels, alphas=REGRESSION_ALPHAS):
    """Choose and fit for each row of `labels`, shape (G, n + 1). Give the studentized residuals."""
    size = labels.shape[1]
    contrasts = null_space(np.ones((1, size)))
    labels = labels - np.median(labels[0])
    best, found = np.full(len(labels), np.inf), np.empty(labels.shape)
    for matrix in grams:
        inside = contrasts.T @ matrix @ contrasts
        for alpha in alphas:
            covariance = np.eye(size - 1) + inside / alpha
            to_residuals = contrasts @ np.linalg.solve(covariance, contrasts.T)
            left = labels @ to_residuals
            volume = np.exp(np.linalg.slogdet(covariance)[1] / (size - 1))
            criterion = (labels * left).sum(axis=1) * volume
            wins = criterion < best
            best[wins], found[wins] = criterion[wins], left[wins] / np.sqrt(np.diag(to_residuals))
    return found


def p_values(found, weights, own=1.0, side="both"):
    """Give the p-value of each row of residuals, whose last entry is the new row's."""
    scores = {"both": np.abs(found), "upper": found, "lower": -found}[side]
    return ((scores[:, :-1] >= scores[:, -1:]) @ (1.0 * weights) + own) / (weights.sum() + own)
