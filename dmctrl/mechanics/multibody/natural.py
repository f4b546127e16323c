"""A Network as a Mechanism. What the bodies share is eliminated, which leaves their natural coordinates."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.mechanism import Friction, Mechanism
from dmctrl.mechanics.multibody.network import Form, Network
from dmctrl.mechanics.multibody.parts import GROUND, Bodies, Element, Vector
from dmctrl.mechanics.multibody.quadrics import QuadraticLagrangian, Quadrics

_INDEPENDENT = 1e-7
_CLOSED = 1e-9  # of the size


def cannot_close(gaps: str) -> InputError:
    return InputError(
        f"the mechanism cannot be assembled. These joints do not close: {gaps}. Check the bodies' sizes, the ground's "
        "points and what is held, or draw model.points nearer to the true pose."
    )


def _independent(rows: Iterable[Array], least: float) -> list[int]:
    """Those that are no combination of earlier ones."""
    chosen, basis = [], list[Array]()
    for place, row in enumerate(rows):
        for unit in basis:
            row = row - (row @ unit) * unit
        if (length := np.linalg.norm(row)) > least:
            chosen.append(place)
            basis.append(row / length)
    return chosen


def _spanning(motions: Array, named: int) -> NDArray[np.intp]:
    """Rows that fix all the others: those with names, and then the plainest of the bodies' directors."""
    chosen = _independent(motions[:named], 1e-3 / np.sqrt(len(motions)))
    while len(chosen) < motions.shape[1]:
        left = np.linalg.norm(motions @ linalg.null_space(motions[chosen]) if chosen else motions, axis=1)
        chosen.append(int(np.argmax(left > 0.6 * left.max())))
    return np.sort(np.array(chosen, dtype=np.intp))


class _Natural:
    def __init__(self, parts: Bodies, number: Callable[[Vector], Array]) -> None:
        net = self.net = Network(parts, number)
        self._number, self._drawn = number, net.drawn_pose()
        in_metres = {*parts.points, *parts.springs, *(name for name in net.relative if name not in net.angles)}
        self.units = np.array(
            [1.0 if name.partition(".")[0] in in_metres or ".centre." in name else 1 / net.size for name in net.names]
        )
        self._links = np.vstack(list(net.links.values()))
        matrix = self._links[:, :-1] * self.units
        nearest = np.linalg.lstsq(matrix, -self._links[:, -1])[0]
        if np.abs(matrix @ nearest + self._links[:, -1]).max() > _CLOSED * net.size:
            raise cannot_close(net.gaps(self._drawn, np.zeros(len(self.units), dtype=bool)))
        motions = self.units[:, None] * linalg.null_space(matrix, _CLOSED)
        self.kept = _spanning(motions / self.units[:, None], net.named)
        if not len(self.kept):
            raise InputError("the ground holds every body, so nothing can move. Free a point.")
        spread, nearest = motions @ np.linalg.inv(motions[self.kept]), self.units * nearest
        # (y, 1) = to_all (z, 1). Round-off must not blur what is exactly shared.
        self.to_all = linalg.block_diag(spread, 1.0)
        self.to_all[:-1, -1] = nearest - spread @ nearest[self.kept]
        exact = np.rint(self.to_all)
        self.to_all = np.where(np.abs(self.to_all - exact) < 1e-14, exact, self.to_all)
        self.shown = np.union1d(np.arange(net.named), self.kept)

        sized = np.append(net.size * self.units[self.kept], 1.0)
        matrices = [self._in_z(form) * sized * sized[:, None] / net.size for form in net.forms]
        self.forms = [net.forms[at] for at in _independent(map(np.ravel, matrices), _INDEPENDENT)]
        self.elements = {name: (parts.joints.get(name) or parts.springs[name]).element for name in net.relative}
        self._mass = sum(net.frames[name].mass_matrix() for name in parts.bodies)
        self._first_moment = sum(frame.shape.mass * frame.centre for frame in net.frames.values())  # axes x (y, 1)
        self._potential, self._dampers = self._loads()

    def _in_z(self, form: Form) -> Array:
        product = (form.left @ self.to_all).T @ (form.right @ self.to_all)
        return product + product.T

    def _sizes(self, name: str, element: Element, *keys: str) -> Array:
        sizes = self._number(tuple(getattr(element, key) for key in keys))
        if (sizes < 0).any():
            raise InputError(f"the {keys[sizes.argmin()]} of '{name}' is negative. Give 0 or more.")
        return sizes

    def _loads(self) -> tuple[Array, Array]:
        """The potential (y, 1)' P (y, 1) / 2, and the dampers."""
        net, gravity = self.net, self._number(self.net.parts.gravity)
        pull = gravity @ self._first_moment + 0 * net.one
        springs, dampers = np.zeros_like(self._mass), np.zeros_like(self._mass)
        for name, element in self.elements.items():
            row, (stiffness, load) = net.coordinate(name), self._number((element.stiffness, element.load))
            if element.rest:
                (rest,) = self._number((element.rest,))
            else:
                rest = net.distance(name) if name in net.parts.springs else 0.0
            springs += stiffness * (row - rest * net.one).T @ (row - rest * net.one)
            dampers += self._sizes(name, element, "damping") * row.T @ row
            pull = pull + load * row
        return springs - pull.T @ net.one - net.one.T @ pull, dampers

    def _friction(self) -> Friction:
        keys, count = ("friction", "friction_coefficient", "friction_speed"), len(self.forms) + len(self.net.angles)
        sizes = {name: self._sizes(name, element, *keys) for name, element in self.elements.items()}
        sliding = [name for name, e in self.elements.items() if (e.friction, e.friction_coefficient) != ("0", "0")]
        normals = np.zeros((len(sliding), count))
        for row, name in zip(normals, sliding, strict=True):
            if not sizes[name][2] > 0:
                raise InputError(f"the friction_speed of '{name}' is zero. Give a small speed, such as 0.01.")
            row[: len(self.forms)] = [(form.owner, form.role) == (name, "normal") for form in self.forms]
        force, coefficient, speed = np.reshape([sizes[name] for name in sliding], (-1, 3)).T
        return Friction(self._rows(sliding), force, coefficient, speed, normals)

    def _rows(self, names: Iterable[str]) -> Array:
        """That pick those coordinates from z."""
        return np.reshape([self.net.coordinate(name) @ self.to_all[:, :-1] for name in names], (-1, len(self.kept)))

    def mechanism(self) -> Mechanism:
        net, spread, size = self.net, self.to_all[:, :-1], len(self.kept)
        forms = [*self.forms, *(pair[part] for part in range(2) for pair in net.angles.values())]
        potential = self.to_all.T @ self._potential @ self.to_all
        matrix = linalg.block_diag(-potential[:-1, :-1], spread.T @ self._mass @ spread)
        momenta = self._first_moment @ spread @ (self.kept[:, None] == self.shown)
        return Mechanism(
            lagrangian=QuadraticLagrangian(matrix, np.pad(-potential[-1, :-1], (0, size)), -potential[-1, -1] / 2),
            constraints=Quadrics(
                np.reshape(list(map(self._in_z, forms)), (-1, size + 1, size + 1)), self._rows(net.angles), net.size
            ),
            dampers=spread.T @ self._dampers @ spread,
            friction=self._friction(),
            names=[net.names[at] for at in self.shown],
            kept=np.searchsorted(self.shown, self.kept),
            spread=spread[self.shown],
            offset=self.to_all[self.shown, -1],
            units=self.units[self.shown],
            size=net.size,
            reference=self._drawn[self.kept],
            relative=np.isin([net.names[at] for at in self.shown], net.relative),
            counted_freedom=net.counted_freedom(),
            reaction_names=[name for name, *_ in self._bearings()],
            reactions=self._reactions,
            gaps=self._gaps,
            momenta=dict(zip("xyz", momenta, strict=False)),
        )

    def _gaps(self, pose: Array, held: NDArray[np.bool]) -> str:
        start = self.to_all @ np.append(pose[np.searchsorted(self.shown, self.kept)], 1)
        marked = np.zeros(len(self.units), bool)
        start[self.shown], marked[self.shown] = pose, held
        return self.net.gaps(start, marked)

    def _bearings(self) -> Iterator[tuple[str, str, str, tuple[str, ...]]]:
        """Each named joint, then each other body at a shared point: a name, the body, the point, and what it shares."""
        parts, seen, named = self.net.parts, set[tuple[str, str]](), set[str]()
        for name, joint in parts.joints.items():
            side = int(joint.bodies[1] != GROUND)
            shared = (joint.points[0],) * (joint.kind != "prismatic") + joint.axes[:1] * (joint.kind != "universal")
            seen |= {(joint.bodies[side], marker) for marker in shared}
            named |= set(shared)
            yield name, joint.bodies[side], joint.points[1], shared
        for body, name in self.net.links:
            owners = (name in parts.ground) + sum(name == other for _, other in self.net.links)
            if name in parts.points and owners > 1 + (name in named) and (body, name) not in seen:
                yield f"{body}.{name}", body, name, (name,)

    def _reactions(self, z: Array, accelerations: Array, multipliers: Array, applied: Array, ground: Array) -> Array:
        net, y = self.net, np.column_stack([z, np.ones(len(z))]) @ self.to_all.T
        pushes = [size[:, None] * form.gradient(y) for form, size in zip(self.forms, multipliers.T, strict=False)]
        left = accelerations @ self.to_all[:, :-1].T @ self._mass + y @ self._potential - sum(pushes)
        for (cosine, sine), size in zip(net.angles.values(), multipliers.T[len(self.forms) :], strict=True):
            turn = (cosine.gradient(y) + 1j * sine.gradient(y)) / (cosine.value(y) + 1j * sine.value(y))[:, None]
            left += net.size * size[:, None] * turn.imag
        left += ground @ self._first_moment
        left[:, self.shown] -= applied
        # What is left on a body or a point comes through what it shares. A joint's own coordinate shares nothing.
        shares = np.split(left[:, :-1] @ np.linalg.pinv(self._links[:, :-1]), len(net.links), axis=1)
        through = {key: share @ link for (key, link), share in zip(net.links.items(), shares, strict=True)}
        wrenches = []
        for name, body, point, shared in self._bearings():
            own = (pushes[at] for at, form in enumerate(self.forms) if form.owner == name and form.role != "coordinate")
            forces = sum(own, sum((through[body, marker] for marker in shared), 0 * y))
            is_reversed = name in net.parts.joints and net.parts.joints[name].bodies[1] == GROUND
            wrenches.append((-1 if is_reversed else 1) * net.frames[body].wrench(y, forces, y @ net.markers[point].T))
        return np.reshape(wrenches, (len(wrenches), len(z), 3 * len(net.axes) - 3)).swapaxes(0, 1)


def of_bodies(parts: Bodies, number: Callable[[Vector], Array]) -> Mechanism:
    return _Natural(parts, number).mechanism()
