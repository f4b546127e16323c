"""The delay that a measurement has beyond what its channels state."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

from dmctrl.core.types import Array
from dmctrl.identify.residues import ResidueFit

_GRID_TURN = 0.8  # rad at the highest mode, from one trial to the next
_GRID_POINTS = 7, 41
_WORTHWHILE = 0.9  # of the cost before
_SIGNIFICANT = 8  # a fall in the cost that is four standard deviations of one unknown
_PULL = 1.0  # standard deviations for each radian that a lag moves, since only sums of two lags show


def is_better(fit: ResidueFit, before: ResidueFit, share: float = _WORTHWHILE) -> bool:
    return fit.solution.cost < min(before.solution.cost - _SIGNIFICANT, share * before.solution.cost)


def best_delay(delayed: Callable[[float], ResidueFit], low_s: float, high_s: float, omega: float) -> float:
    """`omega` is the highest frequency that matters (rad/s). The cost has a minimum for each half turn of it."""

    def cost(delay_s: float) -> float:
        return delayed(delay_s).solution.cost

    grid = np.linspace(low_s, high_s, int(np.clip((high_s - low_s) * omega / _GRID_TURN, *_GRID_POINTS)))
    near = int(np.argmin([cost(delay_s) for delay_s in grid]))
    around = grid[max(near - 1, 0)], grid[min(near + 1, len(grid) - 1)]
    return float(minimize_scalar(cost, bounds=around, options={"xatol": 3e-3 / omega}).x)


def best_lags(lagging: Callable[[Array], ResidueFit], start_s: Array, omega: float) -> Array:
    """A time constant for each channel."""

    def residual(turns: Array) -> Array:
        fit = lagging(turns / omega)
        left = (fit.solution.left * fit.weights).ravel()
        return np.concatenate([left.real, left.imag, _PULL * (turns - start_s * omega)])

    start = np.maximum(start_s * omega, 0.1)
    return least_squares(residual, start, bounds=(0, np.inf), method="dogbox", ftol=1e-3, max_nfev=15).x / omega
