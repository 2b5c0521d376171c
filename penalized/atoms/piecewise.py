"""Separable, piecewise-quadratic atoms: the ones the native engine runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from ..terms import Table, Term, Terms
from .base import Form
from .direct import Direct
from .parameters import positive, show

Numbers = tuple[float, ...]
Shape = tuple[Numbers, Numbers, Numbers]  # knots, then each piece's coefficients of z and of z**2


@lru_cache(maxsize=256)
def _coefficients(shape: Shape, scale: float) -> tuple[np.ndarray, ...]:
    """The first four fields of the `Table` of ``scale * f(z / scale)``, continuous and 0 at 0."""
    knots, linear, quadratic = (np.array(part, dtype=float) for part in shape)
    constants = np.append(0.0, np.cumsum(-knots * (np.diff(linear) + knots * np.diff(quadratic))))
    constants -= constants[np.searchsorted(knots, 0.0)]
    return knots * scale, constants[None] * scale, linear[None], quadratic[None] * (2 / scale)


def _total(weights: np.ndarray, entries: Any) -> Any:
    import cvxpy as cp

    return cp.sum(entries) if (weights == 1).all() else weights @ entries


def _squares(weights: np.ndarray, entries: Any, scale: Any) -> Any:
    """``sum(weights * entries**2) / scale``."""
    import cvxpy as cp

    return cp.quad_over_lin(entries if (weights == 1).all() else cp.multiply(weights**0.5, entries), scale)


class PiecewiseQuadratic(Direct):
    """An atom whose value, scale equation and cvxpy form all follow from `_shape`."""

    _piecewise = True

    def _shape(self) -> Shape:
        raise NotImplementedError

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.fitted:
            return
        _, constants, _, curvatures = _coefficients(self._shape(), 1.0)
        if not constants.any() and not curvatures.any():
            self._refuse_fitted_scale()
        # With linear tails, the value's slope in s at s = 0 is at least scale_cost - limit.
        limit = -constants[0, [0, -1]].min()
        if not curvatures[0, [0, -1]].any() and limit <= self.scale_cost:
            raise ValueError(f"A fitted scale always collapses to 0 for {self!r}: {self._remedy(limit)}")

    def _remedy(self, limit: float) -> str:
        return f"no s > 0 saves what it costs. Use a scale_cost below {limit:g}, or a fixed scale."

    def table(self, size: int) -> Table:
        parts = _coefficients(self._shape(), 1.0 if self.fitted else self.scale)
        knots, constants, slopes, curvatures = (part.copy() for part in parts)
        return Table(knots, constants, slopes, curvatures, self._weights(size), self.fitted, self.scale_cost)

    def _lower(self, size: int) -> Terms:
        return Terms((Term(self.table(size)),))

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        # Each piece gets its own convex term, flat on the side that faces 0.
        total: Any = 0
        for sign, start, length, jump, quadratic in self._segments():
            beyond = cp.pos(sign * z - start)
            total += jump * cp.sum(beyond)
            if quadratic:
                total += quadratic * cp.sum(
                    cp.square(beyond) if np.isinf(length) else cp.huber(beyond, length)
                )
        return total + self._slope_at_zero() * cp.sum(z)

    def _slope_at_zero(self) -> float:
        """The subgradient at 0 that is nearest to 0."""
        knots, linear, _ = self._shape()
        left, right = np.searchsorted(knots, 0.0, "left"), np.searchsorted(knots, 0.0, "right")
        return float(np.clip(0.0, linear[left], linear[right]))

    def _segments(self) -> list[tuple[int, float, float, float, float]]:
        """The pieces, outwards from 0: side, start, length, jump in slope at the start, and z**2 term."""
        knots, linear, quadratic = (np.array(part, dtype=float) for part in self._shape())
        segments = []
        for sign in (1, -1):
            ends = np.append(sign * knots[::sign], np.inf)
            start, slope = 0.0, sign * self._slope_at_zero()
            for end, b, a in zip(ends, sign * linear[::sign], quadratic[::sign], strict=True):
                if end > 0:
                    jump = b + 2 * a * start - slope
                    segments.append((sign, start, end - start, jump * (jump > 1e-12 * abs(slope)), a))
                    start, slope = end, b + 2 * a * end if np.isfinite(end) else b
        return segments

    def _perspective(self, z: Any, scale: Any, weights: np.ndarray) -> Form:
        import cvxpy as cp

        # z is split into the distance it travels in each piece. Convexity fills the inner pieces first.
        value = self._slope_at_zero() * _total(weights, z)
        travelled, constraints, slopes = 0, [], {1: 0.0, -1: 0.0}
        for sign, _, length, jump, quadratic in self._segments():
            step = cp.Variable(z.size, nonneg=True)
            travelled += sign * step
            slopes[sign] += jump
            value += slopes[sign] * _total(weights, step)
            if quadratic:
                value += quadratic * _squares(weights, step, scale)
            if np.isfinite(length):
                constraints.append(step <= length * scale)
                slopes[sign] += 2 * quadratic * length
        return Form(value, [z == travelled, *constraints])

    def _latex(self, z: str) -> str:
        knots, constants, slopes, curvatures = _coefficients(self._shape(), 1.0)
        rows = []
        for k, numbers in enumerate(zip(curvatures[0] / 2, slopes[0], constants[0], strict=True)):
            terms = [
                f"{a:+.4g}{power}".replace(f"1{power}", power)
                if power and abs(a) == 1
                else f"{a:+.4g}{power}"
                for a, power in zip(numbers, ("t^2", "t", ""), strict=True)
                if abs(a) > 1e-14
            ]
            where = rf"t \le {knots[k]:.4g}" if k < len(knots) else r"\text{otherwise}"
            rows.append(("".join(terms).lstrip("+") or "0", where))
        cases = r" \\ ".join(" & ".join(row) for row in rows)
        f = rf"\begin{{cases}} {cases} \end{{cases}}" if len(rows) > 1 else rows[0][0]
        total = self._scaled_latex("f", f"{z}_i", r"\sum_i" if self.weights is None else r"\sum_i w_i\,")
        return rf"{total} \quad \text{{with }} f(t) = {f}"


class L2(PiecewiseQuadratic):
    """The sum of squares, f(z) = z**2: least squares as a loss, ridge as a penalty.

    With ``scale="fit"`` it is ``2 * sqrt(scale_cost * m) * norm(z)``. See `Atom` for the parameters.

    Examples
    --------
    >>> L2()([3, -4])
    25.0
    """

    def _shape(self) -> Shape:
        return (), (0.0,), (1.0,)

    def _perspective(self, z: Any, scale: Any, weights: np.ndarray) -> Form:
        return Form(_squares(weights, z, scale), [])


class L1(PiecewiseQuadratic):
    """The sum of absolute values, f(z) = |z|: median regression as a loss, the lasso as a penalty.

    It has no scale to fit. See `Atom` for the parameters.

    Examples
    --------
    >>> L1(weights=[1, 0.5])([3, -4])
    5.0
    """

    def _shape(self) -> Shape:
        return (0.0,), (-1.0, 1.0), (0.0, 0.0)

    def _perspective(self, z: Any, scale: Any, weights: np.ndarray) -> Form:
        import cvxpy as cp

        return Form(_total(weights, cp.abs(z)), [])


@dataclass(frozen=True, eq=False, repr=False)
class _Bent(PiecewiseQuadratic):
    """An atom that changes form at |z| = M, and fits its scale by default."""

    M: float = 1.35
    scale: float | str = field(default="fit", kw_only=True)

    def __post_init__(self) -> None:
        self._set(M=positive(self.M, f"M in {self._name}"))
        super().__post_init__()


class Huber(_Bent):
    """Huber's function: f(z) = z**2 for |z| <= M, and 2*M*|z| - M**2 beyond.

    Parameters
    ----------
    M : positive number, default 1.35
        The bend, in units of the scale. A fitted scale needs ``M**2 > scale_cost``.
    scale : "fit" (the default) or a positive number
    scale_cost, weights : see `Atom`

    References
    ----------
    Owen (2007), A robust hybrid of lasso and ridge regression.

    Examples
    --------
    >>> Huber(2, scale=1)([1, -3])
    9.0
    >>> Huber().best_scale([1, -1, 1, -1])
    1.0
    """

    def _shape(self) -> Shape:
        return (-self.M, self.M), (-2 * self.M, 0.0, 2 * self.M), (0.0, 1.0, 0.0)

    def _remedy(self, limit: float) -> str:
        return (
            f"M**2 must exceed scale_cost, or the atom is just a multiple of L1. Use M > "
            f"{self.scale_cost**0.5:g}, a smaller scale_cost, or a fixed scale."
        )

    def _perspective(self, z: Any, scale: Any, weights: np.ndarray) -> Form:
        import cvxpy as cp

        inner = cp.Variable(z.size, name="inlying")
        return Form(_squares(weights, inner, scale) + 2 * self.M * _total(weights, cp.abs(z - inner)), [])


class Berhu(_Bent):
    """The reversed Huber function: f(z) = |z| for |z| <= M, and (z**2 + M**2) / (2*M) beyond.

    As a penalty it acts like the lasso on small coefficients and like ridge on large ones.

    Parameters
    ----------
    M : positive number, default 1.35
        The bend, in units of the scale.
    scale : "fit" (the default) or a positive number
    scale_cost, weights : see `Atom`. A smaller ``scale_cost`` gives sparser fits.

    References
    ----------
    Owen (2007), A robust hybrid of lasso and ridge regression.

    Examples
    --------
    >>> Berhu(2, scale=1)([1, -4])
    6.0
    """

    def _shape(self) -> Shape:
        tail = 1 / (2 * self.M)
        return (-self.M, 0.0, self.M), (0.0, -1.0, 1.0, 0.0), (tail, 0.0, 0.0, tail)

    def _perspective(self, z: Any, scale: Any, weights: np.ndarray) -> Form:
        import cvxpy as cp

        size = cp.abs(z)
        excess = _squares(weights, cp.pos(size - self.M * scale), scale)
        return Form(_total(weights, size) + excess / (2 * self.M), [])


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(PiecewiseQuadratic):
    """The check loss of quantile regression: f(z) = q*z for z >= 0, and (q - 1)*z below.

    Parameters
    ----------
    q : number strictly between 0 and 1, default 0.5
    weights : see `Atom`

    Examples
    --------
    >>> Quantile(0.75)([4, -4])
    4.0
    """

    q: float = 0.5

    def __post_init__(self) -> None:
        self._set(q=positive(self.q, "q in Quantile"))
        if self.q >= 1:
            raise ValueError(f"q in Quantile must be strictly between 0 and 1, not {self.q:g}.")
        super().__post_init__()

    def _shape(self) -> Shape:
        return (0.0,), (self.q - 1, self.q), (0.0, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class Piecewise(PiecewiseQuadratic):
    """Any convex, piecewise-quadratic function. It runs on the native engine.

    On piece k, from left to right, f(z) = quadratic[k] * z**2 + linear[k] * z + a constant. The
    constants make f continuous with f(0) = 0.

    Parameters
    ----------
    knots : K increasing numbers
    linear, quadratic : K + 1 numbers, or one for all pieces; default 0
    scale, scale_cost, weights : see `Atom`

    Examples
    --------
    >>> expectile = Piecewise([0], quadratic=[0.25, 0.75])
    >>> expectile([2, -2])
    4.0
    >>> insensitive = Piecewise([-1, 1], linear=[-1, 0, 1])
    >>> insensitive([0.5, -3])
    2.0
    """

    knots: Any
    linear: Any = field(default=0.0, kw_only=True)
    quadratic: Any = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        given = {
            name: np.array(getattr(self, name), dtype=float) for name in ("knots", "linear", "quadratic")
        }
        knots = given["knots"] = np.atleast_1d(given["knots"])
        for name, values in given.items():
            if not np.isfinite(values).all() or values.ndim > 1:
                raise ValueError(f"{name} in Piecewise must be a list of finite numbers.")
            if name != "knots" and values.ndim and len(values) != len(knots) + 1:
                raise ValueError(
                    f"{name} in Piecewise needs one number per piece: {len(knots) + 1}, not {len(values)}."
                )
            self._set(**{name: tuple(values.tolist()) if values.ndim else float(values)})
        if (np.diff(knots) <= 0).any():
            raise ValueError(f"The knots of Piecewise must increase; they are {show(knots)}.")
        self._check_convex(*map(np.array, self._shape()))
        super().__post_init__()

    @staticmethod
    def _check_convex(knots: np.ndarray, linear: np.ndarray, quadratic: np.ndarray) -> None:
        if (quadratic < 0).any():
            raise ValueError("Piecewise is not convex: every entry of quadratic must be at least 0.")
        left, right = linear[:-1] + 2 * quadratic[:-1] * knots, linear[1:] + 2 * quadratic[1:] * knots
        falls = left - right > 1e-12 * (abs(left) + abs(linear[:-1]) + abs(linear[1:]))
        if falls.any():
            k = falls.argmax()
            raise ValueError(
                f"Piecewise is not convex: at the knot {knots[k]:g} its slope falls from {left[k]:g} to "
                f"{right[k]:g}. The slope, linear + 2 * quadratic * z, must never decrease."
            )

    def _shape(self) -> Shape:
        count = len(self.knots) + 1
        linear, quadratic = (
            a if isinstance(a, tuple) else (a,) * count for a in (self.linear, self.quadratic)
        )
        return self.knots, linear, quadratic
