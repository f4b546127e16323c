"""Reduction, the check on the full model, tuning, wrong rigs and the test signal."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import control
import dmctrl
from dmctrl.control.controller import Measurement
from helpers import applied, cli

AGGRESSIVE = {"control.modes": 4, "control.cost": {"type": "energy", "c": 0.01}, "control.observer_rate": 1000}


def lab(overrides=None, duration=1, **options):
    return dmctrl.run(dmctrl.load_rig("lab_string", overrides), duration=duration, lockstep=True, **options)


@pytest.mark.parametrize("example", ["lab_string", "stiff_string", "timoshenko"])
def test_a_reduced_model_has_the_whole_ones_low_poles_and_its_response_below_them(example):
    rig = dmctrl.load_rig(example)
    whole, all_modes, few = (dmctrl.state_space(rig, modes=modes) for modes in (None, 400, 6))
    omegas = 2 * np.pi * rig.plant.model.modes.frequencies_hz[0] * np.array([0.1, 0.7, 1, 1.5])
    exact = whole(np.exp(1j * omegas * rig.period))
    np.testing.assert_allclose(all_modes(np.exp(1j * omegas * rig.period)), exact, rtol=1e-5)
    assert np.abs(few(np.exp(1j * omegas * rig.period)) - exact).max() < 0.03 * np.abs(exact)[..., :2].max()
    assert np.abs(few.poles()[:, None] - whole.poles()).min(axis=1).max() < 1e-6
    assert few.nstates < 20 < whole.nstates


def test_a_stiffer_plant_is_the_model_with_that_parameter():
    scaled = dmctrl.load_rig("lab_string").plant.model_set(None).matrices(1.07)
    rebuilt = dmctrl.load_rig("lab_string", {"model.parameters.N": 10.7}).plant.model_set(None).matrices()
    for one, other in ((getattr(scaled, name), getattr(rebuilt, name)) for name in "ABC"):
        np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("delay", "late"), [(0, 0), (2, 0), (1, 1), (2, 0.3)])
def test_the_analysed_loop_is_the_controller_that_runs(delay, late):
    compensator = dmctrl.load_rig("lab_string", {**AGGRESSIVE, "control.delay": delay, "control.cost.c": 9}).feedback(
        "mpc"
    )
    plant = compensator.loop.open(0.97)
    loop = compensator.loop.closed(0.97, 1.1, late)
    state = 1e-7 * np.random.default_rng(0).normal(size=len(plant.A))
    whole, forces = np.pad(state, (0, len(loop.A) - len(state))), [np.zeros(2)] * (delay + 1)
    for index in range(30):
        pending = np.reshape(forces[index + 1 :], (-1, 2))
        forces.append(compensator.update(Measurement(index, plant.C @ state, forces[index], pending))[0])
        state = plant.A @ state + 1.1 * plant.B @ ((1 - late) * forces[index + 1] + late * forces[index])
        whole = loop.A @ whole
    np.testing.assert_allclose(whole[: len(state)], state, atol=1e-6 * np.abs(state).max())


def test_checks_damping_and_margins_agree_with_python_control_and_with_runs():
    rig = dmctrl.load_rig("lab_string", {"control.modes": 6, "control.cost": {"type": "energy", "c": 300, "modes": 3}})
    report = dmctrl.check(rig)
    for closed_loop, key in ((False, "damping_ratios"), (True, "closed_loop_damping_ratios")):
        poles = dmctrl.state_space(rig, closed_loop=closed_loop).poles()
        rates = np.log(poles[np.abs(poles) > 0.9] + 0j) / rig.period
        for hertz, ratio in zip(report["frequencies_hz"][:6], report[key], strict=False):
            slowest = -rates[np.abs(rates.imag / (2 * np.pi * hertz) - 1) < 0.02].real.max()
            assert slowest == pytest.approx(2 * np.pi * hertz * ratio, rel=0.02)
    pushed = control.forced_response(dmctrl.state_space(rig), np.arange(3) * 1e-3, np.ones((2, 3)))
    assert pushed.output_labels == ["sensor_left", "sensor_right"]


def test_just_inside_the_stiffness_margin_a_run_settles_and_well_outside_it_does_not():
    lowest, highest = dmctrl.check(dmctrl.load_rig("lab_string"))["margins"]["stiffness"]
    assert lowest <= 0.95 < 1.05 <= highest < 1.3
    assert lab({"sim.parameters.N": 10 * highest, "control.adapt": False}, 2).energy_ratio < 0.01
    try:
        beyond = lab({"sim.parameters.N": 10 * (highest + 0.15), "control.adapt": False})
    except dmctrl.FaultError as fault:
        beyond = fault.result
    assert beyond.energy_ratio > 0.02


def test_an_aggressive_hand_tuning_is_refused_before_arming_unless_forced():
    settings = [word for key, value in AGGRESSIVE.items() for word in ("--set", f"{key}={value}")]
    done = cli("run", "lab_string", "--port", "absent", *settings)
    assert (done.returncode, "unstable on the full model" in done.stderr) == (3, True)
    report = dmctrl.check(dmctrl.load_rig("lab_string", AGGRESSIVE), plot="check.png")
    assert (report["stable"], report["margins"]) == (False, None)
    assert "only because it was forced" in lab(AGGRESSIVE, 0.01, allow_unstable=True).warnings[-1]


def test_a_channel_on_a_node_is_given_a_place_clear_of_the_low_modes_nodes():
    better = dmctrl.check(dmctrl.load_rig("lab_string", {"sensors.right.at": 0.5, "control.type": "none"}))[
        "better_positions"
    ]
    assert (better["actuators"], list(better["sensors"])) == ({}, ["right"])
    assert np.abs(np.sin(np.pi * np.arange(1, 7) * better["sensors"]["right"])).min() > 0.25


def test_the_tuning_is_cached_and_a_damaged_cache_is_ignored(monkeypatch):
    monkeypatch.setenv("DMCTRL_CACHE", "cache")
    steps, rig = [], dmctrl.load_rig("rayleigh")
    first = dmctrl.tune(rig, progress=steps.append)
    searched = len(steps)
    assert (dmctrl.tune(dmctrl.load_rig("rayleigh", {"sim.seed": 1}), progress=steps.append), len(steps)) == (
        first,
        searched,
    )
    (stored,) = Path("cache").glob("tuning-*")
    stored.write_text("[[1, ")
    assert (dmctrl.tune(rig, progress=steps.append), len(steps)) == (first, 2 * searched)
    assert dmctrl.tune(dmctrl.load_rig("rayleigh", {"control.delay": 9})) != first


def test_with_no_robust_design_the_nominal_one_runs_with_a_warning_and_tune_fails():
    rig = dmctrl.load_rig("paper_sim2", {"control.type": "mpc"})
    report = dmctrl.check(rig)
    assert (report["stable"], report["tuning"]) == (True, None)
    assert "since the model has no damping" in report["warnings"][0]
    with pytest.raises(dmctrl.NoSolutionError, match="5 % error in stiffness"):
        dmctrl.tune(rig, "tuned.yaml")
    assert not Path("tuned.yaml").exists()


def test_a_shorter_delay_is_tuned_about_as_well():
    """A search by small steps alone ends at over three times the time."""
    one, two = (dmctrl.load_rig("lab_string", {"control.delay": delay}).feedback("lqg") for delay in (1, 2))
    assert one.law.tuned.summary["decay_time"] < 1.3 * two.law.tuned.summary["decay_time"]


def test_a_design_that_gains_little_says_why():
    rig = dmctrl.load_rig("rayleigh", {"actuators.coil.at": 0.0002})
    assert "The actuators reach mode 1 poorly" in dmctrl.tune(rig)["warnings"][0]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_random_rig_that_is_5_per_cent_off(seed):
    gain, warnings = runpy.run_path(Path(__file__).parents[2] / "benchmarks/random_rigs.py")["trial"](seed)
    assert (gain > 10, warnings) == (True, [])


@pytest.mark.parametrize("reversed_names", [("left", "right"), ("left",), ("right",)])
def test_a_reversed_actuator_is_named_on_a_rig_that_is_a_little_off_and_adds_little_energy(reversed_names):
    overrides = {f"sim.actuators.{name}.gain": -1 for name in reversed_names} | {"sim.parameters.N": 9.5}
    with pytest.raises(dmctrl.FaultError, match="gain: -1") as caught:
        lab(overrides, 3, log="run.mcap")
    result, energy = caught.value.result, dmctrl.load_log("run.mcap").energy
    assert (result.stop_reason, tuple(name for name in ("left", "right") if f"'{name}'" in result.fault)) == (
        "reversed",
        reversed_names,
    )
    assert np.nanmax(energy) < 1.3 * energy[0]


def test_a_limit_cycle_from_a_tension_10_per_cent_low_is_a_fault_with_no_adaptation():
    keys = ("--set", "sim.parameters.N=9", "--set", "control.adapt=false")
    done = cli("run", "lab_string", "--lockstep", "--duration", 5, *keys)
    assert (done.returncode, "dmctrl identify" in done.stderr) == (4, True)


def test_more_plucks_and_biased_sensors_are_damped_and_no_fault():
    plucks = [
        {"t": 0.13 + 0.317 * n, "displacement": f"{(-1) ** (n // 2)}*0.004*min(x/{at}, (1 - x)/{1 - at})"}
        for n, at in enumerate((0.3, 0.5, 0.7, 0.2, 0.6))
    ]
    overrides = {"sim.disturbances": plucks, "sim.parameters.N": 10.5, "sim.sensors.left.offset": 3e-4}
    assert lab(overrides, 3, log="run.mcap").energy_ratio < 1e-3
    assert np.abs(applied(dmctrl.load_log("run.mcap"))[-300:].mean(axis=0)).max() < 5e-4


@pytest.mark.parametrize("signal", ["multisine", "chirp"])
def test_the_test_signal_backs_off_on_a_rig_that_it_could_overdrive(signal):
    strong = {f"actuators.{name}.{key}": 3 for name in ("left", "right") for key in ("limit", "full_scale")}
    overrides = {**strong, "initial": None, "control.excite.signal": signal, "actuators.right.slew": 500}
    lab(overrides | {"sensors.left.trip": 2e-3}, 3, controller="excite", log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    assert 0.3 * 2e-3 < np.abs(log.sensors["left"]).max() < 2e-3
    assert np.abs(log.sensors["right"]).max() < 0.95 * 4e-3
    assert np.abs(applied(log)).max() < 1.51


def test_a_free_body_is_tuned_although_its_position_never_decays():
    ends = {"model.boundary": {"left": "free", "right": "free"}}
    report = dmctrl.check(dmctrl.load_rig("euler_bernoulli", ends))
    assert report["tuning"]["decay_time"] < report["tuning"]["free_decay_time"]
    assert report["margins"]["stiffness"][0] <= 0.95 < 1.05 <= report["margins"]["stiffness"][1]
