"""Many motions of a linear model that changes from step to step."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.systems.compiled.binding import kernels

_MOST_STATES = 16  # past this a call to BLAS at each step is quicker


def propagate(transitions: Array, responses: Array) -> None:
    """Adds transitions[k - 1] responses[k - 1] to responses[k], for each k in turn."""
    (count, size, columns), library = responses.shape, kernels()
    if library is None or size > _MOST_STATES:
        for transition, before, after in zip(transitions, responses, responses[1:], strict=False):
            after += transition @ before
        return
    matrices = np.ascontiguousarray(transitions.reshape(count - 1, size, size))
    library.c.dm_propagate(
        count, size, columns, *(library.ffi.from_buffer("double[]", a) for a in (matrices, responses))
    )
