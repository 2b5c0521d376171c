"""Combinations and conic programs that are too large are refused before they take the memory."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import sample
from numpy.testing import assert_allclose

import penalized as pz

X, y = sample().X, sample().y
PRELUDE = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
import cvxpy as cp, numpy as np, penalized as pz

def solve(n, p, loss=pz.L2(), penalty=pz.L1(), engine="auto", **options):
    rng = np.random.default_rng(0)
    problem = pz.Problem(rng.normal(size=(n, p)), rng.normal(size=n), loss, penalty, **options)
    return problem.solve(1.0, engine=engine)

def sorted_l1(z):
    return cp.dotsort(cp.abs(z), np.linspace(1, 2, z.size))

def pairs(z):
    return cp.sum(cp.abs(z[:, None] - z[None, :]))

def grow(step, times):
    atom = pz.L1()
    for _ in range(times):
        atom = step(atom)
"""
CONIC = "MemoryError: The conic program would need about"
TOO_LARGE = {
    "grow(lambda a: a + a, 30)": "ValueError: This combination would have 16,384 atoms",
    "grow(lambda a: 0.5 * (a + a), 30)": "ValueError: This combination would have 16,384 atoms",
    "grow(lambda a: 2 * a, 500)": "ValueError: These atoms would be nested 101 deep",
    "grow(lambda a: a.of(np.eye(2)) + pz.L2(), 500)": "ValueError: These atoms would be nested 101 deep",
    "solve(200, 2000, penalty=pz.Custom(sorted_l1), engine='cvxpy')": CONIC,
    "solve(200, 2000, penalty=pz.Custom(sorted_l1, scale='fit'))": CONIC,
    "solve(20, 5000, constraints=lambda coef: [sorted_l1(coef) <= 1])": CONIC,
    "solve(30_000, 2, pz.Custom(pairs))": CONIC,
    "solve(30_000, 2, pz.Custom(lambda r: cp.norm1(r - cp.mean(r))))": CONIC,
    "solve(20, 300, penalty=pz.Custom(lambda z: cp.lambda_max(cp.diag(z))))": CONIC,
}

pytestmark = pytest.mark.filterwarnings("error")


def under_a_memory_cap(code):
    if sys.platform != "linux":
        pytest.skip("The cap on memory is only enforced on Linux.")
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(Path(pz.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", PRELUDE + code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_what_is_too_large_is_refused():
    lines = under_a_memory_cap(f"""
for code in {list(TOO_LARGE)}:
    try:
        print(eval(code))
    except (ValueError, MemoryError) as error:
        print(f"{{type(error).__name__}}: {{error}}")
""")
    for line, (code, start) in zip(lines, TOO_LARGE.items(), strict=True):
        assert line.startswith(start), code


def test_an_outer_product_within_the_limit_is_compiled_and_scaled_in_little_memory():
    lines = under_a_memory_cap("""
from penalized.engines.conic import ConicEngine
model = pz.Problem(np.eye(600)[:20], np.arange(20), pz.L2(), pz.Custom(sorted_l1)).model
print(ConicEngine(model, 1e-8).units.at(1.0).A.shape[0])
""")
    assert int(lines[0]) > 600**2


@pytest.mark.parametrize("engine", ["native", "cvxpy"])
def test_the_deepest_atom_allowed_still_works(engine):
    atom = pz.L1()
    for _ in range(50):
        atom = 0.5 * (atom + pz.L1())
    assert pickle.loads(pickle.dumps(atom)) == atom == copy.deepcopy(atom) and repr(atom).count("L1") == 51
    fit, expected = (pz.Problem(X, y, pz.L2(), a).solve(20.0, engine=engine) for a in (atom, pz.L1()))
    assert_allclose(fit.coef, expected.coef, atol=1e-7)
    assert fit.df == pytest.approx(expected.df)


def test_a_sum_of_thousands_of_terms_is_allowed():
    assert sum(k * pz.L1() for k in range(2000))(np.ones(1)) == 1999 * 1000
