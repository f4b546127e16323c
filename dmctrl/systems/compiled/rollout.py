"""StepEquations as a dm_equations, which takes many steps in one call."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.core.types import Array
from dmctrl.systems.compiled.binding import Struct, checked
from dmctrl.systems.equations import CONVERGED, NEWTON_ITERATIONS, ROUND_OFF, StepEquations
from dmctrl.systems.factors import is_regular

_OPERATIONS_A_CALL = 2e7  # some milliseconds, after which Python sees a Ctrl-C and reports progress
_USUAL_ITERATIONS = 4


class _Pivots(NamedTuple):
    """Where each equation and each unknown stands in the factors, and the pattern of those."""

    of_equations: NDArray[np.intc]
    of_unknowns: NDArray[np.intc]
    pattern: sparse.csr_array

    def places(self, rows: NDArray[np.integer], columns: NDArray[np.integer]) -> NDArray[np.intp]:
        """Of those entries of the factors, among all."""
        size, entries = len(self.of_equations), self.pattern.tocoo()
        return np.searchsorted(
            entries.row.astype(np.int64) * size + entries.col, rows.astype(np.int64) * size + columns
        )


def _pivots(typical: sparse.csc_array) -> _Pivots:
    """SuperLU's for that matrix, whose explicit zeros count as entries. Raises RuntimeError if it is singular."""
    chosen, entries = splu(typical), typical.tocoo()
    rows, columns = chosen.perm_r[entries.row], chosen.perm_c[entries.col]
    # No entry cancels in the factors of an M-matrix, so theirs is the pattern for any values.
    links = sparse.csc_array((np.ones(len(rows)), (rows, columns)), typical.shape)
    dominant = (sparse.diags_array(links.sum(axis=1) + 1e-3) - links).tocsc()
    generic = splu(dominant, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
    pattern = sparse.csr_array(abs(generic.L) + abs(generic.U))[generic.perm_r][:, generic.perm_c]
    pattern.sort_indices()
    return _Pivots(chosen.perm_r, chosen.perm_c, pattern)


def _typical(equations: StepEquations) -> sparse.csc_array:
    """The Jacobian by the next state: its linear part, or its value at zero if the inertia is not in that."""
    seconds = np.zeros(equations.jacobian_by_next.weights.shape[1])
    if not is_regular(equations.linear[:, equations.known :]):
        with np.errstate(all="ignore"):
            seconds = np.nan_to_num(equations.seconds(np.zeros(equations.inputs.shape[0]), 0.0), posinf=0, neginf=0)
    return equations.jacobian_by_next.matrix(seconds)


class CompiledSteps:
    """It stops at a step that it cannot solve. Python then pivots afresh on that one, or says what is wrong."""

    def __init__(self, equations: StepEquations, step_s: float) -> None:
        maps, library = equations.compiled_maps, equations.compiled_maps[0].kernels
        size, known = self._sizes = equations.size, equations.known
        if equations.is_explicit:
            typical = equations.linear[:, known:].tocsc()
            fixed, weights = typical.data, sparse.csr_array((typical.nnz, 0))
        else:
            assembly = equations.jacobian_by_next
            typical = _typical(equations)
            fixed, weights = assembly.fixed, assembly.weights
        entries = typical.tocoo(copy=True)
        pivots = _pivots(typical.copy())
        pattern = pivots.pattern
        places = pivots.places(pivots.of_equations[entries.row], pivots.of_unknowns[entries.col])
        spread = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (pattern.nnz, len(places)))
        self._struct = Struct(
            library,
            "dm_equations",
            size=size,
            known=known,
            is_explicit=equations.is_explicit,
            step_s=step_s,
            linear=equations.linear[:, :known] if equations.is_explicit else equations.linear,
            inputs=equations.inputs,
            outputs=equations.outputs,
            constant=np.asarray(equations.constant, float),
            couplings=len(maps),
            nonlinearities=[compiled.nonlinearity for compiled in maps],
            offsets_s=np.array([term.offset_s for term in equations.couplings], float),
            factors=sparse.csr_array((spread @ fixed, pattern.indices, pattern.indptr), pattern.shape),
            by_seconds=spread @ weights,
            diagonal=pivots.places(np.arange(size), np.arange(size)),
            equation_order=np.argsort(pivots.of_equations),
            unknown_order=np.argsort(pivots.of_unknowns),
            constant_factors=np.empty(pattern.nnz),
            iterations=NEWTON_ITERATIONS,
            converged=CONVERGED,
            round_off=ROUND_OFF,
        )
        operations = sum(compiled.operations for compiled in maps) + sum(
            matrix.nnz for matrix in (equations.linear, equations.inputs, equations.outputs, pattern, weights)
        )
        if equations.is_explicit:
            checked(library.c.dm_prepare(self._struct.pointer))
        else:
            operations = _USUAL_ITERATIONS * (operations + (np.diff(pattern.indptr).astype(float) ** 2).sum() / 4)
        self.steps_a_call = max(int(_OPERATIONS_A_CALL / operations), 1)

    def advance(self, states: Array, forces: Array, first: int, t: float) -> int:
        """Fills `states` after row `first`, and returns the last row that is filled. Row 0 stands at `t`."""
        struct, (size, known) = self._struct, self._sizes
        held, rows = forces[first : first + self.steps_a_call], states[first:]
        if held.shape[1:] != (known - size,) or rows.shape[1:] != (size,) or len(rows) <= len(held):
            raise ValueError(f"forces of shape {forces.shape} do not fit states of shape {states.shape}")
        return first + checked(
            struct.c.dm_roll_out(struct.pointer, first, len(held), struct.reads(held), t, struct.writes(rows))
        )


def compiled_steps(equations: StepEquations, step_s: float) -> CompiledSteps | None:
    """None where there is no compiler, or nothing to choose the pivots from."""
    try:
        return CompiledSteps(equations, step_s) if equations.compiled_maps else None
    except (RuntimeError, np.linalg.LinAlgError):
        return None
