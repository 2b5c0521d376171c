import matplotlib
import pytest

from penalized.engines.support import is_separable

matplotlib.use("Agg")


@pytest.fixture(params=["cvxpy", "native"])
def either_engine(request, monkeypatch):
    """Runs a test twice: as it stands, and with "auto" leaving every composed model to cvxpy."""
    if request.param == "cvxpy":
        monkeypatch.setattr(
            "penalized.path.native_obstacle", lambda model: not is_separable(model) and "a test"
        )
