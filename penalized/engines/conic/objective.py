"""The objective in NumPy, and the sizes that its parts are expected to have."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...atoms.captured import COMPILING
from ...model import Model
from .design import inflation


class Objective:
    """Evaluates a model without the conic program, so that the two can check each other.

    Attributes
    ----------
    y : the response that is fitted: gross outliers are pulled in if the loss is linear that far out
    spread : the size of a residual
    unit : the loss that one such residual adds
    sizes : for each entry of theta, the value that moves the fit by one such residual in norm
    nonnegative : whether the loss and the penalty are both known never to be negative
    """

    def __init__(self, model: Model, clip: bool = True) -> None:
        data = self.data = model.data
        with COMPILING:
            self.loss, self._penalty = (
                model.loss.weighted(data.weight).evaluator(data.n),
                model.penalty.evaluator(data.p),
            )
            self.nonnegative = model.loss.weighted(data.weight).nonnegative(data.n)
            self.nonnegative &= model.penalty.nonnegative(data.p)
            self._aligned = model.penalty.axis_aligned(data.p)
        self._widths = model.box[1] - model.box[0]
        self._known_rises: dict[float, np.ndarray] = {}
        self.true_y = self.y = data.y
        self.floors = tuple(
            v if np.isfinite(v) else 0.0
            for v in (self.loss(0 * self.y, None), self.penalty(np.zeros(data.p)))
        )
        self.far = np.abs(self.y) > 100 * data.spread
        pulled = self._pull_in() if clip and self.far.any() else None
        if pulled is None:
            self.far = np.zeros(data.n, bool)
        else:
            self.y = pulled
        near = np.where(self.far, np.sign(self.y) * data.spread, self.y)
        self.spread = float(np.sqrt(np.mean(near**2))) or 1.0
        rises = [
            abs(self.loss(r, None) - self.floors[0]) / data.n
            for r in (near, near * 0 + self.spread, abs(near))
        ]
        self.unit = next((rise for rise in rises if 0 < rise < np.inf), 1.0)
        norms = np.sqrt(data.norms / data.weight.mean())
        self.sizes = self.spread / np.where(
            norms > 0, norms, np.median(norms[norms > 0]) if norms.any() else 1.0
        )

    def penalty(self, theta: np.ndarray, tau: float | None = None) -> float:
        return self._penalty(theta[: self.data.p], tau)

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.y - self.data.design @ theta

    def _pull_in(self) -> np.ndarray | None:
        """y with its far rows as near as they can be while the loss is linear from there on."""
        y, far = self.y, self.far
        for level in 100 * self.data.spread * 10.0 ** np.arange(5):
            pulled, step = np.clip(y, -level, level), np.sign(y) * far * level
            inner, outer, beyond = (self.loss(pulled + k * step, None) for k in (-0.5, 0.0, 1e4))
            # The far rows must have a steady slope, and leave the other rows' share of the loss alone.
            shares = [
                value - self.loss((pulled + k * step) * far, None)
                for value, k in ((outer, 0.0), (beyond, 1e4))
            ]
            steady = abs((beyond - outer) / 1e4 - 2 * (outer - inner)) <= 1e-9 * (outer - inner)
            if (
                np.isfinite(beyond)
                and steady
                and abs(shares[1] - shares[0]) <= 1e-9 * abs(shares[0]) + 1e-14 * beyond
            ):
                return pulled
        return None

    def pulling_in_is_exact(self, theta: np.ndarray, slopes: np.ndarray) -> bool:
        """Whether the loss keeps these slopes as the rows that were pulled in move back out."""
        r, step = self.residuals(theta), np.where(self.y != self.true_y, self.y, 0.0)
        if not step.any():
            return True
        rise = self.loss(r + step, None) - self.loss(r, None)
        return bool(abs(rise - slopes @ step) <= 1e-8 * abs(rise))

    def size(self, r: np.ndarray, loss: float, penalty: float, lam: float) -> float:
        """What a gap is divided by: the objective, less its constants and what far rows add."""
        if self.far.any():
            loss = self.loss(np.where(self.far, np.clip(r, -self.spread, self.spread), r), None)
        return abs(loss - self.floors[0]) + lam * abs(penalty - self.floors[1])

    def gap(self, r: np.ndarray, loss: float, penalty: float, lam: float, bound: float) -> float:
        """The relative distance from a lower bound, beyond what rounding accounts for."""
        excess, size = abs(loss + lam * penalty - bound), self.size(r, loss, penalty, lam)
        if not excess < np.inf:
            return np.inf
        if excess > 1e-11 * size:
            excess = max(excess - self._rounding(r), 1e-11 * size)
        return excess / size if size else np.inf if excess else 0.0

    def _rounding(self, r: np.ndarray) -> float:
        """What an error of 1e-14 of a typical response, in every residual, adds to the loss."""
        if not self.nonnegative:  # terms may cancel, so the loss is no more accurate near 0 than elsewhere
            return 1e-14 * self.unit * len(r)
        rise = self.loss(r + np.copysign(1e-9 * self.spread, r), None) - self.loss(r, None)
        return 1e-5 * abs(rise) if np.isfinite(rise) else 0.0

    def rise(self, theta: np.ndarray) -> list[float]:
        """Roughly what the penalty adds at theta and at its opposite, the smaller first."""
        scale = float(np.linalg.norm(theta[: self.data.p])) / self.data.p**0.5
        rises = [abs(self.penalty(sign * theta, scale) - self.floors[1]) for sign in (1, -1)]
        finite = [rise for rise in rises if rise < np.inf] or [0.0]
        return [min(finite), max(finite)]

    def _rises(self, factor: float) -> np.ndarray:
        """(2, len(theta)): `rise` of each coefficient alone, at a multiple of its natural size."""
        if factor not in self._known_rises:
            index = np.arange(len(self.sizes))
            rises = [self.rise((index == j) * self.sizes * factor) for j in index]
            self._known_rises[factor] = np.transpose(rises)
        return self._known_rises[factor]

    @cached_property
    def mean_rise(self) -> float:
        """The penalty per coefficient when each has its natural size."""
        signs = np.random.default_rng(0).choice([-1, 1], len(self.sizes))
        return self.rise(self.sizes * signs)[1] / self.data.p

    @property
    def rises(self) -> np.ndarray:
        """The penalty of each coefficient alone, at its natural size and on its dearer side."""
        return self._rises(1.0)[1]

    def _affordable(self, lam: float) -> np.ndarray:
        """`sizes`, smaller where the penalty would dwarf the loss: on the cheaper side, then the dearer."""
        cap = 10 * self.unit * self.data.n**0.5
        if lam * self.mean_rise <= cap:
            return np.array([self.sizes, self.sizes])
        with np.errstate(all="ignore"):
            degrees = np.nan_to_num(np.log(self._rises(1.0) / self._rises(1e-2)) / np.log(1e2), nan=1.0)
        return self.sizes / np.maximum(lam * self._rises(1.0) / cap, 1.0) ** (1 / np.clip(degrees, 1, 8))

    def sizes_at(self, lam: float) -> np.ndarray:
        """The size that each entry of theta is expected to have at this lam."""
        return self._affordable(lam)[1]

    @cached_property
    def _decades(self) -> np.ndarray:
        return np.log10(inflation(self.data)).astype(int)

    def travel(self, lam: float) -> np.ndarray:
        """How far each entry of theta can go before the loss, the penalty or a bound stops it."""
        travel = self._affordable(lam)[0]
        for k in range(2, self._decades.max() + 1):
            cheap = lam == 0 or lam * self._rises(10.0**k)[0] <= 10 * self.unit * self.data.n
            travel = np.where(cheap & (self._decades >= k), self.sizes * 10.0**k, travel)
        if not self._aligned:  # coefficients that are dear one by one may be free together
            p = self.data.p
            travel = np.append(np.maximum(travel[:p], self.sizes[:p].min()), travel[p:])
        return np.minimum(travel, self._widths)
