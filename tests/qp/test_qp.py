import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from dmctrl.control.laws.mpc.force_program import ForceProgram
from dmctrl.qp.pivoting import PIVOTED
from dmctrl.qp.problem import QuadraticProgram
from dmctrl.qp.solver import DIRECT, QpSolver
from dmctrl.systems.limits import ForceLimits

solvers = pytest.mark.parametrize("name", ["osqp", "daqp"])
ONES = np.ones(2)


def simple(name, rows=None):
    return QpSolver(QuadraticProgram(np.eye(2), np.zeros((0, 2)) if rows is None else np.array(rows)), name)


@solvers
@pytest.mark.parametrize("limit", [5e-5, 1.0, 3e4])
def test_bounded_least_squares_at_any_scale(name, limit):
    generator = np.random.default_rng(0)
    design = generator.normal(size=(60, 12))
    program = ForceProgram(design.T @ design, ForceLimits(ONES * limit, ONES * np.inf), name)
    for _ in range(10):
        target = design @ generator.normal(size=12) * 2
        expected = lsq_linear(design, target, (-1, 1), method="bvls").x
        solution = program.solve(-design.T @ target * limit, np.zeros(2))
        np.testing.assert_allclose(program.forces(solution.x).ravel() / limit, expected, atol=1e-3)
        assert solution.iterations > 0


@solvers
def test_a_feasible_unconstrained_optimum_needs_no_solver(name):
    solution = simple(name).solve(np.array([0.5, -0.25]), -ONES, ONES * np.inf)
    assert (solution.status, solution.x.tolist()) == (DIRECT, [-0.5, 0.25])


@solvers
@pytest.mark.parametrize(
    ("gradient", "lower", "upper"),
    [
        ([0, 0], [-1, -1, 5], [1, 1, 6]),
        ([np.nan, 0], [-1, -1, -1], [1, 1, 1]),
        ([3, 3], [1, -1, -1], [-1, 1, 1]),
        ([3, 3], [np.nan, -1, -1], [1, 1, 1]),
    ],
    ids=["infeasible", "nan", "crossed", "nan bound"],
)
def test_a_failure_gives_no_x_and_does_not_spoil_the_next_solve(name, gradient, lower, upper):
    solver = simple(name, [[1.0, 1.0]])
    assert solver.solve(*(np.array(vector, dtype=float) for vector in (gradient, lower, upper))).x is None
    solution = solver.solve(np.array([-3.0, -3.0]), -np.ones(3), np.ones(3))
    np.testing.assert_allclose(solution.x, [0.5, 0.5], atol=1e-3)


@solvers
def test_strided_and_integer_data_are_read_correctly_and_wrong_lengths_refused(name):
    gradient, upper = np.array([-3.0, 99, 0.5, 99])[::2], np.array([1, 77, 2, 77])[::2]
    np.testing.assert_allclose(simple(name).solve(gradient, -upper, upper).x, [1, -0.5], atol=1e-3)
    with pytest.raises(ValueError, match="do not fit"):
        simple(name).solve(np.zeros(3), -ONES, ONES)


def drifting_problems(generator, size):
    """A design matrix, and targets with their bounded least-squares solutions. Some bounds are infinite."""
    design = generator.normal(size=(2 * size, size)) / np.sqrt(2 * size)
    lower, upper = -generator.uniform(0, 2, size), generator.uniform(0, 2, size)
    lower[::7], upper[::5] = -np.inf, np.inf
    goal, cases = generator.normal(size=size), []
    for scale in np.geomspace(0.3, 30, 8):  # from a few active bounds to most
        goal = goal + 0.1 * generator.normal(size=size)
        expected = lsq_linear(design, design @ goal * scale, (lower, upper), method="bvls", tol=1e-13).x
        cases.append((-design.T @ design @ goal * scale, expected))
    return design.T @ design, lower, upper, cases


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("size", [9, 40, 130])
@pytest.mark.parametrize("compiler", ["", "none"], ids=["C", "Python"])
def test_pivoting_is_exact_from_any_guess(size, is_warm, compiler, monkeypatch):
    monkeypatch.setenv("DMCTRL_CC", compiler)
    generator = np.random.default_rng(size)
    hessian, lower, upper, cases = drifting_problems(generator, size)
    solver, solution = QpSolver(QuadraticProgram(hessian, np.zeros((0, size))), "osqp"), None
    if is_warm:
        solver.warm_up(lower, upper)
    for gradient, expected in cases:
        solution = solver.solve(gradient, lower, upper, solution)
        wrong = generator.choice([-1.0, 0, 1], size) * np.isfinite(lower) * np.isfinite(upper)
        for answer in (solution, solver.solve(gradient, lower, upper, solution._replace(multipliers=wrong))):
            assert answer.status == PIVOTED
            np.testing.assert_allclose(answer.x, expected, atol=1e-8)
            np.testing.assert_allclose(answer.multipliers, -hessian @ expected - gradient, atol=1e-8)
        assert solver.solve(gradient, lower, upper, solution).iterations == 1


@solvers
def test_a_solver_takes_over_from_pivoting_at_its_answer(name):
    hessian, lower, upper, cases = drifting_problems(np.random.default_rng(1), 130)
    solver = QpSolver(QuadraticProgram(hessian, np.zeros((0, 130))), name)
    gradient, expected = cases[-3]
    cold = solver.solve_by_backend(gradient, lower, upper)
    solver.solve_by_backend(-gradient, lower, upper)
    warm = solver.solve_by_backend(gradient, lower, upper, solver.solve(gradient, lower, upper))
    for solution in (cold, warm):
        np.testing.assert_allclose(solution.x, expected, atol=2e-3 if name == "osqp" else 1e-8)
    assert warm.iterations <= cold.iterations / 2


SOLVING_FOR_EVER = """
import numpy as np
from dmctrl.qp.problem import QuadraticProgram
from dmctrl.qp.solver import QpSolver
design = np.random.default_rng(0).normal(size=(300, 300))
solver = QpSolver(QuadraticProgram(design.T @ design / 300, np.zeros((0, 300))), "osqp")
data = 9 * design[0], -np.ones(300), np.ones(300)
solver.solve_by_backend(*data)
while True:
    try:
        print("solving", flush=True)
        while True:
            solver.solve_by_backend(*data)
    except KeyboardInterrupt:
        pass
"""


def test_osqp_never_swallows_ctrl_c():
    """Nearly all of the child's time is inside OSQP, so some signals come after a solve's last iteration."""
    with subprocess.Popen([sys.executable, "-c", SOLVING_FOR_EVER], stdout=subprocess.PIPE) as child:
        try:
            os.set_blocking(child.stdout.fileno(), False)
            for attempt in range(150):
                heard, deadline = b"", time.monotonic() + 20
                while b"solving" not in heard:
                    assert time.monotonic() < deadline, f"signal {attempt} was lost"
                    time.sleep(0.002)
                    heard += child.stdout.read() or b""
                assert heard.strip() == b"solving"  # and nothing from OSQP, which would spoil --json
                time.sleep(0.005)
                child.send_signal(signal.SIGINT)
        finally:
            child.kill()
