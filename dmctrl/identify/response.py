"""A table against frequency: responses, as two columns each, or spectra with no phase."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array, Complex
from dmctrl.identify.modal import MAX_MODES, fit_modes
from dmctrl.identify.spectra import Spectra
from dmctrl.tables.columns import CHANNEL_PREFIXES, Table, is_time, left_out, runs_forward

_FREQUENCY_NAME = re.compile(r"(?i)f|freq\w*|fr[eé]quence|omega|.*\.(f|freq\w*)|freq\w* \d+")
_PHASE = re.compile(r"(?i)phase|angle|\b(phi|arg|deg|rad)\b(?!/)|°")
_IMAGINARY = re.compile(r"(?i)(?<![a-z])im(ag\w*)?(?![a-z])")
_PART = re.compile(r"(?i)(?<![a-z])(re(al)?|im(ag[a-z]*)?|mag[a-z]*|amp[a-z]*|gain|abs|phase|phi|angle|arg)(?![a-z])")
_POWER = re.compile(
    r"(?i)psd|[pgs][xy]{2}|power|leistung|(\^2|²|\d)\)?/hz|\bg2|^(?!.*(amp|sqrt|√|rthz)).*density"
    r"|(?<![ /(*·]s)(?<!\bms)(?<!sec)(?<!⁻)(\^2|²)"  # a unit's square, which m/s² is not
)
_AMPLITUDE = re.compile(r"(?i)(?<![a-z])(asd|mag|amp|fft|rms|abs|gain)|sqrt|√|rthz")
_DECIBELS = re.compile(r"(?i)(?<![a-z])db|(?-i:dB)|de[cz]ibel")
_REFERENCE = re.compile(r"(?i)(?<![a-z])(ref(erence)?|input|[uv]_?in|force|drive|excitation|source)(?![a-z])")
_CHANNEL = re.compile(r"(?i)(ch(an(nel)?)?|c)[ _]?\d")  # an instrument's own name, which gives no role
_FLAT_DB = 0.5
_MOST_TURNS = 2  # of a sweep, or of the lines in the order that an FFT gives them


class Tabulated(NamedTuple):
    spectra: Spectra  # for a spectrum with no phase, of amplitudes
    has_phase: bool
    units: list[str]
    warnings: list[str]


def frequency_column(table: Table) -> int | None:
    """None for signals in time, also if a sweep's frequency is logged beside them."""
    columns = range(len(table.names))
    axis = next((column for column in columns if is_frequency(table, column)), None)
    if axis is not None and any(_is_clock(table, at) for at in columns):
        return axis if any(_is_second(table, at) or _is_spectrum(table, at) for at in columns) else None
    return axis


def is_frequency(table: Table, column: int) -> bool:
    """The name is not enough, for F may be a force: the values must also run one way, or there and back."""
    name, unit = table.name_and_unit(column, "Hz")
    in_hertz = re.fullmatch(r"(?i)[km]?(hz|hertz)", unit)
    if name.startswith(CHANNEL_PREFIXES) or not (
        in_hertz or _FREQUENCY_NAME.fullmatch(name) or (name, unit) == ("w", "rad/s")
    ):
        return False
    steps = np.diff(table.values[:, column])
    signs = np.sign(steps[np.isfinite(steps) & (steps != 0)])
    most_turns = min(_MOST_TURNS, len(signs) // 10) if in_hertz or name.lower().startswith("freq") else 0
    return bool(len(signs) and np.count_nonzero(np.diff(signs)) <= most_turns)


def _hertz(table: Table, column: int) -> Array:
    name, unit = table.name_and_unit(column, "Hz")
    return table.in_si(column, "Hz") / (math.tau if name.lower() == "omega" and not unit else 1)


def _axis(table: Table, chosen: set[int]) -> tuple[int, list[int]]:
    """The frequencies of the first response, and the columns that follow other frequencies."""
    columns = range(len(table.names))
    axes = [column for column in columns if is_frequency(table, column)] or [0]
    owners = [max((axis for axis in axes if axis <= column), default=axes[0]) for column in columns]
    axes = [axis for axis in axes if owners.count(axis) > 1] or axes
    axis = owners[min(chosen)] if chosen else axes[0]
    alike = [at for at in axes if np.allclose(_hertz(table, at), _hertz(table, axis), 1e-3, 0, equal_nan=True)]
    return axis, [column for column in columns if owners[column] not in (axis, *alike)]


def tabulated(
    table: Table, responses: Sequence[str | int], inputs: Sequence[str | int] = (), has_phase: bool | None = None
) -> Tabulated:
    """`responses` chooses pairs by either of their columns, and `inputs` names a reference to divide them by."""
    chosen, references = ({table.column(label) for label in labels} for labels in (responses, inputs))
    axis, elsewhere = _axis(table, chosen)
    name, frequency_hz = table.name_and_unit(axis, "Hz")[0], _hertz(table, axis)
    others = [column for column in range(len(table.names)) if column != axis and column not in elsewhere]
    idle = [column for column in others if _is_idle(table, column, axis)]
    rest = [column for column in others if column not in idle]
    warnings = left_out([table.names[column] for column in idle], "no response")
    warnings += left_out([table.names[column] for column in elsewhere], "measured at other frequencies")
    if not rest:
        raise InputError(
            f"it has no column of values beside '{name}'. Give a spectrum, or a frequency response.{table.omissions}"
        )
    if has_phase is False or (has_phase is None and _lacks_phase(table, rest)):
        columns = [column for column in rest if not _is_second(table, column) and (column in chosen or not chosen)]
        if not chosen and any(_is_spectrum(table, column) for column in columns):
            unsaid = [column for column in columns if not _is_spectrum(table, column) and column not in references]
            warnings += left_out([table.names[at] for at in unsaid], "not headed as a spectrum. --response takes any")
            columns = [column for column in columns if column not in unsaid]
        return _magnitudes(table, frequency_hz, columns, references, warnings)
    pairs, singles = _pairs(table, rest, name, references)
    sides = [*pairs, *((column,) for column in singles)]
    reference = next((side for side in sides if references & set(side)), None)
    if len(inputs) > 1 or (inputs and not reference):
        raise InputError("a frequency response takes one --input: the column of its reference channel.")
    named = [side for side in sides if _is_reference(table, side[0])]
    reference = reference or (named[0] if len(named) == 1 < len(sides) and named != pairs else None)
    pairs = [pair for pair in pairs if pair != reference and (not chosen or chosen & set(pair))]
    if not pairs:
        raise InputError("--response names no column of a response. Name a real part or a magnitude.")
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        values = np.column_stack([_complex(table, *pair) for pair in pairs])
    names, units = ([labels[first] for first, _ in pairs] for labels in (table.names, table.units))
    warnings += [
        f"'{table.names[first]}' and '{table.names[second]}' are taken as real and imaginary parts. For magnitude and "
        "phase, put 'phase' in the second name."
        for first, second in pairs[:1]
        if not _is_second(table, second)
    ]
    spectra, notes = _falling_phase(_spectra(frequency_hz, names, values))
    if reference := reference or (sides[-1] if len(singles) == 1 else None):
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            divisor = _complex(table, *reference) if len(reference) > 1 else _magnitude(table, reference[0])
            divided = _falling_phase(_spectra(frequency_hz, names, values / divisor[:, None]))
        if inputs or _is_ratio(divided[0], spectra, divisor, len(reference) > 1):
            (spectra, notes), singles = divided, [column for column in singles if column not in reference]
            per = table.units[reference[0]]
            units = [f"({unit})/{per}" if unit and per else "" for unit in units]
            notes.append(f"the responses are divided by '{table.names[reference[0]]}', the reference.")
        elif len(reference) > 1:
            singles.append(reference[0])
    elif len(names) > 1 and not chosen and all(_CHANNEL.match(name) for name in names):
        notes.append(f"every channel is taken as a response. If '{names[0]}' is the reference, name it with --input.")
    warnings += left_out([table.names[column] for column in singles], "a reference, or a magnitude with no phase")
    return Tabulated(spectra, True, units, warnings + notes)


def _spectra(frequency_hz: Array, names: list[str], values: Complex) -> Spectra:
    usable = np.flatnonzero((frequency_hz > 0) & np.isfinite(values).all(axis=1))
    frequency_hz, rows = np.unique(frequency_hz[usable], return_index=True)
    sizes = np.abs(values := values[usable[rows]])
    spectra = Spectra(frequency_hz, names, values, np.ones((len(rows), 1), complex), None)
    # Above half the sample rate, a whole FFT is its own mirror image.
    is_mirrored = any(np.allclose(part, part[::-1], 1e-3, 0) for part in (sizes, sizes[:-1], sizes[1:]))
    is_whole = len(rows) > 2 and frequency_hz[1] > 1.9 * frequency_hz[0] and np.ptp(sizes, axis=0).any()
    return spectra.lines(slice(len(rows) // 2)) if is_mirrored and is_whole else spectra


def _falling_phase(spectra: Spectra) -> tuple[Spectra, list[str]]:
    """Through a resonance the phase falls, unless time runs as exp(-j w t)."""
    values = spectra.outputs / (np.abs(spectra.outputs).max(initial=0) or 1)
    turns = values[1:] * values[:-1].conj()
    if np.sum(turns.imag) <= 0.5 * np.sum(np.abs(turns.imag)):
        return spectra, []
    warning = "the phase rises through the resonances, so its sign was reversed."
    return replace(spectra, outputs=spectra.outputs.conj()), [warning]


def _is_ratio(divided: Spectra, plain: Spectra, divisor: Array | Complex, has_phase: bool) -> bool:
    """Analysers give a channel either as it was measured, or over the reference already.

    Only the true response has the magnitude that its phase implies, and so only that is a sum of resonances.
    """
    sizes = np.abs(divisor[np.isfinite(divisor)])
    if len(divided.frequency_hz) < max(len(plain.frequency_hz) / 2, 32) or not divided.outputs.any(axis=0).all():
        return False
    if has_phase or np.ptp(20 * np.log10(sizes[sizes > 0])) < _FLAT_DB:
        return has_phase

    def misfit(spectra: Spectra) -> float:
        fit = fit_modes(spectra, MAX_MODES, slice(0, len(spectra.frequency_hz)))
        data = fit.spectra.outputs
        return float(np.mean(np.abs(data - fit.fitted) / (np.abs(data) + np.abs(fit.fitted) + 1e-300)))

    return misfit(divided) < misfit(plain)


def _heading(table: Table, column: int) -> str:
    return f"{table.names[column]} {table.units[column]}".replace("_", " ")


def _is_idle(table: Table, column: int, axis: int) -> bool:
    """A coherence, a count of the rows, the time, the frequency again, or a generator's level."""
    values, heading = table.values[:, column], _heading(table, column)
    is_level = not _is_second(table, column) and "amp" in heading.lower() and np.nanmin(values) == np.nanmax(values)
    is_copy = np.array_equal(values, table.values[:, axis], equal_nan=True)
    return bool(
        "coh" in heading.lower() or _is_clock(table, column) or np.all(np.diff(values) == 1) or is_copy or is_level
    )


def _is_clock(table: Table, column: int) -> bool:
    return is_time(table, column) and runs_forward(table.values[:, column])


def _is_phase(table: Table, column: int) -> bool:
    """A response may be an angle too."""
    heading = _heading(table, column)
    is_size = re.search(r"(?i)psd|/hz|magnitude|amplitude", heading) and "phase" not in heading.lower()
    return bool(_PHASE.search(heading)) and not is_size and not re.search(r"(?i)\.(re|im)$", table.names[column])


def _is_second(table: Table, column: int) -> bool:
    name = table.names[column]
    return _is_phase(table, column) or (bool(_IMAGINARY.search(name)) and not name.endswith(".re"))


def _is_spectrum(table: Table, column: int) -> bool:
    return any(words.search(_heading(table, column)) for words in (_POWER, _AMPLITUDE, _DECIBELS))


def _is_reference(table: Table, column: int) -> bool:
    """Not a ratio to it, such as Vout/Vin."""
    return bool(_REFERENCE.search(table.names[column].split("/")[0]))


def _may_be_phase(values: Array) -> bool:
    """A phase stays near its extremes between resonances, where an imaginary part falls towards zero."""
    sizes = np.abs(values[np.isfinite(values)])
    return bool(sizes.max(initial=0) > 1 and np.mean(sizes > sizes.max() / 3) > 0.2)


def _lacks_phase(table: Table, columns: list[int]) -> bool:
    if any(_is_second(table, column) for column in columns):
        return False
    if all(_is_spectrum(table, at) for at in columns) or any(_POWER.search(_heading(table, at)) for at in columns):
        return True
    if any(_is_clock(table, column) for column in range(len(table.names))):  # a signal, and its spectrum beside it
        return True
    may_be_pairs = len(columns) % 2 == 0 and any(_may_be_phase(table.values[:, column]) for column in columns[1::2])
    return not may_be_pairs and not np.any(table.values[:, columns] < 0)


def _pairs(
    table: Table, columns: list[int], axis: str, references: set[int]
) -> tuple[list[tuple[int, ...]], list[int]]:
    """Each phase or imaginary part with the column that is named like it, or else with its neighbour; and the rest."""
    seconds = [column for column in columns if _is_second(table, column)]
    firsts = [column for column in columns if column not in seconds]
    if not seconds and len(columns) % 2 == 0:
        return list(zip(columns[::2], columns[1::2], strict=True)), []
    if not seconds or len(seconds) > len(firsts):
        raise InputError(
            f"a frequency response needs pairs of columns beside '{axis}', and these {len(columns)} do not pair up. "
            "Head them 'real' and 'imaginary', or 'magnitude' and 'phase'; or a spectrum 'PSD', 'amplitude' or 'dB'."
        )
    stems = {column: re.sub(r"[\W_]", "", _PART.sub("", table.names[column])).lower() for column in columns}
    is_swapped, pairs = seconds[0] < firsts[0], list[tuple[int, ...]]()
    # Where one column must go without a phase, it is the reference.
    spare = (references or {at for at in firsts if _is_reference(table, at)}) if len(firsts) > len(seconds) else set()
    for second in seconds:
        ranks = {
            at: (stems[at] != stems[second], at in spare, (at < second) == is_swapped, abs(at - second))
            for at in firsts
        }
        firsts.remove(first := min(firsts, key=ranks.__getitem__))
        pairs.append((first, second))
    return pairs, firsts


def _magnitude(table: Table, column: int) -> Array:
    values = table.values[:, column]
    return 10 ** (values / 20) if _DECIBELS.search(_heading(table, column)) or np.nanmin(values) < 0 else values


def _complex(table: Table, *pair: int) -> Complex:
    first, second = pair
    one, other = table.values[:, first], table.values[:, second]
    if not _is_phase(table, second):
        if not _IMAGINARY.search(table.names[second]) and _may_be_phase(other):
            raise InputError(
                f"'{table.names[first]}' and '{table.names[second]}' may be real and imaginary parts, or magnitude "
                "and phase. Head the second 'imaginary' or 'phase'."
            )
        return np.asarray(one + 1j * other, complex)
    label = _heading(table, second).lower()
    in_degrees = re.search("deg|°", label) or ("rad" not in label and np.nanmax(np.abs(other)) > 20)
    return np.asarray(_magnitude(table, first) * np.exp(1j * (np.radians(other) if in_degrees else other)), complex)


def _magnitudes(
    table: Table, frequency_hz: Array, columns: list[int], references: set[int], warnings: list[str]
) -> Tabulated:
    def amplitude(column: int) -> Array:
        heading, values = _heading(table, column), _magnitude(table, column)
        is_linear = not _DECIBELS.search(heading) and np.nanmin(table.values[:, column]) >= 0
        if is_linear and not _POWER.search(heading) and not _AMPLITUDE.search(heading):
            warnings.append(
                f"'{table.names[column]}' is taken as an amplitude. If it is a power, head it 'PSD', or the damping "
                "comes out too low."
            )
        return np.sqrt(values) if is_linear and _POWER.search(heading) else values

    drives = [column for column in columns if _is_reference(table, column) and column not in references]
    if len(drives) < len(columns):
        warnings += left_out([table.names[column] for column in drives], "the excitation. --input divides by it")
        columns = [column for column in columns if column not in drives]
    if not (columns := [column for column in columns if column not in references]) or len(references) > 1:
        raise InputError("a spectrum takes at most one --input, and needs another column as its response.")
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        values = np.column_stack([amplitude(column) for column in columns]) + 0j
        for column in references:
            values = values / amplitude(column)[:, None]
    names, units = ([labels[column] for column in columns] for labels in (table.names, table.units))
    return Tabulated(_spectra(frequency_hz, names, values), False, units, warnings)
