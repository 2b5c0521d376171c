"""Rewriting a sum of terms as the fewest terms, with the plainest arguments, that have the same value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .affine import Affine
from .base import Terms
from .parts import Part, assemble
from .rescaled import Rescaled
from .rewritable import SMOOTH, Rewritable, common_size, repeats
from .table import Table, l1_weights, sole_table

MOST_LAYERS = 4  # a term that reads an entry more often is better left whole than cut into plain ones
MOST_MERGED_KNOTS = 64  # beyond this, one table that holds every entry's knots is slower than several


def simplify(terms: Terms) -> Terms:
    """The same function, in the form that a solver is fastest on.

    Terms that make zeros and ties come first. Those with a fitted scale keep their order among themselves,
    and are never dropped, so the first of them stays the first.
    """
    if not terms.terms or ((table := sole_table(terms)) and table.weights.any()):
        return terms
    function, matrix, _ = terms.terms[0]
    size = (function.size if matrix is None else matrix.shape[1]) - terms.auxiliaries
    return rewrite(map(Part.of, terms.terms), terms.constant, size, terms.auxiliaries)


def rewrite(given: Iterable[Part], constant: float, size: int, auxiliaries: int) -> Terms:
    """`simplify`, for parts that are not yet terms."""
    width, constants = size + auxiliaries, [constant]
    parts = [kept for part in given for kept in _trim(part.unwrapped(), constants)]
    parts = _rename_auxiliaries(parts, size, width) if auxiliaries else parts
    parts = _fuse(_add_equal_arguments(parts))
    parts = [_level(folded, constants) for part in _join(parts, width) for folded in _fold(part)]
    parts = _absorb_tables(_add_equal_arguments(parts))
    parts = [kept for part in parts for kept in _trim(part, constants)]
    if len(parts) == 1 and isinstance(parts[0].function, Table) and parts[0].plain:
        parts = [_widen(parts[0], np.arange(width)) or parts[0]]
    return assemble(sorted(parts, key=_precedence), sum(constants), size, auxiliaries)


def _rename_auxiliaries(parts: list[Part], size: int, width: int) -> list[Part]:
    """Make the argument of a kinked part the auxiliaries themselves, if only smooth parts share them.

    So ``f(z - w) + g(w)`` becomes ``f(u) + g(z - u)``, and a solver holds f's zeros exactly.
    """
    rough = [
        part for part in parts if part.function.precedence != SMOOTH and (part.argument.columns >= size).any()
    ]
    if len(rough) != 1 or rough[0].argument.entrywise:
        return parts
    argument = rough[0].argument
    own = argument.columns >= size
    names = argument.columns[own]
    if not np.array_equal(argument.rows[own], np.arange(argument.size)) or repeats(names):
        return parts
    # Each row says u = gain * w + rest, and is solved for w.
    gains = argument.values[own]
    solved = replace(argument, values=np.where(own, 1.0, -argument.values), offset=-argument.offset)
    sources = np.arange(width)
    sources[names] = width + np.arange(len(names))
    old = Affine.stack([Affine.picks(np.arange(width)), solved.times(1 / gains)]).take(sources)
    return [
        part._replace(argument=Affine.picks(names) if part is rough[0] else part.argument.after(old))
        for part in parts
    ]


def _precedence(part: Part) -> int:
    return part.function.precedence


def _bunches(parts: Iterable[Part], key: Callable[[Part], Hashable]) -> Iterable[list[Part]]:
    """The parts by their keys, in order of first appearance. One whose key is None is alone."""
    bunches = defaultdict(list)
    for k, part in enumerate(parts):
        bunches[key(part) or k].append(part)
    return bunches.values()


def _trim(part: Part, constants: list[float]) -> Iterator[Part]:
    """Leave out the entries that cost nothing or do not vary. What those add goes to ``constants``."""
    function, argument = part
    fixed = argument.counts == 0
    idle = function.idle(fixed & (argument.offset == 0))
    if function.separable and fixed.any():
        value = function.take(fixed).value(argument.offset[fixed])
        if np.isfinite(value):  # else it is a constraint that nothing meets, which the solver must see
            constants.append(value)
            idle = idle | fixed
    if not idle.all():
        yield part.take(~idle) if idle.any() else part
    elif function.fitted:
        yield part


def _level(part: Part, constants: list[float]) -> Part:
    """Move a table's value at 0 to ``constants``, so that it is known by its shape alone."""
    table = part.function
    if not isinstance(table, Table) or table.fitted:
        return part
    heights = table.constants[:, [np.searchsorted(table.knots, 0.0)]]
    if not heights.any():
        return part
    constants.append(float((table.weights * heights[:, 0]).sum()))
    return part._replace(function=replace(table, constants=table.constants - heights))


def _plus(a: Rewritable, b: Rewritable) -> Rewritable | None:
    if isinstance(a, Table) and isinstance(b, Table) and len({*a.knots, *b.knots}) > MOST_MERGED_KNOTS:
        return None
    return cast(Rewritable | None, a.plus(b) or b.plus(a))


def _add_equal_arguments(parts: list[Part]) -> list[Part]:
    """Add up functions of one argument. A sum over single entries joins only its own kind here."""

    def key(part: Part) -> Hashable:
        function, argument = part
        if function.fitted or len(parts) == 1:
            return None
        if function.separable and argument.entrywise:  # other kinds wait for `_absorb_tables`
            return function.kind and (function.kind, argument.key)
        return argument.key

    result = []
    for bunch in _bunches(parts, key):
        sums: list[Part] = []
        for part in sorted(bunch, key=_precedence) if len(bunch) > 1 else bunch:
            for k, earlier in enumerate(sums):
                if total := _plus(earlier.function, part.function):
                    sums[k] = earlier._replace(function=total)
                    break
            else:
                sums.append(part)
        result += sums
    return result


def _steps(argument: Affine) -> np.ndarray:
    """Which rows are a multiple of ``x[i + 1] - x[i]``."""
    steps = (argument.counts == 2) & (argument.offset == 0)
    first, columns, values = argument.starts[steps], argument.columns, argument.values
    steps[steps] = (columns[first + 1] == columns[first] + 1) & (values[first + 1] == -values[first])
    return steps


def _fuse(parts: list[Part]) -> list[Part]:
    """Turn absolute first differences, even if they are stacked on single entries, into one `Fused`."""
    others, lefts, weights = [], [], []
    for part in parts:
        argument = part.argument
        l1 = None if argument.entrywise else l1_weights(part.function)
        if l1 is None or not ((steps := _steps(argument)) | (argument.counts == 1)).all():
            others.append(part)
            continue
        first = argument.starts[steps]
        lefts.append(argument.columns[first])
        weights.append(l1[steps] * np.abs(argument.values[first]))
        others += [] if steps.all() else [part.take(~steps)]
    if not lefts:
        return parts
    from .fused import Fused

    links = np.bincount(np.concatenate(lefts), np.concatenate(weights))
    columns = np.flatnonzero(np.append(links, 0.0) + np.append(0.0, links))
    return [*others, Part(Fused(links[columns[:-1]]), Affine.picks(columns))]


def _join(parts: list[Part], width: int) -> Iterator[Part]:
    """Make one function of those of one kind, if their arguments are alike enough to be stacked."""

    def key(part: Part) -> Hashable:
        function, argument = part
        # A shift can keep a part from folding, and must not hold others back.
        shifted = argument.entrywise and argument.offset.any()
        return function.kind and (function.kind, argument.entrywise, shifted, argument.is_dense(width))

    for first, *others in _bunches(parts, key):
        function = first.function.joined([part.function for part in others]) if others else first.function
        yield Part(function, Affine.stack([part.argument for part in (first, *others)]))


def _fold(part: Part) -> Iterator[Part]:
    """Move the gains and shifts of an entrywise argument into the function, and put its entries in order."""
    function, argument = part
    if not argument.entrywise:
        yield part
        return
    gain, shift, picks = argument.values, argument.offset, Affine.picks(argument.columns)
    inner = function if (gain == 1).all() and not shift.any() else function.stretched(gain, shift)
    if inner:
        yield _widen(Part(inner, picks), _union(picks)) or Part(inner, picks)
    elif repeats(picks.columns):
        yield from _fold_layers(part)
    elif function.bundles is None or common_size(gain, function.bundles) is not None:
        yield Part(Rescaled(function, gain.copy(), shift.copy()), picks)
    else:
        yield part


def _fold_layers(part: Part) -> Iterator[Part]:
    """Fold the first reading of each entry, then the second, and so on."""
    columns = part.argument.columns
    if not part.function.separable or np.bincount(columns).max() > MOST_LAYERS:
        yield part
        return
    first = np.zeros(len(columns), bool)
    first[np.unique(columns, return_index=True)[1]] = True
    yield from _fold(part.take(first))
    yield from _fold(part.take(~first))


def _union(*arguments: Affine) -> np.ndarray:
    """The entries of x that any of these reads, in order."""
    return np.flatnonzero(np.bincount(Affine.stack(arguments).columns))


def _widen(part: Part, columns: np.ndarray) -> Part | None:
    """A part that reads entries as they are, as a function of these ones, which include them."""
    own = part.argument.columns
    if np.array_equal(own, columns):
        return part
    function = part.function.gathered(np.searchsorted(columns, own), len(columns))
    return Part(function, Affine.picks(columns)) if function else None


def _absorb_tables(parts: list[Part]) -> list[Part]:
    """Add each table of plain entries to the first part that can take it."""
    hosts: list[Part] = []
    for part in sorted(parts, key=_precedence):
        guest: Any = part
        if isinstance(part.function, Table) and part.function.separable and part.plain:
            for k, host in enumerate(hosts):
                if guest and host.plain and not host.function.fitted:
                    hosts[k], guest = _absorb(host, guest)
        hosts += [guest] if guest else []
    return hosts


def _absorb(host: Part, guest: Part) -> tuple[Part, Part | None]:
    """The host with all of the guest, or with its share of the host's entries, and what is left."""
    columns = _union(host.argument, guest.argument)
    a, b = _widen(host, columns), _widen(guest, columns)
    if a and b and (total := _plus(a.function, b.function)):
        return a._replace(function=total), None
    shared = np.isin(guest.argument.columns, host.argument.columns)
    if shared.any() and not shared.all():
        wider, left = _absorb(host, guest.take(shared))
        if left is None:
            return wider, guest.take(~shared)
    return host, guest
