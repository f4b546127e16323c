"""A loaded rig: the checked file, and the model that it describes."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.mechanics.grid import plain
from dmctrl.mechanics.lags import LaggedSystem
from dmctrl.mechanics.modes import BATCHES, Modes
from dmctrl.mechanics.ports import Port
from dmctrl.planning.limits import ForceLimits
from dmctrl.rig import channels, places, schema, shapes, structure
from dmctrl.rig.source import Source
from dmctrl.types import Array
from dmctrl.version import __version__
from dmctrl_bridge.settings import link_budget

_DEFAULT_PERIOD_S = 1e-3
_RMS_WINDOW_S = 1.0
_DEFAULT_WATCHDOG_S, _DEFAULT_WATCHDOG_SAMPLES = 0.25, 5
_MAX_STEPS_PER_PERIOD = 100_000


class Rig:
    """Made by `load_rig`, and handed to `check`, `simulate`, `plan`, `run` and `serve`.

    `resolved()` and `period_s` are its public face. All else belongs to dmctrl, and may change in any release.
    """

    def __init__(self, file: schema.RigFile, source: Source) -> None:
        self.file, self.source = file, source
        self.model = structure.field_model(file, source)
        self.actuators = channels.numbered(file.actuators, source, ("actuators",))
        self.sensors = channels.numbered(file.sensors, source, ("sensors",))
        grid = self.model.grid
        self.actuator_ports = [
            places.port(each, grid, source, ("actuators", name)) for name, each in self.actuators.items()
        ]
        self.sensor_ports = [places.port(each, grid, source, ("sensors", name)) for name, each in self.sensors.items()]
        channels.overridden(self.actuators, file.sim.actuators, source, ("sim", "actuators"))
        channels.overridden(self.sensors, file.sim.sensors, source, ("sim", "sensors"))

        density_key = ("model", "parameters" if file.model.type else "lagrangian")
        self.structure = structure.build(self.model, source, density_key, self.actuator_ports, self.sensor_ports)
        first = shapes.given_levels(file.initial, self.model, self.structure, source, ("initial",))[0]
        if cause := structure.instability(self.structure, first):
            raise source.error(("model", "step"), cause)
        self.warnings = structure.warnings(self.model)
        self.system = LaggedSystem(
            self.structure,
            [each.bandwidth or math.inf for each in self.actuators.values()],
            [each.bandwidth or math.inf for each in self.sensors.values()],
        )
        self.start = shapes.start(file.initial, self.model, self.structure, source, ("initial",))
        self.state_limits = shapes.displacement_limits(file.limits, self.model, self.system, source)

        self.steps_per_period = self._steps_per_period()
        self.period_s = self.steps_per_period * self.model.step_s
        self.limits = ForceLimits(
            np.array(
                [channels.force_limit(each, source, ("actuators", name)) for name, each in self.actuators.items()]
            ),
            np.array([(each.slew or math.inf) * self.period_s for each in self.actuators.values()]),
        )
        self.start_condition = channels.start_condition(file.control.trigger, self.sensors, self.period_s, source)
        for key in ("damping", "stiffness", "set_point"):
            channels.by_actuator(getattr(file.control, key), self.actuators, source, ("control", key))
        self.rms_limits = np.array([each.rms_limit or math.inf for each in self.actuators.values()])
        self.rms_window = max(round(_RMS_WINDOW_S / self.period_s), 1)  # periods
        if file.plan and (file.plan.settle_step or 1) > file.plan.steps:
            raise source.error(("plan", "settle_step"), f"it is past the last step. Give at most {file.plan.steps}.")
        if file.control.period or file.link.model_fields_set:  # a rig that is only simulated or planned has no link
            self.check_link()

    def __repr__(self) -> str:
        return f"<Rig {self.source.name}>"

    def resolved(self) -> dict[str, Any]:
        """The file's keys with overrides and fixed defaults filled in. `load_rig` takes this dict."""
        keys = self.file.model_dump(exclude_none=True)
        for kind in ("actuators", "sensors"):  # an absent override inherits, so it has no default
            keys["sim"][kind] = self.file.sim.model_dump(exclude_unset=True).get(kind, {})
        if not self.file.link.model_fields_set:
            del keys["link"]
        return keys

    def meta(self) -> dict[str, Any]:
        """What every file made from this rig says about it."""
        actuators = zip(self.actuators.items(), self.actuator_ports, self.limits.force.tolist(), strict=True)
        sensors = zip(self.sensors.items(), self.sensor_ports, strict=True)
        return {
            "version": __version__,
            "rig": self.resolved(),
            "model": self.model.description(),
            "model_hash": self.model.hash(),
            "period": self.period_s,
            "actuators": [
                {"name": name, **_described(port), "unit": each.unit, "bandwidth": each.bandwidth}
                | {"limit": limit if limit < math.inf else None}
                for (name, each), port, limit in actuators
            ],
            "sensors": [{"name": name, **_described(port), "unit": each.unit} for (name, each), port in sensors],
        }

    def nodes(self) -> dict[str, list[float]]:
        """Their positions along each axis (m), for a log or a watcher."""
        return {axis: each.tolist() for axis, each in self.model.grid.positions.items()}

    def states_of(self, levels: Array) -> Array:
        """A state for each run of `levels` (steps x coordinates) that fixes one. The lags are left at zero."""
        windows = np.lib.stride_tricks.sliding_window_view(levels, self.structure.levels.blocks, axis=0)
        return self.structure.levels.state_of(windows.mT) @ self.system.motion_map

    @cached_property
    def modes(self) -> Modes:
        """The lowest ten."""
        with self.source.blaming("model", "grid", "nodes"):
            return self.structure.vibration.modes(BATCHES[0])

    @property
    def vibration_period_s(self) -> float:
        """The fundamental's. A model with no stiffness has none, and gets a hundred control periods."""
        frequencies = self.modes.frequencies_hz
        return float(next(iter(1 / frequencies[frequencies > 0]), 100 * self.period_s))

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
            return max(int(_DEFAULT_WATCHDOG_S / self.period_s + 1e-9), _DEFAULT_WATCHDOG_SAMPLES)
        return int(self.file.link.watchdog / self.period_s + 1e-9)

    def check_link(self) -> None:
        """Whether the line and the protocol can carry this rig's period."""
        with self.source.blaming("link", "baud"):
            link_budget(
                len(self.actuators), len(self.sensors), self.period_s, self.file.link.baud, self.file.control.delay
            )
        if self.period_s > 4 or self.steps_per_period > _MAX_STEPS_PER_PERIOD:
            raise self.source.error(
                ("control", "period"), f"a period is at most 4 s and {_MAX_STEPS_PER_PERIOD} steps. Shorten it."
            )
        if not 2 <= self.watchdog_samples < 2**16:
            raise self.source.error(
                ("link", "watchdog"),
                f"it must last 2 to 65535 periods. Give {2 * self.period_s:g} to {65535 * self.period_s:g} s.",
            )


def _described(port: Port) -> dict[str, Any]:
    return port._asdict() | {"at": plain(port.at), "width": plain(port.width)}
