"""A condensed fold gives the fits of the rows that it stands for."""

import numpy as np
import pytest
from cases import sample
from scipy.sparse import csr_array

import penalized as pz
from penalized.selection.condensed import condense, training_model
from penalized.selection.folds import held_out_residuals, make_folds
from penalized.selection.losses import lam_share

CASE = sample(n=2000, p=12)
X, Y = CASE.X * np.geomspace(0.1, 10, 12) + 5, CASE.y
PROBLEMS = {
    "lasso": lambda: pz.Problem(X, Y, pz.L2(), pz.L1()),
    "standardised": lambda: pz.Problem(X, Y, pz.L2(), pz.Berhu(), standardize=True, lower=-0.5),
    "no intercept": lambda: pz.Problem(X, Y, pz.L2(), pz.L1(), fit_intercept=False),
    "weighted root": lambda: pz.Problem(X, Y, pz.L2(scale="fit"), pz.L1(), sample_weight=np.arange(2000) % 3),
    "sparse norm": lambda: pz.Problem(csr_array(X * (X > 5)), Y, pz.L2(), pz.Norm(2)),
    "one-row column": lambda: pz.Problem(
        np.c_[X, np.arange(2000) == 7], Y, pz.L2(), pz.L1(), standardize=True
    ),
    "outlier": lambda: pz.Problem(X, Y + 1e12 * (np.arange(2000) == 7), pz.L2(), pz.L2()),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_held_out_residuals_are_those_of_the_real_rows(name):
    model = PROBLEMS[name]().model
    for fold in condense(model, make_folds(model.data, 3)):
        made, real = training_model(model, fold), model.take(fold.train)
        assert made.data.n <= 15 and lam_share(made, model) == pytest.approx(lam_share(real, model))
        found, expected = (
            held_out_residuals(
                model.data, fold.test, part.data, pz.Problem.from_model(part).path([50, 2]).thetas
            )
            for part in (made, real)
        )
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-6 * np.median(np.abs(expected)))


def test_other_folds_and_models_keep_their_rows():
    lasso, rows = PROBLEMS["lasso"]().model, np.arange(2000)
    halves = [(rows[:900], rows[1000:]), (rows[1000:], rows[:1000])]
    for model, folds in (
        (lasso, halves),
        (pz.Problem(X, Y, pz.L2(), pz.L1(), fit_intercept=False, standardize=True).model, 5),
        (pz.Problem(X, Y, pz.Huber(), pz.L1()).model, 5),
        (pz.Problem(X, Y, pz.L2(), pz.L1().adaptive()).model, 5),
        (pz.Problem(X, Y, pz.L2(), pz.L1(), counts=1 + rows % 2).model, 5),
        (pz.Problem(np.c_[X, X[:, 0]], Y, pz.L2(), pz.L1()).model, 5),
    ):
        assert all(fold.condensed is None for fold in condense(model, make_folds(model.data, folds)))
