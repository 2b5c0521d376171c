"""The summary of a fit: a title, a report of facts and cautions, and a table."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from .cautions import constant_caution
from .layout import Summary, lay_out, text_table
from .report import Report, brief_report, full_report
from .tables import coefficient_table, signal_table

if TYPE_CHECKING:
    from ..freedom.pattern import Pattern

__all__ = ["Report", "Summary", "brief_report", "constant_caution", "full_report", "summarize", "text_table"]


def summarize(fit: Any, report: Report, pattern: Pattern | None, max_rows: int) -> Summary:
    """Describe a `Fit`, listing at most ``max_rows`` coefficients."""
    if not isinstance(max_rows, Integral) or max_rows < 0:
        raise ValueError(f"max_rows must be a whole number, 0 or more, not {max_rows!r}.")
    model, data = fit.model, fit.model.data
    title = f"{model.loss!r} + {fit.lam:.4g} * {model.penalty!r}"
    if " + " in repr(model.penalty):
        title = f"{model.loss!r} + {fit.lam:.4g} * ({model.penalty!r})"
    if fit.engine == "subset":
        title = f"Best subset of size {np.count_nonzero(fit.coef)}, by least squares"
    facts = [[label, ": ".join(texts)] for label, *texts in report.facts]
    table, notes = signal_table(fit, pattern, max_rows) if data.signal else coefficient_table(fit, max_rows)
    return lay_out(title, facts, table, "<" + ">" * (len(table[0]) - 2) + "<", notes + report.notes)
