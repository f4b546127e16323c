"""Feedback that is designed for no damping runs on the simulator, and on no other device."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from toolchains import needs_avr

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
UNDAMPED = {"model.damping": None, "model.grid.nodes": 26, "control.cost.type": "energy", "link.watchdog": 5}


@pytest.fixture
def board():
    """A string behind a device of protocol version 1 that shares no code with dmctrl, and that device's port."""
    rigs, device = (runpy.run_path(BENCHMARKS / name) for name in ("continuous_rigs.py", "outside_device.py"))
    string = rigs["Rig"](rigs["string"]())
    with device["serial_port"](string) as port:
        yield string, port


def test_it_is_refused_before_arming_and_can_be_forced(board):
    string, port = board
    rig = dmctrl.load_rig("lab_string", UNDAMPED)
    with pytest.raises(dmctrl.NoSolutionError, match=r"no damping.*Give model\.damping.*--allow-unstable"):
        dmctrl.run(rig, port=port, duration=0.1)
    assert not string.forces
    assert not list(Path().glob("*.mcap"))
    assert dmctrl.run(rig, port=port, duration=0.1, allow_unstable=True).ticks == 100


@pytest.mark.parametrize(("keys", "controller"), [({"link.watchdog": 5}, "damping"), (UNDAMPED, "excite")])
def test_a_damped_model_and_a_test_signal_need_no_forcing(board, keys, controller):
    string, port = board
    assert dmctrl.run(dmctrl.load_rig("lab_string", keys), port=port, controller=controller, duration=0.3).ticks == 300
    assert np.abs(string.forces).max() > 0


@pytest.mark.parametrize("device", ["virtual", pytest.param("avr", marks=needs_avr)])
def test_the_link_of_dmctrl_sim_is_no_real_board(served, device):
    keys = {"link.watchdog": 5, "control.delay": 5, "control.cost.type": "energy"}
    sim = served("paper_sim2", "--board", device)
    assert dmctrl.run(dmctrl.load_rig("paper_sim2", keys), port=sim.port, controller="mpc", duration=0.2).ticks == 20
    assert min(sim.stop()["peak_force"]) > 0
