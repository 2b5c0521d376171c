"""What release 0.1.0 pickled opens with plain ``pickle.load``, and gives what it gave then."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from stored.write import main_fit, new_rows, predictions

FOLDER = Path(__file__).parent / "stored"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
PROBLEMS = [name for name in EXPECTED if name.startswith("problem")]
RESULTS = [name for name in EXPECTED if name not in PROBLEMS]
# The release took these losses for other than squares, or overlooked their weights, and had no df for
# general constraints: its df and noise sd are not the ones to keep.
MISJUDGED = {"fit_norm_loss", "fit_custom_loss", "fit_weighted_loss", "fit_constraints"}


def load(name):
    with (FOLDER / f"{name}.pickle").open("rb") as file:
        return pickle.load(file)


def test_every_pickle_has_its_expected_values():
    assert {file.stem for file in FOLDER.glob("*.pickle")} == set(EXPECTED)


@pytest.mark.parametrize("again", [False, True], ids=["as stored", "stored again"])
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_predicts_and_summarises(name, again):
    stored, expected = load(name), EXPECTED[name]
    if again:
        stored = pickle.loads(pickle.dumps(stored))
    fit = main_fit(name, stored)
    assert_allclose(predictions(name, stored, expected["X"]), expected["predictions"], rtol=1e-12)
    assert_allclose(fit.coef, expected["coef"], rtol=1e-12)
    for key, values in expected["arrays"].items():
        assert_allclose(getattr(stored, key), values, rtol=1e-12)
    assert fit.names == list(fit.to_frame().index) == expected["names"]
    assert fit.names[np.abs(fit.coef).argmax()] in str(fit.summary())
    assert type(stored).__name__ in repr(stored)


@pytest.mark.parametrize("name", [name for name in RESULTS if name not in MISJUDGED])
def test_a_result_keeps_its_df_and_noise_sd(name):
    fit, expected = main_fit(name, load(name)), EXPECTED[name]
    assert_allclose([fit.df, fit.noise_sd], [expected["df"], expected["noise_sd"]], rtol=1e-6)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_problem_solves_to_the_same_fit(name):
    fit, expected = main_fit(name, load(name)), EXPECTED[name]
    # Each of the two fits is within a relative gap of 1e-8, which holds coefficients to about its root.
    assert_allclose(fit.objective, expected["objective"], rtol=2e-8)
    assert_allclose(fit.predict(new_rows(expected["X"])), expected["predictions"], atol=1e-3)
    assert fit.names == expected["names"]


@pytest.mark.parametrize("name", ["problem_frame", "problem_whole_weights", "problem_garotte_of_fit"])
def test_a_problem_can_be_cross_validated(name):
    choice = load(name).select(n_lams=5, folds=3)
    assert choice.scores.min() < choice.scores[0]


@pytest.mark.parametrize("name", ["estimator_array", "estimator_cv"])
def test_an_estimator_can_be_cloned_and_refitted(name):
    stored = load(name)
    data = stored.fit_.model.data
    for estimator in clone(stored), stored:
        assert_allclose(estimator.fit(data.user_X(), data.user_y()).coef_, EXPECTED[name]["coef"], atol=1e-3)
