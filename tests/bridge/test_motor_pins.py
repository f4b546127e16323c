"""Encoders and H-bridges at the pins of the emulated Uno."""

import random
from contextlib import closing
from itertools import pairwise

import pytest

from devices import INPUTS, SESSION, AvrBench, arduino_example, configure
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import ARM_KEY, BRIDGE, ENCODER, Arm, DeviceFault, Forces, Query, Reading, State
from dmctrl_sim.avr_chip import CLOCK_HZ, AvrChip
from toolchains import needs_arduino, needs_avr

pytestmark = needs_avr
MOTOR = configure()._replace(period_ns=10**6, watchdog=1000, channels=(BRIDGE, 32767, 65535, ENCODER))
DUTY, DIRECTION, PWM_CYCLES = 0x20, 0x10, 2048  # D5 and D4
PORTD, OCR0B = 0x2B, 0x48


def armed(bench, *codes, motor=MOTOR):
    bench.send(motor)
    bench.device.receive(encode(Forces(1, 0, len(codes), codes)) + encode(Arm(SESSION, ARM_KEY, len(codes))))
    while FrameParser().feed(bench.tick(INPUTS, ()))[-1].state != State.ARMED:
        pass


def test_it_counts_up_while_a_leads_b_and_a_bouncing_line_adds_nothing():
    with closing(AvrBench()) as bench:
        armed(bench)
        counts = []
        for a, b in [(1, 0), (1, 1), (0, 1), (0, 0), (0, 1), (1, 1), *[(1, 0), (1, 1)] * 3]:
            bench.device.drive_pins(b"B", 0x18, a << 3 | b << 4)  # D11 and D12
            counts.append(bench.reading(shafts=()).codes[0])
        assert counts == [1, 2, 3, 4, 3, 2, 1, 2, 1, 2, 1, 2]


@pytest.mark.parametrize("rate", [200_000, 300_000, 500_000])
def test_an_encoder_that_turns_too_fast_stops_the_drive(rate):
    with closing(AvrBench()) as bench:
        armed(bench, *[12800] * 50)
        assert bench.bridges == [12800, 0]
        bench.device.turn([rate // 200], CLOCK_HZ // 200)
        bench.device.run(CLOCK_HZ // 100)
        assert bench.reading(shafts=()).fault in (DeviceFault.ENCODER, DeviceFault.OVERRUN)
        assert (bench.bridges, bench.amplifiers) == ([0, 0], False)


def test_the_direction_turns_only_in_a_pwm_cycle_that_began_with_no_duty():
    """The chip takes up a new duty as a cycle begins. simavr takes it at once, so its pin cannot show this."""
    generator = random.Random(0)
    codes = [generator.choice([-1, 1]) * generator.choice([32767, 16384, 1280]) for _ in range(40)]
    with closing(AvrBench()) as bench:
        chip, changes = bench.device, bench.device.watch_port_d()
        armed(bench, 1280, 1280, 1280, *codes)
        chip.run(4 * PWM_CYCLES)
        cycle_began = next(now for (_, before), (now, after) in pairwise(changes()) if before & ~after & DUTY)
        duty, is_negative, turns = 10, False, 0
        for _ in range(20_000):
            written = 255 - chip.memory(OCR0B)
            chip.run(40)
            if chip.usage()[0] >= cycle_began + PWM_CYCLES:
                duty, cycle_began = written, chip.usage()[0] - (chip.usage()[0] - cycle_began) % PWM_CYCLES
            if is_negative != bool(chip.memory(PORTD) & DIRECTION):
                assert duty == 0
                is_negative, turns = not is_negative, turns + 1
    assert turns == sum(one * other < 0 for one, other in pairwise([1, *codes]))


def test_the_pwm_pin_is_high_for_the_share_that_the_code_asks():
    with closing(AvrBench()) as bench:
        armed(bench, *[-8192] * 20)
        bench.tick(INPUTS, ())
        changes = bench.device.watch_port_d()
        bench.device.run(40 * PWM_CYCLES)
        spans = [(end - start, levels & DUTY) for (start, levels), (end, _) in pairwise(changes()[2:])]
    high, whole = sum(span for span, is_high in spans if is_high), sum(span for span, _ in spans)
    assert high / whole == pytest.approx(0.25, abs=0.01)


def test_a_hung_program_leaves_a_bridge_with_no_drive():
    with closing(AvrBench()) as bench:
        armed(bench, 12800, 12800)
        bench.device.hang()
        assert bench.bridges == [12800, 0]
        bench.device.run(CLOCK_HZ // 50)
        assert bench.bridges == [0, 0]


@needs_arduino
def test_the_arduino_example_counts_and_reverses_through_zero(tmp_path):
    with closing(AvrChip(arduino_example("Motor", tmp_path), 0.01, [(b"D", 2)])) as chip:
        chip.drive_pins(b"D", 0x10, 0)  # the stop switch is closed
        parser, changes = FrameParser(), chip.watch_port_d()

        def after(*messages, shaft=0):
            chip.receive(b"".join(map(encode, messages)))
            return parser.feed(chip.sample((), [shaft]))

        def pins():
            return chip.compare_values[0], bool(changes()[-1][1] & 0x80)

        assert after(Query(7))[0][:3] == (7, 1, 1)
        assert after(MOTOR._replace(period_ns=10**7, watchdog=400))[0].result == 0
        after(Forces(1, 0, 2, (12800, -6400)), Arm(SESSION, ARM_KEY, 2), shaft=1)
        assert pins() == (100, False)
        states = [pins()]
        for _ in range(2000):
            chip.run(100)
            states += [pins()] * (pins() != states[-1])
        assert (states[:2], states[-1], (50, False) in states) == ([(100, False), (0, False)], (50, True), False)
        readings = [message for step in range(350) for message in after(shaft=-200 * step)]
        assert isinstance(readings[-1], Reading)
        assert (readings[-1].state, readings[-1].codes, pins()[0]) == (State.ARMED, (2**16 - 69_800, 0, -2), 0)
