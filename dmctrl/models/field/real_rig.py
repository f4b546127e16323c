"""The rig that a grid stands for. Feedback from sensors is designed for it, checked against it and simulated on it."""

import json
from dataclasses import replace

import numpy as np
from scipy import linalg

from dmctrl.core.source import Source
from dmctrl.core.types import Array
from dmctrl.mechanics import continuum
from dmctrl.mechanics.continuum import Continuum
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.sampling import Scheme
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.field import shapes, spinning, structure
from dmctrl.models.field.grids import MAX_BENDING_NODES
from dmctrl.models.field.options import MAX_NODES
from dmctrl.models.model import Model
from dmctrl.models.options import PARAMETERS
from dmctrl.models.simulation import SimulatedModel, SimulatorRequest
from dmctrl.systems.memo import Memo
from dmctrl.systems.sampled import held

_FEWEST_MODES, _MOST_MODES = 60, 150  # of a continuous structure; between them, all up to the sample rate
# A nonlinear model is stepped, and must keep up with real time.
_MOST_REFINEMENT, _NONLINEAR_COORDINATES = 4, 400
_REFINE = ("sim", "refine")
_CONTINUA = Memo[Continuum](4)  # the runs of a sweep share their model, and its modes take a while


def continuum_of(model: Model, description: FieldDescription) -> Continuum:
    shakers = [port for port in model.actuator_ports if port.kind == "displacement"]
    with model.source.blaming("model"):
        return _CONTINUA.get(json.dumps(description.as_json()), lambda: Continuum(description, shakers))


def simulated(model: Model, request: SimulatorRequest) -> SimulatedModel:
    """The planner's own grid and step, a finer one, or the continuous structure."""
    description, factor = request.description, request.refine or 1
    is_nominal = description is model.description
    built = model.structure if is_nominal else model.built(description, PARAMETERS)
    if request.is_converged and built.is_linear and built.rest is not None:
        return _continuous(model, request)
    if request.is_converged:
        factor = min(continuum.refinement(description.grid, _NONLINEAR_COORDINATES), _MOST_REFINEMENT)
    if factor > 1:
        return _on_a_finer_grid(model, request, factor)
    stepped = model.stepped(request, request.substeps)
    if not is_nominal or request.initial is not model.context.initial:
        first = shapes.initial_levels(request.initial, description, built, model.source, request.initial_key)[0]
        finer = built if request.substeps == 1 else model.built(stepped.equations, PARAMETERS)
        if cause := structure.instability(finer, first, peak=spinning.later_peak(description)):
            raise model.source.error(
                request.initial_key if is_nominal else PARAMETERS, f"with these, {cause} Or raise sim.substeps."
            )
    return stepped


def _on_a_finer_grid(model: Model, request: SimulatorRequest, factor: int) -> SimulatedModel:
    """The start is taken over half of the rig file's step, by the midpoint rule, which that step cannot upset."""
    fine, substeps, source = continuum.refined(request.description, factor), factor * request.substeps, model.source
    grid, step_s = fine.grid, fine.step_s / substeps
    most = MAX_BENDING_NODES if any(field.bends for field in grid.fields) else MAX_NODES // len(grid.fields)
    if model.structure.stencil.reach > 1:
        raise source.error(_REFINE, "a density in u_tt changes its nature on a finer grid. Remove this.")
    if grid.nodes > most:
        raise source.error(_REFINE, f"that makes {grid.nodes} nodes, and this model takes {most}. Give less.")
    implicit = replace(fine, scheme=Scheme(midpoint=True))
    built = model.built(implicit, PARAMETERS)
    start = model.start_of(request.initial, implicit, built, request.initial_key)
    peak = spinning.later_peak(fine)
    has_no_highest_rate = fine.rotation and not fine.rotation.peak(fine.parameters)
    stepped = model.built(replace(fine, step_s=step_s), PARAMETERS)
    if has_no_highest_rate or structure.instability(stepped, start.levels[0], peak=peak):
        fine = implicit  # a beam's explicit step would have to shrink as the square of the spacing

    def varied(other: FieldDescription) -> FieldDescription:
        other = replace(fine, step_s=step_s, parameters=other.parameters)
        model.check_drift(built, model.built(other, PARAMETERS), start.motion)
        return other

    return SimulatedModel(
        replace(fine, step_s=step_s),
        request.steps_per_period * substeps,
        built.rest_or_zero if request.from_rest else start.motion,
        built.rest_energy,
        lambda disturbance, key: shapes.change_of(disturbance, fine, built, source, key),
        varied,
        continuum.restriction(grid, model.description.grid),
    )


def _continuous(model: Model, request: SimulatorRequest) -> SimulatedModel:
    """Its lowest modes, sampled exactly. The others follow a force at once."""
    real, period_s = continuum_of(model, request.description), request.steps_per_period * model.description.step_s
    below = int((real.vibration.modes(_MOST_MODES).frequencies_hz < 1 / period_s).sum())
    form = real.modal_form(min(max(_FEWEST_MODES, below, request.least_modes), _MOST_MODES))
    ports = real.ports(request.actuators, request.sensors, len(form.squares))
    modal = form.system(ports, period_s / continuum.EXACT_STEPS)
    projection = linalg.block_diag(form.projection, form.projection)

    def varied(other: FieldDescription) -> VariationalSystem:
        fine = replace(real.model, parameters=other.parameters)
        if not (built := model.built(fine, PARAMETERS)).is_linear:
            raise model.source.error(PARAMETERS, "they make a linear model nonlinear. Give sim.refine, such as 2.")
        channels = fine.channels(request.actuators, request.sensors).with_flexibility(ports.flexibility)
        return form.of_another(built).system(channels, modal.step_s)

    return SimulatedModel(
        modal,
        continuum.EXACT_STEPS,
        modal.rest_or_zero if request.from_rest else _modal_start(request, real, modal, projection, model.source),
        modal.rest_energy,
        lambda disturbance, key: (
            projection @ shapes.change_of(disturbance, real.model, real.structure, model.source, key)
        ),
        varied,
        real.restriction @ form.basis,
    )


def _modal_start(
    request: SimulatorRequest, real: Continuum, modal: VariationalSystem, projection: Array, source: Source
) -> Array:
    """Sample 0 is half of the rig file's step after t = 0."""
    initial, key, fine = request.initial, request.initial_key, real.structure
    levels = shapes.initial_levels(initial, real.model, fine, source, key)
    if len(levels) > 1:
        return projection @ fine.stencil.state_of(levels)
    velocity = shapes.initial_velocity(initial, real.model, fine, source, key)
    half_step, rest = held(modal.at_rest, round(real.model.step_s / 2 / modal.step_s))[0], modal.rest_or_zero
    return rest + half_step @ (projection @ np.concatenate([levels[0], velocity]) - rest)
