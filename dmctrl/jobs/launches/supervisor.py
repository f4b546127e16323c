"""Starting a set of processes, and ending them all, controllers first."""

import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Literal, TypeAlias, TypedDict

from dmctrl.core.errors import InputError
from dmctrl.core.signals import StopSignals, on_ctrl_z
from dmctrl.jobs.launches import stopping

Role: TypeAlias = Literal["step", "controller", "service"]
_BACKLOG_LINES = 10_000
_LINE_BYTES = 8192
_DRAIN_S = 2.0
_WATCHDOG_S = 3.0


class ProcessResult(TypedDict):
    name: str
    role: Role
    pid: int
    exit_code: int


class LaunchResult(TypedDict):
    stop_reason: str
    failed: ProcessResult | None
    processes: list[ProcessResult]


@dataclass(frozen=True)
class Command:
    name: str
    words: list[str]
    role: Role  # a step finishes before the next command starts
    cwd: str
    environment: dict[str, str]


class Supervisor:
    def __init__(self, output: Callable[[str], object]) -> None:
        self._output = output
        self._output_lost = False
        self._lines: queue.Queue[str | None] = queue.Queue()
        self._readers: list[threading.Thread] = []
        self._children: list[tuple[Command, subprocess.Popen[bytes]]] = []
        self._ended: set[int] = set()

    def run(self, commands: Sequence[Command]) -> LaunchResult:
        writer = threading.Thread(target=self._write, daemon=True)
        writer.start()
        keeper = [sys.executable, "-I", stopping.__file__]
        with (
            StopSignals() as signals,
            on_ctrl_z(lambda: signals.request("interrupted"), then_suspend=False),
            subprocess.Popen(keeper, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as self._keeper,
        ):
            signals.hold()
            try:
                reason, failed = self._watch(list(commands), signals)
            finally:
                controllers = [child for command, child in self._children if command.role == "controller"]
                self._stop(controllers)
                if any(child.returncode < 0 for child in controllers) and None in self._reap():
                    time.sleep(_WATCHDOG_S)  # it could not disarm, so a simulated device needs time to notice
                self._stop([child for _, child in self._children])
                deadline = time.monotonic() + _DRAIN_S
                for reader in self._readers:
                    reader.join(max(0, deadline - time.monotonic()))
                self._lines.put(None)
                writer.join(_DRAIN_S)
        processes = [
            ProcessResult(name=command.name, role=command.role, pid=child.pid, exit_code=child.returncode)
            for command, child in self._children
        ]
        return {"stop_reason": reason, "failed": None if failed is None else processes[failed], "processes": processes}

    def _watch(self, waiting: list[Command], signals: StopSignals) -> tuple[str, int | None]:
        """Why the launch ends, and the index of the process that failed."""
        while not (signals.reason or self._output_lost):
            codes = self._reap()
            for index, code in enumerate(codes):
                if code:
                    return "failed", index
            running = {command.role for command, child in self._children if child.returncode is None}
            controlled = any(command.role == "controller" for command, _ in self._children)
            if waiting and "step" not in running:
                self._start(waiting.pop(0))
            elif not running or (controlled and running == {"service"}):
                return "completed", None
            else:
                self._stop([child for _, child in self._children if child.returncode == 0])
                time.sleep(stopping.POLL_S)
        return signals.reason or "terminated", None

    def _reap(self) -> list[int | None]:
        return [child.poll() for _, child in self._children]

    def _start(self, command: Command) -> None:
        try:
            # In a session of its own, the terminal's Ctrl-C cannot stop a simulator before its controller.
            child = subprocess.Popen(
                command.words,
                cwd=command.cwd,
                env=command.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{command.name} cannot start: {error}. Check its 'cmd'.") from None
        self._children.append((command, child))
        self._tell_keeper(child.pid, command.role)
        self._lines.put(f"[{command.name}] started as process {child.pid}")
        self._readers.append(threading.Thread(target=self._read, args=(command.name, child.stdout), daemon=True))
        self._readers[-1].start()

    def _stop(self, children: list[subprocess.Popen[bytes]]) -> None:
        """Each group only once: its number may be given to another process afterwards."""
        children = [child for child in children if child.pid not in self._ended]
        stopping.stop_groups([child.pid for child in children], self._reap)
        for child in children:
            if sys.platform == "win32":  # the console's Ctrl-C has reached it, if there was one
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_DRAIN_S)
            child.kill()
            child.wait()
            self._ended.add(child.pid)
            self._tell_keeper(child.pid, "ended")

    def _tell_keeper(self, group: int, role: str) -> None:
        if self._keeper.stdin is not None:
            with suppress(OSError):
                self._keeper.stdin.write(f"{group} {role}\n".encode())

    def _read(self, name: str, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(_LINE_BYTES):
                if self._lines.qsize() < _BACKLOG_LINES:  # a stalled terminal must not stall a controller
                    self._lines.put(f"[{name}] {line.decode(errors='replace').rstrip()}")

    def _write(self) -> None:
        try:
            while (line := self._lines.get()) is not None:
                self._output(line)
        except OSError:
            self._output_lost = True
