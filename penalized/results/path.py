"""The results at many lams."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np

from .. import plot as figures
from ..diagnostics import KINDS, classify
from .base import Result, read_only, to_user
from .fit import Fit

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Path(Result):
    """Fits at k values of lam. ``path[i]`` is a `Fit`; a slice, mask or list of positions gives a `Path`.

    Attributes
    ----------
    lams, sigmas, taus, objectives, gaps : (k,) read-only arrays, as in `Fit`
    engine : str
    model, thetas
        The problem as the engines see it, and the solutions in the units of ``model.data``.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> path = pz.Problem(X, y, standardize=True).path([300.0, 200.0, 1.0])
    >>> path.coefs.shape, path.predict(X).shape
    ((3, 10), (442, 3))
    >>> [int((fit.coef != 0).sum()) for fit in path]
    [0, 6, 10]
    """

    thetas: np.ndarray
    lams: np.ndarray
    sigmas: np.ndarray
    taus: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    engine: str

    def __post_init__(self) -> None:
        own = vars(self)
        own["thetas"] = read_only(self.thetas)
        for name in "lams", "sigmas", "taus", "objectives", "gaps":
            own[name] = read_only(np.array(own[name], dtype=float))

    def __repr__(self) -> str:
        if not len(self):
            return "Path(0 lams)"
        counts = np.count_nonzero(self.coefs, axis=1)
        return (
            f"Path({len(self):,} lams from {self.lams[0]:.4g} to {self.lams[-1]:.4g}, {counts.min():,} to "
            f"{counts.max():,} of {self.model.data.p:,} coefficients non-zero, "
            f"worst gap={self.gaps.max():.1e}, engine={self.engine!r})"
        )

    def __len__(self) -> int:
        return len(self.lams)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, which: slice | list[int] | np.ndarray) -> Path: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, which: SupportsIndex) -> Fit: ...
    def __getitem__(self, which: Any) -> Fit | Path:
        arrays = self.lams, self.sigmas, self.taus, self.objectives, self.gaps
        if isinstance(which, slice) or np.ndim(which) == 1:
            lams, sigmas, taus, objectives, gaps = (array[which] for array in arrays)
            return Path(self.model, self.thetas[which], lams, sigmas, taus, objectives, gaps, self.engine)
        if not hasattr(which, "__index__"):
            raise TypeError(
                f"A path is indexed by position, not by {which!r}. To fit at a lam, use solve(lam)."
            )
        i = operator.index(which)
        lam, sigma, tau, objective, gap = (float(array[i]) for array in arrays)
        return Fit(self.model, self.thetas[i], lam, sigma, tau, objective, gap, self.engine)

    @cached_property
    def _user(self) -> tuple[np.ndarray, np.ndarray]:
        return to_user(self.model, self.thetas)

    @property
    def coefs(self) -> np.ndarray:
        """(k, p) coefficients in the data's units. Zeros are exact."""
        return self._user[0]

    @property
    def intercepts(self) -> np.ndarray:
        """(k,) intercepts."""
        return read_only(self._user[1])

    def predict(self, X: Any = None) -> np.ndarray:
        """(m, k) predictions for m new rows, a column for each lam. X is read as in `Fit.predict`."""
        predictions = self._times(X, self.coefs.T)
        predictions += self.intercepts
        return predictions

    def to_frame(self, details: bool = False) -> pd.DataFrame:
        """The coefficients, with a row for each lam and a column for each name.

        With ``details``, the columns intercept, nonzero, sigma, tau, objective and gap come first.
        """
        import pandas as pd

        frame = pd.DataFrame(self.coefs, pd.Index(self.lams, name="lam", copy=True), self.names, copy=True)
        if not details:
            return frame
        first = {"intercept": self.intercepts, "nonzero": np.count_nonzero(self.coefs, axis=1)}
        rest = {"sigma": self.sigmas, "tau": self.taus, "objective": self.objectives, "gap": self.gaps}
        return pd.concat([pd.DataFrame(first | rest, frame.index), frame], axis=1)

    def plot(
        self, ax: Axes | None = None, x: str = "lam", *, max_labels: int = 14, label: str | None = None
    ) -> Axes:
        """Draw each ``coef * sd`` against ``x``, which is "lam" or "norm", the sum of their magnitudes.

        Up to ``max_labels`` of the largest curves are named. If the penalty has a linear and a quadratic
        part, as berhu does, they are thick where they are ridge-like. A signal is drawn with up to five of
        its fits instead.
        """
        if x not in ("lam", "norm"):
            raise ValueError(f'x must be "lam" or "norm", not {x!r}.')
        path = self._falling()
        if self.model.data.signal:
            if x != "lam":
                raise ValueError("A signal is drawn against its rows, with a curve for each lam. Drop x.")
            return figures.signals(*self._observed, path.lams, path.coefs, label=label, ax=ax)
        values = path.coefs * self.model.data.sd
        return figures.trace(
            path.lams if x == "lam" else np.abs(values).sum(axis=1),
            values,
            self.names,
            path._ridge_like(),
            xlabel="lam" if x == "lam" else "sum of |standardised coefficients|",
            log=x == "lam",
            max_labels=max_labels,
            label=label,
            ax=ax,
        )

    def plot_scales(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Draw the fitted scales, sigma and tau, against lam."""
        path = self._falling()
        both = ("sigma", path.sigmas, self.model.loss), ("tau", path.taus, self.model.penalty)
        curves = {name: values for name, values, atom in both if atom.fitted}
        if not curves:
            raise ValueError('Neither atom has a fitted scale to draw. Give one of them scale="fit".')
        return figures.scales(path.lams, curves, label=label, ax=ax)

    def _ridge_like(self) -> np.ndarray | None:
        """(k, p) where the penalty is quadratic, if it has a linear part too."""
        points = zip(self.thetas, self.taus, strict=True)
        # At lam = 0 the curves go on as they came, so the kinds are those of a vanishing penalty.
        kinds = np.array([classify(self.model, theta, 1.0, tau) for theta, tau in points])
        ridge, lasso = (kinds == KINDS.index(kind) for kind in ("ridge-like", "lasso-like"))
        table = self.model.penalty_table
        mixed = table is not None and table.curvatures.any() and (lasso.any() or not table.curvatures.all())
        return ridge if mixed else None

    def _falling(self) -> Path:
        if not len(self):
            raise ValueError("The path is empty, so there is nothing to draw.")
        return self[np.argsort(-self.lams, kind="stable")]
