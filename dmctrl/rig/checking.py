"""What can be known of a rig without moving it."""

from typing import Any

import numpy as np
import sympy
from threadpoolctl import threadpool_limits

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.mechanics import sampling
from dmctrl.mechanics.modes import Modes
from dmctrl.rig.controllers import build_mpc, controller_name, mpc_warnings
from dmctrl.rig.link import link_settings
from dmctrl.rig.rig import Rig
from dmctrl.rig.simulator import board_description

_MODES = 10
_UNREACHED = 1e-3


def check(rig: Rig) -> dict[str, Any]:
    """The rig's modes, what each channel reaches, the link's load and the loop's stability: `check --json`."""
    with rig.source.blaming("model", "grid", "nodes"):
        modes = rig.structure.vibration.modes(_MODES)
    reach = {
        "actuators": _reach(rig, modes, dict(zip(rig.actuators, rig.actuators_at, strict=True))),
        "sensors": _reach(rig, modes, dict(zip(rig.sensors, rig.sensors_at, strict=True))),
    }
    warnings = []
    for kind, by_name in reach.items():
        if by_name and (missed := np.flatnonzero(np.max(list(by_name.values()), axis=0) < _UNREACHED) + 1).size:
            numbers = ", ".join(map(str, missed))
            warnings.append(f"the {kind} all sit on a node of mode {numbers}, and cannot reach it. Move one.")

    if modes.any_grows:
        warnings.append("a mode grows with no force applied. Unless it is meant to buckle, check the density's signs.")

    name, stable, link = controller_name(rig, None, has_plan=False), not modes.any_grows, None
    try:
        settings = link_settings(rig, simulated=True)
    except InputError as error:
        warnings.append(f"not ready to run: {error}")
    else:
        board_description(rig)
        link = {"period": rig.period_s, "baud": settings.baud, **settings.budget._asdict()}
        if name == "mpc":
            name, stable = _closed_loop(rig, stable, warnings)
    limit = rig.structure.largest_stable_step_s
    return {
        "frequencies_hz": modes.frequencies_hz.tolist(),
        "stable": stable,
        "loop": "closed" if name == "mpc" and link else "open",
        "linear": rig.system.is_linear,
        "equation": _equation(rig),
        "largest_stable_step": limit if np.isfinite(limit) else None,
        "reach": reach,
        "link": link,
        "warnings": warnings,
    }


def _closed_loop(rig: Rig, stable_open: bool, warnings: list[str]) -> tuple[str, bool]:
    """The controller that was checked, and whether it is stable."""
    try:
        with threadpool_limits(1):
            stable = build_mpc(rig, None).is_stable()
    except InputError as error:
        warnings.append(f"not ready for MPC: {error}")
        return "none", stable_open
    except NoSolutionError as error:
        warnings.append(str(error))
        return "mpc", False
    warnings += mpc_warnings(rig)
    if rig.file.control.delay == 0 or rig.file.control.observer == "exact":
        warnings.append("with a delay of 0 or the exact observer, MPC runs in lockstep only.")
    return "mpc", stable


def _reach(rig: Rig, modes: Modes, positions: dict[str, float]) -> dict[str, list[float]]:
    """Each mode's amplitude at each position, as a fraction of its largest."""
    there = np.abs(rig.model.grid.interpolation(list(positions.values())) @ modes.amplitudes)
    return dict(zip(positions, (there / np.abs(modes.amplitudes).max(axis=0)).tolist(), strict=True))


def _equation(rig: Rig) -> str:
    """Eq. (10) at an interior node, without damping."""
    left = sampling.interior_equation(rig.model.terms())
    return f"{left.xreplace({sampling.STEP: sympy.Symbol('h'), sampling.SPACING: sympy.Symbol('d')})} = F(k,l)"
