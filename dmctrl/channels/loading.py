"""How idle transducers with dynamics of their own move a structure's modes."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from dmctrl.channels.response import RATE, Response
from dmctrl.core.types import Array
from dmctrl.mechanics.structure import Ports
from dmctrl.systems.modes import Modes


def loaded_modes(
    modes: Modes, ratios: Sequence[float | None], ports: Ports, actuators: Sequence[Response]
) -> tuple[Array, list[float | None]]:
    """For each mode, the frequency and the damping ratio of the pole that it takes most part in.

    `ratios` include the actuators' drag. A mode that does not vibrate, or is gyroscopic, stays as it is.
    """
    hertz, ratios, count = modes.frequencies_hz.copy(), list(ratios), len(ratios)
    if np.iscomplexobj(modes.amplitudes):
        return hertz, ratios
    omegas, rows = 2 * np.pi * hertz, ports.actuators @ modes.amplitudes
    damping = rows.T * ports.drag @ rows
    np.fill_diagonal(damping, np.where(omegas > 0, 2 * omegas * [ratio or 0.0 for ratio in ratios], damping.diagonal()))
    systems = [response.state_space for response in actuators]
    rows, same = rows[: len(systems)], np.eye(count)
    by_rates = np.vstack([np.outer(system.B[:, RATE], row) for system, row in zip(systems, rows, strict=True)])
    on_modes = np.hstack([np.outer(row, system.C) for system, row in zip(systems, rows, strict=True)])
    direct = rows.T * [system.D[RATE] for system in systems] @ rows
    A = np.block(
        [
            [0 * same, same, 0 * on_modes],
            [-np.diag(omegas**2), direct - damping, on_modes],
            [0 * by_rates, by_rates, linalg.block_diag(*(system.A for system in systems))],
        ]
    )
    poles, left, right = linalg.eig(A, left=True)
    shares = np.abs(left * right) / np.abs(left * right).sum(axis=0)
    for mode in np.flatnonzero(omegas):
        pole = poles[(shares[mode] + shares[count + mode]).argmax()]
        hertz[mode], ratios[mode] = abs(pole) / (2 * np.pi), float(-pole.real / abs(pole))
    return hertz, ratios
