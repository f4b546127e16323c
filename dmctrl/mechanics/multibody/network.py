"""Bodies and joints as equations in the unknowns y: the named points and vectors, a coordinate for each joint and
spring, and each body's frame. Sharing a point or a vector is linear in y, and all else is a quadric.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.frames import Frame, shape_of, unit
from dmctrl.mechanics.multibody.parts import GROUND, Bodies, Joint, Vector

_FIRM = 1e3  # the weight of a body's rigidity and of a held coordinate, beside a joint's gap
_NOTABLE = 0.05  # of the widest gap


class Form(NamedTuple):
    """(left y)' (right y)."""

    left: Array
    right: Array
    owner: str = ""  # a joint, or nobody
    role: str = "rigid"  # or `normal` or `turn`, which a joint bears; or `coordinate`

    def value(self, y: Array) -> Array:
        return (y @ self.left.T * (y @ self.right.T)).sum(axis=-1)

    def gradient(self, y: Array) -> Array:
        return y @ self.left.T @ self.right + y @ self.right.T @ self.left


class Network:
    def __init__(self, parts: Bodies, number: Callable[[Vector], Array]) -> None:
        self.parts, self.drawn = parts, {name: number(point) for name, point in parts.points.items()}
        self.drawn |= {name: unit(number(vector), name) for name, vector in parts.vectors.items()}
        self.axes = axes = "xyz"[: len(parts.gravity)]
        oriented = {body for joint in parts.joints.values() if joint.has_coordinate for body in joint.bodies}
        shapes = {name: shape_of(name, body, number, name in oriented) for name, body in parts.bodies.items()}
        self.size = max(shape.extent for shape in shapes.values()) or 1.0

        moving = [name for name in self.drawn if name not in parts.ground]
        self.relative = [*(name for name, joint in parts.joints.items() if joint.has_coordinate), *parts.springs]
        self.names = [*(f"{name}.{axis}" for name in moving for axis in axes), *self.relative]
        self.named = len(self.names)
        for name, shape in shapes.items():
            rows = ("centre", "e1", "e2", "e3")[: shape.unknowns // len(axes)]
            self.names += [f"{name}.{row}.{axis}" for row in rows for axis in axes]
        picks, self._place = np.eye(len(self.names) + 1), {name: at for at, name in enumerate(self.names)}
        self.one, self._picks = picks[-1:], picks

        points = {name: self.drawn[name] for name in parts.points if name in parts.ground}
        vectors = {name: self.drawn[name] for name in parts.vectors if name in parts.ground}
        self.frames = {GROUND: Frame.ground(points, vectors, picks[-1], len(axes))}
        for name, shape in shapes.items():
            self.frames[name] = Frame(shape, picks[self._place[f"{name}.centre.x"] :][: shape.unknowns])
        self.markers = {name: self.frames[GROUND].marker(name) for name in parts.ground}
        self.markers |= {name: picks[self._place[f"{name}.x"] :][: len(axes)] for name in moving}
        # In metres, for each body and each of its points and vectors: where the body has it, less where it is.
        self.links = {
            (body, name): (self.frames[body].marker(name) - self.markers[name])
            * (self.size if name in shape.vectors else 1)
            for body, shape in shapes.items()
            for name in (*shape.points, *shape.vectors)
        }
        self.angles = {name: self._angle(joint) for name, joint in parts.joints.items() if joint.kind == "revolute"}
        self.forms = list(self._forms())

    def coordinate(self, name: str) -> Array:
        return self._picks[self._place[name]][None]

    def distance(self, spring: str) -> float:
        """In the drawn pose."""
        first, second = self.parts.springs[spring].points
        if not (length := float(np.linalg.norm(self.drawn[second] - self.drawn[first]))):
            raise InputError(f"the two ends of the spring '{spring}' are at one place. Move them apart.")
        return length

    def _angle(self, joint: Joint) -> tuple[Form, Form]:
        """Its cosine and its sine."""
        first, second = (self.frames[body].across(joint.axes[0] if joint.axes else None) for body in joint.bodies)
        return Form(first[0], second[0]), Form(first[1], second[0])

    def _product(self, left: Array, right: Array, less: float, scale: float, *labels: str) -> Form:
        return Form(scale * np.vstack([left, self.one]), np.vstack([right, -less * self.one]), *labels)

    def _forms(self) -> Iterator[Form]:
        """Each is in metres. A slide's come first, so that none of those is taken for a repeat."""
        for name, joint in self.parts.joints.items():
            first, second = (self.frames[body] for body in joint.bodies)
            if joint.kind == "prismatic":
                offset = second.marker(joint.points[1]) - first.marker(joint.points[0])
                across = first.across(joint.axes[0])
                yield from (Form(offset, normal, name, "normal") for normal in across)
                along, travel = first.marker(joint.axes[0]), self.coordinate(name)
                yield Form(np.vstack([offset, travel]), np.vstack([along, -self.one]), name, "coordinate")
                if len(across) == 2:
                    yield Form(self.size * across[0], second.across(joint.axes[1])[1], name, "turn")
            if joint.kind == "universal":
                yield Form(self.size * first.marker(joint.axes[0]), second.marker(joint.axes[1]), name, "turn")
        for name, spring in self.parts.springs.items():
            span, length = self.markers[spring.points[1]] - self.markers[spring.points[0]], self.coordinate(name)
            left = np.vstack([span, length]) / (2 * self.distance(name))
            yield Form(left, np.vstack([span, -length]), name, "coordinate")
        for name in self.parts.bodies:
            frame = self.frames[name]
            yield from (self._product(*pair, (frame.shape.extent or self.size) / 2) for pair in frame.rigidity())

    def drawn_pose(self) -> Array:
        """(y, 1)."""
        y = sum((self.frames[name].fitted(self.drawn) for name in self.parts.bodies), self.one[0])
        for name, place in self.drawn.items():
            if name not in self.parts.ground:
                y = y + place @ self.markers[name]
        values = {name: np.arctan2(sine.value(y), cosine.value(y)) for name, (cosine, sine) in self.angles.items()}
        values |= {form.owner: form.value(y) for form in self.forms if form.role == "coordinate"}
        values |= {name: np.array(self.distance(name)) for name in self.parts.springs}
        return sum((value * self.coordinate(name)[0] for name, value in values.items()), y)

    def counted_freedom(self) -> int:
        """Gruebler's count."""
        shared = sum(len(self.axes) - (name in self.parts.vectors) for _, name in self.links)
        own = sum(len(self.axes) - (name in self.parts.vectors) for name in self.drawn if name not in self.parts.ground)
        borne = sum(form.role in ("normal", "turn") for form in self.forms)
        return sum(self.frames[name].shape.freedom for name in self.parts.bodies) + own - shared - borne

    def gaps(self, start: Array, held: NDArray[np.bool]) -> str:
        """In words: the joints that stay open when every body is rigid, and those of `start` that are `held` are."""
        joints = self.parts.joints.items()
        labels = {
            name: next((label for label, joint in joints if name in joint.points + joint.axes), name)
            for name in self.drawn
        }

        def misses(values: Array) -> Iterator[tuple[str, Array]]:
            y = np.append(values, 1.0)
            yield "", _FIRM * (values - start[:-1])[held]
            yield from ((labels[name], link @ y) for (_, name), link in self.links.items())
            yield from ((form.owner, form.value(y)[None] * (1 if form.owner else _FIRM)) for form in self.forms)
            for name, (cosine, sine) in self.angles.items():
                w = cosine.value(y) + 1j * sine.value(y)
                yield name, self.size * np.angle(np.exp(1j * self.coordinate(name) @ y) / w)

        from scipy.optimize import least_squares  # slow to load, and only a failure needs it

        fit = least_squares(lambda y: np.concatenate([miss for _, miss in misses(y)]), start[:-1], max_nfev=40)
        widths: dict[str, float] = {}
        for name, miss in misses(fit.x):
            widths[name] = widths.get(name, 0.0) + float(np.linalg.norm(miss))
        del widths[""]
        least = _NOTABLE * max(widths.values())
        return ", ".join(f"{name} (by {width:.2g} m)" for name, width in widths.items() if width > least)
