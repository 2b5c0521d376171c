"""Coefficients and intercepts that the criterion leaves open."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import penalized as pz

D = np.diff(np.eye(4), axis=0)


def sample(n=36):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n, 4)) * [1, 1, 3, 0.5]
    return X, 50 + X @ [2.0, 0.0, 1.0, -3.0] + rng.exponential(size=n)


def with_constant():
    X, y = sample()
    X[:, 1] = 4.0
    return X, y


PENALTIES = {
    "fused": (pz.L1().of(D), lambda z: cp.norm1(D @ z)),
    "lasso": (pz.L1(), cp.norm1),
    "norm": (pz.Norm(2), cp.norm2),
    "off centre": (pz.Piecewise([], linear=-2, quadratic=1), lambda z: cp.sum_squares(z) - 2 * cp.sum(z)),
}
LIMITS = {
    "none": (None, None, 0.0),
    "bound": ([-9, 0.7, -9, -9], None, 0.7),
    "slack constraint": (None, lambda coef: [coef[:3] >= 0], 0.0),
    "forcing constraint": (None, lambda coef: [coef[1] <= -2, coef[0] <= 1], -2.0),
    "shared constraint": ([-9, -0.5, -9, -9], lambda coef: [cp.sum(coef) == -4], -0.5),
}


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("name", PENALTIES)
def test_the_penalty_never_sees_a_standardised_constant_column(name, limits):
    (X, y), (penalty, formula), (lower, constraints, value) = with_constant(), PENALTIES[name], LIMITS[limits]
    coef, intercept = cp.Variable(4), cp.Variable()
    objective = cp.sum_squares(y - intercept - X @ coef) + 8 * formula(cp.multiply(X.std(axis=0), coef))
    rules = (constraints(coef) if constraints else []) + ([coef >= lower] if lower else [])
    least = cp.Problem(cp.Minimize(objective), rules).solve(cp.CLARABEL)
    problem = pz.Problem(X, y, pz.L2(), penalty, standardize=True, lower=lower, constraints=constraints)
    fit = problem.solve(8.0)
    coef.value, intercept.value = fit.coef, fit.intercept
    assert [fit.objective, objective.value] == pytest.approx([least, least], rel=1e-7)
    assert fit.coef[1] == value or (constraints and value and fit.coef[1] == pytest.approx(value))
    assert all(np.max(rule.violation()) < 1e-7 for rule in rules)


@pytest.mark.parametrize("unit", [1e-7, 1.0, 1e7])
def test_a_constant_column_takes_up_a_fixed_sum_in_any_units(unit):
    X, y = with_constant()
    rules = lambda coef: [cp.sum(coef) == 0, cp.norm(coef) <= 50 * unit]  # noqa: E731
    options = {"loss": pz.L2(), "penalty": pz.L1(), "standardize": True}
    free = pz.Problem(X, y, **options).solve(8.0).coef
    fit = pz.Problem(X, unit * y, constraints=rules, **options).solve(8.0 * unit)
    assert_allclose(fit.coef / unit, free - np.eye(4)[1] * free.sum(), rtol=1e-7)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_a_bound_on_a_constant_column_moves_only_the_intercept(layout):
    X, y = with_constant()
    free, held = (pz.Problem(layout(X), y, standardize=True, lower=[-9, k, -9, -9]) for k in (-9, 3))
    for options in {"lam": 5.0}, {"bound": 10.0}:
        ours, theirs = held.solve(**options), free.solve(**options)
        assert ours.coef[1] == 3 and ours.kinds[1] == "at bound"
        assert_allclose(ours.predict(X), theirs.predict(X))
        assert_allclose([ours.lam, ours.tau, ours.df], [theirs.lam, theirs.tau, theirs.df], rtol=1e-6)
    assert_allclose(held.select(n_lams=5).scores, free.select(n_lams=5).scores)


@pytest.mark.parametrize("engine", ["native", "cvxpy"])
def test_without_an_intercept_a_column_constant_in_a_fold_is_not_penalised_there(engine):
    X, y = with_constant()
    X[35, 1], train, test = 5.0, np.arange(27), np.arange(27, 36)
    problem = pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True, fit_intercept=False)
    fit = pz.Problem(X[train], y[train], pz.L2(), pz.L1(), standardize=True).solve(30.0)
    errors = y[test] - X[test] @ (fit.coef + np.eye(4)[1] * fit.intercept / 4)
    choice = problem.select(lams=[40.0], folds=[(train, test)], engine=engine)
    assert choice.scores[0] == pytest.approx(np.mean(errors**2), rel=1e-6)


def pairs(r):
    i, j = np.triu_indices(r.size, 1)
    return cp.norm1(r[i] - r[j])


def blind_losses(X):
    centred = (X - X.mean(axis=0)).T
    return {
        "ranks": pz.Custom(pairs),
        "Dantzig": pz.Norm(np.inf).of(centred),
        "Dantzig, custom": pz.Custom(lambda r: cp.norm_inf(centred @ r)),
        "differences": pz.Huber().of(np.diff(np.eye(len(X)), axis=0)),
    }


@pytest.mark.parametrize("name", blind_losses(np.eye(2)))
def test_a_loss_that_ignores_shifts_centres_its_residuals_on_their_median(name):
    X, y = sample()
    loss = blind_losses(X)[name]
    problem = pz.Problem(X, y, loss, pz.L1())
    for fit in *problem.path(n_lams=4), problem.solve(0.0), problem.solve(bound=2.0):
        residuals = y - fit.predict(X)
        assert abs(np.median(residuals)) < 1e-9
        assert fit.objective == pytest.approx(loss(residuals) + fit.lam * pz.L1()(fit.coef), abs=1e-6)


def test_folds_and_draws_are_centred_too_and_lam_shrinks_with_the_pairs():
    X, y = sample()
    problem, train, test = pz.Problem(X, y, pz.Custom(pairs), pz.L2()), np.arange(24), np.arange(24, 36)
    coef = pz.Problem(X[train], y[train], pz.Custom(pairs), pz.L2()).solve(9.0 * (24 / 36) ** 2).coef
    errors = y[test] - X[test] @ coef - np.median(y[train] - X[train] @ coef)
    choice = problem.select(lams=[9.0], folds=[(train, test)], score="mse")
    assert choice.scores[0] == pytest.approx(np.mean(errors**2), rel=1e-6)
    assert_allclose(problem.bootstrap(1.0, draws=3).intercepts, 50.7, atol=0.7)


def test_a_centred_intercept_is_one_degree_of_freedom():
    X, y = sample()
    variance = pz.L2().of(np.eye(36) - 1 / 36)
    ours, theirs = (pz.Problem(X, y, loss, pz.L2()).solve(20.0) for loss in (variance, pz.L2()))
    assert_allclose(ours.coef, theirs.coef, rtol=1e-7)
    assert ours.df == pytest.approx(theirs.df)


def test_a_loss_that_sees_the_level_keeps_its_own_intercept():
    X, y = sample()
    assert abs(pz.Problem(X, y, pz.Norm(2), pz.L1()).solve(1.0).residuals.mean()) < 1e-7


def test_an_exported_program_sees_zero_for_a_constant_column():
    rng = np.random.default_rng(0)
    X, y, D = rng.normal(size=(30, 3)), rng.normal(size=30), np.diff(np.eye(3), axis=0)
    X[:, 1] = 3.0
    program = pz.Problem(X, y, pz.L2(), pz.L2().of(D), standardize=True).to_cvxpy()
    program.lam.value = 20.0
    value, coef = program.problem.solve(solver="CLARABEL"), program.coef.value
    residuals = y - program.intercept.value - X @ coef
    assert value == pytest.approx(residuals @ residuals + 20 * np.sum((D @ (coef * X.std(axis=0))) ** 2))


def twin_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6))
    X[:, 3] = np.arange(80) % 9 == 8
    X[:, 4], X[:, 5] = 3 * X[:, 3], 1 - X[:, 3]
    return X, X[:, 0] + 6 * X[:, 3] + rng.normal(size=80)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber(), pz.Quantile(0.7)], ids=repr)
def test_twins_share_their_effect_and_fit_as_one_column(loss, form):
    X, y = twin_sample()
    fit, single = (pz.Problem(form(Z), y, loss, pz.L1(), standardize=True).solve(3.0) for Z in (X, X[:, :4]))
    np.testing.assert_allclose(fit.coef[3:] * [3, 9, -3], single.coef[3], rtol=1e-6)
    np.testing.assert_allclose(fit.residuals, single.residuals, atol=1e-6)
    assert fit.df == pytest.approx(single.df)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": pz.L1(weights=[1, 1, 1, 1, 2, 3])},
        {"penalty": pz.Quantile(0.2), "upper": [9, 9, 9, np.inf, 0, np.inf]},
        {"penalty": pz.L1(), "upper": [9, 9, 9, 9, 0, 9], "lower": [-9, -9, -9, -9, -9, 0]},
    ],
)
def test_twins_that_the_model_tells_apart_do_not_share(options):
    coef = pz.Problem(*twin_sample(), pz.L2(), standardize=True, **options).solve(3.0).coef
    assert coef[3] > 4 and abs(coef[4:]).max() < 1e-9


def test_single_rows_of_a_long_table_are_not_twins():
    n = 600_000
    X = sparse.csc_array((np.ones(2), ([449_999, 550_002], [0, 1])), shape=(n, 2))
    fit = pz.Problem(X, X @ [50.0, -50.0], pz.L2(), pz.L1(), standardize=True).solve(1.0)
    np.testing.assert_allclose(fit.coef, [50, -50], rtol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_equal_fingerprints_alone_make_no_twins(form, monkeypatch):
    X, y = twin_sample()
    problem = pz.Problem(form(X[:, :4]), y, pz.L2(), pz.L1(), standardize=True)
    expected = problem.solve(3.0).coef
    monkeypatch.setattr("penalized.twins._fingerprints", lambda design, *_: np.ones(design.shape[1]))
    np.testing.assert_allclose(problem.solve(3.0).coef, expected)
