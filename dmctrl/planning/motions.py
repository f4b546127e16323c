"""States as what a simulation or a plan stores."""

from typing import Any

import numpy as np

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.types import Array, Progress
from dmctrl.mechanics.multibody import classic
from dmctrl.mechanics.stability import StepLimit
from dmctrl.models.field.model import FieldRig
from dmctrl.models.multibody.model import LinkageRig
from dmctrl.rigfile.rig import Rig

MAX_VALUES = 25_000_000  # steps x nodes; about 1.5 GB while it is computed
MAX_STEPS = 2_000_000
_STABILITY_CHECKS = 24
_BLOCK_VALUES = 1_000_000


def check_size(rig: Rig, steps: int) -> None:
    values = rig.model.grid.free.size if isinstance(rig, FieldRig) else 4 * rig.structure.coordinate_count
    if steps > (most := min(MAX_STEPS, MAX_VALUES // values)):
        raise InputError(f"{steps:,} steps is past the limit of {most:,} on this model. Use fewer steps or nodes.")


def blocks(rig: Rig, count: int) -> list[slice]:
    """A linkage needs a matrix at each step."""
    rows = max(_BLOCK_VALUES // rig.system.state_size ** (1 if isinstance(rig, FieldRig) else 2), 1)
    return [slice(at, min(at + rows, count)) for at in range(0, count, rows)]


def stored(rig: Rig, states: Array, forces: Array) -> dict[str, Any]:
    """A Trajectory's fields, from the states up to step K. It steps once more, for the energy between K and K + 1."""
    system, h = rig.system, rig.model.step_s
    q = np.vstack([rig.start.levels, states @ system.coordinate_map.T])
    times, forces = rig.start.t + h * np.arange(len(states) + 1), np.pad(forces, ((0, 1), (0, 0)))
    states = np.vstack([states, system.rollout(states[-1], forces[-1:], times[-2])[1]])
    energy = np.concatenate([system.energy(states[each], times[each]) for each in blocks(rig, len(states))])
    if not (finite := np.isfinite(energy)).all():
        raise system.overflow(times[finite.argmin()])
    by_block, reactions = [], []
    for each in blocks(rig, len(forces)):
        windows = np.hstack([states[each], forces[each], states[1:][each]])
        if isinstance(rig, LinkageRig):
            reactions.append(rig.structure.reactions(system.inner(windows), times[each]))
        by_block.append(system.power.flows(windows, times[each]))
    flows = np.vstack(by_block)
    fields = {
        "t": h * np.arange(len(q)),
        "q": q,
        "energy": np.pad(energy, (len(q) - len(energy), 0), mode="edge"),
        "energy_flows": np.pad(flows.cumsum(axis=0), ((len(q) - len(flows), 0), (0, 1))),
    }
    if isinstance(rig, FieldRig):
        _check_stable_throughout(rig, q)
        grid, meta = rig.model.grid, rig.meta() | {"coordinates": rig.coordinate_names}
        return fields | {**grid.positions, "U": rig.shown(q).reshape(len(q), *grid.shape), "meta": meta}
    assert isinstance(rig, LinkageRig)
    later = np.concatenate(reactions)
    first = 2 * later[:1] - later[1:2] if len(later) > 1 else later  # step 1 has no eq. (10) of its own
    return fields | _of_a_linkage(rig, q, np.concatenate([first, later]))


def by_a_classic_method(rig: LinkageRig, steps: int, progress: Progress) -> dict[str, Any]:
    mechanism, h = rig.mechanism, rig.model.step_s
    start = rig.first_motion(rig.file.initial, rig.model, mechanism, ("initial",))[0]
    motion = classic.integrate(rig.file.model.integrator, mechanism, rig.structure.freedom, start, h, steps, progress)
    z, t = motion.x[:, : len(mechanism.kept)], h * np.arange(steps)
    q, flows = mechanism.whole(z), np.pad(motion.dissipated[:, None], ((0, 0), (len(rig.actuators), 1)))
    reactions = [
        mechanism.reactions(z[each], motion.accelerations[each], motion.multipliers[each], 0 * q[each])
        for each in blocks(rig, steps)
    ]
    fields = {"t": t, "q": q, "energy": mechanism.energy(motion.x, t), "energy_flows": flows}
    return fields | _of_a_linkage(rig, q, np.concatenate(reactions))


def _of_a_linkage(rig: LinkageRig, q: Array, reactions: Array) -> dict[str, Any]:
    mechanism = rig.mechanism
    misses = (mechanism.constraints.at(q[each, mechanism.kept])[0] for each in blocks(rig, len(q)))
    facts = {
        "reactions": mechanism.reaction_names,
        "constraint_violation": max(float(np.abs(each).max(initial=0)) for each in misses),
    }
    return {"U": q, "reactions": reactions, "meta": rig.meta() | rig.layout() | facts}


def _check_stable_throughout(rig: FieldRig, q: Array) -> None:
    """A model that stiffens, with its motion or with time, can pass the scheme's limit without overflowing."""
    structure, h = rig.structure, rig.model.step_s
    if structure.is_linear or structure.levels.reach > 1:
        return
    for step in np.unique(np.linspace(0, len(q) - 1, _STABILITY_CHECKS).astype(int)).tolist():
        if not StepLimit(structure, q[step], step * h).has_positive_energy(h * (1 - 1e-9)):
            raise NoSolutionError(
                f"by t = {step * h:.6g} s the model has stiffened past the stability limit of model.step, so the "
                "motion is wrong from there on. Use a smaller step, or scheme: midpoint."
            )
