"""What can be known of a rig without moving it."""

from collections.abc import Container
from typing import Any

import numpy as np
import sympy
from threadpoolctl import threadpool_limits

from dmctrl.errors import InputError, NoSolutionError
from dmctrl.mechanics import line_ports, sampling
from dmctrl.mechanics.line_ports import Port
from dmctrl.mechanics.modes import Modes
from dmctrl.rig import structure
from dmctrl.rig.controllers import build_mpc, controller_name, mpc_warnings
from dmctrl.rig.link import link_settings
from dmctrl.rig.rig import Rig
from dmctrl.rig.simulator import board_description

_UNREACHED = 1e-3


def check(rig: Rig) -> dict[str, Any]:
    """The rig's modes, what each channel reaches, the link's load and the loop's stability: `check --json`."""
    modes = rig.modes
    shakers = [name for name, each in rig.actuators.items() if each.kind == "displacement"]
    reach = {
        "actuators": _reach(rig, modes, dict(zip(rig.actuators, rig.actuator_ports, strict=True)), shakers),
        "sensors": _reach(rig, modes, dict(zip(rig.sensors, rig.sensor_ports, strict=True))),
    }
    warnings = list(rig.warnings)
    for kind, by_name in reach.items():
        if by_name and (missed := np.flatnonzero(np.max(list(by_name.values()), axis=0) < _UNREACHED) + 1).size:
            numbers = ", ".join(map(str, missed))
            warnings.append(f"the {kind} all sit on a node of mode {numbers}, and cannot reach it. Move one.")

    if modes.growth:
        warnings.append("a mode grows with no force applied. Unless it is meant to buckle, check the density's signs.")

    name, stable, link = controller_name(rig, None, has_plan=False), not modes.growth, None
    try:
        settings = link_settings(rig, simulated=True)
    except InputError as error:
        warnings.append(f"not ready to run: {error}")
    else:
        board_description(rig)
        link = {"period": rig.period_s, "baud": settings.baud, **settings.budget._asdict()}
        if name == "mpc":
            name, stable = _closed_loop(rig, stable, warnings)
    limit = structure.step_limit(rig.structure, rig.start.levels[0])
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


def _reach(rig: Rig, modes: Modes, ports: dict[str, Port], shakers: Container[str] = ()) -> dict[str, list[float]]:
    """What each channel gets of each mode, as a fraction of what it would get at the best place.

    A held end bears on every mode, so a shaker reaches all those of its field.
    """
    grid, reach = rig.model.grid, {}
    for name, port in ports.items():
        centres = np.append(np.clip(grid.x, port.width / 2, grid.length - port.width / 2), port.at)
        got = np.abs(line_ports.weights(grid, port, centres) @ modes.amplitudes)
        # A mode of another field altogether is round-off everywhere.
        best = np.maximum(got.max(axis=0), 1e-8 * got.max() or 1.0)
        reach[name] = ((got.max(axis=0) if name in shakers else got[-1]) / best).tolist()
    return reach


def _equation(rig: Rig) -> str:
    """Eq. (10) at an interior node, without damping. One line a field."""
    terms, names = rig.model.terms(), {sampling.STEP: sympy.Symbol("h"), sampling.SPACING: sympy.Symbol("d")}
    return "\n".join(
        f"{sampling.interior_equation(terms, field).xreplace(names)} = F(k,l)" for field in rig.model.grid.names
    )
