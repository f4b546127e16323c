"""The few standard ROS 2 messages of a log: their definitions, and their little-endian CDR encoding."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

_HEADER = b"\x00\x01\x00\x00"  # CDR, little-endian. Alignment counts from the byte after it.


class MessageType(NamedTuple):
    name: str
    definition: str


def _definition(fields: str, **dependencies: str) -> str:
    parts = [f"MSG: {name.replace('__', '/')}\n{text}\n" for name, text in dependencies.items()]
    return ("=" * 80 + "\n").join([fields + "\n", *parts])


def _multi_array(element: str) -> MessageType:
    definition = _definition(
        f"std_msgs/MultiArrayLayout layout\n{element}[] data",
        std_msgs__MultiArrayLayout="std_msgs/MultiArrayDimension[] dim\nuint32 data_offset",
        std_msgs__MultiArrayDimension="string label\nuint32 size\nuint32 stride",
    )
    return MessageType(f"std_msgs/msg/{element.capitalize()}MultiArray", definition)


STRING = MessageType("std_msgs/msg/String", _definition("string data"))
FLOAT64 = MessageType("std_msgs/msg/Float64", _definition("float64 data"))
FLOAT64_ARRAY, FLOAT32_ARRAY = _multi_array("float64"), _multi_array("float32")
JOINT_STATE = MessageType(
    "sensor_msgs/msg/JointState",
    _definition(
        "std_msgs/Header header\nstring[] name\nfloat64[] position\nfloat64[] velocity\nfloat64[] effort",
        std_msgs__Header="builtin_interfaces/Time stamp\nstring frame_id",
        builtin_interfaces__Time="int32 sec\nuint32 nanosec",
    ),
)


class _Encoder:
    def __init__(self) -> None:
        self._data = bytearray()

    def numbers(self, code: str, *values: float) -> None:
        if values:
            self._data += bytes(-len(self._data) % struct.calcsize(code))
            self._data += struct.pack(f"<{len(values)}{code}", *values)

    def sequence(self, code: str, length: int) -> None:
        """Of zeros."""
        self.numbers("I", length)
        self.numbers(code, *[0] * length)

    def string(self, text: str) -> None:
        encoded = text.encode() + b"\0"
        self.numbers("I", len(encoded))
        self._data += encoded

    def finish(self) -> bytes:
        return _HEADER + self._data


class _Decoder:
    """Raises struct.error on a message that is too short."""

    def __init__(self, message: bytes) -> None:
        self._data, self._at = message[len(_HEADER) :], 0

    def numbers(self, code: str, count: int) -> tuple[float, ...]:
        if count == 0:
            return ()
        size = struct.calcsize(code)
        start = self._at + -self._at % size
        self._at = start + count * size
        return struct.unpack_from(f"<{count}{code}", self._data, start)

    def count(self) -> int:
        return int(self.numbers("I", 1)[0])

    def skip_string(self) -> None:
        length = self.count()
        self._at += length


def string(text: str) -> bytes:
    encoder = _Encoder()
    encoder.string(text)
    return encoder.finish()


def float64(value: float) -> bytes:
    return _HEADER + struct.pack("<d", value)


def joint_state(
    stamp_ns: int, names: tuple[str, ...], position: Sequence[float] = (), effort: Sequence[float] = ()
) -> bytes:
    """With a position for each name, or else an effort."""
    message = bytearray(_blank_joint_state(names, len(position), len(effort)))
    struct.pack_into("<II", message, len(_HEADER), *divmod(stamp_ns, 10**9))
    values, after = (effort, 0) if effort else (position, 8)  # two empty sequences follow a position
    struct.pack_into(f"<{len(values)}d", message, len(message) - after - 8 * len(values), *values)
    return bytes(message)


@lru_cache
def _blank_joint_state(names: tuple[str, ...], positions: int, efforts: int) -> bytes:
    encoder = _Encoder()
    encoder.numbers("I", 0, 0)
    encoder.string("")
    encoder.numbers("I", len(names))
    for name in names:
        encoder.string(name)
    for length in (positions, 0, efforts):
        encoder.sequence("d", length)
    return encoder.finish()


def multi_array(code: str, values: Sequence[float], **dimensions: int) -> bytes:
    """`code` is "d" or "f"; `dimensions` gives each axis's label and size, outermost first."""
    return array_layout(code, len(values), *dimensions.items()) + struct.pack(f"<{len(values)}{code}", *values)


@lru_cache
def array_layout(code: str, length: int, *dimensions: tuple[str, int]) -> bytes:
    """A `multi_array` up to its values."""
    encoder = _Encoder()
    encoder.numbers("I", len(dimensions))
    stride = length
    for label, size in dimensions:
        encoder.string(label)
        encoder.numbers("I", size, stride)
        stride //= max(size, 1)
    encoder.numbers("I", 0)
    encoder.sequence(code, length)
    return encoder.finish()[: -length * struct.calcsize(code) or None]


def values_of(type_name: str, message: bytes) -> tuple[float, ...]:
    """The numbers that a message of any numeric type above carries."""
    decoder = _Decoder(message)
    if type_name == FLOAT64.name:
        return decoder.numbers("d", 1)
    if type_name == JOINT_STATE.name:
        decoder.numbers("I", 2)
        decoder.skip_string()
        for _ in range(decoder.count()):
            decoder.skip_string()
        return sum((decoder.numbers("d", decoder.count()) for _ in range(3)), ())
    for _ in range(decoder.count()):
        decoder.skip_string()
        decoder.numbers("I", 2)
    decoder.count()
    return decoder.numbers("f" if type_name == FLOAT32_ARRAY.name else "d", decoder.count())
