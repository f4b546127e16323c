"""What the two sources of a modal rig share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.source import Key
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Array, Complex
from dmctrl.identify.analysis import Analysis, analyse_recording
from dmctrl.identify.modal import Search
from dmctrl.identify.residues import ResidueFit
from dmctrl.identify.tones import without_tones
from dmctrl.rigfile.writing import rounded

STEPS_A_CYCLE = 2.6  # with more than 2.5, a modal model's mode keeps its frequency
POOR_MISFIT = 0.2
NO_MASSES = (
    "The products of a shape's values are measured, and so is every response. The modal masses are not, so an energy "
    "in joules is only nominal."
)


class Draft(NamedTuple):
    keys: dict[str, Any]
    heading: list[str]
    comments: dict[Key, str]
    misfit: float
    warnings: list[str]


def driven_part(analysis: Analysis, search: Search) -> Analysis:
    """That of the same record, less any steady tones that its inputs did not drive."""
    if analysis.recording is None or not analysis.recording.inputs:
        return analysis
    with one_thread():
        recording, tones_hz = without_tones(analysis.recording, [mode.pole for mode in analysis.fit.modes])
    if not tones_hz:
        return analysis
    warning = (
        f"no input drives the steady motion at {', '.join(f'{hertz:.5g}' for hertz in tones_hz)} Hz, so it was taken "
        "out of the readings. If a machine shakes the rig at that rate, add it to the rig's loads."
    )
    again = analyse_recording(recording, search)
    return replace(again, warnings=[*again.warnings, warning])


def poles_of(analysis: Analysis) -> Complex:
    """In 1/s."""
    if not analysis.fit.modes:
        raise NoSolutionError("no mode stands out from the noise, so there is no rig to write. Excite it harder.")
    return 2 * np.pi * np.array([mode.pole for mode in analysis.fit.modes])


def driven_only(fit: ResidueFit) -> tuple[ResidueFit, list[str]]:
    """Without the peaks that no input makes, and a warning of them."""
    if not (is_driven := fit.driven_modes()).any():
        raise NoSolutionError(
            "no mode both decays and answers the inputs, so there is no rig to write. Check the actuators' wiring, "
            "and record for long enough that the modes decay."
        )
    idle = ", ".join(f"{abs(pole) / math.tau:.5g}" for pole in fit.poles[~is_driven])
    warning = (
        f"the rig lacks the peaks at {idle} Hz, which do not decay or do not answer the inputs. If they are modes, "
        "excite a band that holds them, with no other load."
    )
    return fit.with_poles(fit.poles[is_driven]), [warning] * bool(idle)


def modes_keys(poles: Complex, shapes: Mapping[str, Array]) -> list[dict[str, Any]]:
    """Rising."""
    return [
        {
            "frequency": rounded(abs(poles[mode]) / math.tau, 7),
            "damping": rounded(-poles[mode].real / abs(poles[mode]), 4),
            "shape": {point: rounded(values[mode]) for point, values in shapes.items()},
        }
        for mode in np.abs(poles).argsort()
    ]


def residual_keys(residual: Array, outputs: Sequence[str], inputs: Sequence[str]) -> dict[str, Any]:
    """The key, unless it is all zero. It has each pair of points once, since it holds both ways."""
    keys: dict[str, dict[str, float]] = {}
    for row, column in np.argwhere(residual):
        if outputs[row] not in keys.get(inputs[column], {}):
            keys.setdefault(outputs[row], {})[inputs[column]] = rounded(residual[row, column], 4)
    return {"residual": keys} if keys else {}
