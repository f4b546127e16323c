"""A board's design as C source. Only numbers go into the templates, and no text of the rig's."""

import textwrap
from string import Template
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmctrl.channels.converter import FULL_SCALE
from dmctrl.control.on_board.capacity import FIXED, FLOAT
from dmctrl.control.on_board.design import BoardDesign
from dmctrl.control.on_board.fixed_kernel import FixedDesign
from dmctrl.control.on_board.float_kernel import FloatDesign
from dmctrl.core.version import __version__
from dmctrl.qp.pivoting import MOST_PASSES
from dmctrl_bridge.settings import Calibration, LinkSettings
from dmctrl_bridge.targets import SOURCES
from dmctrl_bridge.toolchain import control_sources

_TOLERANCE = 1e-3  # of a force's limit
_C_TYPES = {"float32": "float", "uint16": "unsigned short", "int16": "int16_t"}
_OWN_FILES = "controller.h", "controller.c", "test_controller.c"
_MEANINGS = {
    "transition": "The observer's model, without its zeros",
    "counts": "How many of those entries each row has",
    "columns": "And where each is",
    "output": "The readings that a state implies",
    "correction": "The Kalman gain",
    "by_present": "The best moves with no limits, by the estimate, the present forces and 1",
    "feedforward": "Against a random load",
    "unit": "Of a move",
    "limit": "On a move",
    "change": "On its change in a period",
    "hessian": "Of the QP",
    "inverse": "Of that Hessian",
    "rows": "Its inputs are the readings, the present outputs, and a constant",
    "largest_force": "The actuators' limits",
    "lowest": "The actuators' limits, below",
    "highest": "And above",
    "largest_change": "And their slew limits, in a period",
    "tolerance": "On each force",
    "vector": "A row a sample: the readings, the present forces, and the next ones",
}
ALL_FILES = *_OWN_FILES, *(source.name for kind in (FIXED, FLOAT) for source in control_sources(kind))

_Tables = dict[str, NDArray[Any]]


class CController(NamedTuple):
    files: dict[str, str]
    table_bytes: int


def c_controller(design: BoardDesign, settings: LinkSettings, codes: NDArray[np.int_]) -> CController:
    """`codes` are those of a Trial, from which the test vector is made."""
    fields: dict[str, object] = {"version": __version__, "period": repr(float(settings.period_s))}
    fields |= {"sensors": design.sensors, "actuators": design.actuators, "states": design.states}
    fields |= {"samples": len(codes), "law": "a Kalman filter and a linear regulator"}
    if isinstance(design, FixedDesign):
        arithmetic, (tables, test) = FIXED, _in_fixed_point(design, settings, codes)
    else:
        arithmetic, (tables, test) = FLOAT, _in_float(design, settings, codes)
        fields |= {"periods": design.sizes.periods, "passes": design.sizes.passes, "enough_passes": MOST_PASSES}
        fields["constraints"] = ".limit = NULL,"
        if design.sizes.passes:
            fields["law"] = "a Kalman filter and MPC"
            fields["constraints"] = ".limit = limit, .change = change, .qp = {MOVES, 1, hessian, inverse},"
    files = {source.name: source.read_text(encoding="ascii") for source in control_sources(arithmetic)}
    if arithmetic == FLOAT:
        files["dm_real.h"] = f"#ifndef DM_SINGLE\n#define DM_SINGLE\n#endif\n\n{files['dm_real.h']}"
    for name, arrays in zip(_OWN_FILES, ({}, tables, test), strict=True):
        template = Template((SOURCES / "templates" / arithmetic / f"{name}.in").read_text(encoding="ascii"))
        files[name] = template.substitute(fields, tables="\n".join(_array(*item) for item in arrays.items()))
    return CController(files, sum(table.nbytes for table in tables.values()))


def _in_float(design: FloatDesign, settings: LinkSettings, codes: NDArray[np.int_]) -> tuple[_Tables, _Tables]:
    tables, limits = dict(design.tables), settings.limits
    values = (tables.pop("per_code") * codes + tables.pop("at_zero")).astype(np.float32)
    tables |= {"largest_force": limits.force.astype(np.float32), "largest_change": limits.change.astype(np.float32)}
    kernel = design._replace(sizes=design.sizes._replace(passes=MOST_PASSES * bool(design.sizes.passes))).start()
    samples = zip(*np.hsplit(values, [design.sensors]), strict=True)
    forces = [limits.enforce(kernel.forces(readings, present)[None], present)[0] for readings, present in samples]
    test = {"tolerance": _TOLERANCE * limits.unit, "vector": np.hstack([values, forces])}
    return tables, {name: table.astype(np.float32) for name, table in test.items()}


def _in_fixed_point(design: FixedDesign, settings: LinkSettings, codes: NDArray[np.int_]) -> tuple[_Tables, _Tables]:
    slew = np.array(settings.configure(0).channels[2 : 3 * design.actuators : 3])
    ends = Calibration(settings.actuators).codes(np.outer([-1, 1], settings.limits.force)).clip(-FULL_SCALE, FULL_SCALE)
    lowest, highest = np.ceil(ends.min(axis=0)).astype(np.int16), np.floor(ends.max(axis=0)).astype(np.int16)
    kernel, (readings, present) = design.start(), np.hsplit(codes, [design.sensors])
    wanted = np.array([kernel.step(*sample) for sample in zip(readings.tolist(), present.tolist(), strict=True)])
    outputs = (present + (wanted - present).clip(-slew, slew)).clip(lowest, highest)
    tables = {"rows": design.rows, "lowest": lowest, "highest": highest, "largest_change": slew.astype(np.uint16)}
    return tables, {"vector": np.hstack([codes, outputs]).astype(np.int16)}


def _array(name: str, table: NDArray[Any]) -> str:
    rows = (", ".join(map(_literal, row)) + "," for row in np.atleast_2d(table))
    lines = (textwrap.fill(row, 120, initial_indent="    ", subsequent_indent="  " * (table.ndim + 1)) for row in rows)
    heading = f"static const {_C_TYPES[table.dtype.name]} {name}[{' * '.join(map(str, table.shape))}]"
    return f"/* {_MEANINGS[name]}. */\n{heading} = {{\n" + "\n".join(lines) + "\n};\n"


def _literal(value: np.generic) -> str:
    """The shortest that reads back exactly."""
    if not isinstance(value, np.floating):
        return str(value)
    return "INFINITY" if np.isposinf(value) else f"{np.format_float_scientific(value, trim='0', exp_digits=1)}f"
