"""The lowest modes of a spectrum, band by band from the bottom, so that the cost follows the modes asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Complex, Progress, no_progress
from dmctrl.identify.peaks import Mode, modes_of
from dmctrl.identify.pole_fit import search
from dmctrl.identify.spectra import Spectra

MAX_MODES = 200
_BAND_RATIO = 1.6  # of a band's highest to its lowest frequency
_MARGIN_RATIO = 1.35  # fitted on either side as well, so that no mode lies at an edge
_SHARED_RATIO = 0.98
_WIDEST_MARGIN_LINES = 20_000
_BAND_LINES, _MARGIN_LINES = 48, 24  # at least, for each drive


@dataclass(frozen=True, eq=False)
class ModalFit:
    modes: list[Mode]  # rising
    spectra: Spectra  # the lines that were searched
    fitted: Complex  # lines x outputs
    more: bool  # the search stopped at the number asked for, and there may be higher modes


def fit_modes(
    spectra: Spectra, count: int, lines: slice, *, until_nonlinear: bool = False, progress: Progress = no_progress
) -> ModalFit:
    """The lowest `count` modes among `lines`. `until_nonlinear` gives up at the first bent backbone curve."""
    frequency_hz, first, last = spectra.frequency_hz, lines.start, lines.stop
    scale = np.abs(spectra.outputs).max(axis=0)
    scaled = replace(spectra, outputs=spectra.outputs / scale)
    fitted = spectra.outputs.copy()
    modes: list[Mode] = []
    for core, wide, outputs in _bands(spectra, first, last):
        fit = search(scaled.part(wide, outputs))
        fitted[core, outputs] -= scale[outputs] * fit.residual[core.start - wide.start : core.stop - wide.start]
        # Bands share a little, lest each place a mode on the other's side of their border.
        low = max(_SHARED_RATIO * frequency_hz[max(core.start - 2, 0)], frequency_hz[first])
        high = frequency_hz[core.stop - 1]
        modes += [
            mode
            for mode in sorted(modes_of(fit), key=lambda mode: mode.frequency_hz)
            if low <= mode.frequency_hz <= high and not any(_same(mode, known, spectra) for known in modes)
        ]
        progress(min(max(len(modes) / count, core.stop / last), 1))
        if len(modes) >= count or (until_nonlinear and any(mode.is_nonlinear for mode in modes)):
            break
    modes.sort(key=lambda mode: mode.frequency_hz)
    searched, more = slice(first, core.stop), len(modes) > count or core.stop < last
    return ModalFit(modes[:count], spectra.lines(searched), fitted[searched], more)


def _same(mode: Mode, other: Mode, spectra: Spectra) -> bool:
    return abs(mode.pole.imag - other.pole.imag) < abs(other.pole.real) + np.diff(spectra.frequency_hz).min() / 2


def _bands(spectra: Spectra, start: int, last: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """The lines of each band, without and with its margins, and the outputs that reach it."""
    frequency_hz, drives = spectra.frequency_hz, spectra.drives.shape[1]

    limits_hz = np.full(len(spectra.names), np.inf) if spectra.limits_hz is None else spectra.limits_hz
    ends = np.searchsorted(frequency_hz, limits_hz)

    def line_at(line: int, ratio: float) -> int:
        return int(np.searchsorted(frequency_hz, frequency_hz[line] * ratio))

    while start < last:
        end = int(ends[ends > start].min())
        stop = min(max(line_at(start, _BAND_RATIO), start + _BAND_LINES * drives), last, end)
        below = min(line_at(start, 1 / _MARGIN_RATIO), start - _MARGIN_LINES * drives)
        above = max(line_at(stop - 1, _MARGIN_RATIO), stop + _MARGIN_LINES * drives)
        wide = slice(max(below, start - _WIDEST_MARGIN_LINES, 0), min(above, stop + _WIDEST_MARGIN_LINES, end))
        yield slice(start, stop), wide, ends > start
        start = stop


@dataclass(frozen=True)
class Search:
    """Which modes are wanted: the lowest `modes` within `band_hz`."""

    modes: int = 20
    band_hz: tuple[float, float] = (0.0, np.inf)

    def __post_init__(self) -> None:
        if not 1 <= self.modes <= MAX_MODES:
            raise InputError(f"--modes is {self.modes}. Give 1 to {MAX_MODES}.")
        if not 0 <= self.band_hz[0] < self.band_hz[1]:
            raise InputError("--band takes two frequencies in Hz. Give 0 <= low < high.")
