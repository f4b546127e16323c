"""The two port-Hamiltonian forms of a model on its grid, in continuous time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.mechanics import sampling
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
from dmctrl.mechanics.strains import Strains
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.symbolic.expression import symbol

_LARGEST_MASS_BLOCK = 3000  # coordinates whose inertia is coupled, and so has a dense inverse


def geometric(
    structure: VariationalSystem, names: list[str], points: Array, motion: Array, meta: dict[str, Any]
) -> PortHamiltonian:
    """The state is the coordinates, counted from rest, and then their momenta. Each has a name and a point."""
    vibration = structure.vibration
    if not vibration.has_real_modes or structure.rest is None:
        raise InputError("these matrices need a state of rest, and no u_tt or gyroscopic term. Use 'dmctrl derive'.")
    if structure.ports.shakers.any():
        raise InputError("a shaker sets a displacement, and these ports take forces. Remove it, or make it a force.")
    same, (position, velocity) = sparse.eye_array(len(vibration.moving)), np.split(motion - structure.rest, 2)
    return PortHamiltonian(
        J=sparse.block_array([[None, same], [-same, None]], format="csr"),
        R=sparse.block_diag([0 * same, structure.damping_matrix], "csr"),
        Q=sparse.block_diag([vibration.stiffness, _inverse(vibration.mass)], "csr"),
        B=sparse.vstack([0 * structure.ports.actuators.T, structure.ports.actuators.T], "csr"),
        from_geometric=sparse.eye_array(2 * len(names), format="csr"),
        initial=np.concatenate([position, vibration.mass @ velocity]),
        names=[*names, *(f"p_{name}" for name in names)],
        points=np.tile(points, (2, 1)),
        meta=meta | {"form": "geometric"},
    )


def stokes_dirac(model: FieldDescription, other: PortHamiltonian) -> PortHamiltonian:
    """From the geometric form. The state is the momenta, and then the strains, each once wherever it is sampled."""
    size = len(other.initial) // 2
    try:
        parts = list(_sampled_strains(model))
    except InputError as reason:
        raise InputError(f"there is no Stokes-Dirac form, since {reason}. Use the geometric form.") from None
    rows = sparse.vstack([sparse.csr_array((0, size)), *(part.rows for part in parts)], "csr")
    names = np.array([name for part in parts for name in part.names], dtype=str)
    kept, copies = _distinct(rows, names)
    stiffness = copies.T @ sparse.block_diag([sparse.csr_array((0, 0)), *(part.stiffness for part in parts)]) @ copies
    to_strains, points = rows[kept], np.vstack([other.points[:0], *(part.points for part in parts)])
    mapping = sparse.block_array([[None, sparse.eye_array(size)], [to_strains, None]], format="csr")
    return replace(
        other,
        J=sparse.block_array([[None, -to_strains.T], [to_strains, None]], format="csr"),
        R=(mapping @ other.R @ mapping.T).tocsr(),
        Q=sparse.block_diag([other.Q[size:, size:], stiffness], "csr"),
        B=mapping @ other.B,
        from_geometric=mapping,
        initial=mapping @ other.initial,
        names=[*other.names[size:], *names[kept].tolist()],
        points=np.vstack([other.points[size:], points[kept]]),
        meta=other.meta | {"form": "stokes_dirac"},
    )


class _Sampled(NamedTuple):
    """One term's strains, each at all its sites in turn."""

    rows: sparse.csr_array
    stiffness: sparse.csr_array
    names: list[str]
    points: Array


def _sampled_strains(model: FieldDescription) -> Iterator[_Sampled]:
    density = sum((term.density for term in model.terms() if term.carries), model.lagrangian())
    form = Strains(density, sampling.variables(model.grid.names, model.grid.axes))
    values = {symbol(name): value for name, value in model.parameters.items()}
    # A strain that is sampled on an edge and at its corners is one state, and stands at the edge.
    for term in sorted(model.terms(), key=lambda term: len(term.corners)):
        stiffness, sampled = form.stiffness(term.density), model.on_the_grid(term)
        if not (used := [at for at in range(stiffness.rows) if any(stiffness[at, :])]):
            continue
        in_space = {var: arg.in_space for var, arg in zip(term.variables, sampled.arguments, strict=True)}
        rows = (sum(float(size.subs(values)) * in_space[var] for var, size in form.strains[at]) for at in used)
        names = [f"strain {at}" for at in used]  # no user's name has a space
        strains = sympy.Matrix([symbol(name) for name in names])
        potential = sampled.density.of(strains.dot(stiffness.extract(used, used) * strains) / 2, names)
        yield _Sampled(
            sparse.vstack(list(rows), "csr"),
            potential.hessian(np.zeros(potential.size), 0.0),
            [f"Gamma_{at + 1}" for at in used for _ in range(potential.sites)],
            np.tile(np.column_stack([potential.constants[axis] for axis in model.grid.axes]), (len(used), 1)),
        )
    for density, (argument,), _ in model.point_terms():
        if not argument.order:  # a spring, or the spin softening of a mass
            at = np.column_stack([density.constants[axis] for axis in model.grid.axes])
            yield _Sampled(argument.in_space, -density.hessian(np.zeros(1), 0.0), ["spring"], at)


def _distinct(rows: sparse.csr_array, names: Any) -> tuple[list[int], sparse.csr_array]:
    """The first of each set of equal rows that are not zero, and the map from those to all."""
    rows.eliminate_zeros()
    rows.sort_indices()
    firsts, sources = dict[tuple[str, bytes, bytes], int](), {}
    for row in np.flatnonzero(np.diff(rows.indptr)).tolist():
        span = slice(*rows.indptr[row : row + 2])
        sources[row] = firsts.setdefault((names[row], rows.indices[span].tobytes(), rows.data[span].tobytes()), row)
    kept = list(firsts.values())
    places = np.array(list(sources), dtype=int), np.searchsorted(kept, list(sources.values()))
    return kept, sparse.csr_array((np.ones(len(sources)), places), (len(names), len(kept)))


def _inverse(mass: sparse.csr_array) -> sparse.csr_array:
    """Block by block: a lumped mass couples few coordinates, or none."""
    _, labels = connected_components(mass != 0, directed=False)
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    if sizes.max() > _LARGEST_MASS_BLOCK:
        raise InputError(f"its inertia couples over {_LARGEST_MASS_BLOCK} coordinates, so Q is dense. Use fewer nodes.")
    inverse = sparse.csr_array(mass.shape)
    for size in np.unique(sizes).tolist():
        members = order[sizes[labels[order]] == size].reshape(-1, size)
        places = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
        blocks = np.linalg.inv(mass[places].reshape(-1, size, size))
        inverse += sparse.csr_array((((blocks + blocks.mT) / 2).ravel(), places), mass.shape)
    return inverse
