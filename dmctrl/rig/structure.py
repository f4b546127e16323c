"""The `model` section as mechanics."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dmctrl.errors import did_you_mean
from dmctrl.mechanics import expression, sampling
from dmctrl.mechanics.library import LIBRARY
from dmctrl.mechanics.line import Attachment, LineModel
from dmctrl.mechanics.line_grid import End, Field, LineGrid
from dmctrl.mechanics.line_ports import Port
from dmctrl.mechanics.stability import StepLimit, grows
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.rig import places, schema
from dmctrl.rig.source import Source
from dmctrl.rig.yaml_source import Key
from dmctrl.types import Array

_MAX_BENDING_NODES = 1001  # the stiffest mode's omega^2 is then 1e12 times the lowest's
_MAX_U_TT_COORDINATES = 200


def line_model(file: schema.RigFile, source: Source) -> LineModel:
    section = file.model
    if section.type is not None and section.lagrangian is None:
        density, names = LIBRARY[section.type].density, list(LIBRARY[section.type].fields)
        if section.fields not in (None, names):
            raise source.error(("model", "fields"), f"a {section.type} has its own: {', '.join(names)}. Remove this.")
    elif section.lagrangian is not None and section.type is None:
        density, names = section.lagrangian, section.fields or ["u"]
    else:
        raise source.error(
            ("model",), "give either 'type' (a library model) or 'lagrangian' (a density), not both or neither."
        )
    _check_parameters(file, density, names, source)
    dividing = (section.dividing.alpha, section.dividing.beta) if section.dividing else None
    if dividing and section.scheme == "midpoint":
        raise source.error(("model", "dividing"), "this is a scheme of its own. Remove it or 'scheme: midpoint'.")
    grid = _grid(file, names, expression.names_in(density), source)
    return LineModel(
        density,
        section.parameters,
        grid,
        section.step,
        Damping(**section.damping.model_dump()),
        sampling.Scheme(section.scheme == "midpoint", dividing),
        tuple(_attachments(section, grid, source)),
    )


def _grid(file: schema.RigFile, names: list[str], used: set[str], source: Source) -> LineGrid:
    section, length, nodes = file.model, file.model.grid.length, file.model.grid.nodes
    bends = [f"{name}_xx" in used for name in names]
    ends = zip(*(_ends(section, side, names, bends, source) for side in ("left", "right")), strict=True)
    grid = LineGrid(length, nodes, tuple(map(Field, names, ends, bends)), section.dividing is not None)
    for what, count, most in (
        ("with u_xx", nodes * any(bends), _MAX_BENDING_NODES),
        ("with u_tt", grid.free.sum() * any(f"{name}_tt" in used for name in names), _MAX_U_TT_COORDINATES),
        ("of several fields", nodes * len(names), schema.MAX_NODES),
    ):
        if count > most:
            raise source.error(
                ("model", "grid", "nodes"), f"a density {what} takes {most * nodes // count} at most. Use fewer."
            )
    if not grid.free.any(axis=1).all():
        raise source.error(("model", "grid", "nodes"), "the ends hold all of them. Use more.")
    for name, actuator in file.actuators.items():
        if actuator.kind == "displacement":
            grid = places.with_shaker(grid, actuator, used, source, ("actuators", name))
    return grid


def _ends(section: schema.Model, side: str, names: list[str], bends: list[bool], source: Source) -> list[End]:
    """One for each field. One word stands for all of them, but a pin holds only the first."""
    key, given = ("model", "boundary", side), getattr(section.boundary, side)
    if isinstance(given, str):
        given = {name: "free" if given == "pinned" and place else given for place, name in enumerate(names)}
    for name in given:
        places.field_named(name, names, source, (*key, name))
    words = [given.get(name, "fixed") for name in names]
    if "free" in words and section.dividing:
        raise source.error(key, "the paper's scheme holds every field at both ends. Fix this end, or drop 'dividing'.")
    return [
        "free" if word == "free" else "pinned" if word == "pinned" and bent else "fixed"
        for word, bent in zip(words, bends, strict=True)
    ]


def _attachments(section: schema.Model, grid: LineGrid, source: Source) -> Iterator[Attachment]:
    for kind, sizes in (("masses", ("mass", "inertia")), ("springs", ("stiffness", "torsion"))):
        for name, each in getattr(section, kind).items():
            key = ("model", kind, name)
            at, given = places.position(each, grid, source, key), [size for size in sizes if getattr(each, size)]
            if not given:
                raise source.error(key, f"give its '{sizes[0]}' or its '{sizes[1]}'.")
            for size in given:
                text, on_angle = getattr(each, size), size == sizes[1]
                with source.blaming(*key, size):
                    value = expression.evaluate(text, np.array([at]), section.parameters)[0]
                if value < 0 and kind == "masses":
                    raise source.error((*key, size), "it is negative. Give 0 or more.")
                yield Attachment(
                    kind == "springs", text, at, places.field_of(each, grid, source, key, on_angle), on_angle
                )


def _expressions(file: schema.RigFile) -> Iterator[tuple[Key, str]]:
    def within(key: Key, value: object) -> Iterator[tuple[Key, str]]:
        if isinstance(value, str) and key[-1] != "field" and not schema.is_table(value):
            yield key, value
        elif isinstance(value, dict | list | schema.Section):
            for name, each in enumerate(value) if isinstance(value, list) else dict(value).items():
                yield from within((*key, name), each)

    for key, value in (
        (("model", "masses"), file.model.masses),
        (("model", "springs"), file.model.springs),
        (("initial",), file.initial),
        (("limits",), file.limits),
        (("plan", "target"), file.plan and file.plan.target),
        (("sim", "initial"), file.sim.initial),
        (("sim", "disturbances"), file.sim.disturbances),
    ):
        yield from within(key, value)


def _check_parameters(file: schema.RigFile, density: str, fields: list[str], source: Source) -> None:
    used: set[str] = set()
    for key, text in [(("model", "lagrangian"), density), *_expressions(file)]:
        with source.blaming(*key):
            used |= expression.names_in(text)

    given, variables = file.model.parameters, [each.name for each in sampling.variables(fields)]
    if len(set(variables)) < len(variables):
        raise source.error(("model", "fields"), "a name stands twice, or is another field's derivative. Rename it.")
    for name in given.keys() & variables:
        raise source.error(("model", "parameters", name), "a field or its derivative has this name. Rename one.")
    for name in given.keys() - used:
        lacking = sorted(used - given.keys() - {"x", "t", *variables} - expression.RESERVED_NAMES)
        mend = did_you_mean(name, lacking or sorted(used & given.keys()))
        raise source.error(("model", "parameters", name), f"no expression uses this parameter. {mend}")
    for name in file.sim.parameters.keys() - given.keys():
        raise source.error(("sim", "parameters", name), f"the model has no such parameter. {did_you_mean(name, given)}")
    if file.model.type is None:
        return
    entry = LIBRARY[file.model.type]
    for name, meaning in entry.parameters.items():
        if name not in given:
            raise source.error(("model", "parameters"), f"a {file.model.type} needs '{name}' ({meaning}). Add it.")
        for section, values in (("model", given), ("sim", file.sim.parameters)):
            if values.get(name, 1) <= 0 and name not in entry.of_any_sign:
                raise source.error((section, "parameters", name), f"it is the {meaning}. Give more than 0.")


def build(
    model: LineModel, source: Source, key: Key, actuators: Sequence[Port], sensors: Sequence[Port] = ()
) -> VariationalSystem:
    with source.blaming(*key):
        structure = model.build(actuators, sensors)
    if structure.levels.reach > 1 and (growth := structure.vibration.modes(1).growth):
        raise source.error(
            key,
            f"this density in u_tt has growing solutions, as most do (Ostrogradsky's instability): the fastest grows "
            f"e-fold in {1 / growth:.3g} s, whatever the step. Remove u_tt, or give u_tt**2 a negative weight "
            "nearer to zero: the finer the grid, the nearer.",
        )
    return structure


def step_limit(structure: VariationalSystem, shape: Array) -> float:
    """The largest stable step (s)."""
    return min(each.largest() for each in _step_limits(structure, shape))


def _step_limits(structure: VariationalSystem, shape: Array) -> list[StepLimit]:
    """At rest, and in the initial `shape`, where a nonlinear model may be stiffer."""
    if structure.is_linear or structure.levels.reach > 1:
        return [StepLimit(structure, shape)]
    rest = 0 * shape if structure.rest is None else structure.coordinate_map @ structure.rest
    return [StepLimit(structure, each) for each in (rest, shape)]


def instability(structure: VariationalSystem, shape: Array) -> str | None:
    """The cause, if the scheme is unstable at its step."""
    if all(each.allows(structure.step_s) for each in _step_limits(structure, shape)):
        if structure.levels.reach > 1 and any(structure.damping) and grows(structure):
            return "damping makes this density in u_tt grow at any step, since some modes have negative energy."
        return None
    if not (limit := step_limit(structure, shape)):
        return "the density is singular, or not finite, in the initial shape: no step is stable."
    unit = 10 ** (math.floor(math.log10(limit)) - 5)
    return (
        f"a step of {structure.step_s:g} s is unstable on this grid: the largest stable step is "
        f"{math.floor(limit * (1 + 1e-13) / unit) * unit:.6g} s (for a string, eq. 18). Use a smaller step, fewer "
        "nodes, or scheme: midpoint."
    )


def warnings(model: LineModel) -> list[str]:
    if model.scheme.dividing or (found := sampling.expanded_shear(model.terms())) is None:
        return []
    slope, angle = (each.name for each in found)
    return [
        f"the density holds {slope}*{angle} and {angle}**2 as separate terms, which locks: the model comes out too "
        f"stiff. Write them as one square, such as ({slope} - {angle})**2."
    ]
