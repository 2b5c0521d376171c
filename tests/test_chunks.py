"""Data in chunks give the in-memory result, in few passes."""

import pickle

import cvxpy as cp
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import penalized as pz
from penalized.chunks import source, survey
from penalized.estimators import PenalizedRegressor, PenalizedRegressorCV

N, P, CUTS = 6000, 8, (1, 2500, 0, 1999, 1500)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """A sample that holds all the rows would leave the passes nothing to do."""
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 500)
    with dask.config.set(scheduler="synchronous"):
        yield


def make(seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((N, P)) + rng.standard_normal((N, 1))) * rng.uniform(0.5, 3, P) + 2
    X[:, -1] = rng.random(N) < 0.01
    return X, X[:, :4] @ rng.normal(0, 1.5, 4) + rng.standard_t(3, N)


def cut(array, reads=None):
    """Uneven chunks, one of them empty. ``reads`` gets an entry each time that the last is read."""

    def read(k):
        if reads is not None and k == len(CUTS) - 1:
            reads.append(k)
        return np.split(array, np.cumsum(CUTS))[k]

    shapes = [(size, *array.shape[1:]) for size in CUTS]
    return da.concatenate(
        [da.from_delayed(dask.delayed(read)(k), shape, array.dtype) for k, shape in enumerate(shapes)]
    )


def assert_same(found, expected):
    assert found.gaps.max() <= 1e-8
    for name in "lams", "sigmas", "objectives":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-6)
    for name in "coefs", "intercepts", "taus":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=1e-6)
    np.testing.assert_array_equal(found.coefs == 0, expected.coefs == 0)


def compare(X, y, *atoms, **options):
    found = pz.Problem(cut(X), cut(y), *atoms, **options).path(n_lams=8)
    assert_same(found, pz.Problem(X, y, *atoms, **options).path(n_lams=8))


def log_cosh(z):
    return cp.sum(cp.logistic(2 * z) - z - np.log(2))


@pytest.mark.parametrize("standardize", [False, True])
def test_the_hybrids_path_takes_at_most_12_passes(standardize):
    (X, y), reads = make(), []
    found = pz.Problem(cut(X, reads), cut(y), standardize=standardize).path()
    assert len(found) == 100 and 3 <= len(reads) <= 12
    assert_same(found, pz.Problem(X, y, standardize=standardize).path())


@pytest.mark.parametrize("loss", [pz.L2(), pz.L2(scale="fit"), pz.Norm(2)], ids=repr)
def test_squared_loss_takes_one_pass_and_three_with_cross_validation(loss):
    (X, y), reads = make(), []
    X = X[:, :4]  # all of them matter, so the best lam is at the end, and the grid is extended
    problem, memory = (pz.Problem(x, y, loss, pz.L1(), standardize=True) for x in (cut(X, reads), X))
    assert_same(problem.path(), memory.path())
    assert len(reads) == 1
    found, expected = problem.select("cv"), memory.select("cv")
    assert len(reads) == 3 and found.index == expected.index
    assert len(found.lams) > 100 or loss != pz.L2()
    assert_same(found.path, expected.path)
    np.testing.assert_allclose([found.scores, found.stderr], [expected.scores, expected.stderr], rtol=1e-8)


def test_an_x_and_a_y_from_one_source_read_it_once_a_pass():
    reads = []
    table = cut(np.column_stack(make()), reads)
    pz.Problem(table[:, :-1], table[:, -1])
    assert len(reads) == 1


def test_the_gap_bounds_the_objective_on_all_rows():
    X, y = make(1)
    exact = pz.Problem(X, y).path(n_lams=6)
    rough = pz.Problem(cut(X), y).path(exact.lams, tol=1e-2)
    objectives = np.array([pz.Huber()(y - fit.predict(X)) + fit.lam * pz.Berhu()(fit.coef) for fit in rough])
    excess = objectives / exact.objectives - 1
    assert excess.max() > 1e-11 and (excess <= rough.gaps + 1e-14).all() and rough.gaps.max() <= 1e-2
    assert (objectives <= rough.objectives * (1 + 1e-12)).all()


@pytest.mark.parametrize(
    "loss",
    [
        pz.Huber(scale=1.0),
        2 * pz.Huber(1.1, scale_cost=0.7),
        pz.Huber(scale=2.0) + 0.1 * pz.L2(),
        pz.Custom(lambda z: cp.sum(cp.square(z) + 3 * cp.square(cp.pos(z)))),
        pz.Custom(log_cosh),
        pz.Custom(log_cosh, scale="fit", scale_cost=0.3),
        pz.Custom(lambda z: cp.sum(cp.exp(z) - z - 1), scale=20),
        pz.Norm(1.5),
    ],
)
def test_smooth_losses(loss):
    compare(*make(2), loss, pz.L1())


@pytest.mark.parametrize(
    "penalty",
    [
        pz.GroupL2(np.arange(P) // 2),
        pz.SortedL1(),
        pz.L1() + pz.L1().diff(),
        pz.L1().adaptive(),
        pz.Berhu(weights=[0, np.inf, *range(1, P - 1)]),
    ],
)
def test_penalties(penalty):
    compare(*make(3), pz.Huber(), penalty)


@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber()], ids=repr)
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": pz.L2()},
        {"constraints": lambda coef: [cp.sum(coef) == 1, coef[0] >= coef[1]]},
        {"lower": -0.2, "upper": 1.0, "standardize": True},
        {"fit_intercept": False, "standardize": True},
        {"sample_weight": np.arange(N) // 2600 * 0.7, "counts": np.arange(N) % 3, "standardize": True},
    ],
    ids=["ridge", "constraints", "bounds", "no intercept", "weights"],
)
def test_options(loss, options):
    X, y = make(4)
    found = pz.Problem(cut(X), y, loss, **options).path(n_lams=6)
    assert_same(found, pz.Problem(X, y, loss, **options).path(found.lams))


def test_the_cvxpy_engine_takes_the_steps_too():
    X, y = make(5)
    found = pz.Problem(cut(X), y).path([500.0, 5.0], engine="cvxpy")
    assert found.engine == "cvxpy"
    assert_same(found, pz.Problem(X, y).path([500.0, 5.0]))


def test_sorted_rows():
    X, y = make(6)
    compare(X[np.argsort(y)], np.sort(y))


def test_gross_outliers():
    X, y = make(7)
    y[::20], X[1:4, 0] = 1e12, 1e7
    found = pz.Problem(cut(X), y).path(n_lams=8)
    assert_same(found, pz.Problem(X, y).path(found.lams))


def test_levels_of_a_few_wild_rows():
    X, y = make(8)
    rare = np.repeat(np.eye(4), [1, 3, 5, N - 9], axis=0)[:, :3]
    y[:9] += np.random.default_rng(0).normal(30, 10, 9)
    compare(np.column_stack([X, rare]), y, pz.Huber(), pz.L1(), standardize=True)


@pytest.mark.parametrize("tol", [1e-2, 1e-8])
def test_wild_levels_that_fill_a_small_chunk(tol):
    """Near lam = 2 their coefficients jump by a thousand sigma, and a fit there takes some 40 passes."""
    (X, y), lams, reads = make(19), [3000, 100, 10, 0.6, 0.2, 0.05], []
    X = np.column_stack([X, np.repeat(np.eye(4), [1, 2, 5, N - 8], axis=0)[:, :3]])
    y[:8] += np.random.default_rng(0).normal(0, 1e4, 8)
    lazy = da.concatenate([da.from_array(X[:8], (3, -1)), cut(X, reads)[8:]])
    found, exact = pz.Problem(lazy, y).path(lams, tol=tol), pz.Problem(X, y).path(lams, tol=1e-11)
    assert len(reads) <= 12 and (found.objectives / exact.objectives - 1 <= found.gaps + 1e-11).all()


@pytest.mark.parametrize("noise", [0.01, 0.02, 0.04])
def test_the_grid_ends_where_it_does_in_memory_under_little_noise(noise):
    X = make(23)[0]
    compare(X, X[:, :3] @ [2, -1, 0.5] + noise * np.random.default_rng(0).standard_normal(N))


@pytest.mark.parametrize("seed", [20, 21])
def test_little_noise_where_sigma_falls_a_thousandfold_between_lams(seed):
    X, noise = make(seed)[0], np.random.default_rng(0).standard_normal(N)
    y = X[:, :3] @ [2, -1, 0.5] + 1e-4 * noise
    coarse = pz.Problem(X, y).path(n_lams=40)
    k = np.diff(np.log(coarse.sigmas)).argmin()
    lams = np.linspace(coarse.lams[k], coarse.lams[k + 1], 12)
    found, expected = (pz.Problem(x, y).path(lams) for x in (cut(X), X))
    for name in "coefs", "intercepts", "sigmas":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=1e-6)


@pytest.mark.parametrize("loss", [pz.L2(), pz.Huber()], ids=repr)
def test_an_adaptive_penalty_beside_a_factor_has_the_pilot_that_it_has_in_memory(loss):
    (X, y), level = make(22), np.arange(N) % 3
    X, y, penalty = np.column_stack([X, np.eye(3)[level]]), y + level / 3, pz.L1().adaptive()
    compare(X, y, loss, penalty, standardize=True)
    found, expected = (pz.Problem(x, y, loss, penalty).select(lams=[99, 3], folds=2) for x in (cut(X), X))
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-6)
    with pytest.raises(ValueError, match="Fit a pilot yourself"):
        pz.Problem(cut(X), y, loss, penalty, constraints=lambda coef: [cp.sum(coef) == 1]).solve(1.0)


def test_constant_and_repeated_columns():
    X, y = make(9)
    compare(
        np.column_stack([X, np.full(N, 3.3), X[:, 0]]),
        y,
        pz.Huber(),
        pz.L1() + pz.L2() / 99,
        standardize=True,
    )


def test_a_large_offset_costs_no_digits():
    X, y = make(10)
    X, y = X + 1e9, y + 1e9
    found, expected = pz.Problem(cut(X), y).solve(50.0), pz.Problem(X, y).solve(50.0)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-6)


def test_lam_max_one_lam_a_bound_and_a_warm_start():
    X, y = make(11)
    problem, memory = pz.Problem(cut(X), y), pz.Problem(X, y)
    assert problem.lam_max == pytest.approx(memory.lam_max, rel=1e-9)
    assert not problem.solve(problem.lam_max).coef.any()
    assert_same(problem.path([0.0, 300.0, 1e9, 300.0]), memory.path([0.0, 300.0, 1e9, 300.0]))
    expected = memory.solve(bound=3.0)
    for fit in problem.solve(bound=3.0), problem.solve(expected.lam, start=expected):
        np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-6)
    assert problem.engine.name == "native" and "6000 x 8" in repr(problem)


def test_a_parameter_is_read_at_each_call():
    (X, y), cap = make(12), cp.Parameter(value=0.1)
    problem = pz.Problem(cut(X), y, constraints=lambda coef: [coef[1] == cap])
    cap.value = 0.4
    assert problem.solve(10.0).coef[1] == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("atoms", "options"),
    [
        ((), {}),
        ((), {"score": "mae", "rule": "1se", "seed": 3}),
        ((pz.Huber(scale=1.0), pz.L1()), {"folds": 3}),
        ((pz.Huber(), pz.L1().adaptive()), {"folds": 2, "score": "mse", "lams": [1.0, 500.0, 30.0]}),
        ((pz.L2(), pz.L1()), {"score": pz.Huber()}),
    ],
)
def test_cross_validation_has_the_folds_and_scores_that_it_has_in_memory(atoms, options):
    X, y = make(13)
    y[::50] += 1e3
    shared = {"sample_weight": np.arange(N) % 4 / 2, "standardize": True}
    found, expected = (pz.Problem(x, y, *atoms, **shared).select(n_lams=6, **options) for x in (cut(X), X))
    assert found.index == expected.index
    np.testing.assert_allclose([found.scores, found.stderr], [expected.scores, expected.stderr], rtol=1e-6)
    np.testing.assert_allclose(found.fit.coef, expected.fit.coef, atol=1e-6)


@pytest.mark.parametrize("loss", [pz.Custom(log_cosh), pz.Norm(1.5)], ids=["log-cosh", "power"])
def test_cross_validation_under_a_loss_that_is_no_table(loss):
    X, y = make(14)
    found, expected = (pz.Problem(x, y, loss, pz.L1()).select(n_lams=4, folds=2) for x in (cut(X), X))
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-6)
    assert (abs(np.log(found.stderr / expected.stderr)) < np.log(2)).all()  # a jackknife of ten is noisy


def test_very_many_rows_are_dealt_chunk_by_chunk(monkeypatch):
    monkeypatch.setattr(source, "MOST_SHUFFLED", 100)
    X, y = make(15)
    problem = pz.Problem(cut(X), y, pz.L2(), pz.L1())
    first, again, other = (problem.select(lams=[1e4, 1.0], seed=seed).scores for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()
    np.testing.assert_allclose(
        first, pz.Problem(X, y, pz.L2(), pz.L1()).select(lams=[1e4, 1.0]).scores, rtol=0.01
    )


@pytest.fixture
def table(tmp_path):
    """A frame, and the same as Parquet files. Each knows its own levels only, and one is empty."""
    X, y = make(16)
    region = np.where(np.arange(N) % 2, "east", "west").astype(object)
    region[3000:3020], y[3000:3020] = "alps", y[3000:3020] + 9
    frame = (
        pd.DataFrame(X).add_prefix("c").assign(region=region, y=y, w=1.0 + np.arange(N) % 3, note="unused")
    )
    for k, rows in enumerate(np.split(np.arange(N), np.cumsum(CUTS)[:-1])):
        part = frame.iloc[rows].astype({"region": "str"}).astype({"region": "category"})
        part.to_parquet(tmp_path / f"{k}.parquet", index=False)
    return frame.astype({"region": "category"}), dd.read_parquet(tmp_path)


def from_frame(frame, *atoms):
    X = frame.drop(columns=["y", "w", "note"])
    return pz.Problem(X, frame["y"], *atoms, sample_weight=frame["w"], standardize=True)


def test_a_folder_of_parquet_files_with_a_level_in_one_of_them(table):
    expected, found = (from_frame(frame).path(n_lams=8) for frame in table)
    assert found.names == expected.names and "region[alps]" in found.names
    assert_same(found, expected)
    expected, found = (from_frame(frame, pz.L2(), pz.GroupL2()).select(n_lams=8) for frame in table)
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-6)


def test_a_frame_takes_a_y_that_is_cut_elsewhere_or_not_at_all(table):
    frame, lazy = table
    expected = pz.Problem(frame[["c0", "c1"]], frame["y"]).solve(5.0).coef
    for y in frame["y"].to_numpy(), da.from_array(frame["y"].to_numpy(), 1200), lazy[["y"]]:
        np.testing.assert_allclose(pz.Problem(lazy[["c0", "c1"]], y).solve(5.0).coef, expected, atol=1e-6)
    values = lazy[["c0", "c1", "y"]].values
    unknown = pz.Problem(values[:, :2], values[:, 2])
    np.testing.assert_allclose(unknown.solve(5.0).coef, expected, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_chunks_of_columns_and_narrow_types(dtype):
    X, y = make(17)
    X = (10 * X).astype(dtype)
    found = pz.Problem(da.from_array(X, (2000, 3)), cut(y)).path(n_lams=4)
    assert_same(found, pz.Problem(X, y).path(n_lams=4))


def test_predictions_are_lazy(table):
    (X, y), reads = make(18), []
    path = pz.Problem(X, y).path(n_lams=3)
    for result, shape in (path, (N, 3)), (path[2], (N,)):
        reads.clear()
        lazy = result.predict(cut(X, reads))
        assert lazy.shape == shape and not reads
        np.testing.assert_allclose(lazy.compute(), result.predict(X))
    frame, files = table
    fit = from_frame(files).solve(20.0)
    np.testing.assert_allclose(fit.predict(files).compute(), fit.predict(frame))
    np.testing.assert_allclose((files["y"] - fit.predict(files)).compute(), frame["y"] - fit.predict(frame))
    path = from_frame(frame).path(n_lams=3)
    np.testing.assert_allclose(path.predict(files).compute(), path.predict(frame))
    np.testing.assert_allclose(files.assign(guess=fit.predict(files)).compute()["guess"], fit.predict(frame))


def test_results_print_save_and_say_what_needs_the_rows(table, tmp_path):
    frame, files = table
    choice = from_frame(files, pz.L2(), pz.L1()).select(n_lams=5)
    assert "6,000" in choice.summary() and "region[alps]" in choice.summary()
    choice.fit.save(tmp_path / "fit.json")
    assert len(stored := pickle.dumps(choice)) < 20_000
    for copy in pz.load(tmp_path / "fit.json"), pickle.loads(stored):
        np.testing.assert_array_equal(copy.predict(frame), choice.predict(frame))
    for name in "residuals", "df", "outliers", "dual":
        with pytest.raises(ValueError, match="data in chunks are not held in memory"):
            getattr(choice.fit, name)


def message(call):
    with pytest.raises((TypeError, ValueError)) as caught:
        call()
    return caught.type, str(caught.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("X", np.nan), ("X", -np.inf), ("X", 1e200), ("y", np.nan), ("sample_weight", -1.0), ("counts", 0.5)],
)
def test_a_bad_value_gets_the_error_that_it_gets_in_memory(name, value):
    given = dict(zip("Xy", make(), strict=True), sample_weight=np.ones(N), counts=np.ones(N))
    given[name][[3000, 3007], *[2] * (name == "X")] = value
    expected = message(lambda: pz.Problem(**given))
    assert "rows 3000, 3007" in expected[1]
    assert message(lambda: pz.Problem(**{key: cut(array) for key, array in given.items()})) == expected


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X, y: {"X": X, "y": y[:-1]},
        lambda X, y: {"X": X[:0], "y": y[:0]},
        lambda X, y: {"X": X, "y": None},
        lambda X, y: {"X": X.astype(complex), "y": y},
        lambda X, y: {"X": X, "y": y, "sample_weight": 0 * y},
        lambda X, y: {"X": X, "y": y, "standardize": "yes"},
        lambda X, y: {"X": X, "y": y, "lower": 1, "upper": 0},
        lambda X, y: {"X": 0 * X + 1, "y": y, "standardize": True, "fit_intercept": False},
    ],
)
def test_other_bad_input_does_too(spoil):
    X, y = make()
    assert message(lambda: pz.Problem(**spoil(cut(X), cut(y)))) == message(lambda: pz.Problem(**spoil(X, y)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda f: (f[["c0", "note"]], f["y"]),
        lambda f: (f[["c0"]].assign(c1=f["c1"].where(f["region"] != "alps")), f["y"]),
        lambda f: (f[["c0"]].assign(r=f["region"].where(f["region"] != "alps")), f["y"]),
        lambda f: (f[["c0"]], f["y"][f["w"] > 1]),
    ],
    ids=["text", "NaN", "no level", "lengths"],
)
def test_and_so_do_bad_frames(table, spoil):
    expected, found = (message(lambda frame=frame: pz.Problem(*spoil(frame))) for frame in table)
    assert found == expected


def test_rows_that_may_not_match_are_refused(table):
    frame, files = table
    with pytest.raises(ValueError, match="partitioned differently"):
        pz.Problem(files[["c0"]], dd.from_pandas(frame["y"], npartitions=5))
    with pytest.raises(ValueError, match="different indexes"):
        pz.Problem(dd.from_pandas(frame[["c0"]], npartitions=2), frame["y"][::-1])


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (pz.L1(), "kink"),
        (pz.Quantile(0.9), "kink"),
        (pz.Norm(np.inf), "not a sum of one function of each row"),
        (pz.L2().diff(), "ties rows together"),
        (pz.Huber() + pz.L2(), "fitted scale belongs to one part"),
        (pz.Huber(weights=np.ones(N)), "sample_weight"),
        (pz.Custom(cp.log_sum_exp), "no native form"),
    ],
)
def test_a_loss_that_passes_cannot_serve_is_refused_before_any(loss, reason):
    (X, y), reads = make(), []
    with pytest.raises(ValueError, match=reason):
        pz.Problem(cut(X, reads), y, loss)
    assert not reads


@pytest.mark.parametrize(
    "call",
    [
        lambda problem: problem.select("bic"),
        lambda problem: problem.select(groups=np.arange(N)),
        lambda problem: problem.select(folds=[([0], [1])]),
        lambda problem: problem.select(repeats=2),
        lambda problem: problem.select(score=lambda y, predicted: 0.0),
        lambda problem: problem.select(over={"loss__M": [1.2, 2]}),
        lambda problem: problem.select(folds=100),
        lambda problem: problem.path(n_lams=900_000),
        lambda problem: problem.bootstrap(1.0),
        lambda problem: problem.stability(),
        lambda problem: problem.resistant(),
        lambda problem: problem.to_cvxpy(),
        lambda problem: pz.compare({"a": problem, "b": problem}),
    ],
)
def test_and_so_is_a_method(call):
    (X, y), reads = make(), []
    problem = pz.Problem(cut(X, reads), y)
    with pytest.raises(ValueError, match="in chunks"):
        call(problem)
    assert len(reads) == 1


@pytest.mark.parametrize("framed", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, lazy: pz.fit(lazy(X), y),
        lambda X, y, lazy: pz.fit(X, lazy(y)),
        lambda X, y, lazy: pz.fit(X, y, groups=lazy(y)),
        lambda X, y, lazy: pz.fit("c0 ~ c1", lazy(X)),
        lambda X, y, lazy: pz.garotte(lazy(X), y),
        lambda X, y, lazy: pz.best_subset(lazy(X), y),
        lambda X, y, lazy: PenalizedRegressor().fit(lazy(X), y),
        lambda X, y, lazy: PenalizedRegressor().fit(X, lazy(y)),
        lambda X, y, lazy: PenalizedRegressor().fit(X, y).predict(lazy(X)),
        lambda X, y, lazy: PenalizedRegressor().fit(X, y).score(X, lazy(y)),
        lambda X, y, lazy: PenalizedRegressor().fit(X, y).score(X, y, lazy(y)),
        lambda X, y, lazy: PenalizedRegressorCV().fit(lazy(X), y),
        lambda X, y, lazy: pz.Problem(X, lazy(y)),
        lambda X, y, lazy: pz.Problem(None, lazy(y)),
        lambda X, y, lazy: pz.Problem(X, y, sample_weight=lazy(y)),
        lambda X, y, lazy: pz.Problem(X, y).select(groups=lazy(y)),
        lambda X, y, lazy: pz.Problem(X, y).solve(1.0).predict_interval(lazy(X)),
        lambda X, y, lazy: pz.Problem(X, y).solve(1.0).inference(groups=lazy(y)),
    ],
)
def test_nothing_else_loads_a_dask_collection(call, framed):
    def lazy(array):
        return (
            dd.from_dask_array(cut(array, reads), None if array.ndim == 1 else names)
            if framed
            else cut(array, reads)
        )

    reads, names = [], [f"c{j}" for j in range(P)]
    with pytest.raises(TypeError, match=r"Dask collection, and this would load all of it"):
        call(*make(), lazy)
    assert not reads


def test_a_scale_that_collapses_is_refused_without_another_pass():
    (X, y), reads = make(), []
    with pytest.raises(ValueError, match="sigma is 0"):
        pz.Problem(cut(X, reads), np.where(np.arange(N) % 5, 0.0, y)).path()
    assert len(reads) == 1


def test_data_that_change_are_not_certified():
    (X, y), rng = make(), np.random.default_rng(0)
    restless = cut(y).map_blocks(lambda part: part + rng.standard_normal(len(part)), meta=y[:0])
    with pytest.raises(pz.CertificationError, match="every pass reads the same") as caught:
        pz.Problem(cut(X), restless).solve(1.0)
    assert caught.value.best.gap > 1e-8
    weight = np.ones(N)
    problem = pz.Problem(cut(X), y, sample_weight=cut(weight))
    weight[5] = 0.0
    with pytest.raises(ValueError, match="have changed"):
        problem.solve(1.0)
