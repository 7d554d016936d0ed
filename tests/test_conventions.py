"""scikit-learn's own checks, for every public estimator and model."""

import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import stablecp

PUBLIC = [
    name
    for name in stablecp.__all__
    if isinstance(getattr(stablecp, name), type) and hasattr(getattr(stablecp, name), "fit")
]


def test_every_estimator_is_checked():
    assert len(PUBLIC) == 19


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PUBLIC)
def test_check_estimator(name):
    estimator = getattr(stablecp, name)()
    results = check_estimator(estimator, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    check_dataframe_column_names_consistency(name, estimator)
