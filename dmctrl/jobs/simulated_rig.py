"""The `sim` section as a simulated rig on a board."""

import math
from typing import Any, cast

import numpy as np
from scipy import sparse

from dmctrl.channels.calibration import converters, output_converter, simulated_actuator
from dmctrl.channels.converter import Converter
from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.channels.naming import named, overridden
from dmctrl.channels.response import Responses
from dmctrl.control.laws.law import is_feedback
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.source import Source
from dmctrl.core.threads import one_thread
from dmctrl.jobs.drifting import described, drift
from dmctrl.jobs.simulated_loads import SimulatedLoad, simulated_loads
from dmctrl.mechanics.structure import Description, Structure
from dmctrl.models.options import INITIAL, Disturbance
from dmctrl.models.simulation import SimulatedModel, SimulatorRequest
from dmctrl.plant.plant import Plant
from dmctrl.rigfile.rig import Rig
from dmctrl_sim import rig as simulated
from dmctrl_sim.board import DEVICES, BoardDescription
from dmctrl_sim.drift import DriftingDynamics
from dmctrl_sim.dynamics import Dynamics, LoadedDynamics, SteadyDynamics
from dmctrl_sim.faults import Faults, FrameFaults
from dmctrl_sim.model_dynamics import ModelDynamics, as_arrays
from dmctrl_sim.rig import RigDescription

_MOST_HOLDS = 8  # of a load, in a period
_SMALL, _FURTHEST, _MOST_TRIAL_STEPS = 1e-4, 0.1, 2000  # m/s; m or rad


def _simulated_channels(rig: Rig, kind: str) -> dict[str, Any]:
    amplifiers = {name: simulated_actuator(keys) for name, keys in rig.actuators.items()}
    nominal = amplifiers if kind == "actuators" else rig.sensors
    return overridden(nominal, getattr(rig.file.sim, kind), rig.source, ("sim", kind))


def refinement(rig: Rig, under_feedback: bool) -> int | None:
    """How many times finer than the planner's the simulated grid and step are. None means converged."""
    return rig.file.sim.refine or (None if under_feedback and rig.plant.stands_for_a_real_rig else 1)


def _rig_description(
    rig: Rig, from_rest: bool, under_feedback: bool, seconds: float, is_struck: bool
) -> RigDescription:
    plant, model, sim, source = rig.plant, rig.plant.model, rig.file.sim, rig.source
    actuators, sensors = (_simulated_channels(rig, kind) for kind in ("actuators", "sensors"))
    loads = simulated_loads(rig)
    model.check_span(seconds)
    for load in loads:
        with source.blaming(*load.place):
            if load.signal:
                load.signal.check_span(seconds)
    signals = [load.signal for load in loads if load.signal]
    inputs = [model.port(keys, ("sim", "actuators", name)) for name, keys in actuators.items()]
    responses = model.responses(actuators, sensors)
    request = SimulatorRequest(
        described(model, rig.sim_parameters),
        [*inputs, *(model.port(load.keys, load.place) for load in loads)],
        [model.port(keys, ("sim", "sensors", name)) for name, keys in sensors.items()],
        sim.initial or rig.file.initial,
        ("sim", "initial") if sim.initial else INITIAL,
        from_rest,
        plant.steps_per_period,
        sim.substeps,
        sim.refine,
        is_converged=refinement(rig, under_feedback) is None,
        least_modes=getattr(rig.file.control, "modes", None) or 0,
    )

    def steady(equations: Description | Structure) -> SteadyDynamics:
        holds = next(count for count in range(_MOST_HOLDS if signals else 1, 0, -1) if real.steps % count == 0)
        one_hold = real._replace(equations=equations, steps=real.steps // holds)
        held = _dynamics(plant, request, one_hold, responses)
        if not (loads or plant.structure.is_driven):
            return held
        return cast(SteadyDynamics, LoadedDynamics.of(held, len(actuators), signals, holds, plant.period / holds))

    with one_thread():
        real = model.simulated(request)
        dynamics: Dynamics = (first := steady(real.equations))
        if drifting := drift(rig, seconds, real.varied):
            schedule, knots = drifting[0], {knot: steady(equations) for knot, equations in drifting[1].items()}
            dynamics = DriftingDynamics(first, knots, schedule, plant.start_time, len(actuators), len(plant.exciters))
    onto_grid = None
    if real.restriction is not None or responses.states != plant.responses.states:
        motion = [sparse.eye_array(len(real.motion))] if real.restriction is None else [real.restriction] * 2
        channels = [[ours == theirs for theirs in responses.states] for ours in plant.responses.states]
        shape = len(plant.responses.states), len(responses.states)
        onto_grid = sparse.block_diag([*motion, sparse.csr_array(np.reshape(channels, shape) * 1.0)], "csr")
        if hasattr(first, "period_map"):  # arrays alone let the simulator's process start without SciPy
            onto_grid = onto_grid.toarray()
    blows = [
        simulated.Disturbance(round(blow.t / plant.period), real.change_of(blow, ("sim", "disturbances", place)))
        for place, blow in enumerate(sim.disturbances)
    ]
    outputs, readings = converters(actuators, {}, sensors, source)
    exciters = [_exciter(load, source) for load in loads if load.keys.driven]
    return RigDescription(
        dynamics,
        plant.period,
        not real.motion.any(),
        plant.start_time,
        (*outputs, *exciters),
        len(exciters),
        readings,
        [keys.noise for keys in sensors.values()],
        blows,
        sim.seed,
        real.rest_energy,
        onto_grid,
        _blow_size(plant) * real.change_of(_blow(plant), ("sim",)) if is_struck else None,
        2 * math.pi / plant.vibration_period_s,
    )


def _blow(plant: Plant) -> Disturbance:
    return Disturbance.model_construct(t=0.0, velocity=plant.model.typical_blow)


def _blow_size(plant: Plant) -> float:
    """Of the typical blow: as much as swings no sensor past half its range or trip level, and no part far."""
    model, system, rest = plant.model, plant.system, plant.system.linearised_at
    change = _SMALL * model.change_of(_blow(plant), model.description, ("sim",))
    steps = min(math.ceil((0.25 if plant.growth else 1) * plant.vibration_period_s / plant.step_s), _MOST_TRIAL_STEPS)
    forces = np.tile(system.rest_force, (steps, 1))
    struck = system.disturbed(rest, np.pad(change, (0, len(rest) - len(change))))
    moved = (system.rollout(struck, forces) - system.rollout(rest, forces)).T
    rooms = [min(sensor.range, sensor.trip) / 2 for sensor in plant.calibrated_sensors] if plant.sensors else []
    shares = np.abs(system.sensor_map @ moved).max(axis=1) / rooms
    return _SMALL / max(*shares, np.abs(system.coordinate_map @ moved).max() / _FURTHEST, 1e-300)


def _exciter(load: SimulatedLoad, source: Source) -> Converter:
    """One that is switched off gives nothing for any code."""
    converter = output_converter(load.keys, source, load.place)
    return converter if load.is_enabled else converter._replace(per_code=0.0, at_zero=0.0)


def _dynamics(plant: Plant, request: SimulatorRequest, real: SimulatedModel, responses: Responses) -> SteadyDynamics:
    if not isinstance(real.equations, Structure):
        ports = request.actuators, request.sensors
        is_same = (ports, responses) == ((plant.model.actuator_ports, plant.model.sensor_ports), plant.responses)
        is_nominal = is_same and real.equations is plant.model.description
        return ModelDynamics(real.equations, ports, responses, real.steps, real.motion).simplest(
            plant.system, is_nominal
        )
    system = ChannelDynamics(real.equations, responses)
    if (arrays := as_arrays(system, real.steps, real.motion)) is None:
        raise system.overflow(plant.period)
    return arrays


def board_description(
    rig: Rig,
    device: str = "virtual",
    from_rest: bool = False,
    under_feedback: bool | None = None,
    seconds: float = 0.0,
    is_struck: bool = False,
) -> BoardDescription:
    """By default it is `under_feedback` if the rig's own controller is feedback.

    Its loads and parameters must last for a run of so many `seconds`. If it `is_struck`, it takes a Strike.
    """
    if under_feedback is None:
        under_feedback = is_feedback(rig.controller_name(None, has_plan=False))
    if device.lower() not in DEVICES:
        raise InputError(f"unknown simulated board {quoted(device)}. {did_you_mean(device, DEVICES)}")
    release = 0
    if rig.file.control.trigger:
        release = max(round(rig.file.sim.release / rig.period), rig.start_condition.priming)
    plant = _rig_description(rig, from_rest, under_feedback, seconds, is_struck)
    return BoardDescription(plant, device.lower(), rig.file.link.baud, release, _faults(rig))


def _faults(rig: Rig) -> Faults:
    section = rig.file.sim.faults

    def sample(t: float | None) -> float:
        return math.inf if t is None else round(t / rig.period)

    def on_channel(name: str, kind: str) -> tuple[float, int]:
        """When, and an actuator's channel or a sensor's place. An encoder may share its channel's number."""
        if (fault := getattr(section, name)) is None:
            return math.inf, 0
        channels = _simulated_channels(rig, kind)
        keys = named(channels, fault.name, rig.source, ("sim", "faults", name, "name"))
        return sample(fault.t), list(channels).index(fault.name) if kind == "sensors" else keys.channel

    stall = section.stall
    return Faults(
        FrameFaults(section.drop, section.corrupt, section.duplicate, section.delay, section.delay_periods),
        (sample(stall.t), sample(stall.t + stall.duration)) if stall else (math.inf, math.inf),
        sample(section.unplug),
        sample(section.reboot),
        sample(section.emergency_stop),
        on_channel("stuck_sensor", "sensors"),
        on_channel("reversed_actuator", "actuators"),
        section.batch / rig.period,
    )
