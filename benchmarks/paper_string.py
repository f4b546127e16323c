"""The paper's string typed by hand, for the peers. Nothing here comes from dmctrl.

The state is (U(k), U(k-1)) on the inner nodes. An input is a force as a fraction of `unit_n`.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

RHO, TENSION, H, D, NODES = 0.1, 1.0, 0.01, 0.1, 50
INNER = NODES - 2
FIRST = np.sin(3 * np.pi * np.arange(1, NODES - 1) / (NODES - 1))
START = np.concatenate([0.99 * FIRST, FIRST])
CURVATURE = TENSION * H**2 / (RHO * D**2) * sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (INNER, INNER))

# paper_mpc
HORIZON, TICKS, LIMIT_N = 100, 600, 2.0


def pushes(nodes: list[int], unit_n: float) -> np.ndarray:
    """What each input adds to U(k+1)."""
    return unit_n * H**2 / (RHO * D) * np.eye(INNER)[:, np.array(nodes) - 2]


A = np.block([[2 * np.eye(INNER) + CURVATURE.toarray(), -np.eye(INNER)], [np.eye(INNER), np.zeros((INNER, INNER))]])
B = np.vstack([pushes([2, 49], LIMIT_N), np.zeros((INNER, 2))])
Q = np.diag(np.repeat([1.0, 0.0], INNER))
R = (H * LIMIT_N) ** 2 * np.eye(2)
P = linalg.solve_discrete_are(A, B, Q, R)


def condensed() -> tuple[np.ndarray, np.ndarray]:
    """Half the MPC's cost is u' hessian u / 2 + (by_state x)' u."""
    size, width = B.shape
    by_start, by_inputs = np.eye(size), np.zeros((size, HORIZON * width))
    hessian, by_state = np.kron(np.eye(HORIZON), R), np.zeros((HORIZON * width, size))
    for step in range(HORIZON):
        by_start, by_inputs = A @ by_start, A @ by_inputs
        by_inputs[:, step * width : (step + 1) * width] = B
        weighed = by_inputs.T @ (P if step == HORIZON - 1 else Q)
        hessian += weighed @ by_inputs
        by_state += weighed @ by_start
    return (hessian + hessian.T) / 2, by_state


class Loop(NamedTuple):
    """One entry a tick."""

    seconds: np.ndarray
    costs: np.ndarray
    inputs: np.ndarray


def close_loop(controller: Callable[[np.ndarray], np.ndarray], ticks: int = TICKS) -> Loop:
    state, loop = START, Loop(np.zeros(ticks), np.zeros(ticks), np.zeros((ticks, 2)))
    for tick in range(ticks):
        began = time.perf_counter()
        answer = controller(state)
        loop.seconds[tick] = time.perf_counter() - began
        move = loop.inputs[tick] = np.clip(answer, -1, 1)
        loop.costs[tick] = state @ Q @ state + move @ R @ move
        state = A @ state + B @ move
    return loop


def ipopt_options(**more: object) -> dict[str, object]:
    """For CasADi. MUMPS with METIS and no scaling is IPOPT's quickest on these problems, by up to ten times."""
    mumps = {"mumps_pivot_order": 5, "mumps_scaling": 0, "mumps_permuting_scaling": 0}
    options = {"print_level": 0, "sb": "yes", **mumps, **more}
    return {"print_time": False, **{f"ipopt.{name}": value for name, value in options.items()}}
