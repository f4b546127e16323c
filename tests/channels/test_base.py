"""A load of `kind: base`, and a sensor on a load, against closed forms."""

import numpy as np
import pytest

import dmctrl
from dmctrl.jobs.running import run_in_process
from helpers import STEEL, column, line_rig, pendulum, plate_rig, slider

FLOOR = {"floor": {"kind": "base", "tone": 13, "amplitude": 2}}
OMEGA, RATIO = 2 * np.pi * 20, 0.05
MODE = {"frequency": 20, "damping": RATIO, "shape": {"p": 0.5}}  # a mass of 4 kg on a spring
ISOLATOR = {
    "format": 1,
    "model": {"type": "modal", "step": 1e-4, "modes": [MODE | {"participation": 2}]},
    "actuators": {"coil": {"point": "p", "limit": 1}},
    "sensors": {
        "gap": {"point": "p", "range": 1e-3},
        "top": {"point": "p", "kind": "acceleration", "range": 10},
        "bottom": {"load": "floor", "range": 4},
    },
    "loads": FLOOR,
}
CANTILEVER = {"scheme": "midpoint", "boundary": {"left": "clamped", "right": "free"}, "damping": {"mass": 1}}


def response(model, hertz=0.0):
    """Of every sensor to the last input, without the half period of its hold."""
    z = np.exp(2j * np.pi * hertz * model.period)
    return model.C @ np.linalg.solve(z * np.eye(len(model.A)) - model.A, model.B[:, -1]) * z**0.5


def isolator_phasors(hertz):
    s = 2j * np.pi * hertz
    gap = -1 / (s**2 + 2 * RATIO * OMEGA * s + OMEGA**2)
    return np.array([gap, 1 + s**2 * gap, 1])


def test_an_isolator_has_its_transmissibility_in_the_simulator():
    log = dmctrl.run_lockstep(ISOLATOR, "none", duration=2)
    expected = (2 * np.outer(np.exp(2j * np.pi * 13 * log.t[-200:]), isolator_phasors(13))).imag
    for name, wanted in zip(ISOLATOR["sensors"], expected.T, strict=True):
        np.testing.assert_allclose(log.sensors[name][-200:], wanted, atol=6e-3 * wanted.max())
    assert [sensor["unit"] for sensor in log.meta["sensors"]] == ["m", "m/s^2", "m/s^2"]
    assert abs(log.result["energy_audit"]["residual"]) < 1e-9 * log.result["energy_audit"]["disturbances"]


@pytest.mark.parametrize("modes", [None, 1])
def test_the_linear_models_have_it_too(modes):
    plant = dmctrl.load_rig(ISOLATOR, {"link.baud": 10**7, "control.period": 1e-4}).plant
    assert plant.motion_sensors.tolist() == [True, True, False]
    model = plant.linearize(modes)
    assert model.inputs == ["force.coil", "load.floor"]
    np.testing.assert_allclose(np.abs(response(model, 31)), np.abs(isolator_phasors(31)), rtol=1e-2)


@pytest.mark.parametrize("modes", [None, 12])
def test_a_cantilever_with_a_tip_mass_sags_as_under_its_weight(modes):
    model = CANTILEVER | {"masses": {"tip": {"at": 1, "mass": 0.7, "inertia": 0.01}}}
    sensors = {"tip": {"at": 1}, "shake": {"at": 0.5, "kind": "acceleration"}}
    rig = line_rig("3*u_t**2/2 - 5*u_xx**2/2", {}, 41, 0.01, model, sensors=sensors, loads=FLOOR)
    np.testing.assert_allclose(response(rig.plant.linearize(modes)), [-(3 / 8 + 0.7 / 3) / 5, 1], rtol=1e-3)


def test_a_timoshenko_beam_gets_no_moment_from_it():
    density = "3*u_t**2/2 + 0.4*phi_t**2/2 - 5*phi_x**2/2 - 20*(u_x - phi)**2/2"
    model = CANTILEVER | {"fields": ["u", "phi"]}
    sensors = {"tip": {"at": 1}, "turn": {"at": 1, "field": "phi", "kind": "acceleration"}}
    rig = line_rig(density, {}, 41, 0.01, model, sensors=sensors, loads=FLOOR)
    np.testing.assert_allclose(response(rig.plant.linearize()), [-3 / 40 - 3 / 40, 0], atol=2e-4)


def test_a_plate_sags_as_navier_says():
    rig = plate_rig("pinned", (21, 21), (1, 1), {"thickness": 0.01}, sensors={"w": {"at": [0.5, 0.5]}}, loads=FLOOR)
    system = rig.plant.loaded_system
    rigidity = STEEL["E"] * 1e-6 / (12 * (1 - 0.3**2))
    assert (system.sensor_map @ system.static_responses).item() == pytest.approx(-0.00406 * 78.5 / rigidity, rel=0.02)


def test_the_converged_string_takes_the_energy_of_its_resonance():
    floor = {"kind": "base", "tone": np.sqrt(10 / 6e-3) / 2, "amplitude": 0.1}
    keys = {"initial": None, "loads.floor": floor, "sensors.floor": {"load": "floor", "range": 0.2}}
    run = run_in_process(dmctrl.load_rig("lab_string", keys | {"control.type": "pid", "control.kp": 0}), None, None, 1)
    decay = (0.25 + 2e-6 * np.pi**2 * 10 / 6e-3) / 2
    speed = 0.1 * np.sqrt(8 * 6e-3) / np.pi / (2 * decay) * -np.expm1(-decay)
    assert run.energy_audit["stored"] == pytest.approx(speed**2 / 2, rel=0.01)
    assert run.rms["sensor.floor"] == pytest.approx(0.1 / np.sqrt(2), rel=0.01)


def test_a_pendulum_in_a_car_hangs_along_the_apparent_gravity():
    keys = {"sensors": {"a": {"point": "P", "direction": [1, 1], "kind": "acceleration"}}}
    rig = pendulum(0.01, {"damping": 2}, loads={"car": {"kind": "base", "direction": [2, 0], "expression": 5}}, **keys)
    motion = dmctrl.simulate(rig, 6)
    assert column(motion, "hinge")[-1] == pytest.approx(-np.arctan(5 / 9.81), rel=1e-5)
    np.testing.assert_allclose(motion.reactions[-1, 0, :2], [5, 9.81], rtol=1e-5)
    assert abs(motion.energy_audit["residual"]) < 1e-3 * motion.energy_audit["disturbances"]
    assert response(rig.plant.linearize())[0] == pytest.approx(np.sqrt(0.5))


def test_a_free_block_stays_behind():
    rig = slider(0.01, loads={"floor": {"kind": "base", "direction": [3, 4], "expression": 1}})
    assert column(dmctrl.simulate(rig, 1), "slide")[-1] == pytest.approx(-0.6 / 2, rel=0.02)


def test_a_model_of_matrices_takes_an_influence_vector(monkeypatch):
    class TwoMasses(dmctrl.MatrixModel):
        def matrices(self, parameters):
            return np.diag([2.0, 3.0]), np.eye(2), [[300, -100], [-100, 100]]

        def influence(self):
            return [1, 1]

    monkeypatch.setitem(dmctrl.models.registry.MODELS._entries, "two", TwoMasses)
    sensors = {"top": {"coordinate": "q2"}, "shake": {"coordinate": "q2", "kind": "acceleration"}}
    rig = {"format": 1, "model": {"type": "two", "step": 1e-3}, "sensors": sensors, "loads": FLOOR}
    np.testing.assert_allclose(response(dmctrl.load_rig(rig).plant.linearize()), [-5 / 200 - 3 / 100, 1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.modes": [MODE]}, r"loads\.floor\.kind: .* Give every mode its 'participation'"),
        ({"loads.floor.point": "p"}, r"loads\.floor\.point: a base load has no place"),
        ({"sensors.bottom.point": "p"}, r"sensors\.bottom\.point: a sensor on a load has no place"),
        ({"sensors.bottom.kind": "velocity"}, r"sensors\.bottom\.kind: .* the load's own unit"),
        ({"sensors.bottom.load": "flor"}, "states no such load. Did you mean 'floor'"),
        ({"sensors.gap": None, "sensors.top": None, "control.type": "pid"}, "needs one on the motion"),
        ({"control": {"type": "pid", "loops": {"coil": "bottom"}}}, "'bottom' reads a load"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        run_in_process(dmctrl.load_rig(ISOLATOR, keys), None, None, 0.01)


def test_a_linkage_needs_the_direction():
    with pytest.raises(dmctrl.InputError, match=r"loads\.floor\.direction: give 2 numbers"):
        pendulum(loads=FLOOR)
