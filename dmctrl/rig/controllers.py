"""The `control` section as a controller."""

from typing import get_args

import numpy as np
from scipy import linalg

from dmctrl.control import mpc, nonlinear_mpc, sampled, weights
from dmctrl.control.observer import ExactObserver, ExtendedKalmanObserver, KalmanObserver, Observer
from dmctrl.control.reference import Reference
from dmctrl.errors import InputError, did_you_mean, quoted
from dmctrl.rig import costs
from dmctrl.rig.link import watched_sensors
from dmctrl.rig.plan_fit import Course
from dmctrl.rig.rig import Rig
from dmctrl.rig.schema import ControllerName
from dmctrl.types import Array

_DOUBT = 0.1  # of a sensor's range, as an rms


def controller_name(rig: Rig, asked: str | None, has_plan: bool) -> str:
    if asked is not None:
        if asked.lower() not in (names := get_args(ControllerName)):
            raise InputError(f"unknown controller {quoted(asked)}. {did_you_mean(asked, names)}")
        return asked.lower()
    if rig.file.control.type is not None:
        return rig.file.control.type
    if has_plan:
        return "replay"
    return "mpc" if rig.actuators and rig.sensors else "none"


def build_mpc(rig: Rig, course: Course | None) -> mpc.Mpc:
    control, source = rig.file.control, rig.source
    if not rig.actuators:
        raise source.error((), "it has no 'actuators' section, which MPC needs. Add one, or use --controller none.")
    if not rig.sensors and control.observer == "kalman":
        raise source.error((), "it has no 'sensors' section, which MPC's observer needs. Add a sensor.")
    if control.horizon * len(rig.actuators) > mpc.MAX_FORCES:
        most = mpc.MAX_FORCES // len(rig.actuators)
        raise source.error(("control", "horizon"), f"with these actuators the limit is {most} periods. Shorten it.")
    with source.blaming("model", "grid", "nodes"):
        model = sampled.sample(rig.system, rig.steps_per_period)

    is_nonlinear = not rig.system.is_linear and control.prediction == "nonlinear"
    values = rig.steps_per_period * len(model.A) * (len(model.A) + control.horizon * len(rig.actuators))
    if is_nonlinear and control.horizon * values > nonlinear_mpc.MAX_VALUES:
        raise source.error(
            ("control", "horizon"),
            "nonlinear MPC linearises every step of it, and this is too many on this grid. Shorten it, use fewer nodes "
            "or a longer model.step, or set control.prediction: linear.",
        )

    reference = Reference.rest(model, rig.start.t)
    if course is not None:
        reference = Reference.driven(model, course.start, course.forces, rig.start.t - course.lead_in * rig.period_s)
    observer: Observer = ExactObserver(model)
    if control.observer == "kalman":
        variances = np.array([sensor.noise**2 for sensor in watched_sensors(rig)])
        noise = weights.noise_weights(model, costs.scale(rig), _mobility(rig), variances)
        if is_nonlinear:
            observer = ExtendedKalmanObserver(model, noise, reference.state(0), reference.start_s, _doubt(rig))
        else:
            observer = KalmanObserver(model, noise, reference.state(0))
    cost = weights.regulator_weights(costs.step_cost(rig, control.cost))
    with source.blaming("limits"):
        return (nonlinear_mpc.NonlinearMpc if is_nonlinear else mpc.Mpc)(
            model, cost, rig.limits, control.horizon, observer, reference, control.solver, rig.state_limits
        )


def _doubt(rig: Rig) -> Array:
    """The covariance of an unknown start: the lowest modes, each over its number, well within the sensors' range."""
    modes, system = rig.modes, rig.system
    shapes = np.real(modes.amplitudes / np.abs(modes.amplitudes).max(axis=0)) / np.arange(
        1, len(modes.frequencies_hz) + 1
    )
    omegas = 2 * np.pi * np.maximum(modes.frequencies_hz, 1 / rig.vibration_period_s)
    motions = np.zeros((rig.structure.state_size, 2 * len(omegas)))
    motions[: 2 * len(shapes)] = linalg.block_diag(shapes, shapes * omegas)
    states = np.column_stack([system.settled(each) for each in motions.T])
    ranges = np.array([sensor.range for sensor in watched_sensors(rig)])
    spread = (np.linalg.norm(system.sensor_map @ states, axis=1) / ranges).max()
    return states @ states.T * (_DOUBT / spread) ** 2 if spread else np.zeros((len(states),) * 2)


def _mobility(rig: Rig) -> Array:
    """The inverse of the mass matrix, with zeros for the nodes that shakers hold."""
    vibration = rig.structure.vibration
    masses, shapes = np.linalg.eigh(vibration.mass.toarray())
    placed = np.eye(len(vibration.moving))[:, vibration.moving] @ shapes
    return placed / np.maximum(np.abs(masses), 1e-15 * np.abs(masses).max()) @ placed.T


def mpc_warnings(rig: Rig) -> list[str]:
    warnings = []
    if rig.file.control.cost is not None and rig.file.control.cost.b is not None:
        warnings.append("control.cost.b has no effect: MPC has no settle step, and weighs displacement by a.")
    if rig.file.control.observer == "kalman" and not any(rig.model.damping):
        warnings.append(
            "the model has no damping, so feedback is stable only if the model is almost exact. For a real rig, "
            "give model.damping and a trip level on each sensor."
        )
    return warnings
