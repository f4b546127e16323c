"""Building the firmware for a board, and flashing it."""

import os
import sys
import tempfile
import zipfile
from pathlib import Path

from dmctrl.core.errors import InputError
from dmctrl.core.files import Writer, check_output, write_whole
from dmctrl.core.types import StrPath
from dmctrl_bridge.images import DEFAULT_BAUD, image_for
from dmctrl_bridge.port import Port, is_windows_port
from dmctrl_bridge.targets import SOURCES, find_target
from dmctrl_bridge.toolchain import run_tool

_ARDUINO = "arduino"
_WRITER = Writer("firmware build")


def build_firmware(board: StrPath, output: StrPath | None = None, *, baud: int | None = None) -> Path:
    """Write a board's firmware to a file, and return its path. A shipped board at the default rate needs no compiler.

    - `board`: "uno", "nano", "nano-old", "atmega328p" or "stm32f405"; the path of your own board's C file; or
      "arduino", for the Arduino library.
    - `output`: by default dmctrl-CHIP.hex (Intel HEX), or Dmctrl.zip for the library.
    - `baud`: bits a second. It must equal the rig's `link.baud`; both default to 1000000.
    """
    if str(board).lower() == _ARDUINO:
        if baud is not None:
            raise InputError("the Arduino library has no baud rate of its own. Set it in your sketch.")
        return _pack_library(Path(output or "Dmctrl.zip"))
    target = find_target(str(board), _ARDUINO)
    path = Path(output or f"dmctrl-{target.name}.hex")
    check_output(path, target.source, writer=_WRITER)
    image = image_for(target, DEFAULT_BAUD if baud is None else baud)
    with write_whole(path, _WRITER) as stream:
        stream.write(image)
    return path


def _pack_library(path: Path) -> Path:
    with (
        write_whole(path, _WRITER) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for folder, inside in ((SOURCES / "boards" / _ARDUINO, "Dmctrl"), (SOURCES / "core", "Dmctrl/src")):
            for source in sorted(file for file in folder.rglob("*") if file.is_file()):
                archive.write(source, f"{inside}/{source.relative_to(folder).as_posix()}")
    return path


def flash_firmware(board: StrPath, port: StrPath, *, baud: int | None = None) -> None:
    """Write the firmware to an AVR board, through the board's boot loader with avrdude.

    Switch the amplifiers off first: the board's pins float meanwhile.
    `board` and `baud` are as in `build_firmware`, and `port` as in `run`.
    """
    if str(board).lower() == _ARDUINO:
        raise InputError("'arduino' is a library. Run 'dmctrl firmware build arduino', and upload its example sketch.")
    target = find_target(str(board))
    if not target.avrdude:
        raise InputError(
            f"dmctrl flashes only with avrdude, which this board does not use. Run 'dmctrl firmware build {board}', "
            f"then its own tool, such as: st-flash --format ihex write dmctrl-{target.name}.hex"
        )
    name = str(port)
    if not (is_windows_port(name) if sys.platform == "win32" else Path(name).is_char_device()):
        raise InputError(f"{name} is not a serial port. 'dmctrl ports' lists the candidates.")
    # Absolute, because avrdude reads a name that starts with "net:" or "usb" as something else.
    name = name if sys.platform == "win32" else os.path.realpath(name)
    Port(name, target.boot_loader_baud).close()  # names a port that is forbidden, or in use by a run
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "firmware.hex")
        image.write_bytes(image_for(target, DEFAULT_BAUD if baud is None else baud))
        options = [*target.avrdude.split(), "-P", name, "-b", str(target.boot_loader_baud), "-D"]
        advice = "Check the port and the board's name: an older Nano, or a copy of one, is 'nano-old'."
        run_tool(["avrdude", *options, "-U", f"flash:w:{image.name}:i"], "avrdude", Path(folder), advice)
