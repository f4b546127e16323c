"""What the columns of a table mean: the clock, the inputs and the responses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.types import Array
from dmctrl.identify.recording import Recording, evenly_sampled
from dmctrl.tables import units
from dmctrl.tables.columns import Table, is_time

_INDEX_NAME = re.compile(r"(?i)|#|i|k|n|no\.?|nr\.?|id|idx|index|row|samples?|sample[ _](no\.?|number|index)|unnamed.*")
_INPUT_NAME = re.compile(r"(?i)(f|in|(.*[ _])?(force|hammer|input|excitation|drive|shaker|kraft))([\W_\d].*)?")


@dataclass(frozen=True)
class Choices:
    """What the user says about a file. A column is a name, or a number counted from 1."""

    rate_hz: float | None = None
    time: str | int | None = None
    inputs: Sequence[str | int] = ()
    responses: Sequence[str | int] = ()
    start_s: float | None = None
    stop_s: float | None = None

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 1e-6 <= self.rate_hz <= 1e12:
            raise InputError(f"--rate is {self.rate_hz:g}. Give the samples a second, a positive number.")
        if not 0 <= (self.start_s or 0) < (np.inf if self.stop_s is None else self.stop_s):
            raise InputError("--start and --stop are seconds from the first sample. Give 0 <= start < stop.")


def recording_of(table: Table, choices: Choices) -> Recording:
    named_inputs = [table.column(label) for label in choices.inputs]
    named_outputs = [table.column(label) for label in choices.responses]
    free = [column for column in range(len(table.names)) if column not in named_inputs + named_outputs]
    t, clocks, warnings = _clock(table, choices, free)
    free = [column for column in free if column not in clocks and not _counts_rows(table, column)]
    inputs = named_inputs or [column for column in free if _is_input(table, column)]
    others = [column for column in free if column not in inputs]
    outputs = named_outputs or [column for column in others if table.names[column].startswith("sensor.")] or others
    if not outputs:
        raise InputError(f"no column is left as a response. Name one of {quoted(table.names, 200)} with --response.")
    if both := set(inputs) & set(outputs):
        raise InputError(f"'{table.names[both.pop()]}' is both --input and --response. Give it one role.")

    def by_name(columns: list[int], prefix: str) -> tuple[dict[str, Array], dict[str, str]]:
        named = {table.names[column].removeprefix(prefix): column for column in columns}
        signals = {name: table.values[:, column] for name, column in named.items()}
        return signals, {name: table.units[column] for name, column in named.items()}

    (forces, input_units), (readings, output_units) = by_name(inputs, "force."), by_name(outputs, "sensor.")
    recording = evenly_sampled(t, forces, readings, choices.start_s, choices.stop_s)
    warnings += recording.warnings
    return replace(recording, input_units=input_units, output_units=output_units, warnings=tuple(warnings))


def _is_input(table: Table, column: int) -> bool:
    name, is_force = table.names[column], units.size(table.units[column], "N") is not None
    return not name.startswith("sensor.") and (bool(_INPUT_NAME.fullmatch(name)) or is_force)


def _counts_rows(table: Table, column: int) -> bool:
    unnamed = table.names[column] == f"column {column + 1}"
    counts = np.all(np.diff(table.values[:, column]) == 1)
    return bool(counts and (unnamed or _INDEX_NAME.fullmatch(table.names[column])))


def _clock(table: Table, choices: Choices, free: list[int]) -> tuple[Array, list[int], list[str]]:
    """The time of each row in s, the columns that hold times, and any warning."""
    clocks = [column for column in free if is_time(table, column)]
    clocks.sort(key=lambda column: not _rises(table.values[:, column]))  # T may be a temperature
    if choices.time is not None:
        clocks.insert(0, table.column(choices.time))
    rising = [column for column in free[:2] if _rises(table.values[:, column])]
    if rate_hz := choices.rate_hz or (None if clocks else table.rate_hz):
        return np.arange(len(table.values)) / rate_hz, clocks or rising, []
    if clocks:
        (name, unit), t = table.name_and_unit(clocks[0], "s"), table.values[:, clocks[0]]
        if unit and not table.is_in(clocks[0], "s"):
            raise InputError(f"'{name}' is in {quoted(unit)}, not a unit of time. Give the sample rate with --rate.")
        may_count = not unit and np.nanmax(t) - np.nanmin(t) >= len(t) - 1  # a step of a second or more
        if choices.time is None and (may_count or not _rises(t)):  # or segments that each start at zero
            if table.rate_hz:
                return np.arange(len(t)) / table.rate_hz, clocks, []
            if may_count or table.ambiguous_rate:
                raise InputError(
                    table.ambiguous_rate
                    or f"'{name}' has no unit, and rises by 1 or more a row, so it may not be in seconds. Head it "
                    f"'{name} (ms)' or the like, give the sample rate with --rate, or confirm seconds with --time."
                )
        return table.in_si(clocks[0], "s"), clocks, []
    if table.ambiguous_rate:
        raise InputError(table.ambiguous_rate)
    for column in rising:
        if not table.name_and_unit(column, "s")[1] and np.median(np.diff(table.values[:, column])) < 1:
            warning = (
                f"'{table.names[column]}' is taken as the time in seconds. Confirm it with --time {column + 1}, or "
                "give --rate, or --kind frequency-response."
            )
            return table.values[:, column], [column], [warning]
    raise InputError(
        f"the file states no sample rate, and none of {quoted(table.names, 200)} is clearly a time. Give --rate in Hz, "
        "name a column of seconds with --time, or give --kind frequency-response."
    )


def _rises(values: Array) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool(len(steps) and np.all(steps >= 0) and np.mean(steps > 0) > 0.05)
