"""Several functions side by side, each on entries of its own, as one function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiled.compile import kernel
from ...terms import Prox
from ...terms.signed import Signed
from .settings import VANISHING

LOSS, PENALTY, CONSTRAINT = range(3)
Prices = tuple[float, float, float]  # what the terms of each role are multiplied by: usually (1, lam, 1)


def only(role: int) -> Prices:
    return float(role == LOSS), float(role == PENALTY), float(role == CONSTRAINT)


class Part(NamedTuple):
    function: Any  # a `Rewritable`, as every lowered function is
    entries: np.ndarray
    role: int


class Stack:
    """``sum(prices[role] * function(z[entries]))``. Entries in no part are free. For one thread."""

    def __init__(self, parts: Sequence[Part], size: int) -> None:
        self.parts, self.size = parts, size
        self.answers = [Prox.empty(len(part.entries)) for part in parts]  # of the latest `prox`

    def prox(self, a: np.ndarray, step: np.ndarray, prices: Prices) -> Prox:
        """As `Function.prox`. Its ``scale`` has an entry for each part."""
        v, stiffness, slide, press = np.zeros((4, self.size))
        out = Prox(
            a.copy(), v, stiffness, slide, press, np.zeros(self.size, np.int64), np.ones(len(self.parts))
        )
        for k, ((function, entries, role), answer) in enumerate(zip(self.parts, self.answers, strict=True)):
            # Bounds inside a penalty hold even where it costs nothing.
            if price := prices[role] or VANISHING * prices[CONSTRAINT] * isinstance(function, Signed):
                function.prox(a[entries], price * step[entries], answer)
                _scatter(answer, entries, price, k, out)
        return out

    def values(self, z: np.ndarray, prices: Prices) -> np.ndarray:
        """The total of each role, before its price; 0 where the price is."""
        totals = np.zeros(3)
        for function, entries, role in self.parts:
            totals[role] += function.value(z[entries]) if prices[role] else 0.0
        return totals

    def mask(self, role: int) -> np.ndarray:
        """Which entries belong to parts of this role."""
        mask = np.zeros(self.size, bool)
        for part in self.parts:
            mask[part.entries] = part.role == role
        return mask

    def needed(self, chosen: np.ndarray) -> np.ndarray:
        """These entries, and those that their functions cannot do without even when they are 0."""
        chosen = chosen.copy()
        for function, entries, _ in self.parts:
            if not function.separable:
                chosen[entries] |= ~function.idle(~chosen[entries])
        return chosen

    def restricted(self, chosen: np.ndarray) -> Stack:
        places = np.cumsum(chosen) - 1
        parts = [
            Part(function if kept.all() else function.take(kept), places[entries[kept]], role)
            for function, entries, role in self.parts
            if (kept := chosen[entries]).any()
        ]
        return Stack(parts, int(chosen.sum()))

    def evened(self, steps: np.ndarray) -> np.ndarray:
        """The steps, with those of each bundle replaced by their geometric mean."""
        steps = steps.copy()
        for function, entries, _ in self.parts:
            if (labels := function.bundles) is not None:
                means = np.bincount(labels, np.log(steps[entries])) / np.bincount(labels)
                steps[entries] = np.exp(means)[labels]
        return steps


@kernel
def _scatter(answer: Prox, entries: np.ndarray, price: float, k: int, out: Prox) -> None:
    out.scale[k], root = answer.scale[0], np.sqrt(price)
    if not answer.scale[0] < np.inf:  # a wild trial point must not spoil the next search
        answer.scale[0] = 1.0
    for i, j in enumerate(entries):
        out.z[j], out.v[j], out.stiffness[j] = answer.z[i], price * answer.v[i], price * answer.stiffness[i]
        out.slide[j], out.press[j] = answer.slide[i], root * answer.press[i]
        out.block[j] = entries[answer.block[i]] if answer.slide[i] or answer.press[i] else j
