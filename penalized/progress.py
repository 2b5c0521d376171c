"""A progress bar that costs nothing on short work."""

from __future__ import annotations

import sys
import time
from typing import Any

PATIENCE = 1.5  # seconds


def _watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell, where a bar can redraw itself."""
    stream = sys.stderr
    if type(stream).__module__.startswith("ipykernel."):
        return True
    return hasattr(stream, "isatty") and not getattr(stream, "closed", False) and stream.isatty()


class Progress:
    """Counts up to ``total``.

    With ``show=None`` the bar appears only in a terminal or notebook, once the work has proved long.
    """

    def __init__(self, total: int, label: str, show: bool | None) -> None:
        self.total, self.label, self.done = total, label, 0
        self.bar: Any = None
        wanted = _watched() if show is None else show and sys.stderr is not None
        self.due = time.monotonic() + (PATIENCE if show is None else -1.0) if wanted else float("inf")

    def __enter__(self) -> Progress:
        self.update(0)
        return self

    def update(self, count: int = 1) -> None:
        self.done += count
        if self.bar is not None:
            self.bar.update(count)
        elif time.monotonic() >= self.due and self.done < self.total:
            from tqdm import tqdm

            self.bar = tqdm(total=self.total, initial=self.done, desc=self.label, leave=False)

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()
