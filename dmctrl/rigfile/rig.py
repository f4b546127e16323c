"""A loaded rig: the checked file, and the model that it describes."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dmctrl.channels import channels
from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.control.weights import Scale
from dmctrl.core.source import Source
from dmctrl.core.types import Array
from dmctrl.core.values import ByName
from dmctrl.core.version import __version__
from dmctrl.mechanics.structure import Model, Structure
from dmctrl.rigfile import schema
from dmctrl.rigfile.yaml_source import Key
from dmctrl.systems.limits import ForceLimits, StateLimits
from dmctrl.systems.modes import Modes
from dmctrl_bridge.settings import link_budget

_DEFAULT_PERIOD_S = 1e-3
_RMS_WINDOW_S = 1.0
_DEFAULT_WATCHDOG_S, _DEFAULT_WATCHDOG_SAMPLES = 0.25, 5
_MAX_STEPS_PER_PERIOD = 100_000


class Start(NamedTuple):
    """Sample 0. It lies between steps 1 and 2, or for a density in u_tt between steps 2 and 3."""

    levels: Array  # the coordinates at each step before it
    motion: Array  # the structure's state there
    t: float


class Rig(ABC):
    """A checked rig with its model built, from `load_rig`. Only these members are public:

    - `period`: the control period (s).
    - `actuators`, `sensors`: iterate over them for the names, in the order of every array's columns.
    - `resolved()`: its keys as a dict, with the overrides and the fixed defaults filled in.
    """

    # Each kind of model has a subclass, which gives the abstract methods at the end.

    model: Model
    structure: Structure

    def __init__(self, file: schema.RigFile, source: Source) -> None:
        self.file, self.source, self.warnings = file, source, list[str]()
        for key, section in _shared_sections(file):
            for name in set(file.foreign_keys) & section.model_dump(exclude_defaults=True).keys():
                raise source.error((*key, name), f"{file.kind} does not take this key. Remove it.")
        self._describe_model()
        self.actuators = self._channels(file.actuators, "actuators")
        self.sensors = self._channels(file.sensors, "sensors")
        self.actuator_ports = [self.port(each, ("actuators", name)) for name, each in self.actuators.items()]
        self.sensor_ports = [self.port(each, ("sensors", name)) for name, each in self.sensors.items()]
        self._build()
        self.lags_hz = (
            [each.bandwidth or math.inf for each in self.actuators.values()],
            [each.bandwidth or math.inf for each in self.sensors.values()],
        )
        self.system = ChannelDynamics(self.structure, *self.lags_hz)
        self.start = self.start_of(file.initial, self.model, self.structure, ("initial",))
        self.state_limits = self._state_limits()

        self.steps_per_period = self._steps_per_period()
        self.period = self.steps_per_period * self.model.step_s
        self.limits = ForceLimits(
            np.array(
                [channels.force_limit(each, source, ("actuators", name)) for name, each in self.actuators.items()]
            ),
            np.array([(each.slew or math.inf) * self.period for each in self.actuators.values()]),
        )
        self.start_condition = channels.start_condition(file.control.trigger, self.sensors, self.period, source)
        for name in ("damping", "stiffness", "set_point"):
            channels.by_actuator(getattr(file.control, name), self.actuators, source, ("control", name))
        self.rms_limits = np.array([each.rms_limit or math.inf for each in self.actuators.values()])
        self.rms_window = max(round(_RMS_WINDOW_S / self.period), 1)  # periods
        if file.plan and (file.plan.settle_step or 1) > file.plan.steps:
            raise source.error(("plan", "settle_step"), f"it is past the last step. Give at most {file.plan.steps}.")
        if file.control.period or file.link.model_fields_set:  # a rig that is only simulated or planned has no link
            self.check_link()

    def _channels(self, given: dict[str, schema.ChannelT], kind: str) -> dict[str, schema.ChannelT]:
        named = {name: self.in_its_unit(each, (kind, name)) for name, each in given.items()}
        numbered = channels.numbered(named, self.source, (kind,))
        channels.overridden(numbered, getattr(self.file.sim, kind), self.source, ("sim", kind))
        return numbered

    def __repr__(self) -> str:
        return f"<Rig {self.source.name}>"

    def resolved(self) -> dict[str, Any]:
        """The file's keys with overrides and fixed defaults filled in. `load_rig` takes this dict."""
        keys = _model_first(self.file.model_dump(exclude_none=True))
        for kind in ("actuators", "sensors"):  # an absent override inherits, so it has no default
            keys["sim"][kind] = self.file.sim.model_dump(exclude_unset=True).get(kind, {})
        if not self.file.link.model_fields_set:
            del keys["link"]
        return keys

    def given(self) -> dict[str, Any]:
        """Only the keys that the file and the overrides gave."""
        return _model_first(self.file.model_dump(exclude_unset=True, exclude_none=True))

    def meta(self) -> dict[str, Any]:
        """What every file made from this rig says about it."""
        actuators = zip(self.actuators.items(), self.actuator_ports, self.limits.force.tolist(), strict=True)
        sensors = zip(self.sensors.items(), self.sensor_ports, strict=True)
        return {
            "version": __version__,
            "rig": self.resolved(),
            "model": (description := self.model.description()),
            "model_hash": hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest(),
            "rest_energy": self.structure.rest_energy,
            "period": self.period,
            "actuators": [
                {"name": name, **self.described(port), "unit": each.unit, "bandwidth": each.bandwidth}
                | {"limit": limit if limit < math.inf else None}
                for (name, each), port, limit in actuators
            ],
            "sensors": [{"name": name, **self.described(port), "unit": each.unit} for (name, each), port in sensors],
        }

    def states_of(self, levels: Array) -> Array:
        """A state for each run of `levels` (steps x coordinates) that fixes one. The lags are left at zero."""
        windows = np.lib.stride_tricks.sliding_window_view(levels, self.structure.levels.blocks, axis=0)
        return self.structure.levels.state_of(windows.mT) @ self.system.motion_map

    def _steps_per_period(self) -> int:
        period, step = self.file.control.period, self.model.step_s
        if period is None:
            # A plan chooses a force at every step, as the paper does. Otherwise take a rate that any link holds.
            return 1 if self.file.plan else math.ceil(_DEFAULT_PERIOD_S / step * (1 - 1e-9))
        steps = max(round(period / step), 1)
        if not math.isclose(steps * step, period, rel_tol=1e-9):
            raise self.source.error(
                ("control", "period"),
                f"{period:g} s is not a whole multiple of model.step, {step:g} s. The nearest is {steps * step:.12g}.",
            )
        return steps

    @property
    def watchdog_samples(self) -> int:
        if self.file.link.watchdog is None:
            return max(int(_DEFAULT_WATCHDOG_S / self.period + 1e-9), _DEFAULT_WATCHDOG_SAMPLES)
        return int(self.file.link.watchdog / self.period + 1e-9)

    def check_link(self) -> None:
        """Whether the line and the protocol can carry this rig's period."""
        with self.source.blaming("link", "baud"):
            link_budget(
                len(self.actuators), len(self.sensors), self.period, self.file.link.baud, self.file.control.delay
            )
        if self.period > 4 or self.steps_per_period > _MAX_STEPS_PER_PERIOD:
            raise self.source.error(
                ("control", "period"), f"a period is at most 4 s and {_MAX_STEPS_PER_PERIOD} steps. Shorten it."
            )
        if not 2 <= self.watchdog_samples < 2**16:
            raise self.source.error(
                ("link", "watchdog"),
                f"it must last 2 to 65535 periods. Give {2 * self.period:g} to {65535 * self.period:g} s.",
            )

    @abstractmethod
    def _describe_model(self) -> None:
        """Set `model`."""

    def _build(self) -> None:
        self.structure = self.built(self.model, ("model",), self.sensor_ports)

    @abstractmethod
    def _state_limits(self) -> StateLimits: ...

    # `model` and `structure` below are the rig's own, or those of a simulated rig with other parameters.

    @abstractmethod
    def in_its_unit(self, channel: schema.ChannelT, key: Key) -> schema.ChannelT:
        """With the `kind` that gives its unit."""

    @abstractmethod
    def port(self, channel: schema.Actuator | schema.Sensor, key: Key) -> Any:
        """What `Model.build` takes."""

    @abstractmethod
    def described(self, port: Any) -> dict[str, Any]: ...

    @abstractmethod
    def built(self, model: Any, key: Key, sensors: Sequence[Any] = ()) -> Structure: ...

    @abstractmethod
    def start_of(self, initial: schema.Initial, model: Any, structure: Any, key: Key) -> Start: ...

    def instability(self, model: Any, built: Any, substeps: int, start: Start) -> str | None:
        """The cause, if the scheme is unstable at that fraction of the step."""
        return None

    @abstractmethod
    def change_of(self, disturbance: schema.Disturbance, model: Any, key: Key) -> Array:
        """In position, and then in velocity."""

    @property
    @abstractmethod
    def coordinate_names(self) -> list[str]: ...

    @abstractmethod
    def shown(self, q: Array) -> Array:
        """Coordinates (in the last axis) to what plans and logs hold as U."""

    @abstractmethod
    def layout(self) -> dict[str, Any]:
        """What U means, as JSON: the nodes along `x` and `y`, or the `coordinates` and a `sketch`."""

    @abstractmethod
    def target_levels(self, target: ByName, count: int) -> Array: ...

    @abstractmethod
    def terminal_coordinates(self, target: Array) -> dict[int, str]:
        """Those that fix a state near the coordinates `target`, each with a name that has {} for a rate's suffix."""

    @property
    @abstractmethod
    def modes(self) -> Modes:
        """The lowest ten."""

    @property
    @abstractmethod
    def vibration_period_s(self) -> float: ...

    @property
    def has_modal_form(self) -> bool:
        """So that it can be cut down to its lowest modes, and be tuned."""
        return False

    @property
    @abstractmethod
    def damping_ratios(self) -> list[float | None]: ...

    @property
    @abstractmethod
    def scale(self) -> Scale: ...

    @abstractmethod
    def reach(self, port: Any) -> Array:
        """What it gets of each mode, from 0 to about 1."""


def _model_first(keys: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(("format", "model")) | keys


def _shared_sections(file: schema.RigFile) -> Iterator[tuple[Key, schema.Options]]:
    single = {
        ("initial",): file.initial,
        ("plan",): file.plan,
        ("control",): file.control,
        ("control", "cost"): file.control.cost,
    }
    yield from ((key, each) for key, each in (single | {("sim", "initial"): file.sim.initial}).items() if each)
    for key in (("actuators",), ("sensors",), ("limits",), ("sim", "actuators"), ("sim", "sensors")):
        named = getattr(file.sim if key[0] == "sim" else file, key[-1])
        yield from (((*key, name), each) for name, each in named.items())
