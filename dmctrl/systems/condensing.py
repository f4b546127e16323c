"""A quadratic cost over a horizon of linear steps, with the states eliminated."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.systems.compiled.binding import Struct, checked, kernels
from dmctrl.systems.linearization import LinearSteps


class Condensed(NamedTuple):
    """Each is by (1, the changes in the moves). A state's change counts from where the step before it leads."""

    gradient: Array  # of half the cost, by the changes in the moves
    limited: Array  # periods x rows: the change in each, at the period's end
    responses: Array  # steps x states: the change after each. Or, with `left`, steps x its rank
    left: Array | None

    def states(self, changes: Array) -> Array:
        products = self.responses @ np.concatenate(((1.0,), changes))
        return products if self.left is None else (products[:, None] @ self.left)[:, 0]


class Condenser:
    """Of the sum of e' weight e at the end of each period, where the last has a weight of its own."""

    def __init__(self, weight: Array, rows: Array, hold: int) -> None:
        """`rows` are on the state, and a period has `hold` steps."""
        self._weight, self._rows, self._hold = weight, rows, hold
        self._struct: Struct | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_struct": None}

    def condensed(self, steps: LinearSteps, errors: Array, terminal: Array) -> Condensed:
        """`errors` has each e with no change. A linkage's steps have a low rank, which C makes use of."""
        left, right = steps.factors
        if left is not None and (library := kernels()):
            return self._in_factors(library, left, right, steps.defects, errors, terminal)
        (count, size, known), hold = steps.transitions.shape, self._hold
        width, columns = known - size, 1 + len(errors) * (known - size)
        responses = np.zeros((count, size, columns))
        responses[1:, :, :1] = steps.transitions[1:, :, :size] @ steps.defects[:-1, :, None]
        for step, transition in enumerate(steps.transitions):
            used = 1 + (step // hold + 1) * width
            responses[step, :, used - width : used] = transition[:, size:]
            if step:
                responses[step, :, :used] += transition[:, :size] @ responses[step - 1, :, :used]
        ends = responses[hold - 1 :: hold]
        pulls = self._weight @ ends
        pulls[:-1, :, 0] += errors[:-1] @ self._weight
        pulls[-1] = terminal @ ends[-1]
        pulls[-1, :, 0] += terminal @ errors[-1]
        return Condensed(
            ends.reshape(-1, columns)[:, 1:].T @ pulls.reshape(-1, columns), self._rows @ ends, responses, None
        )

    def _in_factors(
        self, library: Library, left: Array, right: Array, defects: Array, errors: Array, terminal: Array
    ) -> Condensed:
        (count, rank, size), width = left.shape, right.shape[2] - left.shape[2]
        if self._struct is None:
            fields = {"weight": sparse.csr_array(self._weight), "limits": len(self._rows), "rows": self._rows}
            self._struct = Struct(library, "dm_condenser", size=size, width=width, hold=self._hold, **fields)
        struct, columns = self._struct, 1 + len(errors) * width
        results = np.empty((count, rank, columns)), np.empty((columns - 1, columns))
        limited = np.empty((len(errors), len(self._rows), columns))
        inputs = left, right, defects, errors.reshape(count // self._hold, size), terminal.reshape(size, size)
        checked(
            struct.c.dm_condense(
                struct.pointer, count, rank, *map(struct.reads, inputs), *map(struct.writes, (*results, limited))
            )
        )
        return Condensed(results[1], limited, results[0], left)
