"""A line search on a convex function that reads slopes alone: values would be lost in rounding far sooner."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .settings import SEARCH_AIM, SEARCH_TRIALS, SEARCH_WHOLE


def step_length(slope_at: Callable[[float], float], first: float) -> float:
    """1 if the function is still falling there, and otherwise a length just short of its minimum.

    ``first`` is the slope at 0, which is negative. The length returned is the last one that was tried.
    """
    length, slope = 1.0, slope_at(1.0)
    if slope <= SEARCH_WHOLE * -first:
        return length
    # Regula falsi on ``slope - aim``. By the Illinois rule, an end that stays twice counts half.
    aim = SEARCH_AIM * first
    ends, misses, last = [0.0, 1.0], [first - aim, slope - aim], 1
    for _ in range(SEARCH_TRIALS):
        share = misses[0] / (misses[0] - misses[1]) if misses[1] < np.inf else SEARCH_AIM
        length = ends[0] + share * (ends[1] - ends[0])
        miss = slope_at(length) - aim
        if abs(miss) <= -aim:
            break
        side = 0 if miss <= 0 else 1
        if side == last:
            misses[1 - side] /= 2
        ends[side], misses[side], last = length, miss, side
    return length
