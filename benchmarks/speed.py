"""Time stablecp and its peers in one run: fit plus intervals or sets, on equal threads.

A run with no filter rewrites the table in the benchmarks guide.
"""

import argparse
import logging
import sys
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import peers
from online_cp import kernels, regressors
from report import duration, figure, hardware, publish, table, versions, working_megabytes
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    HuberRegressor,
    Lasso,
    LogisticRegression,
    QuantileRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits
from workloads import Method, Predict, Problem, linear_problem, ours

import stablecp

PATIENCE = 1.5
"""Seconds after which a method is not repeated."""


class Peer(NamedTuple):
    """A rival, the speed-up wanted over it, and how many new rows to time if it goes row by row."""

    name: str
    method: Method
    target: float | None = None
    rows: int | None = None


class Case(NamedTuple):
    name: str
    shape: tuple[int, ...]  # the arguments of `linear_problem`
    method: Method
    peers: list[Peer]


def stable(model: Any = None) -> Method:
    return ours(stablecp.StableConformalRegressor(model, verbose=False))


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
    small, large = (400, 10, 1000), (20_000, 8, 1_000_000)
    return [
        Case(
            "Ridge",
            small,
            stable(Ridge()),
            [Peer("MAPIE CV+", peers.mapie_cross(Ridge()), 50), Peer("online-cp", exact, 50, 100)],
        ),
        Case(
            "Ridge",
            large,
            stable(Ridge()),
            [Peer("MAPIE split", peers.mapie_split(Ridge()), 1 / 12)],
        ),
        Case(
            "TunedRidge",
            small,
            stable(),
            [Peer("MAPIE CV+, RidgeCV", peers.mapie_cross(RidgeCV()), 15)],
        ),
        Case(
            "KernelRidge",
            (400, 10, 200),
            stable(KernelRidge(kernel="rbf", gamma=0.1)),
            [Peer("online-cp", kernel, 20, 50)],
        ),
        Case(
            "TunedKernelRidge",
            small,
            stable(stablecp.TunedKernelRidge()),
            [Peer("MAPIE CV+, 3-fold grid search", peers.mapie_cross(search), 2)],
        ),
        Case("Lasso", small, stable(Lasso(alpha=0.05)), [Peer("online-cp", lasso, 50, 5)]),
    ]


def robust_cases() -> list[Case]:
    huber, lad = stable(stablecp.HuberRidge(delta=1.0)), stable(stablecp.LADRidge())
    cross = Peer("MAPIE CV+, HuberRegressor", peers.mapie_cross(HuberRegressor()))
    each_row = Peer("one cvxpy fit a row", peers.cvxpy_each_row, rows=3)
    return [
        Case("LADRidge.fit", (400, 10, 0), fit_lad, [Peer("cvxpy", peers.cvxpy_lad, 5)]),
        Case("LADRidge.fit", (20_000, 8, 0), fit_lad, [Peer("cvxpy", peers.cvxpy_lad, 20)]),
        Case("Huber", (400, 10, 1000), huber, [cross._replace(target=10)]),
        Case("Huber", (20_000, 8, 100_000), huber, [Peer("our ridge", stable(Ridge()), 1 / 5)]),
        Case("Huber", (90, 10, 1000), huber, [cross]),
        Case("Huber", (300, 100, 1000), huber, [cross]),
        Case("LAD", (400, 10, 1000), lad, [each_row._replace(target=20)]),
        Case("LAD", (90, 10, 1000), lad, [each_row]),
        Case("LAD", (300, 100, 100), lad, [each_row]),
        Case("LAD", (20_000, 8, 1000), lad, [each_row._replace(rows=1)]),
        Case(
            "Quantile",
            (2000, 8, 1000),
            stable(stablecp.QuantileRidge()),
            [Peer("MAPIE split CQR", peers.mapie_quantile(QuantileRegressor(alpha=0)), 2)],
        ),
    ]


def resampling_cases() -> list[Case]:
    split = ours(stablecp.SplitConformalRegressor(Ridge(), verbose=False))
    splits = [
        Peer("MAPIE split", peers.mapie_split(Ridge()), 1),
        Peer("crepes", peers.crepes_split(Ridge()), 1),
    ]
    return [
        Case(
            "CV+ around Ridge",
            (400, 10, 30_000),
            ours(stablecp.CrossConformalRegressor(Ridge(), verbose=False)),
            [Peer("MAPIE CV+", peers.mapie_cross(Ridge()), 10)],
        ),
        Case("Split around Ridge", (400, 10, 1000), split, splits),
        Case("Split around Ridge", (20_000, 8, 1_000_000), split, splits),
    ]


def logistic_cases() -> list[Case]:
    logistic = ours(stablecp.StableConformalClassifier(LogisticRegression(), verbose=False))
    refits = Peer("a refit for each label", peers.refit_each_label(LogisticRegression()), 20, 20)
    cross = Peer("MAPIE cross, 5 folds", peers.mapie_cross(LogisticRegression(), folds=5), 2)
    return [
        Case("Logistic, 2 classes", (400, 30, 150, 2), logistic, [refits]),
        Case("Logistic, 4 classes", (700, 18, 100, 4), logistic, [refits]),
        Case("Logistic, 2 classes", (20_000, 10, 100_000, 2), logistic, [cross]),
    ]


def best_time(method: Method, problem: Problem, repeats: int, rows: int | None = None) -> float:
    """Time a fresh fit plus all new rows. With `rows`, time that many and scale their part up."""
    X_new = problem.X_new[:rows]
    times, began = [], perf_counter()
    for _ in range(repeats):
        start = perf_counter()
        predict = method(problem.X, problem.y)
        fitted = perf_counter()
        times.append(fitted - start)
        if len(X_new):
            predict(X_new)
            times[-1] += (perf_counter() - fitted) * len(problem.X_new) / len(X_new)
        if perf_counter() - began > PATIENCE:
            break
    return min(times)


def describe(case: Case) -> str:
    n, p, m = case.shape[:3]
    return f"{case.name}, {n:,} × {p}" + (f", {m:,} new rows" if m else "")


def ratio(speed_up: float) -> str:
    return f"{figure(speed_up)}× faster" if speed_up >= 1 else f"{figure(1 / speed_up)}× the time"


def verdict(speed_up: float, target: float | None) -> str:
    if target is None:
        return ""
    wanted = f"{target:g}×" if target >= 1 else f"≤ {1 / target:g}×"
    return f"{wanted}: {'met' if speed_up >= target else '**missed**'}"


def lad_objective(method: Method, problem: Problem) -> float:
    predict, p = method(problem.X, problem.y), problem.X.shape[1]
    coef = predict(np.eye(p)) - predict(np.zeros((1, p)))
    return np.abs(problem.y - predict(problem.X)).sum() + coef @ coef


def remarks(case: Case, problem: Problem) -> list[str]:
    """Measure what a case promises besides time."""
    if case.method is fit_lad:
        excess = lad_objective(fit_lad, problem) / lad_objective(peers.cvxpy_lad, problem) - 1
        return [f"- {describe(case)}: our objective over cvxpy's, less 1, is {excess:.0e}."]
    if case.name == "Ridge" and len(problem.X_new) >= 1_000_000:
        used = working_megabytes(lambda: case.method(problem.X, problem.y)(problem.X_new))
        return [f"- {describe(case)}: {figure(used)} MB beyond input and output (target: 200)."]
    return []


def run(cases: list[Case], repeats: int) -> tuple[list[list[str]], list[str]]:
    rows, notes = [], []
    for case in cases:
        problem = linear_problem(*case.shape)
        own = best_time(case.method, problem, repeats)
        for peer in case.peers:
            other = best_time(peer.method, problem, repeats, peer.rows)
            name = peer.name + (f" (scaled from {peer.rows})" if peer.rows else "")
            outcome = [ratio(other / own), verdict(other / own, peer.target)]
            rows.append([describe(case), duration(own), name, duration(other), *outcome])
            print(*rows[-1], sep=" | ", file=sys.stderr)
        notes += remarks(case, problem)
    return rows, notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="*", help="keep cases that have any of these in their name")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    logging.disable(logging.INFO)

    cases = [
        case
        for case in least_squares_cases() + robust_cases() + resampling_cases() + logistic_cases()
        if any(word.lower() in describe(case).lower() for word in options.filter or [""])
    ]
    if not cases:
        parser.error(f"no case has any of {options.filter} in its name")
    with threadpool_limits(options.threads):
        rows, notes = run(cases, options.repeats)
    publish(
        "speed",
        table(["Work", "stablecp", "Peer", "Its time", "stablecp is", "Target"], rows),
        "\n".join(notes),
        f"Best of up to {options.repeats} runs, with no repeat once a method has used {PATIENCE} "
        's. "Scaled from k" marks a peer that goes row by row: we time its fit and k new rows, '
        "and scale the rows' part up.",
        f"{hardware(options.threads)}. {versions('mapie', 'crepes', 'online-cp', 'cvxpy')}.",
        write=not options.filter,
    )


if __name__ == "__main__":
    main()
