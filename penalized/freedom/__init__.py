"""Degrees of freedom: how closely the fitted values follow y.

Differentiate the optimality conditions, holding every term on the face where it sits. With G the
Hessian of the loss in theta and P that of ``lam * penalty``, each with its fitted scale minimised out,

    sum_i d fitted_i / d y_i = trace(inv(G + P) @ G)

over the directions in which theta is free to move. A row on a kink of the loss is followed exactly: it adds
one to the sum and takes one direction away.
"""

from .divergence import degrees_of_freedom
from .matrices import residuals_of

__all__ = ["degrees_of_freedom", "residuals_of"]
