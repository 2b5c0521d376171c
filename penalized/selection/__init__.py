"""Choosing among fits, and measuring how much a fit varies.

`select` and `bootstrap` work on lam, and `tune` on the atoms' parameters too.
`Subsets.select` chooses a size from the same parts.
"""

from .choice import Selection
from .criteria import criterion_curve
from .folds import Fold, held_out_residuals, make_folds
from .losses import Loss, lam_share
from .pairs import paired_errors
from .parallel import run
from .pilot import adapt
from .resampling import Bootstrap, bootstrap
from .rules import COMMON_SCORE, read_rules
from .search import select
from .stability import Stability, stability
from .tuning import tune
from .validation import held_out_curve

__all__ = [
    "COMMON_SCORE",
    "Bootstrap",
    "Fold",
    "Loss",
    "Selection",
    "Stability",
    "adapt",
    "bootstrap",
    "criterion_curve",
    "held_out_curve",
    "held_out_residuals",
    "lam_share",
    "make_folds",
    "paired_errors",
    "read_rules",
    "run",
    "select",
    "stability",
    "tune",
]
