"""Peers that run in another interpreter: R's packages, adelie, c-lasso and an earlier release of ours.

Arrays travel as files of raw doubles, one per array, in column order. The program times itself, so neither
its start-up nor the files count, and writes its time and then its result to the file ``answer``. It exits
with status 3 when its package is not installed.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..clock import BUDGET, MOST_REPEATS
from ..inputs import Missing

START_UP = 8.0  # seconds allowed, beyond the time limit, for loading the package and the data
HERE = Path(__file__).parent


def in_r(task: str, limit: float, cpu: bool, X: Any, **arrays: Any) -> tuple[float, np.ndarray]:
    if not (program := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        raise Missing("no Rscript on PATH or in RSCRIPT")
    return _run([program, str(HERE / "programs.R"), task], limit, cpu, X, arrays)


def _in_python(
    package: str, task: str, limit: float, cpu: bool, X: Any, **arrays: Any
) -> tuple[float, np.ndarray]:
    return _run(
        [_interpreter(package), "-m", f"{__package__}.programs", package, task], limit, cpu, X, arrays
    )


def in_release(model: str, limit: float, cpu: bool, X: Any, **arrays: Any) -> tuple[float, np.ndarray]:
    """The interpreter is isolated, so that it imports the `penalized` installed in it and not this one."""
    return _run([_interpreter("release"), "-I", str(HERE / "release.py"), model], limit, cpu, X, arrays)


def _interpreter(package: str) -> str:
    variable = f"{package.upper()}_PYTHON"
    if not (program := shutil.which(os.environ.get(variable, ""))):
        raise Missing(f"{variable} names no interpreter")
    return program


in_adelie, in_classo = partial(_in_python, "adelie"), partial(_in_python, "classo")


def _run(command: list[str], limit: float, cpu: bool, X: Any, arrays: dict) -> tuple[float, np.ndarray]:
    matrix = {"data": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"X": X}
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {**matrix, **arrays, "clock": [cpu, BUDGET, MOST_REPEATS]}.items():
            if array is not None:
                np.asarray(array, float).ravel(order="F").tofile(Path(folder, name))
        try:
            done = subprocess.run(
                [*command, folder],
                cwd=HERE.parents[1],
                timeout=limit + START_UP,
                capture_output=True,
                text=True,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        if done.returncode == 3:
            raise Missing("the package is not installed")
        if done.returncode:
            raise RuntimeError(done.stderr[-300:])
        answer = np.fromfile(Path(folder, "answer"))
    return float(answer[0]), answer[1:]
