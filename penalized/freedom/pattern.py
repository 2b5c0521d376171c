"""The groups, clusters and knots of a solution, read from the faces of its penalty and constraints."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..model import Model
from ..terms.groups import Groups
from ..terms.parts import Part
from ..terms.rewritable import KINKED
from .faces import Face, Faces
from .matrices import SINGULAR
from .springs import Springs, contract


class Pattern(NamedTuple):
    """What a fit does to several coefficients together."""

    groups: tuple[int, int]  # how many are non-zero, and how many there are
    grouped: np.ndarray  # (p,) in a non-zero group, with others
    cluster: np.ndarray  # (p,) a number that tied coefficients share; -1 for one that is held at 0 or a bound
    knots: np.ndarray | None  # (p,) in the middle of a non-zero difference; None if none is penalised

    @property
    def clustered(self) -> np.ndarray:
        """(p,) whether each coefficient is tied to another."""
        return (self.cluster >= 0) & (np.bincount(self.cluster + 1)[self.cluster + 1] > 1)


def find_pattern(model: Model, theta: np.ndarray, residuals: np.ndarray, lam: float) -> Pattern:
    finder, p = Faces(model), model.data.p
    faces: list[Face] = []
    with suppress(ValueError):  # where there is no df for lack of faces, the rest is still shown
        faces += finder.of_penalty(theta, residuals, lam)
        faces += finder.of_constraints(theta)
    return Pattern(*_groups(faces, p), _clusters(faces, p), _knots(faces, p))


def _groups(faces: Sequence[Face], p: int) -> tuple[tuple[int, int], np.ndarray]:
    kept, total, grouped = 0, 0, np.zeros(p, bool)
    for term, at in faces:
        function, argument = Part.of(term).unwrapped()
        if isinstance(function, Groups) and (count := np.count_nonzero(function.weights)) > 1:
            labels, moving = function.labels, at.slide != 0
            kept, total = kept + len(np.unique(labels[moving])), total + int(count)
            shared = moving & (np.bincount(labels)[labels] > 1) & (argument.counts == 1)
            columns = argument.take(shared).columns
            grouped[columns[columns < p]] = True
    return (kept, total), grouped


def _clusters(faces: Sequence[Face], p: int) -> np.ndarray:
    springs = Springs.of(faces, sparse.eye_array(p, format="csr"))
    kinks = springs.rows[np.isinf(springs.stiffness)]
    members, cluster = contract(kinks, np.zeros(kinks.shape[1], bool))[0][:p].tocoo(), np.full(p, -1)
    cluster[members.row] = members.col
    return cluster


def _knots(faces: Sequence[Face], p: int) -> np.ndarray | None:
    """A difference of order 2 or more is a row that reads three or more neighbours, and sums to 0."""
    found = []
    for term, at in faces:
        function, argument = Part.of(term)
        if function.precedence == KINKED and argument.counts.min() >= 3 and argument.columns.max() < p:
            starts, counts = argument.starts, argument.counts
            first, last = argument.columns[starts], argument.columns[starts + counts - 1]
            sums, sizes = (np.add.reduceat(v, starts) for v in (argument.values, np.abs(argument.values)))
            chained = len(first) > 1 and (np.diff(first) > 0).all() and (last - first == counts - 1).all()
            if chained and (np.abs(sums) <= SINGULAR * sizes).all():
                found.append(((first + last + 1) // 2)[np.isfinite(at.stiffness)])
    return np.bincount(np.concatenate(found), minlength=p) > 0 if found else None
