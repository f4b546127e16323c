"""The device's end of a serial line: a pseudo-terminal, or a loopback socket where there are none."""

import os
import select
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from string import digits

from dmctrl.core.errors import InputError
from dmctrl.core.files import cannot_write

HAS_PSEUDO_TERMINALS = sys.platform != "win32"


class Line(ABC):
    """Nothing here waits. As on a UART, bytes that nobody takes are lost."""

    port_name: str  # what a host opens

    def __init__(self) -> None:
        self.bytes_read = self.bytes_written = 0
        self.closed = False

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._close()

    def read(self) -> bytes:
        with suppress(BlockingIOError):
            data = self._read()
            self.bytes_read += len(data)
            return data
        return b""

    def write(self, data: bytes) -> None:
        if data and not self.closed:
            with suppress(OSError):
                self.bytes_written += self._write(data)

    @contextmanager
    def linked_at(self, path: Path) -> Iterator[None]:
        """Make `path` a name for this line's port."""
        try:
            # A simulator that was killed leaves its link, to a terminal that is gone or has become this one.
            if path.is_symlink() and (not path.exists() or str(path.readlink()) == self.port_name):
                # A user's own link to a board that is unplugged leads nowhere too, but not to a pseudo-terminal.
                if str(path.readlink()).rstrip(digits) != self.port_name.rstrip(digits):
                    raise FileExistsError
                path.unlink()
            self._link(path)
        except FileExistsError:
            raise InputError(f"{path} already exists. Remove it, or choose another path for the link.") from None
        except OSError as error:
            raise cannot_write(path, error) from None
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

    @abstractmethod
    def fileno(self) -> int:
        """What to wait on for bytes."""

    @abstractmethod
    def _close(self) -> None: ...

    @abstractmethod
    def _read(self) -> bytes: ...

    @abstractmethod
    def _write(self, data: bytes) -> int: ...

    @abstractmethod
    def _link(self, path: Path) -> None: ...


class TerminalLine(Line):
    def __init__(self) -> None:
        import tty

        super().__init__()
        # The host's end stays open here too: without that, reads fail whenever no host has it.
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.port_name = os.ttyname(self._theirs)

    def fileno(self) -> int:
        return self._ours

    def _close(self) -> None:
        os.close(self._ours)
        os.close(self._theirs)

    def _read(self) -> bytes:
        return os.read(self._ours, 4096)

    def _write(self, data: bytes) -> int:
        written = os.write(self._ours, data)
        # A kernel worker delivers the bytes, and it may be queued behind this process. Polling their end waits for it.
        select.select((self._theirs,), (), (), 0)
        return written

    def _link(self, path: Path) -> None:
        path.symlink_to(self.port_name)


class SocketLine(Line):
    """One host at a time."""

    def __init__(self) -> None:
        super().__init__()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self._host: socket.socket | None = None
        self.port_name = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"

    def fileno(self) -> int:
        return (self._host or self._listener).fileno()

    def _close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _hang_up(self) -> None:
        if self._host is not None:
            self._host.close()
        self._host = None

    def _read(self) -> bytes:
        if self._host is None:
            self._host, _ = self._listener.accept()
            self._host.setblocking(False)
            self._host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with suppress(ConnectionError):
            if data := self._host.recv(4096):
                return data
        self._hang_up()
        return b""

    def _write(self, data: bytes) -> int:
        return self._host.send(data) if self._host else 0

    def _link(self, path: Path) -> None:
        with path.open("x", encoding="ascii") as stream:
            stream.write(self.port_name + "\n")


def line_type() -> type[Line]:
    return TerminalLine if HAS_PSEUDO_TERMINALS else SocketLine
