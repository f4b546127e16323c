"""The desk of `dmctrl console`: one run after another, each in a process of its own."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from dmctrl.console import findings
from dmctrl.console.desk import Desk, Watched
from dmctrl.console.folder import Folder
from dmctrl.core.errors import DmctrlError, InputError
from dmctrl.jobs.operation import Operation
from dmctrl.jobs.remote_run import Request
from dmctrl.jobs.wiring import SIMULATED_PORTS
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.link import Strike
from dmctrl.runtime.operator import DRIVE_LASTS_S, Drive, Switch
from dmctrl.viz.verdict import PAGE_GONE, Verdict, sentence
from dmctrl.viz.view import View

GONE_S = 5.0
_LOOK_S = 0.2


class Workbench(Desk):
    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder, self._starting = folder, threading.Lock()
        self._designing = threading.Lock()  # the solvers and the libraries' thread pools take one job at a time
        self._operation: Operation | None = None
        self._request: Request | None = None
        self._stopped, self._stop_reason, self.number = threading.Event(), "", 0  # the last counts the runs
        self._is_busy, self._failure = False, ""
        self._is_on, self._shake, self._drive, self._driven_at = False, Strike(0.0), list[float](), 0.0
        self._set_points: dict[str, float] = {}
        self._driver: object = None  # the page that gave the last drive

    # Starting and stopping.

    @contextmanager
    def next_run(self) -> Iterator[None]:
        """From here on STOP counts, though the rig is still being read."""
        with self._starting:
            if self._is_busy:
                raise InputError("a run is under way. Stop it first.")
            self._is_busy, self._stopped, self._failure = True, threading.Event(), ""
            self._operation, self._request, self.number = None, None, self.number + 1
            self.watched, self.seen_at = Watched(View(), threading.Lock()), time.monotonic()
        is_opened = threading.Event()
        threading.Thread(target=self._supervise, args=(is_opened,), daemon=True).start()
        try:
            with self._designing:
                yield
        except DmctrlError as error:
            self._failure = "" if self._stopped.is_set() else str(error)
            if self._failure:
                raise
        finally:
            is_opened.set()

    def open(self, rig: Rig, request: Request) -> None:
        """Within `next_run`. Only a simulated rig is armed at once."""
        if request.tested and (not rig.plant.is_anchored or rig.plant.system.static_responses is None):
            raise InputError(
                "this rig drifts or falls under a steady force, so the test would drive it to its stops. Choose the "
                "controller 'none', and drive each actuator briefly by hand."
            )
        stem = f"{Path(rig.source.name).stem}-{datetime.now():%Y%m%d-%H%M%S}"
        logs = (self._folder.root / f"{stem}{f'-{again}' * bool(again)}.mcap" for again in count())
        self._request = request._replace(log=str(next(log for log in logs if not log.exists())), is_operated=True)
        operation = Operation(self._request, {}, self._stopped, rig)
        self._is_on, self._shake, self._drive, self._set_points = operation.has_feedback, Strike(0.0), [], {}
        self._operation, self.watched = operation, Watched(operation.run.view, operation.run.news)
        if request.port in SIMULATED_PORTS:
            self._arm(operation)

    def arm(self, number: int) -> None:
        """The run with that number, whose port is open. It waits for no check, since a late start is a surprise."""
        with self._starting:
            operation = self._operation
            if not operation or number != self.number or self._stopped.is_set() or operation.run.view.phase != "ready":
                raise InputError("no run is waiting to be armed. Start one first.")
            self._arm(operation)

    def _arm(self, operation: Operation) -> None:
        operation.arm(may_reopen=False)
        self._set_points = operation.set_points

    def stop(self, reason: str) -> None:
        if not self._stopped.is_set():
            self._stop_reason = reason
            self._stopped.set()
        if operation := self._operation:
            threading.Thread(target=operation.run.stop, args=(self._stop_reason,), daemon=True).start()

    def _supervise(self, is_opened: threading.Event) -> None:
        while not (is_opened.is_set() and (self._operation is None or self._operation.run.has_ended)):
            is_gone = time.monotonic() - (self.seen_at or 0) > GONE_S
            if is_gone or self._stopped.is_set() or self._failure:
                self.stop(PAGE_GONE if is_gone else "stopped")
            time.sleep(_LOOK_S)
        if self._operation:
            self._operation.run.close("deactivated")
            if self._request and not self._operation.run.view.was_active:
                Path(self._request.log).unlink(missing_ok=True)  # it has no sample
        self._is_busy = False

    def close(self, reason: str = "interrupted") -> bool:
        """End any run. Whether the outputs are known to be zero."""
        self.stop(reason)
        return self._operation is None or self._operation.run.close(self._stop_reason)

    # During a run.

    def _running(self) -> Operation:
        operation = self._operation
        if not operation or operation.run.has_ended or operation.run.view.lifecycle != "active":
            raise InputError("nothing is running. Start a run first.")
        return operation

    def _operated(self) -> Operation:
        if not (operation := self._running()).is_operated:
            raise InputError("this run plays stored forces, which cannot be changed. Choose another controller.")
        return operation

    def switch(self, is_on: bool) -> None:
        operation = self._operated()
        if not operation.has_feedback:
            raise InputError("this run has no feedback. Choose a controller that has.")
        if not is_on and operation.rig.plant.growth:
            raise InputError("this rig falls over without feedback. Use STOP to end the run.")
        if is_on != self._is_on:
            self._is_on, self._drive = is_on, []
            operation.run.order(Switch(is_on), f"Switched feedback {'on' if is_on else 'off'}.")

    def set_gains(self, gains: Mapping[str, float]) -> None:
        with self._designing:
            self._operated().set_gains(gains)

    def set_points(self, values: Mapping[str, float]) -> None:
        with self._designing:
            (operation := self._operated()).set_reference(values)
            self._set_points = operation.set_points

    def strike(self, order: Strike) -> None:
        operation = self._operated()
        if operation.run.view.meta["port"] not in SIMULATED_PORTS:
            raise InputError("only a simulated rig can be struck from here. Pluck the real one by hand.")
        if order.hertz >= (highest := 0.5 / operation.rig.period):
            raise InputError(f"{order.hertz:g} Hz is past half the sample rate. Give less than {highest:g}.")
        note = f"Plucked the rig at {100 * order.strength:.0f} %."
        if order.hertz:
            self._shake = order
            note = (
                f"Shook the rig at {order.hertz:g} Hz and {100 * order.strength:.0f} %."
                if order.strength
                else "Ended the shaking."
            )
        operation.run.order(order, note)

    def is_driven_elsewhere(self, page: object) -> bool:
        """A page has the actuators to itself until it lets go, or its drive lapses."""
        return page is not self._driver and any(self._drive) and time.monotonic() < self._driven_at + DRIVE_LASTS_S

    def hear(self, page: object, drive: Sequence[float] | None) -> None:
        super().hear(page, drive)
        operation = self._operation
        if drive is None or not operation or not operation.is_operated or self._is_on or operation.run.view.index < 0:
            return
        if len(drive) != len(operation.rig.actuators) or not np.isfinite(drive).all() or self.is_driven_elsewhere(page):
            return
        if drive != self._drive or time.monotonic() > self._driven_at + DRIVE_LASTS_S / 4:
            is_driven = any(drive)
            note = "" if is_driven == any(self._drive) else "Began to drive by hand." if is_driven else "Let go."
            self._driver, self._drive, self._driven_at = page, list(drive), time.monotonic()
            operation.run.order(Drive(np.array(drive)), note)

    # What the page shows.

    def status(self) -> dict[str, Any]:
        operation, request = self._operation, self._request
        status: dict[str, Any] = {"canOperate": True, "number": self.number, "isBusy": self._is_busy}
        if operation is None or request is None:
            if self._failure:
                return status | _ended("refused", self._failure)
            return status | {"phase": "starting" if self._is_busy else "idle"}
        view = operation.run.view
        status |= {"name": operation.rig.source.name, "controls": self._controls(operation)}
        if operation.run.has_ended:
            status["log"] = Path(request.log).name if view.index > 0 else None
            if not view.summary and (failure := operation.run.failure):
                status |= _ended("fault", failure)
        if view.tested:
            status["wiring"] = findings.of_wiring(view.tested, view.meta, request.tested)
        return status | {"isTest": bool(request.tested)}

    def _controls(self, operation: Operation) -> dict[str, Any] | None:
        if not operation.is_operated:
            return None
        plant, meta = operation.rig.plant, operation.run.view.meta
        return {
            "canSwitch": operation.has_feedback and not plant.growth,
            "isOn": self._is_on,
            "gains": operation.gains,
            "setPoints": [[name, value, plant.sensors[name].unit] for name, value in self._set_points.items()],
            "actuators": [[keys["name"], keys["limit"], keys["unit"]] for keys in meta["actuators"]],
            "hertz": float(f"{1 / plant.vibration_period_s:.4g}") if meta["port"] in SIMULATED_PORTS else None,
            "isShaking": self._shake.strength > 0,
        }


def _ended(word: str, message: str) -> dict[str, Any]:
    return {"phase": word, "isOver": True, "verdict": Verdict(tone="bad", word=word, lines=[sentence(message)])}
