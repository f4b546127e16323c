"""The `model` and `initial` sections as mechanics."""

import math
from collections.abc import Sequence

from dmctrl.errors import did_you_mean
from dmctrl.mechanics import expression
from dmctrl.mechanics.library import LIBRARY
from dmctrl.mechanics.line import LineGrid, LineModel
from dmctrl.mechanics.variational import Damping, VariationalSystem
from dmctrl.rig import schema
from dmctrl.rig.source import Source
from dmctrl.rig.yaml_source import Key
from dmctrl.types import Array


def line_model(file: schema.RigFile, source: Source) -> LineModel:
    section = file.model
    if section.type is not None and section.lagrangian is None:
        density = LIBRARY[section.type].density
    elif section.lagrangian is not None and section.type is None:
        density = section.lagrangian
    else:
        raise source.error(
            ("model",), "give either 'type' (a library model) or 'lagrangian' (a density), not both or neither."
        )
    _check_parameters(file, density, source)
    ends = section.boundary.left != "free", section.boundary.right != "free"
    grid = LineGrid(section.grid.length, section.grid.nodes, *ends)
    return LineModel(density, section.parameters, grid, section.step, Damping(**section.damping.model_dump()))


def _check_parameters(file: schema.RigFile, density: str, source: Source) -> None:
    texts: dict[Key, str | None] = {("model", "lagrangian"): density}
    shapes: dict[Key, schema.Section | None] = {("initial",): file.initial, ("sim", "initial"): file.sim.initial}
    shapes |= {("sim", "disturbances", place): each for place, each in enumerate(file.sim.disturbances)}
    for key, shape in shapes.items():
        texts |= {(*key, name): text for name, text in shape or () if isinstance(text, str)}
    used: set[str] = set()
    for key, text in texts.items():
        with source.blaming(*key):
            used |= expression.names_in(text or "0")

    given = file.model.parameters
    for name in given.keys() - used:
        lacking = sorted(used - given.keys() - {"x", "u", "u_t", "u_x"} - expression.RESERVED_NAMES)
        mend = did_you_mean(name, lacking or sorted(used & given.keys()))
        raise source.error(("model", "parameters", name), f"no expression uses this parameter. {mend}")
    for name in file.sim.parameters.keys() - given.keys():
        raise source.error(("sim", "parameters", name), f"the model has no such parameter. {did_you_mean(name, given)}")
    for name, meaning in LIBRARY[file.model.type].parameters.items() if file.model.type else ():
        if name not in given:
            raise source.error(("model", "parameters"), f"a {file.model.type} needs '{name}' ({meaning}). Add it.")
        for section, values in (("model", given), ("sim", file.sim.parameters)):
            if values.get(name, 1) <= 0:
                raise source.error((section, "parameters", name), f"it is the {meaning}. Give more than 0.")


def build(
    model: LineModel, source: Source, key: Key, actuators_at: Sequence[float] = (), sensors_at: Sequence[float] = ()
) -> VariationalSystem:
    with source.blaming(*key):
        return model.build(actuators_at, sensors_at)


def unstable_step(step_s: float, structure: VariationalSystem) -> str | None:
    """The cause, if the explicit scheme is unstable at this step."""
    limit = structure.largest_stable_step_s
    if step_s <= limit * (1 + 1e-12):
        return None
    unit = 10 ** (math.floor(math.log10(limit)) - 5)
    return (
        f"a step of {step_s:g} s is unstable on this grid: the largest stable step is "
        f"{math.floor(limit * (1 + 1e-13) / unit) * unit:.6g} s (for a string, eq. 18)."
    )


def shape(text: str, model: LineModel, source: Source, key: Key) -> Array:
    """An expression's value at each coordinate. A fixed end stays at zero whatever the expression says."""
    with source.blaming(*key):
        return expression.evaluate(text, model.grid.x[model.grid.free], model.parameters)


def initial_state(
    initial: schema.Initial, model: LineModel, structure: VariationalSystem, source: Source, key: Key
) -> tuple[Array, Array]:
    """The coordinates at k = 1, and the state between k = 1 and k = 2."""
    first = shape(initial.displacement, model, source, (*key, "displacement"))
    if initial.second_step is None:
        return first, structure.state_after(first, shape(initial.velocity or "0", model, source, (*key, "velocity")))
    if initial.velocity is not None:
        raise source.error((*key, "velocity"), "'second_step' already fixes the velocity. Remove one of the two.")
    return first, structure.state_between(first, shape(initial.second_step, model, source, (*key, "second_step")))
