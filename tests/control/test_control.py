import numpy as np
import pytest
from scipy import linalg
from scipy.optimize import lsq_linear

import dmctrl
from dmctrl.control.controller import Measurement
from dmctrl.control.laws.mpc.condensed import CondensedMpc
from dmctrl.control.laws.mpc.force_program import BlockedProgram, move_lengths
from dmctrl.control.observers.disturbances import Disturbances
from dmctrl.control.observers.kalman_filter import FilterModel, SteadyKalmanFilter
from dmctrl.control.reference import Reference
from dmctrl.systems import sampled
from dmctrl.systems.limits import ForceLimits
from dmctrl.systems.riccati import Weights, solve_riccati
from helpers import line_rig


@pytest.fixture(scope="module")
def small():
    channels = {"actuators": {"a": {"at": 0.3, "bandwidth": 5}, "b": {"at": 0.85}}, "sensors": {"s": {"at": 0.3}}}
    rig = line_rig(nodes=7, step=0.02, model={"damping": {"mass": 0.3}}, **channels)
    return rig.plant.system, sampled.sample(rig.plant.system, 3)


def coordinates(model):
    return model.system.coordinate_map.toarray()


def displacement_weights(model, c):
    return Weights(coordinates(model).T @ coordinates(model), c * model.step_s**2 * np.eye(2))


def test_a_period_is_its_steps(small):
    system, model = small
    state, force = np.random.default_rng(0).normal(size=len(model.A)), np.array([1.0, -2.0])
    np.testing.assert_allclose(model.A @ state + model.B @ force, system.rollout(state, np.tile(force, (3, 1)))[-1])


def test_riccati_agrees_with_scipy_where_that_works(small):
    model = small[1]
    cost = displacement_weights(model, 10)
    expected = linalg.solve_discrete_are(model.A, model.B, *cost)
    np.testing.assert_allclose(solve_riccati(model.A, model.B, cost).cost_to_go, expected, atol=1e-9)


@pytest.mark.parametrize("r", [1e-4, 1e4])
def test_riccati_on_the_undamped_string(r):
    model = sampled.sample(dmctrl.load_rig("paper_sim2").plant.system, 1)
    A, B, Q = model.A, model.B, coordinates(model).T @ coordinates(model)
    P, gain = solve_riccati(A, B, Weights(Q, r * np.eye(2)))
    assert np.abs(Q + A.T @ P @ (A - B @ gain) - P).max() < 1e-9 * np.abs(P).max()
    assert np.abs(np.linalg.eigvals(A - B @ gain)).max() < 1


@pytest.mark.parametrize("index", [0, 3, 6, 7, 9, 30])
@pytest.mark.parametrize(("solver", "tolerance"), [("daqp", 1e-7), ("osqp", 2e-3)])
def test_a_tick_solves_the_stated_problem(small, index, solver, tolerance):
    """Against bounded least squares on a plain rollout: with delay, before, across and after the plan's end."""
    model, horizon, delay = small[1], 6, 2
    generator = np.random.default_rng(index)
    cost = displacement_weights(model, 100)
    start, pushes = generator.normal(size=len(model.A)), generator.uniform(-1, 1, (10, 2))
    reference = Reference(model, motion=(model.roll(start, pushes, 0.0)[::3], pushes))
    state, pending = generator.normal(size=len(model.A)), generator.uniform(-1, 1, (delay, 2))
    values, vectors = np.linalg.eigh(linalg.solve_discrete_are(model.A, model.B, *cost))
    terminal = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    planned = np.pad(reference.forces, ((0, 50), (0, 0)))[index + delay :][:horizon]

    def residuals(moves):
        x, parts = state, [np.sqrt(cost.R[0, 0]) * (moves - planned.ravel())]
        for period, force in enumerate([*pending, *moves.reshape(-1, 2)], 1):
            x = model.A @ x + model.B @ force
            weight = terminal if period == delay + horizon else coordinates(model)
            parts.append(weight @ (x - reference.state(index + period)))
        return np.concatenate(parts)

    base = residuals(np.zeros(2 * horizon))
    slopes = np.column_stack([residuals(unit) - base for unit in np.eye(2 * horizon)])
    expected = lsq_linear(slopes, -base, (-1, 1), method="bvls").x
    assert 0 < (np.abs(expected) > 0.999).sum() < len(expected)

    limits = ForceLimits(np.ones(2), np.full(2, np.inf))
    mpc = CondensedMpc(model, cost, limits, horizon, delay, reference, solver)
    forces = mpc.solve(mpc.init(), state, Measurement(index, None, np.zeros(2), pending))
    np.testing.assert_allclose(forces.ravel(), expected, atol=tolerance)


def test_the_observer_is_the_limit_of_the_textbook_filter_and_coasts_over_a_lost_sample(small):
    model = small[1]
    A, B, C = model.A, model.B, model.C
    noise = Weights(1e-3 * np.eye(len(A)), np.array([[1e-2]]))
    none = Disturbances(np.eye(0), np.eye(0), np.zeros((2, 0)), np.zeros((1, 0)), np.zeros(0))
    observer = SteadyKalmanFilter(FilterModel(model, noise, none, B[:, :0]), np.zeros(len(A)))
    state = observer.init()
    generator = np.random.default_rng(0)
    estimate, covariance = np.zeros(len(A)), np.eye(len(A))
    for index in range(2000):
        force, reading = generator.normal(size=2), generator.normal(size=1)
        estimate, covariance = A @ estimate + B @ force, A @ covariance @ A.T + noise.Q
        gain = covariance @ C.T / (C @ covariance @ C.T + noise.R)
        estimate, covariance = estimate + gain @ (reading - C @ estimate), covariance - gain @ C @ covariance
        state, observed = observer.step(state, Measurement(index, reading, force, np.zeros((0, 2))))
    np.testing.assert_allclose(observed, estimate, atol=1e-8)
    np.testing.assert_allclose(
        observer.step(state, Measurement(2000, None, force, np.zeros((0, 2))))[1], A @ observed + B @ force
    )


def middle_driven(density):
    channels = {"actuators": {"a": {"at": 0.5, "limit": 1}}, "sensors": {"s": {"at": 0.5, "range": 1}}}
    return dmctrl.check(line_rig(density, {}, nodes=21, **channels))


def test_an_undamped_mode_out_of_reach_may_stay_and_is_pointed_out():
    report = middle_driven("u_t**2/2 - u_x**2/2")
    assert (report["loop"], report["stable"]) == ("closed", True)
    np.testing.assert_allclose(report["reach"]["actuators"]["a"][:4], [1, 0, 1, 0], atol=1e-9)
    assert any("actuator sits on a node of mode 2, 4, 6, 8, 10" in warning for warning in report["warnings"])


@pytest.mark.parametrize(("softening", "stable"), [(8, True), (25, False)])
def test_feedback_holds_a_buckling_mode_only_if_it_reaches_it(softening, stable):
    """Mode n buckles once twice the softening passes (n pi)^2. The middle is a node of mode 2."""
    report = middle_driven(f"u_t**2/2 - u_x**2/2 + {softening}*u**2")
    assert (report["loop"], report["stable"]) == ("closed", stable)


@pytest.mark.parametrize("solver", ["osqp", "daqp"])
def test_blocked_moves_are_the_least_squares_ones_and_keep_the_slew_limit(solver):
    generator, lengths = np.random.default_rng(0), move_lengths(30, 9)
    design, spread = generator.normal(size=(90, 60)), np.kron(np.repeat(np.eye(9), lengths, axis=0), np.eye(2))
    free = 4 * generator.normal(size=60)
    program = BlockedProgram(design.T @ design, ForceLimits(np.ones(2), np.full(2, np.inf)), solver, 9)
    expected = spread @ lsq_linear(design @ spread, design @ free, (-1, 1), method="bvls").x
    np.testing.assert_allclose(program.forces(program.nearest(free, np.zeros(2), None).x).ravel(), expected, atol=1e-8)

    program, solution = (
        BlockedProgram(design.T @ design, ForceLimits(np.ones(2), np.array([0.3, np.inf])), solver, 9),
        None,
    )
    for _ in range(3):
        solution = program.nearest(free, np.zeros(2), solution)
    assert np.abs(np.diff(program.forces(solution.x)[:, 0], prepend=0)).max() == pytest.approx(0.3, abs=2e-3)


def test_moves_fill_any_horizon_and_start_with_one_period():
    for horizon in (3, 7, 40, 1000):
        for moves in {2, horizon // 3 + 2, horizon - 1} - {horizon}:
            lengths = move_lengths(horizon, moves)
            assert (len(lengths), lengths.sum(), lengths[0]) == (moves, horizon, 1)


def test_a_third_of_the_moves_costs_under_a_thousandth_more():
    result = dmctrl.run(dmctrl.load_rig("paper_mpc", {"control.moves": 33}), lockstep=True, duration=6)
    assert 1e-7 < abs(result.cost / 1489.5757 - 1) < 1e-3
    with pytest.raises(dmctrl.InputError, match=r"control\.moves: it is for linear MPC"):
        dmctrl.run(dmctrl.load_rig("nonlinear_string", {"control.moves": 5}), duration=1)
