"""What pickles of earlier releases lack, filled in as they are opened."""

from __future__ import annotations

from typing import Any

import numpy as np


def upgrade_data(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a pickled `Data`. In 0.1.0, weights that were all whole meant repeated rows."""
    if "counts" in state:
        return state
    weight = state["weight"]
    repeated = weight.max() > 1 and (weight == np.rint(weight)).all()
    return state | {"counts": weight if repeated else None}
