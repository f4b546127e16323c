"""The few standard ROS 2 messages of a log, in little-endian CDR.

A topic's messages differ only in their numbers. So rosbags lays one out, and each sample's numbers are written into
that, which is many times as quick as serialising them all.
"""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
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


@lru_cache
def joint_states(names: tuple[str, ...], has_efforts: bool) -> Callable[[int, Sequence[float]], bytes]:
    """From a stamp (ns), and a position or an effort for each name, to the message."""
    types, count = _store().types, len(names)
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "")
    blank = serialized(
        JOINT_STATE, header, list(names), *map(np.zeros, (0, 0, count) if has_efforts else (count, 0, 0))
    )
    after = 0 if has_efforts else 8  # two empty sequences follow the positions
    start, middle = blank[:4], blank[12 : len(blank) - after - 8 * count]  # the stamp lies between them
    pack = struct.Struct(f"<4sII{len(middle)}s{count}d{after}x").pack
    return lambda stamp_ns, values: pack(start, stamp_ns // 10**9, stamp_ns % 10**9, middle, *values)


@lru_cache
def float64s(*dimensions: tuple[str, int]) -> Callable[..., bytes]:
    """From the values to the message: an array with each axis's label and size, outermost first, or else one number."""
    count = math.prod(size for _, size in dimensions)
    start = array_layout(FLOAT64_ARRAY, count, *dimensions) if dimensions else serialized(FLOAT64, 0.0)[:-8]
    return partial(struct.Struct(f"<{len(start)}s{count}d").pack, start)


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
