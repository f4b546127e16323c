"""paper_mpc under TinyMPC. It pins an old SciPy, so speed.py runs this file in an environment of its own."""

import sys

import numpy as np
import tinympc
from paper_string import HORIZON, A, B, Q, R, close_loop

# It adds rho to the states' weights too, which states a hundred times smaller make negligible.
SHRINK = 0.01

if __name__ == "__main__":
    solver, ones = tinympc.TinyMPC(), np.ones(2)
    # No rho tried brought one iteration within 0.1 % of the exact cost.
    solver.setup(A, SHRINK * B, Q / SHRINK**2, R, HORIZON + 1, rho=0.2, u_min=-ones, u_max=ones, max_iter=2)

    def tick(state: np.ndarray) -> np.ndarray:
        solver.set_x0(SHRINK * state)
        return solver.solve()["controls"]

    np.savez(sys.argv[1], **close_loop(tick)._asdict())
