"""The gradient of a simulation on a grid."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dmctrl.core.types import Array
from dmctrl.identify.simulation import INITIAL, TARGET, Blocks, Simulation
from dmctrl.mechanics.field_gradient import FieldGradient
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.models.field import shapes
from dmctrl.models.field.model import FieldRig


class FieldSimulation(Simulation):
    _rig: FieldRig
    _structure: VariationalSystem

    @staticmethod
    def values_of(rig: FieldRig) -> dict[str, float]:
        damping = {f"model.damping.{name}": value for name, value in rig.model.damping._asdict().items()}
        return Simulation.values_of(rig) | damping

    def _changed(self, values: Mapping[str, float]) -> FieldDescription:
        damping = Damping(values["model.damping.mass"], values["model.damping.stiffness"])
        return replace(super()._changed(values), damping=damping)

    def _by_values(self, blocks: Blocks, by_motion: Array, by_target: Array | None) -> Array:
        rig, structure, initial = self._rig, self._structure, self._rig.file.initial

        def given(model: FieldDescription) -> Array:
            """Position and velocity, or else the state."""
            levels = shapes.given_levels(initial, model, structure, rig.source, INITIAL)
            if len(levels) > 1:
                return structure.levels.state_of(levels)
            velocity = shapes.shape(initial.velocity or "0", model, rig.source, INITIAL)
            return np.append(levels, structure.vibration.moving * velocity)

        def at_the_ends(model: FieldDescription) -> float:
            if by_target is None:
                return float(by_motion @ given(model))
            target = shapes.shape(self._target, model, rig.source, TARGET, model.step_s * np.arange(len(by_target)))
            return float(by_motion @ given(model) + (by_target * target).sum())

        changes = FieldGradient(self._model, structure)
        gradient = sum((changes.of_steps(*each) for each in blocks), np.zeros(len(self.values_of(rig))))
        if initial.second_step is None and structure.levels.reach == 1:
            position, velocity = np.split(given(self._model), 2)
            of_start, by_motion = changes.of_start(position, velocity, by_motion)
            gradient += of_start
        used = self._names_in(initial, self._target)
        for place, name in enumerate(self._model.parameters):
            if name in used:
                (higher, lower), span = self._nudged(name)
                gradient[place] += (at_the_ends(higher) - at_the_ends(lower)) / span
        return gradient
