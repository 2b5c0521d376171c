"""How much may be asked for. Each limit is far above real use, and stops a slip before it fills memory."""

from __future__ import annotations

MOST_LAMS = 10**6
MOST_DRAWS = 10**6
MOST_FOLDS = 10**5
MOST_FOLD_ROWS = 10**9  # folds times rows, since each fold lists its rows
MOST_OBSERVATIONS = 10**12  # the total of counts
MOST_COLUMNS = 10**6  # that one formula makes
MOST_BASIS = 1000  # columns of one spline or polynomial
MOST_EXPRESSION = 10**5  # characters of one expression in a formula
MOST_FILE_BYTES = 2 * 10**8  # of a saved model


def require_at_most(limit: int, number: float, what: str) -> None:
    """Refuse a ``number`` above its limit. ``what`` names it, as the subject of a sentence."""
    if number > limit:
        shown = f"{int(number):,}" if number < 1e18 else "over 1e18"
        raise ValueError(f"{what} is {shown}, and the limit is {limit:,}. Use fewer.")
