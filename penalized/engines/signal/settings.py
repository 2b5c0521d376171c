"""The signal solver's own tolerances and step rules, each with its reason. `..settings` has the rest."""

LIMP = 1e-100  # stands for a stiffness of 0, so that a spring can pull with a constant force
MOST_ORDER = 6  # each order is compiled by itself, and higher ones outgrow pairs of floats on short signals

# The certificate
ROUNDING = 1e-15  # a y that is this close to a polynomial, relative to its size, is one
IDLE_FORCE = 1e-13  # the force on a row of weight 0, which no floating-point dual makes 0, beside the others
REFINEMENTS = 4  # of the pairs of floats; one is enough unless the order is high

# The active set
ROUNDS = 50  # about four times the usual number, and as costly as the interior-point method
NEIGHBOURS = 2  # knots on either side that share a step length; with fewer the steps cycle
MARGIN = 0.01  # the share of the tolerance by which a force may pass its bound and make no knot
SETTLED = 1e-9  # the error in the loss's forces, beside the largest, at which its pieces are taken as found
DAMPING, LEAST_DAMPING = 0.1, 1e-12  # an outlier's stiffness, as a share of its secant's: see `active_set`
PATIENCE, RISE = 3, 1.001  # so many rounds so far above the least objective show a piece of outliers alone
SIGMA_STEP = 4.0  # the most that one step multiplies or divides sigma by

# The interior-point method
INTERIOR_STEPS = 150  # about three times the usual number on the longest signals
CLOSE, CLOSEST = 1e-13, 1e-24  # the products, beside the objective, between which points are put forward
