"""The auxiliary variables of some terms, which a fit does not keep."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import factorized

from ..terms import Terms
from ..terms.affine import Affine
from ..terms.parts import Part
from .matrices import refusal

SETTLED = 1e-8  # a relative move this small is well inside the distance that counts as being on a kink
DAMPING = 1e-8  # on the move of the auxiliaries, some combinations of which no term may read
ROUNDS, STEPS = 100, 50  # the step is tuned after each round


def with_auxiliaries(terms: Terms, z: np.ndarray) -> np.ndarray:
    """z, followed by the auxiliaries at which the terms are least, by the alternating direction method."""
    x = np.append(z, np.zeros(terms.auxiliaries))
    if not terms.auxiliaries:
        return x
    matrix = sparse.csr_array(Affine.stack([Part.of(term).argument for term in terms.terms]).matrix(len(x)))
    reads, fixed = matrix[:, len(z) :], np.concatenate([term.argument(x) for term in terms.terms])
    gram = reads.T @ reads
    solve = factorized((gram + DAMPING * sparse.diags_array(gram.diagonal())).tocsc())
    u, v, size = x[len(z) :], np.zeros(len(fixed)), float(np.abs(fixed).max()) or 1.0
    argument, step = fixed, size
    for _ in range(ROUNDS):
        for _ in range(STEPS):
            near, before = _prox(terms, argument + step * v, step), argument
            u += solve(reads.T @ (near - step * v - argument))
            argument = fixed + reads @ u
            v += (argument - near) / step
        if np.abs([argument - near, argument - before]).max() <= SETTLED * size:
            return x
        step = np.sqrt(step * size / (np.abs(v).max() or size / step))
    raise refusal("need the values of a function's own variables, which did not settle at this fit")


def _prox(terms: Terms, a: np.ndarray, step: float) -> np.ndarray:
    """The proximal points of all the terms, end to end."""
    functions = [term.function for term in terms.terms]
    pieces = np.split(a, np.cumsum([function.size for function in functions])[:-1])
    return np.concatenate([f.split(piece, step).z for f, piece in zip(functions, pieces, strict=True)])
