"""Terms that a Python loop makes are read as one, and mean what they do one by one."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import penalized as pz
from penalized.atoms.lowering import linear, loops

P = 30
RNG = np.random.default_rng(0)
POINTS, CENTRE, MAPS = RNG.standard_normal((3, P)), RNG.standard_normal(P), RNG.standard_normal((P, 2, P))
GROUPS = np.split(RNG.permutation(P), [1, 3, 5, 7, 9, 12, 15, 18, 21, 25])
BODIES = {
    "norm": lambda b, g: cp.norm(b[g]),
    "list": lambda b, g: np.sqrt(len(g)) * cp.norm(b[g.tolist()], 2),
    "slice": lambda b, g: cp.norm(b[g[0] // 2 : g[0] // 2 + 3]) / (1 + g[0]),
    "mask": lambda b, g: (g[0] % 3) * cp.norm(b[np.isin(np.arange(P), g)]),
    "sparse group": lambda b, g: 2 * (cp.norm(b[g]) + 0.3 * cp.norm1(b[g])),
    "centred": lambda b, g: cp.norm(cp.multiply(1.0 + g, b[g]) - CENTRE[g]),
    "mapped": lambda b, g: cp.norm(MAPS[g[0]] @ b),
    "sparse map": lambda b, g: cp.norm(sparse.eye_array(P, format="csr")[g] @ b),
    "of a map": lambda b, g: cp.norm((b - b[::-1])[g]),
    "exclusive": lambda b, g: cp.square(cp.sum(cp.abs(b[g]))),
    "squared norm": lambda b, g: (1 + g[0]) * cp.norm(b[g]) ** 2,
    "squares": lambda b, g: cp.sum_squares(b[g]),
    "scaled inside": lambda b, g: cp.square(float(g[0] % 2) * cp.norm(b[g])),
    "edges": lambda b, g: cp.abs(b[g[0]] - b[g[0] - 1]),
    "shifted": lambda b, g: cp.abs(b[g[0]] - CENTRE[g[0]]) - CENTRE[g[-1]] * b[g[0]],
    "powers": lambda b, g: cp.abs(b[g[0]]) ** (1.5 if g[0] % 2 else 3),
    "pseudo-Huber": lambda b, g: cp.norm(cp.hstack([b[g[0]], 1.0 + g[0]])),
    "other norms": lambda b, g: cp.norm(b[g], (2, 3, np.inf)[g[0] % 3]),
    "of a function": lambda b, g: cp.norm(cp.abs(b)[g]),
    "negated": lambda b, g: -2 * (-cp.norm(b[g])),
}
SUMS = {"sum": sum, "hstack": lambda parts: np.arange(1.0, len(parts) + 1) @ cp.hstack(parts)}


@pytest.mark.parametrize("total", SUMS)
@pytest.mark.parametrize("body", BODIES)
def test_a_loop_lowers_as_its_terms_do_one_by_one(body, total, monkeypatch):
    atom = pz.Custom(lambda b: SUMS[total]([BODIES[body](b, g) for g in GROUPS]))
    together, b = atom.lower(P), cp.Variable(P)
    for b.value in POINTS:
        assert together.value(b.value) == pytest.approx(atom.function(b).value, rel=1e-12)
    monkeypatch.setattr(loops, "FEWEST", np.inf)
    assert len(together.terms) <= len(atom.lower(P).terms)


@pytest.mark.parametrize("body", ["norm", "list", "sparse group", "exclusive", "edges", "squares"])
def test_more_groups_are_no_more_nodes_to_read(body, monkeypatch):
    read, counts = linear.Space._read, []

    def counted(space, node):
        counts[-1] += not node.is_constant()
        return read(space, node)

    monkeypatch.setattr(linear.Space, "_read", counted)
    for size in 20, 400:
        counts.append(0)
        pz.Custom(lambda b: sum(BODIES[body](b, g) for g in np.arange(b.size).reshape(-1, 4))).lower(size)
    assert counts[0] == counts[1]


def test_one_concave_term_in_a_loop_is_refused():
    with pytest.raises(ValueError, match="not convex"):
        pz.Custom(lambda b: sum((k - 0.5) * cp.norm(b[3 * k : 3 * k + 3]) for k in range(10))).lower(P)


def test_an_unset_exponent_in_a_loop_is_named():
    q = cp.Parameter(nonneg=True)
    with pytest.raises(ValueError, match="unset parameters"):
        pz.Custom(lambda b: sum(cp.abs(b[j]) ** q for j in range(P))).lower(P)


def test_a_function_is_called_once_or_twice_if_it_has_variables_of_its_own():
    calls = []

    def lava(b):
        calls.append(dense := cp.Variable(b.size))
        return cp.norm1(b - dense) + cp.sum_squares(dense)

    X, y = MAPS.reshape(-1, P), MAPS.sum(axis=2).ravel()
    pz.Problem(X, y, pz.L2(), pz.Custom(lava)).path([1.0, 0.1])
    assert len(calls) == 2
    pz.Problem(X, y, pz.L2(), pz.Custom(lambda b: calls.append(b) or cp.norm(b))).path([1.0, 0.1])
    assert len(calls) == 3
