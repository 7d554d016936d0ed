"""Measure coverage, width and tightness on real data. Nothing is timed.

`suites.py` says where the data come from. Each study rewrites its table in the benchmarks guide.
MAPIE's results take most of the time, so they are kept in `.cache/`. Delete it to run them again.
"""

import argparse
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
from lightgbm import LGBMRegressor
from mapie import classification, regression
from report import publish, table, versions
from scipy.stats import gmean
from sklearn.base import is_classifier
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import QuantileRegressor, Ridge, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from suites import CLASSES, FRESH, REGRESSION, Draw, at_hand, encoded, load, suite
from threadpoolctl import threadpool_limits
from workloads import LEVEL, Method, Problem, ours, uneven_problem

import stablecp
from stablecp.evaluation import coverage, mean_width

CACHE = Path(__file__).with_name(".cache")
PEERS = {
    "forest": RandomForestRegressor(random_state=0),
    "boosting": GradientBoostingRegressor(random_state=0),
    "ridge": RidgeCV(np.logspace(-4, 4, 33)),
    "lightgbm": LGBMRegressor(verbose=-1, n_jobs=1, random_state=0),
    "forest_sets": RandomForestClassifier(random_state=0),
}
NUMERIC = [*REGRESSION[:8], "gasoline"]
SHUFFLES, TEST_ROWS = 20, 200

Result = dict[str, float]


def judge(draw: Draw, regions: np.ndarray) -> Result:
    """Give the coverage and the mean width of intervals, or the mean size of sets."""
    if regions.dtype == bool:  # a class that the training rows lack is never covered
        covered = (regions & (draw.y_new[:, None] == np.unique(draw.y))).any(axis=1).mean()
    else:
        covered = coverage(draw.y_new, regions)
    return {"coverage": float(covered), "width": float(mean_width(regions))}


def run_peer(name: str, draw: Draw) -> Result:
    """Run MAPIE's CV+ with 10 folds, or its cross-conformal classifier with 5."""
    file = CACHE / f"{name}-{draw.name}-{len(draw.y)}-{draw.seed}.json"
    if not file.exists():
        model, (X, X_new) = PEERS[name], encoded(draw)
        if is_classifier(model):
            mapie = classification.CrossConformalClassifier(model, LEVEL, cv=KFold(5))
            labels = np.unique(draw.y, return_inverse=True)[1]
            regions = mapie.fit_conformalize(X, labels).predict_set(X_new)[1]
        else:
            mapie = regression.CrossConformalRegressor(model, LEVEL, cv=KFold(10))
            regions = mapie.fit_conformalize(X, draw.y.astype(float)).predict_interval(X_new)[1]
        CACHE.mkdir(exist_ok=True)
        file.write_text(json.dumps(judge(draw, regions[:, :, 0])))
    return json.loads(file.read_text())


def on_raw_table(estimator: Any) -> Callable[[Draw], Result]:
    return lambda draw: judge(draw, ours(estimator)(draw.X, draw.y)(draw.X_new))


def results(names: Sequence[str], n: int, rivals: Sequence[str] = (), **methods: Any) -> Any:
    """Give mean coverages and widths, each with a row per data set and a column per method."""
    rows = []
    for draw in suite(names, n):
        found = {name: on_raw_table(method)(draw) for name, method in methods.items()}
        found |= {name: run_peer(name, draw) for name in rivals}
        rows += [{"data": draw.name, "method": name, **result} for name, result in found.items()]
    means = pd.DataFrame(rows).pivot_table(index="data", columns="method", sort=False)
    return means["coverage"], means["width"]


def against(names: Sequence[str], n: int, rivals: Sequence[str]) -> pd.DataFrame:
    """Set the default beside its first rival, and beside the best of them on each data set."""
    classes = is_classifier(PEERS[rivals[0]])
    kind = stablecp.StableConformalClassifier if classes else stablecp.StableConformalRegressor
    covered, widths = results(names, n, rivals, default=kind(verbose=False))
    columns = {
        "first": widths["default"] / widths[rivals[0]],
        "best": widths["default"] / widths[list(rivals)].min(axis=1),
        "ours": covered["default"],
        "theirs": covered[rivals[0]],
    }
    return pd.DataFrame(columns)


def cells(found: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Give geometric means of ratios and plain means of coverages, over some data sets."""
    if found.empty:
        return [""] * len(columns)
    return [
        f"{found[k].mean():.3f}" if k in ("ours", "theirs") else f"{gmean(found[k]):.2f}"
        for k in columns
    ]


def by_data_set(found: dict[int, pd.DataFrame], titles: dict[str, str]) -> str:
    """Lay out a row for each data set, with the `titles`' columns for each number of rows."""
    header = [f"{n:,} rows: {title}" for n in found for title in titles.values()]
    rows = [
        [name, *(c for part in found.values() for c in cells(part[part.index == name], titles))]
        for name in next(iter(found.values())).index
    ]
    return table(["Data", *header], rows)


def width() -> list[str]:
    """The default against CV+ around a forest, and around the best of three models in hindsight."""
    rivals, columns = ("forest", "boosting", "ridge"), ("first", "best", "ours", "theirs")
    found = {n: against(REGRESSION + FRESH, n, rivals) for n in (100, 400)}
    rows = []
    for label, names in [("used in its design", REGRESSION), ("not used in its design", FRESH)]:
        for n, whole in found.items():
            if len(part := whole[whole.index.isin(names)]):
                worst = f"{part['best'].max():.2f}"
                rows.append([f"{len(part)} {label}", f"{n}", *cells(part, columns), worst])
    header = ["Data sets", "Training rows", "Width / forest CV+", "Width / best CV+", "Coverage"]
    return [
        table([*header, "Forest CV+'s coverage", "Worst width / best CV+"], rows),
        by_data_set(found, {"first": "/ forest", "best": "/ best", "ours": "coverage"}),
    ]


def large() -> list[str]:
    """The default against CV+ around LightGBM, with 4,000 training rows."""
    found, columns = against(REGRESSION, 4000, ["lightgbm"]), ("first", "ours", "theirs")
    rows = [[name, *cells(found.loc[[name]], columns)] for name in found.index]
    header = ["Data", "Width / LightGBM CV+", "Coverage", "LightGBM CV+'s coverage"]
    return [table(header, [*rows, ["All", *cells(found, columns)]])]


def sets() -> list[str]:
    """The default classifier against cross-conformal around a forest."""
    found = {n: against(CLASSES, n, ["forest_sets"]) for n in (100, 300)}
    titles = {"first": "size / forest", "ours": "coverage", "theirs": "forest's coverage"}
    rows = [
        [f"{n}", *cells(part.drop("leaves", errors="ignore"), titles)] for n, part in found.items()
    ]
    header = ["Training rows", "Set size / forest, leaves apart", "Coverage", "Forest's coverage"]
    return [table(header, rows), by_data_set(found, titles)]


def same_model() -> list[str]:
    """Like for like: the default model under three methods, with 100 training rows."""
    methods = {
        "Stable": stablecp.StableConformalRegressor(verbose=False),
        "Stable, `reserve=0`": stablecp.StableConformalRegressor(reserve=0, verbose=False),
        "Split": stablecp.SplitConformalRegressor(verbose=False),
        "CV+": stablecp.CrossConformalRegressor(verbose=False),
    }
    covered, widths = results(REGRESSION, 100, **methods)
    rows = [
        [name, f"{gmean(widths[name] / widths['Split']):.2f}", f"{covered[name].mean():.3f}"]
        for name in methods
    ]
    return [table(["`AutoRegressor` under", "Width / split", "Coverage"], rows)]


def numeric(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read a data set as numbers: strings are one-hot encoded and rows with gaps are dropped."""
    X, y = load(name)
    whole = X.notna().all(axis=1).to_numpy()
    return pd.get_dummies(X[whole]).to_numpy(dtype=float), y[whole]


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


def tightness() -> list[str]:
    """How far one fit goes for Huber, at alpha = 1 and delta = one residual standard deviation."""
    rows = []
    for name in at_hand(NUMERIC):
        X, y = numeric(name)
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


def quantiles() -> list[str]:
    """Widths of quantile intervals against MAPIE's split conformalized quantile regression."""
    split = peers.mapie_quantile(scaled(QuantileRegressor(alpha=0)))
    methods = [stable(stablecp.QuantileRidge()), split]
    rows = []
    for n, count in [(100, SHUFFLES), (1000, 5)]:
        problems = [uneven_problem(n, TEST_ROWS, seed) for seed in range(count)]
        rows.append(against_split("uneven noise", methods, problems))
        for name in at_hand(["diabetes", "california", "concrete", "power_plant", "wine_red"]):
            X, y = numeric(name)
            if len(y) >= n + TEST_ROWS:
                rows.append(against_split(name, methods, list(shuffles(X, y, n, count))))
    return [table(["Data", "Training rows", "stablecp", "MAPIE split CQR", "Ratio"], rows)]


def fifths() -> list[str]:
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
    listed = (width, large, sets, same_model, tightness, quantiles, fifths)
    studies = {study.__name__: study for study in listed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", message=".*refine=True")
    warnings.filterwarnings("ignore", message=".*only one of their class")
    with threadpool_limits(1):
        for name in options.only:
            publish(name, *studies[name](), f"{versions('mapie', 'lightgbm')}.", write=True)


if __name__ == "__main__":
    main()
