"""The simulated rig's equations of motion: the planner's own, a finer grid and step, or the continuous structure's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.core.types import Array
from dmctrl.mechanics import continuum
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.sampling import Scheme
from dmctrl.mechanics.structure import Structure
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.field import real_rig, shapes, structure
from dmctrl.models.field.grids import MAX_BENDING_NODES
from dmctrl.models.field.model import FieldRig
from dmctrl.models.field.options import MAX_NODES
from dmctrl.rigfile import schema
from dmctrl.rigfile.rig import Rig
from dmctrl.rigfile.yaml_source import Key
from dmctrl.systems.sampled import held
from dmctrl_sim.dynamics import Dynamics
from dmctrl_sim.model_dynamics import Lagged, ModelDynamics, as_arrays

_FEWEST_MODES, _MOST_MODES = 60, 150  # of a continuous structure; between them, all up to the sample rate
# A nonlinear model is stepped, and must keep up with real time.
_MOST_REFINEMENT, _NONLINEAR_COORDINATES = 4, 400
_LARGEST_TURN = 0.1  # rad a step, of a linkage's quickest mode: the step then warps it by 0.1 %
_PARAMETERS, _REFINE = ("sim", "parameters"), ("sim", "refine")


class Simulated(NamedTuple):
    dynamics: Dynamics
    starts_at_zero: bool
    rest_energy: float  # J
    change_of: Callable[[schema.Disturbance, Key], Array]  # in its position and velocity
    onto_grid: Any = None  # a matrix from its state to that of the rig's own model, if they differ


class Request(NamedTuple):
    rig: Rig
    model: Any  # with `sim.parameters`
    actuators: Sequence[Lagged]
    sensors: Sequence[Lagged]
    from_rest: bool

    @property
    def initial(self) -> tuple[schema.Initial, Key]:
        file = self.rig.file
        return (file.initial, ("initial",)) if file.sim.initial is None else (file.sim.initial, ("sim", "initial"))


def simulated_dynamics(request: Request, under_feedback: bool) -> Simulated:
    """`under_feedback` from sensors the rig is converged, unless `sim.refine` says how fine it is."""
    rig, factor = request.rig, request.rig.file.sim.refine
    if factor is None and under_feedback and real_rig.stands_for_a_real_rig(rig):
        if not isinstance(rig, FieldRig):
            turn = 2 * math.pi * rig.modes.frequencies_hz.max() * rig.model.step_s / rig.file.sim.substeps
            factor = min(max(math.ceil(turn / _LARGEST_TURN), 1), _MOST_REFINEMENT)
        elif (built := _built(request)).is_linear and built.rest is not None:
            return _continuous(request, rig)
        else:
            factor = min(continuum.refinement(rig.model.grid, _NONLINEAR_COORDINATES), _MOST_REFINEMENT)
    if isinstance(rig, FieldRig) and (factor or 1) > 1:
        return _on_a_finer_grid(request, rig, factor or 1)
    return _on_its_own_grid(request, rig.file.sim.substeps * (factor or 1))


def _built(request: Request) -> Structure:
    rig = request.rig
    return rig.built(request.model, _PARAMETERS) if rig.file.sim.parameters else rig.structure


def _at_rest(built: Structure) -> Array:
    return np.zeros(built.state_size) if built.rest is None else built.rest


def _stepped(request: Request, model: Any, substeps: int, motion: Array) -> ModelDynamics:
    finer = replace(model, step_s=model.step_s / substeps)
    return ModelDynamics(finer, request.actuators, request.sensors, request.rig.steps_per_period * substeps, motion)


def _on_its_own_grid(request: Request, substeps: int) -> Simulated:
    rig, sim, built, (initial, key) = request.rig, request.rig.file.sim, _built(request), request.initial
    start = rig.start_of(initial, request.model, built, key)
    if request.from_rest and isinstance(rig, FieldRig):  # a linkage's rest may be upright, or need a force
        start = start._replace(motion=_at_rest(built))
    if (sim.parameters or sim.initial) and (cause := rig.instability(request.model, built, substeps, start)):
        raise rig.source.error(_PARAMETERS if sim.parameters else key, f"with these, {cause} Or raise sim.substeps.")
    is_nominal = substeps == 1 and not (sim.parameters or sim.actuators or sim.sensors)
    return Simulated(
        _stepped(request, request.model, substeps, start.motion).simplest(rig.system, is_nominal),
        not start.motion.any(),
        built.rest_energy,
        lambda disturbance, key: rig.change_of(disturbance, request.model, key),
    )


def _on_a_finer_grid(request: Request, rig: FieldRig, factor: int) -> Simulated:
    """The start is taken over half of the rig file's step, by the midpoint rule, which that step cannot upset."""
    model, (initial, key) = continuum.refined(request.model, factor), request.initial
    grid, substeps = model.grid, factor * rig.file.sim.substeps
    most = MAX_BENDING_NODES if any(field.bends for field in grid.fields) else MAX_NODES // len(grid.fields)
    if rig.structure.levels.reach > 1:
        raise rig.source.error(_REFINE, "a density in u_tt changes its nature on a finer grid. Remove this.")
    if grid.nodes > most:
        raise rig.source.error(_REFINE, f"that makes {grid.nodes} nodes, and this model takes {most}. Give less.")
    implicit = replace(model, scheme=Scheme(midpoint=True))
    built = rig.built(implicit, _PARAMETERS)
    start = rig.start_of(initial, implicit, built, key)
    if structure.instability(rig.built(replace(model, step_s=model.step_s / substeps), _PARAMETERS), start.levels[0]):
        model = implicit  # a beam's explicit step would have to shrink as the square of the spacing
    motion = _at_rest(built) if request.from_rest else start.motion
    onto = continuum.restriction(grid, rig.model.grid)
    return Simulated(
        _stepped(request, model, substeps, motion).simplest(rig.system, is_nominal=False),
        not motion.any(),
        built.rest_energy,
        lambda disturbance, key: shapes.change_of(disturbance, model, built, rig.source, key),
        sparse.block_diag([onto, onto, sparse.eye_array(len(rig.actuators) + len(rig.sensors))], "csr"),
    )


def _continuous(request: Request, rig: FieldRig) -> Simulated:
    """Its lowest modes, sampled exactly. The others follow a force at once."""
    real = real_rig.continuum(rig, request.model)
    below = int((real.vibration.modes(_MOST_MODES).frequencies_hz < 1 / rig.period).sum())
    form = real.modal_form(min(max(_FEWEST_MODES, below, rig.file.control.modes or 0), _MOST_MODES))
    ports = real.ports(*([channel.port for channel in kind] for kind in (request.actuators, request.sensors)))
    modal = form.system(ports, rig.period / continuum.EXACT_STEPS)
    system = ChannelDynamics(
        modal, *([channel.bandwidth_hz for channel in kind] for kind in (request.actuators, request.sensors))
    )
    projection = linalg.block_diag(form.projection, form.projection)
    motion = (
        _at_rest(modal) if request.from_rest else _modal_start(request, real.model, real.structure, modal, projection)
    )
    dynamics = as_arrays(system, continuum.EXACT_STEPS, motion)
    if dynamics is None:
        raise system.overflow(rig.period)
    static_share = real.residual_flexibility(ports, len(form.squares)) @ system.force_map.toarray()
    onto = real.restriction @ form.basis
    return Simulated(
        replace(dynamics, sensor_map=dynamics.sensor_map + static_share),
        not motion.any(),
        modal.rest_energy,
        lambda disturbance, key: (
            projection @ shapes.change_of(disturbance, real.model, real.structure, rig.source, key)
        ),
        linalg.block_diag(onto, onto, np.eye(len(rig.actuators) + len(rig.sensors))),
    )


def _modal_start(
    request: Request, model: FieldDescription, fine: VariationalSystem, modal: VariationalSystem, projection: Array
) -> Array:
    """Sample 0 is half of the rig file's step after t = 0."""
    (initial, key), source = request.initial, request.rig.source
    levels = shapes.given_levels(initial, model, fine, source, key)
    if len(levels) > 1:
        return projection @ fine.levels.state_of(levels)
    velocity = fine.vibration.moving * shapes.shape(initial.velocity or "0", model, source, (*key, "velocity"))
    half_step, rest = held(modal.at_rest, round(model.step_s / 2 / modal.step_s))[0], _at_rest(modal)
    return rest + half_step @ (projection @ np.concatenate([levels[0], velocity]) - rest)
