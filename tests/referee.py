"""Judges a fit from its coefficients alone, by finding a dual point for it. It does not import the package.

Any dual point gives a true lower bound, so a poor search may reject a right fit but cannot pass a wrong one.
"""

import warnings

import numpy as np

ROUNDING = 1e-13  # of the terms that make up a residual


def true_gap(case, lam, coef, intercept, enough=1e-8, search=True):
    """A bound on the fit's relative distance from the optimum. The search stops once it is ``enough``."""
    data, theta = case.working, case.theta(coef, intercept)
    feasible = (data.lower <= theta).all() and (theta <= data.upper).all() and not coef[~data.kept].any()
    if not feasible or not np.isfinite(theta).all() or (intercept and not case.fit_intercept):
        return np.inf
    objective = case.objective(lam, coef, intercept)
    excess, bound = objective - rounding_floor(case, coef, intercept), 0.0
    for u, h in _dual_points(case, lam, theta, objective, search) if excess > 0 else ():
        bound = max(bound, case.dual_value(lam, _orthogonalise(case, lam, u, h), h))
        if excess - bound <= enough * objective:
            break
    return (excess - bound) / objective if excess > 0 else 0.0


def rounding_floor(case, coef, intercept):
    """The loss of residuals that are nothing but the rounding of the public coefficients."""
    terms = np.abs(case.y) + np.abs(case.X) @ np.abs(coef) + abs(intercept)
    w = case.working.w
    return case.loss.value(np.full(len(w), ROUNDING * terms.mean()), w)


def _dual_points(case, lam, theta, objective, search):
    for nearness in (1e-9, 1e-12, 1e-6):
        yield _from_partition(case, lam, theta, nearness)
    yield np.zeros(len(case.working.y)), _multipliers(case, lam, theta, 0.0)
    for u, h in _from_solver(case, lam, theta, objective) if search else ():
        yield u, h
        yield _from_partition(case, lam, theta, 1e-9, u)
    # At lam_max the optimal dual point may be alone, where the solver cannot reach it. Nearby there is room.
    for nudge in (1e-9, -1e-9, 5e-9, -5e-9, 3e-9, -3e-9) if search else ():
        yield from _from_solver(case, lam * (1 + nudge), theta, objective)


def _least_norm(A, b, root):
    """The x with A @ x = b and the least norm of x / root, whatever the units of the equations."""
    A = A * root
    sizes = np.linalg.norm(A, axis=1)
    sizes[sizes == 0] = 1.0
    return root * (np.linalg.lstsq(A / sizes[:, None], b / sizes, rcond=1e-13)[0] if A.size else 0.0)


def _orthogonalise(case, lam, u, h):
    free = lam * case.working.omega == 0
    X = case.working.X[:, free]
    return u + _least_norm(X.T, h[free] - X.T @ u, np.sqrt(case.working.w))


def _penalty_slopes(case, lam, theta):
    omega = case.working.omega
    tau = case.penalty.best_scale(theta, omega)
    slopes, curved = case.penalty.slope(theta / (tau or 1e-100))
    return lam * omega * slopes, curved, tau


def _multipliers(case, lam, theta, g):
    """What the bounds must take up of g = X'u."""
    h = g - _penalty_slopes(case, lam, theta)[0]
    return np.where(np.where(h > 0, theta >= case.working.upper, theta <= case.working.lower), h, 0.0)


def _from_partition(case, lam, theta, nearness, guess=None):
    """Solve the optimality conditions, given the piece in which each residual and coefficient lies."""
    X, y, w, omega, lower, upper = case.working[:6]
    loss, penalty, price, root = case.loss, case.penalty, lam * omega, np.sqrt(w)
    r = y - X @ theta
    zero = np.abs(r) <= nearness * np.median(np.abs(y) + np.abs(X) @ np.abs(theta))
    sigma = loss.best_scale(np.where(zero, 0.0, r), w)
    kinked = zero & (sigma == 0 or loss.conjugate.right > 0)
    slopes, curved_rows = loss.slope(np.where(kinked, 0.0, r) / (sigma or 1e-100))
    u, (targets, curved, tau) = w * slopes, _penalty_slopes(case, lam, theta)
    inside = (lower < theta) & (theta < upper)
    active = inside & ((price == 0) | (theta != 0) | (tau > 0 and penalty.conjugate.right == 0))
    if guess is not None:  # rows that it puts at an end of their range stay there
        star = loss.conjugate
        u[kinked] = np.clip(guess, w * (star.left - star.reach), w * (star.right + star.reach))[kinked]
        kinked &= (star.left - star.reach + 1e-6 < u / w) & (u / w < star.right + star.reach - 1e-6)
    u[kinked] += _least_norm(X[kinked][:, active].T, (targets - X.T @ u)[active], root[kinked])

    # Project on the dual constraints that hold with equality, so that what error is left is of second order.
    movable, flat, bent = (
        kinked | curved_rows,
        active & ~(curved & (price > 0)),
        active & curved & (price > 0),
    )
    for _ in range(2):
        rows, misses = [X[:, flat].T], [(targets - X.T @ u)[flat]]
        if loss.fitted and sigma > 0:
            rows.append([2 * loss.conjugate.square * u / w * curved_rows])
            misses.append([loss.cost * w.sum() - w @ loss.conjugate(u / w)])
        if penalty.fitted and tau > 0 and bent.any():
            v = (X.T @ u - _multipliers(case, lam, theta, X.T @ u)) / np.where(price > 0, price, np.inf)
            rows.append([X[:, bent] @ (2 * penalty.conjugate.square * v[bent] / lam)])
            misses.append([penalty.cost * omega.sum() - omega @ penalty.conjugate(v)])
        u[movable] += _least_norm(np.vstack(rows)[:, movable], np.concatenate(misses), root[movable])
    return u, _multipliers(case, lam, theta, X.T @ u)


def _conic_cost(term, v, w, constraints):
    """The conjugate of a term as a cvxpy expression. A fitted scale turns it into a constraint."""
    import cvxpy as cp

    left, right, linear, square, reach = term.conjugate
    if left == right:
        t = v
        constraints += [v <= reach, v >= -reach] if reach < np.inf else []
    else:
        t = cp.Variable(len(w), nonneg=True) if reach else np.zeros(len(w))
        constraints += [v <= right + t, v >= left - t]
    if not square:
        return 0.0
    share = w / w.sum()
    mean = linear * share @ t + square * cp.sum_squares(cp.multiply(np.sqrt(share), t))
    constraints += [mean <= term.cost] if term.fitted else []
    return 0.0 if term.fitted else term.scale * w.sum() * mean


def _from_solver(case, lam, theta, objective):
    """Where the dual point is not unique, as with ties, let an interior-point method find one."""
    import cvxpy as cp

    X, y, w, omega, lower, upper = case.working[:6]
    paid, norms = lam * omega > 0, np.linalg.norm(X * np.sqrt(w)[:, None], axis=0)
    force = objective / (np.linalg.norm(y * np.sqrt(w)) or 1.0)  # a lower bound on the size of u
    norms = force * np.where(norms > 0, norms, 1.0)
    slopes = force / np.sqrt(w.sum()) * cp.Variable(len(y))
    u, constraints = cp.multiply(w, slopes), []
    value, h = y @ u - _conic_cost(case.loss, slopes, w, constraints), cp.Constant(np.zeros(len(theta)))
    for sign, bound in (1, upper), (-1, lower):
        if (held := bound == theta).any():
            push = sign * np.diag(norms)[:, held] @ cp.Variable(held.sum(), nonneg=True)
            value, h = value - theta @ push, h + push
    # Each column's share of X'u is a variable of order 1, however large or small lam is.
    price = np.where(paid, lam * omega, np.inf)
    sizes = np.minimum(price, norms) * paid if case.penalty.conjugate.right else norms * paid
    g = cp.multiply(sizes, cp.Variable(len(theta)))
    constraints.append((X.T @ u - h - g) / norms == 0)
    if paid.any():
        value -= lam * _conic_cost(case.penalty, g[paid] / price[paid], omega[paid], constraints)
    program = cp.Problem(cp.Maximize(value / objective), constraints)
    careful = {"static_regularization_constant": 1e-12, "max_step_fraction": 0.9}
    for options in {}, careful, careful | {"equilibrate_enable": False}:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an inaccurate point is still a bound
            try:
                tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-13)
                program.solve("CLARABEL", warm_start=False, accept_unknown=True, **tolerances, **options)
            except cp.SolverError:
                continue
        if u.value is not None:
            blocked = np.where(h.value > 0, theta < upper, theta > lower)
            pushes = np.where(blocked, 0.0, h.value)
            yield u.value, pushes
            yield u.value + _least_norm(X.T, g.value + pushes - X.T @ u.value, np.sqrt(w)), pushes
