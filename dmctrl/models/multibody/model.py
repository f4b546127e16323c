"""The kind of model that is a linkage."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.channels.options import Load, Mounted, MountedT, Place
from dmctrl.channels.response import Responses
from dmctrl.core.source import Key
from dmctrl.core.types import Array, Progress
from dmctrl.core.values import ByName
from dmctrl.mechanics.continuum import EXACT_STEPS
from dmctrl.mechanics.multibody import poses
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription, placed
from dmctrl.mechanics.multibody.parts import Bodies, Coordinates
from dmctrl.mechanics.reduction import Reduction
from dmctrl.mechanics.structure import NamedPort
from dmctrl.models import parameters
from dmctrl.models.lumped import LumpedModel
from dmctrl.models.model_set import ModelSet
from dmctrl.models.multibody import outputs, parts, places, refining
from dmctrl.models.multibody.gradient import by_parameters
from dmctrl.models.multibody.options import MultibodyOptions
from dmctrl.models.multibody.posing import Posing, carried_along
from dmctrl.models.multibody.sensing import Sensing
from dmctrl.models.multibody.stations import station_of
from dmctrl.models.multibody.urdf.expansion import Expansion, expanded
from dmctrl.models.options import INITIAL, PARAMETERS, TARGET, Disturbance, Initial
from dmctrl.models.records import ModelFindings, Participation, Start, Turn
from dmctrl.models.simulation import AdjointMotion, SimulatedModel, SimulatorRequest
from dmctrl.systems.limits import StateLimits
from dmctrl.systems.modes import Modes

_NO_SHARE = 1e-6  # of the largest
_FORESEEN_S, _FORESEEN_SAMPLES = 60.0, 4099
_NOTABLE_SPIN = 0.2  # of the lowest frequency, which it raises by about 2 %
_TYPICAL_MODES, _HARDLY = 3, 0.05
_LARGEST_TURN = 0.1  # rad a simulated step, of its quickest mode: the step then warps it by 0.1 %
_MOST_REFINEMENT = 4  # it must keep up with real time
_REAL_MODES = 2  # times the model's, in a simulated beam under feedback from sensors
_BORNE_BY_ROLLING = (
    "at rest a rolling constraint bears a load that turns with the pose, which the modes and all linear models leave "
    "out. Use nonlinear MPC."
)
_BLOCK = 2000  # steps at once, each of which needs a matrix


class MultibodyModel(LumpedModel):
    Options: ClassVar[Any] = MultibodyOptions
    noun, has_large_motion = "a linkage", True
    keys = places.KEYS | {"position", "hold", "sag", "pose"}
    options: MultibodyOptions
    description: LinkageDescription
    structure: ConstrainedSystem

    @classmethod
    def implied_parameters(cls, options: MultibodyOptions) -> Collection[str]:
        return ()

    def _expanded(self) -> tuple[Expansion, Bodies | Coordinates]:
        expansion = expanded(self.options, self.source)
        return expansion, parts.read(expansion.options, expansion.turns, self.source)

    def _describe(self) -> LinkageDescription:
        self.expansion, linkage = self._expanded()
        section = self.options = self.expansion.options
        self.limits, self.warnings = self.expansion.limits, [*self.warnings, *self.expansion.warnings]
        description = LinkageDescription(linkage, section.parameters, section.step)
        used = parameters.names_used({("model",): description.parts}, self.context)
        parameters.check_used(section.parameters, used, section.coordinates, self.source)
        self.posing = Posing(description, self.context)
        self.mechanism = self.posing.mechanism
        self._places = places.Places(section, self.posing, self.expansion.efforts)
        return self.posing.description

    def built(self, description: LinkageDescription, key: Key, sensors: Sequence[NamedPort] = ()) -> ConstrainedSystem:
        structure = super().built(description, key, sensors)
        if structure.mechanism.names != self.mechanism.names:
            raise self.source.error(key, "with these the bodies need other coordinates. Keep an inertia from zero.")
        return structure

    def smoothed(self) -> Self:
        if not (self.mechanism.coulomb.joints and isinstance(bodies := self.description.parts, Bodies)):
            return self
        joints = {name: joint._replace(element=joint.element.smoothed()) for name, joint in bodies.joints.items()}
        springs = {name: spring._replace(element=spring.element.smoothed()) for name, spring in bodies.springs.items()}
        twin = copy(self)
        twin.description = replace(self.description, parts=bodies._replace(joints=joints, springs=springs))
        twin.structure = twin._build()
        return twin

    def gradient(self, adjoint: AdjointMotion) -> Array:
        return by_parameters(self, adjoint)

    def target_with(self, other: LinkageDescription, mechanism: Mechanism, first: Array, count: int) -> Array:
        """The target's q with other parameters, at so many steps. `first` is z at t = 0."""
        pose = self.posing.pose(self.context.target, TARGET)
        return carried_along(other, mechanism, pose, other.assembled(mechanism, pose, first), count)

    def _weights(self, place: Place, key: Key) -> dict[str, float]:
        return self._places.weights(place, key)

    @property
    def coordinate_units(self) -> Array:
        return self.mechanism.units

    @property
    def _size_m(self) -> float:
        return self.mechanism.size

    def _typical_shapes(self, row: Array | None = None) -> Array:
        """Its large motions, or the lowest that bend it if it has none that move that row."""
        basis, is_elastic = self.structure.minimal.basis, self.structure.is_elastic
        large, bending = basis[:, ~is_elastic], basis[:, is_elastic][:, :_TYPICAL_MODES]
        if row is not None and np.linalg.norm(row @ large) < _HARDLY * np.linalg.norm(row @ bending):
            return bending
        return large if large.size else bending

    def _in_its_unit(self, channel: MountedT, key: Key) -> MountedT:
        return self._places.in_its_unit(channel, key)

    def _placed_port(self, channel: Mounted, key: Key) -> NamedPort:
        self._places.check(channel, key)
        if channel.body is None:
            return placed(super()._placed_port(channel, key), self.mechanism)
        transducer, station = channel.transducer, station_of(channel, self.mechanism, self.source, key)
        if len(station.ends) == 1:
            return super()._placed_port(channel, key)._replace(station=station)
        return placed(NamedPort(transducer.quantity, {}, scale=transducer.scale(), station=station), self.mechanism)

    def _base_direction(self, load: Load, key: Key) -> dict[str, float]:
        return self._places.base_direction(load, key)

    def _carried(self, place: Place, weights: Mapping[str, float]) -> dict[str, float]:
        return self._places.carried(weights)

    def start_of(
        self, initial: Initial, description: LinkageDescription, structure: ConstrainedSystem, key: Key
    ) -> Start:
        first, motion = self.posing.first_motion(initial, description, structure.mechanism, key)
        return Start(structure.mechanism.whole(first[: len(first) // 2])[None], motion, description.step_s / 2)

    def change_of(self, disturbance: Disturbance, description: LinkageDescription, key: Key) -> Array:
        if disturbance.displacement is not None:
            raise self.source.error((*key, "displacement"), "a linkage can be struck, not moved. Give a 'velocity'.")
        rates = description.desired(self.mechanism, self.posing.pose(disturbance.velocity, (*key, "velocity"))).values
        return np.pad(np.nan_to_num(rates), (len(rates), 0))

    def target_levels(self, target: ByName, count: int) -> Array:
        structure = self.structure
        if self.bends and self.context.pose is None and not structure.is_driven and structure.equilibrium.holds:
            return np.tile(self.mechanism.whole(structure.equilibrium.z), (count, 1))  # it sags there
        return self.posing.poses_of(target, TARGET, count)

    @property
    def coordinate_names(self) -> list[str]:
        return self.mechanism.names

    def independent_coordinates(self, near: Array) -> dict[int, str]:
        """As many as it has degrees of freedom, and the joints' own where those will do."""
        return self._chart(self.structure.map.stepper.mechanism.holonomic, near)

    def independent_rates(self, near: Array) -> dict[int, str]:
        return self._chart(self.structure.map.stepper.mechanism, near)

    @staticmethod
    def _chart(mechanism: Mechanism, near: Array) -> dict[int, str]:
        return {at: f"{mechanism.names[at]}{{}}" for at in poses.chart(mechanism, near[mechanism.kept]).tolist()}

    def geometry(self) -> dict[str, Any]:
        if not isinstance(bodies := self.description.parts, Bodies):
            return super().geometry()
        joints = [name for name, joint in bodies.joints.items() if joint.has_coordinate]
        drawn = outputs.sketch(self.description, bodies, self.mechanism)
        return {"coordinates": self.mechanism.names, "joints": joints, "sketch": drawn}

    def check_span(self, seconds: float) -> None:
        self.posing.check_span(seconds)

    def stored(self, q: Array, blocks: Iterable[tuple[Array, Array]]) -> dict[str, Any]:
        reactions, columns = outputs.gathered(self.structure, self.description.parts, blocks)
        fields = self._stored(q, reactions)
        if columns:
            fields["outputs"] = {name: values for (name, _), values in columns.items()}
            fields["meta"]["outputs"] = [{"name": name, "unit": unit} for name, unit in columns]
        return fields

    def _stored(self, q: Array, reactions: Array) -> dict[str, Any]:
        mechanism = self.mechanism
        misses = (mechanism.constraints.values(q[at : at + _BLOCK, mechanism.kept]) for at in range(0, len(q), _BLOCK))
        violation = max(float(np.abs(block).max(initial=0)) for block in misses)
        meta = self.geometry() | {"reactions": mechanism.reaction_names, "constraint_violation": violation}
        return {"U": q, "reactions": reactions, "meta": meta}

    def simulated_otherwise(self, steps: int, progress: Progress) -> dict[str, Any] | None:
        if (method := self.options.integrator) == "variational":
            return None
        from dmctrl.models.multibody.integrating import integrated

        start = self.posing.first_motion(self.context.initial, self.description, self.mechanism, INITIAL)[0]
        with self.source.blaming("model", "integrator"):
            fields, reactions = integrated(method, self.description, self.structure, start, steps, progress)
        fields["energy_flows"] = np.pad(fields["energy_flows"], ((0, 0), (len(self.actuators), 1)))
        return fields | self._stored(fields["q"], reactions)

    def findings(self, participation: Participation, warnings: list[str]) -> ModelFindings:
        structure, (z, forces, _, holds, _) = self.structure, self.structure.equilibrium
        with_prescribed = structure.freedom + len(self.mechanism.drives.names)
        return super().findings(participation, warnings) | {
            "degrees_of_freedom": structure.freedom,
            "redundant_constraints": with_prescribed - self.mechanism.counted_freedom,
            "pose": dict(zip(self.coordinate_names, self.mechanism.whole(z).tolist(), strict=True)),
            "holding_forces": dict(zip(self.actuators, forces.tolist(), strict=True)) if holds else None,
        }

    def participation(self, port: NamedPort) -> Array:
        """That of a gauge or a patch is over the best place's. On a part it is over its own best mode's."""
        if (station := port.station) is None or len(station.ends) == 1:
            return super().participation(port)
        body = self.mechanism.flexible[station.body]
        shares = np.abs(
            [self._row(body.weights(at)) for at in (station, *body.rivals(station))] @ self.modes.amplitudes
        )
        best = shares.max(axis=0 if len(shares) > 2 else None)
        return shares[0] / np.maximum(best, _NO_SHARE * shares.max() + 1e-300)

    def modes_of(self, structure: ConstrainedSystem) -> Modes:
        return structure.modes

    @property
    def omega(self) -> float:
        return self.structure.omega

    def damping_ratios(self, structure: ConstrainedSystem, modes: Modes) -> list[float | None]:
        if not len(modes.frequencies_hz):
            return []
        small = structure.minimal.structure
        losses, omegas = small.damping_matrix.diagonal().tolist(), (2 * np.pi * modes.frequencies_hz).tolist()
        return [
            loss / (2 * omega) if omega and small.vibration.has_real_modes else None
            for loss, omega in zip(losses, omegas, strict=False)
        ]

    @property
    def has_modal_form(self) -> bool:
        return False

    def reduction(self, count: int) -> Reduction:
        """It is linearised in its minimal coordinates, and keeps all its few modes."""
        small, basis, projection, squares = self.structure.minimal
        return Reduction(small, np.sqrt(np.maximum(squares, 0)), basis, projection, self.structure.linearised_at)

    def most_real_modes(self, is_nonlinear: bool) -> int:
        return self.structure.freedom

    def real_model_set(self, responses: Responses, hold: int, count: int, is_nonlinear: bool) -> ModelSet:
        """Past its own modes, its beams have more, as those of the simulated rig do."""
        description = refining.refined(self.description, _REAL_MODES)
        if is_nonlinear or count <= self.structure.freedom or description is self.description:
            return super().real_model_set(responses, hold, count, is_nonlinear)
        finer = description.build(self.actuator_ports, self.sensor_ports)
        return ModelSet(self.structure, responses, EXACT_STEPS, refining.reduction(self.structure, finer, hold))

    @property
    def _sensing(self) -> Sensing:
        return Sensing(self.structure, self.sensor_ports)

    @property
    def carried_sensors(self) -> list[int]:
        return self._sensing.carried()

    @property
    def toppling_sensors(self) -> list[int]:
        return self._sensing.toppling() if self.modes.growth else []

    def turns(self, system: ChannelDynamics, limits: StateLimits) -> list[Turn]:
        return self._sensing.turns(system, limits)

    def still_at(self, readings: Array) -> Array:
        return self._sensing.still_at(readings)

    @property
    def bends(self) -> bool:
        return bool(self.mechanism.flexible)

    @property
    def bending_omega(self) -> float:
        return self.structure.bending_omega

    @property
    def rests_on_contacts(self) -> bool:
        if not self.mechanism.coulomb.contacts:
            return False
        in_flight, at_rest = self.structure.map.stepper.mechanism, self.structure.equilibrium.mechanism
        return at_rest.constraints.count > in_flight.constraints.count

    def linearisation_warnings(self) -> list[str]:
        drives, t = self.mechanism.drives, np.linspace(0, _FORESEEN_S, _FORESEEN_SAMPLES)
        rates = {
            name: np.abs(np.nan_to_num(motion(np.minimum(t, motion.end_s), 1))).max()
            for name, motion in zip(drives.names, drives.motions, strict=True)
            if self.options.joints[name].type == "revolute"
        }
        lowest = self.modes.fundamental or math.inf
        return [
            f"the modes and all linear models hold '{name}' still, though it turns at up to {rate:.3g} rad/s, which "
            f"changes a mode of {lowest:.3g} rad/s. Feedback may then be mistuned. For a blade, use model.rotation."
            for name, rate in rates.items()
            if rate > _NOTABLE_SPIN * lowest
        ] + [_BORNE_BY_ROLLING] * self.structure.leans_on_rolling

    @property
    def is_damped(self) -> bool:
        has_modes = len(self.modes.frequencies_hz)
        return bool(has_modes and self.structure.minimal.structure.damping_matrix.count_nonzero())

    def check_drift(self, first: ConstrainedSystem, later: ConstrainedSystem, motion: Array) -> None:
        if not later.mechanism.is_shaped_like(first.mechanism):
            raise self.source.error(
                PARAMETERS,
                "a linkage's lengths and constraints cannot change in a run. Vary a mass, a spring or a damper.",
            )

    def simulated(self, request: SimulatorRequest) -> SimulatedModel:
        factor = request.refine or 1
        if request.is_converged:
            turn = 2 * math.pi * self.modes.frequencies_hz.max(initial=0) * self.description.step_s / request.substeps
            factor = min(max(math.ceil(turn / _LARGEST_TURN), 1), _MOST_REFINEMENT)
        more = request.refine or (_REAL_MODES if request.is_converged else 1)
        if (description := refining.refined(request.description, more)) is request.description:
            return self.stepped(request, request.substeps * factor)
        finer = copy(self)
        finer.posing = Posing(replace(refining.refined(self.description, more), operating=None), self.context)
        finer.mechanism = finer.posing.mechanism
        real = finer.stepped(request._replace(description=description), request.substeps * factor)
        return real._replace(
            varied=lambda other: real.varied(refining.refined(other, more)),
            restriction=refining.restriction(self.mechanism, finer.mechanism),
        )
