"""Serial ports that may have a board behind them. None is opened, because opening one resets an Arduino."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from dmctrl.core.types import StrPath

_PROCESSES, _USB_SERIAL = Path("/proc"), Path("/sys/bus/usb-serial/devices")
_TERMINALS = Path("/sys/class/tty")


class PortListing(TypedDict):
    port: str
    description: str
    usb: str | None
    usable: bool
    hints: list[str]


def list_ports(also: Sequence[StrPath] = ()) -> list[PortListing]:
    """This computer's serial ports, USB ones first, and then the paths in `also`. None is opened.

    Each is a dict of `port` (the name to give to `run`), `description`, `usb` ("VID:PID" in hexadecimal, or None),
    `usable` (False if it is known to be missing, forbidden or busy) and `hints` (sentences on what stands in the way or
    adds delay). On Windows `usable` is always True, because only opening a port tells.
    """
    fitted = sorted(filter(_is_fitted, comports()), key=lambda port: (port.vid is None, port.device))
    ports = [(port.device, port.description.replace("n/a", ""), _usb_identity(port)) for port in fitted]
    ports += [(str(path), "", None) for path in also]
    listing: list[PortListing] = []
    for name, description, usb in ports:
        obstacles = list(_obstacles(name))
        hints = [*obstacles, *(_usb_hints(name) if usb else ())]
        listing.append({"port": name, "description": description, "usb": usb, "usable": not obstacles, "hints": hints})
    return listing


def _is_fitted(port: ListPortInfo) -> bool:
    """Linux makes up to 32 ttyS ports with no UART behind them, and pyserial 3.5 hides them only on older kernels."""
    try:
        return (_TERMINALS / port.name / "type").read_text().strip() != "0"
    except OSError:
        return True


def _usb_identity(port: ListPortInfo) -> str | None:
    return None if port.vid is None else f"{port.vid:04x}:{port.pid or 0:04x}"  # Windows may give no product


def _obstacles(name: str) -> Iterator[str]:
    if sys.platform == "win32":  # it tells neither without opening the port
        return
    import grp

    device = os.path.realpath(name)
    try:
        group = Path(device).stat().st_gid
    except OSError as error:
        yield f"{error.strerror}. Check the cable and the name."
        return
    if not Path(device).is_char_device():
        yield "It is not a serial port."
    elif not os.access(device, os.R_OK | os.W_OK):
        owner = next((entry.gr_name for entry in grp.getgrall() if entry.gr_gid == group and group != 0), "dialout")
        yield f"Permission denied. Run 'sudo usermod -aG {owner} $USER', and log in again."
    for process in _processes():
        with suppress(OSError):  # another user's process, or one that has just ended
            targets = {os.path.realpath(link) for link in (process / "fd").iterdir()}
            # Whoever has the other end of a pseudo-terminal serves it, as `dmctrl sim` does.
            serves = device.startswith("/dev/pts/") and any(target.endswith("ptmx") for target in targets)
            if device in targets and not serves:
                yield f"Busy: {_program(process)} (process {process.name}) has it open. Close that first."


def _usb_hints(name: str) -> Iterator[str]:
    timer = _USB_SERIAL / Path(name).name / "latency_timer"
    with suppress(OSError, ValueError):
        if (milliseconds := int(timer.read_text())) > 1:
            yield f"The adapter holds bytes for {milliseconds} ms. To shorten that: echo 1 | sudo tee {timer}"
    if any(_program(process) == "ModemManager" for process in _processes()):
        yield "ModemManager is running, and may hold a new port for some seconds after it is plugged in."


def _processes() -> list[Path]:
    return list(_PROCESSES.glob("[0-9]*"))


def _program(process: Path) -> str:
    try:
        return (process / "comm").read_text(errors="replace").strip()
    except OSError:
        return ""
