"""What MPC on a field follows and holds: a plan, `plan.target`, or rest."""

import numpy as np
from scipy.optimize import lsq_linear

from dmctrl.control.clearance import SHARE
from dmctrl.control.reference import Reference
from dmctrl.core.types import Array
from dmctrl.models.field.model import FieldRig
from dmctrl.planning.course import Course
from dmctrl.systems.sampled import SampledModel

_LEAK = 1e-5  # of the fundamental's omega. With it, a vanishing force gives a rigid-body mode any position


def nearest_static(rig: FieldRig, model: SampledModel, shape: Array, start_s: float) -> tuple[Reference, float]:
    """The shape that constant forces hold nearest to `shape`, which is at every node; and its rms distance (m)."""

    def displacement(states: Array) -> Array:
        return rig.shown(states @ (rig.system.coordinate_map @ model.lift).T)

    leak = _LEAK * rig.scale.omega * model.period_s * (rig.modes.frequencies_hz[0] == 0)
    states = np.linalg.solve((1 + leak) * np.eye(len(model.A)) - model.A, model.B).T
    responses, wanted = displacement(states).T, shape - displacement(model.rest)
    units, size = np.linalg.norm(responses, axis=0) + 1e-300, np.linalg.norm(wanted) or 1.0
    largest = SHARE * np.minimum(rig.limits.force, rig.rms_limits) * units / size
    forces = lsq_linear(responses / units, wanted / size, (-largest, largest), method="bvls").x * size / units
    held = Reference.rest(model, start_s)._replace(held_state=forces @ states, held_force=forces)
    return held._replace(states=held.held_state[None]), float(np.sqrt(np.mean((responses @ forces - wanted) ** 2)))


def field_reference(rig: FieldRig, model: SampledModel, course: Course | None) -> Reference:
    """The planned motion, or else the target's own; and then the target's last shape."""
    section, hold = rig.file.plan, rig.steps_per_period
    start_s = rig.start.t - (course.lead_in if course else 0) * rig.period
    reference, motion = Reference.rest(model, start_s), None
    forces = reference.forces
    if section is not None and section.target is not None:
        levels = rig.target_levels(section.target, section.steps)
        reference = nearest_static(rig, model, rig.shown(levels[-1]), start_s)[0]
        if np.ptp(levels, axis=0).any():
            motion = np.array([rig.system.settled(rig.system.motion_map @ state) for state in rig.states_of(levels)])
            forces = np.zeros((len(motion[::hold]) - 1, len(rig.actuators)))
    if course is not None:
        forces = course.forces
        motion = rig.system.rollout(course.start, np.repeat(forces, hold, axis=0), start_s)
    if motion is None:
        return reference
    return reference._replace(states=motion[::hold] @ model.projection.T - model.rest, forces=forces)
