"""The tolerances that the solvers share, so that they all certify by one standard. All are relative."""

# What a certificate forgives as rounding. docs/engines.md states these.
ALLOWANCE = 1e-11  # in x_j'u, of |x_j| |u|: no floating-point u has 1'u = 0 exactly
NOISE = 2e-14  # in a residual or another term's argument, of the size of y and of the terms of the fit
GROWTH = 1e4  # terms count up to this many times y in NOISE, or huge coefficients would excuse any residual
OUTLIER = 10.0  # a residual counts as at most this many spreads of y, so that it cannot hide an error

# The path
FURTHEST_AHEAD = 2.0  # the line through the last two solutions is followed for this many of their strides
NUDGE = 1e-12  # a change that is just clear of rounding: a lam so near under lam_max gets the null fit
JUST_ABOVE = 1.001  # a lam that tells whether the one asked for may be lam_max, where fits are not unique
RATIOS = 100  # solves in Dinkelbach's iteration for lam_max, of which a few suffice

# Interior-point methods
BOUNDARY = 0.99  # how much of the way to 0 a step may take a part or a slack
