"""What the engines say when there is no solution, or none that they can certify."""

from __future__ import annotations

from ..errors import CertificationError
from ..model import Model


def infeasible() -> ValueError:
    return ValueError(
        "The problem is infeasible: no coefficients satisfy the constraints and bounds within the "
        "domains of the loss and the penalty. Relax or remove a constraint."
    )


def unbounded(model: Model) -> ValueError:
    return ValueError(
        f"The problem is unbounded: the loss {model.loss!r} plus the penalty "
        f"{model.penalty!r} has no minimum. Use atoms that are bounded below, or add bounds."
    )


def uncertified_top(lam: float, gap: float, remedy: str) -> CertificationError:
    return CertificationError(
        f"lam_max is near {lam:.6g}, but could not be certified: its relative gap is {gap:.2g}. "
        f"Try a larger tol or {remedy}, or give the lams yourself."
    )


def no_dual(lam: float, tol: float) -> CertificationError:
    return CertificationError(f"No dual point with a gap of {tol:g} was found at lam={lam:.6g}.")
