"""Assembling a mechanism: the nearest pose and velocity that keep its constraints."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.natural import cannot_close

RANK = 1e-8  # of the largest singular value
_ITERATIONS, _SETTLED, _CLOSED = 200, 1e-14, 1e-10
_NEAR = 1e-6  # of the size
_FIRM, _SEEN, _LONG_STRIDE = 100.0, 1e-4, 0.4  # a constraint's weight beside a sensor's; and two of the size
_STRIDE = 0.2  # of the size, or in radians: the longest step, which keeps a loop on its branch


class Desired(NamedTuple):
    """Values for some of the coordinates q."""

    values: Array  # NaN where there is none
    held: NDArray[np.bool]  # these are met exactly, and the others as nearly as can be

    @property
    def named(self) -> NDArray[np.bool]:
        return ~np.isnan(self.values)


def tangent(mechanism: Mechanism, z: Array) -> Array:
    """Columns that span the allowed motions, orthonormal in metres: the null space of its `normals`, by QR."""
    jacobian = mechanism.normals(z) * mechanism.scales
    if not len(jacobian):
        return np.diag(mechanism.scales)
    ways, triangle, _ = linalg.qr(jacobian.T, pivoting=True)
    rank = (np.abs(triangle.diagonal()) > RANK * np.abs(triangle[0, 0])).sum()
    return mechanism.scales[:, None] * ways[:, rank:]


def chart(mechanism: Mechanism, z: Array) -> NDArray[np.intp]:
    """Of q, as many as it has degrees of freedom, that fix a pose near z: the modes, and the joints' own if they do."""
    motions = mechanism.spread @ tangent(mechanism, z) / mechanism.units[:, None]
    weights = np.where(mechanism.modal_stiffness > 0, 1e4, np.where(mechanism.relative, 100, 1))
    return np.sort(linalg.qr((motions * weights[:, None]).T, mode="r", pivoting=True)[1][: motions.shape[1]])


def _prioritised_least_squares(tasks: Sequence[tuple[Array, Array]], free: Array) -> Array:
    """The combination of the columns `free` that best meets each task (rows x = values), without harming an earlier."""
    x = np.zeros(len(free))
    for rows, values in tasks:
        if len(rows) and free.size:
            left, sizes, right = np.linalg.svd(rows @ free)
            rank = int((sizes > RANK * np.abs(rows).max() * np.abs(free).max()).sum())
            x = x + free @ right[:rank].T @ (left[:, :rank].T @ (values - rows @ x) / sizes[:rank])
            free = free @ right[rank:].T
    return x


def _weights(mechanism: Mechanism) -> Array:
    """That make metres of q. The modes' are by their strain energy, so that a beam bends as it would under a load."""
    stiffness = mechanism.modal_stiffness
    return np.where(
        stiffness > 0, np.sqrt(stiffness / stiffness[stiffness > 0].min(initial=np.inf)), 1 / mechanism.units
    )


def stride(mechanism: Mechanism, z: Array, move: Array, length: float) -> float:
    """The share to take of a move that is so many sizes long. On a long chain, it is only the turns that count."""
    share = _STRIDE / (length or 1.0)
    if share < 1 < mechanism.chain:
        before, after = (mechanism.constraints.at(pose)[1] for pose in (z, z + share * move))
        turn = np.abs((after - before) * mechanism.scales).max(initial=0)
        share *= max(_STRIDE / math.sqrt(mechanism.chain) / (turn + 1e-300), 1.0)
    return min(share, 1.0)


def nearest(mechanism: Mechanism, z: Array, goal: Array, tiers: Sequence[NDArray[np.bool]]) -> Array:
    """Gauss-Newton on the constraints first, and then on the distance from `goal` in each tier of coordinates.

    Flexible bodies bend only as far as the first tier needs.
    """
    weights, share, last = _weights(mechanism), 1.0, 0 * z
    rows, tiers = mechanism.spread * weights[:, None], [tiers[0], mechanism.modal_stiffness > 0, *tiers[1:]]
    for iteration in range(_ITERATIONS):
        g, jacobian = mechanism.constraints.at(z)
        if not np.isfinite(jacobian).all():
            break
        away = (goal - mechanism.whole(z)) * weights * (share if iteration < _ITERATIONS - 20 else 0)
        # A quadratic form's round-off grows with the square of the distance from the origin.
        settled = _SETTLED * max(np.abs(z / mechanism.scales).max() / mechanism.size / 3, 1) ** 2
        if max(np.abs(part).max(initial=0) for part in (g, *(away[tier] for tier in tiers))) < settled * mechanism.size:
            break
        tasks = [(jacobian, -g), *((rows[tier], away[tier]) for tier in tiers)]
        step = _prioritised_least_squares(tasks, np.diag(mechanism.scales))
        length = np.abs(step / mechanism.scales).max() / mechanism.size
        if length < settled * len(z):  # and a chain adds that of its links
            break
        if step @ last < -0.5 * last @ last:  # far from a curved constraint, whole steps swing about the answer
            share /= 2
        last = step * stride(mechanism, z, step, length)
        z = z + last
        if np.abs(g).max(initial=0) < _NEAR * mechanism.size:  # off the constraints, a redundant one would lock it
            z = mechanism.projected(z)[0]
    return z


def assembled(mechanism: Mechanism, desired: Desired, start: Array | None = None) -> Array:
    """z, by least squares from `start` or else from the drawn pose. A joint is turned to its value bit by bit."""
    drawn = mechanism.whole(mechanism.reference if start is None else start)
    walked = desired.named & mechanism.relative
    goal = np.where(desired.named & ~walked, desired.values, drawn)
    z = start if start is not None else goal[mechanism.kept]
    if start is None and not mechanism.flexible:  # which this would bend
        z = mechanism.projected(z)[0]
    z = z if np.isfinite(z).all() else goal[mechanism.kept]
    z = nearest(mechanism, z, goal, [desired.held & ~walked, desired.named & ~walked, ~mechanism.relative])
    if walked.any():
        first = mechanism.whole(z)
        goal = np.where(desired.named, desired.values, np.where(mechanism.modal_stiffness > 0, goal, first))
        strides = np.abs((goal - first) / mechanism.units)[walked].max() / (_STRIDE * mechanism.size)
        is_aimed = desired.named | desired.held | (mechanism.modal_stiffness > 0)
        for share in np.linspace(0, 1, min(math.ceil(strides), 1000) + 1)[1:]:
            now = mechanism.whole(z)
            part = np.where(walked, first + share * (goal - first), np.where(is_aimed, goal, now))
            z = nearest(mechanism, z, part, [desired.held, desired.named, mechanism.relative, ~mechanism.relative])
    misses = np.append(mechanism.constraints.values(z), ((mechanism.whole(z) - goal) / mechanism.units)[desired.held])
    if not np.abs(misses).max(initial=0) < _CLOSED * max(mechanism.size, np.abs(z).max()):
        raise cannot_close(mechanism.gaps(np.where(desired.held, goal, mechanism.whole(z)), desired.held))
    return z


def from_readings(mechanism: Mechanism, z: Array, rows: Array, readings: Array) -> Array:
    """The pose that those rows on q read so, reached from z with no further bending. It is quick, and may not close."""
    sizes, is_free = np.linalg.norm(rows * mechanism.units, axis=1), mechanism.modal_stiffness[mechanism.kept] == 0
    rows, readings, scales = rows / (_FIRM * sizes[:, None]), readings / (_FIRM * sizes), is_free * mechanism.scales
    for _ in range(_ITERATIONS):
        g, jacobian = mechanism.constraints.at(z)
        misses = np.append(g, rows @ mechanism.whole(z) - readings)
        matrix = np.vstack([jacobian, rows @ mechanism.spread])
        step = linalg.lstsq(matrix * scales, misses, RANK, check_finite=False, lapack_driver="gelsy")[0]
        length = np.abs(step).max() / mechanism.size
        z = z - scales * step / max(length / _LONG_STRIDE, 1.0)
        if not length > _SEEN:
            break
    return mechanism.projected(z)[0]


def inertia(mechanism: Mechanism, z: Array) -> Array:
    return mechanism.lagrangian.hessian(np.concatenate([z, 0 * z]), 0.0)[len(z) :, len(z) :]


def velocity(mechanism: Mechanism, z: Array, desired: Desired, is_blow: bool = False) -> Array:
    """What `desired` leaves open has the least kinetic energy. Only a blow, or what is held, bends a flexible body."""
    weights = _weights(mechanism)
    rows, values = mechanism.spread * weights[:, None], np.nan_to_num(desired.values) * weights
    if not values.any():
        return 0 * z
    sizes, ways = np.linalg.eigh(inertia(mechanism, z))
    tiers = desired.held, (mechanism.modal_stiffness > 0) & (not is_blow), desired.named
    tasks = [(rows[tier], values[tier]) for tier in tiers]
    rates = _prioritised_least_squares([*tasks, ((ways * np.sqrt(np.abs(sizes))).T, 0 * z)], tangent(mechanism, z))
    if (missed := desired.held & (np.abs(rows @ rates - values) > 1e-9 * np.abs(values).max())).any():
        names = ", ".join(np.array(mechanism.names)[missed])
        raise InputError(f"the joints do not allow these velocities of {names} together. Hold fewer of them.")
    return rates
