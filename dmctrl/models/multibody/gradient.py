"""The gradient of a linkage's simulation."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.gradient import weighted_residuals
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription
from dmctrl.models import parameters
from dmctrl.models.model import Model
from dmctrl.models.multibody.posing import Posing
from dmctrl.models.records import INITIAL, TARGET, AdjointMotion


def gradient(model: Model, posing: Posing, adjoint: AdjointMotion) -> Array:
    values, description, structure, start, blocks, by_motion, by_target = adjoint
    initial, target = model.context.initial, model.context.target
    pairs = {name: model.nudged(values, name) for name in description.parameters}
    in_poses = parameters.names_in(initial, target)
    nudged = [(name, other, other.mechanism()) for name, (both, _) in pairs.items() for other in both]

    def at_the_ends(name: str, other: LinkageDescription, mechanism: Mechanism) -> float:
        """Assembling is slow, and most parameters move no point."""
        is_moved = name in in_poses or not mechanism.is_shaped_like(structure.mechanism)
        pose = None if is_moved else start.levels[0][mechanism.kept]
        first, motion = posing.first_motion(initial, other, mechanism, INITIAL, pose)
        if by_target is None or not is_moved:
            return float(by_motion @ motion)
        goal = other.assembled(mechanism, posing.pose(target, TARGET), first[: len(mechanism.kept)])
        return float(by_motion @ motion + by_target.sum(axis=0) @ mechanism.whole(goal))

    mechanisms, sums = [mechanism for *_, mechanism in nudged], np.array([at_the_ends(*side) for side in nudged])
    for block in blocks:
        sums += weighted_residuals(structure, mechanisms, *block)
    return (sums[::2] - sums[1::2]) / np.array([span for _, span in pairs.values()])
