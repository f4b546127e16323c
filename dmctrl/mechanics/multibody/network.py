"""Bodies and joints as equations in the unknowns y: the named points and vectors, a coordinate for each joint, spring
and mode, and each body's frames. Sharing a point or a vector is linear in y, and all else is a quadric.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.flexible import beam
from dmctrl.mechanics.multibody.flexible.body import FlexibleBody, flexible_body
from dmctrl.mechanics.multibody.flexible.floating import Floating, floating_shape, section_shape
from dmctrl.mechanics.multibody.forms import Form, product
from dmctrl.mechanics.multibody.frames import Frame, Shape, shape_of, unit
from dmctrl.mechanics.multibody.parts import GROUND, Bodies, Joint, Vector
from dmctrl.mechanics.multibody.quadrics import Quadrics

_FIRM = 1e3  # the weight of a body's rigidity and of a held coordinate, beside a joint's gap
_NOTABLE = 0.05  # of the widest gap
_MOST_GYRATION = 10.0  # of the longest body
_DENSE_FIT = 300  # unknowns


class Network:
    """Its `frames` are the ground's, each body's, and as BODY.POINT each section of a flexible one."""

    def __init__(self, parts: Bodies, number: Callable[[Vector], Array]) -> None:
        self.parts, self.drawn = parts, {name: number(point) for name, point in parts.points.items()}
        self.drawn |= {name: unit(number(vector), name) for name, vector in parts.vectors.items()}
        self.axes = axes = "xyz"[: len(parts.gravity)]
        self._number, self.flexible = number, dict[str, FlexibleBody]()
        joints = [joint for joint in parts.joints.values() if joint.has_coordinate]
        self._oriented = {self.turning(joint, side) for joint in joints for side in (0, 1)}
        shapes = dict(shape for name in parts.bodies for shape in self._shapes(name))
        longest = max(shape.length for shape in shapes.values()) or np.inf
        # A rotor that is given next to no mass has an absurd radius of gyration.
        self.size = min(max(shape.extent for shape in shapes.values()), _MOST_GYRATION * longest) or 1.0

        moving = [name for name in self.drawn if name not in parts.ground]
        self.relative = [*(name for name, joint in parts.joints.items() if joint.has_coordinate), *parts.springs]
        self.relative += parts.tyres
        self.modes = [name for body in self.flexible.values() for name in body.mode_names]
        self.names = [*(f"{name}.{axis}" for name in moving for axis in axes), *self.relative, *self.modes]
        self.named, unknowns_of = len(self.names), dict[str, list[str]]()
        for name, shape in shapes.items():
            rows = ("centre", "e1", "e2", "e3")[: shape.unknowns // len(axes)]
            unknowns_of[name] = [f"{name}.{row}.{axis}" for row in rows for axis in axes]
            self.names += self.flexible[name].vector_names if name in self.flexible else unknowns_of[name]
        self.places = {name: at for at, name in enumerate([*self.names, ""])}
        self.one = self.picks([""])

        points = {name: self.drawn[name] for name in parts.points if name in parts.ground}
        vectors = {name: self.drawn[name] for name in parts.vectors if name in parts.ground}
        self.frames = {GROUND: Frame.ground(points, vectors, self.one[0], len(axes))}
        self.frames |= {name: Frame(shape, self.picks(unknowns_of[name])) for name, shape in shapes.items()}
        self.floating = {name: self._floating(body) for name, body in self.flexible.items()}
        self.markers = {name: self.frames[GROUND].marker(name) for name in parts.ground}
        self.markers |= {name: self.picks([f"{name}.{axis}" for axis in axes]) for name in moving}
        # In metres, for each frame and each of its points and vectors: where the frame has it, less where it is.
        self.links = {
            (frame, name): (self.frames[frame].marker(name) - self.markers[name])
            * (self.size if name in shape.vectors else 1)
            for frame, shape in shapes.items()
            if frame not in self.flexible
            for name in (*shape.points, *shape.vectors)
        }
        self.angles = {name: self._angle(joint) for name, joint in parts.joints.items() if joint.kind == "revolute"}
        self.forms = list(self._forms())

    def bearer(self, body: str, marker: str, near: str = "") -> str:
        """The frame by which a body has a point or a vector. Of several sections, that at the point `near`."""
        if body == GROUND or (flexible := self.parts.bodies[body].flexible) is None:
            return body
        points = flexible.sections.get(marker, (marker,))
        return f"{body}.{near if near in points else points[0]}"

    def turning(self, joint: Joint, side: int) -> str:
        """The frame that has the joint's axis, on its first or second body."""
        return self.bearer(joint.bodies[side], (joint.axes or joint.points)[side], joint.points[side])

    def _shapes(self, name: str) -> Iterator[tuple[str, Shape]]:
        body, number = self.parts.bodies[name], self._number
        if body.flexible is None:
            yield name, shape_of(name, body, number, name in self._oriented)
            return
        vectors = {label: unit(number(place), label) for label, place in body.vectors.items()}
        sections = {}
        for point in body.points:
            fixed = {label: vector for label, vector in vectors.items() if point in body.flexible.sections[label]}
            sections[point] = section_shape(
                point, fixed, len(self.axes), bool(fixed) or f"{name}.{point}" in self._oriented
            )
        ends = {point: beam.CLAMPED if shape.basis.size else self._hold(point) for point, shape in sections.items()}
        flexible = self.flexible[name] = flexible_body(name, body, ends, number)
        for point, shape in sections.items():
            if shape.basis.size and np.isnan(flexible.component.sections[point].turns).any():
                raise InputError(
                    f"'{name}' has a vector or a named joint at '{point}', whose nodes cannot fix a rotation. Give "
                    "that point more nodes in 'interface'."
                )
        yield name, floating_shape(flexible, {label: number(place) for label, place in body.points.items()}, vectors)
        yield from ((f"{name}.{point}", shape) for point, shape in sections.items())

    def _hold(self, point: str) -> int:
        """Whether anything but its own body puts a force on a beam's end."""
        parts = self.parts
        users = [
            parts.ground,
            *(part.points for kind in (parts.bodies, parts.joints, parts.springs) for part in kind.values()),
        ]
        users += [(contact.point,) for contact in parts.contacts.values()]
        return beam.PINNED if sum(point in names for names in users) > 1 else beam.FREE

    def _floating(self, body: FlexibleBody) -> Floating:
        sections = {point: self.frames[f"{body.name}.{point}"] for point in self.parts.bodies[body.name].points}
        return Floating(body, self.frames[body.name], sections, self.picks)

    def picks(self, names: Sequence[str]) -> Array:
        """A row on (y, 1) for each. The name of 1 is empty."""
        rows = np.zeros((len(names), len(self.places)))
        rows[np.arange(len(names)), [self.places[name] for name in names]] = 1
        return rows

    def distance(self, spring: str) -> float:
        """In the drawn pose."""
        first, second = self.parts.springs[spring].points
        if not (length := float(np.linalg.norm(self.drawn[second] - self.drawn[first]))):
            raise InputError(f"the two ends of the spring '{spring}' are at one place. Move them apart.")
        return length

    @property
    def up(self) -> Array:
        return -unit(self._number(self.parts.gravity), "gravity, which tyres need,")

    def wheel(self, tyre: str) -> Array:
        """Its parts, as tyres.py has them."""
        joint = self.parts.joints[self.parts.tyres[tyre].joint]
        frame, axle = self.frames[self.turning(joint, 1)], joint.axes[1]
        return np.vstack([frame.marker(joint.points[1]), frame.marker(axle), *frame.across(axle), self.picks([tyre])])

    def _angle(self, joint: Joint) -> tuple[Form, Form]:
        """Its cosine and its sine."""
        first, second = (self.frames[self.turning(joint, side)].across([*joint.axes, None][0]) for side in (0, 1))
        return product(first[0], second[0]), product(first[1], second[0])

    def _forms(self) -> Iterator[Form]:
        """Each is in metres. A slide's come first, so that none of those is taken for a repeat."""
        for name, joint in self.parts.joints.items():
            first, second = (self.frames[self.turning(joint, side)] for side in (0, 1))
            if joint.kind == "prismatic":
                ends = [
                    self.frames[self.bearer(*end)].marker(end[1])
                    for end in zip(joint.bodies, joint.points, strict=True)
                ]
                offset, across = ends[1] - ends[0], first.across(joint.axes[0])
                yield from (product(offset, normal, name, "normal") for normal in across)
                along, travel = first.marker(joint.axes[0]), self.picks([name])
                yield product(np.vstack([offset, travel]), np.vstack([along, -self.one]), name, "coordinate")
                if len(across) == 2:
                    yield product(self.size * across[0], second.across(joint.axes[1])[1], name, "turn")
            if joint.kind == "universal":
                yield product(self.size * first.marker(joint.axes[0]), second.marker(joint.axes[1]), name, "turn")
            if joint.mimic:
                multiplier, offset_by = self._number(joint.mimic[1:])
                miss = np.array([[1, -multiplier, -offset_by]]) @ self.picks([name, joint.mimic.joint, ""])
                yield product(miss * (self.size if joint.kind == "revolute" else 1), self.one, name, "mimic")
        for name, spring in self.parts.springs.items():
            span, length = self.markers[spring.points[1]] - self.markers[spring.points[0]], self.picks([name])
            left = np.vstack([span, length]) / (2 * self.distance(name))
            yield product(left, np.vstack([span, -length]), name, "coordinate")
        for name in self.parts.tyres:
            yield product(self.up[None] @ self.wheel(name)[:3] - self.picks([name]), self.one, name, "coordinate")
        for frame in (frame for name, frame in self.frames.items() if name != GROUND):
            for one, other, less in frame.rigidity():
                scale = min(frame.shape.extent or self.size, self.size) / 2
                yield product(scale * np.vstack([one, self.one]), np.vstack([other, -less * self.one]))
        for body in self.floating.values():
            yield from body.constraints(self.size)

    def quadrics(self, plain: Sequence[Form]) -> Quadrics:
        """On y: those forms, and the angles."""
        forms = [*plain, *(pair[part] for part in range(2) for pair in self.angles.values())]
        return Quadrics(forms, self.picks(list(self.angles))[:, :-1], self.size)

    def drawn_pose(self) -> Array:
        """(y, 1)."""
        turns = {name: self._number(turn).reshape(3, 3) for name, turn in self.parts.turns.items()}
        rigid = [(self.frames[name], turns.get(name)) for name in self.parts.bodies if name not in self.floating]
        y = sum((frame.posed(*frame.fitted(self.drawn, turn)) for frame, turn in rigid), self.one[0])
        y = sum((body.fitted(self.drawn) for body in self.floating.values()), y)
        for name, place in self.drawn.items():
            if name not in self.parts.ground:
                y = y + place @ self.markers[name]
        values = {name: np.arctan2(sine.value(y), cosine.value(y)) for name, (cosine, sine) in self.angles.items()}
        values |= {form.owner: form.value(y) for form in self.forms if form.role == "coordinate"}
        values |= {name: np.array(self.distance(name)) for name in self.parts.springs}
        return y + np.array(list(values.values())) @ self.picks(list(values))

    def counted_freedom(self) -> int:
        """Gruebler's count."""
        shared = sum(len(self.axes) - (name in self.parts.vectors) for _, name in self.links)
        moving = (name for name in self.drawn if name not in self.parts.ground)
        of_markers = sum(len(self.axes) - (name in self.parts.vectors) for name in moving)
        borne = Counter(form.role for form in self.forms)
        free = sum(self.frames[name].shape.freedom for name in self.parts.bodies) + len(self.modes)
        return free + of_markers - shared - borne["normal"] - borne["turn"] - borne["mimic"]

    def gaps(self, start: Array, held: NDArray[np.bool]) -> str:
        """In words: the joints that stay open when every body is rigid, and those of `start` that are `held` are."""
        joints = self.parts.joints.items()
        labels = {
            name: next((label for label, joint in joints if name in joint.points + joint.axes), name)
            for name in self.drawn
        }
        held = held | np.isin(self.names, self.modes)
        owners = [form.owner if form.owner in (*self.parts.joints, *self.parts.springs) else "" for form in self.forms]
        names = [
            *[""] * held.sum(),
            *(labels[name] for _, name in self.links for _ in self.axes),
            *owners,
            *self.angles,
        ]
        weights = np.array([1.0 if name else _FIRM for name in names])
        linear = np.vstack([(np.arange(len(start)) == np.flatnonzero(held)[:, None]), *self.links.values()])
        linear[: held.sum(), -1] = -start[:-1][held]
        quadrics = self.quadrics(self.forms)

        def misses(y: Array) -> Array:
            return weights * np.concatenate([linear @ np.append(y, 1.0), quadrics.values(y)])

        def slopes(y: Array) -> Array | sparse.csr_array:
            rows = weights[:, None] * np.vstack([linear[:, :-1], quadrics.at(y)[1]])
            return rows if len(y) <= _DENSE_FIT else sparse.csr_array(rows)

        from scipy.optimize import least_squares  # slow to load, and only a failure needs it

        first, last = held.sum(), len(linear)
        left = least_squares(misses, start[:-1], slopes, max_nfev=40).fun
        sizes = [*np.linalg.norm(left[first:last].reshape(-1, len(self.axes)), axis=1), *np.abs(left[last:])]
        widths = dict.fromkeys(filter(None, names), 0.0)
        for name, size in zip(names[first : last : len(self.axes)] + names[last:], sizes, strict=True):
            if name:
                widths[name] += size
        least = _NOTABLE * max(widths.values())
        return ", ".join(f"{name} (by {width:.2g} m)" for name, width in widths.items() if width > least)
