"""Pickles of the estimators: without rows unless asked, and safe under another Python."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_validate

import penalized as pz
from penalized import portable
from penalized.estimators import PenalizedRegressor, PenalizedRegressorCV

ESTIMATORS = [PenalizedRegressor(missing="fill"), PenalizedRegressorCV(n_lams=5)]


def sample(n=60):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), [f"patient{i}" for i in range(n)], list("abc"))
    return X.assign(kind=rng.choice(["u", "v"], n)), X["a"] + rng.standard_t(2, n)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_pickle_leaves_the_rows_out(estimator):
    X, y = sample(20_000)
    model = clone(estimator).fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 20_000 and b"patient" not in stored
    again = pickle.loads(stored)
    assert_array_equal(again.predict(X), model.predict(X))
    assert again.fit_.df == model.fit_.df and len(model.fit_.residuals) == len(y)
    with pytest.raises(ValueError, match="needs the rows.*keep_rows=True"):
        _ = again.fit_.residuals
    assert len(again.fit(*sample()).fit_.residuals) == 60


@pytest.mark.parametrize("over", [None, {}])
def test_a_pickle_keeps_the_scores(over):
    model = PenalizedRegressorCV(n_lams=5, over=over).fit(*sample())
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model)))).selection_
    assert again.to_frame().equals(model.selection_.to_frame()) and repr(again) == repr(model.selection_)
    assert again.fit.noise_sd == model.fit_.noise_sd


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_copies_and_keep_rows_keep_them(estimator):
    model = clone(estimator).fit(*sample())
    copies = [copy.copy(model), copy.deepcopy(model)]
    copies.append(pickle.loads(pickle.dumps(model.set_params(keep_rows=True))))
    for other in copies:
        assert_array_equal(other.fit_.residuals, model.fit_.residuals)
    assert copies[0].coef_ is model.coef_ and copies[1].coef_ is not model.coef_


def test_workers_return_estimators_that_predict():
    X, y = sample()
    serial, parallel = (
        cross_validate(PenalizedRegressor(), X, y, cv=2, n_jobs=jobs, return_estimator=True)["estimator"][0]
        for jobs in (1, 2)
    )
    # Each process solves for itself, and a kernel just compiled may round otherwise than a stored one.
    np.testing.assert_allclose(parallel.predict(X), serial.predict(X), rtol=0, atol=1e-11)


@pytest.mark.parametrize("keep_rows", [False, True])
def test_another_python_predicts_and_runs_no_bytecode(keep_rows, monkeypatch):
    X, y = sample()
    atoms = pz.Custom(cp.sum_squares), pz.Custom(lambda z: cp.norm1(z))
    model = PenalizedRegressor(*atoms, constraints=lambda coef: [coef[0] <= 0.5], keep_rows=keep_rows).fit(
        X, y
    )
    stored = pickle.dumps(model)
    with monkeypatch.context() as patch:
        patch.setattr(portable, "PYTHON", "cpython 3.99")
        foreign = pickle.loads(stored)
        assert_array_equal(foreign.predict(X), model.predict(X))
        assert foreign.loss.function is cp.sum_squares
        with pytest.raises(ValueError, match="<lambda> was pickled by .* cannot run on cpython 3.99"):
            clone(foreign).fit(X, y)
        stored = pickle.dumps(foreign)
    assert_array_equal(clone(pickle.loads(stored)).fit(X, y).coef_, model.coef_)
