"""Leave-one-out along a whole path, from a few of its fits.

A fit's optimism is the log of the factor by which leaving rows out raises its loss. The ratio of that to the
`Guide`'s is found at anchors, and interpolated. Anchors are added until no fit between them is in doubt.
"""

from __future__ import annotations

import math
from functools import cache, partial

import numpy as np

from ..freedom import residuals_of
from ..freedom.local import is_tabled
from ..results import Path
from .choice import Curve
from .folds import Fold
from .guide import Guide, greatest_hessian
from .left_out import LeftOut, Trace
from .losses import Loss
from .plan import Plan
from .rules import Rules
from .validation import held_out_curve

# A fit in more doubt than DOUBT * (n / 100) ** power becomes an anchor. In a small sample single rows make
# bumps that nothing foretells, and anchors are cheap.
DOUBT, POWER_BELOW_100, POWER_ABOVE_100 = 0.011, 0.6, 0.25
# The most lams between anchors: one for so many rows, or UNGUIDED if df is a mere count (without tables).
ROWS_A_LAM, UNGUIDED = 12, 16
LEAST_GROWTH = 1e-9  # a score can fall when rows are left out, but its logarithm must exist
NEARLY_PERFECT = 1e-3  # the share of the residuals that shows where a score starts. It may take a logarithm.


class Anchors:
    """A path in decreasing lam, and the fits on it that rows have been left out of."""

    def __init__(self, path: Path, trace: Trace) -> None:
        self.path, self.model, self.data = path, path.model, path.model.data
        self.loss = Loss(self.model.loss, self.data.weight, self.data.spread)
        hessian = cache(partial(greatest_hessian, self.model))
        self.guide = guide = Guide.of(path, self.loss, hessian)
        plan = Plan.of(path, guide.df, guide.steepness, self.loss.robust)
        self.left_out = LeftOut(path, trace, self.loss, plan, hessian)
        self.residuals: dict[int, np.ndarray] = {}
        self.ratios = np.ones(len(path))  # of the optimism to the guide's, at the anchors

    def cover(self, end: int) -> np.ndarray:
        """Find anchors enough for the first ``end`` fits, and return the places of those not lost."""
        from .doubt import most_doubtful

        guide, hundreds = self.guide, self.data.observations / 100
        limit = DOUBT * hundreds ** (POWER_BELOW_100 if hundreds < 1 else POWER_ABOVE_100)
        widest = self.data.observations / ROWS_A_LAM if is_tabled(self.model) else UNGUIDED
        places, spans = {0, end - 1}, [(0, end - 1, np.inf)]
        signs = guide.position, guide.optimism, guide.steepness, self.ratios
        for k in sorted(places):
            self._optimism(k)
        while spans:
            a, b, surprise = spans.pop()
            k, doubt, expected = most_doubtful(*signs, a, b, surprise)
            if a < self.left_out.lost and (doubt > limit or (b - a > widest and doubt)):
                surprise = abs(self._optimism(k) - expected)
                places.add(k)
                spans += [(k, b, surprise), (a, k, surprise)]
        return np.array(sorted(k for k in places if k < self.left_out.lost), int)

    def curve(self, places: np.ndarray, rules: Rules) -> Curve:
        """The scores of the fits up to the last of these anchors."""
        position, guide = self.guide.position[: places[-1] + 1], self.guide.optimism[: places[-1] + 1]
        own, size = self._own_scores(len(guide), rules)
        found = self._scored(np.array([self.residuals[k] for k in places]), rules)
        optimism = np.log(np.maximum(1 + (found.scores - own[places]) / size[places], LEAST_GROWTH))
        growth = np.exp(guide * np.interp(position, position[places], optimism / guide[places]))
        relative_stderr = np.interp(position, position[places], found.stderr / (size * growth)[places])
        return Curve(own + size * (growth - 1), size * growth * relative_stderr)

    def _optimism(self, k: int) -> float:
        guide = self.guide
        if k not in self.residuals:
            self.residuals[k] = self.left_out.residuals(k)
            growth = 1 + (self.loss(self.residuals[k][None])[0][0] - guide.own[k]) / guide.size[k]
            self.ratios[k] = math.log(max(growth, LEAST_GROWTH)) / guide.optimism[k]
        return float(self.ratios[k] * guide.optimism[k])

    def _own_scores(self, count: int, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
        """The `Guide`'s ``own`` and ``size`` for the first fits, in the terms of the score."""
        data, guide = self.data, self.guide
        if rules.score is None:
            return guide.own[:count] / data.weight.sum(), guide.size[:count] / data.weight.sum()
        residuals = residuals_of(data.design, data.y, self.path.thetas[:count])
        own = self._scored(residuals, rules).scores
        perfect = self._scored(NEARLY_PERFECT * residuals[-1:], rules).scores[0]
        return own, own - own.min() + (abs(own.min() - perfect) or 1.0)

    def _scored(self, residuals: np.ndarray, rules: Rules) -> Curve:
        live = np.flatnonzero(self.data.weight)
        residuals = residuals if len(live) == self.data.n else residuals[:, live]
        return held_out_curve(self.model, rules._replace(folds=[Fold(live, live)]), [residuals])
