"""A Mechanism's parts as the fields of linkage.h's structs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.drives import Formula, Motion, Spline
from dmctrl.mechanics.multibody.mechanism import LEAST_LOAD, Mechanism
from dmctrl.mechanics.multibody.quadrics import QuadraticLagrangian, Quadrics
from dmctrl.mechanics.multibody.symbolic import SymbolicConstraints, SymbolicLagrangian
from dmctrl.mechanics.multibody.tyres import CREEP, LEAST_GRIP, LEAST_SLIP
from dmctrl.symbolic import c_source
from dmctrl.symbolic.c_source import CFunction
from dmctrl.systems.compiled.binding import Struct

_BAND_COST = 0.2  # of an entry's update in the band, beside a product in the null space


def _pattern(places: Sequence[int] | NDArray[np.intp], rows: int, width: int) -> dict[str, Any]:
    """Of the entries with those rising places in a flattened matrix."""
    numbers = np.array(places, dtype=np.intp)
    return {"rows": rows, "starts": np.searchsorted(numbers, width * np.arange(rows + 1)), "columns": numbers % width}


def lagrangian_fields(mechanism: Mechanism) -> dict[str, Any] | None:
    lagrangian, size = mechanism.lagrangian, len(mechanism.kept)
    if isinstance(lagrangian, QuadraticLagrangian):
        return {"hessian": lagrangian.matrix, "load": lagrangian.load}
    if not (isinstance(lagrangian, SymbolicLagrangian) and (generated := lagrangian.in_c())):
        return None
    (gradient, second), places = generated
    return {"hessian": _pattern(places, 2 * size, 2 * size), "gradient": gradient, "second": second}


def constraint_fields(mechanism: Mechanism) -> dict[str, Any] | None:
    constraints = mechanism.constraints
    if isinstance(constraints, Quadrics):
        return _quadric_fields(constraints)
    if not (isinstance(constraints, SymbolicConstraints) and (generated := constraints.in_c())):
        return None
    (values, bending), places = generated
    return {"normals": _pattern(places, constraints.count, len(mechanism.kept)), "values": values, "bending": bending}


def _quadric_fields(quadrics: Quadrics) -> dict[str, Any]:
    pattern = _pattern(quadrics.entries[: len(quadrics.picks)], quadrics.count, quadrics.angles.shape[1])
    return {
        "normals": pattern | {"values": quadrics.linear},
        "angles": len(quadrics.angles),
        "slopes": quadrics.slopes,
        "constants": quadrics.constants,
        "picks": quadrics.picks,
    } | ({"origins": quadrics.origins} if quadrics.drifts else {})


def pivot_scales(mechanism: Mechanism) -> Array:
    if not isinstance(quadrics := mechanism.constraints, Quadrics):
        return mechanism.scales
    size = len(mechanism.kept)
    return mechanism.scales / np.bincount(quadrics.entries[: len(quadrics.picks)] % size, minlength=size).clip(1)


def friction_fields(mechanism: Mechanism) -> dict[str, Any]:
    friction = mechanism.friction
    matrices = {"rows": sparse.csr_array(friction.rows), "normals": sparse.csr_array(friction.normals)}
    return friction._asdict() | matrices | {"least_load": LEAST_LOAD}


def tyre_fields(mechanism: Mechanism) -> dict[str, Any]:
    if not (tyres := mechanism.tyres):
        return {"count": 0}
    values = {name: value for name, value in tyres._asdict().items() if name not in ("names", "on_q")}
    rows = sparse.csr_array(tyres.rows.reshape(-1, len(mechanism.kept)))
    floors = {"creep": CREEP, "least_grip": LEAST_GRIP, "least_slip": LEAST_SLIP}
    return values | floors | {"count": len(tyres.names), "rows": rows}


def _motion(library: Library, motion: Motion) -> CFunction | None:
    if isinstance(motion, Formula):
        return next(iter(c_source.compiled([[motion.expression]], ["t"], motion.parameters) or ()), None)
    assert isinstance(motion, Spline)
    starts = motion.t[:-1]
    return CFunction(library.c.dm_spline, np.concatenate([[len(starts)], starts, motion.pieces.c.T.ravel()]))


def drive_fields(library: Library, mechanism: Mechanism) -> dict[str, Any] | None:
    drives, functions = mechanism.drives, [_motion(library, motion) for motion in mechanism.drives.motions]
    motions = [Struct(library, "dm_formula", **function._asdict()) for function in functions if function]
    fields = {"count": len(motions), "motions": motions, "scales": drives.scales, "start": drives.start}
    return fields if all(functions) else None


def band_fields(mechanism: Mechanism, freedom: int) -> tuple[dict[str, Any], float]:
    """And the operations of one factorisation, in the band or else in the null space."""
    quadrics, size, count = mechanism.constraints, len(mechanism.kept), mechanism.constraints.count
    in_null_space = size * (2 * count + freedom**2) + freedom**3 / 3
    if mechanism.tyres or not (
        isinstance(quadrics, Quadrics) and isinstance(mechanism.lagrangian, QuadraticLagrangian)
    ):
        return {"width": 0}, in_null_space
    hessian = mechanism.lagrangian.matrix.tocoo()
    sliding = sparse.csr_array(np.abs(np.hstack([mechanism.friction.rows, mechanism.friction.normals])))
    rows, columns = np.divmod(quadrics.entries[: len(quadrics.picks)], size)
    pairs = [
        (hessian.row % size, hessian.col % size),
        np.nonzero(mechanism.dampers),
        (size + rows, columns),
        (sliding.T @ sliding).nonzero(),
    ]
    first, second = np.hstack(pairs)
    graph = sparse.csr_array((np.ones(len(first)), (first, second)), (size + count,) * 2)
    places = np.argsort(reverse_cuthill_mckee(graph))
    width = max(int(np.abs(places[first] - places[second]).max()), 1)
    in_band = _BAND_COST * len(places) * width**2
    return {"width": width * (in_band < in_null_space), "places": places}, min(in_band, in_null_space)
