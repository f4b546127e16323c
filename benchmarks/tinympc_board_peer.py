"""Tune TinyMPC for a problem of speed_board.py, and generate its code. This runs in TinyMPC's own environment."""

import json
import shutil
import sys
from itertools import count, product
from pathlib import Path

import numpy as np
import tinympc
from board_problem import COST_ERROR, Problem

# It adds rho to the states' weights too, which smaller states make negligible. So their scale is tuned with it.
RHOS, SHRINKS = 2.0 ** np.arange(-5, 7.5, 0.5), (1, 0.3, 0.1, 0.01)


def made(problem: Problem, rho: float, shrink: float, iterations: int) -> tuple[tinympc.TinyMPC, np.ndarray]:
    """With forces over their limits and weights near one. Also the factors on the states."""
    R = problem.R * np.outer(problem.limit, problem.limit)
    weights = problem.Q.diagonal() / R.diagonal().mean()
    scales = shrink * np.sqrt(
        np.where(weights > 0, weights, 1 / np.abs(problem.B * problem.limit).sum(axis=1).clip(1e-9) ** 2)
    )
    A, B = scales[:, None] * problem.A / scales, scales[:, None] * problem.B * problem.limit
    solver, ones = tinympc.TinyMPC(), np.ones(len(R))
    # Its residuals would cost instructions, and so few iterations never meet them.
    settings = {"max_iter": iterations, "check_termination": iterations + 1, "en_state_bound": False}
    Q, R = np.diag(weights / scales**2), R / R.diagonal().mean()
    solver.setup(A, B, Q, R, int(problem.horizon) + 1, rho=rho, u_min=-ones, u_max=ones, **settings)
    return solver, scales


def cost(problem: Problem, *settings: float) -> float:
    solver, scales = made(problem, *settings)

    def tick(sample) -> np.ndarray:
        solver.set_x0(scales * sample.predicted)
        return problem.limit * solver.solve()["controls"]

    return problem.close_loop(tick)[0]


if __name__ == "__main__":
    folder, exact_cost = Path(sys.argv[1]), float(sys.argv[2])
    problem = Problem(**np.load(folder / "problem.npz"))
    for iterations in count(1):
        least, rho, shrink = min((cost(problem, *pair, iterations), *pair) for pair in product(RHOS, SHRINKS))
        if least <= (1 + COST_ERROR) * exact_cost:
            break
    solver, scales = made(problem, rho, shrink, iterations)
    # Its `codegen` is these two steps, and then builds a Python module from them.
    solver._solver.codegen(f"{folder / 'peer'}/", False)
    shutil.copytree(Path(tinympc.__file__).parent / "codegen/codegen_src", folder / "peer", dirs_exist_ok=True)
    (folder / "peer.json").write_text(json.dumps({"iterations": iterations, "rho": rho, "scales": scales.tolist()}))
