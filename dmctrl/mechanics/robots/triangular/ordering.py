"""The equations in block-triangular form: steps, each of which needs only the markers of earlier ones."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from dmctrl.core.errors import NoSolutionError
from dmctrl.mechanics.multibody.parts import GROUND
from dmctrl.mechanics.robots.triangular.equations import Equation, Geometry, Sum

_EXACT, _REGULAR = 1e-11, 1e-6
_MOST_TRIED = 3000  # sets of markers, before all that are left make one block


class Carried(NamedTuple):
    """A marker of a body that others fix: the origin, plus shares of the directions and then of their normal."""

    marker: str
    origin: Sum
    directions: list[Sum]
    shares: list[float]


class Driven(NamedTuple):
    """The marker on one side of an independent joint, from that on the other."""

    marker: str
    source: str
    joint: str
    sign: int


class Block(NamedTuple):
    markers: list[str]
    equations: list[Equation]


Step: TypeAlias = Carried | Driven | Block


def ordered(geometry: Geometry, driven: Sequence[str], size: float, is_whole: bool = False) -> list[Step]:
    """With `is_whole`, all that no formula gives at once is one block, as a plain Newton's method would have it."""
    known, steps = set(geometry.bodies[GROUND]), list[Step]()
    while known != geometry.places.keys():
        explicit: Iterator[Step] = chain(_driven(geometry, driven, known), _carried(geometry, known, size))
        steps.append(step := next(explicit, None) or _block(geometry, known, is_whole))
        known |= set(step.markers) if isinstance(step, Block) else {step.marker}
    return steps


def _driven(geometry: Geometry, driven: Sequence[str], known: set[str]) -> Iterator[Driven]:
    for name in driven:
        joint = geometry.parts.joints[name]
        first, second = joint.points if joint.kind == "prismatic" else (f"{name}.from", f"{name}.to")
        if known.issuperset(joint.axes) and (first in known) != (second in known):
            yield Driven(second, first, name, 1) if first in known else Driven(first, second, name, -1)


def _carried(geometry: Geometry, known: set[str], size: float) -> Iterator[Carried]:
    points = geometry.parts.points
    for markers in (markers for markers in geometry.bodies.values() if not known.issuperset(markers)):
        have = [name for name in markers if name in known]
        ways, origin = geometry.directions(have), dict.fromkeys([n for n in have if n in points][:1], 1.0)
        columns = np.transpose([geometry.at(way) / (size if len(way) > 1 else 1) for way in ways]).reshape(3, -1)
        _, triangle, order = linalg.qr(columns, pivoting=True)
        ways = [ways[at] for at in order[: min((np.abs(triangle.diagonal()) > _REGULAR).sum(), geometry.axes - 1)]]
        basis = [geometry.at(way) for way in ways]
        if len(basis) == geometry.axes - 1:
            basis.append(np.cross(basis[0] if geometry.axes == 3 else np.eye(3)[2], basis[-1]))
        matrix = np.transpose(basis).reshape(3, -1)
        for name in (name for name in markers if name not in known and (origin or name not in points)):
            start = origin if name in points else {}
            shares = np.linalg.lstsq(matrix, wanted := geometry.places[name] - geometry.at(start))[0]
            if np.abs(matrix @ shares - wanted).max() < _EXACT * (size if start else 1):
                yield Carried(name, start, ways, shares.tolist())


def _block(geometry: Geometry, known: set[str], is_whole: bool) -> Block:
    """The fewest markers that their own equations fix."""
    unknown = [name for name in geometry.places if name not in known]
    named = [name for name in unknown if "." not in name]
    sets = chain(([name] for name in unknown), *(combinations(named, count) for count in range(2, len(named))))
    for markers in map(list, chain(islice(sets, 0 if is_whole else _MOST_TRIED), [named, unknown])):
        usable, count = known.union(markers), len(markers) * geometry.axes
        equations = [
            equation for equation in geometry.equations if equation.markers <= usable and not equation.markers <= known
        ]
        if 0 < count <= len(equations):
            rows = np.transpose([geometry.slopes(equation, markers) for equation in equations])
            triangle, order = linalg.qr(rows, mode="r", pivoting=True)
            if abs(triangle[count - 1, count - 1]) > _REGULAR:
                return Block(markers, [equations[at] for at in sorted(order[:count])])
    raise NoSolutionError(
        f"the independent joints do not fix {', '.join(named or unknown)} by themselves. Start from a pose that is not "
        "singular, or put the actuators on joints that are nearer to the ground."
    )
