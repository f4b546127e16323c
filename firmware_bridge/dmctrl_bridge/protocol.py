"""The wire protocol, defined once: its constants, and each message's fields in order.

After a change, `python -m dmctrl_bridge.c_header` writes the firmware's header from it.

Integers are little-endian. A tuple field comes last and takes the rest of the frame. Forces and readings
travel as signed codes, where FULL_SCALE stands for an actuator's `full_scale` or a sensor's `range`. An encoder's
reading is its count.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple, TypeAlias

from dmctrl.channels import converter

U8: TypeAlias = Annotated[int, "B"]
U16: TypeAlias = Annotated[int, "H"]
I16: TypeAlias = Annotated[int, "h"]
U32: TypeAlias = Annotated[int, "I"]
U8s: TypeAlias = Annotated[tuple[int, ...], "*B"]
U16s: TypeAlias = Annotated[tuple[int, ...], "*H"]
I16s: TypeAlias = Annotated[tuple[int, ...], "*h"]

VERSION = 1
MAX_BODY = 120  # bytes before COBS: type, fields and CRC
MAX_ACTUATORS = 8
MAX_SENSORS = 16
FULL_SCALE = converter.FULL_SCALE
NO_SLEW_LIMIT = 0xFFFF
ARM_KEY = 0x41524D21
FLAG_LATE = 0x01  # the newest command came after its first period began
FLAG_WAITING = 0x02  # armed, with zero output, until the trigger makes a sample number 0
ENCODER = 0x8000  # added to a sensor's channel in Configure: it is that quadrature encoder
BRIDGE = 0x8000  # added to an actuator's: it is the H-bridge of that number, driven by PWM and a direction pin
NO_CRYSTAL_MARK = b" (no crystal)"  # in the name in Info, where the clock is an oscillator that may be 1 % off
SIMULATOR_MARK = b" (dmctrl sim)"  # ends the name in Info, where the device drives dmctrl's simulated plant


class State(IntEnum):
    UNCONFIGURED = 0  # as booted; sends no samples
    READY = 1  # configured, and may be armed once
    ARMED = 2  # the only state with output
    STOPPED = 3  # disarmed or faulted; only a new session leads back to READY


class DeviceFault(IntEnum):
    NONE = 0
    WATCHDOG = 1
    EMERGENCY_STOP = 2
    OVERRUN = 3  # the device missed a tick of its own clock
    SENSOR_STUCK = 4  # at either end of its range for longer than the watchdog time
    ENCODER = 5  # an edge was missed, so the count is off
    ARITHMETIC = 6  # a result of the loaded controller was not finite, or overflowed


class Trigger(IntEnum):
    """What starts the run. A condition counts only once the trigger is primed: see Arm."""

    NONE = 0  # the next sample
    PIN = 1
    ABOVE = 2  # a sensor's code is above the threshold
    BELOW = 3


class Result(IntEnum):
    OK = 0
    WRONG_STATE = 1
    WRONG_SESSION = 2
    BAD_CHANNELS = 3
    BAD_PERIOD = 4
    BAD_LIMITS = 5
    NOT_LOADED = 6
    STOP_IS_OPEN = 7  # the emergency stop
    OVERLOAD = 8  # it cannot read so many sensors in so short a period
    BAD_DESIGN = 9  # the loaded bytes are no controller for this session, or leave no room for its variables


class Arithmetic(IntEnum):
    """In which a device runs a loaded controller."""

    FIXED = 1
    FLOAT = 2


class Hello(NamedTuple):
    """Asks for Info. Allowed in any state, and changes nothing."""

    version: U8
    nonce: U16


class Configure(NamedTuple):
    """Starts a session: clears the window, the counters and a latched fault. Refused while armed."""

    session: U32
    period_ns: U32
    watchdog: U16  # samples
    actuators: U8
    sensors: U8
    channels: U16s  # channel, limit and slew (codes a period) of each actuator; then each sensor's channel


class Arm(NamedTuple):
    """The sample at which the trigger fires has index 0.

    Noise or a bouncing contact must not fire it, so it is first primed by `priming` clear samples running: the pin
    is high, or the sensor is at `clear` or on its far side from the threshold.
    """

    session: U32
    key: U32
    loaded: U8  # the device refuses unless it holds forces for this many periods from 0
    trigger: U8 = Trigger.NONE
    sensor: U8 = 0  # its place in the Configure message
    threshold: I16 = 0
    clear: I16 = 0
    priming: U16 = 1


class Disarm(NamedTuple):
    """Zeroes the outputs at once. Always obeyed."""

    session: U32  # only echoed


class Forces(NamedTuple):
    """A command. It overwrites the periods that it covers, unless a newer one has come. It has no reply."""

    sequence: U16
    first: U32
    moves: U8
    codes: I16s  # moves x actuators


class Probe(NamedTuple):
    """Stands in for a command, to measure the delay. Asks for Echo, and changes nothing."""

    sample: U32
    padding: U8s


class Query(NamedTuple):
    """Asks for Abilities, and changes nothing. A device that has none may drop it."""

    session: U32  # only echoed


class Load(NamedTuple):
    """A piece of a controller's design. Asks for Loaded."""

    session: U32
    offset: U32
    design: U8s


class Engage(NamedTuple):
    """Once armed, the device is to close the loop itself, with the design that it holds."""

    session: U32
    length: U32
    checksum: U32  # CRC-32, as zlib's


class Permit(NamedTuple):
    """Takes the place of Forces for an engaged device. It bounds the outputs until a newer one comes."""

    sample: U32  # that the host has seen
    codes: I16s  # the lowest and the highest, for each actuator


class Info(NamedTuple):
    """Every later version of the protocol keeps this message as it is, so that any host can name the mismatch."""

    version: U8
    nonce: U16
    state: U8
    fault: U8
    actuators: U8
    sensors: U8
    window: U8  # periods
    output_limit: U16  # codes
    min_period_ns: U32
    max_period_ns: U32
    name: U8s


class Abilities(NamedTuple):
    """What a device has beyond its Info."""

    session: U32
    encoders: U8
    bridges: U8
    later: U8s = ()  # ControlAbilities or nothing; then room for more, which a host ignores


class ControlAbilities(NamedTuple):
    """What a device that can run a controller adds to its Abilities."""

    arithmetic: U8
    room: U32  # bytes, for a design and its variables
    operation_ns: U16  # a multiplication and an addition, in a loop
    work_ns: U32  # that a period takes besides
    work_per_sensor_ns: U32


class Loaded(NamedTuple):
    session: U32  # the Load's
    held: U32  # bytes


class Reply(NamedTuple):
    """The answer to Configure, Arm, Disarm and Engage."""

    request: U8
    session: U32
    result: U8


class Echo(NamedTuple):
    sample: U32  # the Probe's
    now: U32  # the next period to begin


class Reading(NamedTuple):
    """A sample. Its counters wrap."""

    sample: U32
    state: U8
    fault: U8
    flags: U8
    underruns: U16
    late_commands: U8
    bad_frames: U8
    codes: I16s  # each sensor; then each actuator's output in the period just ended; then each encoder's high word


HostMessage: TypeAlias = Hello | Configure | Arm | Disarm | Forces | Probe | Query | Load | Engage | Permit
Message: TypeAlias = HostMessage | Info | Reply | Reading | Echo | Abilities | Loaded

TYPE_CODES: dict[type[Message], int] = {
    Hello: 0x01,
    Configure: 0x02,
    Arm: 0x03,
    Disarm: 0x04,
    Forces: 0x05,
    Probe: 0x06,
    Query: 0x07,
    Load: 0x08,
    Engage: 0x09,
    Permit: 0x0A,
    Info: 0x81,
    Reply: 0x82,
    Reading: 0x83,
    Echo: 0x84,
    Abilities: 0x85,
    Loaded: 0x86,
}


def ahead(value: int, reference: int, bits: int) -> int:
    """How far a counter of `bits` bits is ahead of `reference`, allowing for wrapping; negative if behind."""
    half = 1 << bits - 1
    return (value - reference + half) % (2 * half) - half
