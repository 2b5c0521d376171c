"""Breiman's non-negative garotte, as a weighted lasso with fixed signs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .atoms import L1, L2, Atom, read_atom
from .data import Data, per_column, read_rows, written_out
from .data.outline import Outline
from .least_squares import DEPENDENT, triangulate, varying
from .model import Model
from .path import Tracer
from .problem import Problem, read_loss
from .results import Fit
from .spelling import simplify, square_weights

_SQUARES = L2()
_Source = Fit | Callable[..., Any] | np.ndarray | None


def garotte(
    X: Any,
    y: Any,
    initial: Any = None,
    *,
    loss: Atom = _SQUARES,
    sample_weight: Any = None,
    counts: Any = None,
    fit_intercept: bool = True,
) -> Problem:
    """Shrink an initial fit b, coefficient by coefficient (Breiman 1995): minimise

        loss(y - intercept - X @ (c * b)) + lam * sum(c)    over c >= 0.

    The fits report ``coef = c * b``, and ``solve(bound=t)`` imposes ``sum(c) <= t``.

    Parameters
    ----------
    X, y, loss, sample_weight, counts, fit_intercept : see `Problem`
    initial : optional
        A column whose initial coefficient is 0 is dropped. All but fixed coefficients are refitted in each
        fold of a cross-validation and each draw of a bootstrap.

        - None: least squares. With collinear columns, the fit of least standardised norm.
        - A `Fit`. One made on these rows is refitted at its lam; one made on other data is fixed.
        - A function of ``(X, y)``, and of ``sample_weight`` if there are weights, that returns a `Fit` or
          coefficients. It is given arrays, with categorical columns coded and rows repeated by ``counts``.
        - Fixed coefficients: (p,), or a mapping from column names in which the others are 0.

    Returns
    -------
    Problem
        Its ``model.initial`` is b.

    Examples
    --------
    >>> import penalized as pz
    >>> problem = pz.garotte(*pz.load_diabetes())
    >>> fit = problem.solve(bound=3.0)
    >>> round(float((fit.coef / problem.model.initial).sum()), 6)
    3.0
    """
    loss, data = read_loss(
        read_atom(loss, "loss"), read_rows(X, y, sample_weight, counts), fit_intercept, False
    )
    if isinstance(initial, Fit):
        own = initial.model.data
        same_rows = not isinstance(own, Outline) and np.array_equal(own.user_y(), data.user_y())
        initial = initial if same_rows else _coefficients(initial, data)
    elif initial is None:
        _require_enough_rows(data)
    elif not callable(initial):
        initial = _coefficients(initial, data)
    model = _build(data, simplify(loss, data.n), initial)
    model.check()
    return Problem.from_model(model)


@dataclass(frozen=True, eq=False, kw_only=True)
class GarotteModel(Model):
    """A model whose penalty and signs come from an initial fit, which ``source`` can redo on other rows."""

    initial: np.ndarray
    source: _Source

    def take(self, rows: np.ndarray, counts: np.ndarray | None = None) -> Model:
        data, source = self.data.take(rows, counts), self.source
        if isinstance(source, Fit):
            # The initial fit has counts of its own, which change in proportion to these.
            before = np.maximum(self.data.repeats[rows], 1)
            own = None if counts is None else source.model.data.repeats[rows] * counts / before
            source = _refit(source, source.model.take(rows, own))
        return _build(data, self.loss.take(rows), source)

    @property
    def df_caveat(self) -> str | None:
        fixed = isinstance(self.source, np.ndarray)
        return None if fixed or self._by_least_squares else "with the initial fit taken as fixed"

    @property
    def _by_least_squares(self) -> bool:
        return self.source is None and square_weights(self.lowered_loss) is not None

    def adaptive_df(self, thetas: np.ndarray, lams: np.ndarray) -> np.ndarray:
        """The degrees of freedom that the fits gain because the initial least-squares fit moves with y.

        Let the loss be g(RSS), G the Gram matrix and ``P = pinv(G) G``. On the active columns A,
        ``X_A'r = k / b`` with ``k = lam / (2 g')``, so the divergence gains
        ``k * trace(inv(H) diag(1 / b**2) P_A)``, where ``H = G_A + 2 g'' / g' * (k / b) (k / b)'``.
        """
        from .freedom import residuals_of
        from .selection import Loss

        extra, data = np.zeros(len(lams)), self.data
        if not self._by_least_squares:
            return extra
        residuals = residuals_of(data.design, data.y, thetas)
        rss = np.einsum("ki,ki,i->k", residuals, residuals, data.weight)
        first, second = Loss(self.loss, data.weight, data.spread).stretched(residuals)
        moving = (first > 0) & (rss > 0)
        first, rss = np.where(moving, first, 1.0), np.where(moving, rss, 1.0)
        k = moving * lams * rss / first
        bend = (second / first - 1) / rss * k**2
        triangle = triangulate(data)
        projection = np.linalg.pinv(triangle.X, DEPENDENT) @ triangle.X
        supports, which = np.unique(thetas[:, : data.p] != 0, axis=0, return_inverse=True)
        for number, active in enumerate(supports):
            root = np.linalg.pinv(triangle.X[:, active], DEPENDENT)
            b, inverse, here = (
                self.initial[active] * triangle.norms[active],
                root @ root.T,
                which.ravel() == number,
            )
            pull, u = projection[np.ix_(active, active)] / b**2, inverse @ (1 / b)
            # Sherman and Morrison's formula for inv(H).
            shrink = bend[here] / np.maximum(1 + bend[here] * (u @ (1 / b)), DEPENDENT)
            extra[here] = np.sum(inverse * pull) - shrink * (u @ pull @ u)
        return k * extra


def _build(data: Data, loss: Atom, source: _Source) -> GarotteModel:
    found = _least_squares(data) if source is None else source
    if callable(found):
        rows, weight = written_out(data.weight, data.counts, data.p)
        weights = {} if (weight == 1).all() else {"sample_weight": weight.copy()}
        found = found(data.user_X()[rows], data.user_y()[rows], **weights)
    b = _coefficients(found, data)
    with np.errstate(divide="ignore", over="ignore"):
        penalty = L1(weights=1 / np.abs(b))
    lower, upper = np.where(b < 0, -np.inf, 0.0), np.where(b > 0, np.inf, 0.0)
    return GarotteModel(data, loss, penalty, lower, upper, initial=b, source=source)


def _coefficients(initial: Any, data: Data) -> np.ndarray:
    if initial is None:
        raise TypeError("The function given as initial returned None. Return coefficients or a Fit.")
    if isinstance(initial, Fit):
        by_name = initial.model.data.columns.named and data.columns.named
        initial = dict(zip(initial.names, initial.coef, strict=True)) if by_name else initial.coef
    b = per_column(initial, data.columns, "initial", 0.0)
    if not np.isfinite(b).all():
        raise ValueError("initial has an infinite coefficient. Give finite ones; 0 drops a column.")
    return b


def _require_enough_rows(data: Data) -> None:
    columns, rows = np.count_nonzero(varying(data)), np.count_nonzero(data.weight)
    if columns + data.fit_intercept > rows:
        raise ValueError(
            f"The garotte starts from least squares, which is not unique with {columns:,} columns and "
            f"{rows:,} rows to fit. Pass a ridge fit: initial=pz.Problem(X, y, pz.L2(), pz.L2(), "
            'standardize=True).select("gcv").fit.'
        )


def _least_squares(data: Data) -> np.ndarray:
    triangle = triangulate(data)
    b = triangle.solve(np.flatnonzero(varying(data)), DEPENDENT)[: data.p]
    # The sign of a coefficient that is 0 but for rounding means nothing.
    b[np.abs(b) <= 1e-14 * np.linalg.norm(triangle.y) / triangle.norms] = 0.0
    return b


def _refit(fit: Fit, part: Model) -> Fit:
    """The fit on some of its rows."""
    from .selection import lam_share

    return Tracer(part, progress=False).solve(fit.lam * lam_share(part, fit.model))
