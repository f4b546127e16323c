"""The functions of linkage.h, on arrays with a row for each step."""

from typing import Any

import numpy as np
from scipy import sparse

from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody import step
from dmctrl.mechanics.multibody.compiled import parts
from dmctrl.mechanics.multibody.compiled.balancing import coulomb_fields, linkage_library
from dmctrl.mechanics.multibody.coulomb import SUNK, TOUCHING
from dmctrl.mechanics.multibody.mechanism import ON_CONSTRAINTS, PROJECTIONS
from dmctrl.mechanics.multibody.step import Solved, Stepper
from dmctrl.systems.compiled.binding import CompiledMap, Struct, checked, kernels

_OPERATIONS = 3  # of a step, for each that one factorisation is reckoned at


class CompiledLinkage:
    """`arguments` are those of StepMap."""

    def __init__(
        self, library: Library, stepper: Stepper, actuators: Array, freedom: int, fields: dict[str, Any]
    ) -> None:
        mechanism, self._ffi, self._freedom = stepper.mechanism, library.ffi, freedom
        self._size = len(mechanism.kept)
        self._count = mechanism.constraints.count
        self._forces = len(mechanism.coulomb.rows)
        self._width = 2 * self._size + len(actuators)
        band, self._operations = parts.band_fields(mechanism, freedom)
        self._struct = Struct(
            library,
            "dm_linkage",
            size=self._size,
            is_redundant=bool(stepper.is_redundant),
            step_s=stepper.step_s,
            length=mechanism.size,
            scales=mechanism.scales,
            pivot_scales=parts.pivot_scales(mechanism),
            pliancy=mechanism.pliancy,
            friction=parts.friction_fields(mechanism),
            tyres=parts.tyre_fields(mechanism),
            coulomb=coulomb_fields(mechanism.coulomb),
            least_mobility=mechanism.coulomb.least_mobility,
            touching=TOUCHING * mechanism.size,
            sunk=SUNK * mechanism.size,
            settled=stepper.settled,
            band=band,
            dampers=sparse.csr_array(mechanism.dampers),
            actuators=sparse.csr_array(actuators),
            iterations=step.ITERATIONS,
            projections=PROJECTIONS,
            converged=step.CONVERGED,
            nearly_linear=step.NEARLY_LINEAR,
            redundant=step.REDUNDANT,
            on_constraints=ON_CONSTRAINTS,
            slack=mechanism.slack,
            **fields,
        )
        self._nonlinearity = Struct(
            library,
            "dm_nonlinearity",
            size=self._width,
            second_count=self._width**2,
            work_bytes=library.c.dm_work_bytes(self._struct.pointer),
            data=self._struct,
            evaluate=library.c.dm_step,
        )

    def as_map(self) -> CompiledMap | None:
        return (
            CompiledMap(self._nonlinearity, _OPERATIONS * self._operations * (1 + self._forces), library)
            if (library := kernels())
            else None
        )

    def _inputs(self, arguments: Array, t: Array | float, guess: Array | None) -> tuple[Any, ...]:
        struct, count = self._struct, len(arguments)
        times = t.reshape(count) if isinstance(t, np.ndarray) and t.ndim else np.full(count, t)
        guess = None if guess is None else guess.reshape(count, self._size)
        return struct.pointer, count, *map(struct.reads, (arguments.reshape(count, self._width), times, guess))

    def stepped(
        self, arguments: Array, t: Array | float, rank: int, guess: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """As dm_step_rows. A singular position makes the factors taller than `rank`."""
        struct, count, needed = self._struct, len(arguments), self._ffi.new("int *")
        values, forces = np.empty((count, self._width)), np.empty((count, self._forces))
        left, right = np.empty((count, rank, 2 * self._size)), np.empty((count, rank, self._width + self._forces))
        results = struct.writes(values), struct.writes(forces), rank, struct.writes(left), struct.writes(right), needed
        if checked(struct.c.dm_step_rows(*self._inputs(arguments, t, guess), *results)) == struct.c.DM_SINGULAR:
            raise np.linalg.LinAlgError
        return self.stepped(arguments, t, needed[0], guess) if needed[0] > rank else (values, forces, left, right)

    def solved(self, arguments: Array, t: Array | float, guess: Array | None, has_normals: bool) -> Solved:
        struct, rows, size, count = self._struct, len(arguments), self._size, self._count
        level, velocity, multipliers, forces = (np.empty((rows, width)) for width in (size, size, count, self._forces))
        mixing, normals = (np.empty((rows, count * has_normals, width)) for width in (count, size))
        results = [struct.writes(part) for part in (level, velocity, multipliers, forces)]
        results += [struct.writes(part) if has_normals else self._ffi.NULL for part in (mixing, normals)]
        mixed = checked(struct.c.dm_solve_rows(*self._inputs(arguments, t, guess), *results))
        return Solved(level, velocity, multipliers, forces, np.zeros(rows), mixing if mixed else None, normals)

    def projected(self, poses: Array) -> Array:
        struct, rows = self._struct, np.array(poses, float, order="C").reshape(-1, self._size)
        checked(struct.c.dm_project_rows(struct.pointer, len(rows), struct.writes(rows)))
        return rows.reshape(poses.shape)

    def tangents(self, poses: Array) -> Array:
        """For each pose, columns that span the motions that the constraints allow."""
        struct, count = self._struct, len(poses)
        levels, rows = struct.reads(poses.reshape(count, self._size)), np.empty((count, self._freedom, self._size))
        checked(struct.c.dm_tangent_rows(struct.pointer, count, levels, self._freedom, struct.writes(rows)))
        return rows.mT


def compiled_linkage(stepper: Stepper, actuators: Array, freedom: int) -> CompiledLinkage | None:
    if stepper.mechanism.rolling or not (library := linkage_library()):
        return None
    fields = {
        "lagrangian": parts.lagrangian_fields(stepper.mechanism),
        "constraints": parts.constraint_fields(stepper.mechanism),
        "drives": parts.drive_fields(library, stepper.mechanism),
    }
    return CompiledLinkage(library, stepper, actuators, freedom, fields) if all(fields.values()) else None
