"""The gradient of a simulation on a grid."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.field_gradient import FieldGradient
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.models import parameters
from dmctrl.models.field import shapes
from dmctrl.models.model import Model
from dmctrl.models.records import INITIAL, TARGET, AdjointMotion


def gradient(model: Model, adjoint: AdjointMotion) -> Array:
    values, description, structure, _, blocks, by_motion, by_target = adjoint
    source, initial, target = model.source, model.context.initial, model.context.target

    def start(other: FieldDescription) -> Array:
        """Position and velocity, or else the state."""
        levels = shapes.initial_levels(initial, other, structure, source, INITIAL)
        if len(levels) > 1:
            return structure.stencil.state_of(levels)
        velocity = shapes.shape(initial.velocity or "0", other, source, INITIAL)
        return np.append(levels, structure.vibration.moving * velocity)

    def at_the_ends(other: FieldDescription) -> float:
        if by_target is None or target is None:
            return float(by_motion @ start(other))
        levels = shapes.shape(target, other, source, TARGET, other.step_s * np.arange(len(by_target)))
        return float(by_motion @ start(other) + (by_target * levels).sum())

    changes = FieldGradient(description, structure)
    total = sum((changes.of_steps(*block) for block in blocks), np.zeros(len(values)))
    if initial.second_step is None and structure.stencil.reach == 1:
        position, velocity = np.split(start(description), 2)
        of_start, by_motion = changes.of_start(position, velocity, by_motion)
        total += of_start
    used = parameters.names_in(initial, target)
    for place, name in enumerate(description.parameters):
        if name in used:
            (higher, lower), span = model.nudged(values, name)
            total[place] += (at_the_ends(higher) - at_the_ends(lower)) / span
    return total
