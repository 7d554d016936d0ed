"""Time every public method of every estimator over a grid of sizes, with and without a pipeline.

Each estimator has a share of the time budget. Its cells run cheapest first, by a forecast from
the smaller cells already timed, and those forecast not to fit in the share are skipped. A run
with no filter rewrites the table in the benchmarks guide.
"""

import argparse
import heapq
import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from time import perf_counter
from typing import Any

import numpy as np
from report import duration, figure, hardware, publish, table, versions, working_megabytes
from sklearn.base import clone, is_classifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from workloads import Problem, linear_problem

import stablecp

SIZES, COLUMNS, NEW_ROWS = (50, 500, 5000, 50_000), (5, 50, 500), (1, 1000, 100_000)
PROBES = (1, 10, 100)
"""New rows timed only to tell a call's fixed cost from its cost for each row."""

Stable = stablecp.StableConformalRegressor
ESTIMATORS: dict[str, Any] = {
    "TunedRidge": Stable(stablecp.TunedRidge()),
    "Ridge": Stable(Ridge()),
    "RidgeCV": Stable(RidgeCV()),
    "Lasso": Stable(Lasso(alpha=0.05)),
    "Huber": Stable(stablecp.HuberRidge()),
    "LAD": Stable(stablecp.LADRidge()),
    "Quantile": Stable(stablecp.QuantileRidge()),
    "KernelRidge": Stable(KernelRidge(kernel="rbf")),
    "TunedKernelRidge": Stable(stablecp.TunedKernelRidge()),
    "Logistic": stablecp.StableConformalClassifier(LogisticRegression()),
    "Replace-one": stablecp.ReplaceOneConformalRegressor(stablecp.LADRidge(fit_intercept=False)),
    "Split": stablecp.SplitConformalRegressor(Ridge()),
    "CV+": stablecp.CrossConformalRegressor(Ridge()),
    "Full": stablecp.FullConformalRegressor(Ridge()),
    "Split classifier": stablecp.SplitConformalClassifier(LogisticRegression()),
    "Full classifier": stablecp.FullConformalClassifier(LogisticRegression()),
}

Call = Callable[[np.ndarray, np.ndarray], object]
Steps = Iterator[tuple[float, bool]]
"""Work that, before each step, yields a forecast of its seconds and whether it is a main one."""


def public_methods(fitted: Any) -> dict[str, Call]:
    """Give each method as a function of the new rows and their labels, the main one first."""
    regions = fitted.predict_set if is_classifier(fitted) else fitted.predict_interval
    calls: dict[str, Call] = {
        "regions": lambda X, y: regions(X),
        "3 levels": lambda X, y: regions(X, [0.8, 0.9, 0.95]),
    }

    def call(name: str, X: np.ndarray, y: np.ndarray) -> object:
        labelled = "pvalue" in name and not is_classifier(fitted)
        return getattr(fitted, name)(*((X, y) if labelled else (X,)))

    for name in dir(fitted):
        if name.startswith("predict") and name != regions.__name__ and hasattr(fitted, name):
            calls[name.removeprefix("predict_")] = partial(call, name)
    return calls


def timed(work: Callable[[], object]) -> float:
    """Time `work`: the best of three if it is quick."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.01:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


class Sweep:
    """The grid of one estimator. `seconds` is keyed by n, p, method and number of new rows."""

    def __init__(
        self, estimator: Any, options: argparse.Namespace, draw: Callable[..., Problem]
    ) -> None:
        self.estimator, self.options, self.draw = estimator, options, draw
        self.growth = 300 if "Kernel" in repr(estimator) else 10
        self.seconds: dict[tuple[int, int, str, int], float] = {}
        self.megabytes: dict[tuple[int, int], float] = {}
        self.refused: dict[tuple[int, int], str] = {}
        self.queue: list[tuple[float, int, float, Steps]] = []
        self.order = itertools.count()

    def run(self, budget: float) -> None:
        deadline = perf_counter() + budget
        self.advance(self.fit(0, 0, forecast=0.0))
        while self.queue:
            *_, forecast, steps = heapq.heappop(self.queue)
            if perf_counter() + forecast < deadline:
                self.advance(steps)

    def advance(self, steps: Steps) -> None:
        """Take one step and queue the next. Fits and the main method count as ten times cheaper."""
        for forecast, main in itertools.islice(steps, 1):
            priority = forecast / 10 if main else forecast
            heapq.heappush(self.queue, (priority, next(self.order), forecast, steps))

    def fit(self, row: int, column: int, forecast: float) -> Steps:
        """Fit at one place in the grid, then queue its methods and the next places."""
        yield forecast, True
        n, p = self.options.n[row], self.options.p[column]
        problem = self.draw(n, p, 3 * is_classifier(self.estimator))
        fitted = clone(self.estimator)
        try:
            self.seconds[n, p, "fit", 0] = timed(lambda: fitted.fit(problem.X, problem.y))
            calls = public_methods(fitted)
            first = timed(partial(calls["regions"], problem.X_new[:1], problem.y_new[:1]))
        except ValueError as error:
            self.refused[n, p] = str(error)
            return
        for name, call in calls.items():
            if name == "regions" or any(word in name for word in self.options.methods):
                self.advance(self.ask(n, p, name, call, problem, first))
        cost = self.seconds[n, p, "fit", 0] + first
        if row + 1 < len(self.options.n):
            self.advance(self.fit(row + 1, column, cost * max(self.growth, 50 * (p >= n))))
        if row == 0 and column + 1 < len(self.options.p):
            self.advance(self.fit(0, column + 1, cost * 10))

    def ask(self, n: int, p: int, name: str, call: Call, problem: Problem, took: float) -> Steps:
        """Time one method on more and more new rows, along the line through the last two."""
        each, last = 0.0, 0
        for m in sorted({*PROBES, *self.options.rows}):
            traced = name == "regions" and m >= 1000
            forecast = took + each * (m - last) if last > 1 else took * m
            yield forecast * (2 if traced else 1), name == "regions"
            work = partial(call, problem.X_new[:m], problem.y_new[:m])
            self.seconds[n, p, name, m] = now = timed(work)
            if traced:
                self.megabytes[n, p] = working_megabytes(work)
            each, took, last = max(now - took, 0.05 * now) / (m - last), now, m

    def cell(self, n: int, p: int, name: str, m: int) -> str:
        seconds = self.seconds.get((n, p, name, m))
        return "–" if seconds is None else duration(seconds)

    def details(self) -> str:
        """Lay out all that was timed, in milliseconds for each number of new rows."""
        names = list(dict.fromkeys(key[2] for key in self.seconds if key[2] != "fit"))
        rows = []
        for n, p in sorted({key[:2] for key in self.seconds}):
            times = [[self.seconds.get((n, p, k, m)) for m in self.options.rows] for k in names]
            cells = [" / ".join(figure(1e3 * t) if t else "–" for t in each) for each in times]
            memory = figure(self.megabytes[n, p]) if (n, p) in self.megabytes else "–"
            rows.append([f"{n} × {p}", self.cell(n, p, "fit", 0), *cells, memory])
        refusals = [f"{n} × {p} is refused: {why}" for (n, p), why in self.refused.items()]
        return "\n".join([table(["n × p", "fit", *names, "MB"], rows), *refusals])

    def summary(self) -> list[str]:
        middle = [("fit", 0), *(("regions", m) for m in NEW_ROWS), ("pvalue", 1000)]
        cells = [self.cell(500, 5, *key) for key in middle]
        cells += [self.cell(n, p, "regions", 1000) for n, p in [(5000, 50), (50_000, 5)]]
        return [*cells, figure(max(self.megabytes.values())) if self.megabytes else "–"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="*", help=f"any of {', '.join(ESTIMATORS)}")
    parser.add_argument("--n", type=int, nargs="+", default=SIZES, help="training rows, rising")
    parser.add_argument("--p", type=int, nargs="+", default=COLUMNS, help="columns, rising")
    parser.add_argument("--rows", type=int, nargs="+", default=NEW_ROWS, help="new rows")
    parser.add_argument("--methods", nargs="+", default=[""], help="parts of methods' names")
    parser.add_argument("--pipeline", nargs="+", choices=["no", "yes"], default=["no", "yes"])
    parser.add_argument("--budget", type=float, default=450, help="seconds for the whole run")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.filter) - set(ESTIMATORS):
        parser.error(f"{sorted(unknown)} are not among {list(ESTIMATORS)}")
    filters = ("n", "p", "rows", "methods", "pipeline")
    narrowed = any(getattr(options, name) != parser.get_default(name) for name in filters)
    options.whole = not (options.filter or narrowed)
    return options


def main() -> None:
    options = parse()
    warnings.simplefilter("ignore")
    most = max(*options.rows, *PROBES)

    @cache
    def new_rows(p: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
        return linear_problem(0, p, most, classes)[2:]

    def problem(n: int, p: int, classes: int) -> Problem:
        return Problem(*linear_problem(n, p, 0, classes)[:2], *new_rows(p, classes))

    runs = list(itertools.product(options.filter or ESTIMATORS, options.pipeline))
    deadline, rows = perf_counter() + options.budget, []
    for done, (name, pipeline) in enumerate(runs):
        estimator = clone(ESTIMATORS[name]).set_params(verbose=False)
        if pipeline == "yes":
            name += ", scaled"
            estimator.set_params(estimator=make_pipeline(StandardScaler(), estimator.estimator))
        sweep = Sweep(estimator, options, problem)
        with threadpool_limits(options.threads):
            sweep.run((deadline - perf_counter()) / (len(runs) - done))
        print(f"{name}: ms for {options.rows} new rows\n{sweep.details()}\n", flush=True)
        rows.append([name, *sweep.summary()])

    header = ["Fit", "1 row", "1,000", "100,000", "1,000 p-values", "5,000 × 50", "50,000 × 5"]
    publish(
        "scaling",
        table(["Estimator", *header, "Peak MB"], rows),
        "The first five times are with 500 × 5 training rows. The next two are for 1,000 new rows "
        'of a fitted estimator. "Scaled" is a pipeline with a `StandardScaler`. Peak memory is the '
        "most that any timed call for intervals or sets took beyond its input and output. A dash "
        f"is a cell that is refused, does not apply, or did not fit in a {options.budget:g} s run.",
        f"{hardware(options.threads)}. {versions()}.",
        write=options.whole,
    )


if __name__ == "__main__":
    main()
