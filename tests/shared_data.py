"""Real data and other programs' results, read from beside the checkout. Tests skip without them."""

import json
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def _find(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not available")
    return FOLDER / name


def read_frame(name):
    """X as a DataFrame and y as a Series."""
    frame = pd.read_csv(_find(f"{name}.csv"), keep_default_na=False, na_values=[""])
    return frame.drop(columns="y"), frame["y"]


def read_arrays(name):
    X, y = read_frame(name)
    return X.to_numpy(float), y.to_numpy(float)


def read_json(name):
    return json.loads(_find(f"{name}.json").read_text())
