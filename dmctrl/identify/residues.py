"""How strongly each mode joins each input to each output, once the poles are known.

The receptance is sum_r R_r / (s^2 + 2 zeta_r w_r s + w_r^2) + residual, with real R_r. The channels' own dynamics
multiply it. Where the inputs are held between samples, the sampled response is the sum over all of its aliases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from dmctrl.core.types import Array, Complex
from dmctrl.identify.impact import first_blow
from dmctrl.identify.recording import Recording

Chain: TypeAlias = Callable[[Complex], Complex]  # from s to points x channels
_MOST_LINES, _PEAK_LINES = 1200, 40
_BEYOND = 1.8  # times the highest mode: further up, the modes that are left out are not static
_ALIASES = 8  # on either side
_FINEST_DETAIL = 0.02  # of each value
_WINDOW_NEPERS = 7
_SIGNIFICANT = 30  # a fall in the cost, in variances
_MOST_QUADRATURE = 0.45  # of a residue's real part: 25 degrees


class Lines(NamedTuple):
    """Outputs = response x inputs + any sum of the `free` columns."""

    s: Complex
    inputs: Complex  # lines x inputs
    outputs: Complex  # lines x outputs
    free: Complex
    hold_s: float = 0.0

    def thinned(self, poles: Complex, highest_hz: float) -> "Lines":
        """Enough of them to resolve each peak, and what lies between."""
        highest = min(2 * np.pi * highest_hz, _BEYOND * np.abs(poles).max())
        count = max(int(np.searchsorted(self.s.imag, highest, "right")), min(_PEAK_LINES, len(self.s)))
        chosen = [np.arange(0, count, count // _MOST_LINES + 1), np.arange(min(_PEAK_LINES, count))]
        for pole in poles:
            low, high = np.searchsorted(self.s.imag, pole.imag + 3 * abs(pole.real) * np.array([-1, 1]))
            chosen.append(np.linspace(low - 5, high + 5, _PEAK_LINES).astype(int).clip(0, count - 1))
        rows = np.unique(np.concatenate(chosen))
        return Lines(self.s[rows], self.inputs[rows], self.outputs[rows], self.free[rows], self.hold_s)


def lines_of_response(frequency_hz: Array, responses: Complex) -> Lines:
    ones = np.ones((len(responses), 1), complex)
    return Lines(2j * np.pi * frequency_hz, ones, responses, ones[:, :0])


def lines_of_recording(recording: Recording, poles: Complex, is_held: bool) -> Lines:
    """The record's ends add a transient, which has the structure's poles and is left free.

    A blow's response looks just like it. But a hammer test starts at rest, and an exponential window ends it at rest.
    """
    start, step_s = first_blow(recording), 1 / recording.rate_hz
    inputs, outputs = (np.column_stack(list(role.values())) for role in (recording.inputs, recording.outputs))
    count = len(inputs) - (start or 0)
    decay = 0.0 if start is None else _WINDOW_NEPERS / (count * step_s)
    window = np.exp(-decay * step_s * np.arange(count))[:, None]
    s = decay + 2j * np.pi * np.fft.rfftfreq(count, step_s)[1:].astype(complex)
    back = np.exp(-s * step_s)[:, None]
    if start is None:
        free = np.hstack([1 / (1 - back * np.exp(np.append(poles, poles.conj()) * step_s)), back**0, back])
    else:
        free = 1 / (1 - back)  # an offset
    spectra = (
        np.fft.rfft((values[-count:] - np.median(values, axis=0)) * window, axis=0)[1:] for values in (inputs, outputs)
    )
    return Lines(s, next(spectra), next(spectra), free, step_s * is_held)


class _Solution(NamedTuple):
    values: Array  # outputs x inputs x terms
    errors: Array
    left: Complex  # lines x outputs
    cost: float


@dataclass(frozen=True, eq=False)
class ResidueFit:
    lines: Lines
    poles: Complex  # 1/s
    drives: Chain
    reads: Chain
    weights: Array  # lines x outputs: the inverse of each one's standard deviation
    powers: Sequence[int] = (0,)  # of s, in further terms: 0 is the residual, and -2 the mass line of rigid modes

    def with_poles(self, poles: Complex) -> "ResidueFit":
        return replace(self, poles=poles)

    @cached_property
    def _aliases(self) -> Complex:
        """Lines x aliases."""
        if not (hold_s := self.lines.hold_s):
            return self.lines.s[:, None]
        return self.lines.s[:, None] + 2j * np.pi / hold_s * np.arange(-_ALIASES, _ALIASES + 1)

    @cached_property
    def _chains(self) -> Complex:
        """Lines x aliases x outputs x inputs."""
        s = self._aliases
        reads, drives = (chain(s.ravel()).reshape(*s.shape, -1) for chain in (self.reads, self.drives))
        return reads[..., None] * drives[..., None, :]

    def _sampled(self, terms: Complex) -> Complex:
        """From lines x aliases x terms of the receptance, to lines x outputs x inputs x terms of the outputs."""
        s, hold_s, chains = self._aliases, self.lines.hold_s, self._chains
        if not hold_s:
            return chains[:, 0, ..., None] * terms[:, 0, None, None] * self.lines.inputs[:, None, :, None]
        # The terms fall as 1 / k^2, so the outer half counts twice, for all that lie beyond.
        holds = -np.expm1(-s * hold_s) / (s * hold_s) * (1 + (np.abs(np.arange(s.shape[1]) - _ALIASES) > _ALIASES / 2))
        summed = (chains * holds[..., None, None]).transpose(0, 2, 3, 1) @ terms[:, None]
        # What passes straight through is sampled just before the step, and not halfway up it.
        direct = (chains[:, -1, ..., None] * terms[:, -1, None, None]).real
        summed += direct * (np.exp(-s[:, 0] * hold_s) - holds.sum(axis=1))[:, None, None, None]
        return summed * self.lines.inputs[:, None, :, None]

    def _resonances(self) -> Complex:
        s = self._aliases[..., None]
        return 1 / ((s - self.poles) * (s - self.poles.conj()))

    @cached_property
    def columns(self) -> Complex:
        """The terms are the modes, and then the `powers`."""
        s = self._aliases[..., None]
        columns = self._sampled(np.concatenate([self._resonances(), *(s**power for power in self.powers)], axis=2))
        # Nothing static can be told from a rate that follows each step without bound.
        if self.lines.hold_s and self.powers:
            sizes = np.abs(self._chains[0])
            columns[..., len(self.poles)] *= sizes[-1] < 1.3 * sizes[-1 - _ALIASES // 2]
        return columns

    def solved(self, columns: Complex, outputs: Complex) -> _Solution:
        free, shape = np.hstack([self.lines.free, 1j * self.lines.free]), columns.shape[2:]
        values, errors, left, count = [], [], [], int(np.prod(shape))
        for output, weights in enumerate(self.weights.T):
            basis = np.hstack([columns[:, output].reshape(len(free), count), free])
            weighted = basis * weights[:, None]
            sizes = np.linalg.norm(weighted, axis=0) + 1e-100
            weighted /= sizes
            inverse = np.linalg.inv((weighted.conj().T @ weighted).real + 1e-12 * np.eye(len(sizes)))
            solution = inverse @ (weighted.conj().T @ (weights * outputs[:, output])).real / sizes
            values.append(solution[:count].reshape(shape))
            errors.append((np.sqrt(np.abs(inverse.diagonal())) / sizes)[:count].reshape(shape))
            left.append(outputs[:, output] - basis @ solution)
        cost = float(np.sum(np.abs(np.transpose(left) * self.weights) ** 2))
        return _Solution(np.array(values), np.array(errors), np.transpose(left), cost)

    @cached_property
    def solution(self) -> _Solution:
        return self.solved(self.columns, self.lines.outputs)

    def reweighted(self) -> "ResidueFit":
        """By the noise that this fit leaves. That of an unmeasured load has a narrow peak at each mode."""
        power = np.abs(self.solution.left) ** 2
        floor = np.column_stack([median_filter(column, 65, mode="mirror") for column in power.T]) / np.log(2)
        variance = np.maximum(floor, uniform_filter1d(power, 15, axis=0)) + first_weights(self.lines) ** -2
        return replace(self, weights=variance**-0.5)

    def residual_beside(self, residues: Array) -> Array:
        """Outputs x inputs, for those outputs x inputs x modes. Zero where it is within the noise."""
        count = len(self.poles)
        modal = np.einsum("loim,oim->lo", self.columns[..., :count], residues)
        solution = self.solved(self.columns[..., count:], self.lines.outputs - modal)
        return (solution.values * (np.abs(solution.values) > 3 * solution.errors))[..., 0]

    def misfit(self, outputs: Complex, columns: Complex | None = None) -> float:
        """The rms that a model's `outputs` and any sum of `columns` leave, over the data's, for the worst output.

        What the free columns explain counts in neither, or a large motion that no input made would hide any error.
        """
        none, widths = self.columns[..., :0], np.gradient(self.lines.s.imag)
        left = self.solved(none if columns is None else columns, self.lines.outputs - outputs).left
        whole = replace(self, weights=np.broadcast_to(widths[:, None] ** 0.5, left.shape)).solved(
            none, self.lines.outputs
        )
        return float(np.sqrt(np.max(widths @ np.abs(left) ** 2 / (widths @ np.abs(whole.left) ** 2))))

    def noise(self, samples: int) -> Array:
        """Each output's rms, if it is white."""
        return np.sqrt(np.median(np.abs(self.solution.left) ** 2, axis=0) / (np.log(2) * samples))

    def driven_modes(self) -> np.ndarray:
        """Which poles answer the inputs at all. Hum does not."""
        scores = (self.solution.values / self.solution.errors)[..., : len(self.poles)] ** 2
        return (scores.sum(axis=(0, 1)) > _SIGNIFICANT) & (self.poles.real < 0)

    def unfolded(self) -> "ResidueFit":
        """A mode above half the sample rate shows as an alias. Its phase gives it away: the residue is not real."""
        count, turn, fit = len(self.poles), 2 * np.pi / self.lines.hold_s, self
        quadrature = self._sampled(self._resonances() * self._aliases[..., None] / np.abs(self.poles))
        both = self.solved(np.concatenate([self.columns, quadrature], axis=3), self.lines.outputs)
        real, imaginary = (
            np.sum((part / both.errors[..., :count]) ** 2, axis=(0, 1))
            for part in (both.values[..., :count], both.values[..., -count:])
        )
        for mode in np.flatnonzero(imaginary > _MOST_QUADRATURE**2 * real):
            seen = self.poles[mode]
            for omega in (turn - seen.imag, turn + seen.imag, 2 * turn - seen.imag):
                trial = fit.with_poles(np.where(np.arange(count) == mode, seen.real + 1j * omega, fit.poles))
                fit = trial if trial.solution.cost < fit.solution.cost - _SIGNIFICANT else fit
        return fit


def first_weights(lines: Lines) -> Array:
    sizes = np.sqrt(np.abs(uniform_filter1d(np.abs(lines.outputs) ** 2, 5, axis=0)))
    return 1 / (_FINEST_DETAIL * (sizes + 1e-6 * sizes.max(axis=0)))
