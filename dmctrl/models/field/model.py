"""A rig whose model is fields on a grid."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.control.weights import Scale
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.core.values import ByName, tables_in
from dmctrl.mechanics import ports
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.grid import lattice, plain
from dmctrl.mechanics.ports import Port
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.field import places, shapes, structure
from dmctrl.models.field.options import FieldFile
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig, Start
from dmctrl.rigfile.yaml_source import Key
from dmctrl.symbolic.expression import place_text
from dmctrl.systems.limits import StateLimits
from dmctrl.systems.modes import BATCHES, Modes

_TYPICAL_MODES = 3
_ABSURD = 10.0  # times a sensor's range
_MOST_PLACES = {1: 501, 2: 51}  # along each axis, by their number


class FieldRig(Rig):
    file: FieldFile
    model: FieldDescription
    structure: VariationalSystem

    def _describe_model(self) -> None:
        self.model = structure.field_model(self.file, self.source)

    def _build(self) -> None:
        key = ("model", "parameters" if self.file.model.type else "lagrangian")
        self.structure = self.built(self.model, key, self.sensor_ports)
        first = shapes.given_levels(self.file.initial, self.model, self.structure, self.source, ("initial",))[0]
        if cause := structure.instability(self.structure, first, self.file.control.period):
            raise self.source.error(("model", "step"), cause)
        self._check_size_of(first)
        self.warnings = structure.warnings(self.model) + shapes.cut_off(
            self.file.initial.displacement or "0", self.model
        )

    def _check_size_of(self, first: Array) -> None:
        """A start that no sensor could read has a wrong unit. An expression must also be larger than the rig."""
        is_measured = bool(tables_in(self.file.initial.displacement))
        for (name, sensor), port in zip(self.sensors.items(), self.sensor_ports, strict=True):
            if sensor.kind != "displacement" or sensor.range is None:
                continue
            reading = abs(sensor.gain * (ports.weights(self.model.grid, port) @ first).item())
            if reading > _ABSURD * sensor.range and (is_measured or np.abs(first).max() > max(self.model.grid.lengths)):
                fix = "Put the table's true unit in its heading, as in 'u (mm)'" if is_measured else "Give metres"
                raise self.source.error(
                    ("initial", "displacement"),
                    f"the sensor '{name}' would read {reading:.3g} m, and its range is {sensor.range:g} m. {fix}, or "
                    "correct the range.",
                )

    def in_its_unit(self, channel: schema.ChannelT, key: Key) -> schema.ChannelT:
        if channel.kind.startswith("ang"):
            raise self.source.error(
                (*key, "kind"), "that is for a linkage. Give kind: displacement, and the angle's 'field'."
            )
        return channel.model_copy(
            update={"kind": {"torque": "moment", "position": "displacement"}.get(channel.kind, channel.kind)}
        )

    def port(self, channel: schema.Actuator | schema.Sensor, key: Key) -> Port:
        return places.port(channel, self.model.grid, self.source, key)

    def described(self, port: Port) -> dict[str, Any]:
        return port._asdict() | {"at": plain(port.at), "width": plain(port.width)}

    def built(self, model: FieldDescription, key: Key, sensors: Sequence[Port] = ()) -> VariationalSystem:
        return structure.build(model, self.source, key, self.actuator_ports, sensors)

    def start_of(
        self, initial: schema.Initial, model: FieldDescription, structure: VariationalSystem, key: Key
    ) -> Start:
        return shapes.start(initial, model, structure, self.source, key)

    def instability(self, model: FieldDescription, built: VariationalSystem, substeps: int, start: Start) -> str | None:
        stepped = (
            built
            if substeps == 1
            else self.built(replace(model, step_s=model.step_s / substeps), ("sim", "parameters"))
        )
        return structure.instability(stepped, start.levels[0])

    def change_of(self, disturbance: schema.Disturbance, model: FieldDescription, key: Key) -> Array:
        return shapes.change_of(disturbance, model, self.structure, self.source, key)

    def _state_limits(self) -> StateLimits:
        return shapes.displacement_limits(self.file.limits, self.model, self.system, self.source)

    @property
    def coordinate_names(self) -> list[str]:
        return self.model.grid.coordinate_names

    def shown(self, q: Array) -> Array:
        return self.model.grid.with_ends(q)

    def layout(self) -> dict[str, Any]:
        return {axis: each.tolist() for axis, each in self.model.grid.positions.items()}

    def target_levels(self, target: ByName, count: int) -> Array:
        return shapes.shape(target, self.model, self.source, ("plan", "target"), self.model.step_s * np.arange(count))

    def terminal_coordinates(self, target: Array) -> dict[int, str]:
        grid = self.model.grid
        nodes = enumerate(np.argwhere(grid.free))
        return {at: f"{grid.names[field]}{{}} at {place_text(grid.points[node])} m" for at, (field, node) in nodes}

    @cached_property
    def modes(self) -> Modes:
        with self.source.blaming("model", "grid", "nodes"):
            return self.structure.vibration.modes(BATCHES[0])

    @property
    def vibration_period_s(self) -> float:
        """The fundamental's. A model with no stiffness has none, and gets a hundred control periods."""
        frequencies = self.modes.frequencies_hz
        return float(next(iter(1 / frequencies[frequencies > 0]), 100 * self.period))

    @property
    def has_modal_form(self) -> bool:
        return self.structure.vibration.has_real_modes

    @property
    def damping_ratios(self) -> list[float | None]:
        return self.model.damping.ratios(self.modes.frequencies_hz)

    @cached_property
    def scale(self) -> Scale:
        grid, vibration, modes = self.model.grid, self.structure.vibration, self.modes
        omega = 2 * math.pi / self.vibration_period_s
        elastic = np.flatnonzero(modes.frequencies_hz > 0)
        shapes = modes.amplitudes[:, elastic[:_TYPICAL_MODES] if len(elastic) else [0]]
        masses = np.abs((shapes[vibration.moving].conj() * (vibration.mass @ shapes[vibration.moving])).sum(axis=0))
        # Twice the fundamental's modal mass, which for a uniform string is its whole mass.
        sizes = np.abs(shapes[:, 0])
        peak = max(grid.with_ends(sizes).max(), 1e-6 * sizes.max())
        mass = float(2 * masses[0] / peak**2) or 1.0

        def worth(port: Port, rate: float) -> float:
            if port.field == grid.names[0] and port.kind not in ("moment", "strain"):
                return rate
            reach = np.abs(ports.weights(grid, port) @ shapes) ** 2 * mass / np.where(masses > 0, masses, mass)
            return rate * (math.sqrt(reach.mean()) or 1.0)

        newtons = [
            mass * omega**2 / 2 if each.kind == "displacement" else worth(each, 1.0) for each in self.actuator_ports
        ]
        per_metre = [
            worth(each, {"velocity": omega, "acceleration": omega**2}.get(each.kind, 1.0)) for each in self.sensor_ports
        ]
        return Scale(mass, omega, np.array(newtons), np.array(per_metre))

    def reach_along(self, port: Port) -> tuple[Array, Array]:
        """Points (its own last), and what the port would get of each mode there, over what it gets at the best."""
        grid = self.model.grid
        most, margins = _MOST_PLACES[len(grid.axes)], np.array(port.width) / 2
        points = lattice([np.linspace(0, each[-1], min(len(each), most)) for each in grid.positions.values()])
        centres = np.vstack([np.clip(points, margins, grid.lengths - margins), port.at])
        got = np.abs(ports.weights(grid, port, centres) @ self.modes.amplitudes)
        # A mode of another field altogether is round-off everywhere.
        return centres, got / np.maximum(got.max(axis=0), 1e-8 * got.max() or 1.0)

    def reach(self, port: Port) -> Array:
        """A held end bears on every mode, so a shaker reaches all."""
        along = self.reach_along(port)[1]
        is_shaker = any(port is each for each in self.actuator_ports) and port.kind == "displacement"
        return along.max(axis=0) if is_shaker else along[-1]


def on_a_grid(rig: Rig, job: str) -> FieldRig:
    if not isinstance(rig, FieldRig):
        raise InputError(f"{rig.source.name}: {job} needs fields on a grid, and this model is a linkage.")
    return rig
