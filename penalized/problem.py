"""The builder: what users hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .atoms import Atom, Berhu, Huber, is_adaptive, read_atom
from .data import Data, RowNames, Rows, is_dask, per_column, read_rows, read_signal
from .data.reading import refuse_for_a_signal
from .model import Model
from .path import EngineChoice, Tracer, choose_engine
from .results import Fit, Path
from .spelling import separate_weights
from .threads import threads_for

if TYPE_CHECKING:
    from .engines.conic import Program
    from .selection import Bootstrap, Selection, Stability

_HUBER, _BERHU = Huber(), Berhu()


def read_loss(loss: Atom, rows: Rows, fit_intercept: bool, standardize: bool) -> tuple[Atom, Data]:
    """The loss with its row labels resolved, and the data, which take its row weights."""
    try:
        loss = loss.bind(RowNames(rows.labels, len(rows.y)))
    except ValueError as error:
        raise ValueError(f"In the loss: {error}") from None
    loss, own = separate_weights(loss)
    return loss, rows.to_data(fit_intercept, standardize, own)


def _tracer(model: Model, *options: Any) -> Tracer:
    if not model.data.in_chunks:
        return Tracer(model, *options)
    from .chunks import ChunkTracer

    return ChunkTracer(model, *options)


class Problem:
    """Minimise ``loss(y - intercept - X @ coef) + lam * penalty(coef)``.

    Sums are plain, with no 1/n and no 1/2, and the intercept is never penalised. The problem keeps its own
    copy of the data, never changes, and may be shared between threads. If an atom or ``constraints`` uses a
    cvxpy Parameter, each call takes its value at that moment, and the results keep it.

    Parameters
    ----------
    X : (n, p) array, SciPy sparse matrix, pandas or polars frame, or Dask array or frame
        None stands for the identity: y is then a signal, ``coef`` is the fitted signal, and there is no
        intercept. Dask collections are not copied but read in passes, chunk by chunk, and must not change.
    y : (n,) response
    loss, penalty : Atom
        Owen's hybrid by default. The loss's own ``weights`` act as ``sample_weight``.
    sample_weight : (n,), optional
        Multiplies each row's loss. The sample size stays the number of rows of positive weight.
    counts : (n,) whole numbers, optional
        Row i stands for ``counts[i]`` observations, as if it were repeated.
    fit_intercept : bool, optional
        By default there is one, unless X is None.
    standardize : bool
        Apply the penalty to ``coef * sd``, with the weighted 1/n standard deviations of the columns.
        Results, bounds and constraints stay in the data's units.
    lower, upper : number, (p,) or mapping from column names, optional
        Bounds on the coefficients.
    constraints : callable, optional
        Takes the cvxpy ``coef`` and returns cvxpy constraints.

    Examples
    --------
    >>> import penalized as pz
    >>> X, y = pz.load_diabetes()
    >>> problem = pz.Problem(X, y, pz.Huber(), pz.Berhu(), standardize=True)
    >>> round(problem.lam_max, 2)
    220.57
    >>> int((problem.solve(200.0).coef != 0).sum())
    6
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: Atom = _HUBER,
        penalty: Atom = _BERHU,
        *,
        sample_weight: Any = None,
        counts: Any = None,
        fit_intercept: bool | None = None,
        standardize: bool = False,
        lower: Any = None,
        upper: Any = None,
        constraints: Callable[[Any], Any] | None = None,
    ) -> None:
        loss, penalty = read_atom(loss, "loss"), read_atom(penalty, "penalty")
        if constraints is not None and not callable(constraints):
            raise TypeError(
                "constraints must be a function of coef, such as lambda coef: [coef[0] >= coef[1]]."
            )
        if X is None:
            refuse_for_a_signal(fit_intercept, standardize)
        intercept = X is not None if fit_intercept is None else fit_intercept

        def pose(loss: Atom, data: Data) -> Model:
            least = per_column(lower, data.columns, "lower", -np.inf)
            most = per_column(upper, data.columns, "upper", np.inf)
            return Model(data, loss, penalty, least, most, constraints).with_atoms(loss, penalty)

        if is_dask(X):
            from .chunks import read_chunks

            self.model = read_chunks(X, y, sample_weight, counts, loss, intercept, standardize, pose)
            return
        rows = read_signal(y, sample_weight, counts) if X is None else read_rows(X, y, sample_weight, counts)
        self.model = pose(*read_loss(loss, rows, intercept, standardize))
        if is_adaptive(penalty):
            from .selection import adapt

            self.model = adapt(self.model)

    @classmethod
    def from_model(cls, model: Model) -> Problem:
        """Wrap a model that is already built."""
        problem = cls.__new__(cls)
        problem.model = model
        return problem

    def __repr__(self) -> str:
        model, data = self.model, self.model.data
        shape = f"signal of {data.n}" if data.signal else f"{data.n} x {data.p}"
        written = model.atoms["penalty"]
        penalty = written if is_adaptive(written) else model.penalty
        return f"Problem({shape}, loss={model.loss!r}, penalty={penalty!r})"

    @property
    def lam_max(self) -> float:
        """The least lam at which every penalised coefficient is zero, or as near zero as it is allowed.

        A penalty such as ridge never gets there. For those it is the top of the default grid, where about
        1% of the fit is left.
        """
        model = self.model.snapshot()
        return self._fixed_lam_max if model is self.model else _tracer(model).lam_max

    @cached_property
    def _fixed_lam_max(self) -> float:
        return _tracer(self.model).lam_max

    @property
    def engine(self) -> EngineChoice:
        """The engine that ``engine="auto"`` takes, as ``name``, and why, as ``reason``."""
        model = self.model.snapshot()
        if model.data.in_chunks:
            from .chunks import local_model

            model = local_model(model)
        return choose_engine(model, "auto", None)

    @property
    def set_aside(self) -> np.ndarray:
        """Whether `resistant` has set aside each row of the table, which includes any that were dropped."""
        return self.model.data.in_table(self.model.data.set_aside)

    def resistant(self) -> Problem:
        """The same problem with a weight of 0 on the badly fitted rows that drag its fit.

        This withstands outliers in X, which no convex loss does. The rows are marked in `set_aside`, and
        the columns are standardised without them. The choice is deterministic, and depends neither on lam
        nor on the units or the order of the columns.

        Examples
        --------
        >>> import penalized as pz
        >>> X, y = pz.load_diabetes()
        >>> X.loc[[7, 30], "bmi"] *= 100
        >>> X.index[pz.Problem(X, y).resistant().set_aside].tolist()
        [7, 30]
        """
        from .resistance import resistant_rows

        return Problem.from_model(self.model.setting_aside(resistant_rows(self.model.snapshot())))

    def solve(
        self,
        lam: float | None = None,
        *,
        bound: float | None = None,
        start: Fit | None = None,
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
    ) -> Fit:
        """Fit at one ``lam``, or minimise the loss subject to ``penalty(coef) <= bound``.

        Parameters
        ----------
        start : Fit, optional
            A warm start with the same columns, from this problem or another. It changes only the time.
        engine : "auto", "native" or "cvxpy"
        solver : str, optional
            A cvxpy solver, such as "CLARABEL", "ECOS" or "SCS". Naming one implies ``engine="cvxpy"``.
        tol : float
            The largest relative duality gap to accept.
        progress : bool, optional
            Whether to show a bar. By default it appears on slow work, in a terminal or notebook.

        Raises
        ------
        CertificationError
            If the gap stays above ``tol``. The error's ``best`` is the best point found.
        """
        if (lam is None) == (bound is None):
            raise TypeError('Give either lam or bound=. To have lam chosen for you, use select("cv").')
        tracer = _tracer(self.model.snapshot(), engine, solver, tol, progress)
        if start is not None:
            tracer.start_from(start)
        if bound is None:
            return tracer.solve(lam)
        from .bound import solve_bound

        return solve_bound(tracer, bound)

    def path(
        self,
        lams: Any = None,
        *,
        n_lams: int = 100,
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
    ) -> Path:
        """Fit at each of ``lams``, kept in the order given. The options are as for `solve`.

        By default there are ``n_lams`` of them, from `lam_max` down to where the fit stops changing, and
        closest together where it changes most.
        """
        tracer = _tracer(self.model.snapshot(), engine, solver, tol, progress)
        return tracer.path(tracer.grid(n_lams) if lams is None else lams)

    def select(
        self,
        method: str = "cv",
        *,
        over: Mapping[str, Collection[Any]] | None = None,
        lams: Any = None,
        n_lams: int = 100,
        folds: Any = 5,
        repeats: int | str = 1,
        groups: Any = None,
        rule: str = "min",
        score: Any = None,
        seed: Any = 0,
        n_jobs: int | None = None,
        noise_sd: float | None = None,
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
    ) -> Selection:
        """Choose lam, and any parameters in ``over``. Under squared loss, with s the noise sd, it minimises

        - ``"cv"``: the mean square of the pooled held-out residuals;
        - ``"loo"``: the same for leave-one-out residuals, approximated from one path under a smooth loss;
        - ``"gcv"``: ``RSS / n / (1 - df / n)**2``;
        - ``"stein"``: ``(RSS + 2 * s**2 * df) / n - s**2``;
        - ``"aic"``, ``"bic"``: ``n * log(2 * pi * s**2) + RSS / s**2 + c * df``, with c = 2 or log(n).

        Any other loss takes the place of the squares, so that a robust fit is tuned robustly. The last
        four refuse a loss that does not stand for noise in each row, such as a one-sided one.

        Parameters
        ----------
        over : dict of lists, optional
            Values to try for the atoms' parameters, named ``"loss__M"``, ``"penalty__scale_cost"`` and so
            on after `Atom.get_params`, or whole atoms for ``"loss"`` and ``"penalty"``. Every combination
            is tried on the same folds, and the best is `Selection.params`. If the losses differ, the
            default ``score`` is ``Huber()`` for all. "cv" tries each on 20 lams of its default grid,
            and the best on the lams that are left around its choice.
        lams, n_lams : see `path`
            The default grid is extended while the best score is at its end. Given ``lams`` are not.
        folds : int, scikit-learn splitter, or (train, test) pairs
            A number shuffles the observations by ``seed``. Each fold is standardised afresh, and its lam is
            scaled by its share of the loss.
        repeats : int or "auto"
            How many shuffles a number of folds is dealt from. "auto" is 3 for up to 33 observations, 2 for
            up to 50, and otherwise 1.
        groups : (n,) labels, optional
            Rows that share a label stay in one fold, and the standard error is over the groups.
        rule : "min" or "1se"
            The least score, or the largest lam within one standard error of it.
        score : "mse", "mae", Atom, or function of (y, predicted), optional
            What "cv" and "loo" measure, in place of the model's loss. Lower is better.
        n_jobs : int, optional
            Folds to fit at once, through joblib. The result does not depend on it.
        noise_sd : float, optional
            s. By default it is estimated, and the result says how.
        engine, solver, tol, progress : see `solve`

        Examples
        --------
        >>> import penalized as pz
        >>> X, y = pz.load_diabetes()
        >>> choice = pz.Problem(X, y, pz.L2(), pz.L1(), standardize=True).select("bic")
        >>> choice.size, round(choice.noise_sd, 1)
        (7, 54.2)
        >>> problem = pz.Problem(X, y, pz.L2(), standardize=True)
        >>> problem.select("bic", over={"penalty": [pz.L2(), pz.L1()]}).params
        {'penalty': L1()}
        """
        from .selection import read_rules, select, tune

        if self.model.data.in_chunks:
            from .chunks import cross_validate

            options = method, rule, folds, groups, score, seed, noise_sd, n_jobs, repeats
            solving = engine, solver, tol, progress
            return cross_validate(self.model.snapshot(), options, over, lams, n_lams, solving)
        rules = read_rules(
            self.model.data, method, rule, folds, groups, score, seed, noise_sd, n_jobs, repeats
        )
        if over is not None and not (isinstance(over, Mapping) and not over):
            trace = partial(Tracer, engine=engine, solver=solver, tol=tol, progress=False)
            with threads_for(self.model.data.design):
                return tune(self.model.snapshot(), over, rules, lams, n_lams, trace, progress)
        tracer = Tracer(self.model.snapshot(), engine, solver, tol, progress)
        with tracer.threads:
            return select(tracer, rules, lams, n_lams)

    def bootstrap(
        self,
        lam: float,
        *,
        draws: int = 200,
        groups: Any = None,
        seed: Any = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Refit at ``lam`` on ``draws`` samples of the rows, drawn with replacement and standardised afresh.

        ``counts`` are resampled as repeated rows, and weights stay with their rows. With ``groups``, (n,)
        labels, whole clusters are drawn. The result depends on ``seed`` and not on ``n_jobs``. The other
        options are those of `solve`.

        Examples
        --------
        >>> import penalized as pz
        >>> X, y = pz.load_diabetes()
        >>> spread = pz.Problem(X, y, standardize=True).bootstrap(20.0, draws=50)
        >>> spread.interval(0.9).shape, float(spread.to_frame().loc["bmi", "frequency"])
        ((10, 2), 1.0)
        """
        from .selection import bootstrap

        tracer = Tracer(self.model.snapshot(), engine, solver, tol, progress)
        with tracer.threads:
            return bootstrap(tracer, lam, draws, seed, n_jobs, groups)

    def stability(
        self,
        *,
        false_positives: float = 1,
        size: int | None = None,
        pairs: int = 50,
        groups: Any = None,
        seed: Any = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
        solver: str | None = None,
        tol: float = 1e-8,
        progress: bool | None = None,
    ) -> Stability:
        """Select the terms that lead the fits to most halves of the rows (Shah and Samworth, 2013).

        Each half is standardised, and votes for the ``size`` terms of largest effect at the first lam that
        lets so many in. A `Berhu` with a fitted scale votes by its lasso part alone.

        Parameters
        ----------
        false_positives : float
            The most terms of noise that may be selected, on average. It sets the threshold.
        size : int, optional
            By default about ``sqrt(false_positives * terms)``. Raise it if more terms than that may matter.
        pairs : int
            How often the rows are shuffled, by ``seed``, and cut in two.
        groups : (n,) labels, optional
            Rows that share a label stay in one half.
        n_jobs, engine, solver, tol, progress : see `select`

        Examples
        --------
        >>> import penalized as pz
        >>> table = pz.Problem(*pz.load_diabetes()).stability().to_frame()
        >>> table.index[table["selected"]].tolist()
        ['bmi', 'map', 'ltg']
        """
        from .selection import stability

        tracer = Tracer(self.model.snapshot(), engine, solver, tol, progress)
        with tracer.threads:
            return stability(tracer, false_positives, size, pairs, groups, seed, n_jobs)

    def to_cvxpy(self) -> Program:
        """A new cvxpy program for this problem, in the data's units, in which your Parameters stay live."""
        from .engines.conic import build_program

        return build_program(self.model)
