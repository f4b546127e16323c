"""A channel's codes on the wire."""

from collections.abc import Sequence
from typing import NamedTuple

FULL_SCALE = 32767


class Converter(NamedTuple):
    """One channel of a device: value = per_code * code + at_zero, in N or m."""

    channel: int
    per_code: float
    at_zero: float
    bits: int
    is_encoder: bool = False  # its code is a count, with no end
    is_bridge: bool = False  # an output of PWM and a direction

    @property
    def quantum(self) -> int:
        """Codes from one of the converter's levels to the next."""
        return 1 << 16 - self.bits

    @property
    def top(self) -> int:
        """The code of its highest level."""
        return FULL_SCALE + 1 - self.quantum

    @property
    def step(self) -> float:
        """From one of its levels to the next, in the channel's unit."""
        return abs(self.per_code) * self.quantum

    @property
    def span(self) -> float:
        """From its middle to its highest level, likewise."""
        return abs(self.per_code) * self.top


def quanta_by_channel(converters: Sequence[Converter]) -> list[int]:
    """One for each of a device's channels, up to the highest that is used. Encoders have channels of their own."""
    quanta = {converter.channel: converter.quantum for converter in converters if not converter.is_encoder}
    return [quanta.get(channel, 1) for channel in range(max(quanta, default=-1) + 1)]


def encoder_channels(converters: Sequence[Converter]) -> int:
    """How many a device needs."""
    return max((converter.channel + 1 for converter in converters if converter.is_encoder), default=0)


def bridge_channels(converters: Sequence[Converter]) -> int:
    return max((converter.channel + 1 for converter in converters if converter.is_bridge), default=0)
