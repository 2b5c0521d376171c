"""One rule for timing a call. The peers' environments import this too, so it needs only Python itself."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

BUDGET = 0.4  # seconds spent on repeats
MOST_REPEATS = 50


def best_time(call: Callable[[], Any], cpu: bool, budget: float = BUDGET) -> tuple[float, Any]:
    """The least time of as many calls as fit in the budget (at least one), and the last result."""
    now = time.process_time if cpu else time.perf_counter
    times: list[float] = []
    while sum(times) < budget and len(times) < MOST_REPEATS:
        start = now()
        result = call()
        times.append(now() - start)
    return min(times), result
