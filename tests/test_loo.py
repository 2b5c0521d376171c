"""Approximate leave-one-out against refits without each row."""

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import penalized as pz
from penalized.estimators import PenalizedRegressorCV
from penalized.freedom.faces import Faces
from penalized.freedom.leverage import leverage
from penalized.path import Tracer
from penalized.selection.anchors import Anchors

LASSO = pz.L2(), pz.L1()
PSEUDO_HUBER = pz.Custom(lambda z: cp.sum(cp.norm(cp.vstack([z, np.ones(z.size)]), axis=0)))


def sample(n=120, p=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :3] @ [1.0, -0.7, 0.4] + rng.standard_t(5, n)


def exact(problem, lams, **options):
    """Leave-one-out at these lams themselves, which cross-validation would shrink with the fold."""
    n = int(problem.model.data.observations)
    return problem.select(folds=n, lams=np.multiply(lams, n / (n - 1)), **options).scores


@pytest.mark.parametrize("shape", [(40, 6), (20, 50)])
def test_it_is_exact_for_weighted_ridge(shape):
    (X, y), weight, lams = sample(*shape), np.resize([1.0, 0.3, 2.0], shape[0]), [30.0, 0.1]
    misses = np.zeros((shape[0], 2))
    for i, others in enumerate(~np.eye(shape[0], dtype=bool)):
        fits = pz.Problem(X[others], y[others], pz.L2(), pz.L2(), sample_weight=weight[others]).path(lams)
        misses[i] = y[i] - fits.predict(X[i])
    choice = pz.Problem(X, y, pz.L2(), pz.L2(), sample_weight=weight).select("loo", lams=lams)
    assert_allclose(choice.scores, weight @ misses**2 / weight.sum(), rtol=1e-6)


@pytest.mark.parametrize("atoms", [(), LASSO, (pz.Huber(), pz.L1() + pz.L2())], ids=repr)
def test_a_whole_path_is_within_half_a_percent_on_diabetes(atoms):
    problem = pz.Problem(*pz.load_diabetes(), *atoms, standardize=True)
    choice = problem.select("loo")
    some = np.append(np.arange(3, 100, 16), choice.index)
    assert_allclose(choice.scores[some], exact(problem, choice.lams[some]), rtol=0.005)


@pytest.mark.parametrize(
    ("loss", "penalty", "options"),
    [
        (pz.L2(), pz.GroupL2(np.arange(12) // 3), {}),
        (pz.Huber(), pz.L1() + pz.L1().diff(), {}),
        (pz.L2(), pz.L2(), {"lower": 0}),
        (pz.L2(), pz.L2(), {"constraints": lambda coef: [cp.sum(coef) == 0]}),
        (PSEUDO_HUBER, pz.L2(), {}),
        (pz.Piecewise([0], quadratic=[0.2, 0.8]), pz.L2(), {"fit_intercept": False}),
    ],
    ids=["groups", "fused", "bounds", "constraints", "smooth", "expectile"],
)
def test_compositions_are_within_2_percent(loss, penalty, options):
    problem = pz.Problem(*sample(200), loss, penalty, **options)
    choice = problem.select("loo", n_lams=20)
    some = [3, 10, 17]
    assert_allclose(choice.scores[some], exact(problem, choice.lams[some]), rtol=0.02)


@pytest.mark.parametrize(
    ("shape", "atoms", "options"),
    [
        ((40, 8), LASSO, {"standardize": True}),
        ((60, 120), LASSO, {"standardize": True}),
        ((60, 8), (), {"standardize": True}),
        ((60, 8), (pz.Huber(), pz.L1() + pz.L2()), {"lower": -0.3, "upper": 0.5}),
    ],
    ids=["lasso", "wide", "hybrid", "bounds"],
)
def test_a_small_sample_is_within_2_percent_at_every_lam_that_is_scored(shape, atoms, options):
    problem = pz.Problem(*sample(*shape), *atoms, **options)
    choice = problem.select("loo")
    assert_allclose(choice.scores[choice.eligible], exact(problem, choice.lams[choice.eligible]), rtol=0.02)


@pytest.mark.parametrize(
    ("atoms", "standardize", "share", "tolerance"),
    [
        ((pz.Huber(scale=1), pz.L1()), False, 0.1, (0, 0.003)),
        (LASSO, True, 0.5, (0.01, 0.01)),
        ((pz.Huber(), pz.L1()), True, 0.3, (0.01, 0.01)),
        ((), True, 0.3, (0.01, 0.01)),
        ((), True, 1.0, (0.01, 0.01)),
    ],
    ids=["fixed scales", "sds", "sigma", "sigma and tau", "tau is 0"],
)
def test_a_step_that_is_followed_is_a_refit(atoms, standardize, share, tolerance):
    (X, y), others = sample(40, 10), ~np.eye(40, dtype=bool)
    problem = pz.Problem(X, y, *atoms, standardize=standardize)
    fit = problem.solve(share * problem.lam_max)
    left_out = Anchors(problem.path([fit.lam]), Tracer).left_out
    assert left_out.plan.followed[0]
    found = left_out.residuals(0)
    refits = [pz.Problem(X[rows], y[rows], *atoms, standardize=standardize).solve(fit.lam) for rows in others]
    assert_allclose(found, y - np.array([refit.predict(X) for refit in refits]).diagonal(), *tolerance)


@pytest.mark.parametrize("atoms", [(), (pz.Huber(), pz.L1()), (pz.L2(), pz.L2())], ids=repr)
def test_a_tiny_sample_is_within_2_percent_where_one_row_changes_sigma_severalfold(atoms):
    X, y = sample(25, 5)
    problem = pz.Problem(X, y + 3 * X.sum(axis=1), *atoms, standardize=True)
    choice = problem.select("loo")
    assert_allclose(choice.scores, exact(problem, choice.lams), rtol=0.02)


@pytest.mark.parametrize("wild", [0.0, 1e9])
def test_on_tall_data_a_few_anchors_give_the_optimism_itself(wild):
    """There any score is within 2% of the fit's own, which would always choose the least lam."""
    X, y = sample(1500, 8)
    X, y[0] = X + 3 * X[:, :1], y[0] + wild
    problem = pz.Problem(X, y, pz.Huber(), pz.L2())
    choice = problem.select("loo")
    some = [20, 50, 80]
    own = [pz.Huber()(fit.residuals) / 1500 for fit in choice.path[some]]
    alone = [problem.select("loo", lams=[lam]).scores[0] for lam in choice.lams[some]]
    assert_allclose(choice.scores[some] - own, np.subtract(alone, own), rtol=0.15)


def test_a_larger_wide_sample_is_scored_until_the_score_has_turned():
    choice = pz.Problem(*sample(420, 500), *LASSO).select("loo", n_lams=30)
    assert 40 < choice.path[choice.eligible][-1].df <= 84 and choice.fit.coef[:3].all()


@pytest.mark.parametrize("shape", [(120, 12), (25, 90)])
@pytest.mark.parametrize("penalty", [pz.Berhu(), pz.L1() + pz.L2(), pz.SortedL1()], ids=repr)
def test_the_leverages_add_up_to_df(penalty, shape):
    problem = pz.Problem(*sample(*shape), pz.Huber(2, scale=1), penalty, upper=0.3)
    fit = problem.solve(problem.lam_max / 5)
    found = leverage(Faces(fit.model), fit.theta, fit.residuals, fit.lam, fit.sigma, fit.tau)
    assert found.reach @ found.curvature == pytest.approx(fit.df)


def test_counts_zero_weights_sparse_rows_and_the_order_of_lams_change_nothing():
    (X, y), counts, lams = sample(), np.resize([2, 0, 1], 120), np.array([3.0, 40.0, 1.0, 10.0])
    expected = pz.Problem(X.repeat(counts, axis=0), y.repeat(counts)).select("loo", lams=lams)
    found = pz.Problem(sparse.csr_array(X), y, counts=counts).select("loo", lams=lams[::-1])
    assert_allclose([found.scores[::-1], found.stderr[::-1]], [expected.scores, expected.stderr], rtol=1e-5)


@pytest.mark.parametrize("penalty", [pz.L1(), pz.L1() + pz.L2() / 100, pz.L2()], ids=repr)
def test_a_level_that_occurs_once_is_predicted_without_its_column(penalty):
    X, y = sample(200, 4)
    problem = pz.Problem(np.hstack([X, np.eye(200, 5)]), y + 6 * (np.arange(200) < 5), pz.L2(), penalty)
    choice = problem.select("loo", lams=np.geomspace(10, 0.01, 5))
    assert_allclose(choice.scores, exact(problem, choice.lams), rtol=0.02)


def test_a_row_whose_only_fellow_is_an_outlier_is_refitted():
    X, y = sample(200, 4)
    y[:2] += 3, 9
    problem = pz.Problem(np.column_stack([X, np.arange(200) < 2]), y, pz.Huber(), pz.L2())
    choice = problem.select("loo", lams=[1.0, 0.1, 0.01, 0.001])
    assert_allclose(choice.scores, exact(problem, choice.lams), rtol=0.02)


def assert_close_wherever_scored(problem):
    choice = problem.select("loo")
    scored = np.isfinite(choice.scores)
    assert_allclose(choice.scores[scored], exact(problem, choice.lams[scored]), rtol=0.02)


def test_a_long_step_brings_far_rows_back_inside_hubers_corner():
    """Two clusters of leverage points pull against each other, so that one row tips the fit."""
    X, y = sample(130, 3)
    X[:16], X[16:22] = X[:16] + [10, 20, 30], X[16:22] + [11, 26, 34]
    y = np.random.default_rng(1).normal(size=130) / 2 + 10 * (np.arange(130) < 16)
    assert_close_wherever_scored(pz.Problem(X, y, standardize=True))


def test_a_far_column_enters_when_the_row_that_dominates_it_goes():
    rng = np.random.default_rng(0)
    X = rng.standard_t(2.5, (50, 1500))
    assert_close_wherever_scored(
        pz.Problem(X, X[:, :3].sum(axis=1) + rng.normal(size=50), *LASSO, standardize=True)
    )


def test_a_wide_ridge_is_standardised_afresh():
    rng = np.random.default_rng(0)
    shared = rng.standard_t(3, (40, 2))
    X = shared @ rng.normal(size=(2, 400)) + rng.normal(size=(40, 400)) / 3
    assert_close_wherever_scored(
        pz.Problem(X, shared[:, 0] + rng.normal(size=40) / 5, pz.L2(), pz.L2(), standardize=True)
    )


@pytest.mark.parametrize("atoms", [(), LASSO, (pz.L2(), pz.L2())], ids=repr)
def test_rare_levels_that_share_rows_are_within_2_percent(atoms):
    """Row 0 alone has one level, and shares another with row 1. Each has its complement, as in a factor."""
    X, y = sample(80, 4)
    levels = np.arange(80)[:, None] < [1, 2]
    y[:2] += 8, 3
    assert_close_wherever_scored(pz.Problem(np.hstack([X, levels, ~levels]), y, *atoms, standardize=True))


def test_dependent_columns_are_within_2_percent():
    X, y = sample(50, 8)
    assert_close_wherever_scored(pz.Problem(np.hstack([X, X[:, :2]]), y, *LASSO, standardize=True))


def test_it_takes_the_options_of_cross_validation_and_every_interface():
    X, y = sample()
    problem = pz.Problem(X, y)
    choice = problem.select("loo", score="mae", rule="1se")
    assert choice.lam > problem.select("loo", score="mae").lam and "leave-one-out" in repr(choice)
    assert_allclose(choice.scores[choice.index], exact(problem, [choice.lam], score="mae"), rtol=0.02)
    tuned = problem.select("loo", over={"loss": [pz.L2(), pz.Huber()], "penalty": [pz.L1(), pz.L2()]})
    assert tuned.common_score and tuned.scores.min() == min(one.scores.min() for one in tuned.candidates)
    fit = pz.fit(X, y, method="loo", resistant=False)
    assert (
        "leave-one-out" in str(fit.summary())
        and fit.selection.plot(Figure().subplots())
        and fit.predict_interval(X).shape
    )
    assert_allclose(PenalizedRegressorCV(method="loo").fit(X, y).coef_, fit.coef)


def test_fits_near_interpolation_are_not_scored():
    choice = pz.Problem(*sample(80, 160), *LASSO).select("loo")
    assert (choice.eligible == np.isfinite(choice.scores)).all() and not choice.eligible[-1]
    assert choice.path[choice.eligible][-1].df <= 40 and choice.fit.coef[:2].all()


def test_it_is_refused_where_it_does_not_hold():
    X, y = sample(40)
    wide = sample(40, 100)[0]
    for problem, options, message in [
        (pz.Problem(X, y, pz.Quantile(0.3)), {}, "smooth sum over rows"),
        (pz.Problem(X, y, pz.Norm(np.inf)), {}, "smooth sum over rows"),
        (pz.Problem(X, y, pz.L2().diff()), {}, "smooth sum over rows"),
        (pz.Problem(X, y, pz.L1() + PSEUDO_HUBER), {}, "smooth sum over rows"),
        (pz.Problem(X, y, pz.L2(), pz.L1().adaptive()), {}, "fit to all the rows"),
        (pz.garotte(X, y), {}, "fit to all the rows"),
        (pz.best_subset(X, y, 2), {}, "search among columns"),
        (pz.Problem(None, y, pz.L2(), pz.L1().diff()), {}, "signal"),
        (pz.Problem(wide, wide[:, :4].sum(axis=1), pz.Huber(), pz.L1()), {}, "interpolation"),
        (pz.Problem(X, y, pz.L2(), pz.L1() + pz.L1().diff()), {}, "40 rows are too few"),
        (pz.Problem(wide, y), {"lams": [1e-3]}, "sigma is 0, so that the loss has a kink"),
        (pz.Problem(X, y), {"groups": np.arange(40) // 2}, "needs folds"),
        (pz.Problem(X, y), {"noise_sd": 1.0}, "does not use"),
    ]:
        with pytest.raises(ValueError, match=message):
            problem.select("loo", **options)


@pytest.mark.parametrize(("seed", "noise"), [(50, 0.001), (51, 0.03), (52, 0.1)])
def test_scores_hold_where_sigma_plunges_on_nearly_exact_data(seed, noise):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 8))
    problem = pz.Problem(X, X[:, 0] - X[:, 1] + noise * rng.normal(size=60), standardize=True)
    choice = problem.select("loo")
    assert_allclose(choice.scores, exact(problem, choice.lams), rtol=0.02)


@pytest.mark.parametrize("seed", [902, 904, 909])
def test_ten_rows_are_within_2_percent_though_each_sways_sigma(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10, 3))
    problem = pz.Problem(X, X[:, 0] - X[:, 1] + rng.normal(size=10), pz.Huber(), pz.L1(), standardize=True)
    choice = problem.select("loo")
    scored = np.isfinite(choice.scores)
    assert_allclose(choice.scores[scored], exact(problem, choice.lams[scored]), rtol=0.02)
