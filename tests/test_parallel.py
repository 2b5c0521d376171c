"""Folds and draws give the same numbers on threads, on processes and on a Dask cluster."""

import os
import subprocess
import sys
import threading

import cvxpy as cp
import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import penalized as pz
from penalized.data import Data
from penalized.selection import run


def problem(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 5))
    return pz.Problem(X, X[:, 0] + rng.standard_t(3, 50), pz.Huber(), penalty, standardize=True)


def results(problem, **options):
    choice = problem.select("cv", lams=[20.0, 5.0, 1.0], folds=3, **options)
    assert choice.path.model is problem.model
    return np.concatenate([choice.scores, choice.fit.coef, *problem.bootstrap(5.0, draws=4, **options).coefs])


@pytest.mark.parametrize(
    "penalty", [pz.Berhu(), pz.Custom(lambda z: cp.norm(z, 2))], ids=["threads", "processes"]
)
def test_results_do_not_depend_on_n_jobs(penalty):
    np.testing.assert_array_equal(results(problem(penalty), n_jobs=2), results(problem(penalty)))


@pytest.mark.parametrize(
    ("penalty", "engine", "threads"),
    [(pz.Berhu(), "native", True), (pz.Norm(2), "native", False), (pz.Berhu(), "cvxpy", False)],
    ids=["separable", "composite", "cvxpy"],
)
def test_only_the_separable_solver_asks_for_threads(penalty, engine, threads, monkeypatch):
    asked = []

    def recorded(tasks, **options):
        asked.append(options["threads"])
        return run(tasks, **options)

    for module in ("search", "resampling"):
        monkeypatch.setattr(f"penalized.selection.{module}.run", recorded)
    results(problem(penalty), engine=engine)
    assert asked == [threads, threads]


def test_the_default_grid_does_not_depend_on_n_jobs():
    one, two = (problem(pz.Berhu()).select(n_jobs=n_jobs) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.scores, two.scores)
    np.testing.assert_array_equal(one.path.coefs, two.path.coefs)


@pytest.mark.parametrize("config", [{}, {"backend": "threading"}])
def test_n_jobs_may_come_from_parallel_config(config):
    meeting = threading.Barrier(2, timeout=60)  # which one job alone never passes
    with joblib.parallel_config(n_jobs=2, **config):
        assert sorted(run([meeting.wait] * 2, n_jobs=None, threads=True, label="", progress=False)) == [0, 1]
        here = run([threading.get_ident] * 2, n_jobs=1, threads=True, label="", progress=False)
    assert here == [threading.get_ident()] * 2


def test_parallel_config_starts_processes_for_work_that_holds_the_gil():
    with joblib.parallel_config(n_jobs=2):
        assert os.getpid() not in run([os.getpid] * 2, n_jobs=None, threads=False, label="", progress=False)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_dask_cluster_runs_the_same_calls(client):
    from distributed import get_task_stream

    expected = results(problem(pz.Berhu()))
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        # Another process loads kernels that this one may have just compiled, and can round differently.
        np.testing.assert_allclose(results(problem(pz.Berhu())), expected, rtol=1e-11)
    assert stream.data


@pytest.mark.parametrize("work", ["draws", "folds", "subsets"])
def test_the_data_go_to_a_dask_cluster_once(client, monkeypatch, work):
    hybrid, sent = problem(pz.Berhu()), []
    subsets = pz.best_subset(hybrid.model.data.user_X(), hybrid.model.data.user_y())
    monkeypatch.setattr(
        Data,
        "__reduce_ex__",
        lambda data, protocol: sent.append(data) or object.__reduce_ex__(data, protocol),
    )
    with joblib.parallel_config(backend="dask"):
        {
            "draws": lambda: hybrid.bootstrap(5.0, draws=30),
            "folds": lambda: hybrid.select(lams=[5.0, 1.0], folds=10),
            "subsets": lambda: subsets.select(folds=10),
        }[work]()
    assert len(sent) == 1


def test_threads_share_the_cores_and_give_them_back():
    def blas_threads():
        return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")

    cores = joblib.cpu_count()
    with threadpool_limits(cores):
        before = blas_threads()
        inside = run([blas_threads] * 4, n_jobs=2, threads=True, label="", progress=False)
        assert max(inside) <= max(cores // 2, 1) and blas_threads() == before


def test_one_job_imports_no_parallel_machinery():
    script = (
        "import sys, numpy as np, penalized as pz; X = np.random.default_rng(0).normal(size=(30, 3));"
        "pz.Problem(X, X[:, 0]).select(); assert not {'joblib', 'sklearn', 'cvxpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_progress_is_shown_on_request_only(capsys):
    results(problem(pz.Berhu()), progress=False)
    assert "folds" not in capsys.readouterr().err
    results(problem(pz.Berhu()), progress=True)
    shown = capsys.readouterr().err
    assert "folds" in shown and "draws" in shown
