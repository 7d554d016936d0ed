"""Measure coverage, width and tightness on real data. Nothing is timed.

The folder holds the CSV files named below, each with a header and `target` as its last column.
California housing comes from scikit-learn, which keeps it in the folder's `sklearn/`. Each study
rewrites its table in the benchmarks guide.
"""

import argparse
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
from report import publish, table, versions
from scipy.stats import gmean
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits
from workloads import Method, Problem, ours, uneven_problem

import stablecp
from stablecp.evaluation import coverage, mean_width

REGRESSION = (
    "diabetes california concrete energy power_plant wine_red yacht auto_mpg gasoline".split()
)
CLASSIFICATION = "breast_cancer ionosphere vehicle wine_red digits".split()
SHUFFLES, TEST_ROWS = 20, 200


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read a data set as numbers: strings are one-hot encoded and rows with gaps are dropped."""
    if name == "california":
        return datasets.fetch_california_housing(data_home=folder / "sklearn", return_X_y=True)
    if name in ("diabetes", "breast_cancer", "digits"):
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    frame = pd.read_csv(folder / f"{name}.csv").dropna()
    y = frame.pop("target").to_numpy()
    return pd.get_dummies(frame).to_numpy(dtype=float), y


def shuffles(X: np.ndarray, y: np.ndarray, n: int, count: int = SHUFFLES) -> Iterator[Problem]:
    for seed in range(count):
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = order[:n], order[n : n + TEST_ROWS]
        yield Problem(X[train], y[train], X[test], y[test])


def scaled(model: Any) -> Any:
    return make_pipeline(StandardScaler(), model)


def stable(model: Any) -> Method:
    return ours(stablecp.StableConformalRegressor(scaled(model), verbose=False))


def measure(methods: list[Method], problems: list[Problem]) -> tuple[np.ndarray, np.ndarray]:
    """Give coverage and mean width, each with a row per method and a column per problem."""
    results = np.empty((2, len(methods), len(problems)))
    for i, j in np.ndindex(results.shape[1:]):
        X, y, X_new, y_new = problems[j]
        regions = methods[i](X, y)(X_new)
        results[:, i, j] = coverage(y_new, regions, np.unique(y)), mean_width(regions)
    return results[0], results[1]


def width(folder: Path) -> list[str]:
    """Tuned models against split conformal and CV+, with at most 100 training rows."""
    ridge = scaled(RidgeCV(np.logspace(-4, 4, 33)))
    methods = {
        "MAPIE split": peers.mapie_split(ridge),
        "MAPIE CV+": peers.mapie_cross(ridge),
        "TunedRidge": stable(stablecp.TunedRidge()),
        "TunedKernelRidge": stable(stablecp.TunedKernelRidge()),
    }
    covers, ratios, spreads = [], [], []
    for name in REGRESSION:
        X, y = load(folder, name)
        problems = list(shuffles(X, y, min(100, len(y) * 4 // 5)))
        covered, widths = measure(list(methods.values()), problems)
        covers.append(covered)
        ratios.append(widths.mean(axis=1) / widths[0].mean())
        spreads.append(widths.std(axis=1) / widths[0].std())
    pooled = np.hstack(covers)
    errors = pooled.std(axis=1, ddof=1) / np.sqrt(pooled.shape[1])
    overall = zip(methods, pooled.mean(axis=1), errors, gmean(ratios), gmean(spreads), strict=True)
    return [
        table(
            ["Method", "Coverage", "Width / split", "Spread / split"],
            [[k, f"{c:.3f} ± {e:.3f}", f"{w:.3f}", f"{s:.2f}"] for k, c, e, w, s in overall],
        ),
        table(
            ["Width / split", *list(methods)[1:]],
            [
                [k, *(f"{r:.2f}" for r in row[1:])]
                for k, row in zip(REGRESSION, ratios, strict=True)
            ],
        ),
    ]


def tightness(folder: Path) -> list[str]:
    """How far one fit goes for Huber, at alpha = 1 and delta = one residual standard deviation."""
    rows = []
    for name in REGRESSION:
        X, y = load(folder, name)
        X, n = scale(X), len(y) - min(len(y) // 10, TEST_ROWS)
        huber = stablecp.HuberRidge(delta=np.std(y - Ridge().fit(X, y).predict(X)))
        model = stablecp.StableConformalRegressor(huber, refine=False, verbose=False)
        brackets = [model.fit(s.X, s.y).predict_bracket(s.X_new) for s in shuffles(X, y, n, 5)]
        inner, outer = np.diff(np.concatenate(brackets, axis=1))[..., 0]
        gaps = np.nan_to_num(outer / inner - 1, nan=np.inf, posinf=np.inf)
        median = f"{np.median(gaps):.3%}" if np.isfinite(np.median(gaps)) else "no bound"
        rows.append([name, f"{n:,} × {X.shape[1]}", median, f"{np.mean(gaps > 0.01):.1%}"])
    return [table(["Data", "Training rows", "Median gap from one fit", "Rows refined"], rows)]


def against_split(name: str, methods: list[Method], problems: list[Problem]) -> list[str]:
    covered, widths = (values.mean(axis=1) for values in measure(methods, problems))
    cells = [f"{w:.3g} ({c:.3f})" for w, c in zip(widths, covered, strict=True)]
    return [name, f"{len(problems[0].y):,}", *cells, f"{widths[0] / widths[1]:.2f}"]


def sets(folder: Path) -> list[str]:
    """Set sizes of logistic regression against MAPIE's split classifier."""
    model = scaled(LogisticRegression(max_iter=1000))
    full = ours(stablecp.StableConformalClassifier(model, verbose=False))
    rows = []
    for n, count in [(100, SHUFFLES), (1000, 5)]:
        for name in CLASSIFICATION:
            X, y = load(folder, name)
            y = np.unique(y >= 6 if name == "wine_red" else y, return_inverse=True)[1]
            if len(y) >= n + TEST_ROWS:
                problems = list(shuffles(X, y, n, count))
                rows.append(against_split(name, [full, peers.mapie_split(model)], problems))
    return [table(["Data", "Training rows", "stablecp", "MAPIE split", "Ratio"], rows)]


def quantiles(folder: Path) -> list[str]:
    """Widths of quantile intervals against MAPIE's split conformalized quantile regression."""
    split = peers.mapie_quantile(scaled(QuantileRegressor(alpha=0)))
    methods = [stable(stablecp.QuantileRidge()), split]
    rows = []
    for n, count in [(100, SHUFFLES), (1000, 5)]:
        problems = [uneven_problem(n, TEST_ROWS, seed) for seed in range(count)]
        rows.append(against_split("uneven noise", methods, problems))
        for name in ("diabetes", "california", "concrete", "power_plant", "wine_red"):
            X, y = load(folder, name)
            if len(y) >= n + TEST_ROWS:
                rows.append(against_split(name, methods, list(shuffles(X, y, n, count))))
    return [table(["Data", "Training rows", "stablecp", "MAPIE split CQR", "Ratio"], rows)]


def fifths(folder: Path) -> list[str]:
    """Coverage in each fifth of the feature along which the noise grows."""
    problems = [uneven_problem(1000, 1000, seed) for seed in range(10)]
    fifth = np.concatenate([(5 * problem.X_new[:, 0]).astype(int) for problem in problems])
    y = np.concatenate([problem.y_new for problem in problems])
    rows = []
    for model in (stablecp.QuantileRidge(), stablecp.TunedRidge()):
        intervals = np.vstack([stable(model)(s.X, s.y)(s.X_new) for s in problems])
        shares = [f"{coverage(y[fifth == k], intervals[fifth == k]):.3f}" for k in range(5)]
        rows.append([type(model).__name__, *shares, f"{mean_width(intervals):.2f}"])
    return [table(["Model", "Quietest", "2nd", "3rd", "4th", "Noisiest", "Width"], rows)]


def main() -> None:
    studies = {study.__name__: study for study in (width, tightness, sets, quantiles, fifths)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds the data: {', '.join(REGRESSION)}, ...")
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", message=".*refine=True")
    with threadpool_limits(1):
        for name in options.only:
            publish(name, *studies[name](options.folder), f"{versions('mapie')}.", write=True)


if __name__ == "__main__":
    main()
