"""Universal files, through pyuff: the functions of datasets 58 and 58b, in the units of dataset 164."""

import re
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from dmctrl.core.errors import InputError, printable
from dmctrl.tables import units
from dmctrl.tables.columns import Table, check_size, left_out
from dmctrl.tables.reader import Content, Reader
from dmctrl.tables.universal import AXES, COHERENCE, FORCE, FREQUENCY_RESPONSE, QUANTITIES, TIME_RESPONSE
from dmctrl.tables.waveforms import FREQUENCY, TIME, Waveform, table_of_waveforms

_Dataset: TypeAlias = dict[str, Any]
_GENERAL, _AUTO_SPECTRUM, _POWER_DENSITY, _ENERGY_DENSITY, _SPECTRUM = 0, 2, 9, 10, 12
_POWERS = _AUTO_SPECTRUM, _POWER_DENSITY, _ENERGY_DENSITY
# A file may hold several kinds of function. The first of these that it has is read.
_KINDS = {
    "frequency responses": (FREQUENCY_RESPONSE,),
    "signals in time": (TIME_RESPONSE,),
    "power spectra": _POWERS,
    "spectra": (_SPECTRUM,),
}
_FREQUENCY_AXIS = 18
_LINEAR_UNIT = re.compile(r"(?i)(g|V|N|Pa|m?m(/s(\^?2|²)?)?)[ _]?(rms|peak|pk|/(sqrt|rt).*)")  # of a power's root


def _is_uff(content: Content) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*    -1 *\r?\n {0,5}\d{1,4}(b| *\r?\n| {9})", content.data[:400]))


def _read(content: Content) -> Table:
    types, datasets = _datasets(content.data)
    functions = [dataset for dataset in datasets if dataset["type"] == 58]
    present = {_function_type(function) for function in functions}
    if not (noun := next((noun for noun, kinds in _KINDS.items() if present & set(kinds)), "")):
        raise InputError(
            f"it holds the datasets {sorted(set(types))}, and no signal in time, frequency response or spectrum. "
            "Export the measurements as dataset 58, with one of those types of function."
        )
    wanted = (*_KINDS[noun], *[COHERENCE] * (FREQUENCY_RESPONSE in present))
    scales = next((dataset for dataset in datasets if dataset["type"] == 164), {"length": 1.0, "force": 1.0})
    titles = Counter(function["id1"] for function in functions if _function_type(function) in wanted)
    waveforms = [_waveform(function, scales, titles) for function in functions if _function_type(function) in wanted]
    table = table_of_waveforms(waveforms, TIME if TIME_RESPONSE in wanted else FREQUENCY)
    others = [_name(function, titles) for function in functions if _function_type(function) not in wanted]
    notes = left_out(others, f"only its {noun} are read")
    notes += left_out([f"dataset {kind}" for kind in sorted(set(types) - {58, 151, 164})], "not a measured function")
    return replace(table, notes=[*table.notes, *notes])


def _datasets(data: bytes) -> tuple[list[int], list[_Dataset]]:
    """The types of all, and those that are of use."""
    import pyuff

    if not data.rstrip(b" \r\n\x1a\0").endswith(b"    -1"):  # pyuff would drop the last dataset without a word
        raise InputError(READER.damaged)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "copy.uff")).write_bytes(data.rstrip(b" \r\n\x1a\0") + b"\n")  # it reads only by name
        try:
            file = pyuff.UFF(str(path))
            types = file.get_set_types().tolist()
            check_size(1, types.count(58))
            return types, [file.read_sets(place) for place, kind in enumerate(types) if kind in (58, 164)]
        except InputError:
            raise
        except Exception:  # it raises nothing more particular
            raise InputError(READER.damaged) from None


def _function_type(function: _Dataset) -> int:
    if (kind := function.get("func_type")) not in (_GENERAL, None):
        return int(kind)
    if function.get("abscissa_spec_data_type") != _FREQUENCY_AXIS:
        return TIME_RESPONSE
    return FREQUENCY_RESPONSE if np.iscomplexobj(function["data"]) else _SPECTRUM


def _label(function: _Dataset, key: str) -> str:
    text = printable(str(function.get(key) or "").strip())
    return "" if text.upper() == "NONE" else text


def _point(function: _Dataset, end: str) -> str:
    """Such as 12Z. The sign of its direction goes into the values."""
    node, direction = function.get(f"{end}_node") or 0, abs(function.get(f"{end}_dir") or 0)
    entity = _label(function, f"{end}_ent_name").replace("/", " ")
    return f"{entity}{':' * bool(entity)}{node}{AXES[direction] if direction < len(AXES) else ''}"


def _name(function: _Dataset, titles: Counter[str]) -> str:
    kind, title = _function_type(function), _label(function, "id1")
    if kind in (FREQUENCY_RESPONSE, COHERENCE):
        return f"{'coherence ' * (kind == COHERENCE)}{_point(function, 'rsp')}/{_point(function, 'ref')}"
    name = title if title and titles[function["id1"]] <= 1 else _point(function, "rsp")
    if function.get("ordinate_spec_data_type") == FORCE and not re.search(r"(?i)force|^sensor\.", name):
        name = f"force {name}"
    if kind == _SPECTRUM or (kind in _POWERS and _LINEAR_UNIT.fullmatch(_label(function, "ordinate_axis_units_lab"))):
        return f"{name} amplitude"
    return f"{name} power" if kind in _POWERS else name


def _unit(function: _Dataset, axis: str, scales: _Dataset) -> tuple[str, float]:
    """Its label, or else the SI unit of its quantity; and the factor that takes the values there."""
    label, si = _label(function, f"{axis}_axis_units_lab"), QUANTITIES.get(function.get(f"{axis}_spec_data_type", 0))
    direction = abs(function.get("ref_dir" if axis == "orddenom" else "rsp_dir") or 0)
    if label or not si or direction > 3:
        return label, 1.0
    per_si = scales["force" if si == "N" else "length"]
    return (si, 1 / per_si) if 0 < per_si < np.inf else ("", 1.0)


def _waveform(function: _Dataset, scales: _Dataset, titles: Counter[str]) -> Waveform:
    kind, count, name = _function_type(function), function["num_pts"], _name(function, titles)
    if not isinstance(count, int) or not 0 < count <= len(function["data"]):
        raise InputError(f"'{name}' has {len(function['data'])} of its {count} values. Export the file again.")
    values, x = function["data"][:count], function["x"][:count]  # the last line may be padded
    unit, factor = _unit(function, "ordinate", scales)
    if kind == FREQUENCY_RESPONSE:
        per, divisor = _unit(function, "orddenom", scales)
        unit, factor = f"({unit})/{per}" if unit and per else unit, factor / divisor
        factor *= -1 if (function.get("ref_dir") or 0) < 0 else 1
    if kind in (FREQUENCY_RESPONSE, TIME_RESPONSE):
        values = values * factor * (-1 if (function.get("rsp_dir") or 0) < 0 else 1)
    else:
        unit = _label(function, "ordinate_axis_units_lab")
        values = np.real(values) if "db" in unit.lower() else np.abs(values)
    x_unit = units.size(_label(function, "abscissa_axis_units_lab"), "s" if kind == TIME_RESPONSE else "Hz") or 1.0
    if kind == TIME_RESPONSE and function["abscissa_spacing"] and function["abscissa_inc"] > 0:
        return Waveform(name, unit, values, None, 1 / (x_unit * function["abscissa_inc"]), x_unit * x[0])
    return Waveform(name, unit, values, x_unit * x)


READER = Reader("universal file", _is_uff, _read)
