"""Convex functions of a vector, each usable as a loss or as a penalty."""

from ..terms.table import Table
from .adaptive import is_adaptive
from .base import Atom, Form
from .captured import snapshot_constraints
from .custom import Custom
from .lowering import Unlowered, constraint_duals, lower_constraints
from .norms import GroupL2, Norm
from .piecewise import L1, L2, Berhu, Huber, Piecewise, Quantile
from .roles import read_atom
from .sorted import SortedL1
from .tabulation import Lowered

__all__ = [
    "L1",
    "L2",
    "Atom",
    "Berhu",
    "Custom",
    "Form",
    "GroupL2",
    "Huber",
    "Lowered",
    "Norm",
    "Piecewise",
    "Quantile",
    "SortedL1",
    "Table",
    "Unlowered",
    "constraint_duals",
    "is_adaptive",
    "lower_constraints",
    "read_atom",
    "snapshot_constraints",
]
