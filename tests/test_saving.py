"""What is saved today holds nothing private, and what format 1 saved still opens."""

import io
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from catalogue import ALL, CLASSIFIERS, ask, each, make
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.preprocessing import StandardScaler, TargetEncoder
from write_format_1 import ESTIMATORS

import stablecp

ROOT = Path(__file__).resolve().parents[1]
FORMAT_1 = "6b90ef3"


class OnlyPublic(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "stablecp" or not module.startswith("stablecp"), f"{module}.{name}"
        return super().find_class(module, name)


def problem(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(72, 3)).round()
    y = X[:70, 0] + rng.normal(size=70)
    return X[:70], (y > 0) * 1 if name in CLASSIFIERS else y, X[70:]


@each(ALL)
@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=len)
def test_a_pickle_names_only_public_classes(name, steps):
    X, y, new = problem(name)
    fitted = make(name, *steps).fit(X, y)
    expected = ask(fitted, new)
    assert_array_equal(ask(OnlyPublic(io.BytesIO(pickle.dumps(fitted))).load(), new), expected)


@pytest.mark.parametrize(
    "estimator",
    [
        stablecp.StableConformalRegressor(),
        stablecp.StableConformalRegressor(noise="auto"),
        stablecp.StableConformalRegressor(RandomForestRegressor(5)),
        stablecp.StableConformalClassifier(per_class=True),
        stablecp.SplitConformalRegressor(noise="auto"),
        stablecp.CrossConformalClassifier(cv=2),
        make("ridge", TargetEncoder(), y_range=(-9, None)),
        make("huber", by=0, confidence_level=0.2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_learnt_parts_are_saved_by_pickle_and_skops(estimator):
    X, y, new = problem("logistic" if hasattr(estimator, "predict_set") else "ridge")
    expected = ask(estimator.fit(X, y), new)
    stored = skops.io.dumps(estimator)
    for opened in (
        OnlyPublic(io.BytesIO(pickle.dumps(estimator))).load(),
        skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored)),
    ):
        assert_array_equal(ask(opened, new), expected)
        assert opened.n_calibration_ == estimator.n_calibration_


def test_a_pickle_is_about_the_size_of_the_rows():
    X = np.random.default_rng(0).normal(size=(300, 4))
    fitted = make("tuned-kernel").fit(X, X[:, 0])
    fitted.predict_interval(X)
    assert len(pickle.dumps(fitted)) < 1.5 * X.nbytes + 2000


def test_a_later_format_and_later_parameters():
    state = make("ridge").fit(*problem("ridge")[:2]).__getstate__()
    blank = stablecp.StableConformalRegressor.__new__(stablecp.StableConformalRegressor)
    with pytest.raises(ValueError, match="format 3.*Upgrade"):
        blank.__setstate__(state | {"_format": 3})
    del state["y_range"]
    blank.__setstate__(state)
    assert blank.get_params()["y_range"] is None


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    archive = subprocess.run(
        ["git", "archive", FORMAT_1, "stablecp"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"commit {FORMAT_1} is not in this checkout: fetch the whole history")
    tarfile.open(fileobj=io.BytesIO(archive.stdout)).extractall(folder, filter="data")
    script = folder / "write.py"  # Python looks for `stablecp` beside the script first
    script.write_bytes((ROOT / "tests/write_format_1.py").read_bytes())
    subprocess.run([sys.executable, script, folder], check=True)
    assert b"stablecp.certificates" in (folder / "ridge.pickle").read_bytes()
    return folder, *pickle.loads((folder / "answers").read_bytes())


@pytest.mark.filterwarnings("error:X has feature names")
def test_format_1_opens_with_the_same_answers(saved):
    folder, new, answers = saved
    for name in ESTIMATORS:
        opened = stablecp.load(folder / f"{name}.pickle")
        # A scaler was fitted on a pool of rows, and now has rounded statistics.
        share = 0.03 if name == "scaler" else 1e-4
        for copy in (opened, OnlyPublic(io.BytesIO(pickle.dumps(opened))).load()):
            expected, predictions = answers[name]
            if hasattr(copy, "predict_set"):
                assert_allclose(copy.predict_pvalue(new), expected, err_msg=name)
                assert_array_equal(copy.predict(new), predictions)
            else:
                assert_allclose(copy.predict_interval(new), expected, rtol=share, err_msg=name)
                assert_allclose(copy.predict(new), predictions, rtol=share, err_msg=name)
            assert copy.feature_names_in_.tolist() == list("abcd")
    assert type(stablecp.load(folder / "default.pickle").estimator) is stablecp.TunedRidge
    with pytest.raises(ValueError, match="Fit it again"):
        stablecp.load(folder / "split.pickle").predict_cdf(new, [1.0, 1.0])

    for compress in (0, 3, "gzip", "xz"):
        with open(folder / f"{compress}.joblib", "rb") as file:
            bundle = stablecp.load(file)
        assert_allclose(bundle["fitted"].predict_interval(new), answers["huber"][0], rtol=1e-4)
        assert_allclose(bundle["model"].predict(new.to_numpy()), answers["tuned-kernel"][1])
        assert type(bundle["unfitted"].estimator) is stablecp.LADRidge


def test_load_opens_what_joblib_saves_today(tmp_path):
    X, y, new = problem("lad")
    fitted = make("lad").fit(X, y)
    joblib.dump(fitted, tmp_path / "model", compress=3)
    assert_array_equal(ask(stablecp.load(tmp_path / "model"), new), ask(fitted, new))
