"""What a solver may ask of a convex function, and a sum of such functions of affine maps."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Prox(NamedTuple):
    """A point z, a subgradient v of a function there, and the face of the function that the pair lies on.

    The face is a picture of springs. Entry i resists a move with ``stiffness[i]``, which is infinite on a
    kink. The entries of a block may slide together, along ``slide``, at no cost. Or they may ``press`` on
    one spring that they share. So the Hessian is

        x'Hx = min over alpha of  sum_i stiffness[i] * (x[i] - alpha[block[i]] * slide[i])**2
               + sum over blocks of (sum_i press[i] * x[i])**2

    and the Jacobian of the proximal map is ``inv(I + diag(step) @ H)``.

    Attributes
    ----------
    z, v, stiffness : (m,)
    slide, press : (m,) 0 for an entry that is in no block. A block has one or the other, and an entry on
        a kink does not press.
    block : (m,) integers. Where either is not 0, a number below m that the entries of one block share.
    scale : (1,) the fitted scale, if there is one. It is also where the next search for it starts.
    """

    z: np.ndarray
    v: np.ndarray
    stiffness: np.ndarray
    slide: np.ndarray
    press: np.ndarray
    block: np.ndarray
    scale: np.ndarray

    @staticmethod
    def empty(size: int) -> Prox:
        return Prox._make([*np.zeros((5, size)), np.zeros(size, np.int64), np.ones(1)])


class Function:
    """A closed, convex function of a vector of `size` entries. It is immutable, and holds only numbers."""

    fitted = False  # whether a scale is minimised out

    @property
    def size(self) -> int:
        raise NotImplementedError

    def value(self, z: np.ndarray) -> float:
        """The function at z; infinite outside its domain."""
        raise NotImplementedError

    def values(self, rows: np.ndarray) -> np.ndarray:
        """`value` at each row."""
        return np.array([self.value(z) for z in rows])

    def prox(self, a: np.ndarray, step: np.ndarray, out: Prox) -> None:
        """Split ``a`` into ``z + step * v``, with v a subgradient at z, and write the face there.

        Steps are positive, and equal within each of the `bundles`. Zeros and ties in z are exact, and v
        stays accurate however small the step. ``out`` is fresh, or holds this function's last answer.
        """
        raise NotImplementedError

    @property
    def bundles(self) -> np.ndarray | None:
        """Labels from 0 up, equal for entries that `prox` needs to have one step; None if there are none."""
        return None

    @property
    def kink(self) -> np.ndarray | None:
        """(3, m) knots and the slopes below and above them, if each entry is linear but for one kink."""
        return None

    def as_kinks(self) -> list[Term] | None:
        """The same function as a sum of terms that each have a `kink` and a matrix, if it knows one."""
        return None

    def conjugate(self, at: Prox) -> float:
        """The convex conjugate at ``at.v``, by Fenchel's equality."""
        return float(at.v @ at.z) - self.value(at.z)

    def plus(self, other: Function) -> Function | None:
        """The sum with a function of the same vector, if it too has a proximal map in closed form."""
        return None

    def split(self, a: np.ndarray, step: np.ndarray | float) -> Prox:
        """`prox`, into new arrays."""
        out = Prox.empty(self.size)
        self.prox(np.array(a, dtype=float), np.full(self.size, step, dtype=float), out)
        return out


class Term(NamedTuple):
    """``function(matrix @ x + offset)``."""

    function: Function
    matrix: Any = None  # an array or a ``csr_array`` with a column for each entry of x; None for the identity
    offset: np.ndarray | None = None

    def argument(self, x: np.ndarray) -> np.ndarray:
        z = x if self.matrix is None else self.matrix @ x
        return z if self.offset is None else z + self.offset


class Terms(NamedTuple):
    """The function of z that is the least, over auxiliary variables, of ``constant + sum(terms)``.

    The terms are functions of x, which is z followed by the ``auxiliaries``.
    """

    terms: tuple[Term, ...]
    constant: float = 0.0
    auxiliaries: int = 0

    def value(self, x: np.ndarray) -> float:
        return self.constant + sum(term.function.value(term.argument(x)) for term in self.terms)
