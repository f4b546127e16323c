"""The functions of linkage.h, on arrays with a row for each step."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.mechanics.multibody import step
from dmctrl.mechanics.multibody.compiled.parts import constraint_fields, lagrangian_fields
from dmctrl.mechanics.multibody.mechanism import LEAST_LOAD, ON_CONSTRAINTS, PROJECTIONS
from dmctrl.mechanics.multibody.step import Solved, Stepper
from dmctrl.systems.compiled.binding import CompiledMap, Struct, checked, kernels, library_in

_OPERATIONS = 200  # of a step, for each entry of a matrix on the coordinates


class CompiledLinkage:
    """`arguments` are those of StepMap."""

    def __init__(
        self, library: Library, stepper: Stepper, actuators: Array, freedom: int, parts: dict[str, Any]
    ) -> None:
        mechanism, friction = stepper.mechanism, stepper.mechanism.friction
        self._ffi, self._size, self._count, self._freedom = (
            library.ffi,
            len(mechanism.kept),
            mechanism.constraints.count,
            freedom,
        )
        self._known = 2 * self._size + len(actuators)
        self._width = self._known + len(friction.rows)
        self._struct = Struct(
            library,
            "dm_linkage",
            size=self._size,
            is_redundant=bool(stepper.is_redundant),
            step_s=stepper.step_s,
            length=mechanism.size,
            scales=mechanism.scales,
            friction=friction._asdict()
            | {"rows": sparse.csr_array(friction.rows), "normals": sparse.csr_array(friction.normals)}
            | {"least_load": LEAST_LOAD},
            dampers=sparse.csr_array(mechanism.dampers),
            actuators=sparse.csr_array(actuators),
            iterations=step.ITERATIONS,
            projections=PROJECTIONS,
            converged=step.CONVERGED,
            nearly_linear=step.NEARLY_LINEAR,
            redundant=step.REDUNDANT,
            on_constraints=ON_CONSTRAINTS,
            **parts,
        )
        self._nonlinearity = Struct(
            library,
            "dm_nonlinearity",
            size=self._width,
            second_count=self._known**2,
            work_bytes=library.c.dm_work_bytes(self._struct.pointer),
            data=self._struct,
            evaluate=library.c.dm_step,
        )

    def as_map(self) -> CompiledMap | None:
        return CompiledMap(self._nonlinearity, _OPERATIONS * self._size**2, library) if (library := kernels()) else None

    def _given(self, arguments: Array, t: Array | float, guess: Array | None) -> tuple[Any, ...]:
        struct, count = self._struct, len(arguments)
        times = t.reshape(count) if isinstance(t, np.ndarray) and t.ndim else np.full(count, t)
        guess = None if guess is None else guess.reshape(count, self._size)
        return struct.pointer, count, *map(struct.reads, (arguments.reshape(count, self._width), times, guess))

    def stepped(
        self, arguments: Array, t: Array | float, rank: int = 0, guess: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """StepMap's values. With a `rank`, also its Jacobian's factors, which a singular position makes taller."""
        struct, count, needed = self._struct, len(arguments), self._ffi.new("int *")
        values = np.empty((count, self._width))
        left, right = np.empty((count, rank, 2 * self._size)), np.empty((count, rank, self._known))
        results = struct.writes(values), rank, struct.writes(left), struct.writes(right), needed
        if checked(struct.c.dm_step_rows(*self._given(arguments, t, guess), *results)) == struct.c.DM_SINGULAR:
            raise np.linalg.LinAlgError
        return self.stepped(arguments, t, needed[0], guess) if needed[0] > rank else (values, left, right)

    def solved(self, arguments: Array, t: Array | float, guess: Array | None) -> Solved:
        struct, rows, size, count = self._struct, len(arguments), self._size, self._count
        parts = [np.empty((rows, *shape)) for shape in ((size,), (size,), (count,), (count, count), (count, size))]
        mixed = checked(struct.c.dm_solve_rows(*self._given(arguments, t, guess), *map(struct.writes, parts)))
        return Solved(parts[0], parts[1], parts[2], parts[3] if mixed else None, parts[4])

    def projected(self, poses: Array) -> Array:
        struct, rows = self._struct, np.array(poses, float, order="C").reshape(-1, self._size)
        checked(struct.c.dm_project_rows(struct.pointer, len(rows), struct.writes(rows)))
        return rows.reshape(poses.shape)

    def tangents(self, poses: Array) -> Array:
        """For each pose, columns that span the motions that the constraints allow."""
        struct, count = self._struct, len(poses)
        given, rows = struct.reads(poses.reshape(count, self._size)), np.empty((count, self._freedom, self._size))
        checked(struct.c.dm_tangent_rows(struct.pointer, count, given, self._freedom, struct.writes(rows)))
        return rows.mT


def compiled_linkage(stepper: Stepper, actuators: Array, freedom: int) -> CompiledLinkage | None:
    if not (library := library_in(Path(__file__).parent, "linkage.h", "-O2")):
        return None
    parts = {"lagrangian": lagrangian_fields(stepper.mechanism), "constraints": constraint_fields(stepper.mechanism)}
    return CompiledLinkage(library, stepper, actuators, freedom, parts) if all(parts.values()) else None
