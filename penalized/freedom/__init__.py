"""Degrees of freedom: how closely the fitted values follow y.

Differentiate the optimality conditions, holding every term on the face where it sits. With G the
Hessian of the loss in theta and P that of ``lam * penalty``, each with its fitted scale minimised out,

    sum_i d fitted_i / d y_i = trace(inv(G + P) @ G)

over the directions in which theta is free to move. A row on a kink of the loss is followed exactly: it adds
one to the sum and takes one direction away.

| Module | Job |
|---|---|
| `faces`, `tables` | the face of each term, from its proximal map or by a look-up |
| `local` | faces on single entries, and a few linear kinks, as a ridge regression at each point of a path |
| `routes`, `kernels` | its trace, for all points at once |
| `springs`, `general`, `banded` | any other faces, one point at a time, as sparse matrices |
| `auxiliaries`, `differences` | what a face needs and a fit lacks: a function's own variables, or its terms |
"""

from .divergence import degrees_of_freedom
from .matrices import residuals_of

__all__ = ["degrees_of_freedom", "residuals_of"]
