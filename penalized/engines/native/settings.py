"""The separable solver's own tolerances and step rules, each with its reason. `..settings` has the rest."""

# What the certificate forgives. docs/engines.md states these.
DUAL_ROUNDING = 1e-15  # in an entry of u, of the typical entry
OFFSET_ROUNDING = 4e-15  # in the objective, of the constant that was taken off f to make its minimum 0

# The path
LOOSEST_GAP = 1e-9  # aimed at whatever the tol, as coefficients are only as exact as the root of the gap
TIE = 1e-9  # a residual this near a kink, in spreads of y, may have more than one subgradient
WORK_PER_CALL = 1e9  # multiplications in a kernel between chances to see Ctrl-C
SPAN = 0.6  # the working set is chosen for lams down to this share of the last one solved
EARLY = 1.05  # columns this near to entering are let in
GENEROUS = 1.4  # instead, for the method of multipliers, which a missing column costs more
MULTIPLIER_BATCH = 5  # lams that it solves between certificates

# Newton descent takes a working set of up to this many columns, or for dense data 4 to a row
WIDEST_SPARSE, WIDEST_DENSE = 1200, 1500

# Newton descent: the direction. Its error is the largest pull on a free coefficient, of |x_j| |u|.
STATIONARY = 5e-13  # the error at a solution: well inside the allowance
FEWEST_RELEASED = 8  # and half as many as are active: a crowd of correlated columns would mostly come back
CHOOSIER = 0.15  # of the way to the strongest pull, by which the bar for release rises until so few pass it
ROUGHEST = 0.03  # conjugate gradients leave the error's own size as a share of it, but no more than this
ITERATIONS = 40  # of them: by then the factor has been wasteful enough to be rebuilt
FLAT = 1e-10  # of a column's curvature: less counts as none, and this much is added where rows may give none
PIVOT = 1e-13  # a smaller share of its diagonal entry means that a column depends on the others
BLURRED_PIVOT = 1e-10  # the same, for a column that joins a factor which has gathered rounding

# Newton descent: the length of a step
SUFFICIENT = 0.2  # the share that a step must deliver of the fall that its slope promises
UNFELT = 1e-12  # a relative rise in the objective that is rounding, and the shortest share of a step to try
DEEPEST_CUT, LIGHTEST_CUT = 0.1, 0.5  # a failed step is cut to the least of a parabola, within these shares
SHORTER, SHORTEST = 0.25, 1e-8  # a projected step is cut by this factor, until it gains or is this short
LEAST_DAMPING_AFTER_CUT = (
    1e-3  # of each column's curvature, over the share taken: the pieces changed too much
)
RELENT = 0.1  # damping falls by this factor with each step, and keeps this much of the square of the error
STALLED = 1e-9  # a step that released coefficients and gained less of the objective is a setback, as is a cut
MOST_SETBACKS = 60  # at one lam, before it is left to the method of multipliers

# Newton descent: the running sums
COLLAPSED = 1e-7  # a smaller sigma, in spreads of y, is lost in their rounding
CAUTION = 4.0  # a row is taken to move at most this many times as far as a typical one of its length
SPIKE = CAUTION**2  # an entry whose square is this many times its column's mean can outrun that by itself
MIRROR_COST = 8  # of filling in the upper triangle of the Gram matrix, in products with a sparse vector
ROWS_IN_CACHE = 128  # that join the Gram matrix at once

# The simplex method. Past either limit the method of multipliers is the faster.
ROW_SLACK = 1e-10  # in an entry of u, of its range: it costs as much in the gap
MOST_EDGES = 4e6  # numbers that a step updates
TALLEST = 5000  # rows to a column: then a great many cross their kink in each step

# The method of multipliers. Errors are of the size of the fit and of u.
GOAL = 1e-12  # at which it stops
GOAL_AT_KINKS = 1e-14  # for a kinked loss, where an error in a residual counts in full and not by its square
ENOUGH = 1e-11  # at which it stops if progress has slowed: the allowance
NEAR = 1e-7  # under which the segments are probably right, and only the linear algebra is left
ROUNDING = 1e-15  # the least error that it asks for, unless the terms of the fit dwarf y
LAST_DIGIT = 1e-16  # and the least if they do
TIGHT = 1e-6  # the smoothing left in a direct step, which then gains about six digits
LEAST_DAMPING = 1e-14  # with less, rounding would send a step far along exactly dependent columns
LEAST_SKEW = 1e-12  # a smaller objective, beside the terms that cancel in it, is mostly rounding
CANCELLING = 1e-2  # under this skew, a direct step is refined
REFINEMENTS, REFINED = 5, 0.1  # its most passes, each of which must leave under this share of the imbalance
NO_FORCE = 1e-13  # a smaller u, beside that of residuals as large as y, counts as 0
SMOOTHING_AFAR = 0.1  # of the objective, in the first round, if direct steps left a larger error than this
SMOOTHING_PRIMAL, SMOOTHING_DUAL = 0.01, 0.03  # otherwise
AFTER_FAILING, AFTER_MANY, AFTER_FEW = 3.0, 0.5, 0.2  # its factor after a round, by the steps that it took
FEW_STEPS = 5
ROUNDS, STEPS_IN_A_ROUND, DIRECT_STEPS = 60, 40, 25  # the most, of which a few usually suffice
MISSES, RETRY = 3, 8  # after direct steps have failed at so many lams in a row, they open one lam in so many

# Pooling. It pays if there are this many rows to a column, or columns to a row, and this many entries.
POOLED_ROWS, POOLED_COLUMNS, POOLED_ENTRIES = 8, 12, 50_000
MOSTLY_TIED = 0.75  # if more of the rows are fitted exactly, they are pooled instead of the tails

# The linear system of the method of multipliers
JITTER = 1e-13  # added to the diagonal of a Gram matrix, to cover the rounding in forming it
JITTER_SHARE = 1e-2  # if the jitter supplies more of a step's curvature than this, QR takes over
LAG = 1e-5  # a row whose weight has changed by less is left as it is in the Gram matrix
ROUGH = 0.02  # the accuracy of a step that only looks for the right segments, and is not worth a QR
ALWAYS_FACTORED = 600  # unknowns, for sparse data: with more, conjugate gradients are tried first
LARGEST_FACTORED = 2000  # and with more than this there is no factor to fall back on
