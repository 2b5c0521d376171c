"""Version 1 of the format, as docs/saving.md describes it. Files of every version must open for ever.

msgspec checks the types. Each record checks that its parts agree, when it is written and when it is read.
"""

from __future__ import annotations

import math
from collections.abc import Sized
from typing import Annotated, Literal

from msgspec import Meta, Struct

NAME, VERSION = "penalized", 1
MOST_IN_TERM = 100  # variables that one term multiplies
ESTIMATES = "estimate", "stderr", "scale", "dof"  # the numbers of each line of `Intervals`

Count = Annotated[int, Meta(ge=0)]
Number = float | Literal["nan", "inf", "-inf"]  # JSON has no words for these


def number(value: float) -> Number:
    """A value as the file holds it. ``float`` undoes this."""
    return float(value) if math.isfinite(value) else str(float(value))  # type: ignore[return-value]


def _require_length(length: int, **parts: Sized | None) -> None:
    for name, part in parts.items():
        if part is not None and len(part) != length:
            raise ValueError(f"{name} has {len(part):,} entries, where there should be {length:,}")


class Record(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


Level = str | bool | int | dict[str, str] | None  # a dict has one entry: a type, and the level's text
Levels = Annotated[tuple[Level, ...], Meta(min_length=1)]


class Variable(Record):
    name: str
    code: Annotated[str, Meta(min_length=1)]
    levels: Levels | None = None
    shares: tuple[float, ...] = ()
    suffixes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require_length(len(self.levels or ()), shares=self.shares)


class Recipe(Record):
    formula: str | None
    response: str | None
    missing: Literal["raise", "fill", "drop"]
    dropped: Count
    inputs: tuple[str, ...]
    kinds: tuple[Literal["numbers", "labels", "text"], ...]
    fills: tuple[float | None, ...]
    variables: tuple[Variable, ...]
    terms: tuple[Annotated[tuple[Count, ...], Meta(min_length=1, max_length=MOST_IN_TERM)], ...]
    flagged: tuple[Count, ...]
    state: dict[str, dict[str, float | bool | list[float | list[float]] | None]]
    centres: tuple[tuple[str, float], ...] = ()

    def __post_init__(self) -> None:
        _require_length(len(self.inputs), kinds=self.kinds, fills=self.fills)
        if any(max(term) >= len(self.variables) for term in self.terms):
            raise ValueError("a term has a variable that is not listed")
        if any(j >= len(self.inputs) for j in self.flagged):
            raise ValueError("an input is flagged that is not listed")


class Source(Record):
    name: str
    levels: Levels | None = None


class FrameInput(Record, tag="frame"):
    sources: tuple[Source, ...]
    terms: tuple[tuple[str, tuple[str, ...]], ...] = ()


class RecipeInput(Record, tag="recipe"):
    recipe: Recipe


class ArrayInput(Record, tag="array"):
    pass


class SignalInput(Record, tag="signal"):
    pass


Input = FrameInput | RecipeInput | ArrayInput | SignalInput


class Atom(Record):
    text: str
    fitted: bool
    parameters: dict[str, Number]


class Report(Record):
    facts: list[tuple[str, str]]
    notes: list[str]


class Intervals(Record):
    names: list[str]
    columns: list[Count]
    estimate: list[Number]
    stderr: list[Number]
    scale: list[Number]
    dof: list[Number]
    tests: list[tuple[str, Number, Count]]
    reasons: list[tuple[str, str]]
    references: list[str]
    free: Count | None
    clusters: Count | None

    def __post_init__(self) -> None:
        _require_length(len(self.names), **{name: getattr(self, name) for name in ("columns", *ESTIMATES)})
        if any(first > len(self.names) for *_, first in self.tests):
            raise ValueError("a joint test stands above a line that is not listed")


class Fit(Record):
    lam: Number
    intercept: float
    coef: Annotated[list[float], Meta(min_length=1)]
    kinds: Annotated[str, Meta(pattern=r"\A[0-9]*\Z")]
    sigma: Number
    tau: Number
    objective: Number
    gap: Number
    df: Number | None = None
    noise_sd: Number | None = None
    report: Report | None = None
    intervals: Intervals | None = None


class Header(Struct):
    """What every version has. Reading it skips the rest, which takes no memory."""

    format: str = ""
    version: float | str | None = None


class Document(Record):
    format: str
    version: int
    holds: Literal["fit", "path"]
    loss: Atom
    penalty: Atom
    engine: str
    n: Count
    p: Count
    fit_intercept: bool
    standardize: bool
    input: Input
    names: list[str] | None
    sd: list[float] | None
    fits: Annotated[list[Fit], Meta(min_length=1)]
    checksum: str = ""

    def __post_init__(self) -> None:
        _require_length(self.p, names=self.names, sd=self.sd)
        if self.holds == "fit":
            _require_length(1, fits=self.fits)
        for fit in self.fits:
            _require_length(self.p, coef=fit.coef, kinds=fit.kinds)
            if fit.intercept and not self.fit_intercept:
                raise ValueError("there is an intercept, although fit_intercept is false")
