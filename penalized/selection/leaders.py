"""The few terms that lead a fit to half of the rows: the vote that stability selection counts.

Its bound takes every term of noise to be as likely a leader as any other. So the columns are standardised,
and a factor pays for the chances that its many levels give it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..atoms import L1
from ..model import Model
from ..path import Tracer
from ..terms.groups import Groups
from ..terms.parts import Part
from ..terms.table import kinks
from .candidates import owns_penalty

LAMS = 0.85 ** np.arange(1, 58)  # as shares of lam_max, down to 1e-4
TIED = 1e-6  # a relative difference between effects that does not rank them


class Field(NamedTuple):
    """The terms that compete. A term is a column, or the columns of a factor, a spline or a group."""

    term: np.ndarray  # (p,) the term of each column
    forced: np.ndarray  # by term: in the model at any lam
    running: np.ndarray  # by term: free to enter

    @classmethod
    def of(cls, model: Model, trace: Callable[[Model], Tracer]) -> Field:
        data, table, term = model.data, model.penalty_table, _terms(model)
        tracer = trace(model)
        kinked = table is None or kinks(table)[table.knots == 0].any()
        with tracer.threads:
            top = tracer.engine.lam_max() if kinked else None
        null = np.ones(data.p) if top is None else model.seen(tracer.solve(2 * top or 1.0).theta)[: data.p]
        forced = np.bincount(term, null != 0) > 0
        if forced.all():
            raise ValueError(
                f"Stability selection needs a penalty that sets coefficients to 0, and {model.penalty!r} "
                "leaves every term in at any lam. Use one such as L1(), Berhu() or GroupL2()."
            )
        lower, upper = (bound[: data.p] for bound in model.box)
        return cls(term, forced, ~forced & (np.bincount(term, (lower < upper) & (data.sd > 0)) > 0))


def _terms(model: Model) -> np.ndarray:
    """A number from 0 for each column, shared within a factor or a group. Where groups overlap, one wins."""
    factor, terms = model.data.columns.groups, model.lowered_penalty.explicit
    label = factor.copy()
    for function, argument in (Part.of(term).unwrapped() for term in (terms.terms if terms else ())):
        if isinstance(function, Groups) and argument.entrywise:
            grouped = function.weights[function.labels] > 0
            label[argument.columns[grouped]] = label.max() + 1 + function.labels[grouped]
    first = np.unique(factor, return_index=True)[1]
    return np.unique(label[first][factor], return_inverse=True)[1]


def leaders(
    model: Model,
    rows: np.ndarray,
    counts: np.ndarray | None,
    field: Field,
    size: int,
    trace: Callable[[Model], Tracer],
) -> np.ndarray:
    """The ``size`` terms of largest effect on these rows, at the first lam that lets so many in."""
    if not owns_penalty(model):  # the garotte has no units to take out
        model = replace(model, data=replace(model.data, standardize=True))
    part = _fair(model.take(rows, counts), field, size)
    tracer, data = trace(part), part.data
    with tracer.threads:
        for lam in tracer.lam_max * LAMS:
            coef = part.seen(tracer.solve(lam).theta)[: data.p] * (data.sd / data.unit)
            effects = np.sqrt(np.bincount(field.term, coef**2)) * field.running
            if np.count_nonzero(effects) >= size:
                break
    return np.flatnonzero(effects > (1 + TIED) * np.sort(effects)[-size - 1])


def _fair(model: Model, field: Field, size: int) -> Model:
    """The model with a separable penalty made fit to tell terms apart."""
    if (table := model.penalty_table) is None:
        return model
    penalty = model.penalty
    if table.fitted:
        # Berhu's scale lets columns in by the hundred, and its squares keep the neighbours of a true one in.
        penalty = L1(weights=np.where(penalty.dropped(table.size), np.inf, table.weights))
    # The best of k columns of noise must get in no more often than a single one. Two levels are one chance.
    widths, which = np.unique(np.bincount(field.term), return_inverse=True)
    chances = 1 - (1 - size / field.running.sum()) ** (1 / np.append(1, np.where(widths > 2, widths, 1)))
    hurdles = np.array([-NormalDist().inv_cdf(chance / 2) for chance in chances])
    return replace(model, penalty=penalty.weighted((hurdles[1:] / hurdles[0])[which][field.term]))
