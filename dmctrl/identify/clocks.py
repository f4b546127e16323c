"""When each row of a table was sampled."""

from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.types import Array
from dmctrl.tables.cells import DAY_S
from dmctrl.tables.columns import Table, is_time, left_out, runs_forward

_TICKS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_BOARD_RATES_HZ = 20, 5000  # at which a board prints a vibration. They span less than one unit of time does the next
_UNIX_S = 1e9, 4e9  # 2001 to 2096
_SPREADSHEET_DAYS = 36_526, 73_051  # 2000 to 2100
_LONGEST_STEP_S = 50
_COUNTER_BITS = 32
_LATENCY_S = 0.1  # of a serial monitor
_LEAST_STAMPS = 10


class Clocks(NamedTuple):
    times: dict[int, Array]  # in s, by the first column that each one times
    columns: list[int]  # that hold times
    warnings: list[str]

    def of(self, column: int) -> Array:
        return self.times[max((first for first in self.times if first <= column), default=min(self.times))]


def clocks_of(table: Table, free: list[int], rate_hz: float | None, time: int | None) -> Clocks:
    """`free` are the columns with no role yet. The user's rate or column of times overrides the file's."""
    named = [column for column in free if is_time(table, column)]
    named.sort(key=lambda column: (not _rises(table.values[:, column]), column == table.arrival))
    unnamed = [column for column in free if column not in named]
    rising = [column for column in unnamed[:2] if _rises(_unwrapped(table.values[:, column]))]
    idle = [table.names[column] for column in named[1:] if not runs_forward(table.values[:, column])]
    notes = left_out(idle, "named as a time is. Use --response if it is a signal")  # T may be a temperature
    if time is not None and not rate_hz:
        t, warnings = _seconds(table, time, is_confirmed=True)
        return Clocks({0: t}, [time, *named], notes + warnings)
    # An oscilloscope may give each channel its own times, and no headings. So may the first column of each matrix.
    nameless = [at for at in unnamed if table.names[at] == f"column {at + 1}" or table.names[at].endswith(".1")]
    ramps = [column for column in nameless if _is_ramp(table.values[:, column])]
    if by_channel := _channel_clocks(table, named or ramps):
        if rate_hz:
            raise InputError("its channels have times of their own, so no one --rate fits them. Drop it.")
        return Clocks(by_channel, named or ramps, notes)
    columns = [*([] if time is None else [time]), *named]
    if rate_hz := rate_hz or (None if set(named) - {table.arrival} else table.rate_hz):
        counters = rising if set(columns) <= {table.arrival} else []
        uneven = [table.names[column] for column in counters if not _is_ramp(table.values[:, column])]
        notes += left_out(uneven, "it only rises, as a clock does. Use --response if it is a signal")
        return Clocks({0: np.arange(len(table.values)) / rate_hz}, columns + counters + ramps, notes)
    if named:
        counters = [column for column in rising if named[0] == table.arrival and _is_whole(table.values[:, column])]
        t, warnings = _seconds(table, named[0], is_confirmed=False)
        for column in counters:  # the board's own clock is the better one, and the stamps tell its unit
            ticks = _unwrapped(table.values[:, column])
            for tick_s in _TICKS.values():
                if abs(tick_s * _span(ticks) / _span(t) - 1) < 0.1:
                    t, warnings = _steadied(tick_s * ticks, table.names[column], is_arrival=False)
                    return Clocks({0: t}, [*named, column], notes + warnings)
        return Clocks({0: t}, named, notes + warnings)
    if table.ambiguous_rate:
        raise InputError(table.ambiguous_rate)
    rising += [column for column in unnamed[2:] if _is_ramp(_unwrapped(table.values[:, column]))]
    clocks = _unnamed_clock(table, [column for column in rising if not table.name_and_unit(column, "s")[1]])
    return clocks._replace(columns=clocks.columns + ramps)


def _channel_clocks(table: Table, named: list[int]) -> dict[int, Array]:
    """Empty unless columns of times that differ stand between the signals, each before or each after its own."""
    clocks = sorted(column for column in named if _rises(table.values[:, column]) and column != table.arrival)
    clocks = [column for column in clocks if column - 1 not in clocks]
    if len(clocks) < 2:
        return {}
    is_after = clocks[-1] == len(table.names) - 1 and clocks[0] > 0
    firsts = [0, *(column + 1 for column in clocks[:-1])] if is_after else clocks
    timed = [(first, column) for first, column in zip(firsts, clocks, strict=True) if first < len(table.names) - 1]
    times = {first: _seconds(table, column, is_confirmed=False)[0] for first, column in timed}
    first, *others = times.values()
    step = _span(first) / len(first)

    def is_same(t: Array) -> bool:
        """Also if it counts from another day."""
        apart = (t - first)[np.isfinite(t - first)]
        return bool(len(apart) and np.ptp(apart) < step and not step / 100 < abs(np.median(apart)) < _span(first) / 2)

    return {} if all(map(is_same, others)) else times


def _seconds(table: Table, column: int, is_confirmed: bool) -> tuple[Array, list[str]]:
    (name, unit), values = table.name_and_unit(column, "s"), _unwrapped(table.values[:, column])
    if unit and not table.is_in(column, "s"):
        raise InputError(f"'{name}' is in {quoted(unit)}, not a unit of time. Give the sample rate with --rate.")
    may_count = not unit and (_span(values) >= np.isfinite(values).sum() - 1)  # a step of a second or more
    if not is_confirmed and (may_count or not _rises(values)):  # or segments that each start at zero
        if table.rate_hz:
            return np.arange(len(values)) / table.rate_hz, []
        if table.ambiguous_rate:
            raise InputError(table.ambiguous_rate)
    if may_count and not (is_confirmed and _step(values) <= _LONGEST_STEP_S):
        if counted := _counted(name, values):
            return counted
        raise InputError(
            f"'{name}' has no unit, and rises by 1 or more a row, so it may not be in seconds. Head it '{name} (ms)' "
            f"or the like, or give the sample rate with --rate: {_rates_by_unit(values)}. --time confirms seconds."
        )
    is_days = not unit and _span(values) > 0 and _SPREADSHEET_DAYS[0] < np.nanmin(values) < _SPREADSHEET_DAYS[1]
    if is_days and _step(values) < 0.2 / DAY_S and not is_confirmed:
        t, warnings = _steadied((values - np.nanmin(values)) * DAY_S, name, is_arrival=False)
        return t, [f"'{name}' is taken as a spreadsheet's date, in days. --time confirms seconds.", *warnings]
    return _steadied(values * table.factor(column, "s"), name, column == table.arrival)


def _unnamed_clock(table: Table, rising: list[int]) -> Clocks:
    hint = ""
    for column in rising:
        name, values = table.names[column], _unwrapped(table.values[:, column])
        if np.median(np.diff(values)) < 1 and not _is_whole(values):
            t, warnings = _steadied(values, name, is_arrival=False)
            warning = (
                f"'{name}' is taken as the time in seconds. Confirm it with --time {column + 1}, or give --rate, or "
                "--kind frequency-response."
            )
            return Clocks({0: t}, [column], [warning, *warnings])
        if counted := _counted(name, values):
            return Clocks({0: counted[0]}, [column], counted[1])
        if _step(values) != 1:
            hint = f" If '{name}' is a clock, the rate is {_rates_by_unit(values)}."
    raise InputError(
        f"the file states no sample rate, and none of {quoted(table.names, 200)} is clearly a time. Give --rate in Hz, "
        f"name a column of seconds with --time, or give --kind frequency-response.{hint}{table.omissions}"
    )


def _counted(name: str, ticks: Array) -> tuple[Array, list[str]] | None:
    """The times of a counter with no unit, if only one unit makes sense of it: Unix time, or a board's clock."""
    start, step = np.nanmin(ticks), _step(ticks)
    is_board = _is_whole(ticks) and step > 1 and (start > step or step > _LONGEST_STEP_S)  # it ran before it printed
    is_unix = {unit: _UNIX_S[0] < start * tick_s < _UNIX_S[1] for unit, tick_s in _TICKS.items()}
    for unit in ("milliseconds", "microseconds", "nanoseconds"):
        is_usual = _BOARD_RATES_HZ[0] <= 1 / (step * _TICKS[unit]) <= _BOARD_RATES_HZ[1]
        if is_unix[unit] or (is_board and is_usual and start * _TICKS[unit] < _UNIX_S[0] / 10):
            t, warnings = _steadied((ticks - start) * _TICKS[unit], name, is_arrival=False)
            warning = (
                f"'{name}' is taken as the time in {unit}, which makes {1 / (step * _TICKS[unit]):.5g} samples a "
                "second. If it is not, give --rate."
            )
            return t, [warning, *warnings]
    return None


def _steadied(t: Array, name: str, is_arrival: bool) -> tuple[Array, list[str]]:
    """Stamps that come in bursts tell when a computer got the rows. The samples themselves were taken evenly."""
    rows = np.flatnonzero(np.isfinite(t))
    steps = np.diff(t[rows])
    if not is_arrival and not (_rises(t) and np.mean(steps == 0) > 0.05):
        return t, []
    unclear = InputError(
        f"the stamps in '{name}' are too coarse or too uneven to tell the sample rate, which the file does not state. "
        "Give it with --rate, or print the board's own clock on each line."
    )
    if np.sum(steps > 0) < _LEAST_STAMPS:
        raise unclear
    burst, kept, since = np.median(steps[steps > 0]), rows, t - t[rows[0]]
    for _ in range(2):  # the first lines may have waited in a buffer
        line = np.polynomial.Polynomial.fit(kept, since[kept], 1)(np.arange(len(t)))
        late = np.abs(since - line)[rows]
        if not is_arrival and late.max() < 0.6 * burst < 5 * (line[1] - line[0]):
            return line, []  # an even clock, printed with too few digits
        kept = rows[late <= np.quantile(late, 0.9)]
    if np.quantile(late, 0.9) > max(burst, _LATENCY_S * is_arrival):
        raise unclear
    rate = f"{1 / (line[1] - line[0]):.5g} Hz"
    return line, [f"'{name}' tells only when rows arrived, so they are taken as even, at its mean rate of {rate}."]


def _unwrapped(values: Array) -> Array:
    """An Arduino's micros() starts again every 72 minutes."""
    known = np.isfinite(values)
    if _span(values) < 2 ** (_COUNTER_BITS - 1) or np.nanmax(values) >= 2**_COUNTER_BITS or not _is_whole(values):
        return values
    unwrapped = values.copy()
    unwrapped[known] = np.unwrap(values[known], period=2**_COUNTER_BITS)
    return unwrapped


def _rates_by_unit(ticks: Array) -> str:
    return ", or ".join(f"{1 / (_step(ticks) * _TICKS[unit]):.6g} Hz in {unit}" for unit in list(_TICKS)[1:3])


def _span(values: Array) -> float:
    return float(np.ptp(known)) if len(known := values[np.isfinite(values)]) else 0.0


def _step(values: Array) -> float:
    return _span(values) / max(int(np.isfinite(values).sum()) - 1, 1) or 1.0


def _is_whole(values: Array) -> bool:
    return not np.any(values[np.isfinite(values)] % 1)


def _is_ramp(values: Array) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool(len(steps) and steps.min() > 0 and np.ptp(steps) < 0.1 * steps.mean())


def _rises(values: Array) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool(len(steps) and np.all(steps >= 0) and (np.mean(steps > 0) > 0.05 or np.sum(steps > 0) >= _LEAST_STAMPS))
