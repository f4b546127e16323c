"""A uniform Euler-Bernoulli beam by its component modes.

They are its lowest modes with its ends held as the linkage holds them, the static shapes of those ends, one stretch and
perhaps one twist. Each is a polynomial in s, which runs from -1 at its first point to 1 at its second.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg, sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.flexible.component import Component, Section
from dmctrl.mechanics.multibody.frames import moment

FREE, PINNED, CLAMPED = range(3)  # how many of an end's deflection and slope are held
_ENDS = np.array([-1.0, 1.0])


class Rigidities(NamedTuple):
    bending: Sequence[float]  # EI, along each axis across it
    axial: float  # EA
    torsional: float | None  # GJ


class _Bending(NamedTuple):
    """At the Gauss points, as the modes of the free beam that its shapes span. Each moves an end by 1."""

    s: Array
    weights: Array  # they sum to 1
    series: Array  # Legendre coefficients x modes

    def at(self, s: Array, order: int = 0) -> Array:
        return legendre.legval(s, legendre.legder(self.series, order)).T


@lru_cache(64)
def _bending(modes: int, ends: tuple[int, int]) -> _Bending:
    count = 2 * modes + 10  # Legendre polynomials as curvatures. A mode takes pi / 2 of them for each half wave
    s, weights = legendre.leggauss(3 * count // 2 + 4)  # exact for a shape times a foreshortening
    whole = _Bending(s, weights / 2, np.hstack([np.eye(count + 2, 2), legendre.legint(np.eye(count), 2)]))
    mass, stiffness = ((whole.at(s, order).T * whole.weights) @ whole.at(s, order) for order in (0, 2))
    held = np.reshape([whole.at(_ENDS, order)[end] for end in (0, 1) for order in range(ends[end])], (-1, count + 2))
    free = linalg.null_space(held) if len(held) else np.eye(count + 2)
    shapes = free @ linalg.eigh(free.T @ mass @ free, free.T @ (stiffness + mass) @ free)[1][:, ::-1]
    shapes = shapes[:, max(2 - len(held), 0) :][:, :modes]
    # A moment at a clamped end gives a curvature that falls in a line to the other end, if that is held.
    static = [np.pad([0, 0, 1, _ENDS[end]], (0, count - 2)) for end in (0, 1) if ends[end] == CLAMPED and ends[1 - end]]
    shapes = np.column_stack([shapes, *static])
    shapes[:2] -= np.linalg.solve(mass[:2, :2], mass[:2] @ shapes)
    shapes = shapes @ np.linalg.inv(np.linalg.cholesky(shapes.T @ stiffness @ shapes)).T
    series = whole.series @ shapes @ linalg.eigh(shapes.T @ mass @ shapes)[1][:, ::-1]
    at_ends = legendre.legval(_ENDS, series).T
    return whole._replace(series=series / np.abs(at_ends).max(axis=0) * np.sign(at_ends[1]))


@lru_cache(16)
def _to_series(count: int) -> Array:
    """From the values at so many Gauss points to the Legendre coefficients."""
    s, weights = legendre.leggauss(count)
    return legendre.legvander(s, count - 1).T * weights * (np.arange(count) + 0.5)[:, None]


def stations(count: int, shares: Array) -> Array:
    """Weights on a beam's `count` nodes that give any of its shapes at those shares of its length."""
    return legendre.legvander(2 * shares - 1, count - 1) @ _to_series(count)


def component(
    points: Mapping[str, Array], axes: Array, mass: float, rigidities: Rigidities, modes: int, ends: tuple[int, int]
) -> Component:
    """`axes` has orthonormal rows, of which the first leads from its first point to its second."""
    (first, second), (along, *across), bending = points.values(), axes, _bending(modes, ends)
    half, s, weights = float(np.linalg.norm(second - first)) / 2, bending.s, bending.weights
    deflections, slopes, curvatures = (bending.at(s, order) / half**order for order in range(3))
    shapes = [way[:, None] * deflections[:, None] for way in across]
    turns = [moment(along, way)[:, None] * slopes[:, None] for way in across]
    modal_masses = [mass * weights @ deflections**2 for _ in across]
    stiffnesses = [2 * half * rigidity * weights @ curvatures**2 for rigidity in rigidities.bending]

    shapes.append(along[:, None] * s[:, None, None])
    turns.append(np.zeros((len(s), turns[0].shape[1], 1)))
    modal_masses.append(np.array([mass / 3]))
    stiffnesses.append(np.array([2 * rigidities.axial / half]))
    # The section's radius of gyration is the root of EI / EA. Only its inertia about the beam's own axis counts.
    polar = mass * sum(rigidities.bending) / rigidities.axial if len(axes) == 3 else 0.0
    if rigidities.torsional is not None:
        shapes.append(0 * shapes[-1])
        turns.append(along[:, None] * s[:, None, None] / half)
        modal_masses.append(np.array([polar / 3 / half**2]))
        stiffnesses.append(np.array([2 * rigidities.torsional / half**3]))
    all_shapes, all_turns = np.concatenate(shapes, axis=2), np.concatenate(turns, axis=2)

    # Theta is minus the integral of the slopes' products, from the middle.
    integral = legendre.legval(s, legendre.legint(_to_series(len(s)), scl=half)).T
    drawn_in = -integral @ (slopes[:, :, None] * slopes[:, None]).reshape(len(s), -1)
    count, size = slopes.shape[1], all_shapes.shape[2]

    def foreshortening(node_weights: Array) -> Array:
        sums = np.zeros((len(node_weights), size, size))
        for start in range(0, count * len(across), count):
            sums[:, start : start + count, start : start + count] = (node_weights @ drawn_in).reshape(-1, count, count)
        return along[:, None, None] * sums[:, None]

    at_ends = stations(len(s), np.array([0.0, 1.0]))
    sections = zip(
        half * np.outer(_ENDS, along),
        np.tensordot(at_ends, all_shapes, 1),
        np.tensordot(at_ends, all_turns, 1),
        foreshortening(at_ends),
        strict=True,
    )
    return Component(
        centre=(first + second) / 2,
        mass=mass,
        moments=(mass * half**2 / 3 - polar) * np.outer(along, along) + polar / 2 * np.eye(len(axes)),
        modal_masses=np.concatenate(modal_masses),
        stiffnesses=np.concatenate(stiffnesses),
        places=half * np.outer(s, along),
        nodal_mass=sparse.diags_array(mass * weights, format="csr"),
        shapes=all_shapes,
        turns=all_turns,
        foreshortening=foreshortening,
        sections={name: Section(*section) for name, section in zip(points, sections, strict=True)},
    )
