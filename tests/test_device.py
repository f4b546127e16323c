"""The device's side of the protocol, through its bytes. Safety rules 1 to 3 as the device keeps them."""

import random

import pytest

from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import (
    ARM_KEY,
    FLAG_LATE,
    NO_SLEW_LIMIT,
    Arm,
    Configure,
    DeviceFault,
    Disarm,
    Forces,
    Hello,
    Result,
    State,
)
from dmctrl_sim.device import WINDOW, VirtualDevice

PERIOD_NS, SESSION, WATCHDOG = 1_000_000, 77, 10


def configure(limit=1000, slew=NO_SLEW_LIMIT, session=SESSION):
    """One actuator on channel 1, and one sensor on channel 2."""
    return Configure(session, PERIOD_NS, WATCHDOG, 1, 1, (1, limit, slew, 2))


class Bench:
    def __init__(self, quantum=1):
        self.device, self.sequence = VirtualDevice([1, quantum], 3, PERIOD_NS), 0

    def send(self, message):
        return next(iter(FrameParser().feed(self.device.receive(encode(message)))), None)

    def command(self, first, *codes, sequence=None):
        self.sequence += 1
        self.send(Forces(self.sequence if sequence is None else sequence, first, len(codes), codes))

    def arm(self, *codes, **limits):
        assert self.send(configure(**limits)).result == Result.OK
        self.command(0, *codes)
        assert self.send(Arm(SESSION, ARM_KEY, len(codes))).result == Result.OK
        return self

    def reading(self):
        return next(iter(FrameParser().feed(self.device.sample([10, 20, 30]))), None)

    def hold(self, periods):
        outputs = []
        for _ in range(periods):
            self.device.begin_hold()
            assert self.device.outputs[0] == 0  # the channel that is not in use
            outputs.append(self.device.outputs[1])
        return outputs


def test_it_boots_disarmed_and_gives_no_output_until_armed():
    bench = Bench()
    assert bench.send(Hello(1, 5)).state == State.UNCONFIGURED
    bench.command(0, 500)
    assert bench.send(Arm(0, ARM_KEY, 0)).result != Result.OK
    assert (bench.hold(2), bench.reading()) == ([0, 0], None)
    bench.send(configure())
    bench.command(0, 500, 600)
    assert bench.send(Arm(SESSION + 1, ARM_KEY, 2)).result == Result.WRONG_SESSION
    assert bench.send(Arm(SESSION, ARM_KEY + 1, 2)).result == Result.WRONG_SESSION
    assert bench.send(Arm(SESSION, ARM_KEY, 3)).result == Result.NOT_LOADED
    assert bench.hold(30) == [0] * 30
    bench.send(Arm(SESSION, ARM_KEY, 2))
    assert (bench.reading().sample, bench.hold(2)) == (0, [500, 600])


@pytest.mark.parametrize("stop", ["disarm", "watchdog"])
def test_no_repeated_frame_rearms_it(stop):
    bench = Bench().arm(*[500] * 40)
    assert bench.hold(1) == [500]
    if stop == "disarm":
        bench.send(Disarm(0))
        assert bench.device.outputs == [0, 0]  # at once, not at the next period
    else:
        bench.hold(WATCHDOG)
    assert bench.send(configure()).result == Result.WRONG_SESSION
    bench.command(bench.device.index, 500, 500)
    assert bench.send(Arm(SESSION, ARM_KEY, 0)).result == Result.WRONG_STATE
    assert bench.hold(3) == [0, 0, 0]


def test_repeated_requests_are_harmless_and_an_armed_device_keeps_its_limits():
    bench = Bench().arm(1, 2, 5000)
    assert bench.hold(1) == [1]
    assert bench.send(Arm(SESSION, ARM_KEY, 3)).result == Result.OK
    assert bench.send(configure(limit=9000, session=78)).result == Result.WRONG_STATE
    assert bench.hold(2) == [2, 1000]


def test_force_and_slew_limits_and_what_overrides_slew():
    bench = Bench().arm(32767, 32767, 32767, -32768, slew=400)
    assert bench.hold(5) == [400, 800, 1000, 600, 0]
    bench.command(5, -900)
    assert bench.hold(1) == [-400]


def test_quantisation_never_passes_the_limit_and_the_sample_reports_the_real_output():
    bench = Bench(quantum=64).arm(100, 1000, -1000)
    assert bench.hold(3) == [128, 960, -960]
    assert bench.reading().codes == (30, -960)


def test_the_watchdog_counts_samples_and_latches():
    bench = Bench().arm(*[500] * 40)
    assert bench.hold(WATCHDOG + 2) == [500] * WATCHDOG + [0, 0]
    bench.send(Disarm(SESSION))
    assert (bench.reading().state, bench.reading().fault) == (State.STOPPED, DeviceFault.WATCHDOG)
    bench.send(configure(session=78))
    assert (bench.reading().state, bench.reading().fault) == (State.READY, DeviceFault.NONE)


@pytest.mark.parametrize(
    ("message", "feeds"),
    [
        (lambda n: Forces(n + 2, n + 1, 1, (5,)), True),
        (lambda n: Forces(n + 2, n + 1, 0, ()), True),
        (lambda n: Forces(1, n + 1, 1, (5,)), False),
        (lambda n: Forces(n + 2, (n - 5) % 2**32, 1, (5,)), False),
        (lambda n: Forces(n + 2, n + WINDOW, 1, (5,)), False),
        (lambda n: Forces(n + 2, n + 1, 2, (5,)), False),
        (lambda n: Hello(1, n), False),
        (lambda n: Arm(SESSION, ARM_KEY, 0), False),
    ],
    ids=["valid", "empty", "repeated", "past", "too far", "wrong length", "hello", "arm"],
)
def test_only_valid_commands_feed_the_watchdog(message, feeds):
    bench = Bench().arm(5)
    for period in range(3 * WATCHDOG):
        bench.send(message(period))
        bench.hold(1)
    assert (bench.reading().state == State.ARMED) == feeds


def test_the_newest_command_wins_and_an_older_tail_covers_the_gap():
    bench = Bench().arm(1, 1, 1, 1)
    bench.command(1, 3, 3, sequence=9)
    bench.command(1, 2, 2, 2, sequence=8)
    assert bench.hold(5) == [1, 3, 3, 1, 0]
    assert bench.reading().underruns == 1
    bench.command(4, 6, 7, sequence=10)
    assert (bench.reading().late_commands, bench.reading().flags, bench.hold(1)) == (1, FLAG_LATE, [7])


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ({"period_ns": 999}, Result.BAD_PERIOD),
        ({"watchdog": 0}, Result.BAD_LIMITS),
        ({"channels": (1, 40000, 1, 2)}, Result.BAD_LIMITS),
        ({"channels": (2, 1, 1, 2)}, Result.BAD_CHANNELS),
        ({"channels": (1, 1, 1, 3)}, Result.BAD_CHANNELS),
        ({"channels": (1, 1)}, Result.BAD_CHANNELS),
        ({"actuators": 2, "channels": (1, 1, 1, 1, 1, 1, 2)}, Result.BAD_CHANNELS),
    ],
)
def test_a_bad_configuration_is_refused(change, result):
    bench = Bench()
    assert bench.send(configure()._replace(**change)).result == result
    assert bench.device.state == State.UNCONFIGURED


def test_random_commands_and_junk_never_pass_a_limit():
    generator = random.Random(0)
    bench, before, peak = Bench().arm(0, slew=300), 0, 0
    for period in range(5000):
        bench.device.receive(generator.randbytes(generator.randrange(20)))
        bench.command(period + generator.randrange(3), *(generator.randint(-32768, 32767) for _ in range(3)))
        (output,) = bench.hold(1)
        assert output == 0 or abs(output - before) <= 300
        before, peak = output, max(peak, abs(output))
    assert peak == 1000
    assert bench.reading().state == State.ARMED
