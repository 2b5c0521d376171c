"""The composite solver's own tolerances and step rules, each with its reason. `..settings` has the rest."""

# The certificate. FEASIBLE, like NOISE and ALLOWANCE, is a share of the size of the terms in a sum.
FEASIBLE = 2e-11  # by which a constraint may be missed, which no gap could measure
CANCELLATION = 1e-4  # the weight in ALLOWANCE of forces other than the loss's, whose sums only round
CONJUGATE = 1e13  # a step this many times the usual leaves v as it is, well within ALLOWANCE

# The start
LEAP = 10.0  # when lam falls by more than this factor, the penalty's forces are scaled with it

# The working set
FEWEST_COLUMNS = 300  # with fewer, a step on all of them costs little more
MOST_COLUMNS = 0.5  # the share of the columns from which the set is given up
SPARE = 100  # idle columns that are cheap to carry where each step reads all rows
NEARLY = 1e-8  # an error from which, once it stops falling, the set hands the point back
EARLY = 0.97  # columns are let in if they would enter at this share of lam, as forces are only foretold
MINOR = 1e-4  # beside the largest group, the most that counts as dust: near lam_max the whole fit is tiny
REFLECTIONS = 100  # to share forces among overlapping groups. About 20 do, unless some are overloaded.

# Newton steps
ACCURATE = 1e-11  # the error in the optimality conditions from which a point is put to the certificate
NEWTON_STEPS = 25  # in a row; on the right face a few reach rounding
PROGRESS = 0.5  # a step that leaves more of the error than this tries our patience
PATIENCE = 2  # such steps that are allowed from a warm start; after a round it is one
BALANCE = 0.5  # of steps: the size of `step * v` beside that of z
STRONGER = 3.0  # a term whose force is over this many times the loss's gets a shorter step
SLACK = 1e-9  # forces under this share of the usual count as 0, as they are in an exact fit

# The descent, for smooth coupled terms
MOST_EQUALITIES = 20  # each costs a solve with the factor at every step
LAG = 0.1  # a row whose stiffness has changed by less than this share stays as it is in the Hessian
WIDEST = 5  # in multiples of the rows: on more columns than this, a Gram matrix costs more than it saves
SPAN = 0.7  # the working set is chosen for lams down to this share of the last one solved
LADDER = tuple(2.0**k for k in range(-4, 16))  # multiples of the usual lam, to look for the top
MEMORY = 7  # solutions from which the next is foretold; with more, their rounding would outweigh the gain
BATCH_SIZE = 200_000  # numbers in each array of a batch of lams, which the cache then holds
GOAL = 3e-12  # the error from which a point is put to the certificate
LONG_STEP = 1.5  # like BALANCE. Longer steps find the ties of a sorted penalty in fewer moves.
BOLDEST = 5.0  # but a step lets the change in v move theta only this many times as far as Newton's move does
SHORT_STEP = 0.2  # unless it is this short, beside the ratio of size to force where theta is 0
SETTLED = 1e-5  # the error under which steps are short: faces seldom change, and a long step rounds theta
READING_STEP = 1e-3  # like BALANCE, in a certificate: it moves a point within ALLOWANCE by less than NOISE
STEPS = 1000  # at one lam, before it is left to the general solver. Sorting a wide fit can take hundreds.
SHORTER, LONGER = 0.4, 3.0  # a step's length after a failure, and after a success
SHORTEST = 0.03  # so short a step is taken anyway: a kink is in the way, and its face is needed
IMBALANCE_SHARE = 1e-4  # of the merit: just enough to judge moves that change forces and not theta
DAMPING = 2.0  # times the error, added to the Hessian's diagonal once a whole step has failed
ROUGHEST = 1e-2  # conjugate gradients may leave this share of the square of the error
ROW_SHARE = 0.5  # of that, when it is judged on the rows, where some residuals count for more than others
FLOPS_AHEAD = 5.0  # how much faster a factorisation does arithmetic than a product with a vector
PASSES = 50  # the rest of an iteration costs about as much as this many rows of a Gram matrix
REUSES = 2  # solves that a factor is expected to serve
FEW_ITERATIONS = 8  # of conjugate gradients: what a well-conditioned system takes, with no factor at all
SPARSER = 10  # times fewer entries than its Gram matrix, from which a sparse K is used as it is
MOST_ITERATIONS = 1000  # on such a K: a system that needs more is left to a factorisation

# The linear system
RIGID = 1e-7  # a kink is a spring this many times less yielding than usual; a flat piece is its inverse
JITTER = 1e-14  # of the diagonal, so that a singular system still factors
STIFF = 1e4  # a row of D that is this many times stiffer than usual is not squared into the Hessian
LONG, THIN = 100, 8  # a thin band's least shorter side, and its most entries for each unit of that side
FULL = 10  # times the root of the side: the entries from which COLAMD counts a row as full
LAST_PIVOT = 1e-12  # the weight of a full row in a sparse factorisation, which keeps it to the end
KEPT_GRAM = 4000  # the most columns for which X'X is formed whole, and kept
QR_WORK = 1e9  # rows times columns squared, of the largest system for QR: a few tenths of a second
LARGEST = 20_000  # the side of a dense matrix: 3.2 GB

# Rounds of the proximal method of multipliers
ROUNDS = 100  # several times what it takes to cut the smoothing to its least
FIRST_SMOOTHING, LEAST_SMOOTHING = 0.05, 1e-14  # relative to the usual step; less would be rounding
EASY_ROUND = 5  # a round of fewer steps cuts the smoothing by FASTER, and any other by SLOWER
FASTER, SLOWER = 0.2, 0.5
LOPSIDED = 1e-2  # the share of the error under which one of its two parts needs no help
ROUND_STEPS = 60  # a round that needs more has envelopes that are too sharp for where it starts
ROUNDING = 1e-15  # of a sum, such as an envelope's argument
AUDIBLE = 30.0  # times their rounding: the least change in the forces that is more than two rounds' noise
SEARCH_WHOLE = 1e-4  # a whole step may end uphill by this share of the first slope, as Newton's last ones do
SEARCH_AIM = 0.05  # a shorter one aims at this share, so that it surely stops before the minimum
SEARCH_TRIALS = 40  # enough to halve a length down to rounding
RUNAWAY = 1e12  # coefficients this many times the size of y, with a falling objective, have no optimum

# lam_max
CLIMB = (1e4, 1e8, 1e12, 1e16)  # multiples of the usual lam at which to look for the null fit
FORCED_CLIMB = (1.0, 1e2, 1e4, 1e6, 1e8)  # gentler, since a penalty that cannot reach 0 soon dwarfs the loss
VISIBLE = 1e8  # up to this multiple, the move that a smooth penalty allows is well above rounding
RETREATS = (0.5, 0.5, 0.25, 0.25, 0.1, 0.1, 1e-2, 1e-3, 1e-4, 1e-6)  # of lam, while the fit stays null
BRACKET = 1.05  # how closely lam_max is bracketed before the first solve below it
VANISHING = 1e-40  # a proximal map with so small a step only reads off a subgradient

# The interior-point method
LONG_CHAIN = 50  # rows; on shorter chains of kinks the rounds are as quick
INTERIOR_STEPS = 80  # about three times the usual number
CENTRING = 0.1  # after a whole step, the next aims at this share of the products
TETHER = 100.0  # keeps an unread entry that is left open within about a tenth of y's size of its start
