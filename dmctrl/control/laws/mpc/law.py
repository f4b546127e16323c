"""The `control` section as MPC."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.control import design, weights
from dmctrl.control import tuning_cache as tuning
from dmctrl.control.closed_loop import Feedback
from dmctrl.control.laws.mpc import condensed as mpc
from dmctrl.control.laws.mpc import nonlinear as nonlinear_mpc
from dmctrl.control.laws.mpc.targets import field_reference
from dmctrl.control.observers.kalman_filter import ExtendedKalmanObserver, Observer
from dmctrl.control.observers.transient_kalman import TransientKalmanObserver
from dmctrl.control.reference import Reference
from dmctrl.control.stability import Design, check_channels
from dmctrl.control.tuning import MOST_MODES, Choice
from dmctrl.core.types import Progress, no_progress
from dmctrl.models.field.model import FieldRig
from dmctrl.models.model_set import ModelSet
from dmctrl.planning.course import Course
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig
from dmctrl.systems.sampled import SampledModel


@dataclass(frozen=True)
class MpcDesign(Design):
    """MPC for a rig. `dataclasses.replace` gives one with another solver, cost or reference on the same observer."""

    control: schema.Control  # with what was tuned filled in
    observer: Observer  # it never sees a sample
    reference: Reference
    choice: Choice | None  # None if the rig gives the weights

    @property
    def if_unstable(self) -> str:
        return (
            "this feedback is unstable on the full model, even with no error in it. Remove control.cost and "
            "control.modes to have them tuned, or raise the weight c and the number of modes."
        )

    def findings(self) -> dict[str, Any]:
        return {"tuning": tuning.summary(self.choice)} if self.choice and self.choice.tuning else {}

    @cached_property
    def controller(self) -> mpc.Mpc:
        rig, control, model = self.rig, self.control, self.model
        cost = weights.regulator_weights(
            self.models, design.weights(rig, self.models, control.cost), _cost_modes(control)
        )
        whole, shift = rig.state_limits, rig.state_limits.rows @ model.origin
        limits = whole._replace(rows=whole.rows @ model.lift, lower=whole.lower - shift, upper=whole.upper - shift)
        kind = nonlinear_mpc.NonlinearMpc if design.predicts_nonlinearly(rig) else mpc.Mpc
        with rig.source.blaming("limits"):
            made = kind(
                model,
                cost,
                rig.limits,
                control.horizon,
                control.delay,
                self.observer.fresh(),
                self.reference,
                control.solver,
                limits,
                control.moves,
            )
        if isinstance(made, nonlinear_mpc.NonlinearMpc) and not isinstance(rig, FieldRig):
            made.far_from_rest()
        if control.observer == "exact":  # an estimate grows from zero, but the true state is there at once
            made.rehearse(model.projected(rig.system.settled(rig.start.motion)))
        return made

    @cached_property
    def feedback(self) -> Feedback:
        gain = np.pad(self.controller.gain, ((0, 0), (0, len(self.observer.correction) - len(self.model.A))))
        return Feedback(self.observer.matrices, self.observer.correction, gain, self.control.delay)

    def with_keys(self, **keys: object) -> "MpcDesign":
        """Of the `control` section."""
        return replace(self, control=self.control.model_copy(update=keys))


def _cost_modes(control: schema.Control) -> int | None:
    return control.cost.modes if control.cost else None


def _settings(rig: Rig, progress: Progress) -> tuple[schema.Control, Choice | None, list[str]]:
    """The `control` section, with what was tuned filled in."""
    control, warnings = rig.file.control, []
    if control.modes or _cost_modes(control):
        design.check_reducible(rig, "control")
    if control.cost is not None and control.cost.b is not None:
        warnings.append("control.cost.b has no effect: MPC has no settle step, and weighs displacement by a.")
    if not isinstance(rig, FieldRig):
        return control, None, warnings
    if not tuning.is_tuned_for(rig):
        if control.observer == "kalman" and not any(rig.model.damping):
            warnings.append(
                "the model has no damping, so feedback is stable only if the model is almost exact. For a real rig, "
                "give model.damping and a trip level on each sensor."
            )
        elif control.observer == "kalman" and control.cost is None:
            warnings.append(
                "a density with u_tt or gyroscopic terms is not tuned, so the nominal design stands in. See its "
                "margins in 'dmctrl check'."
            )
        return control, None, warnings
    choice = tuning.choice(rig, progress)
    if choice.tuning is not None:
        control = schema.Control.model_validate(control.model_dump() | tuning.as_keys(choice.tuning))
    return control, choice, warnings + tuning.warnings(rig, choice)


def design_mpc(rig: Rig, course: Course | None = None, progress: Progress = no_progress) -> MpcDesign:
    source = rig.source
    check_channels(rig, "MPC", rig.file.control.observer == "kalman")
    if rig.file.control.horizon * len(rig.actuators) > mpc.MAX_FORCES:
        most = mpc.MAX_FORCES // len(rig.actuators)
        raise source.error(("control", "horizon"), f"with these actuators the limit is {most} periods. Shorten it.")
    is_nonlinear = design.predicts_nonlinearly(rig)
    if rig.file.control.moves and (is_nonlinear or rig.file.limits):
        raise source.error(("control", "moves"), "it is for linear MPC on a rig with no 'limits' section. Remove it.")
    control, choice, warnings = _settings(rig, progress)
    cost_modes = _cost_modes(control)
    is_minimal = not (isinstance(rig, FieldRig) or is_nonlinear)
    if is_minimal and course is not None:
        raise source.error(
            ("control", "prediction"), "'linear' holds a linkage near one pose. Remove it to track a plan."
        )
    count = design.FULL_MODES if is_minimal else control.modes or (cost_modes and max(cost_modes, MOST_MODES))
    models = design.models(rig, count, is_nonlinear)
    model = models.nominal

    values = rig.steps_per_period * len(model.A) * (len(model.A) + control.horizon * len(rig.actuators))
    if is_nonlinear and (model.system.is_linear or control.horizon * values > nonlinear_mpc.MAX_VALUES):
        raise source.error(
            ("control", "horizon"),
            "nonlinear MPC linearises every step of it, and this is too many on this grid. Shorten it, lower "
            "control.modes, lengthen model.step, or set control.prediction: linear.",
        )
    reference = field_reference(rig, model, course) if isinstance(rig, FieldRig) else _planned(rig, model, course)
    observer = _observer(rig, control, models, reference, is_nonlinear, course is not None)
    made = MpcDesign(rig, models, warnings, control, observer, reference, choice)
    warnings += made.controller.warnings  # which also makes its errors come now
    return made


def _planned(rig: Rig, model: SampledModel, course: Course | None) -> Reference:
    if course is None:
        return Reference.rest(model, rig.start.t)
    planned = rig.states_of(course.plan.q)[:: rig.steps_per_period, : rig.structure.state_size]
    return Reference.driven(model, model.projection @ course.start, course.forces, rig.start.t, planned)


def _observer(
    rig: Rig, control: schema.Control, models: ModelSet, reference: Reference, is_nonlinear: bool, is_tracking: bool
) -> Observer:
    model, settings = models.nominal, (control.observer_rate, control.observer_tilt)
    start = reference.state(0) * is_tracking
    if control.observer == "exact" or (isinstance(rig, FieldRig) and not is_nonlinear):
        return design.steady_observer(rig, models, *settings, start)
    noise = design.observer_noise(rig, models, *settings)
    doubt = model.projection @ design.doubt(rig)
    if not is_nonlinear:
        return TransientKalmanObserver(model, noise, start, doubt @ doubt.T)
    return ExtendedKalmanObserver(model, noise, start, reference.start_s, doubt @ doubt.T)
