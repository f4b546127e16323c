"""The host's side of the link, on a real pseudo-terminal, against devices that misbehave."""

import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from dmctrl.control.controller import Command
from dmctrl.jobs.simulated_rig import board_description
from dmctrl.rigfile.link import link_settings
from dmctrl_bridge import handshake
from dmctrl_bridge.backend import SerialLink
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import Forces, Info, Reading, Reply, State
from dmctrl_sim import lines
from dmctrl_sim.board import Board
from dmctrl_sim.server import Server
from helpers import applied, wait_until

PATIENT = {"link.watchdog": 2}  # these tests share one interpreter with the device


@pytest.fixture(scope="module")
def rig():
    return dmctrl.load_rig("paper_sim2", PATIENT)


class TamperedLine(lines.TerminalLine):
    """Passes each message through a function that returns the bytes to deliver in its place."""

    def __init__(self, inward, outward):
        super().__init__()
        self._inward, self._outward, self._parser = inward, outward, FrameParser()

    def read(self):
        return b"".join(map(self._inward, self._parser.feed(super().read())))

    def write(self, data):
        super().write(b"".join(map(self._outward, FrameParser().feed(data))))


@contextmanager
def device(rig, inward=encode, outward=encode):
    board, stop = Board(board_description(rig)), threading.Event()

    def until_stopped(_):
        if stop.is_set():
            raise SystemExit

    def serve():
        with pytest.raises(SystemExit):
            Server(board, line).serve(progress=until_stopped)

    with closing(TamperedLine(inward, outward)) as line:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield line.port_name, board
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "speaks protocol 2"),
        ({"actuators": 1}, "has 1 actuator channels"),
        ({"sensors": 2}, "has 2 sensor channels"),
        ({"min_period_ns": 20_000_000, "max_period_ns": 50_000_000}, "periods from 0.02 to 0.05 s"),
        ({"output_limit": 16384}, "50 % of full scale"),
        ({"window": 3}, "too few for a delay of 2"),
    ],
)
def test_the_handshake_names_a_mismatch_and_leaves_no_log(rig, change, message):
    with device(rig, outward=lambda m: encode(m._replace(**change) if isinstance(m, Info) else m)) as (port, board):
        with pytest.raises(dmctrl.InputError, match=message):
            dmctrl.run(rig, port=port, controller="none", duration=1, log="run.mcap")
        assert not board.armed
    assert not Path("run.mcap").exists()


def test_the_handshake_waits_out_a_board_that_resets(rig):
    heard = []

    def booting(message):
        heard.append(time.monotonic())
        return encode(message) if heard[-1] > heard[0] + 2 else b""

    with device(rig, booting, lambda message: b"AT\r\nboot" + encode(message)) as (port, _):
        result = dmctrl.run(rig, port=port, controller="none", duration=0.2)
    assert result.ticks == 20
    assert result.bad_frames >= 20


def test_a_port_with_no_device_is_bad_input(rig, monkeypatch):
    monkeypatch.setattr(handshake, "BOOT_S", 0.3)
    with closing(lines.TerminalLine()) as line, pytest.raises(dmctrl.InputError, match=r"no device answered.*silent"):
        dmctrl.run(rig, port=line.port_name, controller="none", duration=1)


def test_a_busy_port_is_refused(rig):
    with device(rig) as (port, _), closing(SerialLink(port, link_settings(rig, simulated=False))) as first:
        first.open()
        with pytest.raises(dmctrl.InputError, match="busy"):
            dmctrl.run(rig, port=Path(port), controller="none", duration=1)


@pytest.mark.parametrize(
    ("port", "message"),
    [("spy://loop?file=kept", "not allowed"), ("kept", "ordinary file"), (".", "cannot open"), ("absent", "not exist")],
)
def test_what_is_not_a_port_is_refused_and_left_alone(rig, port, message):
    Path("kept").write_text("data")
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.run(rig, port=port, controller="none", duration=1)
    assert Path("kept").read_text() == "data"


def test_a_real_port_needs_the_calibration_and_a_simulated_one_does_not():
    rig = dmctrl.load_rig("paper_sim2", {"actuators.left.full_scale": None})
    with pytest.raises(dmctrl.InputError, match=r"actuators.left: .*full_scale"):
        dmctrl.run(rig, port="absent", controller="none", duration=1)
    assert dmctrl.run(rig, controller="none", duration=0.1, lockstep=True).ticks == 10


def test_replay_rides_through_lost_and_repeated_frames(rig, sim2_plan):
    seen = set()

    def unreliable(message):
        if isinstance(message, Forces | Reading):
            return encode(message) * [0, 1, 2, 1, 1][message[0] % 5]
        first_time = isinstance(message, Reply) and message not in seen
        seen.add(message)
        return b"" if first_time else encode(message)

    lost_once = set()

    def commands(message):
        if isinstance(message, Forces) and message.first < 64 and message.first not in lost_once:
            lost_once.add(message.first)
            return b""
        return unreliable(message) if not isinstance(message, Forces) or message.first >= 64 else encode(message)

    with device(rig, commands, unreliable) as (port, _):
        result = dmctrl.run(rig, port=port, plan=sim2_plan, duration=1.01, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    assert (result.underruns, result.missed >= 20) == (0, True)
    known = ~np.isnan(applied(log)[:, 0])
    periods = np.rint(log.t[:-1] / 0.01).astype(int)[known]
    assert len(periods) == 60
    np.testing.assert_allclose(applied(log)[known], sim2_plan.force[1:][periods], atol=20 / 32767)


def test_a_device_that_accepts_arming_and_stays_unarmed_is_a_fault_and_no_hang():
    def never_armed(message):
        return encode(message._replace(state=State.READY) if isinstance(message, Reading) else message)

    rig = dmctrl.load_rig("paper_sim2", {"link.watchdog": 0.05})
    with device(rig, outward=never_armed) as (port, _), pytest.raises(dmctrl.FaultError, match="no sample has come"):
        dmctrl.run(rig, port=port, controller="none", duration=1)


def test_arming_does_not_flood_a_slow_line():
    rig = dmctrl.load_rig("paper_sim2", {"link": {"baud": 9600, "watchdog": 2}, "control.period": 0.04})
    heard = []

    def at_9600_baud(message):
        heard.append(message)
        time.sleep(len(encode(message)) / 960)
        return encode(message)

    with device(rig, at_9600_baud) as (port, _):
        assert dmctrl.run(rig, port=port, controller="none", duration=0.4).disarm_confirmed
    assert sum(isinstance(message, Forces) and message.first == 0 for message in heard) == 1


def test_the_wire_never_wraps_and_carries_nothing_that_is_not_finite(rig):
    sent = []
    settings = link_settings(dmctrl.load_rig("paper_sim2", {"actuators.left.limit": 10}), simulated=False)
    with (
        device(rig, lambda message: sent.append(message) or encode(message)) as (port, _),
        closing(SerialLink(port, replace(settings, watchdog=200))) as hardware,
    ):
        hardware.open()
        hardware.arm(np.array([[1e30, -1e30]]))
        with pytest.raises(ValueError, match="not finite"):
            hardware.write(Command(5, np.array([[np.nan, 0]])))
        assert hardware.disarm() is not None
    assert {message.codes for message in sent if isinstance(message, Forces)} == {(16383, -32767)}


def test_without_pseudo_terminals_the_simulator_uses_a_loopback_socket(rig, sim2_plan, monkeypatch):
    by_terminal = dmctrl.run(rig, plan=sim2_plan, lockstep=True)
    monkeypatch.setattr(lines, "HAS_PSEUDO_TERMINALS", False)
    assert dmctrl.run(rig, plan=sim2_plan, lockstep=True).energy_ratio == by_terminal.energy_ratio

    served, is_over = {}, threading.Event()

    def until_over(_):
        if is_over.is_set():
            raise KeyboardInterrupt

    thread = threading.Thread(target=lambda: served.update(dmctrl.serve(rig, "link", progress=until_over)))
    thread.start()
    try:
        wait_until(lambda: Path("link").exists() and Path("link").stat().st_size)
        assert Path("link").read_text().startswith("socket://127.0.0.1:")
        assert dmctrl.run(rig, port="link", plan=sim2_plan, duration=0.2).ticks == 20
    finally:
        is_over.set()
        thread.join()
    assert served["peak_force"] == pytest.approx([11.99, 11.99], abs=0.01)
    assert not Path("link").exists()
