"""The linear-quadratic regulator."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.control.laws.law import ControlLaw
from dmctrl.control.weights import decomposed, regulator_weights, state_weights
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import dense
from dmctrl.systems.riccati import Weights, solve_riccati


class Lqr(ControlLaw):
    """The `ControlLaw` that minimises the sum of x' Q x + f' R f, with tuned defaults.

    `Q` is on the states of `Kalman(plant).model`, or with `modes=n` on those of `plant.linearize(modes=n)`. `R` is on
    the forces. Any other keyword is a key of the rig's `control` section, such as `modes`, `cost` or `uncertainty`;
    the rig file's own values of those are not read. States count from rest, which for a linkage is its held pose.
    """

    def __init__(self, plant: Plant, *, Q: ArrayLike | None = None, R: ArrayLike | None = None, **keys: Any) -> None:
        super().__init__(plant, **keys)
        self._Q, self._R = Q, R

    @property
    def if_unstable(self) -> str:  # type: ignore[override]
        fix = "Remove control.cost and control.modes to have them tuned, or raise the weight c and the number of modes."
        if self._Q is not None or self._R is not None:
            fix = "Raise R, or keep Q off the higher modes."
        return f"this feedback is unstable on the full model, even with no error in it. {fix}"

    @property
    def weights(self) -> Weights:
        options = self.tuned.options
        Q, R = regulator_weights(self.models, state_weights(self.plant, self.models, options.cost), options.cost_modes)
        return Weights(_checked(self._Q, Q, "Q", "state of the law's model"), _checked(self._R, R, "R", "actuator"))

    @cached_property
    def gain(self) -> Array:  # type: ignore[override]
        return solve_riccati(self.model.A, self.model.B, self.weights).gain

    def init(self) -> Any:
        _ = self.gain, self._predictor, self.reference  # now, rather than in the first tick


def _checked(weight: ArrayLike | None, default: Array, name: str, row: str) -> Array:
    if weight is None:
        return default
    try:
        matrix = dense(weight)
    except (TypeError, ValueError):
        raise InputError(f"{name} is no matrix of numbers. Give a {default.shape}: a row for each {row}.") from None
    if matrix.shape != default.shape or not np.isfinite(matrix).all():
        raise InputError(f"{name} has the shape {matrix.shape}. Give a finite {default.shape}: a row for each {row}.")
    least = decomposed(matrix := (matrix + matrix.T) / 2)[0].min()
    if least < (1e-12 if name == "R" else -1e-9):
        raise InputError(f"{name} is not positive {'' if name == 'R' else 'semi'}definite. Correct it.")
    return matrix
