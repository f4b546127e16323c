"""Any measured file as a table of numbers. The content decides the format, not the name."""

import os

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.files import decode, naming, open_input
from dmctrl.core.types import StrPath
from dmctrl.tables.binary import read_mat, read_wav
from dmctrl.tables.columns import Table
from dmctrl.tables.delimited import read_delimited
from dmctrl.tables.labview import read_lvm

MAX_BYTES = 64 * 2**20


def read_table(path: StrPath) -> Table:
    """Read a WAV, MATLAB, LabVIEW or delimited text file. Columns of text are left out."""
    with open_input(path, "measured file") as stream, naming(path):
        if (size := os.fstat(stream.fileno()).st_size) > MAX_BYTES:
            raise InputError(
                f"it has {size / 2**20:.0f} MiB, and the limit is {MAX_BYTES // 2**20} MiB. Save a shorter stretch."
            )
        with np.errstate(invalid="ignore"):  # any NaN is an empty cell, also one that signals
            table = _parse(stream.read())
        if not table.values.size:
            raise InputError("it holds no samples. Check that it was saved in full.")
        if len(infinite := np.argwhere(np.isinf(table.values))):
            row, column = infinite[0]
            raise InputError(f"row {row + 1} of '{table.names[column]}' is infinite. Correct it, or leave it empty.")
        return table


def _parse(data: bytes) -> Table:
    if data[:4] in (b"RIFF", b"RIFX", b"RF64"):
        return read_wav(data)
    if data.startswith(b"MATLAB") and data[126:128] in (b"IM", b"MI"):
        return read_mat(data)
    text = decode(data).rstrip("\0")
    if "\0" in text:
        raise InputError("this is not text, WAV or a MATLAB file of version 5 to 7. Save or export it as CSV.")
    return read_lvm(text) if text.lstrip().startswith("LabVIEW Measurement") else read_delimited(text)
