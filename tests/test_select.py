"""Cross-validation: against scikit-learn, against folds refitted by hand, and on hard inputs."""

import math
import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize_scalar
from shared_data import read_frame
from sklearn.linear_model import LassoCV
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

import penalized as pz
from penalized.selection import make_folds
from penalized.selection.losses import Loss

METHODS = ["cv", "gcv", "stein", "aic", "bic"]


@pytest.fixture(scope="module")
def diabetes():
    return tuple(np.array(part, float) for part in pz.load_diabetes())


def sample(n=60, p=6, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :3] @ [3.0, -2.0, 1.0] + noise * rng.normal(size=n)


def refit_by_hand(X, y, splits, lams, power=1.0, **model):
    """Pooled held-out residuals, with a column for each lam."""
    parts = []
    for train, test in splits:
        path = pz.Problem(X[train], y[train], **model).path(np.array(lams) * (len(train) / len(y)) ** power)
        parts.append(y[test, None] - path.predict(X[test]))
    return np.vstack(parts)


def huber_terms(r, sigma):
    t = np.abs(r) / sigma
    return sigma * (1 + np.where(t <= 1.35, t**2, 2.7 * t - 1.35**2))


def test_lasso_scores_equal_scikit_learns(diabetes):
    X, y = diabetes
    X, alphas, folds = X / X.std(axis=0), np.geomspace(40, 0.01, 25), KFold(5, shuffle=True, random_state=0)
    theirs = LassoCV(alphas=alphas, cv=folds, tol=1e-13, max_iter=10**6).fit(X, y)
    ours = pz.Problem(X, y, pz.L2(), pz.L1()).select("cv", lams=2 * len(y) * alphas, folds=folds)
    sizes = [len(test) for _, test in folds.split(X)]
    np.testing.assert_allclose(ours.scores, np.average(theirs.mse_path_, axis=1, weights=sizes), rtol=1e-8)
    assert ours.lam == pytest.approx(2 * len(y) * theirs.alpha_)
    np.testing.assert_allclose(ours.fit.coef, theirs.coef_, atol=1e-5)


def test_hybrid_scores_and_errors_follow_their_definition():
    X, y = sample()
    X[7, 0], y[11] = 1e4, 300.0  # scaling by all rows would show in the fold that holds row 7 out
    lams, splits = [30.0, 10.0, 3.0, 0.3], list(KFold(4).split(X))
    choice = pz.Problem(X, y, standardize=True).select("cv", lams=lams, folds=splits, rule="1se")
    for k, r in enumerate(refit_by_hand(X, y, splits, lams, standardize=True).T):
        best = minimize_scalar(
            lambda s, r=r: huber_terms(r, s).mean(), bounds=(1e-3, 50), options={"xatol": 1e-9}
        )
        capped = huber_terms(np.clip(r, -6 * best.x, 6 * best.x), best.x)
        assert choice.scores[k] == pytest.approx(best.fun, rel=1e-7)
        assert choice.stderr[k] == pytest.approx(capped.std(ddof=1) / np.sqrt(len(y)), rel=1e-4)
    least = choice.scores.argmin()
    assert choice.lam == max(np.compress(choice.scores <= choice.scores[least] + choice.stderr[least], lams))


@pytest.mark.parametrize(
    "atom",
    [
        pz.Huber(),
        pz.Berhu(),
        pz.L2(scale="fit"),
        pz.Quantile(0.2),
        pz.L1(weights=np.arange(30.0)) + pz.Huber(scale=2.0),
        pz.Piecewise([-0.5, 0.5], linear=[-1, 0, 1], scale="fit", scale_cost=0.3),
    ],
    ids=repr,
)
def test_the_compiled_score_equals_the_atom(atom):
    rng = np.random.default_rng(0)
    residuals = rng.standard_t(2, (8, 30)) * np.array([1, 1e-9, 1e9, 0, 1, 1, 1, 1])[:, None]
    residuals[5, :25], residuals[6, 0] = 0.0, 1e12
    values, _ = Loss(atom, np.ones(30), 1.0)(residuals)
    np.testing.assert_allclose(values, [atom(r) for r in residuals], rtol=1e-11, atol=1e-25)


def test_lam_shrinks_with_the_root_of_the_rows_for_a_norm():
    X, y = sample(30)
    lams, splits = [2.0, 0.5], list(KFold(3).split(X))
    choice = pz.Problem(X, y, pz.Norm(2), pz.L1()).select("cv", lams=lams, folds=splits)
    residuals = refit_by_hand(X, y, splits, lams, power=0.5, loss=pz.Norm(2), penalty=pz.L1())
    np.testing.assert_allclose(choice.scores, np.linalg.norm(residuals, axis=0) / 30, rtol=1e-5)


def test_a_custom_loss_scores_as_the_built_in_one():
    X, y = sample(40)
    custom = pz.Custom(lambda z: cp.sum(cp.huber(z, 1.35)), scale="fit")
    ours, theirs = (
        pz.Problem(X, y, loss, pz.L1()).select(lams=[40, 4], folds=3) for loss in (custom, pz.Huber())
    )
    np.testing.assert_allclose(ours.scores, theirs.scores, rtol=1e-4)
    np.testing.assert_allclose(ours.stderr, theirs.stderr, rtol=0.5)


@pytest.mark.parametrize(
    "folds", [TimeSeriesSplit(3), RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)]
)
@pytest.mark.parametrize("score", ["mae", pz.L1(), mean_absolute_error])
def test_any_splitter_and_score(folds, score):
    X, y = sample()
    choice = pz.Problem(X, y).select("cv", lams=[20.0, 2.0], folds=folds, score=score)
    residuals = refit_by_hand(X, y, folds.split(X), [20.0, 2.0])
    np.testing.assert_allclose(choice.scores, np.abs(residuals).mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(choice.stderr, np.abs(residuals).std(axis=0) / np.sqrt(60), rtol=0.6)


@pytest.mark.parametrize("folds", [4, GroupKFold(4)])
def test_groups_stay_together(folds):
    groups = np.repeat(list("abcdefghij"), 6)
    made = make_folds(pz.Problem(*sample()).model.data, folds, groups)
    assert sorted(np.concatenate([fold.test for fold in made])) == list(range(60))
    assert not any(set(groups[fold.train]) & set(groups[fold.test]) for fold in made)


def test_the_seed_decides_the_folds():
    problem = pz.Problem(*sample())
    first, again, other = (problem.select(n_lams=10, seed=seed).scores for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(("method", "rule"), [("cv", "1se"), *((method, "min") for method in METHODS)])
@pytest.mark.parametrize("row", [0, 9, 200])
def test_one_wild_response_barely_moves_the_choice(diabetes, method, rule, row):
    X, y = diabetes
    wild = y * np.where(np.arange(len(y)) == row, 100, 1)
    clean, spoilt = (pz.Problem(X, v, standardize=True).select(method, rule=rule).fit for v in (y, wild))
    assert np.sqrt(np.mean((clean.predict(X) - spoilt.predict(X)) ** 2)) < 0.1 * clean.noise_sd


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("atoms", [(pz.L2(), pz.L1()), (pz.Huber(), pz.Berhu())], ids=["lasso", "hybrid"])
def test_counts_equal_repeated_rows(method, atoms):
    X, y = sample()
    weight, label = np.resize([1, 0, 3, 2, 1], 60), np.arange(60) % 3
    rows = np.repeat(np.arange(60), weight)

    def choose(label, *data, **options):
        splits = [(label != k, label == k) for k in range(3)]
        return pz.Problem(*data, *atoms, standardize=True, **options).select(method, folds=splits, n_lams=20)

    weighted, repeated = choose(label, X, y, counts=weight), choose(label[rows], X[rows], y[rows])
    np.testing.assert_allclose(weighted.scores, repeated.scores, rtol=1e-6)
    assert weighted.lam == pytest.approx(repeated.lam)
    if method == "cv":
        np.testing.assert_allclose(weighted.stderr, repeated.stderr, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_the_choice_ignores_storage_units_and_the_size_of_weights(method):
    X, y = sample()
    X *= np.abs(X) > 0.6

    def coef(X, y, **options):
        return pz.Problem(X, y, standardize=True, **options).select(method, n_lams=20).fit.coef

    expected, units = coef(X, y), np.geomspace(1e-6, 1e6, 6)
    np.testing.assert_allclose(coef(sparse.csr_array(X), y), expected, atol=1e-6)
    np.testing.assert_allclose(coef(X * units, 1e-8 * y) * units * 1e8, expected, atol=1e-6)
    np.testing.assert_allclose(coef(X + 1e9, y + 1e9), expected, atol=1e-5)
    np.testing.assert_allclose(coef(X, y, sample_weight=np.full(60, 1 / 60)), expected, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("atoms", [(pz.L2(), pz.L1()), (pz.Huber(), pz.Berhu())], ids=["lasso", "hybrid"])
@pytest.mark.parametrize("case", ["constant", "exact", "tied", "lone dummy", "tiny"])
def test_degenerate_data_still_gets_a_choice(case, atoms, method):
    X, y = sample(3 if case == "tiny" else 40, noise=float(case != "exact"))
    if case == "constant":
        y[:] = 4.0
    elif case == "tied":
        y[:24] = 0.0
    elif case == "lone dummy":
        X[:, 5] = np.arange(40) == 3
    choice = pz.Problem(X, y, *atoms, standardize=True).select(method, folds=3, n_lams=20)
    assert np.isfinite(choice.scores[choice.eligible]).all()
    if case in ("constant", "exact"):
        np.testing.assert_allclose(choice.fit.predict(X), y, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_the_grid_grows_while_the_best_lam_is_at_its_end(method):
    X, y = sample(p=12, noise=1e-5)
    problem = pz.Problem(X, y, pz.L2(), pz.L1())
    grid, choice = problem.path(n_lams=30).lams, problem.select(method, n_lams=30)
    assert choice.lam < grid[-1] and choice.lam > choice.path.lams[-1]
    np.testing.assert_allclose(choice.scores, problem.select(method, lams=choice.path.lams).scores, rtol=1e-3)
    assert len(problem.select(method, lams=grid).path) == 30


def test_a_ridge_grid_grows_upwards_when_nothing_predicts():
    X, y = sample()
    basis = np.linalg.qr(np.column_stack([np.ones(60), X]))[0]
    problem = pz.Problem(X, y - 0.99 * basis @ (basis.T @ y), pz.L2(), pz.L2())
    assert problem.select("gcv").lam > problem.lam_max


def test_given_lams_keep_their_order():
    problem, lams = pz.Problem(*sample()), np.array([0.1, 30.0, 3.0, 10.0, 3.0])
    shuffled, ordered = (problem.select(lams=grid, rule="1se") for grid in (lams, np.sort(lams)))
    assert shuffled.lam == ordered.lam
    np.testing.assert_allclose(shuffled.scores[np.argsort(lams)], ordered.scores)


def test_a_selection_shows_itself_and_pickles():
    choice = pz.Problem(*sample()).select(n_lams=10)
    assert "cross-validation" in repr(choice) and choice.to_frame()["chosen"].idxmax() == choice.lam
    assert choice.plot().get_xlabel() == "lam"
    assert np.array_equal(pickle.loads(pickle.dumps(choice)).fit.coef, choice.fit.coef)


@pytest.mark.parametrize(("name", "column"), [("cps1988", "education"), ("ames", "Gr_Liv_Area")])
def test_from_a_data_frame_to_a_summary(name, column):
    X, y = read_frame(name)
    text = X.select_dtypes(exclude="number").columns
    X = X.fillna(X.median(numeric_only=True)).fillna("missing").astype(dict.fromkeys(text, "category"))
    fit = pz.Problem(X, y, standardize=True).select(n_lams=15, folds=3).fit
    assert column in str(fit.summary()) and np.median(np.abs(fit.residuals)) < np.median(
        np.abs(y - y.median())
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "jackknife"}, "method must be one of"),
        ({"rule": "best"}, "rule must be"),
        ({"method": "gcv", "rule": "1se"}, "held-out rows"),
        ({"noise_sd": 1.0}, "does not use noise_sd"),
        ({"method": "aic", "noise_sd": -1.0}, "positive number"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 61}, "too few rows"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": [([0, 1], [99])]}, "row positions"),
        ({"groups": [1, 2]}, "one label for each"),
        ({"groups": np.resize([1, 2, np.nan], 60)}, "missing labels"),
        ({"score": "r2"}, "score must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"lams": [-1.0]}, "not negative"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pz.Problem(*sample()).select(**options)


def test_a_score_for_which_higher_is_better_is_refused():
    problem = pz.Problem(*pz.load_diabetes())
    with pytest.raises(ValueError, match="lower must be better"):
        problem.select(lams=[300.0, 3.0], score=r2_score)
    with pytest.raises(ValueError, match=r"function of \(y, predicted\)"):
        problem.select(lams=[300.0, 3.0], score=make_scorer(r2_score))
    assert problem.select(lams=[3e4, 3.0], score=lambda y, predicted: -r2_score(y, predicted)).lam == 3
    assert problem.select(lams=[3e4, 3.0], score=lambda y, fitted: math.log(np.std(y - fitted))).lam == 3


def test_groups_are_not_paired_with_another_index():
    X, y = pz.load_diabetes()
    groups = X["age"] // 10
    assert pz.Problem(X, y).select(lams=[3.0], groups=groups).lam == 3
    with pytest.raises(ValueError, match="X and groups have different indexes"):
        pz.Problem(X, y).select(groups=groups[::-1])


def test_an_unknown_option_is_blamed_on_the_method_that_was_called():
    with pytest.raises(TypeError, match=r"Problem\.select.*'cv'"):
        pz.Problem(*pz.load_diabetes()).select(cv=3)
