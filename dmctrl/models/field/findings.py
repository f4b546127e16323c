"""What `check` says of fields on a grid only."""

from typing import Any

import numpy as np
import sympy

from dmctrl.control import design
from dmctrl.mechanics import sampling
from dmctrl.mechanics.grid import plain
from dmctrl.models.field import structure
from dmctrl.models.field.model import FieldRig

_MODES_TO_PLACE = 6  # a better position is sought for the lowest so many


def field_findings(rig: FieldRig, reach: dict[str, dict[str, list[float]]], warnings: list[str]) -> dict[str, Any]:
    if rig.modes.growth:
        warnings.append("a mode grows with no force applied. Unless it is meant to buckle, check the density's signs.")
    limit = structure.step_limit(rig.structure, rig.start.levels[0])
    return {
        "largest_stable_step": limit if np.isfinite(limit) else None,
        "equation": _equation(rig) if rig.model.grid.is_line else None,
        "better_positions": _better_positions(rig, reach),
    }


def _better_positions(rig: FieldRig, reach: dict[str, dict[str, list[float]]]) -> dict[str, dict[str, Any]]:
    """For each channel near a node of a low mode, the nearest place that is well clear of all their nodes."""
    better: dict[str, dict[str, Any]] = {"actuators": {}, "sensors": {}}
    for kind, ports in (("actuators", rig.actuator_ports), ("sensors", rig.sensor_ports)):
        for (name, there), port in zip(reach[kind].items(), ports, strict=True):
            positions, along = rig.reach_along(port)
            lowest = np.flatnonzero(along.max(axis=0) > 0.5)[:_MODES_TO_PLACE]  # of those that move its field
            weakest, now = along[:, lowest].min(axis=1, initial=1), np.array(there)[lowest].min(initial=1)
            if now < design.POORLY_REACHED and weakest.max() > 2 * now:
                good = positions[weakest >= max(0.7 * weakest.max(), 2 * now)]
                nearest = good[np.linalg.norm(good - port.at, axis=1).argmin()]
                better[kind][name] = plain([float(f"{each:.6g}") for each in nearest])
    return better


def _equation(rig: FieldRig) -> str:
    """Eq. (10) at an interior node, without damping. One line a field."""
    terms, names = rig.model.terms(), {sampling.STEP: sympy.Symbol("h"), sampling.SPACING: sympy.Symbol("d")}
    return "\n".join(
        f"{sympy.factor_terms(sampling.interior_equation(terms, field).xreplace(names))} = F(k,l)"
        for field in rig.model.grid.names
    )
