"""Weights on a custom atom: sums over entries are told by their structure, wherever they bend."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import penalized as pz

Z, COUNTS = np.array([4e5, -3.0, -2e5, 0.5]), np.array([3, 1, 2, 2])


def far(z):
    """Flat wherever a test by sampling would look."""
    return cp.pos(cp.abs(z) - 1e4)


SUMS = {
    "plain": lambda z: cp.sum(far(z)),
    "terms": lambda z: 2 * cp.norm1(z) + cp.sum_squares(z) / 3 - cp.sum(z) + z.size,
    "product": lambda z: np.ones(z.size) @ far(z),
    "stacked": lambda z: cp.sum(cp.norm(cp.vstack([z, np.ones(z.size)]), 2, axis=0)),
    "softmax": lambda z: cp.sum(cp.log_sum_exp(cp.vstack([z, -z]).T, axis=1)),
    "mixed rows": lambda z: cp.sum(np.array([1, 2]) @ cp.vstack([far(z), cp.pos(z)])),
    "diagonal": lambda z: cp.norm1(2 * np.eye(z.size) @ z) + cp.norm1(z @ sparse.eye_array(z.size)),
    "mean times length": lambda z: z.size * cp.mean(far(z)),
    "huber": lambda z: cp.sum(cp.huber(z[:], 2.0) + cp.maximum(z, -2 * z, 1)),
}
OTHERS = {
    "centred": lambda z: cp.sum(far(z - cp.mean(z))),
    "largest": lambda z: cp.sum(cp.maximum(z, cp.max(z) - 1e4)),
    "running": lambda z: cp.sum(far(cp.cumsum(z))),
    "reversed": lambda z: cp.sum(far(z - z[::-1])),
    "matrix": lambda z: cp.sum(far(np.tri(z.size) @ z)),
    "mean": lambda z: cp.sum(far(z)) / z.size,
    "mean square": lambda z: cp.quad_over_lin(far(z), z.size),
    "bend by length": lambda z: cp.sum(cp.huber(z, 1e3 * z.size)),
    "by position": lambda z: np.arange(z.size) @ far(z),
    "constant": lambda z: cp.sum(far(z)) + 1e4,
}


@pytest.mark.parametrize("function", [*SUMS.values(), *OTHERS.values()], ids=[*SUMS, *OTHERS])
def test_whole_weights_repeat_entries(function):
    expected = function(cp.Constant(np.repeat(Z, COUNTS))).value
    assert pz.Custom(function, weights=COUNTS)(Z) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("function", SUMS.values(), ids=SUMS)
def test_a_sum_takes_fractional_weights(function):
    expected = function(cp.Constant(np.repeat(Z, COUNTS))).value / 7
    assert pz.Custom(function, weights=COUNTS / 7)(Z) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("function", OTHERS.values(), ids=OTHERS)
def test_anything_else_refuses_them(function):
    with pytest.raises(ValueError, match="not a sum over entries"):
        pz.Custom(function, weights=COUNTS / 7)(Z)


def test_a_sum_for_one_length_takes_fractional_weights():
    atom = pz.Custom(lambda z: COUNTS @ cp.abs(z), weights=[0.5, 1, 0, 2])
    assert atom(Z) == 1.5 * 4e5 + 3 + 2
