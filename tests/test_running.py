"""Interrupts, threads, other processes and the compiler's cache."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cases import both_engines, build, sample

import penalized as pz

PACKAGE = Path(pz.__file__).parent
PRELUDE = """
import pickle, sys
import numpy as np
import penalized as pz
rng = np.random.default_rng(0)
X = rng.standard_normal((20, 30))
y = X[:, 0] + rng.standard_normal(20)
"""
FITS = """
paths = [pz.Problem(X, y, *atoms).path(n_lams=5) for atoms in [(), (pz.L2(), pz.L1()), (pz.L1(), pz.L2())]]
"""


def start(code, home=PACKAGE.parent, **environment):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code], cwd=home, env=os.environ | environment, **pipes
    )


def finish(process, given=None):
    """What the process printed. The deadline only keeps a hang from stopping the whole run."""
    with process:
        try:
            out, err = process.communicate(given, timeout=600)
        finally:
            process.kill()
    assert process.returncode == 0, err.decode()
    return out, err


def test_a_second_process_compiles_nothing_and_imports_nothing_heavy():
    exec(PRELUDE + FITS, {})
    watch = "from numba.core import event\nwith event.install_recorder('numba:compile') as compiled:"
    heavy = {"pandas", "polars", "cvxpy", "sklearn", "matplotlib"}
    report = f"print(len(compiled.buffer), *{heavy} & set(sys.modules))"
    out, err = finish(start(watch + FITS.replace("\npaths", "\n    paths") + report))
    assert out.split() == [b"0"] and not err


def test_a_read_only_install_gives_the_same_answers(tmp_path):
    # Permissions do not bind root, so plain files stand where the cache folders would have to be made.
    shutil.copytree(PACKAGE, tmp_path / "penalized", ignore=shutil.ignore_patterns("__pycache__"))
    for module in tmp_path.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    before = sorted(tmp_path.rglob("*"))
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked / "cache"))
    code = "pickle.dump((pz.__file__, X, y, pz.Problem(X, y).solve(3.0).coef), sys.stdout.buffer)"
    out, err = finish(start(code, tmp_path, NUMBA_OPT="0", **folders))
    origin, X, y, coef = pickle.loads(out)
    assert Path(origin).is_relative_to(tmp_path.resolve()) and sorted(tmp_path.rglob("*")) == before
    assert err.count(b"compiling the native engine") == 1
    np.testing.assert_allclose(coef, pz.Problem(X, y).solve(3.0).coef, atol=1e-8)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@both_engines
def test_ctrl_c_stops_a_long_path_and_leaves_the_problem_usable(engine):
    process = start(f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
problem = pz.Problem(X, y, pz.L1(), pz.Berhu())
before = problem.solve(1.0, engine="{engine}").coef
try:
    problem.path(problem.lam_max * np.geomspace(1, 1e-2, 10**6), engine="{engine}", progress=True)
except KeyboardInterrupt:
    print("stopped", (problem.solve(1.0, engine="{engine}").coef == before).all())
""")
    shown = b""
    while shown.count(b"/1000000") < 3 and (more := process.stderr.read1()):  # the bar has moved twice
        shown += more
    process.send_signal(signal.SIGINT)
    assert finish(process)[0].split() == [b"stopped", b"True"]


@both_engines
def test_threads_may_share_a_problem(engine):
    case = sample(n=30, p=40)
    grids = [np.geomspace(top, top / 30, 30 if engine == "native" else 4) for top in (30, 20, 10, 5)]
    expected, shared = [build(case).path(lams, engine=engine).coefs for lams in grids], build(case)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda lams: shared.path(lams, engine=engine).coefs, grids * 2))
    np.testing.assert_allclose(found, expected * 2, rtol=0, atol=1e-10)


def test_problems_and_results_give_the_same_answers_in_another_process():
    problem = build(sample(standardize=True, lower=-1.0))
    fit = problem.solve(4.0, engine="cvxpy")
    results = problem, fit, problem.select(n_lams=5), problem.bootstrap(4.0, draws=3)
    code = """
problem, fit, choice, spread = pickle.load(sys.stdin.buffer)
again = [problem.solve(4.0, engine=engine).coef for engine in ("native", "cvxpy")]
pickle.dump([*again, fit.coef, choice.fit.coef, spread.stderr], sys.stdout.buffer)
"""
    found = pickle.loads(finish(start(code), pickle.dumps(results))[0])
    expected = [problem.solve(4.0).coef, fit.coef, fit.coef, results[2].fit.coef, results[3].stderr]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_a_certification_error_keeps_its_best_point_between_processes():
    error = pz.CertificationError("gap too large", build(sample()).solve(4.0))
    copy = pickle.loads(pickle.dumps(error))
    assert str(copy) == "gap too large" and (copy.best.coef == error.best.coef).all()
