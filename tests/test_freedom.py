"""Degrees of freedom against finite differences of the fit, and against closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import penalized as pz
from penalized.freedom import degrees_of_freedom


def sample(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    return X, X[:, :4] @ [3.0, -2.0, 1.0, 0.5] + rng.standard_t(3, n)


def along(path):
    return degrees_of_freedom(path.model, path.thetas, path.lams, path.sigmas, path.taus)


def divergence(X, y, lams, step=1e-4, tol=1e-11, **model):
    """Move each y in turn, and watch its own fitted value."""
    total = np.zeros(len(lams))
    for i, move in enumerate(step * np.eye(len(y))):
        up, down = (pz.Problem(X, y + m, **model).path(lams, tol=tol).predict(X)[i] for m in (move, -move))
        total += (up - down) / (2 * step)
    return total


EPSILON = {"knots": [-0.5, 0.5], "linear": [-1, 0, 1]}
PAIRS = {
    "lasso": (pz.L2(), pz.L1()),
    "ridge": (pz.L2(), pz.L2()),
    "elastic net": (pz.L2(), pz.L1() + 0.3 * pz.L2()),
    "hybrid": (pz.Huber(), pz.Berhu()),
    "fixed scales": (pz.Huber(scale=1.0), pz.Berhu(scale=0.5)),
    "huber lasso": (pz.Huber(), pz.L1()),
    "huber ridge": (pz.Huber(), pz.L2()),
    "square-root lasso": (pz.L2(scale="fit"), pz.L1()),
    "concomitant ridge": (pz.L2(scale="fit"), pz.L2(scale="fit")),
    "roles swapped": (pz.Berhu(), pz.Huber()),
    "kinked loss, ridge": (pz.Berhu(scale=1.0), pz.L2()),
    "median": (pz.L1(), pz.Berhu()),
    "quantile lasso": (pz.Quantile(0.7), pz.L1()),
    "dead zone": (pz.Piecewise(**EPSILON), pz.L2()),
    "kinks that move with sigma": (pz.Piecewise(**EPSILON, scale="fit", scale_cost=0.3), pz.L2()),
    "kinks that move with tau": (
        pz.L2(),
        pz.Piecewise([-1, 0, 1], linear=[-3, -1, 1, 3], scale="fit", scale_cost=0.5),
    ),
}


@pytest.mark.parametrize("shape", [(25, 6), (15, 30)], ids=["tall", "wide"])
@pytest.mark.parametrize("name", PAIRS)
def test_df_is_the_divergence(name, shape):
    X, y = sample(*shape)
    model = dict(zip(("loss", "penalty"), PAIRS[name], strict=True))
    problem = pz.Problem(X, y, **model)
    lams = problem.lam_max * np.array([1.5, 0.9, 0.6, 0.3, 0.1, 0.01])
    path = problem.path(lams, tol=1e-11)
    np.testing.assert_allclose(along(path), divergence(X, y, lams, **model), atol=2e-3)
    np.testing.assert_allclose([fit.df for fit in path], along(path), atol=1e-7)


@pytest.mark.parametrize("shape", [(25, 6), (15, 30)], ids=["tall", "wide"])
@pytest.mark.parametrize("name", ["hybrid", "ridge", "elastic net", "roles swapped"])
@pytest.mark.parametrize("option", ["bounds", "weights", "no intercept", "duplicates", "sparse"])
def test_df_is_the_divergence_with_options(option, name, shape):
    X, y = sample(*shape, seed=1)
    model = dict(zip(("loss", "penalty"), PAIRS[name], strict=True))
    if option == "bounds":
        model |= {"lower": -0.4, "upper": 0.9}
    elif option == "weights":
        model |= {"sample_weight": np.resize([1, 0, 2.5, 1], len(y)), "standardize": True}
        model["penalty"] = model["penalty"].weighted(
            np.resize([1, 0.5, 2], shape[1]) * (np.arange(shape[1]) > 0)
        )
    elif option == "no intercept":
        model["fit_intercept"] = False
    elif option == "duplicates":
        X[:, 4], X[:, 5] = X[:, 2], 7.0
    else:
        X = sparse.csr_array(X * (np.abs(X) > 0.5))
    problem = pz.Problem(X, y, **model)
    lams = problem.lam_max * np.array([0.8, 0.3, 0.1, 0.02])
    np.testing.assert_allclose(
        along(problem.path(lams, tol=1e-11)), divergence(X, y, lams, **model), atol=2e-3
    )


def latent_groups(z):
    first, second = cp.Variable(3), cp.Variable(3)
    total = cp.hstack([first, np.zeros(2)]) + cp.hstack([np.zeros(2), second])
    return cp.norm(first) + cp.norm(second), [z == total]


def shifted_squares(z):
    shift = cp.Variable(z.size)
    return cp.sum_squares(z - shift) + 2 * cp.norm1(shift)


def in_a_diamond(coef):
    size = cp.Variable(coef.size)
    return [coef <= size, -coef <= size, cp.sum(size) <= 1.5]


TREE = np.array([[1.0, -1, 0, 0, 0], [1, 0, -1, 0, 0], [0, 1, -1, 0, 0], [0, 0, 2, -1, -1]])
COMPOSED = {
    "norms": (pz.Norm(2), pz.Norm(2), {}),
    "groups": (pz.Huber(), pz.GroupL2([0, 0, 1, 1, 2]), {}),
    "sparse groups": (pz.L2(), pz.GroupL2([0, 0, 1, 1, 1]) + pz.L1(), {"standardize": True}),
    "overlapping groups": (pz.L2(), pz.GroupL2([[0, 1, 2], [2, 3, 4]]), {}),
    "maximum": (pz.L2(), pz.L1() + 0.5 * pz.Norm(np.inf), {}),
    "slope": (pz.Huber(), pz.SortedL1([4, 2, 1, 0.5, 0.1]), {}),
    "groups and ridge": (pz.L2(), pz.GroupL2([0, 0, 1, 1, 1]) + 0.1 * pz.L2(), {"upper": 0.8}),
    "fused": (pz.L2(), pz.L1().diff() + 0.2 * pz.L1(), {}),
    "fused, unequal": (pz.L1(), pz.L1(weights=[1, 3, 0.2, 2]).diff() + 0.1 * pz.L2(), {}),
    "graph": (pz.L2(), pz.L1().of(TREE), {"lower": -0.5}),
    "trend": (pz.Huber(), pz.L1().diff(2), {}),
    "fitted scale of differences": (pz.L2(), pz.Berhu().diff(), {}),
    "minimax": (pz.Norm(np.inf), pz.Norm(3), {}),
    "quartic": (pz.Custom(lambda z: cp.sum(z**4), scale="fit"), pz.L1(), {}),
    "logistic": (pz.Custom(lambda z: cp.sum(cp.logistic(z) + cp.logistic(-z))), pz.L1(), {}),
    "kinks off 0": (pz.L2(), pz.Custom(lambda z: cp.norm1(z - np.arange(5) / 4) + 2 * cp.norm1(z)), {}),
    "zero sum": (pz.Huber(), pz.L1(), {"constraints": lambda b: [cp.sum(b) == 0], "standardize": True}),
    "ordered": (pz.L2(), pz.L2(), {"constraints": lambda b: [cp.diff(b) <= 0, b[0] + 2 * b[1] <= 1]}),
    "latent groups": (pz.L2(), pz.Custom(latent_groups), {}),
    "auxiliaries in both": (pz.Custom(shifted_squares), pz.Custom(shifted_squares) + pz.L1(), {}),
    "auxiliaries in constraints": (pz.L2(), pz.L2(), {"constraints": in_a_diamond}),
    "no terms": (pz.L2(), pz.Custom(lambda z: cp.log_sum_exp(cp.hstack([z, -z]))) + pz.L1().diff(), {}),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_df_of_other_atoms_is_the_divergence(name):
    (X, y), (loss, penalty, options) = sample(12, 5, seed=2), COMPOSED[name]
    problem = pz.Problem(X, y, loss, penalty, **options)
    lams = problem.lam_max * np.array([0.5, 0.1])
    expected = divergence(X, y, lams, step=2e-3, tol=1e-8, loss=loss, penalty=penalty, **options)
    for engine in "auto", "cvxpy":
        np.testing.assert_allclose(along(problem.path(lams, engine=engine)), expected, atol=0.03)


@pytest.mark.parametrize("shape", [(30, 12), (9, 12)], ids=["tall", "wide"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber()], ids=repr)
@pytest.mark.parametrize(
    ("penalty", "options"),
    [
        (pz.GroupL2(np.arange(12) // 3) + pz.L1() + 0.1 * pz.L2(), {"lower": -0.3}),
        (pz.GroupL2(np.arange(12) // 3), {"constraints": lambda b: [cp.sum(b) == 0, b[:4] <= 0.5]}),
        (pz.SortedL1(np.linspace(3, 1, 12)) + 0.1 * pz.L2(), {"upper": 1.0}),
        (pz.L1().diff(), {"constraints": lambda b: [cp.sum(b[:6]) == 1], "standardize": True}),
        (pz.L1().diff(2) + pz.Berhu(), {}),
    ],
    ids=["groups", "constrained groups", "slope", "fused", "trend"],
)
def test_a_path_has_the_df_that_sparse_springs_give(penalty, options, loss, layout, shape, monkeypatch):
    X, y = sample(*shape, seed=3)
    path = pz.Problem(layout(X), y, loss, penalty, **options).path(np.geomspace(30, 0.1, 6))
    found = along(path)
    monkeypatch.setattr("penalized.freedom.divergence.points_at_once", lambda faces: 0)
    np.testing.assert_allclose(found, along(path), atol=1e-6)


def test_slope_has_a_df_for_each_cluster():
    path = pz.Problem(*sample(40, 12), pz.L2(), pz.SortedL1(np.linspace(3, 1, 12))).path(n_lams=12)
    clusters = [len(set(np.abs(coef[coef != 0]).round(6))) for coef in path.coefs]
    assert (clusters < np.count_nonzero(path.coefs, axis=1)).any()
    np.testing.assert_allclose(along(path), np.add(clusters, 1))


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("identity", [np.eye, sparse.eye_array], ids=["dense", "sparse"])
def test_a_trend_filter_has_a_df_for_each_knot(order, identity):
    y = np.sin(np.arange(60) / 6) + 0.2 * np.random.default_rng(0).normal(size=60)
    problem = pz.Problem(identity(60), y, pz.L2(), pz.L1().diff(order), fit_intercept=False)
    path = problem.path([1e6, 20.0, 3.0, 0.3])
    knots = np.count_nonzero(np.abs(np.diff(path.coefs, order)) > 1e-6, axis=1)
    np.testing.assert_allclose(along(path), knots + order)


@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber(scale=0.5)], ids=repr)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_df_of_a_long_signal_is_counted(order, loss):
    n, rng = 100_000, np.random.default_rng(0)
    theta = np.bincount(rng.choice(np.arange(9, n - 9), 40, replace=False), rng.choice([-1.0, 1.0], 40), n)
    for _ in range(order):
        theta = np.cumsum(theta)
    y, lam = theta + rng.normal(size=n), 1e4
    model = pz.Problem(sparse.eye_array(n), y, loss, pz.L1().diff(order), fit_intercept=False).model
    assert degrees_of_freedom(model, theta, lam, 1.0, 1.0) == 40 + order


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("identity", [np.eye, sparse.eye_array], ids=["dense", "sparse"])
def test_the_df_of_a_smoother_is_the_trace_of_its_hat_matrix(order, identity):
    y, lams = np.random.default_rng(0).normal(size=300), np.geomspace(1e-2, 1e16, 7)
    model = pz.Problem(identity(300), y, pz.L2(), pz.L2().diff(order), fit_intercept=False).model
    squares = np.linalg.svd(np.diff(np.eye(300), order, axis=0), compute_uv=False) ** 2
    found = degrees_of_freedom(model, np.zeros((7, 300)), lams, np.ones(7), np.ones(7))
    np.testing.assert_allclose(found, order + (1 / (1 + lams[:, None] * squares)).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize(
    "penalty", [pz.L2().diff(2), pz.L1().diff(2), pz.L1().diff() + 0.1 * pz.L2()], ids=repr
)
def test_the_df_of_a_robust_signal_is_the_divergence(penalty):
    y = np.sin(np.arange(20) / 3) + 0.2 * np.random.default_rng(0).standard_t(3, 20)
    X, lams, model = sparse.eye_array(20), [5.0, 2.0], {"penalty": penalty, "fit_intercept": False}
    expected = divergence(X, y, lams, step=2e-4, tol=1e-10, **model)
    np.testing.assert_allclose(along(pz.Problem(X, y, **model).path(lams)), expected, atol=2e-3)


def test_a_long_smoother_has_the_df_of_its_filter():
    n, lam = 100_000, 1600.0
    model = pz.Problem(None, np.random.default_rng(0).normal(size=n), pz.L2(), pz.L2().diff(2)).model
    gains = 1 / (1 + lam * (2 - 2 * np.cos(np.pi * np.arange(n) / n)) ** 2)
    df = degrees_of_freedom(model, np.zeros(n), lam, 1.0, 1.0)
    assert df == pytest.approx(gains.sum(), abs=1)  # the filter has no ends


def test_a_df_that_needs_too_large_a_matrix_is_refused():
    y = np.random.default_rng(0).normal(size=100_000)
    penalty = pz.L1().diff(2) + pz.Norm(2)
    model = pz.Problem(sparse.eye_array(len(y)), y, pz.L2(), penalty, fit_intercept=False).model
    with pytest.raises(ValueError, match="the limit is 5,000"):
        degrees_of_freedom(model, y / 2, 1.0, 1.0, 1.0)


@pytest.mark.parametrize("shape", [(40, 8), (15, 60)])
def test_ridge_df_is_the_trace_of_the_hat_matrix(shape):
    X, y = sample(*shape)
    lams, squares = np.geomspace(1e3, 1e-3, 9), np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    expected = 1 + (squares / (squares + lams[:, None])).sum(axis=1)
    np.testing.assert_allclose(along(pz.Problem(X, y, pz.L2(), pz.L2()).path(lams)), expected, rtol=1e-10)


def test_ridge_df_with_columns_in_very_different_units():
    X, y = sample(40, 6)
    units, lams = np.geomspace(1e-6, 1e6, 6), np.geomspace(1e12, 1e-12, 7)
    square = (X - X.mean(axis=0)).T @ (X - X.mean(axis=0))
    expected = [1 + np.trace(np.linalg.solve(square + np.diag(lam / units**2), square)) for lam in lams]
    path = pz.Problem(X * units, y, pz.L2(), pz.L2()).path(lams)
    np.testing.assert_allclose(along(path), expected, rtol=1e-8)


def test_garotte_df_counts_the_initial_fit():
    X, y = sample(25, 6)
    lams, expected = [60.0, 10.0, 1.0], 0.0
    for i, move in enumerate(1e-4 * np.eye(25)):
        up, down = (pz.garotte(X, y + m).path(lams, tol=1e-11).predict(X)[i] for m in (move, -move))
        expected += (up - down) / 2e-4
    np.testing.assert_allclose(along(pz.garotte(X, y).path(lams)), expected, atol=2e-3)


def test_lasso_df_is_the_rank_of_the_active_columns():
    X, y = sample(30, 6)
    X = np.column_stack([X, X[:, 0], X[:, 1] + X[:, 2]])
    path = pz.Problem(X, y, pz.L2(), pz.L1()).path([100.0, 10.0, 1.0, 0.0])
    ranks = [np.linalg.matrix_rank(np.column_stack([np.ones(30), X[:, coef != 0]])) for coef in path.coefs]
    np.testing.assert_allclose(along(path), ranks)


def test_df_ignores_units_and_the_size_of_an_outlier():
    X, y = sample(40, 6)
    y[3] = 1e3
    expected = pz.Problem(X, y, standardize=True).solve(5.0).df
    y[3] = 1e12
    found = pz.Problem(X * np.geomspace(1e-6, 1e6, 6), 1e-8 * y, standardize=True).solve(5.0).df
    assert found == pytest.approx(expected, rel=1e-6)


def test_where_there_is_no_df_the_error_points_to_cv():
    X, y = sample(12, 5)
    kinked = pz.Problem(X, y, pz.Custom(lambda z: 9 * cp.norm1(z) + cp.log_sum_exp(z)), pz.L2())
    constrained = pz.Problem(X, y, pz.L2(), pz.L1(), constraints=lambda coef: [cp.norm(coef) <= 1])
    for problem in kinked, constrained:
        with pytest.raises(ValueError, match=r'select\("cv"\)'):
            problem.select("gcv", lams=[1.0])


def test_differences_have_the_df_of_their_matrix():
    penalties = pz.L1().diff(), pz.L1().of(np.diff(np.eye(5), axis=0))
    ours, theirs = (pz.Problem(*sample(12, 5), pz.L2(), atom).solve(9.0) for atom in penalties)
    assert ours.df == pytest.approx(theirs.df) and "not available" not in ours.summary()


@pytest.mark.filterwarnings("error")
def test_the_largest_lam_does_not_overflow():
    assert pz.Problem(*pz.load_diabetes()).solve(1e308).df == pytest.approx(1)
