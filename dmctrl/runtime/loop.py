"""The one loop: read a sample, update, write a command. Nothing here prints, touches the disk or waits on a reader."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter_ns
from typing import NamedTuple, cast

import numpy as np

from dmctrl.control.command_buffer import CommandBuffer, LetDown
from dmctrl.control.controller import LARGEST_WINDOW, NO_ESTIMATES, Command, Controller, ControllerError, Measurement
from dmctrl.core.types import Progress
from dmctrl.runtime.guards.channels import Guard, SensorGuard
from dmctrl.runtime.link import BRIEF_MOVES, Fault, Sample, SampleStream
from dmctrl.runtime.recorder import Recorder
from dmctrl.runtime.timing import ComputeTimes
from dmctrl.systems.limits import ForceLimits

_FORGIVEN = 0.25
_SLOW_TICKS = 2  # running, which show a slow controller. One may be this computer's stall


@dataclass(frozen=True)
class LoopSettings:
    limits: ForceLimits
    delay: int  # a command starts this many periods after its sample
    watchdog: int  # samples; also how long solves may fail or be late
    ticks: int | None  # None runs until stopped
    backlog: int = 0  # so many samples older than the newest can still be answered on time
    period_ns: float = math.inf  # on the wall clock; in lockstep no tick is too slow
    let_down: LetDown | None = None


@dataclass
class Counts:
    ticks: int = 0  # periods since arming
    missed: int = 0  # samples that got no command of their own: lost, or too old by the time that they came
    duplicates: int = 0  # samples that came twice, or after a later one
    underruns: int = 0
    late_commands: int = 0
    failed_solves: int = 0


class _Tick(NamedTuple):
    began_ns: int
    spent_ns: int
    solved: bool
    command: Command  # as far as it was sent


class Loop:
    def __init__(
        self,
        link: SampleStream,
        controller: Controller,
        settings: LoopSettings,
        guards: Sequence[Guard],
        recorder: Recorder,
    ) -> None:
        self._link, self._controller, self._settings = link, controller, settings
        self._urgent_guards = [guard for guard in guards if guard.is_urgent]
        self._other_guards, self._recorder = [guard for guard in guards if not guard.is_urgent], recorder
        memory, is_open_loop = settings.watchdog + 2 * LARGEST_WINDOW, not controller.feedback
        self._commands = CommandBuffer(settings.limits, memory, settings.ticks, settings.let_down, is_open_loop)
        # How many periods a command covers. Feedback is soon out of date; stored forces never are.
        room = link.window - settings.delay
        self._moves = min(room, link.moves_per_command) if controller.feedback else room
        self._core, self._responder = controller.compiled_core(), None
        if self._core:
            self._commands.share_with(self._core, self._moves)
            if [type(guard) for guard in self._urgent_guards] == [SensorGuard]:  # any other must see a sample first
                self._responder = link.responder(self._core, cast(SensorGuard, self._urgent_guards[0]).trips)
        self._slow_ticks = 0  # running, that took longer than a period
        self._after_the_end: list[Sample] = []
        self.let_down_s = 0.0  # so far
        self._next_index = 0
        self._late_since: int | None = None
        self._failures = 0.0
        self._dropouts, self._newest_command = 0, Command(0, np.zeros((0, 0)))
        self._estimates = NO_ESTIMATES
        self.counts, self.times = Counts(), ComputeTimes()

    def opening(self) -> Command:
        """What the device holds when it is armed."""
        return self._commands.command(0, self._controller.opening(), self._settings.delay + self._moves)[0]

    def spin(self, progress: Progress) -> None:
        """Tick until the sample that closes the last period, and then let down any held force. Raises Fault."""
        end = self._settings.ticks
        while self._tick(*self._read()):
            progress(self.counts.ticks / end if end else 0.0)
        if end and self._settings.let_down and self._commands.ends_holding:
            self._let_down(end, self._settings.let_down, progress)

    def _row_for(self, index: int) -> int | None:
        """Of the command buffer, if the core can answer that sample by itself."""
        is_ready = self._responder and self._core and self._core.is_ready
        return self._commands.row_for(index, self._settings.delay + self._moves) if is_ready else None

    def _read(self) -> tuple[list[Sample], bool]:
        """Also whether the link has already answered the first."""
        if self._responder is None or (row := self._row_for(self._next_index)) is None:
            return self._link.read(), False
        return self._responder.read(self._next_index, row), self._responder.timing is not None

    def _tick(self, samples: list[Sample], is_answered: bool) -> bool:
        """Answer those of `samples` whose commands can still be on time. False when the run is complete."""
        began = perf_counter_ns()
        samples, settings, controller = self._in_order(samples), self._settings, self._controller
        recorded = 0
        try:
            for place, sample in enumerate(samples, 1):
                self._accept(sample)
                if self.counts.ticks == settings.ticks:
                    if self.is_of_the_run(sample):
                        self._review(sample)
                    self._after_the_end = samples[place - 1 :]
                    return False
                measurement = self._measurement(sample)
                # A controller that is slower than the clock would only fall further behind by answering older samples.
                backlog = settings.backlog if self._slow_ticks < _SLOW_TICKS else 0
                if samples[-1].index - sample.index > backlog and not is_answered:
                    self._pass_over(measurement)
                    self._review(sample)
                    began = perf_counter_ns()
                    continue
                is_followed = place < len(samples) and samples[place].index == sample.index + 1
                tick = self._answer(sample, measurement, began, is_followed, is_answered)
                self._dropouts, is_answered = max(self._dropouts - 1, 0), False
                self._record(samples[recorded:place])
                recorded = place
                self.times.add(tick.spent_ns)
                if (estimates := controller.estimates) is not self._estimates:
                    self._estimates = estimates
                    self._recorder.estimates(sample.index, estimates)
                self._recorder.tick(sample.index, *tick)
                controller.after_command(measurement)
                self._review(sample)
                self._watch_solves(sample, tick.solved)
                self._slow_ticks = self._slow_ticks + 1 if tick.spent_ns > settings.period_ns else 0
                began = perf_counter_ns()
        except ControllerError as error:
            raise Fault("controller", f"the controller failed: {error}. Fix it, and run again.") from error.__cause__
        finally:
            if recorded < len(samples):
                self._record(samples[recorded:])
        return True

    def _answer(
        self, sample: Sample, measurement: Measurement, began: int, is_followed: bool, is_answered: bool
    ) -> _Tick:
        """By the core alone where it can, and else by the controller."""
        responder, first, moves = self._responder, sample.index + self._settings.delay, self._moves
        if responder and not is_answered and (row := self._row_for(sample.index)) is not None:
            is_answered = responder.answer(sample, row, moves := min(moves, BRIEF_MOVES) if is_followed else moves)
        if is_answered and responder and responder.timing and self._core:
            self._newest_command = command = self._commands.written_by(self._core, first, moves)
            return _Tick(*responder.timing, True, command)
        self._newest_command, solved = self._commands.command(first, self._controller.update(measurement), self._moves)
        return _Tick(began, perf_counter_ns() - began, solved, self._write(self._newest_command, is_followed))

    def _write(self, command: Command, is_followed: bool) -> Command:
        is_brief = is_followed and self._controller.feedback
        return self._link.write(Command(command.first, command.forces[:BRIEF_MOVES]) if is_brief else command)

    def _let_down(self, end: int, let_down: LetDown, progress: Progress) -> None:
        """The controller, the counts and the log have no part in it. The device and the urgent guards still watch."""
        samples, newest, periods = self._after_the_end, end - 1, len(let_down.shares) - 1
        while True:
            for sample in samples:
                if sample.fault is not None:
                    raise sample.fault
                if sample.index <= newest:
                    continue
                newest = sample.index
                self.let_down_s = round(min(newest - end, periods) * let_down.period_s, 12)
                if newest >= end + periods:
                    return
                for guard in self._urgent_guards if newest > end else ():
                    guard.check(sample)
                if newest >= samples[-1].index - self._settings.backlog:
                    command, _ = self._commands.command(newest + self._settings.delay, None, self._moves)
                    self._write(command, sample is not samples[-1])
            progress(1.0)
            samples = self._link.read()

    def is_of_the_run(self, sample: Sample) -> bool:
        return self._settings.ticks is None or sample.index <= self._settings.ticks

    def _record(self, samples: list[Sample]) -> None:
        for sample in filter(self.is_of_the_run, samples):
            self._recorder.sample(sample)

    def _review(self, sample: Sample) -> None:
        for guard in self._other_guards:
            guard.check(sample)

    def _in_order(self, samples: list[Sample]) -> list[Sample]:
        """Without duplicates and stragglers. A fault always stays in."""
        kept, wanted = [], self._next_index
        for sample in samples:
            if sample.index < wanted and sample.fault is None:
                self.counts.duplicates += self.is_of_the_run(sample)
            else:
                kept.append(sample)
                wanted = sample.index + 1
        return kept

    def _accept(self, sample: Sample) -> None:
        lost = range(self._next_index, min(sample.index, self._settings.ticks or sample.index))
        self._next_index = sample.index + 1
        counts = self.counts
        counts.ticks = min(max(sample.index, counts.ticks), self._settings.ticks or sample.index)
        counts.underruns, counts.late_commands = sample.underruns, sample.late_commands
        if sample.fault is not None:
            # Commands that all come too late starve the watchdog just as none would.
            raise self._late_fault() if sample.fault.reason == "watchdog" and sample.late else sample.fault
        if len(lost) > self._settings.watchdog:
            raise Fault("link", f"{len(lost)} samples in a row were lost. Check the cable and link.baud.")
        for index in lost:
            forces = self._commands.sent(index - 1, 1 + self._settings.delay)
            self._pass_over(Measurement(index, None, forces[0], forces[1:]))
        for guard in self._urgent_guards:
            guard.check(sample)

    def _measurement(self, sample: Sample) -> Measurement:
        pending = self._commands.sent(sample.index, self._settings.delay)
        return Measurement(sample.index, sample.sensors, sample.applied, pending, sample.true_state)

    def _pass_over(self, measurement: Measurement) -> None:
        self.counts.missed += 1
        self._controller.observe(measurement)
        if self._controller.feedback and self._newest_command.forces[:1].any():
            self._watch_dropouts(measurement.index + self._settings.delay)

    def _watch_dropouts(self, period: int) -> None:
        """A period whose force falls to zero for want of an answer counts, and each answer makes up for one."""
        self._dropouts += not self._commands.sent(period, 1).any()
        if self._dropouts > self._settings.watchdog:
            raise Fault(
                "late",
                "most samples have been lost or too old to answer, so the controller acts in only part of the periods. "
                "Check the cable, close programs that load this computer, and raise control.delay or control.period.",
            )

    def _watch_solves(self, sample: Sample, solved: bool) -> None:
        self.counts.failed_solves += not solved
        # Failures that come and go count too: a good solve makes up for only a part of a bad one.
        self._failures = max(self._failures + (-_FORGIVEN if solved else 1), 0.0)
        if self._failures > self._settings.watchdog:
            raise Fault(
                "solver",
                f"the controller has found no forces for {self._settings.watchdog} samples. Check its cost and limits; "
                "or if it is your own, that its update returns finite forces, and not None.",
            )
        if not sample.late:
            self._late_since = None
        elif self._late_since is None:
            self._late_since = sample.index
        elif sample.index - self._late_since >= self._settings.watchdog:
            raise self._late_fault()

    def _late_fault(self) -> Fault:
        return Fault(
            "late",
            f"commands have come too late for {self._settings.watchdog} samples; a tick took "
            f"{self.times.summary_us()['mean'] / 1000:.2g} ms to compute on average. Raise control.delay or "
            "control.period, or shorten control.horizon.",
        )
