"""A Mechanism's Lagrangian and constraints as the fields of linkage.h's structs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.quadrics import QuadraticLagrangian, Quadrics
from dmctrl.mechanics.multibody.symbolic import SymbolicConstraints, SymbolicLagrangian

# Of the largest like it, in metres. Eliminating what bodies share leaves such entries where there should be none.
_ROUND_OFF = 4e-15


def _pruned(matrices: Array, scales: Array) -> Array:
    sizes = np.abs(matrices * scales * scales[:, None])
    return np.where(sizes <= _ROUND_OFF * sizes.max(axis=(-2, -1), keepdims=True), 0.0, matrices)


def _pattern(places: Sequence[int] | NDArray[np.intp], rows: int, width: int) -> dict[str, Any]:
    """Of the entries with those rising places in a flattened matrix."""
    numbers = np.array(places, dtype=np.intp)
    return {"rows": rows, "starts": np.searchsorted(numbers, width * np.arange(rows + 1)), "columns": numbers % width}


def lagrangian_fields(mechanism: Mechanism) -> dict[str, Any] | None:
    lagrangian, size = mechanism.lagrangian, len(mechanism.kept)
    if isinstance(lagrangian, QuadraticLagrangian):
        blocks = _pruned(lagrangian.matrix.reshape(2, size, 2, size).swapaxes(1, 2), mechanism.scales)
        return {"hessian": sparse.csr_array(blocks.swapaxes(1, 2).reshape(2 * size, -1)), "load": lagrangian.load}
    if not (isinstance(lagrangian, SymbolicLagrangian) and (generated := lagrangian.in_c())):
        return None
    (gradient, second), places = generated
    return {"hessian": _pattern(places, 2 * size, 2 * size), "gradient": gradient, "second": second}


def constraint_fields(mechanism: Mechanism) -> dict[str, Any] | None:
    constraints = mechanism.constraints
    if isinstance(constraints, Quadrics):
        return _quadric_fields(constraints, mechanism.size * mechanism.scales)
    if not (isinstance(constraints, SymbolicConstraints) and (generated := constraints.in_c())):
        return None
    (values, bending), places = generated
    return {"normals": _pattern(places, constraints.count, len(mechanism.kept)), "values": values, "bending": bending}


def _quadric_fields(quadrics: Quadrics, lengths: Array) -> dict[str, Any]:
    forms, count = _pruned(quadrics.forms, np.append(lengths, 1.0)), quadrics.count
    plain, is_used = count - len(quadrics.angles), np.count_nonzero(forms[:, :-1], axis=2) > 0
    is_used[plain:count] |= is_used[count:] | (quadrics.angles != 0)
    is_used[count:] = is_used[plain:count]
    gradients, picks = forms[:, :-1][is_used], np.vstack([np.zeros((plain, len(lengths))), quadrics.angles])
    return {
        "normals": _pattern(np.flatnonzero(is_used[:count]), count, len(lengths)) | {"values": gradients[:, -1]},
        "angles": len(quadrics.angles),
        "slopes": sparse.csr_array(gradients[:, :-1]),
        "constants": forms[:, -1, -1] / 2,
        "picks": picks[is_used[:count]],
    }
