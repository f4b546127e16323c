"""A plant's frequency response from each actuator and load to each sensor, with its loop open or closed."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from dmctrl.control.closed_loop import close
from dmctrl.control.stability import FullLoop
from dmctrl.core.types import Array
from dmctrl.models.model_set import FULL_MODES
from dmctrl.models.receptance import Receptance
from dmctrl.plant.plant import Plant
from dmctrl.systems.frequency import Complex, Transfer, continuous_poles, hold_response


class FrequencyResponse(ABC):
    poles: Complex  # 1/s

    @abstractmethod
    def __call__(self, frequency_hz: Array) -> Complex:
        """Frequencies x sensors x inputs. The inputs are the actuators and then the loads."""


class OpenLoopResponse(FrequencyResponse):
    """In continuous time, through the channels' lags."""

    def __init__(self, plant: Plant) -> None:
        with plant.source.blaming("model"):
            self._receptance = Receptance(plant.loaded_model, plant.lags_hz)
        self.poles, self._lags_hz = self._receptance.poles, plant.lags_hz

    def __call__(self, frequency_hz: Array) -> Complex:
        driving, sensing = (1 / (1 + 1j * (frequency_hz[:, None] / np.array(hertz))) for hertz in self._lags_hz)
        response = sensing[:, :, None] * self._receptance(frequency_hz)
        response[:, :, : driving.shape[1]] *= driving[:, None]
        return response


class ClosedLoopResponse(FrequencyResponse):
    """Of the sampled loop, to an input that the controller is not told of.

    That input's own hold is taken out, so that with no gain this is the open loop's response but for aliasing.
    """

    def __init__(self, loop: FullLoop) -> None:
        plant, width = loop.plant, len(loop.plant.actuators)
        model = plant.model_set(FULL_MODES, with_loads=True).nominal
        read = loop.exact_model.projection @ model.lift if loop.exact_model else model.C
        A = close(replace(model, B=model.B[:, :width], C=read, D=np.zeros((0, 0))), loop.controller, plant.delay).A
        more = len(A) - len(model.A)
        self._transfer = Transfer(A, np.pad(model.B, ((0, more), (0, 0))), np.pad(model.C, ((0, 0), (0, more))))
        self.poles, self._period_s = continuous_poles(self._transfer.poles, plant.period), plant.period

    def __call__(self, frequency_hz: Array) -> Complex:
        sampled = self._transfer(np.exp(2j * np.pi * frequency_hz * self._period_s))
        return sampled / hold_response(frequency_hz, self._period_s)[:, None, None]
