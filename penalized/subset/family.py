"""The best subsets of every size, and the choice among them."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..atoms import L1, L2
from ..data import Data, read_data
from ..least_squares import DEPENDENT, triangulate
from ..model import Model
from ..results import Fit
from .search import search

if TYPE_CHECKING:
    import pandas as pd

    from ..selection import Fold, Selection


def best_subset(
    X: Any,
    y: Any,
    max_size: int | None = None,
    *,
    sample_weight: Any = None,
    counts: Any = None,
    fit_intercept: bool = True,
    progress: bool | None = None,
) -> Subsets:
    """For each k, minimise ``sum((y - intercept - X @ coef)**2)`` with at most k non-zero coefficients.

    The search is an exact branch and bound. It takes up to 64 columns, of which at most 4 are combinations
    of the others, or any number of columns if ``max_size`` leaves at most 10**9 subsets. Anything larger
    is refused. Beyond 50 columns, all sizes can take minutes or much longer.

    Parameters
    ----------
    X, y, sample_weight, counts, fit_intercept : see `Problem`
    max_size : int, optional
        The largest k. By default, the number of columns, or the number that interpolates the rows.
    progress : bool, optional
        Whether to show a bar. By default it appears on slow work, in a terminal or notebook.

    Returns
    -------
    Subsets
        A sequence whose item k is the `Fit` of size k. It has fewer than k non-zero coefficients only
        where no further column improves the fit.

    Examples
    --------
    >>> import penalized as pz
    >>> subsets = pz.best_subset(*pz.load_diabetes())
    >>> [name for name, coef in zip(subsets[3].names, subsets[3].coef) if coef]
    ['bmi', 'map', 'ltg']
    >>> subsets.select("bic").size
    5
    """
    if max_size is not None and not (isinstance(max_size, numbers.Integral) and max_size >= 0):
        raise ValueError(f"max_size must be a whole number, at least 0, or None, not {max_size!r}.")
    data = read_data(X, y, sample_weight, fit_intercept, False, counts)
    size = data.observations - data.fit_intercept if max_size is None else max_size
    thetas, chosen = search(data, min(int(size), data.p), progress)
    return Subsets(tuple(_fit(data, theta, columns) for theta, columns in zip(thetas, chosen, strict=True)))


def _fit(data: Data, theta: np.ndarray, columns: np.ndarray) -> Fit:
    """Least squares on these columns, as the solution of a model whose bounds hold the others at 0."""
    lower, upper = np.zeros((2, data.p))
    lower[columns], upper[columns] = -np.inf, np.inf
    rss = float(data.weight @ (data.y - data.design @ theta) ** 2)
    return Fit(Model(data, L2(), L1(), lower, upper), theta, 0.0, 1.0, 1.0, rss, 0.0, "subset")


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Sequence[Fit]):
    """The best subsets of sizes 0, 1, 2, ... Item k is the `Fit` of size k; its ``objective`` is the RSS."""

    fits: tuple[Fit, ...]

    def __len__(self) -> int:
        return len(self.fits)

    def __getitem__(self, size: Any) -> Any:
        try:
            return self.fits[size]
        except IndexError:
            raise IndexError(
                f"There is no subset of size {size}: the search ran to size {len(self) - 1}."
            ) from None

    def __repr__(self) -> str:
        return f"Subsets(sizes 0 to {len(self) - 1} of {len(self[0].coef):,} columns)"

    @property
    def coefs(self) -> np.ndarray:
        """(len, p) coefficients in the data's units."""
        return np.array([fit.coef for fit in self])

    @property
    def intercepts(self) -> np.ndarray:
        return np.array([fit.intercept for fit in self])

    @property
    def rss(self) -> np.ndarray:
        """The weighted residual sum of squares at each size."""
        return np.array([fit.objective for fit in self])

    @property
    def lams(self) -> np.ndarray:
        """Zeros: the columns that are in are not shrunk."""
        return np.zeros(len(self))

    def predict(self, X: Any) -> np.ndarray:
        """(m, len) predictions for m new rows, a column for each size. X is read as in `Fit.predict`."""
        return self[0].model.data.columns.times(X, self.coefs.T) + self.intercepts

    def to_frame(self) -> pd.DataFrame:
        """The coefficients, with a row for each size and a column for each name."""
        import pandas as pd

        return pd.DataFrame(self.coefs, pd.RangeIndex(len(self), name="size"), self[0].names)

    def select(
        self,
        method: str = "cv",
        *,
        folds: Any = 5,
        groups: Any = None,
        rule: str = "min",
        score: Any = None,
        seed: Any = 0,
        n_jobs: int | None = None,
        noise_sd: float | None = None,
        progress: bool | None = None,
    ) -> Selection:
        """Choose the size. The methods and options are those of `Problem.select`.

        ``"cv"`` repeats the search in each fold. The other methods count one degree of freedom for each
        coefficient, as is usual; that ignores the search, so they lean towards larger subsets.
        """
        from .. import selection

        data = self[0].model.data
        rules = selection.read_rules(data, method, rule, folds, groups, score, seed, noise_sd, n_jobs)
        model = Model.unbounded(data, L2(), L1())
        if rules.folds:
            tasks = [partial(_held_out, data, fold, len(self) - 1) for fold in rules.folds]
            held_out = selection.run(tasks, n_jobs=n_jobs, threads=True, label="folds", progress=progress)
            curve = selection.held_out_curve(model, rules, held_out)
        else:
            thetas, residuals = np.array([f.theta for f in self]), np.array([f.residuals for f in self])
            df = np.count_nonzero(self.coefs, axis=1) + float(data.fit_intercept)
            full = partial(_full_fit, data)
            curve = selection.criterion_curve(model, method, thetas, residuals, df, noise_sd, full)
        return selection.Selection(method, rule, self, np.arange(len(self)), curve, curve.pick(rule), "size")


def _full_fit(data: Data) -> Fit:
    columns = np.arange(data.p)
    return _fit(data, triangulate(data).solve(columns, DEPENDENT), columns)


def _held_out(data: Data, fold: Fold, max_size: int) -> np.ndarray:
    from ..selection import held_out_residuals

    part = data.take(fold.train, fold.train_counts)
    return held_out_residuals(data, fold.test, part, search(part, max_size, False)[0])
