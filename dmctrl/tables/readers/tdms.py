"""NI's TDMS files, through npTDMS."""

import io
from dataclasses import replace
from typing import Any

import numpy as np

from dmctrl.tables import units
from dmctrl.tables.columns import Table, check_size, left_out
from dmctrl.tables.reader import Content, Reader
from dmctrl.tables.structures import Node, table_of_structure
from dmctrl.tables.waveforms import FREQUENCY, Waveform, table_of_waveforms


def _is_tdms(content: Content) -> bool:
    return content.data.startswith(b"TDSm")


def _read(content: Content) -> Table:
    from nptdms import TdmsFile

    with TdmsFile.open(io.BytesIO(content.data)) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        check_size(sum(map(len, channels)), 1)
        spectra = [channel for channel in channels if units.size(_x_unit(channel), "Hz")]
        if len(spectra) == len(channels):
            table = table_of_waveforms([_spectrum(channel) for channel in spectra], FREQUENCY)
        else:
            root, names = _settings(file.properties), [channel.name for channel in channels]
            for group in file.groups():
                root[group.name] = _settings(group.properties) | {
                    channel.name: _signal(channel, f"{group.name}/" * (names.count(channel.name) > 1) + channel.name)
                    for channel in group.channels()
                    if not units.size(_x_unit(channel), "Hz")
                }
            table = table_of_structure(root)
            notes = left_out([channel.name for channel in spectra], "spectra, beside signals in time")
            table = replace(table, notes=[*table.notes, *notes])
        if file.file_status.incomplete_final_segment:
            return replace(table, notes=[*table.notes, "the file is cut short, and was read up to that point."])
    return table


def _x_unit(channel: Any) -> str:
    is_frequency = str(channel.properties.get("wf_xname", "")).lower().startswith("freq")
    return str(channel.properties.get("wf_xunit_string") or "Hz" * is_frequency)


def _unit(channel: Any) -> str:
    return str(channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription", ""))


def _settings(properties: dict[str, Any]) -> dict[str, Node]:
    numbers = {name: np.array(value) for name, value in properties.items() if isinstance(value, int | float)}
    return {**{name: value for name, value in properties.items() if isinstance(value, str)}, **numbers}


def _spectrum(channel: Any) -> Waveform:
    start, step = channel.properties.get("wf_start_offset", 0.0), channel.properties["wf_increment"]
    hertz = (start + step * np.arange(len(channel))) * units.size(_x_unit(channel), "Hz")
    return Waveform(channel.name, _unit(channel), channel[:], hertz)


def _signal(channel: Any, name: str) -> Node:
    values, unit, properties = channel[:], _unit(channel), channel.properties
    if values.dtype.kind == "M" and len(values):
        values, unit = (values - values[0]) / np.timedelta64(1, "s"), "s"
    if values.dtype.kind not in "iufc" or len(values) < 2:
        return None
    fields = _settings(properties) | {"data": values, "name": name, "unit": unit}
    if (step := properties.get("wf_increment", 1)) != 1:  # LabVIEW writes 1 where it knows none
        unit_s = units.size(_x_unit(channel), "s") or 1.0
        timing = {"dt": np.array(step * unit_s), "t0": np.array(properties.get("wf_start_offset", 0.0) * unit_s)}
        return timing | fields
    return fields


READER = Reader("TDMS file", _is_tdms, _read, is_isolated=True)
