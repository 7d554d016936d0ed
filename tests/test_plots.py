import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from stablecp import ReplaceOneConformalRegressor, StableConformalRegressor
from stablecp.evaluation import Comparison
from stablecp.plots import plot_comparison, plot_conformity, plot_intervals

plt.switch_backend("agg")
rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3))
y = X.sum(axis=1) + rng.normal(size=40)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(ax):
    """Render the axes, and give each labelled line's points."""
    ax.figure.canvas.draw()
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def comparison(names=("a", "b"), width=((1.0, 2.0, 3.0), (4.0, 4.0, 4.0))):
    return Comparison(names, 0.9, np.full((2, 3), 0.9), np.array(width), np.ones((2, 3)))


def test_every_plot_draws_on_the_axes_given_or_makes_its_own():
    model = StableConformalRegressor(Ridge()).fit(X, y)
    for plot, arguments in [
        (plot_intervals, [[[0, 1]]]),
        (plot_conformity, [model, X[:1]]),
        (plot_comparison, [comparison()]),
    ]:
        ax = plt.subplots()[1]
        figures = plt.get_fignums()
        assert plot(*arguments, ax=ax) is ax and ax.has_data() and plt.get_fignums() == figures
        assert plot(*arguments).figure is not ax.figure


def test_intervals_are_ordered_and_misses_have_their_own_shape():
    lines = drawn(plot_intervals([[4, 6], [0, 1], [2, 3]], pd.Series([5, 9, 3], index=[7, 1, 2])))
    assert lines["covered"].tolist() == [[2, 5], [1, 3]]
    assert lines["missed"].tolist() == [[0, 9]]


def test_infinite_ends_are_arrows_beyond_everything_finite():
    ax = plot_intervals([[0, np.inf], [-np.inf, np.inf], [1, 2]], [5, 0, 1], x=[10, 20, 30])
    arrows = {line.get_marker(): line.get_xydata() for line in ax.lines}
    assert arrows["^"][:, 0].tolist() == [10, 20] and (arrows["^"][:, 1] > 5).all()
    assert arrows["v"][:, 0].tolist() == [20] and (arrows["v"][:, 1] < 0).all()
    assert np.isfinite(drawn(plot_intervals([[-np.inf, np.inf]]))["no end"]).all()


def test_the_p_value_is_above_the_line_exactly_inside_the_interval():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = StableConformalRegressor(Ridge()).fit(frame, y)
    z, p = drawn(plot_conformity(model, frame[:1], confidence_level=0.8))["p-value"].T
    low, high = model.predict_interval(frame[:1], 0.8)[0]
    clear = ~np.isclose(z, low) & ~np.isclose(z, high)
    assert z[0] < low and high < z[-1]
    assert np.array_equal((p > 0.2)[clear], ((low < z) & (z < high))[clear])


def test_a_bounded_p_value_has_two_curves():
    lines = drawn(plot_conformity(ReplaceOneConformalRegressor().fit(X, y), X[:1]))
    assert (lines["lower bound"][:, 1] <= lines["upper bound"][:, 1]).all()


def test_an_infinite_set_has_arrows():
    model = StableConformalRegressor(Ridge()).fit(X[:5], y[:5])
    with pytest.warns(UserWarning, match="infinite"):
        ax = plot_conformity(model, X[5:6])
    assert {"<", ">"} <= {line.get_marker() for line in ax.lines}


@pytest.mark.parametrize("metric", ["width", "coverage", "seconds"])
def test_names_are_plain_text(metric):
    names = (r"$\nosuch$", "_from $5 to $6^")
    ax = plot_comparison(comparison(names), metric)
    drawn(ax)
    assert tuple(label.get_text() for label in ax.get_yticklabels()) == names


def test_an_infinite_width_is_said_so():
    ax = plot_comparison(comparison(width=[[1, 2, 3], [4, np.inf, np.inf]]))
    drawn(ax)
    assert [text.get_text() for text in ax.texts] == ["infinite in 2 of 3 →"]


def test_bad_input_names_its_cause_and_opens_no_figure():
    model = StableConformalRegressor(Ridge()).fit(X, y)
    for cause, call in {
        "several levels": lambda: plot_intervals(np.zeros((4, 2, 3))),
        "y has 1 values": lambda: plot_intervals(np.zeros((4, 2)), [1]),
        "one row": lambda: plot_conformity(model, X[:2]),
        "single level": lambda: plot_conformity(model, X[:1], confidence_level=[0.8, 0.9]),
        "no p-values": lambda: plot_conformity(Ridge().fit(X, y), X[:1]),
        "metric": lambda: plot_comparison(comparison(), "size"),
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
    assert not plt.get_fignums()
