"""What the loop needs from a device, whether it is a board or a simulator."""

from typing import Any, NamedTuple, Protocol

from dmctrl.core.types import Array, Progress, no_progress

BRIEF_MOVES = 2  # in a command that the next follows at once; whole ones back to back would flood a small board


class Fault(Exception):
    """Something that ends a run. `reason` is one word for programs; the message gives cause and recovery."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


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


class Command(NamedTuple):
    first: int  # the period of the first row
    forces: Array  # periods x actuators (N)


class Link(Protocol):
    """The part of a device that the loop uses."""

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


class Hardware(Link, Protocol):
    @property
    def findings(self) -> dict[str, Any]:
        """For the run's summary: `bad_frames`, `least_delay`, `delay` and `sensor_zeros`."""

    def open(self) -> None:
        """Connect and shake hands. The outputs stay at zero. Raises InputError."""

    def idle(self) -> None:
        """Wait briefly, unarmed, and drop what the device has sent. Raises Fault."""

    def arm(self, opening: Array, waiting: Progress = no_progress) -> None:
        """Load the forces from period 0 on, and return once the trigger, if any, has made sample 0. Raises Fault.

        `waiting` is called every period until then, and may raise.
        """

    def disarm(self) -> list[Sample] | None:
        """Zero the outputs. Returns the last samples, or None if the device did not confirm it."""

    def close(self) -> None:
        """Let go of the port. Safe in any state, and more than once."""
