"""The bootstrap against the sandwich formula and against draws refitted by hand."""

import pickle
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import penalized as pz


def sample(n=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    return X, X @ [2.0, -1.0, 0.0, 0.0] + (0.5 + np.abs(X[:, 0])) * rng.normal(size=n)


@pytest.mark.parametrize("kind", ["none", "counts", "whole", "fractional"])
def test_least_squares_errors_match_the_sandwich(kind):
    X, y = sample()
    weight = np.resize({"none": [1.0], "fractional": [0.1, 0.0, 0.4]}.get(kind, [5.0, 0.0, 3.0]), 200)
    options = {"counts" if kind == "counts" else "sample_weight": weight}
    spread = pz.Problem(X, y, pz.L2(), pz.L1(), **options).bootstrap(0.0, draws=600)
    Z = np.column_stack([X, np.ones(200)])
    bread = np.linalg.inv(Z.T * weight @ Z)
    meat = (y - Z @ bread @ (Z.T * weight) @ y) ** 2 * (weight if kind == "counts" else weight**2)
    expected = np.sqrt(np.diag(bread @ (Z.T * meat @ Z) @ bread))[:4]
    np.testing.assert_allclose(spread.stderr, expected, rtol=0.1)
    for limits in spread.interval(0.9), spread.percentiles(0.9):
        np.testing.assert_allclose(np.diff(limits).ravel(), 2 * 1.645 * expected, rtol=0.15)


def test_a_draw_equals_a_fit_to_resampled_rows():
    X, y = sample(50)
    spread = pz.Problem(X, y, standardize=True).bootstrap(8.0, draws=4, seed=3)
    for coef, seed in zip(spread.coefs, np.random.default_rng(3).integers(2**63, size=4), strict=True):
        rows = np.repeat(np.arange(50), np.random.default_rng(seed).multinomial(50, np.full(50, 1 / 50)))
        np.testing.assert_allclose(
            coef, pz.Problem(X[rows], y[rows], standardize=True).solve(8.0).coef, atol=1e-6
        )


def test_the_garotte_redoes_its_initial_fit_in_each_draw():
    X, y = sample(50)

    def ridge(X, y):
        return pz.Problem(X, y, pz.L2(), pz.L2()).solve(5.0)

    seed = np.random.default_rng(0).integers(2**63)
    rows = np.repeat(np.arange(50), np.random.default_rng(seed).multinomial(50, np.full(50, 1 / 50)))
    expected = pz.garotte(X[rows], y[rows], ridge).solve(8.0).coef
    for initial in ridge, ridge(X, y):
        np.testing.assert_allclose(
            pz.garotte(X, y, initial).bootstrap(8.0, draws=2).coefs[0], expected, atol=1e-7
        )


def test_sparse_input_custom_atoms_and_dropped_rows_give_the_same_draws():
    X, y = sample(40)

    def draws(X, y, loss, **options):
        return pz.Problem(X, y, loss, pz.L1(), **options).bootstrap(10.0, draws=3).coefs

    expected = draws(X, y, pz.L2())
    np.testing.assert_allclose(draws(sparse.csr_array(X), y, pz.L2()), expected, atol=1e-7)
    np.testing.assert_allclose(draws(X, y, pz.Custom(cp.sum_squares)), expected, atol=1e-4)
    padded = draws(np.vstack([9 * X, X]), np.append(-y, y), pz.L2(), sample_weight=np.repeat([0, 1], 40))
    np.testing.assert_allclose(padded, expected, atol=1e-7)


def test_frequencies_separate_signal_from_noise_and_carry_names():
    X, y = sample()
    spread = pz.Problem(pd.DataFrame(X, columns=list("abcd")), y, pz.Huber(), pz.L1()).bootstrap(
        80.0, draws=60
    )
    frequency = spread.to_frame()["frequency"]
    assert frequency[["a", "b"]].min() == 1 and frequency[["c", "d"]].max() < 0.3
    assert (
        "2 of 4" in repr(spread) and spread.plot(Figure().subplots()).get_yticklabels()[0].get_text() == "a"
    )


def test_bad_options_are_named():
    problem = pz.Problem(*sample(20))
    with pytest.raises(ValueError, match="draws must be"):
        problem.bootstrap(1.0, draws=1)
    with pytest.raises(ValueError, match="not negative"):
        problem.bootstrap(-1.0)
    with pytest.raises(ValueError, match="level must"):
        problem.bootstrap(1.0, draws=2).interval(95)
    with pytest.raises(ValueError, match="too few"):
        pz.Problem([[1.0]], [2.0]).bootstrap(1.0)


def test_intervals_are_for_the_true_coefficients_however_hard_they_are_shrunk():
    X, y = sample()
    problem = pz.Problem(X, y, pz.L2(), pz.L1())
    hard, none = (problem.bootstrap(lam, draws=20) for lam in (problem.lam_max / 2, 0.0))
    lower, upper = hard.interval().T
    assert hard.percentiles()[0, 1] < lower[0] < 2 < upper[0] and lower[1] < -1 < upper[1]
    np.testing.assert_allclose(hard.interval(), none.interval(), atol=1e-6)
    np.testing.assert_allclose(hard.to_frame(0.8)[["lower", "upper"]], hard.interval(0.8))


def test_the_table_and_the_plot_say_what_each_number_is_about():
    X, y = sample()
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": pd.Categorical(np.resize(list("uvw"), 200))})
    spread = pz.Problem(frame, y + 3 * (frame.g == "w"), lower={"b": 0}).bootstrap(5.0, draws=5)
    table = spread.to_frame()
    assert table.interval_for[["a", "g[w]"]].tolist() == ["true a", "true g[w] - g[u]"]
    assert "bound" in table.interval_for["b"] and "reference" in table.interval_for["g[u]"]
    assert table.lower.isna().tolist() == [False, True, True, False, False]
    assert table.lower["g[w]"] < 3 < table.upper["g[w]"]
    ax = spread.plot_intervals(Figure().subplots(), level=0.9)
    lines = [label.get_text() for label in ax.get_yticklabels()]
    true, shrunk = ({lines[round(place)] for place in marks.get_ydata()} for marks in ax.lines[1:])
    assert "g[w] - g[u]" in true - shrunk and "g[w]" in shrunk - true and "a" in true & shrunk
    with pytest.warns(UserWarning, match="'b'.*bound"):
        spread.interval()
    assert [text.get_text()[:6] for text in ax.get_legend().get_texts()] == ["true c", "shrunk"]


def test_the_draws_are_tabled_where_there_can_be_no_interval():
    spread = pz.Problem(*sample(40), pz.Norm(np.inf), pz.L1()).bootstrap(0.1, draws=3)
    assert spread.to_frame().lower.isna().all() and spread.to_frame().stderr.any()
    with pytest.raises(ValueError, match=r"loss.*percentiles"):
        spread.interval()


def test_the_first_releases_pickle_gives_the_debiased_intervals():
    stored = pickle.loads((Path(__file__).parent / "stored" / "bootstrap_hybrid.pickle").read_bytes())
    data = stored.fit.model.data
    unpenalised = pz.Problem(data.user_X(), data.user_y()).solve(0.0)
    np.testing.assert_allclose(stored.interval().mean(axis=1), unpenalised.coef, atol=1e-3)
    assert stored.to_frame().stderr.tolist() == stored.coefs.std(axis=0, ddof=1).tolist()


def test_a_draw_of_clusters_equals_a_fit_to_their_rows():
    (X, y), counts = sample(60), np.resize([1, 2, 0], 60)
    groups = np.minimum(np.arange(60) // 5, 8)
    problem = pz.Problem(X, y, counts=counts)
    spread = problem.bootstrap(3.0, draws=3, groups=np.array(list("abcdefghi"))[groups])
    for coef, seed in zip(spread.coefs, np.random.default_rng(0).integers(2**63, size=3), strict=True):
        times = np.random.default_rng(seed).multinomial(9, np.full(9, 1 / 9))[groups] * counts
        expected = pz.Problem(X.repeat(times, axis=0), y.repeat(times)).solve(3.0).coef
        np.testing.assert_allclose(coef, expected, atol=1e-5)
    clustered = problem.solve(3.0).inference(groups=groups).loc[spread.names, ["low", "high"]]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(spread)).interval(), clustered)
    with pytest.raises(ValueError, match="too few groups to resample: 4"):
        problem.bootstrap(3.0, groups=np.arange(60) % 4)
