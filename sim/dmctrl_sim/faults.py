"""Faults to inject between the host and the device, and into the rig."""

import math
import random
from typing import NamedTuple

_LONGEST_FRAME = 1024


class FrameFaults(NamedTuple):
    """The chance of each, for every frame in either direction."""

    drop: float = 0.0
    corrupt: float = 0.0
    duplicate: float = 0.0
    delay: float = 0.0
    delay_periods: int = 1


class Faults(NamedTuple):
    """Times are sample numbers; infinity is never."""

    frames: FrameFaults = FrameFaults()
    stall: tuple[float, float] = (math.inf, math.inf)  # from, until
    unplug: float = math.inf
    reboot: float = math.inf
    emergency_stop: float = math.inf
    stuck_sensor: tuple[float, int] = (math.inf, 0)  # from, and its place among the sensors
    reversed_actuator: tuple[float, int] = (math.inf, 0)
    batch: float = 0.0  # periods from one burst of the device's bytes to the next


class UsbBridge:
    """It holds the device's bytes until its timer runs out, and then hands them over in one burst."""

    def __init__(self, batch: float) -> None:
        self._batch, self._until_burst, self._held = batch, batch, b""

    def carry(self, data: bytes) -> bytes:
        """Of bytes that are sent between two samples."""
        if self._batch <= 1:
            return data
        self._held += data
        return b""

    def carry_sample(self, data: bytes) -> bytes:
        """A burst that is due within this period goes with its sample."""
        if self._batch <= 1:
            return data
        self._held += data
        self._until_burst -= 1
        if self._until_burst > 1e-9:
            return b""
        self._until_burst += self._batch
        burst, self._held = self._held, b""
        return burst


class FaultyWire:
    """One direction of the line. What happens to a frame depends on the seed, not on how its bytes were cut."""

    def __init__(self, faults: FrameFaults, seed: str) -> None:
        self._faults, self._random = faults, random.Random(seed)
        self._partial = b""
        self._period = 0
        self._in_transit: list[tuple[int, bytes]] = []  # each frame, after the period in which it is due
        self.stalled = False
        self._is_sound = not any(faults[:4])

    def next_period(self) -> None:
        self._period += 1

    def carry(self, data: bytes) -> bytes:
        """What comes out at the far end now."""
        if self._is_sound and not (self.stalled or self._in_transit or self._partial) and data[-1:] in b"\0":
            return data
        *frames, rest = (self._partial + data).split(b"\0")
        self._partial = rest[:_LONGEST_FRAME]
        for frame in filter(None, frames):
            self._send(bytearray(b"\0" + frame + b"\0"))
        if self.stalled:
            return b""
        arrived = b"".join(frame for due, frame in self._in_transit if due <= self._period)
        self._in_transit = [(due, frame) for due, frame in self._in_transit if due > self._period]
        return arrived

    def _send(self, frame: bytearray) -> None:
        faults, chance = self._faults, self._random.random
        if chance() < faults.drop:
            return
        if chance() < faults.corrupt:
            frame[1 + int(chance() * (len(frame) - 2))] ^= 1 << int(chance() * 8)
        for _ in range(2 if chance() < faults.duplicate else 1):
            late = faults.delay_periods if chance() < faults.delay else 0
            self._in_transit.append((self._period + late, bytes(frame)))
