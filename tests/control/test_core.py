"""The C core gives the forces that Python does."""

import numpy as np
import pytest

import dmctrl
from dmctrl import Compensator, Kalman, Lqr, Mpc
from dmctrl.control.controller import Measurement
from dmctrl.core import native
from dmctrl.runtime.loop import Loop
from dmctrl_bridge.responder import SerialResponder
from helpers import applied

SHAPES = {12: (1.9, 2.4, 1.1), 31: (-2.2, 1.3, 2.0), 67: (1.0, -1.7, 0.6)}
PANEL = {
    "format": 1,
    "model": {
        "type": "modal",
        "step": 2e-3,
        "modes": [
            {"frequency": hertz, "damping": 0.004, "shape": dict(zip(("coil", "probe", "fan"), shape, strict=True))}
            for hertz, shape in SHAPES.items()
        ],
    },
    "initial": {"displacement": {"mode1": 1e-3, "mode2": 2e-4}},
    "actuators": {"coil": {"point": "coil", "limit": 0.5}},
    "sensors": {"probe": {"point": "probe", "range": 5e-3, "noise": 1e-6}},
    "control": {"type": "mpc"},
}
CASES = {
    "saturating, at another tension": ("lab_string", {"sim.parameters.N": 8.2}),
    "an unstated tone, and a drift": (
        "lab_string",
        {"sim.loads.fan": {"at": 0.31, "tone": 55, "amplitude": 3e-3}, "sim.parameters.N": "10 + t"},
    ),
    "a lossy line": (PANEL, {"sim.faults": {"drop": 0.05, "duplicate": 0.05, "delay": 0.05, "corrupt": 0.05}}),
    "a gain, and offsets": (PANEL, {"control.type": "lqg", "sensors.probe.offset": 1e-4, "actuators.coil.gain": -1}),
    "a random load": (PANEL, {"loads.fan": {"point": "fan", "noise": [25, 40], "rms": 0.1}}),
    "a stated tone": (PANEL, {"loads.fan": {"point": "fan", "tone": 20, "amplitude": 0.1}}),
    "a slew limit": (PANEL, {"actuators.coil.slew": 100, "control.solver": "daqp"}),
    "blocked moves": (PANEL, {"control.moves": 8}),
    "a reference": (PANEL, {"control.reference.probe": 1e-4}),
    "a set point": ("held_beam", {}),
}


@pytest.fixture
def responses(monkeypatch):
    """For each read by a responder, whether it answered."""
    answered, read = [], SerialResponder.read

    def counted(self, *arguments):
        samples = read(self, *arguments)
        answered.append(self.timing is not None)
        return samples

    monkeypatch.setattr(SerialResponder, "read", counted)
    return answered


@pytest.mark.parametrize("case", CASES)
def test_python_gives_a_runs_commands_again(case, monkeypatch):
    rig = dmctrl.load_rig(*CASES[case])
    dmctrl.run(rig, duration=1800 * rig.period, lockstep=True, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    assert dmctrl.rerun(log)["reproduced"]
    monkeypatch.setenv(native.COMPILER_VARIABLE, native.NO_COMPILER)
    in_python = dmctrl.rerun(log)
    assert in_python["ticks"] == len(log.commands)
    # The estimator works in single precision, but the choice of design is all that it decides.
    assert in_python["largest_difference"] < 1e-7 * np.abs(log.applied).max()
    assert not native.failures


def test_the_estimates_agree(monkeypatch):
    rig = dmctrl.load_rig(*CASES["an unstated tone, and a drift"])
    logs = []
    for compiler in ("", native.NO_COMPILER):
        monkeypatch.setenv(native.COMPILER_VARIABLE, compiler)
        dmctrl.run(rig, duration=2.5, lockstep=True, log=f"{compiler}run.mcap")
        logs.append(dmctrl.load_log(f"{compiler}run.mcap"))
    in_c, in_python = (log.estimates["N"] for log in logs)
    assert len(set(in_c)) > 3
    np.testing.assert_allclose(in_c, in_python, rtol=1e-4)
    np.testing.assert_array_equal(*map(applied, logs))  # the frames held the same codes


def test_the_core_answers_a_regulators_samples_from_the_line(responses, monkeypatch):
    written = []
    monkeypatch.setattr(Loop, "_write", lambda self, command, _: written.append(0) or self._link.write(command))
    result = dmctrl.run(dmctrl.load_rig(PANEL), duration=2, lockstep=True)
    assert sum(responses) > 0.95 * result.ticks
    assert sum(responses) + len(written) == result.ticks
    assert result.energy_ratio < 1e-3


def test_no_command_answers_a_sample_past_a_trip_level(responses):
    blow = {"t": 1.0, "displacement": {"mode1": 3.5e-3}}
    rig = dmctrl.load_rig(PANEL, {"sensors.probe.trip": 3.2e-3, "sim.disturbances": [blow]})
    with pytest.raises(dmctrl.FaultError, match="trip level"):
        dmctrl.run(rig, duration=2, lockstep=True)
    assert responses[-2:] == [True, False]


def test_a_search_that_does_not_finish_goes_to_the_solver(monkeypatch):
    rig = dmctrl.load_rig(PANEL, {"control.solver": "daqp", "control.adapt": False})
    dmctrl.run(rig, duration=1, lockstep=True, log="run.mcap")
    monkeypatch.setattr("dmctrl.control.core.core.MOST_PASSES", 1)
    again = dmctrl.rerun("run.mcap")
    assert 0 < again["largest_difference"] < 1e-7


@pytest.mark.parametrize("law", [Lqr, Mpc])
@pytest.mark.parametrize("reading", [np.nan, np.inf, 1e308])
def test_a_reading_that_is_no_number_gives_no_force_that_looks_sound(law, reading):
    plant = dmctrl.load_rig(PANEL).plant
    controller = Compensator(Kalman(plant), law(plant))
    assert controller.compiled_core() is not None
    with np.errstate(all="ignore"):
        forces = controller.update(Measurement(0, np.array([reading]), np.zeros(1), np.zeros((plant.delay, 1))))
    assert forces is None or not np.isfinite(forces[0]).any()


def test_a_users_subclass_runs_in_python_and_sees_every_sample():
    class Halved(Lqr):
        def step(self, state, estimate, measurement):
            steps.append(measurement.index)
            return state, super().step(state, estimate, measurement)[1] / 2

    class Counting(Compensator):
        def update(self, measurement):
            updates.append(measurement.index)
            return super().update(measurement)

    rig, steps, updates = dmctrl.load_rig(PANEL), [], []
    for controller in (Compensator(Kalman(rig.plant), Halved(rig.plant)), Counting(Kalman(rig.plant), Lqr(rig.plant))):
        dmctrl.run(rig, controller=controller, duration=0.2, lockstep=True)
    assert steps[-100:] == updates[-100:] == list(range(100))
