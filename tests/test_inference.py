"""Intervals against statsmodels, against equivalent ways of writing a model, and against the truth."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats

import penalized as pz

LOSSES = [pz.L2(), pz.Huber(), pz.L1(), pz.Quantile(0.7)]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def sample(n=120, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    coef = np.r_[2.0, -1.5, 0.3, np.zeros(p - 3)]
    return X, 1 + X @ coef + rng.normal(size=n) * np.exp(X[:, 0] / 4), np.append(1.0, coef)


def table(X, y, loss=LOSSES[0], lam=20.0, groups=None, **options):
    return pz.Problem(X, y, loss, pz.L1(), **options).solve(lam).inference(groups=groups)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_least_squares_has_the_errors_of_statsmodels(weighted, intercept):
    X, y, _ = sample()
    X = X * [1, 1e3, 1e-3, 1, 1] + 4
    weight, groups = np.resize([1.0, 3.0, 0.2] if weighted else 1.0, 120), np.sqrt(np.arange(120)).astype(int)
    theirs = sm.WLS(y, sm.add_constant(X) if intercept else X, weight)
    for labels, kind, more in (None, "HC2", None), (groups, "cluster", {"groups": groups}):
        ours = table(X, y, lam=0.0, groups=labels, sample_weight=weight, fit_intercept=intercept)
        expected = theirs.fit(cov_type=kind, cov_kwds=more)
        assert list(ours) == ["estimate", "stderr", "low", "high", "p"]
        assert_allclose(ours[["estimate", "stderr"]].T, [expected.params, expected.bse], rtol=1e-7)


def test_with_many_columns_the_errors_keep_five_digits_and_exact_rows_are_found():
    X, y, _ = sample(400, 80)
    X[5, 1] = 300.0
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC2").bse
    assert_allclose(table(X, y).stderr, expected, rtol=1e-5)
    assert_allclose(table(X * 1e30, y).stderr[1:] * 1e30, expected[1:], rtol=1e-5)
    assert missing_lines(np.column_stack([X, np.arange(400) == 7]), y, reason="fitted exactly") == ["x80"]
    level = np.arange(400) % 80
    dummies = level[:, None] == np.arange(1, 80)
    assert missing_lines(dummies, np.where(level, y, 0.1), reason="fitted exactly") == ["(intercept)"]
    X[:, 3] = X[:, 2] + 1e-3 * X[:, 3]
    assert_allclose(table(X, y).stderr, sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC2").bse, rtol=1e-5)


@pytest.mark.parametrize("loss", LOSSES[1:], ids=repr)
def test_the_size_of_an_outlier_does_not_matter_to_a_robust_loss(loss):
    X, y, _ = sample(121)
    mild, gross = (table(X, np.where(np.arange(121) == 3, size, y), loss) for size in (30.0, 1e11))
    assert_allclose(gross, mild, atol=1e-4)


def test_a_mean_gets_students_interval_from_rows_and_from_equal_clusters():
    y, groups = np.random.default_rng(1).normal(size=24), np.arange(24) // 4
    for labels, units in (None, y), (groups, y.reshape(6, 4).mean(axis=1)):
        fit = pz.Problem(np.ones((24, 1)), y, pz.L2(), pz.L1(), fit_intercept=False).solve(3.0)
        expected = stats.ttest_1samp(units, 0.0)
        found = fit.inference(0.9, groups=labels).iloc[0]
        assert_allclose(found[["low", "high", "p"]], [*expected.confidence_interval(0.9), expected.pvalue])


@pytest.mark.parametrize("loss", [*LOSSES, pz.Custom(lambda r: cp.sum(cp.abs(r) ** 1.5))], ids=repr)
def test_on_tall_data_the_estimate_is_the_unpenalised_fit_whatever_the_penalty(loss):
    X, y, _ = sample(121)
    plain = pz.Problem(X, y, loss, pz.L1()).solve(0.0)
    expected = plain.inference()
    assert_allclose(expected.estimate, [plain.intercept, *plain.coef], atol=1e-3)
    for penalty in pz.Berhu(), pz.L1() + pz.L1().diff():
        found = pz.Problem(X, y, loss, penalty, standardize=True).solve(30.0).inference()
        assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("clustered", [False, True])
def test_counts_zero_weights_sparse_columns_and_units_change_nothing(loss, clustered):
    X, y, _ = sample(121)
    X[np.abs(X) < 0.8] = 0.0
    counts, groups = np.resize([1, 2, 0, 3, 1], 121), np.arange(121) % 13
    rows = np.arange(121).repeat(counts)
    expected = table(X[rows], y[rows], loss, groups=groups[rows] if clustered else None)
    options = {"groups": groups if clustered else None, "counts": counts}
    assert_allclose(table(X, y, loss, **options), expected, atol=1e-4)
    assert_allclose(table(sparse.csr_array(X), y, loss, **options), expected, atol=1e-4)
    scaled = table(X * 1e4, y * 1e-3, loss, sample_weight=np.full(121, 7.0), **options)
    assert_allclose(scaled.iloc[1:, :4] * 1e7, expected.iloc[1:, :4], atol=1e-4)


@pytest.mark.parametrize("loss", [*LOSSES[:3], pz.Quantile(0.85)], ids=repr)
def test_errors_are_as_large_as_the_scatter_of_the_estimates(loss):
    rng, found = np.random.default_rng(2), []
    for _ in range(60):
        X = rng.normal(size=(400, 8))
        found.append(table(X, X[:, 0] + rng.standard_t(4, 400) * np.exp(X[:, 1] / 4), loss).iloc[3:])
    lines = pd.concat(found)
    assert 0.85 < lines.stderr.mean() / lines.estimate.std() < 1.15
    assert 0.91 < ((lines.low < 0) & (lines.high > 0)).mean() < 0.985


@pytest.mark.parametrize("loss", LOSSES[1:3], ids=repr)
def test_a_small_noisy_group_is_not_given_the_curvature_of_the_others(loss):
    y = np.random.default_rng(4).normal(size=210)
    y[:10] = [-30, -25, -20, -0.4, -0.1, 0.1, 0.4, 20, 25, 30]  # four agree, as if the group were quiet
    line = table((np.arange(210) < 10)[:, None], y, loss).loc["x0"]
    assert -40 < line.low < -5 and 5 < line.high < 40


def test_a_noisy_group_gets_hubers_factor_and_pays_for_its_erratic_curvature():
    m, loss = 100, pz.Huber(scale=1.0)
    y = np.append(5 * stats.norm.ppf((np.arange(m) + 0.5) / m), np.random.default_rng(6).normal(size=1900))
    noisy = np.arange(2000) < m
    line = table(np.column_stack([noisy, ~noisy]), y, loss, fit_intercept=False).iloc[0]
    slope, inside = np.clip(y[:m], -loss.M, loss.M), np.mean(np.abs(y[:m]) < loss.M)
    factor = 1 + (1 - inside) / (inside * m)
    assert line.stderr == pytest.approx(factor * np.std(slope, ddof=1) / inside / np.sqrt(m), rel=0.015)
    dof = 1 / (2 / (inside * m) - 1 / m)
    assert (line.high - line.estimate) / line.stderr == pytest.approx(stats.t.ppf(0.975, dof), rel=0.01)


def test_the_curvature_follows_the_noise_along_a_column():
    rng, found = np.random.default_rng(5), []
    for _ in range(200):
        X = rng.normal(size=(120, 20))
        found.append(table(X, rng.normal(size=120) * np.exp(X[:, 0]), pz.Huber()).iloc[0])
    lines = pd.DataFrame(found)
    assert lines.stderr.mean() / lines.estimate.std() > 0.92


def test_the_error_of_a_fitted_scale_reaches_the_intercept_under_skewed_noise():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(600, 1)), rng.lognormal(size=600)
    left_out = [pz.Problem(np.delete(X, i, 0), np.delete(y, i)).solve(0.0).intercept for i in range(600)]
    assert table(X, y, pz.Huber()).stderr.iloc[0] == pytest.approx(np.sqrt(599 * np.var(left_out)), rel=0.05)


@pytest.mark.parametrize("loss", LOSSES[:3], ids=repr)
def test_wide_intervals_cover_after_heavy_shrinkage(loss):
    hits, widths = [], []
    for seed in range(25):
        X, y, truth = sample(80, 150, seed)
        problem = pz.Problem(X, y, loss, pz.L1())
        found = problem.solve(0.5 * problem.lam_max).inference()
        hits.append((found.low < truth) & (truth < found.high))
        widths.append((found.high - found.low).median())
    assert np.mean(np.array(hits)[:, :4]) > 0.87 and 0.93 < np.mean(hits) < 0.98 and np.mean(widths) < 1.0


def test_on_wide_data_terms_contrasts_and_sparse_columns_agree_with_the_whole_table():
    X, y, _ = sample(60, 100)
    fit = pz.Problem(X, y, pz.Huber(), pz.L1()).solve(20.0)
    whole = fit.inference()
    assert_allclose(fit.inference(terms=["x50", 0]), whole.loc[["x50", "x0"]])
    doubled = fit.inference(contrasts={"a": {"x0": 2}, "b": {"x50": 2}})
    assert_allclose(doubled.iloc[:, :4], 2 * whole.loc[["x0", "x50"]].iloc[:, :4])
    assert_allclose(table(sparse.csc_array(X), y, pz.Huber()), whole, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES[:3], ids=repr)
def test_wide_noise_with_no_intercept_needs_no_free_column(loss):
    rng = np.random.default_rng(0)
    found = table(rng.normal(size=(50, 100)), rng.normal(size=50), loss, 1e4, fit_intercept=False)
    assert found.notna().all(axis=None) and (found.p < 0.05).mean() < 0.12


def test_the_wide_intercept_allows_for_many_small_effects_of_uncentred_columns():
    X = sample(60, 120)[0] + 1
    line = table(X, 0.1 * X.sum(axis=1) + np.random.default_rng(1).normal(size=60)).iloc[0]
    assert line.estimate > 3 and line.low < 0


def test_on_wide_data_a_near_copy_widens_the_interval():
    X, y, _ = sample(60, 100)
    X[:, 99] = X[:, 0] + 0.02 * X[:, 99]
    found = table(X, y)
    assert (found.stderr[["x0", "x99"]] > 20 * found.stderr.median()).all()


def test_a_contrast_is_a_coefficient_of_the_model_rewritten():
    X, y, _ = sample()
    fit = pz.Problem(X, y, standardize=True).solve(5.0)
    found = fit.inference(contrasts={"sum": {"x0": 1, "x1": 1}, "at 2": {"(intercept)": 1, "x0": 2}})
    found = found.drop(columns="p")
    rewritten = X.copy()
    rewritten[:, 0] -= 2
    assert_allclose(found.loc["at 2"], table(rewritten, y, pz.Huber()).iloc[0, :4], rtol=0.01)
    rewritten[:, 1] -= X[:, 0]
    assert_allclose(found.loc["sum"], table(rewritten, y, pz.Huber()).iloc[1, :4], rtol=0.01)


@pytest.mark.parametrize("loss", LOSSES[:2], ids=repr)
def test_an_equality_is_kept(loss):
    X, y, _ = sample()
    found = table(X, y, loss, standardize=True, constraints=lambda coef: [coef[0] + 2 * coef[1] == -1])
    rewritten = np.column_stack([X[:, 1] - 2 * X[:, 0], X[:, 2:]])
    assert_allclose(found.drop("x0"), table(rewritten, y + X[:, 0], loss), atol=2e-3)
    assert found.estimate["x0"] + 2 * found.estimate["x1"] == pytest.approx(-1)


def missing_lines(*arguments, reason, **options):
    with pytest.warns(UserWarning, match=reason):
        found = table(*arguments, **options)
    assert found.drop(list(found.attrs["reasons"])).notna().all(axis=None)
    assert found.loc[list(found.attrs["reasons"])].isna().all(axis=None)
    return list(found.attrs["reasons"])


@pytest.mark.parametrize("p", [5, 200])
@pytest.mark.parametrize("loss", LOSSES[:3], ids=repr)
def test_lines_with_no_interval_say_why(p, loss):
    X, y, _ = sample(p=p)
    for j in 0, 3:
        copied = np.column_stack([X, -3 * X[:, j]])
        assert missing_lines(copied, y, loss, reason="not identified") == [f"x{j}", f"x{p}"]
    assert missing_lines(np.column_stack([X, np.ones(120)]), y, loss, reason="constant") == [f"x{p}"]
    assert missing_lines(X, y, loss, upper={"x0": 1.0, "x1": 9.0}, reason="active") == ["x0"]


def test_more_lines_with_no_interval():
    X, y, _ = sample()
    ordered, fixed = (lambda c: [c[0] <= c[1], c[2] <= 9]), (lambda c: [c[3] == 1])
    assert missing_lines(X, y, constraints=ordered, reason="active") == ["x0", "x1"]
    assert missing_lines(X, y, constraints=fixed, reason="constraints fix") == ["x3"]
    level = (np.arange(120) < 20)[:, None]
    assert missing_lines(level, np.where(level[:, 0], y, 0.1), reason="fitted exactly") == ["(intercept)"]
    once, groups = np.column_stack([X, np.arange(120) == 7]), np.arange(120) // 10
    for loss in LOSSES[:3]:
        assert missing_lines(once, y, loss, reason="fitted exactly") == ["x5"]
        own = np.column_stack([X, groups == 2])
        assert missing_lines(own, y, loss, groups=groups, reason="single clusters") == ["x5"]


def test_a_best_subset_gets_the_full_models_intervals_and_not_its_own():
    X, y, _ = sample()
    assert_allclose(pz.best_subset(X, y)[2].inference(terms=[0, 1]), table(X, y).loc[["x0", "x1"]])


def test_what_has_no_intervals_is_refused():
    X, y, _ = sample()
    for reason, arguments, options in [
        ("fits every row exactly", (X, X[:, 0]), {}),
        ("need a penalty", (X[:5], y[:5]), {"lam": 0.0}),
        ("needs 20 to", (X[:5], y[:5]), {}),
        ("at least 5 clusters", (X, y), {"groups": np.arange(120) % 4}),
        ("one label for each", (X, y), {"groups": np.arange(7)}),
        ("signal", (None, y), {}),
        ("both sides of 0", (X, y, pz.Custom(lambda r: cp.sum_squares(cp.pos(r)))), {}),
        ("largest residuals", (X, y, pz.Norm(np.inf)), {"lam": 0.1}),
        ("on each side", (X, y, pz.Quantile(0.98)), {}),
        ("most rows", (X, y * (y > 3), pz.L1()), {}),
        ("linear constraints", (X, y), {"constraints": lambda coef: [cp.norm2(coef) <= 1]}),
    ]:
        with pytest.raises(ValueError, match=reason):
            table(*arguments, **options)


def test_bad_arguments_are_named():
    fit = pz.Problem(*sample()[:2]).solve(1.0)
    for error, reason, options in [
        (ValueError, "level must", {"level": 95}),
        (ValueError, "terms names 'z'", {"terms": "z"}),
        (ValueError, "positions", {"terms": [5]}),
        (ValueError, "name nothing", {"terms": []}),
        (TypeError, "contrasts must map", {"contrasts": "x0 - x1"}),
        (ValueError, "names 'z'", {"contrasts": {"a": {"z": 1}}}),
        (ValueError, "not all 0", {"contrasts": {"a": {"x0": 0}}}),
        (ValueError, "another line", {"contrasts": {"x0": {"x1": 1}}, "terms": "x0"}),
        (TypeError, "column itself", {"groups": "id"}),
    ]:
        with pytest.raises(error, match=reason):
            fit.inference(**options)


@pytest.mark.parametrize("loss", LOSSES[:3])
@pytest.mark.parametrize("p", [80, 200])
def test_wide_intervals_hold_where_two_like_columns_hide_each_other(loss, p):
    hits = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, p))
        X[:, 1] = 0.9 * X[:, 0] + 0.436 * X[:, 1]
        problem = pz.Problem(X, X[:, 0] - X[:, 1] + rng.normal(size=100), loss, pz.L1())
        fit = problem.solve(problem.lam_max / 2)
        found = fit.inference(terms=["x0", "x1"], contrasts={"alone": {"x0": 1}})
        hits.append((found.low < [1, -1, 1]) & (found.high > [1, -1, 1]))
    assert np.mean(hits, axis=0).min() >= 0.8


def test_a_wide_column_that_is_the_sum_of_two_others_is_not_identified():
    X, y, _ = sample(100, 200)
    X[:, 50] = X[:, 60] + X[:, 70]
    assert missing_lines(X, y, reason="not identified") == ["x50", "x60", "x70"]


@pytest.mark.parametrize("loss", LOSSES[:2])
def test_a_rare_level_whose_rows_tie_by_chance_gets_no_narrow_interval(loss):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"f": pd.Categorical(["z"] * 3 + [*rng.choice(["a", "b"], 997)])})
    y = np.append([4.0] * 3, rng.integers(1, 6, 997))
    found = table(frame, y, loss)
    assert found.low.iloc[-1] < 0 < found.high.iloc[-1] and found.p["f"] > 0.05


def test_a_few_rows_with_no_event_do_not_rule_out_the_usual_rate():
    X, y = np.column_stack([sample(1000)[0], np.arange(1000) < 15]), 1.0 * (np.arange(1000) >= 900)
    found, classical = table(X, y).iloc[-1], sm.OLS(y, sm.add_constant(X)).fit().conf_int()[-1]
    assert found.low < 0 < found.high and found.high - found.low < 1.2 * np.ptp(classical)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_steep_trend_in_y_leaves_the_errors_as_they_are(loss):
    X, y, _ = sample(500)
    assert_allclose(table(X, y + 1e8 * X[:, 0], loss).stderr, table(X, y, loss).stderr, rtol=1e-4)


def test_one_very_noisy_level_among_many_leaves_the_others_their_intervals():
    level, noise = np.arange(700) % 70, np.random.default_rng(0).normal(size=700)
    found = table(pd.DataFrame({"f": pd.Categorical(level)}), noise * np.where(level == 9, 1e6, 1.0))
    assert found.stderr.between(0.1, 1).sum() == 69


def wide_lines(X, y, terms=None):
    problem = pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True)
    return problem.solve(problem.lam_max / 4).inference(terms=terms)


@pytest.mark.parametrize("kind", ["block", "near total"])
def test_effects_that_cancel_among_many_like_columns_do_not_leak_into_a_wide_interval(kind):
    covered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, truth = rng.normal(size=(100, 200)), np.zeros(200)
        if kind == "block":
            X[:, :10], truth[:4] = 0.95 * rng.normal(size=(100, 1)) + 0.31 * X[:, :10], [1, -1, 1, -1]
        else:
            X[:, 0], truth[:9] = 0.95 * X[:, 1:9].sum(axis=1) / 8**0.5 + 0.31 * X[:, 0], [1.5] + [-0.5] * 8
        line = wide_lines(X, X @ truth + rng.normal(size=100), ["x0"]).iloc[0]
        covered.append(line.low < truth[0] < line.high)
    assert np.mean(covered) >= 0.85


def test_a_total_beside_its_parts_leaves_the_wide_intercept_its_interval():
    rng = np.random.default_rng(516)
    X = rng.normal(size=(100, 200))
    X[:, 0] = X[:, 1:5].sum(axis=1)
    with pytest.warns(UserWarning, match="not identified"):
        table = wide_lines(X, 0.5 * X[:, 0] + rng.normal(size=100))
    assert table.index[table["low"].isna()].tolist() == ["x0", "x1", "x2", "x3", "x4"]
    assert table.loc["(intercept)", "low"] < 0 < table.loc["(intercept)", "high"]
