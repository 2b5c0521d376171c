"""A recipe, learnt from the rows that are fitted, and the columns that it makes of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..limits import MOST_COLUMNS, require_at_most
from .arrays import as_array, refuse_duplicates
from .centring import centre_terms
from .columns import Columns
from .expressions import Scope
from .formulas import Expression, column_of, columns_in, substitute
from .missing import Kept
from .quantiles import weighted_median
from .recipe import Recipe, Variable, compute, filled, level_names
from .series import Column, Factor, gaps
from .tables import Table
from .weights import written_out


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
    intercept: bool = True,
) -> tuple[Any, Columns]:
    """The matrix of these terms on a table of the kept rows, and its columns, which hold the recipe."""
    columns, weight = table.columns, kept.weight if kept.counts is None else kept.weight * kept.counts
    fills = tuple(
        _median(column, weight) if missing == "fill" and kind == "numbers" else None
        for column, kind in zip(columns, table.kinds, strict=True)
    )
    scope = make_scope(filled(columns, fills), table.names, kept)
    expressions = dict.fromkeys(expression for term in terms for expression in term)
    learnt = {expression: _variable(expression, columns, scope, weight) for expression in expressions}
    values = dict(learnt.values())
    products = [[learnt[expression][0] for expression in term] for term in terms]
    total = sum(math.prod(len(variable.names) for variable in term) for term in products)
    require_at_most(MOST_COLUMNS, total, "The number of columns, with a column for each level,")
    centres: dict[str, float] = {}
    if formula is not None:
        products, centres = centre_terms(
            products, intercept, lambda code: _median(scope.evaluate(code, code), weight)
        )
    variables = tuple(dict.fromkeys(variable for term in products for variable in term))
    place = {variable: v for v, variable in enumerate(variables)}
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
        terms=tuple(tuple(place[variable] for variable in term) for term in products),
        flagged=tuple(j for j in sorted(hidden) if missing == "fill" and gaps(columns[j]).size),
        state=scope.state,
        centres=tuple((substitute(code, table.names), centre) for code, centre in centres.items()),
    )
    described = describe(recipe)
    found = [
        values[v] if v in values else compute(v.name, v.code, False, columns, scope)[0] for v in variables
    ]
    return recipe.matrix(found, columns, table.n), described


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


def _median(column: Any, weight: np.ndarray) -> float:
    """The weighted median of the values that are present, or 0 if there are none."""
    values = as_array(column).astype(float, copy=False)
    present = ~np.isnan(values) & (weight > 0)
    return float(weighted_median(values[present], weight[present])) if present.any() else 0.0
