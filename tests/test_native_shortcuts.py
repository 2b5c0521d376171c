"""The simplex method, pools and merged rows: each gives the optimum, with no help from the general method."""

from dataclasses import replace

import numpy as np
import pytest
from cases import BERHU, HUBER, L1, L2, assert_optimal, assert_same, build, sample, some_pairs
from reference import Term
from scipy.sparse import csr_array, random_array

import penalized as pz
from penalized.engines.native.multipliers import Multipliers
from penalized.engines.native.repeats import merge_repeats
from penalized.engines.native.setup import prepare
from penalized.engines.triangle import gram_of
from penalized.terms.segments.prox import Graph, prox
from penalized.terms.segments.side import TINY


@pytest.fixture
def shapes(monkeypatch):
    """The shape of each problem that the method of multipliers is given."""
    seen, solve = [], Multipliers.solve

    def watched(self, *arguments):
        seen.append(self.setup.matrix.shape)
        return solve(self, *arguments)

    monkeypatch.setattr(Multipliers, "solve", watched)
    return seen


@pytest.mark.parametrize("penalty", [pz.L1(), pz.Berhu()], ids=repr)
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_the_descent_follows_the_rows_of_rare_levels_alone(penalty, layout, shapes):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(3000, 150)), np.eye(3000, 20)])
    y = X[:, :5].sum(axis=1) + rng.normal(size=3000) + X[:, 150:] @ rng.uniform(5, 15, 20)
    pz.Problem(layout(X), y, pz.Huber(), penalty, standardize=True).path()
    assert not shapes


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize("kind", ["plain", "tied", "positive", "weighted"])
@pytest.mark.parametrize("shape", [(600, 8), (30, 200)], ids=["tall", "wide"])
def test_the_simplex_method_solves_a_quantile_path_alone(shape, kind, layout, shapes):
    (n, p), case = shape, sample((Term("Quantile", M=0.3), L1), *shape)
    changes = {
        "plain": {},
        "tied": {"X": case.X.round(), "y": (case.y / 2).round()},
        "positive": {"lower": np.zeros(p), "upper": np.full(p, np.inf)},
        "weighted": {"sample_weight": np.arange(n) % 3.0, "penalty_weight": np.arange(p) % 50.0},
    }
    case = replace(case, **changes[kind])
    assert_optimal(case, build(case, layout).path(n_lams=20)[::4])
    assert not shapes


def test_the_simplex_method_watches_all_rows_of_a_large_sparse_problem(shapes):
    rng = np.random.default_rng(0)
    X = random_array((1200, 950), density=0.01, rng=rng, data_sampler=rng.standard_normal)
    problem = pz.Problem(X, rng.standard_t(3, 1200), pz.Quantile(0.5), pz.L1())
    path = problem.path(problem.lam_max * np.geomspace(1, 0.1, 6))
    assert np.count_nonzero(path.coefs[-1]) > 500 and path.gaps.max() < 1e-9
    assert not shapes


@some_pairs((HUBER, BERHU), (HUBER, L1), (L2, L1))
def test_a_descent_that_pauses_after_every_step_still_finishes(pair, shapes, monkeypatch):
    monkeypatch.setattr("penalized.engines.native.newton.WORK_PER_CALL", 1)
    case = sample(pair, 300, 40)
    assert_optimal(case, build(case).path(n_lams=12)[::3])
    assert not shapes


@pytest.mark.parametrize("weights", [np.full(50, 2.0), np.arange(50) % 3.0], ids=["even", "uneven"])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_a_gram_matrix_is_the_sum_of_its_bands(weights, layout, monkeypatch):
    monkeypatch.setattr("penalized.engines.triangle.BAND", 100)
    both = np.random.default_rng(0).normal(size=(50, 5))
    gram = gram_of(layout(both[:, :4].copy()), both[:, 4], weights)
    np.testing.assert_allclose(np.tril(gram), np.tril(both.T * weights @ both))


@some_pairs((HUBER, BERHU), (L2, Term("Berhu", 0.01)), (L1, BERHU))
def test_columns_far_from_a_knot_are_pooled(pair, shapes):
    case = sample(pair, 30, 2500, penalty_weight=1 + np.arange(2500) % 2 / 4)
    case.X[1] = case.X[0]  # so that the kernel is singular
    assert_optimal(case, build(case).path(n_lams=60)[::12])
    assert np.median([width for _, width in shapes]) < 1250


@some_pairs((L1, L2), (L1, BERHU))
def test_rows_in_the_tails_are_pooled(pair, shapes):
    case = sample(pair, 3000, 10)
    assert_optimal(case, build(case).path(n_lams=40)[::13], search=False)
    assert np.median([n for n, _ in shapes]) < 1500


def test_tied_rows_are_pooled_and_leave_exact_zeros(shapes):
    case = sample(n=5000, p=4)
    rare = np.arange(5000) < 40
    case = replace(case, X=np.column_stack([case.X, rare]), y=rare * (10 + case.y))
    path = build(case).path(n_lams=20)
    assert_optimal(case, path[::9])
    assert not path.coefs[:, :4].any() and path.coefs[-1, 4] > 0
    assert np.median([n for n, _ in shapes]) < 1500


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_repeated_rows_are_merged(layout):
    case, counts = sample(n=40), np.arange(60, 100)
    X, y = case.X.repeat(counts, axis=0), case.y.repeat(counts)
    problem = pz.Problem(layout(X), y)
    assert prepare(problem.model).matrix.shape[0] == 40
    lams = problem.lam_max * np.array([0.5, 0.05])
    assert_same(problem.path(lams).coefs, pz.Problem(case.X, case.y, sample_weight=counts).path(lams).coefs)


def test_rows_that_differ_in_their_last_digit_are_not_merged():
    X, ones = np.full((3000, 2), 1e9), np.ones(3000)
    X[:, 1] = np.arange(3000) % 2 * 1e-30
    assert merge_repeats(X, ones, ones, np.ones(2)) is None


def test_a_scale_is_found_from_a_start_of_zero():
    columns, z = prepare(build(sample()).model).columns, np.array([5.0, -3, 0, 0, 0.1, 0, 0])
    graph = Graph.empty(7)
    graph.scale[0] = TINY
    prox(columns, 1.0, z, 0.0, graph)
    assert graph.scale[0] == pytest.approx(pz.Berhu().best_scale(z[:6]))
