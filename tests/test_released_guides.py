"""Programs written for the first release still run: its guides, and what its docstrings name."""

import json
import pkgutil
import re
import subprocess
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from sklearn.datasets import load_iris

import stablecp

RELEASE = "6b90ef3"
GUIDES = "adaptive choosing digits guarantee large_jobs migrating quickstart table"
# Simulations run once in place of hundreds of times, and the longest jobs are cut short.
SHORTER = {
    r"for _ in range\(\d+\)": "for _ in range(1)",
    r"200_000": "20_000",
    r"train_size=300, test_size=200": "train_size=100, test_size=100",
    r"\(2000, X, y\), y\[2000:\], noisy\[2000:\]": "(200, X, y), y[200:], noisy[200:]",
}


def released(path):
    """Give the text of a file as it was released."""
    command = ["git", "show", f"{RELEASE}:{path}"]
    try:
        shown = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"commit {RELEASE} is not in this checkout's history")
    return shown.stdout.decode()


@pytest.mark.parametrize("page", ["index", *(f"guides/{name}" for name in GUIDES.split())])
def test_a_released_page_runs(page):
    matplotlib.use("agg")
    cells = json.loads(released(f"nbs/{page}.ipynb"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert sources
    names = {}
    for number, source in enumerate(sources):
        for pattern, shorter in SHORTER.items():
            source = re.sub(pattern, shorter, source)
        exec(compile(source, f"{page}, code cell {number}", "exec"), names)
    plt.close("all")


def test_the_released_reference_names_exist():
    names = set(re.findall(r"stablecp(?:\.[A-Za-z]\w*)+", released("nbs/reference.ipynb")))
    exported = re.findall(r"'(\w+)'", released("stablecp/core/__init__.py"))
    assert names and exported
    for name in names | {f"stablecp.core.{name}" for name in exported}:
        pkgutil.resolve_name(name)


ATTRIBUTES = {
    "StableConformalRegressor": "estimator_ conformity_score_ n_calibration_",
    "StableConformalClassifier": "estimator_ classes_ n_calibration_",
    "SplitConformalRegressor": "estimator_ n_calibration_",
    "SplitConformalClassifier": "estimator_ classes_ n_calibration_",
    "CrossConformalRegressor": "estimator_ estimators_",
    "FullConformalRegressor": "estimator_ conformity_score_",
    "FullConformalClassifier": "estimator_ classes_",
    "ReplaceOneConformalRegressor": "estimator_ certified_",
    "TunedRidge": "alpha_ alphas_ coef_ intercept_",
    "TunedKernelRidge": "alpha_ gamma_ alphas_ gammas_ dual_coef_ intercept_",
    "HuberRidge": "coef_ intercept_ delta_ coef_error_",
    "QuantileRidge": "quantile_coef_ quantile_intercept_ delta_ coef_error_",
    "LADRidge": "coef_ intercept_ dual_coef_ duality_gap_ coef_error_ n_iter_",
}


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_released_class_keeps_its_attributes(name):
    X, y = (part[::3] for part in load_iris(return_X_y=True))
    model = getattr(stablecp, name)().fit(X, y)
    assert [wanted for wanted in ATTRIBUTES[name].split() if not hasattr(model, wanted)] == []
    if "Conformal" in name:
        assert model.estimator_.predict(X).shape == y.shape
