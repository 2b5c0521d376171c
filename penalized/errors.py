"""The one error that is not about bad input."""

from __future__ import annotations

from typing import Any


class CertificationError(RuntimeError):
    """A fit could not be certified to the tolerance asked for.

    Attributes
    ----------
    best : Fit or None
        The best point found. Its ``gap`` says how far from optimal it may be.
    """

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best
