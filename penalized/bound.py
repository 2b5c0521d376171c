"""The bound form: minimise the loss subject to ``penalty(coef) <= bound``.

Along the path the penalty falls as lam rises, so the answer is the fit at the lam where it meets the bound.
That lam is bracketed, and the fits at the two ends are mixed so that the bound is met, which is right even
where the path jumps past it. The certificates of the ends give one for the mixture.
"""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .errors import CertificationError
from .path import Tracer
from .results import Fit

ROUNDING = 1e-13
MOST_STEPS = 100
MOST_DECADES = 40


class _Point(NamedTuple):
    fit: Fit
    value: float  # of the penalty

    @property
    def lam(self) -> float:
        return self.fit.lam

    @property
    def loss(self) -> float:
        return self.fit.objective - self.lam * self.value


def solve_bound(tracer: Tracer, bound: Any) -> Fit:
    """The certified fit under the bound. Its lam is the bound's multiplier: 0 if the bound is slack."""
    if not isinstance(bound, numbers.Real):
        raise TypeError(f"bound must be one number, not {bound!r:.60}.")
    if not float(bound) >= 0:
        raise ValueError(f"bound must be 0 or more, not {bound}. It limits the value of the penalty.")
    fit = tracer.solve(0.0) if bound == np.inf else _Search(tracer, float(bound)).run()
    thetas = fit.theta[None].copy()
    tracer.ties.settle(thetas)  # a mixture of settled fits need not be settled
    return replace(fit, theta=thetas[0])


class _Search:
    def __init__(self, tracer: Tracer, bound: float) -> None:
        self.tracer = tracer
        self.bound = bound
        self.penalty = tracer.model.penalty.evaluator(tracer.model.data.p)

    def at(self, lam: float) -> _Point:
        fit = self.tracer.solve(lam)
        return _Point(fit, float(self.penalty(fit.model.seen(fit.theta)[: fit.model.data.p], None)))

    def meets(self, point: _Point) -> bool:
        return abs(point.value - self.bound) <= ROUNDING * self.bound

    def run(self) -> Fit:
        top = self.at(self.tracer.lam_max)
        if self.meets(top) or (top.lam == 0 and top.value < self.bound):
            return top.fit
        return self.descend(top) if top.value < self.bound else self.ascend(top)

    def ascend(self, low: _Point) -> Fit:
        """Raise lam until the bound holds, or the penalty stops falling."""
        exact = self.tracer.engine.lam_max() is not None
        # A penalty such as a sum of differences reaches its least value only to rounding.
        if exact and low.value - self.bound <= 1e-9 * self.at(low.lam / 10).value:
            return low.fit
        for _ in range(MOST_DECADES):
            high = self.at(100 * low.lam or 1.0)
            if high.value < self.bound or self.meets(high):
                return self.narrow(low, high)
            if high.value >= low.value * (1 - 1e-9):
                raise ValueError(
                    f"bound={self.bound:g} is infeasible: the penalty cannot go below {high.value:.6g} "
                    "within the problem's bounds and constraints. Raise it to at least that."
                )
            if self.bound == 0 and high.value < 0.5 * low.value:
                break
            low = high
        raise ValueError(
            f"No finite lam matches bound={self.bound:g}: like ridge, this penalty only tends to 0 as lam "
            "grows. Use a larger bound, or hold the coefficients at 0 with lower=0, upper=0."
        )

    def descend(self, high: _Point) -> Fit:
        """Lower lam until the bound is broken, or is known to be slack."""
        free, size = None, 0.0
        for _ in range(MOST_DECADES):
            low = self.at(high.lam / 10)
            if low.value > self.bound or self.meets(low):
                return self.narrow(low, high)
            size = max(size, low.lam * low.value)
            if low.value - high.value < self.bound - low.value:  # another such step would not get there
                free = free or self.at(0.0)
                if free.value <= self.bound * (1 + ROUNDING):
                    return free.fit
                # The unpenalised fit may not be unique, and the path may end at one that is within the bound.
                excess = max(low.loss - free.loss, 0.0) + np.spacing(low.fit.objective)
                if size and (gap := free.fit.gap + excess / size) <= self.tracer.tol:
                    return replace(low.fit, lam=0.0, objective=low.loss, gap=float(gap))
            high = low
        raise self.failure(replace(high.fit, gap=np.inf))

    def narrow(self, low: _Point, high: _Point) -> Fit:
        """Shrink a bracket: by the Illinois rule where the path is smooth, else by cutting planes."""
        over, under, jumps = low.value - self.bound, self.bound - high.value, False
        new, other = low, high
        for _ in range(MOST_STEPS):
            for end in high, low:
                if self.meets(end):
                    return end.fit
            fit, error = self.tied(new, other) if jumps else self.between(low, high)
            if fit.gap <= self.tracer.tol and error <= self.tracer.tol * (1 if jumps else 1e-3):
                return fit
            if jumps:  # where the two ends have the same objective
                lam = (high.loss - low.loss) / (low.value - high.value)
            else:
                lam = low.lam + (high.lam - low.lam) * over / (over + under)
            last, new = new, self.at(lam if low.lam < lam < high.lam else (low.lam + high.lam) / 2)
            if new.value > self.bound:
                under /= 2 if last is low else 1
                old, low, other, over = low, new, high, new.value - self.bound
            else:
                over /= 2 if last is high else 1
                old, high, other, under = high, new, low, self.bound - new.value
            jumps |= abs(new.value - old.value) <= 1e-4 * abs(new.value - self.bound)
        raise self.failure(fit)

    def between(self, a: _Point, b: _Point) -> tuple[Fit, float]:
        """The mixture as a fit at the lam mixed likewise, and what mixing adds to its gap.

        The least objective is concave in lam, so the ends' lower bounds mix to a lower bound there. Gaps
        are taken relative to ``lam * bound``, the part of the objective that no outlier inflates.
        """
        w = (self.bound - a.value) / (b.value - a.value)
        lam = a.lam + w * (b.lam - a.lam)
        error = w * (1 - w) * abs((b.lam - a.lam) * (b.value - a.value)) / (lam * self.bound)
        return self.mixture(a, b, lam, max(a.fit.gap, b.fit.gap) + error), error

    def tied(self, a: _Point, b: _Point) -> tuple[Fit, float]:
        """The mixture as a fit at a's lam, where b may be as good as a; or `between`, if that is closer."""
        w = (self.bound - a.value) / (b.value - a.value)
        excess = max(b.loss + a.lam * b.value - a.fit.objective, 0.0) + 4 * np.spacing(a.fit.objective)
        error = w * excess / (a.lam * self.bound)
        candidates = (self.mixture(a, b, a.lam, a.fit.gap + error), error), self.between(a, b)
        return min(candidates, key=lambda candidate: candidate[0].gap)

    def mixture(self, a: _Point, b: _Point, lam: float, gap: float) -> Fit:
        """By convexity its penalty is at most the bound, and its loss at most the mixed loss."""
        w = (self.bound - a.value) / (b.value - a.value)
        ends = ((end.fit.theta, end.fit.sigma, end.fit.tau, end.loss) for end in (a, b))
        theta, sigma, tau, loss = (start + w * (stop - start) for start, stop in zip(*ends, strict=True))
        objective = float(loss + lam * self.bound)
        return replace(a.fit, theta=theta, lam=lam, sigma=sigma, tau=tau, objective=objective, gap=float(gap))

    def failure(self, best: Fit) -> CertificationError:
        return CertificationError(
            f"The fit under bound={self.bound:g} could not be certified to tol={self.tracer.tol:g}. "
            f"Try a larger tol, or a lam near {best.lam:.6g}. This error's `best` is the best point found.",
            best,
        )
