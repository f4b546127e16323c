"""Compiling the firmware for a board."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from dmctrl.core.errors import InputError
from dmctrl.core.native import warning_flags
from dmctrl.core.types import StrPath
from dmctrl_bridge.targets import SOURCES, Target

_USUAL_BAUDS = (1_000_000, 500_000, 250_000, 115_200, 38_400)
_BAUD_TOLERANCE = 0.025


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


def core_sources() -> list[StrPath]:
    return [f"-I{SOURCES / 'core'}", *sorted((SOURCES / "core").glob("*.c"))]


def source_files(target: Target) -> list[Path]:
    """All that a shipped board's image is made from."""
    folders = SOURCES / "core", target.source.parent
    return [file for folder in folders for file in sorted(folder.iterdir()) if file.suffix in (".c", ".h", ".ld")]


def uart_divisor(target: Target, baud: int) -> int | None:
    """None if the board cannot keep that rate."""
    divisor = target.divisors.get(str(baud), round(target.uart_hz / baud)) if baud > 0 else 0
    is_in_range = max(target.least_divisor, 1) <= divisor <= target.greatest_divisor
    return divisor if is_in_range and abs(target.uart_hz / divisor / baud - 1) <= _BAUD_TOLERANCE else None


def compiler_options(target: Target, baud: int) -> list[str]:
    if (divisor := uart_divisor(target, baud)) is None:
        usable = [str(rate) for rate in _USUAL_BAUDS if uart_divisor(target, rate)] or [f"{target.uart_hz} / N"]
        raise InputError(f"the {target.name} cannot run at {baud} baud. Use one of: {', '.join(usable)}.")
    return [*target.flags.split(), f"-DDM_BAUD={baud}UL", f"-DDM_UART_DIVISOR={divisor}UL"]


def compile_image(target: Target, baud: int, folder: Path) -> Path:
    """Leaves firmware.elf in `folder`, and returns the path of the Intel HEX file beside it."""
    program, image = folder.resolve() / "firmware.elf", folder / "firmware.hex"
    options = [*warning_flags(), *compiler_options(target, baud)]
    compiler = [f"{target.tool_prefix}gcc", *options, *core_sources(), target.source, "-o", program]
    advice = "" if target.source.is_relative_to(SOURCES) else f"Correct {target.source.name}, or its flags."
    run_tool(compiler, target.packages, target.source.parent, advice)
    run_tool([f"{target.tool_prefix}objcopy", "-O", "ihex", program, image], target.packages)
    return image
