"""The `control` section as a controller."""

import math
from typing import get_args

import numpy as np

from dmctrl.control import mpc, sampled, weights
from dmctrl.control.observer import ExactObserver, KalmanObserver, Observer
from dmctrl.errors import InputError, did_you_mean, quoted
from dmctrl.planning.trajectory import Plan
from dmctrl.rig.link import watched_sensors
from dmctrl.rig.offline import require_linear
from dmctrl.rig.plan_fit import forces_by_period
from dmctrl.rig.rig import Rig
from dmctrl.rig.schema import ControllerName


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


def vibration_period_s(rig: Rig) -> float:
    """The fundamental's. A model with no stiffness has none, and gets a hundred control periods."""
    with rig.source.blaming("model", "grid", "nodes"):
        frequency = rig.structure.vibration.fundamental_hz()
    return 1 / frequency if frequency else 100 * rig.period_s


def build_mpc(rig: Rig, plan: Plan | None) -> mpc.Mpc:
    control, source = rig.file.control, rig.source
    require_linear(rig, "MPC")
    if not rig.actuators:
        raise source.error((), "it has no 'actuators' section, which MPC needs. Add one, or use --controller none.")
    if not rig.sensors and control.observer == "kalman":
        raise source.error((), "it has no 'sensors' section, which MPC's observer needs. Add a sensor.")
    if control.horizon * len(rig.actuators) > mpc.MAX_FORCES:
        most = mpc.MAX_FORCES // len(rig.actuators)
        raise source.error(("control", "horizon"), f"with these actuators the limit is {most} periods. Shorten it.")
    with source.blaming("model", "grid", "nodes"):
        model = sampled.sample(rig.system, rig.steps_per_period)

    reference = mpc.Reference.rest(model)
    if plan is not None:
        forces = forces_by_period(plan, rig)
        reference = mpc.Reference.driven(model, rig.system.settled(rig.structure.state_between(*plan.q[:2])), forces)
    scale = weights.Scale(float(rig.structure.vibration.mass.sum()), 2 * math.pi / vibration_period_s(rig))
    observer: Observer = ExactObserver(model)
    if control.observer == "kalman":
        variances = np.array([sensor.noise**2 for sensor in watched_sensors(rig)])
        observer = KalmanObserver(model, weights.noise_weights(model, scale, variances), reference.state(0))
    if control.cost is None:
        cost = weights.energy_weights(model, scale)
    else:
        cost = weights.displacement_weights(model, control.cost.a, control.cost.c)
    return mpc.Mpc(model, cost, rig.limits, control.horizon, observer, reference, control.solver)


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
