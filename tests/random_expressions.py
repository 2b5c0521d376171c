"""Random convex cvxpy expressions, most of which can be lowered, though some only look it."""

import cvxpy as cp
import numpy as np
from scipy import sparse


class Maker:
    """Draws expressions in z. Vectors have as many entries as z, which must be a multiple of 2."""

    def __init__(self, z, seed):
        self.z, self.m, self.rng = z, z.size, np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self):
        return self.pick(0.5, 1.0, 1.0, 2.0, 1.35, self.rng.uniform(0.1, 3))

    def positive(self):
        """A number, or one for each entry: few distinct ones with zeros among them, or all different."""
        few, many = self.rng.integers(0, 3, self.m) / 2, self.rng.uniform(0.1, 3, self.m)
        return self.pick(self.number(), self.number(), few, many)

    def signed(self):
        return self.positive() * self.pick(1, -1, self.rng.choice([-1, 1], self.m))

    def affine(self, depth=2):
        if depth == 0 or self.rng.random() < 0.3:
            return self.z
        a, m, rng = self.affine(depth - 1), self.m, self.rng
        matrix = rng.integers(-1, 2, (m, m)) * rng.uniform(0.5, 2)
        return self.pick(
            lambda: -a,
            lambda: a / self.number(),
            lambda: cp.multiply(self.signed(), a),
            lambda: a - self.signed(),
            lambda: a + self.affine(depth - 1),
            lambda: a[rng.permutation(m)],
            lambda: a[rng.integers(0, m, m)],
            lambda: a[::-1],
            lambda: matrix @ a,
            lambda: a @ sparse.csc_array(matrix),
            lambda: cp.hstack([cp.diff(a), self.pick(0, 1, a[0])]),
            lambda: a - cp.mean(a),
            lambda: cp.cumsum(a),
            lambda: cp.vec(matrix[:2, :2] @ self.folded(a), order="F"),
            lambda: cp.vec((self.folded(a).T @ matrix[:2, :2]), order="C"),
        )()

    def folded(self, vector):
        return cp.reshape(vector, (2, self.m // 2), order=self.pick("C", "F"))

    def nonnegative(self, a, depth):
        """A convex function of each entry of ``a`` that cvxpy knows not to be negative."""
        if depth == 0:
            return self.pick(cp.abs, cp.abs, cp.pos, cp.neg, cp.square, cp.huber)(a)
        b = self.nonnegative(a, depth - 1)
        return self.pick(
            lambda: cp.pos(self.convex(a, depth - 1)),
            lambda: cp.huber(b, self.number()),
            lambda: cp.huber(cp.multiply(self.signed(), a) + self.signed(), self.number()),
            lambda: b ** self.pick(1, 2, 2, 1.5, 3, 2**0.5),
            lambda: cp.multiply(self.positive(), b),
            lambda: b + self.nonnegative(a, depth - 1),
            lambda: b + self.positive(),
            lambda: cp.scalene(a, self.number(), self.number()),
            lambda: cp.abs(b),
            lambda: a ** self.pick(2, 4),
            lambda: cp.norm(cp.vstack([a, self.positive() * np.ones(self.m)]), axis=0),
        )()

    def convex(self, a, depth):
        if depth == 0:
            return self.pick(cp.multiply(self.signed(), a) + self.signed(), self.nonnegative(a, 0))
        b, c = (self.convex(a, depth - 1) for _ in range(2))
        return self.pick(
            lambda: self.nonnegative(a, depth),
            lambda: self.nonnegative(a, depth) - self.positive(),
            lambda: b + c,
            lambda: b + c[::-1],
            lambda: cp.maximum(b, c),
            lambda: cp.maximum(b, c, self.signed()),
            lambda: cp.maximum(b, self.affine()),
            lambda: -cp.minimum(-b, self.signed()),
            lambda: cp.max(cp.vstack([b, c]), axis=0),
            lambda: cp.logistic(2 * a) - self.pick(a, b * 0, -a),
            lambda: cp.exp(self.pick(a, a, b) / 20),
            lambda: cp.log_sum_exp(cp.vstack([a, self.pick(-a, b)]), axis=0),
        )()

    def term(self):
        a, rng = self.affine(), self.rng
        size = self.pick(a, a, cp.abs(a), self.nonnegative(a, rng.integers(2)))
        entries, axis = self.convex(a, rng.integers(4)), self.pick(0, 1)
        root = rng.standard_normal((self.pick(2, self.m), self.m))
        steps = np.diff(np.eye(self.m), axis=0)
        return self.pick(
            *[lambda: cp.sum(entries)] * 4,
            lambda: cp.mean(entries[1:]),
            lambda: self.positive() * np.ones(self.m) @ entries,
            lambda: sum(entries[i] for i in rng.integers(0, self.m, 3)),
            lambda: cp.norm(size, self.pick(1, 2, 3, 1.5, "inf")),
            lambda: cp.norm1(size[rng.permutation(self.m)[:3]]),
            lambda: cp.sum(cp.norm(self.folded(size), self.pick(1, 2, "inf"), axis=axis)),
            lambda: sum(self.number() * cp.norm(a[rng.permutation(self.m)[:k]]) for k in (1, 2, 3)),
            lambda: cp.mixed_norm(self.folded(a), 2, self.pick(1, 1, 2)),
            lambda: cp.quad_over_lin(size, self.number()),
            lambda: cp.norm(size, self.pick(1, 2, 3)) ** self.pick(2, 3),
            lambda: cp.quad_form(a, self.pick(root.T @ root, steps.T @ steps), assume_PSD=True),
            lambda: cp.tv(self.pick(a, a, self.folded(a))),
            lambda: self.pick(cp.max(size), -cp.min(a), cp.ptp(a), cp.sum(cp.max(self.folded(size), axis))),
            lambda: cp.sum_largest(size, self.pick(1, 2, 2.5, self.m)),
            lambda: cp.dotsort(size, rng.uniform(0, 2, self.pick(2, self.m))),
            lambda: cp.dotsort(a, rng.standard_normal(self.pick(2, self.m))),
            lambda: self.signed() * np.ones(self.m) @ a + self.number(),
        )()

    def expression(self):
        return sum(self.number() * self.term() for _ in range(self.pick(1, 1, 2, 3)))
