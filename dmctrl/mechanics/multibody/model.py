"""The plain description of a linkage, and the System built from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody import natural, poses, symbolic
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.parts import Bodies, Coordinates, Vector
from dmctrl.mechanics.multibody.poses import Desired
from dmctrl.mechanics.structure import NamedPort
from dmctrl.symbolic import expression
from dmctrl.systems.memo import Memo

# Loading a rig asks several times, for descriptions that differ only in their poses or their step.
_MECHANISMS = Memo[tuple[Bodies | Coordinates, Mechanism]](2)  # each keeps its parts alive, and so their id unique
_POSES = Memo[Array](2)


class Pose(NamedTuple):
    """Expressions for some coordinates, by name."""

    values: Mapping[str, str] = {}
    held: tuple[str, ...] = ()


@dataclass(frozen=True)
class LinkageDescription:
    parts: Bodies | Coordinates
    parameters: Mapping[str, float]
    step_s: float
    # These two choose the pose that it is linearised about. They are no part of its equations.
    initial: Pose = field(default_factory=Pose)
    operating: Pose | None = None

    def numbers(self, texts: Vector) -> Array:
        return np.array([expression.constant(text, self.parameters) for text in texts])

    def mechanism(self) -> Mechanism:
        key = id(self.parts), frozenset(self.parameters.items())
        return _MECHANISMS.get(key, lambda: (self.parts, self._new_mechanism()))[1]

    @np.errstate(all="ignore")
    def _new_mechanism(self) -> Mechanism:
        if isinstance(self.parts, Bodies):
            return natural.of_bodies(self.parts, self.parameters, self.numbers)
        return symbolic.of_coordinates(self.parts, self.parameters, self.numbers)

    def desired(self, mechanism: Mechanism, pose: Pose) -> Desired:
        values = np.full(len(mechanism.names), np.nan)
        values[[number_of(name, mechanism) for name in pose.values]] = self.numbers(tuple(pose.values.values()))
        is_named_mode = ~np.isnan(values) & (mechanism.modal_stiffness > 0)
        return Desired(values, np.isin(mechanism.names, pose.held) | is_named_mode)

    def desired_with_drives(self, mechanism: Mechanism, pose: Pose, order: int = 0) -> Desired:
        """With the prescribed joints held as at t = 0. An `order` of 1 is for the rates."""
        values, held = self.desired(mechanism, pose)
        places = [number_of(name, mechanism) for name in mechanism.drives.names]
        values[places], held[places] = mechanism.drives.at(0.0, order), True
        return Desired(values, held)

    def assembled(self, mechanism: Mechanism, pose: Pose, start: Array | None = None) -> Array:
        desired = self.desired_with_drives(mechanism, pose)
        with np.errstate(all="ignore"):
            if start is None:
                key = mechanism, desired.values.tobytes(), desired.held.tobytes()
                return _POSES.get(key, lambda: poses.assembled(mechanism, desired)).copy()
            return poses.assembled(mechanism, desired, start)

    def build(self, actuators: Sequence[NamedPort] = (), sensors: Sequence[NamedPort] = ()) -> ConstrainedSystem:
        mechanism = self.mechanism()
        pose, pinned = self.assembled(mechanism, self.initial), [False] * len(mechanism.names)
        if self.operating is not None:
            pose = self.assembled(mechanism, self.operating, pose)
            pinned = self.desired(mechanism, self.operating).named.tolist()
        inputs, outputs = ([placed(port, mechanism) for port in ports] for ports in (actuators, sensors))
        return ConstrainedSystem(mechanism, self.step_s, inputs, outputs, pose, pinned)

    def as_json(self) -> dict[str, Any]:
        parameters = {f"parameters.{name}": float(value) for name, value in self.parameters.items()}
        return _flat("", self.parts) | parameters | {"step": float(self.step_s)}


def placed(port: NamedPort, mechanism: Mechanism) -> NamedPort:
    """One on a flexible body gets its weights from that body's own modes, and a road from its tyre's spring."""
    if port.kind == "road" and (tyres := mechanism.tyres):
        stiffness = dict(zip(tyres.names, tyres.stiffness[:, 0].tolist(), strict=True))
        return port._replace(weights={name: stiffness[name] for name in port.weights})
    if (station := port.station) is None:
        return port
    weights = mechanism.flexible[station.body].weights(station)
    return port._replace(weights={name: port.scale * weight for name, weight in weights.items()})


def _flat(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, int) or hasattr(value, "digest"):
        return {key: getattr(value, "digest", value)}
    if hasattr(value, "_asdict"):
        value = {name: entry for name, entry in value._asdict().items() if entry != value._field_defaults.get(name)}
    if not isinstance(value, Mapping):
        return {key: "".join(str(value if isinstance(value, str) else ",".join(value)).split())}
    return {
        path: leaf for name, inner in value.items() for path, leaf in _flat(f"{key}.{name}".lstrip("."), inner).items()
    }


def number_of(name: str, mechanism: Mechanism) -> int:
    if name not in mechanism.names:
        raise InputError(f"{quoted(name)} is no coordinate that moves. {did_you_mean(name, mechanism.names)}")
    return mechanism.names.index(name)
