"""Absurd sizes are refused before they take memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import penalized as pz

PROGRAM = """
import itertools, resource
import numpy as np
from sklearn.model_selection import LeaveOneOut, LeavePOut, RepeatedKFold
import penalized as pz

X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60.0)
problem, tall = pz.Problem(X, y), pz.Problem(np.arange(9e4)[:, None], np.arange(9e4))
problem.solve(1.0)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
for call in CALLS:
    try:
        eval(call)
        print("accepted")
    except ValueError as error:
        print(error)
"""
REFUSALS = {
    "problem.path(n_lams=10**9)": "n_lams is 1,000,000,000, and the limit is 1,000,000",
    "problem.select(n_lams=10**400)": "n_lams is over 1e18",
    "problem.path(range(10**9))": "number of lams is 1,000,000,000",
    "problem.select('bic', lams=np.broadcast_to(1.0, 10**9))": "number of lams is 1,000,000,000",
    "problem.bootstrap(1.0, draws=10**9)": "draws is 1,000,000,000, and the limit is 1,000,000",
    "problem.select(folds=10**9)": "too few rows",
    "problem.select(folds=LeavePOut(30))": "number of folds is",
    "problem.select(folds=RepeatedKFold(n_repeats=10**9))": "number of folds is 5,000,000,000",
    "problem.select(folds=itertools.repeat(([0, 1], [2])))": "number of folds is 100,001",
    "tall.select(folds=90_000)": "folds times the number of rows",
    "tall.select(folds=LeaveOneOut())": "folds times the number of rows",
    "pz.Problem(X, y, counts=np.full(60, 10**9)).select(folds=10**9)": "number of folds is 1,000,000,000",
    "pz.Problem(X, y, counts=np.full(60, 1e30))": "total of counts is over 1e18",
    "pz.best_subset(X, y, counts=np.full(60, 10**11))": "limit is 1,000,000,000,000",
}


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_absurd_sizes_are_refused_under_a_memory_cap():
    program = PROGRAM.replace("CALLS", repr(list(REFUSALS)))
    environment = os.environ | {"PYTHONPATH": str(Path(pz.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line, message in zip(done.stdout.splitlines(), REFUSALS.values(), strict=True):
        assert message in line
