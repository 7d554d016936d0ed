"""Interruptions, warnings, progress, processes and a real Dask cluster."""

import inspect
import signal
import sys
import tracemalloc

import joblib
import numpy as np
import pytest
from catalogue import ALL, ask, each, make
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from stablecp.estimators import chunks
from stablecp.families.lad.model import LADRidge


def problem(name, n=30, m=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + m, 3))
    y = X[:n, 0] + rng.normal(size=n)
    return X[:n], y > 0 if hasattr(ALL[name], "predict_set") else y, X[n:]


def interrupt(call, after):
    """Run `call`, with Ctrl-C at the package's `after`-th function call; give the calls made."""
    calls = 0

    def trace(frame, event, argument):
        nonlocal calls
        if frame.f_code.co_flags & inspect.CO_GENERATOR:
            return  # Python ignores an exception in a generator that it is discarding
        if frame.f_globals.get("__name__", "").startswith("stablecp."):
            calls += 1
            if calls == after:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        assert after
    finally:
        sys.settrace(previous)
    return calls


@each(ALL)
def test_an_interrupted_call_leaves_the_estimator_usable(name):
    X, y, new = problem(name, m=1)
    fitted = make(name)
    fitting = interrupt(lambda: fitted.fit(X, y), after=0)
    asking = interrupt(lambda: ask(fitted, new), after=0)
    expected = ask(fitted, new)
    for share in (0.3, 0.6, 0.9):
        fitted.fit(X, y)
        interrupt(lambda: ask(fitted, new), after=int(share * asking))
        interrupt(lambda: fitted.fit(X[::-1], y), after=int(share * fitting / 2))
        with pytest.raises(ValueError, match="NaN"):
            fitted.fit(X[:, :2] * np.nan, y)
        assert_array_equal(ask(fitted, new), expected)


def test_one_fit_warns_where_it_misses_tol():
    X, y, new = problem("lad")
    fitted = make("lad", estimator=LADRidge(fit_intercept=False), refine=False).fit(X, y)
    with pytest.warns(UserWarning, match="2 of 2 intervals.*tol=0.01.*refine=True") as caught:
        loose = fitted.predict_interval(new)
    assert caught[0].filename == __file__
    tight = fitted.set_params(refine=True).fit(X, y).predict_interval(new)
    assert (np.diff(tight) < np.diff(loose)).all()


def test_an_empty_set_is_the_prediction_alone():
    X, y, new = problem("quantile", n=60, m=20)
    fitted = make("quantile").fit(X, y)
    inner, outer = fitted.predict_bracket(new, 0.02)
    empty = np.isnan(inner[:, 0])
    assert empty.any()
    assert_array_equal(outer[empty].T, [fitted.predict(new[empty])] * 2)


def test_progress_shows_when_asked_or_when_work_is_long(capsys, monkeypatch):
    X, y, new = problem("ridge", m=50)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 10)
    for verbose, delay, shown in [("auto", 99, 0), ("auto", 0, 1), (True, 99, 1), (False, 0, 0)]:
        monkeypatch.setattr(chunks, "PROGRESS_DELAY", delay)
        make("ridge", verbose=verbose).fit(X, y).predict_interval(new)
        assert ("chunk" in capsys.readouterr().err) == shown


class Counted:
    """Stands in for a procedure, and logs to a file each time that it is unpickled."""

    def __init__(self, certificate, log):
        self.row_cost, self.bracket, self.log = certificate.row_cost, certificate.bracket, log

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.log, "a") as log:
            log.write("arrived\n")


@pytest.fixture
def watchdog():
    """Fail with a traceback if a cluster stalls, since joblib would wait for ever."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the cluster stalled"))
    signal.alarm(120)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.skipif(sys.platform == "win32", reason="the watchdog needs SIGALRM")
@pytest.mark.usefixtures("watchdog")
def test_a_dask_cluster_gives_the_same_and_gets_the_model_once(tmp_path, monkeypatch):
    distributed = pytest.importorskip("dask.distributed")
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 10)
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
    )
    with cluster, distributed.Client(cluster):
        estimators = {name: make(name, n_jobs=-1) for name in ("tuned", "cross", "logistic")}
        estimators["ridge"] = make("ridge", StandardScaler(), batch_size=50, n_jobs=-1)
        for name, estimator in estimators.items():
            X, y, new = problem(name, m=200)
            with joblib.parallel_config(backend="sequential"):
                expected = ask(estimator.fit(X, y), new)
            with joblib.parallel_config(backend="dask"):
                assert_allclose(ask(estimator.fit(X, y), new), expected)
        X, y, new = problem("ridge", m=400)
        fitted = make("ridge").fit(X, y)
        answerer = fitted._answerer()
        answerer.procedure = Counted(answerer.procedure, tmp_path / "log")
        with joblib.parallel_config(backend="dask"):
            fitted.predict_interval(new)
    assert 1 <= (tmp_path / "log").read_text().count("arrived") <= 2


@pytest.mark.parametrize("name", ["ridge", "split"])
def test_wide_rows_in_a_pipeline_take_bounded_memory(name):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(50, 500)), rng.normal(size=(40_000, 500))
    fitted = make(name, StandardScaler()).fit(X, X[:, 0])
    tracemalloc.start()
    fitted.predict_interval(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6


def test_rows_too_large_to_square_are_refused_by_name():
    X, y, new = problem("tuned")
    with pytest.raises(ValueError, match="X has values near 1e100"):
        make("tuned").fit(X, y).predict_interval(new * 1e200)
