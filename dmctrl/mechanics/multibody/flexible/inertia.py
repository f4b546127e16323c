"""A flexible body's inertia integrals, in a form that keeps its mass matrix constant.

With the frame's centre c and axes e_i, a node X stands at c + sum of X_i e_i + sum of N_j(X) d_j. The N_j are a few
orthonormal functions that span the nodes' places and the modes' shapes. The vectors d_j are further unknowns, and

    e_i . d_j = linear[j, i] eta + eta' quadratic[j, i] eta / 2

are further constraints. All coupling between the frame and the modes, which is cubic in eta and the frame, is in those.
"""

from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.flexible.component import Component

# Of a shape's rms. What is left out keeps its own inertia, and only lacks its Coriolis and centrifugal terms.
_NEGLIGIBLE = 0.02


class Integrals(NamedTuple):
    functions: Array  # nodes x vectors: N_j, with a mean of 0 and an rms of 1
    coupling: Array  # axes x vectors: the integral of X_i N_j dm
    linear: Array  # vectors x axes x modes
    quadratic: Array  # vectors x axes x modes x modes
    mean: Array  # axes x modes x modes: of Theta
    modal_mass: Array  # modes x modes: what the vectors do not carry


def integrals(component: Component, axes: Array) -> Integrals:
    """Along `axes`, which has orthonormal rows in the body's own frame."""
    shares = component.nodal_mass / component.nodal_mass.sum()
    places, shapes = component.places @ axes.T, np.einsum("ia,nak->nik", axes, component.shapes)
    functions = np.ones((len(places), 1))
    for field in (places, *np.moveaxis(shapes, 2, 0)):
        rms = np.sqrt((field * (shares @ field)).sum())
        for values in field.T:
            for _ in range(2):  # once more, against round-off
                values = values - functions @ (shares @ values @ functions)
            if (size := np.sqrt(abs(values @ (shares @ values)))) > _NEGLIGIBLE * rms:
                functions = np.column_stack([functions, values / size])
    weights = (shares @ functions).T
    second_order = np.einsum("ia,jakl->jikl", axes, component.foreshortening(weights))
    coupling, linear = weights[1:] @ places, np.tensordot(weights[1:], shapes, 1)
    linear -= _rotations(coupling, linear)
    carried = component.mass * np.einsum("jik,jil->kl", linear, linear)
    return Integrals(
        functions[:, 1:],
        component.mass * coupling.T,
        linear,
        second_order[1:],
        second_order[0],
        np.diag(component.modal_masses) - carried,
    )


def _rotations(places: Array, shapes: Array) -> Array:
    """The rigid rotation nearest to each mode. The true ones have none, but a nodal mass can only approximate that."""
    moments, ways = np.linalg.eigh(places.T @ places)
    products = np.einsum("jik,ia,jl,lb->kab", shapes, ways, places, ways)
    sums = moments + moments[:, None]
    spins = (products - products.mT) / np.where(sums > 1e-9 * moments[-1], sums, np.inf)
    return np.einsum("ia,kab,lb,jl->jik", ways, spins, ways, places)
