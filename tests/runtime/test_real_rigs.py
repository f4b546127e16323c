"""Default feedback on continuous rigs behind a serial port. The rigs and the device share no code with dmctrl."""

import re
from contextlib import nullcontext

import continuous_rigs as rigs
import numpy as np
import pytest
import real_rigs
import rig_draws
from real_rigs import run

import dmctrl
from dmctrl.jobs.choosing import choose
from dmctrl.jobs.running import run_in_process
from dmctrl.runtime.link import Fault
from dmctrl.runtime.monitor.diagnosis import _frequency_ratio
from dmctrl.runtime.monitor.monitor import Monitor


def test_the_string_stays_quiet():
    """benchmarks/real_rigs.py goes on for a minute."""
    outcome = run("string", rigs.Rig(rigs.string()), 15)
    assert (outcome.result.stop_reason, outcome.result.ticks) == ("completed", 15_000)
    assert outcome.energy(1) < 2e-3
    assert outcome.energy(3, 15) < 1e-4
    assert outcome.force_rms(3) < 1e-3


@pytest.mark.parametrize("error", real_rigs.ERRORS)
def test_a_string_that_is_a_little_off_comes_to_rest(error):
    structure, rig = real_rigs.ERRORS[error]
    outcome = run("string", rigs.Rig(rigs.string(**structure), **rig), 10)
    assert (outcome.result.stop_reason, outcome.energy(9, 10) < 1e-3) == ("completed", True)


def test_a_cantilever_with_a_coarse_step_gets_no_kick_and_comes_to_rest():
    outcome = run("cantilever", rigs.Rig(rigs.cantilever()), 3)
    assert outcome.energy(0, 3) < 1.2
    assert outcome.energy(3) < 1e-3


@pytest.mark.parametrize("seed", range(10))
def test_a_wrong_rig_comes_to_no_harm(seed):
    outcome = real_rigs.run_draw(rig_draws.wrong(seed))
    peak, end = outcome.against_no_control()
    assert peak < 1.5
    assert outcome.result.stop_reason in ("reversed", "mismatch", "growth", "sensor_frozen") or end <= 1


@pytest.mark.parametrize("seed", [61, 89, 99])  # with nine times the room at once, these peak at 4 to 8
def test_a_reversed_actuator_under_a_load_is_found_before_it_gets_its_full_room(seed):
    outcome = real_rigs.run_draw(rig_draws.reversed_and_shaken(seed))
    assert outcome.result.stop_reason == "reversed"
    assert outcome.against_no_control()[0] < 2


@pytest.mark.parametrize("seed", range(10))
def test_a_right_rig_that_is_shaken_or_plucked_again_is_not_stopped(seed):
    assert real_rigs.run_draw(rig_draws.right(seed)).result.stop_reason == "completed"


@pytest.mark.parametrize(
    ("model", "stiffness", "is_stable"),
    [
        ("string", 0.55, False),
        ("string", 0.85, True),
        ("string", 1.6, False),
        ("cantilever", 0.4, False),
        ("cantilever", 1.2, True),
    ],
)
def test_the_default_simulator_agrees_on_which_runs_settle(model, stiffness, is_stable):
    assert real_rigs.settles(model, stiffness) == (is_stable, is_stable)


@pytest.mark.parametrize(
    ("structure", "rig", "reason", "cause"),
    [
        ({"stiffness": 0.5}, {}, "mismatch", r"rings at 14\.4\d, .* has 20\.41, .*about 0\.5 times.*dmctrl identify"),
        ({"stiffness": 2}, {}, "mismatch", r"rings at 28\.8\d, .*about 2 times"),
        ({}, {"sensor_mixing": np.eye(2)[::-1]}, "mismatch", "'left' and 'right' seem swapped"),
        ({}, {"sensor_mixing": np.diag([1, -1])}, "reversed", "moves against the others"),
        ({}, {"actuator_gains": np.array([1, -1])}, "reversed", "actuator 'right': .* gain: -1"),
        ({}, {"actuator_gains": -1}, "reversed", "actuator 'left' and 'right'"),
        ({}, {"actuator_gains": 0}, "mismatch", "does not answer actuator 'left' and 'right'"),
        ({}, {"frozen": (1, 0.3)}, "sensor_frozen", "sensor 'right' keeps reading"),
        ({}, {"frozen": (0, 2.0)}, "sensor_frozen", "sensor 'left' keeps reading"),
        ({}, {"sensor_mixing": np.diag([0, 1])}, "sensor_frozen", "sensor 'left' keeps reading"),
    ],
)
def test_a_wrong_rig_is_stopped_with_its_cause(structure, rig, reason, cause):
    outcome = run("string", rigs.Rig(rigs.string(**structure), **rig), 4)
    assert (outcome.result.stop_reason, outcome.energy(0, 4) < 1.5) == (reason, True)
    assert re.search(cause, outcome.result.fault)
    assert not outcome.rig.forces[-1].any() or reason == "sensor_frozen"


@pytest.mark.parametrize("error", [-2e-4, 0, 2e-4])
def test_lines_that_fit_twice_and_half_the_stiffness_are_taken_for_the_lowest_modes(error):
    table = choose(dmctrl.load_rig("lab_string"), None, None, 1.0, lockstep=True).controller._setup.table
    ratio, modes = _frequency_ratio(np.sqrt(2) * (1 + error) * table.turns[0] * np.arange(1, 4), table)
    assert (ratio**2, modes) == (pytest.approx(2, rel=0.01), [0, 1, 2])


@pytest.mark.parametrize("when", [0.05, 0.19, 0.3])
def test_a_pluck_after_arming_gives_a_wrong_rig_no_more_room_than_its_energy(when):
    structure = rigs.cantilever()
    plucks, structure.start = [(when, structure.start)], 0 * structure.start
    outcome = run("cantilever", rigs.Rig(structure, actuator_gains=-1, plucks=plucks), 2)
    assert (outcome.result.stop_reason, outcome.against_no_control()[0] < 1.5) == ("reversed", True)


def test_a_dead_only_sensor_draws_no_force():
    outcome = run("cantilever", rigs.Rig(rigs.cantilever(), sensor_mixing=np.zeros((1, 1))), 1)
    assert not np.any(outcome.rig.forces)


@pytest.mark.parametrize("place", ["point", "base"])
def test_a_tone_on_the_fundamental_is_suppressed_and_no_fault(place):
    structure = rigs.string(pluck=0)
    pushes = structure.shapes(np.array([0.37]))[:, 0] if place == "point" else structure.amplitudes(np.ones_like)
    load = 0.03 * pushes / pushes[0], lambda t: np.sin(structure.omegas[0] * t)
    outcome = run("string", rigs.Rig(structure, load=load), 4)
    assert outcome.result.stop_reason == "completed"
    assert outcome.rig.energies[-1] < 0.01 * outcome.rig.uncontrolled().energies[-1]


@pytest.mark.parametrize(
    ("wiring", "hertz", "cause"),
    [
        ({"actuator_gains": -1}, 20.3, "actuator 'left' and 'right':"),
        ({"actuator_gains": np.array([1, -1])}, 40.9, "actuator 'right':"),
        ({"sensor_mixing": np.diag([1, -1])}, 20.3, "moves against the others"),
    ],
)
def test_a_tone_on_a_mode_does_not_hide_a_reversed_channel(wiring, hertz, cause):
    structure = rigs.string(pluck=0)
    load = 0.01 * structure.shapes(np.array([0.31]))[:, 0], lambda t: np.sin(2 * np.pi * hertz * t)
    outcome = run("string", rigs.Rig(structure, load=load, **wiring), 2)
    assert (outcome.result.stop_reason, cause in outcome.result.fault) == ("reversed", True)


@pytest.mark.parametrize("controller", ["lqg", "ppf", "fxlms"])
def test_a_stated_tone_does_not_hide_a_reversed_actuator_on_a_lossy_line(controller):
    faults = {"drop": 0.05, "reversed_actuator": {"t": 0, "name": "coil"}}
    rig = dmctrl.load_rig("modal_panel", {"sim.faults": faults, "sensors.gauge": {"load": "fan", "range": 1}})
    with pytest.raises(dmctrl.FaultError, match="against the force of actuator 'coil'"):
        run_in_process(rig, controller, None, 1.6)


def test_a_sensor_with_less_noise_than_stated_is_no_fault():
    structure = rigs.string()
    structure.noise = 0
    outcome = run("string", rigs.Rig(structure), 6)
    assert (outcome.result.stop_reason, outcome.energy(3, 6) < 1e-4) == ("completed", True)


def test_a_log_with_a_pause_and_a_fault_in_it_is_reproduced():
    outcome = run("string", rigs.Rig(rigs.string(), actuator_gains=-1), 2, log="run.mcap")
    again = dmctrl.rerun("run.mcap")
    assert (outcome.result.stop_reason, again["reproduced"]) == ("reversed", True)


@pytest.mark.parametrize("has_target", [False, True])
def test_a_sensor_that_a_new_target_holds_still_is_not_taken_for_frozen(has_target):
    monitor = Monitor(choose(dmctrl.load_rig("lab_string"), None, None, 1.0, lockstep=True).controller._setup)
    monitor.follow(has_target)
    noise = np.random.default_rng(0).normal(0, 1e-6, (1000, 2))
    with nullcontext() if has_target else pytest.raises(Fault, match="sensor 'right' keeps reading"):
        for index in range(1000):
            swing = 5e-4 * np.exp(-index / 300) * np.sin(2 * np.pi * index / 49)
            monitor.record(np.array([swing, 0]) + noise[index], 0.0, np.zeros(2))
