"""A flexible body's energies and constraints, as forms on the unknowns y.

At each of its points it has a section: a frame without mass, to which joints and vectors are fixed as to a rigid body.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.flexible.body import FlexibleBody
from dmctrl.mechanics.multibody.forms import Form, product
from dmctrl.mechanics.multibody.frames import Frame, Shape


def floating_shape(body: FlexibleBody, points: Mapping[str, Array], vectors: Mapping[str, Array]) -> Shape:
    component = body.component
    about_centre: dict[str, Array] = {name: place - component.centre for name, place in points.items()}
    return Shape(about_centre, dict(vectors), component.mass, component.moments, body.axes.T)


def section_shape(point: str, vectors: Mapping[str, Array], axes: int, needs_axes: bool) -> Shape:
    basis = np.eye(axes, axes if needs_axes else 0)
    return Shape({point: np.zeros(axes)}, dict(vectors), 0.0, np.zeros((axes, axes)), basis)


class Floating:
    def __init__(
        self, body: FlexibleBody, frame: Frame, sections: Mapping[str, Frame], picks: Callable[[Sequence[str]], Array]
    ) -> None:
        """`sections` are by its points. `picks` gives the rows of unknowns by name, where that of 1 is empty."""
        self.body, self.frame, self.sections, self._one = body, frame, sections, picks([""])
        self._modes, self._axes = picks(body.mode_names), [frame.direction(axis) for axis in body.axes]
        self._vectors = np.split(picks(body.vector_names[frame.shape.unknowns :]), len(body.integrals.linear))

    def kinetic_energy(self) -> Iterator[Form]:
        """On the rates, besides its frame's."""
        integrals, half_mass = self.body.integrals, self.body.component.mass / 2
        for vector, coupling in zip(self._vectors, integrals.coupling.T, strict=True):
            yield product(vector, sum(map(np.multiply, coupling, self._axes), half_mass * vector))
        yield product(self._modes, integrals.modal_mass @ self._modes / 2)

    def strain_energy(self, factor: float = 1.0) -> Form:
        return product(self._modes, factor / 2 * self.body.component.stiffnesses[:, None] * self._modes)

    def _tie(self, left: Array, right: Array, value: float, linear: Array, quadratic: Array, *labels: str) -> Form:
        """(left y)' (right y) = value + linear eta + eta' quadratic eta / 2."""
        first_order, second_order = value * self._one + linear @ self._modes, quadratic @ self._modes / 2
        return product(
            np.vstack([left, self._one, self._modes]), np.vstack([right, -first_order, -second_order]), *labels
        )

    def constraints(self, size: float) -> Iterator[Form]:
        """Each is in metres. A section's `tension` is the one along the body's first axis."""
        body, integrals, axes = self.body, self.body.integrals, self.body.axes
        for vector, linear, quadratic in zip(self._vectors, integrals.linear, integrals.quadratic, strict=True):
            for axis, *terms in zip(self._axes, linear, quadratic, strict=True):
                yield self._tie(axis, vector, 0.0, terms[0], terms[1], "", "elastic")
        for point, frame in self.sections.items():
            section, arm = body.component.sections[point], frame.centre - self.frame.centre
            second_order = np.tensordot(axes, section.foreshortening, 1) - integrals.mean
            for place, (axis, way) in enumerate(zip(self._axes, axes, strict=True)):
                labels = ("", "elastic") if place else (f"{body.name}.{point}", "tension")
                yield self._tie(axis, arm, way @ section.place, way @ section.shapes, second_order[place], *labels)
            if frame.own_directors:
                yield from self._turns(frame, section.turns if len(axes) == 2 else axes @ section.turns, size)

    def _turns(self, section: Frame, turns: Array, size: float) -> Iterator[Form]:
        """The skew part of its rotation against the floating frame is the modes' small rotation."""
        ours, theirs = self._axes, [section.direction(axis) for axis in self.body.axes]
        for turn, (one, other) in zip(turns, [(0, 1)] if len(ours) == 2 else [(1, 2), (2, 0), (0, 1)], strict=True):
            left, right = size / 2 * np.vstack([ours[other], -ours[one]]), np.vstack([theirs[one], theirs[other]])
            yield self._tie(left, right, 0.0, size * turn, np.zeros((len(turn),) * 2), "", "elastic")

    def fitted(self, drawn: Mapping[str, Array]) -> Array:
        """Its part of (y, 1), straight, in the pose that is nearest to the drawn one."""
        centre, turn = self.frame.fitted(drawn)
        places = self.frame.shape.points
        sections = (frame.posed(centre + turn @ places[point], turn) for point, frame in self.sections.items())
        return sum(sections, self.frame.posed(centre, turn))
