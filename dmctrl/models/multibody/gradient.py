"""The gradient of a linkage's motion by its parameters: through its steps, its start and its target."""

from typing import TYPE_CHECKING

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.gradient import weighted_residuals
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription, placed
from dmctrl.mechanics.structure import named_ports
from dmctrl.models import parameters
from dmctrl.models.options import INITIAL
from dmctrl.models.simulation import AdjointMotion

if TYPE_CHECKING:
    from dmctrl.models.multibody.model import MultibodyModel


def by_parameters(model: "MultibodyModel", adjoint: AdjointMotion) -> Array:
    values, description, structure, start, blocks, by_motion, by_target = adjoint
    initial, target = model.context.initial, model.context.target
    if len(model.mechanism.coulomb.rows):
        raise model.source.error(
            "model",
            "a gradient needs a smooth motion, which contacts and dry friction do not give. Use 'friction' in a "
            "joint in place of 'coulomb' or 'sticks', or compare whole simulations with 'dmctrl sweep'.",
        )
    pairs = {name: model.nudged(values, f"model.parameters.{name}") for name in description.parameters}
    in_poses = parameters.names_in(initial, target)
    in_motions = parameters.names_in([joint.motion for joint in model.options.joints.values()])
    nudged = [(name, other, other.mechanism()) for name, (both, _) in pairs.items() for other in both]

    def at_the_ends(name: str, other: LinkageDescription, mechanism: Mechanism) -> float:
        """Assembling is slow, and most parameters move no point."""
        is_moved = bool(initial.sag) or name in in_poses or not mechanism.is_shaped_like(structure.mechanism)
        pose = None if is_moved else start.levels[0][mechanism.kept]
        first, motion = model.posing.first_motion(initial, other, mechanism, INITIAL, pose)
        if by_target is None or not (is_moved or name in in_motions):
            return float(by_motion @ motion)
        goals = model.target_with(other, mechanism, first[: len(mechanism.kept)], len(by_target))
        return float(by_motion @ motion + (by_target * goals).sum())

    def rows(mechanism: Mechanism) -> Array:
        ports = [placed(port, mechanism) for port in model.actuator_ports]
        return named_ports(mechanism.names, ports, (), mechanism.momenta).actuators @ mechanism.spread

    mechanisms = [(mechanism, rows(mechanism)) for *_, mechanism in nudged]
    sums = np.array([at_the_ends(*side) for side in nudged])
    for block in blocks:
        sums += weighted_residuals(structure, mechanisms, *block)
    return (sums[::2] - sums[1::2]) / np.array([span for _, span in pairs.values()])
