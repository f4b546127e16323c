"""A model as its controller meets it."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from dmctrl.channels.calibration import CalibratedSensor, force_limit
from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.channels.loading import loaded_modes
from dmctrl.channels.options import Actuator, Load, Output
from dmctrl.channels.signal import Signal, SignalContext, signal_of
from dmctrl.core.errors import InputError, quoted
from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.models.model import Model
from dmctrl.models.model_set import FULL_MODES, MOST_MODES, ModelSet
from dmctrl.models.options import Limit
from dmctrl.models.records import Participation, Scale, Turn
from dmctrl.systems.limits import ForceLimits
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.sampled import MAX_STATES

_RMS_WINDOW_S = 1.0
_NO_FORCE, _NO_SHARE = 1e-9, 1e-3


class PlantModes(NamedTuple):
    frequencies_hz: Array
    damping_ratios: list[float | None]
    shapes: Array
    growth: float


class Plant:
    """A rig's model with its actuators, sensors, loads, period and delay: `rig.plant`. Only these members are public:

    - `period` (s), and `delay` (periods).
    - `actuators`, `sensors`, `loads`: iterate over them for the names, in the order of every array's columns.
    - `initial_state`: the state at sample 0, which is at `start_time` (s). It holds the coordinates, their rates, and
      then each actuator's true output and each sensor's reading. Any states of filters and transducers follow.
    - `step(state, forces, t=0)`: the state one period after the time `t`, under those forces and the rig's loads.
    - `readings(state)`, `energy(state)`: what the sensors read, with no noise; and the energy (J).
    - `modes()`: the lowest ten, with `frequencies_hz`, `damping_ratios`, `shapes` (coordinates x modes) and `growth`,
      the rate (1/s) of the fastest one that grows.
    - `linearize(modes=None)`: `step` near rest as a `LinearSystem`, counted from rest and from the forces that hold it
      there. Its inputs are the actuators and then the loads. A linkage gets minimal coordinates. With `modes`, it is
      instead the lowest so many of the rig that the model stands for, which is what feedback is designed on.
    """

    def __init__(
        self,
        model: Model,
        steps_per_period: int,
        delay: int,
        limits: Mapping[str, Limit],
        target_steps: int,
        is_exact: bool,
    ) -> None:
        """`target_steps` is how long the target takes to move. An exact plant tells its true state, as no rig does."""
        self.model, self.source, self.structure, self.start = model, model.source, model.structure, model.start
        self.actuators, self.sensors, self.delay, self._is_exact = model.actuators, model.sensors, delay, is_exact
        self.step_s, self.steps_per_period = model.description.step_s, steps_per_period
        self.period, self.start_time = steps_per_period * self.step_s, model.start.t
        self.target, self.target_steps = model.context.target, target_steps
        self.responses = model.responses(self.actuators, self.sensors)
        self.system = ChannelDynamics(self.structure, self.responses)
        if not all(response.passes_a_constant for response in self.responses.actuators):
            self.check_steady(self.structure.rest_force, "holding the rig at rest")
        self.state_limits = model.state_limits(limits, self.system)
        self.limits = self._limits_of(self.actuators, "actuators")
        self.rms_limits = np.array([actuator.rms_limit or math.inf for actuator in self.actuators.values()])
        self.rms_window = max(round(_RMS_WINDOW_S / self.period), 1)  # periods
        self.loads = model.loads
        self.exciters = {name: load for name, load in self.loads.items() if load.driven}
        self.exciter_limits = self._limits_of(self.exciters, "loads")
        self.motion_sensors = np.array([sensor.reads_motion for sensor in self.sensors.values()], dtype=bool)
        self.signals = {name: self.signal_of(name, load, ("loads", name)) for name, load in self.loads.items()}

    def _limits_of(self, outputs: Mapping[str, Output], section: str) -> ForceLimits:
        return ForceLimits(
            np.array([force_limit(output, self.source, (section, name)) for name, output in outputs.items()]),
            np.array([(output.slew or math.inf) * self.period for output in outputs.values()]),
        )

    def running_rms(self, forces: Array) -> Array:
        """Of each column, over the `rms_window` periods up to each row. Nothing acts before the first."""
        squares = np.cumsum(forces**2, axis=0)
        squares[self.rms_window :] -= squares[: -self.rms_window].copy()
        return np.sqrt(squares / self.rms_window)

    def __repr__(self) -> str:
        return f"<Plant of {self.source.name}>"

    @property
    def initial_state(self) -> Array:
        return self.system.settled(self.start.motion)

    def step(self, state: Array, forces: ArrayLike, t: float = 0.0) -> Array:
        held = np.tile(_checked(forces, len(self.actuators), "the forces"), (self.steps_per_period, 1))
        return self.loaded_system.rollout(self._state(state), self.inputs(held, t), t)[-1]

    def _state(self, state: ArrayLike) -> Array:
        return _checked(state, self.system.state_size, "a state, such as plant.initial_state,")

    def readings(self, state: Array) -> Array:
        return self.system.sensor_map @ self._state(state)

    def energy(self, state: Array) -> float:
        return float(self.system.energy(self._state(state)))

    def modes(self) -> PlantModes:
        modes = self.model.modes
        hertz, ratios = modes.frequencies_hz, self.model.damping_ratios(self.structure, modes)
        if any(response.two_port for response in self.responses.actuators):
            hertz, ratios = loaded_modes(modes, ratios, self.structure.ports, self.responses.actuators)
        return PlantModes(hertz, ratios, modes.amplitudes, modes.growth)

    def linearize(self, modes: int | None = None) -> LinearSystem:
        if modes is not None:
            if modes not in range(1, FULL_MODES + 1):
                raise InputError(f"'modes' is {modes}. Give a count from 1 to {FULL_MODES}.")
            return self.model_set(int(modes), with_loads=True).nominal
        if not self.model.has_large_motion:
            if (size := self.system.state_size) > MAX_STATES:
                raise InputError(f"this model has {size} states, and the limit is {MAX_STATES}. Pass modes=.")
            return self.grid_model_set(None, with_loads=True).nominal
        modal, size = self.grid_model_set(FULL_MODES, with_loads=True).nominal, self.structure.coordinate_count
        chosen = np.array(list(self.model.independent_rates(modal.origin[:size])))
        rows = np.concatenate([chosen, size + chosen, np.arange(2 * size, len(modal.lift))])
        change, states = modal.lift[rows], self._state_names([self.model.coordinate_names[at] for at in chosen])
        back = np.linalg.inv(change)
        A, B, C = change @ modal.A @ back, change @ modal.B, modal.C @ back
        return LinearSystem(A, B, C, period=self.period, states=states, inputs=modal.inputs, outputs=modal.outputs)

    # Loads.

    def signal_of(self, name: str, load: Load, key: Key, seed: int = 0) -> Signal:
        context = SignalContext(name, load.unit, self.model.description.parameters, self.period, seed)
        return signal_of(load, context, self.source, key)

    @cached_property
    def loaded_model(self) -> Model:
        return self.model.with_loads() if self.loads else self.model

    @cached_property
    def loaded_system(self) -> ChannelDynamics:
        """It has the state of `system`, and the loads as further inputs."""
        return ChannelDynamics(self.loaded_model.structure, self.responses) if self.loads else self.system

    def with_loads(self) -> Self:
        """For a simulation alone: one whose model and system take the loads as further inputs."""
        return self._with(self.loaded_model, self.loaded_system)

    def smoothed(self) -> Self:
        """As the planner takes it."""
        if (model := self.model.smoothed()) is self.model:
            return self
        twin = self._with(model, ChannelDynamics(model.structure, self.responses))
        for name in ("loaded_model", "loaded_system"):
            vars(twin).pop(name, None)
        return twin

    def _with(self, model: Model, system: ChannelDynamics) -> Self:
        twin = copy(self)
        twin.model, twin.structure, twin.system = model, model.structure, system
        return twin

    def inputs(self, forces: Array, t: float, known_only: bool = False) -> Array:
        """A row of `forces` for each step from `t` on, and the loads beside them. `known_only` zeroes random ones."""
        times = t + self.step_s * (np.arange(len(forces)) + 0.5)
        held = self.start_time + self.period * ((times - self.start_time) // self.period + 0.5)  # as a device does
        loads = (
            0 * times if known_only and signal.is_random else signal(held if name in self.exciters else times)
            for name, signal in self.signals.items()
        )
        return np.column_stack([forces, *loads])

    def check_loads(self, seconds: float, names: Iterable[str] | None = None) -> None:
        """Raises InputError unless they have finite values for so long. By default all, and the model's own."""
        if names is None:
            self.model.check_span(seconds)
        for name in self.signals if names is None else names:
            with self.source.blaming("loads", name):
                self.signals[name].check_span(seconds)

    def check_unloaded(self) -> None:
        if self.loads:
            raise self.source.error("loads", "a fit does not model a load. Leave them out, with --set loads=null.")

    # What feedback is designed from.

    @property
    def stands_for_a_real_rig(self) -> bool:
        """No rig is undamped or tells its true state. And a density in u_tt has no limit as its grid is refined."""
        return not self._is_exact and self.structure.stencil.reach == 1 and self.model.is_damped

    def grid_model_set(self, count: int | None, with_loads: bool = False) -> ModelSet:
        """The planner's own model, in the lowest `count` modes. With no count, or no modes, in its own coordinates."""
        model = self.loaded_model if with_loads else self.model
        with self.source.blaming(*model.size_key):
            reduction = model.reduction(count) if count else None
            return self._named(ModelSet(model.structure, self.responses, self.steps_per_period, reduction))

    def model_set(self, count: int | None, is_nonlinear: bool = False, with_loads: bool = False) -> ModelSet:
        """What feedback is designed on and checked against: the real rig's lowest `count` modes, sampled exactly."""
        if not self.stands_for_a_real_rig:
            return self.grid_model_set(count, with_loads)
        model = self.loaded_model if with_loads else self.model
        with self.source.blaming("model"):
            models = model.real_model_set(self.responses, self.steps_per_period, count or MOST_MODES, is_nonlinear)
            return self._named(models)

    def most_modes(self, is_nonlinear: bool = False) -> int:
        if self.stands_for_a_real_rig:
            return self.model.most_real_modes(is_nonlinear)
        return self.structure.coordinate_count - int(self.structure.ports.shakers.sum())

    def _state_names(self, coordinates: Sequence[str]) -> list[str]:
        rates = ("", "_t", "_tt", "_ttt")[: self.structure.stencil.blocks]
        channels = [*(f"actual.{name}" for name in self.actuators), *(f"reading.{name}" for name in self.sensors)]
        of_channels = [channels[place] + f".{number}" * bool(number) for place, number in self.responses.states]
        return [name + rate for rate in rates for name in coordinates] + of_channels

    def _named(self, models: ModelSet) -> ModelSet:
        names = self.model.coordinate_names
        if len(models.omegas):
            shakers = [f"shaker.{name}" for name, keys in self.actuators.items() if keys.kind == "displacement"]
            names = [*(f"mode.{number + 1}" for number in range(len(models.omegas))), *shakers]
        inputs = [*(f"force.{name}" for name in self.actuators), *(f"load.{name}" for name in self.loads)]
        outputs, width = [f"sensor.{name}" for name in self.sensors], models.structure.actuator_count
        states = self._state_names(names)
        models.nominal = replace(models.nominal, states=states, inputs=inputs[:width], outputs=outputs)
        return models

    def check_reducible(self, section: str) -> None:
        if not self.model.has_modal_form:
            raise self.source.error(
                (section, "modes"),
                "a linkage, or a density with u_tt or gyroscopic terms, is not reduced. Remove this.",
            )

    def check_small_motion(self, job: str, fix: str) -> None:
        if self.model.has_large_motion:
            raise self.model.unsuited(job, "fields on a grid, modes or matrices", fix)

    def check_steady(self, forces: Array, job: str) -> None:
        """Whether the actuators can keep those up."""
        for name, response, force in zip(self.actuators, self.responses.actuators, forces, strict=True):
            if abs(force) > _NO_FORCE and not response.passes_a_constant:
                raise self.source.error(
                    ("actuators", name),
                    f"{job} takes a steady force, which a highpass or a proof mass cannot give. Use another actuator.",
                )

    def check_channels(self, job: str, needs_sensors: bool) -> None:
        if not self.actuators:
            raise self.source.error(
                (), f"it has no 'actuators' section, which {job} needs. Add one, or use --controller none."
            )
        if needs_sensors and not self.sensors:
            raise self.source.error((), f"it has no 'sensors' section, which {job} needs. Add a sensor.")
        if needs_sensors and not self.motion_sensors.any():
            raise self.source.error(
                "sensors", f"all of them read loads or forces, and {job} needs one on the motion. Add one."
            )

    @property
    def growth(self) -> float:
        return self.model.modes.growth

    @property
    def is_anchored(self) -> bool:
        """No mode drifts or buckles."""
        return bool((self.model.modes.frequencies_hz[:1] > 0).all())

    def bearable_forces(self) -> tuple[Array, Array]:
        """The lowest and the highest steady force of each actuator that the rig stands still under.

        One that moves a mode with no stiffness would speed it up, unless it only bears the rig's weight at the pose.
        """
        unbounded = np.full(len(self.actuators), np.inf)
        if self.is_anchored or not self.actuators:
            return -unbounded, unbounded
        shares = np.array([self.model.participation(port) for port in self.model.actuator_ports])
        is_free = (shares[:, self.model.modes.frequencies_hz == 0] > _NO_SHARE).any(axis=1)
        weight = self.structure.rest_force * (np.abs(self.structure.rest_force) > _NO_FORCE)
        return np.where(is_free, np.minimum(weight, 0), -np.inf), np.where(is_free, np.maximum(weight, 0), np.inf)

    @property
    def vibration_period_s(self) -> float:
        """The fundamental's. A model with no stiffness has none, and gets a hundred control periods."""
        return 2 * math.pi / omega if (omega := self.model.omega) else 100 * self.period

    @property
    def cycle(self) -> float:
        """The same, in control periods."""
        return self.vibration_period_s / self.period

    @cached_property
    def scale(self) -> Scale:
        return self.model.scale(2 * math.pi / self.vibration_period_s)

    @cached_property
    def calibrated_sensors(self) -> list[CalibratedSensor]:
        return [CalibratedSensor.of(name, sensor, self.source) for name, sensor in self.sensors.items()]

    @cached_property
    def turns(self) -> list[Turn]:
        return self.model.turns(self.system, self.state_limits)

    def participation(self) -> Participation:
        def by_name(names: Iterable[str], ports: Sequence[Any]) -> dict[str, list[float]]:
            pairs = zip(names, ports, strict=True)
            return {name: self.model.participation(port).tolist() for name, port in pairs if not port.load}

        actuators = by_name(self.actuators, self.model.actuator_ports)
        return {"actuators": actuators, "sensors": by_name(self.sensors, self.model.sensor_ports)}

    def states_of(self, levels: Array) -> Array:
        """A state for each run of `levels` (steps x coordinates) that fixes one. The lags are left at zero."""
        windows = np.lib.stride_tricks.sliding_window_view(levels, self.structure.stencil.blocks, axis=0)
        return self.structure.stencil.state_of(windows.mT) @ self.system.motion_map

    def displacements(self, states: Array) -> Array:
        """What plans and logs hold as U, for a state or for each row."""
        return self.model.shown((self.system.coordinate_map @ states.T).T)

    def meta(self) -> dict[str, Any]:
        """What every file made from it says about it."""
        model = self.model
        actuators = zip(self.actuators.items(), model.actuator_ports, self.limits.force.tolist(), strict=True)
        sensors = zip(self.sensors.items(), model.sensor_ports, strict=True)
        return {
            "model": (description := model.description.as_json()),
            "model_hash": hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest(),
            "rest_energy": self.structure.rest_energy,
            "period": self.period,
            "actuators": [
                {"name": name, **model.port_as_json(port), "unit": keys.unit, "bandwidth": keys.bandwidth}
                | {"limit": limit if limit < math.inf else None}
                | _further_dynamics(keys)
                for (name, keys), port, limit in actuators
            ],
            "exciters": [{"name": name, "unit": load.unit} for name, load in self.exciters.items()],
            "sensors": [
                {"name": name, **model.port_as_json(port), "unit": keys.unit} for (name, keys), port in sensors
            ],
        }


def _further_dynamics(actuator: Actuator) -> dict[str, Any]:
    """The keys that a plan depends on besides the place, the scale and the bandwidth, if it has any."""
    transducer = actuator.transducer
    keys = actuator.model_dump(include={"highpass", "filter"}, exclude_none=True)
    keys |= transducer.options.model_dump() if transducer.drag() or transducer.two_port() else {}
    return {"dynamics": keys} if keys else {}


def _checked(values: ArrayLike, size: int, what: str) -> Array:
    with suppress(TypeError, ValueError):
        if (vector := np.asarray(values, float)).shape == (size,) and np.isfinite(vector).all():
            return vector
    raise InputError(f"{what} must be {size} finite numbers, and got {quoted(values)}.")


def plant_of(plant: object) -> Plant:
    if not isinstance(plant, Plant):
        raise InputError(f"{quoted(plant)} is not a plant. Pass dmctrl.load_rig(RIG).plant.")
    return plant
