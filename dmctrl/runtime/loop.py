"""The one loop: read a sample, update, write a command. Nothing here prints, touches the disk or waits on a reader."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter_ns

from dmctrl.control.controller import Controller, ControllerError, Measurement
from dmctrl.planning.limits import ForceLimits
from dmctrl.runtime.guards import Guard
from dmctrl.runtime.hardware import Command, Fault, Link, Sample
from dmctrl.runtime.recorder import Recorder
from dmctrl.runtime.schedule import Schedule
from dmctrl.runtime.timing import ComputeTimes
from dmctrl.types import Progress

_FORGIVEN = 0.25
_LARGEST_WINDOW = 255  # the protocol counts a device's window in one byte


@dataclass(frozen=True)
class LoopSettings:
    limits: ForceLimits
    delay: int  # a command starts this many periods after its sample
    watchdog: int  # samples; also how long solves may fail or be late
    ticks: int | None  # None runs until stopped


@dataclass
class Counts:
    ticks: int = 0  # periods since arming
    missed: int = 0  # samples that got no command of their own: lost, or overtaken by the next
    duplicates: int = 0  # samples that came twice, or after a later one
    underruns: int = 0
    late_commands: int = 0
    failed_solves: int = 0


class Loop:
    def __init__(
        self,
        hardware: Link,
        controller: Controller,
        settings: LoopSettings,
        guards: Sequence[Guard],
        recorder: Recorder,
    ) -> None:
        self._hardware, self._controller, self._settings = hardware, controller, settings
        self._urgent_guards = [each for each in guards if each.is_urgent]
        self._other_guards, self._recorder = [each for each in guards if not each.is_urgent], recorder
        self._schedule = Schedule(settings.limits, settings.watchdog + 2 * _LARGEST_WINDOW, settings.ticks)
        self._next_index = 0
        self._late_since: int | None = None
        self._failures = 0.0
        self.counts, self.times = Counts(), ComputeTimes()

    def _moves(self) -> int:
        """How many periods a command covers. Feedback is soon out of date; stored forces never are."""
        room = self._hardware.window - self._settings.delay
        return min(room, self._hardware.moves_per_command) if self._controller.feedback else room

    def opening(self) -> Command:
        """What the device holds when it is armed."""
        return self._schedule.command(0, self._controller.opening(), self._settings.delay + self._moves())[0]

    def spin(self, progress: Progress) -> None:
        """Tick until the sample that closes the last period. Raises Fault."""
        end = self._settings.ticks
        while self._tick(self._hardware.read()):
            progress(self.counts.ticks / end if end else 0.0)

    def _tick(self, samples: list[Sample]) -> bool:
        """Answer the newest of `samples`. False when the run is complete."""
        began = perf_counter_ns()
        samples = self._in_order(samples)
        if not samples:
            return True
        newest = samples[-1]
        try:
            for sample in samples:
                self._accept(sample)
                if self.counts.ticks == self._settings.ticks:
                    self._review(samples)
                    return False
                if sample is not newest:
                    self._pass_over(self._measurement(sample))
            answer = self._controller.update(self._measurement(newest))
            command, solved = self._schedule.command(newest.index + self._settings.delay, answer, self._moves())
            spent = perf_counter_ns() - began
            command = self._hardware.write(command)
        except ControllerError as error:
            raise Fault("controller", f"the controller failed: {error}. Mend it, and run again.") from error.__cause__
        finally:
            for sample in samples:
                self._recorder.sample(sample)
        self.times.add(spent)
        self._recorder.tick(newest.index, began, spent, solved, command)
        self._review(samples)
        self._watch_solves(newest, solved)
        return True

    def _review(self, samples: list[Sample]) -> None:
        for sample in samples:
            for guard in self._other_guards:
                guard.check(sample)

    def _in_order(self, samples: list[Sample]) -> list[Sample]:
        """Without duplicates, stragglers, and samples from after the run's end. A fault always stays in."""
        kept, wanted, end = [], self._next_index, self._settings.ticks
        for sample in samples:
            if end is not None and wanted > end:
                break
            if sample.index < wanted and sample.fault is None:
                self.counts.duplicates += 1
            else:
                kept.append(sample)
                wanted = sample.index + 1
        return kept

    def _accept(self, sample: Sample) -> None:
        lost = range(self._next_index, sample.index)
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
            forces = self._schedule.sent(index - 1, 1 + self._settings.delay)
            self._pass_over(Measurement(index, None, forces[0], forces[1:]))
        for guard in self._urgent_guards:
            guard.check(sample)

    def _measurement(self, sample: Sample) -> Measurement:
        pending = self._schedule.sent(sample.index, self._settings.delay)
        return Measurement(sample.index, sample.sensors, sample.applied, pending, sample.true_state)

    def _pass_over(self, measurement: Measurement) -> None:
        self.counts.missed += 1
        self._controller.observe(measurement)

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
