"""A linkage's geometry as scalar products among its points and vectors, which are its markers."""

from collections.abc import Iterator, Mapping
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple, TypeAlias

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.frames import Placement, across
from dmctrl.mechanics.multibody.parts import GROUND, Bodies

Sum: TypeAlias = Mapping[str, float]  # of markers


class Equation(NamedTuple):
    """left . right = value."""

    left: Sum
    right: Sum
    value: float

    @property
    def markers(self) -> set[str]:
        return {*self.left, *self.right}


class Geometry:
    """Each named joint adds vectors across its axis: JOINT.from and JOINT.to on a pin, and both on both of a slide."""

    def __init__(self, parts: Bodies, placed: Mapping[str, Placement], values: Mapping[str, float]) -> None:
        self.parts, self.axes, self.values = parts, len(parts.gravity), values
        self.bodies = {name: [*body.points, *body.vectors] for name, body in placed.items()}
        self.places = {name: at for body in placed.values() for name, at in {**body.points, **body.vectors}.items()}
        for name, joint in parts.joints.items():
            if joint.has_coordinate:
                axis = self.places[joint.axes[0]] if joint.axes else np.eye(3)[2]
                labels = f"{name}.from", f"{name}.to"
                first, second = across(axis) if self.axes == 3 or not joint.axes else [np.cross([0, 0, 1], axis)] * 2
                if joint.kind == "revolute":
                    second = np.cos(values[name]) * first + np.sin(values[name]) * second
                self.places |= zip(labels, (first, second), strict=True)
                for body, label in zip(joint.bodies, labels, strict=True):
                    self.bodies[body] += [label] if joint.kind == "revolute" else labels
        self.equations = [Equation(*sums, float(self.at(sums[0]) @ self.at(sums[1]))) for sums in self._products()]

    def at(self, terms: Sum) -> Array:
        """In the first pose."""
        return sum((share * self.places[name] for name, share in terms.items()), np.zeros(3))

    def directions(self, markers: list[str]) -> list[Sum]:
        points = [name for name in markers if name in self.parts.points]
        spans: list[Sum] = [{one: 1.0, other: -1.0} for one, other in combinations(points, 2)]
        return spans + [{name: 1.0} for name in markers if name not in points]

    def _products(self) -> Iterator[tuple[Sum, Sum]]:
        for markers in (markers for body, markers in self.bodies.items() if body != GROUND):
            directions = self.directions(markers)
            spans, vectors = ([way for way in directions if len(way) == count] for count in (2, 1))
            yield from ((span, span) for span in spans)
            yield from product(spans, vectors)
            yield from combinations_with_replacement(vectors, 2)
        for name, joint in self.parts.joints.items():
            if joint.kind == "prismatic":
                span = {joint.points[1]: 1.0, joint.points[0]: -1.0}
                yield from ((span, {f"{name}.{end}": 1.0}) for end in ("from", "to"))
            if joint.kind == "universal":
                yield {joint.axes[0]: 1.0}, {joint.axes[1]: 1.0}

    def slopes(self, equation: Equation, unknowns: list[str]) -> Array:
        """In the first pose, and of unit length unless they are zero."""
        left, right = self.at(equation.left)[: self.axes], self.at(equation.right)[: self.axes]
        row = np.ravel([equation.left.get(name, 0) * right + equation.right.get(name, 0) * left for name in unknowns])
        return row / max(np.linalg.norm(row), 1e-9)
