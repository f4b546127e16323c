"""A loaded controller on every device: the Python one, the C core with sanitizers, and the two chips' binaries."""

import zlib
from contextlib import closing

import numpy as np
import pytest

from board_designs import fixed_gain, float_gain, load, random_fixed, random_float, worst_ticks
from devices import (
    INPUTS,
    SANITIZERS,
    SESSION,
    STM32,
    UNO,
    WATCHDOG,
    AvrBench,
    HostBench,
    PythonBench,
    Stm32Bench,
    build_host,
    configure,
)
from dmctrl.control.on_board.capacity import FIXED
from dmctrl_bridge.loading import announcement
from dmctrl_bridge.protocol import (
    ARM_KEY,
    ENCODER,
    Arm,
    DeviceFault,
    Disarm,
    Engage,
    Forces,
    Hello,
    Load,
    Loaded,
    Permit,
    Query,
    Result,
    State,
    Trigger,
)
from dmctrl_sim.stm32_chip import CYCLES_PER_INSTRUCTION
from toolchains import needs_avr, needs_gcc

FREE = (-32767, 32767)
DEVICES = [("python", UNO), ("python", STM32), ("stm32", STM32), pytest.param(("avr", UNO), marks=needs_avr)]
DEVICES += [pytest.param(("host", capacity), marks=needs_gcc) for capacity in (UNO, STM32)]


@pytest.fixture(scope="module")
def host_programs(tmp_path_factory):
    return {each: build_host(tmp_path_factory.mktemp("host"), *SANITIZERS, capacity=each) for each in (UNO, STM32)}


@pytest.fixture(params=DEVICES, ids=lambda device: f"{device[0]}-{device[1].arithmetic}")
def bench(request):
    name, capacity = request.param
    makers = {"python": lambda: PythonBench(capacity), "avr": AvrBench, "stm32": Stm32Bench}
    makers["host"] = lambda: HostBench(request.getfixturevalue("host_programs")[capacity])
    with closing(makers[name]()) as device:
        device.capacity, device.gain = capacity, fixed_gain if capacity.arithmetic == FIXED else float_gain
        yield device


def engaged(bench, design=None, start=(), **limits):
    """By default its output is to be -2 times the reading."""
    assert bench.send(configure(**{"limit": 20480} | limits)).result == Result.OK
    assert load(bench, SESSION, (design or bench.gain()).packed()) == Result.OK
    assert bench.send(Arm(SESSION, ARM_KEY, 0, *start)).result == Result.OK


def outputs(bench, readings, bounds=FREE):
    """With a Permit after each sample, unless there are no `bounds`."""
    driven = []
    for code in readings:
        sample = bench.reading((0, 0, code, 0, 0, 0)).sample
        driven.append(bench.outputs[1])
        if bounds:
            bench.send(Permit(sample, bounds))
    return driven


def status(bench):
    return bench.send(Hello(1, 1))[2:4]


def test_it_announces_what_it_can_run(bench):
    assert bench.send(Query(5)).later == announcement(bench.capacity)


def test_it_answers_a_sample_in_the_next_period_within_its_limits(bench):
    engaged(bench, limit=2048, slew=2560)
    assert outputs(bench, [64, -128, 640, 6400, -6400, -6400, 0]) == [0, -128, 256, -1280, -2048, 512, 2048]


def test_it_gives_no_force_until_it_is_permitted_and_then_keeps_the_newest_bounds(bench):
    engaged(bench)
    assert outputs(bench, [640] * 3, None) == [0, 0, 0]
    bench.send(Permit(2, (-640, 640)))
    for ignored in (Permit(1, FREE), Permit(2, FREE), Permit(3, FREE), Forces(1, 3, 1, (64,))):
        bench.send(ignored)
    assert outputs(bench, [640, -640, 64, 64], None) == [-640, -640, 640, -128]
    for malformed in (Permit(6, (1, 0)), Permit(6, FREE * 2)):
        bench.send(malformed)
    bench.send(Permit(5, (320, 320)))
    assert (bench.reading().bad_frames, bench.outputs[1]) == (2, 320)


@pytest.mark.parametrize(
    ("message", "feeds"),
    [
        (lambda n: Permit(n, FREE), True),
        (lambda n: Permit(max(n - WATCHDOG + 1, 0), FREE), True),
        (lambda n: Permit(max(n - WATCHDOG, 0), FREE), False),
        (lambda n: Permit(0, FREE), False),
        (lambda n: Permit(n + 1, FREE), False),
        (lambda n: Forces(n + 1, n + 1, 1, (5,)), False),
    ],
    ids=["valid", "oldest", "too old", "repeated", "early", "forces"],
)
def test_only_a_permit_for_a_recent_sample_feeds_the_watchdog(bench, message, feeds):
    engaged(bench)
    for period in range(WATCHDOG + 3):
        bench.tick(INPUTS)
        bench.send(message(period))
    assert status(bench) == ((State.ARMED, 0) if feeds else (State.STOPPED, DeviceFault.WATCHDOG))
    assert bench.outputs[1] == -3840 * feeds


@pytest.mark.parametrize("end", [DeviceFault.NONE, DeviceFault.EMERGENCY_STOP, DeviceFault.SENSOR_STUCK])
def test_a_stop_holds_and_the_next_session_has_no_controller(bench, end):
    engaged(bench)
    assert outputs(bench, [640] * 2) == [0, -1280]
    if end == DeviceFault.NONE:
        bench.send(Disarm(0))
    bench.pins(stop=end == DeviceFault.EMERGENCY_STOP)
    outputs(bench, [32767] * (WATCHDOG + 1) * (end == DeviceFault.SENSOR_STUCK))
    assert bench.outputs == [0, 0]
    bench.pins()
    assert (outputs(bench, [640] * 2), status(bench)) == ([0, 0], (State.STOPPED, end))
    for message in (configure(session=78), Forces(1, 0, 2, (64, 128)), Arm(78, ARM_KEY, 2)):
        bench.send(message)
    assert outputs(bench, [640] * 3) == [64, 128, 0]


def test_it_waits_for_its_trigger(bench):
    engaged(bench, start=(Trigger.ABOVE, 0, 320, 64, 1))
    assert outputs(bench, [64, 64, 128, 640, 64, 0]) == [0, 0, 0, 0, -1280, -128]


def test_a_state_that_overflows_ends_at_zero(bench):
    engaged(bench, bench.gain(growth=7 if bench.gain is fixed_gain else 1e6))
    driven = outputs(bench, [64] * 9)
    assert (driven[1], driven[-2:], status(bench)) == (-128, [0, 0], (State.STOPPED, DeviceFault.ARITHMETIC))


def test_it_engages_only_a_whole_and_fitting_design_for_its_channels(bench):
    design = bench.gain().packed()
    engage, head, tail = Engage(SESSION, len(design), zlib.crc32(design)), tuple(design[:9]), tuple(design[9:])
    assert bench.send(engage).result == Result.WRONG_SESSION
    bench.send(configure())
    pieces = [Load(SESSION, 9, tail), Load(1, 0, head), Load(SESSION, 0, head), Load(SESSION, 0, head)]
    assert [bench.send(piece).held for piece in pieces] == [0, 0, 9, 9]
    assert bench.send(engage).result == Result.NOT_LOADED
    assert bench.send(pieces[0]) == Loaded(SESSION, len(design))
    assert bench.send(engage._replace(checksum=engage.checksum ^ 1)).result == Result.NOT_LOADED
    assert [bench.send(engage).result for _ in range(2)] == [Result.OK] * 2
    assert bench.send(Load(SESSION, len(design), (1,))).held == len(design)
    bench.send(Arm(SESSION, ARM_KEY, 0))
    assert bench.send(engage).result == Result.WRONG_STATE
    for session, sensors, data, result in (
        (1, (2, 3), design, Result.BAD_DESIGN),
        (2, (2,), design + bytes(4), Result.BAD_DESIGN),
        (3, (2,), b"", Result.BAD_DESIGN),
        (4, (ENCODER,), design, Result.BAD_CHANNELS),
    ):
        bench.send(Disarm(0))
        bench.send(configure(session=session)._replace(sensors=len(sensors), channels=(1, 1000, 1, *sensors)))
        assert load(bench, session, data) == result


@needs_avr
@pytest.mark.parametrize("sizes", [(8, 1, 1), (12, 2, 2), (8, 2, 6)])
def test_the_uno_keeps_500_hz_within_the_time_that_it_announces(sizes):
    design = random_fixed(random := np.random.default_rng(0), *sizes)
    with closing(AvrBench()) as bench:
        cycles, last = worst_ticks(bench, design, lambda: bench.device.usage()[1], 2_000_000, 40, random)
        stack_bytes = bench.device.usage()[2]
    assert (last.state, last.bad_frames, UNO.fits(design.needs, sizes[2], 2e-3)) == (State.ARMED, 0, True)
    assert 0.8 < cycles.max() / 16e6 / UNO.tick_s(design.needs.operations, sizes[2]) < 1
    assert stack_bytes < 80


@pytest.mark.parametrize("sizes", [(20, 2, 6, 1, 0), (4, 1, 1, 10, 1), (6, 2, 2, 15, 3)])
def test_the_stm32_keeps_within_the_time_that_it_announces(sizes):
    design, bench = random_float(random := np.random.default_rng(0), *sizes, reach=2.5), Stm32Bench(2e-3)
    (cpu := bench.device.cpu).count_instructions()
    instructions, last = worst_ticks(bench, design, lambda: cpu.instructions, 2_000_000, 15, random)
    assert last.state == State.ARMED
    seconds = instructions.max() * CYCLES_PER_INSTRUCTION / 168e6
    assert 0.5 < seconds / STM32.tick_s(design.needs.operations, sizes[2]) < 1


def slow_chip(chip):
    """With a design that takes it over 1 ms, and a function that lets seconds pass."""
    random = np.random.default_rng(0)
    if chip == "avr":
        bench = AvrBench()
        return bench, random_fixed(random, 13, 1, 1), lambda seconds: bench.device.run(round(16e6 * seconds))
    bench = Stm32Bench()
    return bench, random_float(random, 4, 1, 1, 70, 3, reach=300), bench.device.run


@pytest.mark.parametrize("chip", [pytest.param("avr", marks=needs_avr), "stm32"])
def test_a_tick_that_overruns_ends_at_zero(chip):
    bench, design, wait = slow_chip(chip)
    with closing(bench):
        bench.send(configure()._replace(period_ns=10**6, watchdog=1000))
        assert load(bench, SESSION, design.packed()) == Result.OK
        bench.tick(INPUTS)
        bench.send(Arm(SESSION, ARM_KEY, 0))
        wait(0.01)
        assert (bench.reading() or bench.reading()).fault == DeviceFault.OVERRUN
        assert (bench.device.amplifiers_are_on, bench.outputs) == (False, [0, 0])


@pytest.mark.parametrize("chip", [pytest.param("avr", marks=needs_avr), "stm32"])
def test_the_stop_does_not_wait_for_the_controller_and_holds_though_it_closes_again(chip):
    bench, design, wait = slow_chip(chip)
    with closing(bench):
        engaged(bench, design)
        bench.tick(INPUTS)  # it is computing now
        bench.device.set_pins(True, False)
        wait(5e-4)
        assert not bench.device.amplifiers_are_on
        bench.device.set_pins(False, False)
        assert bench.reading().fault == DeviceFault.EMERGENCY_STOP
