"""The paper's two simulations as a sparse QP, for three general solvers. Each returns its cost and its seconds.

Building the matrices is not timed, nor is CasADi's set-up. No constraint is active in either simulation.
"""

import time
from typing import NamedTuple

import casadi
import numpy as np
import osqp
from paper_string import CURVATURE, FIRST, INNER, H, ipopt_options, pushes
from scipy import sparse
from scipy.sparse.linalg import splu

SIMULATIONS = {"paper_sim1": (400, 300, [2]), "paper_sim2": (300, 200, [2, 49])}  # K, kappa, actuated nodes


class SparseProblem(NamedTuple):
    """Minimise constant + weights . z^2 subject to equations z = known, with z = (U(3..K), F(2..K-1))."""

    weights: np.ndarray
    constant: float
    equations: sparse.csc_matrix
    known: np.ndarray

    def cost(self, z: np.ndarray) -> float:
        return float(self.constant + self.weights @ z**2)


def sparse_problem(name: str) -> SparseProblem:
    steps, settle, nodes = SIMULATIONS[name]
    count, same = steps - 2, sparse.eye(INNER)
    levels = sparse.kron(sparse.eye(count, steps) + sparse.eye(count, steps, 2), same, "csc")
    levels = (levels - sparse.kron(sparse.eye(count, steps, 1), 2 * same + CURVATURE, "csc")).tocsc()
    initial = np.concatenate([FIRST, 0.99 * FIRST])
    inputs = sparse.kron(sparse.eye(count), sparse.csr_matrix(pushes(nodes, 1 / H)), "csc")
    weights = np.repeat(np.where(np.arange(3, steps + 1) < settle, 1.0, 1000.0), INNER)
    return SparseProblem(
        np.concatenate([weights, np.ones(count * len(nodes))]),
        initial @ initial,
        sparse.hstack([levels[:, 2 * INNER :], inputs], format="csc"),
        -levels[:, : 2 * INNER] @ initial,
    )


def sparse_lu(problem: SparseProblem) -> tuple[float, float]:
    kkt = sparse.bmat([[sparse.diags(2 * problem.weights), problem.equations.T], [problem.equations, None]], "csc")
    began = time.perf_counter()
    z = splu(kkt).solve(np.concatenate([np.zeros(len(problem.weights)), problem.known]))
    return problem.cost(z[: len(problem.weights)]), time.perf_counter() - began


def sparse_osqp(problem: SparseProblem) -> tuple[float, float]:
    hessian, solver = sparse.diags(2 * problem.weights, format="csc"), osqp.OSQP()
    began = time.perf_counter()
    settings = {"verbose": False, "eps_abs": 1e-6, "eps_rel": 1e-6, "rho": 1e5, "adaptive_rho": False}
    solver.setup(hessian, 0 * problem.weights, problem.equations, problem.known, problem.known, **settings)
    return problem.cost(solver.solve(raise_error=True).x), time.perf_counter() - began


def ipopt(problem: SparseProblem) -> tuple[float, float]:
    z = casadi.MX.sym("z", len(problem.weights))
    program = {"x": z, "f": casadi.dot(casadi.DM(problem.weights), z**2), "g": casadi.DM(problem.equations) @ z}
    solver = casadi.nlpsol("plan", "ipopt", program, ipopt_options(hessian_constant="yes", jac_c_constant="yes"))
    began = time.perf_counter()
    solution = solver(x0=0, lbg=problem.known, ubg=problem.known)
    return problem.cost(solution["x"].full().ravel()), time.perf_counter() - began


PEERS = {"SciPy's sparse LU on the KKT system": sparse_lu, "OSQP on the sparse problem": sparse_osqp, "IPOPT": ipopt}
