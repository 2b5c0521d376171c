"""The ways to write the groups of `GroupL2` and their weights, and their reduction to positions."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .names import Names, has_labels, holds_names
from .parameters import show


def read_groups(groups: Any) -> Any:
    """A private copy: a tuple, dict or Series, whose values are all labels or all tuples of members."""
    if isinstance(groups, np.ndarray) and groups.ndim == 1 and groups.size and groups.dtype.kind in "iu":
        return tuple(groups.tolist())
    values = _values(groups) if np.iterable(groups) and not isinstance(groups, str) else ()
    if not values or hasattr(groups, "columns"):
        raise ValueError(
            "groups in GroupL2 must be one label per entry, or lists of entries, in a list, dict or Series."
        )
    nested = [np.iterable(group) and not isinstance(group, str) for group in values]
    if any(nested):
        if not all(nest and len(group) for nest, group in zip(nested, values, strict=True)):
            raise ValueError("When GroupL2 is given a list of groups, each must be a non-empty list.")
        values = tuple(map(tuple, values))
    elif missing := [k for k, label in enumerate(values) if _is_missing(label)]:
        raise ValueError(f"The labels of GroupL2 at positions {show(missing)} are missing. Give each one.")
    if isinstance(groups, Mapping) or (has_labels(groups) and nested[0]):
        if len(set(groups.keys())) == len(values):
            return dict(zip(groups.keys(), values, strict=True))
        return values
    return groups.copy() if has_labels(groups) else values


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def _values(groups: Any) -> tuple[Any, ...]:
    return tuple(groups.values() if isinstance(groups, Mapping) else groups)


def members_of(groups: Any, size: int) -> list[np.ndarray]:
    """The positions in each group: in the order listed, or in that of the sorted labels."""
    if groups is None:
        return list(np.arange(size)[:, None])
    values = _values(groups)
    if isinstance(values[0], tuple):
        members = [np.array(group) for group in values]
        if any(g.dtype.kind not in "iu" or g.min() < 0 or g.max() >= size for g in members):
            raise ValueError(
                f"The groups of GroupL2 must hold positions from 0 to {size - 1} or, as the penalty of "
                "a Problem, column names. An atom that is called on its own knows no names."
            )
        return members
    if isinstance(groups, dict):
        raise ValueError(
            "The labels of GroupL2 are given by name, which only works in a Problem. Give a list."
        )
    if len(values) != size:
        raise ValueError(f"GroupL2 has {len(values)} labels but is applied to {size} entries.")
    labels = np.unique(values, return_inverse=True)[1]
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels)).tolist()
    return [order[start:end] for start, end in pairwise([0, *ends])]


def place_groups(groups: Any, names: Names) -> tuple[tuple[Any, ...], list[Any]]:
    """The groups with no names left in them, and their own labels, if any, in the order of `members_of`."""
    values = _values(groups)
    if isinstance(values[0], tuple):
        return tuple(map(tuple, names.members(values, "GroupL2"))), list(groups) * isinstance(groups, dict)
    if holds_names(groups, names, optional=True):
        which = names.assign(list(groups.keys()), "GroupL2")
        if left := [names[j] for j in np.flatnonzero(which < 0)]:
            raise ValueError(
                f"GroupL2 has no label for {show(left)}. Give each one, or give lists of members, which "
                "leave the other entries free."
            )
        values = tuple(values[k] for k in which)
    return values, np.unique(values).tolist()


def place_weights(weights: Any, members: list[np.ndarray], labels: list[Any], names: Names) -> np.ndarray:
    """One weight for each group, from weights by its label or by the name of a member. The default is 1."""
    if not holds_names(weights, names):
        return np.array(weights)
    labelled = {key: g for g, label in enumerate(labels) for key in (label, str(label))}
    given: list[set[float]] = [set() for _ in members]
    by_member = {}
    if len(set(weights.keys())) < len(weights):
        raise ValueError("The weights of GroupL2 have duplicate names. Give each name once.")
    for key, weight in weights.items():
        g = labelled.get(key, labelled.get(str(key)))
        if g is None:
            if labels and not names.knows(key):
                raise ValueError(
                    f"The weights of GroupL2 name {key!r}, which is no group's label, {show(labels)}, "
                    "and no member's name."
                )
            by_member[key] = weight
            continue
        if (
            names.named
            and names.knows(key)
            and not np.isin(names.members([[str(key)]], "")[0], members[g]).all()
        ):
            raise ValueError(
                f"The weight of GroupL2 for {key!r} is ambiguous: that is the label of one group and the "
                "name of a column outside it. Relabel the groups, or give the weights as a vector."
            )
        given[g].add(weight)
    each = names.numbers(by_member, "The weights of GroupL2", -1.0)
    for group, found in zip(members, given, strict=True):
        found.update(each[group][each[group] >= 0].tolist())
        if len(found) > 1:
            raise ValueError(
                f"The weights of GroupL2 are ambiguous: the group of {show([names[j] for j in group])} is "
                f"given {show(sorted(found))}. A group has one weight."
            )
    return np.array([min(found, default=1.0) for found in given])
