"""A URDF's tree as points, vectors, bodies and joints, with those that the rig file adds.

Each body's own frame is the ground's in the pose where every joint is zero.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from dmctrl.core.errors import did_you_mean
from dmctrl.core.source import Key, Source
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.parts import GROUND
from dmctrl.mechanics.robots import inertia
from dmctrl.models.multibody import options as keys
from dmctrl.models.multibody.urdf import file
from dmctrl.models.multibody.urdf.expansion import Expansion
from dmctrl.models.options import Limit

_GRAVITY = ["0", "0", "-9.81"]
_TOKEN, _TOKEN_RADIUS = 1e-6, 0.1  # of the whole mass, and of the size
_INSIDE = 0.1  # of its range: how far from a limit a joint is drawn, if it cannot be at zero
_PLACING = ("type", "bodies", "point", "axis")


def read(path: str, section: keys.MultibodyOptions, source: Source) -> Expansion:
    with source.blaming("model", "urdf"):
        urdf = file.read(path)
    return _Expander(urdf, section, source).expansion()


def _texts(numbers: Iterable[float]) -> list[str]:
    values = np.array(list(numbers), float)
    return list(map(repr, np.where(np.abs(values) > max(1e-15 * np.abs(values).max(), 1e-29), values, 0.0).tolist()))


def _moved(frame: Array, place: Sequence[str], is_point: bool) -> list[str]:
    """Expressions in another frame."""
    terms = [*(f"({text})" for text in place), str(int(is_point))]
    return [" + ".join(map("{}*{}".format, _texts(row), terms)) for row in frame[:3]]


def _mass_of(link: file.Link, frame: Array) -> inertia.Mass:
    turn = frame[:3, :3]
    moments = np.trace(link.inertia) / 2 * np.eye(3) - link.inertia
    return inertia.Mass(link.mass, turn @ link.centre + frame[:3, 3], turn @ moments @ turn.T)


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


class _Expander:
    def __init__(self, urdf: file.Urdf, section: keys.MultibodyOptions, source: Source) -> None:
        self._urdf, self._section, self._source = urdf, section, source
        self._moving = {name: joint for name, joint in urdf.joints.items() if joint.kind != "fixed"}
        if GROUND in self._moving:
            raise self._error(("urdf",), f"a joint is called '{GROUND}', which means the ground here. Rename it.")
        taken = {GROUND, *self._moving, *urdf.links}
        self._point = {
            link: _free(f"{link}_origin", taken) if link in (GROUND, *self._moving) else link for link in urdf.links
        }
        self._taken = taken | {*section.points, *section.vectors, *section.bodies, *section.joints, *section.springs}
        self._zero, self._drawn = self._frames({}), self._frames(self._drawn_values())
        above = {joint.child: joint for joint in urdf.joints.values()}
        self._body = dict.fromkeys(urdf.links, GROUND)
        for link in (link for link in urdf.links if link in above):
            is_fixed = above[link].kind == "fixed"
            self._body[link] = self._body[above[link].parent] if is_fixed else _free(f"{link}_body", self._taken)
        self._places: dict[str, dict[str, list[str]]] = {"points": {}, "vectors": {}}  # in the drawn pose
        self._markers = {body: {kind: dict[str, list[str]]() for kind in self._places} for body in self._body.values()}
        self._warnings = list[str]()

    def _error(self, key: Key, message: str) -> Exception:
        return self._source.error(("model", *key), message)

    def _drawn_values(self) -> dict[str, float]:
        values = dict.fromkeys(self._moving, 0.0)
        for name, joint in self._moving.items():
            if joint.span and not joint.span[0] <= 0 <= joint.span[1]:
                margin = _INSIDE * min(joint.span[1] - joint.span[0], math.pi)
                values[name] = float(np.clip(0, joint.span[0] + margin, joint.span[1] - margin))
        for name, (leader, multiplier, offset) in ((name, j.mimic) for name, j in self._moving.items() if j.mimic):
            values[name] = multiplier * values[leader] + offset
        return values

    def _frames(self, values: Mapping[str, float]) -> dict[str, Array]:
        frames: dict[str, Array] = dict.fromkeys(self._urdf.links, np.eye(4))
        above = {joint.child: (name, joint) for name, joint in self._urdf.joints.items()}
        for name, joint in (above[link] for link in self._urdf.links if link in above):
            move, along = np.eye(4), values.get(name, 0.0) * joint.axis
            if joint.kind == "prismatic":
                move[:3, 3] = along
            else:
                move[:3, :3] = Rotation.from_rotvec(along).as_matrix()
            frames[joint.child] = frames[joint.parent] @ joint.origin @ move
        return frames

    def _mark(self, kind: str, name: str, link: str, place: Array, *others: str) -> str:
        """A point or a vector, at that place in the link's frame, on its body and on those of the other links."""
        place = np.append(place, kind == "points")
        self._places[kind][name] = _texts(self._drawn[link][:3] @ place)
        for owner in (link, *others):
            self._markers[self._body[owner]][kind][name] = _texts(self._zero[link][:3] @ place)
        return name

    def _joint(self, name: str, joint: file.Joint) -> keys.Joint:
        axis = self._mark("vectors", _free(f"{name}_axis", self._taken), joint.child, joint.axis, joint.parent)
        points = [self._point[joint.child]]
        if joint.kind == "prismatic":
            points.insert(
                0, self._mark("points", _free(f"{name}_zero", self._taken), joint.parent, joint.origin[:3, 3])
            )
        else:
            self._mark("points", points[0], joint.child, np.zeros(3), joint.parent)
        fields: dict[str, Any] = {
            "type": "prismatic" if joint.kind == "prismatic" else "revolute",
            "bodies": [self._body[joint.parent], self._body[joint.child]],
            "point": points,
            "axis": [axis],
        }
        losses = {"damping": joint.damping, "coulomb": joint.friction}
        fields |= {key: repr(value) for key, value in losses.items() if value}
        if joint.mimic:
            leader, multiplier, offset = joint.mimic
            fields["mimic"] = keys.Mimic.model_construct(joint=leader, multiplier=repr(multiplier), offset=repr(offset))
        if (stated := self._section.joints.get(name)) is not None:
            for key in (key for key in _PLACING if getattr(stated, key) is not None):
                raise self._error(("joints", name, key), "the URDF file gives this. Remove it, or rename the joint.")
            fields |= {key: value for key, value in stated if value is not None}
        return keys.Joint.model_construct(**fields)

    def _added_joint(self, name: str, joint: keys.Joint) -> keys.Joint:
        if joint.type is None:
            raise self._error(
                ("joints", name), f"the URDF file has no such joint that moves. {did_you_mean(name, self._moving)}"
            )
        return joint.model_copy(update={"bodies": joint.bodies and [self._body.get(b, b) for b in joint.bodies]})

    def _add_markers(self, link: str, body: keys.Body) -> None:
        for other in set(body.changed_keys()) - self._places.keys():
            raise self._error(
                ("bodies", link, other), "the URDF file describes this link. For a payload, add a body at its point."
            )
        for kind, drawn in self._places.items():
            stated, is_point = getattr(body, kind), kind == "points"
            for name in stated:
                key, is_own = ("bodies", link, kind), isinstance(stated, dict)
                if not is_own and name not in drawn:
                    raise self._error(key, f"'{name}' is not in model.{kind}. {did_you_mean(name, drawn)}")
                if len(place := (stated if is_own else drawn)[name]) != 3:
                    raise self._error(key, f"a URDF model is in space, so '{name}' needs three numbers.")
                to_link = np.eye(4) if is_own else np.linalg.inv(self._drawn[link])
                self._markers[self._body[link]][kind][name] = _moved(self._zero[link] @ to_link, place, is_point)
                drawn.setdefault(name, _moved(self._drawn[link], place, is_point))

    def _masses(self) -> dict[str, inertia.Mass]:
        of_links = {name: _mass_of(link, self._zero[name]) for name, link in self._urdf.links.items()}
        size = float(np.ptp([frame[:3, 3] for frame in self._zero.values()], axis=0).max()) or 1.0
        token = _TOKEN * (sum(of_links[link].kg for link, body in self._body.items() if body != GROUND) or 1.0)
        moment, parents = token * (_TOKEN_RADIUS * size) ** 2, {self._body[j.parent] for j in self._moving.values()}
        masses, unreal, massless = {}, [], []
        for joint in self._moving.values():
            body, frame = self._body[joint.child], self._zero[joint.child]
            mass, is_changed = inertia.joined(of_links[link] for link in of_links if self._body[link] == body).real()
            unreal += [joint.child] * bool(is_changed)
            is_light = mass.about(frame[:3, 3], frame[:3, :3] @ joint.axis) < 1e-3 * moment
            if body not in parents and (not mass.kg if joint.kind == "prismatic" else is_light):
                mass = inertia.joined([mass, inertia.Mass(token, frame[:3, 3], moment * np.eye(3))])
                massless.append(joint.child)
            masses[body] = mass
        if unreal:
            self._warnings.append(
                f"no real body has the inertia of {_listed(unreal)}, so the nearest real one is used. In the URDF "
                "file, no moment may be negative or exceed the sum of the other two."
            )
        if massless:
            self._warnings.append(
                f"nothing resists the motion of {_listed(massless)}, so a token {token:.2g} kg stands in. Poses are "
                "right, but the forces there are not. Add an <inertial> in the URDF file."
            )
        return masses

    def _limits(self, joints: Mapping[str, keys.Joint]) -> dict[str, Limit]:
        limits = {}
        for name, joint in self._moving.items():
            if joints[name].motion is None and joints[name].mimic is None:
                spans = {name: ("displacement", joint.span or ())}
                spans[f"{name}_speed"] = "velocity", (-joint.speed, joint.speed) if joint.speed else ()
                for label, (kind, span) in spans.items():
                    pairs = zip(("min", "max"), span, strict=False)
                    if sides := {side: repr(value) for side, value in pairs if math.isfinite(value)}:
                        limits[label] = Limit.model_validate({"joint": name, "kind": kind, **sides})
        return limits

    def expansion(self) -> Expansion:
        section = self._section
        for link, point in self._point.items():
            self._mark("points", point, link, np.zeros(3))
        joints = {name: self._joint(name, joint) for name, joint in self._moving.items()}
        joints |= {name: self._added_joint(name, joint) for name, joint in section.joints.items() if name not in joints}
        for kind, drawn in self._places.items():
            for name in (name for name in getattr(section, kind) if name in drawn):
                raise self._error((kind, name), "the URDF file gives this name too. Rename this one.")
            drawn |= getattr(section, kind)
        for link in (link for link in section.bodies if link in self._body):
            self._add_markers(link, section.bodies[link])
        bodies = {
            name: keys.Body.model_construct(
                points=self._markers[name]["points"],
                vectors=self._markers[name]["vectors"],
                mass=repr(mass.kg),
                centre=_texts(mass.centre),
                inertia=_texts(mass.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]),
            )
            for name, mass in self._masses().items()
        }
        bodies |= {name: body for name, body in section.bodies.items() if name not in self._body}
        for kind, drawn in self._places.items():  # the ground has a marker where it is drawn
            drawn |= self._markers[GROUND][kind]
        ground = [*self._markers[GROUND]["points"], *self._markers[GROUND]["vectors"], *section.ground]
        added = {"bodies": bodies, "joints": joints, "ground": ground, "gravity": section.gravity or _GRAVITY}
        carrying = [(self._body[joint.child], joint.child) for joint in self._moving.values()]
        return Expansion(
            section.model_copy(update=added | self._places),
            self._limits(joints),
            {name: joint.effort for name, joint in self._moving.items() if 0 < joint.effort < math.inf},
            {point: self._zero[link][:3, :3] for link, point in self._point.items()},
            {
                body: tuple(_texts((self._drawn[link][:3, :3] @ self._zero[link][:3, :3].T).ravel()))
                for body, link in carrying
            },
            self._warnings,
        )


def _listed(links: Sequence[str]) -> str:
    return ", ".join(f"'{link}'" for link in links[:4]) + f" and {len(links) - 4} more" * (len(links) > 4)
