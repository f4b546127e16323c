"""The state after an impact: a Kalman filter that starts afresh when one is detected.

An impact adds an unknown momentum to every mode, and before it a falling rig did not obey its model at all. So the
filter starts from a wide covariance. Its gains from then on are the same after every impact, and are worked out once.
"""

import math
from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from typing_extensions import Self

from dmctrl.control.controller import Measurement
from dmctrl.control.laws.pulse.detector import DetectorSettings, ImpactDetector
from dmctrl.control.observers.kalman_filter import kalman_gain, steady_gain
from dmctrl.control.observers.observer import Observer
from dmctrl.control.weights import sensor_variances, with_biases
from dmctrl.core.types import Array
from dmctrl.models.model_set import ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.riccati import Weights

_TYPICAL = 0.3  # of the range of the sensor that an impact fills most
_MISREAD, _BIAS = 0.02, 0.1  # of a typical reading: what the model gets wrong at once, and in the pose of rest
_IMPACTS_A_CYCLE, _BIASES_A_CYCLE = 0.1, 0.1  # the process noise, over the first covariance
_UNNOTICED = 4  # periods for which an impact may have gone undetected
_MOST_GAINS = 1000
_SETTLED = 1e-3  # of a step, in a sensor's filter
_FEWEST_READINGS, _UNKNOWN = 3, 0.3  # before it is acted on; and the share of the main mode's variance then left
_SHORTEST_WINDOW = 8


@dataclass(slots=True)
class _State:
    detector: ImpactDetector
    estimate: Array  # the model's state, and then the sensors' biases
    age: int = 0  # the readings since the impact


class ImpactObserver(Observer):
    """Its estimate is zero until an impact's readings have shown the motion, and again once the rig is quiet."""

    def __init__(self, plant: Plant, models: ModelSet, threshold: float, main_mode: int) -> None:
        """`threshold` is a share of each sensor's range. The mode that pulses mainly drive sets the pace."""
        cycle = 2 * math.pi / (models.omegas[main_mode] * plant.period)
        model, self._sensors = models.nominal, np.flatnonzero(plant.motion_sensors)
        ranges, noise = np.array([(sensor.range, sensor.noise) for sensor in plant.calibrated_sensors])[self._sensors].T
        window = max(round(cycle), _SHORTEST_WINDOW)
        self.detection = DetectorSettings(threshold * ranges, noise, window, min(_settling(plant, model), window // 4))
        self._at_rest, self._size, C = model.readings[self._sensors], len(model.A), model.C[self._sensors]
        self._model = with_biases(LinearSystem(model.A, model.B, C), len(C))

        spread = _after_an_impact(models, 2 * math.pi / plant.vibration_period_s)
        spread *= _TYPICAL**2 / ((C @ spread @ C.T).diagonal() / ranges**2).max()
        variances, typical = sensor_variances(plant)[self._sensors], (C @ spread @ C.T).diagonal()
        biases = np.diag(_BIAS**2 * typical + variances)
        process = linalg.block_diag(_IMPACTS_A_CYCLE * spread, _BIASES_A_CYCLE * biases) / cycle
        noises = Weights(process, np.diag(variances + _MISREAD**2 * typical))
        prior = linalg.block_diag(spread, biases)
        self._gains, errors = _gains(self._model, noises, prior, min(window, _MOST_GAINS))
        states = np.flatnonzero(models.mode_of == main_mode)
        unknown = (errors[:, states] / prior.diagonal()[states]).mean(axis=1)
        self.wait = max(int((unknown <= unknown.min() + _UNKNOWN).argmax()) + 1, _FEWEST_READINGS)

    def waiting(self, readings: int) -> Self:
        """One that gives no estimate until it has had so many after an impact."""
        other = copy(self)
        other.wait = readings
        return other

    def init(self) -> _State:
        return _State(ImpactDetector(self.detection), np.zeros(len(self._model.A)))

    def step(self, state: _State, measurement: Measurement) -> tuple[_State, Array]:
        readings = None if measurement.sensors is None else measurement.sensors[self._sensors] - self._at_rest
        state.detector.add(readings)
        if state.detector.is_vibrating:
            state.estimate = self._filtered(state.estimate, state.age, measurement.applied, readings)
            state.age += readings is not None
        elif state.age:
            state.estimate, state.age = np.zeros(len(state.estimate)), 0
        return state, self._told(state)

    def after_impact(self, state: _State, applied: Array, readings: Array) -> Array:
        """The estimate, with no detection. `readings` are those of all sensors, less rest."""
        state.estimate = self._filtered(state.estimate, state.age, applied, readings[self._sensors])
        state.age += 1
        return self._told(state)

    def _told(self, state: _State) -> Array:
        return state.estimate[: self._size] if state.age >= self.wait else np.zeros(self._size)

    def _filtered(self, estimate: Array, age: int, applied: Array, readings: Array | None) -> Array:
        estimate = self._model.A.dot(estimate) + self._model.B.dot(applied)
        if readings is None:
            return estimate
        return estimate + self._gains[min(age, len(self._gains) - 1)].dot(readings - self._model.C.dot(estimate))


def _after_an_impact(models: ModelSet, slowest: float) -> Array:
    """The shape of the state's covariance: every mode has the same energy, in any phase."""
    A, is_modal, count = models.nominal.A, models.mode_of >= 0, len(models.omegas)
    variances = np.zeros(len(A))
    variances[is_modal] = np.concatenate([np.maximum(models.omegas, slowest) ** -2.0, np.ones(count)])
    covariance, total = np.diag(variances), np.zeros(A.shape)
    for _ in range(_UNNOTICED):  # the sensors' filters catch up, and what dies at once drops out
        total += (covariance := A @ covariance @ A.T)
    return total


def _gains(model: LinearSystem, noise: Weights, covariance: Array, count: int) -> tuple[list[Array], Array]:
    """For the first `count` readings, and then the steady one. Also the states' variances after each of those."""
    gains, variances = [], []
    for _ in range(count):
        gains.append(gain := kalman_gain(model.C, covariance, noise.R))
        covariance = covariance - gain @ (model.C @ covariance)
        variances.append(covariance.diagonal())
        covariance = model.A @ covariance @ model.A.T + noise.Q
        covariance = (covariance + covariance.T) / 2
    return [*gains, steady_gain(model, noise)[0]], np.array(variances)


def _settling(plant: Plant, model: LinearSystem) -> int:
    """The periods that the sensors' filters take to follow a step."""
    owners = np.array([place for place, _ in plant.responses.states])
    states = len(model.A) - len(owners) + np.flatnonzero(owners >= len(plant.actuators))
    slowest = np.abs(np.linalg.eigvals(model.A[np.ix_(states, states)])).max()
    return math.ceil(math.log(_SETTLED) / math.log(np.clip(slowest, _SETTLED, 1 - _SETTLED)))
