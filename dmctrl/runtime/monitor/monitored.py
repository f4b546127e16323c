"""A controller whose feedback passes through the monitor. Its feedforward passes untouched."""

from typing import Any

import numpy as np

from dmctrl.control.controller import Controller, Measurement, Wrapper
from dmctrl.core.types import Array
from dmctrl.runtime.monitor.monitor import Monitor, Setup


class Monitored(Wrapper):
    """`update` and `observe` raise Fault."""

    def __init__(self, controller: Controller, setup: Setup) -> None:
        super().__init__(controller)
        self._setup, self._monitor = setup, Monitor(setup)

    def adopt(self, law: Any) -> None:
        self._inner.adopt(law)
        self._monitor.follow(self._inner.feedforward(self._monitor.samples, 1) is not None)

    def observe(self, measurement: Measurement) -> None:
        self._inner.observe(measurement)
        self._record(measurement)

    def update(self, measurement: Measurement) -> Array | None:
        answer = self._inner.update(measurement)
        self._record(measurement)
        if answer is None or not len(answer) or not self._monitor.intervenes:
            return answer
        planned = self._inner.feedforward(measurement.index + len(measurement.pending), len(answer))
        allowed = (
            self._monitor.allowed(answer) if planned is None else planned + self._monitor.allowed(answer - planned)
        )
        return np.where(np.isfinite(answer), allowed, answer)  # a failed solve still counts as one

    def _record(self, measurement: Measurement) -> None:
        index, forces = measurement.index, measurement.applied
        if index and (planned := self._inner.feedforward(index - 1, 1)) is not None:
            forces = forces - planned[0]
        self.estimate = self._inner.estimate
        self._monitor.record(measurement.sensors, self._inner.expected(index), forces)
