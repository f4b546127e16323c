"""What a controller is given, and what it answers."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from dmctrl.types import Array


class ControllerError(Exception):
    """A controller cannot go on. The loop makes a fault of it."""


class Measurement(NamedTuple):
    """Sample `index`, taken at the instant that the hold of period `index` begins."""

    index: int  # type: ignore[assignment]
    sensors: Array | None  # m; None if the sample was lost
    applied: Array  # N, really applied in the period just ended
    pending: Array  # delay x actuators (N): already sent for the periods from `index` on
    true_state: Array | None = None  # from a simulator in lockstep only

    @property
    def last_force(self) -> Array:
        """The one that the answer's first force follows."""
        return self.pending[-1] if len(self.pending) else self.applied


class Controller(ABC):
    """Subclass this and write `update`. Limits, fallback and guards are the loop's work."""

    feedback = True  # its forces are sent a few periods at a time. Otherwise they go far ahead
    regulates = True  # its feedback is meant to reduce an error, so growth or a wrong sign is a fault
    estimate: Array | None = None  # of the state, for whoever watches the run

    @abstractmethod
    def update(self, measurement: Measurement) -> Array | None:
        """Forces (periods x actuators, N) from period `index + delay` on, or None if the solve failed."""

    def observe(self, measurement: Measurement) -> None:  # noqa: B027
        """Called instead of `update` for a sample that was lost, or overtaken by a newer one."""

    def opening(self) -> Array | None:
        """Forces from period 0 on, sent before arming. None means zeros."""
        return None

    def expected(self, index: int) -> Array | float:
        """What the sensors read at sample `index` if all goes to plan."""
        return 0.0

    def adopt(self, law: Any) -> None:
        """Between two ticks, take up what another process has designed."""
        raise NotImplementedError
