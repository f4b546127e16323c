"""A log or a measured file, as the frequency response between two of a rig's channels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dmctrl.control.laws.law import is_feedback
from dmctrl.control.registry import CONTROLLERS
from dmctrl.core.errors import InputError, quoted
from dmctrl.core.files import naming
from dmctrl.core.types import Array, Complex, StrPath
from dmctrl.identify.local_rational import measured_response
from dmctrl.identify.response import frequency_column, tabulated
from dmctrl.identify.roles import Choices, recording_of
from dmctrl.jobs.measured_files import is_export, opened, place_of, table_of
from dmctrl.log.reader import Log
from dmctrl.rigfile.rig import Rig
from dmctrl.systems.frequency import hold_response, refined_grid
from dmctrl.tables import units
from dmctrl.tables.columns import Table

_HALF_WIDTH = 0.1  # of the fundamental's frequency. `excite` has ten lines in it, however long it runs
_COHERENT = 0.9  # below this, a jump in the phase may be noise
_EVEN_POINTS = 400  # which find the rig's resonances where the model has none


class Columns(NamedTuple):
    """What the user says about the file."""

    inputs: Sequence[str | int]
    response: str | int | None
    rate_hz: float | None
    start_s: float | None
    stop_s: float | None


class Measurement(ABC):
    place: object
    band_hz: tuple[float, float]
    warnings: list[str]

    @abstractmethod
    def grid(self, modelled_hz: Array) -> Array:
        """The frequencies at which to show it, given those that resolve the model."""

    @abstractmethod
    def _estimate(self, frequency_hz: Array) -> tuple[Complex, Array | None]: ...

    def at(self, frequency_hz: Array) -> tuple[Complex, Array | None]:
        """The response, and the coherence if that is known."""
        low, high = self.band_hz
        with naming(self.place):
            if frequency_hz.min() < low * (1 - 1e-9) or frequency_hz.max() > high * (1 + 1e-9):
                raise InputError(f"it covers {low:.6g} to {high:.6g} Hz. Keep --at within that.")
            return self._estimate(frequency_hz)


class _Signals(Measurement):
    def __init__(
        self, rig: Rig, table: Table, source: str, sensor: str, columns: Columns, closed: bool, is_held: bool
    ) -> None:
        responses = () if columns.response is None else [columns.response]
        choices = Choices(columns.rate_hz, None, columns.inputs, responses, columns.start_s, columns.stop_s)
        recording = recording_of(table, choices)
        (kind, _, name), sensor = source.partition("."), sensor.partition(".")[2]
        if closed and kind != "load":
            raise InputError(
                "a recording does not tell what was added to an actuator from what the controller asked of it. Measure "
                "a closed loop from a driven load."
            )
        unit_in, unit_out = (rig.plant.loads if kind == "load" else rig.actuators)[name].unit, rig.sensors[sensor].unit
        is_free = not is_held  # a log's columns are named for their channels
        drive = _label(list(recording.inputs)[: 1 if columns.inputs else None], name, unit_in, is_free, "--input")
        read = _label(recording.outputs, sensor, unit_out, is_free, "--response")
        if not np.ptp(recording.inputs[drive]):
            raise InputError(f"{quoted(drive)} never changes. Record with --controller excite, or with a driven load.")
        # In a closed loop the actuators are part of the system, and no inputs of it.
        others = [
            values
            for label, values in recording.inputs.items()
            if label != drive and np.ptp(values) and not (closed and label in rig.actuators)
        ]
        scaled = recording.inputs[drive] * _factor(drive, recording.input_units[drive], name, unit_in)
        self._inputs = np.column_stack([scaled, *others])
        self._output = recording.outputs[read] * _factor(read, recording.output_units[read], sensor, unit_out)
        self._rate_hz, self._is_held = recording.rate_hz, is_held
        self._half_width_hz = _HALF_WIDTH / rig.plant.vibration_period_s
        self.band_hz = recording.rate_hz / len(recording), recording.rate_hz / 2
        self.warnings, self._fitted = list(recording.warnings), dict[float, tuple[complex, float]]()

    def grid(self, modelled_hz: Array) -> Array:
        low, high = self.band_hz
        ends = np.clip(modelled_hz[[0, -1]], low, high)

        def coherent(frequency_hz: Array) -> Complex:
            response, coherence = self._estimate(frequency_hz)
            return response * (coherence > _COHERENT)

        inside = modelled_hz[(modelled_hz > low) & (modelled_hz < high)]
        with naming(self.place):
            return refined_grid(coherent, np.union1d(np.linspace(ends[0], ends[1], _EVEN_POINTS), inside))

    def _estimate(self, frequency_hz: Array) -> tuple[Complex, Array]:
        if len(new := np.setdiff1d(frequency_hz, list(self._fitted))):
            fitted = measured_response(self._inputs, self._output, self._rate_hz, new, self._half_width_hz)
            self._fitted.update(zip(new, zip(*fitted, strict=True), strict=True))
        response, coherence = map(np.array, zip(*map(self._fitted.__getitem__, frequency_hz), strict=True))
        return response / (hold_response(frequency_hz, 1 / self._rate_hz) if self._is_held else 1), coherence


class _Tabulated(Measurement):
    """An analyser's table. It is taken to be in SI units."""

    def __init__(self, table: Table, columns: Columns) -> None:
        if columns.start_s is not None or columns.stop_s is not None:
            raise InputError("a frequency response takes no --start or --stop. Choose its columns with --response.")
        responses = () if columns.response is None else [columns.response]
        spectra, _, _, self.warnings = tabulated(table, responses, columns.inputs, has_phase=True)
        if len(spectra.names) > 1:
            raise InputError(f"it holds the responses {quoted(spectra.names, 200)}. Name one with --response.")
        if not len(spectra.frequency_hz):
            raise InputError("it has no complete row above 0 Hz. Check its columns.")
        self._frequency_hz, self._response = spectra.frequency_hz, spectra.outputs[:, 0]
        self.band_hz, self._coherence = (self._frequency_hz[0], self._frequency_hz[-1]), None
        if len(named := [column for column, name in enumerate(table.names) if "coh" in name.lower()]) == 1:
            rows = np.column_stack([table.in_si(frequency_column(table) or 0, "Hz"), table.values[:, named[0]]])
            rows = rows[np.isfinite(rows).all(axis=1)]
            self._coherence = rows[rows[:, 0].argsort()].T if len(rows) else None

    def grid(self, modelled_hz: Array) -> Array:
        return self._frequency_hz

    def _estimate(self, frequency_hz: Array) -> tuple[Complex, Array | None]:
        coherence = None if self._coherence is None else np.interp(frequency_hz, *self._coherence)
        return np.interp(frequency_hz, self._frequency_hz, self._response), coherence


def measurement_of(
    rig: Rig, file: Log | StrPath, source: str, sensor: str, columns: Columns, closed: bool
) -> Measurement:
    """`source` and `sensor` are labels, such as force.NAME, load.NAME and sensor.NAME."""
    place, log = place_of(file), opened(file)
    table, warnings = table_of(log, rig)
    with naming(place):
        if columns.rate_hz is None and frequency_column(table) is not None:
            measurement: Measurement = _Tabulated(table, columns)
        else:
            measurement = _Signals(rig, table, source, sensor, columns, closed, is_export(table))
    if isinstance(log, Log) and (ran := log.meta["controller"]) in CONTROLLERS and is_feedback(ran) != closed:
        warnings.append(
            f"the log was recorded under '{ran}', so its loop was open, and the model's is closed."
            if closed
            else "the log was recorded under feedback, so noise biases the open loop's response. Record one without."
        )
    measurement.place, measurement.warnings = place, warnings + measurement.warnings
    return measurement


def _label(labels: Iterable[str], name: str, unit: str, is_free: bool, flag: str) -> str:
    """The column that is named for the channel, or else the only one, if it `is_free` to have any name."""
    labels = list(labels)
    named = [label for label in labels if label == name]
    named += [label for label in labels if units.name_and_unit(label, "", unit)[0] in (name, f"load.{name}")]
    if named or (len(labels) == 1 and is_free):
        return (named or labels)[0]
    fix = f"Name its column with {flag}." if is_free else "A log holds only sensors, actuators and driven loads."
    raise InputError(f"it has no column for {quoted(name)} among {quoted(labels, 200)}. {fix}")


def _factor(label: str, stated: str, name: str, unit: str) -> float:
    return units.factor(label, stated or (unit if label == name else ""), unit)  # a name may end like a unit
