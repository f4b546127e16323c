"""The one linear model type: of a plant, of a controller, and of the loop that they close."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array


@dataclass(frozen=True, eq=False, repr=False)
class LinearSystem:
    """x(k+1) = A x(k) + B u(k) and y(k) = C x(k) + D u(k), where each u is held for one `period` (s).

    `states`, `inputs` and `outputs` name the entries of x, u and y. `A`, `B`, `C` and `D` are arrays, and D is zero by
    default.
    """

    A: Array
    B: Array
    C: Array
    D: Array = field(default_factory=lambda: np.zeros((0, 0)))
    period: float = 0.0  # not stated
    states: Sequence[str] = ()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not np.any(self.D):
            object.__setattr__(self, "D", np.zeros((len(self.C), np.shape(self.B)[1])))

    def __repr__(self) -> str:
        return f"<LinearSystem of {len(self.A)} states, {np.shape(self.B)[1]} inputs and {len(self.C)} outputs>"

    def to_control(self) -> Any:
        """A `control.StateSpace`. python-control reserves the dot, so in names it becomes an underscore."""
        try:
            import control
        except ImportError:
            raise InputError("this needs python-control. Install it: pip install control") from None
        names = {"states": self.states, "inputs": self.inputs, "outputs": self.outputs}
        labels = {kind: [name.replace(".", "_") for name in listed] for kind, listed in names.items() if listed}
        return control.StateSpace(self.A, self.B, self.C, self.D, self.period or True, **labels)


def predictor(model: LinearSystem, delay: int) -> Array:
    """From the present state and the `delay` forces under way, oldest first, to the state that they lead to.

    A law multiplies its gain into this once, so that a tick needs one product.
    """
    ahead = np.eye(len(model.A))
    for _ in range(delay):
        ahead = np.hstack([model.A @ ahead, model.B])
    return ahead


def dense(matrix: Any) -> Array:
    """A user's, which may be sparse. Raises TypeError or ValueError unless it is real."""
    return np.array(matrix.toarray() if hasattr(matrix, "toarray") else matrix, ndmin=2).astype(
        float, casting="same_kind"
    )
