"""The gradient of a linkage's simulation."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.identify.simulation import INITIAL, TARGET, Blocks, Simulation
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.mechanics.multibody.gradient import weighted_residuals
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription
from dmctrl.models.multibody.model import LinkageRig


class LinkageSimulation(Simulation):
    _rig: LinkageRig
    _structure: ConstrainedSystem

    def _by_values(self, blocks: Blocks, by_motion: Array, by_target: Array | None) -> Array:
        rig, structure, initial = self._rig, self._structure, self._rig.file.initial
        pairs = {name: self._nudged(name) for name in self._model.parameters}
        in_poses = self._names_in(initial, self._target)
        models = [(name, model, model.mechanism()) for name, (both, _) in pairs.items() for model in both]

        def at_the_ends(name: str, model: LinkageDescription, other: Mechanism) -> float:
            """Assembling is slow, and most parameters move no point."""
            is_moved = name in in_poses or not other.is_shaped_like(structure.mechanism)
            pose = None if is_moved else self._start.levels[0][other.kept]
            first, motion = rig.first_motion(initial, model, other, INITIAL, pose)
            if by_target is None or not is_moved:
                return float(by_motion @ motion)
            target = model.assembled(other, rig.pose(self._target, TARGET), first[: len(other.kept)])
            return float(by_motion @ motion + by_target.sum(axis=0) @ other.whole(target))

        others, sums = [other for *_, other in models], np.array([at_the_ends(*each) for each in models])
        for block in blocks:
            sums += weighted_residuals(structure, others, *block)
        return (sums[::2] - sums[1::2]) / np.array([span for _, span in pairs.values()])
