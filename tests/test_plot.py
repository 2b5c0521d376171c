"""Figures are drawn, and what they show is read back from the axes."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import penalized as pz
from penalized import plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def path():
    return pz.Problem(*pz.load_diabetes(), standardize=True).path(n_lams=20)


def drawn(ax):
    ax.figure.canvas.draw()
    return ax


def curves(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def labels(ax):
    return [text for text in ax.texts if text.get_text()]


def test_every_figure_takes_its_axes_and_returns_them(path):
    figures = [
        path.plot,
        path.plot_scales,
        path[10].plot,
        lambda ax: pz.plot_atom(pz.Huber(), ax),
        lambda ax: plot.frequencies(["a"], np.ones(1), ax=ax),
        lambda ax: plot.selection_curve(path.lams, path.sigmas, None, 3.0, xlabel="lam", ylabel="s", ax=ax),
    ]
    for figure, ax in zip(figures, pyplot.subplots(2, 3)[1].flat, strict=True):
        assert figure(ax=ax) is ax and ax.get_xlabel()
    assert len(drawn(ax).figure.axes) == 7 and len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize("x", ["lam", "norm"])
def test_traces_are_standardised_and_thick_where_ridge_like(path, x):
    values = path.coefs * pz.load_diabetes()[0].std(ddof=0).to_numpy()
    ax = drawn(path[::-1].plot(x=x))
    for j, name in enumerate(path.names):
        assert_allclose(curves(ax)[name].get_ydata(), values[:, j])
        assert_allclose(curves(ax)[name].get_xdata(), path.lams if x == "lam" else np.abs(values).sum(axis=1))
    thick = sum(np.isfinite(line.get_ydata()).sum() for line in ax.lines if line.get_linewidth() > 2)
    assert thick == np.sum(np.abs(values) > 1.35 * path.taus[:, None]) > 0


@pytest.mark.parametrize("p", [10, 64, 4000])
@pytest.mark.parametrize("size", [None, (4, 2)])
def test_names_neither_overlap_nor_leave_the_axes(p, size):
    ends = np.append(50.0, np.random.default_rng(0).normal(size=p - 1))
    ax = size and pyplot.subplots(figsize=size)[1]
    values, names = np.outer(np.linspace(0, 1, 5), ends), [f"column {j}" for j in range(p)]
    ax = drawn(plot.trace(np.geomspace(100, 1, 5), values, names, xlabel="lam", ax=ax))
    boxes = [text.get_window_extent() for text in labels(ax)]
    assert len(boxes) >= 5 and labels(ax)[-1].get_text() == "column 0"
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


def test_named_curves_look_different_and_the_title_is_left_to_the_user():
    values = np.outer(np.linspace(0, 1, 5), np.arange(1, 41))
    ax = plot.trace(np.geomspace(100, 1, 5), values, list(map(str, range(40))), xlabel="lam")
    assert len({(line.get_color(), line.get_linestyle()) for line in curves(ax).values()}) == 14
    assert not any(ax.get_title(side) for side in ("left", "center", "right"))
    assert ax.get_legend().get_texts()[-1].get_text() == "26 more, not named"


def test_an_atoms_legend_is_clear_of_the_curves():
    ax = pz.plot_atom(pz.Piecewise([-1, 1], linear=[-1, 0, 1]), pyplot.subplots(figsize=(4, 4))[1])
    ax = drawn(pz.plot_atom(pz.L2(), ax))
    assert ax.transData.transform((0, 9))[1] < ax.get_legend().get_window_extent().y0


# Older matplotlib calls pyparsing by its deprecated names.
@pytest.mark.filterwarnings("error", "ignore:'.*' (argument is )?deprecated")
@pytest.mark.parametrize("lams", [[1e9, 1e8], [5.0], [0.0], [100.0, 0.0, 1.0]])
def test_odd_paths_draw(lams):
    path = pz.Problem(*pz.load_diabetes(), standardize=True).path(lams)
    for ax in path.plot(), path.plot(x="norm"), path.plot_scales():
        assert np.isfinite(drawn(ax).get_xlim()).all()
    low, high = sorted(path.plot().get_xlim())
    assert low <= min(lams) and max(lams) <= high


def test_names_are_never_read_as_formulas():
    rng = np.random.default_rng(0)
    names = [r"$\nonsense$", "cost_$ in $^^"]
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=names, index=[rf"$\row{i}$" for i in range(30)])
    y = X.sum(axis=1) + rng.normal(size=30) + 50 * (np.arange(30) == 4)
    path = pz.Problem(X, y).path(n_lams=5)
    ax = path.plot()
    ax.legend()
    assert {text.get_text() for text in labels(drawn(ax))} == set(names)
    assert r"$\row4$" in [text.get_text() for text in drawn(path[-1].plot()).texts]
    drawn(plot.frequencies(names, np.ones(2)))


def test_residuals_mark_the_outliers():
    X, y = pz.load_diabetes()
    y[3] = 1e9
    fit = pz.Problem(X, y, standardize=True).solve(10.0)
    ax = drawn(fit.plot())
    points = np.column_stack([fit.predict(X), y - fit.predict(X)])
    assert_allclose(ax.collections[1].get_offsets(), points[fit.outliers])
    assert ax.get_yscale() == "symlog" and ax.texts[0].get_text() == "3"


def test_scales(path):
    left, right = path.plot_scales().figure.axes
    assert_array_equal(curves(left)["sigma"].get_ydata(), path.sigmas)
    assert_array_equal(curves(right)["tau"].get_ydata(), path.taus)
    with pytest.raises(ValueError, match='scale="fit"'):
        pz.Problem(*pz.load_diabetes(), pz.L2(), pz.L1()).path([1.0]).plot_scales()


@pytest.mark.parametrize(
    ("atom", "formula"),
    [
        (pz.Huber(2.0), lambda z: np.where(abs(z) <= 2, z**2, 4 * abs(z) - 4)),
        (pz.Berhu(1.0, weights=[1, 2]), lambda z: np.where(abs(z) <= 1, abs(z), (z**2 + 1) / 2)),
        (pz.L1() + 0.5 * pz.L2(), lambda z: abs(z) + z**2 / 2),
        (pz.Custom(lambda z: (z**4).sum(), scale="fit"), lambda z: z**4),
    ],
)
def test_an_atoms_shape_is_its_formula(atom, formula):
    z, values = pz.plot_atom(atom).lines[0].get_data()
    assert_allclose(values, formula(z), atol=1e-12)


def test_a_selection_curve_has_its_band_and_choice():
    scores = np.array([3.0, 1.0, 2.0, np.inf])
    ax = drawn(
        plot.selection_curve(np.arange(4), scores, np.full(4, 0.5), 1, xlabel="k", ylabel="s", log=False)
    )
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (0.5, 3.5)
    assert list(curves(ax)["chosen: 1"].get_xdata()) == [1, 1]


def test_frequencies_show_the_most_frequent():
    frequency = np.random.default_rng(0).random(4000)
    ax = drawn(plot.frequencies([str(j) for j in range(4000)], frequency))
    shown = [int(label.get_text()) for label in ax.get_yticklabels()]
    assert shown == list(np.argsort(-frequency)[:30])
    assert_allclose([bar.get_width() for bar in ax.patches], frequency[shown])


def _results():
    X, y = pz.load_diabetes()
    problem, signal = pz.Problem(X, y, standardize=True), pz.Problem(None, y[:40], pz.L2(), pz.L1().diff())
    return {
        "trace": lambda lam: problem.path([200, lam]).plot,
        "scales": lambda lam: problem.path([200, lam]).plot_scales,
        "fit": lambda lam: problem.solve(lam).plot,
        "signal": lambda lam: signal.solve(lam).plot,
        "signals": lambda lam: signal.path([200, lam]).plot,
        "selection": lambda lam: problem.select(lams=[200, lam]).plot,
        "bootstrap": lambda lam: problem.bootstrap(lam, draws=3).plot,
        "comparison": lambda lam: pz.compare({"a": (problem, {"lams": [lam]})}).plot,
        "atom": lambda lam: partial(pz.plot_atom, pz.Huber(lam)),
    }


@pytest.mark.parametrize("kind", _results())
def test_labelled_figures_share_an_axis(kind):
    figure, names = _results()[kind], [r"$\nonsense$", "_second"]
    ax = figure(20.0)(label=names[0])
    assert figure(2.0)(ax, label=names[1]) is ax
    legend = drawn(ax).get_legend()
    looks = []
    for name in r"\$\nonsense\$", "_second":
        key = next(
            h for h, t in zip(legend.legend_handles, legend.texts, strict=True) if name in t.get_text()
        )
        looks.append((str(getattr(key, "get_facecolor", None) and key.get_facecolor()), key.get_linestyle()))
        looks[-1] += (getattr(key, "get_color", str)(),)
    assert looks[0] != looks[1] and len(ax.figure.axes) == 1 + (kind == "scales")
    ax.clear()
    assert not any("nonsense" in text.get_text() for text in figure(2.0)(ax, label="new").get_legend().texts)


def test_shared_traces_match_columns_by_name_and_name_each_once():
    values = np.outer([0, 1.0], [1, 2, 3])
    ax = plot.trace(np.array([9.0, 1.0]), values, list("abc"), xlabel="lam", label="first")
    drawn(plot.trace(np.array([900.0, 0.1]), -values[:, :2], list("ca"), xlabel="lam", label="second", ax=ax))
    first, second = (line for line in ax.lines if line.get_label() == "a")
    assert (first.get_ydata()[-1], second.get_ydata()[-1]) == (1, -2)
    assert first.get_color() == second.get_color() and first.get_linestyle() != second.get_linestyle()
    assert sorted(text.get_text() for text in labels(ax)) == list("abc")
    assert ax.get_xlim()[0] >= 900 and ax.get_xlim()[1] < 0.1


def test_shared_bars_match_columns_by_name():
    ax = plot.frequencies(["a", "b"], np.array([0.2, 0.9]), label="first")
    plot.frequencies(["c", "a"], np.array([0.5, 1.0]), label="second", ax=ax)
    names = [text.get_text() for text in ax.get_yticklabels()]
    bars = {(names[round(bar.get_center()[1])], bar.get_width()) for bar in ax.patches}
    assert names == list("abc") and bars == {("a", 0.2), ("b", 0.9), ("c", 0.5), ("a", 1.0)}
    assert len({bar.get_y() for bar in ax.patches}) == 4
