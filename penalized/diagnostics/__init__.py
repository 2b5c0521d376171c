"""What a solution says about its coefficients, its noise and its rows."""

from .centre import constant_share, mean_excess
from .kinds import JOINT_KINDS, KINDS, classify
from .leverage import find_high_leverage
from .noise import Noise, measure_noise

__all__ = [
    "JOINT_KINDS",
    "KINDS",
    "Noise",
    "classify",
    "constant_share",
    "find_high_leverage",
    "mean_excess",
    "measure_noise",
]
