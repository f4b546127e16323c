"""The controller that a host loads into the virtual device, as dm_on_board.c holds it."""

import zlib
from collections.abc import Sequence

from dmctrl.control.on_board.capacity import FIXED, Capacity
from dmctrl.control.on_board.fixed_kernel import FixedDesign, FixedKernel
from dmctrl.control.on_board.float_kernel import FloatDesign, FloatKernel
from dmctrl_bridge.protocol import Engage, Result


class LoadedController:
    def __init__(self, capacity: Capacity, actuators: int, sensors: int) -> None:
        self._capacity, self._channels = capacity, (actuators, sensors)
        self.design = bytearray()
        self._kernel: FixedKernel | FloatKernel | None = None
        self._wanted, self._bounds = [0] * actuators, [0, 0] * actuators

    @property
    def is_engaged(self) -> bool:
        return self._kernel is not None

    def load(self, offset: int, piece: Sequence[int]) -> None:
        if not self.is_engaged and offset == len(self.design) <= self._capacity.room - len(piece):
            self.design += bytes(piece)

    def engage(self, message: Engage) -> Result:
        if (message.length, message.checksum) != (len(self.design), zlib.crc32(self.design)):
            return Result.NOT_LOADED
        design = (FixedDesign if self._capacity.arithmetic == FIXED else FloatDesign).unpacked(bytes(self.design))
        if design is None or (design.actuators, design.sensors) != self._channels:
            return Result.BAD_DESIGN
        if not self._capacity.holds(design.needs):
            return Result.BAD_DESIGN
        self._kernel = design.start()
        return Result.OK

    def takes(self, bounds: Sequence[int]) -> bool:
        return len(bounds) == len(self._bounds) and all(map(int.__le__, bounds[::2], bounds[1::2]))

    def permit(self, bounds: Sequence[int]) -> None:
        self._bounds = list(bounds)

    @property
    def codes(self) -> list[int]:
        """For the period that begins."""
        triples = zip(self._bounds[::2], self._wanted, self._bounds[1::2], strict=True)
        return [min(max(lowest, wanted), highest) for lowest, wanted, highest in triples]

    def compute(self, readings: Sequence[int], outputs: Sequence[int]) -> bool:
        assert self._kernel is not None
        wanted = self._kernel.step(readings, outputs)
        self._wanted = wanted or self._wanted
        return wanted is not None
