"""Universal files: the format's codes, and writing functions as dataset 58."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.files import Writer, write_whole
from dmctrl.core.types import Array, StrPath

TIME_RESPONSE, FREQUENCY_RESPONSE, COHERENCE = 1, 4, 6  # types of function
FORCE = 13
QUANTITIES = {8: "m", 11: "m/s", 12: "m/s^2", FORCE: "N", 9: "N"}
AXES = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_SI = {"type": 164, "units_code": 1, "units_description": "SI", "temp_mode": 1}
_SI_FACTORS = {"length": 1.0, "force": 1.0, "temp": 1.0, "temp_offset": 273.15}


class Function(NamedTuple):
    """A rig's channels have names and no directions, so each is a scalar at a node of its own, counted from 1."""

    kind: int
    title: str
    x: Array  # s or Hz
    values: np.ndarray
    unit: str
    node: int
    per_unit: str = ""  # of the reference
    reference_node: int = 0


def is_universal(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".uff", ".unv")


def write_functions(path: StrPath, functions: Sequence[Function], writer: Writer) -> None:
    import pyuff

    if any(len(function.x) < 2 for function in functions):
        raise InputError(f"{path}: a function in a universal file needs two values or more. Write a .csv file.")
    with write_whole(path, writer) as stream, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "functions.uff")  # pyuff writes only by name
        pyuff.UFF(str(scratch)).write_sets([_SI | _SI_FACTORS, *map(_dataset, functions)], "add")
        stream.write(scratch.read_bytes())


def _dataset(function: Function) -> dict[str, Any]:
    def ordinate(axis: str, unit: str) -> dict[str, Any]:
        code = next((code for code, si in QUANTITIES.items() if si == unit), 0)
        return {f"{axis}_spec_data_type": code, f"{axis}_axis_units_lab": _field(unit, 20)}

    steps, in_time = np.diff(function.x), function.kind == TIME_RESPONSE
    return {
        "type": 58,
        "func_type": function.kind,
        "id1": _field(function.title, 80),
        "rsp_node": function.node,
        "rsp_dir": 0,
        "ref_node": function.reference_node,
        "ref_dir": 0,
        "x": function.x,
        "data": function.values,
        "abscissa_spacing": int(np.ptp(steps) <= 1e-6 * abs(steps[0])),
        "abscissa_spec_data_type": 17 if in_time else 18,
        "abscissa_axis_units_lab": "s" if in_time else "Hz",
        **ordinate("ordinate", function.unit),
        **ordinate("orddenom", function.per_unit),
    }


def _field(text: str, width: int) -> str:
    """The format has fixed columns of ASCII, and a dataset ends at '    -1'."""
    return " ".join(text.encode("ascii", "backslashreplace").decode().split())[:width] or "NONE"
