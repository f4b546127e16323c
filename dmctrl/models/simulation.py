"""What a simulation asks of a model: the simulated rig, and a gradient."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.mechanics.structure import Description, Structure
from dmctrl.models.options import Disturbance, Initial
from dmctrl.models.records import Start


class SimulatorRequest(NamedTuple):
    description: Any  # with `sim.parameters`
    actuators: Sequence[Any]  # the ports, with the loads' last
    sensors: Sequence[Any]
    initial: Initial
    initial_key: Key
    from_rest: bool
    steps_per_period: int
    substeps: int
    refine: int | None
    is_converged: bool  # feedback from sensors will act, so it should be the rig that the model stands for
    least_modes: int


class SimulatedModel(NamedTuple):
    """It is stepped from a description, or else sampled exactly from a linear structure."""

    equations: Description | Structure
    steps: int  # in a period
    motion: Array  # its state at sample 0
    rest_energy: float  # J
    change_of: Callable[[Disturbance, Key], Array]  # in its position and velocity
    varied: Callable[[Any], Description | Structure]  # `equations` for a description with other parameters
    restriction: Any = None  # a matrix from its coordinates to the model's, if they differ


class AdjointMotion(NamedTuple):
    """A simulation, and a cost's derivatives along it."""

    values: dict[str, float]  # as `Model.values` lists them
    description: Any
    structure: Any
    start: Start
    blocks: Iterable[tuple[Array, Array, Array]]  # of steps: their windows, multipliers and times
    by_motion: Array  # by the start's
    by_target: Array | None  # by `plan.target` at each step from the first
