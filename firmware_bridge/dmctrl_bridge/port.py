"""A serial port that carries messages, with pyserial's many failures turned into two."""

import errno
import os
import re
import socket
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import serial

from dmctrl.core.errors import InputError
from dmctrl.runtime.link import Fault
from dmctrl_bridge.frames import BITS_PER_BYTE, MAX_FRAME, FrameParser, encode
from dmctrl_bridge.protocol import Message
from dmctrl_bridge.waiting import Waiter

_PORT_ERRORS: tuple[type[Exception], ...] = (OSError,)  # SerialException is one
if sys.platform != "win32":
    import termios

    _PORT_ERRORS += (termios.error,)

# pyserial's other URL schemes can write files or reach the network.
_LOOPBACK_URL = re.compile(r"socket://(127\.0\.0\.1|localhost):\d{1,5}")
PORT_WAIT_VARIABLE = "DMCTRL_PORT_WAIT"  # seconds
ATTEMPTS = 20  # at a question
_POLL_S = 0.02
_ANSWER_S = 0.1
_SHORT_READ = 2048  # bytes; under a terminal's buffer, so a shorter read has taken all that it held
_WRITE_TIMEOUT_S = 0.5
_DRIVER_BUFFER_BYTES = 2**16  # pyserial asks Windows for 4096, which a stall of 0.2 s overflows at 1 kHz
_PSEUDO_TERMINAL_BAUD = 38400
_Answer = TypeVar("_Answer", bound=Message)


class Port:
    def __init__(self, name: str, baud: int) -> None:
        self.name = name
        self.bytes_read = self.bytes_written = 0
        self.inbox: deque[Message] = deque()
        self.parser = FrameParser()
        self.on_bytes: Callable[[bytes], None] | None = None  # it sees them before the parser does
        self._byte_s, self._busy_until = BITS_PER_BYTE / baud, 0.0
        self._open(baud)

    def _open(self, baud: int) -> None:
        name = self.name
        _await(name)
        try:
            self._serial = _opened(_resolve(name), baud)
        except Exception as error:  # beside the port's own errors, a bad name or rate raises several others
            raise InputError(f"cannot open the port {name}: {advice_on(error)}") from None
        # A USB adapter otherwise holds bytes for 16 ms. Pseudo-terminals and some systems have no such mode.
        with suppress(*_PORT_ERRORS, ValueError, AttributeError, NotImplementedError):
            self._serial.set_low_latency_mode(True)
        if hasattr(self._serial, "set_buffer_size"):
            self._serial.set_buffer_size(rx_size=_DRIVER_BUFFER_BYTES)
        # On a descriptor, two system calls a sample do what takes pyserial six, or on a socket three for every byte.
        self._waiter: Waiter | None = None
        self._take: Callable[[int], bytes]
        self._give: Callable[[bytes], int]
        if connection := getattr(self._serial, "_socket", None):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._waiter, self._take, self._give = Waiter(connection.fileno()), connection.recv, connection.send
        elif (descriptor := getattr(self._serial, "fd", None)) is not None:
            self._waiter = Waiter(descriptor)
            self._take, self._give = partial(os.read, descriptor), partial(os.write, descriptor)

    def stay_awake(self) -> None:
        if self._waiter is not None:
            self._waiter.stay_awake()

    def send(self, message: Message) -> None:
        self.send_frame(encode(message))

    def send_frame(self, frame: bytes) -> None:
        try:
            self._write(frame)
        except _PORT_ERRORS as error:
            raise self._lost(error) from None
        self.bytes_written += len(frame)
        self._busy_until = max(self._busy_until, self.now()) + len(frame) * self._byte_s

    def _write(self, data: bytes) -> None:
        if self._waiter is not None:
            try:  # noqa: SIM105 (`suppress` would cost each tick a microsecond)
                data = data[self._give(data) :]
            except BlockingIOError:
                pass
        if data:
            self._serial.write(data)

    def _read(self) -> bytes:
        if self._waiter is not None:
            if not self._waiter.is_ready(_POLL_S):
                return b""
            try:
                if 0 < len(data := self._take(_SHORT_READ)) < _SHORT_READ:
                    return data
                return data + self._read_by_pyserial()  # which also tells an unplugged port from an idle one
            except BlockingIOError:
                pass
        return self._read_by_pyserial()

    def _read_by_pyserial(self) -> bytes:
        data = self._serial.read(1)
        while data and len(data) < 2**16 and (waiting := self._serial.in_waiting):
            data += self._serial.read(waiting)
        return data

    def now(self) -> float:
        """The clock of every wait on this port (s). On Windows before Python 3.13, `monotonic` moves in 16 ms steps."""
        return time.perf_counter()

    def answer_deadline(self) -> float:
        """When the answer to what was last sent is overdue. Asking again sooner would flood a slow line."""
        return max(self._busy_until, self.now()) + 2 * MAX_FRAME * self._byte_s + _ANSWER_S

    def poll(self) -> None:
        """Wait briefly for a byte, and put every message that has come into `inbox`."""
        self._hear(self._fetch())

    def _fetch(self) -> bytes:
        try:
            data = self._read()
        except _PORT_ERRORS as error:
            raise self._lost(error) from None
        self.bytes_read += len(data)
        return data

    def _hear(self, data: bytes) -> None:
        try:
            if self.on_bytes is not None:
                self.on_bytes(data)
        finally:
            self.inbox.extend(self.parser.feed(data))

    def pause_until_sent(self) -> None:
        """Leave the line idle for as long again as it was busy, so that a small receive buffer keeps up."""
        until = 2 * self._busy_until - self.now()
        while self.now() < until:
            self.poll()

    def next_message(self, deadline: float) -> Message | None:
        """None once `now()` passes `deadline`."""
        while not self.inbox and self.now() < deadline:
            self.poll()
        return self.inbox.popleft() if self.inbox else None

    def ask(
        self, question: Message, kind: type[_Answer], fits: Callable[[_Answer], bool], attempts: int = ATTEMPTS
    ) -> _Answer | None:
        """The first such answer, or None if there never is one. A question must be harmless when it is repeated."""
        for _ in range(attempts):
            self.send(question)
            deadline = self.answer_deadline()
            while answer := self.next_message(deadline):
                if isinstance(answer, kind) and fits(answer):
                    return answer
        return None

    def close(self) -> None:
        self._waiter = None
        with suppress(*_PORT_ERRORS):
            self._serial.close()

    def _lost(self, error: Exception) -> Fault:
        return Fault(
            "link",
            f"the port {self.name} was lost ({error}). A device that is still powered zeroes its outputs by its "
            "watchdog. Check the cable, then run again.",
        )


def _opened(name: str, baud: int) -> serial.Serial:
    at_rate = partial(serial.serial_for_url, name, timeout=_POLL_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True)
    try:
        return at_rate(baudrate=baud)
    except OSError as error:
        # macOS sets a rate above 230400 by a request that a pseudo-terminal, which has no rate, does not know.
        if error.errno != errno.ENOTTY:
            raise
        return at_rate(baudrate=_PSEUDO_TERMINAL_BAUD)


def is_windows_port(name: str) -> bool:
    return re.fullmatch(r"(?i)(\\\\\.\\)?COM\d+", name) is not None


def _is_path(name: str) -> bool:
    """Only a path may be looked at: to look at COM3 is to open it."""
    return "://" not in name and not is_windows_port(name)


def _await(name: str) -> None:
    """`dmctrl launch` starts a simulator and its controller together, so the port may be yet to come."""
    with suppress(ValueError):
        deadline = time.monotonic() + float(os.environ.get(PORT_WAIT_VARIABLE, 0))
        while _is_path(name) and not os.path.exists(name) and time.monotonic() < deadline:  # noqa: PTH110 (as below)
            time.sleep(_POLL_S)


def _resolve(name: str) -> str:
    """Where there are no pseudo-terminals, the link that `dmctrl sim` makes is a file that holds its URL."""
    if _is_path(name) and os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a forbidden folder)
        with Path(name).open("rb") as stream:
            content = stream.read(64).decode("ascii", "replace").strip()
        if not _LOOPBACK_URL.fullmatch(content):
            raise InputError(f"{name} is an ordinary file, not a serial port. Give the device's path, or 'sim'.")
        return content
    if "://" in name and not _LOOPBACK_URL.fullmatch(name):
        raise InputError(f"the port {name} is not allowed. The only URL that is taken is socket://127.0.0.1:PORT.")
    return name


def advice_on(error: Exception) -> str:
    """Why pyserial could not open a port, and the fix."""
    code = getattr(error, "errno", None)
    # On Windows it gives the cause only as text, and a port that is in use is "denied".
    for text, meaning in (("FileNotFoundError(", errno.ENOENT), ("PermissionError(", errno.EBUSY)):
        if code is None and text in str(error):
            code = meaning
    match code:
        case errno.ENOENT:
            return "it does not exist. Check the cable and the name (/dev/ttyACM0, COM3), or use --port sim."
        case errno.EACCES:
            return "permission denied. On Linux, add yourself to the group 'dialout' and log in again."
        case errno.EAGAIN | errno.EBUSY:
            return "it is busy. Close the program that has it open, such as a serial monitor or another run."
    return f"{error}. Check that it is a serial port, and that it can run at link.baud."
