"""The protocol as a C header: its constants, its enumerations, and each field's offset in its message."""

import re
import struct
from enum import IntEnum
from typing import Any

from dmctrl.core.files import shipped
from dmctrl_bridge import protocol
from dmctrl_bridge.frames import field_codes

HEADER = shipped("firmware_bridge/firmware") / "core" / "dm_protocol.h"


def _upper(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()


def _offsets(fields: Any, offset: int) -> dict[str, int]:
    prefix, offsets = _upper(fields.__name__), {}
    for field, code in field_codes(fields).items():
        offsets[f"{prefix}_{field.upper()}_AT"] = offset
        offset += 0 if code.startswith("*") else struct.calcsize(code)
    return offsets | {f"{prefix}_SIZE": offset}


def render() -> str:
    groups = [{name: value for name, value in vars(protocol).items() if name.isupper() and isinstance(value, int)}]
    for kind in vars(protocol).values():
        if isinstance(kind, type) and issubclass(kind, IntEnum) and len(kind):
            groups.append({f"{_upper(kind.__name__)}_{member.name}": member.value for member in kind})
    for message, code in protocol.TYPE_CODES.items():
        groups.append({_upper(message.__name__): code} | _offsets(message, 1))
    groups.append(_offsets(protocol.ControlAbilities, 0))
    blocks = ("".join(f"#define DM_{name} {value}\n" for name, value in group.items()) for group in groups)
    return (
        "/* Written by `python -m dmctrl_bridge.c_header` from protocol.py. Do not edit.\n"
        " * _AT is a field's offset from the type byte. _SIZE leaves out a last field of any length, and the CRC. */\n"
        "#ifndef DM_PROTOCOL_H\n#define DM_PROTOCOL_H\n\n" + "\n".join(blocks) + "\n#endif\n"
    )


if __name__ == "__main__":
    HEADER.write_text(render(), encoding="ascii", newline="\n")
