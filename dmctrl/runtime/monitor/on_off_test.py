"""Whether feedback feeds the motion, from a spell of it between two pauses.

A load goes on whether feedback is on or off. So the logarithm of a spectral line's amplitude is fitted, over both
pauses, with one straight line and a step between them. The step is the feedback's own doing. It counts only if the
fit is far better than the step is large, which a random load spoils, and if the forces can have made it, which a
pluck spoils. A tone between the modes leaves no step.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy import fft

from dmctrl.core.types import Array, Complex
from dmctrl.runtime.monitor.modal_table import ModalTable

PAUSE = 1.5  # windows
_OFFSETS = 9  # of the window within a pause
_PADDING = 8
_ABOVE_NOISE = 50  # a line's power, over that of the lower quartile
_MOST_LINES, _WEAKEST = 6, 0.003  # and a line's energy, over the strongest one's
_SIGNIFICANT, _LEAST_STEP = 8.0, 0.002  # a step over the fit's rms residual; and in itself
_PLAUSIBLE = 4.0  # a change over what the model says that the force can do
_IDLE = 0.1  # likewise
_CONCLUSIVE, _CONCLUSIVE_RESIDUAL, _CONCLUSIVE_CHANGE = 30.0, 0.004, 2.0  # those bounds, for one spell to be enough
_DIES = 0.15  # feedback that works amplifies no tone by as much as the inverse of this
_ENOUGH = 3
_SAME_LINE = 0.05  # in frequency


class Verdict(Enum):
    FEEDS = auto()  # it adds more than half of what damping takes
    SUSTAINS = auto()  # the motion that it works on stops when it does
    IDLES = auto()  # it pushes on a free vibration, to no effect
    OPPOSES = auto()  # one actuator undoes the work of the others
    DAMPS = auto()
    UNCLEAR = auto()


class Line(NamedTuple):
    turn: float  # rad a period
    shape: Complex  # each sensor's amplitude, as the spell of feedback begins
    pushes: Complex  # the sum of each actuator's force, turned back to that instant
    step: float  # in the logarithm of the amplitude
    slope: float  # of that logarithm, a period
    residual: float
    reach: float  # the step that those forces would make if they were all in phase
    energy: float

    @property
    def error(self) -> float:
        """A smaller step means nothing."""
        return max(_SIGNIFICANT * self.residual, _LEAST_STEP)


class Finding(NamedTuple):
    verdict: Verdict
    lines: list[Line]  # first the one that the verdict is on
    is_conclusive: bool = False  # or else chance may have done it, and it must come again


def _window(length: int) -> Array:
    window = np.blackman(length + 2)[1:-1]
    return 2 * window / window.sum()


def _centred(values: Array) -> Array:
    return values - _window(len(values)) @ values / 2


def _peaks(values: Array, table: ModalTable, is_weighted: bool = True) -> Array:
    """The turns of the strongest spectral lines, strongest first."""
    length = fft.next_fast_len(_PADDING * len(values), real=True)
    turns = 2 * np.pi * np.fft.rfftfreq(length)
    power = (np.abs(np.fft.rfft(_centred(values) * _window(len(values))[:, None], length, axis=0)) ** 2).sum(axis=1)
    floor = _ABOVE_NOISE * np.quantile(power, 0.25)
    is_peak = (power[1:-1] > np.maximum(power[:-2], floor)) & (power[1:-1] >= power[2:])
    bins = np.flatnonzero(is_peak & (turns[1:-1] > table.lowest_turn))
    below, at, above = (np.log(power[bins + shift] + 1e-300) for shift in range(3))
    energies = power[bins + 1] * (table.weight(turns[bins + 1]) if is_weighted else 1)
    order = np.argsort(-energies)[: min(_MOST_LINES, (energies > _WEAKEST * energies.max(initial=0)).sum())]
    return (turns[bins + 1] + turns[1] * (below - above) / (2 * (below - 2 * at + above)))[order]


def _follow(pause: Array, turn: float) -> tuple[Array, Complex]:
    """A window slides through the pause. Returns its centres, and the readings' amplitudes, phased at its start."""
    length = round(len(pause) / PAUSE)
    starts, window = np.linspace(0, len(pause) - length, _OFFSETS).round().astype(int), _window(length)
    turned = _centred(pause) * np.exp(-1j * turn * np.arange(len(pause)))[:, None]
    return starts + (length - 1) / 2, np.array([window @ turned[start : start + length] for start in starts])


def _levels(amplitudes: Complex) -> Array:
    return np.log(np.linalg.norm(amplitudes, axis=1) + 1e-300)


class Steadiness(NamedTuple):
    """Of the logarithm of the strongest line's amplitude in a pause."""

    residual: float  # rms, about a straight line
    rise: float  # the largest. A free vibration has none


def steadiness(pause: Array, table: ModalTable) -> Steadiness:
    if not len(turns := _peaks(pause, table)):
        return Steadiness(0.0, 0.0)
    times, amplitudes = _follow(pause, turns[0])
    levels = _levels(amplitudes)
    residuals = levels - np.polyval(np.polyfit(times, levels, 1), times)
    return Steadiness(float(residuals.std()), float((levels - np.minimum.accumulate(levels)).max()))


def classify_pause(errors: Array, forces: Array, pause: Array, table: ModalTable, noise: float) -> Finding:
    """Whether a line dies in the pause. `errors` and `forces` are those of one window, just before it."""
    for turn in _peaks(forces, table, is_weighted=False)[:1]:
        kernel = _window(len(errors)) * np.exp(-1j * turn * np.arange(len(errors)))
        before, after = kernel @ _centred(errors), kernel @ _centred(pause[-len(errors) :])
        floor, size = 2 * noise * np.linalg.norm(kernel), np.linalg.norm(before)
        if size > 2.5 * floor and np.linalg.norm(after) < max(_DIES * size, floor):
            return Finding(Verdict.SUSTAINS, [Line(turn, before, 0j * forces[0], 0.0, 0.0, 0.0, 0.0, 0.0)])
    return Finding(Verdict.UNCLEAR, [])


def _line(turn: float, first: Array, forces: Array, second: Array, table: ModalTable) -> Line:
    (times, before), (_, after) = _follow(first, turn), _follow(second, turn)
    levels, gap = np.append(_levels(before), _levels(after)), len(first) + len(forces)
    basis = np.column_stack([np.ones(len(levels)), np.append(times, times + gap), np.repeat([0, 1], len(times))])
    fit = np.linalg.lstsq(basis, levels)[0]
    shape = before[-1] * np.exp(1j * turn * len(first) + fit[1] * (len(first) + len(forces) / 2 - times[-1]))
    pushes = np.exp(-1j * turn * np.arange(len(forces))) @ forces
    at = np.array([turn])
    energy = table.weight(at)[0] * np.linalg.norm(shape) ** 2
    reach = table.drive(at)[0] @ np.abs(pushes) / np.sqrt(energy + 1e-300)
    return Line(turn, shape, pushes, fit[2], fit[1], float(np.std(levels - basis @ fit)), reach, energy)


def classify(first: Array, forces: Array, second: Array, table: ModalTable, gain: float) -> Finding:
    """The errors in each pause, over the sensors' ranges, and the forces between them.

    The cap let feedback have only the share `gain` of the force that it asked for.
    """
    lines = [_line(turn, first, forces, second, table) for turn in _peaks(second, table)]
    lines.sort(key=lambda line: -float(np.linalg.norm(line.pushes * table.drive(np.array([line.turn]))[0])))
    if not lines or not _are_within(lines, _PLAUSIBLE):
        return Finding(Verdict.UNCLEAR, lines)

    def is_free(line: Line) -> bool:
        return bool(-line.slope > table.decay(line.turn) / 4 and -line.slope * len(first) > line.error / 2)

    if is_free(lines[0]) and sum(line.energy * line.step for line in lines) > 0:  # it may damp one and feed another
        lines.sort(key=lambda line: -line.energy * (line.step - line.error))
    line = lines[0]
    natural, error = float(table.decay(line.turn)), line.error
    has_risen = line.step + line.slope * (len(first) + len(forces)) > max(error, line.step / 2)
    least_feed = max(error, line.slope * len(forces), gain * max(natural, -line.slope) * len(forces) / 2)
    if line.step > least_feed and (is_free(line) or has_risen):
        is_clean = line.residual < min(line.step / _CONCLUSIVE, _CONCLUSIVE_RESIDUAL) and line.slope < 0
        return Finding(Verdict.FEEDS, lines, is_clean and _are_within(lines, _CONCLUSIVE_CHANGE))
    if is_free(line) and error / 2 - line.step < _IDLE * line.reach:
        return Finding(Verdict.IDLES, lines)
    return Finding(Verdict.DAMPS if line.step < -error else Verdict.UNCLEAR, lines)


def _are_within(lines: list[Line], factor: float) -> bool:
    return all(abs(np.expm1(line.step)) < factor * line.reach + 3 * line.residual + _LEAST_STEP for line in lines)


class Strikes:
    """The evidence against feedback. It is counted against one line, until that is cleared or a load shows."""

    def __init__(self, table: ModalTable, damped_modes: Sequence[bool]) -> None:
        self._table, self._damped_modes = table, damped_modes
        self.count, self._turn = 0, 0.0
        self.convict = False

    def add(self, finding: Finding) -> bool:
        """Whether it is a strike."""
        if not finding.lines:
            return False
        turn, verdict = finding.lines[0].turn, finding.verdict
        is_idle = verdict is Verdict.IDLES and self._damped_modes[self._table.nearest(turn)]
        if is_strike := is_idle or verdict in (Verdict.FEEDS, Verdict.SUSTAINS, Verdict.OPPOSES):
            self.count, self._turn = self.count + 1, turn
            self.convict = finding.is_conclusive or self.count >= _ENOUGH
        elif verdict is Verdict.DAMPS and abs(turn - self._turn) < _SAME_LINE * turn:
            self.count = 0
        return is_strike
