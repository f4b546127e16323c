"""The host's end of a device, whether that is a board, a simulator or a user's own."""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from dmctrl.control.controller import Command
from dmctrl.core.types import Array, Progress, no_progress

if TYPE_CHECKING:  # the simulator's process needs no SciPy
    from dmctrl.control.core.core import Core

BRIEF_MOVES = 2  # in a command that the next follows at once; whole ones back to back would flood a small board


class Fault(Exception):
    """Something that ends a run. `reason` is one word for programs; the message gives cause and recovery."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Strike(NamedTuple):
    """An order to a simulated rig."""

    strength: float  # from 0 to 1
    hertz: float = 0.0  # it is shaken at this, until a strength of zero. With none, it is plucked once


class Sample(NamedTuple):
    index: int  # type: ignore[assignment]
    sensors: Array  # m
    at_range: tuple[bool, ...]  # which sensors read their full range
    applied: Array  # N, really applied in the period just ended
    underruns: int  # periods with no force to apply, since arming
    late_commands: int  # commands that came after their first period began, since arming
    late: bool  # the newest command was one of those
    fault: Fault | None = None  # why the device is no longer armed
    true_state: Array | None = None  # from a simulator in lockstep only
    excitation: Array = np.zeros(0)  # what the driven loads were given in the period just ended


class LinkTiming(NamedTuple):
    """In periods."""

    delay: int  # the least with which commands are on time, also for a burst's oldest sample
    transit: int  # that a burst's newest sample needs
    stride: int  # from one answered sample to the next; over 1 if the controller cannot keep up
    has_bursts: bool


class Responder(Protocol):
    """With it, a link answers a plain sample as its bytes come in. The loop then sees that sample like any other."""

    timing: tuple[int, int] | None  # of its answer since `read`: when that began, by `perf_counter_ns`, and its compute

    def read(self, index: int, row: int) -> list[Sample]:
        """As the link's. If sample `index` comes alone, the core ticks with that `row`, and its command is sent."""

    def answer(self, sample: Sample, row: int, moves: int) -> bool:
        """The same for a sample that is already decoded, sending so many moves. False if the core made no command."""


class SampleStream(Protocol):
    """The part of a link that the loop uses."""

    @property
    def window(self) -> int:
        """How many periods the device can hold. Known once open."""

    @property
    def moves_per_command(self) -> int:
        """How many periods' forces the link carries each period."""

    def read(self) -> list[Sample]:
        """Wait for news, and return the samples that have come, oldest first. Raises Fault."""

    def write(self, command: Command) -> Command:
        """Send as much of `command` as one period carries, and return that part. Raises Fault."""

    def responder(self, core: "Core", trips: Array) -> Responder | None:
        """It leaves alone a sample with a sensor at its range, or past its level in `trips`."""


class Link(SampleStream, Protocol):
    port_name: str
    is_simulator: bool  # as the device says, once open
    cautions: list[str]  # likewise

    @property
    def findings(self) -> dict[str, Any]:
        """For the run's summary: `bad_frames`, `least_delay`, `delay` and `sensor_zeros`."""

    def open(self) -> None:
        """Connect and shake hands. The outputs stay at zero. Raises InputError."""

    def measure_timing(self, compute_s: float) -> LinkTiming: ...

    def read_sensors(self) -> Array:
        """Before arming."""

    def set_delay(self, delay: int) -> None:
        """Before arming. The device does not know the delay, so its session goes on."""

    def catch_up(self) -> None:
        """After the port was left unread, which may have cut frames short: drop all that came meanwhile."""

    def idle(self) -> None:
        """Wait briefly, unarmed, and drop what the device has sent. Raises Fault."""

    def arm(self, opening: Array, waiting: Progress = no_progress) -> None:
        """Load the forces from period 0 on, and return once the trigger, if any, has made sample 0. Raises Fault.

        `waiting` is called every period until then, and may raise.
        """

    def strike(self, order: Strike) -> None:
        """Only the simulator's own link passes it on."""

    def disarm(self) -> list[Sample] | None:
        """Zero the outputs. Returns the last samples, or None if the device did not confirm it."""

    def close(self) -> None:
        """Let go of the port. Safe in any state, and more than once."""
