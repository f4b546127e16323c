"""The `control` section as the controller `damping` or `shaping`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.control.closed_loop import Feedback
from dmctrl.control.observer import ExactObserver, Observer
from dmctrl.control.passive import Gains, PortController, SetPoint
from dmctrl.rig import design, set_point, tuning
from dmctrl.rig.feedback import Design
from dmctrl.rig.port_feedback import PortFeedback
from dmctrl.rig.rig import Rig

_RAMP_CYCLES = 3  # of the fundamental
_SMOOTH_CYCLES = 1.5  # a shorter ramp can overshoot as a step does


@dataclass(frozen=True)
class PassiveDesign(Design):
    gains: Gains
    law: Feedback
    observer: Observer | None  # None if the ports are measured. It never sees a sample
    set_point: SetPoint

    @cached_property
    def controller(self) -> PortController:
        at_rest = self.model.sensors @ self.model.rest
        return PortController(self.law, self.observer and self.observer.fresh(), at_rest, self.set_point)

    @property
    def feedback(self) -> Feedback:
        return self.law

    @property
    def reads_true_state(self) -> bool:
        return isinstance(self.observer, ExactObserver)

    @property
    def if_unstable(self) -> str:
        late_ms = 1e3 * (self.law.delay + 0.5) * self.rig.period_s
        if self.observer is not None:
            return (
                "this feedback is unstable on the full model: the lags, or modes that the observer lacks, turn it "
                "against the motion. Lower control.damping and control.stiffness, or remove them to have them chosen."
            )
        return (
            f"this feedback is unstable on the full model: its delay of {late_ms:.3g} ms, half a hold included, "
            f"feeds modes from {250 / late_ms:.3g} Hz on, or lower with the lags. Lower control.damping and "
            "control.stiffness, shorten control.delay or control.period, or set control.velocity: estimated."
        )

    def findings(self) -> dict[str, Any]:
        values = {**self.gains._asdict(), "holding_force": self.set_point.forces}
        by_name = {key: dict(zip(self.rig.actuators, each.tolist(), strict=True)) for key, each in values.items()}
        return {"gains": {"velocity": "measured" if self.observer is None else "estimated", **by_name}}


def design_passive(rig: Rig, name: str) -> PassiveDesign:
    """As for MPC, gains are chosen against the full model only where a plant of few modes misleads."""
    made = _design(rig, name, tuning.PLANT_MODES)
    if rig.file.control.damping is None and rig.structure.coordinate_count > tuning.PLANT_MODES and not made.is_stable:
        return _design(rig, name, design.FULL_MODES)
    return made


def _design(rig: Rig, name: str, plant_modes: int) -> PassiveDesign:
    control, shapes = rig.file.control, name == "shaping"
    ports = PortFeedback(rig, name, plant_modes)
    ramp_s = _RAMP_CYCLES * rig.vibration_period_s if control.ramp is None else control.ramp
    overshoot = 1.0 if ramp_s > _SMOOTH_CYCLES * rig.vibration_period_s else 2.0
    at_rest = np.zeros(len(rig.actuators)), np.zeros(rig.system.state_size)
    forces, state = set_point.held(rig, overshoot) if shapes else at_rest
    choice, warnings = ports.choose()
    if shapes and not rig.system.is_linear:
        warnings.append("the holding forces are those of the model linearised at rest, so expect an offset.")

    target = SetPoint(forces, np.zeros(0), rig.system.sensor_map @ state, max(ramp_s / rig.period_s, 1.0))
    if ports.is_measured:
        return PassiveDesign(rig, ports.plants, warnings, choice.gains, ports.trial(choice), None, target)
    models = design.models(rig, choice.modes)
    observer = design.steady_observer(rig, models, choice.observer_rate, control.observer_tilt)
    law = ports.estimated(choice, models, observer.matrices, observer.correction)
    target = target._replace(state=models.nominal.projection @ state)
    return PassiveDesign(rig, models, warnings, choice.gains, law, observer, target)
