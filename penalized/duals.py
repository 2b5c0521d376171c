"""The dual solution that goes with a fit. Results keep no duals, which would take n numbers for each lam."""

from __future__ import annotations

import numpy as np

from .engines.composite import find_duals
from .engines.signal import SignalEngine, as_chain
from .engines.support import native_obstacle
from .model import Model
from .ties import Ties

GAP = 1e-8  # of the dual point: the default tolerance


def duals_at(model: Model, lam: float, theta: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """A subgradient of the loss at the residuals, and the multipliers of each term of the constraints."""
    if obstacle := native_obstacle(model):
        raise ValueError(f"Duals need the native engine, and {obstacle}. Solve to_cvxpy() to get them.")
    if chain := as_chain(model):
        return SignalEngine(chain, GAP).dual(lam), []
    return find_duals(Ties(model).posed, lam, model.seen(theta), GAP)
