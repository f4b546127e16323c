"""What a linkage's stored motion has besides its coordinates: reactions, other forces, stresses, and a sketch."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.mechanics.multibody.coulomb import TOUCHING
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription
from dmctrl.mechanics.multibody.parts import Bodies, Coordinates

_DRAWN_DIGITS = 9
_TYRE_FORCES = ("normal", "forward", "sideways")


def gathered(
    system: ConstrainedSystem, parts: Bodies | Coordinates, blocks: Iterable[tuple[Array, Array]]
) -> tuple[Array, dict[tuple[str, str], Array]]:
    """The reactions at each step, and the outputs by name and unit. `blocks` of steps have their windows and times."""
    reactions, columns = [], dict[tuple[str, str], list[Array]]()
    for block in blocks:
        reactions.append(system.reactions(*block))
        for name, unit, values in _outputs(system, parts, *block) if isinstance(parts, Bodies) else ():
            columns.setdefault((name, unit), []).append(values)
    # Step 1 has no equation of motion of its own. Only smooth reactions can be extrapolated to it.
    later = np.concatenate(reactions)
    first = 2 * later[:1] - later[1:2] if len(later) > 1 and not len(system.mechanism.coulomb.rows) else later[:1]
    return np.concatenate([first, later]), {key: np.concatenate([rows[0][:1], *rows]) for key, rows in columns.items()}


def _outputs(
    system: ConstrainedSystem, bodies: Bodies, windows: Array, times: Array
) -> Iterator[tuple[str, str, Array]]:
    """A name, a unit, and the value at the level within each row of (state, force, next state)."""
    mechanism, (solved, before) = system.mechanism, system.solved(windows, times)
    drives, coulomb = mechanism.drives, mechanism.coulomb

    def unit(joint: str) -> str:
        return "N m" if joint in bodies.joints and bodies.joints[joint].kind == "revolute" else "N"

    for name, scale, multiplier in zip(drives.names, drives.scales, solved.multipliers.T, strict=False):
        yield f"{name}.force", unit(name), scale * multiplier
    rubbing = [solved.forces[:, rows] for rows in coulomb.rubbing()]
    for name, normal, friction in zip(coulomb.contacts, solved.forces.T, rubbing, strict=False):
        yield f"{name}.normal", "N", normal
        yield f"{name}.friction", "N", friction[:, 0] if coulomb.tangents == 1 else np.linalg.norm(friction, axis=1)
    for name, scale, friction in zip(coulomb.joints, coulomb.scales, rubbing[len(coulomb.contacts) :], strict=True):
        yield f"{name}.friction", unit(name), scale * friction[:, 0]
    if tyres := mechanism.tyres:
        forces = system.tyre_forces(tyres, windows, times)
        for place, name in enumerate(tyres.names):
            yield from ((f"{name}.{way}", "N", getattr(forces, way)[:, place]) for way in _TYRE_FORCES)
    multipliers, normals = solved.multipliers[:, len(drives.names) :], slice(len(coulomb.contacts))
    # An impulse over the step is no force that the modes carry.
    approaches = before @ coulomb.rows[normals].T < -TOUCHING * mechanism.size / system.step_s
    strikes = (approaches & (solved.forces[:, normals] > 0)).any(axis=1, keepdims=True)
    multipliers = np.where(strikes, np.nan, multipliers)
    for name, body in mechanism.flexible.items():
        modes = solved.level @ mechanism.spread[mechanism.modes[name]].T
        # A multiplier is the force on the section. Tension pulls the first one forward, and the second one back.
        signs = zip(body.component.sections, (1, -1), strict=False)
        tensions = {point: sign * multipliers[:, mechanism.tensions[f"{name}.{point}"]] for point, sign in signs}
        yield from ((f"{name}.{what}", of, values) for (what, of), values in body.stresses(modes, tensions).items())


def sketch(description: LinkageDescription, bodies: Bodies, mechanism: Mechanism) -> dict[str, Any]:
    """As core/sketch.py reads it."""
    names, numbers = mechanism.names, description.numbers
    struts = [joint for joint in bodies.joints.values() if joint.kind == "prismatic" and joint.element.stiffness != "0"]
    drawn: dict[str, Any] = {
        "points": {name: numbers(at).tolist() for name, at in bodies.points.items()},
        "moves": {name: names.index(f"{name}.x") for name in bodies.points if name not in bodies.ground},
        "bodies": [list(body.points) for body in bodies.bodies.values() if not body.flexible],
        "springs": [list(spring.points) for spring in bodies.springs.values()] + [list(leg.points) for leg in struts],
    }
    for name, body in mechanism.flexible.items():
        shares, edges = body.drawing
        drawn.setdefault("flexible", {})[name] = {
            "first": names.index(body.vector_names[0]),
            "shares": shares.round(_DRAWN_DIGITS).tolist(),
            "edges": edges.tolist(),
        }
    for contact in bodies.contacts.values():
        normal = numbers(contact.normal)
        plane = {"normal": normal.tolist(), "offset": float(numbers((contact.offset,))[0])}
        drawn["planes"] = [*(other for other in drawn.get("planes", ()) if other != plane), plane]
    return drawn
