"""A plant's frequency response from each actuator and load to each sensor, with its loop open or closed."""

from abc import ABC, abstractmethod

import numpy as np

from dmctrl.control.closed_loop import close
from dmctrl.control.stability import FullLoop
from dmctrl.core.types import Array, Complex
from dmctrl.models.model_set import FULL_MODES
from dmctrl.models.receptance import Receptance
from dmctrl.plant.plant import Plant
from dmctrl.systems.frequency import Transfer, continuous_poles, hold_response
from dmctrl.systems.linear import LinearSystem


class FrequencyResponse(ABC):
    poles: Complex  # 1/s

    @abstractmethod
    def __call__(self, frequency_hz: Array) -> Complex:
        """Frequencies x sensors x inputs. The inputs are the actuators and then the loads."""


class OpenLoopResponse(FrequencyResponse):
    """In continuous time, through the channels' own dynamics."""

    def __init__(self, plant: Plant, extrapolated: bool = True) -> None:
        with plant.source.blaming("model"):
            self._receptance = Receptance(plant.loaded_model, plant.responses, extrapolated)
        self.poles = self._receptance.poles

    def __call__(self, frequency_hz: Array) -> Complex:
        return self._receptance(frequency_hz)


class ClosedLoopResponse(FrequencyResponse):
    """The open loop's, times the sampled loop's sensitivity at the sensors. That is exact at the samples."""

    def __init__(self, loop: FullLoop) -> None:
        closed, readings, self._period_s = loop.closed(), loop.open(1.0).C, loop.plant.period
        C, count = np.pad(readings, ((0, 0), (0, len(closed.A) - readings.shape[1]))), len(readings)
        self._sensitivity = Transfer(closed.A, closed.B[:, :count], C, np.eye(count))
        self._open = OpenLoopResponse(loop.plant, extrapolated=False)  # so that the zeros of S cancel its poles
        self.poles = continuous_poles(self._sensitivity.poles, self._period_s)

    def __call__(self, frequency_hz: Array) -> Complex:
        return self._sensitivity(np.exp(2j * np.pi * frequency_hz * self._period_s)) @ self._open(frequency_hz)


class GridLoopResponse(FrequencyResponse):
    """Of a loop round the planner's own model, which exists only at its steps. The input's hold is taken out."""

    def __init__(self, loop: FullLoop) -> None:
        plant, width = loop.plant, len(loop.plant.actuators)
        model = plant.model_set(FULL_MODES, with_loads=True).nominal
        read = loop.exact_model.projection @ model.lift if loop.exact_model else model.C
        A = close(LinearSystem(model.A, model.B[:, :width], read), loop.controller, plant.delay).A
        more = len(A) - len(model.A)
        self._transfer = Transfer(A, np.pad(model.B, ((0, more), (0, 0))), np.pad(model.C, ((0, 0), (0, more))))
        self.poles, self._period_s = continuous_poles(self._transfer.poles, plant.period), plant.period

    def __call__(self, frequency_hz: Array) -> Complex:
        sampled = self._transfer(np.exp(2j * np.pi * frequency_hz * self._period_s))
        return sampled / hold_response(frequency_hz, self._period_s)[:, None, None]


def closed_loop_response(loop: FullLoop) -> FrequencyResponse:
    """To a load, or to a force that is added to an actuator's without the controller's knowledge."""
    is_real = loop.plant.stands_for_a_real_rig and loop.exact_model is None
    return ClosedLoopResponse(loop) if is_real else GridLoopResponse(loop)
