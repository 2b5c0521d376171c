"""One model gives one answer, however its loss and its row weights are written."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import penalized as pz

N = 48
W = np.resize([0.0, 1.0, 4.0, 2.5, 1.0, 0.3], N)
V = np.resize([0.0, 2.0, 0.0, 1.0], N)
LAMS = np.array([4.0, 1.5, 0.2])
ROOT = 2 * np.sqrt(N)


def sample():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(N, 5)) * [1, 3, 0.5, 1, 2]
    y = X @ [2.0, -1.0, 1.0, 0.0, 0.0] + rng.normal(size=N)
    y[[0, 7, 20]] += 15
    return X, y


def figures(problem, lams):
    """Everything that must not depend on the spelling. Cross-validation scores are in the loss's units."""
    fit, cv = problem.solve(lams[1]), problem.select(lams=lams, folds=3)
    criteria = [problem.select(method, lams=lams).scores for method in ("gcv", "stein", "aic", "bic")]
    draws = problem.bootstrap(lams[1], draws=2).coefs.ravel()
    found = [fit.coef, [fit.df, fit.noise_sd], fit.outliers, *criteria, draws]
    return np.concatenate([*found, cv.scores / cv.scores[0], cv.stderr / cv.scores])


@pytest.mark.parametrize("build", [lambda X, y, loss: pz.Problem(X, y, loss, pz.L1()), "garotte"])
@pytest.mark.parametrize(
    ("loss", "plain", "factor"),
    [
        (pz.Norm(2), pz.L2(scale="fit"), 1 / ROOT),
        (1.0 * pz.Norm(2), pz.L2(scale="fit"), 1 / ROOT),
        (pz.Norm(2) + 2 * pz.Norm(2) + 0 * pz.L1(), pz.L2(scale="fit"), 3 / ROOT),
        (pz.L2(scale="fit") + pz.L2(scale="fit", scale_cost=4), pz.L2(scale="fit"), 3),
        (3 * pz.L2(), pz.L2(), 3),
        (pz.L2() + pz.L2(), pz.L2(), 2),
        (pz.L2(scale=4) + 0 * pz.L1(), pz.L2(), 0.25),
        (pz.Piecewise([0.0], quadratic=1), pz.L2(), 1),
        (pz.Custom(cp.sum_squares), pz.L2(), 1),
        (pz.Custom(lambda z: cp.mean(z**2)), pz.L2(), 1 / N),
        (pz.Custom(cp.norm2), pz.L2(scale="fit"), 1 / ROOT),
        (pz.L2().of(2 * np.eye(N)), pz.L2(), 4),
    ],
    ids=repr,
)
def test_equal_losses_give_equal_figures(loss, plain, factor, build):
    build = (lambda X, y, loss: pz.garotte(X, y, loss=loss)) if build == "garotte" else build
    ours, theirs = (
        figures(build(*sample(), loss), factor * 10 * LAMS),
        figures(build(*sample(), plain), 10 * LAMS),
    )
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "loss", [1.0 * pz.Huber(), 0.5 * pz.Huber() + 0.5 * pz.Huber(), pz.Huber() + 0 * pz.L1()], ids=repr
)
def test_equal_robust_losses_give_equal_figures(loss):
    ours, theirs = (pz.Problem(*sample(), atom) for atom in (loss, pz.Huber()))
    assert_allclose(figures(ours, LAMS), figures(theirs, LAMS), rtol=1e-7)
    assert ours.solve(1.0).sigma == pytest.approx(theirs.solve(1.0).sigma)


@pytest.mark.parametrize("weight", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("loss", "plain"),
    [
        (pz.Custom(lambda z: cp.sum(cp.huber(z, 1.35)), scale="fit"), pz.Huber()),
        (pz.Huber().of(np.eye(N)), pz.Huber()),
        (pz.Custom(cp.norm1), pz.L1()),
        (pz.GroupL2(), pz.L1()),
    ],
    ids=repr,
)
def test_losses_with_equal_terms_give_equal_figures(loss, plain, weight):
    ours, theirs = (pz.Problem(*sample(), atom, pz.L2(), sample_weight=weight) for atom in (loss, plain))
    assert_allclose(figures(ours, LAMS), figures(theirs, LAMS), rtol=1e-7)


@pytest.mark.parametrize("penalty", [pz.Custom(cp.norm1), pz.GroupL2(), pz.L1().of(np.eye(5))], ids=repr)
def test_penalties_with_equal_terms_give_equal_figures(penalty):
    ours, theirs = (pz.Problem(*sample(), pz.Huber(), atom) for atom in (penalty, pz.L1()))
    assert_allclose(figures(ours, LAMS), figures(theirs, LAMS), rtol=1e-7)
    assert_array_equal(ours.solve(9.0).kinds, theirs.solve(9.0).kinds)


def test_a_custom_penalty_is_called_once_for_all_folds_and_results():
    calls = []
    penalty = pz.Custom(lambda z: calls.append(z.size) or cp.norm1(z))
    pz.Problem(*sample(), pz.L2(), penalty).select(lams=LAMS).fit.summary()
    assert calls == [5]


def test_the_noise_sd_under_a_norm_is_the_classical_one():
    X, y = sample()
    squares = np.linalg.lstsq(np.c_[X, np.ones(N)], y)[1][0]
    fit = pz.Problem(X, y, pz.Norm(2) + pz.L2()).solve(0.0)
    assert fit.noise_sd == pytest.approx(np.sqrt(squares / (N - 6)))


@pytest.mark.parametrize("loss", [pz.L2(scale="fit"), pz.Norm(2) + 0.1 * pz.L2(), 3 * pz.L2()], ids=repr)
def test_the_garottes_df_is_its_divergence_under_any_function_of_squares(loss):
    X, y = (part[:20] for part in sample())

    def fitted(y):
        return pz.garotte(X, y, loss=loss).solve(3.0, tol=1e-11).predict(X)

    divergence = sum((fitted(y + step) - fitted(y - step)) @ step for step in 1e-3 * np.eye(20)) / 2e-6
    assert pz.garotte(X, y, loss=loss).solve(3.0).df == pytest.approx(divergence, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "plain", "weight"),
    [
        (pz.L2(weights=W), pz.L2(), W),
        (pz.Huber(weights=W), pz.Huber(), W),
        (pz.Norm(2, weights=W), pz.Norm(2), W),
        (2 * pz.Quantile(0.7, weights=W), 2 * pz.Quantile(0.7), W),
        (pz.L1(weights=W) + 0.5 * pz.L2(weights=W), pz.L1() + 0.5 * pz.L2(), W),
        (pz.L2(weights=W) + pz.L2(weights=V, scale=2), pz.L2(), W + V / 2),
    ],
    ids=repr,
)
def test_the_weights_of_a_loss_are_row_weights(loss, plain, weight):
    options = {"penalty": pz.L1(), "standardize": True, "counts": np.resize([1, 2], N)}
    ours = pz.Problem(*sample(), loss, **options)
    theirs = pz.Problem(*sample(), plain, sample_weight=weight, **options)
    assert_allclose(figures(ours, LAMS), figures(theirs, LAMS), rtol=1e-6, atol=1e-8)


def test_the_garotte_starts_from_the_weights_of_its_loss():
    ours, theirs = pz.garotte(*sample(), loss=pz.L2(weights=W)), pz.garotte(*sample(), sample_weight=W)
    assert_array_equal(figures(ours, LAMS), figures(theirs, LAMS))


@pytest.mark.parametrize("other", [pz.L1(weights=V), pz.Norm(3, weights=V)], ids=repr)
def test_terms_with_different_weights_keep_their_value_and_drop_the_rows_that_none_sees(other):
    (X, y), loss = sample(), pz.Huber(scale=2, weights=W) + 3 * other
    fit = pz.Problem(X, y, loss, pz.L1()).solve(1.0)
    assert fit.objective == pytest.approx(loss(y - fit.predict(X)) + np.abs(fit.coef).sum())
    assert f"sample size of {np.count_nonzero(W + V)}" in fit.summary()
    assert fit.outliers[7] and not fit.outliers[0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [(W[:5], "5 weights but is applied to 48"), (0 * W, "every row a weight of 0"), (W + np.inf, "infinite")],
)
def test_bad_weights_on_a_loss_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        pz.Problem(*sample(), 2 * pz.L2(weights=weights))


@pytest.mark.parametrize(
    ("atom", "scale"),
    [
        (pz.Berhu() + pz.Berhu(3.0), np.nan),
        (2 * (pz.Berhu() + pz.L2(scale="fit")), np.nan),
        (pz.Huber(scale=2) + pz.Berhu(scale=3), np.nan),
        (pz.Huber(scale=2) + pz.Berhu(scale=2), 2.0),
        (pz.L1() + 0.5 * pz.L2(), 1.0),
        (pz.L2() + 0 * pz.Huber(scale=2), 1.0),
        (pz.L2() + 0 * pz.Huber(), 1.0),
    ],
    ids=repr,
)
def test_a_scale_is_reported_only_if_there_is_one(atom, scale):
    fit = pz.Problem(*sample(), atom, atom).solve(1.0)
    assert_array_equal([fit.sigma, fit.tau], scale)
    assert 1 < fit.df < 7 and "nan" not in fit.summary()


@pytest.mark.parametrize(
    "penalty", [pz.Berhu() + pz.Berhu(), 2 * (pz.Berhu() + 0 * pz.L2(scale="fit"))], ids=repr
)
def test_equal_penalties_report_the_same_scale_and_kinds(penalty):
    ours, theirs = (pz.Problem(*sample(), pz.L2(), atom).solve(20.0) for atom in (penalty, 2 * pz.Berhu()))
    assert ours.tau == pytest.approx(theirs.tau)
    assert_array_equal(ours.kinds, theirs.kinds)


def test_a_term_of_factor_zero_still_drops_its_columns():
    penalty = pz.L2() + 0 * pz.L1(weights={"x0": np.inf})
    assert_array_equal(pz.Problem(*sample(), pz.L2(), penalty).solve(1.0).coef == 0, [1, 0, 0, 0, 0])
