"""The numerical interface between atoms and solvers. docs/terms.md describes it.

Each function has a module of its own. Those with compiled code are not imported here, so that building a
problem loads no compiler.
"""

from .base import Function, Prox, Term, Terms
from .table import Table

__all__ = ["Function", "Prox", "Table", "Term", "Terms"]
