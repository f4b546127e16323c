"""Writing a figure to a file."""

import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from dmctrl.errors import InputError
from dmctrl.files import check_output, write_whole
from dmctrl.types import StrPath

_FORMATS = ("png", "svg", "pdf")


def check_picture(output: StrPath, *others: StrPath | None) -> str:
    """The format that the name asks for. `others` are the job's other files."""
    kind = Path(output).suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise InputError(f"{output}: the name gives the picture's format. End it in .png, .svg or .pdf.")
    check_output(output, *others)
    return kind


def save_picture(draw: Callable[[], Figure], output: StrPath) -> None:
    kind = check_picture(output)
    # Users' names stay text: never TeX, and no warning for a character that the font lacks.
    with matplotlib.rc_context({"text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw()
        with write_whole(output) as stream:
            figure.savefig(stream, format=kind, dpi=110)
