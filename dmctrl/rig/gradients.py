"""A simulation of a rig with other values of its model's keys, and the gradient of any cost on it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from dmctrl.mechanics import adjoint, expression
from dmctrl.mechanics.field_gradient import FieldGradient
from dmctrl.mechanics.fields import FieldModel
from dmctrl.mechanics.lags import LaggedSystem
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.mechanics.multibody.gradient import weighted_residuals
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageModel
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.rig import motions, parameters, shapes
from dmctrl.rig.field_rig import FieldRig
from dmctrl.rig.linkage_rig import LinkageRig
from dmctrl.rig.rig import Rig
from dmctrl.types import Array, Progress, no_progress

_NUDGE = 1e-5  # of a parameter, for a central difference of the coefficients that it gives
_INITIAL, _TARGET = ("initial",), ("plan", "target")
_Blocks: TypeAlias = Iterable[tuple[Array, Array, Array]]  # of steps: their windows, multipliers and times


def model_values(rig: Rig) -> dict[str, float]:
    """By key, in the order of a gradient."""
    values = {f"model.parameters.{name}": value for name, value in rig.model.parameters.items()}
    damping = rig.model.damping._asdict() if isinstance(rig, FieldRig) else {}
    return values | {f"model.damping.{name}": value for name, value in damping.items()}


class Simulation:
    def __init__(self, rig: Rig, values: Mapping[str, float], forces: Array, progress: Progress = no_progress) -> None:
        """From `initial`, under one row of `forces` a step. `values` replace some of `model_values`."""
        self._rig, self._forces, given = rig, forces, model_values(rig) | dict(values)
        model: Any = replace(
            rig.model, parameters={name: given[f"model.parameters.{name}"] for name in rig.model.parameters}
        )
        if isinstance(rig, FieldRig):
            model = replace(model, damping=Damping(given["model.damping.mass"], given["model.damping.stiffness"]))
        self._model, self._structure = (
            model,
            rig.built(model, ("model",), rig.sensor_ports) if values else rig.structure,
        )
        self.system = LaggedSystem(self._structure, *rig.lags_hz) if values else rig.system
        self._start = rig.start_of(rig.file.initial, model, self._structure, _INITIAL) if values else rig.start
        self.states = self.system.rollout(self.system.settled(self._start.motion), forces, self._start.t, progress)

    def gradient(self, by_states: Array, by_target: Array | None = None) -> tuple[dict[str, float], Array]:
        """By each of `model_values`, and by the forces.

        `by_states` is the cost's partial derivative, and `by_target` that by `plan.target` at each step from the first.
        """
        rig, system, states, forces = self._rig, self.system, self.states, self._forces
        multipliers, by_forces, by_start = adjoint.sweep(system, states, forces, self._start.t, by_states)
        size, times = self._structure.state_size, self._start.t + system.step_s * np.arange(len(forces))
        blocks = (
            (system.inner(np.hstack([states[at], forces[at], states[1:][at]])), multipliers[at, :size], times[at])
            for at in motions.blocks(rig, len(forces))
        )
        with np.errstate(all="ignore"):
            through = self._on_a_grid if isinstance(rig, FieldRig) else self._of_a_linkage
            gradient = through(blocks, system.by_motion(by_start), by_target)
        return dict(zip(model_values(rig), gradient.tolist(), strict=True)), by_forces

    def _nudged(self, name: str) -> tuple[list[Any], float]:
        """The model with that parameter a little higher and a little lower, and the difference."""
        value = self._model.parameters[name]
        nudge = _NUDGE * (abs(value) or 0.1)
        sides = value + nudge, value - nudge * (value != 0)  # many a zero may not turn negative
        return [replace(self._model, parameters={**self._model.parameters, name: each}) for each in sides], sides[
            0
        ] - sides[1]

    @property
    def _target(self) -> Any:
        return self._rig.file.plan and self._rig.file.plan.target

    def _names_in(self, *sections: object) -> set[str]:
        return {name for _, text in parameters.texts((), sections) for name in expression.names_in(text)}

    def _on_a_grid(self, blocks: _Blocks, by_motion: Array, by_target: Array | None) -> Array:
        rig, structure, initial = self._rig, self._structure, self._rig.file.initial
        assert isinstance(structure, VariationalSystem)

        def given(model: FieldModel) -> Array:
            """Position and velocity, or else the state."""
            levels = shapes.given_levels(initial, model, structure, rig.source, _INITIAL)
            if len(levels) > 1:
                return structure.levels.state_of(levels)
            velocity = shapes.shape(initial.velocity or "0", model, rig.source, _INITIAL)
            return np.append(levels, structure.vibration.moving * velocity)

        def at_the_ends(model: FieldModel) -> float:
            if by_target is None:
                return float(by_motion @ given(model))
            target = shapes.shape(self._target, model, rig.source, _TARGET, model.step_s * np.arange(len(by_target)))
            return float(by_motion @ given(model) + (by_target * target).sum())

        changes = FieldGradient(self._model, structure)
        gradient = sum((changes.of_steps(*each) for each in blocks), np.zeros(len(model_values(rig))))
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

    def _of_a_linkage(self, blocks: _Blocks, by_motion: Array, by_target: Array | None) -> Array:
        rig, structure, initial = self._rig, self._structure, self._rig.file.initial
        assert isinstance(rig, LinkageRig)
        assert isinstance(structure, ConstrainedSystem)
        pairs, in_poses = (
            {name: self._nudged(name) for name in self._model.parameters},
            self._names_in(initial, self._target),
        )
        models = [(name, model, model.mechanism()) for name, (both, _) in pairs.items() for model in both]

        def at_the_ends(name: str, model: LinkageModel, other: Mechanism) -> float:
            """Assembling is slow, and most parameters move no point."""
            is_moved = name in in_poses or not other.is_shaped_like(structure.mechanism)
            pose = None if is_moved else self._start.levels[0][other.kept]
            first, motion = rig.first_motion(initial, model, other, _INITIAL, pose)
            if by_target is None or not is_moved:
                return float(by_motion @ motion)
            target = model.assembled(other, rig.pose(self._target, _TARGET), first[: len(other.kept)])
            return float(by_motion @ motion + by_target.sum(axis=0) @ other.whole(target))

        others, sums = [other for *_, other in models], np.array([at_the_ends(*each) for each in models])
        for block in blocks:
            sums += weighted_residuals(structure, others, *block)
        return (sums[::2] - sums[1::2]) / np.array([span for _, span in pairs.values()])
