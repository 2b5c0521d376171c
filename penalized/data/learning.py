"""A recipe, learnt from the rows that are fitted, and the columns that it makes of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..limits import MOST_COLUMNS, require_at_most
from .arrays import refuse_duplicates
from .columns import Columns
from .expressions import Scope
from .formulas import Expression, column_of, columns_in
from .missing import Kept
from .recipe import Recipe, Variable, compute, filled, level_names
from .rows import weighted_median, written_out
from .series import Column, Factor, as_array, gaps
from .tables import Table


def make_scope(columns: Sequence[Column], names: Sequence[str], kept: Kept) -> Scope:
    """A scope whose knots and centres come from the rows of positive weight, repeated by their counts."""
    rows, weight = written_out(kept.weight, kept.counts, 10)
    sample = None if kept.counts is None and weight.all() else rows[weight > 0]
    return Scope(columns, names, {}, kept.rows, sample)


def learn(
    terms: Sequence[Sequence[Expression]],
    table: Table,
    kept: Kept,
    missing: str,
    formula: str | None = None,
    response: str | None = None,
) -> tuple[Any, Columns]:
    """The matrix of these terms on a table of the kept rows, and its columns, which hold the recipe."""
    columns, weight = table.columns, kept.weight if kept.counts is None else kept.weight * kept.counts
    fills = tuple(
        _median(as_array(column), weight) if missing == "fill" and kind == "numbers" else None
        for column, kind in zip(columns, table.kinds, strict=True)
    )
    scope = make_scope(filled(columns, fills), table.names, kept)
    place = {expression: v for v, expression in enumerate(dict.fromkeys(e for term in terms for e in term))}
    variables, values = zip(*(_variable(e, columns, scope, weight) for e in place), strict=True)
    # A factor shows its gaps as a level. Every other use of a column needs an indicator.
    hidden = {
        j for v in variables if v.levels is None or column_of(v.code) is None for j in columns_in(v.code)
    }
    recipe = Recipe(
        formula=formula,
        response=response,
        missing=missing,
        dropped=kept.dropped,
        inputs=tuple(table.names),
        kinds=tuple(table.kinds),
        fills=fills,
        variables=variables,
        terms=tuple(tuple(place[e] for e in term) for term in terms),
        flagged=tuple(j for j in sorted(hidden) if missing == "fill" and gaps(columns[j]).size),
        state=scope.state,
    )
    widths = [len(variable.names) for variable in variables]
    total = sum(math.prod(widths[v] for v in term) for term in recipe.terms)
    require_at_most(MOST_COLUMNS, total, "The number of columns, with a column for each level,")
    described = describe(recipe)
    return recipe.matrix(values, columns, table.n), described


def describe(recipe: Recipe) -> Columns:
    """The columns that a recipe makes. A term of several columns answers to its name, and is one group."""
    sources: list[str] = []
    levels, terms, p = {}, [], len(recipe.flagged)
    for term in recipe.terms:
        names, first = recipe.names(term), recipe.variables[term[0]]
        p += len(names)
        if len(term) == 1 and first.levels is not None:
            sources.append(first.name)
            levels[first.name] = first.levels
            continue
        sources += names
        if len(term) > 1 or first.suffixes:
            terms.append((":".join(recipe.variables[v].name for v in term), tuple(names)))
    sources += [level_names(recipe.inputs[j], [None])[0] for j in recipe.flagged]
    columns = Columns(p, tuple(sources), levels, tuple(terms), recipe=recipe)
    for names in sources, columns.names:
        refuse_duplicates(names, "X, with its factors and terms coded,")
    return columns


def _variable(
    expression: Expression, columns: Sequence[Column], scope: Scope, weight: np.ndarray
) -> tuple[Variable, Column]:
    name, code, declared = expression
    value, suffixes = compute(name, code, declared, columns, scope)
    if not isinstance(value, Factor):
        return Variable(name, code, suffixes=suffixes), value
    if gaps(value).size:
        value = Factor(value.places_in((*value.levels, None)), (*value.levels, None))
    shares = np.bincount(value.codes, weight, len(value.levels)) / (weight.sum() or 1.0)
    return Variable(name, code, value.levels, tuple(shares.tolist())), value


def _median(values: np.ndarray, weight: np.ndarray) -> float:
    """The weighted median of the values that are present, midway if there are two; 0 if there are none."""
    present = ~np.isnan(values) & (weight > 0)
    values, weight = values[present].astype(float, copy=False), weight[present]
    if not values.size:
        return 0.0
    low = weighted_median(values, weight)
    above = values > low
    tied = above.any() and weight @ above >= weight.sum() / 2 * (1 - 1e-13)
    return float(low + values[above].min()) / 2 if tied else low
