"""The C core beside the Python device: two implementations, given the same bytes, must send the same bytes."""

import json
import random
import struct
import subprocess
import zlib
from binascii import crc_hqx
from contextlib import closing
from pathlib import Path

import numpy as np
from cobs import cobs

from board_designs import random_fixed, random_float
from devices import (
    INPUTS,
    PERIOD_NS,
    SANITIZERS,
    SESSION,
    STM32,
    UNO,
    WATCHDOG,
    HostBench,
    PythonBench,
    build_host,
    configure,
)
from dmctrl_bridge import c_header
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.loading import PIECE_BYTES
from dmctrl_bridge.protocol import (
    ARM_KEY,
    BRIDGE,
    ENCODER,
    Arm,
    Configure,
    DeviceFault,
    Disarm,
    Echo,
    Engage,
    Forces,
    Hello,
    Info,
    Load,
    Permit,
    Probe,
    Query,
    Result,
    State,
)
from dmctrl_bridge.targets import SOURCES
from toolchains import needs_gcc


def comparable(messages):
    return [message[:8] if isinstance(message, Info) else message for message in messages]


class Pair:
    def __init__(self, program, capacity=UNO):
        self.c, self.python = HostBench(program), PythonBench(capacity)

    def close(self):
        self.c.close()

    def do(self, action, *arguments):
        """What both answered. Only Info's name and periods may differ."""
        sent_by_c, sent_by_python = (getattr(device, action)(*arguments) or b"" for device in (self.c, self.python))
        answers = FrameParser().feed(sent_by_c)
        if sent_by_c != sent_by_python:
            assert comparable(answers) == comparable(FrameParser().feed(sent_by_python))
        assert (self.c.outputs, self.c.bridges) == (self.python.outputs, self.python.bridges)
        assert self.c.amplifiers == (self.python.device.state == State.ARMED)
        return answers


def spoiled(generator, frames):
    """Random bytes, a mutated frame, or random fields under a valid CRC."""
    chance = generator.random

    def below(end, start=0):  # several times as quick as randrange
        return start + int(chance() * (end - start))

    if (kind := chance()) < 0.2:
        return generator.randbytes(below(40 if kind < 0.19 else 300, start=1))
    if kind < 0.35:
        body = bytes([(2, 3, 3, 5, 5, 8, 9, 10, 0x83, below(256, start=7))[below(10)]]) + generator.randbytes(below(20))
        return b"\0" + cobs.encode(body + struct.pack("<H", crc_hqx(body, 0xFFFF))) + b"\0"
    frame = frames[below(len(frames))]
    while True:
        at, mutant = below(len(frame) - 1, start=1), bytearray(frame)
        if kind < 0.6:
            mutant[at] ^= 1 << below(8)
        else:
            mutant[at : at + below(4)] = generator.randbytes(below(4))
        if frame[:-1] + b"\0" not in mutant + b"\0":  # it must not hold the whole frame still
            return bytes(mutant)


@needs_gcc
def test_a_million_random_and_mutated_frames(tmp_path):
    generator = random.Random(0)
    frames = [encode(message) for message in (Arm(SESSION, ARM_KEY, 0), configure(32767, session=78), Hello(1, 1))]
    frames += [encode(Forces(30000, first, 3, (32767, -32768, 32767))) for first in (0, 1000)]
    peak = 0
    with closing(Pair(build_host(tmp_path, "-O1", *SANITIZERS))) as pair:
        pair.do("write", encode(configure()._replace(watchdog=60000)))
        for batch in range(4000):
            if batch == 2000:
                assert (pair.python.device.state, peak) == (State.READY, 0)
                pair.do("write", encode(Arm(SESSION, ARM_KEY, 0)))
            probes = range(25)
            data = b"".join(
                b"".join(spoiled(generator, frames) for _ in range(10)) + encode(Probe(number, ())) for number in probes
            )
            if batch >= 2000:
                data += encode(Forces(batch, batch - 2000, 1, (generator.randint(-32768, 32767),)))
            echoes = [message.sample for message in pair.do("write", data) if isinstance(message, Echo)]
            assert echoes == list(probes)  # each parser read every whole frame that followed junk
            pair.do("tick", INPUTS)
            peak = max(peak, *map(abs, pair.c.outputs))
        assert (pair.python.device.state, peak) == (State.ARMED, 960)


def plausible_message(generator, device):
    """Mostly right for the device's present state, and otherwise just wrong."""

    def usually(right, *wrong):
        return right if generator.random() < 0.93 else generator.choice(wrong)

    def code():
        return generator.choice([generator.randint(-32768, 32767), generator.randint(-200, 200), 32767, -32768])

    kind, session = generator.random(), device.session or 0
    if kind < 0.07:
        channels = generator.sample([0, 1], generator.choice([0, 1, 1, 1, 2]))
        sensors = [usually(generator.randrange(6), 6, 256) for _ in range(usually(generator.randrange(4), 7, 17))]
        for encoder in generator.sample([0, 1], generator.randrange(3)):
            sensors.insert(generator.randint(0, len(sensors)), ENCODER + usually(encoder, 0, 2, 256))
        words = []
        for channel in channels:
            limit = usually(generator.randint(64, 32767), 0, 63, 127, 32768)
            words += [
                usually(channel, 0, 2) + generator.choice([0, BRIDGE]),
                limit,
                usually(generator.choice([10, 900, 65535]), 0),
            ]
        counts = usually(len(channels), 3, 200), len(sensors)
        new = usually(generator.getrandbits(32), session)
        return Configure(new, usually(PERIOD_NS, 7), usually(5, 0), *counts, (*words, *sensors))
    if kind < 0.17:
        start = generator.choice([0, 0, 1, 2, 3, 4]), generator.randrange(3), code(), code(), generator.randrange(3)
        return Arm(usually(session, 1), usually(ARM_KEY, 0), usually(0, 1, 200), *start)
    if kind < 0.2:
        return generator.choice([Disarm(1), Hello(1, 2), Probe(3, (4,)), Query(5), Echo(1, 2)])
    moves = generator.randrange(6)
    first = (generator.choice([0, device.index]) + usually(generator.randint(-3, 3), 60, 64, 2**31, 2**31 - 1)) % 2**32
    codes = tuple(code() for _ in range(moves * generator.choice([0, 1, 1, 1, 2])))
    return Forces(generator.getrandbits(16), first, moves, codes)


def random_sessions(pair, steps):
    generator, driven, shafts = random.Random(1), [0, 0], [0, 0]
    for _ in range(steps):
        if (kind := generator.random()) < 0.7:
            data = encode(plausible_message(generator, pair.python.device))
            pair.do("write", data if kind < 0.69 else spoiled(generator, [data]) + b"\x09" * 130 * (kind > 0.695))
        elif kind < 0.96:
            inputs = [generator.choice([64 * generator.randint(-510, 510), 32767, -32767]) for _ in range(6)]
            shafts = [shaft + generator.choice([0, 0, 1, -1, -150, 201] * 5 + [32767, -32767]) for shaft in shafts]
            pair.do("tick", inputs, shafts)
            driven = [driven[0] + any(pair.c.outputs), driven[1] + any(pair.c.bridges)]
        else:
            pair.do("pins", generator.random() < 0.1, generator.random() < 0.5)
    return driven


@needs_gcc
def test_random_sessions_agree(tmp_path):
    with closing(Pair(build_host(tmp_path, "-O1", *SANITIZERS))) as pair:
        by_outputs, by_bridges = random_sessions(pair, 60_000)
    assert (by_outputs + by_bridges > 500, by_outputs > 200, by_bridges > 200) == (True, True, True)


def loading(generator, session, design):
    """Its pieces, with repeats, gaps and another session's among them; then Engage, which may be just wrong."""
    for offset in range(0, len(design), PIECE_BYTES):
        piece = Load(session, offset, tuple(design[offset : offset + PIECE_BYTES]))
        yield from [piece._replace(session=0), piece._replace(offset=offset + 1), piece, piece][
            generator.randrange(3) :
        ]
    engage = Engage(session, len(design), zlib.crc32(design))
    yield generator.choice([engage._replace(checksum=1), engage._replace(length=1), engage._replace(session=0), engage])
    yield engage


def sessions_on_board(pair, count):
    """Random designs in fixed point, some spoiled and some unstable. It returns how each session ended."""
    generator, numbers, ends = random.Random(2), np.random.default_rng(2), []
    for session in range(1, count):
        actuators, sensors = generator.randint(1, 2), generator.randint(1, 3)
        design = random_fixed(numbers, generator.choice([0, 1, 4, 8, 13, 15]), actuators, sensors)
        design.rows[:, -1] = numbers.integers(generator.choice([0, 4, 10]), 17, len(design.rows))
        data = bytearray(design.packed())
        if generator.random() < 0.3:
            data[generator.choice([generator.randrange(4), generator.randrange(len(data)), -1])] ^= 0x80
        words = [word for channel in range(actuators) for word in (channel, 30000, generator.choice([900, 65535]))]
        words += [ENCODER if generator.random() < 0.05 else 0, *range(1, sensors)]
        opening = Disarm(0), Configure(session, PERIOD_NS, 5, actuators, sensors, tuple(words))
        for message in (*opening, *loading(generator, session, bytes(data)), Query(1), Arm(session, ARM_KEY, 0)):
            pair.do("write", encode(message))
        driven = False
        for sample in range(25):
            pair.do("tick", [64 * generator.randint(-510, 510) for _ in range(6)])
            bounds = [code for _ in range(actuators) for code in sorted(generator.sample(range(-32768, 32768), 2))]
            right = Permit(sample, tuple(bounds))
            wrong = right._replace(codes=right.codes[::-1]), right._replace(codes=right.codes[1:])
            stale = Permit((sample + generator.randint(-7, 2)) % 2**32, right.codes)
            others = Forces(sample, sample + 1, 0, ()), Load(session, len(data), (1,)), Engage(session, 0, 0)
            pair.do("write", encode(generator.choice([right] * 9 + [*wrong, stale, stale, *others])))
            driven |= any(pair.c.outputs)
        ends.append((driven, pair.python.device.fault))
    return ends


@needs_gcc
def test_random_sessions_on_board_agree_to_the_bit(tmp_path):
    with closing(Pair(build_host(tmp_path, "-O1", *SANITIZERS))) as pair:
        ends = sessions_on_board(pair, 500)
    assert ends.count((True, DeviceFault.NONE)) > 50
    assert sum(fault == DeviceFault.ARITHMETIC for _, fault in ends) > 20


@needs_gcc
def test_random_and_spoiled_designs_in_floating_point_are_taken_alike_and_give_the_same_forces(tmp_path):
    generator, numbers, results, differences = random.Random(3), np.random.default_rng(3), [], []
    small = STM32._replace(room=3000)
    with closing(Pair(build_host(tmp_path, "-O1", *SANITIZERS, capacity=small), small)) as pair:
        for session in range(1, 400):
            states, actuators, sensors, periods = (generator.randint(1, most) for most in (6, 2, 3, 12))
            design = random_float(numbers, states, actuators, sensors, periods, generator.choice([0, 1, 3, 40]), 3)
            data, is_spoiled = bytearray(design.packed()), generator.random() < 0.5
            if is_spoiled:  # in the header, or in the indices
                data[generator.randrange(-2 * design.sizes.entries - 8, 8)] ^= 1 << generator.randrange(8)
            words = (*(word for channel in range(actuators) for word in (channel, 32767, 65535)), *range(sensors))
            opening = Disarm(0), Configure(session, PERIOD_NS, 50, actuators, sensors, words)
            for message in (*opening, *loading(generator, session, bytes(data))):
                answers = pair.do("write", encode(message))
            results.append(answers[0].result)
            pair.do("write", encode(Arm(session, ARM_KEY, 0)))
            for sample in range(6):
                inputs = [64 * generator.randint(-510, 510) for _ in range(6)]
                for bench in (pair.c, pair.python):
                    bench.tick(inputs)
                    bench.send(Permit(sample, (-32767, 32767) * actuators))
                differences.append(np.abs(np.subtract(pair.c.outputs, pair.python.outputs)).max())
    assert min(map(results.count, (Result.OK, Result.BAD_DESIGN, Result.NOT_LOADED))) > 5
    assert max(differences) <= 64  # round-off may tip an output over to its next level
    assert np.mean(differences) < 1


def miss_a_tick(bench):
    for message in (Disarm(0), configure(session=5), Forces(1, 0, 3, (512,) * 3), Arm(5, ARM_KEY, 3)):
        bench.send(message)
    bench.tick(INPUTS)
    assert bench.outputs == [0, 512]
    (reading,) = FrameParser().feed(bench.tick(INPUTS, ticks=2))
    assert (reading.fault, bench.outputs, bench.amplifiers) == (DeviceFault.OVERRUN, [0, 0], False)


def miss_an_edge(bench):
    counting = configure(session=4)._replace(channels=(BRIDGE + 1, 1000, 65535, ENCODER))
    for message in (Disarm(0), counting, Forces(1, 0, 3, (-512,) * 3), Arm(4, ARM_KEY, 3)):
        bench.send(message)
    bench.tick(INPUTS)
    assert bench.bridges == [0, -512]
    bench.tick(INPUTS, (2, 0))
    assert (bench.bridges, bench.amplifiers, bench.reading().fault) == ([0, 0], False, DeviceFault.ENCODER)


def stick_a_sensor(pair):
    for message in (Disarm(0), configure(session=6), Arm(6, ARM_KEY, 0)):
        pair.do("write", encode(message))
    for period in range(WATCHDOG + 1):
        pair.do("write", encode(Forces(period + 1, period, 1, (512,))))
        pair.do("tick", [32767] * 6)
    assert pair.python.device.fault == DeviceFault.SENSOR_STUCK


@needs_gcc
def test_every_line_of_the_core_runs_and_a_missed_tick_is_a_fault(tmp_path):
    with closing(Pair(build_host(tmp_path, "--coverage"))) as pair:
        random_sessions(pair, 6000)
        pair.do("pins")
        sessions_on_board(pair, 100)
        stick_a_sensor(pair)
        miss_a_tick(pair.c)
        miss_an_edge(pair.c)
        crowded = configure()._replace(period_ns=500_000, actuators=0, sensors=3, channels=(0, 1, 2))
        assert pair.c.send(crowded).result == Result.OVERLOAD
    reports = subprocess.check_output(["gcov", "--json-format", "--stdout", *tmp_path.glob("*.gcda")], text=True)
    ran = {}
    for source in (file for report in reports.splitlines() for file in json.loads(report)["files"]):
        for line in source["lines"] if Path(source["file"]).parent in (SOURCES / "core", SOURCES / "on_board") else ():
            place = Path(source["file"]).name, line["line_number"]
            ran[place] = ran.get(place, False) or line["count"] > 0
    sources = {source.name for source in SOURCES.glob("core/*")} - {"dm_protocol.h", "dm_on_board.h", "dm_session.h"}
    assert {name for name, _ in ran} == sources | {"dm_on_board.c", "dm_fixed.c", "dm_fixed_kernel.c"}
    assert [place for place, yes in ran.items() if not yes] == []


@needs_gcc
def test_a_board_with_more_outputs_than_the_core_has_room_for_offers_fewer(tmp_path):
    with closing(HostBench(build_host(tmp_path, "-DDM_ACTUATOR_ROOM=1", capacity=None))) as bench:
        assert (bench.send(Query(1)).later, bench.send(Engage(0, 0, 0))) == ((), None)
        assert bench.send(Hello(1, 1)).actuators == 1
        both = configure()._replace(actuators=2, channels=(0, 64, 1, 1, 64, 1, 2))
        assert bench.send(both).result == Result.BAD_CHANNELS


def test_the_c_header_is_that_of_the_protocol():
    assert c_header.HEADER.read_text() == c_header.render()
