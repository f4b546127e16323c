"""A flexible body's finite-element part, from the files that its keys name."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dmctrl.core.errors import did_you_mean, quoted
from dmctrl.core.source import Key, Source
from dmctrl.core.types import Array, Indices
from dmctrl.mechanics.multibody.flexible.component import Component
from dmctrl.mechanics.multibody.flexible.craig_bampton import Reduction, reduced
from dmctrl.mechanics.multibody.flexible.mesh import PartError, Tie
from dmctrl.mechanics.multibody.flexible.outline import outline
from dmctrl.mechanics.multibody.flexible.part_checks import unbalanced
from dmctrl.systems.memo import Memo
from dmctrl.tables.matrix_files import read_matrix
from dmctrl.tables.node_files import read_nodes

# A command may load its rig several times, and the modes take a while.
_REDUCTIONS = Memo[tuple[Reduction, Indices]](8)


@dataclass(frozen=True, eq=False)
class Part:
    component: Component
    stresses: Array | None  # the rows of the stress matrix x modes, Pa
    numbers: Indices  # of its nodes
    edges: Indices  # lines x 2: the nodes between which it is drawn, from 0
    digest: str  # of all that the component depends on, whatever the files' names and formats


def read_part(
    source: Source,
    key: Key,
    *,
    mass: str,
    stiffness: str,
    nodes: str,
    interface: Mapping[str, int | Sequence[int]],
    modes: int,
    places: Mapping[str, Array],
    stress: str | None = None,
) -> Part:
    """`key` is that of `flexible`, under which the other arguments are blamed by name. `places` has the body's points.

    `interface` counts nodes from 1, unless their file has a column of node numbers.
    """
    _check_points(source, (*key, "interface"), interface, places)
    matrices = {}
    for name, path in (("mass", mass), ("stiffness", stiffness), ("stress", stress)):
        if path is not None:
            with source.blaming(*key, name):
                matrices[name] = read_matrix(path)
    with source.blaming(*key, "nodes"):
        numbers, coordinates = read_nodes(nodes, len(next(iter(places.values()))))
    rows = {number: row for row, number in enumerate(numbers.tolist())}
    ties = {}
    for point, place in places.items():
        tied = np.atleast_1d(np.array(interface[point], object)).tolist()
        if unknown := [number for number in tied if number not in rows]:
            message = f"there is no node {unknown[0]}. Their numbers run from {min(rows)} to {max(rows)}."
            raise source.error((*key, "interface", point), message)
        ties[point] = Tie(np.asarray(place, float), np.array(sorted(rows[number] for number in tied), np.intp))
    arrays = [part for name in ("mass", "stiffness") for part in _entries(matrices[name])]
    digest = _digest([*ties, modes], *arrays, coordinates, *(array for tie in ties.values() for array in tie))

    def reduce() -> tuple[Reduction, Indices]:
        reduction = reduced(matrices["mass"], matrices["stiffness"], coordinates, ties, modes, numbers)
        return reduction, outline(reduction.mesh)

    try:
        reduction, edges = _REDUCTIONS.get(digest, reduce)
        stresses = _stresses(matrices["stress"], reduction) if "stress" in matrices else None
    except PartError as error:
        raise source.error((*key, *error.key), str(error)) from None
    return Part(reduction.component, stresses, numbers, edges, digest)


def _check_points(source: Source, key: Key, interface: Mapping[str, object], places: Mapping[str, Array]) -> None:
    for point in interface:
        if point not in places:
            raise source.error((*key, point), f"the body has no point {quoted(point)}. {did_you_mean(point, places)}")
    for point in places:
        if point not in interface:
            raise source.error(key, f"the body's point {quoted(point)} has no nodes. Give a node's number, or a list.")


def _entries(matrix: sparse.csr_array) -> tuple[Array, ...]:
    return matrix.indptr, matrix.indices, matrix.data


def _digest(names: object, *arrays: Array | Indices) -> str:
    digest = hashlib.sha256(repr((names, [array.shape for array in arrays])).encode())
    for array in arrays:
        digest.update((array.astype("<f8") + 0.0).tobytes())  # the sum turns -0 into 0
    return digest.hexdigest()[:16]


def _stresses(matrix: sparse.csr_array, reduction: Reduction) -> Array:
    size, mesh = len(reduction.basis), reduction.mesh
    if matrix.shape[1] != size:
        fix = "Transpose it." if matrix.shape[0] == size else "Export it from the same mesh, with no supports."
        raise PartError(f"it has {matrix.shape[1]} columns, for {size} degrees of freedom. {fix}", "stress")
    if (wrong := np.flatnonzero(unbalanced(matrix, mesh.rigid_modes(reduction.component.centre)))).size:
        raise PartError(
            f"row {wrong[0] + 1} gives a stress when the part moves as a rigid body. Order its columns as those of "
            "the stiffness matrix, and leave none out for a support.",
            "stress",
        )
    return matrix @ reduction.basis
