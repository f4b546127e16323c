"""What a controller is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from dmctrl.channels.signal import Signal
from dmctrl.core.types import Array

if TYPE_CHECKING:
    from dmctrl.control.core.core import Core

NO_ESTIMATES: Mapping[str, float] = {}
LARGEST_WINDOW = 256  # periods: at least as many as any device can hold


class ControllerError(Exception):
    """A controller cannot go on. The loop makes a fault of it."""


@dataclass(slots=True, eq=False)
class Measurement:
    """What a controller's `update` is given: one sample, taken at the instant that a period's hold begins.

    - `index`: the sample's number, and that period's, from 0.
    - `sensors`: one reading each, in the sensor's unit. In `observe` it is None if the sample was lost.
    - `applied`: one force each (N), as the device really applied it in the period just ended.
    - `pending`: `control.delay` x actuators (N), the forces already sent for the periods from `index` on.
    - `true_state`: the simulated plant's in lockstep, else None. Its layout may change in any release.
    """

    index: int
    sensors: Array | None
    applied: Array
    pending: Array
    true_state: Array | None = None
    is_probed: bool = False  # the monitor is testing the feedback, which must then act on all that it sees
    held: Array | None = None  # steady forces that will be added to the answer; the limits are on the sum
    is_overridden: bool = False  # an operator lets through only a share of the answer, or none

    @property
    def last_force(self) -> Array:
        """The forces (N) that the answer's first ones follow."""
        return self.pending[-1] if len(self.pending) else self.applied


class Command(NamedTuple):
    first: int  # the period of the first row
    forces: Array  # periods x actuators (N)


class Controller(ABC):
    """Subclass this and write `update`. Limits, fallback and guards are the loop's work."""

    feedback = True  # its forces are sent a few periods at a time. Otherwise they go far ahead
    regulates = True  # its feedback is meant to reduce an error, so feeding the motion is a fault
    estimate: Array | None = None  # of the state, for whoever watches the run

    @property
    def estimates(self) -> Mapping[str, float]:
        """Of the parameters that it adapts to, by name. It is another object whenever one of them has changed."""
        return NO_ESTIMATES

    @property
    def references(self) -> Mapping[str, Signal]:
        """What each sensor that has one is to read, from sample 0 on."""
        return {}

    @abstractmethod
    def update(self, measurement: Measurement) -> Array | None:
        """Forces (periods x actuators, N) from period `index + delay` on, or None if the solve failed."""

    def observe(self, measurement: Measurement) -> None:  # noqa: B027
        """Called instead of `update` for a sample that was lost, or is too old for its forces to be on time."""

    def after_command(self, measurement: Measurement) -> None:  # noqa: B027
        """The loop has sent its answer to this sample, so there is time for work that can wait.

        Other callers leave it out, so `update` and `observe` must first catch up with that work.
        """

    def compiled_core(self) -> "Core | None":
        """Its own, if that can make whole commands. Of a sample that the core answers, it gets only `after_command`."""
        return None

    def opening(self) -> Array | None:
        """Forces from period 0 on, sent before arming. None means zeros."""
        return None

    def expected(self, index: int) -> Array | float:
        """What the sensors read at sample `index` if all goes to plan."""
        return 0.0

    def feedforward(self, first: int, count: int) -> Array | None:
        """Its forces for those periods if all goes to plan. None if it has no plan and holds no force."""
        return None

    def adopt(self, law: Any) -> None:
        """Between two ticks, take up what another process has designed."""
        raise NotImplementedError

    def set_aside(self, is_aside: bool) -> None:  # noqa: B027
        """While it is, the rig gets other forces than its answers, which says nothing of its feedback."""


class Wrapper(Controller):
    """It passes everything on to another controller."""

    def __init__(self, inner: Controller) -> None:
        self._inner = inner

    @property
    def estimates(self) -> Mapping[str, float]:
        return self._inner.estimates

    @property
    def references(self) -> Mapping[str, Signal]:
        return self._inner.references

    def update(self, measurement: Measurement) -> Array | None:
        forces = self._inner.update(measurement)
        self.estimate = self._inner.estimate
        return forces

    def observe(self, measurement: Measurement) -> None:
        self._inner.observe(measurement)

    def after_command(self, measurement: Measurement) -> None:
        self._inner.after_command(measurement)

    def opening(self) -> Array | None:
        return self._inner.opening()

    def expected(self, index: int) -> Array | float:
        return self._inner.expected(index)

    def feedforward(self, first: int, count: int) -> Array | None:
        return self._inner.feedforward(first, count)

    def adopt(self, law: Any) -> None:
        self._inner.adopt(law)
