"""The monitor's sequence: regulate under the governor, and run the on-off test whenever the motion stalls."""

import math
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from dmctrl.channels.calibration import CalibratedSensor
from dmctrl.control.cap import Cap
from dmctrl.core.types import Array
from dmctrl.runtime.monitor import on_off_test
from dmctrl.runtime.monitor.diagnosis import Channels, diagnose, reversal_fault, shows_a_reversal
from dmctrl.runtime.monitor.energy_meter import CYCLES, EnergyMeter
from dmctrl.runtime.monitor.frozen_sensors import FrozenSensors, Nudge
from dmctrl.runtime.monitor.governor import BLOCKS, Governor
from dmctrl.runtime.monitor.history import History
from dmctrl.runtime.monitor.modal_table import ModalTable
from dmctrl.runtime.monitor.on_off_test import Finding, Strikes, Verdict
from dmctrl.runtime.monitor.polarity import PolarityCheck, Responses
from dmctrl.runtime.monitor.stall import StallDetector
from dmctrl.systems.limits import ForceLimits

_Result = TypeVar("_Result")
Blocks: TypeAlias = Generator[None, None, _Result]  # each yield waits for a block

_PAUSES = 18, 30, 60  # blocks. A pause goes on to the next length while the lines are not resolved
_SPELL, _LONG_SPELL = 8, 24  # blocks of feedback between the pauses
_HOLD = 12  # blocks over which a held force is averaged
_RESOLVED, _HOPELESS = 0.003, 0.03  # a pause's residual
_LOADED, _DRIVEN = 1.5, 0.02  # growth in a pause that shows a load: at once, in energy; and at last, in a line
_FADING = 0.6  # a longer pause would leave only noise
_TRUST = 9.0  # the baseline under a load, over the energy
_TRIALS = 2.0, 4.0  # the steps towards it while the polarity is in doubt
_AT_LIMIT, _BUSY = 0.98, 0.25  # of a limit


class Setup(NamedTuple):
    table: ModalTable
    responses: Responses | None  # a linkage's change with its pose, so it has none
    sensors: Sequence[CalibratedSensor]
    nudges: Sequence[Nudge | None]
    channels: Channels
    limits: ForceLimits
    delay: int
    is_gentle: bool  # it damps a rig that can wait, so the governor may hold its force back
    damped_modes: Sequence[bool]  # those that the feedback is meant to damp
    load_forces: Array  # what it may take to work against the stated loads


class Monitor:
    """All that it does follows from the samples, so a rerun of the log gives the same forces."""

    def __init__(self, setup: Setup) -> None:
        self._setup, table = setup, setup.table
        self._block, self._width = table.cycle // BLOCKS, len(setup.limits.force)
        with np.errstate(invalid="ignore"):
            slewing = np.nan_to_num(setup.limits.force / setup.limits.change, nan=0, posinf=table.cycle).max()
        self._settling = math.ceil((setup.delay + 1 + min(slewing, 4 * table.cycle)) / self._block)
        capacity = (2 * _PAUSES[-1] + _LONG_SPELL + self._settling + 2) * self._block
        self._history = History(capacity, len(setup.sensors), self._width)
        self._meter = EnergyMeter(table, setup.sensors)
        self._governor = Governor(self._meter, self._history, setup.delay, setup.load_forces)
        self._frozen = FrozenSensors(setup.sensors, setup.nudges, self._history, self._block, self._settling)
        self._ranges = np.array([sensor.range for sensor in setup.sensors])
        self._stall = StallDetector(2 * table.decays[0] * table.cycle, setup.is_gentle)
        if setup.load_forces.any():
            self._stall.loaded(self._governor.least_baseline)
        self._strikes = Strikes(table, setup.damped_modes)
        self._baselines: list[float] = []  # those still to come
        self._polarity = setup.responses and PolarityCheck(setup.responses, self._history)
        # Feedback's force stays within `_cap` of `_held`. No cap means that it is free.
        self._held = np.zeros(self._width)
        self._cap: Array | None = np.zeros(self._width) if setup.is_gentle else None
        self.cap = Cap(self._width)  # that, or a nudge
        self._asked = self.cap.asked
        self.samples, self.is_testing = 0, False
        self.follow(has_reference=False)
        self._steps, self._sensor_steps = self._watch(), self._frozen.watch()

    def follow(self, has_reference: bool) -> None:
        """A reference may be set or withdrawn during the run."""
        self._is_gentle = self._setup.is_gentle and not has_reference
        self._frozen.has_reference = not self._is_gentle
        if self._is_gentle:
            self._held = np.zeros(self._width)
        self._set_cap()

    def record(self, readings: Array | None, expected: Array | float, forces: Array) -> None:
        """Every sample in turn, with the feedback's share of the forces just applied. Raises Fault."""
        self._history.append(readings, expected, forces)
        self.samples += 1
        phase = self.samples % self._block
        if phase == self._block // 2:  # apart from the rest, so that no tick has all of the work
            was_nudging = self._frozen.nudge is not None
            next(self._sensor_steps)
            if self._frozen.nudge is not None and not was_nudging:
                self._hold()
            if was_nudging or self._frozen.nudge is not None:
                self._set_cap()
        if phase == 0 and self.samples >= self._meter.length:
            self._governor.measure()
            next(self._steps)
            self._set_cap()
        if self._polarity:
            self._polarity.step(self.samples)
            if self._polarity.reversal and not self.is_testing:  # a test that convicts tells more of the cause
                raise reversal_fault(self._polarity.reversal, self._setup.channels)

    def _set_cap(self) -> None:
        """Feedback would cancel a nudge."""
        nudge, cap = self._frozen.nudge, np.inf if self._cap is None else self._cap
        self.cap.centre[:], self.cap.bound[:] = (self._held, cap) if nudge is None else (self._held + nudge, 0)
        self.intervenes = self._cap is not None or nudge is not None

    def _hold(self) -> None:
        """Feedback that is not gentle may be holding the rig aside, and that force stays on."""
        if not self._is_gentle and self._cap is None:
            forces = self._history.last(_HOLD * self._block).forces
            self._held = np.average(forces, axis=0, weights=np.hanning(len(forces)))

    def _watch(self) -> Iterator[None]:
        lengths = 2
        while True:
            yield from self._regulate()
            self._switch(is_testing=True)
            verdict = yield from self._test(_PAUSES[:lengths])
            self._switch(is_testing=False)
            lengths += self._stall.is_strict and verdict is Verdict.UNCLEAR
            self._governor.raise_baseline(0.95 * self._governor.mean_energy())
            self._stall.tested(self._governor.mean_energy(), is_cleared=not self._strikes.count)

    def _switch(self, is_testing: bool) -> None:
        self.is_testing = is_testing
        if self._polarity:
            self._polarity.switched(self.samples)

    def _is_strike(self, finding: Finding) -> bool:
        """Raises Fault on the last one."""
        is_strike = self._strikes.add(finding)
        if self._strikes.convict:
            raise diagnose(finding, self._setup.table, self._setup.channels)
        return is_strike

    def _regulate(self) -> Blocks[None]:
        """Until a test is due."""
        limits, cycle = self._setup.limits, self._setup.table.cycle
        while True:
            is_capped = False
            for _ in range(BLOCKS):
                if self._baselines and self._polarity and not self._polarity.is_pending:
                    if self._polarity.suspects:
                        return
                    self._widen(self._polarity)
                self._cap, self._asked[:] = self._governor.cap() if self._is_gentle else None, 0
                yield
                is_capped |= self._cap is not None and bool((self._asked > self._cap).any())
            forces, energy = self._history.last(cycle).forces, self._governor.mean_energy()
            swing = np.ptp(forces, axis=0) / 2 / limits.force
            pace = np.abs(np.diff(forces, axis=0)).max(axis=0) / limits.change
            is_saturated = is_capped or max(swing.max(), pace.max()) > _AT_LIMIT
            is_moving = energy > self._meter.rest_energy / 2 or swing.max() > _BUSY
            if self._stall.is_due(energy, is_moving and not self._governor.is_disturbed, is_saturated):
                return

    def _wait(self, blocks: int, cap: Array | float) -> Blocks[None]:
        self._cap = np.zeros(self._width) + cap
        for _ in range(blocks):
            yield

    def _errors(self, blocks: int) -> Array:
        return self._history.last(blocks * self._block).errors / self._ranges

    def _test(self, pauses: Sequence[int]) -> Blocks[Verdict]:
        table, governor, window = self._setup.table, self._governor, round(pauses[0] / on_off_test.PAUSE)
        before, pushed = self._errors(window), self._history.last(window * self._block).forces.copy()
        self._hold()
        yield from self._wait(self._settling + (CYCLES + 1) * BLOCKS, 0)
        waited, free_energy = (CYCLES + 1) * BLOCKS, governor.mean_energy()
        for pause in pauses:
            yield from self._wait(pause - waited, 0)
            waited, first = pause, self._errors(pause)
            if governor.mean_energy() > _LOADED * free_energy:
                self._trust()
                return Verdict.UNCLEAR
            if self._is_strike(on_off_test.classify_pause(before, pushed, first, table, self._meter.noise)):
                return Verdict.SUSTAINS
            steadiness, is_fading = on_off_test.steadiness(first, table), governor.mean_energy() < _FADING * free_energy
            if steadiness.residual < _RESOLVED or (is_fading and pause > pauses[0]):
                break
        finding, is_lasting = Finding(Verdict.UNCLEAR, []), governor.mean_energy() > self._meter.rest_energy / 4
        while steadiness.residual < _HOPELESS and self._is_strike(finding := (yield from self._spell(waited))):
            pass
        if max(steadiness.rise, 3 * steadiness.residual) > _DRIVEN and is_lasting:
            self._trust()
        return finding.verdict

    def _trust(self) -> None:
        """The motion is not free even with no force, so there is a load, and feedback needs room to work against it."""
        energy, self._strikes.count = self._governor.mean_energy(), 0
        self._stall.loaded(_TRUST * energy)
        if not (self._is_gentle and self._polarity) or self._polarity.confirms:
            self._governor.raise_baseline(_TRUST * energy)
        elif not (self._baselines and self._polarity.suspects):  # or feedback's own doing would earn it more
            first, *self._baselines = (factor * energy for factor in (*_TRIALS, _TRUST))
            self._governor.raise_baseline(first)

    def _widen(self, polarity: PolarityCheck) -> None:
        """The last step in the force showed no reversal. The next one is judged too, unless the wiring is confirmed."""
        if polarity.confirms:
            del self._baselines[:-1]
        else:
            polarity.switched(self.samples)
        self._governor.raise_baseline(self._baselines.pop(0))

    def _spell(self, pause: int) -> Blocks[Finding]:
        """After a pause of so many blocks: feedback, and then another pause."""
        governor, first = self._governor, self._errors(pause)
        is_long = self._is_gentle and governor.has_room  # a faint line needs time to stand out from the noise
        blocks, self._asked[:], is_disturbed = _LONG_SPELL if is_long else _SPELL, 0, False
        cap = governor.test_cap(_SPELL * self._block)
        for _ in range(blocks):
            yield from self._wait(1, cap := governor.cap() if is_long else cap)
            is_disturbed |= governor.is_disturbed
        gain = float(np.linalg.norm(np.minimum(cap, self._asked)) / (np.linalg.norm(self._asked) + 1e-300))
        for _ in range(self._settling + pause):
            yield from self._wait(1, 0)
            is_disturbed |= governor.is_disturbed
        if is_disturbed:
            return Finding(Verdict.UNCLEAR, [])
        between = self._history.last((blocks + self._settling + pause) * self._block).forces[: -pause * self._block]
        finding = on_off_test.classify(first, between - self._held, self._errors(pause), self._setup.table, gain)
        if finding.verdict in (Verdict.DAMPS, Verdict.UNCLEAR) and shows_a_reversal(finding, self._setup.table):
            return Finding(Verdict.OPPOSES, finding.lines)
        return finding._replace(is_conclusive=finding.is_conclusive and not is_long)
