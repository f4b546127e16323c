"""A complete modal rig from a log in which every actuator shook the structure."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dmctrl.channels.options import Actuator, Sensor
from dmctrl.channels.transducer import impedance
from dmctrl.core.errors import InputError, NoSolutionError, quoted
from dmctrl.core.source import Key
from dmctrl.core.types import Array, Complex
from dmctrl.identify.analysis import Analysis
from dmctrl.identify.residues import ResidueFit, first_weights, lines_of_recording
from dmctrl.identify.shapes import shapes_of
from dmctrl.jobs.modal_rigs.draft import (
    NO_MASSES,
    POOR_MISFIT,
    STEPS_A_CYCLE,
    Draft,
    driven_only,
    modes_keys,
    poles_of,
    residual_keys,
)
from dmctrl.jobs.modal_rigs.lags import Chains, filter_keys
from dmctrl.jobs.modal_rigs.logged_channels import logged_channels
from dmctrl.log.reader import Log
from dmctrl.rigfile.loader import load_rig
from dmctrl.rigfile.writing import rounded
from dmctrl.systems.frequency import Transfer

_USELESS_MISFIT = 0.4
_BACK_ACTION = 0.005  # of a mode's damping
_PLUCK = 0.2  # of a sensor's range


def draft_from_log(log: Log, analysis: Analysis) -> Draft:
    recording, period_s = analysis.recording, log.meta["period"]
    assert recording is not None
    channels = logged_channels(log, recording.outputs)
    actuators = channels.rig.actuators
    if idle := [name for name in actuators if name not in recording.inputs] or ["an actuator"] * (not actuators):
        raise InputError(
            f"{quoted(idle[0])} does not drive it, so the modes have no scale there. Record with 'dmctrl run "
            "--controller excite'."
        )
    if not math.isclose(recording.rate_hz * period_s, 1, rel_tol=1e-6):
        raise InputError("a log has its own sample rate, which the rig must keep. Drop --rate.")
    sensors = {name: keys for name, keys in channels.rig.sensors.items() if keys.reads_motion}
    if not sensors or not set(recording.inputs) <= set(log.forces):
        raise InputError(
            "a rig is made from the log's own forces and a sensor on the motion. Drop --input and --response."
        )
    inputs = [*actuators, *(name for name in recording.inputs if name not in actuators)]
    outputs = {name: recording.outputs[name] for name in sensors}
    recording = replace(recording, inputs={name: recording.inputs[name] for name in inputs}, outputs=outputs)

    filters = {("actuators", name): keys.filters for name, keys in actuators.items()}
    filters |= {("sensors", name): keys.filters for name, keys in sensors.items()}
    stated = Chains([*actuators.values()], [*sensors.values()], [*filters.values()], len(inputs), period_s)
    poles = poles_of(analysis)
    lines = lines_of_recording(recording, poles, is_held=True).thinned(poles, analysis.fit.spectra.frequency_hz[-1])
    fit = ResidueFit(lines, poles, stated.drives, stated.reads, first_weights(lines)).reweighted()
    for _ in range(2):  # the lags, the aliases and the weights each depend on the others
        poles, chains = fit.poles, stated.fitted(fit)
        fit = chains.of(fit).reweighted().unfolded()
        if chains is stated and np.array_equal(fit.poles, poles):
            break
    fit, warnings = driven_only(fit)
    pairs = [(list(sensors).index(sensor), inputs.index(actuator)) for sensor, actuator in channels.collocated]
    read, driven = shapes_of(fit.solution.values[..., :-1], fit.solution.errors[..., :-1], pairs)
    factors = _unloading(fit.poles, driven, list(actuators.values()))
    read, driven = read / factors, driven * factors

    read_at = [channels.points["sensors", name] for name in sensors]
    driven_at = [channels.points["actuators" if name in actuators else "loads", name] for name in inputs]
    modes = modes_keys(fit.poles, dict(zip([*driven_at, *read_at], [*driven, *read], strict=True)))
    residual = residual_keys(fit.residual_beside(read[:, None] * driven), read_at, driven_at)
    steps = 2 ** max(math.ceil(math.log2(STEPS_A_CYCLE * modes[-1]["frequency"] * period_s)), 0)
    keys: dict[str, Any] = {
        "format": 1,
        "model": {"type": "modal", "step": period_s / steps, "modes": modes, **residual},
        **{section: entries for section, entries in channels.sections.items() if entries},
        **_timing(log),
    }
    comments: dict[Key, str] = {
        ("model", "modes", place): "above half the sample rate, and seen only as an alias"
        for place, mode in enumerate(modes)
        if mode["frequency"] * period_s > 0.5
    }
    comments |= {("model", key): "the static share of the modes that are left out" for key in residual}
    for ((section, name), before), after in zip(filters.items(), chains.filters, strict=True):
        if filter_keys(after) != filter_keys(before):
            keys[section][name].pop("bandwidth", None)
            keys[section][name] |= filter_keys(after)
            comments[section, name] = "its lag stands for the delay that was measured"
    for name, noise in zip(sensors, fit.noise(len(recording)), strict=True):
        keys["sensors"][name].setdefault("noise", rounded(noise, 2))
    keys["sim"] = {"initial": {"displacement": {"mode1": _pluck(fit, read, driven, list(sensors.values()))}}}
    comments["sim",] = "only the simulator uses this pluck"

    misfit = _misfit(keys, fit, list(sensors), inputs)
    if misfit > _USELESS_MISFIT:
        raise NoSolutionError(
            f"a rig of these modes would miss {misfit:.0%} of the readings, so none is written. Look at --plot. Record "
            "for longer, with no clipping and no other load, over a band that starts below the first mode. A "
            "structure that is free to drift must hang on soft springs."
        )
    if misfit > POOR_MISFIT:
        warnings.append(f"the rig misses {misfit:.0%} of the readings. Look at --plot before you close the loop.")
    heading = [f"It misses {misfit:.1%} of the readings, as an rms. Each channel has a point of its own."]
    heading += [] if pairs and (factors == 1).all() else [NO_MASSES]
    return Draft(keys, heading, comments, misfit, channels.warnings + warnings)


def _unloading(poles: Complex, driven: Array, actuators: Sequence[Actuator]) -> Array:
    """For each mode, a factor on its values at the inputs that makes it too heavy for an actuator to load it.

    The measured poles already include a coil's back-EMF and a proof mass's inertia, which the model would add again.
    """
    added = np.zeros(len(poles))  # to 2 zeta omega
    for actuator, values in zip(actuators, driven, strict=False):
        added += np.abs(impedance(actuator.transducer, 1j * np.abs(poles))) * values**2
    return np.sqrt(1 / np.maximum(added / (_BACK_ACTION * -2 * poles.real), 1))


def _timing(log: Log) -> dict[str, Any]:
    """The delay is at least what the link was measured to need."""
    rig = log.meta["rig"]
    delay = max(rig["control"]["delay"], log.result.get("least_delay") or 0)
    control = {"period": log.meta["period"], "delay": delay}
    trigger = {"trigger": rig["control"]["trigger"]} if "trigger" in rig["control"] else {}
    return {"control": control | trigger} | ({"link": rig["link"]} if "link" in rig else {})


def _pluck(fit: ResidueFit, read: Array, driven: Array, sensors: Sequence[Sensor]) -> float:
    """The first mode's coordinate, which is its displacement at the point where it is largest."""
    first = int(np.abs(fit.poles).argmin())
    readings = np.abs(fit.reads(1j * np.abs(fit.poles[[first]]))[0] * read[:, first])
    ranges = np.array([min(sensor.range or 1.0, sensor.trip or math.inf) / abs(sensor.gain) for sensor in sensors])
    return rounded(_PLUCK / np.max(readings / ranges) * np.abs([*read[:, first], *driven[:, first]]).max(), 2)


def _misfit(keys: dict[str, Any], fit: ResidueFit, sensors: list[str], inputs: list[str]) -> float:
    """Of the model that feedback will be designed on. A load that the rig lacks keeps its fitted share."""
    plant = load_rig(keys).plant
    model, names = plant.linearize(len(fit.poles)), [*plant.actuators, *plant.loads]
    sampled = Transfer(model.A, model.B, model.C)(np.exp(fit.lines.s * plant.period))
    sampled = sampled[:, [list(plant.sensors).index(name) for name in sensors]]
    parts = np.einsum("loit,oit->loi", fit.columns, fit.solution.values)
    for place, name in enumerate(inputs):
        if name in names:
            parts[..., place] = sampled[..., names.index(name)] * fit.lines.inputs[:, [place]]
    return fit.misfit(parts.sum(axis=2))
