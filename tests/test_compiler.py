"""Kernels run without the compiler, without a cache that works, and on a BLAS of 64-bit integers."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from test_running import PRELUDE, finish, start
from threadpoolctl import threadpool_info

from penalized.compiled.blas import routine
from penalized.compiled.compile import BLAS_INT, inner

EVERY_KERNEL = """
import scipy.sparse as sp
tall = X[:, :4]
problems = [
    pz.Problem(tall, y),
    pz.Problem(sp.csc_array(tall * (tall > 0)), y, pz.Huber(), pz.L1(), lower=0),
    pz.Problem(tall, y, pz.Quantile(0.3), pz.L1()),
    pz.Problem(X[:6, :9], y[:6], pz.L2(), pz.L1() + pz.L2()),
]
found = [problem.path(problem.lam_max * np.array([0.9, 0.1])).objectives for problem in problems]
found += [problems[0].select(method, lams=[3.0, 1.0], folds=2).scores for method in ("cv", "gcv")]
found.append(pz.best_subset(tall, y).rss)
"""
FACTOR = """
from penalized.compiled.blas import cholesky
matrix = np.array([[4.0, 0], [2, 10]])
print(cholesky(matrix, 2), *matrix.ravel(), cholesky(-matrix, 2))
"""
FACTORED = b"True 2.0 0.0 1.0 3.0 False"


def test_without_the_jit_the_answers_are_the_same_and_nothing_warns():
    exec(PRELUDE + EVERY_KERNEL, compiled := {})
    out, err = finish(start(EVERY_KERNEL + "pickle.dump(found, sys.stdout.buffer)", NUMBA_DISABLE_JIT="1"))
    np.testing.assert_allclose(np.hstack(pickle.loads(out)), np.hstack(compiled["found"]), rtol=1e-7)
    assert not err


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    out, _ = finish(start(full_disk + FACTOR, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1"))
    assert out.strip() == FACTORED and not list(tmp_path.rglob("*.nb?"))


def test_a_cache_that_cannot_be_read_costs_only_time(tmp_path):
    finish(start(FACTOR, NUMBA_CACHE_DIR=str(tmp_path)))
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()  # permissions do not bind root
    assert finish(start(FACTOR, NUMBA_CACHE_DIR=str(tmp_path)))[0].strip() == FACTORED


def test_the_notice_of_compiling_stays_out_of_standard_output(tmp_path):
    out, err = finish(start("sys.stderr = None" + FACTOR, NUMBA_CACHE_DIR=str(tmp_path)))
    assert out.strip() == FACTORED and not err


@pytest.mark.parametrize("interpreted", ["0", "1"])
def test_a_scipy_of_64_bit_integers_gets_them_and_a_cache_of_its_own(tmp_path, interpreted):
    paths = [lib["filepath"] for lib in threadpool_info() if "scipy_openblas64" in Path(lib["filepath"]).name]
    if not paths:
        pytest.skip("needs the 64-bit OpenBLAS of NumPy's wheels to stand in for SciPy's")
    wide = f"""
import ctypes, numba.extending, scipy
library = ctypes.CDLL({paths[0]!r})
numba.extending.get_cython_function_address = (
    lambda module, name: ctypes.cast(library[f"scipy_{{name}}_64_"], ctypes.c_void_p).value
)
scipy.show_config = lambda mode: {{"Build Dependencies": {{"blas": {{"cython blas ilp64": True}}}}}}
"""
    finish(start(FACTOR, NUMBA_CACHE_DIR=str(tmp_path)))
    out, err = finish(start(wide + FACTOR, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DISABLE_JIT=interpreted))
    assert out.strip() == FACTORED and (b"compiling" in err) == (interpreted == "0")


def test_an_array_of_the_wrong_integers_does_not_reach_lapack():
    swap = routine("lapack", "dlaswp")
    call = inner(lambda a, pivots: swap((1, a, 2, 1, 1, pivots, 1)))
    with pytest.raises(TypeError, match="use BLAS_INT"):
        call.compile("(float64[::1], int64[::1])" if BLAS_INT.itemsize == 4 else "(float64[::1], int32[::1])")
