"""Messages to bytes and back.

A frame is 0x00, COBS(type, fields, CRC), 0x00. The leading zero cuts it off from any junk before it. The CRC is
CRC-16/IBM-3740, also known as CCITT-FALSE (polynomial 0x1021, initial value 0xFFFF), over type and fields.
"""

import struct
from binascii import crc_hqx
from typing import Any, get_type_hints

from cobs import cobs

from dmctrl_bridge.protocol import MAX_BODY, TYPE_CODES, Message

BITS_PER_BYTE = 10  # 8N1
_CRC = struct.Struct("<H")
_FRAMING_BYTES = 3  # two delimiters, and the one byte that COBS adds to a body of up to 254


def field_codes(kind: type) -> dict[str, str]:
    """Each field's `struct` code, after a star if it takes the rest of the frame."""
    return {name: hint.__metadata__[0] for name, hint in get_type_hints(kind, include_extras=True).items()}


class _Layout:
    def __init__(self, kind: type[Message]) -> None:
        codes = list(field_codes(kind).values())
        self.kind: Any = kind
        self.tail = codes.pop()[1] if codes[-1].startswith("*") else None
        self.head = struct.Struct("<B" + "".join(codes))
        self.item_size = struct.calcsize(self.tail) if self.tail else 0

    def pack(self, message: Any) -> bytes:
        if self.tail is None:
            return self.head.pack(TYPE_CODES[self.kind], *message)
        *fields, items = message
        return self.head.pack(TYPE_CODES[self.kind], *fields) + struct.pack(f"<{len(items)}{self.tail}", *items)

    def unpack(self, data: bytes) -> Message:
        if self.tail is None:
            return self.kind(*self.head.unpack(data)[1:])
        rest = data[self.head.size :]
        items = struct.unpack(f"<{len(rest) // self.item_size}{self.tail}", rest)
        return self.kind(*self.head.unpack_from(data)[1:], items)


_LAYOUTS = {code: _Layout(kind) for kind, code in TYPE_CODES.items()}


def encode(message: Message) -> bytes:
    data = _LAYOUTS[TYPE_CODES[type(message)]].pack(message)
    if len(data) + _CRC.size > MAX_BODY:
        raise ValueError(f"a {type(message).__name__} of {len(data)} bytes does not fit a frame")
    return b"\0" + cobs.encode(data + _CRC.pack(crc_hqx(data, 0xFFFF))) + b"\0"


def frame_size(kind: type[Message], items: int) -> int:
    """Bytes on the wire, with `items` values in the message's last field."""
    layout = _LAYOUTS[TYPE_CODES[kind]]
    return layout.head.size + items * layout.item_size + _CRC.size + _FRAMING_BYTES


MAX_FRAME = MAX_BODY + _FRAMING_BYTES


class FrameParser:
    """Takes the line's bytes in any pieces. What is not a whole, valid frame is dropped and counted."""

    def __init__(self) -> None:
        self._partial = b""
        self.bad_frames = 0

    @property
    def is_within_a_frame(self) -> bool:
        return bool(self._partial)

    def feed(self, data: bytes) -> list[Message]:
        *frames, rest = (self._partial + data).split(b"\0")
        self._partial = rest[:MAX_FRAME]  # enough to see that it is too long
        messages = [_decode(frame) for frame in frames if frame]
        self.bad_frames += messages.count(None)
        return [message for message in messages if message is not None]


def _decode(frame: bytes) -> Message | None:
    if len(frame) > MAX_BODY + 1:
        return None
    try:
        body = cobs.decode(frame)
        data = body[: -_CRC.size]
        if _CRC.unpack(body[-_CRC.size :])[0] != crc_hqx(data, 0xFFFF):
            return None
        return _LAYOUTS[data[0]].unpack(data)
    except (cobs.DecodeError, struct.error, LookupError):
        return None
