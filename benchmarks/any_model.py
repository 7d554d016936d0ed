"""Measure the widths that reserved rows give around models with no proof. Nothing is timed.

`suites.py` says where the data come from, and `quality.py` runs and keeps MAPIE's results.
Each study rewrites its table in the guides.
"""

import argparse
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from quality import PEERS, Result, judge, run_peer
from report import publish, table, versions
from scipy.stats import gmean, rankdata
from sklearn.base import is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import LassoCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from suites import CLASSES, REGRESSION, TEST_ROWS, Draw, encoded, suite
from threadpoolctl import threadpool_limits
from workloads import ours

import stablecp

AGAINST_CV_PLUS = {"Random forest": "forest", "Boosting": "boosting", "LightGBM": "lightgbm"}
AGAINST_SPLIT = {
    "Gaussian process": GaussianProcessRegressor(1.0 * RBF(3.0) + WhiteKernel(0.1)),
    "Neural network": MLPRegressor(max_iter=500, random_state=0),
    "PLS": PLSRegression(3),
    "`LassoCV`": LassoCV(),
    "SVM": SVR(),
    "Nearest neighbours": KNeighborsRegressor(),
}
HEADER = ["Model", "Rows", "Over", "Ratio", "Worst data set", "Our coverage", "Its coverage"]


def run(conformal: Any, draw: Draw) -> Result:
    """Fit on standardised columns and targets, and judge in the target's own units."""
    X, X_new = encoded(draw)
    if is_classifier(conformal):
        return judge(draw, ours(conformal)(X, draw.y)(X_new))
    centre, scale = draw.y.mean(), draw.y.std()
    return judge(draw, centre + scale * ours(conformal)(X, (draw.y - centre) / scale)(X_new))


def compare(names: Sequence[str], n: int, model: Any, *rivals: str, m: int = TEST_ROWS) -> list:
    """Give a line of the table for each rival: "split", or the name of one of MAPIE's runs."""
    kind = "Classifier" if is_classifier(model) else "Regressor"
    stable, split = (
        getattr(stablecp, f"{method}Conformal{kind}")(model, verbose=False)
        for method in ("Stable", "Split")
    )
    rows = []
    for draw in suite(names, n, m=m):
        found = {"ours": run(stable, draw)}
        found |= {r: run(split, draw) if r == "split" else run_peer(r, draw) for r in rivals}
        rows += [{"data": draw.name, "method": name, **result} for name, result in found.items()]
    means = pd.DataFrame(rows).pivot_table(index="data", columns="method")
    covered, widths, lines = means["coverage"].mean(), means["width"], []
    for rival in rivals:
        ratios = widths["ours"] / widths[rival]
        title = "split" if rival == "split" else "CV+" if kind == "Regressor" else "cross-conformal"
        worst = f"{ratios.max():.2f}".replace("inf", "infinite, and left out")
        figures = f"{gmean(ratios[np.isfinite(ratios)]):.2f}", worst
        lines.append([f"{n:,}", title, *figures, *(f"{covered[k]:.3f}" for k in ("ours", rival))])
    return lines


def any_model() -> str:
    """Width over that of another method around the same model."""
    rows = []
    for title, name in AGAINST_CV_PLUS.items():
        for n in (400,) if name == "lightgbm" else (100, 400):
            rows += [[title, *line] for line in compare(REGRESSION, n, PEERS[name], name)]
    for title, model in AGAINST_SPLIT.items():
        rows += [[title, *line] for line in compare(REGRESSION, 100, model, "split")]
    return table(HEADER, rows)


def any_model_large() -> str:
    """Past the size limit, where the last stage is a correction, on the large tables."""
    models = {"LightGBM": PEERS["lightgbm"], "Forest of 20": RandomForestRegressor(20)}
    rows = [
        [title, *line]
        for title, model in models.items()
        for n in (4_000, 20_000)
        for line in compare(REGRESSION, n, model, "split", m=3000)
    ]
    return table(HEADER, rows)


def any_model_sets() -> str:
    """Set size around a forest. The leaves' 32 classes would swamp the mean, so they are apart."""
    groups = {"Random forest": CLASSES[:-1], "The same, on the leaves": CLASSES[-1:]}
    rows = [
        [title, *line]
        for title, names in groups.items()
        for n in (100, 300)
        for line in compare(names, n, PEERS["forest_sets"], "split", "forest_sets")
    ]
    return table(HEADER, rows)


def by_fifths(noise: str | None, n: int) -> pd.DataFrame:
    """Give each draw's mean width, and its coverage in each fifth of the rows by prediction."""
    rows = []
    for draw in suite(REGRESSION, n):
        model = stablecp.AutoRegressor()
        fit = stablecp.StableConformalRegressor(model, noise=noise, verbose=False)
        low, high = fit.fit(draw.X, draw.y).predict_interval(draw.X_new).T
        fifth = (rankdata(fit.predict(draw.X_new), "ordinal") - 1) * 5 // len(low)
        shares = np.bincount(fifth, (low <= draw.y_new) & (draw.y_new <= high)) / np.bincount(fifth)
        rows.append({"data": draw.name, "width": np.mean(high - low), **dict(enumerate(shares))})
    return pd.DataFrame(rows).set_index("data")


def stable_noise() -> str:
    """The default model with and without `noise`. Fifths are pooled over the draws, or not."""
    rows = []
    for n in (100, 400, 1000):
        found = {noise: by_fifths(noise, n) for noise in (None, "auto")}
        widths = {noise: each.pop("width").groupby("data").mean() for noise, each in found.items()}
        for noise, shares in found.items():
            pooled = shares.groupby("data").mean()
            means = shares.stack().mean(), pooled.min(axis=1).mean(), shares.min(axis=1).mean()
            ratio = gmean(widths[noise] / widths[None])
            rows.append([f"{n:,}", f"`{noise!r}`", f"{ratio:.3f}", *(f"{m:.3f}" for m in means)])
    titles = "Width", "Coverage", "Worst fifth of a data set", "Worst fifth of a draw"
    return table(["Rows", "`noise`", *titles], rows)


def main() -> None:
    studies = {s.__name__: s for s in (any_model, any_model_large, any_model_sets, stable_noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in parser.parse_args().only:
            publish(name, studies[name](), f"{versions('mapie', 'lightgbm')}.", write=True)


if __name__ == "__main__":
    main()
