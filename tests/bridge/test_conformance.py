"""One suite for every device: the Python one, the C core on this computer with sanitizers, and the AVR binary."""

import random
import re
from contextlib import closing

import pytest

from devices import INPUTS, SANITIZERS, SESSION, WATCHDOG, AvrBench, HostBench, PythonBench, build_host, configure
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import (
    ARM_KEY,
    BRIDGE,
    ENCODER,
    FLAG_LATE,
    FLAG_WAITING,
    VERSION,
    Arm,
    DeviceFault,
    Disarm,
    Echo,
    Forces,
    Hello,
    Probe,
    Query,
    Reply,
    Result,
    State,
    Trigger,
)
from manual import block
from toolchains import needs_avr, needs_gcc

WINDOW = 64


@pytest.fixture(scope="module")
def host_program(tmp_path_factory):
    return build_host(tmp_path_factory.mktemp("host"), *SANITIZERS)


@pytest.fixture(params=["python", pytest.param("host", marks=needs_gcc), pytest.param("avr", marks=needs_avr)])
def bench(request):
    makers = {
        "python": PythonBench,
        "avr": AvrBench,
        "host": lambda: HostBench(request.getfixturevalue("host_program")),
    }
    with closing(makers[request.param]()) as device:
        yield device


def arm(bench, *codes, start=(), **limits):
    assert bench.send(configure(**limits)).result == Result.OK
    bench.send(Forces(1, 0, len(codes), codes))
    assert bench.send(Arm(SESSION, ARM_KEY, len(codes), *start)).result == Result.OK


def hold(bench, periods):
    outputs = []
    for _ in range(periods):
        bench.tick(INPUTS)
        assert bench.outputs[0] == 0  # the channel that is not in use
        outputs.append(bench.outputs[1])
    return outputs


def status(bench):
    info = bench.send(Hello(VERSION, 5))
    assert bench.amplifiers in (None, info.state == State.ARMED)
    return info.state, info.fault


def test_it_introduces_itself_to_a_host_of_any_version(bench):
    info = bench.send(Hello(VERSION + 1, 513))
    assert info[:8] == (VERSION, 513, State.UNCONFIGURED, DeviceFault.NONE, 2, 6, WINDOW, 32767)


def test_it_boots_disarmed_and_gives_no_output_until_armed(bench):
    bench.send(Forces(1, 0, 1, (512,)))
    assert bench.send(Arm(0, ARM_KEY, 0)).result == Result.WRONG_SESSION
    assert (bench.reading(), bench.outputs, status(bench)) == (None, [0, 0], (State.UNCONFIGURED, 0))
    bench.send(configure())
    bench.send(Forces(1, 0, 2, (512, 640)))
    assert bench.send(Arm(SESSION + 1, ARM_KEY, 2)).result == Result.WRONG_SESSION
    assert bench.send(Arm(SESSION, ARM_KEY + 1, 2)).result == Result.WRONG_SESSION
    assert bench.send(Arm(SESSION, ARM_KEY, 3)).result == Result.NOT_LOADED
    assert bench.send(Arm(SESSION, ARM_KEY, 2, 4)).result == Result.BAD_CHANNELS
    assert bench.send(Arm(SESSION, ARM_KEY, 2, Trigger.ABOVE, 1)).result == Result.BAD_CHANNELS
    assert (hold(bench, 15), status(bench)) == ([0] * 15, (State.READY, 0))
    assert bench.send(configure()).result == Result.OK  # a repeat keeps the window
    bench.send(Arm(SESSION, ARM_KEY, 2))
    assert (bench.outputs, status(bench)) == ([0, 0], (State.ARMED, 0))
    first, second = bench.reading(), bench.reading()
    assert (first.sample, first.codes, second.sample, second.codes) == (0, (1920, 0), 1, (1920, 512))
    assert bench.outputs == [0, 640]


def test_channels_are_in_the_configured_order_and_a_rail_reads_as_full_scale(bench):
    bench.send(configure()._replace(actuators=2, sensors=4, channels=(1, 32767, 65535, 0, 32767, 65535, 5, 0, 1, 2)))
    bench.send(Forces(1, 0, 1, (32767, -32768)))
    bench.send(Arm(SESSION, ARM_KEY, 1))
    bench.tick(INPUTS)
    assert bench.outputs == [-32704, 32704]
    assert bench.reading((32767, -32767, 64, 0, 0, -6400)).codes == (-6400, 32767, -32767, 64, 32704, -32704)


def test_it_lists_its_encoders_and_bridges_and_refuses_others(bench):
    assert bench.send(Query(513))[:3] == (513, 2, 2)
    for words in [(BRIDGE + 2, 1000, 1, 0), (0, 1000, 1, ENCODER + 2), (0, 1000, 1, ENCODER, ENCODER)]:
        assert bench.send(configure()._replace(sensors=len(words) - 3, channels=words)).result == Result.BAD_CHANNELS
    assert bench.send(configure()._replace(channels=(BRIDGE, 127, 1, 0))).result == Result.BAD_LIMITS


def test_encoders_count_from_the_first_sample_in_32_bits_and_are_never_stuck(bench):
    bench.send(configure()._replace(watchdog=1, sensors=3, channels=(1, 1000, 1, ENCODER + 1, 2, ENCODER)))
    assert bench.reading(shafts=(500, -7)).codes == (0, 1920, 0, 0, 0, 0)
    for turn in range(1, 8):
        codes = bench.reading(shafts=(500 - 4681 * turn, -7 + 10_000 * turn)).codes
    assert codes == (70_000 - 2**16, 1920, -32767, 0, 1, -1)
    bench.send(Arm(SESSION, ARM_KEY, 0))
    for period in range(4):
        bench.send(Forces(period + 1, period, 1, (0,)))
        assert bench.reading(shafts=(500 - 32767, 69_993)).state == State.ARMED


def test_a_trigger_on_an_encoder_is_not_fooled_by_its_low_word(bench):
    bench.send(configure()._replace(channels=(1, 1000, 1, ENCODER)))
    bench.tick(INPUTS)
    bench.send(Arm(SESSION, ARM_KEY, 0, Trigger.ABOVE, 0, 100, 50))
    shafts = [-12_000, -24_000, -36_000, -24_000, -12_000, 100, 101]
    assert [bench.reading(shafts=(shaft, 0)).flags for shaft in shafts] == [FLAG_WAITING] * 6 + [0]


@pytest.mark.parametrize("end", ["underrun", "disarm", "emergency stop", "watchdog"])
def test_a_bridge_follows_its_code_and_has_no_drive_at_boot_or_at_any_end(bench, end):
    bench.write(b"")
    assert bench.bridges == [0, 0]
    codes = (640, -32768, 0, -60, 70, *[-1280] * (1 if end == "underrun" else 20))
    bench.send(configure()._replace(channels=(BRIDGE + 1, 32767, 65535, 2)))
    bench.send(Forces(1, 0, len(codes), codes))
    bench.send(Arm(SESSION, ARM_KEY, len(codes)))
    driven = [(bench.tick(INPUTS), *bench.outputs, *bench.bridges)[1:] for _ in range(6)]
    assert driven == [(0, 0, 0, code) for code in (640, -32640, 0, 0, 128, -1280)]
    if end == "disarm":
        bench.send(Disarm(0))
    bench.pins(stop=end == "emergency stop")
    hold(bench, {"underrun": 1, "watchdog": WATCHDOG}.get(end, 0))
    assert bench.bridges == [0, 0]


@pytest.mark.parametrize("fault", [DeviceFault.NONE, DeviceFault.WATCHDOG, DeviceFault.EMERGENCY_STOP])
def test_a_stop_is_latched_and_no_repeated_frame_rearms_it(bench, fault):
    arm(bench, *[512] * 40)
    assert hold(bench, 1) == [512]
    if fault == DeviceFault.NONE:
        bench.send(Disarm(0))
    elif fault == DeviceFault.WATCHDOG:
        assert hold(bench, WATCHDOG) == [512] * (WATCHDOG - 1) + [0]
    else:
        bench.pins(stop=True)
    assert bench.outputs == [0, 0]  # at once, not at the next period
    bench.pins(stop=fault != DeviceFault.EMERGENCY_STOP)
    bench.pins()
    bench.send(Disarm(SESSION))
    assert bench.send(configure()).result == Result.WRONG_SESSION
    bench.send(Forces(2, bench.reading().sample + 1, 2, (512, 512)))
    assert bench.send(Arm(SESSION, ARM_KEY, 0)).result == Result.WRONG_STATE
    assert (hold(bench, 3), status(bench)) == ([0, 0, 0], (State.STOPPED, fault))

    bench.send(configure(session=78))
    assert status(bench) == (State.READY, DeviceFault.NONE)
    assert bench.send(Arm(78, ARM_KEY, 0)).result == Result.OK
    assert hold(bench, 5) == [0] * 5  # nothing is left of the old window


def test_it_will_not_arm_with_the_emergency_stop_open(bench):
    bench.pins(stop=True)
    bench.send(configure())
    assert bench.send(Arm(SESSION, ARM_KEY, 0)).result == Result.STOP_IS_OPEN
    bench.pins()
    assert status(bench) == (State.READY, DeviceFault.NONE)


def test_repeated_requests_are_harmless_and_an_armed_device_keeps_its_limits(bench):
    arm(bench, 64, 128, 5000)
    assert hold(bench, 1) == [64]
    assert bench.send(Arm(SESSION, ARM_KEY, 3)).result == Result.OK
    assert bench.send(configure(limit=9000, session=78)).result == Result.WRONG_STATE
    assert bench.send(Probe(9, (1, 0, 3))) == Echo(9, 1)
    assert hold(bench, 2) == [128, 960]


def test_force_and_slew_limits_and_what_overrides_slew(bench):
    arm(bench, 32767, 32767, 32767, -32768, slew=384, limit=1024)
    assert hold(bench, 5) == [384, 768, 1024, 640, 0]
    bench.send(Forces(2, 5, 1, (-900,)))
    assert hold(bench, 1) == [-384]


def test_quantisation_rounds_but_never_past_the_limit(bench):
    arm(bench, 95, 96, -96, -97, 1000, -1000)
    assert hold(bench, 6) == [64, 128, -64, -128, 960, -960]


def test_a_slew_below_one_step_still_moves(bench):
    arm(bench, *[1000] * 8, slew=16)
    assert hold(bench, 8) == [0, 64, 64, 64, 64, 128, 128, 128]


@pytest.mark.parametrize(
    ("message", "feeds"),
    [
        (lambda n: Forces(n + 2, n + 1, 1, (5,)), True),
        (lambda n: Forces(n + 2, n + WINDOW - 1, 1, (5,)), True),
        (lambda n: Forces(n + 2, n + 1, 0, ()), True),
        (lambda n: Forces((n + 1) * 30000 % 2**16, n, 1, (5,)), True),
        (lambda n: Forces(1, n + 1, 1, (5,)), False),
        (lambda n: Forces(n + 2, (n - 1) % 2**32, 1, (5,)), False),
        (lambda n: Forces(n + 2, n + WINDOW, 1, (5,)), False),
        (lambda n: Forces(n + 2, n + 1, 2, (5,)), False),
        (lambda n: Hello(1, n), False),
        (lambda n: Probe(n, ()), False),
        (lambda n: Arm(SESSION, ARM_KEY, 0), False),
    ],
    ids=["valid", "furthest", "empty", "wrapping", "repeated", "past", "too far", "short", "hello", "probe", "arm"],
)
def test_only_valid_commands_feed_the_watchdog(bench, message, feeds):
    arm(bench, 5)
    for period in range(WATCHDOG + 3):
        bench.send(message(period))
        bench.tick(INPUTS)
    assert status(bench) == ((State.ARMED, 0) if feeds else (State.STOPPED, DeviceFault.WATCHDOG))


@pytest.mark.parametrize("rail", [32767, -32767])
def test_a_sensor_at_its_range_for_longer_than_the_watchdog_stops_a_device_that_is_fed(bench, rail):
    arm(bench, 512)
    outputs = []
    for period, code in enumerate([rail] * WATCHDOG + [0] + [rail] * (WATCHDOG + 1)):
        bench.send(Forces(period + 2, period, 1, (512,)))
        bench.tick((rail, 0, code, 0, 0, 0))  # input 0 is not in use
        outputs.append(bench.outputs[1])
    assert outputs == [512] * (2 * WATCHDOG + 1) + [0]
    assert status(bench) == (State.STOPPED, DeviceFault.SENSOR_STUCK)


def test_the_newest_command_wins_and_an_older_tail_covers_the_gap(bench):
    arm(bench, 64, 64, 64, 64)
    bench.send(Forces(9, 1, 2, (192, 192)))
    bench.send(Forces(8, 1, 3, (128, 128, 128)))
    assert hold(bench, 5) == [64, 192, 192, 64, 0]
    bench.send(Forces(10, 4, 2, (256, 320)))
    reading = bench.reading()
    assert (reading.underruns, reading.late_commands, reading.flags, bench.outputs[1]) == (1, 1, FLAG_LATE, 320)


def test_a_used_force_does_not_come_round_again(bench):
    arm(bench, 512)
    outputs = []
    for period in range(WINDOW + 2):
        bench.send(Forces(period + 2, period, 0, ()))
        outputs += hold(bench, 1)
    assert outputs == [512] + [0] * (WINDOW + 1)


@pytest.mark.parametrize(
    ("start", "readings"),
    [
        ((Trigger.PIN, 0, 0, 0, 2), [0] * 8),
        ((Trigger.ABOVE, 0, 128, 0, 1), [192, 128, 192, 64, 0, 128, 192, 0]),
        ((Trigger.BELOW, 0, -128, 0, 1), [-192, -128, -192, -64, 0, -128, -192, 0]),
    ],
)
def test_a_trigger_ignores_bounce_and_noise_until_primed_and_its_sample_is_number_0(bench, start, readings):
    arm(bench, 512, 640, start=start)
    seen = []
    for code, pin in zip(readings, [True, False, True, False, False, False, True, False], strict=True):
        bench.pins(trigger=pin)
        reading = bench.reading((0, 0, code, 0, 0, 0))
        seen.append(("waiting" if reading.flags & FLAG_WAITING else reading.sample, bench.outputs[1]))
    assert seen == [("waiting", 0)] * 6 + [(0, 512), (1, 640)]
    assert reading.underruns == 0


def test_the_watchdog_runs_while_it_waits_for_a_trigger(bench):
    arm(bench, 512, start=(Trigger.PIN,))
    hold(bench, WATCHDOG + 1)
    bench.pins(trigger=True)
    assert (hold(bench, 2), status(bench)) == ([0, 0], (State.STOPPED, DeviceFault.WATCHDOG))


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ({"period_ns": 999}, Result.BAD_PERIOD),
        ({"period_ns": 1_000_001}, Result.BAD_PERIOD),
        ({"watchdog": 0}, Result.BAD_LIMITS),
        ({"channels": (1, 40000, 1, 2)}, Result.BAD_LIMITS),
        ({"channels": (1, 63, 1, 2)}, Result.BAD_LIMITS),
        ({"channels": (1, 64, 0, 2)}, Result.BAD_LIMITS),
        ({"channels": (2, 64, 1, 2)}, Result.BAD_CHANNELS),
        ({"channels": (257, 64, 1, 2)}, Result.BAD_CHANNELS),
        ({"channels": (1, 64, 1, 6)}, Result.BAD_CHANNELS),
        ({"channels": (1, 64)}, Result.BAD_CHANNELS),
        ({"actuators": 2, "channels": (1, 64, 1, 1, 64, 1, 2)}, Result.BAD_CHANNELS),
        ({"actuators": 0, "sensors": 40, "channels": (0,) * 40}, Result.BAD_CHANNELS),
    ],
)
def test_a_bad_configuration_is_refused(bench, change, result):
    assert bench.send(configure()._replace(**change)).result == result
    assert status(bench) == (State.UNCONFIGURED, 0)


def test_junk_is_counted_and_the_next_whole_frame_is_read(bench):
    bench.send(configure())
    good = encode(Probe(1, ()))
    junk = [b"AT\r\n", good[:-3], good[:4] + b"\x55" + good[5:], b"\x01", b"\x07" * 300, encode(Reply(1, 2, 3))]
    for noise in junk:
        assert FrameParser().feed(bench.write(noise + good)) == [Echo(1, 0)]
    assert bench.reading().bad_frames == len(junk)


def test_random_commands_and_junk_never_pass_a_limit(bench):
    generator = random.Random(0)
    arm(bench, 0, slew=320)
    outputs = [0]
    for period in range(300):
        bench.write(generator.randbytes(generator.randrange(40)))
        codes = tuple(generator.randint(-32768, 32767) for _ in range(3))
        bench.send(Forces(period + 2, period + generator.randrange(3), 3, codes))
        outputs += hold(bench, 1)
        assert outputs[-1] == 0 or abs(outputs[-1] - outputs[-2]) <= 320
    assert (max(map(abs, outputs)), status(bench)) == (960, (State.ARMED, 0))


def test_the_session_in_the_protocols_page(bench):
    lines = re.findall(r"(?m)^(host|device|tick) *((?:[0-9a-f]{2} ?)*)", block("protocol", "# Configure"))
    assert len(lines) > 15
    sent = b""
    for who, digits in lines:
        if who == "device":
            assert sent.hex(" ") == digits.strip()
        else:
            sent = bench.tick(INPUTS) if who == "tick" else bench.write(bytes.fromhex(digits))
