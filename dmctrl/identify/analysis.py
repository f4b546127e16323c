"""The modes of a recording or of a frequency response, with what the user should know about them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypedDict

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array, Progress, StrPath, no_progress
from dmctrl.identify.backbone import track_modes
from dmctrl.identify.impact import after_single_blow, windowed
from dmctrl.identify.modal import ModalFit, Search, fit_modes
from dmctrl.identify.multirate import without_aliases
from dmctrl.identify.power_spectrum import fit_power
from dmctrl.identify.recording import LEAST_SAMPLES, Recording
from dmctrl.identify.response import Tabulated
from dmctrl.identify.spectra import Spectra, of_signals
from dmctrl.tables.columns import left_out

KINDS = ("ring-down", "input-output", "frequency-response", "power-spectrum")
RING_DOWN, INPUT_OUTPUT, FREQUENCY_RESPONSE, POWER_SPECTRUM = KINDS
MAX_INPUTS, MAX_OUTPUTS = 8, 32
MAX_LINES = 2**17  # that are searched, times the number of drives
_LEAST_LINES = 12  # for each drive
_ENVELOPE_BLOCKS = 32
_POOR_FIT = 0.8
_MAINS_HZ = (50, 60)


class ModesResult(TypedDict):
    frequencies_hz: list[float]
    damping_ratios: list[float]
    kind: str
    rate_hz: float | None
    rows: int
    inputs: list[str]
    responses: list[str]
    span_s: list[float] | None
    band_hz: list[float]
    more_modes: bool
    explained: float
    warnings: list[str]
    plot: str | None
    output: str | None
    misfit: float | None
    blanks: list[str]


@dataclass(frozen=True, eq=False)
class Analysis:
    kind: str
    fit: ModalFit
    rows: int
    warnings: list[str]
    recording: Recording | None = None  # the stretch and the signals that were used
    spectra: Spectra | None = None  # every line, also those that were not searched
    units: Sequence[str] = ()  # of a table's responses

    @property
    def explained(self) -> float:
        """The share of the searched spectrum's power that the fit reproduces, averaged over the outputs."""
        data = self.fit.spectra.outputs
        size = np.abs(data).max(axis=0) + 1e-300
        left, whole = (np.sum(np.abs(part / size) ** 2, axis=0) for part in (data - self.fit.fitted, data))
        return float(np.mean(1 - left / np.maximum(whole, 1)))

    def summary(self, plot: StrPath | None) -> ModesResult:
        used = self.recording
        return {
            "frequencies_hz": [mode.frequency_hz for mode in self.fit.modes],
            "damping_ratios": [mode.damping_ratio for mode in self.fit.modes],
            "kind": self.kind,
            "rate_hz": self.fit.spectra.rate_hz,
            "rows": self.rows,
            "inputs": list(used.inputs) if used else [],
            "responses": self.fit.spectra.names,
            "span_s": [used.start_s, used.start_s + (len(used) - 1) / used.rate_hz] if used else None,
            "band_hz": self.fit.spectra.frequency_hz[[0, -1]].tolist(),
            "more_modes": bool(self.fit.more),
            "explained": self.explained,
            "warnings": self.warnings,
            "plot": None if plot is None else str(plot),
            "output": None,
            "misfit": None,
            "blanks": [],
        }


def analyse_response(table: Tabulated, search: Search, progress: Progress = no_progress) -> Analysis:
    if (count := len(table.units)) > MAX_OUTPUTS:  # a survey of many points, which all have the same poles
        kept = np.isin(np.arange(count), np.linspace(0, count - 1, MAX_OUTPUTS).round())
        why = f"at most {MAX_OUTPUTS} responses are fitted. Choose others with --response"
        warnings = table.warnings + left_out(list(compress(table.spectra.names, ~kept)), why)
        table = Tabulated(
            table.spectra.part(slice(None), kept), table.has_phase, list(compress(table.units, kept)), warnings
        )
    spectra = table.spectra
    if silent := [name for name, values in zip(spectra.names, spectra.outputs.T, strict=True) if not values.any()]:
        raise InputError(f"'{silent[0]}' has no value but zero above 0 Hz. Name the other responses with --response.")
    lines, warnings = _lines(spectra, search)
    if table.has_phase:
        kind, fit = FREQUENCY_RESPONSE, fit_modes(spectra, search.modes, lines, progress=progress)
    else:
        kind, fit = POWER_SPECTRUM, fit_power(spectra, search.modes, lines)
    rows = len(spectra.frequency_hz)
    return _with_doubts(Analysis(kind, fit, rows, table.warnings + warnings, spectra=spectra, units=table.units))


def analyse_recording(
    recording: Recording, search: Search, kind: str | None = None, progress: Progress = no_progress
) -> Analysis:
    """Without a `kind`, it is an input-output record if an input varies."""
    inputs = {} if kind == RING_DOWN else _varying(recording.inputs)
    outputs = _varying(recording.outputs)
    if not outputs:
        raise InputError("every response is constant. Check the sensors, or name a column with --response.")
    if kind == INPUT_OUTPUT and not inputs:
        raise InputError("no input varies, or none is known. Name the force's column with --input.")
    warnings = list(recording.warnings)
    warnings += [f"'{name}' is constant, and was left out." for name in recording.outputs if name not in outputs]
    used = windowed(replace(recording, inputs=inputs, outputs=outputs))
    if not inputs:
        used, notes = _free_decay(used)
        warnings += notes
    limits_hz = np.array([used.limits_hz.get(name, np.inf) for name in used.outputs])
    searched = after_single_blow(used) or used
    spectra = of_signals(searched.inputs, searched.outputs, used.rate_hz, limits_hz)
    lines, notes = _lines(spectra, search)
    warnings += notes
    fit = fit_modes(spectra, search.modes, lines, until_nonlinear=not inputs, progress=progress)
    if not inputs and any(mode.is_nonlinear for mode in fit.modes):
        fit = track_modes(np.column_stack(list(used.outputs.values())), used.rate_hz, spectra, search.modes, lines)
        warnings.append(
            "the pitch changes as the motion decays, so these are mean values, and close modes count as one. For the "
            "small-amplitude values, skip the loud part with --start."
        )
    modes, notes = without_aliases(fit.modes, limits_hz)
    fit, warnings = replace(fit, modes=modes), warnings + notes
    return _with_doubts(Analysis(INPUT_OUTPUT if inputs else RING_DOWN, fit, len(recording), warnings, used, spectra))


def _varying(signals: dict[str, Array]) -> dict[str, Array]:
    return {name: values for name, values in signals.items() if np.ptp(values) > 1e-12 * np.abs(values).max()}


def _free_decay(recording: Recording) -> tuple[Recording, list[str]]:
    """From the first large movement up to the next strike, if there is one."""
    values = np.column_stack(list(recording.outputs.values()))
    moved = np.max(np.abs(values - values[0]) / np.ptp(values, axis=0), axis=1)
    start = int(np.argmax(moved > moved.max() / 2))
    start = start if len(values) - start >= 2 * LEAST_SAMPLES else 0
    stop, warnings = len(values), []
    if (size := (stop - start) // _ENVELOPE_BLOCKS) >= LEAST_SAMPLES:
        blocks = values[start : start + size * _ENVELOPE_BLOCKS].reshape(_ENVELOPE_BLOCKS, size, -1)
        swing = np.max(np.ptp(blocks, axis=1) / np.ptp(values, axis=0), axis=1)
        # Beats swell too, but by at most 3 from one block to the next, and less than that over a slow swing.
        before = np.maximum(swing[1:-1], swing[:-2])
        if len(strikes := np.flatnonzero((swing[2:] > 3 * before) & (swing[2:] > swing.max() / 4))):
            stop = start + size * (int(strikes[0]) + 1)
            warnings.append(
                f"it is struck again after {recording.start_s + stop / recording.rate_hz:.3g} s, so only the first "
                "decay is used. Name the force with --input, or choose a decay with --start and --stop."
            )
    outputs = _varying({name: signal[start:stop] for name, signal in recording.outputs.items()})
    if not outputs:
        raise InputError("the responses step once and then stay constant. Record a vibration, at a higher rate.")
    return replace(recording, outputs=outputs, start_s=recording.start_s + start / recording.rate_hz), warnings


def _lines(spectra: Spectra, search: Search) -> tuple[slice, list[str]]:
    frequency_hz, drives = spectra.frequency_hz, spectra.drives.shape[1]
    if drives - 1 > MAX_INPUTS or len(spectra.names) > MAX_OUTPUTS:
        raise InputError(
            f"it has {drives - 1} inputs and {len(spectra.names)} responses, and the limits are {MAX_INPUTS} and "
            f"{MAX_OUTPUTS}. Choose some with --input and --response."
        )
    if len(frequency_hz) < _LEAST_LINES * drives:
        raise InputError(
            f"it gives {len(frequency_hz)} frequencies, and {_LEAST_LINES * drives} are needed. Measure more points."
        )
    if not 1e-12 < frequency_hz[0] < frequency_hz[-1] < 1e13:
        raise InputError(
            f"its frequencies run from {frequency_hz[0]:.3g} to {frequency_hz[-1]:.3g} Hz, which is no vibration. "
            "Check the column of times or frequencies, and its unit."
        )
    highest_hz = min(
        np.nextafter(search.band_hz[1], np.inf), np.inf if spectra.limits_hz is None else spectra.limits_hz.max()
    )
    first, last = map(int, np.searchsorted(frequency_hz, [search.band_hz[0], highest_hz]))
    if last - first < 2:
        raise InputError(
            f"--band holds fewer than two of its frequencies, which run from {frequency_hz[0]:.4g} to "
            f"{frequency_hz[-1]:.4g} Hz. Widen the band."
        )
    if last - first <= MAX_LINES // drives:
        return slice(first, last), []
    last = first + MAX_LINES // drives
    return slice(first, last), [
        f"so long a record is searched only up to {frequency_hz[last - 1]:.4g} Hz. For higher modes, give --band or "
        "--stop."
    ]


def _with_doubts(analysis: Analysis) -> Analysis:
    modes, doubts = analysis.fit.modes, []
    if not modes:
        doubts.append(
            "no mode stands out from the noise. Check the columns, or choose a stretch with --start and --stop."
        )
    elif analysis.explained < _POOR_FIT and not any(mode.is_nonlinear for mode in modes):
        doubts.append(f"the fit explains only {analysis.explained:.0%} of the signal. Check it with --plot.")
    if growing := [f"{mode.frequency_hz:.4g}" for mode in modes if mode.damping_ratio < 0]:
        doubts.append(f"the motion at {', '.join(growing)} Hz grows: it is unstable, or driven by an unmeasured force.")
    for mode in modes:
        is_mains = any(abs(mode.frequency_hz - mains) < 0.2 for mains in _MAINS_HZ)
        if mode.damping_ratio == 0 or (is_mains and abs(mode.damping_ratio) < 1e-4):
            doubts.append(
                f"{mode.frequency_hz:.4g} Hz does not decay, and may be {'mains hum' if is_mains else 'a steady tone'}."
            )
    return replace(analysis, warnings=analysis.warnings + doubts)
