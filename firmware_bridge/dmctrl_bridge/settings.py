"""What the host knows about a device's channels and its line, and what that line can carry."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dmctrl.channels.converter import Converter
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl_bridge.frames import BITS_PER_BYTE, MAX_FRAME, frame_size
from dmctrl_bridge.protocol import BRIDGE, ENCODER, FULL_SCALE, NO_SLEW_LIMIT, Configure, Forces, Reading, Trigger

if TYPE_CHECKING:  # the simulator's process needs no SciPy
    from dmctrl.systems.limits import ForceLimits

_FEWEST_MOVES, _MOST_MOVES = 2, 16
# Commands grow to the first share of the line; the link is refused if the shortest needs more than the second.
# Every byte also costs a small board time: see docs/hardware.md.
_USUAL_LOAD, _HIGHEST_LOAD = 0.45, 0.9
_DELAY_SHARE = 0.6
_BAUD_RATES = (9600, 19200, 57600, 115200, 250000, 500000, 1000000)  # those that every board of ours can keep


class Calibration:
    """Codes to values and back, for a row of converters."""

    def __init__(self, converters: Sequence[Converter]) -> None:
        self.per_code = np.array([converter.per_code for converter in converters])
        self.at_zero = np.array([converter.at_zero for converter in converters])
        self._lines = [(converter.per_code, converter.at_zero) for converter in converters]

    def shift(self, by: Array) -> None:
        self.at_zero = self.at_zero + by
        self._lines = list(zip(self.per_code.tolist(), self.at_zero.tolist(), strict=True))

    def values(self, codes: Iterable[float]) -> Array:
        """Of one row. For so few numbers, plain arithmetic is quicker than numpy's."""
        return np.array([per_code * code + zero for (per_code, zero), code in zip(self._lines, codes, strict=True)])

    def codes(self, values: Array) -> Array:
        """Not yet rounded or clipped."""
        return (values - self.at_zero) / self.per_code


class Budget(NamedTuple):
    moves: int  # periods' forces in a command
    command_bytes: int
    sample_bytes: int
    line_bytes: float  # what the line carries in a period, each way


def link_budget(actuators: int, sensors: int, period_s: float, baud: int, delay: int) -> Budget:
    """An encoder counts as two `sensors`."""
    line = baud * period_s / BITS_PER_BYTE
    sample = frame_size(Reading, sensors + actuators)
    needed = max(sample, frame_size(Forces, _FEWEST_MOVES * actuators))
    if needed > _HIGHEST_LOAD * line:
        least = math.ceil(needed * BITS_PER_BYTE / _HIGHEST_LOAD / period_s)
        fixes = (f"Raise link.baud to {rate}, or lengthen control.period." for rate in _BAUD_RATES if rate >= least)
        fix = next(fixes, f"Lengthen control.period, unless your board runs at {least} baud or more.")
        raise InputError(
            f"a period of {period_s:g} s needs {needed} bytes, and {baud} baud carries {line:.3g}, of which a "
            f"tenth stays spare. {fix}"
        )
    # A command must also arrive, after its sample, well within the delay.
    room = min(_USUAL_LOAD * line, MAX_FRAME, _DELAY_SHARE * delay * line - sample if delay else math.inf)
    fitting = (n for n in range(_MOST_MOVES, _FEWEST_MOVES, -1) if frame_size(Forces, n * actuators) <= room)
    moves = next(fitting, _FEWEST_MOVES)
    return Budget(moves, frame_size(Forces, moves * actuators), sample, line)


class StartCondition(NamedTuple):
    """What the armed device waits for."""

    trigger: Trigger = Trigger.NONE
    sensor: int = 0  # its place in the rig's order
    level: float = 0.0  # in the sensor's unit
    clear: float = 0.0  # the level that primes it
    priming: int = 1  # samples
    timeout_s: float = math.inf


@dataclass(frozen=True)
class LinkSettings:
    actuators: tuple[Converter, ...]
    sensors: tuple[Converter, ...]
    limits: "ForceLimits"
    period_s: float
    delay: int  # samples
    watchdog: int  # samples
    baud: int
    start: StartCondition
    feedback: bool  # whether each command must arrive within the delay
    zero_sensors: bool
    exciters: int = 0  # so many of the last `actuators` are driven loads
    excitation: Callable[[int, int], Array] | None = None  # theirs, for so many periods from one on. None means zero

    @property
    def period_ns(self) -> int:
        return round(self.period_s * 1e9)

    @property
    def encoders(self) -> list[int]:
        """Their places among the sensors."""
        return [place for place, sensor in enumerate(self.sensors) if sensor.is_encoder]

    @property
    def budget(self) -> Budget:
        words = len(self.sensors) + len(self.encoders)
        return link_budget(len(self.actuators), words, self.period_s, self.baud, self.delay)

    @property
    def limit_codes(self) -> list[int]:
        """The largest code that each limit needs, with the offset made up for. Rounded down."""
        return [
            min(math.floor((limit + abs(converter.at_zero)) / abs(converter.per_code) * (1 + 1e-12)), FULL_SCALE)
            for converter, limit in zip(self.actuators, self.limits.force, strict=True)
        ]

    def configure(self, session: int) -> Configure:
        words = []
        for converter, limit, change in zip(self.actuators, self.limit_codes, self.limits.change, strict=True):
            # Slew is rounded up: rounded down, the device would fall ever further behind a ramp at the limit.
            slew = math.ceil(min(change / abs(converter.per_code), NO_SLEW_LIMIT))
            words += [converter.channel + BRIDGE * converter.is_bridge, limit, slew]
        words += [converter.channel + ENCODER * converter.is_encoder for converter in self.sensors]
        return Configure(session, self.period_ns, self.watchdog, len(self.actuators), len(self.sensors), tuple(words))
