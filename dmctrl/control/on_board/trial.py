"""A board's design closed on its own model, in its own arithmetic, beside the host's controller."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.channels.converter import FULL_SCALE
from dmctrl.control.compensator import Compensator
from dmctrl.control.controller import Measurement
from dmctrl.control.on_board.design import BoardDesign, Converters
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array


class Trial(NamedTuple):
    """A row a sample."""

    codes: NDArray[np.int_]  # the readings, and then the outputs of the period that begins
    force_error: float  # the rms difference from the host's forces, over the limit


def trial(compensator: Compensator, design: BoardDesign, converters: Converters, start: Array, ticks: int) -> Trial:
    """From the state `start` of the law's model. The host's controller is given the same samples."""
    model, limits, sensors = compensator.law.model, compensator.law.plant.limits, design.sensors
    per_code, at_zero, kernel, host = converters.per_code, converters.at_zero, design.start(), compensator.fresh()
    state, applied, present = start, *np.zeros((2, design.actuators))
    rows, errors = [], []
    for index in range(ticks):
        values = np.concatenate([model.readings + model.C @ state, present])
        rows.append(codes := np.rint((values - at_zero) / per_code).clip(-FULL_SCALE, FULL_SCALE).astype(int))
        readings, present = np.split(per_code * codes + at_zero, [sensors])
        if (wanted := kernel.step(codes[:sensors].tolist(), codes[sensors:].tolist())) is None:
            raise NoSolutionError("in the board's arithmetic, the controller overflows. Run it from the host.")
        forces = limits.enforce((per_code[sensors:] * wanted + at_zero[sensors:])[None], present)[0]
        if (exact := host.update(Measurement(index, readings, applied, present[None]))) is not None:
            errors.append((forces - limits.enforce(exact[:1], present)[0]) / limits.unit)
        state, applied, present = model.A @ state + model.B @ (present - model.rest_force), present, forces
    return Trial(np.array(rows), float(np.sqrt(np.mean(np.square(errors)))))
