"""Runs in which the device closes the loop."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from board_rigs import DAMPING, FREQUENCIES_HZ, LIMIT, PERIOD_S, WATCHDOG_S, two_modes
from dmctrl.jobs.board_fit import converters_of
from dmctrl.jobs.board_job import board_job
from dmctrl.jobs.wiring import Run
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import Forces, Permit, Query
from dmctrl_sim import device
from helpers import applied, cli, cli_json
from toolchains import needs_avr

AVR = pytest.param("sim:avr", marks=needs_avr)


def in_process(rig, duration, port="sim", controller=None, log=None, zero=False):
    """Its result, however it ends, and the simulated board."""
    job = board_job(rig, controller, duration, converters_of(rig, True), lockstep=True, allow_unstable=False)
    run = Run(rig.with_control(delay=1), job, port, True, log, in_process=True, zero=zero)
    try:
        result = run.complete()
    except dmctrl.FaultError as fault:
        result = fault.result
    return result, run.session._link._line.port.board


@needs_avr
def test_the_emulated_uno_damps_a_two_mode_rig_by_itself(monkeypatch):
    sent, send = [], Port.send
    monkeypatch.setattr(Port, "send", lambda port, message: (sent.append(message), send(port, message)))
    log = dmctrl.run_lockstep(two_modes(), duration=3, port="sim:avr", on_board=True)
    free_ratio = math.exp(-2 * DAMPING * 2 * math.pi * FREQUENCIES_HZ[1] * 3)  # of the mode that dies first
    assert log.result["energy_ratio"] < free_ratio / 20
    assert [log.result[key] for key in ("controller", "delay", "missed", "bad_frames")] == ["lqg", 1, 0, 0]
    assert not [message for message in sent if isinstance(message, Forces) and message.moves]
    assert all(low == -high for low, high in (message.codes for message in sent if isinstance(message, Permit)))


@pytest.mark.parametrize(
    ("port", "controller"),
    [("sim", "mpc"), ("sim", "lqg"), ("sim:stm32", "mpc"), pytest.param("sim:avr", "lqg", marks=needs_avr)],
)
def test_the_boards_forces_are_those_of_the_hosts_controller_with_a_delay_of_one(port, controller):
    """The calibrations are awkward, and the forces meet their limit."""
    keys = {"control__adapt": False, "control__delay": 1, "actuators__coil__slew": 150, "actuators__coil__limit": 0.15}
    keys |= {"actuators__coil__gain": -0.9, "actuators__coil__offset": 0.02}
    keys |= {"sensors__probe__gain": -1.1, "sensors__probe__offset": 3e-4}
    rig = two_modes(**keys)
    in_process(rig, 1.2, port, controller, "board.mcap")
    board, host = applied(dmctrl.load_log("board.mcap")), applied(dmctrl.run_lockstep(rig, controller, duration=1.2))
    assert np.abs(board).max() == pytest.approx(rig.plant.limits.force[0], abs=1e-3)
    assert np.sqrt(np.mean((board - host) ** 2)) < 0.05 * np.sqrt(np.mean(host**2))


def test_the_command_runs_the_string_and_its_log_loads_exports_plots_and_reruns():
    result = cli_json("run", "lab_string", "--on-board", "--lockstep", "--duration", 1, "--log", "run.mcap")
    assert (result["delay"], result["estimates"], result["energy_ratio"] < 0.02) == (1, {}, True)
    assert any("only 1 pass" in warning for warning in result["warnings"])
    log = dmctrl.load_log("run.mcap")
    assert (log.meta["on_board"]["capacity"]["arithmetic"], log.meta["rig"]["control"]["delay"]) == ("float", 1)
    assert [cli(*words.split()).returncode for words in ("export run.mcap -o a.csv", "plot run.mcap -o a.png")] == [
        0,
        0,
    ]
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [float(row["force.left"]) for row in rows[:1000]] == log.forces["left"][:1000].tolist()
    assert dmctrl.rerun("run.mcap")["reproduced"]


def test_usb_bursts_and_lost_frames_cost_the_loop_nothing():
    plain, _ = in_process(two_modes(), 2)
    troubled, _ = in_process(two_modes(sim__faults={"batch": 0.016, "drop": 0.1, "corrupt": 0.05}), 2)
    assert (troubled.stop_reason, troubled.delay, troubled.least_delay > 5) == ("completed", 1, True)
    assert max(plain.energy_ratio, troubled.energy_ratio) < 1e-4


@pytest.mark.parametrize("port", ["sim", "sim:stm32", AVR])
@pytest.mark.parametrize(
    ("fault", "reason", "patience_s"),
    [("emergency_stop", "emergency_stop", 0), ("reboot", "reboot", 0), ("unplug", "link", WATCHDOG_S)],
)
def test_a_fault_ends_at_zero_in_time(port, fault, reason, patience_s):
    result, board = in_process(two_modes(sim__faults={fault: 0.3}), 1, port)
    assert (result.stop_reason, board.force.tolist(), board.peak_force[0] > 0.05) == (reason, [0], True)
    assert 0.29 < result.last_force_time <= 0.3 + patience_s + PERIOD_S


@pytest.mark.parametrize("port", ["sim", AVR])
def test_the_monitor_holds_back_a_reversed_actuator_and_names_it(port):
    result, board = in_process(two_modes(sim__actuators__coil__gain=-1), 10, port)
    assert (result.stop_reason, board.force.tolist()) == ("reversed", [0])
    assert result.peak_energy_ratio < 1.3


def test_a_trip_level_stops_it():
    pluck = [{"t": 0.5, "velocity": {"probe": 0.4}}]
    result, board = in_process(two_modes(sensors__probe__trip=3e-3, sim__disturbances=pluck), 1)
    assert (result.stop_reason, board.force.tolist(), result.last_force_time < 0.53) == ("trip", [0], True)


@pytest.mark.parametrize("port", ["sim", AVR])
def test_it_holds_a_set_point_with_zeroed_sensors_and_lets_it_down(port):
    keys = {"initial": {}, "plan": {"steps": 50, "target": {"probe": 8e-5}}, "sim__sensors__probe__offset": 1e-4}
    result, board = in_process(two_modes(**keys), 2, port, log="run.mcap", zero=True)
    assert dmctrl.load_log("run.mcap").sensors["probe"][-200:].mean() == pytest.approx(8e-5, rel=0.1)
    assert (result.let_down_seconds > 0.1, board.force.tolist()) == (True, [0])


def test_it_starts_at_its_trigger():
    result, _ = in_process(two_modes(control__trigger={}), 2)
    assert result.energy_ratio < 1e-4


def test_a_device_of_version_1_is_refused_with_the_fix_and_still_works_from_the_host(monkeypatch):
    handle = device.VirtualDevice._handle
    monkeypatch.setattr(
        device.VirtualDevice, "_handle", lambda self, message: not isinstance(message, Query) and handle(self, message)
    )
    with pytest.raises(dmctrl.InputError, match=r"cannot run a controller itself.*firmware.*drop --on-board"):
        in_process(two_modes(), 1)
    assert dmctrl.jobs.running.run_in_process(two_modes(), None, None, 2).energy_ratio < 1e-4


class Own:
    def update(self, measurement):
        return [[LIMIT]]


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({}, {"controller": Own}, "runs no Python"),
        ({}, {"controller": "pid"}, "mpc or lqg, and not pid"),
        ({}, {"plan": "plan.npz"}, "follows no plan"),
        ({"control__adapt": {"range": 0.1}}, {}, "control.adapt: adaptation's tables"),
        ({"control__observer": "exact"}, {}, "only the sensors"),
        ({"control__reference": {"probe": 1e-4}}, {}, "follows no reference"),
        ({"control__moves": 3}, {}, "every move"),
        ({"limits": {"tip": {"point": "probe", "max": 1e-3}}}, {}, "only the actuators' limits"),
        (
            {"loads": {"shaker": {"point": "coil", "tone": 9, "amplitude": 0.1, "driven": True, "limit": 1}}},
            {},
            "drives no load",
        ),
        ({"control__horizon": 200}, {}, r"would fit: control.horizon: \d+"),
        ({"sim__faults": {"batch": 0.07}}, {}, "link.watchdog"),
    ],
)
def test_what_a_board_cannot_run_is_refused_before_arming(keys, options, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run(two_modes(**keys), on_board=True, lockstep=True, duration=1, log="run.mcap", **options)
    assert not Path("run.mcap").exists()


@pytest.mark.parametrize(("rig", "message"), [("cart_pendulum", "linkage"), ("nonlinear_string", "no nonlinear MPC")])
def test_the_command_refuses_a_nonlinear_design(rig, message):
    done = cli("run", rig, "--on-board", "--controller", "mpc", "--set", "control.cost.c=1", "--duration", 1)
    assert (done.returncode, message in done.stderr) == (2, True)
