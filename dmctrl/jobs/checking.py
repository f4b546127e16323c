"""What can be known of a rig without moving it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control import design, margins
from dmctrl.control.closed_loop import close
from dmctrl.control.headroom import check_held
from dmctrl.control.laws.mpc import pace
from dmctrl.control.laws.mpc.law import MpcDesign
from dmctrl.control.registry import DESIGNED, controller_name, design_feedback
from dmctrl.control.stability import Design
from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.receipts import Writer
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.jobs.link import link_settings
from dmctrl.jobs.serving import board_description
from dmctrl.models.field.findings import field_findings
from dmctrl.models.field.model import FieldRig
from dmctrl.models.multibody.model import LinkageRig
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig

_UNREACHED = 1e-3
_FEWEST_SAMPLES = 8
_WRITER = Writer("check")


def check(rig: RigLike, *, plot: StrPath | None = None, progress: Progress = no_progress) -> dict[str, Any]:
    """The rig's modes, what each channel reaches, the link's load, and the loop's stability and speed: `check --json`.

    `plot` names a .png, .svg or .pdf file for a figure of it.
    """
    rig = load_rig(rig)
    if plot is None:
        return _findings(rig, progress)
    from dmctrl.viz import (
        check_figure,
        pictures,  # matplotlib is slow to load
    )

    pictures.check_picture(plot, _WRITER, rig.source.path)
    found, meta = _findings(rig, progress), rig.meta() | rig.layout()
    shapes = rig.shown(rig.modes.amplitudes.real.T) + 1j * rig.shown(rig.modes.amplitudes.imag.T)
    pictures.save_picture(lambda: check_figure.draw_check(found, meta, shapes), plot, _WRITER)
    return found


def _findings(rig: Rig, progress: Progress) -> dict[str, Any]:
    modes, reach = rig.modes, design.reach(rig)
    warnings = [*rig.warnings, *_unreached(rig, reach), *_out_of_range(rig)]
    found: dict[str, Any] = {
        "frequencies_hz": modes.frequencies_hz.tolist(),
        "damping_ratios": rig.damping_ratios,
        "stable": not modes.growth,
        "controller": controller_name(rig, None, has_plan=False),
        "loop": "open",
        "closed_loop_damping_ratios": None,
        "margins": None,
        "tuning": None,
        "gains": None,
        "timing": None,
        "linear": rig.system.is_linear,
        "equation": None,
        "largest_stable_step": None,
        "reach": reach,
        "better_positions": {"actuators": {}, "sensors": {}},
        "link": None,
        "warnings": warnings,
    }
    if isinstance(rig, LinkageRig):
        found |= rig.findings()
    if isinstance(rig, FieldRig):
        found |= field_findings(rig, reach, warnings)
    try:
        settings = link_settings(rig, simulated=True)
    except InputError as error:
        warnings.append(f"not ready to run: {error}")
        return found
    board_description(rig)
    found["link"] = {"period": rig.period, "baud": settings.baud, **settings.budget._asdict()}
    if found["controller"] in DESIGNED:
        with threadpool_limits(1):
            found |= _closed_loop(rig, found["controller"], warnings, progress)
    return found


def _unreached(rig: Rig, reach: dict[str, dict[str, list[float]]]) -> Iterator[str]:
    sampled = rig.modes.frequencies_hz < 0.5 / rig.period
    for kind, by_name in reach.items():
        if by_name and (missed := sampled & (np.max(list(by_name.values()), axis=0) < _UNREACHED)).any():
            who, mend = (f"{kind} all sit", "one") if len(by_name) > 1 else (f"{kind[:-1]} sits", "it")
            numbers = ", ".join(map(str, np.flatnonzero(missed) + 1))
            yield f"the {who} on a node of mode {numbers}, and cannot reach it. Move {mend}."


def _out_of_range(rig: Rig) -> Iterator[str]:
    readings = np.abs(rig.system.sensor_map @ rig.system.settled(rig.start.motion))
    for (name, sensor), reading in zip(rig.sensors.items(), readings, strict=True):
        if sensor.trip and reading > sensor.trip:
            yield (
                f"in the initial state, sensor '{name}' reads {reading:.3g} {sensor.unit}, past its trip level of "
                f"{sensor.trip:g}, so a run ends at once. Check the size of 'initial': it is in SI units."
            )


def _closed_loop(rig: Rig, name: str, warnings: list[str], progress: Progress) -> dict[str, Any]:
    try:
        made = design_feedback(rig, name, progress=progress)
    except InputError as error:
        warnings.append(f"not ready for {'MPC' if name == 'mpc' else name}: {error}")
        return {}
    except NoSolutionError as error:
        warnings.append(str(error))
        return {"loop": "closed", "stable": False}
    check_held(made)
    warnings += made.warnings
    if (samples := rig.vibration_period_s / rig.period) < _FEWEST_SAMPLES:
        warnings.append(
            f"a cycle of the fundamental has only {samples:.2g} samples, so feedback damps few modes or none. "
            "Shorten control.period until it has about ten."
        )
    if rig.file.control.delay == 0 or rig.file.control.observer == "exact":
        warnings.append("with a delay of 0 or the exact observer, feedback runs in lockstep only.")
    found = {"loop": "closed", "stable": made.is_stable, "closed_loop_damping_ratios": _damping(made)}
    found |= made.findings()
    if not found["stable"]:
        warnings.append(made.if_unstable)
        return found
    stiffness, gain, extra_periods = margins.margins(made.plant, made.feedback)
    return found | {
        "timing": pace.timing(made) if isinstance(made, MpcDesign) else None,
        "margins": {"stiffness": list(stiffness), "gain": list(gain), "extra_delay": extra_periods * rig.period},
    }


def _damping(made: Design) -> list[float | None] | None:
    turns, plant = made.full.omegas[: len(made.rig.modes.frequencies_hz)] * made.rig.period, made.plant()
    if not len(turns):
        return None
    return margins.modal_damping(close(plant, made.feedback).A, plant.A, made.full.mode_of, turns)
