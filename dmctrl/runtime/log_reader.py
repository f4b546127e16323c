"""A log as arrays. One that a crash cut short is read up to the cut."""

import json
import math
import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from mcap.records import Channel, Footer, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader

from dmctrl.errors import InputError
from dmctrl.files import open_input, write_csv
from dmctrl.runtime import ros_messages as ros
from dmctrl.runtime.hardware import Command
from dmctrl.runtime.log_writer import CUT_SHORT, FORMAT, META_RECORD, RESULT_RECORD, TOPICS
from dmctrl.types import Array, Progress, StrPath, no_progress

NOT_A_LOG = "not a dmctrl log, or cut before its first record. Give a file from 'dmctrl run --log'."
_LARGEST_RECORD_BYTES = 2**28
_READ_TOPICS = ("/sensors", "/forces", "/command", "/timing", "/sim/energy", "/sim/energy_flows", "/sim/shape")


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """One row a sample that reached the host. NaN marks what is not known."""

    t: Array  # s since sample 0
    sensors: dict[str, Array]  # m
    forces: dict[str, Array]  # N, applied from each sample to the next; the last is never known
    arrival: Array  # s since arming, on the host's clock; NaN for a sample that got no tick
    compute: Array  # s
    energy: Array | None  # J, of a simulated plant
    energy_flows: Array | None  # J since sample 0: each actuator's work, then dissipated, then disturbances
    U: Array | None  # of a simulated plant, laid out as a plan's; sample n holds step k = n + 2
    meta: dict[str, Any]  # the resolved rig, the channels, the period, the versions
    result: dict[str, Any]  # the run's summary; empty if the log is cut short
    complete: bool
    # These belong to dmctrl.
    applied: Array  # samples x actuators, in the period that each sample ended
    opening: Array  # the forces sent before arming
    commands: Mapping[int, Command]  # by the sample that each answered

    def __repr__(self) -> str:
        return f"<Log of {len(self.t)} samples>"

    def save_csv(self, path: StrPath) -> None:
        """One row a sample: t, sensor.NAME, force.NAME. The last sample only closes the row before it."""
        columns = {"t": self.t}
        columns |= {f"sensor.{name}": values for name, values in self.sensors.items()}
        columns |= {f"force.{name}": values for name, values in self.forces.items()}
        write_csv(path, {name: values[:-1] for name, values in columns.items()})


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
    """Read a log that `dmctrl run` wrote."""
    with open_input(path, "log") as stream:
        try:
            return _read(stream, progress)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (KeyError, TypeError, ValueError, struct.error):
            raise InputError(f"{path}: {NOT_A_LOG}") from None


def _read(stream: BinaryIO, progress: Progress) -> Log:
    size = max(os.fstat(stream.fileno()).st_size, 1)
    documents: dict[str, Any] = {}
    names: dict[int, str] = {}
    topics: dict[str, _Topic] = defaultdict(_Topic)
    complete = False
    for count, record in enumerate(records(stream)):
        if isinstance(record, Message) and record.channel_id in names:
            name = names[record.channel_id]
            topics[name].values.extend(ros.values_of(TOPICS[name].name, record.data))
            topics[name].indices.append(record.sequence)
            topics[name].ends.append(len(topics[name].values))
        elif isinstance(record, Channel) and record.topic in _READ_TOPICS and META_RECORD in documents:
            names[record.id] = record.topic
        elif isinstance(record, Metadata) and record.name in (META_RECORD, RESULT_RECORD):
            check_format(record)
            documents[record.name] = json.loads(record.metadata["json"])
        complete = isinstance(record, Footer)
        if count % 4096 == 0:
            progress(stream.tell() / size)

    meta = documents[META_RECORD]
    samples = np.unique(topics["/sensors"].indices)

    def by_name(topic: str, channels: list[dict[str, Any]]) -> dict[str, Array]:
        columns = topics[topic].at(samples, len(channels)).T
        return {channel["name"]: values for channel, values in zip(channels, columns, strict=True)}

    timing = topics["/timing"].at(samples, 3)
    simulated, nodes = "/sim/energy" in topics, [len(meta[key]) for key in ("x", "y", "coordinates") if key in meta]
    commands = _Commands(topics["/command"], len(meta["actuators"]))
    applied = topics["/forces"].at(samples - 1, len(meta["actuators"]))
    applied[samples == 0] = 0
    return Log(
        t=np.round(samples * meta["period"], 12),
        sensors=by_name("/sensors", meta["sensors"]),
        forces=by_name("/forces", meta["actuators"]),
        arrival=timing[:, 0],
        compute=timing[:, 1],
        energy=topics["/sim/energy"].at(samples, 1)[:, 0] if simulated else None,
        energy_flows=topics["/sim/energy_flows"].at(samples, len(meta["actuators"]) + 2) if simulated else None,
        U=topics["/sim/shape"].at(samples, math.prod(nodes)).reshape(-1, *nodes) if simulated else None,
        meta=meta,
        result=documents.get(RESULT_RECORD, {}),
        complete=complete and documents.get(RESULT_RECORD, {}).get("stop_reason") != CUT_SHORT,
        applied=applied,
        opening=commands.opening,
        commands=commands,
    )


def cut_warnings(log: Log, name: object) -> list[str]:
    return [] if log.complete else [f"{name} is cut short or damaged, and was read up to that point."]


def check_format(record: Metadata) -> None:
    version = record.metadata.get("format", "0")
    if record.name == META_RECORD and not (version.isdecimal() and float(version) <= FORMAT):
        raise InputError(f"it has format {version}, and this dmctrl reads up to {FORMAT}. Upgrade dmctrl.")


def records(stream: BinaryIO) -> Iterator[McapRecord]:
    """Every record up to the end, or up to the first that is damaged."""
    try:
        yield from StreamReader(stream, validate_crcs=True, record_size_limit=_LARGEST_RECORD_BYTES).records
    except Exception:  # the reader and its decompressors share no base class for a damaged file
        return
