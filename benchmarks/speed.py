"""Time stablecp and its peers in one run: fit plus intervals or sets, on equal threads.

A run with no filter rewrites the table in the benchmarks guide.
"""

import argparse
import logging
import sys
import timeit
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import peers
import suites
from lightgbm import LGBMRegressor
from online_cp import kernels, regressors
from report import duration, figure, hardware, publish, table, versions, working_megabytes
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    ElasticNet,
    HuberRegressor,
    Lasso,
    LogisticRegression,
    QuantileRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits
from workloads import (
    Method,
    Predict,
    Problem,
    five_segments,
    linear_problem,
    ours,
    text_problem,
    tilt,
)

import stablecp
from stablecp.tables.rows import take_rows

PATIENCE = 1.5
"""Seconds after which a method is not repeated."""


class Peer(NamedTuple):
    """A rival, and how many new rows to time if it goes row by row."""

    name: str
    method: Method
    rows: int | None = None


class Case(NamedTuple):
    """Some work. If `warm`, only a repeated call for the new rows is timed, with no fit."""

    name: str
    shape: tuple[int, ...]  # the arguments of `draw`
    method: Method
    peers: list[Peer]
    warm: bool = False
    draw: Callable[..., Problem] = linear_problem


def stable(model: Any = None, **options: Any) -> Method:
    return ours(stablecp.StableConformalRegressor(model, verbose=False, **options))


def real(name: str) -> Callable[..., Problem]:
    """Give a way to draw n training and m new rows of one data set."""

    def draw(n: int, p: int, m: int) -> Problem:
        X, y = suites.load(name)
        train, new, _ = np.split(np.random.default_rng(0).permutation(len(y)), [n, n + m])
        X = X if name == "ames" else X.to_numpy()
        return Problem(take_rows(X, train), y[train], take_rows(X, new), y[new])

    return draw


def on_words(model: Any) -> Any:
    return make_pipeline(TfidfVectorizer(), model)


def default_cases() -> list[Case]:
    forest = RandomForestRegressor(random_state=0)
    cross = Peer("MAPIE CV+, forest", peers.mapie_cross(forest))
    boosted = Peer("MAPIE CV+, LightGBM", peers.mapie_cross(LGBMRegressor(verbose=-1, n_jobs=1)))
    classes = ours(stablecp.StableConformalClassifier(verbose=False))
    logistic = Peer(
        "MAPIE cross, logistic", peers.mapie_cross(on_words(LogisticRegression()), folds=5)
    )
    words = ours(
        stablecp.StableConformalClassifier(on_words(stablecp.AutoClassifier()), verbose=False)
    )
    forests = Peer("MAPIE cross, forest", peers.mapie_cross(RandomForestClassifier(), folds=5))
    split = Peer("our split", ours(stablecp.SplitConformalRegressor(forest, verbose=False)))
    return [
        Case("Default", (400, 10, 1000), stable(), [cross]),
        Case("Default", (400, 10, 1), stable(), [cross], warm=True),
        Case("Default", (60, 400, 1000), stable(), [cross]),
        Case("Default", (2000, 20, 1000), stable(), [boosted]),
        Case("Default", (100_000, 20, 1000), stable(), [boosted]),
        Case("Default, 4 classes", (400, 10, 1000, 4), classes, [forests]),
        Case("Default, TF-IDF, 30 classes", (300, 200, 30), words, [logistic], draw=text_problem),
        Case("Forest", (400, 10, 1000), stable(forest), [cross]),
        Case("Forest", (20_000, 10, 1000), stable(forest), [split]),
    ]


def pipeline_cases() -> list[Case]:
    tuned = make_pipeline(StandardScaler(), stablecp.TunedRidge())
    reduced = make_pipeline(StandardScaler(), PCA(5), Ridge())
    kernel = make_pipeline(StandardScaler(), stablecp.TunedKernelRidge())
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    ames = make_pipeline(columns, Ridge())
    return [
        Case(
            "Scaler, TunedRidge",
            (400, 10, 1000),
            stable(tuned),
            [Peer("MAPIE CV+", peers.mapie_cross(tuned))],
        ),
        Case(
            "Scaler, TunedRidge",
            (60, 400, 1000),
            stable(tuned),
            [Peer("MAPIE CV+", peers.mapie_cross(tuned))],
        ),
        Case(
            "Scaler, PCA, Ridge",
            (400, 10, 1000),
            stable(reduced),
            [Peer("MAPIE CV+", peers.mapie_cross(reduced))],
        ),
        Case(
            "Ames pipeline",
            (1000, 73, 1),
            stable(ames),
            [Peer("MAPIE split", peers.mapie_split(ames))],
            True,
            real("ames"),
        ),
        Case(
            "Scaler, TunedKernelRidge",
            (500, 5, 1),
            stable(kernel),
            [Peer("ours, no scaler", stable(kernel[-1]))],
            warm=True,
        ),
    ]


def option_cases() -> list[Case]:
    marginal = [Peer("ours, marginal", stable(Ridge()))]
    return [
        Case(f"Ridge, {name}", shape, stable(Ridge(), **options), marginal)
        for name, options in [
            ("five segments", {"by": five_segments}),
            ("weights", {"weights": tilt}),
        ]
        for shape in [(400, 10, 1000), (2000, 10, 100_000)]
    ]


def forest_cases() -> list[Case]:
    others = [Peer(f"coverforest {way}", peers.coverforest(way)) for way in ("bootstrap", "cv")]
    return [Case("Forest", (400, 10, 1000), stable(RandomForestRegressor(random_state=0)), others)]


def fit_lad(X: np.ndarray, y: np.ndarray) -> Predict:
    return stablecp.LADRidge().fit(X, y).predict


def least_squares_cases() -> list[Case]:
    exact = peers.online_cp(lambda: regressors.ConformalRidgeRegressor(a=1, studentised=True))
    rbf = kernels.GaussianKernel(sigma=5**0.5)
    kernel = peers.online_cp(
        lambda: regressors.KernelConformalRidgeRegressor(rbf, a=1, studentised=True)
    )
    lasso = peers.online_cp(lambda: regressors.ConformalLassoRegressor(lam=400 * 0.05))
    tuned = stablecp.TunedKernelRidge().fit(*linear_problem(20, 10, 0)[:2])
    grid = {"alpha": tuned.alphas_, "gamma": tuned.gammas_}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3)
    net = ElasticNet(alpha=0.001)
    small, large = (400, 10, 1000), (20_000, 8, 1_000_000)
    return [
        Case(
            "Ridge",
            small,
            stable(Ridge()),
            [Peer("MAPIE CV+", peers.mapie_cross(Ridge())), Peer("online-cp", exact, 100)],
        ),
        Case(
            "Ridge",
            large,
            stable(Ridge()),
            [Peer("MAPIE split", peers.mapie_split(Ridge()))],
        ),
        Case(
            "TunedRidge",
            small,
            stable(stablecp.TunedRidge()),
            [Peer("MAPIE CV+, RidgeCV", peers.mapie_cross(RidgeCV()))],
        ),
        Case(
            "KernelRidge",
            (400, 10, 200),
            stable(KernelRidge(kernel="rbf", gamma=0.1)),
            [Peer("online-cp", kernel, 50)],
        ),
        Case(
            "TunedKernelRidge",
            small,
            stable(stablecp.TunedKernelRidge()),
            [Peer("MAPIE CV+, 3-fold grid search", peers.mapie_cross(search))],
        ),
        Case(
            "TunedRidge",
            large,
            stable(stablecp.TunedRidge()),
            [Peer("MAPIE split", peers.mapie_split(Ridge()))],
        ),
        Case(
            "RidgeCV",
            (500, 5, 100_000),
            stable(RidgeCV()),
            [Peer("our TunedRidge", stable(stablecp.TunedRidge()))],
        ),
        Case(
            "Lasso",
            (400, 1000, 3),
            stable(Lasso(0.05)),
            [Peer("root-finding by refits", peers.root_finding(Lasso(0.05)))],
        ),
        Case(
            "ElasticNet, gasoline",
            (40, 401, 20),
            stable(net),
            [Peer("MAPIE CV+", peers.mapie_cross(net))],
            draw=real("gasoline"),
        ),
        Case("Lasso", small, stable(Lasso(alpha=0.05)), [Peer("online-cp", lasso, 5)]),
    ]


def robust_cases() -> list[Case]:
    huber, lad = stable(stablecp.HuberRidge(delta=1.0)), stable(stablecp.LADRidge())
    cross = Peer("MAPIE CV+, HuberRegressor", peers.mapie_cross(HuberRegressor()))
    each_row = Peer("one cvxpy fit a row", peers.cvxpy_each_row, rows=3)
    return [
        Case("LADRidge.fit", (400, 10, 0), fit_lad, [Peer("cvxpy", peers.cvxpy_lad)]),
        Case("LADRidge.fit", (20_000, 8, 0), fit_lad, [Peer("cvxpy", peers.cvxpy_lad)]),
        Case("Huber", (400, 10, 1000), huber, [cross]),
        Case("Huber", (20_000, 8, 100_000), huber, [Peer("our ridge", stable(Ridge()))]),
        Case("Huber", (90, 10, 1000), huber, [cross]),
        Case("Huber", (300, 100, 1000), huber, [cross]),
        Case("LAD", (400, 10, 1000), lad, [each_row]),
        Case("LAD", (90, 10, 1000), lad, [each_row]),
        Case("LAD", (300, 100, 100), lad, [each_row]),
        Case("LAD", (400, 100, 200), lad, [each_row]),
        Case(
            "Quantile",
            (400, 100, 200),
            stable(stablecp.QuantileRidge()),
            [Peer("MAPIE split CQR", peers.mapie_quantile(QuantileRegressor(alpha=0)))],
        ),
        Case("LAD", (20_000, 8, 1000), lad, [each_row._replace(rows=1)]),
        Case(
            "Quantile",
            (2000, 8, 1000),
            stable(stablecp.QuantileRidge()),
            [Peer("MAPIE split CQR", peers.mapie_quantile(QuantileRegressor(alpha=0)))],
        ),
    ]


def resampling_cases() -> list[Case]:
    split = ours(stablecp.SplitConformalRegressor(Ridge(), verbose=False))
    splits = [
        Peer("MAPIE split", peers.mapie_split(Ridge())),
        Peer("crepes", peers.crepes_split(Ridge())),
    ]
    return [
        Case(
            "CV+ around Ridge",
            (400, 10, 30_000),
            ours(stablecp.CrossConformalRegressor(Ridge(), verbose=False)),
            [Peer("MAPIE CV+", peers.mapie_cross(Ridge()))],
        ),
        Case("Split around Ridge", (400, 10, 1000), split, splits),
        Case("Split around Ridge", (20_000, 8, 1_000_000), split, splits),
    ]


def logistic_cases() -> list[Case]:
    logistic = ours(stablecp.StableConformalClassifier(LogisticRegression(), verbose=False))
    refits = Peer("a refit for each label", peers.refit_each_label(LogisticRegression()), 20)
    cross = Peer("MAPIE cross, 5 folds", peers.mapie_cross(LogisticRegression(), folds=5))
    return [
        Case("Logistic, 2 classes", (400, 30, 150, 2), logistic, [refits]),
        Case("Logistic, 4 classes", (700, 18, 100, 4), logistic, [refits]),
        Case("Logistic, 30 classes", (400, 10, 200, 30), logistic, [refits._replace(rows=2)]),
        Case("Logistic, 2 classes", (20_000, 10, 100_000, 2), logistic, [cross]),
    ]


def best_time(
    case: Case, method: Method, problem: Problem, repeats: int, rows: int | None
) -> float:
    """Time a fresh fit plus all new rows. With `rows`, time that many and scale their part up."""
    X_new, wanted = problem.X_new[:rows], problem.X_new.shape[0]
    if case.warm:
        (predict := method(problem.X, problem.y))(X_new)
        return min(timeit.repeat(lambda: predict(X_new), number=1, repeat=repeats))
    times, began = [], perf_counter()
    for _ in range(repeats):
        start = perf_counter()
        predict = method(problem.X, problem.y)
        fitted = perf_counter()
        times.append(fitted - start)
        if wanted:
            predict(X_new)
            times[-1] += (perf_counter() - fitted) * wanted / X_new.shape[0]
        if perf_counter() - began > PATIENCE:
            break
    return min(times)


def describe(case: Case, problem: Problem) -> str:
    size, m = " × ".join(f"{length:,}" for length in problem.X.shape), problem.X_new.shape[0]
    rows = ", one row with no fit" if case.warm else f", {m:,} new rows" if m else ""
    return f"{case.name}, {size}{rows}"


def ratio(speed_up: float) -> str:
    return f"{figure(speed_up)}× faster" if speed_up >= 1 else f"{figure(1 / speed_up)}× the time"


def lad_objective(method: Method, problem: Problem) -> float:
    predict, p = method(problem.X, problem.y), problem.X.shape[1]
    coef = predict(np.eye(p)) - predict(np.zeros((1, p)))
    return np.abs(problem.y - predict(problem.X)).sum() + coef @ coef


def remarks(case: Case, problem: Problem) -> list[str]:
    """Measure what a case promises besides time."""
    if case.method is fit_lad:
        excess = lad_objective(fit_lad, problem) / lad_objective(peers.cvxpy_lad, problem) - 1
        return [
            f"- {describe(case, problem)}: our objective over cvxpy's, less 1, is {excess:.0e}."
        ]
    if case.name == "Ridge" and problem.X_new.shape[0] >= 1_000_000:
        used = working_megabytes(lambda: case.method(problem.X, problem.y)(problem.X_new))
        return [f"- {describe(case, problem)}: {figure(used)} MB beyond input and output."]
    return []


def run(cases: list[Case], repeats: int, words: list[str]) -> tuple[list[list[str]], list[str]]:
    rows, notes = [], []
    for case in cases:
        if not any(word.lower() in case.name.lower() for word in words or [""]):
            continue
        try:
            problem = case.draw(*case.shape)
        except OSError:
            print(f"Skipping {case.name}: its file is not in {suites.FOLDER}.", file=sys.stderr)
            continue
        own = best_time(case, case.method, problem, repeats, None)
        for peer in case.peers:
            other = best_time(case, peer.method, problem, repeats, peer.rows)
            name = peer.name + (f" (scaled from {peer.rows})" if peer.rows else "")
            rows.append(
                [describe(case, problem), duration(own), name, duration(other), ratio(other / own)]
            )
            print(*rows[-1], sep=" | ", file=sys.stderr)
        notes += remarks(case, problem)
    return rows, notes


GROUPS = [
    default_cases,
    pipeline_cases,
    least_squares_cases,
    option_cases,
    robust_cases,
    logistic_cases,
    resampling_cases,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="*", help="keep cases that have any of these in their name")
    parser.add_argument("--coverforest", action="store_true", help="time that peer alone")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")

    cases = (
        forest_cases() if options.coverforest else [case for group in GROUPS for case in group()]
    )
    with threadpool_limits(options.threads):
        rows, notes = run(cases, options.repeats, options.filter)
    if not rows:
        parser.error(f"no case has any of {options.filter} in its name")
    names = ["coverforest"] if options.coverforest else ["mapie", "crepes", "online-cp", "cvxpy"]
    method = (
        f"Best of up to {options.repeats} runs, with no repeat once a method has used {PATIENCE} "
        's. "Scaled from k" marks a peer that goes row by row: we time its fit and k new rows, '
        "and scale the rows' part up."
    )
    publish(
        "coverforest" if options.coverforest else "speed",
        table(["Work", "stablecp", "Peer", "Its time", "stablecp is"], rows),
        *([] if options.coverforest else ["\n".join(notes), method]),
        f"{hardware(options.threads)}. {versions(*names)}.",
        write=not options.filter,
    )


if __name__ == "__main__":
    main()
