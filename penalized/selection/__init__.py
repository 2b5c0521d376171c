"""Choosing among fits, and measuring how much a fit varies.

`select` and `bootstrap` work on lam. Another family, such as best subsets, is chosen from the same parts:

    check_options(method, rule, ...)
    folds = make_folds(data, folds, groups, seed)
    residuals = run([...held_out_residuals(data, fold.test, part.data, thetas) for each fold...], ...)
    curve = held_out_curve(model, folds, residuals, score)      # or criterion_curve(...)
    Selection(method, rule, fits, grid, curve, curve.pick(rule), "size")
"""

from .choice import Curve, Selection, check_options
from .criteria import criterion_curve
from .folds import Fold, held_out_residuals, make_folds
from .losses import lam_share
from .parallel import run
from .resampling import Bootstrap, bootstrap
from .search import select
from .validation import held_out_curve

__all__ = [
    "Bootstrap",
    "Curve",
    "Fold",
    "Selection",
    "bootstrap",
    "check_options",
    "criterion_curve",
    "held_out_curve",
    "held_out_residuals",
    "lam_share",
    "make_folds",
    "run",
    "select",
]
