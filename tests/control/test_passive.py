"""The controllers `damping` and `shaping`."""

import re

import numpy as np
import pytest

import dmctrl
from dmctrl.control.controller import Measurement
from helpers import applied, cli, line_rig, plate_rig

TIP_STIFFNESS = 3 * 1.18125 / 0.4**3  # of held_beam
OMEGA = 10.0


def oscillator(delay, damping=None, loss=0.04, **control):
    """One node of 0.5 kg on a spring, with a period of 10 ms and a loss of 0.02 N s/m.

    With the true state, the grid is the rig, and does not stand for a string.
    """
    return line_rig(
        parameters={"rho": 1, "N": OMEGA**2 / 8},
        nodes=3,
        step=0.001,
        model={"damping": {"mass": loss}},
        initial={"displacement": 0.01},
        actuators={"coil": {"node": 2, "limit": 2}},
        sensors={"eye": {"node": 2, "kind": "velocity", "range": 1}},
        control={"type": "damping", "period": 0.01, "delay": delay, "damping": damping, "observer": "exact"} | control,
    )


def decay_rate(delay, damping):
    """Of the amplitude, for a light damper that acts late."""
    return 0.02 + damping * np.cos(OMEGA * 0.01 * (delay + 0.5))


@pytest.mark.parametrize("delay", [1, 9, 14, 17, 25])
def test_a_measured_velocity_damps_or_feeds_a_mode_as_its_delay_says(delay):
    report = dmctrl.check(oscillator(delay, 0.15))
    assert report["gains"]["velocity"] == "measured"
    assert report["closed_loop_damping_ratios"][0] * OMEGA == pytest.approx(decay_rate(delay, 0.15), abs=0.008)
    assert report["stable"] == (decay_rate(delay, 0.15) > 0) == (delay < 17)


def test_the_sampled_damper_is_refused_where_its_delay_makes_it_unstable_and_an_estimate_cures_that():
    with pytest.raises(dmctrl.NoSolutionError, match="its delay of 255 ms"):
        dmctrl.run(oscillator(25, 0.15), duration=2, lockstep=True)
    forced = dmctrl.run(oscillator(25, 0.15), duration=2, lockstep=True, allow_unstable=True)
    assert np.log(forced.energy_ratio) == pytest.approx(-2 * decay_rate(25, 0.15) * 1.75 - 0.01, abs=0.03)
    assert forced.energy_audit["supplied"]["coil"] > 0
    assert dmctrl.run(oscillator(25, 0.5, velocity="estimated"), duration=4, lockstep=True).energy_ratio < 0.05


def test_the_shipped_plate_refuses_a_strong_measured_damper_from_the_command_line():
    done = cli("run", "clamped_plate", "--controller", "damping", "--set", "control.damping=2", "--duration", 1)
    assert (done.returncode, "its delay of 5 ms" in done.stderr) == (3, True)


def test_the_force_is_the_gain_times_the_reading_of_two_samples_before_and_a_log_reproduces_it():
    log = dmctrl.run_lockstep(oscillator(2, {"coil": 3}), duration=0.5, log="run.mcap")
    np.testing.assert_allclose(applied(log)[2:, 0], -3 * log.sensors["eye"][:-3], atol=2 / 32767)
    assert np.abs(applied(log)).max() > 0.1
    assert dmctrl.rerun("run.mcap")["reproduced"]


@pytest.mark.parametrize(("damping", "stiffness"), [(0.01, 0), (5, 300), (1e4, 1e5)])
def test_on_its_own_model_shaping_never_raises_the_shaped_energy_whatever_the_gains(damping, stiffness):
    keys = {"control.observer": "exact", "control.delay": 0, "actuators.tip.bandwidth": None, "model.grid.nodes": 15}
    rig = dmctrl.load_rig("held_beam", keys | {"control.damping": damping, "control.stiffness": stiffness})
    compensator = rig.feedback("shaping")
    loop, model = compensator.loop.closed().A, compensator.law.model
    state, energies = np.zeros(len(loop)), []
    state[: len(model.A)] = model.projection @ rig.plant.system.settled(rig.plant.start.motion)
    for _ in range(300):
        whole, state = model.lift @ state[: len(model.A)], loop @ state
        energies.append(rig.plant.system.energy(whole) + stiffness * whole[13] ** 2 / 2)
    assert np.diff(energies).max() < 1e-10 * energies[0]
    assert energies[-1] < 0.9 * energies[0]


@pytest.mark.alone
def test_shaping_holds_the_shipped_beam_at_its_set_point_in_real_time():
    dmctrl.run(dmctrl.load_rig("held_beam", {"control.delay": 5, "link.watchdog": 5}), duration=1.5, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    along = np.array(log.meta["x"]) / 0.4
    np.testing.assert_allclose(np.median(log.U[-200:], axis=0), 1e-3 * along**2 * (3 - along), atol=1e-5)
    assert np.nanmedian(applied(log)[-200:]) == pytest.approx(2e-3 * TIP_STIFFNESS, rel=0.01)


@pytest.mark.parametrize("velocity", ["measured", "estimated"])
def test_the_controllers_spring_shares_an_error_in_stiffness_with_the_beam(velocity):
    keys = {"sensors.rate": {"at": 0.4, "kind": "velocity", "range": 0.2}, "model.damping.stiffness": 4e-4}
    keys |= {"control.velocity": velocity, "control.damping": 0.5, "control.stiffness": 60, "control.delay": 1}
    rig = dmctrl.load_rig("held_beam", keys | {"sim.parameters.EI": 1.2 * 1.18125, "control.period": 4e-3})
    log = dmctrl.run_lockstep(rig, duration=7)
    assert log.U[-1, -1] == pytest.approx(2e-3 * (TIP_STIFFNESS + 60) / (1.2 * TIP_STIFFNESS + 60), rel=3e-3)


def test_shaping_turns_a_hinged_beam_to_an_angle_with_no_moment_left():
    keys = {"model.boundary.left": "pinned", "initial": None, "control.ramp": 0.5, "control.period": 4e-3}
    log = dmctrl.run_lockstep(dmctrl.load_rig("held_beam", keys | {"control.set_point": -3e-3}), duration=1.5)
    np.testing.assert_allclose(log.U[-1], np.linspace(0, -3e-3, 41), atol=1e-5)
    assert np.abs(applied(log)[-50:].mean()) < 0.02 * np.abs(applied(log)).max()


def test_the_ramp_grows_until_a_hinged_beam_no_longer_overshoots_its_stop():
    keys = {"model.boundary.left": "pinned", "initial": None, "actuators.tip.limit": 0.1, "control.period": 4e-3}
    keys |= {"control.set_point": 0.03, "sensors.tip": {"at": 0.4, "range": 0.1}, "limits.stop": {"max": 0.035}}
    tip = dmctrl.run_lockstep(dmctrl.load_rig("held_beam", keys), duration=1.5).U[:, -1]
    assert tip[-1] == pytest.approx(0.03, rel=0.01)
    assert tip.max() < 0.035
    with pytest.raises(dmctrl.InputError, match="on the way there it would pass the limit 'stop'"):
        dmctrl.run(dmctrl.load_rig("held_beam", keys | {"control.ramp": 0.09}))


def test_chosen_gains_give_way_to_a_slew_limit_and_given_ones_are_refused():
    log = dmctrl.run_lockstep(dmctrl.load_rig("held_beam", {"actuators.tip.slew": 2}), duration=2)
    np.testing.assert_allclose(log.U[-100:, -1], 2e-3, atol=2e-5)
    with pytest.raises(dmctrl.NoSolutionError, match="slew limits"):
        dmctrl.run(
            dmctrl.load_rig("held_beam", {"actuators.tip.slew": 2, "control.damping": 2.3, "control.stiffness": 114})
        )


def test_a_sagging_beam_is_held_level_through_lost_frames_and_a_stall():
    keys = {"model.type": None, "model.lagrangian": "rhoA/2*u_t**2 - EI/2*u_xx**2 - 0.6*u", "control.set_point": 0}
    keys |= {"sensors.rate": {"at": 0.4, "kind": "velocity", "range": 0.2}, "model.damping.stiffness": 4e-4}
    keys |= {"initial": None, "sim.faults": {"drop": 0.15, "stall": {"t": 1.5, "duration": 0.016}}}
    for velocity in ("measured", "estimated"):
        more = {"control.velocity": velocity, "control.damping": 0.5, "control.stiffness": 30}
        log = dmctrl.run_lockstep(dmctrl.load_rig("held_beam", keys | more), duration=2)
        assert log.result["missed"] > 100
        assert np.abs(log.U[log.t > 1.3, -1]).max() < 5e-6
        assert np.nanmin(applied(log)[log.t[:-1] > 1.3]) == pytest.approx(
            3 * 0.6 * 0.4 / 8, rel=0.01
        )  # a propped cantilever


def test_a_lost_sample_still_moves_the_estimate_on():
    controller = oscillator(2, 0.1, loss=0, velocity="estimated", observer="kalman").feedback("damping")
    for index in range(3):
        controller.observe(Measurement(index, None, np.ones(1), np.zeros((2, 1))))
    assert (controller.law.model.lift @ controller.estimate[: len(controller.law.model.A)])[1] == pytest.approx(
        2 / OMEGA * np.sin(0.02 * OMEGA), rel=2e-3
    )


def test_tune_leaves_these_controllers_alone():
    with pytest.raises(dmctrl.InputError, match="chooses its own gains"):
        dmctrl.tune(dmctrl.load_rig("held_beam"))


def test_a_gauge_under_a_piezo_patch_is_collocated_with_it():
    patch = {"at": 0.05, "width": 0.08}
    keys = {"actuators": {"piezo": patch | {"kind": "moment", "limit": 0.2}}, "control.set_point": 0.004}
    keys["sensors"] = {"gauge": patch | {"kind": "strain", "fibre": 7.5e-4, "range": 2e-4}}
    log = dmctrl.run_lockstep(dmctrl.load_rig("held_beam", keys), duration=1.5)
    assert log.sensors["gauge"][-50:].mean() == pytest.approx(-7.5e-4 * 0.004 / 0.08, rel=0.01)


def test_chosen_gains_damp_a_plate_through_its_edge_moment():
    port = {"edge": "right", "field": "psi", "bandwidth": 300}
    rig = plate_rig(
        ("clamped", "pinned", "pinned", "pinned"),
        (9, 7),
        parameters={"thickness": 0.003},
        model={"step": 2.5e-4, "damping": {"mass": 0.5, "stiffness": 5e-5}},
        initial={"velocity": "0.02*sin(pi*x)**2*sin(pi*y/0.8)"},
        actuators={"edge": port | {"kind": "moment", "limit": 2}},
        sensors={"rate": port | {"kind": "velocity", "range": 0.5}},
        control={"period": 1e-3, "velocity": "estimated"},
    )
    result = dmctrl.run(rig, controller="damping", duration=0.8, lockstep=True)
    free = dmctrl.simulate(rig, 0.8).energy
    assert result.energy_ratio < 0.1 * free[-1] / free[0]
    assert result.energy_audit["supplied"]["edge"] < -0.5 * result.energy_audit["initial"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"control.set_point": None}, "control.set_point: the controller 'shaping' needs one"),
        ({"control.set_point": {"tpi": 1}}, "Did you mean 'tip'?"),
        ({"control.damping": -1}, "control.damping: -1 is too small"),
        ({"control.set_point": 0.01}, "holding it takes 0.554 N from 'tip'"),
        ({"control.set_point": 4e-3}, "sensor 'tip' would read 0.004"),
        ({"control.ramp": 0, "control.damping": 0.1, "sensors.tip.trip": 3e-3}, "on the way there sensor 'tip'"),
        ({"limits.floor": {"at": 0.4, "min": -5e-4}}, "if a fault drops the force, it would pass"),
        ({"limits.stop": {"at": 0.2, "max": 5e-4}}, "it would pass the limit 'stop'"),
        ({"control.velocity": "measured"}, "actuator 'tip' has no velocity sensor"),
        ({"actuators.twin": {"at": 0.4, "limit": 1}, "control.set_point.twin": 0}, "cannot be set apart"),
        ({"actuators.base": {"at": 0, "kind": "displacement", "limit": 1}}, "takes forces and moments"),
        ({"sensors": None}, "no 'sensors' section"),
    ],
)
def test_what_cannot_be_held_is_refused_before_arming(keys, message):
    with pytest.raises(dmctrl.InputError, match=re.escape(message)):
        dmctrl.run(dmctrl.load_rig("held_beam", keys), duration=1, lockstep=True)
