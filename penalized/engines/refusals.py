"""What either engine says of a problem that has no solution."""

from __future__ import annotations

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
