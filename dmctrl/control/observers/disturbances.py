"""States that an observer estimates beside the plant's: offsets of its channels, and random loads."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

_OFFSET_RATE, _BIAS_RATE = 0.25, 0.05  # at which each is followed, over the fundamental's omega
_LIKELY_OFFSET = 0.05  # of an actuator's limit
_INDEPENDENT, _VISIBLE = 0.05, 1e-4


class Disturbances(NamedTuple):
    """w(k+1) = A w(k) + noise of covariance Q. It adds `inputs` w to the forces and loads, and `readings` w."""

    A: Array
    Q: Array
    inputs: Array
    readings: Array
    prior: Array  # the variance of each at the start, beyond the steady filter's

    def joined(self, other: "Disturbances") -> "Disturbances":
        A, Q = linalg.block_diag(self.A, other.A), linalg.block_diag(self.Q, other.Q)
        return Disturbances(A, Q, *map(np.hstack, zip(self[2:], other[2:], strict=True)))

    def added_to(self, model: LinearSystem, loads: Array) -> LinearSystem:
        """`loads` has their columns of B."""
        size, count = len(model.A), len(self.A)
        A = np.block([[model.A, np.hstack([model.B, loads]) @ self.inputs], [np.zeros((count, size)), self.A]])
        return LinearSystem(A, np.pad(model.B, ((0, count), (0, 0))), np.hstack([model.C, self.readings]))


def sensor_biases(plant: Plant, drift: Array) -> Disturbances:
    count, inputs = len(drift), len(plant.actuators) + len(plant.loads)
    return Disturbances(
        np.eye(count), drift, np.zeros((inputs, count)), np.eye(len(plant.sensors), count), np.zeros(count)
    )


def channel_offsets(plant: Plant, model: LinearSystem, correction: Array, innovation: Array) -> Disturbances:
    """As many constants as the readings can tell apart: on the actuators first, and then on the sensors.

    `correction` and `innovation` are the gain and the covariance of a filter that has none.
    """
    A, B, C = model.A, model.B, model.C
    width, sensors = B.shape[1], len(C)
    errors = np.linalg.lstsq(np.eye(len(A)) - A + A @ correction @ C, np.hstack([B, -A @ correction]), 1e-13)[0]
    whitening, direct = np.linalg.inv(np.linalg.cholesky(innovation)), np.eye(sensors, width + sensors, width)
    effects = whitening @ (C @ errors + direct)  # of a unit of each, on the steady innovation
    sizes, chosen = np.linalg.norm(whitening @ np.hstack([C @ B, np.eye(sensors)]), axis=0), list[int]()
    for place in [*range(width), *width + np.flatnonzero(plant.motion_sensors)]:
        known, effect = effects[:, chosen], effects[:, place]
        new = np.linalg.norm(effect - known @ np.linalg.lstsq(known, effect)[0])
        if new > max(_INDEPENDENT * np.linalg.norm(effect), _VISIBLE * sizes[place]):
            chosen.append(place)
    picks = np.eye(width + sensors)[:, chosen]
    rates = np.where(np.array(chosen) < width, _OFFSET_RATE, _BIAS_RATE) * plant.scale.omega * plant.period
    # A constant that wanders by this covariance is followed at those rates.
    drift = rates[:, None] * np.linalg.inv(effects[:, chosen].T @ effects[:, chosen]) * rates
    prior = np.nan_to_num(_LIKELY_OFFSET * plant.limits.force, posinf=0) ** 2 @ picks[:width]
    inputs = np.pad(picks[:width], ((0, len(plant.loads)), (0, 0)))
    return Disturbances(np.eye(len(chosen)), drift, inputs, picks[width:], prior)


def random_loads(plant: Plant, share: float) -> Disturbances:
    """A second-order band-pass filter for each, driven by that `share` of its power."""
    loads, inputs = sensor_biases(plant, np.zeros((0, 0))), np.eye(len(plant.actuators) + len(plant.loads))
    for place, signal in enumerate(plant.signals.values(), len(plant.actuators)):
        if band := (spectrum := signal.spectrum).band_hz:
            low, high = 2 * np.pi * plant.period * np.maximum(band, band[1] / 1000)
            A = linalg.expm([[0, math.sqrt(low * high)], [-math.sqrt(low * high), low - high]])
            drive, unseen = np.outer(inputs[place], [0, spectrum.rms]), np.zeros((len(plant.sensors), 2))
            loads = loads.joined(Disturbances(A, share * (np.eye(2) - A @ A.T), drive, unseen, np.zeros(2)))
    return loads
