"""A simulation of a rig with other values of its model's keys, and the gradient of any cost on it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.core.types import Array, Progress, no_progress
from dmctrl.models import parameters
from dmctrl.planning import motions
from dmctrl.rigfile.rig import Rig
from dmctrl.symbolic import expression
from dmctrl.systems import adjoint

_NUDGE = 1e-5  # of a parameter, for a central difference of the coefficients that it gives
INITIAL, TARGET = ("initial",), ("plan", "target")
Blocks: TypeAlias = Iterable[tuple[Array, Array, Array]]  # of steps: their windows, multipliers and times


class Simulation(ABC):
    def __init__(self, rig: Rig, values: Mapping[str, float], forces: Array, progress: Progress = no_progress) -> None:
        """From `initial`, under one row of `forces` a step. `values` replace some of `values_of`."""
        self._rig, self._forces = rig, forces
        model = self._model = self._changed(self.values_of(rig) | dict(values))
        self._structure = rig.built(model, ("model",), rig.sensor_ports) if values else rig.structure
        self.system = ChannelDynamics(self._structure, *rig.lags_hz) if values else rig.system
        self._start = rig.start_of(rig.file.initial, model, self._structure, INITIAL) if values else rig.start
        self.states = self.system.rollout(self.system.settled(self._start.motion), forces, self._start.t, progress)

    @staticmethod
    def values_of(rig: Any) -> dict[str, float]:
        """By key, in the order of a gradient."""
        return {f"model.parameters.{name}": value for name, value in rig.model.parameters.items()}

    def _changed(self, values: Mapping[str, float]) -> Any:
        model = self._rig.model
        return replace(model, parameters={name: values[f"model.parameters.{name}"] for name in model.parameters})

    def gradient(self, by_states: Array, by_target: Array | None = None) -> tuple[dict[str, float], Array]:
        """By each of `values_of`, and by the forces.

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
            gradient = self._by_values(blocks, system.by_motion(by_start), by_target)
        return dict(zip(self.values_of(rig), gradient.tolist(), strict=True)), by_forces

    def _nudged(self, name: str) -> tuple[list[Any], float]:
        """The model with that parameter a little higher and a little lower, and the difference."""
        value = self._model.parameters[name]
        nudge = _NUDGE * (abs(value) or 0.1)
        sides = value + nudge, value - nudge * (value != 0)  # many a zero may not turn negative
        models = [replace(self._model, parameters={**self._model.parameters, name: each}) for each in sides]
        return models, sides[0] - sides[1]

    @property
    def _target(self) -> Any:
        return self._rig.file.plan and self._rig.file.plan.target

    def _names_in(self, *sections: object) -> set[str]:
        return {name for _, text in parameters.texts((), sections) for name in expression.names_in(text)}

    @abstractmethod
    def _by_values(self, blocks: Blocks, by_motion: Array, by_target: Array | None) -> Array:
        """The gradient, from the steps' multipliers and the derivatives by the start and the target."""
