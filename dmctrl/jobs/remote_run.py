"""A Session in a process of its own, under the orders of the process that started it."""

import logging
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, NamedTuple

from dmctrl.core.errors import DmctrlError, InputError
from dmctrl.core.files import check_log
from dmctrl.core.source import Source
from dmctrl.core.worker import Worker, channel_to_parent
from dmctrl.jobs.benching import benched, shortest_test_s
from dmctrl.jobs.choosing import choose
from dmctrl.jobs.simulated_loads import longest_run
from dmctrl.jobs.watching import estimator
from dmctrl.jobs.wiring import SIMULATED_PORTS, Run
from dmctrl.planning.trajectory import Plan, load_plan
from dmctrl.rigfile.loader import load_rig, parse_settings, rig_of
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.job import Job
from dmctrl.runtime.operator import operated
from dmctrl.runtime.remote import ARM, HUNG_S, KEEP_ALIVE, OBEY, STOP, Remote
from dmctrl.runtime.result import FaultError, RunInterrupted
from dmctrl.viz.view import View

_OPEN_S, _ARM_S, _END_S = 120, 10, 30


class Request(NamedTuple):
    """The arguments of `dmctrl run`, as plain values. An empty one is absent."""

    rig: str
    settings: list[str]
    controller: str
    port: str
    plan: Plan | str
    log: str
    duration: float
    zero: bool = False
    is_operated: bool = False  # a person may switch, drive and strike
    tested: str = ""  # an actuator, for a test of its wiring in place of a controller

    def load(self, rig: Rig | None = None) -> tuple[Rig, "Request"]:
        """Each file is read once, so that every run has what was checked. A `rig` stands for that file."""
        rig = rig or load_rig(self.rig, parse_settings(self.settings))
        path = self.plan if isinstance(self.plan, str) and self.plan else None
        if self.log:
            check_log(self.log, rig.source.path, path)
        return rig, self._replace(plan=load_plan(path)) if path else self

    def job(self, rig: Rig) -> Job:
        duration = self.duration or (None if self.plan else longest_run(rig, self.port in SIMULATED_PORTS))
        job = choose(rig, self.controller or None, self.plan or None, duration, lockstep=False)
        return operated(job) if self.is_operated and (job.controller.feedback or job.name == "none") else job


class RemoteSession:
    """The ordering end. It returns once the port is open, and its methods may be called from any thread."""

    def __init__(self, request: Request, rig: Rig) -> None:
        self.view, self.has_ended = View(), False
        self._has_trigger, self._error = rig.file.control.trigger is not None, ""
        self._worker, self.news, self._sending = Worker(__spec__.name), threading.Condition(), threading.Lock()
        self._folder = TemporaryDirectory(prefix="dmctrl-")
        self._order(request, rig.resolved())
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._await(lambda: self.view.lifecycle == "inactive", _OPEN_S)
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def _order(self, *order: object) -> None:
        with self._sending:
            if not self.has_ended:
                self._worker.channel.send(order)
                self._worker.channel.flush(_ARM_S)

    def _keep_alive(self) -> None:
        while not self.has_ended:
            self._order(KEEP_ALIVE)
            time.sleep(HUNG_S / 20)

    def _read(self) -> None:
        with suppress(EOFError):
            while True:
                messages = self._worker.channel.receive(None)
                with self.news:
                    for message in messages:
                        if isinstance(message, str):
                            self._error = message
                        else:
                            self.view.take(message)
                    self.news.notify_all()
        with self.news:
            self.has_ended = True
            self.news.notify_all()

    def _await(self, is_there: Callable[[], bool], timeout_s: float) -> None:
        with self.news:
            self.news.wait_for(lambda: is_there() or self.has_ended, timeout_s)
            if is_there() and not (self.has_ended and self.failure):
                return
        self.close("terminated")
        raise InputError(self.failure or f"the run ended: {self.view.summary.get('stop_reason')}.")

    @property
    def failure(self) -> str | None:
        """Once it has ended: why, unless that was its duration or an order."""
        if not (self._error or self.view.summary):
            return "the loop's process has died. The device zeroes its outputs by its watchdog."
        return self._error or self.view.summary["fault"]

    def arm(self) -> None:
        """Returns at the first sample, or once a trigger is awaited."""
        self._order(ARM)
        self._await(lambda: self.view.index >= 0 or (self._has_trigger and self.view.lifecycle == "active"), _ARM_S)

    def order(self, what: Any, note: str = "") -> None:
        """As a Session takes it."""
        self._order(OBEY, what, note)

    def retune(self, law: Any, note: str) -> None:
        """By a file in a private folder: on the channel, a large law would hold up an order to stop."""
        with NamedTemporaryFile(dir=self._folder.name, delete=False) as stream:
            pickle.dump(law, stream, pickle.HIGHEST_PROTOCOL)
        self.order(Path(stream.name), note)

    def stop(self, reason: str) -> bool:
        """Whether the outputs are known to be zero."""
        self._order(STOP, reason)
        with self.news:
            self.news.wait_for(lambda: self.view.summary or self.has_ended, _END_S)
        return bool(self.view.summary.get("disarm_confirmed")) or not self.view.was_active

    def close(self, reason: str) -> bool:
        """The same, and its process has gone."""
        is_safe = self.stop(reason)
        self._reader.join(_END_S)
        with self._sending:  # two threads may close it at once
            self._worker.finish(_END_S)
            self._folder.cleanup()
        return is_safe


def main() -> None:
    channel = channel_to_parent()
    ((request, keys),) = channel.receive(None)
    logging.basicConfig(format="warning: %(message)s")
    try:
        rig = rig_of(keys, Source(request.rig))  # that names the default log
        remote, log = Remote(channel, True, estimator), request.log or None
        with suppress(FaultError, RunInterrupted):  # the events have said so
            if request.tested:
                test = request.tested, None, None, request.port, shortest_test_s(rig), request.zero, log
                channel.send([("wiring", benched(rig, *test, remote=remote))])
            else:
                Run(rig, request.job(rig), request.port, log=log, zero=request.zero).complete(remote=remote)
    except DmctrlError as error:
        channel.send(str(error))
    channel.flush(_ARM_S)


if __name__ == "__main__":
    with suppress(EOFError):  # the other end gave up before it described the run
        main()
