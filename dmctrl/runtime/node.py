"""The lifecycle node: it owns the device and the recorder, and disarms on every way out."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from enum import StrEnum
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.core.errors import InputError
from dmctrl.core.signals import StopRequested, StopSignals
from dmctrl.core.types import Progress, no_progress
from dmctrl.runtime.link import Fault, Hardware
from dmctrl.runtime.loop import Counts, Loop
from dmctrl.runtime.privileges import Privileges
from dmctrl.runtime.recorder import Recorder
from dmctrl.runtime.timing import ComputeTimes

_KEPT_BYTES = 30 * 2**20
_YOUNG_OBJECTS = 10_000  # more than the recorder's batches hold


class Lifecycle(StrEnum):
    """The primary states of a ROS 2 managed node. Outputs are zero in all but ACTIVE."""

    UNCONFIGURED = "unconfigured"
    INACTIVE = "inactive"
    ACTIVE = "active"
    FINALIZED = "finalized"


class ControlNode:
    """One run. A node is armed at most once: its controller's state belongs to that run."""

    def __init__(
        self, hardware: Hardware, preflight: Callable[[], Loop], recorder: Recorder, privileges: Privileges
    ) -> None:
        """`preflight` is called once the hardware is open, and gives the loop that suits it."""
        self.state = Lifecycle.UNCONFIGURED
        self.stop_reason: str | None = None
        self.fault: str | None = None  # cause and recovery, if a fault ended the run
        self.cause: BaseException | None = None  # what a user's controller raised
        self.disarm_confirmed = False
        self._hardware, self._recorder, self.privileges = hardware, recorder, privileges
        self._preflight = preflight
        self._loop: Loop | None = None
        self._while_active = ExitStack()

    @property
    def loop(self) -> Loop:
        assert self._loop is not None, "the node is not configured"
        return self._loop

    def configure(self) -> None:
        self._require(Lifecycle.UNCONFIGURED)
        with self.privileges.keeping_the_core_free():
            self._hardware.open()
            try:
                self._loop = self._preflight()
            except Fault as fault:
                raise InputError(str(fault)) from None
            self._recorder.open()  # after the handshake, so that a wrong port leaves no log
        self._enter(Lifecycle.INACTIVE)

    def activate(self, waiting: Progress = no_progress) -> None:
        self._require(Lifecycle.INACTIVE)
        if self.stop_reason is not None:
            raise RuntimeError("this node has already run; make a new one")
        self._while_active.enter_context(threadpool_limits(1))
        # Once it has freed a block this large, glibc keeps smaller ones, and a tick's arrays cost no page faults.
        np.empty(_KEPT_BYTES, dtype=np.uint8)
        if gc.isenabled():  # a tick makes no cycles, so counting references frees all that it leaves
            gc.collect(0)
            gc.disable()
            self._while_active.callback(gc.enable)
        self.privileges.claim(self._while_active)
        opening = self.loop.opening()
        self._recorder.start(opening)
        self._enter(Lifecycle.ACTIVE)  # first, so that a failure halfway through arming still disarms
        self._hardware.arm(opening.forces, waiting)

    def spin(self, progress: Progress = no_progress) -> None:
        self._require(Lifecycle.ACTIVE)
        self.loop.spin(progress)
        self.stop_reason = "completed"

    def deactivate(self) -> None:
        self._require(Lifecycle.ACTIVE)
        last_samples = self._hardware.disarm()
        self.disarm_confirmed = last_samples is not None
        self.stop_reason = self.stop_reason or "deactivated"
        if self.stop_reason != "completed":
            for sample in filter(self.loop.is_of_the_run, last_samples or ()):
                self._recorder.sample(sample)
        self._enter(Lifecycle.INACTIVE)

    def shutdown(self) -> None:
        """From any state."""
        if self.state is Lifecycle.FINALIZED:
            return
        with self._while_active, ExitStack() as last:  # each step is taken even if the one before it raises
            last.callback(lambda: self._recorder.close(self.summary()))
            last.callback(self._enter, Lifecycle.FINALIZED)
            last.callback(self._hardware.close)
            if self.state is Lifecycle.ACTIVE:
                self.deactivate()

    def run(self, progress: Progress = no_progress) -> None:
        """The whole lifecycle. A fault or a signal sets `stop_reason`; other exceptions pass once disarmed."""

        remote = self._recorder.remote

        def between_ticks(fraction: float) -> None:
            if signals.reason:  # off the main thread; or a controller, or a finaliser, swallowed the signal's exception
                raise StopRequested
            if remote:
                remote.between_ticks()
            if gc.get_count()[0] > _YOUNG_OBJECTS:  # a user's controller leaves cycles, which would fill the memory
                gc.collect(0)
            progress(fraction)

        with StopSignals() as signals, ExitStack() as listening:
            try:
                try:
                    if remote:
                        listening.enter_context(remote.listening(signals.request))
                    self.configure()
                    while remote and not remote.may_arm:
                        self._hardware.idle()
                        between_ticks(0.0)
                    between_ticks(0.0)
                    self.activate(between_ticks)
                    self.spin(between_ticks)
                finally:
                    signals.hold()
            except Fault as fault:
                self.stop_reason, self.fault, self.cause = fault.reason, str(fault), fault.__cause__
            except KeyboardInterrupt:
                self.stop_reason = signals.reason or "interrupted"
            except BaseException:
                self.stop_reason = "error"
                raise
            finally:
                self.shutdown()
            if self.fault is None:  # a signal during the shutdown must still stop a script of many runs
                self.stop_reason = signals.reason or self.stop_reason

    def summary(self) -> dict[str, Any]:
        counts, times = (self._loop.counts, self._loop.times) if self._loop else (Counts(), ComputeTimes())
        return {
            "stop_reason": self.stop_reason,
            "fault": self.fault,
            "disarm_confirmed": self.disarm_confirmed,
            **asdict(counts),
            **self._hardware.findings,
            "compute_us": times.summary_us(),
            "let_down_seconds": self._loop.let_down_s if self._loop else 0.0,
            "granted": self.privileges.granted,
        }

    def _require(self, state: Lifecycle) -> None:
        if self.state is not state:
            raise RuntimeError(f"the node is {self.state}, and this transition starts from {state}")

    def _enter(self, state: Lifecycle) -> None:
        self.state = state
        self._recorder.state(state)
