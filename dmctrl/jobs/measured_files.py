"""A measured file or a log, as a table or a recording."""

from dataclasses import replace
from typing import Any

import numpy as np

from dmctrl.control.compensator import Compensator
from dmctrl.control.laws.law import is_feedback
from dmctrl.control.registry import CONTROLLERS
from dmctrl.core.errors import InputError
from dmctrl.core.files import naming, starts_as_log
from dmctrl.core.types import StrPath
from dmctrl.identify.recording import Recording
from dmctrl.identify.response import frequency_column
from dmctrl.identify.roles import Choices, recording_of
from dmctrl.log.reader import Log, cut_warnings, export_columns, export_units, read_log
from dmctrl.rigfile.rig import Rig
from dmctrl.tables.columns import CHANNEL_PREFIXES, Table
from dmctrl.tables.table import read_table


def load_recording(source: Log | StrPath, rig: Rig | None = None, **options: Any) -> Recording:
    """The signals of a measured file or a log, evenly sampled. The options are the fields of `Choices`."""
    choices = Choices(**options)
    table, warnings = table_to_identify(source, rig)
    with naming(place_of(source)):
        if choices.time is None and choices.rate_hz is None and frequency_column(table) is not None:
            raise InputError("this is a frequency response. Give signals against time, or name the time with --time.")
        recording = recording_of(table, choices)
    return replace(recording, warnings=(*warnings, *recording.warnings))


def place_of(source: Log | StrPath) -> object:
    """For messages."""
    return "the log" if isinstance(source, Log) else source


def opened(source: Log | StrPath) -> Log | StrPath:
    """A log's path as the log. Anything else stays as it is."""
    return read_log(source) if not isinstance(source, Log) and starts_as_log(source, "measured file") else source


def is_export(table: Table) -> bool:
    """Whether it has a log's columns."""
    names = table.headings or table.names
    return all(name.startswith(CHANNEL_PREFIXES) for name in names["t" in names[:1] :])


def _channels(table: Table, rig: Rig | None) -> dict[str, str]:
    """The headings that are channels' names, each with its unit: a rig's, or else those of an exported log."""
    if rig is None:
        return {name: "" for name in table.headings if name != "t"} if is_export(table) else {}
    units = {f"sensor.{name}": sensor.unit for name, sensor in rig.sensors.items()}
    units |= {f"force.{name}": actuator.unit for name, actuator in rig.actuators.items()}
    return units | {f"force.{name}": load.unit for name, load in rig.plant.exciters.items()}


def table_of(source: Log | StrPath, rig: Rig | None = None) -> tuple[Table, list[str]]:
    """Also any warnings. A log has the columns of its export."""
    if not isinstance(source := opened(source), Log):
        table = read_table(source)
        return table.with_channels(_channels(table, rig)), list(table.notes)
    columns = export_columns(source)
    table = Table(list(columns), export_units(source), np.column_stack(list(columns.values())))
    return table, cut_warnings(source, "the log")


def table_to_identify(source: Log | StrPath, rig: Rig | None = None) -> tuple[Table, list[str]]:
    table, warnings = table_of(source := opened(source), rig)
    feedback = (*filter(is_feedback, CONTROLLERS), f"{Compensator.__module__}:Compensator")
    if isinstance(source, Log) and source.meta["controller"] in feedback:
        warnings.append("the run was under feedback, which biases the damping. Record one without feedback.")
    return table, warnings
