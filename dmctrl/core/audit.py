"""A motion's energy balance.

Its flows (J, since the start) have a column for each actuator's work, then what damping took, then what
disturbances added.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

from dmctrl.core.types import Array


class EnergyAudit(TypedDict):
    initial: float
    supplied: dict[str, float]  # by actuator
    stored: float
    disturbances: float
    dissipated: float
    residual: float


def balance(stored: Any, flows: Array) -> dict[str, Any]:
    """All but the actuators' work, at one instant or at each. `stored` is the change in energy."""
    dissipated, disturbances = flows[..., -2], flows[..., -1]
    residual = stored - flows[..., :-2].sum(axis=-1) - disturbances + dissipated
    return {"stored": stored, "disturbances": disturbances, "dissipated": dissipated, "residual": residual}


def totals(actuators: Sequence[str], initial: float, final: float, flows: Array) -> EnergyAudit:
    work = dict(zip(actuators, flows[:-2].tolist(), strict=True))
    stored, added, lost, residual = map(float, balance(final - initial, flows).values())
    return EnergyAudit(
        initial=float(initial), supplied=work, stored=stored, disturbances=added, dissipated=lost, residual=residual
    )


def ratio(initial: float, final: float, at_rest: float) -> float | None:
    """Of the energies counted from rest. What starts below an upright rest has both negative."""
    start = initial - at_rest
    return float(abs((final - at_rest) / start)) if abs(start) > 1e-12 * max(abs(at_rest), 1e-6 * abs(final)) else None
