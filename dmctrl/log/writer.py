"""The log: an MCAP file in the ROS 2 profile. A message's sequence number is its sample's index."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np

from dmctrl.core.types import Array
from dmctrl.log import ros_messages as ros
from dmctrl.log.container import Container, Integers

FORMAT = 1
META_RECORD, RESULT_RECORD = "dmctrl", "dmctrl.result"
CUT_SHORT = "cut short"  # the stop reason of a recovered log
TOPICS = {
    "/state": ros.STRING,
    "/sensors": ros.JOINT_STATE,
    "/forces": ros.JOINT_STATE,
    "/excitation": ros.JOINT_STATE,
    "/underruns": ros.FLOAT64,
    "/command": ros.FLOAT64_ARRAY,
    "/estimates": ros.JOINT_STATE,
    "/timing": ros.FLOAT64_ARRAY,
    "/sim/energy": ros.FLOAT64,
    "/sim/energy_flows": ros.FLOAT64_ARRAY,
    "/sim/shape": ros.FLOAT32_ARRAY,
}
_EFFORTS = "/forces", "/excitation"
_LABELS = {"/timing": "arrival_compute_solved", "/sim/energy_flows": "work_dissipated_disturbances"}


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def document(content: dict[str, Any]) -> dict[str, str]:
    """The fields of a metadata record. MCAP gives it no CRC, and one wrong digit there could rescale a whole run."""
    text = json.dumps(content)
    return {"json": text, "crc32": checksum(text)}


class LogWriter:
    """It keeps each topic's samples until a `flush`, and then encodes them together."""

    def __init__(self, stream: BinaryIO, meta: dict[str, Any]) -> None:
        self._names = {
            topic: tuple(channel["name"] for channel in meta.get(kind, ()))
            for topic, kind in (("/sensors", "sensors"), ("/forces", "actuators"), ("/excitation", "exciters"))
        }
        self._period_ns = round(meta["period"] * 1e9)
        self._start_ns = self._newest_ns = 0
        self._underruns = -1
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)  # by topic; each starts with its index
        self._result: dict[str, Any] = {"stop_reason": "killed"}  # stands if the loop never reports
        self._file = file = Container(stream, "ros2")
        file.add_metadata(META_RECORD, {"format": str(FORMAT), **document(meta)})
        schemas = {kind: file.add_schema(kind, "ros2msg", text.encode()) for kind, text in ros.DEFINITIONS.items()}
        self._channels = {
            topic: file.add_channel(topic, "cdr", schemas[kind], {"offered_qos_profiles": ""})
            for topic, kind in TOPICS.items()
        }

    def state(self, wall_ns: int, name: str) -> None:
        self._encode()
        time_ns = max(wall_ns, self._newest_ns)  # in lockstep the device's clock runs ahead of the wall's
        message = ros.serialized(ros.STRING, name)
        self._file.add_messages(self._channels["/state"], np.zeros(1, np.int64), np.array([time_ns]), [message])

    def start(self, wall_ns: int, opening: Array) -> None:
        self._start_ns = wall_ns
        self._rows["/command"].append((0, 0, opening))

    def sample(self, index: int, sensors: list[float], applied: list[float], underruns: int) -> None:
        if index > 0:  # filed under the period in which it acted
            self._rows["/forces"].append((index - 1, applied))
        self._rows["/sensors"].append((index, sensors))
        if underruns != self._underruns:
            self._underruns = underruns
            self._rows["/underruns"].append((index, underruns))

    def excitation(self, index: int, applied: list[float]) -> None:
        if index > 0:
            self._rows["/excitation"].append((index - 1, applied))

    def estimates(self, index: int, values: dict[str, float]) -> None:
        self._names["/estimates"] = tuple(values)
        self._rows["/estimates"].append((index, [*values.values()]))

    def tick(self, index: int, timing: list[float], first: int, forces: list[list[float]]) -> None:
        self._rows["/timing"].append((index, timing))
        self._rows["/command"].append((index, first, forces))

    def truth(self, index: int, energy: float, displacement: bytes, flows: list[float]) -> None:
        """`displacement` is in little-endian float32."""
        self._rows["/sim/energy"].append((index, energy))
        self._rows["/sim/energy_flows"].append((index, flows))
        self._rows["/sim/shape"].append((index, displacement))

    def result(self, summary: dict[str, Any]) -> None:
        self._result = summary

    def _encode(self, between: Callable[[], None] = lambda: None) -> None:
        topics, self._rows = self._rows, defaultdict(list)
        for topic, rows in topics.items():
            alike = (list(run) for _, run in groupby(rows, lambda row: len(row[2]))) if topic == "/command" else [rows]
            for run in alike:
                indices, *columns = zip(*run, strict=True)
                # The device's clock, set to the host's at arming.
                times_ns = self._start_ns + self._period_ns * (sequences := np.array(indices, np.int64))
                self._newest_ns = max(self._newest_ns, int(times_ns.max()))
                self._file.add_messages(
                    self._channels[topic], sequences, times_ns, self._parts(topic, times_ns, *columns)
                )
                between()

    def _parts(self, topic: str, times_ns: Integers, values: tuple[Any, ...], *more: tuple[Any, ...]) -> ros.Parts:
        kind = TOPICS[topic]
        if kind == ros.JOINT_STATE:
            return ros.joint_states(times_ns, self._names[topic], np.array(values), topic in _EFFORTS)
        if kind == ros.FLOAT64:
            return ros.numbers(np.array(values))
        if kind == ros.FLOAT32_ARRAY:
            return ros.arrays(kind, np.frombuffer(b"".join(values), "<f4").reshape(len(values), -1), "node")
        if topic != "/command":
            return ros.arrays(kind, np.array(values), _LABELS[topic])
        forces = np.reshape(more[0], (len(values), len(more[0][0]), len(self._names["/forces"])))
        periods = np.add.outer(values, np.arange(forces.shape[1]))
        return ros.arrays(kind, np.dstack([periods, forces]), "move", "period_then_forces")

    def flush(self, between: Callable[[], None] = lambda: None) -> None:
        """End the chunk and hand it to the operating system. `between` is called between the pieces of that work."""
        self._encode(between)
        self._file.flush()

    def finish(self) -> None:
        self.flush()
        self._file.add_metadata(RESULT_RECORD, document(self._result))
        self._file.finish()
