"""Factors and splines as differences from a reference level.

A fit keeps a column for every level, so that the penalty favours none. Those columns add up to the intercept,
or to the term's margin, and only their differences are identified. Leaving the reference columns out keeps
the span, and turns each other coefficient into such a difference.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data import Data, dense_columns
from ..data.recipe import Variable

FEWEST = 5  # observations of a reference level, on which all of the factor's intervals lean


class Coding(NamedTuple):
    """How the p columns are reported."""

    names: list[str]  # such as "Diet[2] - Diet[1]"
    reference: np.ndarray  # (p,) whether a column is left out
    terms: dict[str, np.ndarray]  # the columns of each factor, spline and interaction
    levels: list[str]  # the reference of each variable that has one


class _Term(NamedTuple):
    variables: list[Variable]  # from the one that varies slowest in the columns
    written: list[str]  # their names, in the formula's order
    columns: np.ndarray


def code(data: Data, tied: np.ndarray) -> Coding:
    """Choose the reference levels. A term with a column that is ``tied`` by a constraint gets none."""
    names, reference, terms = data.columns.names, np.zeros(data.p, bool), list(_terms(data))
    factors = {name: np.array(places) for name, places in data.columns.factors.items()}
    free = [term for term in terms if not tied[term.columns].any()]
    margins = {frozenset(names) for names in [term.written for term in free] + [[]] * data.fit_intercept}
    bases = {
        term.written[0]: level
        for term in free
        if len(term.variables) == 1 and (level := _reference_level(data, term)) is not None
    }
    levels = {}
    for term in free:
        own = {}
        for variable in term.variables:
            base = bases.get(variable.name, None if variable.levels is None else 0)
            if base is not None and frozenset(term.written) - {variable.name} in margins:
                own[variable.name], levels[variable.name] = base, variable.names[base]
        if own:
            for j, name in zip(term.columns, _differences(term, own), strict=True):
                names[j], reference[j] = name or names[j], name is None
        if len(term.written) == 1 and term.written[0] in bases:  # it spans a constant for those that follow
            margins.add(frozenset())
    return Coding(names, reference, factors, list(levels.values()))


def _terms(data: Data) -> Iterator[_Term]:
    columns, first = data.columns, 0
    if (recipe := columns.recipe) is None:
        factors = columns.factors
        for name, levels in columns.levels.items():
            yield _Term([Variable(name, "", levels)], [name], np.array(factors[name]))
        return
    for term in recipe.terms:
        variables = [recipe.variables[v] for v in recipe._order(term)]
        width = math.prod(len(variable.names) for variable in variables)
        yield _Term(variables, [recipe.variables[v].name for v in term], first + np.arange(width))
        first += width


def _reference_level(data: Data, term: _Term) -> int | None:
    """The first level, or the commonest if the first is rare. None unless the columns add up to 1."""
    variable, columns = term.variables[0], term.columns
    unit, shift = data.unit[columns], data.shift[columns]
    if variable.levels is None:
        if not variable.suffixes:
            return None
        return 0 if np.allclose(dense_columns(data.design, columns) @ unit + shift.sum(), 1.0) else None
    counts = np.rint(data.repeats @ data.design[:, columns] * unit + data.observations * shift)
    return 0 if counts[0] >= FEWEST else int(counts.argmax())


def _differences(term: _Term, bases: dict[str, int]) -> Iterator[str | None]:
    """What each column's coefficient becomes; None for those that are left out."""
    shape = "({} - {})" if len(term.variables) > 1 else "{} - {}"
    choices = []
    for variable in term.variables:
        names = variable.names
        if variable.name in bases:
            base = names[bases[variable.name]]
            names = [shape.format(name, base) if name != base else "" for name in names]
        choices.append(names)
    order = [[variable.name for variable in term.variables].index(name) for name in term.written]
    for parts in itertools.product(*choices):
        yield ":".join(parts[k] for k in order) if all(parts) else None
