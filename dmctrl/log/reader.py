"""A log as arrays. One that a crash cut short is read up to the cut."""

import math
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from mcap.records import Channel, Message
from rosbags.serde import SerdeError

from dmctrl.control.controller import Command
from dmctrl.core.csv_output import write_csv
from dmctrl.core.errors import InputError, log_warnings
from dmctrl.core.files import Writer, naming, open_input
from dmctrl.core.types import Array, Progress, StrPath, no_progress
from dmctrl.log import ros_messages as ros
from dmctrl.log.records import LogRecords
from dmctrl.log.writer import CUT_SHORT, TOPICS
from dmctrl.tables.universal import TIME_RESPONSE, Function, write_functions

EXPORT = Writer("export")
_READ_TOPICS = TOPICS.keys() - {"/state", "/underruns"}


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A recorded run, from `load_log`. Each array has one row for each of the N samples that reached the host.

    NaN marks what is not known. Values are in their channel's unit, by default metres and newtons.

    - `t` (N): seconds since sample 0, on the device's clock.
    - `sensors`: by name, each one's N readings.
    - `forces`: by name, what the device applied from each sample to the next, at each actuator and then at each
      driven load. The last is never known.
    - `estimates`: by name, the N values of each parameter that the controller adapted to.
    - `arrival`, `compute` (N): when each tick began, in seconds since arming on the host's clock, and how long it took.
    - `energy` (N): the simulated plant's (J). None for a real rig, as are the next two.
    - `energy_flows` (N x (actuators + 2)): in J since sample 0, each actuator's work, what damping took, and what
      disturbances added.
    - `U`: the simulated plant's displacement: N x L on a line, N x L x M on a rectangle, or a linkage's N x
      coordinates. With one step a period, sample n holds a plan's step k = n + 2.
    - `actions`: what was changed during the run, from the console or ROS 2: pairs of the time (s) and a sentence.
    - `meta`: the resolved `rig`, the `sensors` and `actuators` with their units, the `period` (s) and the `versions`.
    - `result`: the run's summary, with its `stop_reason` and counts. Empty if the log was cut before it.
    - `complete`: False if the log is cut short or damaged, or was recovered from one that lacked data.
    """

    t: Array
    sensors: dict[str, Array]
    forces: dict[str, Array]
    estimates: dict[str, Array]
    arrival: Array
    compute: Array
    energy: Array | None
    energy_flows: Array | None
    U: Array | None
    actions: list[tuple[float, str]]
    meta: dict[str, Any]
    result: dict[str, Any]
    complete: bool
    # These belong to dmctrl.
    applied: Array  # samples x actuators, in the period that each sample ended
    opening: Array  # the forces sent before arming
    commands: Mapping[int, Command]  # by the sample that each answered

    def __repr__(self) -> str:
        return f"<Log of {len(self.t)} samples>"

    def save_csv(self, path: StrPath) -> None:
        """Write the columns t (s), sensor.NAME and force.NAME, in N - 1 rows: the last sample only closes a row."""
        write_csv(path, export_columns(self), EXPORT)

    def save_uff(self, path: StrPath) -> None:
        """Write the same columns as a universal file, each as a dataset 58 without the samples that it lacks."""
        (_, t), *columns = export_columns(self).items()
        functions = [
            Function(TIME_RESPONSE, name, t[np.isfinite(values)], values[np.isfinite(values)], unit, node)
            for node, ((name, values), unit) in enumerate(zip(columns, export_units(self)[1:], strict=True), 1)
        ]
        write_functions(path, functions, EXPORT)


def export_units(log: Log) -> list[str]:
    return ["s", *(keys["unit"] for kind in ("sensors", "actuators", "exciters") for keys in log.meta.get(kind, []))]


def export_columns(log: Log) -> dict[str, Array]:
    columns = {"t": log.t} | {f"sensor.{name}": values for name, values in log.sensors.items()}
    columns |= {f"force.{name}": values for name, values in log.forces.items()}
    return {name: values[:-1] for name, values in columns.items()}


class _Topic:
    def __init__(self) -> None:
        self.indices, self.ends, self.values = array("q"), array("q"), array("d")

    def at(self, samples: np.ndarray, width: int) -> Array:
        """One row for each of the sorted indices `samples`."""
        table = np.full((len(samples), width), np.nan)
        wanted = np.isin(self.indices, samples)
        rows = np.reshape(self.values, (len(self.indices), width))
        table[np.searchsorted(samples, np.array(self.indices)[wanted])] = rows[wanted]
        return table

    def held(self, samples: np.ndarray, width: int) -> Array:
        """Likewise, where a row stands until the next."""
        rows = np.vstack([np.full(width, np.nan), np.reshape(self.values, (len(self.indices), width))])
        return rows[np.searchsorted(self.indices, samples, "right")]


class _Commands(Mapping[int, Command]):
    """Cut from the topic's values on demand. Its first message is the opening."""

    def __init__(self, topic: _Topic, actuators: int) -> None:
        self._indices, self._ends = np.array(topic.indices)[1:], np.array(topic.ends) // (1 + actuators)
        self._rows = np.frombuffer(topic.values).reshape(-1, 1 + actuators)
        self.opening = self._rows[: self._ends[0] if len(self._ends) else 0, 1:]

    def __getitem__(self, index: int) -> Command:
        place = int(np.searchsorted(self._indices, index))
        if place == len(self) or self._indices[place] != index:
            raise KeyError(index)
        rows = self._rows[self._ends[place] : self._ends[place + 1]]
        return Command(int(rows[0, 0]), rows[:, 1:])

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices.tolist())

    def __len__(self) -> int:
        return len(self._indices)


def load_log(path: StrPath, *, progress: Progress = no_progress) -> Log:
    """Read a log that `run` wrote, or is still writing.

    One that is cut short or damaged is read up to that point: its `complete` is False, and the logger "dmctrl" warns.
    Raises InputError if the file cannot be opened, is no dmctrl log, or has a newer format.
    """
    log = read_log(path, progress=progress)
    log_warnings(*cut_warnings(log, path))
    return log


def read_log(path: StrPath, *, progress: Progress = no_progress) -> Log:
    """As `load_log`, for a caller that tells the `cut_warnings` itself."""
    with open_input(path, "log") as stream, naming(path):
        try:
            return _read(LogRecords(stream, progress))
        except (LookupError, TypeError, ValueError, struct.error, SerdeError):
            fix = "Give the file as 'dmctrl run --log' wrote it."
            raise InputError(f"its messages do not fit the rig that it describes. {fix}") from None


def _read(records: LogRecords) -> Log:
    names: dict[int, str] = {}
    topics: dict[str, _Topic] = defaultdict(_Topic)
    actions: list[tuple[int, str]] = []
    for record in records:
        if isinstance(record, Message) and names.get(record.channel_id) == "/actions":
            actions.append((record.sequence, ros.text_of(record.data)))
        elif isinstance(record, Message) and record.channel_id in names:
            name = names[record.channel_id]
            topics[name].values.frombytes(ros.values_of(TOPICS[name], record.data).tobytes())
            topics[name].indices.append(record.sequence)
            topics[name].ends.append(len(topics[name].values))
        elif isinstance(record, Channel) and record.topic in _READ_TOPICS:
            names[record.id] = record.topic

    meta = records.meta
    samples = np.unique(topics["/sensors"].indices)

    def by_name(topic: str, channels: list[dict[str, Any]]) -> dict[str, Array]:
        columns = topics[topic].at(samples, len(channels)).T
        return {channel["name"]: values for channel, values in zip(channels, columns, strict=True)}

    timing, adapted = topics["/timing"].at(samples, 3), meta.get("estimates", [])
    simulated, nodes = "/sim/energy" in topics, [len(meta[key]) for key in ("x", "y", "coordinates") if key in meta]
    commands = _Commands(topics["/command"], len(meta["actuators"]))
    applied = topics["/forces"].at(samples - 1, len(meta["actuators"]))
    applied[samples == 0] = 0
    return Log(
        t=np.round(samples * meta["period"], 12),
        sensors=by_name("/sensors", meta["sensors"]),
        forces=by_name("/forces", meta["actuators"]) | by_name("/excitation", meta.get("exciters", [])),
        estimates=dict(zip(adapted, topics["/estimates"].held(samples, len(adapted)).T, strict=True)),
        arrival=timing[:, 0],
        compute=timing[:, 1],
        energy=topics["/sim/energy"].at(samples, 1)[:, 0] if simulated else None,
        energy_flows=topics["/sim/energy_flows"].at(samples, len(meta["actuators"]) + 2) if simulated else None,
        U=topics["/sim/shape"].at(samples, math.prod(nodes)).reshape(-1, *nodes) if simulated else None,
        actions=[(round(index * meta["period"], 12), text) for index, text in actions],
        meta=meta,
        result=records.result,
        complete=records.is_whole and records.result.get("stop_reason") != CUT_SHORT,
        applied=applied,
        opening=commands.opening,
        commands=commands,
    )


def cut_warnings(log: Log, name: object) -> list[str]:
    warnings = [] if log.complete else [f"{name} is cut short or damaged, and was read up to that point."]
    if dropped := log.result.get("log_dropped"):
        warnings.append(f"{name} lacks {dropped} records, because the disk could not keep up with the run.")
    return warnings
