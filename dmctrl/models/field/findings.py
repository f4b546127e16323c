"""What `check` and `plan` say of fields on a grid only."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from dmctrl.mechanics import sampling
from dmctrl.mechanics.grid import plain
from dmctrl.models.field import spinning, structure
from dmctrl.models.records import LOW_PARTICIPATION, ModelFindings, Participation

if TYPE_CHECKING:
    from dmctrl.models.field.model import FieldModel

_NEARLY = 0.95  # the paper's Simulation I settles in 98 % of the waves' time
_MODES_TO_PLACE = 6  # a better position is sought for the lowest so many


def field_findings(model: "FieldModel", participation: Participation, warnings: list[str]) -> ModelFindings:
    if model.modes.growth:
        warnings.append("a mode grows with no force applied. Unless it is meant to buckle, check the density's signs.")
    limit = structure.step_limit(model.structure, model.start.levels[0], spinning.later_peak(model.description))
    findings: ModelFindings = {
        "largest_stable_step": limit if np.isfinite(limit) else None,
        "equation": _equation(model) if model.description.grid.is_line else None,
        "better_positions": _better_positions(model, participation),
    }
    if rotation := model.description.rotation:
        findings["campbell"] = spinning.campbell_findings(model, rotation)
    return findings


def _better_positions(model: "FieldModel", participation: Participation) -> dict[str, dict[str, Any]]:
    """For each channel near a node of a low mode, the nearest place that is well clear of all their nodes."""
    better: dict[str, dict[str, Any]] = {"actuators": {}, "sensors": {}}
    for kind, ports in (("actuators", model.actuator_ports), ("sensors", model.sensor_ports)):
        placed = (port for port in ports if not port.load)
        for (name, there), port in zip(participation[kind].items(), placed, strict=True):
            positions, along = model.participation_along(port)
            lowest = np.flatnonzero(along.max(axis=0) > 0.5)[:_MODES_TO_PLACE]  # of those that move its field
            weakest, now = along[:, lowest].min(axis=1, initial=1), np.array(there)[lowest].min(initial=1)
            if now < LOW_PARTICIPATION and weakest.max() > 2 * now:
                good = positions[weakest >= max(0.7 * weakest.max(), 2 * now)]
                nearest = good[np.linalg.norm(good - port.at, axis=1).argmin()]
                better[kind][name] = plain([float(f"{place:.6g}") for place in nearest])
    return better


def _equation(model: "FieldModel") -> str:
    """The discrete Euler-Lagrange equation at an interior node, without damping or point masses. One line a field."""
    terms = [term for term in model.description.terms() if term.carries is None]
    names = {sampling.STEP: sympy.Symbol("h"), sampling.SPACING: sympy.Symbol("d")}
    return "\n".join(
        f"{sympy.factor_terms(sampling.interior_equation(terms, field).xreplace(names))} = F(k,l)"
        for field in model.description.grid.names
    )


def settle_warnings(model: "FieldModel", settle_step: int) -> list[str]:
    """On a line, waves must run from one actuator to the next, and from the outer ones to the ends and back.

    Modes are about pi / length apart in wavenumber, so their spacing in frequency gives the group velocity.
    """
    length, spacings = model.description.grid.lengths[0], np.diff(model.modes.frequencies_hz)
    if not (model.description.grid.is_line and spacings.max(initial=0) > 0):
        return []
    edges = sorted(port.at[0] + side * port.width[0] / 2 for port in model.actuator_ports for side in (-1, 1))
    path = max(2 * edges[0], 2 * (length - edges[-1]), np.diff(edges).max())
    needed_s, settle_s = path / (2 * length * spacings.max()), (settle_step - 1) * model.description.step_s
    if settle_s >= _NEARLY * needed_s:
        return []
    return [
        f"the settle time is {settle_s:.3g} s, and waves need about {needed_s:.3g} s to reach an actuator from "
        f"everywhere. Expect large forces and a poor result. Raise plan.settle_step to "
        f"{math.ceil(needed_s / model.description.step_s) + 1}, or add an actuator."
    ]
