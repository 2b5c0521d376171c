"""From a user's Dask collections to a model, in one pass that validates and surveys them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..atoms import Atom
from ..data import Data
from ..data.arrays import is_frame, require_cells, require_flags
from ..data.frames import read_frame
from ..data.rows import refuse_unscalable
from ..data.weights import require_positive
from ..model import Model
from .losses import require_sum_over_rows
from .source import Chunks
from .survey import Census, require_few
from .tracer import InChunks, outline


def read_chunks(
    X: Any,
    y: Any,
    sample_weight: Any,
    counts: Any,
    loss: Atom,
    fit_intercept: bool,
    standardize: bool,
    pose: Callable[[Atom, Data], Model],
) -> Model:
    """The model that ``pose`` makes of stand-ins for the rows, with data that are `InChunks`."""
    require_flags(fit_intercept=fit_intercept, standardize=standardize)
    require_sum_over_rows(loss, "loss")
    chunks = Chunks(X, y=y, sample_weight=sample_weight, counts=counts)
    p = X.shape[1]
    require_few(p)
    if is_frame(X):
        read_frame(X._meta)
    survey, lengths, live = chunks.total(Census.of, Census.merged) if p else (None, (0,), ())
    n = require_cells(sum(lengths), p)
    assert survey
    require_positive(np.array(live), " times ".join([name for name in chunks.vectors if name != "y"]))
    condensed, _ = survey.stand_ins(fit_intercept, standardize)
    if standardize:
        refuse_unscalable(condensed)
    data = outline(condensed, n, InChunks)
    vars(data).update(chunks=chunks, survey=survey, live=live)
    return replace(pose(loss, condensed), data=data)
