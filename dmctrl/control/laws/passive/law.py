"""The `control` section as the controller `damping` or `shaping`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.control import design
from dmctrl.control import tuning_cache as tuning
from dmctrl.control.clearance import obstacle
from dmctrl.control.closed_loop import Feedback
from dmctrl.control.controller import Measurement
from dmctrl.control.laws.passive import set_point
from dmctrl.control.laws.passive.port_feedback import Choice, PortFeedback
from dmctrl.control.laws.passive.port_law import Gains, PortController, SetPoint
from dmctrl.control.observers.kalman_filter import ExactObserver, Observer
from dmctrl.control.stability import Design
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.models.field.model import FieldRig, on_a_grid
from dmctrl.models.model_set import ModelSet
from dmctrl.rigfile.rig import Rig

_RAMP_CYCLES = 3  # of the fundamental
_LONGER_RAMPS, _WEAKER_GAINS = 2.0 ** np.arange(7), 0.25 ** np.arange(5)  # tried in turn, where the rig gives none
_REHEARSED = 3000  # periods after the ramp
_MOST_RAMP = 30_000  # periods


@dataclass(frozen=True)
class PassiveDesign(Design):
    rig: FieldRig
    gains: Gains
    law: Feedback
    observer: Observer | None  # None if the ports are measured. It never sees a sample
    set_point: SetPoint
    plants: ModelSet  # what it is rehearsed on

    @cached_property
    def controller(self) -> PortController:
        return PortController(self.law, self.observer and self.observer.fresh(), self.model.readings, self.set_point)

    @property
    def feedback(self) -> Feedback:
        return self.law

    @property
    def reads_true_state(self) -> bool:
        return isinstance(self.observer, ExactObserver)

    @property
    def if_unstable(self) -> str:
        if self.rig.modes.growth and not self.gains.stiffness.any():
            return "this feedback is unstable: the model buckles, and no damper holds that. Use 'shaping' or 'mpc'."
        late_ms = 1e3 * (self.law.delay + 0.5) * self.rig.period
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
        ramp_s = (
            self.set_point.ramp * self.rig.period
            if self.set_point.readings.any() or self.set_point.forces.any()
            else None
        )
        by_name = {key: dict(zip(self.rig.actuators, each.tolist(), strict=True)) for key, each in values.items()}
        return {"gains": {"velocity": "measured" if self.observer is None else "estimated", "ramp": ramp_s, **by_name}}

    def rehearsed(self, start: Array) -> tuple[Array, bool]:
        """The plant's states from `start` on, under the force and slew limits, and whether it gets clear of those."""
        rig, plant, controller = self.rig, self.plants.nominal, replace(self).controller
        count, at_rest = math.ceil(self.set_point.ramp) + _REHEARSED, plant.readings
        states, forces = np.empty((count + 1, len(start))), np.zeros((count + self.law.delay + 1, len(rig.actuators)))
        states[0], excesses = start, np.zeros(count)
        for index, state in enumerate(states[:-1]):
            true_state = plant.lifted(state) if self.reads_true_state else None
            sent = forces[index : index + self.law.delay + 2]  # from the period just ended to the one that is chosen
            wanted = controller.update(
                Measurement(index, at_rest + plant.sensors @ state, sent[0], sent[1:-1], true_state)
            )
            sent[-1] = rig.limits.enforce(wanted[:1], sent[-2])[0]
            excesses[index] = np.abs((wanted[0] - sent[-1]) / rig.limits.force).max()
            states[index + 1] = plant.A @ state + plant.B @ sent[1]
        earlier, last = (each.max() for each in np.split(excesses[-_REHEARSED // 2 :], 2))
        return states, bool(last <= 0.98 * earlier)


def design_passive(rig: Rig, name: str) -> PassiveDesign:
    """As for MPC, gains are chosen against the full model only where a plant of few modes misleads."""
    rig = on_a_grid(rig, f"the controller '{name}'")
    made = _design(rig, name, tuning.PLANT_MODES)
    if rig.file.control.damping is None and design.most_modes(rig, False) > tuning.PLANT_MODES and not made.is_stable:
        return _design(rig, name, design.FULL_MODES)
    return made


def _design(rig: FieldRig, name: str, plant_modes: int) -> PassiveDesign:
    ports = PortFeedback(rig, name, plant_modes)
    at_rest = set_point.Equilibrium(*map(np.zeros, (len(rig.actuators), rig.system.state_size, len(rig.sensors))))
    held = set_point.held(rig) if name == "shaping" else at_rest
    choice, warnings = ports.choose()
    if held.state.any() and not rig.system.is_linear:
        warnings.append("the holding forces are those of the model linearised at rest, so expect an offset.")
    plant = ports.plants.nominal
    start = plant.projected(rig.system.settled(rig.start.motion))
    for share in _WEAKER_GAINS if rig.limits.has_slew else [1.0]:
        made = _with_gains(rig, ports, ports.weakened(choice, share), held, warnings)
        # A slew limit acts as a further delay, which the eigenvalues do not show.
        if not (rig.limits.has_slew and made.is_stable) or made.rehearsed(start)[1]:
            return _with_a_clear_way(made) if held.state.any() and made.is_stable else made
    raise NoSolutionError(
        "under the actuators' slew limits this feedback does not settle, even on the model. Lower control.damping and "
        "control.stiffness, or use 'mpc', which knows those limits."
    )


def _with_gains(
    rig: FieldRig, ports: PortFeedback, choice: Choice, held: set_point.Equilibrium, warnings: list[str]
) -> PassiveDesign:
    control = rig.file.control
    ramp = (_RAMP_CYCLES * rig.vibration_period_s if control.ramp is None else control.ramp) / rig.period
    if ramp > _MOST_RAMP and control.ramp:
        raise rig.source.error(("control", "ramp"), f"the limit is {_MOST_RAMP * rig.period:g} s. Shorten it.")
    target = SetPoint(held.forces, np.zeros(0), held.readings, float(np.clip(ramp, 1, _MOST_RAMP)))
    if ports.is_measured:
        return PassiveDesign(rig, ports.plants, warnings, choice.gains, ports.trial(choice), None, target, ports.plants)
    models = design.models(rig, choice.modes)
    observer = design.steady_observer(rig, models, choice.observer_rate, control.observer_tilt)
    law = ports.estimated(choice, models, observer.matrices, observer.correction)
    target = target._replace(state=models.nominal.projection @ held.state)
    return PassiveDesign(rig, models, warnings, choice.gains, law, observer, target, ports.plants)


def _with_a_clear_way(made: PassiveDesign) -> PassiveDesign:
    """From rest to the set point, and then the free swing after a fault. A ramp of ours grows until that fits."""
    rig, plant, ramp = made.rig, made.plants.nominal, made.set_point.ramp
    for factor in _LONGER_RAMPS[_LONGER_RAMPS * ramp <= _MOST_RAMP] if rig.file.control.ramp is None else [1.0]:
        slower = replace(made, set_point=made.set_point._replace(ramp=factor * ramp))
        way = slower.rehearsed(0 * plant.rest)[0]
        if (found := obstacle(rig, plant, way)) is None or obstacle(rig, plant, way[-1:]):
            break
    if found:
        raise rig.source.error(set_point.KEY, f"on the way there {found}. Ask less, or lengthen control.ramp.")
    swing = [way[-1]]
    for _ in range(0 if rig.modes.growth else min(math.ceil(rig.vibration_period_s / rig.period), _REHEARSED)):
        swing.append(plant.A @ swing[-1])
    if found := obstacle(rig, plant, np.array(swing)):
        raise rig.source.error(set_point.KEY, f"if a fault drops the force, {found}. Ask less.")
    return slower
