"""Simulation II on the nonlinear string: dmctrl's SQP beside IPOPT through CasADi, both from a cold start.

    pip install '.[benchmarks]' && python benchmarks/nonlinear_plan.py [G ...]

IPOPT gets the discrete Euler-Lagrange equation and the cost typed by hand, with exact derivatives.
Only its solve is timed, not CasADi's set-up.
"""

import sys
import time

import casadi
import numpy as np
from paper_string import NODES, RHO, TENSION, D, H, ipopt_options
from threadpoolctl import threadpool_limits

import dmctrl

STEPS, SETTLE, LIMIT = 300, 200, 20


def ipopt(g: float) -> tuple[float, int, float]:
    first = np.sin(3 * np.pi * np.arange(1, NODES - 1) / (NODES - 1))
    unknown, F = casadi.SX.sym("U", NODES - 2, STEPS - 2), casadi.SX.sym("F", 2, STEPS - 2)
    ends = casadi.SX(1, STEPS)
    U = casadi.vertcat(ends, casadi.horzcat(first, 0.99 * first, unknown), ends)
    slopes = (U[1:, 1:-1] - U[:-1, 1:-1]) / D
    stress = TENSION * slopes + g * slopes**3
    inner = U[1:-1, :]
    left = H * (stress[1:, :] - stress[:-1, :]) - RHO * D / H * (inner[:, 2:] - 2 * inner[:, 1:-1] + inner[:, :-2])
    inputs = casadi.vertcat(F[0, :], casadi.SX(NODES - 4, STEPS - 2), F[1, :])
    cost = casadi.sumsqr(U[:, : SETTLE - 1]) + 1000 * casadi.sumsqr(U[:, SETTLE - 1 :]) + casadi.sumsqr(F)
    problem = {"x": casadi.veccat(unknown, F), "f": cost, "g": casadi.vec(left - inputs)}
    solver = casadi.nlpsol("plan", "ipopt", problem, ipopt_options(max_wall_time=300))
    bound = np.concatenate([np.full(unknown.numel(), np.inf), np.full(F.numel(), H * LIMIT)])
    began = time.perf_counter()
    solution = solver(x0=0, lbx=-bound, ubx=bound, lbg=0, ubg=0)
    seconds, stats = time.perf_counter() - began, solver.stats()
    return float(solution["f"]) if stats["success"] else np.nan, stats["iter_count"], seconds


def ours(g: float) -> tuple[float, int, float]:
    plan = dmctrl.plan(dmctrl.load_rig("paper_sim2", {"model.type": "nonlinear_string", "model.parameters.g": g}))
    return plan.cost, plan.meta["iterations"], plan.meta["solve_seconds"]


if __name__ == "__main__":
    with threadpool_limits(1):
        for g in map(float, sys.argv[1:] or (0.02, 0.04)):
            results = {"dmctrl": ours(g), "IPOPT": ipopt(g)}
            for name, (cost, iterations, seconds) in results.items():
                print(f"g = {g}: {name} cost {cost:.5f} in {iterations} iterations and {seconds:.2f} s")
            print(f"g = {g}: dmctrl takes {results['dmctrl'][2] / results['IPOPT'][2]:.2f} of IPOPT's time")
