"""paper_mpc for other solvers. Each function sets one up, and returns its tick: the state to the first inputs."""

import warnings
from collections.abc import Callable

import casadi
import daqp
import numpy as np
import osqp
import piqp
from paper_string import HORIZON, LIMIT_N, START, A, B, H, P, Q, R, condensed, ipopt_options
from scipy import sparse

Tick = Callable[[np.ndarray], np.ndarray]
SIZE, WIDTH = B.shape
ONES = np.ones(HORIZON * WIDTH)


def _scaled() -> tuple[np.ndarray, np.ndarray]:
    hessian, by_state = condensed()
    return hessian / hessian.diagonal().mean(), by_state / hessian.diagonal().mean()


def condensed_daqp() -> Tick:
    """It keeps its active set and factorisation from tick to tick."""
    (hessian, by_state), model = _scaled(), daqp.Model()
    model.setup(hessian, 0 * ONES, np.zeros((0, len(ONES))), ONES, -ONES)

    def tick(state: np.ndarray) -> np.ndarray:
        model.update(f=by_state @ state)
        return model.solve()[0][:WIDTH]

    return tick


def condensed_piqp() -> Tick:
    (hessian, by_state), solver = _scaled(), piqp.DenseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = 1e-5
    solver.setup(np.asfortranarray(hessian), 0 * ONES, x_l=-ONES, x_u=ONES)

    def tick(state: np.ndarray) -> np.ndarray:
        solver.update(c=by_state @ state)
        solver.solve()
        return solver.result.x[:WIDTH]

    return tick


def sparse_osqp() -> Tick:
    """The form in OSQP's documentation: states and inputs as variables, default settings, warm-started."""
    unit = H * LIMIT_N  # its inputs are the paper's F, on which it takes far fewer iterations than on fractions
    weights = [Q] * HORIZON + [P] + [R / unit**2] * HORIZON
    hessian = sparse.block_diag([sparse.csc_matrix(weight) for weight in weights], "csc")
    later, states = sparse.eye(HORIZON + 1, k=-1, format="csc"), (HORIZON + 1) * SIZE
    by_states = sparse.kron(later, sparse.csc_matrix(A), "csc") - sparse.eye(states)
    by_inputs = sparse.kron(later[:, :-1], sparse.csc_matrix(B / unit), "csc")
    rows = sparse.bmat([[by_states, by_inputs], [None, sparse.eye(len(ONES))]], "csc")
    lower, upper = (np.concatenate([np.zeros(states), side * unit * ONES]) for side in (-1, 1))
    solver = osqp.OSQP()
    solver.setup(hessian, np.zeros(hessian.shape[0]), rows, lower, upper, verbose=False)

    def tick(state: np.ndarray) -> np.ndarray:
        lower[:SIZE] = upper[:SIZE] = -state
        solver.update(l=lower, u=upper)
        return solver.solve(raise_error=False).x[states : states + WIDTH] / unit

    return tick


def do_mpc_ipopt() -> Tick:
    warnings.filterwarnings("ignore", module="do_mpc|casadi")  # about optional parts, and a change to come
    import do_mpc

    model = do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x", (SIZE, 1)), model.set_variable("_u", "u", (WIDTH, 1))
    model.set_rhs("x", casadi.sparsify(casadi.DM(A)) @ x + casadi.sparsify(casadi.DM(B)) @ u)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    options = ipopt_options(hessian_constant="yes", jac_c_constant="yes", tol=1e-5)
    mpc.set_param(n_horizon=HORIZON, t_step=1.0, store_full_solution=False, nlpsol_opts=options)
    stage = casadi.bilin(casadi.sparsify(casadi.DM(Q)), x, x) + casadi.bilin(casadi.DM(R), u, u)
    mpc.set_objective(mterm=casadi.bilin(casadi.DM(P), x, x), lterm=stage)
    mpc.set_rterm(u=0)
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = -1, 1
    mpc.setup()
    mpc.x0 = START
    mpc.set_initial_guess()
    return lambda state: mpc.make_step(state[:, None]).ravel()
