"""Dinkelbach's iteration for lam_max, where the null fit has many duals or none is at hand.

lam_max is the best ratio of loss saved to penalty paid near the null fit. Any solution under it has a ratio
that is a larger lam to solve at, and still a lower bound. So only the last solve needs to be accurate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from .settings import RATIOS

Fit = TypeVar("Fit")


def climb(solve: Callable[[float], tuple[Fit, float]], guesses: Iterable[float]) -> tuple[float, Fit]:
    """The last lam that was solved at, and the fit there.

    ``solve(lam)`` gives a fit and its ratio, or 0 if the fit is no better than the null fit. The ``guesses``
    fall, and are tried until one has a ratio.
    """
    for lam in guesses:
        fit, ratio = solve(lam)
        if ratio:
            break
    for _ in range(RATIOS):
        if not ratio:
            break
        fit, ratio = solve(lam := ratio)
    return lam, fit
