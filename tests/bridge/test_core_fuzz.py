"""The C core beside the Python device: two implementations, given the same bytes, must send the same bytes."""

import json
import random
import struct
import subprocess
from binascii import crc_hqx
from contextlib import closing
from pathlib import Path

from cobs import cobs

from devices import INPUTS, PERIOD_NS, SANITIZERS, SESSION, WATCHDOG, HostBench, PythonBench, build_host, configure
from dmctrl_bridge import c_header
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import (
    ARM_KEY,
    BRIDGE,
    ENCODER,
    Arm,
    Configure,
    DeviceFault,
    Disarm,
    Echo,
    Forces,
    Hello,
    Info,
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
    def __init__(self, program):
        self.c, self.python = HostBench(program), PythonBench()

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
        body = bytes([(2, 3, 3, 5, 5, 0x83, below(256, start=7))[below(7)]]) + generator.randbytes(below(20))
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
        stick_a_sensor(pair)
        miss_a_tick(pair.c)
        miss_an_edge(pair.c)
        crowded = configure()._replace(period_ns=500_000, actuators=0, sensors=3, channels=(0, 1, 2))
        assert pair.c.send(crowded).result == Result.OVERLOAD
    reports = subprocess.check_output(["gcov", "--json-format", "--stdout", *tmp_path.glob("*.gcda")], text=True)
    ran = {}
    for source in (file for report in reports.splitlines() for file in json.loads(report)["files"]):
        for line in source["lines"] if Path(source["file"]).parent == SOURCES / "core" else ():
            place = Path(source["file"]).name, line["line_number"]
            ran[place] = ran.get(place, False) or line["count"] > 0
    assert {name for name, _ in ran} == {source.name for source in SOURCES.glob("core/*")} - {"dm_protocol.h"}
    assert [place for place, yes in ran.items() if not yes] == []


@needs_gcc
def test_a_board_with_more_outputs_than_the_core_has_room_for_offers_fewer(tmp_path):
    with closing(HostBench(build_host(tmp_path, "-DDM_ACTUATOR_ROOM=1"))) as bench:
        assert bench.send(Hello(1, 1)).actuators == 1
        both = configure()._replace(actuators=2, channels=(0, 64, 1, 1, 64, 1, 2))
        assert bench.send(both).result == Result.BAD_CHANNELS


def test_the_c_header_is_that_of_the_protocol():
    assert c_header.HEADER.read_text() == c_header.render()
