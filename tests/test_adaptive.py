"""Adaptive penalties against their definitions, typed out in NumPy, cvxpy and scikit-learn."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import KFold

import penalized as pz
from penalized.estimators import PenalizedRegressor

LASSO = pz.L1().adaptive()


def sample(n=60, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 3 * X[:, 0] - 2 * X[:, 1] + 1.5 * X[:, 2] + rng.normal(size=n)


def adaptive_lasso(X, y, lam, power=1):
    """Zou's algorithm: a lasso on columns that are multiplied by the pilot."""
    size = np.abs(LinearRegression().fit(X, y).coef_) ** power
    fit = Lasso(lam / (2 * len(y)), tol=1e-13, max_iter=10**5).fit(X * size, y)
    return fit.coef_ * size, fit.intercept_


@pytest.mark.parametrize("power", [0.5, 1, 2])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_the_adaptive_lasso_in_any_units(power, standardize, form):
    X, y = sample()
    X = X * np.geomspace(0.1, 100, 6)
    unit = X.std(axis=0) if standardize else 1.0
    fit = pz.Problem(form(X), y, pz.L2(), pz.L1().adaptive(power), standardize=standardize).solve(20.0)
    assert_allclose(fit.coef * unit, adaptive_lasso(X / unit, y, 20.0, power)[0], atol=1e-6)


def berhu(b, w, cost=1.0):
    tau = cp.Variable(nonneg=True)
    excess = cp.multiply(np.sqrt(w), cp.pos(cp.abs(b) - 1.35 * tau))
    return cost * tau * np.sum(1 / w) + w @ cp.abs(b) + cp.quad_over_lin(excess, tau) / 2.7


@pytest.mark.parametrize(
    ("penalty", "formula"),
    [
        (pz.Berhu().adaptive(), lambda b, pilot: berhu(b, 1 / abs(pilot))),
        (pz.Berhu(scale_cost=0.1).adaptive(2), lambda b, pilot: berhu(b, pilot**-2.0, 0.1)),
        (pz.Berhu(weights=[0, 1, 1, 1, 1, 1]).adaptive(), lambda b, pilot: berhu(b[1:], 1 / abs(pilot[1:]))),
        (LASSO + 0.5 * pz.L2(), lambda b, pilot: cp.norm1(b / pilot) + 0.5 * cp.sum_squares(b)),
        (
            (2 * pz.L1() + pz.L2()).adaptive(),
            lambda b, pilot: 2 * cp.norm1(b / pilot) + cp.square(b) @ (1 / abs(pilot)),
        ),
        (pz.L1().diff().adaptive(), lambda b, pilot: cp.norm1(cp.diff(b) / np.diff(pilot))),
        (LASSO.diff(), lambda b, pilot: cp.norm1(cp.diff(b) / np.diff(pilot))),
        (
            pz.GroupL2([0, 0, 0, 1, 1, 1]).adaptive(),
            lambda b, pilot: sum(cp.norm(b[g]) / np.linalg.norm(pilot[g]) for g in (slice(3), slice(3, 6))),
        ),
        (pz.Norm(np.inf).adaptive(), lambda b, pilot: cp.norm_inf(b / pilot)),
        (
            pz.SortedL1([2, 2, 1, 1, 1, 1]).adaptive(),
            lambda b, pilot: cp.norm1(b / pilot) + cp.sum_largest(cp.abs(b / pilot), 2),
        ),
        (pz.Custom(lambda z: cp.norm1(z)).adaptive(), lambda b, pilot: cp.norm1(b / pilot)),
    ],
    ids=lambda value: repr(value) if isinstance(value, pz.Atom) else "",
)
def test_each_penalty_is_its_formula(penalty, formula):
    X, y = sample()
    b, level = cp.Variable(6), cp.Variable()
    objective = cp.sum_squares(y - level - X @ b) + 15 * formula(b, LinearRegression().fit(X, y).coef_)
    least = cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    problem = pz.Problem(X, y, pz.L2(), penalty)
    fit, program = problem.solve(15.0), problem.to_cvxpy()
    program.lam.value = 15.0
    assert_allclose([fit.objective, program.problem.solve(solver="CLARABEL")], least, rtol=1e-6)
    assert_allclose(fit.coef, b.value, atol=1e-3)


def test_adaptive_berhu_in_tiny_units_is_the_adaptive_lasso():
    X, y = sample()
    berhu, lasso = (pz.Problem(X, 1e-6 * y, penalty=a).select().fit for a in (pz.Berhu().adaptive(), LASSO))
    assert_allclose(berhu.coef, lasso.coef, atol=1e-9)


def test_each_fold_makes_its_own_pilot():
    X, y = sample()
    folds, errors = list(KFold(3).split(X)), []
    for train, test in folds:
        coef, level = adaptive_lasso(X[train], y[train], 12.0 * 2 / 3)
        errors.append(y[test] - level - X[test] @ coef)
    choice = pz.Problem(X, y, pz.L2(), LASSO).select(lams=[12.0], folds=folds)
    assert choice.scores[0] == pytest.approx(np.mean(np.square(errors)), rel=1e-6)
    tuned = pz.Problem(X, y, pz.L2(), pz.L1()).select(over={"penalty": [LASSO]}, lams=[12.0], folds=folds)
    assert_allclose(tuned.scores, choice.scores)


def test_each_draw_makes_its_own_pilot():
    X, y = sample()
    own = pz.Problem(X, y, pz.L2(), LASSO)
    fixed = pz.Problem(X, y, pz.L2(), own.model.penalty)
    counts = np.random.default_rng(1).integers(1, 4, size=60)
    draw = pz.Problem.from_model(own.model.take(np.arange(60), counts * 1.0)).solve(9.0)
    assert_allclose(draw.coef, adaptive_lasso(X.repeat(counts, 0), y.repeat(counts), 9.0)[0], atol=1e-6)
    # A pilot that is held fixed hides how often the noise columns enter.
    often, seldom = (each.bootstrap(5.0, draws=60).frequency[3:].mean() for each in (own, fixed))
    assert often > seldom


@pytest.mark.parametrize(
    "penalty", [pz.L1(), pz.Berhu(scale_cost=0.01), pz.SortedL1(), pz.GroupL2()], ids=repr
)
def test_wide_data_keeps_the_true_columns_and_fewer_others(penalty):
    X, y = sample(50, 120)
    plain, adaptive = (pz.Problem(X, y, pz.L2(), a).select(n_lams=15) for a in (penalty, penalty.adaptive()))
    assert adaptive.fit.coef[:3].all() and adaptive.size < plain.size


def test_the_pilot_is_robust_if_the_loss_is():
    X, y = sample()
    y[:4] += 1e4
    weights = pz.Problem(X, y, pz.Huber(), LASSO).model.penalty.weights
    assert_allclose(1 / weights[:3], [3, 2, 1.5], atol=0.5)


def test_collinear_columns_get_a_pilot_that_does_not_depend_on_their_order():
    X, y = sample()
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(np.arange(60) % 3), flat=1.0)
    y = y + 2 * (np.arange(60) % 3)
    penalty = (pz.L1() + pz.L2()).adaptive()
    forth, back = (pz.Problem(f, y, pz.L2(), penalty).solve(5.0) for f in (frame, frame.iloc[:, ::-1]))
    assert_allclose(forth.predict(frame), back.predict(frame), atol=1e-5)


@pytest.mark.parametrize("penalty", [LASSO, pz.Berhu().adaptive(), pz.L1().diff().adaptive()], ids=repr)
def test_a_pilot_of_zeros(penalty):
    choice = pz.Problem(sample()[0], np.full(60, 7.0), pz.L2(), penalty).select(n_lams=5)
    assert_allclose(np.append(choice.fit.coef, choice.fit.intercept), [0] * 6 + [7], atol=1e-9)


def test_a_signal_is_its_own_pilot():
    y = np.repeat([0.0, 4.0], 10) + np.random.default_rng(0).normal(size=20) / 4
    given = pz.L1(weights=1 / np.abs(np.diff(y))).diff()
    fits = [pz.Problem(None, y, pz.L2(), a).solve(2.0).coef for a in (pz.L1().diff().adaptive(), given)]
    assert_allclose(*fits, atol=1e-7)


def test_the_pilot_follows_a_cvxpy_parameter():
    X, y = sample()
    top = cp.Parameter(value=5.0)
    problem = pz.Problem(X, y, pz.L2(), LASSO, constraints=lambda coef: [coef[0] <= top])
    top.value = 1.0
    expected = pz.Problem(X, y, pz.L2(), LASSO, upper=[1.0] + [np.inf] * 5).solve(9.0)
    assert_allclose(problem.solve(9.0).coef, expected.coef, atol=1e-6)


def test_parameters_and_pickles():
    X, y = sample()
    atom = pz.Berhu().adaptive().with_params(power=2, atom__M=2)
    assert atom == pz.Berhu(2).adaptive(2) == pickle.loads(pickle.dumps(atom))
    assert repr(atom) == "Berhu(M=2).adaptive(2)" and "pilot" in atom._repr_latex_()
    problem = pz.Problem(X, y, penalty=atom)
    stored = pickle.loads(pickle.dumps(problem))
    assert repr(atom) in repr(stored) and "adaptive weights" in stored.solve(3.0).summary()
    assert_array_equal(stored.select(lams=[3.0]).scores, problem.select(lams=[3.0]).scores)
    estimator = PenalizedRegressor(penalty=pz.Berhu(2).adaptive(), lam=3.0).set_params(penalty__power=2)
    assert_allclose(clone(estimator).fit(X, y).coef_, problem.solve(3.0).coef)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pz.L1().adaptive(0), "positive"),
        (lambda: pz.L1().adaptive("1"), "positive"),
        (lambda: LASSO([1.0]), "pilot"),
        (lambda: pz.plot_atom(LASSO), "pilot"),
        (lambda: pz.Problem(*sample(), pz.L2() + LASSO), "for the penalty"),
        (lambda: pz.Problem(*sample()).select(over={"loss": [LASSO]}), "pilot"),
        (lambda: pz.Problem(*sample(), penalty=pz.L1().adaptive(1000)), "too extreme"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
