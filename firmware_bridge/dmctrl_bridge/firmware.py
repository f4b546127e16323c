"""Building the firmware for a board, and flashing it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dmctrl.errors import InputError, did_you_mean, quoted
from dmctrl.files import check_output, shipped, write_whole
from dmctrl.types import StrPath
from dmctrl_bridge.port import Port

SOURCES = shipped("firmware_bridge/firmware")
DEFAULT_BAUD = 1_000_000
_BAUD_TOLERANCE = 0.025
_ARDUINO = "arduino"


class Target(NamedTuple):
    folder: str
    tool_prefix: str
    packages: str  # Debian's
    flags: tuple[str, ...]
    uart_hz: int  # the baud rate is this over a whole divisor
    divisors: range
    boot_loader_baud: int | None = None  # for avrdude


_AVR = Target(
    "atmega328p", "avr-", "gcc-avr avr-libc", ("-mmcu=atmega328p", "-O2", "-flto"), 2_000_000, range(2, 4097), 115200
)
_STM32 = Target(
    "stm32f405",
    "arm-none-eabi-",
    "gcc-arm-none-eabi",
    ("-mcpu=cortex-m4", "-mthumb", "-O2", "-flto", "-ffreestanding", "-nostdlib", "-Tlink.ld"),
    16_000_000,
    range(16, 65536),
)
TARGETS = {
    "atmega328p": _AVR,
    "uno": _AVR,
    "nano": _AVR,
    "nano-old": _AVR._replace(boot_loader_baud=57600),
    "stm32f405": _STM32,
}


def run_tool(command: Sequence[StrPath], packages: str, folder: Path | None = None, advice: str = "") -> str:
    """Run a compiler or a flasher, and return what it printed. `packages` are those that provide it."""
    install = f"On Debian or Ubuntu: sudo apt install {packages}"
    if (tool := shutil.which(str(command[0]))) is None:
        raise InputError(f"{command[0]} is not installed. {install}")
    done = subprocess.run(
        [tool, *map(str, command[1:])], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode != 0:
        last_lines = "\n".join(done.stderr.strip().splitlines()[-8:])
        raise InputError(
            f"{command[0]} failed:\n{last_lines}\n{advice or f'Check that all of it is installed. {install}'}"
        )
    return done.stdout


def c_flags() -> list[str]:
    """The tests add -Werror through DMCTRL_CFLAGS. A newer compiler's new warning must not stop a user."""
    return ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", *os.environ.get("DMCTRL_CFLAGS", "").split()]


def core_sources() -> list[StrPath]:
    return [f"-I{SOURCES / 'core'}", *sorted((SOURCES / "core").glob("*.c"))]


def compile_image(target: Target, baud: int, folder: Path) -> Path:
    """Leaves firmware.elf in `folder`, and returns the path of the Intel HEX file beside it."""
    divisor = round(target.uart_hz / baud) if baud > 0 else 0
    if divisor not in target.divisors or abs(target.uart_hz / divisor / baud - 1) > _BAUD_TOLERANCE:
        raise InputError(f"the {target.folder} cannot run at {baud} baud. Use 1000000, 500000, 250000 or 115200.")
    program, image = folder / "firmware.elf", folder / "firmware.hex"
    options = [*c_flags(), *target.flags, f"-DDM_BAUD={baud}UL", "-DDM_ACTUATOR_ROOM=2"]
    compiler = [f"{target.tool_prefix}gcc", *options, *core_sources(), "board.c", "-o", program]
    run_tool(compiler, target.packages, SOURCES / "boards" / target.folder)
    run_tool([f"{target.tool_prefix}objcopy", "-O", "ihex", program, image], target.packages)
    return image


def _target(board: str) -> Target:
    if board.lower() not in TARGETS:
        raise InputError(f"unknown board {quoted(board)}. {did_you_mean(board, [*TARGETS, _ARDUINO])}")
    return TARGETS[board.lower()]


def build_firmware(board: str, output: StrPath | None = None, *, baud: int | None = None) -> Path:
    """Write the firmware for `board` as Intel HEX, or for "arduino" the library as a .zip. Returns the file's path.

    `baud` must equal the rig's `link.baud`; both default to 1000000.
    """
    if board.lower() == _ARDUINO:
        if baud is not None:
            raise InputError("the Arduino library has no baud rate of its own. Set it in your sketch.")
        return _pack_library(Path(output or "Dmctrl.zip"))
    target = _target(board)
    path = Path(output or f"dmctrl-{target.folder}.hex")
    check_output(path)
    with tempfile.TemporaryDirectory() as folder:
        image = compile_image(target, DEFAULT_BAUD if baud is None else baud, Path(folder)).read_bytes()
    with write_whole(path) as stream:
        stream.write(image)
    return path


def _pack_library(path: Path) -> Path:
    with (
        write_whole(path) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for folder, inside in ((SOURCES / "boards" / _ARDUINO, "Dmctrl"), (SOURCES / "core", "Dmctrl/src")):
            for source in sorted(each for each in folder.rglob("*") if each.is_file()):
                archive.write(source, f"{inside}/{source.relative_to(folder).as_posix()}")
    return path


def flash_firmware(board: str, port: StrPath, *, baud: int | None = None) -> None:
    """Build the firmware for an AVR `board`, and write it through the board's boot loader on `port` with avrdude."""
    if board.lower() == _ARDUINO:
        raise InputError("'arduino' is a library. Run 'dmctrl firmware build arduino', and upload its example sketch.")
    target = _target(board)
    if target.boot_loader_baud is None:
        raise InputError(
            f"dmctrl flashes AVR boards only. Run 'dmctrl firmware build {target.folder}', then for example: "
            f"st-flash --format ihex write dmctrl-{target.folder}.hex"
        )
    name = str(port)
    if not (re.fullmatch(r"(?i)COM\d+", name) if sys.platform == "win32" else Path(name).is_char_device()):
        raise InputError(f"{name} is not a serial port. 'dmctrl ports' lists the candidates.")
    # Absolute, because avrdude reads a name that starts with "net:" or "usb" as something else.
    name = name if sys.platform == "win32" else os.path.realpath(name)
    Port(name, target.boot_loader_baud).close()  # names a port that is forbidden, or in use by a run
    with tempfile.TemporaryDirectory() as folder:
        image = compile_image(target, DEFAULT_BAUD if baud is None else baud, Path(folder))
        options = ["-p", "atmega328p", "-c", "arduino", "-P", name, "-b", str(target.boot_loader_baud), "-D"]
        advice = "Check the port and the board's name: an older Nano, or a copy of one, is 'nano-old'."
        run_tool(["avrdude", *options, "-U", f"flash:w:{image.name}:i"], "avrdude", Path(folder), advice)
