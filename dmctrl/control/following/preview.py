"""Linear-quadratic tracking with preview, on the model alone.

It minimises the sum of (x - X r)' Q (x - X r) + (f - U r)' R (f - U r), where X r and U r hold the reference r
steadily. So a constant is met exactly. Q is mostly on the error in the readings; a little on the energy damps what
they do not see.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from dmctrl.control.equilibria import equilibria
from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.riccati import Weights, solve_riccati

_ON_ENERGY, _LEAST = 0.01, 1e-3
_LONGEST, _NEGLIGIBLE = 2000, 1e-5  # periods of preview; and of its largest gain


class Preview:
    """f = gains . (r(k), r(k+1), ...) - feedback x"""

    def __init__(self, plant: Plant, model: LinearSystem, energy: Weights, sensors: Sequence[int], c: float) -> None:
        """`energy` has the usual weights on the state and on the forces. `c` is a factor on the latter."""
        self.model, self.rows, scale = model, model.C[sensors], plant.scale
        self.static = X, U, _ = equilibria(plant, model, sensors, _LEAST)
        on_errors = np.maximum(
            (X.T @ energy.Q @ X).diagonal(), scale.mass_kg * (scale.omega / scale.per_metre[sensors]) ** 2 / 2
        )
        if np.abs(self.static.readings - np.eye(len(sensors))).max() > 1e-4:
            raise plant.source.error(
                "control.reference",
                "steady forces cannot set these readings at will. Name no more sensors than there are actuators, and "
                "only ones that a steady force moves, such as a displacement or a joint's angle.",
            )
        Q, R = _ON_ENERGY * energy.Q + self.rows.T * on_errors @ self.rows, c * energy.R
        cost_to_go, self.feedback = solve_riccati(model.A, model.B, Weights(Q, R))
        self.closed, inverse = model.A - model.B @ self.feedback, np.linalg.inv(R + model.B.T @ cost_to_go @ model.B)
        pulls = (Q @ X - self.feedback.T @ R @ U)[None]
        for power in accumulate(range(int(math.log2(_LONGEST))), lambda power, _: power @ power, initial=self.closed.T):
            pulls = np.concatenate([pulls, power @ pulls])
        gains = np.concatenate([[inverse @ R @ U], inverse @ model.B.T @ pulls])
        sizes = np.abs(gains / (np.abs(gains).max(axis=0) + 1e-300)).max(axis=(1, 2))
        gains = gains[: np.flatnonzero(sizes > _NEGLIGIBLE).max(initial=0) + 2]
        gains[-1] += self.feedback @ X + U - gains.sum(axis=0)  # beyond it, the reference is taken to stay
        self.length, self.gains = len(gains), gains.transpose(1, 0, 2).reshape(len(R), -1)

    def motion(self, values: Array, start: Array) -> tuple[Array, Array]:
        """The states and forces under a row of `values` a period, which go on for `length` periods more."""
        from scipy import signal  # slow to load

        gains = self.gains.reshape(len(self.gains), self.length, -1)[:, ::-1]
        pushes = signal.oaconvolve(values[None], gains, "valid", axes=1).sum(axis=2)
        poles, vectors = np.linalg.eig(self.closed)
        drives = np.linalg.solve(vectors, np.column_stack([start, self.model.B]))
        inputs = np.column_stack([drives[:, 0], drives[:, 1:] @ pushes[:, :-1]])
        modal = np.array([signal.lfilter([1], [1, -pole], row) for pole, row in zip(poles, inputs, strict=True)])
        states = (vectors @ modal).real.T
        return states, pushes.T - states @ self.feedback.T
