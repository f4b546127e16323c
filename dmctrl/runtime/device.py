"""A user's own converters, such as a DAQ card, in place of a board."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from dmctrl.core.registry import Registry


class Device(ABC):
    """Converters that Python can call, such as a DAQ card. Pass an instance as `port=`, or `register` the class.

    A value is a fraction of full scale, from -1 to 1, and a list is by `channel`. So the rig's calibration, limits,
    trigger and guards all apply. Whatever ends a run, zeros are written and it is closed. If `read` or the
    controller hangs, another thread writes zeros within `link.watchdog`. But if the process is killed or `write` hangs,
    only a watchdog in the hardware can zero the outputs.
    """

    def __init__(self, address: str = "") -> None:
        """For the port "NAME:ADDRESS", where the class is registered as NAME."""
        self.address = address

    @abstractmethod
    def open(self, period: float, outputs: int, inputs: int) -> None:
        """Start sampling every `period` seconds, with so many channels and the outputs at zero."""

    @abstractmethod
    def read(self) -> Sequence[float]:
        """Wait for the next sample, and return the inputs. If several are waiting, return the newest."""

    @abstractmethod
    def write(self, outputs: Sequence[float]) -> None:
        """Set the outputs now, and hold them."""

    def counts(self) -> Sequence[int]:
        """Its encoders' counts at the sample that was last read, by `channel`. They may wrap at 32 bits."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Let go of the hardware."""


DEVICES = Registry[type[Device]]()
