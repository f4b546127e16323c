"""The log: an MCAP file in the ROS 2 profile. A message's sequence number is its sample's index."""

import json
import zlib
from typing import Any, BinaryIO

from mcap.writer import Writer

from dmctrl.core.types import Array
from dmctrl.log import ros_messages as ros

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


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def document(content: dict[str, Any]) -> dict[str, str]:
    """The fields of a metadata record. MCAP gives it no CRC, and one wrong digit there could rescale a whole run."""
    text = json.dumps(content)
    return {"json": text, "crc32": checksum(text)}


class LogWriter:
    def __init__(self, stream: BinaryIO, meta: dict[str, Any]) -> None:
        self._writer = Writer(stream, enable_data_crcs=True)
        self._sensors, self._actuators, self._exciters = (
            ros.joint_states(tuple(channel["name"] for channel in meta.get(kind, ())), has_efforts=kind != "sensors")
            for kind in ("sensors", "actuators", "exciters")
        )
        self._width, self._number = len(meta["actuators"]), ros.float64s()
        self._timing = ros.float64s(("arrival_compute_solved", 3))
        self._period_ns = round(meta["period"] * 1e9)
        self._start_ns = self._newest_ns = 0
        self._underruns = -1
        self._result: dict[str, Any] = {"stop_reason": "killed"}  # stands if the loop never reports
        self._writer.start(profile="ros2")
        self._writer.add_metadata(META_RECORD, {"format": str(FORMAT), **document(meta)})
        schemas = {
            kind: self._writer.register_schema(kind, "ros2msg", text.encode()) for kind, text in ros.DEFINITIONS.items()
        }
        self._channels = {
            topic: self._writer.register_channel(topic, "cdr", schemas[kind], {"offered_qos_profiles": ""})
            for topic, kind in TOPICS.items()
        }

    def _time_ns(self, index: int) -> int:
        """The device's clock, set to the host's at arming."""
        return self._start_ns + index * self._period_ns

    def _add(self, topic: str, index: int, data: bytes) -> None:
        time_ns = self._start_ns + index * self._period_ns
        if time_ns > self._newest_ns:
            self._newest_ns = time_ns
        self._writer.add_message(self._channels[topic], time_ns, data, time_ns, index % 2**32)

    def state(self, wall_ns: int, name: str) -> None:
        time_ns = max(wall_ns, self._newest_ns)  # in lockstep the device's clock runs ahead of the wall's
        self._writer.add_message(self._channels["/state"], time_ns, ros.serialized(ros.STRING, name), wall_ns)

    def start(self, wall_ns: int, opening: Array) -> None:
        self._start_ns = wall_ns
        self._command(0, 0, opening.tolist())

    def sample(self, index: int, sensors: list[float], applied: list[float], underruns: int) -> None:
        if index > 0:  # filed under the period in which it acted
            self._add("/forces", index - 1, self._actuators(self._time_ns(index - 1), applied))
        self._add("/sensors", index, self._sensors(self._time_ns(index), sensors))
        if underruns != self._underruns:
            self._underruns = underruns
            self._add("/underruns", index, self._number(underruns))

    def excitation(self, index: int, applied: list[float]) -> None:
        if index > 0:
            self._add("/excitation", index - 1, self._exciters(self._time_ns(index - 1), applied))

    def estimates(self, index: int, values: dict[str, float]) -> None:
        message = ros.joint_states(tuple(values), has_efforts=False)
        self._add("/estimates", index, message(self._time_ns(index), [*values.values()]))

    def tick(self, index: int, timing: list[float], first: int, forces: list[list[float]]) -> None:
        self._add("/timing", index, self._timing(*timing))
        self._command(index, first, forces)

    def _command(self, index: int, first: int, forces: list[list[float]]) -> None:
        values: list[float] = []
        for period, row in enumerate(forces, first):
            values.append(period)
            values += row
        message = ros.float64s(("move", len(forces)), ("period_then_forces", 1 + self._width))
        self._add("/command", index, message(*values))

    def truth(self, index: int, energy: float, displacement: bytes, flows: list[float]) -> None:
        """`displacement` is in little-endian float32."""
        nodes = len(displacement) // 4
        self._add("/sim/energy", index, self._number(energy))
        self._add("/sim/energy_flows", index, ros.float64s(("work_dissipated_disturbances", len(flows)))(*flows))
        self._add("/sim/shape", index, ros.array_layout(ros.FLOAT32_ARRAY, nodes, ("node", nodes)) + displacement)

    def result(self, summary: dict[str, Any]) -> None:
        self._result = summary

    def flush(self) -> None:
        """End the chunk and hand it to the operating system."""
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self.flush()
        self._writer.add_metadata(RESULT_RECORD, document(self._result))
        self._writer.finish()  # type: ignore[no-untyped-call]
