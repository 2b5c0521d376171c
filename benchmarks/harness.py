"""Runs the sides of a comparison under equal conditions and prints Markdown."""

from __future__ import annotations

import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from penalized import CertificationError

from .clock import BUDGET, best_time
from .inputs import Missing

OURS = "penalized"
PATIENCE = 1.5  # seconds a peer gets even when another has already finished sooner


class Side(NamedTuple):
    """One solver on one case. ``run(limit)`` returns the seconds and a result, which ``gap`` judges."""

    name: str
    run: Callable[[float], tuple[float, Any]]
    gap: Callable[[Any], float] | None = None
    limit: float = np.inf


class Outcome(NamedTuple):
    """What a side did. Without a time, ``remark`` says why; ``beyond`` is a time it is known to exceed."""

    seconds: float = np.nan
    gap: float = np.nan
    remark: str = ""
    beyond: float = np.nan


@dataclass
class Bench:
    """The options of a run, and the means to measure under them."""

    data: Path
    cases: Sequence[str] = ("*",)
    only_ours: bool = False
    all_solvers: bool = False
    cpu: bool = False
    limit: float = 60.0
    failures: list[str] = field(default_factory=list)

    def run(self, name: str, suite: Callable[[Bench], None]) -> None:
        try:
            suite(self)
        except Exception as error:  # one broken suite must not cost the others
            self.failures.append(f"{name}: {error!r}")

    def wanted(self, names: Sequence[str]) -> Iterator[str]:
        return (name for name in names if any(fnmatch(name, pattern) for pattern in self.cases))

    def ours(
        self, call: Callable[[], Any], gap: Callable[[Any], float] | None = None, name: str = OURS
    ) -> Side:
        """Our side, in this process. An untimed first call pays for imports and compilation."""

        def run(limit: float) -> tuple[float, Any]:
            call()
            return best_time(call, self.cpu)

        return Side(name, run, gap)

    def peer(
        self,
        name: str,
        call: Callable[[], Any],
        gap: Callable[[Any], float] | None = None,
        warm_up: Callable[[], Any] = lambda: None,
    ) -> Side:
        """A Python peer, in a child process. ``warm_up`` pays here for its imports and compilation."""

        def run(limit: float) -> tuple[float, Any]:
            with warnings.catch_warnings(action="ignore"):
                warm_up()
                return forked(lambda: best_time(call, self.cpu), limit + 2 * BUDGET)

        return Side(name, run, gap)

    def measure(self, side: Side, limit: float = np.inf) -> Outcome:
        limit = min(limit, side.limit, self.limit)
        try:
            seconds, result = side.run(limit)
        except (Missing, ModuleNotFoundError) as error:
            return Outcome(remark=f"missing: {error}")
        except TimeoutError:
            return Outcome(remark=f"stopped at {duration(limit)}", beyond=limit)
        except Exception as error:  # one broken side must not cost the other figures
            self.failures.append(f"{side.name}: {error!r}")
            return Outcome(remark=f"failed: {type(error).__name__}")
        return Outcome(seconds, side.gap(result) if side.gap else np.nan)

    def compare(self, case: str, ours: Side, peers: Sequence[Side], patience: float) -> float:
        """Print a row for each side, and return the fastest peer's time over ours.

        A peer is stopped once it can no longer be the fastest. If none finishes, the ratio is a lower bound.
        """
        mine, fastest, stopped = self.measure(ours), np.inf, np.nan
        row(case, f"**{ours.name}**", mine.remark or duration(mine.seconds), "", figure(mine.gap, ".0e"))
        for peer in () if self.only_ours else peers:
            theirs = self.measure(peer, min(max(PATIENCE, fastest), patience))
            ratio = figure(theirs.seconds / mine.seconds) or figure(theirs.beyond / mine.seconds, prefix="> ")
            row("", peer.name, theirs.remark or duration(theirs.seconds), ratio, figure(theirs.gap, ".0e"))
            fastest, stopped = np.fmin(fastest, theirs.seconds), np.fmin(stopped, theirs.beyond)
        return (fastest if np.isfinite(fastest) else stopped) / mine.seconds

    def table(
        self,
        title: str,
        names: Sequence[str],
        sides: Callable[[str], Sequence[Side]],
        patience: float = np.inf,
        accuracy: str = "worst gap",
    ) -> dict[str, float]:
        """Compare ``sides(name)``, ours first, on each wanted case. Returns the ratios that were measured."""
        ratios = {}
        for i, name in enumerate(self.wanted(names)):
            if i == 0:
                heading(title, "case", "solver", "time", "time / ours", accuracy)
            try:
                ours, *peers = sides(name)
            except Missing as error:
                row(name, "", f"skipped: {error}", "", "")
            else:
                ratios[name] = self.compare(name, ours, peers, patience)
        return {name: ratio for name, ratio in ratios.items() if np.isfinite(ratio)}


def forked(call: Callable[[], Any], limit: float) -> Any:
    """The result of a call made in a child process, which is stopped after ``limit`` seconds."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        warnings.simplefilter("ignore")
        try:
            sender.send(call())
        except Exception as error:
            known = isinstance(error, Missing | CertificationError)
            sender.send(type(error)(str(error)) if known else RuntimeError(repr(error)))

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        if not receiver.poll(limit):
            raise TimeoutError
        if isinstance(answer := receiver.recv(), Exception):
            raise answer
        return answer
    finally:
        child.kill()
        child.join()


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def figure(value: float, form: str = "", prefix: str = "") -> str:
    """A number to about three digits, or nothing if it was not measured."""
    return "" if np.isnan(value) else prefix + format(value, form or (",.0f" if value >= 100 else ".3g"))


def duration(seconds: float) -> str:
    return f"{figure(1000 * seconds)} ms" if seconds < 1 else f"{figure(seconds)} s"


def verdict(claim: str, value: float, *, least: float = -np.inf, most: float = np.inf) -> None:
    """Say how a measured figure stands against its target."""
    if np.isfinite(value):
        target = f"at least {figure(least)}" if np.isfinite(least) else f"at most {figure(most)}"
        standing = "met" if least <= value <= most else "**missed**"
        print(f"\n{claim}: {figure(value)} (target {target}: {standing})")
