"""Marking the name in a device's Info, so that a host can tell the simulator from a real board."""

from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import SIMULATOR_MARK, TYPE_CODES, Info

_INFO = bytes([TYPE_CODES[Info]])


class NameMarker:
    """It stands outside the device, because the emulated chip runs the very image that a real one does."""

    def __init__(self) -> None:
        self._partial = b""

    def carry(self, data: bytes) -> bytes:
        """A frame comes out once it is whole."""
        *frames, self._partial = (self._partial + data).split(b"\0")
        # After COBS, a frame's second byte is its type.
        return b"".join((_marked(frame) if frame[1:2] == _INFO else frame) + b"\0" for frame in frames)


def _marked(frame: bytes) -> bytes:
    for message in FrameParser().feed(frame + b"\0"):
        if isinstance(message, Info):
            return encode(message._replace(name=(*message.name, *SIMULATOR_MARK))).strip(b"\0")
    return frame
