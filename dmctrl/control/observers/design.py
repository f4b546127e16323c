"""The observer that suits a plant."""

import numpy as np
from scipy import linalg

from dmctrl.control.observers.extended_kalman import ExtendedKalmanFilter
from dmctrl.control.observers.kalman_filter import SteadyKalmanFilter, TransientKalmanFilter
from dmctrl.control.observers.observer import ExactObserver, Observer
from dmctrl.control.options import ObserverOptions
from dmctrl.control.weights import Noise
from dmctrl.core.types import Array
from dmctrl.models.model_set import ModelSet
from dmctrl.plant.plant import Plant

_RATE = 0.5  # over the fundamental's omega, where it is neither given nor tuned


def observer_for(
    plant: Plant, models: ModelSet, options: ObserverOptions, start: Array, start_s: float, is_nonlinear: bool
) -> Observer:
    model = models.nominal
    if options.observer == "exact":
        return ExactObserver(model)
    rate = options.observer_rate or _RATE * plant.scale.omega
    noise = Noise(plant, models).weights(rate, options.observer_tilt or 0.0, models.kept(None))
    if not (is_nonlinear or plant.model.has_large_motion):
        return SteadyKalmanFilter(model, noise, start)
    spread = model.projection @ unknown_start(plant)
    if is_nonlinear:
        return ExtendedKalmanFilter(model, noise, start, start_s, spread @ spread.T)
    return TransientKalmanFilter(model, noise, start, spread @ spread.T)


def unknown_start(plant: Plant) -> Array:
    """Columns that span it: the lowest modes, each over its number."""
    modes = plant.model.modes
    numbers = np.arange(1, len(modes.frequencies_hz) + 1)
    shapes = np.real(modes.amplitudes / np.abs(modes.amplitudes).max(axis=0)) / numbers
    omegas = 2 * np.pi * np.maximum(modes.frequencies_hz, 1 / plant.vibration_period_s)
    motions = np.zeros((plant.structure.state_size, 2 * len(omegas)))
    motions[: 2 * len(shapes)] = linalg.block_diag(shapes, shapes * omegas)
    return np.column_stack([plant.system.settled(motion) for motion in motions.T])
