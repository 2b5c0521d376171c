"""The few terms that lead a fit to half of the rows: the vote that stability selection counts.

Its bound takes every term of noise to be as likely a leader as any other. So the columns are standardised,
and a factor or a group pays for the chances that its many columns give it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..atoms import L1, GroupL2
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
    grouped: bool  # whether the penalty has groups

    @classmethod
    def of(cls, model: Model, trace: Callable[[Model], Tracer]) -> Field:
        data, table, (term, grouped) = model.data, model.penalty_table, _terms(model)
        tracer = trace(model)
        kinked = table is None or kinks(table)[table.knots == 0].any()
        with tracer.threads:
            top = tracer.engine.lam_max() if kinked else None
        null = np.ones(data.p) if top is None else model.seen(tracer.solve(2 * top or 1.0).theta)[: data.p]
        forced = np.bincount(term, null != 0) > 0
        if forced.all() or (grouped and len(forced) == 1):
            raise ValueError(
                f"Stability selection needs a penalty that sets coefficients to 0, and {model.penalty!r} "
                "keeps all the columns in together. Use one such as L1(), Berhu() or GroupL2()."
            )
        lower, upper = (bound[: data.p] for bound in model.box)
        return cls(term, forced, ~forced & (np.bincount(term, (lower < upper) & (data.sd > 0)) > 0), grouped)


def _terms(model: Model) -> tuple[np.ndarray, bool]:
    """Each column's term, from 0, and whether the penalty has groups. Where groups overlap, the last wins."""
    factor, terms = model.data.columns.groups, model.lowered_penalty.explicit
    label = factor.copy()
    for function, argument in (Part.of(term).unwrapped() for term in (terms.terms if terms else ())):
        if isinstance(function, Groups) and argument.entrywise:
            grouped = function.weights[function.labels] > 0
            label[argument.columns[grouped]] = label.max() + 1 + function.labels[grouped]
    first = np.unique(factor, return_index=True)[1]
    return np.unique(label[first][factor], return_inverse=True)[1], bool((label != factor).any())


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
        for lam in (tracer.lam_max or 1.0) * LAMS:
            coef = part.seen(tracer.solve(lam).theta)[: data.p] * (data.sd / data.unit)
            effects = np.sqrt(np.bincount(field.term, coef**2)) * field.running
            if np.count_nonzero(effects) >= size:
                break
    return np.flatnonzero(effects > (1 + TIED) * np.sort(effects)[-size - 1])


def _fair(model: Model, field: Field, size: int) -> Model:
    """The model with a penalty that tells terms apart, and lets noise in equally often at any width."""
    from scipy.special import chdtri

    penalty, table, p = model.penalty, model.penalty_table, model.data.p
    chance, widths, factor = size / field.running.sum(), np.bincount(field.term), model.data.columns.groups
    in_factor = np.bincount(field.term, np.bincount(factor)[factor] > 1) > 0
    dimensions = widths - in_factor  # a factor's columns add up to 1
    if table is not None:
        if table.fitted:  # it lets columns in by the hundred, and keeps the neighbours of a true one in
            penalty = L1(weights=np.where(penalty.dropped(p), np.inf, table.weights))
        # A term enters with the best of its columns.
        hurdles = np.sqrt(chdtri(1, 1 - (1 - chance) ** (1 / dimensions)) / chdtri(1, chance))
        penalty = penalty.weighted(hurdles[field.term] if widths.max() > 1 else np.ones(p))
    elif field.grouped and np.ptp(widths[field.running]):
        # A term enters with its sum of squares, which for noise is nearly a multiple of a chi-square.
        hurdles = np.sqrt(chdtri(dimensions, chance) * widths / dimensions) * ~field.forced
        dropping = 0 * L1(weights=np.where(penalty.dropped(p), np.inf, 0))
        penalty = GroupL2(field.term, weights=hurdles) + dropping
    return replace(model, penalty=penalty)
