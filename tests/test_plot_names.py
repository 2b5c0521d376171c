"""Long names, with dollar signs and underscores, fit every kind of figure under any layout."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import penalized as pz
from penalized import plot

YEARS = [f"household_income_in_$_{year}_before_tax_and_transfers_$_per_year" for year in range(2018, 2024)]
LEVELS = [f"band_of_the_most_recent_purchase[from_${k}00_with_delivery_and_tax]" for k in range(1, 30)]
NAMES = [*YEARS, r"_WAREHOUSE_MAXIMUM_MOMENTUM_MEASUREMENT_WWW_$\nonsense$", *LEVELS]
MODELS = [f"_model_with_$_signs_{k}_$_and_a_very_long_descriptive_name" for k in "AB"]
LAMS, SIZES = np.geomspace(100, 1, 8), np.linspace(1, 0.01, len(NAMES))
CURVES = np.outer(np.linspace(0, 1, 8), SIZES * (-1) ** np.arange(len(NAMES)))
DAYS = pd.date_range("2020-01-01", periods=len(NAMES), name=NAMES[6] * 2)
TABLE = pd.DataFrame({"estimate": SIZES, "low": SIZES - 1, "high": SIZES + 1, "p": 1 - SIZES}, NAMES) / 1000
RIVALS = [plot.Rival(name, LAMS, LAMS + k) for k, name in enumerate(YEARS)]

FIGURES = {
    "trace": lambda **own: plot.trace(LAMS, CURVES, NAMES, CURVES > 0.5, xlabel="lam", **own),
    "scales": lambda **own: plot.scales(LAMS, {"sigma": LAMS, "tau": 1 / LAMS}, **own),
    "selection": lambda **own: plot.selection_curve(
        LAMS, LAMS, LAMS / 9, 3, xlabel="lam", ylabel="score", rivals=RIVALS, **own
    ),
    "residuals": lambda **own: plot.residuals(
        5e5 * SIZES, CURVES[-1], SIZES > 0.7, (-0.7, 0.7), NAMES, **own
    ),
    "frequencies": lambda **own: plot.frequencies(NAMES, SIZES, **own),
    "differences": lambda **own: plot.differences(
        NAMES[:8], SIZES[:8] / 1e3, SIZES[:8] / 1e3, NAMES[6], **own
    ),
    "intervals": lambda **own: pz.plot_intervals(TABLE, **own),
    "signal": lambda **own: plot.signal(DAYS, CURVES[-1], SIZES, SIZES > 0.9, **own),
    "signals": lambda **own: plot.signals(DAYS, CURVES[-1], LAMS, CURVES, **own),
    "atom": lambda **own: pz.plot_atom(pz.Huber(), **own),
}
AXES = {
    "its own": lambda: None,
    "no layout": lambda: pyplot.subplots()[1],
    "constrained": lambda: pyplot.subplots(figsize=(5, 3.6), layout="constrained")[1],
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def ticks_in_view(axis):
    low, high = sorted(axis.get_view_interval())
    return [
        text
        for minor in (False, True)
        for place, text in zip(axis.get_ticklocs(minor=minor), axis.get_ticklabels(minor), strict=True)
        if low <= place <= high
    ]


def writing(ax):
    ax.figure.canvas.draw()
    legend = ax.get_legend().texts if ax.get_legend() else []
    every = [*ax.texts, *legend, *ticks_in_view(ax.xaxis), *ticks_in_view(ax.yaxis)]
    return [text for text in [*every, ax.title, ax.xaxis.label, ax.yaxis.label] if text.get_text()]


@pytest.mark.parametrize("layout", AXES)
@pytest.mark.parametrize("kind", FIGURES)
def test_no_text_is_cut_off_or_touches_another(kind, layout):
    ax = AXES[layout]()
    for label in MODELS:
        ax = FIGURES[kind](ax=ax, label=label)
    ax.set_title("A title that the user adds")
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in writing(ax)]
    assert [name for name, box in boxes if not all(map(ax.figure.bbox.contains, *box.get_points().T))] == []
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == []
    assert all(map(ax.bbox.contains, *ax.get_legend().get_window_extent().get_points().T))
    for texts in ax.texts, ax.get_legend().texts, ax.get_yticklabels():
        shown = [text.get_text() for text in texts if text.get_text()]
        assert len(set(shown)) == len(shown)


@pytest.mark.parametrize("ends", [(1000, 450), (9900, 2500), (0.02, 0.002), (3e5, 1.5e4), (1e9, 1e-6)])
def test_numbers_on_the_x_axis_stay_apart(ends):
    x, axes = np.geomspace(*ends, 8), pyplot.subplots(3, figsize=(4.5, 8))[1]
    plot.scales(x, {"sigma": x}, ax=axes[0])
    plot.trace(x, CURVES, NAMES, xlabel="lam", ax=axes[1])
    plot.trace(x[::-1], CURVES, NAMES, xlabel="norm", log=False, ax=axes[2])
    axes[0].figure.canvas.draw()
    for ax in axes:
        boxes = [text.get_window_extent() for text in ticks_in_view(ax.xaxis) if text.get_text()]
        assert len(boxes) >= 2 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("kind", FIGURES)
def test_the_legend_is_above_the_data(kind):
    ax = FIGURES[kind](label=MODELS[0])
    ax.figure.canvas.draw()
    highest = ax.transData.transform(ax.dataLim.get_points())[:, 1].max()
    assert highest < ax.get_legend().get_window_extent().y0


def test_a_long_name_keeps_what_sets_it_apart_and_is_whole_if_there_is_room():
    narrow, wide = (
        plot.frequencies([*YEARS, LEVELS[4]], np.ones(7), ax=pyplot.subplots(figsize=(width, 3))[1])
        for width in (6, 14)
    )
    parts = [*map(str, range(2018, 2024)), "[from_$5"]
    for part, name, short, whole in zip(
        parts, [*YEARS, LEVELS[4]], narrow.get_yticklabels(), wide.get_yticklabels(), strict=True
    ):
        assert part in short.get_text().replace("\\", "") and "…" in short.get_text()
        assert whole.get_text().replace("\\", "") == name


def test_names_keep_to_their_own_subplot_and_axes_placed_by_hand_stay():
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4))
    by_hand = figure.add_axes((0.2, 0.2, 0.1, 0.3))
    for ax in right, by_hand:
        plot.frequencies(NAMES, SIZES, ax=ax)
    figure.canvas.draw()
    assert right.get_tightbbox().x0 > left.bbox.x1 and by_hand.get_tightbbox().x0 > 0
    assert by_hand.get_position().bounds == pytest.approx((0.2, 0.2, 0.1, 0.3))


def test_a_formula_in_the_users_own_label_stays_one():
    ax = pyplot.subplots()[1]
    ax.plot([0, 1], label=r"$\sigma^2$")
    assert pz.plot_atom(pz.L1(), ax).get_legend().texts[0].get_text() == r"$\sigma^2$"
