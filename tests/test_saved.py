"""Files in version 1 of the format, written under the oldest supported libraries, must open for ever."""

import json
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from saved.write_models import figures

import penalized as pz
from penalized.results.rowless import ALL_KINDS

FOLDER = Path(__file__).parent / "saved" / "v1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1_gives_what_it_gave(name):
    loaded, expected = pz.load(FOLDER / f"{name}.json"), dict(EXPECTED[name])
    found = figures(name, loaded)
    assert_allclose(found.pop("predictions"), expected.pop("predictions"), rtol=1e-12)
    assert_allclose(found.pop("intervals", 0), expected.pop("intervals", 0), rtol=1e-6)
    assert found == expected
    fit = loaded[-1] if name == "path" else loaded
    assert f"{fit.objective:.8g}" in fit.summary()


def test_the_digits_of_kinds_keep_their_meaning():
    digits = (
        "zero, at bound, unpenalised, lasso-like, ridge-like, elastic, non-zero, grouped, clustered, knot"
    )
    assert ", ".join(ALL_KINDS) == digits


@pytest.mark.parametrize("name", ["fit_frame", "fit_custom", "fit_garotte_of_fit", "path_frame"])
def test_a_pickle_of_the_first_release_can_be_saved(name, tmp_path):
    stored = pickle.loads((Path(__file__).parent / "stored" / f"{name}.pickle").read_bytes())
    stored.save(tmp_path / "model.json")
    assert pz.load(tmp_path / "model.json").to_frame().equals(stored.to_frame())
