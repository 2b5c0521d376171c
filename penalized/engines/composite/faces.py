"""What every way of solving the Newton system is given."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .basis import Basis
from .springs import Springs


class Faces(NamedTuple):
    """The faces of the two stacks.

    Attributes
    ----------
    rows : the springs of the coupled terms
    basis : the directions and stiffnesses of the direct terms
    apart : rows whose pulls should stay unknowns. Squaring them into the Hessian would lose what
        differences of high order hold.
    steps : how yielding the usual spring of each row is
    rigid : where a factorisation cannot take a kink or a flat piece as it is, it gets a spring that is
        ``1 / rigid`` times stiffer or softer than usual. It is 0 for smoothed faces, which have neither.
    """

    rows: Springs
    basis: Basis
    apart: np.ndarray
    steps: np.ndarray
    rigid: float
