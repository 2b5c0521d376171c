"""The user's Dask collections as chunks of rows, and a pass over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial, reduce
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from dask.utils import ensure_dict

from ..data import Columns, is_dask, shared_index
from ..data.arrays import as_vector, first_row, is_pandas, require_length
from ..data.lazy import in_whole_rows
from ..data.weights import read_counts, read_weight
from ..selection.folds import MOST_SHUFFLED
from ..threads import one_thread

T = TypeVar("T")
FAN_IN = 4  # results that one task merges


class Chunk(NamedTuple):
    """Some rows, as the user holds them. ``folds`` has a number for each row of positive weight."""

    number: int
    X: Any
    vectors: dict[str, Any]
    folds: np.ndarray | None = None

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Validated y, the weights with the counts in them, and how many observations each row stands for."""
        n, given = self.X.shape[0], self.vectors
        y = as_vector(given["y"], "y", n)
        weight = (
            read_weight(given["sample_weight"], "sample_weight", n)
            if "sample_weight" in given
            else np.ones(n)
        )
        counts = read_counts(given["counts"], n) if "counts" in given else 1.0
        shared_index(X=self.X, **given)
        return y, weight * counts, (weight > 0) * counts

    def encode(self, columns: Columns) -> tuple[Any, np.ndarray, np.ndarray]:
        """X with the columns of all chunks, y and the weights."""
        y, weight, _ = self.read()
        return columns.encode(self.X) if len(y) else np.empty((0, columns.p)), y, weight

    def outside(self, fold: int | None, weight: np.ndarray) -> np.ndarray:
        """The weights, with 0 for the rows of this fold, if there is one."""
        if fold is None:
            return weight
        weight = weight.copy()
        weight[weight > 0] *= self.folds != fold
        return weight


class BadChunk(Exception):
    """The chunk whose number is the argument did not pass validation."""


class Chunks:
    """X, and vectors that are cut where it is, as keys in one Dask graph. Nothing is read until `total`.

    Tasks are written into the graph, since ``dask.delayed`` takes a time that grows as the chunks squared.
    """

    def __init__(self, X: Any, **vectors: Any) -> None:
        X = in_whole_rows(X)
        self.graph: dict[Any, Any] = {}
        self.X, self.lengths = self._include(X), _known_lengths(X)
        given = {name: value for name, value in vectors.items() if value is not None or name == "y"}
        self.vectors = {name: self._cut(value, name) for name, value in given.items()}

    def total(self, task: Callable[[Chunk], T], merge: Callable[[T, T], T], folds: Folds | None = None) -> T:
        """One pass: the task's results for all chunks, merged in an order that no scheduler changes."""
        graph = dict(self.graph)
        (shared,), dealt = _add(graph, "task", [task]), [folds.write(graph)] if folds else []
        parts = list(zip(self.X, *self.vectors.values(), *dealt, strict=True))
        runs = [partial(_run, k, list(self.vectors)) for k in range(len(parts))]
        level = _add(graph, "pass", [(run, shared, *own) for run, own in zip(runs, parts, strict=True)])
        while len(level) > 1:
            groups = (level[k : k + FAN_IN] for k in range(0, len(level), FAN_IN))
            level = _add(graph, "merge", [(partial(reduce, merge), group) for group in groups])
        try:
            return _compute(graph, level[0])
        except BadChunk as error:
            number = error.args[0]
        # Errors count rows from the top of the data, so the chunk is read again once its place is known.
        lengths = self._count()
        for name, keys in self.vectors.items():
            if (theirs := self._measure(keys)) != lengths:
                require_length(sum(theirs), name, sum(lengths))
                raise _cut_apart(name)
        again = partial(runs[number], start=sum(lengths[:number]))
        _compute(graph, *_add(graph, "check", [(again, shared, *parts[number])]))
        raise ValueError("The data changed while they were read. Each chunk must be the same in every pass.")

    def _include(self, collection: Any) -> list[Any]:
        """The key of each chunk.

        Dask's optimiser would merge a frame's small files by how many columns are read, which differs for X
        and y, and would compute twice what they share. ``simplify`` only drops the unused columns.
        """
        collection = collection.simplify() if hasattr(collection, "simplify") else collection
        self.graph.update(ensure_dict(collection.__dask_graph__()))
        return list(flatten(collection.__dask_keys__()))

    def _count(self) -> list[int]:
        self.lengths = self.lengths or self._measure(self.X)
        return self.lengths

    def _measure(self, keys: Sequence[Any]) -> list[int]:
        graph = dict(self.graph)
        lengths = _add(graph, "length", [(len, key) for key in keys])
        return _compute(graph, *_add(graph, "lengths", [(list, lengths)]))

    def _cut(self, vector: Any, name: str) -> list[Any]:
        """The vector's part for each chunk of X. Rows are counted, in a pass, only if they must be."""
        if not is_dask(vector):
            ends = np.cumsum([0, *self._count()])
            values = as_vector(vector, name, ends[-1])
            values = vector.copy().iloc if is_pandas(vector, "Series") else values  # labels are checked too
            return _add(self.graph, name, [values[a:b] for a, b in pairwise(ends)])
        if not getattr(vector, "ndim", 0) or vector.shape[1:] not in ((), (1,)):
            raise ValueError(f"{name} must hold one number for each row of X: pass a Dask Series or vector.")
        keys, lengths = self._include(vector), _known_lengths(vector)
        if lengths is None and len(keys) == len(self.X):
            return keys  # their lengths are compared as they are read
        require_length(sum(lengths or self._measure(keys)), name, sum(self._count()))
        if lengths is None:
            raise _cut_apart(name)
        return self._include(vector.rechunk({0: tuple(self._count())}))


class Folds(NamedTuple):
    """How rows are dealt into folds. Each pass deals them again, so that no client holds a label a row."""

    number: int
    sizes: Sequence[int]  # how many rows of each chunk have weight
    rng: np.random.Generator

    def write(self, graph: dict[Any, Any]) -> list[Any]:
        """Add each chunk's labels to the graph. Unless the rows are very many, they are those of memory."""
        if sum(self.sizes) > MOST_SHUFFLED:
            seeds = deepcopy(self.rng).integers(2**63, size=len(self.sizes))
            each = zip(self.sizes, seeds, strict=True)
            return _add(graph, "folds", [(partial(_deal, self.number, *own),) for own in each])
        (labels,) = _add(graph, "deal", [(partial(_deal, self.number, sum(self.sizes), self.rng),)])
        bands = pairwise(np.cumsum([0, *self.sizes]))
        return _add(graph, "folds", [(itemgetter(slice(*band)), labels) for band in bands])


def _add(graph: dict[Any, Any], name: str, tasks: Sequence[Any]) -> list[Any]:
    """Put tasks or values in the graph, under new keys."""
    token = f"penalized-{name}-{uuid4().hex}"
    graph.update({(token, k): task for k, task in enumerate(tasks)})
    return [(token, k) for k in range(len(tasks))]


def _compute(graph: dict[Any, Any], key: Any) -> Any:
    with one_thread:  # the scheduler's threads are busy with chunks of their own
        return Delayed(key, graph).compute()


def _cut_apart(name: str) -> ValueError:
    return ValueError(
        f"X and {name} are partitioned differently, so their rows may not match. Take both from one data "
        f"frame, or pair them by position: pass {name}.to_dask_array(lengths=True)."
    )


def _known_lengths(collection: Any) -> list[int] | None:
    chunks = () if hasattr(type(collection), "index") else collection.chunks[0]
    return list(chunks) if chunks and not np.isnan(chunks).any() else None


def _run(
    number: int,
    names: Sequence[str],
    task: Callable[[Chunk], T],
    X: Any,
    *parts: Any,
    start: int | None = None,
) -> T:
    """The task on one chunk. A fault is explained only if the ``start`` of the chunk is known."""
    token = first_row.set(start or 0)
    try:
        return task(Chunk(number, X, dict(zip(names, parts, strict=False)), *parts[len(names) :]))
    except (TypeError, ValueError):
        if start is None:
            raise BadChunk(number) from None
        raise
    finally:
        first_row.reset(token)


def _deal(count: int, size: int, seed: Any) -> np.ndarray:
    return (np.random.default_rng(deepcopy(seed)).permutation(size) % count).astype(np.uint8)
