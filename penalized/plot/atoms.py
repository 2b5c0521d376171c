"""The shape of an atom."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..atoms import Atom
from .legends import labelled, legend_above
from .style import GREY, axes, drawn_on
from .text import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_atom(
    atom: Atom, ax: Axes | None = None, *, limit: float | None = None, label: str | None = None
) -> Axes:
    """Draw an atom's f(z) for one entry, with a dot at each knot.

    A fitted scale is held at 1 and weights are left out. Atoms drawn on one ``ax`` differ in colour and dash.

    Parameters
    ----------
    limit : float, optional
        Draw from ``-limit`` to ``limit``. By default that is 3, or further if the knots need it.
    label : str, optional
        Its name in the legend. By default that is how the atom is written.

    Examples
    --------
    >>> import penalized as pz
    >>> ax = pz.plot_atom(pz.Berhu(), pz.plot_atom(pz.Huber()))
    >>> len(ax.lines)
    2
    """
    if not isinstance(atom, Atom):
        raise TypeError(
            f"plot_atom needs an atom such as pz.Huber(), with its parentheses, not {atom!r:.60}."
        )
    params = atom.get_params()
    fixed = {name: 1.0 for name, value in params.items() if isinstance(value, str) and value == "fit"}
    bare = atom.with_params(**fixed, **{name: None for name in params if name.endswith("weights")})
    table, value = bare.table(1), bare.evaluator(1)
    knots = np.empty(0) if table is None else table.knots
    limit = limit or max(3.0, 2 * np.abs(knots).max(initial=0.0))
    knots = knots[np.abs(knots) <= limit]
    z = np.union1d(np.linspace(-limit, limit, 201), knots)
    values = np.array([value(point, None) for point in z[:, None]])

    ax = axes(ax)
    _, colour, dash, _ = drawn_on(ax, "atoms").add()
    ax.plot(z, values, dash, color=colour, label=plain(repr(atom) if label is None else label))
    ax.scatter(knots, values[z.searchsorted(knots)], s=22, facecolor="white", edgecolor=colour, zorder=3)
    ax.grid(color=GREY, alpha=0.15)
    ax.set(xlabel="z", ylabel="f(z)")
    legend_above(ax, labelled(ax))
    return ax
