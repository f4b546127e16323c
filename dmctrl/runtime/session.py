"""One run, in the lifecycle of a ROS 2 node. It owns the link and the recorder, and disarms on every way out."""

import gc
import math
from collections import deque
from contextlib import ExitStack
from dataclasses import asdict
from enum import Enum
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dmctrl.control.command_buffer import LetDown
from dmctrl.core.errors import InputError, log_warnings
from dmctrl.core.signals import StopRequested, StopSignals
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Progress, no_progress
from dmctrl.runtime import preflight
from dmctrl.runtime.guards.choice import check_start, guards_of
from dmctrl.runtime.job import Job
from dmctrl.runtime.link import Fault, Link, LinkTiming, Strike
from dmctrl.runtime.loop import Counts, Loop, LoopSettings
from dmctrl.runtime.on_board import BoardLink, refitted
from dmctrl.runtime.privileges import Privileges
from dmctrl.runtime.recorder import Listener, Recorder
from dmctrl.runtime.timing import ComputeTime, ComputeTimes, time_controller, without_garbage_collection

if TYPE_CHECKING:
    from dmctrl.runtime.remote import Remote

_KEPT_BYTES = 30 * 2**20
_GLIMPSE_S = 0.015
_YOUNG_OBJECTS = 10_000  # more than the recorder's batches hold


class Lifecycle(Enum):
    """The primary states of a ROS 2 managed node. Outputs are zero in all but ACTIVE."""

    UNCONFIGURED = "unconfigured"
    INACTIVE = "inactive"
    ACTIVE = "active"
    FINALIZED = "finalized"


class Session:
    """It is armed at most once: its controller's state belongs to that run. Nothing is opened until it is configured.

    `allow_arming`, `order` and `stop` may be called from another thread during `run`.
    """

    def __init__(self, job: Job, link: Link, recorder: Recorder, lockstep: bool, privileges: Privileges) -> None:
        self.job, self.state, self.privileges = job, Lifecycle.UNCONFIGURED, privileges
        self.stop_reason: str | None = None
        self.fault: str | None = None  # cause and recovery, if a fault ended the run
        self.cause: BaseException | None = None  # what a user's code raised
        self.disarm_confirmed = False
        self._link, self.recorder, self._lockstep = link, recorder, lockstep
        self._loop: Loop | None = None
        self._while_active, self._signals = ExitStack(), StopSignals()
        self._may_arm, self._orders, self._next_glimpse = False, deque[tuple[Any, str]](), 1

    def subscribe(self, listener: Listener) -> None:
        """It is given the log's events in batches, and the controller's estimate. It must return at once."""
        self.recorder.listener = listener

    def allow_arming(self) -> None:
        self._may_arm = True

    def order(self, what: Any, note: str) -> None:
        """A Strike, or what the controller can `adopt`. It is taken up between two ticks, and any `note` is logged."""
        self._orders.append((what, note))

    def _obey(self, what: Any, note: str) -> None:
        if isinstance(what, Strike):
            self._link.strike(what)
        else:
            self.job.controller.adopt(what)
        if note:
            self.recorder.action(self.loop.counts.ticks, note)

    def _glimpse(self, index: int) -> None:
        """Between two ticks, when the estimate is that of this sample."""
        controller, compensator = self.job.controller, self.job.compensator
        self._next_glimpse = index + max(round(_GLIMPSE_S / self.job.plant.period), 1)
        if compensator is not None:
            estimate = None if controller.estimate is None else controller.estimate[: len(compensator.law.model.A)]
            has_reference = controller.references or self.job.course
            expected = np.array(controller.expected(index)).tolist() if has_reference else None
            self.recorder.tell("glimpse", index, None if estimate is None else estimate.tobytes(), expected)

    def stop(self, reason: str) -> None:
        self._signals.request(reason)

    @property
    def loop(self) -> Loop:
        assert self._loop is not None, "the session is not configured"
        return self._loop

    def configure(self) -> None:
        self._require(Lifecycle.UNCONFIGURED)
        with one_thread():
            compute = ComputeTime() if self._lockstep else time_controller(self.job)
        with self.privileges.keeping_the_core_free():
            self._link.open()
            try:
                self._loop = self._fitted_loop(compute)
            except Fault as fault:
                raise InputError(str(fault)) from None
            self.recorder.open()  # after the handshake, so that a wrong port leaves no log
        self.recorder.tell("described", self.recorder.meta, self.job.compensator)
        for caution in self.job.cautions:
            self.recorder.tell("warning", caution)
        self._enter(Lifecycle.INACTIVE)

    def _fitted_loop(self, compute: ComputeTime) -> Loop:
        """For the device and the link that are really there."""
        link = self._link
        preflight.check_damping(self.job, link)
        timing = link.measure_timing(compute.seconds)
        if self.job.on_board:
            job = self._load(cast(BoardLink, link), timing)
        elif (job := preflight.covering(self.job, link, timing, compute)) is not self.job:
            self._take_up(job)
        log_warnings(*(cautions := [*link.cautions, *preflight.encoder_cautions(job, link)]))
        self.job, plant = job._replace(cautions=[*job.cautions, *cautions]), job.plant
        with one_thread():
            guards = [*guards_of(job), *check_start(job, link)]
        lead = plant.delay if job.controller.feedback else link.window
        period_ns = math.inf if self._lockstep else plant.period * 1e9
        let_down = LetDown.shaped(plant.vibration_period_s, plant.period, plant.bearable_forces())
        backlog = job.watchdog if job.on_board else max(lead - timing.transit, 0)
        settings = LoopSettings(plant.limits, plant.delay, job.watchdog, job.ticks, backlog, period_ns, let_down)
        return Loop(link, job.controller, settings, guards, self.recorder)

    def _load(self, link: BoardLink, timing: LinkTiming) -> Job:
        self._take_up(job := refitted(self.job, link, timing))
        assert job.on_board is not None
        self.recorder.meta.update(on_board=job.meta["on_board"], controller=job.name)
        link.load(job.on_board.design, job.on_board.bounds)
        return job

    def _take_up(self, job: Job) -> None:
        """In place of the first job, whose delay was too short, or which was made for any board."""
        first, self.job = self.job, job
        self._link.set_delay(job.plant.delay)
        self.recorder.meta.update(rig=job.meta["rig"], stated_delay=first.plant.delay)
        log_warnings(*(caution for caution in job.cautions if caution not in first.cautions))
        self._link.catch_up()

    def arm(self, waiting: Progress = no_progress) -> None:
        self._require(Lifecycle.INACTIVE)
        if self.stop_reason is not None:
            raise RuntimeError("this session has already run; make a new one")
        self._while_active.enter_context(one_thread())
        # Once it has freed a block this large, glibc keeps smaller ones, and a tick's arrays cost no page faults.
        np.empty(_KEPT_BYTES, dtype=np.uint8)
        self._while_active.enter_context(without_garbage_collection())
        self.privileges.claim(self._while_active)
        opening = self.loop.opening()
        self.recorder.start(opening)
        self._enter(Lifecycle.ACTIVE)  # first, so that a failure halfway through arming still disarms
        if not self._lockstep:
            self._link.catch_up()
        self._link.arm(opening.forces, waiting)

    def spin(self, progress: Progress = no_progress) -> None:
        self._require(Lifecycle.ACTIVE)
        self.loop.spin(progress)
        self.stop_reason = "completed"

    def disarm(self) -> None:
        self._require(Lifecycle.ACTIVE)
        last_samples = self._link.disarm()
        self.disarm_confirmed = last_samples is not None
        self.stop_reason = self.stop_reason or "deactivated"
        if self.stop_reason != "completed":
            for sample in filter(self.loop.is_of_the_run, last_samples or ()):
                self.recorder.sample(sample)
        self._enter(Lifecycle.INACTIVE)

    def shutdown(self) -> None:
        """From any state."""
        if self.state is Lifecycle.FINALIZED:
            return
        with self._while_active, ExitStack() as last:  # each step is taken even if the one before it raises
            last.callback(lambda: self.recorder.close(self.summary()))
            last.callback(self._enter, Lifecycle.FINALIZED)
            last.callback(self._link.close)
            if self.state is Lifecycle.ACTIVE:
                self.disarm()

    def run(self, progress: Progress = no_progress, remote: "Remote | None" = None) -> None:
        """The whole lifecycle. A fault or a signal sets `stop_reason`; other exceptions pass once disarmed."""

        def between_ticks(fraction: float) -> None:
            if signals.reason:  # off the main thread; or a controller, or a finaliser, swallowed the signal's exception
                raise StopRequested
            while self._orders:
                self._obey(*self._orders.popleft())
            if remote and self.loop.counts.ticks >= self._next_glimpse:
                self._glimpse(self.loop.counts.ticks)
            if gc.get_count()[0] > _YOUNG_OBJECTS:  # a user's controller leaves cycles, which would fill the memory
                gc.collect(0)
            progress(fraction)

        log_warnings(*self.job.cautions)
        with self._signals as signals, ExitStack() as listening:
            try:
                try:
                    if remote:
                        listening.enter_context(remote.commanding(self))
                    self.configure()
                    while remote and not self._may_arm:
                        self._link.idle()
                        between_ticks(0.0)
                    between_ticks(0.0)
                    self.arm(between_ticks)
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
            **self._link.findings,
            "compute_us": times.summary_us(),
            "let_down_seconds": self._loop.let_down_s if self._loop else 0.0,
            "rms": self.recorder.rms(),
            "estimates": dict(self.job.controller.estimates),
            "granted": self.privileges.granted,
        }

    def _require(self, state: Lifecycle) -> None:
        if self.state is not state:
            raise RuntimeError(f"the session is {self.state.value}, and this transition starts from {state.value}")

    def _enter(self, state: Lifecycle) -> None:
        self.state = state
        self.recorder.state(state.value)
