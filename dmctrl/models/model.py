"""A kind of model: it builds a System, and says what a place and a pose mean."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import starmap
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from typing_extensions import Self

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.channels.load_cell import actuator_under
from dmctrl.channels.naming import check_unplaced
from dmctrl.channels.options import Actuator, Load, Mounted, MountedT, Sensor
from dmctrl.channels.response import Response, Responses
from dmctrl.channels.transducer import LOADS
from dmctrl.core.errors import InputError, did_you_mean
from dmctrl.core.source import Key
from dmctrl.core.types import Array, Progress
from dmctrl.core.values import ByName
from dmctrl.mechanics.continuum import EXACT_STEPS
from dmctrl.mechanics.derivation import Derived
from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
from dmctrl.mechanics.reduction import Reduction, reduce, restepped
from dmctrl.models.model_set import ModelSet
from dmctrl.models.options import INITIAL, PARAMETERS, Disturbance, Initial, Limit
from dmctrl.models.records import Context, ModelFindings, Participation, Scale, Start, Statics, Turn
from dmctrl.models.simulation import AdjointMotion, SimulatedModel, SimulatorRequest
from dmctrl.systems.limits import StateLimits
from dmctrl.systems.modes import BATCHES, Modes
from dmctrl.systems.system import System

_NUDGE = 1e-5  # of a parameter, for a central difference of the coefficients that it gives


class Model(ABC):
    """With its channels in place. The defaults are for small motion about rest, under the midpoint rule.

    A `description` or a `structure` that is passed in is this model's own, or one with other values.
    """

    Options: ClassVar[Any]  # the `model` section's
    noun: ClassVar[str]
    keys: ClassVar[set[str]]  # those of PARTICULAR_KEYS that it takes
    has_large_motion: ClassVar[bool] = False  # its linearisation at rest says nothing of the way there
    size_key: ClassVar[Key] = ("model",)  # what to blame if it is too large

    def __init__(self, options: Any, context: Context) -> None:
        self.options, self.context, self.source, self.warnings = options, context, context.source, list[str]()
        self.limits: Mapping[str, Limit] = {}  # its own, which the rig's of the same name replace
        self.description = self._describe()
        self.actuators = {name: self.in_its_unit(keys, ("actuators", name)) for name, keys in context.actuators.items()}
        self.loads = {name: self.in_its_unit(keys, ("loads", name)) for name, keys in context.loads.items()}
        self.sensors = {name: self.in_its_unit(keys, ("sensors", name)) for name, keys in context.sensors.items()}
        self.actuator_ports = [self.port(keys, ("actuators", name)) for name, keys in self.actuators.items()]
        self.sensor_ports = [self.port(keys, ("sensors", name)) for name, keys in self.sensors.items()]
        self.load_ports = [self.port(keys, ("loads", name)) for name, keys in self.loads.items()]
        self.structure = self._build()
        self.start = self.start_of(context.initial, self.description, self.structure, INITIAL)

    # The equations.

    @classmethod
    def implied_parameters(cls, options: Any) -> Collection[str]:
        """Those that it may read though no expression in the file names them."""
        return options.parameters

    @abstractmethod
    def _describe(self) -> Any:
        """Its Description."""

    def _build(self) -> Any:
        return self.built(self.description, ("model",), self.sensor_ports)

    def built(self, description: Any, key: Key, sensors: Sequence[Any] = ()) -> Any:
        """A Structure. `key` is to blame if there is none."""
        with self.source.blaming(*key):
            return description.build(self.actuator_ports, sensors)

    def with_loads(self) -> Self:
        """They follow the actuators as inputs."""
        loaded = copy(self)
        loaded.actuator_ports = [*self.actuator_ports, *self.load_ports]
        loaded.structure = loaded.built(self.description, ("loads",), self.sensor_ports)
        return loaded

    def smoothed(self) -> Self:
        """What the planner searches on, which needs derivatives. It is the model itself, unless something sticks."""
        return self

    @property
    def values(self) -> dict[str, float]:
        """By key, those that can be fitted. A gradient has this order."""
        return {f"model.parameters.{name}": value for name, value in self.description.parameters.items()}

    def _parameters(self, values: Mapping[str, float]) -> dict[str, float]:
        nominal = self.description.parameters
        return {name: values.get(f"model.parameters.{name}", value) for name, value in nominal.items()}

    def with_values(self, values: Mapping[str, float]) -> Any:
        """The description with those in place of some of its `values`."""
        return replace(self.description, parameters=self._parameters(values))

    def check_parameters(self, parameters: Mapping[str, float], key: Key) -> None:
        """Other values for some."""
        for name in parameters.keys() - (known := self.description.parameters.keys()):
            raise self.source.error((*key, name), f"the model has no such parameter. {did_you_mean(name, known)}")

    def nudged(self, values: Mapping[str, float], key: str) -> tuple[list[Any], float]:
        """Descriptions with that value a little higher and a little lower, and the difference."""
        value = values[key]
        nudge = _NUDGE * (abs(value) or 0.1)
        sides = value + nudge, value - nudge * (value != 0)  # many a zero may not turn negative
        return [self.with_values({**values, key: side}) for side in sides], sides[0] - sides[1]

    @abstractmethod
    def gradient(self, adjoint: AdjointMotion) -> Array:
        """By its `values`."""

    # Places and poses.

    def in_its_unit(self, channel: MountedT, key: Key) -> MountedT:
        """With the `kind` that gives its unit."""
        if isinstance(channel, Sensor) and channel.load is not None:
            if (load := self.loads.get(channel.load)) is None:
                hint = did_you_mean(channel.load, self.loads) if self.loads else "Add it under 'loads'."
                raise self.source.error((*key, "load"), f"the rig states no such load. {hint}")
            if channel.kind in LOADS and load.kind == "base":
                raise self.source.error((*key, "kind"), "a base load is an acceleration. Remove this.")
            return channel.model_copy(update={"kind": load.kind})
        if isinstance(channel, Load) and channel.kind == "road" and channel.tyre is None:
            raise self.source.error((*key, "kind"), "a road lies under a tyre. Name one as 'tyre', or choose 'base'.")
        is_unplaced = not channel.reads_motion if isinstance(channel, Sensor) else channel.kind == "base"
        return channel if is_unplaced else self._in_its_unit(channel, key)

    def _in_its_unit(self, channel: MountedT, key: Key) -> MountedT:
        """For one that has a place."""
        return channel.model_copy(update={"kind": "displacement"}) if channel.kind == "encoder" else channel

    def port(self, channel: Mounted, key: Key) -> Any:
        """A Terminal, as its description's `build` takes it. `key` ends with the channel's name."""
        if isinstance(channel, Sensor) and channel.load is not None:
            check_unplaced(channel, "a sensor on a load", self.source, key)
            return self._unplaced_port("load")._replace(load=channel.load)
        if isinstance(channel, Sensor) and not channel.reads_motion:
            name = actuator_under(channel, self.actuators, self.source, key)
            return self._unplaced_port("force")._replace(load=f"actuators.{name}")
        if not isinstance(channel, Load):
            return self._placed_port(channel, key)._replace(drag=channel.transducer.drag())
        if channel.kind != "base":
            return self._placed_port(channel, key)._replace(load=key[-1])
        check_unplaced(channel, "a base load", self.source, key, {"field", "direction"})
        return self._unplaced_port("base")._replace(load=key[-1], along=self._base_direction(channel, key))

    def responses(self, actuators: Mapping[str, Actuator], sensors: Mapping[str, Sensor]) -> Responses:
        """Of its own channels, or of the same with other values."""

        def sensing(name: str, sensor: Sensor) -> Response:
            if sensor.reads_motion or sensor.load is not None:
                return sensor.filters._replace(differences=self._differences(sensor))
            under = actuator_under(self.sensors[name], self.actuators, self.source, ("sensors", name))
            return sensor.filters._replace(force_of=(list(actuators).index(under), actuators[under].transducer.scale()))

        driving = (keys.filters._replace(two_port=keys.transducer.two_port()) for keys in actuators.values())
        return Responses(tuple(driving), tuple(starmap(sensing, sensors.items())))

    def _differences(self, sensor: Sensor) -> int:
        """As a Response has it."""
        return 0

    @abstractmethod
    def _placed_port(self, channel: Mounted, key: Key) -> Any: ...

    @abstractmethod
    def _unplaced_port(self, kind: str) -> Any:
        """One with no weight on any coordinate."""

    @abstractmethod
    def _base_direction(self, load: Load, key: Key) -> dict[str, float]:
        """As a Terminal's `along`."""

    @abstractmethod
    def port_as_json(self, port: Any) -> dict[str, Any]: ...

    def movable_range(self, port: Any) -> tuple[float, float] | None:
        """Of a port that can slide along a line, the ends of its `at`."""
        return None

    @abstractmethod
    def start_of(self, initial: Initial, description: Any, structure: Any, key: Key) -> Start: ...

    @abstractmethod
    def change_of(self, disturbance: Disturbance, description: Any, key: Key) -> Array:
        """In position, and then in velocity."""

    @property
    @abstractmethod
    def typical_blow(self) -> ByName:
        """A disturbance's `velocity` that rings its lowest modes. Its size is arbitrary."""

    @abstractmethod
    def target_levels(self, target: ByName, count: int) -> Array:
        """The coordinates at so many steps."""

    @abstractmethod
    def state_limits(self, limits: Mapping[str, Limit], system: System) -> StateLimits: ...

    @property
    @abstractmethod
    def coordinate_names(self) -> list[str]: ...

    @property
    def coordinate_units(self) -> Array:
        """Of each coordinate, what counts as a metre."""
        return np.ones(len(self.coordinate_names))

    def independent_coordinates(self, near: Array) -> dict[int, str]:
        """Those that fix a pose near the coordinates `near`, each with a name that has {} for a rate's suffix."""
        return {place: f"{name}{{}}" for place, name in enumerate(self.coordinate_names)}

    def independent_rates(self, near: Array) -> dict[int, str]:
        """Likewise, those whose rates fix the velocity there."""
        return self.independent_coordinates(near)

    # What is drawn and stored.

    def shown(self, q: Array) -> Array:
        """Coordinates (in the last axis) to what plans and logs hold as U."""
        return q

    def geometry(self) -> dict[str, Any]:
        """What U means, as JSON: the nodes along `x` and `y`, or the `coordinates` and perhaps a `sketch`."""
        return {"coordinates": self.coordinate_names}

    @property
    def values_per_step(self) -> int:
        return 4 * len(self.coordinate_names)

    def stored(self, q: Array, blocks: Iterable[tuple[Array, Array]]) -> dict[str, Any]:
        """Its own fields of a Trajectory. `blocks` of steps have their windows and times."""
        return {"U": q, "meta": self.geometry()}

    def simulated_otherwise(self, steps: int, progress: Progress) -> dict[str, Any] | None:
        """All of a Trajectory's fields, if its options ask for another method than its System's."""
        return None

    def findings(self, participation: Participation, warnings: list[str]) -> ModelFindings:
        return {"equation": None, "largest_stable_step": None, "better_positions": {"actuators": {}, "sensors": {}}}

    def check_span(self, seconds: float) -> None:  # noqa: B027
        """Raises InputError unless all that it prescribes in time lasts so long."""

    def settle_warnings(self, settle_step: int) -> list[str]:
        return []

    def derivation(self) -> Derived:
        raise self.unsuited("a derivation", "fields on a grid")

    def port_hamiltonian(self, form: str, meta: dict[str, Any]) -> PortHamiltonian:
        raise self.unsuited("a port-Hamiltonian form", "fields on a grid")

    def unsuited(self, job: str, need: str, fix: str = "") -> InputError:
        return InputError(f"{self.source.name}: {job} needs {need}, and this model is {self.noun}. {fix}".rstrip())

    # Small motion.

    @cached_property
    def modes(self) -> Modes:
        """The lowest ten."""
        with self.source.blaming(*self.size_key):
            return self.modes_of(self.structure)

    def modes_of(self, structure: Any) -> Modes:
        return structure.vibration.modes(BATCHES[0])

    @property
    def omega(self) -> float:
        """The fundamental's (rad/s). Zero for a model with no stiffness."""
        return self.modes.fundamental

    @abstractmethod
    def damping_ratios(self, structure: Any, modes: Modes) -> list[float | None]: ...

    @abstractmethod
    def scale(self, omega: float) -> Scale: ...

    @abstractmethod
    def participation(self, port: Any) -> Array:
        """Its modal controllability or observability: what it gets of each mode, from 0 to about 1."""

    @property
    def has_modal_form(self) -> bool:
        """So that it can be cut down to its lowest modes, and be tuned."""
        return self.structure.vibration.has_real_modes

    def reduction(self, count: int) -> Reduction | None:
        with self.source.blaming(*self.size_key):
            return reduce(self.structure, count) if self.has_modal_form else None

    # Large motion.

    @property
    def bends(self) -> bool:
        """It also vibrates as it moves, at frequencies far above the motion's."""
        return False

    @property
    def bending_omega(self) -> float:
        """The lowest of those (rad/s), or zero."""
        return 0.0

    @property
    def rests_on_contacts(self) -> bool:
        return False

    @property
    def carried_sensors(self) -> list[int]:
        """The places of those that read a prescribed motion."""
        return []

    def linearisation_warnings(self) -> list[str]:
        return []

    @property
    def toppling_sensors(self) -> list[int]:
        """The places of those that read an angle whose stiffness at the held pose is negative."""
        return []

    def turns(self, system: ChannelDynamics, limits: StateLimits) -> list[Turn]:
        """Of the angles that wrap."""
        return []

    def still_at(self, readings: Array) -> Array:
        """The structure's state at rest, as the sensors show it. What they leave open stays near the held pose."""
        return self.structure.linearised_at

    # The rig that it stands for.

    @property
    def is_damped(self) -> bool:
        return bool(self.structure.damping_matrix.count_nonzero())

    def most_real_modes(self, is_nonlinear: bool) -> int:
        return len(self.coordinate_names)

    def real_model_set(self, responses: Responses, hold: int, count: int, is_nonlinear: bool) -> ModelSet:
        """Its lowest `count` modes, sampled exactly every `hold` steps, and linearised unless `is_nonlinear`."""
        if is_nonlinear or (reduction := self.reduction(count)) is None:
            return ModelSet(self.structure, responses, hold, None)
        exact = restepped(reduction.structure, hold * self.description.step_s / EXACT_STEPS)
        return ModelSet(self.structure, responses, EXACT_STEPS, reduction._replace(structure=exact))

    def statics(self, is_real: bool) -> Statics:
        return Statics(self.structure.vibration, self.structure.ports, sparse.eye_array(len(self.coordinate_names)))

    @abstractmethod
    def simulated(self, request: SimulatorRequest) -> SimulatedModel: ...

    def stepped(self, request: SimulatorRequest, substeps: int) -> SimulatedModel:
        """In its own coordinates, at that fraction of its step."""
        description = request.description
        structure = self.structure if description is self.description else self.built(description, PARAMETERS)
        motion = self.start_of(request.initial, description, structure, request.initial_key).motion

        def varied(other: Any) -> Any:
            other = replace(other, step_s=other.step_s / substeps)
            self.check_drift(structure, self.built(other, PARAMETERS), motion)
            return other

        return SimulatedModel(
            replace(description, step_s=description.step_s / substeps) if substeps > 1 else description,
            request.steps_per_period * substeps,
            # The rest of what moves far may be upright, or need a force.
            structure.rest_or_zero if request.from_rest and not self.has_large_motion else motion,
            structure.rest_energy,
            lambda disturbance, key: self.change_of(disturbance, description, key),
            varied,
        )

    def check_drift(self, first: Any, later: Any, motion: Array) -> None:  # noqa: B027
        """Whether the structure `first` can turn into `later` in a run from the state `motion`. Raises InputError."""
