"""A function from outside the package, whose Hessian is a diagonal plus squares, needs no new solver."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest

import penalized as pz
from penalized.atoms.custom import Custom
from penalized.terms import Term, Terms
from penalized.terms.rewritable import Rewritable


@dataclass(frozen=True, eq=False)
class SquaredSums(Rewritable):
    """``factor * (z @ z + the squares of the sums of consecutive threes)``."""

    count: int
    factor: float = 1.0

    @property
    def size(self):
        return self.count

    def value(self, z):
        return self.factor * (z @ z + (z.reshape(-1, 3).sum(axis=1) ** 2).sum())

    def prox(self, a, step, out):
        block, c = np.arange(self.count) // 3, 2 * self.factor
        sums = np.bincount(block, a / (1 + c * step)) / (1 + np.bincount(block, c * step / (1 + c * step)))
        out.z[:] = (a - c * step * sums[block]) / (1 + c * step)
        out.v[:], out.stiffness[:], out.press[:], out.block[:] = c * (out.z + sums[block]), c, c**0.5, block

    def times(self, factor):
        return replace(self, factor=factor * self.factor)


def typed(z):
    return cp.sum_squares(z) + cp.sum_squares(cp.sum(cp.reshape(z, (-1, 3), order="C"), axis=1))


class Outside(Custom):
    def _lower(self, size):
        return Terms((Term(SquaredSums(size)),))


@pytest.mark.parametrize("shape", [(30, 9), (12, 150)])
@pytest.mark.parametrize(
    ("roles", "most"),  # proximal maps on tall data. Without the presses it takes over twice as many.
    [
        (lambda a: (pz.L2(), a), 10),
        (lambda a: (pz.L1(), a), 100),
        (lambda a: (pz.Huber(), pz.L1() + a), 25),
        (lambda a: (a, pz.L1()), 25),
    ],
)
def test_it_gives_the_fit_and_the_df_of_the_same_function_as_a_table(roles, most, shape, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, :3].sum(axis=1) + rng.normal(size=len(X))
    expected = pz.Problem(X, y, *roles(pz.Custom(typed))).solve(3.0)
    calls, prox = [], SquaredSums.prox
    monkeypatch.setattr(SquaredSums, "prox", lambda *given: calls.append(1) or prox(*given))
    fit = pz.Problem(X, y, *roles(Outside(typed))).solve(3.0)
    assert 0 < len(calls) < (most if shape[0] > shape[1] else np.inf)
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-8)
    assert fit.df == pytest.approx(expected.df, rel=1e-6)
