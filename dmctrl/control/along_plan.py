"""Whether a constant gain, which was designed at one pose, also holds a linkage on a plan."""

import numpy as np

from dmctrl.control.reference import planned_states
from dmctrl.core.types import Array
from dmctrl.planning.course import Course
from dmctrl.planning.learning import planned_forces
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import predictor
from dmctrl.systems.sampled import SampledModel

_TRIALS = 12


def growth_along(plant: Plant, model: SampledModel, gain: Array, course: Course) -> float:
    """By how much the root of a small error's energy grows at most, from seeded blows all along the way."""
    whole, hold, random = plant.grid_model_set(None).nominal, plant.steps_per_period, np.random.default_rng(0)
    feedback, energy = gain @ predictor(model, plant.delay), plant.system.energy_hessian
    forces, width = planned_forces(course), len(plant.actuators)
    errors, pending = np.zeros((len(whole.A), _TRIALS)), np.zeros((plant.delay * width, _TRIALS))
    struck, largest = np.linspace(0, len(forces), _TRIALS, endpoint=False).astype(int), 0.0
    for index, (state, force) in enumerate(zip(planned_states(plant, whole, course), forces, strict=False)):
        for trial in np.flatnonzero(struck == index):
            blow = plant.system.kick(state, random.normal(size=len(plant.system.momentum(state))))
            errors[:, trial] = blow / (np.sqrt(blow @ (energy @ blow)) or 1.0)
        t = plant.start_time + index * plant.period
        steps = whole.system.linearize_along(whole.roll(state, force[None], t), force[None].repeat(hold, 0), t)
        queue = np.vstack([pending, -feedback @ np.vstack([model.projection @ errors, pending])])
        for transition in steps.transitions:
            errors = transition @ np.vstack([errors, queue[:width]])
        pending, largest = queue[width:], np.max([largest, *np.sqrt((errors * (energy @ errors)).sum(axis=0))])
    return float(largest)
