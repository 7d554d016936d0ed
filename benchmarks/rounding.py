"""How far rounded statistics move an interval from that of the literal pipeline.

Run `python benchmarks/rounding.py`, with `--write` to update the guide's table.
"""

import argparse
import warnings
from typing import Any

import numpy as np
from report import publish, table, versions
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from suites import REGRESSION, Draw, suite

from stablecp import StableConformalRegressor, TunedKernelRidge, TunedRidge

MODELS, SIZES = (Ridge(), TunedRidge(), TunedKernelRidge()), (100, 400)


def compare(model: Any, draw: Draw, rows: int) -> tuple[float, np.ndarray, int]:
    """Give the ratio of mean widths, each end's shift over the width, and the rows left out.

    A row is left out if either of its intervals is infinite.
    """
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    rounded, literal = both = np.array(
        [
            StableConformalRegressor(
                make_pipeline(columns, model), exact_steps=exact, reserve=0, verbose=False
            )
            .fit(draw.X, draw.y)
            .predict_interval(draw.X_new[:rows])
            for exact in (False, True)
        ]
    )
    finite = np.isfinite(both).all(axis=(0, 2))
    rounded, literal = rounded[finite], literal[finite]
    widths = np.diff(literal)
    return np.diff(rounded).mean() / widths.mean(), np.abs(rounded - literal) / widths, sum(~finite)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10, help="new rows for each data set")
    parser.add_argument("--write", action="store_true")
    options, lines, left_out = parser.parse_args(), [], 0
    warnings.simplefilter("ignore")
    for model in MODELS:
        for n in SIZES:
            found = [compare(model, draw, options.rows) for draw in suite(REGRESSION, n, 1)]
            ratios, shifts, infinite = zip(*found, strict=True)
            left_out += sum(infinite)
            lines.append(
                [
                    f"`{type(model).__name__}`",
                    str(n),
                    str(len(found)),
                    f"{np.exp(np.mean(np.log(ratios))):.3f}",
                    f"{min(ratios):.2f} to {max(ratios):.2f}",
                    f"{np.median(np.concatenate(shifts)):.2%}",
                    f"{max(map(np.median, shifts)):.1%}",
                ]
            )
    header = ["Model", "Training rows", "Data sets", "Width ratio", "Its range"]
    publish(
        "rounding",
        table([*header, "Median shift of an end", "On the worst data set"], lines),
        f"Rounded over literal, at 90%, for {options.rows} new rows of each data set. The width "
        "ratio is a geometric mean over data sets, and a shift is a share of the literal width. "
        f"Rows left out for an infinite interval: {left_out}. "
        f"From `python benchmarks/rounding.py`, with {versions()}.",
        write=options.write,
    )


if __name__ == "__main__":
    main()
