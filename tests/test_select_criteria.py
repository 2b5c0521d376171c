"""GCV, Stein's rule, AIC and BIC against closed forms and scikit-learn."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LassoLarsIC

import penalized as pz

CRITERIA = ["gcv", "stein", "aic", "bic"]


def sample(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(n, p)), np.r_[3.0, -2.0, 2.0, np.zeros(p - 3)]
    return X, X @ coef + rng.normal(size=n), coef


@pytest.mark.parametrize("shape", [(50, 8), (20, 50)])
def test_ridge_gcv_equals_the_trace_formula(shape):
    (X, y, _), n, lams = sample(*shape), shape[0], np.geomspace(1e3, 0.1, 9)
    centred, expected = X - X.mean(axis=0), []
    for lam in lams:
        hat = 1 / n + centred @ np.linalg.solve(centred.T @ centred + lam * np.eye(shape[1]), centred.T)
        expected.append(np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / n) ** 2)
    np.testing.assert_allclose(
        pz.Problem(X, y, pz.L2(), pz.L2()).select("gcv", lams=lams).scores, expected, rtol=1e-7
    )


@pytest.mark.parametrize(("n", "noise_sd"), [(12, 0.7), (40, None)])
def test_stein_equals_the_closed_form_for_soft_thresholding(n, noise_sd):
    rng = np.random.default_rng(0)
    X = np.linalg.qr(rng.normal(size=(n, 12)))[0]
    y, lams = X[:, :3] @ [5.0, -4.0, 3.0] + 0.7 * rng.normal(size=n), np.linspace(12, 0.1, 30)
    choice = pz.Problem(X, y, pz.L2(), pz.L1(), fit_intercept=False).select(
        "stein", lams=lams, noise_sd=noise_sd
    )
    sd = noise_sd or np.linalg.norm(y - X @ X.T @ y) / np.sqrt(n - 12)
    z, g = np.abs(X.T @ y) / sd, lams[:, None] / 2 / sd
    risk = sd**2 * (12 - 2 * (z <= g).sum(axis=1) + (np.minimum(z, g) ** 2).sum(axis=1))
    np.testing.assert_allclose(n * choice.scores, risk, rtol=1e-8)
    assert choice.noise_sd == pytest.approx(sd)


@pytest.mark.parametrize(("method", "price"), [("aic", 2), ("bic", np.log(80))])
def test_aic_and_bic_equal_scikit_learns_but_for_the_intercept(method, price):
    X, y, _ = sample(80, 8)
    theirs = LassoLarsIC(method).fit(X, y)
    lams = 2 * 80 * theirs.alphas_ * (1 + 1e-7)  # just before each variable enters
    ours = pz.Problem(X, y, pz.L2(), pz.L1()).select(method, lams=lams)
    np.testing.assert_allclose(ours.scores, theirs.criterion_ + price, rtol=1e-6)


@pytest.mark.parametrize("method", CRITERIA)
@pytest.mark.parametrize(
    "atoms",
    [(pz.L2(), pz.L1()), (pz.Huber(), pz.L1()), (pz.L1(), pz.L1()), (pz.Huber(), pz.Berhu(scale_cost=0.01))],
    ids=["lasso", "huber", "median", "hybrid"],
)
def test_wide_data_is_not_interpolated(method, atoms):
    X, y, coef = sample(60, 150)
    choice = pz.Problem(X, y, *atoms).select(method, n_lams=40)
    assert choice.df[choice.index] <= 45 < choice.df.max()
    assert np.sum((choice.fit.coef - coef) ** 2) < 0.15 * coef @ coef
    if method != "gcv":
        assert 0.5 < choice.noise_sd < 2 and f"noise sd {choice.noise_sd:.4g}, estimated" in repr(choice)


@pytest.mark.parametrize("loss", [pz.Huber(), pz.L1(), pz.Quantile(0.8)], ids=repr)
def test_robust_stein_tracks_the_error_of_the_fit(loss):
    """Averaged over Gaussian samples, it rises and falls with the squared error of the fitted values."""
    found, true = [], []
    for seed in range(30):
        X, y, coef = sample(400, 30, seed)
        problem = pz.Problem(X, y, loss, pz.L1())
        choice = problem.select("stein", lams=problem.lam_max * np.array([0.3, 0.1, 0.0]), noise_sd=1.0)
        found.append(choice.scores)
        true.append(np.var(choice.path.predict(X) - (X @ coef)[:, None], axis=0))
    np.testing.assert_allclose(
        np.diff(np.mean(found, axis=0)), np.diff(np.mean(true, axis=0)), rtol=0.3, atol=0.01
    )


@pytest.mark.parametrize(("method", "noise_sd"), [("gcv", None), ("stein", 1.0), ("bic", 1.0)])
def test_a_custom_loss_scores_as_the_built_in_one(method, noise_sd):
    X, y, _ = sample(40, 4)
    losses = pz.Custom(lambda z: cp.sum(cp.huber(z, 1.35)), scale="fit"), pz.Huber()
    ours, theirs = (
        pz.Problem(X, y, f, pz.L2()).select(method, lams=[9, 1], noise_sd=noise_sd) for f in losses
    )
    np.testing.assert_allclose(ours.scores, theirs.scores, rtol=2e-3)


def test_one_row_is_refused():
    with pytest.raises(ValueError, match="too few"):
        pz.Problem([[1.0]], [2.0]).select("aic")


def test_losses_that_rank_fits_as_squares_do_get_the_classical_criterion():
    X, y, _ = sample(40, 4)
    for loss in pz.L2(scale="fit"), pz.Norm(2), 0.5 * pz.L2():
        choice = pz.Problem(X, y, loss, pz.L1()).select("stein", lams=[2.0, 0.5], noise_sd=1.0)
        squares = [fit.residuals @ fit.residuals for fit in choice.path]
        np.testing.assert_allclose(choice.scores, (squares + 2 * choice.df) / 40 - 1)


@pytest.mark.parametrize("method", CRITERIA)
@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (pz.Custom(lambda r: cp.sum(cp.logistic(r))), "both sides"),
        (pz.Piecewise([-1.0], linear=[0, 1]), "both sides"),
        (pz.Piecewise([0.0], quadratic=[1, 0]), "both sides"),
        (pz.Norm(np.inf), "largest residuals alone"),
        (pz.Custom(lambda r: cp.sum_largest(cp.abs(r), 3)), "largest residuals alone"),
        (pz.Norm(np.inf).of(sample(40, 4)[0].T), "ties particular rows"),
        (pz.GroupL2(np.arange(40) // 4), "ties particular rows"),
        (pz.L1().diff(), "ties particular rows"),
        (pz.Custom(cp.tv), "ties particular rows"),
        (pz.Custom(lambda r: cp.sum_squares(cp.diff(r))), "ties particular rows"),
    ],
    ids=repr,
)
def test_a_loss_with_no_noise_model_is_refused(loss, reason, method):
    with pytest.raises(ValueError, match=f"'{method}' needs a model of the noise.*{reason}"):
        pz.Problem(*sample(40, 4)[:2], loss, pz.L1()).select(method)


@pytest.mark.parametrize("loss", [pz.Norm(3), pz.Piecewise([-0.5, 0.5], linear=[-1, 0, 1])], ids=repr)
def test_an_unusual_loss_with_a_noise_model_finds_the_signal(loss):
    X, y, coef = sample(80, 6)
    found = pz.Problem(X, y, loss, pz.L1()).select("bic", n_lams=8).fit.coef
    assert np.abs(found - coef).max() < 0.5
