"""What the path tracer asks of an engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

quietly = np.errstate(all="ignore")  # in the solvers, infinities stand for kinks and bounds


class Points(NamedTuple):
    """Solutions at k values of lam, in the units of `Data`."""

    lams: np.ndarray
    thetas: np.ndarray  # (k, p + fit_intercept), with exact zeros
    sigmas: np.ndarray  # read only where the loss has a fitted scale
    taus: np.ndarray  # likewise for the penalty
    objectives: np.ndarray
    gaps: np.ndarray  # relative; above the tolerance when the best point found is not certified

    def take(self, which: np.ndarray | slice) -> Points:
        return Points(*(field[which] for field in self))

    @staticmethod
    def single(
        lam: float, theta: np.ndarray, sigma: float, tau: float, objective: float, gap: float
    ) -> Points:
        numbers = np.array([[lam], [sigma], [tau], [objective], [gap]])
        return Points(numbers[0], theta[None], *numbers[1:])

    @staticmethod
    def join(batches: Iterable[Points]) -> Points:
        return Points(*(np.concatenate(fields) for fields in zip(*batches, strict=True)))


class Engine(Protocol):
    """Solves one `Model`. It holds warm starts, so each task builds its own."""

    def lam_max(self) -> float | None:
        """The least lam from which the fit no longer changes, or None if there is none (ridge)."""

    def start_from(self, lam: float, theta: np.ndarray) -> None:
        """Take a guess at the solution at lam as the next warm start. An engine may ignore it."""
        return None

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        """Solve at decreasing lams, a few at a time. It may be called again, starting anywhere."""


class Relay(Engine):
    """Solves a simpler model that stands in for the true one. Once it cannot, a successor takes over."""

    engine: Engine  # of the stand-in
    outgrown = -np.inf  # the largest lam at which it has failed

    @cached_property
    def successor(self) -> Engine:
        raise NotImplementedError

    def restored(self, points: Points) -> tuple[Points, np.ndarray]:
        """Solutions of the stand-in as points of the true model, and which of them solve that too."""
        raise NotImplementedError

    def sweep(self, lams: np.ndarray) -> Iterator[Points]:
        done = 0
        for points, good in map(self.restored, self.engine.sweep(lams[lams > self.outgrown])):
            good = np.logical_and.accumulate(good)
            if good[0]:
                yield points.take(good)
            done += int(good.sum())
            if not good[-1]:
                self.outgrown = lams[done]
                break
        if done < len(lams):
            yield from self.successor.sweep(lams[done:])
