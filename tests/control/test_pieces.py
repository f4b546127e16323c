"""Controllers composed from a plant, and a user's own pieces among them."""

import continuous_rigs as rigs
import numpy as np
import pytest
import real_rigs
from scipy.optimize import LinearConstraint

import control
import dmctrl
import extensions
from dmctrl import Compensator, Kalman, Lqr, Mpc
from dmctrl.jobs.running import run_in_process

pytestmark = pytest.mark.usefixtures("registered")


@pytest.fixture
def chain(registered):
    return dmctrl.load_rig(extensions.CHAIN)


def test_kalman_and_lqr_damp_the_lab_string_and_start_afresh_in_each_run():
    rig = dmctrl.load_rig("lab_string")
    controller = Compensator(Kalman(rig.plant), Lqr(rig.plant))
    first, second = (dmctrl.run(rig, controller=controller, duration=2, lockstep=True) for _ in range(2))
    assert first.energy_ratio == second.energy_ratio < 0.02
    assert real_rigs.run("string", rigs.Rig(rigs.string()), 2, controller=controller).energy(2) < 0.02


def test_composed_mpc_is_the_rig_files(chain):
    composed = Compensator(Kalman(chain.plant), Mpc(chain.plant))
    assert len({run_in_process(chain, controller, None, 0.6).energy_ratio for controller in (composed, "mpc")}) == 1


def test_a_users_weights_give_python_controls_gain(chain):
    model = chain.plant.linearize(modes=2)
    Q, R = 1e6 * model.C.T @ model.C, [[2.0]]
    expected = control.dlqr(model.to_control(), Q, R)[0]
    for law in (Lqr, Mpc):
        np.testing.assert_allclose(law(chain.plant, Q=Q, R=R, modes=2).gain, expected, rtol=1e-6, atol=1e-6)


def test_mpc_keeps_a_users_constraint(chain):
    """The first swing takes the end to -1.6 mm."""
    rig = dmctrl.load_rig(chain, {"actuators.push.limit": 5, "control.observer": "exact"})
    keys = {"observer": "exact", "cost": {"type": "energy", "c": 1e4}, "horizon": 60}
    floor = LinearConstraint(Mpc(rig.plant, **keys).model.C, -8e-4, np.inf)
    lowest = []
    for constraints in ([], [floor]):
        law = Mpc(rig.plant, constraints=constraints, **keys)
        lowest.append(
            dmctrl.run_lockstep(rig, Compensator(law.observer(rig.plant), law), duration=0.3).sensors["eye"].min()
        )
    assert lowest[0] < -1.4e-3 < -8.6e-4 < lowest[1]


class Luenberger(dmctrl.Observer):
    def __init__(self, model):
        self.model = model
        self.gain = control.dlqe(model.A, model.B, model.C, np.eye(1), 1e-8 * np.eye(1))[0]

    def init(self):
        return np.zeros(len(self.model.A))

    def step(self, state, measurement):
        state = self.model.A @ state + self.model.B @ measurement.applied
        if measurement.sensors is not None:
            state = state + self.gain @ (measurement.sensors - self.model.C @ state)
        return state, state


def test_mpc_takes_a_users_observer(chain):
    law = Mpc(chain.plant)
    assert run_in_process(chain, Compensator(Luenberger(law.model), law), None, 2.0).energy_ratio < 1e-3


def test_a_constraint_does_not_wait_for_the_gentle_start(chain):
    def first_force(**keys):
        log = dmctrl.run_lockstep(chain, Compensator(Kalman(chain.plant), Mpc(chain.plant, **keys)), duration=0.3)
        return log.t[np.flatnonzero(log.forces["push"])[0]]

    assert first_force(constraints=LinearConstraint(Kalman(chain.plant).model.C, -1e-3, 1e-3)) < 0.01 < first_force()


def test_an_error_in_a_users_piece_is_a_fault_that_names_its_line(chain):
    class Broken(dmctrl.ControlLaw):
        def step(self, state, estimate, measurement):
            return state, [1 / (5 - measurement.index)]

    with pytest.raises(dmctrl.FaultError, match=r"ZeroDivisionError at test_pieces\.py:\d+") as fault:
        run_in_process(chain, Compensator(None, Broken(chain.plant)), None, 1.0)
    assert fault.value.result.disarm_confirmed


def test_a_composed_controller_tracks_a_plan(chain):
    rig = dmctrl.load_rig(chain, {"plan": {"steps": 600, "cost": {"type": "energy"}}, "sim.parameters.k": 2100})
    plan, tracking = dmctrl.plan(rig), Compensator(Kalman(rig.plant), Lqr(rig.plant))
    tracked, replayed = (
        run_in_process(rig, controller, plan, None).energy_ratio for controller in (tracking, "replay")
    )
    assert tracked < 0.2 * replayed


def test_kalman_alone_finds_the_state(chain):
    kalman = Kalman(chain.plant)
    model, state = kalman.model, kalman.init()
    truth = 1e-4 * np.eye(len(model.A))[0]
    for index in range(400):
        truth = model.A @ truth
        state, estimate = kalman.step(state, dmctrl.Measurement(index, model.C @ truth, np.zeros(1), np.zeros((2, 1))))
    assert estimate[0] == pytest.approx(truth[0], abs=1e-6)
    rate = model.states.index("mode.1_t")
    assert estimate[rate] == pytest.approx(truth[rate], abs=6e-5)  # a hundredth of its amplitude


class Spring:
    """Behind a delay, a spring feeds the motion, and a negative one damps it."""

    def __init__(self, stiffness=-10.0):
        self.stiffness = stiffness

    def update(self, measurement):
        return -self.stiffness * measurement.sensors

    def linearize(self):
        return control.ss([], [], [], [[-self.stiffness]], 1e-3)


def test_a_users_controller_with_a_linearisation_gets_the_stability_check(chain):
    assert [dmctrl.check(chain, controller=Spring(stiffness))["stable"] for stiffness in (-100, 100)] == [True, False]
    with pytest.raises(dmctrl.NoSolutionError, match=r"by its own linearize\(\)"):
        run_in_process(chain, Spring(100), None, 0.1)
    options = {"duration": 0.5, "lockstep": True, "allow_unstable": True}
    fed, damped = (dmctrl.run(chain, controller=Spring(stiffness), **options).energy_ratio for stiffness in (100, -100))
    assert damped < 1 < fed


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda plant: Mpc(plant, horizn=3), "Mpc: horizn: unknown key. Did you mean 'horizon'"),
        (lambda plant: Compensator(None, Lqr(plant, Q=np.eye(2), modes=2)), r"Q has the shape \(2, 2\).*\(6, 6\)"),
        (lambda plant: Compensator(None, Lqr(plant, R=0, modes=2)), "R is not positive definite"),
        (lambda plant: Compensator(None, Mpc(plant, constraints=[LinearConstraint([1], 0, 1)])), "columns"),
        (lambda plant: Compensator(None, Mpc(plant, constraints=[(1, 2)])), "LinearConstraint"),
        (lambda plant: Lqr(plant), "only a part of a controller"),
        (lambda plant: Compensator(None, Lqr(plant)), "needs an observer"),
        (lambda plant: plant.step([0], [0]), "a state, .* must be 8 finite numbers"),
        (lambda plant: plant.step(plant.initial_state, [np.nan]), "the forces must be 1 finite"),
        (lambda plant: plant.readings([0]), "must be 8 finite"),
        (lambda plant: plant.linearize(modes=2.5), "Give a count"),
        (lambda plant: dmctrl.simulate(plant), "is not a rig"),
        (lambda plant: dmctrl.simulate(extensions.CHAIN, 0, forces=[1]), "the duration is 0"),
        (lambda plant: Kalman("lab_string"), "is not a plant"),
        (lambda plant: Lqr(dmctrl.load_rig("lab_string")), "is not a plant"),
        (lambda plant: Lqr(plant, Q=[[1], [1, 2]], modes=2).gain, "Q is no matrix"),
        (lambda plant: Lqr, "only a part of a controller"),
        (lambda plant: Compensator(Kalman(plant), Lqr), "an observer and then a law"),
        (lambda plant: Compensator(Lqr(plant), Kalman(plant)), "an observer and then a law"),
        (lambda plant: Compensator(Kalman(plant), dmctrl.ControlLaw(plant, modes=2)), r"'gain' of the shape \(1, 6\)"),
    ],
)
def test_a_mistake_is_named(chain, build, message):
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(chain, build(chain.plant), None, 0.01)


def test_a_controller_for_another_delay_is_refused(chain):
    other = dmctrl.load_rig(chain, {"control.delay": 5}).plant
    with pytest.raises(dmctrl.InputError, match="another period or delay"):
        run_in_process(chain, Compensator(Kalman(other), Lqr(other)), None, 0.01)
