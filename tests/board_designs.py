"""Seeded random designs, and loading one into a test bench."""

import zlib

import numpy as np

from dmctrl.control.on_board.fixed_kernel import FRACTION, FixedDesign
from dmctrl.control.on_board.float_kernel import FloatDesign, Sizes
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.loading import PIECE_BYTES
from dmctrl_bridge.protocol import ARM_KEY, Arm, Configure, Engage, Load, Permit, Reply


def load(bench, session, design):
    """The result of Engage."""
    for offset in range(0, len(design), PIECE_BYTES):
        bench.send(Load(session, offset, tuple(design[offset : offset + PIECE_BYTES])))
    sent = bench.write(encode(Engage(session, len(design), zlib.crc32(design))))
    return next(message.result for message in FrameParser().feed(sent) if isinstance(message, Reply))


def fixed_gain(gain=-2, growth=-1):
    """For one sensor and one actuator. Its state takes `growth` times itself and the reading, and is not an output."""
    rows = [[growth << FRACTION, 1 << FRACTION, 0, 0, 0], [0, gain, 0, 0, 0]]
    return FixedDesign(1, 1, 1, np.array(rows, np.int16))


def float_gain(gain=-2, growth=-1):
    """The same, but that its estimate is `growth` + 1 times the last, plus the reading, and is the output's too."""
    tables = {"per_code": [1e-3, 1e-3], "at_zero": [0, 0], "transition": [1 + growth], "counts": [1], "columns": [0]}
    tables |= {"output": [0, 0], "correction": [1], "by_present": [gain, 0, 0], "feedforward": [0], "unit": [1]}
    return FloatDesign.rounded(Sizes(1, 1, 1, 1, 0, 1), tables)


def random_fixed(random, states, actuators, sensors):
    """Stable, with every shift that takes long."""
    width = states + sensors + actuators + 1
    rows = random.integers(-50_000 // width, 50_000 // width, (states + actuators, width + 1))
    rows[:, -1] = 15
    rows[:states, -1] = 23
    return FixedDesign(states, actuators, sensors, rows.astype(np.int16))


def random_float(random, states, actuators, sensors, periods, passes, reach=1.0):
    """With a dense observer. Under readings at full scale its free moves are about `reach` times their limits."""
    size, columns = periods * actuators, states + actuators + 1
    root = random.standard_normal((size, 2 * size)) / (2 * size) ** 0.5
    hessian = root @ root.T
    tables = {
        "per_code": np.full(sensors + actuators, 2.0**-15),
        "at_zero": np.zeros(sensors + actuators),
        "transition": 0.3 * random.standard_normal(states * columns) / columns**0.5,
        "counts": [columns] * states,
        "columns": np.tile(np.arange(columns), states),
        "output": 0.1 * random.standard_normal((sensors, states + 1)) / states**0.5,
        "correction": random.standard_normal((sensors, states)) / sensors**0.5,
        "by_present": reach * random.standard_normal((columns, size)) / states**0.5,
        "feedforward": np.zeros((actuators, states)),
        "unit": np.full(actuators, 0.5),
        "limit": np.ones(actuators),
        "change": np.full(actuators, 1.5),
        "hessian": hessian,
        "inverse": np.linalg.inv(hessian),
    }
    return FloatDesign.rounded(Sizes(states, actuators, sensors, periods, passes, states * columns), tables)


def worst_ticks(bench, design, busy, period_ns, ticks, random):
    """What `busy`, a count of the chip's work, rises by in each period under random readings, and the last Reading."""
    words = [word for channel in range(design.actuators) for word in (channel, 28000, 65535)]
    bench.send(Configure(1, period_ns, 100, design.actuators, design.sensors, (*words, *range(design.sensors))))
    assert load(bench, 1, design.packed()) == 0
    bench.send(Arm(1, ARM_KEY, 0))
    bench.tick([0] * 6)  # it may end a Reading that is half sent
    counts, parser = [], FrameParser()
    for _ in range(ticks):
        reading = parser.feed(bench.tick(random.integers(-32000, 32000, 6).tolist()))[-1]
        bench.device.receive(encode(Permit(reading.sample, (-32767, 32767) * design.actuators)))
        counts.append(busy())
    return np.diff(counts), reading
