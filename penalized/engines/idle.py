"""Rows of weight 0, which an engine must not let into its arithmetic."""

from __future__ import annotations

from dataclasses import replace

from scipy import sparse

from ..data import Data


def blank_idle_rows(data: Data) -> Data:
    """The data with zeros in the rows of weight 0, whose values would otherwise swamp the rest."""
    live = data.weight > 0
    if live.all():
        return data
    design = sparse.diags_array(live * 1.0) @ data.design
    return replace(data, design=design.tocsc() if data.sparse else design, y=data.y * live)
