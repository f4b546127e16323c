"""Automatic tuning for a rig, and its cache."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control import design, tuning
from dmctrl.control.tuning import Choice, Tuner, Tuning
from dmctrl.core.errors import InputError
from dmctrl.core.files import write_whole
from dmctrl.core.receipts import cache_folder
from dmctrl.core.types import Progress, no_progress
from dmctrl.models.field.model import FieldRig
from dmctrl.rigfile.rig import Rig

PLANT_MODES = 60  # that the search holds a design against; `run` and `check` then take more
WEAK = 2.0  # how many times quicker than no control a design should be


def is_tuned_for(rig: Rig) -> bool:
    """Whether the weights are ours to choose."""
    control = rig.file.control
    return control.cost is None and control.observer == "kalman" and rig.has_modal_form


def choice(rig: FieldRig, progress: Progress = no_progress) -> Choice:
    path = cache_folder() / f"tuning-{_fingerprint(rig)}.json"
    with suppress(OSError, ValueError, TypeError):
        found, decay_s, free_decay_s = json.loads(path.read_bytes())
        stored = found and Tuning(int(found[0]), int(found[1]), *map(float, found[2:]))
        return Choice(stored, float(decay_s), float(free_decay_s))
    with threadpool_limits(1):
        chosen = _search(rig, progress)
    with suppress(OSError, InputError):  # without a cache it is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as stream:
            stream.write(json.dumps(chosen).encode())
    return chosen


def _search(rig: FieldRig, progress: Progress) -> Choice:
    """Against a plant of few modes. Where that misleads, as a moment's grip on high modes can, against the full one."""
    control, few = rig.file.control, max(PLANT_MODES, rig.file.control.modes or 0)
    # A nonlinear model couples its modes, so its prediction keeps all that it can.
    modes = control.modes or (None if rig.system.is_linear else tuning.MOST_MODES)
    given = {"modes": modes and min(modes, design.most_modes(rig, design.predicts_nonlinearly(rig)))}
    given |= control.model_dump(include={"observer_rate", "observer_tilt"})
    fixed = {key: value for key, value in given.items() if value is not None}
    chosen = _tuner(rig, few).choose(fixed, progress)
    if chosen.tuning is None or few >= min(design.FULL_MODES, design.most_modes(rig, False)):
        return chosen
    full = _tuner(rig, design.FULL_MODES)
    return chosen if full.is_stable(chosen.tuning) else full.choose(fixed, progress)


def _tuner(rig: FieldRig, plant_modes: int) -> Tuner:
    control, models = rig.file.control, design.models(rig, plant_modes)
    cost, noise, omega = design.weights(rig, models, None), design.noise(rig, models), rig.scale.omega
    return Tuner(models, cost, noise, rig.limits.force, control.delay, control.uncertainty, omega)


def _fingerprint(rig: FieldRig) -> str:
    """All that the choice depends on, the search's own code included."""
    meta = rig.meta()
    control = rig.file.control.model_dump(include={"delay", "uncertainty", "modes", "observer_rate", "observer_tilt"})
    sensors = [(each.bandwidth, each.range, each.noise, each.bits, each.gain) for each in rig.sensors.values()]
    facts = [meta[key] for key in ("version", "model_hash", "period", "actuators", "sensors")]
    facts += [control, sensors, design.has_target(rig), design.predicts_nonlinearly(rig)]
    code = b"".join(map(Path.read_bytes, sorted(Path(tuning.__file__).parent.glob("*.py"))))
    return hashlib.sha256(json.dumps(facts).encode() + code).hexdigest()[:32]


def as_keys(chosen: Tuning) -> dict[str, Any]:
    """Of the `control` section."""
    return {
        "modes": chosen.modes,
        "cost": {"type": "energy", "c": chosen.c, "modes": chosen.cost_modes},
        "observer_rate": chosen.observer_rate,
        "observer_tilt": chosen.observer_tilt,
    }


def summary(chosen: Choice) -> dict[str, Any]:
    assert chosen.tuning is not None
    return {"control": as_keys(chosen.tuning), "decay_time": chosen.decay_s, "free_decay_time": chosen.free_decay_s}


def warnings(rig: FieldRig, chosen: Choice) -> list[str]:
    error = f"{100 * rig.file.control.uncertainty:g} % error in stiffness"
    if chosen.tuning is None:
        cause = "" if any(rig.model.damping) else ", since the model has no damping"
        return [
            f"no feedback was found that stays stable over a {error}{cause}. The full-order nominal design stands in, "
            "and is stable only if the model is almost exact. For a real rig, identify it first, and give "
            "model.damping and a trip level on each sensor."
        ]
    if chosen.free_decay_s < WEAK * chosen.decay_s:
        return [
            f"feedback that stays stable over a {error} gains little: a vibration's time constant is "
            f"{chosen.decay_s:.3g} s with it, and {chosen.free_decay_s:.3g} s without. {_weakness(rig)}"
        ]
    return []


def _weakness(rig: FieldRig) -> str:
    reach = design.reach(rig)
    for kind, by_name in reach.items():
        if (lowest := np.max(list(by_name.values()), axis=0)[:3]).min() < design.POORLY_REACHED:
            return f"The {kind} reach mode {lowest.argmin() + 1} poorly: move one."
    if (cycle_s := rig.vibration_period_s) < 8 * rig.period * max(rig.file.control.delay, 1):
        return f"The loop is slow beside the fundamental's period of {cycle_s:.3g} s: shorten control.period or delay."
    return (
        "Higher modes or sensor noise hold the gain down: put a sensor at each actuator, or identify the rig and "
        "lower control.uncertainty."
    )
