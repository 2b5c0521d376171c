"""Lowering keeps a function's value, finds its structure, and refuses what it does not know."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from catalogue import catalogue
from numpy.testing import assert_allclose
from random_expressions import Maker
from scipy import sparse
from test_atom_limits import under_a_memory_cap

import penalized as pz
from penalized.atoms import Unlowered
from penalized.freedom.auxiliaries import with_auxiliaries
from penalized.terms.box import Box
from penalized.terms.rules import simplify

P = 10
CATALOGUE = catalogue(P)
POINTS = np.random.default_rng(0).standard_normal((4, P)) * [[0.1], [1], [1], [10]]
W = np.array([1.0, 0.0, 2.5, 1.0, 3.0, 0.5, 1.0, 0.0, 2.0, 1.0])
D = np.diff(np.eye(P), axis=0)


def kinds(terms):
    return " ".join(type(term.function).__name__ for term in terms.terms)


def is_plain(term):
    """Whether a solver treats the term as fast and exact."""
    matrix = term.matrix
    if matrix is None or term.offset is not None:
        return term.offset is None
    single = isinstance(matrix, sparse.csr_array) and (np.diff(matrix.indptr) == 1).all()
    return single and (matrix.data == 1).all() and len(set(matrix.indices)) == matrix.nnz


def arrays(function):
    for value in vars(function).values():
        yield from (
            [value] if isinstance(value, np.ndarray) else arrays(value) if hasattr(value, "prox") else []
        )


def check_layout(terms, size):
    for function, matrix, _ in terms.terms:
        width = size + terms.auxiliaries
        assert function.size == width if matrix is None else matrix.shape == (function.size, width)
        for array in arrays(function):
            assert (
                array.dtype in (np.float64, np.int64) and array.flags.c_contiguous and array.flags.writeable
            )


def by_cvxpy(function, point):
    """The value at a point, and the values there of the function's own variables in order of appearance."""
    z = cp.Variable(len(point))
    given = function(z)
    value, constraints = given if isinstance(given, tuple) else (given, [])
    own = {id(v): v for tree in (value, *constraints) for v in tree.variables() if v is not z}
    z.value = point
    if own:
        cp.Problem(cp.Minimize(value), [*constraints, z == point]).solve("CLARABEL")
    return value.value, np.concatenate([point, *(np.ravel(v.value) for v in own.values())])


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_published_estimator_lowers_to_few_terms_of_the_same_value(name):
    estimator = CATALOGUE[name]
    terms = estimator.custom.lower(P)
    assert kinds(terms) == estimator.terms
    check_layout(terms, P)
    costs = terms._replace(terms=[term for term in terms.terms if not isinstance(term.function, Box)])
    for point in POINTS:
        expected, x = by_cvxpy(estimator.function, point)
        solved = len(x) > P  # by a conic solver, to its accuracy
        x, accuracy = x[: P + terms.auxiliaries], 1e-6 if solved else 1e-12
        if name == "lava":  # whose variables are renamed
            x = with_auxiliaries(terms, point)
        assert estimator.options or costs.value(x) == pytest.approx(expected, rel=accuracy)
        assert costs.value(x) == pytest.approx(estimator.custom(point), rel=accuracy)
        for box in (term for term in terms.terms if isinstance(term.function, Box)):
            assert_allclose(
                box.argument(x), np.clip(box.argument(x), box.function.lower, box.function.upper), atol=1e-7
            )


@pytest.mark.parametrize("name", [name for name, estimator in CATALOGUE.items() if estimator.built_in])
def test_a_published_estimator_is_its_built_in_spelling(name):
    custom, built_in = CATALOGUE[name].custom, CATALOGUE[name].built_in
    mine, theirs = custom.lower(P), built_in.lower(P)
    assert kinds(mine) == kinds(theirs) and mine.constant == theirs.constant == 0
    assert (custom.table(P) is None) == (built_in.table(P) is None)
    for a, b in zip(mine.terms, theirs.terms, strict=True):
        assert (a.matrix is None, is_plain(a)) == (b.matrix is None, is_plain(b))
        for point in POINTS:
            at, other = (term.function.split(term.argument(point), 0.3) for term in (a, b))
            assert_allclose(np.abs(at.z), np.abs(other.z), rtol=1e-12, atol=1e-14)
            assert_allclose(at.scale, other.scale, rtol=1e-12)


@pytest.mark.parametrize("start", range(0, 600, 200))
def test_random_expressions_keep_their_values(start):
    lowered = 0
    for seed in range(start, start + 200):
        rng, z = np.random.default_rng(seed), cp.Variable(6)
        expression, scale = Maker(z, seed).expression(), rng.choice([1.0, 0.7])
        try:
            terms = pz.Custom(lambda z, seed=seed: Maker(z, seed).expression(), scale=scale).lower(6)
        except Unlowered:
            continue
        lowered += 1
        check_layout(terms, 6)
        for point in rng.standard_normal((6, 6)) * np.array([0, 0.05, 0.3, 1, 3, 10])[:, None]:
            z.value = point / scale
            assert terms.value(point) == pytest.approx(scale * expression.value, rel=1e-10, abs=1e-10), seed
    assert lowered > 120


SPELLINGS = {
    "scalars": (lambda z: sum(cp.abs(z[i]) for i in range(P)), "Table"),
    "both parts": (lambda z: cp.sum(cp.pos(z) + cp.neg(z)), "Table"),
    "scalene": (lambda z: cp.sum(cp.scalene(z, 0.3, 0.7)), "Table"),
    "tilted": (lambda z: cp.sum(0.5 * cp.abs(z) - 0.2 * z), "Table"),
    "stacked maximum": (lambda z: cp.sum(cp.max(cp.vstack([z, -2 * z, z**2]), axis=0)), "Table"),
    "touching": (lambda z: cp.sum(cp.maximum(cp.abs(z), (z**2 + 1) / 2)), "Table"),
    "mean": (lambda z: cp.mean(cp.huber(cp.pos(z))), "Table"),
    "gains": (lambda z: cp.norm1(cp.multiply(W - 1, z)) + cp.quad_over_lin(z, 3), "Table"),
    "diagonal form": (lambda z: cp.quad_form(z, np.diag(W)), "Table"),
    "hinge": (lambda z: cp.sum(cp.pos(1 - cp.multiply(np.sign(W - 0.7), z))), "Table"),
    "own offsets": (lambda z: cp.sum(cp.pos(POINTS[1] - z)), "Rescaled"),
    "own widths": (lambda z: cp.sum(cp.pos(cp.abs(z) - np.abs(POINTS[1]))), "Rescaled"),
    "far centre": (lambda z: cp.sum_squares(z - 1e9), "Rescaled"),
    "two centres": (lambda z: cp.norm1(z) + cp.norm1(z - POINTS[1]), "Table Rescaled"),
    "one side": (lambda z: cp.sum(cp.pos(z) ** 3 + 2 * cp.neg(z) ** 3), "Power"),
    "fourth power": (lambda z: cp.sum_squares(cp.square(z)), "Power"),
    "power of a norm": (lambda z: cp.pnorm(z, 3) ** 3, "Power"),
    "weighted norm": (lambda z: cp.norm(cp.multiply(W, z)), "Table"),
    "two logistics": (lambda z: cp.sum(cp.logistic(2 * z) + cp.logistic(-2 * z)), "Smooth"),
    "log-sum-exp": (lambda z: cp.sum(cp.log_sum_exp(cp.vstack([z, -z]), axis=0)), "Smooth"),
    "softplus": (lambda z: W @ cp.logistic(z), "Smooth"),
    "cosh": (lambda z: cp.sum(cp.exp(z) + cp.exp(-z)), "Smooth Rescaled"),
    "squared 1-norm": (lambda z: cp.norm(z, 1) ** 2, "Exclusive"),
    "squared sums": (lambda z: cp.sum(cp.abs(z[:4])) ** 2 + 3 * (W[4:] @ cp.abs(z[4:])) ** 2, "Exclusive"),
    "stacked 1-norms": (
        lambda z: cp.sum_squares(cp.hstack([cp.norm1(z[::2]), cp.norm1(z[1::2])])),
        "Exclusive",
    ),
    "membership": (lambda z: W[:4] @ cp.square(np.eye(4)[np.arange(P) % 3].T @ cp.abs(2 * z)), "Exclusive"),
    "mixed norm": (lambda z: cp.mixed_norm(cp.reshape(z, (2, 5), order="F"), 1, 2) ** 2, "Exclusive"),
    "squared scalars": (lambda z: (cp.abs(z[7]) + 2 * cp.abs(z[1])) ** 2 / 2, "Exclusive"),
    "range": (cp.ptp, "Ranked"),
    "cvar": (lambda z: cp.cvar(z, 0.75), "Ranked"),
    "scalar steps": (lambda z: sum(W[i] * cp.abs(z[i] - z[i + 1]) for i in range(P - 1)), "Fused"),
    "some steps": (lambda z: cp.tv(z[:4]) + cp.norm1(z), "Fused"),
    "maxima of groups": (lambda z: cp.norm1(z) + cp.norm_inf(z[:5]) + cp.norm_inf(z[5:]), "Ranked Ranked"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_ordinary_spellings_give_plain_terms(name):
    function, expected = SPELLINGS[name]
    terms = pz.Custom(function).lower(P)
    assert kinds(terms) == expected and all(map(is_plain, terms.terms))
    for point in POINTS:
        assert terms.value(point) == pytest.approx(by_cvxpy(function, point)[0], rel=1e-12)


SOME = pz.GroupL2([[0, 3], [7, 4, 5]])
COMBINATIONS = [
    (pz.Norm(1, weights=W), "Table"),
    (pz.Norm(2, weights=W > 0), "Groups"),
    (pz.Norm(np.inf, weights=W), "Ranked"),
    (2 * pz.Norm(3000, weights=W), "Fitted"),
    (pz.GroupL2(), "Table"),
    (pz.GroupL2([[0, 1], [1, 2], [3, 4]], weights=[1, 0, 2]), "Groups"),
    (SOME + SOME, "Groups"),
    (pz.L1(weights=W) + SOME, "Groups"),
    (pz.L2() + SOME + pz.L1(), "Groups Table"),
    (pz.Norm(2) + pz.L1(), "Groups"),
    (pz.SortedL1() + pz.Norm(np.inf) + pz.L1(), "Ranked"),
    (pz.L1(weights=W) + pz.Norm(np.inf), "Ranked Table"),
    (pz.L1(weights=W[1:]).of(-sparse.csc_array(D)), "Fused"),
    (pz.L1().of(np.vstack([D, 0.5 * np.eye(P)])), "Fused"),
    (pz.Berhu().of(np.diag(W - 0.7)), "Rescaled"),
    (pz.L1() + 0 * SOME + 0 * pz.L2().diff(), "Table"),
    (0 * pz.L1() + pz.Norm(3, weights=0 * W), ""),
]


@pytest.mark.parametrize(("atom", "expected"), COMBINATIONS, ids=repr)
def test_combinations_merge_into_plain_terms(atom, expected):
    terms = atom.lower(P)
    assert kinds(terms) == kinds(simplify(terms)) == expected and all(map(is_plain, terms.terms))
    check_layout(terms, P)
    for point in POINTS:
        assert terms.value(point) == pytest.approx(atom._lower(P).value(point), rel=1e-12)


def test_an_exponent_is_the_one_written_and_not_a_fraction_near_it():
    (power,) = pz.Custom(lambda z: cp.sum(cp.abs(z) ** np.pi)).lower(P).terms
    (norm,) = pz.Custom(lambda z: cp.pnorm(z, np.pi)).lower(P).terms
    assert power.function.q == norm.function.function.q == np.pi


def test_a_python_sum_of_norms_is_one_term():
    groups = np.random.default_rng(0).permutation(2000).reshape(400, 5)
    ((function, matrix, offset),) = pz.Custom(lambda z: sum(cp.norm(z[g]) for g in groups)).lower(2000).terms
    assert matrix is None and offset is None and (np.arange(400) == function.labels[groups].T).all()


def test_long_vectors_stay_sparse():
    terms = (pz.Custom(cp.tv) + pz.Custom(cp.norm1) + pz.L1().diff(3)).lower(10**6)
    assert kinds(terms) == "Fused Table" and terms.terms[1].matrix.nnz == 4 * (10**6 - 3)
    with pytest.raises(Unlowered, match="too large"):
        pz.Custom(cp.std).lower(10**5)


@pytest.mark.parametrize(
    "atom",
    [
        pz.Norm(3) + pz.L1() + 2 * pz.Berhu(),
        pz.Norm(2, weights=W) + pz.Huber(scale_cost=0.5).of(D),
        2 * (pz.Huber() + pz.Berhu()) + pz.Berhu(3, weights=W),
        pz.L1(weights=np.where(W > 0, W, np.inf)) + pz.Berhu(),
        pz.Custom(lambda z: 3 * W @ cp.huber(2 * z - 1) + 4, scale="fit"),
        pz.Custom(lambda z: cp.sum(cp.abs(cp.diff(z)) ** 1.5), scale="fit"),
        pz.Custom(lambda z: cp.sum(cp.exp(z / 2) + 1), scale="fit", weights=W).of(2 * np.eye(P)),
    ],
    ids=repr,
)
def test_the_first_fitted_term_carries_the_scale(atom):
    terms = atom.lower(P)
    term = next(term for term in terms.terms if term.function.fitted)
    for point in POINTS * ~atom.dropped(P):
        assert terms.value(point) == pytest.approx(atom(point), rel=1e-10)
        scale = term.function.split(term.argument(point), 1e-30).scale[0]
        assert scale == pytest.approx(atom.best_scale(point), rel=1e-6)


@pytest.mark.parametrize(
    ("atom", "message"),
    [
        (pz.Custom(lambda z: cp.norm1(z) + cp.norm1(W @ z + z) ** 3), "power(norm1(...), 3) has no"),
        (pz.Custom(lambda z: (cp.norm1(z) + 1) ** 2), "power(norm1(z), 2) has no"),
        (pz.L1() + pz.Custom(cp.log_sum_exp).diff(), "log_sum_exp(z) has no"),
        (pz.Custom(lambda z: cp.sum(cp.exp(cp.abs(z)))), "exp(abs(z)) has no"),
        (pz.Custom(lambda z: cp.sum(z**3)), "power(z, 3) has no"),  # which confines z to positive numbers
        (pz.Custom(lambda z: -cp.pnorm(z, 0.5)), "norm(z, 0.5) has no"),
        (pz.Custom(lambda z: -cp.sum(cp.sqrt(z))), "power(z, 0.5) has no"),
        (pz.Custom(lambda z: -cp.sum(cp.log(z))), "log(z) has no"),
        (pz.Custom(lambda z: cp.sum(cp.maximum(z, -np.inf))), "not a finite"),
        (pz.Custom(lambda z: (2 * pz.Huber()).expression(z)), "has no"),
        (pz.Custom(lambda z: cp.norm(z) + cp.sum_squares(z), scale="fit"), "a fitted scale has no"),
        (pz.Custom(lambda z: cp.trace(cp.Variable((2, 2), PSD=True)) + cp.norm(z)), "is PSD"),
    ],
)
def test_a_refusal_names_the_part_and_shows_no_data(atom, message):
    with pytest.raises(Unlowered) as caught:
        atom.lower(P)
    assert message in str(caught.value) and len(str(caught.value)) < 100
    assert atom.table(P) is None


@pytest.mark.parametrize(
    ("custom", "built_in"),
    [
        (pz.Custom(cp.norm1), pz.L1()),
        (pz.Custom(cp.sum_squares, scale=4), pz.L2() / 4),
        (pz.Custom(cp.norm1, weights=W), pz.L1(weights=W)),
        (pz.Custom(lambda z: cp.norm1(z[1:])), pz.L1(weights=np.arange(P) > 0)),
        (pz.Custom(lambda z: cp.sum(cp.huber(z, 2)), scale="fit", weights=W), pz.Huber(2, weights=W)),
    ],
    ids=repr,
)
def test_a_custom_table_is_the_built_in_one(custom, built_in):
    mine, theirs = custom.table(P), built_in.table(P)
    assert len(mine.slopes) == 1 and (mine.fitted, mine.scale_cost) == (theirs.fitted, theirs.scale_cost)
    assert_allclose(mine.knots, theirs.knots)
    assert_allclose(mine.rows * mine.weights[:, None], theirs.rows * theirs.weights[:, None])


def test_a_table_has_the_value_of_its_atom():
    z = np.linspace(-3, 5, P)
    for atom in pz.Custom(lambda z: cp.mean(z**2)), pz.Custom(lambda z: W @ cp.huber(z, 2), scale="fit"):
        assert atom.table(P).value(z) == pytest.approx(atom(z), rel=1e-9)
    assert pz.Custom(lambda z: cp.norm1(z) + 3).table(P) is None


def test_a_custom_table_reaches_the_optimum_of_its_own_program():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 6)), rng.standard_normal(30)
    for function in (cp.norm1, lambda z: cp.sum(cp.huber(z)), lambda z: cp.sum(z**2 - 2.2 * z)):
        problem = pz.Problem(X, y, pz.Custom(function, scale="fit"), pz.L1(), fit_intercept=False)
        program = problem.to_cvxpy()
        program.lam.value = 2.0
        assert problem.solve(2.0).objective == pytest.approx(program.problem.solve("CLARABEL"), rel=1e-6)


def test_the_conic_form_of_a_long_sorted_norm_is_refused():
    code = (
        "try: pz.Problem(np.eye(2000)[:9], np.arange(9), pz.L2(), pz.SortedL1()).solve(1.0, engine='cvxpy')"
    )
    (line,) = under_a_memory_cap(code + "\nexcept MemoryError as error: print(error)")
    assert line.startswith("The conic program would need about")


def test_a_table_follows_its_parameters():
    price = cp.Parameter(nonneg=True, value=2.0)
    atom = pz.Custom(lambda z: price * cp.norm1(z))
    before, held = atom.table(3), atom.snapshot()
    price.value = 5.0
    assert [table.value(np.ones(3)) for table in (before, held.table(3), atom.table(3))] == [6, 6, 15]


def test_piecewise_atoms_lower_without_cvxpy_or_a_compiler():
    code = "import sys, numpy as np, penalized as pz; a = pz.L1() + 2 * pz.L2()"
    code += "; pz.Problem(np.eye(3), [1, 2, 4], pz.Huber(), a); a.lower(3); pz.Norm(1).lower(3)"
    subprocess.run(
        [sys.executable, "-c", code + "; assert not {'cvxpy', 'numba'} & set(sys.modules)"], check=True
    )
