"""The three implementations of the device behind one test bench.

Each has two 10-bit outputs, six inputs, two 9-bit H-bridges and two encoders, and the Uno's room for a controller.
"""

import struct
import subprocess
import zipfile

from dmctrl.core.native import warning_flags
from dmctrl_bridge.firmware import build_firmware
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.images import flash_bytes
from dmctrl_bridge.protocol import NO_SLEW_LIMIT, Configure
from dmctrl_bridge.targets import SOURCES, TARGETS
from dmctrl_bridge.toolchain import core_sources
from dmctrl_sim.avr_chip import ENCODER_PINS, AvrChip, firmware
from dmctrl_sim.built import flash_of
from dmctrl_sim.device import VirtualDevice
from dmctrl_sim.stm32_chip import Stm32Chip
from toolchains import ARDUINO_HARDWARE

PERIOD_NS, SESSION, WATCHDOG, STEP = 200_000_000, 77, 10, 64
BRIDGE_STEP = 128
INPUTS = (640, -1280, 1920, 0, 64, -64)
UNO, STM32 = TARGETS["uno"].capacity, TARGETS["stm32f405"].capacity
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def configure(limit=1000, slew=NO_SLEW_LIMIT, session=SESSION):
    """One actuator on channel 1, and one sensor on channel 2."""
    return Configure(session, PERIOD_NS, WATCHDOG, 1, 1, (1, limit, slew, 2))


def build_host(folder, *flags, capacity=UNO):
    program = folder / "host"
    board = SOURCES / "boards/host/board.c"
    subprocess.run(
        ["gcc", *warning_flags(), "-g", *flags, *core_sources(capacity), board, "-o", program], check=True, cwd=folder
    )
    return program


def arduino_example(name, folder):
    """The flash of an Uno, built with no warning from the library."""
    with zipfile.ZipFile(build_firmware("arduino", folder / "Dmctrl.zip")) as library:
        library.extractall(folder / "libraries")
    (folder / "build").mkdir()
    places = ["-hardware", ARDUINO_HARDWARE, "-hardware", "/usr/share/arduino-builder", "-tools", "/usr/bin"]
    places += ["-libraries", folder / "libraries", "-build-path", folder / "build"]
    options = ["-fqbn", "arduino:avr:uno", "-warnings", "all"]
    options += ["-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"]  # Debian's core needs it
    sketch = folder / f"libraries/Dmctrl/examples/{name}/{name}.ino"
    done = subprocess.run(["arduino-builder", "-compile", *places, *options, sketch], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not [line for line in done.stderr.splitlines() if "warning" in line and "Dmctrl" in line]
    return flash_bytes((folder / f"build/{name}.ino.hex").read_bytes())


class Bench:
    """`write` and `tick` return the bytes that the device sends. `amplifiers` is None where there is no such pin."""

    amplifiers = None

    def send(self, message):
        return next(iter(FrameParser().feed(self.write(encode(message)))), None)

    def reading(self, inputs=INPUTS, shafts=(0, 0)):
        return next(iter(FrameParser().feed(self.tick(inputs, shafts))), None)

    def close(self):
        self.device.close()

    @property
    def outputs(self):
        return self.device.outputs

    @property
    def bridges(self):
        return self.device.bridges


class PythonBench(Bench):
    def __init__(self, capacity=UNO):
        self.device = VirtualDevice([STEP, STEP], 6, PERIOD_NS, 2, [BRIDGE_STEP, BRIDGE_STEP], capacity)

    def write(self, data):
        return self.device.receive(data)

    def pins(self, stop=False, trigger=False):
        self.device.set_pins(stop, trigger)

    def tick(self, inputs, shafts=(0, 0)):
        data = self.device.sample(inputs, shafts)
        self.device.begin_hold()
        return data


class HostBench(Bench):
    outputs = bridges = None

    def __init__(self, program):
        self._process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pins()

    def _exchange(self, ticks, inputs, shafts, data):
        counters = (shaft % 2**16 for shaft in shafts)
        self._process.stdin.write(struct.pack("<3B6h3H", ticks, *self._pins, *inputs, *counters, len(data)) + data)
        self._process.stdin.flush()
        self.amplifiers, *codes, count = struct.unpack("<?4hH", self._process.stdout.read(11))
        self.outputs, self.bridges = codes[:2], codes[2:]
        return self._process.stdout.read(count)

    def write(self, data):
        return self._exchange(0, INPUTS, (0, 0), data)

    def pins(self, stop=False, trigger=False):
        self._pins = stop, trigger
        self.write(b"")

    def tick(self, inputs, shafts=(0, 0), ticks=1):
        return self._exchange(ticks, inputs, shafts, b"")

    def close(self):
        self._process.communicate()
        assert self._process.returncode == 0  # a sanitizer's finding ends it


class AvrBench(Bench):
    """The period is long, so that what a test sends between two ticks fits between them."""

    def __init__(self):
        self.device = AvrChip(firmware(1_000_000), PERIOD_NS / 1e9, ENCODER_PINS)
        self.pins()

    def write(self, data):
        self.device.receive(data)
        return self.device.run(300 * len(data) + 30_000)

    def pins(self, stop=False, trigger=False):
        self.device.set_pins(stop, trigger)
        self.device.run(9000)  # the firmware looks at least every 500 us

    def tick(self, inputs, shafts=(0, 0)):
        return self.device.sample(inputs, shafts)

    @property
    def amplifiers(self):
        on = self.device.amplifiers_are_on
        assert on or self.device.compare_values == [511, 511]  # the PWM is at zero too, not merely ignored
        return on


class Stm32Bench(Bench):
    """Its converters have 12 bits."""

    def __init__(self, period_s=PERIOD_NS / 1e9, **oscillators):
        self.device = Stm32Chip(flash_of("stm32f405", 1_000_000), period_s, 1_000_000, **oscillators)
        self.pins()

    def write(self, data):
        self.device.receive(data)
        return self.device.run(1e-5 * len(data) + 1e-3)

    def pins(self, stop=False, trigger=False):
        self.device.set_pins(stop, trigger)
        self.device.run(5e-4)

    def tick(self, inputs, shafts=(0, 0)):
        return self.device.sample(inputs, shafts)
