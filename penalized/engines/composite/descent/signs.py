"""Bounds at 0 as part of the penalty that they share entries with, so that they need no rows of K."""

from __future__ import annotations

import copy

import numpy as np

from ....terms.signed import Signed
from ..matrix import Matrix
from ..program import Program
from ..stack import CONSTRAINT, Stack


def fold_signs(program: Program) -> Program:
    """The same program at any lam above 0. It is unchanged unless all its constraints can be folded."""
    lower, upper = program.box
    *coupled, last = program.coupled.parts
    signs = np.zeros(program.width)
    signs[: len(lower)] = 1.0 * (lower == 0) - (upper == 0)
    bounds = np.isfinite(program.box).sum()
    if last.role != CONSTRAINT or program.roles[CONSTRAINT] or np.count_nonzero(signs) != bounds:
        return program
    direct = []
    for part in program.direct.parts:
        if part.function.symmetric and (own := signs[part.entries]).any():
            part, bounds = part._replace(function=Signed(part.function, own)), bounds - np.count_nonzero(own)
        direct.append(part)
    if bounds:
        return program
    folded, height = copy.copy(program), int(last.entries[0])
    folded.coupled, folded.direct = Stack(coupled, height), Stack(direct, program.width)
    folded.matrix = Matrix(
        [band[:2] for band in program.matrix.bands[:-1]], program.width, program.matrix.losses
    )
    for name in "offset", "in_loss", "row_give", "row_step", "leverage", "reach", "smooth_rows":
        setattr(folded, name, getattr(program, name)[:height])
    folded.held_at_zero = program.held_at_zero | (signs != 0)
    return folded
