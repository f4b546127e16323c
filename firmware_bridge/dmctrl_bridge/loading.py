"""Asking a configured device what it can run, and loading a controller into it."""

import struct
import zlib

from dmctrl.control.on_board.capacity import Capacity
from dmctrl.core.errors import InputError
from dmctrl_bridge.frames import MAX_FRAME, field_codes, frame_size
from dmctrl_bridge.handshake import ask_abilities, request
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import Arithmetic, ControlAbilities, Engage, Load, Loaded, Result

PIECE_BYTES = MAX_FRAME - frame_size(Load, 0)
_CONTROL = struct.Struct("<" + "".join(field_codes(ControlAbilities).values()))


def announcement(capacity: Capacity | None) -> tuple[int, ...]:
    """The last field of a device's Abilities."""
    return tuple(_CONTROL.pack(Arithmetic[capacity.arithmetic.upper()], *capacity[1:])) if capacity else ()


def ask_capacity(port: Port, session: int) -> Capacity:
    later = bytes(ask_abilities(port, session).later)
    if len(later) < _CONTROL.size or later[0] not in list(Arithmetic):
        raise InputError(
            f"the device on {port.name} cannot run a controller itself. If it is an Uno, a Nano or an STM32F405, give "
            "it this release's firmware: see 'dmctrl firmware --help'. Otherwise drop --on-board."
        )
    arithmetic, *figures = _CONTROL.unpack_from(later)
    return Capacity(Arithmetic(arithmetic).name.lower(), *figures)


def load_design(port: Port, session: int, design: bytes) -> None:
    """It leaves the device engaged. Each piece waits for its answer, so that a small board's queue holds it."""
    held = 0
    while held < len(design):
        held = _send_piece(port, Load(session, held, tuple(design[held : held + PIECE_BYTES])))
    result = request(port, Engage(session, len(design), zlib.crc32(design)))
    if result != Result.OK:
        causes: dict[int | None, str] = {
            None: "stopped answering. Check the cable.",
            Result.NOT_LOADED: "holds a controller with a wrong checksum. Check the cable, and run again.",
        }
        cause = causes.get(result, f"refused the controller (code {result}). Give it this release's firmware.")
        raise InputError(f"the device on {port.name} {cause}")


def _send_piece(port: Port, piece: Load) -> int:
    """How many bytes the device then holds."""
    if loaded := port.ask(piece, Loaded, lambda answer: answer.session == piece.session and answer.held > piece.offset):
        return loaded.held
    raise InputError(f"the device on {port.name} stopped taking the controller. Check the cable, and run again.")
