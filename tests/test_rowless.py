"""Results without their rows."""

import pickle
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import penalized as pz
from penalized.data.outline import Outline
from penalized.results.rowless import RowlessPath


def sample(n=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, 2, (n, 4)), [f"patient{i}" for i in range(n)], list("abcd"))
    y = X @ [2.0, -1.0, 0.3, 0.0] + rng.standard_t(2, n)
    X.iloc[5], y.iloc[9] = 40.0, 90.0
    return X, y


@pytest.mark.parametrize(
    "name",
    [
        "residuals",
        "outliers",
        "high_leverage",
        "set_aside",
        "dropped",
        "dual",
        "constraint_duals",
        "plot",
        "inference",
    ],
)
def test_what_needs_the_rows_says_so(name):
    bare = pz.Problem(*sample()).solve(1.0).without_rows()
    with pytest.raises(ValueError, match="needs the rows.*keep_rows=True"):
        getattr(bare, name)()


def test_a_fit_keeps_its_figures_and_names_no_row():
    X, y = sample()
    fit = pz.fit(X, y, n_lams=5)
    for bare in fit.without_rows(), pickle.loads(pickle.dumps(fit.without_rows().without_rows())):
        assert (bare.df, bare.noise_sd, repr(bare)) == (fit.df, fit.noise_sd, repr(fit))
        assert_array_equal(bare.predict(X), fit.predict(X))
        assert bare.to_frame().equals(fit.to_frame())
        for rows in 2, 30:
            lines = fit.summary(rows).splitlines()
            assert bare.summary(rows).splitlines() == [line.partition(": row")[0] for line in lines]
        assert "patient" in fit.summary() and b"patient" not in pickle.dumps(bare)


def test_a_loss_shows_no_row_weights():
    X, y = sample()
    loss = pz.L1(weights=np.linspace(0.125, 2, 60)) + pz.L2()
    fit = pz.Problem(X, y, loss, pz.L1(weights=[1, 2, 3, 4])).solve(1.0)
    title = "L1(weights=[...]) + L2(weights=[...]) + 1 * L1(weights=[1, 2, 3, 4])"
    assert "L1(weights=[0." in fit.summary() and fit.without_rows().summary().startswith(title)


def test_a_loss_shows_no_groups_and_no_arguments():
    def weighted(weights, r):
        return cp.sum_squares(cp.multiply(weights, r))

    X, y = sample()
    loss = pz.GroupL2(list(X.index)) + pz.Custom(partial(weighted, y.to_numpy()))
    bare = pz.Problem(X, y, loss, pz.L2()).solve(1.0).without_rows()
    assert repr(bare.model.loss) == "GroupL2(groups=[...]) + Custom(function=weighted)"


def test_an_atom_is_only_described():
    penalty = pz.Custom(lambda z: cp.norm1(z))
    model = pz.Problem(*sample(), pz.Huber(1.23456789), penalty).solve(1.0).without_rows().model
    assert model.loss.get_params() == {"M": 1.23456789, "scale_cost": 1.0} and model.loss.fitted
    with pytest.raises(ValueError, match="only describes its atom"):
        pz.Problem(*sample(), penalty=model.penalty).solve(1.0)


def test_a_path_is_indexed_and_drawn_as_before():
    X, y = pz.load_diabetes()
    path = pz.Problem(X, y, standardize=True).path([200.0, 50.0, 5.0, 1.0])
    bare = path.without_rows()
    for which in slice(1, None), [2, 0], path.lams < 10, []:
        assert_array_equal(bare[which].predict(X), path[which].predict(X))
        assert [list(fit.kinds) for fit in bare[which]] == [list(fit.kinds) for fit in path[which]]
    assert bare[-2].to_frame().equals(path[-2].to_frame()) and "need the rows" in bare[1].summary()
    with pytest.raises(ValueError, match="needs the rows"):
        _ = bare[1].df
    ours, theirs = (one.plot(Figure().add_subplot()).lines for one in (bare, path))
    assert [line.get_linewidth() for line in ours] == [line.get_linewidth() for line in theirs]
    bare.plot_scales(Figure().add_subplot())


def test_an_outline_in_the_engines_units_needs_no_findings():
    X, y = sample()
    path = pz.Problem(X, y, standardize=True, upper=1.0).path(n_lams=4)
    data = path.model.data
    units = {name: getattr(data, name) for name in ("shift", "unit", "y_shift", "norms")}
    outline = Outline(data.columns, data.n, data.sd, True, True, **units, reason="they are elsewhere.")
    bare = RowlessPath(**vars(path[:]) | {"model": replace(path.model, data=outline)})
    for fit in bare[3], bare[3].without_rows():
        assert fit.to_frame().equals(path[3].to_frame()) and "at bound" in fit.summary()
    with pytest.raises(ValueError, match="they are elsewhere"):
        _ = bare[3].noise_sd
