"""The few standard ROS 2 messages of a log, in little-endian CDR.

A topic's messages differ only in their numbers. So rosbags lays one out, and each sample's numbers are written into
that, which is three times as quick as serialising them all.
"""

import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from dmctrl.core.types import Array

STRING, FLOAT64, JOINT_STATE = "std_msgs/msg/String", "std_msgs/msg/Float64", "sensor_msgs/msg/JointState"
FLOAT64_ARRAY, FLOAT32_ARRAY = "std_msgs/msg/Float64MultiArray", "std_msgs/msg/Float32MultiArray"
_USES = "=" * 80 + "\nMSG: "
_LAYOUT = (
    f"{_USES}std_msgs/MultiArrayLayout\nstd_msgs/MultiArrayDimension[] dim\nuint32 data_offset\n"
    f"{_USES}std_msgs/MultiArrayDimension\nstring label\nuint32 size\nuint32 stride\n"
)
# rosbags has these too, but its store of all the standard types would double the time that the recorder takes to start.
DEFINITIONS = {
    STRING: "string data\n",
    JOINT_STATE: "std_msgs/Header header\nstring[] name\nfloat64[] position\nfloat64[] velocity\nfloat64[] effort\n"
    f"{_USES}std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id\n"
    f"{_USES}builtin_interfaces/Time\nint32 sec\nuint32 nanosec\n",
    FLOAT64: "float64 data\n",
    FLOAT64_ARRAY: f"std_msgs/MultiArrayLayout layout\nfloat64[] data\n{_LAYOUT}",
    FLOAT32_ARRAY: f"std_msgs/MultiArrayLayout layout\nfloat32[] data\n{_LAYOUT}",
}


@cache
def _store() -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore  # a run does not wait for this

    store, types = get_typestore(Stores.EMPTY), dict[str, Any]()
    for name, definition in DEFINITIONS.items():
        types |= get_types_from_msg(definition, name)
    store.register(types)
    return store


def serialized(kind: str, *fields: object) -> bytes:
    return bytes(_store().serialize_cdr(_store().types[kind](*fields), kind, little_endian=True))


def joint_state(
    stamp_ns: int, names: tuple[str, ...], position: Sequence[float] = (), effort: Sequence[float] = ()
) -> bytes:
    """With a position for each name, or else an effort."""
    message = bytearray(_blank_joint_state(names, len(position), len(effort)))
    struct.pack_into("<II", message, 4, *divmod(stamp_ns, 10**9))  # after CDR's own header
    values, after = (effort, 0) if effort else (position, 8)  # two empty sequences follow a position
    struct.pack_into(f"<{len(values)}d", message, len(message) - after - 8 * len(values), *values)
    return bytes(message)


@lru_cache
def _blank_joint_state(names: tuple[str, ...], positions: int, efforts: int) -> bytes:
    types = _store().types
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "")
    return serialized(JOINT_STATE, header, list(names), *map(np.zeros, (positions, 0, efforts)))


def float64_array(values: Sequence[float], **dimensions: int) -> bytes:
    """`dimensions` gives each axis's label and size, outermost first."""
    return array_layout(FLOAT64_ARRAY, len(values), *dimensions.items()) + struct.pack(f"<{len(values)}d", *values)


@lru_cache
def array_layout(kind: str, length: int, *dimensions: tuple[str, int]) -> bytes:
    """An array's message up to its values."""
    types, axes, stride = _store().types, [], length
    for label, size in dimensions:
        axes.append(types["std_msgs/msg/MultiArrayDimension"](label, size, stride))
        stride //= max(size, 1)
    values = np.zeros(length, "f4" if kind == FLOAT32_ARRAY else "f8")
    return serialized(kind, types["std_msgs/msg/MultiArrayLayout"](axes, 0), values)[: -values.nbytes or None]


def values_of(kind: str, data: bytes) -> Array:
    """The numbers that a message of any numeric type above carries."""
    store = _store()
    definition = store.get_msgdef(kind)
    message, _ = definition.deserialize_cdr_le(data[4:], 0, definition.cls, store)
    if kind == JOINT_STATE:
        return message.effort if len(message.effort) else message.position
    return np.asarray(message.data, float)
