"""Badly scaled and degenerate problems on the cvxpy engine."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from shared_data import read_arrays, read_json

import penalized as pz

HUBER = pz.Custom(lambda z: cp.sum(cp.huber(z, 1.35)), scale="fit")


def sample(n=40, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :2] @ [3.0, -2.0] + rng.standard_t(3, n)


def solve(X, y, loss, penalty, lam, engine="cvxpy", **options):
    return pz.Problem(X, y, loss, penalty, **options).solve(lam, engine=engine)


def assert_same(coef, expected, rtol=1e-6):
    assert_allclose(coef, expected, rtol=rtol)
    assert_array_equal(coef == 0, np.asarray(expected) == 0)


@pytest.mark.parametrize("factor", [1e-8, 1e8])
@pytest.mark.parametrize(
    ("loss", "penalty", "lam", "degree"),
    [
        (pz.Huber(), pz.Berhu(), 12, 1),
        (HUBER, pz.GroupL2([0, 0, 1, 1, 2, 2]), 25, 1),
        (pz.L2(), pz.L1(), 40, 2),
        (pz.Quantile(0.3), pz.L1(), 4, 1),
        (pz.Custom(lambda z: cp.sum(cp.abs(z) ** 1.5)), pz.L1(), 20, 1.5),
    ],
)
def test_units_do_not_matter(loss, penalty, lam, degree, factor):
    X, y = sample()
    coef = solve(X, y, loss, penalty, lam).coef
    assert_same(solve(X, y * factor, loss, penalty, lam * factor ** (degree - 1)).coef / factor, coef)
    assert_same(solve(X * factor, y, loss, penalty, lam * factor).coef * factor, coef)
    assert_same(solve(X + 1e9, y + 1e9, loss, penalty, lam).coef, coef, 1e-4)


@pytest.mark.parametrize("lam", [1e-5, 1.0, 1e5])
@pytest.mark.parametrize("atoms", [(pz.L2(), pz.L1()), (pz.Huber(), pz.Berhu()), (pz.L2(), pz.L2())])
def test_column_scales_over_twelve_decades(atoms, lam):
    X, y = sample()
    units = np.logspace(-6, 6, 6)
    assert_same(*(solve(X * units, y, *atoms, lam, engine).coef for engine in ("cvxpy", "native")), 1e-5)


@pytest.mark.parametrize(
    "loss",
    [
        pz.Huber(),
        HUBER,
        pz.Custom(lambda z: cp.sum(cp.huber(z, 2))),
        pz.Custom(cp.norm1),
        pz.Huber() + pz.L1(),
    ],
)
def test_gross_outliers(loss):
    X, y = sample()
    fits = [
        solve(X, np.append(y[1:], wild)[np.r_[-1:39]], loss, pz.Berhu(), 5) for wild in (90, 1e6, 1e9, 1e12)
    ]
    for fit in fits[1:]:
        assert_same(fit.coef, fits[0].coef)
    assert fits[-1].objective > 9e11


def test_a_tail_that_costs_far_more_than_any_residual():
    X, y = sample()
    fit = solve(X, 1e-9 * y, pz.Huber(scale=1.0), pz.L1(), 2e-8)
    assert_same(fit.coef, 1e-9 * solve(X, y, pz.L2(), pz.L1(), 20).coef)


def test_an_outlier_that_the_fit_follows_is_not_pulled_in():
    X, y = sample()
    X[:, 5], y[0] = np.arange(40) == 0, 1e6
    assert solve(X, y, pz.Custom(cp.norm1), pz.L1(), 0.1).coef[5] == pytest.approx(1e6, rel=1e-4)


@pytest.mark.parametrize("solver", ["CLARABEL", "ECOS", "SCS"])
@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
def test_small_coefficients_survive_and_zeros_are_exact(solver, unit):
    pytest.importorskip(solver.lower())
    X = np.linalg.qr(sample(20, 3)[0])[0]
    problem = pz.Problem(
        X, X @ [2, 1 + 1e-5, 1 - 1e-5] * unit, pz.L2(), pz.Custom(cp.norm1), fit_intercept=False
    )
    assert_same(problem.solve(2 * unit, solver=solver).coef / unit, [1, 1e-5, 0])


@pytest.mark.parametrize("loss", [pz.Huber(), HUBER])
def test_collapsed_scales(loss):
    x = np.arange(16.0)[:, None]
    line = 2 * x[:, 0] + 1
    for y, slope in [
        (line * 0 + 7, 0),
        (line, 2),
        (np.where(line == 9, 500, line), 2),
        (np.where(line % 5 < 2, line % 3 - 1, 0), 0),
    ]:
        fit = solve(x, y, loss, pz.Berhu(), 0.1)
        assert_same(fit.coef, [slope])
        assert fit.sigma == 0


@pytest.mark.parametrize("penalty", [pz.Berhu(), pz.GroupL2([0, 0, 0, 1, 1, 1]), pz.Norm(2)])
def test_null_problems(penalty):
    X, y = sample()
    ones = np.c_[X, np.ones(40)]
    for response in (0 * y, y - ones @ np.linalg.lstsq(ones, y)[0]):
        path = pz.Problem(X, response, pz.L2(), penalty).path(n_lams=4, engine="cvxpy")
        assert not path.coefs.any() and (path.lams > 0).all()


@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber(), pz.L1()])
@pytest.mark.parametrize("penalty", [pz.L1(), pz.Berhu(), pz.GroupL2(np.arange(30) // 3)])
def test_ends_of_the_path(loss, penalty):
    problem = pz.Problem(*sample(15, 30), loss, penalty)
    for factor in (1e10, 1.01, 1):
        assert not problem.solve(problem.lam_max * factor, engine="cvxpy").coef.any()
    for factor in (0.99, 1e-6, 0):
        assert problem.solve(problem.lam_max * factor, engine="cvxpy").coef.any()


@pytest.mark.usefixtures("either_engine")
def test_fused_coefficients_are_equal_far_above_lam_max():
    X, y = sample()
    fit = solve(X, y, pz.L2(), pz.L1().of(np.diff(np.eye(6), axis=0)), 1e12)
    assert len(set(fit.coef)) == 1
    assert fit.coef[0] == pytest.approx(np.polyfit(X.sum(axis=1), y, 1)[0], rel=1e-8)


@pytest.mark.parametrize("lam", [0, 5])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_rank_deficiency(lam, convert):
    X, y = sample()
    full = solve(convert(np.c_[X, X[:, 0], np.full(40, 3.0), np.zeros(40)]), y, pz.Huber(), pz.L1(), lam)
    assert full.objective == pytest.approx(solve(X, y, pz.Huber(), pz.L1(), lam).objective, rel=1e-9)
    assert not full.coef[-2:].any()


@pytest.mark.parametrize("name", ["longley", "noint1", "norris", "wampler1"])
def test_certified_nist_coefficients(name):
    certified, (X, y) = read_json("nist/certified")[name], read_arrays(f"nist/{name}")
    intercept, truth = certified["intercept"], np.array(certified["coef"])
    X = X ** np.arange(1, 6) if name == "wampler1" and X.shape[1] == 1 else X
    fit = solve(X, y, pz.L2(), pz.L1(), 0, fit_intercept=intercept)
    design = np.c_[np.ones(len(y)), X] if intercept else X
    norms = np.linalg.norm(design, axis=0)
    error = np.abs(np.linalg.lstsq(design / norms, y)[0] / norms / truth - 1).max()
    assert_allclose(np.r_[[fit.intercept] * intercept, fit.coef], truth, rtol=100 * max(error, 1e-15))


@pytest.mark.parametrize("n", [1, 2, 3])
def test_tiny_problems(n):
    X, y = sample()
    fits = [solve(X[:n, :1], y[:n], pz.Huber(), pz.Berhu(), 0.1, engine) for engine in ("cvxpy", "native")]
    assert fits[0].objective == pytest.approx(fits[1].objective, abs=1e-9)


@pytest.mark.parametrize("loss", [pz.Huber(), HUBER, pz.Norm(2), pz.Custom(lambda z: cp.norm(z, 3))])
@pytest.mark.usefixtures("either_engine")
def test_integer_weights_are_repeated_rows(loss):
    X, y = sample()
    counts = np.arange(40) % 4
    rows = np.repeat(np.arange(40), counts)
    weighted = pz.Problem(X, y, loss, pz.Norm(2) + pz.L1(), sample_weight=counts)
    repeated = pz.Problem(X[rows], y[rows], loss, pz.Norm(2) + pz.L1())
    assert weighted.lam_max == pytest.approx(repeated.lam_max, rel=1e-8)
    assert_same(*(problem.solve(0.2 * repeated.lam_max).coef for problem in (weighted, repeated)))


def test_penalty_weights():
    X, y = sample()
    least_squares = np.linalg.lstsq(np.c_[X, np.ones(40)], y)[0][:6]
    assert_same(solve(X, y, pz.L2(), pz.Berhu(weights=np.zeros(6)), 3).coef, least_squares)
    free = solve(X, y, pz.L2(), pz.L1(weights=[1, 1, 1, 0, 1, 1]), 1e12).coef
    assert_same(free, np.eye(6)[3] * np.polyfit(X[:, 3], y, 1)[0])
    dropped = solve(X, y, pz.L2(), pz.L1(weights=[np.inf, 1, 1, 1, 1, 1]) + pz.Berhu(), 3).coef
    assert_same(dropped, np.r_[0, solve(X[:, 1:], y, pz.L2(), pz.L1() + pz.Berhu(), 3).coef])


@pytest.mark.usefixtures("either_engine")
def test_order_threads_and_pickling():
    problem = pz.Problem(*sample(), HUBER, pz.L1())
    lams = [3.0, 30.0, 1.0, 30.0]
    path = pickle.loads(pickle.dumps(problem.path(lams)))
    with ThreadPoolExecutor(2) as pool:
        assert_same(path.coefs, [fit.coef for fit in pool.map(problem.solve, lams)])


def test_sparse_input_gives_the_dense_fit():
    X, y = sample(60, 12)
    X[np.abs(X) < 1] = 0
    fits = [solve(M, y, HUBER, pz.Norm(2) + pz.L1(), 8, standardize=True) for M in (X, sparse.csc_array(X))]
    assert_same(fits[1].coef, fits[0].coef)


def test_a_program_that_cannot_fit_is_refused():
    X = sparse.csr_array(
        (np.ones(450_000), np.random.default_rng(0).integers(30_000, size=(2, 450_000))), shape=(30_000,) * 2
    )
    with pytest.raises(MemoryError, match="limit is 8 GB"):
        solve(X, np.arange(30_000.0), pz.L2(), pz.Norm(2), 1)
