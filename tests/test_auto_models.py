"""The default models as plain scikit-learn estimators, and the tables that they read."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from stablecp.families.auto.model import AutoClassifier, AutoRegressor


def columns(n, seed=0):
    rng, start = np.random.default_rng(seed), dt.datetime(2024, 1, 1)
    days = rng.integers(400, size=n).tolist()
    found = {
        "number": rng.normal(size=n).tolist(),
        "count": rng.integers(5, size=n).tolist(),
        "flag": (rng.random(n) < 0.5).tolist(),
        "word": rng.choice(["a", "b", "ç"], n).tolist(),
        "moment": [start + dt.timedelta(days=day) for day in days],
        "day": [start.date() + dt.timedelta(days=day // 2) for day in days],
        "wait": [dt.timedelta(hours=day) for day in days],
        "money": [Decimal(day) / 4 for day in days],
    }
    y = np.add(found["number"], 3.0 * (np.array(days) % 7 == 5)) + 0.1 * rng.normal(size=n)
    for place, values in enumerate(found.values()):
        values[place + 1] = values[-place - 1] = None
    return found, y


@pytest.mark.parametrize("model", [AutoRegressor(), AutoClassifier()], ids=repr)
def test_check_estimator(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize("n", [40, 90])
def test_every_library_gives_the_same_model(n):
    found, y = columns(n + 10)
    frame = pd.DataFrame(found)
    tables = [
        frame,
        frame.convert_dtypes().astype({"word": "category"}),
        frame.assign(moment=frame["moment"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        frame.astype({"moment": "datetime64[s]", "wait": "timedelta64[ns]"}),
        pl.DataFrame(found).with_columns(pl.col("word").cast(pl.Categorical)),
        pa.table(found),
        pa.table(found | {"word": pa.array(found["word"]).dictionary_encode()}),
    ]
    model = AutoRegressor().fit(frame[:n], y[:n])
    expected = model.predict(frame[n:])
    for table in tables:
        np.testing.assert_allclose(model.predict(table[n:]), expected)
        np.testing.assert_allclose(
            AutoRegressor().fit(table[:n], y[:n]).predict(table[n:]), expected
        )
    rows = [list(row) for row in zip(*found.values(), strict=True)]
    np.testing.assert_allclose(AutoRegressor().fit(rows[:n], y[:n]).predict(rows[n:]), expected)


def test_a_weekday_effect_is_found():
    found, y = columns(300)
    frame = pd.DataFrame(found)[["number", "moment"]]
    errors = AutoRegressor().fit(frame[:200], y[:200]).predict(frame[200:-10]) - y[200:-10]
    assert np.median(np.abs(errors)) < 0.15


def test_a_row_of_gaps_of_no_type_is_read():
    found, y = columns(30)
    model = AutoRegressor().fit(pd.DataFrame(found), y)
    assert np.isfinite(model.predict(pd.DataFrame({name: [None] for name in found}))).all()


@pytest.mark.parametrize(
    "name, value, message",
    [
        ("number", "1,5", "'number' of X held numbers"),
        ("moment", 3.0, "'moment' of X held dates"),
        ("count", np.inf, "'count' of X contains infinity"),
    ],
)
def test_a_bad_column_is_named(name, value, message):
    found, y = columns(30)
    frame = pd.DataFrame(found)
    with pytest.raises(ValueError, match=message):
        AutoRegressor().fit(frame, y).predict(frame.assign(**{name: value}))


@pytest.mark.parametrize("text", ["{},5", "{}.25", "2024-03-{:02}", "{}/03/2024 10:00"])
def test_numbers_or_dates_left_as_text_are_named(text):
    X = pd.DataFrame({"code": [f"{day:05}" for day in range(1, 29)]})
    with pytest.warns(UserWarning, match="'raw' of X holds text") as caught:
        AutoRegressor().fit(X.assign(raw=[text.format(day) for day in range(1, 29)]), np.arange(28))
    assert len(caught) == 1


def test_units_of_the_columns_and_labels_do_not_matter():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(90, 3))
    y = np.exp(X[:, 0] + 0.2 * rng.normal(size=90))
    expected = AutoRegressor().fit(X[:80], y[:80]).predict(X[80:])
    moved = X * [1e-9, 1, 1e12] + [0, 1e6, 0]
    found = AutoRegressor().fit(moved[:80], 1e-8 * y[:80] + 1e-3).predict(moved[80:])
    np.testing.assert_allclose((found - 1e-3) * 1e8, expected, rtol=1e-4)


@pytest.mark.parametrize("n", [1, 2, 20, 70])
def test_degenerate_tables(n):
    rng = np.random.default_rng(2)
    y = rng.normal(size=n)
    for X in (
        np.ones((n, 2)),
        np.full((n, 1), np.nan),
        np.full((n, 1), "a"),
        rng.normal(size=(n, 200)),
    ):
        assert np.isfinite(AutoRegressor().fit(X, y).predict(X)).all()
        np.testing.assert_allclose(AutoRegressor().fit(X, np.full(n, 1e50)).predict(X), 1e50)
        assert (AutoClassifier().fit(X, np.full(n, "only")).predict(X) == "only").all()


def test_a_wide_sparse_matrix_is_never_made_dense():
    X = sparse.random_array((100, 5_000_000), density=2e-6, format="csr", rng=0)
    y = X.sum(axis=1)
    assert np.isfinite(AutoRegressor().fit(X, y).predict(X[:5])).all()


def test_a_large_classifier_with_gaps_levels_and_a_class_of_one_row():
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"x": rng.normal(size=2600), "id": np.arange(2600).astype(str), "no": np.nan})
    X["town"] = rng.choice(["a", "b", None], 2600)
    y = np.where(X["town"] == "a", "first", np.where(X["x"] > 0, "high", "low"))
    y[0] = "rare"
    model = AutoClassifier().fit(X[:2100], y[:2100])
    assert model.partner_ is not None and model.score(X[2100:], y[2100:]) > 0.98
