"""Closed forms, published tables and other programs' output, on the default engine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from shared_data import read_arrays, read_frame, read_json

import penalized as pz

B = np.array([3.0, -2.0, 1.2, -0.6, 0.3, 0.05])


def assert_same(coefs, expected, tol=1e-7):
    """The same zeros, and the same values relative to the largest."""
    assert_allclose(coefs, expected, rtol=0, atol=tol * np.abs(expected).max())
    assert np.array_equal(np.asarray(coefs) == 0, np.asarray(expected) == 0)


def with_intercept(fit):
    return np.r_[fit.intercept, fit.coef]


def scaled(X, ddof=0):
    return (X - X.mean(axis=0)) / X.std(axis=0, ddof=ddof)


@pytest.fixture
def orthonormal():
    """Centred columns with X'X = I whose least-squares coefficients are B."""
    Q = np.linalg.qr(np.c_[np.ones(30), np.random.default_rng(0).normal(size=(30, 7))])[0]
    return Q[:, 1:7], 5 + Q[:, 1:7] @ B + 2 * Q[:, 7]


@pytest.mark.parametrize("lam", [0.0, 0.2, 1.0, 5.0, 20.0])
def test_orthonormal_shrinkage(orthonormal, lam):
    ridge, lasso = (pz.Problem(*orthonormal, pz.L2(), penalty).solve(lam) for penalty in (pz.L2(), pz.L1()))
    assert_same(ridge.coef, B / (1 + lam), 1e-10)
    assert_same(lasso.coef, np.sign(B) * np.maximum(np.abs(B) - lam / 2, 0), 1e-10)
    assert_same(pz.garotte(*orthonormal).solve(lam).coef, np.maximum(1 - lam / (2 * B**2), 0) * B, 1e-10)


def test_orthonormal_subsets_keep_the_largest(orthonormal):
    assert_same(pz.best_subset(*orthonormal).coefs, np.tri(7, 6, -1) * B, 1e-12)


def test_concomitant_ridge_traces_the_ridge_path():
    X, y = (np.asarray(part, float) for part in pz.load_diabetes())
    X = scaled(X)
    path = pz.Problem(X, y, pz.L2(scale="fit"), pz.L2(scale="fit")).path(n_lams=12)
    assert not path.coefs[0].any()
    for fit in path[1:]:
        relabelled = fit.lam * fit.sigma / fit.tau
        assert_same(fit.coef, np.linalg.solve(X.T @ X + relabelled * np.eye(10), X.T @ y))


@pytest.mark.parametrize("name", ["diabetes", "diabetes64"])
def test_certified_hybrid_fits(name):
    X, y = read_arrays(name)
    expected, problem = read_json("hybrid")[name], pz.Problem(scaled(X), y, pz.Huber(), pz.Berhu())
    assert problem.lam_max == pytest.approx(expected["lam_max"], rel=1e-9)
    for wanted in expected["fits"]:
        fit = problem.solve(wanted["lam"])
        assert fit.engine == "native"
        assert_same(fit.coef, wanted["coef"])
        for number in "intercept", "sigma", "tau", "objective":
            assert getattr(fit, number) == pytest.approx(wanted[number], rel=1e-7)


@pytest.mark.parametrize("name", ["diabetes", "diabetes64", "prostate_1996"])
def test_lars(name):
    X, y = read_arrays(name)
    lars, problem = read_json("reference")["lars"][name], pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True)
    lams, coefs = 2 * np.sqrt(len(y)) * np.array(lars["lambda"]), np.array(lars["coef"])
    assert problem.lam_max == pytest.approx(lams[0], rel=1e-10)
    at_knots = problem.path(lams)
    assert_allclose(at_knots.coefs, coefs, rtol=0, atol=1e-7 * np.abs(coefs).max())
    assert_allclose(at_knots.intercepts, lars["intercept"], rtol=1e-7)
    # At a knot, rounding decides whether a coefficient has left zero. Between knots it does not.
    assert_same(problem.path((lams[1:] + lams[:-1]) / 2).coefs, (coefs[1:] + coefs[:-1]) / 2)


@pytest.mark.parametrize("name", ["diabetes", "prostate_1996", "eyedata"])
@pytest.mark.parametrize("which", [0, 1], ids=["lasso", "elastic net"])
def test_glmnet(name, which):
    X, y = read_arrays(name)
    glmnet = read_json("reference")["glmnet"][name]["fits"][which]
    alpha = glmnet["alpha"]
    penalty = pz.L1() + (1 - alpha) / (2 * alpha * y.std()) * pz.L2() if which else pz.L1()
    problem = pz.Problem(X, y, pz.L2(), penalty, standardize=True)
    path = problem.path(2 * len(y) * alpha * np.array(glmnet["lambda"]))
    assert_same(path.coefs, glmnet["coef"])
    assert_allclose(path.intercepts, glmnet["intercept"], rtol=1e-7)


@pytest.mark.parametrize("M", [1.345, 1.35])
def test_rlm_proposal_2(M):
    X, y = read_arrays("stackloss")
    rlm = read_json("reference")["rlm"][f"k_{M}"]
    cost = stats.chi2.cdf(M**2, 3) + M**2 * stats.chi2.sf(M**2, 1)  # E min(Z^2, M^2)
    fit = pz.Problem(X, y, pz.Huber(M, scale_cost=cost * (21 - 4) / 21), pz.L1()).solve(0.0)
    assert_allclose(with_intercept(fit), rlm["coef"], rtol=1e-7)
    assert fit.sigma == pytest.approx(rlm["scale"], rel=1e-7)


@pytest.mark.parametrize("M", [1.345, 1.35])
def test_no_worse_than_scikit_learns_huber(M):
    theirs = read_json("reference")["sklearn_huber"][f"epsilon_{M}"]
    fit = pz.Problem(*read_arrays("stackloss"), pz.Huber(M), pz.L2()).solve(0.0)
    assert theirs["objective"] * (1 - 1e-6) <= fit.objective <= theirs["objective"]


@pytest.mark.parametrize(
    ("loss", "q", "objective"),
    [*((pz.Quantile(q), q, "check_loss") for q in (0.25, 0.5, 0.75)), (pz.L1(), 0.5, "sum_abs_resid")],
)
def test_quantreg(loss, q, objective):
    rq = read_json("reference")["rq"][f"tau_{q}"]
    fit = pz.Problem(*read_arrays("stackloss"), loss, pz.L1()).solve(0.0)
    assert_allclose(with_intercept(fit), rq["coef"], rtol=1e-7, atol=1e-9)
    assert fit.objective == pytest.approx(rq[objective], rel=1e-9)


def prostate(name, training=False):
    """The predictors and response, and which rows are used."""
    X, y = read_frame(name)
    train = X.pop("train") == 1 if "train" in X else None
    return X, y, train if training else X.index >= 0


def lasso_at_fraction(X, y, fraction, **options):
    problem = pz.Problem(X, y, pz.L2(), pz.L1(), **options)
    return problem.solve(bound=fraction * np.abs(problem.solve(0.0).theta[:-1]).sum())


@pytest.mark.parametrize("name", ["prostate_1996", "prostate_esl"])
def test_prostate_lasso_at_fraction_044(name):
    X, y, _ = prostate(name)
    lasso2, fit = read_json("reference")["lasso2"][name], lasso_at_fraction(scaled(X, ddof=1), y, 0.44)
    assert_same(with_intercept(fit), lasso2["coef_standardized"], 1e-9)
    assert fit.lam == pytest.approx(2 * lasso2["lagrangian_for_half_rss"], rel=1e-9)
    if name == "prostate_1996":
        assert list(fit.coef.round(2)) == [0.56, 0.10, 0, 0, 0.16, 0, 0, 0]


def test_esl_table_3_3():
    X, y, train = prostate("prostate_esl", training=True)
    Z, table = scaled(X, ddof=1), read_json("reference")["esl_table_3_3"]
    subsets = pz.best_subset(Z[train], y[train])
    lasso = lasso_at_fraction(Z[train], y[train], 0.375, standardize=True)
    for column, fit in {"ls": subsets[8], "best_subset": subsets[2], "lasso": lasso}.items():
        assert_same(with_intercept(fit), table[column]["coef"], 1e-9)
        assert np.mean((y[~train] - fit.predict(Z[~train])) ** 2) == pytest.approx(table[column]["test_mse"])


@pytest.mark.parametrize("name", ["prostate_1996", "prostate_esl", "prostate_esl_train", "diabetes"])
def test_leaps(name):
    X, y, rows = prostate(name.removesuffix("_train"), name.endswith("_train"))
    leaps, subsets = read_json("reference")["leaps"][name], pz.best_subset(X[rows], y[rows])
    assert_allclose(subsets.rss, [leaps["null_rss"], *(best["rss"] for best in leaps["best"])], rtol=1e-11)
    for best, fit in zip(leaps["best"], subsets[1:], strict=True):
        assert list(X.columns[fit.coef != 0]) == best["columns"]
        assert_allclose([fit.intercept, *fit.coef[fit.coef != 0]], [best["intercept"], *best["coef"]], 1e-9)
