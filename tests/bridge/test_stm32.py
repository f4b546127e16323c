"""The STM32F405's binary in Unicorn."""

import numpy as np
import pytest

import dmctrl
from devices import INPUTS, SESSION, WATCHDOG, Stm32Bench, configure
from dmctrl.jobs.choosing import choose
from dmctrl.jobs.wiring import Run
from dmctrl_bridge.protocol import ARM_KEY, BRIDGE, ENCODER, Arm, DeviceFault, Forces, Hello, State
from dmctrl_sim import stm32_chip
from helpers import applied

WITHIN_THE_DAC = {"actuators.left.limit": 17, "actuators.right.limit": 17}


def armed(bench, **changes):
    assert bench.send(configure()._replace(period_ns=10**7, **changes)).result == 0
    bench.send(Forces(1, 0, 40, (512,) * 20 + (-512,) * 20))
    bench.send(Arm(SESSION, ARM_KEY, 40))
    bench.tick(INPUTS)
    return bench


def test_mpc_damps_the_string_through_the_chip_as_through_the_virtual_device():
    rig = dmctrl.load_rig("paper_sim2", {**WITHIN_THE_DAC, "actuators.left.bits": 12, "actuators.right.bits": 12})
    emulated, virtual = (dmctrl.run_lockstep(rig, "mpc", duration=20, port=port) for port in ("sim:stm32", "sim"))
    assert [emulated.result[key] for key in ("missed", "bad_frames", "underruns", "late_commands")] == [0] * 4
    assert emulated.result["energy_ratio"] < 0.01
    np.testing.assert_allclose(applied(emulated), applied(virtual), atol=0.02 * np.abs(applied(virtual)).max())


@pytest.mark.parametrize("crystal_mhz", [8, 12, 16, 24, 25])
@pytest.mark.parametrize("drift", [0.985, 1.015])
def test_it_finds_its_crystal_and_its_clocks_owe_nothing_to_the_internal_oscillator(crystal_mhz, drift):
    bench = Stm32Bench(crystal_hz=crystal_mhz * 1e6, internal_hz=16e6 * drift)
    assert (bench.device.clocks.core_hz, bench.device.baud) == (168e6, 1e6)
    assert bytes(bench.send(Hello(1, 1)).name) == b"stm32f405"


@pytest.mark.parametrize(("crystal_hz", "period_s"), [(8e6, 5e-4), (8e6, 0.100_000_125), (8e6, 1), (14.7456e6, 1)])
def test_its_clock_keeps_the_period(crystal_hz, period_s):
    bench = Stm32Bench(period_s, crystal_hz=crystal_hz)
    bench.send(configure()._replace(period_ns=round(period_s * 1e9)))
    times = [(bench.tick(INPUTS), bench.device.now)[1] for _ in range(3)]
    assert times[2] - times[1] == pytest.approx(period_s, abs=1e-9)


def test_with_no_crystal_it_runs_on_its_internal_oscillator_and_the_host_warns(monkeypatch):
    chip = stm32_chip.Stm32Chip
    monkeypatch.setattr(stm32_chip, "Stm32Chip", lambda *arguments: chip(*arguments, crystal_hz=None))
    rig = dmctrl.load_rig("paper_sim2", WITHIN_THE_DAC)
    result = Run(rig, choose(rig, "mpc", None, 1, lockstep=True), "sim:stm32", True, in_process=True).complete()
    assert (result.ticks, result.underruns) == (100, 0)
    assert any("found no crystal" in warning for warning in result.warnings)


@pytest.mark.parametrize("end", ["stop", "watchdog", "hang", "crystal"])
def test_every_end_leaves_the_outputs_at_zero(end):
    bench = armed(Stm32Bench())
    chip = bench.device
    assert bench.outputs == [0, 512]
    if end == "stop":
        bench.pins(stop=True)
    elif end == "crystal":
        chip.stop_the_crystal()
    elif end == "hang":
        chip.hang()
    chip.run({"watchdog": WATCHDOG * 0.01, "hang": 0.017}.get(end, 0))
    assert (chip.amplifiers_are_on, chip.levels) == (False, [0, 0] if end == "hang" else [2048, 2048])  # off in reset
    chip.run(0.05)
    assert (chip.amplifiers_are_on, chip.levels) == (False, [2048, 2048])
    faults = {"stop": DeviceFault.EMERGENCY_STOP, "watchdog": DeviceFault.WATCHDOG}
    assert bench.send(Hello(1, 1))[2:4] == ((State.STOPPED, faults[end]) if end in faults else (State.UNCONFIGURED, 0))


def test_it_drives_a_bridge_both_ways_and_reads_an_encoder():
    bench = armed(Stm32Bench(), watchdog=50, channels=(BRIDGE + 1, 1000, 65535, ENCODER + 1))
    seen = [(bench.reading(shafts=(0, -3000 * turn)).codes, bench.bridges[1]) for turn in range(1, 24)]
    assert (seen[0], seen[-1]) == (((-3000, 512, -1), 512), ((2**16 - 69_000, -512, -2), -512))
