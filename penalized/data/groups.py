"""Labels that say which rows belong together."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import refuse_dask, require_one_label_each
from .reading import shared_index
from .rows import Data


def number_groups(data: Data, groups: Any) -> np.ndarray:
    """The group of each row of positive weight as a number from 0, and -1 for the other rows."""
    refuse_dask(groups, "groups")
    require_one_label_each(groups, data.n)
    shared_index(data.index, groups=groups)
    live, numbers = data.weight > 0, np.full(data.n, -1)
    labels = np.asarray(groups)[live]
    try:
        if (labels == labels).all():
            numbers[live] = np.unique(labels, return_inverse=True)[1]
            return numbers
    except TypeError:
        pass
    raise ValueError(
        "groups has missing labels, or labels of mixed types. Give every row a label of one type."
    )
