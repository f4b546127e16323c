"""Reading and writing files so that a failure has a message and loses nothing."""

import codecs
import csv
import io
import math
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dmctrl.errors import InputError
from dmctrl.types import Array, StrPath

_CSV_BLOCK_ROWS = 4096


def shipped(folder: str) -> Path:
    """A folder of the repository that is installed as data: inside the package, or in a checkout beside it."""
    package = Path(__file__).resolve().parent
    installed = package / "data" / Path(folder).name
    return installed if installed.is_dir() else package.parent / folder


def open_input(path: StrPath, what: str) -> BinaryIO:
    """Open the user's `what` (a plan, a log) for reading."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InputError(f"{path}: this is not a file. Give the path of the {what}.")
        return Path(path).open("rb")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path of the {what}.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror}. Check the path.") from None


def decode(data: bytes) -> str:
    """Text as editors save it: UTF-8 or UTF-16 with or without a byte-order mark, or a Windows code page."""
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return re.sub("\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")


def cannot_write(path: StrPath, error: OSError) -> InputError:
    return InputError(f"{path}: cannot write here: {error.strerror}. Choose another path.")


def check_output(path: StrPath, *others: StrPath | None) -> None:
    """Refuse, before any long work, an output path that cannot work or that is one of the job's other files."""
    try:
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: this is a folder or a device. Give the name of a file to write.")
        if not target.parent.is_dir():
            raise InputError(f"{path}: the folder {Path(path).parent} does not exist. Create it first.")
    except OSError as error:
        raise cannot_write(path, error) from None
    if any(other is not None and Path(other).resolve() == target for other in others):
        raise InputError(f"{path}: the command also uses this file, and would overwrite it. Choose another name.")


@contextmanager
def write_whole(path: StrPath) -> Iterator[BinaryIO]:
    """Write beside `path` and rename at the end, so that the file appears whole or not at all."""
    check_output(path)
    target = Path(path).resolve()
    partial = target.with_name(f".dmctrl-{secrets.token_hex(6)}.part")
    try:
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_csv(path: StrPath, columns: Mapping[str, Array]) -> None:
    """One header row, then numbers that read back exactly. NaN, an unknown value, is an empty cell."""
    table = np.column_stack(list(columns.values())) + 0.0  # adding zero turns -0.0 into 0.0
    with write_whole(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, len(table), _CSV_BLOCK_ROWS):
            block = table[start : start + _CSV_BLOCK_ROWS].tolist()
            writer.writerows(["" if math.isnan(value) else value for value in row] for row in block)
        text.detach()
