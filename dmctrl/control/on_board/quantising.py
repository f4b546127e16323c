"""A linear controller between codes as a design in fixed point, and back."""

import numpy as np
from scipy import linalg

from dmctrl.channels.converter import FULL_SCALE
from dmctrl.control.closed_loop import radius
from dmctrl.control.on_board.fixed_kernel import FRACTION, LARGEST_ROW, LONGEST_SHIFT, FixedDesign
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.systems.linear import LinearSystem

_HEADROOM = 1.25  # for the rounded coefficients' own response
_NEGLIGIBLE = 0.05 / FULL_SCALE  # a Hankel singular value: a tenth of a code, from an input at full scale
_SLOWEST = 1 - 2e-5  # a pole
_BLOCK_DOUBLINGS, _FADED, _RESCALINGS = 8, 1e-4, 20
_FIX = "Use a board that has floating point"


def quantised(controller: LinearSystem) -> FixedDesign:
    """Its inputs are those of a FixedDesign. The states are scaled so that no codes can make one overflow."""
    if radius(controller.A) > _SLOWEST:
        raise NoSolutionError(
            f"the observer has a pole too slow for fixed point. {_FIX}, or raise control.observer_rate or period."
        )
    A, B, C = _balanced(controller.A, controller.B, controller.C)
    states, actuators = len(A), len(C)
    scales = _HEADROOM * _largest_states(A, B)
    for _ in range(_RESCALINGS):
        changes = np.hstack([(A - np.eye(states)) * scales, B]) / scales[:, None] * 2**FRACTION
        if (excess := _fullness(changes)).max(initial=0) <= 1:
            break
        scales = scales * np.maximum(1.1 * excess, 1)
    rows = np.vstack([changes, np.hstack([C * scales, controller.D])])
    if (fullness := _fullness(rows)).max() > 1:
        raise NoSolutionError(f"the gains are too large for fixed point. {_FIX}, or sensors of a smaller range.")
    shifts = np.floor(-np.log2(np.maximum(fullness, 2.0**-LONGEST_SHIFT)))
    table = np.column_stack([np.rint(rows * 2 ** shifts[:, None]), shifts]).astype(np.int16)
    return FixedDesign(states, actuators, B.shape[1] - actuators - 1, table)


def dequantised(design: FixedDesign) -> LinearSystem:
    """With its coefficients as they are rounded."""
    states, rows = design.states, design.rows[:, :-1] / 2.0 ** design.rows[:, -1:]
    (A, B), (C, D) = (np.hsplit(part, [states]) for part in (rows[:states] / 2**FRACTION, rows[states:]))
    return LinearSystem(np.eye(states) + A, B, C, D)


def _fullness(rows: Array) -> Array:
    """Over what a row may hold, with room to round each coefficient up."""
    sizes = np.abs(rows)
    return np.maximum(sizes.max(axis=1) / FULL_SCALE, sizes.sum(axis=1) / (LARGEST_ROW - rows.shape[1]))


def _balanced(A: Array, B: Array, C: Array) -> tuple[Array, Array, Array]:
    """The balanced realisation, in which round-off does least harm, without the states that do nothing."""
    reached, seen = _gramian_factor(A, B), _gramian_factor(A.T, C.T)
    left, values, right = linalg.svd(seen.T @ reached, full_matrices=False)
    kept = values > _NEGLIGIBLE
    onto, back = (seen @ left[:, kept] / values[kept] ** 0.5).T, reached @ right[kept].T / values[kept] ** 0.5
    return onto @ A @ back, onto @ B, C @ back


def _gramian_factor(A: Array, B: Array) -> Array:
    """F, for which F F' is the sum of A^k B B' A'^k. By doubling, which bears states of very different sizes."""
    factor, power = B, A
    while radius(power) > _FADED**2:
        factor, power = np.linalg.qr(np.hstack([factor, power @ factor]).T).R.T, power @ power
    return np.hstack([factor, power @ factor])


def _largest_states(A: Array, B: Array) -> Array:
    """Under any inputs of size one at most: the sum of the sizes of the impulse responses."""
    responses, power, total = B, A, np.zeros(len(A))
    for _ in range(_BLOCK_DOUBLINGS):
        responses, power = np.hstack([responses, power @ responses]), power @ power
    while ((sizes := np.abs(responses).sum(axis=1)) > _FADED * total).any():
        total, responses = total + sizes, power @ responses
    return total
