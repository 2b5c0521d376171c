"""The cvxpy engine's tolerances and step rules, each with its reason. All are in the program's own units."""

# The solver
FIRST_ACCURACY = {"CLARABEL": 1e-8, "ECOS": 1e-8, "SCS": 1e-6}  # enough to show the active constraints
TIGHTER, TIGHTEST = (
    1e-3,
    1e-12,
)  # a further run asks for this share of it, and the last for all that it can give
DEAR = 1e4  # a larger cost drowns the others in rounding

# Newton steps
CONVERGED = 1e-12  # a residual from which the active constraints are known
WARM_STEPS = 12  # from the last fit, before the solver is called
REFINEMENTS = (
    (0.0, 8),
    (1.0, 25),
)  # the damping and steps of each try on a solver's answer: plain, then careful
MISSES = (
    2  # steps from the last fit often cycle, so after this many misses they open only one lam in so many:
)
RETRY_CURVED, RETRY_LINEAR = 3, 8

# Fits
BLUR = 1e-10  # a converged coefficient this near to 0, a bound or another is put there
BLURS = 1e-4, 1e-6, 1e-8, BLUR  # otherwise each of these is tried, and the least gap decides
TIE = 1e-13  # the null fit is preferred to one that is better by less than this share

# lam_max
FAR_ABOVE = 3.0, 3e2, 3e4  # multiples of the natural lam, at which the null fit is looked for
TOUCHING = 1e-9  # a constraint with less slack is active, and one with a smaller dual does not pull
