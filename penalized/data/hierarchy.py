"""A formula's columns as straight lines in its variables, and the bends and products that build on them."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from .centring import monomial_of
from .formulas import columns_in
from .recipe import Recipe, Variable


class Hierarchy(NamedTuple):
    """``higher`` tells apart the splines, and the products and powers of inputs that have main effects.

    Their columns have a positive number for each term, and the others 0.
    ``lines`` has a column for each spline: the combination of the fitted columns that is its variable.
    """

    higher: np.ndarray
    lines: np.ndarray


def hierarchy(recipe: Recipe | None, p: int) -> Hierarchy:
    """That of the p columns that a recipe makes. Without a formula, every column stands for itself."""
    higher, lines = np.zeros(p, int), []
    if recipe is None or recipe.formula is None:
        return Hierarchy(higher, np.empty((p, 0)))
    terms = [[recipe.variables[v] for v in term] for term in recipe.terms]
    inputs = [{j for variable in term for j in columns_in(variable.code)} for term in terms]
    is_main = [monomial_of(term).degree < 2 for term in terms]
    main = set().union(*itertools.compress(inputs, is_main))
    edges = itertools.pairwise(np.cumsum([0, *(len(recipe.names(term)) for term in recipe.terms)]))
    for term, own, alone, (start, stop) in zip(terms, inputs, is_main, edges, strict=True):
        if not alone:
            higher[start:stop] = stop * (own <= main)
        elif term[0].code.startswith("poly("):  # its first column is the line
            higher[start + 1 : stop] = stop
        elif (line := _line(term[0], recipe)) is not None:
            higher[start:stop] = stop
            lines.append(np.pad(line, (start, p - stop)))
    return Hierarchy(higher, np.reshape(lines, (-1, p)).T)


def _line(variable: Variable, recipe: Recipe) -> np.ndarray | None:
    """The coefficients of a spline that is its variable less the first knot, if there is such a spline."""
    knots = np.array(recipe.state.get(variable.code, {}).get("knots", ()))
    if variable.code.startswith(("cr(", "cs(")) and len(knots) == len(variable.suffixes):
        return knots - knots[0]  # its coefficients are its values at the knots
    if not variable.code.startswith("bs(") or not len(knots):
        return None
    first, last = int(variable.suffixes[0]), int(variable.suffixes[-1])
    if not (degree := last + 2 - len(knots)):
        return None
    # Greville's abscissae: the means of ``degree`` successive knots.
    return np.convolve(np.pad(knots - knots[0], degree - 1, mode="edge"), [1 / degree] * degree, "valid")[
        first:
    ]
