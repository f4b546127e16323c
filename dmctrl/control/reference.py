"""The motion that feedback follows: a plan, `plan.target`, or rest."""

import numpy as np

from dmctrl.control.controller import LARGEST_WINDOW
from dmctrl.control.headroom import SHARE
from dmctrl.core.types import Array
from dmctrl.planning.course import Course
from dmctrl.planning.learning import planned_forces
from dmctrl.plant.plant import Plant
from dmctrl.systems.sampled import SampledModel

_LEAK = 1e-5  # of the fundamental's omega. With it, a vanishing force gives a rigid-body mode any position


class Reference:
    """From its end on, it is `held_state` under `held_force`: rest, unless it is a set point."""

    def __init__(
        self,
        model: SampledModel,
        start_s: float = 0.0,
        held: tuple[Array, Array] | None = None,
        motion: tuple[Array, Array] | None = None,
        readings: Array | None = None,
    ) -> None:
        """`start_s` is the model's time at sample 0. States count from the model's rest.

        `motion` has a state for each sample, of which the last is where it was heading, and forces for each period.
        `readings` are those along it, where the model's own are only right near rest.
        """
        held = held or (0 * model.rest, model.rest_force)
        motion = motion or (held[0][None], model.rest_force[None][:0])
        self.start_s, self.held_state, self.held_force, self.states, self.forces = start_s, *held, *motion
        self.readings = model.readings + self.window(0, len(self.states)) @ model.C.T
        if readings is not None:
            self.readings[: len(self.forces)] = readings[: len(self.forces)]
        self.has_set_point = bool(self.held_force.any() or self.held_state.any())

    def state(self, index: int) -> Array:
        return self.states[index] if index < len(self.forces) else self.held_state

    def reading(self, index: int) -> Array:
        return self.readings[min(index, len(self.readings) - 1)]

    def opening(self, periods: int) -> Array:
        """The forces from period 0 on: all of a plan's, and then at least so many."""
        return self.planned(0, len(self.forces) + max(periods, LARGEST_WINDOW))

    def on(self, plant: Plant, model: SampledModel) -> "Reference":
        """For that model at another stiffness, at which a set point takes other forces."""
        if not self.has_set_point:
            return self
        held = nearest_static(plant, model, plant.displacements(model.lifted(self.held_state)))[0]
        return Reference(model, self.start_s, held, (self.states, self.forces) if len(self.forces) else None)

    def window(self, first: int, count: int) -> Array:
        """`count` states from `first` on."""
        return _padded(self.states[first : min(first + count, len(self.forces))], self.held_state, count)

    def planned(self, first: int, count: int) -> Array:
        """And so many periods' forces."""
        return _padded(self.forces[first : first + count], self.held_force, count)


def _padded(known: Array, after: Array, count: int) -> Array:
    rows = np.empty((count, len(after)))
    rows[: len(known)], rows[len(known) :] = known, after
    return rows


def reference_for(plant: Plant, model: SampledModel, course: Course | None) -> Reference:
    """The planned motion, or else the target's own; and then the target's last shape."""
    hold, start_s = plant.steps_per_period, plant.start_time - (course.lead_in if course else 0) * plant.period
    if plant.model.has_large_motion:  # its rest is its target
        if course is None:
            return Reference(model, start_s)
        whole = planned_states(plant, plant.grid_model_set(None).nominal if model.system.is_linear else model, course)
        along = (whole - model.origin) @ model.projection.T - model.rest
        return Reference(model, start_s, motion=(along, course.forces), readings=whole @ plant.system.sensor_map.T)
    held, states, forces = None, None, model.rest_force[None][:0]
    if plant.target is not None:
        levels = plant.model.target_levels(plant.target, plant.target_steps)
        held = nearest_static(plant, model, plant.model.shown(levels[-1]))[0]
        if np.ptp(levels, axis=0).any():
            states = np.array(
                [plant.system.settled(plant.system.motion_map @ state) for state in plant.states_of(levels)]
            )
            forces = np.zeros((len(states[::hold]) - 1, len(plant.actuators)))
    if course is not None:
        inputs = plant.inputs(planned_forces(course).repeat(hold, axis=0), start_s, known_only=True)
        states, forces = plant.loaded_system.rollout(course.start, inputs, start_s), course.forces
    motion = None if states is None else (states[::hold] @ model.projection.T - model.rest, forces)
    return Reference(model, start_s, held, motion)


def planned_states(plant: Plant, model: SampledModel, course: Course) -> Array:
    """At each sample, on the whole model. The structure's are the plan's own, since an unstable one would stray."""
    planned = plant.states_of(course.plan.q)[:: plant.steps_per_period, : plant.structure.state_size]
    states = np.tile(course.start, (len(course.forces) + 1, 1))
    for index, force in enumerate(planned_forces(course)):
        states[index, : planned.shape[1]] = planned[index]
        states[index + 1] = model.roll(states[index], force[None], plant.start_time + index * model.period)[-1]
    return states


def nearest_static(plant: Plant, model: SampledModel, shape: Array) -> tuple[tuple[Array, Array], float]:
    """The state that constant forces hold nearest to `shape`, with those forces; and its rms distance (m)."""
    from scipy.optimize import lsq_linear  # slow to load

    leak = _LEAK * plant.scale.omega * model.period * (not plant.is_anchored)
    states = np.linalg.solve((1 + leak) * np.eye(len(model.A)) - model.A, model.B).T
    responses = plant.displacements(states @ model.lift.T).T
    wanted = shape - plant.displacements(model.lift @ model.rest)
    units, size = np.linalg.norm(responses, axis=0) + 1e-300, np.linalg.norm(wanted) or 1.0
    largest = SHARE * np.minimum(plant.limits.force, plant.rms_limits) * units / size
    forces = lsq_linear(responses / units, wanted / size, (-largest, largest), method="bvls").x * size / units
    return (forces @ states, forces), float(np.sqrt(np.mean((responses @ forces - wanted) ** 2)))
