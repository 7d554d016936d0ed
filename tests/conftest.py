from pathlib import Path

import pandas as pd
import pytest
from sklearn import datasets

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
BUNDLED = {
    "diabetes": datasets.load_diabetes,
    "breast_cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}


@pytest.fixture(scope="session")
def load():
    """Give `load(name)`: a data set's shuffled rows as a DataFrame X and a Series y."""

    def load(name):
        if name in BUNDLED:
            X, y = BUNDLED[name](return_X_y=True, as_frame=True)
        elif not DATA.is_dir():
            pytest.skip(f"the {name} data is not part of the repository: see CONTRIBUTING.md")
        elif name == "california":
            X, y = datasets.fetch_california_housing(
                data_home=DATA / "sklearn", return_X_y=True, as_frame=True
            )
        else:
            X = pd.read_csv(DATA / f"{name}.csv")
            y = X.pop("target")
        X = X.sample(frac=1, random_state=0)
        return X.reset_index(drop=True), y[X.index].reset_index(drop=True)

    return load
