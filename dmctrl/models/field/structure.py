"""The `model` section as mechanics."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.source import Key, Source
from dmctrl.core.types import Array
from dmctrl.mechanics import sampling
from dmctrl.mechanics.fields import Attachment, FieldDescription
from dmctrl.mechanics.grid import AXES, Grid
from dmctrl.mechanics.library import LIBRARY
from dmctrl.mechanics.ports import Port
from dmctrl.mechanics.rotation import Peak, Rotation
from dmctrl.mechanics.stability import StepLimit, grows
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models import parameters
from dmctrl.models.field import grids, places, spinning
from dmctrl.models.field.options import FieldOptions
from dmctrl.models.records import Context
from dmctrl.symbolic import expression

_STABILITY_CHECKS = 24
_ROUND_COUNTS = (1, 2, 4, 5, 8, 10, 16, 20, 25, 32, 40, 50, 64, 80, 100)


def describe(section: FieldOptions, context: Context) -> FieldDescription:
    source, values = context.source, section.parameters
    axes = AXES[: np.size(section.grid.length)]
    if section.type is not None and section.lagrangian is None:
        entry = LIBRARY[section.type]
        density, names, axes = entry.density, list(entry.fields), entry.axes
        values = {**entry.defaults, **values}
        if np.size(section.grid.length) != len(axes):
            fix = "a line. Give one length" if axes == "x" else "a rectangle. Give a pair of lengths, [x, y]"
            raise source.error("model.grid.length", f"a {section.type} is on {fix}, and nodes likewise.")
        if section.fields not in (None, names):
            raise source.error("model.fields", f"a {section.type} has its own: {', '.join(names)}. Remove this.")
    elif section.lagrangian is not None and section.type is None:
        density, names = section.lagrangian, section.fields or ["u"]
    else:
        raise source.error(
            "model", "give either 'type' (a library model) or 'lagrangian' (a density), not both or neither."
        )
    variables = [variable.name for variable in sampling.variables(names, axes)]
    _check_parameters(section, context, values, density, variables)
    dividing = (section.dividing.alpha, section.dividing.beta) if section.dividing else None
    if dividing and section.scheme == "midpoint":
        raise source.error("model.dividing", "this is a scheme of its own. Remove it or 'scheme: midpoint'.")
    if dividing and axes != "x":
        raise source.error("model.dividing", "the paper defines it on a line only. Remove it.")
    grid = grids.grid_of(section, context, density, values, names, axes)
    damping, scheme = section.damping.with_values({}), sampling.Scheme(section.scheme == "midpoint", dividing)
    attachments = tuple(_attachments(section, values, grid, source))
    grid = places.with_turned_ends(grid, attachments)
    rotation = Rotation(**dict(section.rotation)) if section.rotation else None
    description = FieldDescription(density, values, grid, section.step, damping, scheme, attachments, rotation)
    spinning.check_blade(description, source)
    return description


def _attachments(section: FieldOptions, values: dict[str, float], grid: Grid, source: Source) -> Iterator[Attachment]:
    for kind, sizes in (("masses", ("mass", "inertia")), ("springs", ("stiffness", "torsion"))):
        for name, part in getattr(section, kind).items():
            key = ("model", kind, name)
            at, stated = places.position(part, grid, source, key), [size for size in sizes if getattr(part, size)]
            if not stated:
                raise source.error(key, f"give its '{sizes[0]}' or its '{sizes[1]}'.")
            for size in stated:
                text, on_angle = getattr(part, size), size == sizes[1]
                with source.blaming(*key, size):
                    value = expression.evaluate(text, np.array([at]), values)[0]
                if value < 0 and kind == "masses":
                    raise source.error((*key, size), "it is negative. Give 0 or more.")
                field = (places.turning_field if on_angle else places.field_of)(part, grid, source, key)
                yield Attachment(kind == "springs", text, at, field, on_angle)


def _check_parameters(
    section: FieldOptions, context: Context, values: dict[str, float], density: str, variables: list[str]
) -> None:
    sections, source = {"lagrangian": density, "masses": section.masses, "springs": section.springs}, context.source
    if section.rotation:
        sections["rotation"] = {"rate": section.rotation.rate, "hub": section.rotation.hub}
    used = parameters.names_used({("model", key): texts for key, texts in sections.items()}, context)
    if len(set(variables)) < len(variables):
        raise source.error("model.fields", "a name stands twice, or is another field's derivative. Rename it.")
    for name in values.keys() & variables:
        raise source.error(("model", "parameters", name), "a field or its derivative has this name. Rename one.")
    parameters.check_used(values, used, variables, source)
    check_ranges(section.type, values, source, ("model", "parameters"))


def check_ranges(library_type: str | None, values: Mapping[str, float], source: Source, key: Key) -> None:
    if library_type is None:
        return
    entry = LIBRARY[library_type]
    for name, meaning in entry.parameters.items():
        if name not in values:
            raise source.error(key, f"a {library_type} needs '{name}' ({meaning}). Add it.")
        low, high = entry.ranges.get(name, (0, math.inf))
        if not low < values[name] <= high:
            wanted = f"more than {low:g}" + f", and at most {high:g}" * (high < math.inf)
            raise source.error((*key, name), f"it is the {meaning}. Give {wanted}.")


def build(
    model: FieldDescription, source: Source, key: Key, actuators: Sequence[Port], sensors: Sequence[Port] = ()
) -> VariationalSystem:
    with source.blaming(*key):
        structure = model.build(actuators, sensors)
    if structure.stencil.reach > 1 and (growth := structure.vibration.modes(1).growth):
        raise source.error(
            key,
            f"this density in u_tt has growing solutions, as most do (Ostrogradsky's instability): the fastest grows "
            f"e-fold in {1 / growth:.3g} s, whatever the step. Remove u_tt, or give u_tt**2 a negative weight "
            "nearer to zero: the finer the grid, the nearer.",
        )
    return structure


def step_limit(structure: VariationalSystem, shape: Array, peak: Peak | None = None) -> float:
    """The largest stable step (s)."""
    return min(limit.largest() for limit in _step_limits(structure, shape, peak))


def _step_limits(structure: VariationalSystem, shape: Array, peak: Peak | None) -> list[StepLimit]:
    """At rest, and in the initial `shape`, where a nonlinear model may be stiffer. A blade is so at its `peak` rate."""
    if structure.is_linear or structure.stencil.reach > 1:
        return [StepLimit(structure, shape)]
    rest = 0 * shape if structure.rest is None else structure.coordinate_map @ structure.rest
    return [StepLimit(structure, level, t) for level in (rest, shape) for t in ((0.0, peak.t) if peak else (0.0,))]


def instability(
    structure: VariationalSystem, shape: Array, period_s: float | None = None, peak: Peak | None = None
) -> str | None:
    """The cause, if the scheme is unstable at its step. The fix names one that divides `period_s`."""
    if all(limit.allows(structure.step_s) for limit in _step_limits(structure, shape, peak)):
        if structure.stencil.reach > 1 and any(structure.damping) and grows(structure):
            return "damping makes this density in u_tt grow at any step, since some modes have negative energy."
        return None
    if not (limit := step_limit(structure, shape, peak)):
        return "the density is singular, or not finite, in the initial shape: no step is stable."
    unit = 10 ** (math.floor(math.log10(limit)) - 5)
    dividing = period_s and f"step: {_dividing(period_s, limit):.12g}, which divides control.period"
    when = f" at the highest spin rate, {peak.rate:.4g} rad/s" if peak else ""
    return (
        f"a step of {structure.step_s:g} s is unstable on this grid{when}: the largest stable step is "
        f"{math.floor(limit * (1 + 1e-13) / unit) * unit:.6g} s (for a string, the Courant condition). "
        f"Use {dividing or 'a smaller step'}; or fewer nodes; or scheme: midpoint."
    )


def _dividing(period_s: float, limit_s: float) -> float:
    """The longest step within the limit that is a short decimal fraction of the period."""
    least = period_s / limit_s
    decade = 10 ** max(math.floor(math.log10(least)) - 1, 0)
    return period_s / next(count for round_count in _ROUND_COUNTS if (count := round_count * decade) >= least)


def warnings(model: FieldDescription) -> list[str]:
    if model.scheme.dividing or (shear := sampling.expanded_shear(model.terms())) is None:
        return []
    slope, angle = (symbol.name for symbol in shear)
    return [
        f"the density holds {slope}*{angle} and {angle}**2 as separate terms, which locks: the model comes out too "
        f"stiff. Write them as one square, such as ({slope} - {angle})**2."
    ]


def check_stable_throughout(structure: VariationalSystem, q: Array) -> None:
    """A model that stiffens, with its motion or with time, can pass the scheme's limit without overflowing."""
    h = structure.step_s
    if structure.is_linear or structure.stencil.reach > 1:
        return
    for step in np.unique(np.linspace(0, len(q) - 1, _STABILITY_CHECKS).astype(int)).tolist():
        if not StepLimit(structure, q[step], step * h).has_positive_energy(h * (1 - 1e-9)):
            raise NoSolutionError(
                f"by t = {step * h:.6g} s the model has stiffened past the stability limit of model.step, so the "
                "motion is wrong from there on. Use a smaller step, or scheme: midpoint."
            )
