"""Time every estimator and option over sizes, or with --methods every public method at one size.

A run with no filter rewrites the table in the benchmarks guide.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from report import duration, figure, hardware, publish, table, versions, working_megabytes
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from workloads import Problem, five_segments, linear_problem, tilt

import stablecp

PATIENCE = 0.5
"""Seconds past which a call is not tried on more rows, and its time is scaled up instead."""

Stable, Classes = stablecp.StableConformalRegressor, stablecp.StableConformalClassifier
ESTIMATORS: dict[str, Any] = {
    "Default": Stable(),
    "Default, noise": Stable(noise="auto"),
    "Forest": Stable(RandomForestRegressor(30)),
    "Boosting": Stable(HistGradientBoostingRegressor()),
    "Ridge": Stable(Ridge()),
    "Ridge, by": Stable(Ridge(), by=five_segments),
    "Ridge, weights": Stable(Ridge(), weights=tilt),
    "Scaler, Ridge": Stable(make_pipeline(StandardScaler(), Ridge())),
    "TunedRidge": Stable(stablecp.TunedRidge()),
    "RidgeCV": Stable(RidgeCV()),
    "Lasso": Stable(Lasso(alpha=0.05)),
    "Huber": Stable(stablecp.HuberRidge()),
    "LAD": Stable(stablecp.LADRidge()),
    "Quantile": Stable(stablecp.QuantileRidge()),
    "KernelRidge": Stable(KernelRidge(kernel="rbf")),
    "Tuned kernel": Stable(stablecp.TunedKernelRidge()),
    "Default classes": Classes(),
    "Default, per class": Classes(per_class=True),
    "Logistic": Classes(LogisticRegression()),
    "Replace-one": stablecp.ReplaceOneConformalRegressor(),
    "Split": stablecp.SplitConformalRegressor(Ridge()),
    "CV+": stablecp.CrossConformalRegressor(Ridge()),
    "Full, roots": stablecp.FullConformalRegressor(Ridge(), method="root"),
    "Full, rounded": stablecp.FullConformalRegressor(Ridge(), method="rounded"),
    "Split classes": stablecp.SplitConformalClassifier(LogisticRegression()),
    "Cross classes": stablecp.CrossConformalClassifier(LogisticRegression()),
    "Full classes": stablecp.FullConformalClassifier(LogisticRegression()),
}
SMALL, OTHERS = (500, 5), [(50, 500), (5000, 50), (50_000, 5)]

Call = Callable[[np.ndarray, np.ndarray], object]


def public_methods(fitted: Any) -> dict[str, Call]:
    """Give each method as a function of the new rows and their labels, the main one first."""
    if is_classifier(fitted):
        return {
            "main": lambda X, y: fitted.predict_set(X),
            "3 levels": lambda X, y: fitted.predict_set(X, [0.8, 0.9, 0.95]),
            "p-values": lambda X, y: fitted.predict_pvalue(X),
            "predict": lambda X, y: fitted.predict(X),
        }
    return {
        "main": lambda X, y: fitted.predict_interval(X),
        "3 levels": lambda X, y: fitted.predict_interval(X, [0.8, 0.9, 0.95]),
        "p-values": fitted.predict_pvalue,
        "predict": lambda X, y: fitted.predict(X),
        "one side": lambda X, y: fitted.predict_interval(X, side="upper"),
        "3 quantiles": lambda X, y: fitted.predict_quantiles(X, [0.1, 0.5, 0.9]),
        "CDF": fitted.predict_cdf,
    }


def timed(work: Callable[[], object]) -> float:
    """Time `work`: the best of three if it is quick."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < PATIENCE / 2:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def time_rows(call: Call, problem: Problem, wanted: list[int]) -> tuple[list[str], int]:
    """Time `call` on tenfold more rows until it is slow. Gives the cells, and the most timed."""
    seconds, m = {}, 1
    while m <= max(wanted) and max(seconds.values(), default=0) < PATIENCE:
        seconds[m] = timed(partial(call, problem.X_new[:m], problem.y_new[:m]))
        m *= 10
    most = max(seconds)
    return [
        duration(seconds[m]) if m in seconds else f"~{duration(seconds[most] * m / most)}"
        for m in wanted
    ], most


def fit(estimator: Any, shape: tuple[int, int], rows: int) -> tuple[Any, Problem, str]:
    problem = linear_problem(*shape, rows, 3 * is_classifier(estimator))
    fitted = clone(estimator).set_params(verbose=False)
    return fitted, problem, duration(timed(lambda: fitted.fit(problem.X, problem.y)))


def small_cells(estimator: Any) -> list[str]:
    fitted, problem, fitting = fit(estimator, SMALL, 100_000)
    calls = public_methods(fitted)
    cells, most = time_rows(calls["main"], problem, [1, 1000, 100_000])
    memory = working_megabytes(partial(calls["main"], problem.X_new[:most], None))
    return [fitting, *cells, *time_rows(calls["p-values"], problem, [1000])[0], figure(memory)]


def large_cells(estimator: Any) -> Iterator[str]:
    for shape in OTHERS:
        try:
            fitted, problem, fitting = fit(estimator, shape, 1000)
        except ValueError as refusal:
            print(refusal)
            yield from ["refused", ""]
            continue
        yield from [fitting, *time_rows(public_methods(fitted)["main"], problem, [1000])[0]]


def method_cells(estimator: Any, shape: tuple[int, int]) -> Iterator[str]:
    fitted, problem, fitting = fit(estimator, shape, 1000)
    yield f"fit {fitting}"
    for name, call in public_methods(fitted).items():
        if name != "CDF" or getattr(fitted, "conformity_score_", None) != "quantile":
            yield f"{name} {time_rows(call, problem, [1000])[0][0]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="*", help=f"any of: {'; '.join(ESTIMATORS)}")
    parser.add_argument("--methods", type=int, nargs=2, metavar=("N", "P"), help="training size")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.filter) - set(ESTIMATORS):
        parser.error(f"{sorted(unknown)} are not among {list(ESTIMATORS)}")
    warnings.simplefilter("ignore")

    small, large = [], []
    for name in options.filter or ESTIMATORS:
        with threadpool_limits(options.threads):
            if options.methods:
                print(name, *method_cells(ESTIMATORS[name], options.methods), sep=" | ", flush=True)
                continue
            small.append([name, *small_cells(ESTIMATORS[name])])
            large.append([name, *large_cells(ESTIMATORS[name])])
        print(*small[-1], *large[-1][1:], sep=" | ", flush=True)
    if options.methods:
        return
    shapes = [part for n, p in OTHERS for part in (f"Fit {n:,} × {p}", "1,000 rows")]
    publish(
        "scaling",
        "With 500 × 5 training rows:",
        table(["Estimator", "Fit", "1 row", "1,000", "100,000", "1,000 p-values", "MB"], small),
        "With wider and longer training tables:",
        table(["Estimator", *shapes], large),
        f"A time marked ~ is scaled up from fewer new rows, once a call took over {PATIENCE} s. "
        "MB is the memory beyond input and output of the largest call for intervals or sets.",
        f"{hardware(options.threads)}. {versions()}.",
        write=not options.filter,
    )


if __name__ == "__main__":
    main()
