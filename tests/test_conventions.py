"""scikit-learn's own checks, for every public estimator and model."""

import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import stablecp

# These only show a fit that a conformal estimator has made, as its `estimator_`.
FINISHED = {"KernelOptimum", "LastStage", "LinearOptimum", "LogisticOptimum"}
PUBLIC = sorted(set(stablecp.__all__) - FINISHED - {"load"})
ARGUMENTS = {"QuantilePair": (Ridge(), Ridge(2.0))}


def test_every_estimator_is_checked():
    assert len(PUBLIC) == 19


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PUBLIC)
def test_check_estimator(name):
    estimator = getattr(stablecp, name)(*ARGUMENTS.get(name, ()))
    results = check_estimator(estimator, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    check_dataframe_column_names_consistency(name, estimator)
