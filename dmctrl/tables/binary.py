"""WAV and MATLAB files."""

import io
import re
import warnings

import numpy as np
from scipy.io import wavfile

from dmctrl.core.errors import InputError, quoted
from dmctrl.tables.columns import Table, check_size, distinct
from dmctrl.tables.matlab import numeric_arrays

_RATE_NAME = re.compile(r"fs|sr|rate(_hz)?|sampl(e|ing)_?(rate|freq(uency)?)", re.IGNORECASE)
_STEP_NAME = re.compile(r"dt|ts|tinterval|sampl(e|ing)_?(time|period|interval)", re.IGNORECASE)


def read_wav(data: bytes) -> Table:
    """Full scale is 1."""
    try:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # tags, and a wrong length
            rate_hz, samples = wavfile.read(io.BytesIO(data))
    except Exception as error:  # scipy has no one class for a damaged file
        raise InputError(f"cannot read this WAV file: {quoted(str(error), 120)}. Save it again as PCM.") from None
    samples = samples[:, None] if samples.ndim == 1 else samples
    check_size(*samples.shape)
    values = samples.astype(float)
    if samples.dtype.kind in "iu":
        values = values / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    names = [f"channel {number + 1}" for number in range(values.shape[1])]
    return Table(names, [""] * len(names), values, float(rate_hz) or None)


def read_mat(data: bytes) -> Table:
    """The longest vectors and matrices, also inside structures, are the columns. A scalar may give the rate."""
    arrays = numeric_arrays(data)
    rows = max((max(array.shape, default=1) for array in arrays.values()), default=0)
    if rows < 2:
        raise InputError("it holds no numeric vector or matrix. Save the signals as plain arrays, not as a table.")
    signals = {name: array for name, array in arrays.items() if rows in array.shape}
    check_size(rows, sum(array.size for array in signals.values()) // rows)
    columns: dict[str, np.ndarray] = {}
    for name, array in signals.items():
        matrix = (array if len(array) == rows else array.T).reshape(rows, -1)
        for number, values in enumerate(matrix.T, 1):
            label = name if matrix.shape[1] == 1 else f"{name}.{number}"
            parts = {".re": values.real, ".im": values.imag} if np.iscomplexobj(values) else {"": values}
            columns |= {label + suffix: part.astype(float) for suffix, part in parts.items()}
    return Table(distinct(list(columns)), [""] * len(columns), np.column_stack(list(columns.values())), _rate(arrays))


def _rate(arrays: dict[str, np.ndarray]) -> float | None:
    for name, array in arrays.items():
        if array.ndim == 0 and 1e-30 < (value := float(array.real)) < 1e30:
            if _RATE_NAME.fullmatch(field := name.rpartition(".")[2]):
                return value
            if _STEP_NAME.fullmatch(field):
                return 1 / value
    return None
