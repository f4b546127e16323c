"""Writing a figure to a file."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from dmctrl.core.errors import InputError, printable
from dmctrl.core.files import Writer, check_output, write_whole
from dmctrl.core.types import StrPath

_FORMATS = ("png", "svg", "pdf")


def check_picture(output: StrPath, writer: Writer, *others: StrPath | None, more: tuple[str, ...] = ()) -> str:
    """The format that the name asks for. `others` are the job's other files, and `more` its further formats."""
    kind = Path(output).suffix.lower().lstrip(".")
    if kind not in (kinds := (*_FORMATS, *more)):
        raise InputError(
            f"{output}: the name gives the picture's format. End it in .{', .'.join(kinds[:-1])} or .{kinds[-1]}."
        )
    check_output(output, *others, writer=writer)
    return kind


def shortened(name: str, longest: int = 28) -> str:
    """A user's name for a picture. A long one loses its middle, or it would squeeze the charts out."""
    name = printable(name)
    return name if len(name) <= longest else f"{name[: longest // 2]}\N{HORIZONTAL ELLIPSIS}{name[1 - longest // 2 :]}"


@contextmanager
def plain_text() -> Iterator[None]:
    """Users' names stay text: never TeX, and no warning for a character that the font lacks."""
    with matplotlib.rc_context({"text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def rendered(draw: Callable[[], Figure], kind: str) -> bytes:
    with plain_text():
        draw().savefig(stream := io.BytesIO(), format=kind, dpi=110)
    return stream.getvalue()


def save_picture(draw: Callable[[], Figure], output: StrPath, writer: Writer) -> None:
    content = rendered(draw, check_picture(output, writer))
    with write_whole(output, writer) as stream:
        stream.write(content)
