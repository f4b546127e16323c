"""Filters, coils, proof masses and force sensors, against equations that are written out here."""

from types import SimpleNamespace

import continuous_rigs
import numpy as np
import pytest
from outside_device import serial_port
from real_rigs import PATIENT
from scipy import linalg, signal

import control
import dmctrl
from dmctrl.jobs.running import run_in_process
from helpers import column, orders, pendulum, slider

MASS, HERTZ, RATIO = 0.5, 20.0, 0.01
OMEGA = 2 * np.pi * HERTZ
FILTERS = {"highpass": 2.0, "filter": {"order": 3, "corner": 90.0}, "bandwidth": 300.0}
COIL = {"kind": "voice_coil", "resistance": 4.0, "constant": 6.0, "inductance": 0.02}
PROOF_MASS = {"kind": "proof_mass", "mass": 0.08, "frequency": 12.0, "damping": 0.2}
s = control.tf("s")


def oscillator(actuator, sensor=None, step=1e-3, model=None, **sections):
    mode = {"frequency": HERTZ, "damping": RATIO, "shape": {"p": MASS**-0.5}, "participation": MASS**0.5}
    return dmctrl.load_rig(
        {
            "format": 1,
            "model": {"type": "modal", "step": step, "modes": [mode]} | (model or {}),
            "actuators": {"a": {"point": "p", "limit": 5} | actuator},
            "sensors": {"x": {"point": "p", "range": 0.05} | (sensor or {}), "f": {"kind": "force", "range": 50}},
            "control": {"period": 2e-3},
        }
        | sections
    )


def filters(keys):
    response = control.tf(1, 1)
    if "highpass" in keys:
        response *= s / (s + 2 * np.pi * keys["highpass"])
    if "filter" in keys:
        response *= control.tf(
            *signal.butter(keys["filter"]["order"], 2 * np.pi * keys["filter"]["corner"], analog=True)
        )
    if "bandwidth" in keys:
        response *= 1 / (1 + s / (2 * np.pi * keys["bandwidth"]))
    return response


def transducer(keys):
    """The force on the structure is drive x the command - stiffness x its displacement."""
    if keys.get("kind") == "voice_coil":
        impedance = keys["resistance"] + keys.get("inductance", 0) * s
        return keys["constant"] / impedance, keys["constant"] ** 2 * s / impedance
    if keys.get("kind") == "proof_mass":
        omega = 2 * np.pi * keys["frequency"]
        suspension = 2 * keys["damping"] * omega * s + omega**2
        return s**2 / (s**2 + suspension), keys["mass"] * s**2 * suspension / (s**2 + suspension)
    return control.tf(1, 1), control.tf(0, 1)


def textbook(actuator, sensor):
    """From the command to the sensor, and to the force."""
    (drive, stiffness), bare = transducer(actuator), MASS * (s**2 + 2 * RATIO * OMEGA * s + OMEGA**2)
    motion = filters(actuator) * drive / (bare + stiffness)
    rate = {"velocity": s, "acceleration": s**2}.get(sensor.get("kind"), 1)
    return {"x": motion * rate * filters(sensor), "f": motion * bare}


CASES = {
    "filtered actuator": (FILTERS, {}),
    "filtered sensor": ({}, FILTERS),
    "AC-coupled accelerometer": ({"bandwidth": 200.0}, {"kind": "acceleration", "highpass": 2.0}),
    "even order": (
        {"filter": {"order": 2, "corner": 70.0}},
        {"kind": "velocity", "filter": {"order": 4, "corner": 99}},
    ),
    "coil": (COIL, {}),
    "coil with no inductance": (COIL | {"inductance": 0, "bandwidth": 400}, {"kind": "velocity"}),
    "proof mass": (PROOF_MASS | {"bandwidth": 400}, {"kind": "acceleration", "bandwidth": 200}),
}


def complex_frf(rig, source, sensor, at):
    result = dmctrl.frf(rig, source, sensor, at=at)
    return np.array(result["magnitude"]) * np.exp(1j * np.radians(result["phase_deg"]))


def step_response(linear, periods=60):
    return control.forced_response(linear.to_control(), U=np.ones(periods)).outputs


def true_step_response(actuator, sensor, periods=60):
    """A sample sees what came before it, so the first is left out."""
    responses = textbook(actuator, sensor).values()
    return np.array([control.step_response(one, 2e-3 * np.arange(periods)).outputs for one in responses])[:, 1:]


@pytest.mark.parametrize("case", CASES)
def test_frf_and_the_design_model_are_the_textbooks(case):
    rig, at = oscillator(*CASES[case]), np.array([1.0, 11.0, 19.0, 21.0, 80.0, 240.0])
    for name, response in textbook(*CASES[case]).items():
        np.testing.assert_allclose(complex_frf(rig, "a", name, at), response(2j * np.pi * at), rtol=1e-6)
    true = true_step_response(*CASES[case])
    errors = step_response(rig.plant.linearize(modes=1))[:, 1:] - true
    assert (np.abs(errors).max(axis=1) < 1e-3 * np.abs(true).max(axis=1)).all()


@pytest.mark.parametrize("case", ["filtered actuator", "filtered sensor", "coil", "proof mass"])
def test_the_planners_model_is_of_second_order(case):
    true = true_step_response(*CASES[case])[0]
    plants = (oscillator(*CASES[case], step=step).plant for step in (2.5e-4, 1.25e-4, 6.25e-5))
    errors = [np.abs(step_response(plant.linearize())[0, 1:] - true).max() for plant in plants]
    assert min(orders(errors)) > 1.9


def test_a_base_shakes_a_proof_mass_too():
    rig, at = (
        oscillator(PROOF_MASS, loads={"floor": {"kind": "base", "tone": 9, "amplitude": 1}}),
        np.array([3.0, 13, 22]),
    )
    stiffness = transducer(PROOF_MASS)[1]
    true = -(MASS + stiffness / s**2) / (MASS * (s**2 + 2 * RATIO * OMEGA * s + OMEGA**2) + stiffness)
    np.testing.assert_allclose(complex_frf(rig, "floor", "x", at), true(2j * np.pi * at), rtol=1e-6)
    assert np.ptp(dmctrl.simulate(rig, 4).q[-500:]) / 2 == pytest.approx(abs(true(2j * np.pi * 9)), rel=5e-3)


@pytest.mark.parametrize("actuator", [COIL, COIL | {"inductance": 0}, PROOF_MASS])
def test_the_listed_modes_are_those_with_the_transducers_in_place(actuator):
    poles = control.minreal(textbook(actuator, {})["x"], verbose=False).poles()
    pole, modes = poles[np.abs(poles - 1j * OMEGA).argmin()], oscillator(actuator).plant.modes()
    assert modes.frequencies_hz[0] == pytest.approx(abs(pole) / (2 * np.pi), rel=1e-6)
    assert modes.damping_ratios[0] == pytest.approx(-pole.real / abs(pole), rel=1e-6)


@pytest.mark.parametrize("inductance", [0, 0.2])
def test_a_geared_motor_runs_up_to_its_no_load_speed(inductance):
    motor = {"joint": "hinge", "kind": "dc_motor", "resistance": 2, "constant": 0.05, "gear": 30}
    rig = pendulum(2e-3, model={"gravity": [0, 0]}, actuators={"m": motor | {"inductance": inductance}})
    motion = dmctrl.simulate(rig, forces=np.full((400, 1), 3.0))
    true = 3 * 1.5 / (s * (s / 3 * (2 + inductance * s) + 1.5**2))
    expected = control.step_response(true, np.linspace(0, motion.t[-1] - 1e-3, 9)).outputs[-1]
    assert column(motion, "hinge")[-1] == pytest.approx(expected, rel=1e-4)
    assert abs(motion.energy_audit["residual"]) < 1e-5 * motion.energy_audit["dissipated"]


def test_a_motor_drives_a_slide_only_through_a_gear():
    motor = {"joint": "slide", "kind": "dc_motor", "resistance": 2, "constant": 0.05}
    with pytest.raises(dmctrl.InputError, match="give the motor's 'gear' in rad/m"):
        slider(actuators={"m": motor})
    motion = dmctrl.simulate(slider(5e-3, actuators={"m": motor | {"gear": 200}}), forces=np.full((100, 1), 3.0))
    assert np.diff(column(motion, "slide"))[-1] / 5e-3 == pytest.approx(3 / (0.05 * 200), rel=1e-4)


class Step:
    def update(self, measurement):
        return [1.0]


def test_the_simulator_has_dynamics_that_the_model_lacks():
    warm = {"highpass": 1, "resistance": 5}
    rig = oscillator(COIL, sim={"sensors": {"x": FILTERS}, "actuators": {"a": warm}})
    log = dmctrl.run_lockstep(rig, controller=Step(), duration=0.2)
    first = np.flatnonzero(log.forces["a"])[0]
    true = true_step_response(COIL | warm, FILTERS)[0]
    np.testing.assert_allclose(log.sensors["x"][first + 1 :][: len(true)], true, atol=0.01 * np.abs(true).max())
    exact = dmctrl.load_rig(rig, {"control.observer": "exact", "initial.displacement": {"p": 1e-3}})
    assert run_in_process(exact, "lqg", None, 0.5).energy_ratio < 1e-3


def test_a_plan_is_made_through_the_actuators_dynamics_and_refused_for_others():
    sections = {"plan": {"steps": 301, "cost": {"type": "energy"}}, "initial": {"displacement": {"p": 1e-4}}}
    dmctrl.plan(rig := oscillator(COIL | FILTERS, **sections)).save("plan.npz")
    assert run_in_process(rig, "replay", "plan.npz", None).energy_ratio < 1e-4
    for other in ({"highpass": 3}, {"inductance": 0.01}, {"filter": None}, {"resistance": 8, "constant": 12}):
        with pytest.raises(dmctrl.InputError, match="made for other actuators"):
            dmctrl.simulate(oscillator(COIL | FILTERS | other, **sections), forces="plan.npz")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sensors.x.filter": {"order": 9, "corner": 50}}, r"sensors\.x\.filter\.order: 9 is past the limit"),
        ({"sensors.x.filter": {"order": 2}}, r"filter\.corner: this key is required"),
        ({"sim.actuators.a.resistance": 3}, r"sim\.actuators\.a\.resistance: only a dc_motor or voice_coil"),
        ({"sensors.f.actuator": "b"}, r"sensors\.f\.actuator: the rig has no such channel"),
        ({"actuators.b": {"point": "p"}}, r"sensors\.f: a force sensor reads .* Give its 'actuator'"),
        ({"actuators.a": {"point": "p", "kind": "proof_mass", "mass": 1}}, r"a\.frequency: this key is required"),
        ({"actuators.a": {"point": "p"} | COIL | {"constant": 0}}, "scale is 0"),
        ({"actuators.a.highpass": 1, "control": {"type": "shaping", "set_point": 1e-4}}, "takes a steady force"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run_lockstep(dmctrl.load_rig(oscillator({}), overrides), duration=0.1)


def test_a_piezo_on_a_beam_needs_its_width():
    with pytest.raises(dmctrl.InputError, match=r"actuators\.patch: a piezo is a patch\. Add its 'width'"):
        dmctrl.load_rig("piezo_cantilever", {"actuators.patch.width": None})


class FilteredCantilever:
    """The continuous cantilever, pushed at its tip by a proof mass and read there by an AC-coupled accelerometer."""

    quantum, PERIOD = 1, 1e-3
    ACTUATOR = {"kind": "proof_mass", "mass": 2e-3, "frequency": 8.0, "damping": 0.5, "bandwidth": 800}  # noqa: RUF012
    SENSOR = {"highpass": 3.0, "filter": {"order": 4, "corner": 150}}  # noqa: RUF012

    def __init__(self):
        beam = continuous_rigs.cantilever()
        tip, self._omegas, count = beam.reads[0], beam.omegas, len(beam.omegas)
        self.structure = SimpleNamespace(pushes=tip[:, None], reads=beam.reads, period=self.PERIOD)
        sensing = control.ss(filters(self.SENSOR))
        size = 2 * count + 3 + sensing.nstates
        q, v, (y,), (w,), (u,), inner, (command,) = np.split(
            np.eye(size + 1), np.cumsum([count, count, 1, 1, 1, sensing.nstates])
        )
        mass, omega = 2e-3, 2 * np.pi * 8
        force = u + mass * omega * (omega * (y - tip @ q) + (w - tip @ v))
        accelerations = np.outer(tip, force) - beam.omegas[:, None] ** 2 * q - beam.decay[:, None] * v
        filtered = sensing.A @ inner + np.outer(sensing.B, tip @ accelerations)
        rates = np.vstack([v, accelerations, w, -force / mass, 2 * np.pi * 800 * (command - u), filtered, 0 * u])
        self._step, self._read = linalg.expm(rates * self.PERIOD)[:size], (sensing.C @ inner)[0, :size]
        self._state = np.pad(np.concatenate([beam.start, 0 * tip, [tip @ beam.start]]), (0, 2 + sensing.nstates))
        self.energies = []
        self.reseed()

    def reseed(self):
        self._random = np.random.default_rng(0)

    def read(self):
        return [round((self._read @ self._state + 0.01 * self._random.standard_normal()) / 50 * 32767)]

    def advance(self, codes):
        q, v = self._state[: 2 * len(self._omegas)].reshape(2, -1)
        self.energies.append(((self._omegas * q) ** 2 + v**2).sum() / 2)
        self._state = self._step @ np.append(self._state, codes[0] * 0.1 / 32767)


def test_feedback_through_filters_and_a_proof_mass_damps_a_continuous_beam():
    shaker = {"at": 0.3, "full_scale": 0.1} | FilteredCantilever.ACTUATOR
    sensor = {"at": 0.3, "kind": "acceleration", "range": 50, "noise": 0.01} | FilteredCantilever.SENSOR
    keys = {"actuators": {"shaker": shaker}, "sensors": {"tip": sensor}, "control": {"type": "lqg", "period": 1e-3}}
    free, controlled = FilteredCantilever(), FilteredCantilever()
    with serial_port(controlled) as port:
        dmctrl.run(dmctrl.load_rig(continuous_rigs.COARSE_CANTILEVER | keys, PATIENT), port=port, duration=1)
    for _ in range(500):
        free.advance([0])
    assert max(controlled.energies) < 1.2 * free.energies[0]
    assert controlled.energies[499] < 0.01 * free.energies[499]
