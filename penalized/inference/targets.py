"""The lines of a table of intervals: coefficients, differences between levels, and users' contrasts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data import Data, per_column
from .coding import Coding

INTERCEPT = "(intercept)"


class Targets(NamedTuple):
    """m linear functions of the coefficients and the intercept."""

    names: list[str]
    columns: np.ndarray  # (m,) the column that each stands for; p for the intercept, -1 for a contrast
    matrix: Any  # (m, len(theta)), sparse: each is ``matrix @ theta + offset``
    offset: np.ndarray
    blocks: dict[str, np.ndarray]  # the targets that each joint test covers


def choose_targets(data: Data, coding: Coding, terms: Any, contrasts: Any) -> Targets:
    """The ``terms``, then the ``contrasts``. With neither, the intercept and every coefficient."""
    p, size = data.p, len(data.norms)
    if terms is not None:
        columns = _named_columns(data, coding, terms)
    elif contrasts is None:
        columns = np.append(np.arange(p, size), np.flatnonzero(~coding.reference))
    else:
        columns = np.empty(0, int)
    labels, weights = _read_contrasts(data, {} if contrasts is None else contrasts)
    names = [coding.names[j] if j < p else INTERCEPT for j in columns.tolist()] + labels
    place = np.full(size, -1)
    place[columns] = np.arange(len(columns))
    blocks = {name: place[own[~coding.reference[own]]] for name, own in coding.terms.items()}
    blocks = {name: own for name, own in blocks.items() if len(own) > 1 and own.min() >= 0}
    if not names:
        raise ValueError("terms and contrasts name nothing. Leave them out to get every coefficient.")
    if taken := set(labels).intersection([*names[: len(columns)], *blocks]):
        raise ValueError(f"The contrast {taken.pop()!r} has the name of another line. Rename it.")
    matrix, offset = _on_theta(data, coding, columns, weights)
    return Targets(names, np.append(columns, [-1] * len(labels)).astype(int), matrix, offset, blocks)


def _on_theta(data: Data, coding: Coding, columns: np.ndarray, weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """The matrix and offset that give these columns, then these contrasts, in the data's units."""
    line, column = weights.nonzero()
    value = np.append(np.ones(len(columns)), weights[line, column])
    line, column = np.append(np.arange(len(columns)), len(columns) + line), np.append(columns, column)
    level, shape = column == data.p, (len(columns) + len(weights), len(data.norms))
    offset = np.bincount(line, value * level * data.y_shift, shape[0])
    # The intercept is that of the columns before they were centred.
    centred = np.flatnonzero(data.shift * ~coding.reference)
    line = np.append(line, line[level].repeat(len(centred)))
    value = np.append(value, np.outer(value[level], -data.shift[centred]))
    column = np.append(column, np.tile(centred, level.sum()))
    return sparse.csr_array((value / np.append(data.unit, 1.0)[column], (line, column)), shape), offset


def _named_columns(data: Data, coding: Coding, terms: Any) -> np.ndarray:
    """A factor's name stands for all of its differences, and a level's for its own."""
    keys = list(terms) if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]
    known = {name: j for j, name in enumerate(coding.names) if " - " in name}
    known |= {INTERCEPT: data.p} if data.fit_intercept else {}
    others = [key for key in keys if str(key) not in known]
    members = iter(data.columns.members([[key] for key in others], "terms"))
    columns = []
    for key in keys:
        own = [known[str(key)]] if str(key) in known else next(members)
        if str(key) not in known and not 0 <= min(own) <= max(own) < data.p:
            raise ValueError(f"terms lists {key}, but the positions of the columns are 0 to {data.p - 1}.")
        if not (kept := [j for j in own if j == data.p or not coding.reference[j]]):
            raise ValueError(
                f"terms names {key!r}, which is a reference level. Name its factor, or give contrasts."
            )
        columns += kept
    return np.array(list(dict.fromkeys(columns)), int)


def _read_contrasts(data: Data, contrasts: Any) -> tuple[list[str], np.ndarray]:
    """Their names, and their weights on the coefficients and then the intercept."""
    example = 'as in contrasts={"a - b": {"a": 1, "b": -1}}'
    if not isinstance(contrasts, Mapping):
        raise TypeError(f"contrasts must map a name for each to its weights, {example}.")
    if contrasts and all(np.isscalar(weights) for weights in contrasts.values()):  # just one, with no name
        contrasts = {"contrast": contrasts}
    rows = np.zeros((len(contrasts), len(data.norms)))
    for row, (name, weights) in zip(rows, contrasts.items(), strict=True):
        if weights is None or np.isscalar(weights):
            raise TypeError(f"The contrast {name!r} must give weights by name, {example}.")
        if isinstance(weights, Mapping) and data.fit_intercept and INTERCEPT in weights:
            weights = dict(weights)
            row[-1] = weights.pop(INTERCEPT)
        row[: data.p] = per_column(weights, data.columns, f"The contrast {name!r}", 0.0)
        if not (np.isfinite(row).all() and row.any()):
            raise ValueError(f"The weights of the contrast {name!r} must be finite, and not all 0.")
    return list(map(str, contrasts)), rows
