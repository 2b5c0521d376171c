"""A model in the solver's form: minimise ``coupled(K @ theta + offset) + direct(theta)``."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...compiled.blas import norm
from ...compiled.block import take_columns
from ...model import Model
from ...terms import Function, Prox, Term, Terms
from ...terms.box import Box
from ...terms.rewritable import SMOOTH
from .matrix import Matrix
from .rows import Rows
from .settings import LONG_CHAIN
from .signs import take_in_signs
from .stack import CONSTRAINT, LOSS, PENALTY, Part, Prices, Stack, only

Roled = list[tuple[Term, int]]  # terms, each with its role


class Program:
    """The terms of a model, sorted into two stacks.

    A term that acts on entries of theta themselves, and is the first to claim them, is *direct*: its kinks
    take unknowns out of the Newton system. Every other term, the loss included, is *coupled* through rows
    of K. Theta ends with the terms' auxiliary variables.

    Attributes
    ----------
    column_give, row_give : for each entry of theta and each row of K, the square of a move that changes
        the fitted values by 1 in norm. They make steps and errors free of units.
    row_step, column_step : the same, evened within bundles
    unread : the entries of theta that no row of X reads
    reach : for each row of K, the size beyond which it holds an outlier
    size, full_size : the norm of y and of what constraints force, with outliers pulled in and without
    """

    def __init__(self, model: Model, rows: Rows) -> None:
        loss, (_, penalty, constraints), data = rows.loss, model.terms, model.data
        starts = len(data.norms) + np.cumsum(
            [0, loss.auxiliaries, penalty.auxiliaries, constraints.auxiliaries]
        )
        self.box, self.width = model.box, int(starts[-1])
        self.constants = np.array([loss.constant, penalty.constant, 0.0])
        self.roles = {
            LOSS: list(loss.terms),
            PENALTY: list(_embedded(penalty, np.ones(data.p), starts[1], self.width)),
            CONSTRAINT: list(_embedded(constraints, 1 / data.unit, starts[2], self.width)),
        }
        bounds = np.full((2, self.width), [[-np.inf], [np.inf]])
        bounds[:, : len(data.norms)] = self.box
        if any(_is_chain(t.function, t.matrix) for t in self.roles[PENALTY] + self.roles[CONSTRAINT]):
            for role in (LOSS, PENALTY) if data.signal else (PENALTY,):  # copies of X would cost more
                self.roles[role] = [kinked for term in self.roles[role] for kinked in _as_kinks(term)]
        elif not bounds.all():  # beside a chain, the interior-point method must see the bounds as kinks
            first = {
                id(term) for term, _ in _sort([(t, PENALTY) for t in self.roles[PENALTY]], self.width)[0]
            }
            self.roles[PENALTY] = [
                take_in_signs(term, bounds) if id(term) in first else term for term in self.roles[PENALTY]
            ]
        losses = self.roles[LOSS]
        terms = [(term, PENALTY) for term in self.roles[PENALTY]]
        terms += [(term, CONSTRAINT) for term in [*_bounds(*bounds), *self.roles[CONSTRAINT]]]
        direct, others = _sort(terms, self.width)

        bands = [*map(rows.band, losses), *((term.matrix, 1.0) for term, _ in others)]
        self.matrix = Matrix(bands, self.width, len(losses))
        zero = np.zeros(self.width)
        self.offset = np.concatenate(
            [*map(rows.offset, losses), *(term.argument(zero) for term, _ in others)]
        )
        places = np.arange(self.matrix.height)
        coupled = [(term, LOSS) for term in losses] + others
        entries = (places[band.rows] for band in self.matrix.bands)
        self.coupled = Stack([Part(t.function, next(entries), role) for t, role in coupled], len(places))
        self.direct = Stack(
            [Part(t.function, t.matrix.indices.astype(np.int64), role) for t, role in direct], self.width
        )
        self._order = [id(term) for term, _ in coupled + direct]
        self.in_loss = self.coupled.mask(LOSS)

        self.unread = np.pad(data.norms, (0, self.width - len(data.norms))) == 0
        self.row_give, self.column_give = _gives(
            self.matrix, np.concatenate([*map(rows.give, losses)]), data.norms, data.p
        )
        self.row_step, self.column_step = (
            self.coupled.evened(self.row_give),
            self.direct.evened(self.column_give),
        )
        self.column_unit = np.sqrt(self.column_give)
        self.leverage = np.sqrt(self.matrix.squared_times(self.column_give))  # bounds K @ theta, row by row
        self.reach = np.where(self.in_loss, rows.reach * np.sqrt(self.row_give * rows.weight.max()), np.inf)
        self.forced_size = forced = self._forced_size()
        self.size = norm(np.clip(self.offset, -self.reach, self.reach), 1 / self.row_give) + forced or 1.0
        self.full_size = norm(self.offset, 1 / self.row_give) + forced or 1.0

    def _forced_size(self) -> float:
        """How far bounds and constraints are from letting theta be 0."""
        rows = self.coupled.prox(self.offset, self.row_step, only(CONSTRAINT)).z - self.offset
        columns = self.direct.prox(np.zeros(self.width), self.column_step, only(CONSTRAINT)).z
        return norm(rows, 1 / self.row_give) + norm(columns, 1 / self.column_give)

    @cached_property
    def held_at_zero(self) -> np.ndarray:
        """The entries of theta that have a kink or a bound of a direct term at 0."""
        at = self.direct.prox(np.zeros(self.width), self.column_step, (1.0, 1.0, 1.0))
        return np.isinf(at.stiffness) & (at.z == 0)

    @cached_property
    def smooth_rows(self) -> np.ndarray:
        """The rows of K whose terms have no kink."""
        smooth = [part.function.precedence == SMOOTH for part in self.coupled.parts]
        return np.repeat(smooth, [len(part.entries) for part in self.coupled.parts])

    def has_chain(self, prices: Prices) -> bool:
        """Whether there is a job for the interior-point method, which settles all simple kinks at once."""
        terms = zip(self.coupled.parts, self.matrix.bands, strict=True)
        return any(
            p.role != LOSS and prices[p.role] and _is_chain(p.function, band.matrix) for p, band in terms
        )

    def arguments(self, theta: np.ndarray) -> np.ndarray:
        """Of the coupled terms."""
        return self.matrix.times(theta) + self.offset

    def values(self, z: np.ndarray, theta: np.ndarray, prices: Prices) -> np.ndarray:
        """`Stack.values` of the coupled terms at z and the direct terms at theta."""
        return self.coupled.values(z, prices) + self.direct.values(theta, prices)

    def restricted(self, chosen: np.ndarray, rows: np.ndarray) -> Program:
        """The program on these entries of theta, with the others held at 0, and on these rows of K.

        What the masks leave out must be idle: see `Stack.needed`.
        """
        part, bands = copy.copy(self), []
        for matrix, sign, own, *_ in self.matrix.bands:
            if rows[own].any():
                matrix = matrix if rows[own].all() else matrix[rows[own]]
                bands.append((take_columns(matrix, chosen[: matrix.shape[1]].nonzero()[0]), sign))
        part.width, part.direct = int(chosen.sum()), self.direct.restricted(chosen)
        part.matrix, part.coupled = (
            Matrix(bands, part.width, self.matrix.losses),
            self.coupled.restricted(rows),
        )
        for name in "column_give", "column_step", "unread":
            setattr(part, name, getattr(self, name)[chosen])
        for name in "offset", "in_loss", "smooth_rows", "row_give", "row_step", "leverage", "reach":
            setattr(part, name, getattr(self, name)[rows])
        return part

    def tangent(self) -> Program | None:
        """The program with each penalty term's `tangent`; None if that changes none, or leaves no kink."""
        stacks = self.coupled, self.direct
        old = [part.function for stack in stacks for part in stack.parts if part.role == PENALTY]
        new = [function.tangent() for function in old]
        if all(map(operator.is_, old, new)) or all(function.precedence == SMOOTH for function in new):
            return None
        flat, functions = copy.copy(self), iter(new)
        flat.coupled, flat.direct = (
            Stack([p._replace(function=next(functions)) if p.role == PENALTY else p for p in s.parts], s.size)
            for s in stacks
        )
        return flat

    def answers(self, role: int, rows: Prox, columns: Prox) -> list[tuple[np.ndarray, float]]:
        """The subgradient and the scale of each of a role's terms, in their own order."""
        found = [
            (answer.v[part.entries], float(scale))
            for stack, answer in ((self.coupled, rows), (self.direct, columns))
            for part, scale in zip(stack.parts, answer.scale, strict=True)
        ]
        return [found[self._order.index(id(term))] for term in self.roles[role]]


def _embedded(terms: Terms, factors: np.ndarray, start: int, width: int) -> Iterator[Term]:
    """Terms of ``factors * coef`` and of auxiliaries, as terms of theta, where those begin at ``start``."""
    if terms.terms:
        columns = np.append(np.arange(len(factors)), start + np.arange(terms.auxiliaries))
        embedding = _picking(columns, width, np.append(factors, np.ones(terms.auxiliaries)))
        for term in terms.terms:
            yield term._replace(matrix=embedding if term.matrix is None else term.matrix @ embedding)


def _is_chain(function: Function, matrix: Any) -> bool:
    """Whether a term is long, mixes entries of theta and has simple kinks."""
    kink = function.kink if LONG_CHAIN < matrix.shape[0] < matrix.size else None
    return kink is not None and bool(((kink[1] < kink[2]) & np.isfinite(kink[1:]).any(axis=0)).any())


def _as_kinks(term: Term) -> list[Term]:
    kinks = term.function.as_kinks() if term.offset is None else None
    if not kinks or term.matrix is None:
        return kinks or [term]
    return [kink._replace(matrix=kink.matrix @ term.matrix) for kink in kinks]


def _bounds(lower: np.ndarray, upper: np.ndarray) -> Iterator[Term]:
    bounded = (np.isfinite(lower) | np.isfinite(upper)).nonzero()[0]
    if bounded.size:
        yield Term(Box(lower[bounded], upper[bounded]), _picking(bounded, len(lower), np.ones(len(bounded))))


def _picking(columns: np.ndarray, width: int, values: np.ndarray) -> Any:
    return sparse.csr_array((values, columns, np.arange(len(columns) + 1)), (len(columns), width))


def _sort(terms: Roled, width: int) -> tuple[Roled, Roled]:
    """The direct terms, and the others."""
    direct, others, taken = [], [], np.zeros(width, bool)
    for term, role in terms:
        _, matrix, offset = term
        picks = sparse.issparse(matrix) and (np.diff(matrix.indptr) == 1).all() and (matrix.data == 1).all()
        if picks and offset is None and np.bincount(matrix.indices, 1 + taken[matrix.indices]).max() == 1:
            direct.append((term, role))
            taken[matrix.indices] = True
        else:
            others.append((term, role))
    return direct, others


def _gives(matrix: Matrix, of_loss: np.ndarray, norms: np.ndarray, p: int) -> tuple[np.ndarray, np.ndarray]:
    """The data fix the units of residuals and coefficients. Other rows take theirs from their columns, and
    a variable that the data do not see takes its own from the rows that it is in.

    One that nothing links to the data is taken for a typical coefficient, and its rows follow it.
    """
    rows, columns = np.zeros(matrix.height), np.zeros(matrix.width)
    rows[: len(of_loss)], columns[: len(norms)] = of_loss, _inverse(norms)
    typical = np.median(columns[:p][norms[:p] > 0]) if norms[:p].any() else 1.0
    while True:
        rows = np.where(rows > 0, rows, matrix.squared_times(columns))
        if columns.all():
            return np.where(rows > 0, rows, 1.0), columns
        linked = _inverse(matrix.squared_transposed_times(_inverse(rows))) * (columns == 0)
        columns = np.where(columns > 0, columns, linked if linked.any() else typical)


def _inverse(x: np.ndarray) -> np.ndarray:
    return 1 / np.where(x > 0, x, np.inf)
