"""Building the firmware for a board, and flashing it."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from dmctrl.core.errors import InputError
from dmctrl.core.files import Writer, check_output, write_whole
from dmctrl.core.types import StrPath
from dmctrl_bridge.port import Port, is_windows_port
from dmctrl_bridge.targets import SOURCES, TARGETS, Target, find_target

__all__ = ["SOURCES", "TARGETS", "build_firmware", "c_flags", "compile_image", "flash_firmware", "run_tool"]

DEFAULT_BAUD = 1_000_000
_USUAL_BAUDS = (DEFAULT_BAUD, 500_000, 250_000, 115_200, 38_400)
_BAUD_TOLERANCE = 0.025
_ARDUINO = "arduino"
_WRITER = Writer("firmware build")


def run_tool(command: Sequence[StrPath], packages: str, folder: Path | None = None, advice: str = "") -> str:
    """Run a compiler or a flasher, and return what it printed. `packages` are those that provide it."""
    install = f"On Debian or Ubuntu: sudo apt install {packages}"
    if (tool := shutil.which(str(command[0]))) is None:
        raise InputError(f"{command[0]} is not installed. {install}")
    done = subprocess.run(
        [tool, *map(str, command[1:])], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode != 0:
        lines = done.stderr.strip().splitlines()
        first_error = next((at for at, line in enumerate(lines) if "error:" in line), len(lines))
        excerpt = "\n".join(lines[min(first_error, max(len(lines) - 8, 0)) :][:8])
        raise InputError(
            f"{command[0]} failed:\n{excerpt}\n{advice or f'Check that all of it is installed. {install}'}"
        )
    return done.stdout


def c_flags() -> list[str]:
    """The tests add -Werror through DMCTRL_CFLAGS. A newer compiler's new warning must not stop a user."""
    return ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", *os.environ.get("DMCTRL_CFLAGS", "").split()]


def core_sources() -> list[StrPath]:
    return [f"-I{SOURCES / 'core'}", *sorted((SOURCES / "core").glob("*.c"))]


def _can_run_at(target: Target, baud: int) -> bool:
    divisor = round(target.uart_hz / baud) if baud > 0 else 0
    is_in_range = max(target.least_divisor, 1) <= divisor <= target.greatest_divisor
    return is_in_range and abs(target.uart_hz / divisor / baud - 1) <= _BAUD_TOLERANCE


def compile_image(target: Target, baud: int, folder: Path) -> Path:
    """Leaves firmware.elf in `folder`, and returns the path of the Intel HEX file beside it."""
    if not _can_run_at(target, baud):
        usable = [str(rate) for rate in _USUAL_BAUDS if _can_run_at(target, rate)] or [f"{target.uart_hz} / N"]
        raise InputError(f"the {target.name} cannot run at {baud} baud. Use one of: {', '.join(usable)}.")
    program, image = folder.resolve() / "firmware.elf", folder / "firmware.hex"
    options = [*c_flags(), *target.flags.split(), f"-DDM_BAUD={baud}UL"]
    compiler = [f"{target.tool_prefix}gcc", *options, *core_sources(), target.source, "-o", program]
    advice = "" if target.source.is_relative_to(SOURCES) else f"Correct {target.source.name}, or its flags."
    run_tool(compiler, target.packages, target.source.parent, advice)
    run_tool([f"{target.tool_prefix}objcopy", "-O", "ihex", program, image], target.packages)
    return image


def build_firmware(board: StrPath, output: StrPath | None = None, *, baud: int | None = None) -> Path:
    """Compile the firmware for a board, and return the path of the file that is written.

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
    with tempfile.TemporaryDirectory() as folder:
        image = compile_image(target, DEFAULT_BAUD if baud is None else baud, Path(folder)).read_bytes()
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
    """Build the firmware for an AVR board, and write it through the board's boot loader with avrdude.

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
        image = compile_image(target, DEFAULT_BAUD if baud is None else baud, Path(folder))
        options = [*target.avrdude.split(), "-P", name, "-b", str(target.boot_loader_baud), "-D"]
        advice = "Check the port and the board's name: an older Nano, or a copy of one, is 'nano-old'."
        run_tool(["avrdude", *options, "-U", f"flash:w:{image.name}:i"], "avrdude", Path(folder), advice)
