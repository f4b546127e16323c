"""A rig whose model is a linkage."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from dmctrl.control.weights import Scale
from dmctrl.control.whole_turns import Turn
from dmctrl.core.errors import did_you_mean
from dmctrl.core.types import Array
from dmctrl.core.values import ByName
from dmctrl.mechanics.multibody import poses
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem, check_inertia
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription, Port, Pose, number_of
from dmctrl.mechanics.multibody.parts import Bodies
from dmctrl.mechanics.multibody.step import Stepper
from dmctrl.models import parameters
from dmctrl.models.multibody import parts as linkage_parts
from dmctrl.models.multibody.options import LinkageFile
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig, Start
from dmctrl.rigfile.yaml_source import Key
from dmctrl.symbolic import expression
from dmctrl.systems.limits import StateLimits
from dmctrl.systems.modes import Modes

_NO_STIFFNESS = 1e-6  # of the toppling mode's
_ONE_TURN = 6.28  # rad, as a file may round it
_ROUGH, _ROUGH_START = 0.02, 0.7  # of the size
_FURTHEST_START_M = 0.7
_LEAST_SPEED = 0.25  # of the one that is given
_ON_ANGLES = {"force": "torque", "moment": "torque", "displacement": "angle", "position": "angle"}
_ON_ANGLES |= {"velocity": "angular_velocity", "acceleration": "angular_acceleration"}


class LinkageRig(Rig):
    file: LinkageFile
    model: LinkageDescription
    structure: ConstrainedSystem

    def _describe_model(self) -> None:
        file, section = self.file, self.file.model
        self.model = LinkageDescription(linkage_parts.read(section, self.source), section.parameters, section.step)
        target = file.plan.target if file.plan else None
        used = parameters.names_used(
            [(("model",), self.model.parts), (("control", "pose"), file.control.pose)], file, self.source
        )
        parameters.check_used(section.parameters, used, section.coordinates, file, self.source)
        with self.source.blaming("model"):
            self.mechanism = self.model.mechanism()
            if section.bodies:
                self.model.assembled(self.mechanism, Pose())
        operating, key = (
            (target, ("plan", "target")) if file.control.pose is None else (file.control.pose, ("control", "pose"))
        )
        self.model = replace(self.model, initial=self._initial(file.initial, "position", ("initial",)))
        with self.source.blaming("initial"):
            self._first_pose = self.model.assembled(self.mechanism, self.model.initial)
        with self.source.blaming("model"):
            check_inertia(self.mechanism, self._first_pose)
        if operating is not None:
            self.model = replace(self.model, operating=self.pose(operating, key))
            self.pose_of(operating, key)

    def pose(self, given: ByName | None, key: Key) -> Pose:
        """A point or a vector stands for each of its components."""
        if isinstance(given, str):
            raise self.source.error(key, "name what it is for, such as {hinge: 0.5} or {P: [1, 0]}.")
        values: dict[str, str] = {}
        for name, each in (given or {}).items():
            names, texts = self._components(name, (*key, name)), [each] if isinstance(each, str) else each
            if len(names) != len(texts):
                raise self.source.error((*key, name), f"give {len(names)} number{'s' * (len(names) > 1)}.")
            with self.source.blaming(*key, name):
                self.model.numbers(tuple(texts))
            values |= zip(names, texts, strict=True)
        return Pose(values)

    def _components(self, name: str, key: Key) -> list[str]:
        if found := [each for each in self.mechanism.names if each in (f"{name}.{axis}" for axis in "xyz")]:
            return found
        with self.source.blaming(*key):
            return [self.mechanism.names[number_of(name, self.mechanism)]]

    def _initial(self, initial: schema.Initial, what: str, key: Key) -> Pose:
        held = (each for name in initial.hold or () for each in self._components(name, (*key, "hold")))
        pose = self.pose(getattr(initial, what), (*key, what))
        return pose._replace(held=tuple(each for each in held if what == "position" or each in pose.values))

    def pose_of(self, given: ByName, key: Key) -> Array:
        """q, as near to the initial pose as it may be. What is given may be a little rough."""
        pose = self.pose(given, key)
        with self.source.blaming(*key):
            q = self.mechanism.whole(self.model.assembled(self.mechanism, pose, self._first_pose))
        if miss := self._miss(q, self.model.wish(self.mechanism, pose), _ROUGH * self.mechanism.size):
            raise self.source.error(key, f"the linkage cannot get there: the nearest pose has {miss}. Ask less.")
        return q

    def _miss(self, nearest: Array, wish: poses.Wish, tolerance: float, norm: float = math.inf) -> str | None:
        """The coordinate that is furthest from the wish, if that norm of the misses is past the tolerance."""
        misses = np.nan_to_num(np.abs(nearest - wish.values) / self.mechanism.units)
        if np.linalg.norm(misses, norm) <= tolerance:
            return None
        worst = int(misses.argmax())
        return f"{self.mechanism.names[worst]} = {round(nearest[worst], 12) + 0:.6g}, not {wish.values[worst]:.6g}"

    def _check_start(
        self, mechanism: Mechanism, motion: Sequence[Array], wishes: Sequence[poses.Wish], key: Key
    ) -> None:
        """`motion` is z and its rates. A start may be rough, but one that is far off has a wrong name, sign or unit."""
        (z, rates), (position, velocity) = motion, wishes
        if miss := self._miss(mechanism.whole(z), position, min(_ROUGH_START * mechanism.size, _FURTHEST_START_M), 2):
            raise self.source.error(
                (*key, "position"),
                f"no pose that closes is near it: the nearest has {miss}. Correct it, in metres and radians.",
            )
        allowed = mechanism.spread @ rates
        kept, asked = (np.linalg.norm((rate / mechanism.units)[velocity.named]) for rate in (allowed, velocity.values))
        if kept < _LEAST_SPEED * asked and (miss := self._miss(allowed, velocity, 0)):
            raise self.source.error(
                (*key, "velocity"),
                f"the joints allow no motion near it: the nearest has the rate of {miss}. Give one that they allow.",
            )

    def _weights(self, place: schema.Place, key: Key) -> dict[str, float]:
        given = [name for name in ("joint", "point", "coordinate") if getattr(place, name) is not None]
        if len(given) != 1 or (place.point is None) != (place.direction is None):
            raise self.source.error(key, "give its place as one of 'joint', 'coordinate', or 'point' with 'direction'.")
        name, key, section = getattr(place, given[0]), (*key, given[0]), self.file.model
        moving = {"joint": [*section.joints, *section.springs], "point": section.points}.get(
            given[0], self.mechanism.names
        )
        moving = [each for each in moving if each in self.mechanism.names or f"{each}.x" in self.mechanism.names]
        if name not in moving:
            what = {"joint": "revolute or prismatic joint, or spring"}.get(given[0], f"{given[0]} that moves")
            raise self.source.error(key, f"the model has no such {what}. {did_you_mean(name, moving)}")
        if place.direction is None:
            return {name: 1.0}
        names, length = self._components(name, key), math.hypot(*place.direction)
        if len(names) != len(place.direction) or not length:
            raise self.source.error((*key[:-1], "direction"), f"give {len(names)} numbers, not all zero.")
        return {each: share / length for each, share in zip(names, place.direction, strict=True)}

    def _row(self, weights: Mapping[str, float]) -> Array:
        return np.array([weights.get(name, 0.0) for name in self.mechanism.names])

    def in_its_unit(self, channel: schema.ChannelT, key: Key) -> schema.ChannelT:
        kind, joint = channel.kind, self.file.model.joints.get(next(iter(self._weights(channel, key))))
        if kind == "strain" or (kind == "displacement" and isinstance(channel, schema.Actuator)):
            raise self.source.error((*key, "kind"), "a linkage has no shakers or strain gauges. Choose another kind.")
        if joint is not None and joint.type == "revolute":
            return channel.model_copy(update={"kind": _ON_ANGLES.get(kind, kind)})
        if self.file.model.bodies and kind in ("moment", *_ON_ANGLES.values()):
            raise self.source.error((*key, "kind"), "this needs a revolute joint. Name one as 'joint'.")
        return channel

    def port(self, channel: schema.Actuator | schema.Sensor, key: Key) -> Port:
        weights = self._weights(channel, key)
        if not np.abs(self._row(weights) @ self.mechanism.spread).max() > 1e-12:
            raise self.source.error(key, "the ground holds this, so it never moves. Choose another place.")
        return Port(channel.kind, weights)

    def described(self, port: Port) -> dict[str, Any]:
        return {"kind": port.kind, "on": dict(port.weights)}

    def built(self, model: LinkageDescription, key: Key, sensors: Sequence[Port] = ()) -> ConstrainedSystem:
        with self.source.blaming(*key):
            structure = model.build(self.actuator_ports, sensors)
        if structure.mechanism.names != self.mechanism.names:
            raise self.source.error(key, "with these the bodies need other coordinates. Keep an inertia from zero.")
        return structure

    def first_motion(
        self,
        initial: schema.Initial,
        model: LinkageDescription,
        mechanism: Mechanism,
        key: Key,
        pose: Array | None = None,
    ) -> tuple[Array, Array]:
        """z and its rates at t = 0, and the state half a step later. `pose` is that z, if it is known."""
        position, velocity = (self._initial(initial, each, key) for each in ("position", "velocity"))
        stepper = Stepper(mechanism, model.step_s, is_redundant=True)
        with self.source.blaming(*key), np.errstate(all="ignore"):
            z = model.assembled(mechanism, position) if pose is None else pose
            rates = poses.velocity(mechanism, z, model.wish(mechanism, velocity))
            motion = mechanism.state(stepper.after(stepper.start(z, rates)))
        if pose is None:
            self._check_start(
                mechanism, (z, rates), [model.wish(mechanism, wish) for wish in (position, velocity)], key
            )
        if not np.isfinite(motion).all():
            raise self.source.error(
                key, "the first step from here has no solution. Start slower, or shorten model.step."
            )
        return np.concatenate([z, rates]), motion

    def start_of(
        self, initial: schema.Initial, model: LinkageDescription, structure: ConstrainedSystem, key: Key
    ) -> Start:
        first, motion = self.first_motion(initial, model, structure.mechanism, key)
        return Start(structure.mechanism.whole(first[: len(first) // 2])[None], motion, model.step_s / 2)

    def change_of(self, disturbance: schema.Disturbance, model: LinkageDescription, key: Key) -> Array:
        if disturbance.displacement is not None:
            raise self.source.error((*key, "displacement"), "a linkage can be struck, not moved. Give a 'velocity'.")
        rates = model.wish(self.mechanism, self.pose(disturbance.velocity, (*key, "velocity"))).values
        return np.pad(np.nan_to_num(rates), (len(rates), 0))

    def _state_limits(self) -> StateLimits:
        parts = []
        for name, limit in self.file.limits.items():
            key, bounds = ("limits", name), np.array([-math.inf, math.inf])
            weights = self._weights(limit, key)
            for side, what in enumerate(("min", "max")):
                if (text := getattr(limit, what)) is not None:
                    with self.source.blaming(*key, what):
                        bounds[side] = expression.constant(text, self.model.parameters)
            if np.isinf(bounds).all() or bounds[0] > bounds[1]:
                raise self.source.error(key, "give its 'min', its 'max', or both with 'min' the lower.")
            row = self._row(weights)
            size = self.mechanism.size * np.abs(self._row(weights) * self.mechanism.units).max()
            rows, after = sparse.csr_array(row[None]) @ self.system.coordinate_map, np.array([limit.after or -math.inf])
            parts.append(
                StateLimits(
                    rows,
                    bounds[:1],
                    bounds[1:],
                    after,
                    np.array([size]),
                    [f"the limit '{name}' on {', '.join(weights)}"],
                )
            )
        return StateLimits.joined(parts, self.system.state_size)

    @property
    def coordinate_names(self) -> list[str]:
        return self.mechanism.names

    def shown(self, q: Array) -> Array:
        return q

    def layout(self) -> dict[str, Any]:
        if not isinstance(parts := self.model.parts, Bodies):
            return {"coordinates": self.coordinate_names}
        names, joints = self.mechanism.names, [name for name, each in parts.joints.items() if each.has_coordinate]
        sketch = {
            "points": {name: self.model.numbers(each).tolist() for name, each in parts.points.items()},
            "moves": {name: names.index(f"{name}.x") for name in parts.points if name not in parts.ground},
            "bodies": [list(each.points) for each in parts.bodies.values()],
            "springs": [list(each.points) for each in parts.springs.values()],
        }
        return {"coordinates": names, "joints": joints, "sketch": sketch}

    def target_levels(self, target: ByName, count: int) -> Array:
        return np.tile(self.pose_of(target, ("plan", "target")), (count, 1))

    def terminal_coordinates(self, target: Array) -> dict[int, str]:
        """As many as it has degrees of freedom, and the joints' own where those will do."""
        mechanism = self.mechanism
        motions = mechanism.spread @ poses.tangent(mechanism, target[mechanism.kept]) / mechanism.units[:, None]
        order = linalg.qr((motions * np.where(mechanism.relative, 100, 1)[:, None]).T, mode="r", pivoting=True)[1]
        return {at: f"{mechanism.names[at]}{{}}" for at in sorted(order[: motions.shape[1]].tolist())}

    @property
    def modes(self) -> Modes:
        return self.structure.modes

    @property
    def vibration_period_s(self) -> float:
        return 2 * math.pi / self.structure.omega

    @property
    def damping_ratios(self) -> list[float | None]:
        small = self.structure.minimal.structure
        losses, omegas = small.damping_matrix.diagonal().tolist(), (2 * np.pi * self.modes.frequencies_hz).tolist()
        return [
            loss / (2 * omega) if omega and small.vibration.has_real_modes else None
            for loss, omega in zip(losses, omegas, strict=False)
        ]

    @cached_property
    def scale(self) -> Scale:
        basis, units, omega = self.structure.minimal.basis, self.mechanism.units, self.structure.omega
        mass = float(np.mean(np.abs(basis / units[:, None]).max(axis=0) ** -2))

        def worth(port: Port) -> float:
            rate = omega ** (port.kind.endswith("velocity") + 2 * port.kind.endswith("acceleration"))
            row = self._row(port.weights)
            return rate * (math.sqrt(mass * np.mean((row @ basis) ** 2)) or np.abs(row * units).max())

        return Scale(
            mass, omega, *(np.array(list(map(worth, each))) for each in (self.actuator_ports, self.sensor_ports))
        )

    def reach(self, port: Port) -> Array:
        """Over the largest motion of any coordinate."""
        row, units = self._row(port.weights), self.mechanism.units
        return (
            np.abs(row @ self.modes.amplitudes)
            / np.linalg.norm(row * units)
            / np.abs(self.modes.amplitudes / units[:, None]).max(axis=0)
        )

    @cached_property
    def _position_sensors(self) -> dict[int, int]:
        """For each sensor that reads one coordinate, by its place, that coordinate's."""
        rows = {
            place: np.flatnonzero(self._row(port.weights))
            for place, port in enumerate(self.sensor_ports)
            if port.kind in ("angle", "displacement", "position")
        }
        return {place: int(row[0]) for place, row in rows.items() if len(row) == 1}

    @cached_property
    def _angle_sensors(self) -> list[int]:
        return [place for place in self._position_sensors if self.sensor_ports[place].kind == "angle"]

    @cached_property
    def toppling_sensors(self) -> list[int]:
        """The places of those that read an angle whose stiffness at the held pose is negative."""
        if not (self.modes.growth and self._angle_sensors):
            return []
        _, basis, _, squares = self.structure.minimal
        motions = np.linalg.pinv(basis[list(self._position_sensors.values())])  # each moves one sensor alone
        stiffness = dict(zip(self._position_sensors, squares @ motions**2 / (motions**2).sum(axis=0), strict=True))
        return [place for place in self._angle_sensors if stiffness[place] < _NO_STIFFNESS * squares[0]]

    @cached_property
    def turns(self) -> list[Turn]:
        """Of the angles that wrap. Turns count under a spring or a limit, and for a pose of a whole turn or more."""
        mechanism, turns = self.mechanism, {}
        for place in self._angle_sensors:
            coordinate = self._position_sensors[place]
            if abs(self.structure.linearised_at[coordinate]) > _ONE_TURN or coordinate not in mechanism.kept:
                continue
            change = 2 * math.pi * (mechanism.kept == coordinate)
            state = self.system.settled(np.pad(mechanism.spread @ change, (0, len(mechanism.names))))
            is_periodic = mechanism.is_unchanged_by(change) and not mechanism.is_unchanged_by(change / 3)
            if is_periodic and not (self.state_limits.rows @ state).any():
                turns[coordinate] = Turn(place, self.system.sensor_map @ state, state)
        return list(turns.values())

    def still_at(self, readings: Array) -> Array:
        """The structure's state at rest, as the sensors show it. What they leave open stays near the held pose."""
        values = np.full(len(self.mechanism.names), np.nan)
        for place, coordinate in self._position_sensors.items():
            values[coordinate] = readings[place] / self._row(self.sensor_ports[place].weights)[coordinate]
        wish = poses.Wish(values, np.zeros(len(values), dtype=bool))
        z = poses.assembled(self.mechanism, wish, self.structure.equilibrium.z)
        return self.mechanism.state(np.pad(z, (0, len(z))))

    def findings(self) -> dict[str, Any]:
        structure, (z, forces, _, holds) = self.structure, self.structure.equilibrium
        return {
            "degrees_of_freedom": structure.freedom,
            "redundant_constraints": structure.freedom - self.mechanism.counted_freedom,
            "pose": dict(zip(self.coordinate_names, self.mechanism.whole(z).tolist(), strict=True)),
            "holding_forces": dict(zip(self.actuators, forces.tolist(), strict=True)) if holds else None,
        }
