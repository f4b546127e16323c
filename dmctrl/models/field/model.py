"""The kind of model that is fields on a grid."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.channels.options import Load, Mounted, MountedT, Sensor
from dmctrl.channels.response import Responses
from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.core.values import ByName, tables_in
from dmctrl.mechanics import discrete_forms, ports
from dmctrl.mechanics.continuum import Continuum
from dmctrl.mechanics.derivation import Derivation, Derived
from dmctrl.mechanics.field_gradient import FieldGradient
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.grid import lattice, plain
from dmctrl.mechanics.library import LIBRARY
from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
from dmctrl.mechanics.ports import Port
from dmctrl.mechanics.structure import Description, Structure
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models import parameters
from dmctrl.models.field import findings, places, real_rig, shapes, spinning, structure
from dmctrl.models.field.continuum_model_set import LARGEST_TURN, ContinuumModelSet
from dmctrl.models.field.options import FieldOptions
from dmctrl.models.model import Model
from dmctrl.models.model_set import FULL_MODES, ModelSet
from dmctrl.models.options import FIELD_KEYS, INITIAL, PARAMETERS, TARGET, Disturbance, Initial, Limit
from dmctrl.models.records import ModelFindings, Participation, Scale, Start, Statics
from dmctrl.models.simulation import AdjointMotion, SimulatedModel, SimulatorRequest
from dmctrl.symbolic.expression import place_text
from dmctrl.systems.limits import StateLimits
from dmctrl.systems.modes import Modes
from dmctrl.systems.system import System

_TYPICAL_MODES = 3
_ABSURD = 10.0  # times a sensor's range
_MOST_PLACES = {1: 501, 2: 51}  # along each axis, by their number


class FieldModel(Model):
    Options, noun, size_key = FieldOptions, "a model on a grid", ("model", "grid", "nodes")
    keys = FIELD_KEYS
    description: FieldDescription
    structure: VariationalSystem

    @classmethod
    def implied_parameters(cls, options: FieldOptions) -> Collection[str]:
        return parameters.names_in(LIBRARY[options.type].density) if options.type else ()

    def _describe(self) -> FieldDescription:
        return structure.describe(self.options, self.context)

    def _build(self) -> VariationalSystem:
        description, initial = self.description, self.context.initial
        key = ("model", "parameters" if self.options.type else "lagrangian")
        built = self.built(description, key, self.sensor_ports)
        first = shapes.initial_levels(initial, description, built, self.source, INITIAL)[0]
        if cause := structure.instability(built, first, self.context.period_s, spinning.later_peak(description)):
            raise self.source.error("model.step", cause)
        self._check_size_of(first)
        self.warnings = structure.warnings(description) + shapes.cut_off(initial.displacement or "0", description)
        return built

    def _check_size_of(self, first: Array) -> None:
        """A start that no sensor could read has a wrong unit. An expression must also be larger than the rig."""
        is_measured = bool(tables_in(self.context.initial.displacement))
        is_suspect = is_measured or np.abs(first).max() > max(self.description.grid.lengths)
        for (name, sensor), port in zip(self.sensors.items(), self.sensor_ports, strict=True):
            if sensor.kind != "displacement" or sensor.range is None or sensor.counts:
                continue
            reading = abs(sensor.gain * (ports.weights(self.description.grid, port) @ first).item())
            if is_suspect and reading > _ABSURD * sensor.range:
                fix = "Put the table's true unit in its heading, as in 'u (mm)'" if is_measured else "Give metres"
                raise self.source.error(
                    "initial.displacement",
                    f"the sensor '{name}' would read {reading:.3g} m, and its range is {sensor.range:g} m. {fix}, or "
                    "correct the range.",
                )

    def built(self, description: FieldDescription, key: Key, sensors: Sequence[Port] = ()) -> VariationalSystem:
        return structure.build(description, self.source, key, self.actuator_ports, sensors)

    @property
    def values(self) -> dict[str, float]:
        return super().values | self.options.damping.values

    def with_values(self, values: Mapping[str, float]) -> FieldDescription:
        return replace(super().with_values(values), damping=self.options.damping.with_values(values))

    def check_parameters(self, parameters: Mapping[str, float], key: Key) -> None:
        super().check_parameters(parameters, key)
        values = {**self.description.parameters, **parameters}
        structure.check_ranges(self.options.type, values, self.source, key)
        if self.description.rotation:
            spinning.check_values(self.description.rotation, values, self.source, key)

    def gradient(self, adjoint: AdjointMotion) -> Array:
        values, description, structure, _, blocks, by_motion, by_target = adjoint
        source, initial, target = self.source, self.context.initial, self.context.target

        def start(other: FieldDescription) -> Array:
            """Position and velocity, or else the state."""
            levels = shapes.initial_levels(initial, other, structure, source, INITIAL)
            if len(levels) > 1:
                return structure.stencil.state_of(levels)
            return np.append(levels, shapes.initial_velocity(initial, other, structure, source, INITIAL))

        def at_the_ends(other: FieldDescription) -> float:
            if by_target is None or target is None:
                return float(by_motion @ start(other))
            levels = shapes.shape(target, other, source, TARGET, other.step_s * np.arange(len(by_target)))
            return float(by_motion @ start(other) + (by_target * levels).sum())

        changes = FieldGradient(description, structure)
        total = sum((changes.of_steps(*block) for block in blocks), np.zeros(len(description.parameters) + 2))
        if initial.second_step is None and structure.stencil.reach == 1:
            position, velocity = np.split(start(description), 2)
            of_start, by_motion = changes.of_start(position, velocity, by_motion)
            total += of_start
        used = parameters.names_in(initial, target)
        for place, name in enumerate(description.parameters):
            if name in used:
                (higher, lower), span = self.nudged(values, f"model.parameters.{name}")
                total[place] += (at_the_ends(higher) - at_the_ends(lower)) / span
        by_key = dict(zip([*super().values, "model.damping.mass", "model.damping.stiffness"], total, strict=True))
        for key in values if description.damping.ratios else ():  # the modes, and so this matrix, depend on them all
            sides, span = self.nudged(values, key)
            higher, lower = (side.build(self.actuator_ports).modal_damping for side in sides)
            by_key[key] = by_key.get(key, 0.0) + ((higher - lower) * changes.by_damping).sum() / span
        return np.array([by_key[key] for key in values])

    def _in_its_unit(self, channel: MountedT, key: Key) -> MountedT:
        kind = {"torque": "moment", "position": "displacement", "encoder": "angle"}.get(channel.kind, channel.kind)
        return channel.model_copy(update={"kind": kind})

    def _placed_port(self, channel: Mounted, key: Key) -> Port:
        bent = self._kinks if isinstance(channel, Sensor) else {}
        return places.port(channel, self.description.grid, self.source, key, bent)

    @cached_property
    def _kinks(self) -> dict[str, tuple[float, ...]]:
        loads = [self.port(keys, ("loads", name)) for name, keys in self.loads.items()]
        return places.kinks(self.description.grid, [*self.actuator_ports, *loads], self.description.attachments)

    def _unplaced_port(self, kind: str) -> Port:
        origin = (0.0,) * len(self.description.grid.axes)
        return Port(kind, origin, self.description.grid.names[0], origin, scale=0.0)

    def _base_direction(self, load: Load, key: Key) -> dict[str, float]:
        grid = self.description.grid
        if grid.field(name := places.field_of(load, grid, self.source, key)).turns_along is not None:
            raise self.source.error((*key, "field"), f"{name} is an angle, and a base does not turn. Remove this.")
        return {name: 1.0}

    def port_as_json(self, port: Port) -> dict[str, Any]:
        keys = {"kind": port.kind, "at": plain(port.at), "field": port.field, "width": plain(port.width)}
        return keys | {"fibre": port.fibre} | ({} if port.scale == 1 else {"scale": port.scale})

    def movable_range(self, port: Port) -> tuple[float, float] | None:
        grid, margin = self.description.grid, port.width[0] / 2
        can_slide = grid.is_line and port.scale and not self._is_shaker(port)
        return (margin, grid.lengths[0] - margin) if can_slide else None

    def _is_shaker(self, port: Port) -> bool:
        return port.kind == "displacement" and any(port is actuator for actuator in self.actuator_ports)

    def start_of(
        self, initial: Initial, description: FieldDescription, structure: VariationalSystem, key: Key
    ) -> Start:
        return shapes.start(initial, description, structure, self.source, key)

    def change_of(self, disturbance: Disturbance, description: FieldDescription, key: Key) -> Array:
        return shapes.change_of(disturbance, description, self.structure, self.source, key)

    @property
    def typical_blow(self) -> ByName:
        """A smooth bump, off the centre."""
        places = (
            f"({axis}/{length:.9g} - 0.4)**2" for axis, length in zip("xy", self.description.grid.lengths, strict=False)
        )
        return f"exp(-16*({' + '.join(places)}))"

    def target_levels(self, target: ByName, count: int) -> Array:
        return shapes.shape(target, self.description, self.source, TARGET, self.description.step_s * np.arange(count))

    def state_limits(self, limits: Mapping[str, Limit], system: System) -> StateLimits:
        return shapes.state_limits(limits, self.description, system, self.source)

    @property
    def coordinate_names(self) -> list[str]:
        return self.description.grid.coordinate_names

    def independent_coordinates(self, near: Array) -> dict[int, str]:
        grid = self.description.grid
        nodes = enumerate(np.argwhere(grid.free))
        return {at: f"{grid.names[field]}{{}} at {place_text(grid.points[node])} m" for at, (field, node) in nodes}

    def shown(self, q: Array) -> Array:
        return self.description.grid.with_ends(q)

    def geometry(self) -> dict[str, Any]:
        return {axis: nodes.tolist() for axis, nodes in self.description.grid.positions.items()}

    @property
    def values_per_step(self) -> int:
        return self.description.grid.free.size

    def stored(self, q: Array, blocks: Iterable[tuple[Array, Array]]) -> dict[str, Any]:
        structure.check_stable_throughout(self.structure, q)
        grid, meta = self.description.grid, {"coordinates": self.coordinate_names}
        return {**grid.positions, "U": self.shown(q).reshape(len(q), *grid.shape), "meta": meta}

    def findings(self, participation: Participation, warnings: list[str]) -> ModelFindings:
        return findings.field_findings(self, participation, warnings)

    def settle_warnings(self, settle_step: int) -> list[str]:
        return findings.settle_warnings(self, settle_step)

    def derivation(self) -> Derived:
        with self.source.blaming("model", "type" if self.options.type else "lagrangian"):
            return Derivation(self.description).results()

    def port_hamiltonian(self, form: str, meta: dict[str, Any]) -> PortHamiltonian:
        with self.source.blaming("model", "type" if self.options.type else "lagrangian"):
            fields, nodes = np.nonzero((grid := self.description.grid).free)
            names = [grid.names[field] for field in fields]
            geometric = discrete_forms.geometric(self.structure, names, grid.points[nodes], self.start.motion, meta)
            return geometric if form == "geometric" else discrete_forms.stokes_dirac(self.description, geometric)

    def damping_ratios(self, structure: VariationalSystem, modes: Modes) -> list[float | None]:
        return structure.damping_ratios(modes)

    def scale(self, omega: float) -> Scale:
        grid, vibration, modes = self.description.grid, self.structure.vibration, self.modes
        elastic = np.flatnonzero(modes.frequencies_hz > 0)
        shapes = modes.amplitudes[:, elastic[:_TYPICAL_MODES] if len(elastic) else [0]]
        masses = np.abs((shapes[vibration.moving].conj() * (vibration.mass @ shapes[vibration.moving])).sum(axis=0))
        # Twice the fundamental's modal mass, which for a uniform string is its whole mass.
        sizes = np.abs(shapes[:, 0])
        peak = max(grid.with_ends(sizes).max(), 1e-6 * sizes.max())
        mass = float(2 * masses[0] / peak**2) or 1.0

        def worth(port: Port, rate: float) -> float:
            if port.field == grid.names[0] and port.kind not in ("moment", "strain") and not port.reads_angle:
                return rate * abs(port.scale)
            squares = np.abs(ports.weights(grid, port) @ shapes) ** 2 * mass / np.where(masses > 0, masses, mass)
            return rate * (math.sqrt(squares.mean()) or 1.0)

        newtons = [
            mass * omega**2 / 2 if port.kind == "displacement" else worth(port, 1.0) for port in self.actuator_ports
        ]
        rates = {"velocity": omega, "acceleration": omega**2}
        per_metre = [worth(port, rates.get(port.kind.removeprefix("angular_"), 1.0)) for port in self.sensor_ports]
        return Scale(mass, omega, np.array(newtons), np.array(per_metre))

    def participation_along(self, port: Port) -> tuple[Array, Array]:
        """Points (its own last), and what the port would get of each mode there, over what it gets at the best."""
        grid = self.description.grid
        most, margins = _MOST_PLACES[len(grid.axes)], np.array(port.width) / 2
        points = lattice([np.linspace(0, nodes[-1], min(len(nodes), most)) for nodes in grid.positions.values()])
        centres = np.vstack([np.clip(points, margins, grid.lengths - margins), port.at])
        got = np.abs(ports.weights(grid, port, centres) @ self.modes.amplitudes)
        # A mode of another field altogether is round-off everywhere.
        return centres, got / np.maximum(got.max(axis=0), 1e-8 * got.max() or 1.0)

    def participation(self, port: Port) -> Array:
        """A held end bears on every mode, so a shaker reaches all."""
        along = self.participation_along(port)[1]
        return along.max(axis=0) if self._is_shaker(port) else along[-1]

    @property
    def is_damped(self) -> bool:
        return self.description.damping.is_present

    @property
    def _continuum(self) -> Continuum:
        return real_rig.continuum_of(self, self.description)

    def most_real_modes(self, is_nonlinear: bool) -> int:
        """A nonlinear model takes the grid's steps, and its nonlinear terms are sampled on that grid."""
        if not is_nonlinear:
            return int(self._continuum.vibration.moving.sum())
        turns = 2 * math.pi * self._continuum.vibration.modes(FULL_MODES).frequencies_hz * self.description.step_s
        return int(np.clip((turns < LARGEST_TURN).sum(), 1, self.structure.vibration.moving.sum()))

    def real_model_set(self, responses: Responses, hold: int, count: int, is_nonlinear: bool) -> ModelSet:
        channels, count = (self.actuator_ports, self.sensor_ports), min(count, self.most_real_modes(is_nonlinear))
        return ContinuumModelSet(self._continuum, self.structure, channels, responses, hold, count, is_nonlinear)

    def statics(self, is_real: bool) -> Statics:
        if not is_real:
            return super().statics(is_real)
        fine = self._continuum
        return Statics(fine.vibration, fine.ports(self.actuator_ports, self.sensor_ports), fine.restriction)

    def check_drift(self, first: VariationalSystem, later: VariationalSystem, motion: Array) -> None:
        peak = spinning.later_peak(self.description)
        if cause := structure.instability(later, first.coordinate_map @ motion, peak=peak):
            raise self.source.error(PARAMETERS, f"with these, {cause} Or raise sim.substeps.")

    def simulated(self, request: SimulatorRequest) -> SimulatedModel:
        simulated = real_rig.simulated(self, request)

        def varied(other: FieldDescription) -> Description | Structure:
            spinning.check_drift(request.description, other, self.source)
            return simulated.varied(other)

        return simulated._replace(varied=varied)
