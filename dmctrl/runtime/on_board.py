"""A run in which the device closes the loop.

The host's loop is the usual one, around a copy of the device's controller. So the guards, the monitor and the log
work as ever. But the link sends none of that copy's forces: only the bounds that the monitor sets on them.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from dmctrl.channels.converter import Converter
from dmctrl.control.on_board.capacity import Capacity
from dmctrl.core.types import Array
from dmctrl.runtime.link import Link, LinkTiming

if TYPE_CHECKING:
    from dmctrl.runtime.job import Job

Bounds: TypeAlias = Callable[[], tuple[Array, Array]]  # the lowest and the highest forces, as of now


class OnBoard(NamedTuple):
    design: bytes
    bounds: Bounds
    # The same job for the board that is really there, its sensors as they are zeroed, and the link's round trip.
    refit: Callable[[Capacity, Sequence[Converter], int], "Job"]


class BoardLink(Link, Protocol):
    capacity: Capacity  # once open

    @property
    def sensors(self) -> Sequence[Converter]: ...

    def load(self, design: bytes, bounds: Bounds) -> None:
        """Before arming. Raises InputError."""


def refitted(job: "Job", link: BoardLink, timing: LinkTiming) -> "Job":
    assert job.on_board is not None
    if 2 * timing.delay > job.watchdog:
        raise job.plant.source.error(
            "link.watchdog",
            f"the round trip to {link.port_name} takes {timing.delay} periods, and the watchdog waits only "
            f"{job.watchdog}. Raise it to {2 * (timing.delay + 1) * job.plant.period:.3g} s or more.",
        )
    return job.on_board.refit(link.capacity, link.sensors, max(timing.delay + timing.has_bursts, 1))
