"""The loop over rows that takes each leave-one-out step through the knots it crosses: see `tableau`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..compiled.compile import inner, kernel

MOST_SWEEPS = 60
SETTLED = 2e-3  # a sweep that moves the row's residual by less than this share of its step is the last


class Pieces(NamedTuple):
    """m functions. Between knots j and j + 1, the k-th has the slope ``slopes + curvatures * z`` at k, j."""

    knots: np.ndarray  # (m, K + 2); the first and the last are bounds, or infinite
    slopes: np.ndarray  # (m, K + 1)
    curvatures: np.ndarray  # (m, K + 1)


class Entries(NamedTuple):
    """Their arguments at the fit to all rows. Each is (m,)."""

    z: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    pinned: np.ndarray  # on a kink or a bound
    low: np.ndarray  # with outputs from `low` to `high`, an entry stays on its face
    high: np.ndarray


@kernel
def follow(
    tableau: np.ndarray, pieces: Pieces, at: Entries, kept: np.ndarray, inputs: np.ndarray, out: np.ndarray
) -> None:
    """Multiply row i's function by ``kept[i]``, and balance the entries by Gauss-Seidel sweeps.

    ``out[i]`` holds all outputs, before and after. Its entry i is NaN if they do not settle.
    """
    for i in range(len(kept)):
        outputs, moved = out[i], 0.0
        inputs[:] = 0.0
        _balance(tableau, pieces, at, i, kept[i], inputs, outputs)
        for _ in range(MOST_SWEEPS):
            moved = 0.0
            for k in range(len(inputs)):
                if (inputs[k] != 0 or outputs[k] < at.low[k] or outputs[k] > at.high[k]) and k != i:
                    moved += abs(_balance(tableau, pieces, at, k, 1.0, inputs, outputs) * tableau[k, i])
            _balance(tableau, pieces, at, i, kept[i], inputs, outputs)
            if moved <= SETTLED * abs(outputs[i]):
                break
        if not moved <= SETTLED * abs(outputs[i]):
            outputs[i] = np.nan


@inner
def _balance(
    tableau: np.ndarray,
    pieces: Pieces,
    at: Entries,
    k: int,
    factor: float,
    inputs: np.ndarray,
    outputs: np.ndarray,
) -> float:
    """Change entry k's input so that ``factor`` times its function balances the rest. Returns the change."""
    # The rest of the objective holds the entry like a spring of this stiffness, which pulls by `slope` at z.
    own = abs(tableau[k, k])
    if at.pinned[k]:
        z, slope, stiffness = at.z[k] + inputs[k], at.slope[k] - outputs[k], own
    else:
        z, slope = at.z[k] + outputs[k], at.slope[k] + at.curvature[k] * outputs[k] + inputs[k]
        stiffness = 1 / own - at.curvature[k] if own else 0.0
    if stiffness <= 0:
        return 0.0
    best = pieces.knots[k, 0]
    for j in range(pieces.slopes.shape[1]):
        root = slope + stiffness * z - factor * pieces.slopes[k, j]
        root /= stiffness + factor * pieces.curvatures[k, j]
        if root > pieces.knots[k, j]:
            best = min(root, pieces.knots[k, j + 1])
    change = best - z if at.pinned[k] else (z - best) / own
    inputs[k] += change
    for j in range(len(outputs)):
        outputs[j] += change * tableau[k, j]
    return change
