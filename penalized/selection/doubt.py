"""How far the optimism that is interpolated between two anchors may be wrong: see `anchors`."""

from __future__ import annotations

import numpy as np

from ..compiled.compile import inline, kernel

# What share of each sign may become an error. They were fitted to paths that were scored at every lam.
BY_STEEPNESS = 7.0  # a bend in the loss, which refits pass at lams of their own
BY_RATIO = 0.1  # the change in the ratio from one anchor to the other
BY_SURPRISE = 0.4  # by how much the newer of the two missed what was expected of it
BY_DISTANCE = 0.15  # the optimism itself, times the share of the path between them


@kernel
def most_doubtful(
    position: np.ndarray,
    guide: np.ndarray,
    steepness: np.ndarray,
    ratios: np.ndarray,
    a: int,
    b: int,
    surprise: float,
) -> tuple[int, float, float]:
    """The fit between anchors a and b that is most in doubt, by how much, and its expected optimism."""
    worst, change, distance = (a, 0.0, 0.0), ratios[b] - ratios[a], position[b] - position[a]
    for k in range(a + 1, b):
        t = (position[k] - position[a]) / distance
        ratio = ratios[a] + t * change
        size = abs(ratio) * guide[k]
        bends = abs(ratio * _bend(guide, a, k, b, t)) + BY_STEEPNESS * abs(_bend(steepness, a, k, b, t))
        unseen = BY_RATIO * abs(change) * guide[k] + BY_SURPRISE * min(surprise, size)
        unseen += BY_DISTANCE * size * distance
        doubt = bends + 4 * t * (1 - t) * unseen  # all of it midway, and none at an anchor
        if doubt > worst[1]:
            worst = k, doubt, ratio * guide[k]
    return worst


@inline
def _bend(values: np.ndarray, a: int, k: int, b: int, t: float) -> float:
    """How far ``values[k]`` is from the point at t on the line between those at a and b."""
    return values[k] - values[a] - t * (values[b] - values[a])
