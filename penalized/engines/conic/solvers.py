"""Clarabel, ECOS and SCS behind one call. Their statuses are hints: the certificate decides."""

from __future__ import annotations

import importlib.util
import signal
import threading
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...atoms.standard import Cone, Standard, clarabel_solver
from .cones import Cones


class Conic(NamedTuple):
    """Minimise ``x'Px / 2 + c'x`` with ``b - Ax`` in the cones."""

    P: Any
    c: np.ndarray
    A: Any
    b: np.ndarray
    cones: Cones


class Pair(NamedTuple):
    """A primal and a dual point. At a solution ``Px + c + A'z = 0``, with z in the dual cones."""

    x: np.ndarray
    z: np.ndarray


class Answer(NamedTuple):
    pair: Pair
    infeasible: bool
    unbounded: bool


def read_solver(solver: str | None) -> str:
    """The solver's name in capitals, if it is known and installed."""
    name = "CLARABEL" if solver is None else str(solver).upper()
    if name not in _SOLVERS:
        raise ValueError(
            f'solver must be "CLARABEL", "ECOS" or "SCS", not {solver!r}. For others use to_cvxpy().'
        )
    if importlib.util.find_spec(name.lower()) is None:
        raise ValueError(f"{name} is not installed. Run pip install {name.lower()}, or use another solver.")
    return name


def solve(solver: str, program: Conic, accuracy: float, start: Pair | None = None) -> Answer:
    """One run of a solver. Only SCS can use ``start``."""
    call, kinds = _SOLVERS[solver]
    if not np.isin(program.cones.kinds, kinds).all():
        raise ValueError(
            f'This problem needs cones that are not available with {solver}. Use solver="CLARABEL".'
        )
    return call(program, accuracy, start)


def _clarabel(program: Conic, accuracy: float, start: Pair | None) -> Answer:
    P, c, A, b, cones = program
    layout = [Cone("zero", cones.zero), Cone("nonneg", cones.nonneg), *cones.curved]
    solver = clarabel_solver(Standard(P, c, 0.0, A, b, layout), accuracy)
    with _Interrupts() as interrupts:
        solver.set_termination_callback(lambda info: interrupts.seen)
        result = solver.solve()
    status = str(result.status)
    pair = Pair(np.array(result.x), np.array(result.z))
    return Answer(pair, "PrimalInfeasible" in status, "DualInfeasible" in status)


class _Interrupts:
    """Holds back Ctrl-C until the block ends: Clarabel swallows exceptions raised in its callback."""

    def __enter__(self) -> _Interrupts:
        self.seen = False
        self.active = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self.active:
            signal.signal(signal.SIGINT, lambda *_: setattr(self, "seen", True))
        return self

    def __exit__(self, *_: object) -> None:
        if self.active:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.seen:
            raise KeyboardInterrupt


def _square_root(P: Any) -> Any:
    """A sparse R with ``R'R = P``."""
    diagonal = P.diagonal()
    coupled = np.diff(sparse.csr_array(P).indptr) > (diagonal != 0)
    identity = sparse.eye_array(len(diagonal), format="csr")
    values, vectors = np.linalg.eigh(P[coupled][:, coupled].toarray())
    alone = ~coupled & (diagonal > 0)
    block = sparse.csr_array((vectors * np.sqrt(np.maximum(values, 0))).T) @ identity[coupled]
    return sparse.vstack([sparse.diags_array(np.sqrt(diagonal), format="csr")[alone], block], format="csr")


def _ecos(program: Conic, accuracy: float, start: Pair | None) -> Answer:
    import ecos

    P, c, A, b, cones = program
    size, rows = len(c), len(b)
    order = np.arange(rows)
    order[cones.rows["exp"]] = cones.rows["exp"].reshape(-1, 3)[:, [0, 2, 1]].ravel()
    socs = cones.sizes[cones.kinds == "soc"].tolist()
    if P.count_nonzero():
        # ECOS has no quadratic objective: bound it by k * t, where (t + k/2)**2 >= (t - k/2)**2 + x'Px.
        root = _square_root(P)
        k = np.sqrt(root.shape[0])
        A = sparse.block_array([[A, None], [None, sparse.csr_array(-np.ones((2, 1)))], [-root, None]])
        b, c = np.concatenate([b, [k / 2, -k / 2], np.zeros(root.shape[0])]), np.append(c, k)
        order = np.insert(order, cones.flat, np.arange(rows, len(b)))
        socs.insert(0, len(b) - rows)
    A, b, zero = sparse.csr_matrix(A)[order], b[order], cones.zero
    dims = {"l": int(cones.nonneg), "q": socs, "e": len(cones.rows["exp"]) // 3}
    equalities = (A[:zero].tocsc(), b[:zero]) if zero else ()
    options = {"abstol": accuracy, "reltol": accuracy, "feastol": accuracy, "max_iters": 200}
    result = ecos.solve(c, A[zero:].tocsc(), b[zero:], dims, *equalities, verbose=False, **options)
    flag = result["info"]["exitFlag"]
    if flag == -4:
        raise KeyboardInterrupt
    z = np.empty(len(b))
    z[order] = np.concatenate([result["y"], result["z"]])
    return Answer(Pair(result["x"][:size], z[:rows]), flag in (1, 11), flag in (2, 12))


def _scs(program: Conic, accuracy: float, start: Pair | None) -> Answer:
    import scs

    P, c, A, b, cones = program
    data = {"P": sparse.csc_matrix(sparse.triu(P)), "A": sparse.csc_matrix(A), "b": b, "c": c}
    layout = {
        "z": int(cones.zero),
        "l": int(cones.nonneg),
        "q": cones.sizes[cones.kinds == "soc"].tolist(),
        "ep": len(cones.rows["exp"]) // 3,
        "p": cones.exponents.tolist(),
    }
    # From 3.3 the default is MKL, which starts threads of its own.
    backend = {"linear_solver": "qdldl"} if hasattr(scs, "LinearSolver") else {}
    solver = scs.SCS(
        data,
        layout,
        verbose=False,
        eps_abs=accuracy,
        eps_rel=accuracy,
        max_iters=5_000 if accuracy > 1e-7 else 50_000,
        **backend,
    )
    result = solver.solve() if start is None else solver.solve(True, start.x, start.z, b - A @ start.x)
    flag = result["info"]["status_val"]
    if flag == scs.SIGINT:
        raise KeyboardInterrupt
    return Answer(Pair(result["x"], result["y"]), flag == scs.INFEASIBLE, flag == scs.UNBOUNDED)


_SOLVERS = {
    "CLARABEL": (_clarabel, ("soc", "psd", "exp", "pow", "genpow")),
    "ECOS": (_ecos, ("soc", "exp")),
    "SCS": (_scs, ("soc", "exp", "pow")),
}
